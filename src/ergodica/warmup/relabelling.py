"""Telling whether two modes of one height are the same but for labels or signs."""

from enum import Enum, auto

import numpy as np

from ergodica.geometry.metrics import MetricFactor
from ergodica.target.labelled import LabelledDraws
from ergodica.target.model import Target

TOLERANCE = 2  # in posterior sd


class ModeRelation(Enum):
    NONE = auto()
    MIRROR_IMAGE = auto()
    """The same numbers in another order or with other signs, which may mean something else."""
    RELABELLING = auto()
    """The same but for labels that mean nothing, so that either mode stands for both."""


def relation_between(
    target: Target, mode: np.ndarray, basis: MetricFactor, other: np.ndarray
) -> ModeRelation:
    """How `other` is related to a `mode` of the same height, whose Hessian `basis` whitens.

    In a model, any image that moves several coordinates is a relabelling, as of a mixture's parts
    or of a factor's direction. A density's modes may be symmetric by design, so there it takes
    several arrays that are reordered together.
    """
    points = np.vstack([mode, other, mode + (basis @ np.eye(len(mode))).T])
    arrays = [x.flat[0] for x in LabelledDraws.of(target._draws(points[None])).arrays]
    values = np.hstack(arrays)
    if not (_is_reordered(abs(values), values) or _is_reordered(abs(points), points)):
        return ModeRelation.NONE
    if target.log_likelihood:
        has_labels = _moved(points).sum() > 1
    else:
        has_labels = sum(_moved(x).sum() > 1 and _is_reordered(x, x) for x in arrays) > 1
    return ModeRelation.RELABELLING if has_labels else ModeRelation.MIRROR_IMAGE


def _slack(points: np.ndarray) -> np.ndarray:
    """Each column's tolerance. The rows of `points` are the mode, the other mode, and then points
    one sd along each axis of the first."""
    return TOLERANCE * np.linalg.norm(points[2:] - points[0], axis=0) + 1e-6 * abs(points[0])


def _moved(points: np.ndarray) -> np.ndarray:
    return abs(points[1] - points[0]) > _slack(points)


def _is_reordered(compared: np.ndarray, points: np.ndarray) -> bool:
    """Whether the first two rows of `compared` hold the same numbers, within the points' slack."""
    order = compared[0].argsort()
    return bool((abs(np.sort(compared[1]) - compared[0, order]) <= _slack(points)[order]).all())
