"""The functions of a formula that make a factor: `C`, `relevel` and `cut`."""

import ast
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ergodica.errors import DataError
from ergodica.files.blocks import mapped
from ergodica.formula.declared import listed
from ergodica.formula.expressions import function_of, options_of
from ergodica.formula.factors import Factor, label_of
from ergodica.formula.matching import positions_among
from ergodica.formula.scope import Scope
from ergodica.formula.transforms import blaming_options

MAX_BINS = 10_000


def factor_of(scope: Scope, call: ast.Call) -> Factor:
    if function_of(call) == "cut":
        return _binned(scope, call)
    text, factor = ast.unparse(call), scope.labels(call.args[0])
    options, keywords = options_of(call)
    function = _with_levels if function_of(call) == "C" else _relevel
    with blaming_options(text):
        factor = function(factor, *options, **keywords)
    if scope.fitting and (row := factor.first_new()) is not None:
        raise DataError(
            f"`{text}` does not list {factor.label(row)!r}, which is {scope.rows.place(row)}. "
            "Add it to the levels."
        )
    return factor


def _binned(scope: Scope, call: ast.Call) -> Factor:
    text, x, (options, keywords) = ast.unparse(call), scope.numbers(call.args[0]), options_of(call)
    with blaming_options(text):
        if scope.fitting:  # As text, since JSON has no infinity.
            scope.state.transforms[text] = [*map(repr, _edges(x, *options, **keywords))]
        factor = _cut(x, [*map(float, scope.state.transforms[text])], *options, **keywords)
    if (row := factor.first_new()) is not None:
        raise DataError(
            f"`{text}` has no bin for {x[row]:.15g}, which is {scope.rows.place(row)}. Widen the "
            "breaks, as with -Inf and Inf, or add include.lowest=TRUE."
        )
    return factor


def _with_levels(
    factor: Factor, levels: Any = None, labels: Any = None, ordered: bool = False
) -> Factor:
    """C(x, levels=…).

    The listed levels are ordered whatever `ordered` is, and others count as new.
    """
    if levels is None and labels is None:
        return factor
    order = list(
        dict.fromkeys(_labels(factor.levels[: factor.known] if levels is None else levels))
    )
    names = order if labels is None else _labels(labels)
    if len(names) != len(order):
        raise ValueError(f"there are {len(order)} levels, and {len(names)} labels for them.")
    full = factor.aligned(order)
    return Factor([*names, *full.levels[len(order) :]], full.codes).in_order(names)


def _relevel(factor: Factor, ref: Any) -> Factor:
    """The factor with `ref` as its first level. A number is a position from 1."""
    levels = factor.in_order(factor.declared).levels if factor.declared else factor.levels
    position = positions_among(levels, [ref])[0] if isinstance(ref, str) else ref - 1
    if position not in range(len(levels)):
        raise ValueError(f"ref is a quoted level, or its position from 1, among {listed(levels)}.")
    return replace(factor.in_order([levels[position], *factor.declared, *levels]), ordered=False)


def _edges(x: np.ndarray, breaks: Any, *options: Any, **keywords: Any) -> list[float]:
    """The edges of cut()'s bins.

    A number of bins splits the range evenly, widened by 0.1% each way.
    """
    if isinstance(breaks, list):
        edges = sorted(map(float, breaks))
    elif 2 <= breaks <= MAX_BINS:
        edges = np.linspace(x.min(), x.max(), int(breaks) + 1).tolist()
        margin = (edges[-1] - edges[0]) / 1000
        edges = [edges[0] - margin, *edges[1:-1], edges[-1] + margin]
    else:
        raise ValueError(f"give a list of breaks, or a number of bins from 2 to {MAX_BINS:,}.")
    if len(set(edges)) < max(len(edges), 2):
        raise ValueError("it needs two or more breaks, all different.")
    return edges


def _cut(
    x: np.ndarray,
    edges: list[float],
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = False,
) -> Factor:
    """The bin of each row, between the `edges` that `breaks` gave. Those in none count as new."""
    count = len(edges) - 1
    names = _bins(edges, include_lowest, right, dig_lab) if labels is None else _labels(labels)
    if len(names) != count:
        raise ValueError(f"there are {count} bins, and {len(names)} labels for them.")

    def bins(x: np.ndarray) -> np.ndarray:
        found = np.searchsorted(edges, x, "left" if right else "right") - 1
        if include_lowest:
            found = np.where(x == edges[0 if right else -1], 0 if right else count - 1, found)
        return np.where(found < 0, count, found).astype(np.int32)

    return Factor([*names, "outside the breaks"], mapped(bins, x)).in_order(names)


def _bins(edges: list[float], include_lowest: bool, right: bool, least: int) -> list[str]:
    """The bins' labels, such as `(0,2.5]`, with as many digits as tell the edges apart."""
    for digits in range(min(least, 17), 18):
        texts = [f"{edge + 0:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(texts)]
    if include_lowest:
        end = 0 if right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return names


def _labels(values: Any) -> list[str]:
    if not isinstance(values, list):
        raise TypeError('levels and labels are lists, as in levels=["b", "a"].')
    return [label_of(value) for value in values]
