"""Whether a model is sampled as it was written, or under a transport map."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ergodica.errors import ModelError
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.reparameterisation.hierarchy import (
    MOST_LATENT,
    find_hierarchy,
    is_deep,
    is_moot,
    noise_powers,
    prior_edges,
    prior_gradients,
)
from ergodica.reparameterisation.posterior import example_row
from ergodica.reparameterisation.products import find_products
from ergodica.reparameterisation.rough_fit import RoughFit
from ergodica.warmup.mode_search import PATIENCE
from ergodica.warmup.newton import NeedsFloat64, find_mode, untouched
from ergodica.warmup.strategy import Request


def reparameterised(request: Request, start: np.ndarray) -> tuple[Request, np.ndarray]:
    """The request and its start, in new coordinates if the model has products or a deep funnel.

    A sampler that the user names keeps the model's own, in which its settings are given.

    Raises:
        NeedsFloat64: for a hierarchy in the prior. As a scale τ nears 0, the map's gradient holds
            τ⁻⁶, and its Cholesky factor is a small difference of large precisions.
    """
    posterior, rng, size = request.posterior, request.rng(0, 1), len(start)
    is_default = request.sampler is None and not request.is_noisy
    if not (is_default and isinstance(posterior, AutodiffPosterior) and 1 < size <= MOST_LATENT):
        return request, start
    origin = 0 * start if np.isfinite(prior_gradients(posterior, 0 * start)).all() else start
    products, hidden = find_products(posterior.target, example_row(posterior)), np.ones(size, bool)
    if posterior.target.log_likelihood:
        hidden = untouched(posterior, start, rng)
    hierarchy = find_hierarchy(posterior, origin, hidden)
    scales = products.scales | (hierarchy.narrowing != 0)
    is_latent = (products.scaled | hierarchy.children.any(0)) & ~scales
    if not is_latent.any():
        return request, start
    if not products.scaled.any():
        mode = find_mode(posterior, start, rng, PATIENCE)
        request = replace(request, mode=mode if mode.converged else None)
        if mode.converged and not is_deep(posterior, hierarchy, mode.theta, mode.basis):
            return request, start
        is_held = not (mode.converged or posterior.needs_dense_metric) and mode.held.any()
        if is_held and is_moot(posterior, hierarchy, mode):
            return replace(request, mode=mode), start
    latent, generic = np.flatnonzero(is_latent), origin + 0.3 * rng.normal(size=size) * ~is_latent
    if (edges := prior_edges(posterior, generic, latent)) is None:
        return request, start
    if (len(edges) or hierarchy.narrowing.any()) and posterior.dtype == np.float32:
        with suppress(ModelError), posterior.in_precision(np.float64):
            raise NeedsFloat64(start)
        return request, start  # since the model has a loop over float32, say
    powers = noise_powers(posterior, generic, latent, ~(hidden | is_latent | scales))
    scales |= powers != 0
    masks = scales, products.scaled, ~hidden
    rough = RoughFit(posterior, origin, hierarchy.narrowing, powers, *masks, rng)
    if not (found := rough.run(start, latent, latent[edges])):
        return request, start
    mapped, start = found
    is_moved = scales | np.isin(range(size), mapped.assembly.pattern.latent)
    starts = None if request.starts is None else np.where(is_moved, start, request.starts)
    return replace(request, posterior=mapped, mode=None, starts=starts), start
