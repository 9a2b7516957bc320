"""What a fitted regression holds: its draws, its specification and its rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ergodica.errors import FileError, SettingError
from ergodica.files.blocks import slices
from ergodica.formula.model_frame import ModelFrame, Predictors
from ergodica.formula.rows import UsableRows
from ergodica.recipe.arguments import require_count
from ergodica.regression.prediction.coefficients import NamedDraws
from ergodica.regression.prediction.forecast import Forecast
from ergodica.regression.prediction.predictive import Predictive
from ergodica.regression.rows import fitted_rows
from ergodica.regression.rows.fitted_rows import FittedTable, WeightedRows
from ergodica.regression.rows.tables import is_path, read_as_fitted
from ergodica.regression.specification import Specification, distrusting
from ergodica.run.fit import Fit

if TYPE_CHECKING:
    from ergodica.regression.problem import Problem


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class FittedRegression(Fit):
    """The fields of a `RegressionFit`, and the access to them that its answers are made from."""

    rows: int
    dropped: int
    priors: dict[str, str]
    event: str | None
    _stored: dict[str, Any] | None = None
    """The specification as JSON. Fits saved in format 1 have none."""
    _marks: list[str] = field(default_factory=list)
    """The values given to `ergodica fit --na`, which `ergodica predict` also reads as missing."""
    _cases: ModelFrame | None = field(default=None, metadata={"saved": False})
    prior_only: bool = False
    _table: FittedTable | None = field(default=None, metadata={"saved": False})
    _cells: np.ndarray | None = None
    """The predictors' distinct rows, as a saved fit keeps them. Fits in older formats have none."""

    @classmethod
    def _of(cls, fit: Fit, problem: "Problem") -> Self:
        """From what `sample` returned for the problem's model."""
        return cls(
            **{own.name: getattr(fit, own.name) for own in fields(Fit)},
            rows=problem.rows,
            dropped=problem.dropped,
            priors=problem.priors,
            event=problem.event,
            prior_only=problem.prior_only,
            _stored=problem.specification.to_json(),
            _cases=problem.cases,
            _table=problem.table,
        )

    @cached_property
    def _specification(self) -> Specification:
        if self._stored is None:
            raise FileError(
                "This fit was saved without its formula, by an earlier release. Its draws and "
                "summary work, but it must be refitted to predict or to cross-validate."
            )
        with distrusting():
            return Specification.from_json(self._stored)

    @cached_property
    def _aligned(self) -> Any:
        """The draws by name, cut to those at which every parameter was kept."""
        self._require_draws()
        return self._labelled.aligned().by_name()

    @cached_property
    def _stride(self) -> int:
        """The spacing of those draws: above 1 if the effects of large terms were thinned."""
        return self._labelled.stride

    @property
    def _aligned_shape(self) -> tuple[int, ...]:
        """The numbers of chains and of aligned draws in each."""
        return self.stats["step_size"][:, :: self._stride].shape

    def _named_draws(self, count: int | None = None) -> NamedDraws:
        """All the draws, or `count` evenly spread. Draws with weights are resampled by them."""
        total, weights = math.prod(self._aligned_shape), self.weights
        weights = weights if weights is None else weights[:, :: self._stride]
        chosen: Any = slice(None)
        if count or weights is not None:
            edges = np.cumsum(np.ones(total) if weights is None else weights)
            chosen = np.searchsorted(
                edges / edges[-1], (np.arange(count or total) + 0.5) / (count or total)
            )
        return NamedDraws(self._aligned, chosen, count or total)

    def _forecast(
        self,
        seed: int = 0,
        groups: bool = True,
        probabilities: bool = False,
        draws: int | None = None,
    ) -> Forecast:
        """The draws, ready to be applied to rows. `draws` is the most to take of each chain."""
        specification, (chains, kept) = self._specification, self._aligned_shape
        require_count("seed", seed, minimum=0)
        require_count("draws", kept if draws is None else draws)
        chosen = self._named_draws(chains * draws if draws and draws < kept else None)
        return Forecast(specification, chosen, chains, seed, groups, probabilities)

    def _predictive(
        self, predictors: Predictors, seed: int, count: int | None = None
    ) -> Predictive:
        return Predictive(self._specification, predictors, self._named_draws(count), seed)

    def _log_likelihoods(self, cases: ModelFrame) -> Iterator[np.ndarray]:
        """Each row's log likelihood, in blocks with axes (chain, draw, row)."""
        shape = self._aligned_shape
        for some in (cases[rows] for rows in slices(len(cases), cases.width)):
            for block in self._predictive(some, seed=0).log_likelihoods(
                some, self.settings.precision
            ):
                yield np.moveaxis(block.reshape(-1, *shape), 0, -1)

    def _read(self, table: Any, columns: list[str], every_row: bool = False) -> Any:
        """The table itself, or if it is a path, these columns of that file."""
        if not is_path(table):
            return table
        return read_as_fitted(table, self._specification, columns, self._marks, None, every_row)

    def _cases_of(self, table: Any) -> ModelFrame:
        """The model frame of the table, or with None that of the fitted rows."""
        specification = self._specification
        if table is not None:
            table = self._read(table, specification.formula.columns)
            with distrusting():
                return specification.cases(table)
        if self._cases is None:
            raise _no_rows()
        return self._cases

    def _fitted_cases(self, table: Any) -> ModelFrame:
        """As `_cases_of`, but a table that is not the fitted one is refused."""
        if self.prior_only:
            raise SettingError("These draws are of the prior. Fit the model without prior_only.")
        self._specification.require_fitted(cases := self._cases_of(table))
        return cases

    def _fitted_table(self, columns: list[str]) -> Any:
        """The table that was fitted, with the formula's columns and these others."""
        if self._table is None:
            raise _no_rows()
        return self._table.having(self._specification, columns, self._marks)

    def _fitted_rows(self, columns: list[str]) -> WeightedRows:
        """The rows that were fitted, with these columns.

        A loaded fit has equal rows merged, in no particular order.
        """
        fitted = self._specification
        if self._table is None:
            return fitted_rows.unpacked(fitted, self._cells, columns)
        return WeightedRows.of(fitted_rows.used_rows(fitted, self._fitted_table(columns), columns))

    @property
    def _has_fitted_rows(self) -> bool:
        return self._table is not None or self._cells is not None

    def _rows_in_order(self, forecast: Forecast, table: Any) -> UsableRows:
        """The table's usable rows, or with None the fitted rows in their own order."""
        if table is None:
            used = fitted_rows.used_rows(self._specification, self._fitted_table([]), [])
            table = {name: column.array for name, column in used.columns.items()}
        return forecast.rows(self._read(table, forecast.columns, True), forecast.columns)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An old pickle may hold a parsed specification. It is dropped, and parsed afresh."""
        vars(self).update({name: x for name, x in state.items() if name != "_specification"})


def _no_rows() -> SettingError:
    return SettingError(
        "A saved fit holds neither its responses nor the order of its rows. Pass the table that "
        "was fitted, as in fit.loo(table), whose result eg.compare takes."
    )
