"""A regression as `sample` takes it, with its posterior in closed form and its reported draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ergodica.backend.arrays import working_dtype
from ergodica.backend.resources import Backend
from ergodica.regression.coordinates.gains import Gain
from ergodica.regression.coordinates.parameterisation import ParameterisedModel
from ergodica.regression.coordinates.substitution import Coordinates
from ergodica.regression.likelihood.closed_form import Likelihood
from ergodica.regression.posterior import RegressionPosterior
from ergodica.regression.structure.glm import Parameters, Regression
from ergodica.target.labelled import LabelledArray, LabelledDraws

BULKY = 10_000  # in a wide model, an array of more effects than this keeps only some of its draws


class RegressionModel(ParameterisedModel):
    """Its fits report the coefficients and sds on the scale of the formula."""

    def __init__(
        self,
        regression: Regression,
        anchor: Parameters,
        coordinates: Sequence[Sequence[Coordinates]],
        gains: Sequence[Sequence[Gain | None]],
    ) -> None:
        super().__init__(regression, anchor, coordinates, gains)
        sizes = [len(term.levels) * len(term.suffixes) for term in regression.groups]
        self._has_bulky_arrays = regression.is_wide and max(sizes) > BULKY

    def _posterior(self, data: Any, backend: Backend) -> RegressionPosterior:
        likelihood = Likelihood(self.regression, data, backend, working_dtype())
        return RegressionPosterior(self, likelihood)

    def _report(self, draws: dict[str, np.ndarray]) -> LabelledDraws:
        regression, (chains, count) = self.regression, next(iter(draws.values())).shape[:2]
        leaves = {
            name: np.moveaxis(x.reshape(chains * count, *x.shape[2:]), 0, -1)
            for name, x in self._unconstrained(draws).items()
        }
        found = self._parameters(leaves)
        log_sds = [t.log_sds(own) for t, own in zip(regression.blocks, found.hyper, strict=True)]
        return regression.report(found, log_sds, (chains, count))

    def _is_bulky(self, array: LabelledArray) -> bool:
        return array.kind == "effects" and array.size > BULKY

    def _coordinate_name(self, coordinate: int) -> str:
        return self._coordinate_names()[coordinate]

    def _coordinate_names(self) -> list[str]:
        return self.regression.coordinate_names()
