"""One spelling for each label."""

import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from ergodica.files.column import Column
from ergodica.files.dates import read_dates

# A spreadsheet writes these in its user's language.
_TRUTH = dict.fromkeys(["true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"], True)
_TRUTH |= dict.fromkeys(["false", "falsch", "faux", "falso", "onwaar"], False)


def read_labels(column: Column, known: Collection[str] = ()) -> dict[str, Any]:
    """What each cell stands for: true or false, a date in ISO form, or a label."""
    if all(cell.lower() in _TRUTH for cell in column.counts):
        return {cell: _TRUTH[cell.lower()] for cell in column.counts}
    return read_dates(column, known) or one_spelling(column, known)


def one_spelling(column: Column, known: Collection[str] = ()) -> dict[str, str]:
    """Each cell's label. A word typed in several ways gets its known spelling, or its commonest.

    Case can matter, as in the genotypes `AA` and `Aa`, so short labels and codes stay apart.
    """
    groups = defaultdict(list)
    for cell in dict.fromkeys([*sorted(known), *column.counts]):
        groups[_plain(cell).casefold()].append(cell)
    labels = {cell: cell for cell in column.counts}
    alike = [
        sorted(group, key=lambda cell: (cell not in known, -column.counts.get(cell, 0), cell))
        for group in groups.values()
        if len(group) > 1 and not all(cell in known for cell in group)
    ]
    if not alike:
        return labels
    if doubtful := next((group for group in alike if not _is_one_word(group)), None):
        outcome = f"kept apart from {doubtful[0]!r}. If they mean the same, spell them alike"
    else:
        outcome = f"read as {alike[0][0]!r}"
        labels |= {cell: group[0] for group in alike for cell in group if cell in labels}
    cell = (doubtful or alike[0])[-1]
    warnings.warn(f"{column.cite(cell)}, which was {outcome}.", stacklevel=1)
    return labels


def _plain(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).split()).removesuffix(".")


def _is_one_word(spellings: list[str]) -> bool:
    """Whether these differ only as typing does: in lower case, in capitals, or capitalised."""
    texts = {_plain(cell) for cell in spellings}
    return len(texts) == 1 or all(
        (sum(map(str.isalpha, text)) > 2 or text.lower() == "no")
        and all(word in (word.lower(), word.upper(), word.title()) for word in text.split())
        for text in texts
    )
