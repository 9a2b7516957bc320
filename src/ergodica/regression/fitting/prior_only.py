"""A regression's prior, as a posterior to which no row adds anything."""

from typing import Any

import numpy as np

from ergodica.backend.arrays import Array, working_dtype
from ergodica.backend.resources import Backend
from ergodica.posterior.protocol import Subset
from ergodica.regression.fitting.anchoring import PRESENT_EDITION, anchored
from ergodica.regression.likelihood.closed_form import Likelihood, Sums
from ergodica.regression.model import RegressionModel
from ergodica.regression.posterior import RegressionPosterior
from ergodica.regression.structure.glm import Regression
from ergodica.target.table import Rows


class PriorOnlyPosterior(RegressionPosterior):
    """Its likelihood is 1. The row is never evaluated, since a wide prior would overflow it."""

    def log_likelihoods(self, thetas: np.ndarray, rows: Rows) -> np.ndarray:
        return np.zeros((len(thetas), len(rows.weights)), self.dtype)

    def _summed(
        self,
        coefficients: np.ndarray,
        constants: np.ndarray,
        rows: Subset | None,
        with_values: bool,
    ) -> Sums:
        return Sums(*map(np.zeros, (constants.shape[-1], constants.shape, coefficients.shape)))

    _squares = None


class PriorOnlyModel(RegressionModel):
    """The prior of another model, in that model's coordinates."""

    def __init__(self, model: RegressionModel) -> None:
        vars(self).update(vars(model))
        self.log_likelihood = self._log_likelihood

    def _log_likelihood(self, p: dict[str, Array], row: dict[str, Array]) -> Array:
        return row["weight"]

    def _posterior(self, data: Any, backend: Backend) -> RegressionPosterior:
        return PriorOnlyPosterior(self, Likelihood(self.regression, data, backend, working_dtype()))


def prior_of(
    regression: Regression, data: dict[str, np.ndarray], edition: int = PRESENT_EDITION
) -> tuple[PriorOnlyModel, dict[str, np.ndarray]]:
    """The prior's model, and its data: one row of weight 0, which leaves every term non-centred."""
    row = {name: np.array(x[:1]) for name, x in data.items()} | {"weight": np.zeros(1, np.float32)}
    return PriorOnlyModel(anchored(regression, row, edition=edition).model), row
