"""Symmetries of a posterior with many local parameters, found by trying them.

Negating both factors of a factorisation, or reordering their columns, changes neither a row's
likelihood nor the prior. The factors are then not identified. Where they may be rotated too, there
is no isolated mode.
"""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from ergodica.posterior.protocol import ClosedFormModel, Posterior, Subset
from ergodica.target.space import Space

FEWEST_LOCAL = 50  # entries of a parameter, of which a row reads under half
MOST_SUBSETS = 256  # of the parameters, that are tried for each kind of move
TOLERANCE = 1e-3  # on a gradient's entries, as a share of their usual size


class Symmetry(NamedTuple):
    """Maps θ ↦ signs · θ[order] that preserve the posterior. The axes are (map, coordinate)."""

    order: np.ndarray
    signs: np.ndarray

    def images(self, theta: np.ndarray) -> np.ndarray:
        """The image of one theta under each map."""
        return self.signs * theta[self.order]

    def among(self, chosen: np.ndarray) -> "Symmetry":
        return Symmetry(self.order[chosen], self.signs[chosen])

    @property
    def moved(self) -> np.ndarray:
        """Whether each coordinate is changed by any of the maps."""
        return ((self.order != np.arange(self.order.shape[1])) | (self.signs < 0)).any(0)

    @property
    def kinds(self) -> list[str]:
        reorders = (self.order != np.arange(self.order.shape[1])).any()
        return ["signs"] * bool((self.signs < 0).any()) + ["order"] * bool(reorders)


@np.errstate(all="ignore")
def find_symmetry(posterior: Posterior, near: np.ndarray) -> Symmetry | None:
    """The symmetries that move a local parameter, or None if there are none.

    A candidate negates some parameters, or rolls some along their axes of one length. Each is tried
    on one block of rows, at a random point `near` a start or near the origin. Those that pass are
    confirmed on all rows, without the prior and with it.
    """
    target, table, rng = posterior.target, posterior.table, np.random.default_rng(0)
    leaves = target._space.split(np.arange(posterior.dimension))
    if isinstance(target, ClosedFormModel) or not target.log_likelihood:
        return None
    if max(map(len, leaves)) < FEWEST_LOCAL:
        return None
    thetas = np.outer([1, 0], near) + rng.uniform(-0.5, 0.5, len(near))
    rows = table.take(rng.integers(table.size, size=table.block_size), np.ones(table.block_size))
    first = rows._replace(weights=rows.weights * (np.arange(table.block_size) == 0))
    block, row = (posterior.subset(x, table.block_size / table.size, True) for x in (rows, first))
    reads = abs(posterior.evaluate(thetas, block, False)[1]) > 0
    clearer = reads.sum(1).argmax()  # at a vague prior's mean, the gradient may underflow
    theta, by_block = thetas[clearer], reads[clearer]
    by_row = posterior.evaluate(theta, row, False)[1] != 0
    local = {
        number
        for number, leaf in enumerate(leaves)
        if len(leaf) >= FEWEST_LOCAL and by_row[leaf].sum() < by_block[leaf].sum() / 2
    }

    def holding(maps: Symmetry, rows: Subset | None, with_prior: bool) -> Symmetry:
        """The maps under which the gradient at theta's image is the image of the gradient."""
        if not len(maps.order):
            return maps
        _, slopes = posterior.evaluate(np.vstack([theta, maps.images(theta)]), rows, with_prior)
        sizes = abs(slopes[0])
        usual = np.hstack([x + x.sum() / max(1, len(x)) for x in target._space.split(sizes)])
        errors = abs(slopes[1:] - maps.images(slopes[0]))
        return maps.among((errors <= TOLERANCE * usual[maps.order]).all(1))

    found, candidates = [], _candidates(target._space, local)
    while some := list(islice(candidates, posterior.points_at_once - 1)):
        maps = holding(_joined(some), block, False)
        found.append(holding(holding(maps, None, True), None, False))
    return _joined(found) if any(len(maps.order) for maps in found) else None


def _joined(parts: list[Symmetry]) -> Symmetry:
    return Symmetry(*map(np.vstack, zip(*parts, strict=True)))


def _candidates(space: Space, local: set[int]) -> Iterator[Symmetry]:
    """Maps that move at least one of the `local` parameters, the simplest of each kind first."""
    places = space.pieces(np.arange(space.size, dtype=np.int32))
    same, positive = np.arange(space.size, dtype=np.int32), np.ones(space.size, np.int8)

    def subsets(numbers: list[int]) -> Iterator[tuple[int, ...]]:
        """The subsets that hold a local parameter, the smallest first."""
        numbers = sorted(numbers, key=lambda number: number not in local)
        for size in range(1, len(numbers) + 1):
            for subset in combinations(numbers, size):
                if subset[0] not in local:
                    break
                yield subset

    for subset in islice(subsets(list(range(len(places)))), MOST_SUBSETS):
        signs = positive.copy()
        for number in subset:
            signs[places[number]] = -1
        yield Symmetry(same[None], signs[None])
    # A local parameter's longest axis is that of its levels, and the others may be of factors.
    lengths = {length for number in local for length in sorted(places[number].shape)[:-1]}
    for length in sorted(lengths - {1}):
        sharing = [number for number, place in enumerate(places) if length in place.shape]
        for subset in islice(subsets(sharing), MOST_SUBSETS):
            order = same.copy()
            for place in (places[number] for number in subset):
                axes = tuple(np.flatnonzero(np.equal(place.shape, length)))
                order[place] = np.roll(place, 1, axes)
            yield Symmetry(order[None], positive[None])
