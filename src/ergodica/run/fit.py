"""What `eg.sample` returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ergodica.backend.lazy import jax
from ergodica.backend.trees import PyTree
from ergodica.diagnostics.columns import Columns
from ergodica.diagnostics.moments import Moments
from ergodica.diagnostics.summary import summarise
from ergodica.diagnostics.verdict import Verdict
from ergodica.errors import SettingError
from ergodica.mistakes.calls import ExplainedResult
from ergodica.run.axes import Axes, DrawsWithAxes
from ergodica.run.export import (
    MOST_VARIABLES,
    dataset,
    empty_log_likelihoods,
    for_arviz,
    to_datatree,
)
from ergodica.run.packing import arrange
from ergodica.run.prediction import map_draws
from ergodica.run.settings import Cost, Settings  # which older pickles look for here
from ergodica.run.storage import SavedFit, write_fit
from ergodica.target.columns import columns_of
from ergodica.target.labelled import LabelledDraws
from ergodica.target.model import Model
from ergodica.target.table import Table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
    from rich.text import Text


@dataclass(frozen=True, repr=False, eq=False)
class Fit(ExplainedResult):
    """Draws from a posterior, and whether to trust them."""

    _draws: PyTree
    """Or a ready-made model's `LabelledDraws`."""
    stats: dict[str, np.ndarray]
    """What the sampler reported at each draw, with axes (chain, draw)."""
    settings: Settings
    cost: Cost
    verdict: Verdict
    _moments: Moments | None = None
    """If given, the moments of a longer run, of which `_draws` and `stats` are a sample."""
    _axes: Axes | None = None

    def __post_init__(self) -> None:
        if isinstance(labelled := self._draws, DrawsWithAxes):
            object.__setattr__(self, "_draws", dict(labelled))
            object.__setattr__(self, "_axes", labelled.axes)

    @property
    def draws(self) -> PyTree:
        """NumPy arrays laid out as `params`, constrained, with leading axes (chain, draw)."""
        self._require_draws()
        return self._by_name if isinstance(self._draws, LabelledDraws) else self._draws

    @property
    def _labelled(self) -> LabelledDraws:
        return LabelledDraws.of(self._draws)

    @cached_property
    def _by_name(self) -> PyTree:
        return self._draws.by_name()

    def _require_draws(self) -> None:
        if self._moments is not None:
            raise SettingError(
                "This fit has summaries only. Sample with keep_draws=True for draws."
            )

    @property
    def weights(self) -> np.ndarray | None:
        """Under a schedule, each draw's step size over their mean. Otherwise None."""
        return step_weights(self.stats)

    def summary(self) -> "pd.DataFrame":
        """Each parameter's mean, sd, quantiles, Monte Carlo error, ESS and R-hat.

        The coefficients of a smooth's basis are left out. They are in `draws`.
        """
        bases = [array for array in self._labelled.arrays if array.kind == "basis"]
        return self._summary.drop([name for array in bases for name in array.names])

    @cached_property
    def _summary(self) -> "pd.DataFrame":
        return summarise(Columns.of(self._draws), self.weights, self._moments)

    def predict(self, function: Callable[[PyTree, Any], PyTree], x: Any) -> PyTree:
        """`function(p, x)` for every draw, with leading axes (chain, draw). Worked in blocks."""
        self._require_draws()
        draws = self._draws
        draws = draws.aligned().by_name() if isinstance(draws, LabelledDraws) else draws
        return map_draws(function, draws, x, self.settings.precision == "float64")

    def to_arviz(
        self, *, log_likelihood: bool = False, table: Any = None, model: Model | None = None
    ) -> Any:
        """The draws and stats for ArviZ: an `xarray.DataTree`, or `InferenceData` below ArviZ 1.

        Args:
            log_likelihood: whether to add each row's at each draw, and for a regression the
                observed responses too.
            table: the rows for that. A regression has its own, unless it was loaded.
            model: for a fit from `eg.sample`, the model that it was given.
        """
        self._require_draws()
        tree = to_datatree(arrange(self._labelled, MOST_VARIABLES), self.stats, self._axes)
        if log_likelihood:
            for group, arrays in self._pointwise_groups(table, model).items():
                tree[group] = arrays
        return for_arviz(tree)

    def _pointwise_groups(self, table: Any, model: Model | None) -> dict[str, Any]:
        """ArviZ's group `log_likelihood`, and `observed_data` if the fit knows its response."""
        if table is None or not (isinstance(model, Model) and (of_row := model.log_likelihood)):
            raise SettingError(
                "This fit holds neither its model nor its data. Give the eg.Model and the data "
                "that eg.sample had: fit.to_arviz(log_likelihood=True, model=model, table=data). "
                "For any other function of the draws, use fit.predict."
            )
        values = empty_log_likelihoods((*self.stats["step_size"].shape, Table(table).size), "Give")
        of_rows = model._batched_log_likelihood or jax.vmap(of_row, (None, 0))
        values[:] = self.predict(of_rows, columns_of(table)).reshape(values.shape)
        return {"log_likelihood": dataset({"rows": values})}

    def save(self, path: str | PathLike[str]) -> None:
        """Write a netCDF file, which `eg.load`, ArviZ and xarray open."""
        saved = [own for own in fields(self) if own.init and own.metadata.get("saved", True)]
        values = {own.name: getattr(self, own.name) for own in saved}
        common = [values.pop(own.name) for own in fields(Fit)]
        write_fit(SavedFit._make([type(self).__name__, *common, values]), Path(path))

    def plot_intervals(self, names: str | Iterable[str] | None = None) -> "Figure":
        """Medians and 90% intervals, as a Matplotlib figure. A long term is sorted by median.

        Args:
            names: parameters, or whole terms such as a factor or an array. By default, all.
        """
        from ergodica.display.plots import plot_intervals

        return plot_intervals(self, names)

    def plot_traces(self, names: str | Iterable[str] | None = None) -> "Figure":
        """Each chain's draws in order: by default, of the worst-mixing and the main parameters."""
        from ergodica.display.plots import plot_traces

        return plot_traces(self, names)

    def plot_predictive(self, table: Any = None, *, seed: int = 0) -> "Figure":
        """A regression's observed response beside replicated ones, on its own rows or `table`'s."""
        from ergodica.display.plots import plot_predictive

        return plot_predictive(self, table, seed)

    def report(self, path: str | PathLike[str], table: Any = None) -> None:
        """Write one self-contained HTML page: the verdict, settings, plots and summary.

        A loaded regression has no responses, and needs `table` for its predictive check.
        """
        from ergodica.display.page import write_report

        write_report(self, Path(path), table)

    def _replicated(self, table: Any, seed: int) -> tuple["pd.Series", np.ndarray, Any] | None:
        """Observed and simulated responses, and what else is known of their rows. None if the fit
        has no model of a response."""
        return None

    def _curves(self, table: Any) -> Iterable[Any]:
        """The expected response along each predictor, if the fit has a model of a response."""
        return []

    def _description(self) -> tuple[dict[str, str], dict[str, str]]:
        """What the report says of the model: facts such as its family, and its priors."""
        return {}, {}

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, such as views of the draws, each of which a pickle would copy."""
        own = {field.name for field in fields(self)}
        return {name: value for name, value in vars(self).items() if name in own}

    def _repr_html_(self) -> str:
        from ergodica.display.markup import notebook_view

        return notebook_view(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __rich__(self) -> "Text":
        from rich.text import Text

        return Text(str(self))  # not a string, in which `g[red]` would be taken for a colour

    def __str__(self) -> str:
        """The repr, and the first parameters' summary."""
        from ergodica.display.text import terminal_view

        return terminal_view(self)

    def __repr__(self) -> str:
        chains, draws = self.stats["step_size"].shape
        size = "summaries only" if self._moments is not None else f"{draws:,} draws each"
        count = "1 chain" if chains == 1 else f"{chains} chains"
        return (
            f"Fit: {self.settings.sampler}, {count}, {size}, {self.cost.seconds:.1f} s, "
            f"{self.cost.full_gradients:,.0f} full gradients\n{self.verdict}"
        )


def step_weights(stats: dict[str, np.ndarray]) -> np.ndarray | None:
    steps = stats["step_size"].astype(float)
    return steps / steps.mean() if steps.size and np.ptp(steps) else None
