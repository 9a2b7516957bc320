"""The design matrix of any rows, for both fitting and prediction.

It is a dense matrix for the intercept, the numeric columns and smooths, and a sparse one for
factors, group terms and smooths by a factor. A fit standardises its columns and leaves a smooth's
to a `Lookup`, and prediction takes them as they are written.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from ergodica.formula.model_frame import RightSide
from ergodica.regression.design.columns import Design, GroupDesign, SmoothDesign
from ergodica.regression.design.lookup import Lookup


class DesignMatrix(NamedTuple):
    """A design in three parts that add up: dense, sparse and looked up.

    The columns of `dense` belong to the coefficients at `positions`. The other two may be None.
    """

    dense: np.ndarray
    positions: np.ndarray
    sparse: Any
    lookup: Lookup | None = None

    @property
    def shared(self) -> np.ndarray:
        """The columns of the coefficients at `Layout.shared`."""
        return np.hstack([self.dense, *self.lookup.columns()]) if self.lookup else self.dense

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """The design times coefficients of axes (output, coefficient, point).

        The result has axes (output, row, point).
        """
        (outputs, _, points), dtype = coefficients.shape, np.result_type(self.dense, coefficients)
        products = np.empty((outputs, len(self.dense), points), dtype)
        for own, of_output in zip(products, coefficients, strict=True):
            np.dot(self.dense, of_output[self.positions], out=own)  # `@` is slow on one column
            if self.sparse is not None:
                own += self.sparse @ of_output
            if self.lookup:
                own += self.lookup.times(of_output)
        return products

    def take(self, rows: slice) -> "DesignMatrix":
        some = None if self.sparse is None else self.sparse[rows]
        return DesignMatrix(self.dense[rows], self.positions, some)

    def compact(self) -> tuple[np.ndarray, "DesignMatrix"]:
        """The positions of the coefficients that these rows use, and the design of those alone."""
        met = self.positions[:0] if self.sparse is None else self.sparse.indices
        touched, places = np.unique(np.concatenate([met, self.positions]), return_inverse=True)
        places, narrow = places.astype(np.int32), None
        if self.sparse is not None:
            parts = self.sparse.data, places[: len(met)], self.sparse.indptr
            narrow = sparse.csr_array(parts, (len(self.dense), len(touched)))
        return touched, DesignMatrix(self.dense, places[len(met) :], narrow)


@dataclass(frozen=True)
class Layout:
    """The order of a predictor's coefficients: the fixed ones, the group terms', the smooths'."""

    fixed: Design
    groups: Sequence[GroupDesign]
    smooths: Sequence[SmoothDesign] = ()

    @classmethod
    def as_written(cls, side: RightSide) -> "Layout":
        groups = [GroupDesign.as_written(f"group{i}", x) for i, x in enumerate(side.groups)]
        smooths = [SmoothDesign.as_written(f"smooth{i}", x) for i, x in enumerate(side.smooths)]
        return cls(Design.of(side.terms), groups, smooths)

    @cached_property
    def spans(self) -> list[slice]:
        """The positions of the fixed coefficients, and then of each group term's and smooth's."""
        blocks: list[GroupDesign | SmoothDesign] = [*self.groups, *self.smooths]
        sizes = [len(self.fixed.names), *(block.size for block in blocks)]
        return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

    @cached_property
    def dense(self) -> np.ndarray:
        """The positions of the intercept, the numeric columns' slopes and `curves` with no grid."""
        intercept = [] if self.fixed.intercept is None else [self.fixed.intercept]
        curves = (np.r_[span] for smooth, span in self.curves if not smooth.grid)
        return np.hstack([intercept, self.fixed.slopes, *curves]).astype(int)

    @cached_property
    def shared(self) -> np.ndarray:
        """The positions of the coefficients that every row uses: `dense`, then those looked up."""
        return np.hstack([self.dense, *(np.r_[span] for x, span in self.curves if x.grid)])

    @cached_property
    def curves(self) -> list[tuple[SmoothDesign, slice]]:
        """The smooths that have no factor `by`, each with its coefficients' positions."""
        return [(smooth, span) for smooth, span in self._placed_smooths if not smooth.levels]

    @property
    def _placed_smooths(self) -> list[tuple[SmoothDesign, slice]]:
        return list(zip(self.smooths, self.spans[1 + len(self.groups) :], strict=True))

    @property
    def size(self) -> int:
        return self.spans[-1].stop

    def data(self, side: RightSide, dtype: DTypeLike) -> dict[str, np.ndarray]:
        """A block of rows as codes and numbers, which take far less memory than their design."""
        data = self.fixed.data(side.terms, dtype)
        for design, group in zip(self.groups, side.groups, strict=True):
            data |= design.data(group, dtype)
        for own, smooth in zip(self.smooths, side.smooths, strict=True):
            data |= own.data(smooth, dtype)
        return data

    def entries(self, data: dict[str, Any]) -> list[tuple[Any, Any]]:
        """The design's sparse part, for one row of `data` or many, in NumPy or JAX.

        Each pair holds coefficients' positions and their multipliers, along the last axis.
        """
        found = []
        for name, values in [("codes", 1), ("slope_codes", data.get("slope_values"))]:
            if name in data:
                found.append(((data[name] - 1).clip(0), (data[name] > 0) * values))
        for group, span in zip(self.groups, self.spans[1:], strict=False):
            firsts = np.arange(span.start, span.stop, group.levels, dtype=np.int32)
            codes, values = data[f"{group.key}.code"], data.get(f"{group.key}.x", 1)
            found.append((codes[..., None] + firsts, values))
        for smooth, span in self._placed_smooths:
            if smooth.levels:
                firsts = np.arange(span.start, span.start + smooth.width, dtype=np.int32)
                codes = data[f"{smooth.key}.code"] * smooth.width
                found.append((codes[..., None] + firsts, smooth.columns(data)))
        return found

    def matrix(self, data: dict[str, np.ndarray], rows: int, dtype: DTypeLike) -> DesignMatrix:
        ones, intercept = np.ones((rows, 1), dtype), self.fixed.intercept
        columns = [ones[:, : int(intercept is not None)], data.get("x", ones[:, :0])]
        columns += [smooth.columns(data) for smooth, _ in self.curves if not smooth.grid]
        dense = np.hstack(columns, dtype=ones.dtype)
        coded = _sparse(self.entries(data), self.size, ones.dtype)
        return DesignMatrix(dense, self.dense, coded, self._lookup(data, ones.dtype))

    def _lookup(self, data: dict[str, np.ndarray], dtype: np.dtype) -> Lookup | None:
        entries, tables, nodes = [], [], 0
        for smooth, span in self.curves:
            if smooth.grid:
                entries += [(nodes + at, share) for at, share in smooth.corners(data)]
                tables.append((span, smooth.tables[dtype]))
                nodes += len(smooth.tables[dtype])
        return Lookup(_sparse(entries, nodes, dtype), tables) if tables else None


def _sparse(entries: list[tuple[Any, Any]], columns: int, dtype: np.dtype) -> Any:
    """The matrix with these positions and multipliers in each row, or None if there are none."""
    if not entries:
        return None
    places = np.column_stack([at for at, _ in entries]).astype(np.int32, copy=False)
    values = np.column_stack([np.broadcast_to(np.asarray(x, dtype), at.shape) for at, x in entries])
    starts = np.arange(0, places.size + 1, places.shape[1], dtype=np.int32)
    return sparse.csr_array((values.ravel(), places.ravel(), starts), (len(places), columns))
