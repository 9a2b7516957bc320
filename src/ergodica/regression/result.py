"""A fitted regression: its predictions, replications and cross-validation."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ergodica.diagnostics.loo import Loo, psis_loo, relative_efficiency
from ergodica.errors import DataError, FileError, SettingError
from ergodica.files.blocks import joined, slices, some_nonzero
from ergodica.formula.model_frame import ModelFrame, Predictors
from ergodica.formula.rows import UsableRows
from ergodica.recipe.arguments import require_count
from ergodica.regression.coefficients import NamedDraws
from ergodica.regression.predictive import Predictive
from ergodica.regression.specification import Specification
from ergodica.regression.tables import is_path, table_to_check, table_to_predict
from ergodica.run.export import DRAW_AXES, dataset, empty_log_likelihoods, spaced
from ergodica.run.fit import Fit
from ergodica.run.packing import netcdf_name

SHOWN_PRIORS = 60
WIDEST_LEVEL = 0.9999


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RegressionFit(Fit):
    """A fit whose draws are by parameter name, on the scale of the formula.

    Attributes:
        rows: how many rows were used.
        dropped: how many were not, for a missing value in a used column or a weight of 0.
        priors: each prior in words, by what it applies to. `eg.regression` reads them back.
        event: for a response of two outcomes, the one that counts as 1.
    """

    rows: int
    dropped: int
    priors: dict[str, str]
    event: str | None
    _stored: dict[str, Any] | None = None
    """The specification as JSON. Fits saved in format 1 have none."""
    _marks: list[str] = field(default_factory=list)
    """What `ergodica fit --na` read as missing, for `ergodica predict` to do the same."""
    _cases: ModelFrame | None = field(default=None, metadata={"saved": False})

    @property
    def formula(self) -> str | None:
        """As it was written, or None for a fit that was saved without it."""
        return self._specification.text if self._stored else None

    @property
    def family(self) -> str | None:
        """The family's name, or None for a fit that was saved without it."""
        return self._specification.family_name if self._stored else None

    @property
    def levels(self) -> list[str] | None:
        """The response's labels in the order used, if it has any. An event is the second of two."""
        return (self._specification.levels or None) if self._stored else None

    @property
    def columns(self) -> list[str]:
        """The columns that `predict_table` needs."""
        return self._specification.formula.predictor_columns

    def predict_table(self, table: Any, level: float = 0.9, seed: int = 0) -> pd.DataFrame:
        """A prediction for each row of `table`, under its index. Worked in blocks.

        Args:
            table: as for `eg.regression`, with `columns`. A row with one of them missing gets NaN.
                A new level of a group term gets an effect drawn from the population.
            level: the probability of the predictive interval.
            seed: for new groups' effects, and the simulations behind the interval.

        Returns:
            `mean` and `sd` of the expected response, and `lower` and `upper`, between which a new
            response falls. The family binomial adds `probability`. The families categorical and
            ordinal add `p[level]` for each level, and `likeliest`. There, ordinal levels count as
            their numbers, or else their ranks from 1, and for categorical the first four columns
            describe the probability of the likeliest level.
        """
        if is_path(table):
            table = table_to_predict(table, self._specification, self._marks)
        return pd.concat(self._predictions(table, level, seed))

    def _predictions(self, table: Any, level: float, seed: int) -> Iterator[pd.DataFrame]:
        """`predict_table` in blocks. Any refusal comes before the first."""
        if not (isinstance(level, Real) and 0 < level <= WIDEST_LEVEL):
            raise SettingError(
                f"level is a probability up to {WIDEST_LEVEL}, such as 0.9, but is {level!r}."
            )
        rows = UsableRows.of(table, self.columns)
        with _distrusting():
            predictors = self._specification.predictors(rows) if len(rows) else None
        done = 0
        for block in slices(len(rows.kept), predictors.width if predictors else 1):
            kept = np.flatnonzero(rows.kept[block])
            if predictors and len(kept):
                with _distrusting():
                    predictive = self._predictive(predictors[done : done + len(kept)], seed)
                found = pd.DataFrame(predictive.summarise(float(level)), kept)
            else:
                found = pd.DataFrame(Predictive.no_summary(self._specification))
            done, index = done + len(kept), rows.whole.index[block]
            yield found.reindex(range(len(index))).set_axis(index)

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
        """
        require_count("draws", draws)
        require_count("rows", rows)
        cases, family = self._cases_of(table), self._specification.family
        require_count("seed", seed, minimum=0)
        chosen = some_nonzero(cases.weights, rows, np.random.default_rng(seed))
        simulated = self._predictive(cases := cases[chosen], seed, draws).simulate()
        observed = family.labelled(cases.response.values, self._specification.levels)
        return pd.Series(observed, chosen, name=cases.response.name), simulated.T

    def loo(self, table: Any = None) -> Loo:
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling, in blocks.

        Args:
            table: the one that was fitted. Only a fit that was loaded needs it.
        """
        cases = self._cases_of(table)
        self._specification.require_fitted(cases)
        efficiency = relative_efficiency(self.summary(), self.stats["step_size"].size)
        effective, limits = [], []

        def scores(rows: slice) -> dict[str, np.ndarray]:
            try:
                part = psis_loo(self._log_likelihoods(cases[rows]), efficiency)
            except DataError as error:
                if not rows.start:
                    raise
                raise DataError(f"Counting from position {rows.start}: {error}") from error
            effective.append(part.p_loo)
            limits.append(part.k_limit)
            return {"pointwise": part.pointwise, "pareto_k": part.pareto_k}

        by_row = joined(map(scores, slices(len(cases), cases.width)), len(cases))
        identity = cases.response.checksum, cases.weights_checksum, cases.origin
        return Loo(by_row["pointwise"], by_row["pareto_k"], sum(effective), limits[0], *identity)

    def _replicated(self, table: Any, seed: int) -> tuple[pd.Series, np.ndarray]:
        return self.replicate(table, seed=seed)

    def _pointwise_groups(self, table: Any, model: Any) -> dict[str, Any]:
        cases, start = self._cases_of(table), 0
        advice = "Use fit.loo() and eg.compare, which work in blocks, or give"
        values = empty_log_likelihoods((*self._aligned_shape, len(cases)), advice)
        for block in self._log_likelihoods(cases):
            values[..., start : start + block.shape[-1]] = block
            start += block.shape[-1]
        name = netcdf_name(cases.response.name)
        name += "_" * (name in DRAW_AXES)
        observed = dataset({name: cases.response.values}, leading=())
        pointwise = spaced(dataset({name: values}), self._stride)
        return {"observed_data": observed, "log_likelihood": pointwise}

    def _log_likelihoods(self, cases: ModelFrame) -> Iterator[np.ndarray]:
        """Blocks with axes (chain, draw, row)."""
        shape = self._aligned_shape
        for some in (cases[rows] for rows in slices(len(cases), cases.width)):
            for block in self._predictive(some, seed=0).log_likelihoods(
                some, self.settings.precision
            ):
                yield np.moveaxis(block.reshape(-1, *shape), 0, -1)

    @cached_property
    def _aligned(self) -> Any:
        self._require_draws()
        return self._labelled.aligned().by_name()

    @cached_property
    def _stride(self) -> int:
        return self._labelled.stride

    @property
    def _aligned_shape(self) -> tuple[int, ...]:
        return self.stats["step_size"][:, :: self._stride].shape

    @cached_property
    def _specification(self) -> Specification:
        if self._stored is None:
            raise FileError(
                "This fit was saved without its formula, by an earlier release. Its draws and "
                "summary work, but it must be refitted to predict or to cross-validate."
            )
        with _distrusting():
            return Specification.from_json(self._stored)

    def _cases_of(self, table: Any) -> ModelFrame:
        specification = self._specification
        if is_path(table):
            table = table_to_check(table, specification, self._marks)
        if table is not None:
            with _distrusting():
                return specification.cases(table)
        if self._cases is None:
            raise SettingError(
                "A saved fit holds none of its rows. Pass the table that was fitted, as in "
                "fit.loo(table), whose result eg.compare takes."
            )
        return self._cases

    def _predictive(
        self, predictors: Predictors, seed: int, count: int | None = None
    ) -> Predictive:
        """On all the draws, or `count` evenly spread. Draws with weights are resampled by them."""
        require_count("seed", seed, minimum=0)
        total, weights = math.prod(self._aligned_shape), self.weights
        weights = weights if weights is None else weights[:, :: self._stride]
        chosen: Any = slice(None)
        if count or weights is not None:
            edges = np.cumsum(np.ones(total) if weights is None else weights)
            chosen = np.searchsorted(
                edges / edges[-1], (np.arange(count or total) + 0.5) / (count or total)
            )
        draws = NamedDraws(self._aligned, chosen, count or total)
        return Predictive(self._specification, predictors, draws, seed)

    def _description(self) -> tuple[dict[str, str], dict[str, str]]:
        cause = " or a weight of 0" if self._stored and self._specification.formula.weights else ""
        facts = {
            "formula": self.formula,
            "family": self.family,
            "rows": f"{self.rows:,} used, {self.dropped:,} dropped for a missing value{cause}",
            "event": self.event,
            **(self._specification.facts if self._stored else {}),
        }
        return {name: text for name, text in facts.items() if text}, self.priors

    def _preamble(self) -> list[str]:
        facts, priors = self._description()
        hidden = len(priors) - SHOWN_PRIORS
        return [
            *(f"{k.title()}: {facts[k]}" for k in facts if k not in ("formula", "family")),
            "Priors:",
            *(f"  {name} ~ {prior}" for name, prior in islice(priors.items(), SHOWN_PRIORS)),
            *([f"  and {hidden:,} more"] if hidden > 0 else []),
        ]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from before may hold a parsed specification, whose classes have changed."""
        vars(self).update({name: x for name, x in state.items() if name != "_specification"})

    def __repr__(self) -> str:
        return "\n".join([*self._preamble(), super().__repr__()])


@contextmanager
def _distrusting() -> Iterator[None]:
    """A saved specification may be anything that JSON can hold."""
    try:
        yield
    except (LookupError, TypeError, AttributeError) as error:
        raise FileError(f"This fit's saved model is damaged ({error!r}). Refit it.") from error
