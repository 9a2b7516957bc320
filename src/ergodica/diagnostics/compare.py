"""Ranking fits to the same rows by cross-validation."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from ergodica.diagnostics.kfold import KFold, error_of_sum
from ergodica.diagnostics.loo import Loo
from ergodica.errors import DataError, SettingError

if TYPE_CHECKING:
    import pandas as pd

ONE_TABLE = (
    "Drop the rows that have a missing value in any model's columns, and fit each model to that "
    "one table."
)


@runtime_checkable
class SupportsLoo(Protocol):
    """A fit that can score its own rows."""

    def loo(self) -> Loo: ...


def compare(fits: Mapping[str, Any] | Sequence[Any]) -> "pd.DataFrame":
    """Rank fits to the same rows by how well each predicts a row that it has not seen.

    Args:
        fits: regression fits, or the results of their `loo()` or `kfold()`, by name. In a list,
            they are named by their formulas.

    Returns:
        A row for each fit, the best first: `elpd`, its `se` and `p_loo`; `elpd_diff`, the distance
        from the best, and its paired standard error `se_diff`; and `high_k`, the number of rows
        whose estimate is unreliable. For a `kfold()`, `p_loo` is its `p_kfold`.
    """
    import pandas as pd

    if not isinstance(fits, Mapping | list | tuple) or not fits:
        raise SettingError('Give the fits by name, as in eg.compare({"small": a, "large": b}).')
    named = fits if isinstance(fits, Mapping) else dict(zip(_names(fits), fits, strict=True))
    results = {name: _loo_of(name, fit) for name, fit in named.items()}
    for (name, one), (other_name, other) in combinations(results.items(), 2):
        _require_same_rows(f"`{name}`", one, f"`{other_name}`", other)
        _require_same_groups(f"`{name}`", one, f"`{other_name}`", other)
    ranked = sorted(results.items(), key=lambda item: -item[1].elpd)
    best = ranked[0][1]
    groups = best._groups if isinstance(best, KFold) else None
    high_k = {name: len(x.unreliable) if isinstance(x, Loo) else 0 for name, x in ranked}
    if doubtful := [str(name) for name, count in high_k.items() if count]:
        warnings.warn(
            f"Pareto k is too high in some rows of {', '.join(doubtful)}, so elpd may be too high "
            "there. The fit's loo() says what to do, and its kfold() needs no importance sampling.",
            stacklevel=3,
        )
    if not all(_share_folds(best, other) for other in results.values()):
        warnings.warn(
            "The models were not scored on the same folds, which favours those that were fitted to "
            "more rows. Give each kfold() the same k and seed.",
            stacklevel=3,
        )
    table = [
        {
            "elpd": score.elpd,
            "se": score.se,
            "p_loo": score.p_loo if isinstance(score, Loo) else score.p_kfold,
            "elpd_diff": score.elpd - best.elpd,
            "se_diff": error_of_sum(score.pointwise - best.pointwise, groups),
            "high_k": high_k[name],
        }
        for name, score in ranked
    ]
    return pd.DataFrame(table, pd.Index([name for name, _ in ranked], name="model"))


def _names(fits: Sequence[Any]) -> list[str]:
    formulas = [str(getattr(fit, "formula", None) or "model") for fit in fits]
    return [
        name if formulas.count(name) == 1 else f"{name} ({position})"
        for position, name in enumerate(formulas)
    ]


def _loo_of(name: str, fit: Any) -> Loo | KFold:
    if isinstance(fit, Loo | KFold):
        return fit
    if not isinstance(fit, SupportsLoo):
        raise SettingError(
            f"`{name}`, of type {type(fit).__name__}, has no loo(). Give fits from "
            "eg.regression, or the results of their loo() or kfold()."
        )
    return fit.loo()


def _require_same_rows(name: str, one: Loo | KFold, other_name: str, other: Loo | KFold) -> None:
    def differ(a: Hashable, b: Hashable) -> bool:
        return a != b and None not in (a, b)

    both = f"{name} and {other_name}"
    if len(one.pointwise) != len(other.pointwise):
        raise DataError(
            f"The fits used different numbers of rows: {name} {len(one.pointwise):,} and "
            f"{other_name} {len(other.pointwise):,}. {ONE_TABLE}"
        )
    if differ(one._fingerprint, other._fingerprint):
        raise DataError(
            f"{both} were fitted to different observations. They need the same response: y and "
            f"log(y) have densities on different scales. They also need the same rows. {ONE_TABLE}"
        )
    if one._rows and other._rows and (difference := one._rows.difference(other._rows)):
        raise DataError(
            f"{both} were not fitted to the same rows in the same order: {difference}. {ONE_TABLE}"
        )
    if differ(one._weights, other._weights):
        raise DataError(
            f"{both} were fitted with different weights or trials. Those change each row's part of "
            "elpd, so give every model the same ones, or none."
        )


def _require_same_groups(name: str, one: Loo | KFold, other_name: str, other: Loo | KFold) -> None:
    if len({x._partition if isinstance(x, KFold) else None for x in (one, other)}) > 1:
        raise DataError(
            f"{name} and {other_name} did not hold out the same groups of rows, so their scores "
            "answer different questions. Give each model's kfold() the same `by`."
        )


def _share_folds(one: Loo | KFold, other: Loo | KFold) -> bool:
    if isinstance(one, KFold) and isinstance(other, KFold):
        return np.array_equal(one.folds, other.folds)
    return isinstance(one, Loo) and isinstance(other, Loo)
