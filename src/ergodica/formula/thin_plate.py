"""Thin plate regression splines (Wood 2003), in the form of a mixed model.

Such a spline is a line, or a plane, plus Σ δᵢ η(‖x − knotᵢ‖), where η(r) is r³ in one dimension and
r² log r in two. Its wiggliness, the integral of its squared second derivatives, is a multiple of
δᵀE δ, where E holds η between the knots. The basis keeps the leading eigenvectors of E, and is
turned so that the wiggliness is the coefficients' sum of squares.
"""

import heapq
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from ergodica.files.blocks import mapped

KNOTS_A_DIMENSION, KNOTS_A_FUNCTION = 256, 4
RESOLVED = 1e-14  # the least eigenvalue, as a share of the largest, that is not rounding


@dataclass(frozen=True)
class ThinPlate:
    """The penalised basis functions of a smooth. Points have axes (point, dimension).

    Attributes:
        centre: what is subtracted from a point, which is then divided by `scale`.
        knots: in those units.
        mixture: each function, as a column of coefficients for 1, the point and each knot's η.
    """

    centre: np.ndarray
    scale: float
    knots: np.ndarray
    mixture: np.ndarray

    @classmethod
    def through(cls, points: np.ndarray, k: int) -> "ThinPlate":
        """The basis for these distinct points.

        `k` counts the line's or plane's coefficients too.
        """
        centre, scale = points.mean(0), float(np.sqrt(points.var(0).mean()))
        most = max(KNOTS_A_DIMENSION * len(centre), KNOTS_A_FUNCTION * k)
        knots, sizes = _clusters((points - centre) / scale, most)
        flat, kernel = np.split(_features(knots, knots), [1 + len(centre)], axis=1)
        roots = np.sqrt(sizes)[:, None]
        values, vectors = np.linalg.eigh(roots * kernel * roots.T)
        leading = np.argsort(-abs(values))[:k]
        leading = leading[abs(values[leading]) > RESOLVED * abs(values).max()]
        values, deltas = values[leading], roots * vectors[:, leading]
        # Only with no moment of degree 0 or 1 in δ is the wiggliness finite.
        free = np.linalg.qr(deltas.T @ flat, "complete")[0][:, flat.shape[1] :]
        penalties, turn = np.linalg.eigh(free.T * values @ free)
        deltas = deltas @ free @ turn[:, penalties > 0] / np.sqrt(penalties[penalties > 0])
        return cls(centre, scale, knots, np.pad(deltas, [(flat.shape[1], 0), (0, 0)]))

    def orthogonal_over(self, points: np.ndarray, masses: np.ndarray) -> "ThinPlate":
        """The same model, in functions that are orthogonal to any plane and to one another.

        The smoothest comes first, and their mean squares under the `masses` add up to 1.
        """
        points, roots = points[masses > 0], np.sqrt(masses[masses > 0])[:, None]
        flat = roots * np.column_stack([np.ones(len(points)), (points - self.centre) / self.scale])
        values, mixture = roots * self(points), self.mixture.copy()
        planes = np.linalg.lstsq(flat, values)[0]
        mixture[: len(planes)] -= planes
        shapes, sizes, turn = np.linalg.svd(values - flat @ planes, full_matrices=False)
        signs = np.where(shapes[0] < 0, -1, 1)
        return replace(self, mixture=mixture @ turn.T * signs / np.linalg.norm(sizes))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The functions' values, with axes (point, function)."""

        def values(some: np.ndarray) -> np.ndarray:
            return _features((some - self.centre) / self.scale, self.knots) @ self.mixture

        return np.asarray(mapped(values, points, width=64 * len(self.knots)))

    @property
    def size(self) -> int:
        return self.mixture.shape[1]

    def to_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ThinPlate":
        centre = np.array(stored["centre"], float, ndmin=1)
        knots = np.array(stored["knots"], float).reshape(-1, len(centre))
        mixture = np.array(stored["mixture"], float).reshape(1 + len(centre) + len(knots), -1)
        return cls(centre, float(stored["scale"]), knots, mixture)


def _features(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """For each point: 1, its coordinates, and η of its distance from each knot."""
    squares = sum(np.subtract.outer(x, t) ** 2 for x, t in zip(points.T, knots.T, strict=True))
    kernel = squares * (np.sqrt(squares) if points.shape[1] == 1 else np.log(squares + 1e-300))
    return np.column_stack([np.ones(len(points)), points, kernel])


def _clusters(points: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The means and sizes of at most so many cells, which stand in for the points as knots.

    The cell with the largest sum of squares is halved again and again, so an outlier has its own.
    """
    if len(points) <= most:
        return points, np.ones(len(points))
    ties, cells = count(1), [(-np.inf, 0, points.T.copy())]
    while len(cells) < most and cells[0][0]:
        cell = heapq.heappop(cells)[-1]
        widest = cell[cell.var(1).argmax()]
        is_low = widest <= widest.mean()
        for half in filter(np.size, (cell.compress(is_low, 1), cell.compress(~is_low, 1))):
            squares = half.var(1).sum() * half.shape[1] if half.size < cell.size else 0
            heapq.heappush(cells, (-squares, next(ties), half))
    return np.array([x.mean(1) for *_, x in cells]), np.array([x.shape[1] for *_, x in cells])
