"""A fit's parameters, gathered as a reader thinks of them: a factor, a group term, an array."""

import difflib
import re
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ergodica.diagnostics.columns import Columns
from ergodica.diagnostics.summary import summarise
from ergodica.display.protocol import Displayable
from ergodica.errors import SettingError
from ergodica.target.labelled import LabelledArray

LONG = 30  # past this many parameters, a term's are not listed one by one
FIRST_ROWS = 20  # of the summary, with which a fit shows itself
MOST_ENTRIES = 5000  # of one array; a network's layer is shown by evenly spaced weights


class TermDraws(NamedTuple):
    name: str
    columns: dict[str, np.ndarray]
    """Draws with axes (chain, draw), by the names that the summary uses."""
    size: int
    """The number of its parameters, of which `columns` may be only a sample."""
    is_group: bool = False

    @property
    def is_main(self) -> bool:
        return not self.is_group and self.size <= LONG


def terms_of(fit: Displayable, names: str | Iterable[str] | None = None) -> list[TermDraws]:
    """All the terms but smooths' bases, or those named. One parameter may be named too."""
    arrays = fit._labelled.arrays
    gathered = defaultdict[tuple[str, str], list[LabelledArray]](list)
    for array in (x for x in arrays if x.kind != "basis" or names is not None):
        gathered[array.name, array.kind].append(array)
    terms = [
        TermDraws(name, dict(chain(*map(_entries, own))), size, kind == "effects")
        for (name, kind), own in gathered.items()
        if (size := sum(array.size for array in own))
    ]
    if names is None:
        return terms
    wanted = dict.fromkeys([names] if isinstance(names, str) else map(str, names))
    if not wanted:
        raise SettingError("Name at least one parameter, or leave the names out.")
    return [term for name in wanted for term in _find(name, terms, arrays)]


def summary_of(fit: Displayable, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """The summary's rows for these parameters. If they are only some, no others are computed."""
    arrays = fit._labelled.arrays
    is_running = fit._moments is not None or any(array.summary for array in arrays)
    if is_running or len(columns) == sum(array.size for array in arrays):
        return fit._summary.loc[list(columns)]
    return summarise(Columns.of(OrderedDict(columns)), fit.weights)


def first_rows(fit: Displayable) -> tuple[pd.DataFrame, int]:
    """The summary of the first few parameters, main terms first, and the number left out."""
    terms = sorted(terms_of(fit), key=lambda term: not term.is_main)
    shown = dict(islice(columns_in(terms).items(), FIRST_ROWS))
    return summary_of(fit, shown), sum(term.size for term in terms) - len(shown)


def columns_in(terms: Iterable[TermDraws]) -> dict[str, np.ndarray]:
    return {name: column for term in terms for name, column in term.columns.items()}


def _entries(array: LabelledArray) -> Iterable[tuple[str, np.ndarray]]:
    if array.kind != "array":
        return array.items()
    picks = np.linspace(0, array.size - 1, min(array.size, MOST_ENTRIES)).round().astype(int)
    indices = zip(*np.unravel_index(picks, array.values.shape[2:]), strict=True)
    return [_entry(array, index) for index in indices]


def _entry(array: LabelledArray, index: tuple[Any, ...]) -> tuple[str, np.ndarray]:
    return f"{array.name}[{', '.join(map(str, index))}]", array.values[:, :, *index]


def _find(
    name: str, terms: Sequence[TermDraws], arrays: Sequence[LabelledArray]
) -> list[TermDraws]:
    if whole := [term for term in terms if term.name == name]:
        return whole
    if name in (columns := columns_in(terms)):
        return [TermDraws(name, {name: columns[name]}, 1)]
    if found := {x: columns[x] for x in columns if x.startswith((f"{name}=", f"{name}["))}:
        return [TermDraws(name, found, len(found))]
    if entry := re.fullmatch(r"(.*)\[(\d+(?:, ?\d+)*)\]", name):
        index = tuple(map(int, entry[2].split(",")))
        for array in (x for x in arrays if x.name == entry[1] and x.kind == "array"):
            if len(index) == array.values.ndim - 2 and np.less(index, array.values.shape[2:]).all():
                return [TermDraws(name, dict([_entry(array, index)]), 1)]
    close = difflib.get_close_matches(name, [term.name for term in terms], 1)
    advice = f"Did you mean `{close[0]}`?" if close else "fit.summary() lists the names."
    raise SettingError(f"The fit has no parameter `{name}`. {advice}")
