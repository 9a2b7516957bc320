"""A smooth's variance for each curve, its prior, and its reported draws."""

from collections.abc import Iterator, Sequence

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.families.distributions import IndependentPriors, Prior
from ergodica.formula.smooths import Smooth
from ergodica.regression.design.columns import SmoothDesign
from ergodica.regression.structure import names
from ergodica.regression.structure.fixed import DEFAULT_SCALE
from ergodica.regression.structure.priors import PriorSlot
from ergodica.regression.structure.scaled import LogSds, ScaledTerm, least_log_sd
from ergodica.target.labelled import LabelledArray


class SmoothTerm(ScaledTerm):
    """A curve's coefficients are N(0, sds²), and its `hyper` parameter is log sds.

    Under that prior, sds is the root mean square of the curve's distance from its line.
    """

    def __init__(
        self, key: str, smooth: Smooth, weights: np.ndarray, unit: float, suffixes: Sequence[str]
    ) -> None:
        self.name, self.design = smooth.name, SmoothDesign.tabulated(key, smooth, weights)
        self._labels, self._unit = names.basis_labels(smooth), unit / self.design.scale
        curves = [f"{self.name}={level}" for level in smooth.levels] or [self.name]
        self._curves, sds = curves, [*map(names.sds, curves)]
        super().__init__(key, suffixes, sds, names.of_basis(smooth), smooth.spline.size)

    def sds_at(self, hyper: Array) -> LogSds:
        return LogSds(hyper, lambda gradient: gradient)

    def floors(self, output: int, hyper: np.ndarray, information: np.ndarray) -> np.ndarray:
        return least_log_sd(information, self.hyper_priors[output].precisions)

    def slots(self) -> list[PriorSlot]:
        """A slot for each curve's sds. The default has a heavy tail, for curves of many bends."""
        scale, label = DEFAULT_SCALE * self._unit, names.sds(self.name)
        default = Prior("HalfStudentT", f"HalfStudentT(3, {scale:.4g})", scale=scale, shape=3)
        return [
            PriorSlot(
                (own + suffix, own, label, curve, self.name, "sds"), label, default, "positive"
            )
            for suffix in self.suffixes
            for own, curve in zip(self.hyper_names, self._curves, strict=True)
        ]

    def set_priors(self, priors: list[Prior]) -> None:
        count = len(self._curves)
        starts = range(0, len(priors), count)
        self.hyper_priors = [IndependentPriors(priors[i : i + count], self._unit) for i in starts]

    def report_scales(self, logs: np.ndarray, hyper: np.ndarray) -> Iterator[LabelledArray]:
        sds = self._unit * np.exp(logs)
        for i, name in enumerate(self.hyper_names):
            yield names.by_output(name, self.suffixes, sds[:, i])

    def report_effects(self, effects: np.ndarray) -> Iterator[LabelledArray]:
        labels = names.subscripts(self._labels, self.suffixes)
        values = self._unit * effects.swapaxes(0, 1).reshape(len(labels), effects.shape[-1])
        yield LabelledArray(names.basis(self.name), values, labels, "basis")
