"""The rows that were fitted. A saved fit keeps only the distinct rows of its predictors."""

import warnings
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from ergodica.errors import FileError, SettingError
from ergodica.files.coded import categorical
from ergodica.files.scratch import is_mapped
from ergodica.formula.evaluate import Evaluator
from ergodica.formula.rows import UsableRows
from ergodica.regression.rows.cells import Cells, blocks_of, cells_of
from ergodica.regression.rows.tables import is_path, read_as_fitted
from ergodica.regression.specification import Specification, distrusting

MOST_CELLS, MOST_VALUES = 100_000, 2**21  # past which a saved fit keeps a random sample


class WeightedRows(NamedTuple):
    """Rows that each stand for `counts` rows of a table, of which they may be a random sample."""

    rows: UsableRows
    counts: np.ndarray
    is_sample: bool = False

    @classmethod
    def of(cls, rows: UsableRows) -> "WeightedRows":
        return cls(rows, np.broadcast_to(1.0, len(rows)))


@dataclass(frozen=True)
class FittedTable:
    """The formula's columns as they were fitted, and the table or file that has any others."""

    frame: pd.DataFrame
    source: Any = None

    @classmethod
    def of(cls, table: Any, columns: list[str], source: Any) -> "FittedTable":
        """Columns in memory are copied, since the user may go on to edit the table."""
        whole = UsableRows.of(table, columns).whole
        own = {name: x if _is_on_disk(x) else x.copy() for name, x in whole.items()}
        if isinstance(source, pd.DataFrame):
            source = source.copy(deep=False)
        return cls(pd.DataFrame(own, copy=False), dict(source) if type(source) is dict else source)

    def having(self, fitted: Specification, columns: list[str], na: list[str]) -> Any:
        """The fitted table, with these columns too."""
        if not (others := [name for name in columns if name not in self.frame]):
            return self.frame
        if self.source is None:
            raise _not_kept(others[0])
        table, wanted = self.source, [*fitted.formula.columns, *others]
        table = read_as_fitted(table, fitted, wanted, na) if is_path(table) else table
        with warnings.catch_warnings(action="ignore"):
            fitted.require_fitted(fitted.cases(table))
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle leaves out the source."""
        return FittedTable, (self.frame,)


def used_rows(fitted: Specification, table: Any, others: list[str]) -> UsableRows:
    """The rows of the fitted table that the fit used, and that have the `others` columns too."""
    needed = [x for x in fitted.formula.columns if x not in fitted.formula.optional_columns]
    rows = UsableRows.of(table, list(dict.fromkeys([*needed, *others])))
    drops = fitted.formula.weights and fitted.state.version > 1 and len(rows)
    return rows.where(weights_of(fitted, rows)) if drops else rows


def weights_of(fitted: Specification, rows: UsableRows) -> np.ndarray:
    """Each row's weight under the formula's weights(), or else 1."""
    if (weights := fitted.formula.weights) is None:
        return np.broadcast_to(1.0, len(rows))
    return Evaluator(rows, fitted.state, fitting=False).numbers(weights.tree)


def packed(fitted: Specification, table: Any) -> np.ndarray:
    """The bytes of a compressed NumPy archive, with each cell's values and how many rows it has.

    Labels are positions among the fit's levels.
    """
    rows, names = used_rows(fitted, table, []), _stored_columns(fitted)
    most, ones = min(MOST_CELLS, MOST_VALUES // max(len(names), 1)), np.broadcast_to(1, len(rows))
    cells = next(cells_of([rows.columns[name] for name in names], blocks_of(ones), most))
    if is_sample := len(cells.rows) > most:
        chosen = np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))
        cells = Cells(chosen, np.full(most, len(rows) / most))
    some = replace(rows, columns={name: rows.columns[name].take(cells.rows) for name in names})
    arrays: dict[str, Any] = {"counts": cells.weights, "is_sample": is_sample}
    for i, (name, column) in enumerate(some.columns.items()):
        if fitted.state.numeric.get(name):
            arrays[f"values{i}"] = some.numbers(name)
        elif column.dtype.kind in "biuf" or _is_naive_time(column):
            arrays[f"values{i}"] = column.to_numpy()
        else:
            arrays[f"codes{i}"] = some.labels(name).aligned(fitted.state.levels[name]).codes
    np.savez_compressed(archive := BytesIO(), **arrays)
    return np.frombuffer(archive.getvalue(), np.uint8)


def unpacked(fitted: Specification, stored: np.ndarray | None, others: list[str]) -> WeightedRows:
    """The rows that `packed` stored. They must have the `others` columns."""
    if stored is None:
        raise SettingError(
            "This fit was saved without its predictors, by an earlier release. Pass the table, as "
            'in fit.effects("x", table).'
        )
    names = _stored_columns(fitted)
    if lacking := [name for name in others if name not in names]:
        raise _not_kept(lacking[0])
    try:
        arrays = dict(np.load(BytesIO(stored.tobytes()), allow_pickle=False))
    except (BadZipFile, EOFError, ValueError) as error:
        raise FileError("This fit's saved predictors are damaged. Pass the table.") from error
    with distrusting():
        columns = {
            name: arrays[f"values{i}"]
            if f"values{i}" in arrays
            else categorical(arrays[f"codes{i}"], fitted.state.levels[name])
            for i, name in enumerate(names)
        }
        frame = pd.DataFrame(columns, pd.RangeIndex(len(arrays["counts"])))
        return WeightedRows(
            UsableRows.of(frame, names), arrays["counts"], arrays["is_sample"].item()
        )


def _stored_columns(fitted: Specification) -> list[str]:
    formula = fitted.formula
    weights = formula.weights.columns if formula.weights else []
    return list(dict.fromkeys([*formula.predictor_columns, *weights]))


def _not_kept(name: str) -> SettingError:
    return SettingError(
        f"A saved fit keeps only its predictors, and `{name}` is none of them. Pass the table."
    )


def _is_on_disk(column: pd.Series) -> bool:
    cells = column.array
    if isinstance(cells, pd.Categorical):
        return is_mapped(cells.codes)
    return is_mapped(cells[:0].to_numpy())  # a view, even of whole numbers that have a mask


def _is_naive_time(column: pd.Series) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind == "M"
