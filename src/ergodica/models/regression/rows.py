"""The rows of a table that a formula can use, with each column as numbers or as labels."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_bool_dtype, is_numeric_dtype, is_timedelta64_dtype

from ergodica.errors import DataError
from ergodica.files.column import place_of
from ergodica.files.names import find_column
from ergodica.files.notation import is_number
from ergodica.models.regression.factors import Factor, label_of
from ergodica.models.regression.names import as_typed

_WITH_UNIT = re.compile(r"(-?[$€£¥]?) ?-?[0-9][0-9.,]*( ?[^\s\d.,+]{0,6})")


@dataclass(frozen=True)
class Rows:
    """The rows that have a value in every column used. `kept` marks them among `whole`."""

    frame: pd.DataFrame
    kept: pd.Series
    whole: pd.DataFrame

    @classmethod
    def of(cls, table: Any, columns: Sequence[str]) -> "Rows":
        labels = column_labels(table)
        names = [str(label) for label in labels]
        used = {name: _column(table[labels[find_column(name, names)]]) for name in columns}
        if len({len(column) for column in used.values()}) > 1:
            lengths = ", ".join(f"`{name}` has {len(column)}" for name, column in used.items())
            raise DataError(f"The columns must have one length, but {lengths}.")
        try:
            whole = pd.DataFrame(used, index=None if used else _index(table))
        except ValueError as error:
            raise DataError(
                "The columns' indexes differ, and repeat a label. Put the columns in one frame."
            ) from error
        kept = whole.notna().all(axis=1)
        return cls(whole[kept.to_numpy(bool)].infer_objects(), kept, whole)

    @classmethod
    def some(cls, table: Any, columns: Sequence[str]) -> "Rows":
        """The same, but a table with no such row is refused."""
        rows = cls.of(table, columns)
        if not len(rows.kept):
            raise DataError("The table has no rows. Give it at least one below the column names.")
        if not len(rows):
            missing = {name: cls.of(table, [name]).dropped for name in columns}
            worst = max(missing, key=missing.__getitem__)
            raise DataError(
                f"No row has a value in every column used: `{worst}` is missing in "
                f"{missing[worst]:,} of {rows.dropped:,}. Leave it out, or fill it in."
            )
        return rows

    @property
    def dropped(self) -> int:
        return len(self.kept) - len(self)

    def __len__(self) -> int:
        return len(self.frame)

    def place(self, position: Any) -> str:
        return place_of(self.frame.index, position)

    def labels(self, name: str) -> Factor:
        try:
            return Factor.of(self.frame[name])
        except TypeError as error:
            raise DataError(f"`{name}` holds neither numbers nor labels. Leave it out.") from error

    def order(self, name: str) -> list[str] | None:
        """The labels of an ordered pandas Categorical or a Polars Enum, in their order."""
        dtype = self.frame[name].dtype
        is_ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
        return [label_of(level) for level in dtype.categories] if is_ordered else None  # type: ignore[union-attr]

    def numbers(self, name: str) -> np.ndarray:
        """A column that has to be numbers, however they were typed."""
        numbers = pd.to_numeric(self.frame[name], errors="coerce").to_numpy(np.float64)
        wrong = np.isnan(numbers) | (self.frame[name].dtype.kind in "mMc")
        if wrong.any():
            row = int(wrong.argmax())
            raise DataError(
                f"`{name}` was fitted as numbers, but holds {self.frame[name].iloc[row]!r} "
                f"{self.place(row)}. Correct that cell, or mark it as missing."
            )
        return numbers

    def values(self, name: str) -> np.ndarray | Factor:
        """Numbers in float64, or else a factor. Numbers with some text among them are refused."""
        column = self.frame[name]
        if is_timedelta64_dtype(column) or column.dtype.kind == "c":
            raise DataError(f"`{name}` has type {column.dtype}. Convert it to plain numbers.")
        if _is_numeric(column):
            return column.to_numpy(np.float64)
        factor = self.labels(name)
        if not isinstance(column.dtype, pd.CategoricalDtype):
            _check_for_numbers(name, column, factor)
            if self.dropped and column.dtype.kind == "O":  # Those rows may show what it is.
                cells = self.whole[name].dropna()
                _refuse_stray_text(name, cells, Factor.of(cells.astype(str)))
        return factor


def _check_for_numbers(name: str, column: pd.Series, factor: Factor) -> None:
    """A column that is about to be a factor may have been meant as numbers."""
    _refuse_stray_text(name, column, factor)
    first = f"{column.iloc[0]!r} {place_of(column.index, 0)}"
    if _share_a_unit(factor.levels):
        raise DataError(
            f"`{name}` holds numbers with a unit, such as {first}. Remove the unit. {_else(name)}"
        )
    texts = [level.strip() for level in factor.levels]
    if all(map(is_number, texts)) and not all(map(str.isdigit, texts)):
        warnings.warn(
            f"`{name}` holds numbers as text, such as {first}, so it is a factor. For a slope, "
            f"convert it to numbers. {_else(name)}",
            stacklevel=1,
        )


def _refuse_stray_text(name: str, column: pd.Series, factor: Factor) -> None:
    numeric = np.array([is_number(level.strip()) for level in factor.levels])[factor.codes]
    if numeric.any() and infer_dtype(column) != "string":
        numeric &= np.array([not isinstance(cell, str) for cell in column])
    if 0.5 <= numeric.mean() < 1:
        raise DataError(
            f"`{name}` is mostly numbers, but holds {column.iloc[numeric.argmin()]!r} "
            f"{place_of(column.index, numeric.argmin())}. Correct that cell, or mark it as missing "
            f"(--na VALUE, for a file). {_else(name)}"
        )


def _else(name: str) -> str:
    return f"If its values are labels, write C({as_typed(name)})."


def column_labels(table: Any) -> list[Any]:
    """Those of a pandas or Polars frame, or of a dict of columns."""
    if isinstance(table, Mapping):
        return list(table)
    if not (hasattr(table, "__len__") and hasattr(table, "columns")):
        raise DataError(
            "The table must be a pandas or Polars DataFrame, or a dict of columns, but is a "
            f"{type(table).__name__}."
        )
    return list(table.columns)


def _index(table: Any) -> pd.Index:
    """A pandas frame's index, or else the rows' positions."""
    if isinstance(table, pd.DataFrame):
        return table.index
    labels = column_labels(table)
    return pd.Series(_column(table[labels[0]])).index if labels else pd.RangeIndex(0)


def _column(column: Any) -> Any:
    """Only a pandas Series has an index. A frame pairs the others with it by position."""
    if isinstance(column, pd.Series | pd.Categorical):
        return column
    if type(getattr(column, "dtype", None)).__name__ == "Enum":
        return pd.Categorical(column.to_numpy(), list(column.dtype.categories), ordered=True)
    values = column.to_numpy() if hasattr(column, "to_numpy") else column
    shape = np.shape(values if hasattr(values, "shape") else np.array(values, object))
    if len(shape) != 1:
        raise DataError(f"A column holds one value a row, but one has shape {shape}.")
    return pd.Series(values).array


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype == object:
        return infer_dtype(column) in ("decimal", "mixed-integer-float")
    return is_numeric_dtype(column) and not is_bool_dtype(column)


def _share_a_unit(levels: list[str]) -> bool:
    """Whether these read like `$5` and `$7.50`, or like `12 kg` and `9 kg`."""
    matches = [_WITH_UNIT.fullmatch(level) for level in levels]
    units = [(match[1].lstrip("-") + match[2]).strip() for match in matches if match]
    return len(units) == len(levels) > 1 and len(set(units) - {""}) == 1
