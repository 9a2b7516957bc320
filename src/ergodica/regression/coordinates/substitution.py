"""The map from what is sampled to one linear predictor's coefficients.

It is back-substitution in the posterior's normal approximation. Blocks of coefficients are placed
one at a time, from the coarsest to the finest. Each is partially centred on where the earlier ones
have moved it, under the present sds, and then moves the later ones to make up for itself.

Any matrices give a valid change of variables, so they decide the speed and never the posterior.
`elimination` finds good ones. Points are along the last axis, in NumPy or JAX.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from ergodica.backend.arrays import Array, namespace
from ergodica.regression.coordinates.centring import centred
from ergodica.regression.structure.stacks import times


class BlockInputs(NamedTuple):
    """What `Coordinates.place` takes, or a gradient in that.

    Attributes:
        z: for each block, with axes (coefficient, point).
        roots: for each block, the Cholesky factor of a level's covariance, or each coefficient's
            sd, or None if it is fixed.
        log_gains: for each block, the log ratio of the rows' information to that at the anchor's
            dispersion, with axes (point,) or (level, point), or None.
    """

    z: Sequence[Array]
    roots: Sequence[Array]
    log_gains: Sequence[Array]


class Placed(NamedTuple):
    """Coefficients, with the function that takes a gradient back to what they came from."""

    coefficients: Array
    log_density: Array
    """The log prior of z in the blocks with a variance, up to a constant."""
    pull_back: Callable[[np.ndarray, float], Any]
    """Takes a gradient in the coefficients, and a weight for `log_density`."""


@dataclass(frozen=True)
class CoefficientBlock:
    """The fixed coefficients, which are sampled as they are, less their centre.

    Attributes:
        span: their positions among all the coefficients.
        followers: how far the blocks that are placed later move for a unit change in each of these.
    """

    span: slice
    followers: np.ndarray | sparse.csr_array | None

    def place(self, z: Array, centre: Array, root: Array, log_gain: Array) -> Placed:
        """The block's coefficients. The `pull_back` returns the gradients in the four arguments."""
        return Placed(z + centre, 0.0, lambda gradient, weight: (gradient, gradient, None, None))

    def astype(self, dtype: DTypeLike) -> Self:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(
            self, **{k: x.astype(dtype) for k, x in arrays.items() if hasattr(x, "dtype")}
        )


@dataclass(frozen=True)
class GroupBlock(CoefficientBlock):
    """Coefficients with a variance, such as a group term's: effect by effect, then level by level.

    Attributes:
        information: what the data say of each level once the followers have made up for it, with
            axes (effect, effect, level, 1).
        precision: the information plus the prior's precision, at the anchor.
        basis: orthonormal combinations of the levels, which are centred in place of the levels if
            the followers tie those together. The prior is unchanged by this rotation.
    """

    information: np.ndarray
    precision: np.ndarray
    basis: np.ndarray | None

    def place(self, z: Array, centre: Array, root: Array, log_gain: Array) -> Placed:
        information, pull = self.information, times(self.precision, self._stacked(centre))
        # What followers leave of the information is set more by their sds than by the dispersion.
        has_gain = log_gain is not None and self.followers is None
        if has_gain:
            gain = namespace(z).exp(log_gain)
            information, pull = gain * information, gain * pull
        roots = root.reshape(*information.shape[:2], -1, z.shape[-1])
        is_by_level = has_gain and log_gain.ndim > 1
        if is_by_level:
            roots = namespace(z).broadcast_to(roots, information.shape)
        level = centred(self._stacked(z), roots.astype(z.dtype), information, pull)

        def pull_back(gradient: np.ndarray, weight: float) -> tuple:
            by = level.pull_back(by_effects := self._stacked(gradient), weight)
            by_centre, by_log_gain = times(self.precision, by.pull), None
            if has_gain:  # To scale W and b by c² is to scale L and b by c, and the effects by 1/c.
                axes = (0, 1) if is_by_level else (0, 1, 2)
                rest = (by.pull * pull - by_effects * level.effects).sum(axes, float)
                by_log_gain = ((by.root * roots).sum(axes) + rest) / 2
                by_centre = gain * by_centre
            by_root = by.root.sum(2, float) if is_by_level else by.root.reshape(root.shape)
            return self._flat(by.z), self._flat(by_centre), by_root, by_log_gain

        return Placed(self._flat(level.effects), level.log_density, pull_back)

    def weak_part(self, z: np.ndarray) -> np.ndarray:
        """z projected on the columns of `basis` of which the prior says more than the data."""
        if self.basis is None:
            return np.zeros_like(z)
        is_weak = (2 * self.information < self.precision).diagonal().any(-1)
        return self._flat(self._stacked(z) * is_weak)

    def _stacked(self, values: Array) -> Array:
        stacked = values.reshape(len(self.information), 1, -1, values.shape[-1])
        return stacked if self.basis is None else self.basis.T @ stacked

    def _flat(self, stacked: Array) -> Array:
        values = stacked if self.basis is None else self.basis @ stacked
        return values.reshape(-1, values.shape[-1])


@dataclass(frozen=True)
class Coordinates:
    """One output's change of variables. At z = 0 and the anchor's sds, it gives the `anchor`.

    Attributes:
        blocks: the fixed one and then those with a variance, end to end.
        order: in which they are placed.
    """

    anchor: np.ndarray
    blocks: Sequence[CoefficientBlock]
    order: Sequence[int]

    @property
    def groups(self) -> list[GroupBlock]:
        return [block for block in self.blocks if isinstance(block, GroupBlock)]

    def astype(self, dtype: DTypeLike) -> Self:
        blocks = [block.astype(dtype) for block in self.blocks]
        return replace(self, anchor=self.anchor.astype(dtype), blocks=blocks)

    def moved_to(self, coefficients: np.ndarray) -> Self:
        """The same blocks, around another anchor."""
        return replace(self, anchor=coefficients)

    def place(self, inputs: BlockInputs) -> Placed:
        """All the coefficients. The `pull_back` returns the gradient as `BlockInputs`."""
        centres, placed = self.anchor[:, None], dict[int, Placed]()
        for i in self.order:
            block, centre = self.blocks[i], centres[self.blocks[i].span]
            placed[i] = block.place(inputs.z[i], centre, inputs.roots[i], inputs.log_gains[i])
            if block.followers is not None:
                centres = centres + product(block.followers, placed[i].coefficients - centre)

        def pull_back(gradient: np.ndarray, weight: float) -> BlockInputs:
            by_z, by_roots, by_log_gains = map(list, inputs)
            by_centres = np.zeros_like(gradient)
            for i in reversed(self.order):
                block = self.blocks[i]
                led = 0 if block.followers is None else block.followers.T @ by_centres
                by_z[i], by_centre, by_roots[i], by_log_gains[i] = placed[i].pull_back(
                    gradient[block.span] + led, weight
                )
                by_centres[block.span] = by_centre - led
            return BlockInputs(by_z, by_roots, by_log_gains)

        pieces = [placed[i].coefficients for i in range(len(self.blocks))]
        log_density = sum(block.log_density for block in placed.values())
        return Placed(namespace(inputs.z[0]).concatenate(pieces), log_density, pull_back)


@dataclass(frozen=True)
class PermutedCoordinates(Coordinates):
    """Coordinates whose blocks do not lie end to end, as when a horseshoe takes some slopes.

    Attributes:
        positions: where the blocks' coefficients lie in the layout, and their z in the inputs.
    """

    positions: np.ndarray

    def moved_to(self, coefficients: np.ndarray) -> Self:
        return super().moved_to(coefficients[self.positions])

    def place(self, inputs: BlockInputs) -> Placed:
        back, ends = np.argsort(self.positions), np.cumsum([len(own) for own in inputs.z])
        z = namespace(inputs.z[0]).concatenate(inputs.z)[self.positions]
        placed = super().place(inputs._replace(z=[z[block.span] for block in self.blocks]))

        def pull_back(gradient: np.ndarray, weight: float) -> BlockInputs:
            by = placed.pull_back(gradient[self.positions], weight)
            return by._replace(z=np.split(np.concatenate(by.z)[back], ends[:-1]))

        return Placed(placed.coefficients[back], placed.log_density, pull_back)


def product(matrix: np.ndarray | sparse.csr_array, values: Array) -> Array:
    """`matrix @ values`, which also works for a SciPy matrix and JAX values."""
    xp = namespace(values)
    if xp is np or isinstance(matrix, np.ndarray):
        return matrix @ values
    entries, zeros = matrix.tocoo(), xp.zeros((matrix.shape[0], values.shape[-1]), values.dtype)
    return zeros.at[entries.row].add(entries.data[:, None] * values[entries.col])
