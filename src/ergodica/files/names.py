"""Finding a column by its name."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Sequence

from ergodica.errors import DataError

PADDING = " \t\n\0\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"


def tidy(name: str) -> str:
    """A name without its padding, on one line, with accents composed."""
    return " ".join(unicodedata.normalize("NFC", name).strip(PADDING).split())


def loosely(name: str) -> str:
    """The name tidied and case-folded, for comparing spellings."""
    return tidy(name).casefold()


def find_column(name: str, names: Sequence[str]) -> int:
    """The position of `name`. Letter case and padding count only where they tell columns apart."""
    found = [i for i, other in enumerate(names) if other == name]
    found = found or [i for i, other in enumerate(names) if loosely(other) == loosely(name)]
    if len(found) > 1:
        raise DataError(
            f"Columns {found[0] + 1} and {found[1] + 1} are both called `{name}`. Rename one."
        )
    if not found:
        raise DataError(f"There is no column `{name}`. {_suggestion(name, names)}")
    return found[0]


def positions_of(wanted: Sequence[str], rest: bool, names: Sequence[str]) -> list[int]:
    """The sorted positions of the `wanted` columns, and with `rest` of all that have a name."""
    found = {find_column(name, names) for name in wanted}
    return sorted(found.union(_named_columns(names) if rest else ()))


def _named_columns(names: Sequence[str]) -> list[int]:
    """The positions of all columns that have a name. Two of one name are refused."""
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            find_column(name, names)
    return [i for i, name in enumerate(names) if name]


def _suggestion(name: str, names: Sequence[str]) -> str:
    spellings = {loosely(other): other for other in names if other}
    if nearest := difflib.get_close_matches(loosely(name), spellings, n=1):
        return f"Did you mean `{spellings[nearest[0]]}`?"
    if name == "Intercept":  # as brms writes it
        return "A prior for the intercept is on it uncentred anyway, so leave out `0 + Intercept`."
    listed = [f"`{other}`" for other in spellings.values()]
    more = f" and {len(listed) - 30} more" if len(listed) > 30 else ""
    return f"The columns are {', '.join(listed[:30])}{more}."
