"""Points that are typical of the posterior, at which steps, noise and influence are measured."""

from typing import NamedTuple

import numpy as np

from ergodica.errors import ModelError
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.batches import Scores
from ergodica.posterior.checks import wave
from ergodica.posterior.protocol import Posterior
from ergodica.warmup.curvature import subsample

STEEPEST = 6  # the whitened gradient past which a point is not typical
WIDEST, THINNEST = 1e15, 1e-10  # of a proper posterior: the largest sd, and 1 ÷ condition number
FAR = 1000  # how far the widest direction is probed, as a multiple of the centre's size
POWER_ITERATIONS = 8  # to find that direction


class TypicalPoints(NamedTuple):
    preconditioner: Preconditioner
    """The posterior's centre, and its spread at temperature 1."""
    points: np.ndarray
    scores: Scores
    """Each row's influence."""

    @classmethod
    def of_draws(
        cls,
        posterior: Posterior,
        fitted: Preconditioner,
        scores: Scores,
        theta: np.ndarray,
        rng: np.random.Generator,
    ) -> "TypicalPoints":
        walkers, draws, _ = theta.shape
        chosen = rng.choice(walkers * draws, posterior.points_at_once)
        return cls(fitted, theta[divmod(chosen, draws)].astype(float), scores)

    @classmethod
    def of_normal(
        cls,
        posterior: Posterior,
        fitted: Preconditioner,
        scores: Scores,
        temperature: float,
        rng: np.random.Generator,
    ) -> "TypicalPoints":
        """Draws from the `fitted` normal, pulled towards its mean where gradients are steep."""
        spread = np.sqrt(temperature or 1)
        z = spread * rng.normal(size=(posterior.points_at_once, posterior.dimension))
        rows = subsample(posterior, scores, rng)
        _, at_origin = posterior.evaluate(fitted.origin, rows)
        for _ in range(60):
            with np.errstate(all="ignore"):
                slopes = (posterior.gradients(fitted.theta(z), rows) - at_origin) @ fitted.factor
                sound = abs(slopes).max(1) < STEEPEST * spread
            if sound.all():
                break
            z[~sound] *= 0.7
        return cls(fitted, fitted.theta(z), scores)


def require_proper(posterior: Posterior, fitted: Preconditioner) -> None:
    """Refuse a posterior that has widened without limit, in a direction where it does not fall.

    A metric is as degenerate in the neck of a funnel, but there the density falls on both sides.
    """
    sds = np.nan_to_num(fitted.sds, nan=np.inf, posinf=np.inf)
    if sds.max() < WIDEST and fitted.factor.condition() < 1 / THINNEST:
        return
    every, direction = posterior.target._coordinate_names(), wave(len(sds))
    names = ", ".join(every[i] for i in np.argsort(-sds)[:3] if not sds[i] < sds.max() / 100)
    if np.isfinite(sds).all():
        for _ in range(POWER_ITERATIONS):
            direction = fitted.factor @ (direction @ fitted.factor)
            direction /= abs(direction).max()
        far = FAR * (1 + abs(fitted.origin * direction).max()) * direction
        here, *there = posterior.evaluate(fitted.origin + np.outer([0, -1, 1], far))[0]
        if not (here - there < np.log(FAR) / 2).any():
            return
    raise ModelError(
        f"The posterior seems improper: nothing bounds {names}. Collinear columns, or "
        "classes that a column separates, do that under a flat prior. Give it a proper prior."
    )
