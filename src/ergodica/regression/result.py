"""A fitted regression, and the questions that it answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ergodica.diagnostics.kfold import KFold
from ergodica.diagnostics.loo import Loo
from ergodica.families.known import Known
from ergodica.regression.answers import pointwise
from ergodica.regression.answers.average import average, strata_of
from ergodica.regression.answers.curves import curves_of
from ergodica.regression.answers.effects import effect_of
from ergodica.regression.answers.estimates import require_level
from ergodica.regression.answers.hypothesis import hypotheses
from ergodica.regression.answers.predictions import predictions
from ergodica.regression.fitted import FittedRegression
from ergodica.regression.prediction.curves import Curves
from ergodica.regression.rows import fitted_rows
from ergodica.run.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ergodica.run.evidence import Evidence

SHOWN_PRIORS = 60


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RegressionFit(FittedRegression):
    """A fitted regression. Its draws are by parameter name, on the scale of the formula.

    Attributes:
        rows: how many rows were used.
        dropped: how many were not, for a missing value in a used column or a weight of 0.
        priors: each prior in words, by what it applies to. `eg.regression` reads them back.
        event: for a response of two outcomes, the one that counts as 1.
        prior_only: whether the draws are of the prior.
    """

    @property
    def formula(self) -> str | None:
        """The formula as it was written, or None for a fit that was saved without it."""
        return self._specification.text if self._stored else None

    @property
    def family(self) -> str | None:
        """The family's name, or None for a fit that was saved without it."""
        return self._specification.family_name if self._stored else None

    @property
    def link(self) -> str | None:
        """The link's name, or None for a fit that was saved without it."""
        if not self._stored:
            return None
        return self._specification.link or self._specification.family.links[0]

    @property
    def levels(self) -> list[str] | None:
        """The response's levels in the model's order, or None. Of two, the second is the event."""
        return (self._specification.levels or None) if self._stored else None

    @property
    def columns(self) -> list[str]:
        """The columns that `predict_table` needs."""
        return self._specification.formula.predictor_columns

    def predict_table(
        self, table: Any, level: float = 0.9, seed: int = 0, *, groups: bool = True
    ) -> pd.DataFrame:
        """A prediction for each row of `table`, in a frame with the same index.

        Args:
            table: as for `eg.regression`, with `columns`. A row with one of them missing gets NaN.
                A new level of a group term gets an effect drawn from the population.
            level: the probability of the intervals.
            seed: for new groups' effects, and the simulations behind the interval.
            groups: False sets every group effect to zero, and needs no group columns.

        Returns:
            `mean` and `sd` of the expected response, and `lower` and `upper`, between which a new
            response falls. The families binomial and beta_binomial add `probability`, that of one
            success. The families categorical and ordinal add `p[level]` for each level, and
            `likeliest`. There, ordinal levels count as their numbers, or else their ranks from 1,
            and for categorical the first four columns describe the probability of the likeliest
            level. Last come `mean_lower` and `mean_upper`, between which the expected response
            lies.
        """
        forecast = self._forecast(seed, groups)
        return pd.concat(predictions(forecast, self._read(table, forecast.columns, True), level))

    def expected(
        self,
        table: Any = None,
        groups: bool = True,
        seed: int = 0,
        *,
        probabilities: bool = False,
        draws: int | None = None,
    ) -> np.ndarray:
        """The expected response, with axes (chain, draw, row). A row with a missing value has NaN.

        For the family categorical it is each level's probability, along a further axis.

        Args:
            table: as for `predict_table`. By default the fitted rows, unless the fit was loaded.
            groups: False sets every group effect to zero, and needs no group columns.
            seed: for the effects of new groups.
            probabilities: each level's in place of an ordinal response's expected score, or that
                of a success in place of the expected successes, for which no trials are needed.
            draws: how many of each chain's to use, evenly spread. By default all.
        """
        forecast = self._forecast(seed, groups, probabilities, draws)
        return forecast.expected(self._rows_in_order(forecast, table))

    def simulate(
        self, table: Any = None, groups: bool = True, seed: int = 0, *, draws: int | None = None
    ) -> np.ndarray:
        """New responses, with axes (chain, draw, row). The arguments are as for `expected`.

        An event is 1, an ordinal level is its score, and a categorical one its place in `levels`.
        """
        forecast = self._forecast(seed, groups, draws=draws)
        return forecast.simulate(self._rows_in_order(forecast, table))

    def average(
        self,
        table: Any = None,
        by: str | Sequence[str] | None = None,
        weights: str | None = None,
        level: float = 0.9,
        *,
        groups: bool = True,
        seed: int = 0,
        probabilities: bool = False,
        draws: int | None = None,
    ) -> pd.DataFrame:
        """The expected response, averaged over a table's rows, as for post-stratification.

        Args:
            table: of any length. By default the fitted rows, with the weights that they had.
            by: a column, or several, within whose levels to average.
            weights: a column that says how much each row counts.
            level: the probability of the interval. The rest are as for `expected`.

        Returns:
            The average's posterior `mean`, `sd`, `lower` and `upper`, for each level of `by`.
        """
        require_level(level)
        forecast = self._forecast(seed, groups, probabilities, draws)
        strata = strata_of(self, forecast, table, forecast.columns, by, weights)
        return average(forecast, strata, level)

    def effects(
        self,
        column: str,
        table: Any = None,
        by: str | Sequence[str] | None = None,
        weights: str | None = None,
        level: float = 0.9,
        *,
        values: Sequence[Any] | None = None,
        groups: bool = True,
        seed: int = 0,
        probabilities: bool = False,
        draws: int | None = None,
    ) -> pd.DataFrame:
        """How the expected response changes with a column, averaged over a table's rows.

        For a factor it is each level against the baseline, for a column of 0 and 1 it is 1 against
        0, and for other numbers it is the slope. The other columns stay as they are.

        Args:
            column: its name in the table: `x`, however many terms such as `log(x)` it is in.
            values: of the column, each to be set against the first. The rest are as for `average`.

        Returns:
            Each effect's posterior `mean`, `sd`, `lower` and `upper`, for each level of `by`.
        """
        require_level(level)
        forecast = self._forecast(seed, groups, probabilities, draws)
        effect = effect_of(self, forecast, column, table, values)
        return effect.averaged(strata_of(self, forecast, table, effect.columns, by, weights), level)

    def hypothesis(self, text: str | Sequence[str], level: float = 0.9) -> pd.DataFrame:
        """The posterior probability of a statement about the parameters. It is never run as Python.

        Args:
            text: such as "`arm=high` > 2 * `arm=low`", or a list of them.
            level: the probability of the interval.

        Returns:
            `mean`, `sd`, `lower` and `upper` of the left side less the right, and `probability`.
            An equation, or an expression with no comparison, has no probability.
        """
        require_level(level)
        return hypotheses(self._named_draws(), text, level)

    def plot_effects(
        self,
        column: str | None = None,
        by: str | None = None,
        table: Any = None,
        level: float = 0.9,
        *,
        probabilities: bool = False,
    ) -> "Figure":
        """The expected response along a column, with the others at their typical values.

        Args:
            column: by default, each predictor in a panel of its own.
            by: another predictor, with a line for each of its levels or for three of its values.
            table: whose ranges, medians and commonest levels to use. By default the fitted rows.
            level: the probability of the bands.
            probabilities: each level's, in place of an ordinal response's expected score.
        """
        from ergodica.display.plots import plot_effects

        return plot_effects(curves_of(self, column, by, table, level, probabilities), level)

    def replicate(
        self, table: Any = None, draws: int = 50, rows: int = 5000, seed: int = 0
    ) -> tuple[pd.Series, np.ndarray]:
        """Observed and simulated responses, for a posterior predictive check.

        Args:
            table: by default the fitted rows, which a fit that was loaded no longer has.
            draws: how many of the draws each simulate the responses once.
            rows: the most rows to use, chosen at random.

        Returns:
            The observed responses, and the simulated ones with axes (draw, row). For the families
            bernoulli, categorical and ordinal, those are categorical and these are its codes.
            The simulated responses are not censored.
        """
        return pointwise.replicated(self, table, seed, draws, rows)[:2]

    def loo(self, table: Any = None) -> Loo:
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling, in blocks.

        Args:
            table: the one that was fitted. Only a fit that was loaded needs it.
        """
        return pointwise.loo(self, table)

    def kfold(
        self,
        k: int = 10,
        by: str | Sequence[str] | None = None,
        table: Any = None,
        *,
        seed: int = 0,
        draws: int = 1000,
        progress: bool | None = None,
    ) -> KFold:
        """Cross-validation by `k` refits, each without one fold of the rows. `compare` takes it.

        Args:
            by: a column whose levels are held out whole, to score predictions for new groups.
                With fewer than `k` levels, each is a fold.
            table: the one that was fitted. Only a fit that was loaded needs it.
            seed: for the folds and the refits. The same seed gives every model the same folds.
            draws: in each chain of each refit.
        """
        from ergodica.regression.answers.kfold import kfold  # slow to import

        return kfold(self, k, by, table, {"seed": seed, "draws": draws, "progress": progress})

    def log_evidence(
        self, table: Any = None, *, seed: int = 0, draws: int = 1000, progress: bool | None = None
    ) -> "Evidence":
        """The log of the marginal likelihood, as `value` and `se`, by bridge sampling.

        Priors and likelihood are normalised. The model is sampled afresh, and may have up to 1,000
        parameters.

        Args:
            table: the one that was fitted. Only a fit that was loaded needs it.
            draws: in each of four chains, unless the number of parameters calls for more.
        """
        from ergodica.regression.answers.evidence import log_evidence  # slow to import

        return log_evidence(self, table, {"seed": seed, "draws": draws, "progress": progress})

    def save(self, path: str | PathLike[str]) -> None:
        """Write a netCDF file, with the predictors' distinct rows and none of the responses."""
        fit = self
        if self._table is not None:
            fit = replace(self, _cells=fitted_rows.packed(self._specification, self._table.frame))
        Fit.save(fit, path)

    def _curves(self, table: Any) -> Iterator[Curves]:
        return curves_of(self, None, None, table, 0.9, probabilities=False)

    def _replicated(self, table: Any, seed: int) -> tuple[pd.Series, np.ndarray, Known]:
        return pointwise.replicated(self, table, seed)

    def _pointwise_groups(self, table: Any, model: Any) -> dict[str, Any]:
        return pointwise.arviz_groups(self, table)

    def _description(self) -> tuple[dict[str, str], dict[str, str]]:
        cause = " or a weight of 0" if self._stored and self._specification.formula.weights else ""
        facts = {
            "formula": self.formula,
            "family": self.family,
            "rows": f"{self.rows:,} used, {self.dropped:,} dropped for a missing value{cause}",
            "event": self.event,
            "sampled": "the prior only, whose defaults the rows scale" * self.prior_only,
            **(self._specification.facts if self._stored else {}),
        }
        return {name: text for name, text in facts.items() if text}, self.priors

    def _preamble(self) -> list[str]:
        """The lines that stand above the summary: facts about the model, and its priors."""
        facts, priors = self._description()
        hidden = len(priors) - SHOWN_PRIORS
        return [
            *(f"{k.title()}: {facts[k]}" for k in facts if k not in ("formula", "family")),
            "Priors:",
            *(f"  {name} ~ {prior}" for name, prior in islice(priors.items(), SHOWN_PRIORS)),
            *([f"  and {hidden:,} more"] if hidden > 0 else []),
        ]

    def __repr__(self) -> str:
        return "\n".join([*self._preamble(), super().__repr__()])
