"""The verdict on anyone's draws."""

from contextlib import ExitStack
from typing import Any

import jax
import numpy as np

from ergodica.backend.resources import available_backend
from ergodica.backend.trees import PyTree
from ergodica.diagnostics.checks import judge
from ergodica.diagnostics.verdict import Sample, Verdict
from ergodica.errors import DataError
from ergodica.posterior.autodiff import posterior_of
from ergodica.posterior.checks import check_indices
from ergodica.posterior.symmetry import find_symmetry
from ergodica.recipe.arguments import require_positive
from ergodica.target.model import Target
from ergodica.target.snapshot import without_traces


def diagnose(
    draws: PyTree, model: Target, data: Any = None, *, temperature: float = 1.0
) -> Verdict:
    """Whether draws from any sampler follow the posterior: R-hat, ESS, bias and temperatures.

    It costs 192 gradients on all rows, and cannot see a mode that no chain found.

    Args:
        draws: constrained values laid out as `fit.draws`, with leading axes (chain, draw).
        model: an `eg.Model` or an `eg.Density`.
        data: the model's rows.
        temperature: T, if the draws are meant to follow exp(−U/T).

    Examples:
        >>> import numpy as np, ergodica as eg
        >>> normal = eg.Density(lambda x: -0.5 * x**2, eg.real())
        >>> draws = np.random.default_rng(0).normal(size=(4, 1000))
        >>> eg.diagnose(draws, normal).ok, eg.diagnose(1.5 * draws, normal).ok
        (True, False)
    """
    require_positive("temperature", temperature)
    theta = model._space.unconstrain(draws, leading=2)
    if isinstance(draws, dict) and isinstance(model.params, dict):  # without deterministic sites
        draws = {name: draws[name] for name in model.params}
    structure = model._space.structure
    leaves = [np.asarray(leaf) for leaf in structure.flatten_up_to(draws)]
    if all(np.isfinite(x).all() for x in leaves) and not np.isfinite(theta).all():
        chain, draw, column = np.argwhere(~np.isfinite(theta))[0]
        raise DataError(
            f"In chain {chain}, draw {draw} of {model._coordinate_names()[column]} lies outside "
            "its support, or on its edge. Give draws on the constrained scale."
        )
    widens = np.result_type(*{x.dtype for x in leaves}) == np.float64 and not jax.enable_x64.value
    with available_backend() as backend, ExitStack() as stack:
        stack.enter_context(jax.enable_x64(widens or jax.enable_x64.value))
        posterior = posterior_of(model, data, backend)
        if widens:
            stack.enter_context(without_traces(posterior.target, posterior.table))
        symmetry = None
        if theta.size and np.isfinite(theta).all():
            check_indices(posterior, theta[0, 0])
            symmetry = find_symmetry(posterior, theta[0, 0])
        sample = Sample(theta, structure.unflatten(leaves))
        return judge(posterior, sample, temperature, symmetry=symmetry)
