"""A fit's parameters, gathered as a reader thinks of them: a factor, a group term, an array."""

import difflib
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ergodica.backend import trees
from ergodica.backend.trees import PyTree
from ergodica.diagnostics.columns import Columns
from ergodica.diagnostics.summary import summarise
from ergodica.errors import SettingError
from ergodica.run.fit import Fit
from ergodica.run.packing import group_and_level

LONG = 30  # past this many parameters, a term's are not listed one by one
FIRST_ROWS = 20  # of the summary, with which a fit shows itself
MOST_ENTRIES = 5000  # of one array; a network's layer is shown by evenly spaced weights


class TermDraws(NamedTuple):
    name: str
    columns: dict[str, np.ndarray]
    """Draws with axes (chain, draw), by the names that the summary uses."""
    size: int
    """More than there are columns, if those are a sample."""
    is_group: bool = False

    @property
    def is_main(self) -> bool:
        return not self.is_group and self.size <= LONG


def terms_of(draws: PyTree, names: str | Iterable[str] | None = None) -> list[TermDraws]:
    """All the terms, or those named. One parameter of a term may be named too."""
    leaves = dict(trees.named(draws))
    gathered: dict[tuple[str, bool], dict[str, np.ndarray]] = {}
    for name, leaf in leaves.items():
        key = _term_of(name) if leaf.ndim == 2 else (name, False)
        gathered.setdefault(key, {}).update(_entries(name, leaf))
    # `cutpoint[a|b]` has brackets too, but only group effects have a population's sd.
    scaled = {match[1] for name in leaves if (match := re.match(r"sd\((.*?)\)(\[|$)", name))}
    terms = [
        TermDraws(
            name, columns, max(len(columns), _size(leaves.get(name))), indexed and name in scaled
        )
        for (name, indexed), columns in gathered.items()
        if columns
    ]
    if names is None:
        return terms
    wanted = dict.fromkeys([names] if isinstance(names, str) else map(str, names))
    if not wanted:
        raise SettingError("Name at least one parameter, or leave the names out.")
    return [term for name in wanted for term in _find(name, terms, leaves)]


def summary_of(fit: Fit, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """The summary's rows for these parameters, computed alone if they are only some."""
    count = sum(map(_size, trees.leaves(fit._draws)))
    if fit._moments is not None or len(columns) == count:
        return fit.summary().loc[list(columns)]
    return summarise(Columns(list(columns), [x[..., None] for x in columns.values()]), fit.weights)


def first_rows(fit: Fit) -> tuple[pd.DataFrame, int]:
    """The summary of a few parameters, main terms ahead, and how many more there are."""
    terms = sorted(terms_of(fit._draws), key=lambda term: not term.is_main)
    shown = dict(islice(columns_in(terms).items(), FIRST_ROWS))
    return summary_of(fit, shown), sum(term.size for term in terms) - len(shown)


def columns_in(terms: Iterable[TermDraws]) -> dict[str, np.ndarray]:
    return {name: column for term in terms for name, column in term.columns.items()}


def _term_of(name: str) -> tuple[str, bool]:
    """The term's name, and whether the parameter's is that with a level in brackets."""
    if parts := group_and_level(name):
        return parts[0], True
    stems = (name[: sign.start()] for sign in re.finditer("=", name))
    return next(
        (stem for stem in stems if stem and stem.count("(") == stem.count(")")), name
    ), False


def _size(leaf: np.ndarray | None) -> int:
    return 0 if leaf is None else math.prod(leaf.shape[2:])


def _entries(name: str, leaf: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    if leaf.ndim == 2:
        yield name, leaf
    elif size := _size(leaf):
        picks = np.linspace(0, size - 1, min(size, MOST_ENTRIES)).round().astype(int)
        for index in zip(*np.unravel_index(picks, leaf.shape[2:]), strict=True):
            yield _entry(name, leaf, index)


def _entry(name: str, leaf: np.ndarray, index: tuple[Any, ...]) -> tuple[str, np.ndarray]:
    return f"{name}[{', '.join(map(str, index))}]", leaf[:, :, *index]


def _find(name: str, terms: Sequence[TermDraws], leaves: dict[str, np.ndarray]) -> list[TermDraws]:
    if whole := [term for term in terms if term.name == name]:
        return whole
    if name in leaves:
        return [TermDraws(name, {name: leaves[name]}, 1)]
    if (entry := re.fullmatch(r"(.*)\[(\d+(?:, ?\d+)*)\]", name)) and entry[1] in leaves:
        leaf, index = leaves[entry[1]], tuple(map(int, entry[2].split(",")))
        if len(index) == leaf.ndim - 2 and np.less(index, leaf.shape[2:]).all():
            return [TermDraws(name, dict([_entry(entry[1], leaf, index)]), 1)]
    close = difflib.get_close_matches(name, [term.name for term in terms], 1)
    advice = f"Did you mean `{close[0]}`?" if close else "fit.summary() lists the names."
    raise SettingError(f"The fit has no parameter `{name}`. {advice}")
