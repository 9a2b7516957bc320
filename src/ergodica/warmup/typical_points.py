"""What is known of a posterior at one time: its shape, typical points, and influential rows."""

from typing import NamedTuple

import numpy as np

from ergodica.errors import ModelError
from ergodica.geometry.preconditioner import Frame
from ergodica.posterior.autodiff import POINTS, PROBES, Posterior
from ergodica.warmup.anchor import subsample

INFLUENCE_PROBES = 32
STEEPEST = 20  # the whitened gradient past which a point has hit a wall
WIDEST, THINNEST = 1e15, 1e-10  # an sd, and a direction's width over its parameters'


class Survey(NamedTuple):
    shape: Frame
    """The posterior's centre, and its spread at temperature 1."""
    points: np.ndarray
    scores: np.ndarray

    @classmethod
    def at(cls, posterior: Posterior, shape: Frame, points: np.ndarray) -> "Survey":
        offsets = points[: PROBES if posterior.is_vast else INFLUENCE_PROBES] - shape.origin
        alone = posterior.table.size == 1
        return cls(
            shape, points, np.ones(1) if alone else posterior.influence(shape.origin, offsets)
        )

    @classmethod
    def of_draws(
        cls, posterior: Posterior, shape: Frame, theta: np.ndarray, rng: np.random.Generator
    ) -> "Survey":
        return cls.at(posterior, shape, rng.choice(np.concatenate(theta), POINTS).astype(float))

    @classmethod
    def of_normal(
        cls,
        posterior: Posterior,
        shape: Frame,
        scores: np.ndarray,
        temperature: float,
        rng: np.random.Generator,
    ) -> "Survey":
        """At draws from the normal that `shape` describes, pulled in where they have hit a wall."""
        spread = np.sqrt(temperature or 1)
        z = spread * rng.normal(size=(POINTS, posterior.dimension))
        rows = subsample(posterior, scores, rng)
        _, at_origin = posterior.evaluate(shape.origin, rows)
        for _ in range(60):
            with np.errstate(all="ignore"):
                slopes = (posterior.gradients(shape.theta(z), rows) - at_origin) @ shape.factor
                sound = abs(slopes).max(1) < STEEPEST * spread
            if sound.all():
                break
            z[~sound] *= 0.7
        return cls.at(posterior, shape, shape.theta(z))


def require_proper(posterior: Posterior, shape: Frame) -> None:
    """Refuse a posterior that has widened without limit in some direction."""
    sds = shape.sds
    if sds.max() < WIDEST and not _is_singular(shape):
        return
    widest = np.argsort(-np.nan_to_num(sds, nan=np.inf))[:3]
    names = [
        posterior.target._coordinate_names()[i] for i in widest if not sds[i] < sds.max() / 100
    ]
    raise ModelError(
        f"The posterior seems improper: nothing bounds {', '.join(names)}. Collinear columns, or "
        "classes that a column separates, do that under a flat prior. Give it a proper prior."
    )


def _is_singular(shape: Frame) -> bool:
    """A low-rank metric never stretches far enough for that."""
    return isinstance(shape.factor, np.ndarray) and not (
        np.linalg.cond(shape.factor / shape.sds[:, None], 1) < 1 / THINNEST
    )
