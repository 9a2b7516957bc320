"""The rows of a table that a formula can use, with each column as numbers or as labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_bool_dtype, is_numeric_dtype, is_timedelta64_dtype

from ergodica.errors import DataError
from ergodica.files.names import find_column
from ergodica.files.notation import is_number

_WITH_UNIT = re.compile(r"(-?[$€£¥]?) ?-?[0-9][0-9.,]*( ?[^\s\d.,+]{0,6})")


@dataclass(frozen=True)
class Factor:
    """Labels in sorted order, and for each row the position of its own."""

    levels: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, values: pd.Series) -> "Factor":
        """Numbers sort by value, and ahead of any text."""
        codes, distinct = pd.factorize(values)
        ranked = sorted(distinct, key=lambda level: (isinstance(level, str), level))
        levels = pd.Index(list(dict.fromkeys(map(_label, ranked))))
        return cls(list(levels), levels.get_indexer(pd.Index(map(_label, distinct)))[codes])


@dataclass(frozen=True)
class Rows:
    """The rows that have a value in every column used, and how many did not."""

    frame: pd.DataFrame
    dropped: int

    @classmethod
    def of(cls, table: Any, columns: Sequence[str]) -> "Rows":
        labels = column_labels(table)
        names = [str(label) for label in labels]
        used = {name: _series(table[labels[find_column(name, names)]]) for name in columns}
        if len({len(column) for column in used.values()}) > 1:
            lengths = ", ".join(f"`{name}` has {len(column)}" for name, column in used.items())
            raise DataError(f"The columns must have one length, but {lengths}.")
        frame = pd.DataFrame(used)
        complete = frame.dropna()
        if complete.empty:
            raise DataError(_why_empty(frame))
        return cls(complete.infer_objects(), len(frame) - len(complete))

    def __len__(self) -> int:
        return len(self.frame)

    def place(self, position: Any) -> str:
        """`on line 7` for a file, and `in row 7`, by the frame's own index, for a frame."""
        index = self.frame.index
        return f"{'on line' if index.name == 'line' else 'in row'} {index[int(position)]}"

    def labels(self, name: str) -> Factor:
        try:
            return Factor.of(self.frame[name])
        except TypeError as error:
            raise DataError(f"`{name}` holds neither numbers nor labels. Leave it out.") from error

    def values(self, name: str) -> np.ndarray | Factor:
        """Numbers in float64, or else a factor. Numbers with some text among them are refused."""
        column = self.frame[name]
        if is_timedelta64_dtype(column) or column.dtype.kind == "c":
            raise DataError(f"`{name}` has type {column.dtype}. Convert it to plain numbers.")
        if _is_numeric(column):
            return column.to_numpy(np.float64)
        factor = self.labels(name)
        if not isinstance(column.dtype, pd.CategoricalDtype):
            self._refuse_spoilt_numbers(name, factor)
        return factor

    def _refuse_spoilt_numbers(self, name: str, factor: Factor) -> None:
        column, otherwise = self.frame[name], f"If its values are labels, write C({name})."
        numeric = np.array([is_number(level.strip()) for level in factor.levels])[factor.codes]
        if infer_dtype(column) != "string":
            numeric &= np.array([not isinstance(cell, str) for cell in column])
        if 0.5 <= numeric.mean() < 1:
            raise DataError(
                f"`{name}` is mostly numbers, but holds {column.iloc[numeric.argmin()]!r} "
                f"{self.place(numeric.argmin())}. Correct that cell, or mark it as missing "
                f"(--na VALUE, for a file). {otherwise}"
            )
        if _share_a_unit(factor.levels):
            raise DataError(
                f"`{name}` holds numbers with a unit, such as {column.iloc[0]!r} {self.place(0)}. "
                f"Remove the unit. {otherwise}"
            )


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


def _series(column: Any) -> pd.Series:
    if isinstance(column, pd.Series):
        return column
    values = column.to_numpy() if hasattr(column, "to_numpy") else column
    if np.ndim(values) != 1:
        raise DataError(f"A column holds one value a row, but one has shape {np.shape(values)}.")
    return pd.Series(values)


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype == object:
        return infer_dtype(column) in ("decimal", "mixed-integer-float")
    return is_numeric_dtype(column) and not is_bool_dtype(column)


def _share_a_unit(levels: list[str]) -> bool:
    """Whether these read like `$5` and `$7.50`, or like `12 kg` and `9 kg`."""
    matches = [_WITH_UNIT.fullmatch(level) for level in levels]
    units = [(match[1].lstrip("-") + match[2]).strip() for match in matches if match]
    return len(units) == len(levels) > 1 and len(set(units) - {""}) == 1


def _label(level: Any) -> str:
    if isinstance(level, float) and level.is_integer():
        return str(int(level))
    return str(level).removesuffix(" 00:00:00") if isinstance(level, pd.Timestamp) else str(level)


def _why_empty(frame: pd.DataFrame) -> str:
    if frame.empty:
        return "The table has no rows. Give it at least one below the column names."
    missing = frame.isna().sum()
    return (
        f"No row has a value in every column used: `{missing.idxmax()}` is missing in "
        f"{missing.max():,} of {len(frame):,}. Leave it out of the formula, or fill it in."
    )
