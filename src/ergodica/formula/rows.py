"""The rows of a table that a formula can use, with each column as numbers or as labels."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_bool_dtype, is_numeric_dtype

from ergodica.errors import DataError
from ergodica.files.arrays import pieces_of
from ergodica.files.blocks import first, joined, mapped, nonzero_at, slices, tally
from ergodica.files.coded import is_declared
from ergodica.files.column import place_of
from ergodica.files.frames import filtered, gathered
from ergodica.files.names import find_column
from ergodica.files.notation import is_number
from ergodica.files.scratch import is_mapped
from ergodica.formula.expressions import as_typed
from ergodica.formula.factors import Factor, kind_of

_WITH_UNIT = re.compile(r"(-?[$€£¥]?) ?-?[0-9][0-9.,]*( ?[^\s\d.,+]{0,6})")


@dataclass(frozen=True)
class UsableRows:
    """The rows that have a value in every column used. `kept` marks them among `whole`."""

    columns: dict[str, pd.Series]
    kept: np.ndarray
    count: int
    whole: pd.DataFrame

    @classmethod
    def of(cls, table: Any, columns: Sequence[str], optional: Sequence[str] = ()) -> "UsableRows":
        """The table's complete rows in these columns. Those that are `optional` may be missing."""
        labels = column_labels(table)
        names = [str(label) for label in labels]
        used = {name: _column(table[labels[find_column(name, names)]], name) for name in columns}
        if len({len(column) for column in used.values()}) > 1:
            lengths = ", ".join(f"`{name}` has {len(column)}" for name, column in used.items())
            raise DataError(f"The columns must have one length, but {lengths}.")
        try:
            whole = pd.DataFrame(used, index=None if used else _index(table), copy=False)
        except ValueError as error:
            raise DataError(
                "The columns' indexes differ, and repeat a label. Put the columns in one frame."
            ) from error
        needed = [column.array for name, column in whole.items() if name not in optional]
        kept = mapped(_is_complete, range(len(whole)), *needed)
        count = int(np.count_nonzero(kept))
        return cls(filtered(whole, kept, count), kept, count, whole)

    @classmethod
    def some(cls, table: Any, columns: Sequence[str], optional: Sequence[str] = ()) -> "UsableRows":
        """As `of`, but a table with no complete row is refused."""
        rows = cls.of(table, columns, optional)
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

    def where(self, chosen: np.ndarray) -> "UsableRows":
        """Those of these rows in which `chosen` is not 0. The others count as dropped."""

        def blocks() -> Iterator[dict[str, np.ndarray]]:
            done = 0
            for rows in slices(len(self.kept)):
                marks = np.array(self.kept[rows])
                positions = np.flatnonzero(marks)
                marks[positions] = chosen[done : done + len(positions)]
                done += len(positions)
                yield {"kept": marks}

        kept = joined(blocks(), len(self.kept))["kept"]
        count = int(np.count_nonzero(kept))
        return replace(self, columns=filtered(self.whole, kept, count), kept=kept, count=count)

    @property
    def dropped(self) -> int:
        return len(self.kept) - len(self)

    def __len__(self) -> int:
        return self.count

    def place(self, position: int) -> str:
        """Where a row is in the user's table, in words such as `on line 7`."""
        return place_of(self.whole.index, nonzero_at(self.kept, np.array([position]))[0])

    def cell(self, name: str, position: int) -> Any:
        return self.columns[name].iloc[position]

    def labels(self, name: str) -> Factor:
        try:
            return Factor.of(self.columns[name])
        except TypeError as error:
            raise DataError(f"`{name}` holds neither numbers nor labels. Leave it out.") from error

    def numbers(self, name: str) -> np.ndarray:
        """The column as numbers, however they were typed. Any other cell is refused."""
        column = self.columns[name]
        numbers = _as_numbers(column)
        is_time = kind_of(column).kind in "mMc"
        if (row := 0 if is_time else first(np.isnan, numbers)) is not None:
            raise DataError(
                f"`{name}` was fitted as numbers, but holds {self.cell(name, row)!r} "
                f"{self.place(row)}. Correct that cell, or mark it as missing."
            )
        return numbers

    def values(self, name: str) -> np.ndarray | Factor:
        """Numbers, or else a factor. Numbers with some text among them are refused."""
        column = self.columns[name]
        if (kind := kind_of(column)).kind in "mc" and not is_declared(column):
            raise DataError(f"`{name}` has type {kind}. Convert it to plain numbers.")
        if _is_numeric(column):  # A fit keeps them, and the table's owner may go on to edit it.
            return numbers if is_mapped(numbers := _as_numbers(column)) else numbers.copy()
        factor = self.labels(name)
        if not is_declared(column):
            self._check_for_numbers(name, factor)
        return factor

    def _check_for_numbers(self, name: str, factor: Factor) -> None:
        """Refuse or warn if a column that is about to be a factor was probably meant as numbers."""
        words = self._refuse_stray_text(name, factor)
        example = f"{self.cell(name, 0)!r} {self.place(0)}"
        if _share_a_unit(factor.levels):
            raise DataError(
                f"`{name}` holds numbers with a unit, such as {example}. Remove the unit. "
                + _else(name)
            )
        texts = [level.strip() for level in factor.levels]
        if all(map(is_number, texts)) and not all(map(str.isdigit, texts)):
            warnings.warn(
                f"`{name}` holds numbers as text, such as {example}, so it is a factor. For a "
                f"slope, convert it to numbers. {_else(name)}",
                stacklevel=1,
            )
        # The rows that were dropped may show what it is.
        if self.dropped and self.columns[name].dtype.kind == "O" and 2 * words <= len(self.whole):
            cells = self.whole[name]
            every = UsableRows.of(
                {name: cells.astype(str) if cells.dtype == object else cells}, [name]
            )
            every._refuse_stray_text(name, every.labels(name))

    def _refuse_stray_text(self, name: str, factor: Factor) -> int:
        """Refuse numbers with a little text among them.

        Otherwise return the count of text cells.
        """
        column = self.columns[name]
        is_word = np.array([not is_number(level.strip()) for level in factor.levels])
        words = int(tally(factor.codes, len(is_word)) @ is_word)
        stray, row = words, factor.first_of(is_word)
        if column.dtype == object and words < len(self) and infer_dtype(column) != "string":
            is_text = is_word[factor.codes] | np.array([isinstance(cell, str) for cell in column])
            stray, row = is_text.sum(), int(is_text.argmax())
        if row is not None and 0 < stray <= len(self) / 2:
            raise DataError(
                f"`{name}` is mostly numbers, but holds {self.cell(name, row)!r} "
                f"{self.place(row)}. Correct that cell, or mark it as missing (the command "
                f"takes --na VALUE). {_else(name)}"
            )
        return words


def _else(name: str) -> str:
    return f"If its values are labels, write C({as_typed(name)})."


def column_labels(table: Any) -> list[Any]:
    """The column labels of a pandas or Polars frame, a dict of columns, or a structured array."""
    if isinstance(table, Mapping):
        return list(table)
    if isinstance(table, np.ndarray) and table.dtype.names:
        return list(table.dtype.names)
    if not (hasattr(table, "__len__") and hasattr(table, "columns")):
        raise DataError(
            "The table must be a pandas or Polars DataFrame, a dict of columns, a structured "
            f"array or a file's path, but is a {type(table).__name__}."
        )
    return list(table.columns)


def _index(table: Any) -> pd.Index:
    """A pandas frame's index, or else the rows' positions."""
    if isinstance(table, pd.DataFrame):
        return table.index
    labels = column_labels(table)
    column = _column(table[labels[0]], str(labels[0])) if labels else []
    return column.index if isinstance(column, pd.Series) else pd.RangeIndex(len(column))


def _column(column: Any, name: str) -> Any:
    """The column in a form that pandas takes.

    Only a Series keeps its index: others go by position.
    """
    if isinstance(column, pd.Series | pd.Categorical):
        return column
    if type(getattr(column, "dtype", None)).__name__ == "Enum":
        return pd.Categorical(column.to_numpy(), list(column.dtype.categories), ordered=True)
    if zone := getattr(getattr(column, "dtype", None), "time_zone", None):  # Polars gives UTC.
        return pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(zone).array
    values = column.to_numpy() if hasattr(column, "to_numpy") else column
    shape = np.shape(values if hasattr(values, "shape") else np.array(values, object))
    if len(shape) != 1:
        fault = f"has shape {shape}" if shape else "is a single value. Put it in a list"
        raise DataError(f"A column holds one value a row, but `{name}` {fault}.")
    if isinstance(values, np.ndarray) and (values.dtype.kind in "SUT" or not values.dtype.isnative):
        return gathered(pieces_of({name: values}), pd.RangeIndex(len(values)))[name].array
    return pd.Series(values, copy=False).array


def _is_complete(rows: range, *columns: Any) -> np.ndarray:
    missing = np.zeros(len(rows), bool)
    for cells in columns:
        missing |= cells.isna()
    return ~missing


def _as_numbers(column: pd.Series) -> np.ndarray:
    """The column as numbers, with no copy if it is numeric. A cell that is no number gives NaN."""
    if isinstance(cells := column.array, pd.Categorical):
        return mapped(_as_numbers(cells.categories.to_series()).take, cells.codes)
    if column.dtype.kind in "iuf":
        return column.to_numpy()
    if column.dtype.kind == "b":
        return column.to_numpy().view(np.uint8)
    return pd.to_numeric(column, errors="coerce").to_numpy(np.float64)


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype == object:
        return infer_dtype(column) in ("decimal", "mixed-integer-float")
    return is_numeric_dtype(column) and not is_bool_dtype(column)


def _share_a_unit(levels: list[str]) -> bool:
    """Whether these read like `$5` and `$7.50`, or like `12 kg` and `9 kg`."""
    matches = [_WITH_UNIT.fullmatch(level) for level in levels]
    units = [(match[1].lstrip("-") + match[2]).strip() for match in matches if match]
    return len(units) == len(levels) > 1 and len(set(units) - {""}) == 1
