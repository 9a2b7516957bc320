"""Weighted means over rows, within the levels of some columns, in bounded memory."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ergodica.errors import DataError, SettingError
from ergodica.files.blocks import first, mapped, slices
from ergodica.formula.factors import Factor
from ergodica.formula.model_frame import Predictors
from ergodica.formula.rows import UsableRows
from ergodica.regression.prediction.forecast import Forecast
from ergodica.regression.rows.cells import Cells, blocks_of, cells_of

CELLS_AT_ONCE = 2**16

Scenario = tuple[Predictors, np.ndarray | float]
"""Rows' predictors, changed or not, and what each row's expected response is multiplied by."""


@dataclass(frozen=True)
class Strata:
    """Rows with weights, each in one stratum.

    Attributes:
        codes: each row's stratum.
        keys: a row for each stratum, with its values of the columns that define it.
    """

    rows: UsableRows
    weights: np.ndarray
    codes: np.ndarray
    keys: pd.DataFrame

    @classmethod
    def of(cls, rows: UsableRows, weights: np.ndarray, by: list[str]) -> "Strata":
        """The strata are the combinations of `by` that occur, in order."""
        if not by:
            codes = np.broadcast_to(np.int32(0), len(rows))
            return cls(rows, weights, codes, pd.DataFrame(index=range(1)))
        factor = crossed(rows, by)
        examples = np.zeros(len(factor.levels), int)
        for block in slices(len(rows)):
            examples[factor.codes[block]] = np.arange(block.start, block.stop)
        keys = pd.DataFrame({name: rows.columns[name].take(examples).tolist() for name in by})
        return cls(rows, weights, factor.codes, keys)

    def means(
        self,
        forecast: Forecast,
        columns: list[str],
        scenarios: Callable[[pd.DataFrame], Iterable[Scenario]],
        count: int,
    ) -> Iterator[np.ndarray]:
        """Each of `count` scenarios' weighted mean, for some strata at a time.

        Args:
            scenarios: gives the scenarios of some rows, from a frame of their `columns`.

        Yields:
            Draws with axes (stratum, scenario, outcome, draw).
        """
        shape = count, len(forecast.outcomes) or 1, forecast.draws.count
        for part in slices(len(self.keys), int(np.prod(shape))):
            sizes = np.zeros(part.stop - part.start)
            totals = np.zeros((len(sizes), *shape))
            for cells, strata in self._cells(columns, part):
                values = {name: self.rows.columns[name].array[cells.rows] for name in columns}
                frame = pd.DataFrame(values, pd.RangeIndex(len(strata)))
                sizes += np.bincount(strata, cells.weights, len(sizes))
                with warnings.catch_warnings(action="ignore"):  # which the whole table has given
                    for i, (predictors, multipliers) in enumerate(scenarios(frame)):
                        weights = cells.weights * multipliers
                        for rows, expected in forecast.expectations(predictors):
                            _add(totals[:, i], strata[rows], weights[rows], expected)
            yield totals / np.where(sizes, sizes, np.nan)[:, None, None, None]

    def _cells(self, columns: list[str], strata: slice) -> Iterator[tuple[Cells, np.ndarray]]:
        """Batches of the cells in these strata, sorted by stratum, with each cell's stratum."""

        def inside(block: Cells) -> Cells:
            codes = self.codes[block.rows]
            chosen = (strata.start <= codes) & (codes < strata.stop)
            return Cells(block.rows[chosen], block.weights[chosen])

        keys = (self.rows.columns[name] for name in {*columns, *self.keys})
        for cells in cells_of(keys, map(inside, blocks_of(self.weights)), CELLS_AT_ONCE):
            order = np.argsort(codes := self.codes[cells.rows] - strata.start, kind="stable")
            yield Cells(cells.rows[order], cells.weights[order]), codes[order]


def _add(totals: np.ndarray, strata: np.ndarray, weights: np.ndarray, values: np.ndarray) -> None:
    """Add the weighted rows, which are sorted by stratum, to their strata's totals."""
    starts = np.flatnonzero(np.diff(strata, prepend=-1))
    for start, stop in zip(starts, [*starts[1:], len(strata)], strict=True):
        totals[strata[start]] += weights[start:stop] @ values[:, start:stop]


def crossed(rows: UsableRows, names: list[str]) -> Factor:
    """The combinations of the columns' levels. Those that were declared keep their order."""
    factors = [rows.labels(name) for name in names]
    return Factor.crossing([x.in_order(x.declared) if x.declared else x for x in factors], "by")


def column_names(name: str, given: Any) -> list[str]:
    """The argument called `name`, which is None, a column's name or several, as a list."""
    names = [] if given is None else [given] if isinstance(given, str) else given
    if not (isinstance(names, Sequence) and all(isinstance(one, str) for one in names)):
        raise SettingError(
            f'{name} is the name of a column of the table, as in {name}="w". Put the values in the '
            "table, and give their name."
        )
    return list(dict.fromkeys(names))


def weights_in(rows: UsableRows, name: str) -> np.ndarray:
    """The column `name` as weights, which must be finite, not negative and not all 0."""
    try:
        weights = mapped(np.float64, rows.numbers(name))
    except DataError as error:
        raise DataError(str(error).replace("was fitted as numbers", "gives weights")) from None
    if (row := first(lambda w: (w < 0) | np.isinf(w), weights)) is not None:
        raise DataError(
            f"The weight `{name}` is {weights[row]:.15g} {rows.place(row)}, but it must be finite "
            "and not negative. Correct the value."
        )
    if not weights.any():
        raise DataError(f"The weight `{name}` is 0 in every row, which leaves nothing to average.")
    return weights
