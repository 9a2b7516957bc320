"""The design matrix of any rows, by which both fitting and prediction get the linear predictor.

It is a dense matrix for the intercept and the numeric columns, and a sparse one for factors and
group terms. A fit standardises its columns, and prediction takes them as they are written.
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
from ergodica.regression.design import Design, GroupDesign


class DesignMatrix(NamedTuple):
    """The columns of `dense` belong to the coefficients at `positions`. `sparse` may be None."""

    dense: np.ndarray
    positions: np.ndarray
    sparse: Any

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """From axes (output, coefficient, point) to (output, row, point)."""
        (outputs, _, points), dtype = coefficients.shape, np.result_type(self.dense, coefficients)
        products = np.empty((outputs, len(self.dense), points), dtype)
        for own, of_output in zip(products, coefficients, strict=True):
            np.dot(self.dense, of_output[self.positions], out=own)  # `@` is slow on one column
            if self.sparse is not None:
                own += self.sparse @ of_output
        return products

    def take(self, rows: slice) -> "DesignMatrix":
        some = None if self.sparse is None else self.sparse[rows]
        return DesignMatrix(self.dense[rows], self.positions, some)

    def compact(self) -> tuple[np.ndarray, "DesignMatrix"]:
        """The positions of the coefficients that the rows meet, and the matrix for those alone."""
        met = self.positions[:0] if self.sparse is None else self.sparse.indices
        touched, places = np.unique(np.concatenate([met, self.positions]), return_inverse=True)
        places, narrow = places.astype(np.int32), None
        if self.sparse is not None:
            parts = self.sparse.data, places[: len(met)], self.sparse.indptr
            narrow = sparse.csr_array(parts, (len(self.dense), len(touched)))
        return touched, DesignMatrix(self.dense, places[len(met) :], narrow)


@dataclass(frozen=True)
class Layout:
    """Where a row meets a predictor's coefficients: the fixed ones, and then each group term's."""

    fixed: Design
    groups: Sequence[GroupDesign]

    @classmethod
    def as_written(cls, side: RightSide) -> "Layout":
        groups = [GroupDesign.as_written(f"group{i}", x) for i, x in enumerate(side.groups)]
        return cls(Design.of(side.terms), groups)

    @cached_property
    def spans(self) -> list[slice]:
        sizes = [len(self.fixed.names), *(group.size for group in self.groups)]
        return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

    @cached_property
    def dense(self) -> np.ndarray:
        """The positions of the intercept and of the numeric columns' slopes."""
        intercept = self.fixed.intercept
        return np.array([*([] if intercept is None else [intercept]), *self.fixed.slopes], int)

    @property
    def size(self) -> int:
        return self.spans[-1].stop

    def data(self, side: RightSide, dtype: DTypeLike) -> dict[str, np.ndarray]:
        """A block of rows as codes and numbers, in which a table of any length is small."""
        data = self.fixed.data(side.terms, dtype)
        for design, group in zip(self.groups, side.groups, strict=True):
            data |= design.data(group, dtype)
        return data

    def entries(self, data: dict[str, Any]) -> list[tuple[Any, Any]]:
        """The sparse part, for one row of `data` or many, in NumPy or JAX: pairs of coefficients'
        positions and their multipliers, along the last axis."""
        found = []
        for name, values in [("codes", 1), ("slope_codes", data.get("slope_values"))]:
            if name in data:
                found.append(((data[name] - 1).clip(0), (data[name] > 0) * values))
        for group, span in zip(self.groups, self.spans[1:], strict=True):
            firsts = np.arange(span.start, span.stop, group.levels, dtype=np.int32)
            codes, values = data[f"{group.key}.code"], data.get(f"{group.key}.x", 1)
            found.append((codes[..., None] + firsts, values))
        return found

    def matrix(self, data: dict[str, np.ndarray], rows: int, dtype: DTypeLike) -> DesignMatrix:
        ones, intercept = np.ones((rows, 1), dtype), self.fixed.intercept
        columns = [ones[:, : int(intercept is not None)], data.get("x", ones[:, :0])]
        dense = np.hstack(columns, dtype=ones.dtype)
        if not (found := self.entries(data)):
            return DesignMatrix(dense, self.dense, None)
        places = np.hstack([at for at, _ in found], dtype=np.int32)
        values = np.hstack([np.broadcast_to(x, at.shape) for at, x in found], dtype=ones.dtype)
        starts = np.arange(0, places.size + 1, places.shape[1], dtype=np.int32)
        coded = sparse.csr_array((values.ravel(), places.ravel(), starts), (rows, self.size))
        return DesignMatrix(dense, self.dense, coded)
