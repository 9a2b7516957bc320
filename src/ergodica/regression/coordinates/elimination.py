"""Finding `Coordinates`, by block Gaussian elimination in the Hessian H of the coefficients.

A term is not as well known as its rows suggest, since finer terms and the fixed coefficients can
stand in for it. So each block gets directions V, in which it changes and the blocks before it move
to make up for that. Directions of different blocks are made orthogonal under H, and VᵀH V is then
the block's own precision. This covers nesting, near-nesting and a term's mean in one way.

Terms of many levels go first, finest first, and are freed from one another only where V stays
sparse. The fixed coefficients follow, and then terms of few levels, with dense directions.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from ergodica.regression.coordinates.substitution import (
    CoefficientBlock,
    Coordinates,
    GroupBlock,
    PermutedCoordinates,
)

NEARLY_NESTED = 2  # how many of a coarser term's levels a level may meet, on average
DENSE_NUMBERS, DENSE_COLUMNS = 2**22, 32  # in the dense directions: at most these, or else these
ITERATIONS, TOLERANCE = 100, 1e-3  # for a direction's precision, as a share of the prior's


class BlockPrior(NamedTuple):
    """A block of coefficients with a learnt variance: its positions, and its prior's precision.

    Attributes:
        span: its positions among the coefficients: a slice, or an array of some fixed ones'.
        precision: a level's under the prior, with axes (run, effect, effect). The levels lie in
            runs of one length that share it: a group term is one run, and so is each curve.
        keeps_levels: whether its levels must not be rotated, which rules out dense directions.
    """

    span: Any
    precision: np.ndarray
    keeps_levels: bool = False

    @property
    def effects(self) -> int:
        return self.precision.shape[-1]

    @property
    def levels(self) -> int:
        return _size(self.span) // self.effects

    @property
    def run(self) -> int:
        return self.levels // len(self.precision)

    @property
    def by_level(self) -> np.ndarray:
        """The precision, with axes (effect, effect, level)."""
        return self.precision.repeat(self.run, axis=0).transpose(1, 2, 0)


def eliminate(
    information: sparse.csr_array,
    fixed_precisions: np.ndarray,
    groups: Sequence[BlockPrior],
    anchor: np.ndarray,
    few_levels: int | None,
) -> Coordinates:
    """The coordinates around `anchor`, where the rows have this `information`.

    Terms of up to `few_levels` get dense directions, as far as there is room. With None, no block
    does, which is quick and rough.
    """
    if any(isinstance(term.span, np.ndarray) for term in groups):
        return _rearranged(information, fixed_precisions, groups, anchor, few_levels)
    size, fixed = len(anchor), slice(0, len(fixed_precisions))
    floor = 1e-12 * information.diagonal()[fixed]  # for collinear columns under flat priors
    priors = [sparse.diags_array(np.maximum(fixed_precisions, floor))]
    priors += [_of_levels(term.by_level) for term in groups]
    prior = sparse.block_diag(priors, format="csr")
    hessian, terms = information + prior, dict(enumerate(groups, 1))
    spans = [fixed, *(term.span for term in groups)]
    finest_first = sorted(terms, key=lambda i: -terms[i].levels)
    dense = [] if few_levels is None else _dense(spans, terms, finest_first, few_levels)

    blocks: dict[int, CoefficientBlock] = {}
    freed: list[_Freed] = []
    for i in (i for i in finest_first if i not in dense):
        directions = _sparse_directions(hessian, spans[i], terms[i].effects, freed)
        precision = _by_level(directions.T @ (hessian @ directions), terms[i].effects)
        followers = sparse.csr_array(directions - _unit(size, spans[i]))
        followers.eliminate_zeros()
        own = _group_block(terms[i], followers if followers.nnz else None, precision, None)
        blocks[i] = own
        freed.append(_Freed(directions, _of_levels(np.linalg.inv(own.precision[..., 0].T).T)))
    if 0 not in dense:
        blocks[0] = CoefficientBlock(fixed, None)
        freed.append(_Freed(_unit(size, fixed), sparse.diags_array(1 / hessian.diagonal()[fixed])))
    if dense:
        found = _dense_directions(hessian, [spans[i] for i in dense], freed, prior.diagonal())
        for i, (directions, precision) in zip(dense, found, strict=True):
            directions[spans[i]] = 0
            followers = directions if directions.any() else None
            blocks[i] = (
                _rotated(terms[i], followers, precision)
                if i
                else CoefficientBlock(fixed, followers)
            )
    return Coordinates(anchor, [blocks[i] for i in range(len(spans))], list(blocks)[::-1])


def _rearranged(
    information: sparse.csr_array,
    fixed_precisions: np.ndarray,
    groups: Sequence[BlockPrior],
    anchor: np.ndarray,
    few_levels: int | None,
) -> PermutedCoordinates:
    """`eliminate` for blocks that are not contiguous: the coefficients are first permuted."""
    taken = [np.arange(len(anchor))[term.span] for term in groups]
    left = np.setdiff1d(np.arange(len(fixed_precisions)), np.concatenate(taken))
    at, ends = np.concatenate([left, *taken]), accumulate(map(len, taken), initial=len(left))
    moved = [x._replace(span=slice(*own)) for x, own in zip(groups, pairwise(ends), strict=True)]
    found = eliminate(information[at][:, at], fixed_precisions[left], moved, anchor[at], few_levels)
    return PermutedCoordinates(found.anchor, found.blocks, found.order, at)


class _Freed(NamedTuple):
    """A block's sparse directions, and roughly the inverse of their precision."""

    directions: sparse.csr_array
    inverse: sparse.csr_array


def _dense(
    spans: list[slice], terms: dict[int, BlockPrior], finest_first: list[int], few_levels: int
) -> list[int]:
    """The numbers of the blocks that get dense directions, in order. The coarsest choose first."""
    room, chosen = max(DENSE_COLUMNS, DENSE_NUMBERS // spans[-1].stop), list[int]()
    for i in reversed(finest_first):
        tied = terms[i].run if terms[i].run > 1 else terms[i].levels
        if tied <= few_levels and _size(spans[i]) <= room and not terms[i].keeps_levels:
            room, chosen = room - _size(spans[i]), [i, *chosen]
    return [0, *chosen] if 0 < _size(spans[0]) <= max(room, DENSE_COLUMNS) else chosen


def _sparse_directions(
    hessian: sparse.csr_array, span: slice, effects: int, freed: list[_Freed]
) -> sparse.csr_array:
    """A block's directions, made orthogonal under H to those of the terms that nest in it."""
    directions = _unit(hessian.shape[0], span)
    for finer in freed:
        overlap = finer.directions.T @ (hessian @ directions)
        if overlap.nnz <= NEARLY_NESTED * effects * overlap.shape[0]:
            directions = directions - finer.directions @ (finer.inverse @ overlap)
    return directions


def _dense_directions(
    hessian: sparse.csr_array, spans: list[slice], freed: list[_Freed], priors: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each span's directions and their precision."""
    directions = np.hstack([_unit(len(priors), span).toarray() for span in spans])
    if freed:
        _relax(directions, hessian, freed, TOLERANCE * (priors @ directions))
    rest, found = directions.T @ (hessian @ directions), []
    for size in map(_size, spans):
        own, precision = directions[:, :size], rest[:size, :size]
        gains = np.linalg.solve(precision, rest[:size, size:])
        directions = directions[:, size:] - own @ gains
        rest = rest[size:, size:] - rest[size:, :size] @ gains
        found.append((own.copy(), precision))
    return found


def _relax(
    directions: np.ndarray, hessian: sparse.csr_array, freed: list[_Freed], tolerances: np.ndarray
) -> None:
    """Move each direction along the `freed` ones to its least precision, by conjugate gradients."""
    basis = sparse.hstack([block.directions for block in freed], format="csr")
    inverse = sparse.block_diag([block.inverse for block in freed], format="csr")
    residuals = -(basis.T @ (hessian @ directions))
    ways = inverse @ residuals
    sizes, going = (residuals * ways).sum(0), np.arange(directions.shape[1])
    tolerances = np.maximum(tolerances, 1e-12 * sizes)
    for _ in range(ITERATIONS):
        if not (left := sizes > tolerances[going]).any():
            return
        going, sizes = going[left], sizes[left]
        residuals, ways = residuals.compress(left, 1), ways.compress(left, 1)
        moves = basis @ ways
        products = basis.T @ (hessian @ moves)
        lengths = sizes / (ways * products).sum(0)
        directions[:, going] += lengths * moves
        residuals -= lengths * products
        steps = inverse @ residuals
        before, sizes = sizes, (residuals * steps).sum(0)
        ways = steps + sizes / before * ways


def _rotated(term: BlockPrior, followers: np.ndarray | None, precision: np.ndarray) -> GroupBlock:
    """The block, in the combinations of each run's levels that best diagonalise its precision."""
    count, levels, run = term.effects, term.levels, term.run
    pairs = precision.reshape(count, levels, count, levels).swapaxes(1, 2)
    if run == 1:
        return _group_block(term, followers, pairs.diagonal(axis1=2, axis2=3), None)
    pooled = np.sum([pairs[i, i] / pairs[i, i].trace() for i in range(count)], axis=0)
    runs = (slice(start, start + run) for start in range(0, levels, run))
    basis = linalg.block_diag(*(np.linalg.eigh(pooled[own, own])[1] for own in runs))
    return _group_block(term, followers, (basis * (pairs @ basis)).sum(2), basis)


def _group_block(
    term: BlockPrior,
    followers: np.ndarray | sparse.csr_array | None,
    precision: np.ndarray,
    basis: np.ndarray | None,
) -> GroupBlock:
    """The block with this posterior `precision`, of axes (effect, effect, level).

    Its information is what exceeds the prior's precision, and rounding below that counts as 0.
    """
    values, vectors = np.linalg.eigh(precision.T - term.by_level.T)
    information = (vectors * values.clip(0)[:, None] @ vectors.mT).T[..., None].copy()
    precision = information + term.by_level[..., None]
    return GroupBlock(term.span, followers, information, precision, basis)


def _by_level(matrix: sparse.csr_array, count: int) -> np.ndarray:
    """The entries between the effects of one level, with axes (effect, effect, level)."""
    levels, effects = matrix.shape[0] // count, range(count)

    def entries(i: int, j: int) -> np.ndarray:
        return matrix.diagonal((j - i) * levels)[min(i, j) * levels :][:levels]

    return np.array([[entries(i, j) for j in effects] for i in effects])


def _of_levels(entries: np.ndarray) -> sparse.csr_array:
    """The inverse of `_by_level`."""
    return sparse.block_array([list(map(sparse.diags_array, row)) for row in entries], format="csr")


def _unit(size: int, span: slice) -> sparse.csr_array:
    return sparse.eye_array(size, _size(span), k=-span.start, format="csr")


def _size(span: slice) -> int:
    return span.stop - span.start
