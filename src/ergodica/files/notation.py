"""The two ways to write a number, and the marks for a missing one."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property

import numpy as np

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N", "?", ".")
# These are missing, in any letter case, only among numbers: elsewhere `None` and `-` are labels.
MISSING_NUMBER = (
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "#nv",
    "..",
    "nan",
    "-nan",
    "null",
    "none",
    "missing",
    "-",
    "--",
    "–",
    "—",
)

_TRUTH = {"false": "0", "true": "1"}
_SPACERS = " \N{THIN SPACE}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'’"


@dataclass(frozen=True)
class Notation:
    """A decimal mark, and the marks that may then stand between thousands."""

    decimal: str
    thousands: str

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        groups = "|".join(f"([{mark}][0-9]{{3}})+" for mark in self.thousands)
        lakhs = "|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}" if "," in self.thousands else ""
        point = f"[{self.decimal}]"
        plain = f"([0-9]+({point}[0-9]*)?|{point}[0-9]+)([eE][-+]?[0-9]+)?"
        grouped = f"([1-9][0-9]{{0,2}}({groups}){lakhs})({point}[0-9]*)?"
        return re.compile(f"[-+\N{MINUS SIGN}]?({plain}|{grouped}|(?i:inf|infinity))")

    def fits(self, cell: str) -> bool:
        return self.pattern.fullmatch(cell) is not None

    def plain(self, cell: str) -> str:
        """A cell that fits, as Python writes numbers."""
        return cell.translate(self._plainly)

    @cached_property
    def _plainly(self) -> dict[int, int | None]:
        return str.maketrans(f"{self.decimal}\N{MINUS SIGN}", ".-", self.thousands)


POINT = Notation(".", "," + _SPACERS)
COMMA = Notation(",", "." + _SPACERS)


def is_number(cell: str) -> bool:
    return POINT.fits(cell) or COMMA.fits(cell)


def notation_of(cells: Iterable[str]) -> Notation | None:
    """The notation that these cells settle on, if only one is needed to read them."""
    fits = {(POINT.fits(cell), COMMA.fits(cell)) for cell in set(cells)}
    point, comma = (True, False) in fits, (False, True) in fits
    return None if point == comma else POINT if point else COMMA


def meaning_of(label: str) -> str | Decimal:
    """What 3, 3.0 and "03" have in common, or True, "TRUE" and 1."""
    text = label.strip()
    try:
        number = Decimal(_TRUTH.get(text.lower(), text))
    except InvalidOperation:
        return text
    return number if number.is_finite() and "_" not in text else text


def numbers_of(labels: Sequence[str]) -> np.ndarray | None:
    """What the labels stand for, if all are numbers."""
    meanings = [meaning_of(label) for label in labels]
    are_numbers = all(isinstance(meaning, Decimal) for meaning in meanings)
    return np.array(meanings, np.float64) if are_numbers else None
