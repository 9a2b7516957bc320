"""The marginal likelihood, by bridge sampling (Meng and Wong 1996) from a fitted normal."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from ergodica.backend.lazy import jax
from ergodica.backend.resources import available_backend
from ergodica.diagnostics.mixing import effective_size
from ergodica.diagnostics.modes import RELABELLED
from ergodica.errors import ModelError, SettingError
from ergodica.geometry.metrics import Dense
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.autodiff import posterior_of
from ergodica.posterior.protocol import MOST_DENSE, Posterior
from ergodica.run.fit import Fit
from ergodica.target.model import Target
from ergodica.target.snapshot import without_traces

FIRST_POINTS, POINTS_A_PARAMETER = 128, 4  # of each kind, and in the fit of the normal
PRECISE = 0.01  # the standard error at which no more points are taken
WORST = 0.5  # the standard error past which its own estimate is no longer reliable
MISMATCH = 1  # the gradients' mean, in their sds, past which the draws are another posterior's


class Evidence(NamedTuple):
    value: float
    """The logarithm of the marginal likelihood."""
    se: float
    """Its Monte Carlo standard error."""


def log_evidence(fit: Fit, model: Target, data: Any = None, *, seed: int = 0) -> Evidence:
    """The log of the integral of prior × likelihood, with the densities as they are written.

    So they must include their constants. It covers only the modes that the draws visit.

    Args:
        fit: what `eg.sample(model, data)` returned, at temperature 1.
        seed: for the draws from the normal.

    Examples:
        >>> import ergodica as eg
        >>> normal = eg.Density(lambda x: -0.5 * x**2, eg.real())
        >>> round(eg.log_evidence(eg.sample(normal), normal).value, 2)  # log √(2π)
        0.92
    """
    theta = usable_draws(fit, model)
    with available_backend() as backend, jax.enable_x64():
        posterior = posterior_of(model, data, backend)
        with without_traces(posterior.target, posterior.table):
            evidence = bridged(posterior, theta, np.random.default_rng(seed))
    if doubt := doubt_about(evidence, fit):
        warnings.warn(doubt, stacklevel=3)
    return evidence


def doubt_about(evidence: Evidence, fit: Fit) -> str | None:
    """A warning on why the evidence may be wrong, or None."""
    if not fit.verdict.ok:
        return "The fit failed its verdict, so the evidence may be wrong."
    if RELABELLED in fit.verdict.notes:
        return (
            "The draws keep to one relabelling of the mode, and the evidence is of that one alone. "
            "Add the log of their number: log K! for a mixture of K parts with like priors."
        )
    if not evidence.se < WORST:
        return (
            "The posterior is too far from normal for so few draws, and the evidence may be off "
            "by more than its standard error. Sample with more draws."
        )
    return None


def draws_needed(dimension: int) -> int:
    """How many draws the estimate needs over all the chains. Refuses too many parameters."""
    if dimension > MOST_DENSE:
        raise SettingError(
            f"The evidence is for up to {MOST_DENSE:,} parameters, and the model has "
            f"{dimension:,}. Compare such models by cross-validation."
        )
    return 2 * _fitting_points(dimension)


def usable_draws(fit: Fit, model: Target) -> np.ndarray:
    """The fit's theta, with axes (draw, coordinate). Refuses a fit that cannot serve."""
    if fit.settings.temperature != 1 or fit.weights is not None:
        raise SettingError("The evidence needs draws at temperature 1, with a constant step size.")
    least = draws_needed(model._space.size)
    theta = model._space.unconstrain(fit.draws, leading=2)
    if not np.isfinite(theta).all():
        raise SettingError(
            "A draw lies on the edge of its support, as rounding may leave it. Sample in float64, "
            "within `with jax.enable_x64():`."
        )
    if (count := theta[..., 0].size) < least:
        raise SettingError(
            f"The evidence of this model needs {least:,} draws over all the chains, and the fit "
            f"has {count:,}. Sample with more draws."
        )
    return np.concatenate(theta)


def _fitting_points(dimension: int) -> int:
    return max(FIRST_POINTS, POINTS_A_PARAMETER * dimension)


def bridged(posterior: Posterior, theta: np.ndarray, rng: np.random.Generator) -> Evidence:
    """The evidence by bridge sampling from the draws theta.

    Their first half fits the normal. The rest are used in doubling numbers, until the standard
    error is small.
    """
    first, rest = np.array_split(theta, 2)
    normal = _fitted_normal(posterior, first[:: len(first) // _fitting_points(posterior.dimension)])
    constant = np.linalg.slogdet(normal.factor @ np.eye(posterior.dimension))[1]
    constant += posterior.dimension / 2 * np.log(2 * np.pi)

    def log_ratios(points: np.ndarray) -> np.ndarray:
        """Of the posterior's unnormalised density to the normal's."""
        values = np.nan_to_num(posterior.evaluate(points)[0], nan=-np.inf, neginf=-np.inf)
        return values + 0.5 * (normal.position(points) ** 2).sum(1) + constant

    at_draws, at_normal = np.full(len(rest), np.nan), np.zeros(0)
    stride = 2 ** int(np.log2(len(rest) / FIRST_POINTS))
    while True:
        new = stride * np.flatnonzero(np.isnan(at_draws[::stride]))
        at_draws[new] = log_ratios(rest[new])
        fresh = normal.theta(rng.standard_normal((len(new), posterior.dimension)))
        at_normal = np.concatenate([at_normal, log_ratios(fresh)])
        evidence = _optimal_bridge(at_draws[::stride], at_normal)
        if evidence.se < PRECISE or not (stride := stride // 2):
            return evidence


def _fitted_normal(posterior: Posterior, theta: np.ndarray) -> Preconditioner:
    """The normal under which draws and their gradients vary alike. Exact for a normal target."""
    gradients = posterior.gradients(theta)
    mean = gradients.mean(0)
    if not (abs(mean) <= MISMATCH * gradients.std(0)).all():
        raise ModelError(
            "The fit's draws do not come from this posterior. Give the model and the data that "
            "eg.sample had."
        )
    root = np.linalg.cholesky(np.atleast_2d(np.cov(theta.T)))
    steepness, axes = np.linalg.eigh(np.atleast_2d(np.cov((gradients @ root).T)))
    factor = root @ axes * np.maximum(steepness, 1e-2) ** -0.25
    return Preconditioner(theta.mean(0) + factor @ (mean @ factor), Dense(factor))


def _optimal_bridge(at_draws: np.ndarray, at_normal: np.ndarray) -> Evidence:
    """The optimal bridge's estimate, from log density ratios l at the draws and the normal's.

    It is the z at which the mean of σ(z − l) over the draws equals that of σ(l − z) over the
    normal's. The error is Frühwirth-Schnatter's (2004), which allows for autocorrelation.
    """

    def terms(z: float) -> tuple[np.ndarray, np.ndarray]:
        return special.expit(z - at_draws), special.expit(at_normal - z)

    both = np.concatenate([at_draws, at_normal[np.isfinite(at_normal)]])
    z = optimize.brentq(lambda z: np.subtract(*terms(z)).sum(), both.min() - 40, both.max() + 40)
    of_draws, of_normal = terms(z)
    size = np.fmin(effective_size(of_draws[None, :, None], method="mean")[0], len(of_draws))
    variance = of_draws.var() / size + of_normal.var() / len(of_normal)
    return Evidence(float(z), float(variance**0.5 / of_draws.mean()))
