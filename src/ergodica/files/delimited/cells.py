"""Turning a column of text cells into numbers or labels."""

import re
import warnings
from collections.abc import Collection, Iterable
from typing import Any

import pandas as pd

from ergodica.errors import DataError
from ergodica.files.column import Column
from ergodica.files.delimited.layout import TextLayout
from ergodica.files.labels import read_labels
from ergodica.files.notation import COMMA, MISSING_NUMBER, POINT, Notation, is_number

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_PADDED = re.compile(r"0[0-9]{2,}")  # With two digits, it is a month or an hour.
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．－", "0123456789.-")
_UNIT = re.compile(r"(?:R|US)?[$€£¥₹%]")


def read_cells(column: Column, layout: TextLayout, known: Collection[str] | None) -> pd.Series:
    """Numbers if half of the cells or more are numbers, and otherwise labels.

    A cell that is not a number stays among the numbers as text. Whether that is a fault depends
    on what the column is used for. `known` is given for a column used as labels: see `read_table`.
    """
    levels = set(known or ())
    if levels and levels.issuperset(column.counts):
        return column.read_as({cell: cell for cell in column.counts})
    filled = [cell for cell in column.counts if cell.lower() not in MISSING_NUMBER]
    numbers = _numbers(column, filled, layout)
    values: dict[str, Any]
    if not numbers or _are_codes(column, numbers, known is not None):
        values = read_labels(column, levels)
    else:
        values = {cell: numbers.get(cell, cell) for cell in filled}
    return column.read_as(values | {cell: cell for cell in levels.intersection(column.counts)})


def _numbers(column: Column, filled: list[str], layout: TextLayout) -> dict[str, Any]:
    """The value of each cell that is a number, or nothing if too few are."""
    if all(map(_INTEGER.fullmatch, filled)):
        return {cell: int(cell) for cell in filled}
    unit, bare = _without_unit(column, filled)
    point, comma = ({c for c, text in bare.items() if n.fits(text)} for n in (POINT, COMMA))
    if 2 * _count(column, point | comma) < _count(column, filled):
        return {}
    if lead := _count(column, point) - _count(column, comma):
        notation = POINT if lead > 0 else COMMA
    else:
        notation = _settle(column, {c: bare[c] for c in bare if c in point or c in comma}, layout)
    fitting, scale = point if notation is POINT else comma, 100 if unit == "%" else 1
    numbers = {cell: float(notation.plain(bare[cell])) / scale for cell in bare if cell in fitting}
    if not unit and len(numbers) < len(filled):  # A float would round a long ID.
        numbers |= {cell: int(cell) for cell in filter(_INTEGER.fullmatch, numbers)}
    if unit == "%":
        cell, value = next(iter(numbers.items()))
        warnings.warn(f"{column.cite(cell)}, which was read as {value:g}.", stacklevel=1)
    return numbers


def _without_unit(column: Column, filled: list[str]) -> tuple[str, dict[str, str]]:
    """The column's one currency or percent sign, and its cells without that or their brackets."""
    unit = _unit_of(column, filled)
    if unit == "%":  # Beside 5%, a bare 5 could mean two things, and so is no number.
        signed = [cell for cell in filled if cell.endswith("%")]
        if 2 * _count(column, signed) >= _count(column, filled):
            return unit, {cell: cell[:-1].strip() for cell in signed}
        unit = ""
    bare = {cell: cell if cell.isascii() else cell.translate(_FULL_WIDTH) for cell in filled}
    if unit:
        sign = re.compile(rf"^([-+−(]?)\s*{re.escape(unit)}\s*|\s*{re.escape(unit)}(\)?)$")
        bare = {cell: sign.sub(r"\1\2", text) for cell, text in bare.items()}
    owed = {cell: f"-{text[1:-1]}" for cell, text in bare.items() if text[:1] + text[-1:] == "()"}
    # Accounts put a loss in brackets, but `(1)` and `(2)` alone are labels.
    if owed and (unit or any(map(is_number, bare.values()))):
        bare |= owed
    return unit, bare


def _unit_of(column: Column, filled: list[str]) -> str:
    """The only sign in the column, or the one that most cells have."""
    units = sorted(set(_UNIT.findall(" ".join(filled))))
    for unit in units:
        signed = (cell for cell in filled if unit in _UNIT.findall(cell))
        if len(units) == 1 or 2 * _count(column, signed) > _count(column, filled):
            return unit
    return ""


def _settle(column: Column, numbers: dict[str, str], layout: TextLayout) -> Notation:
    """The notation of a column in which 1,234 is ambiguous, judged from the rest of the file."""
    marked = {cell: text for cell, text in numbers.items() if "." in text or "," in text}
    if not marked:
        return POINT
    mark = "," if "," in "".join(marked.values()) else "."
    # No program writes both 345 and 1,920 with a decimal comma: it drops all zeros or none.
    thousands = len(marked) < len(numbers) and any(text.endswith("0") for text in marked.values())
    if mark == "," and re.search("[$£₹]", "".join(marked)) and layout.notation is not COMMA:
        return POINT
    notation = layout.notation
    if layout.separator in ", " or layout.width == 1:
        if notation is None and (mark == "." or thousands):
            notation = POINT
        elif notation is COMMA and mark == ".":  # Those commas may be lists, as in "1,2".
            notation = None
    if notation and not (thousands and notation.decimal == mark):
        return notation
    raise DataError(
        f"{column.cite(next(iter(marked)))}, and the file does not show whether that mark is for "
        "decimals or for thousands. Remove marks between thousands, or add a zero to the decimals."
    )


def _are_codes(column: Column, numbers: dict[str, Any], used_as_labels: bool) -> bool:
    """Whether numbers would lose what the cells say, as with 00501, or 1.1 beside 1.10.

    One odd cell does not make labels of a column that may be used as numbers.
    """
    digits, enough = all(map(str.isdigit, numbers)), 1 if used_as_labels else 2
    if digits and _count(column, (cell for cell in numbers if len(cell) > 18)) >= enough:
        return True
    padded = [*filter(_PADDED.fullmatch, numbers)]
    if used_as_labels:
        fractions = [value for value in numbers.values() if value % 1]
        return bool(padded) or len(set(fractions)) < len(fractions)
    if _count(column, padded) >= enough and digits and len(set(map(len, numbers))) == 1:
        advice = "If it holds amounts, remove the leading zeros"
        warnings.warn(f"{column.cite(padded[0])}, so it was read as codes. {advice}.", stacklevel=1)
        return True
    if digits and len(longest := max(numbers, key=len)) > 18:
        warnings.warn(f"{column.cite(longest)}, which was read as a number.", stacklevel=1)
    if twin := next((cell for cell in padded if cell.lstrip("0") in numbers), None):
        warnings.warn(f"{column.cite(twin)}, which was read as {int(twin)}.", stacklevel=1)
    return False


def _count(column: Column, cells: Iterable[str]) -> int:
    return sum(map(column.counts.__getitem__, cells))
