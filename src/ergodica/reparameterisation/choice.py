"""Whether a model is sampled as it was written, or under a transport map."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ergodica.errors import ModelError
from ergodica.posterior.networks import TensorModel
from ergodica.posterior.protocol import ClosedFormModel, Posterior
from ergodica.reparameterisation.hierarchy import (
    Hierarchy,
    data_dominate_prior,
    find_hierarchy,
    has_deep_funnel,
    noise_powers,
    prior_edges,
    prior_gradients,
)
from ergodica.reparameterisation.posterior import Reparameterised, example_row
from ergodica.reparameterisation.products import find_products
from ergodica.reparameterisation.rough_fit import RoughFit
from ergodica.reparameterisation.transport import prior_has_open_loop, prior_has_third_derivatives
from ergodica.warmup.mode_search import PATIENCE
from ergodica.warmup.newton import (
    Mode,
    NeedsFloat64,
    find_hyperparameters,
    find_mode,
    is_too_coarse,
)
from ergodica.warmup.strategy import Request

MOST_COORDINATES = 2**14  # of a model that is mapped


def reparameterised(request: Request, start: np.ndarray) -> tuple[Request, np.ndarray]:
    """The request and its start, in new coordinates if the model has products or a deep funnel.

    Raises:
        NeedsFloat64: for a hierarchy in the prior. As a scale τ nears 0, the map's gradient holds
            τ⁻⁶, and its Cholesky factor is a small difference of large precisions.
    """
    posterior, rng, size = request.posterior, request.rng(0, 1), len(start)
    if not _may_be_mapped(request):
        return request, start
    origin = 0 * start if np.isfinite(prior_gradients(posterior, 0 * start)).all() else start
    products = find_products(posterior.target, example_row(posterior))
    held = find_hyperparameters(posterior, start, rng)
    hidden = held if posterior.target.log_likelihood else np.ones(size, bool)
    hierarchy = find_hierarchy(posterior, origin, hidden)
    scales = products.scales | (hierarchy.narrowing != 0)
    is_latent = (products.scaled | hierarchy.children.any(0)) & ~scales
    if not is_latent.any():
        return request, start
    mode = None
    if not products.scaled.any():
        mode = request.mode or find_mode(posterior, start, rng, PATIENCE, held)
        if not _has_funnel(posterior, hierarchy, mode):
            return replace(request, mode=mode), start
        request = replace(request, mode=mode if mode.converged else None)
    if not prior_has_third_derivatives(posterior.target):
        return request, start
    latent, generic = np.flatnonzero(is_latent), origin + 0.3 * rng.normal(size=size) * ~is_latent
    if (edges := prior_edges(posterior, generic, latent)) is None:
        return request, start
    if (len(edges) or hierarchy.narrowing.any()) and posterior.dtype == np.float32:
        is_sound = mode and not is_too_coarse(posterior, mode.theta, mode.basis)
        with suppress(ModelError), posterior.in_precision(np.float64):
            raise NeedsFloat64(start, mode if is_sound else None)
        return request, start  # since the model has a loop over float32, say
    powers = noise_powers(posterior, generic, latent, ~(hidden | is_latent | scales))
    scales |= powers != 0
    rough = RoughFit(posterior, products, origin, hierarchy.narrowing, powers, scales, ~hidden, rng)
    if not (found := rough.run(start, latent, latent[edges])):
        return request, start
    mapped, start = found
    starts = None if request.starts is None else mapped.target.positions(request.starts)
    return replace(request, posterior=mapped, mode=None, starts=starts), start


def _may_be_mapped(request: Request) -> bool:
    """Whether new coordinates are worth looking for.

    A named sampler's settings refer to the model's own coordinates. A ready-made model has good
    ones already, and so has a mapped one that is restarted in float64.
    """
    posterior, target = request.posterior, request.posterior.target
    is_settled = isinstance(target, ClosedFormModel | Reparameterised | TensorModel)
    if request.sampler or request.is_noisy or is_settled:
        return False
    return 1 < posterior.dimension <= MOST_COORDINATES and not prior_has_open_loop(target)


def _has_funnel(posterior: Posterior, hierarchy: Hierarchy, mode: Mode) -> bool:
    """Whether the hierarchy has a funnel, judged from the search for a mode.

    A failed search counts as a funnel, unless the model is large and its rows fix the effects.
    """
    if mode.converged:
        return has_deep_funnel(posterior, hierarchy, mode.theta, mode.basis)
    is_wide = mode.held.any() and not posterior.needs_dense_metric
    return not (is_wide and data_dominate_prior(posterior, hierarchy, mode))
