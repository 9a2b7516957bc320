"""The two ways to write a number, and the marks for a missing one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N", "?", ".")
# These are missing, in any letter case, only among numbers: elsewhere `None` and `-` are labels.
MISSING_NUMBER = (
    "na",
    "n/a",
    "n.a.",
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

INTEGER = r"[-+]?[0-9]{1,18}"
_SPACERS = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'’"


@dataclass(frozen=True)
class Notation:
    """A decimal mark, and the marks that may then stand between thousands."""

    decimal: str
    thousands: str

    @property
    def pattern(self) -> str:
        """A regular expression that Python and DuckDB read alike."""
        groups = "|".join(f"([{mark}][0-9]{{3}})+" for mark in self.thousands)
        whole = f"([1-9][0-9]{{0,2}}({groups})|[0-9]+)"
        digits = f"({whole}([{self.decimal}][0-9]*)?|[{self.decimal}][0-9]+)"
        return f"[-+\N{MINUS SIGN}]?({digits}([eE][-+]?[0-9]+)?|(?i:inf|infinity))"

    def fits(self, cell: str) -> bool:
        return re.fullmatch(self.pattern, cell) is not None


POINT = Notation(".", "," + _SPACERS)
COMMA = Notation(",", "." + _SPACERS)


def is_number(cell: str) -> bool:
    return POINT.fits(cell) or COMMA.fits(cell)


def notation_of(cells: Iterable[str]) -> Notation | None:
    """The notation that these cells settle on, if only one is needed to read them."""
    fits = {(POINT.fits(cell), COMMA.fits(cell)) for cell in set(cells)}
    point, comma = (True, False) in fits, (False, True) in fits
    return None if point == comma else POINT if point else COMMA
