"""The fixed slopes that have a horseshoe prior, each with an sd of its own."""

from collections.abc import Iterator

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.families.distributions import IndependentPriors, Prior
from ergodica.regression.structure import names
from ergodica.regression.structure.fixed import FixedTerms
from ergodica.regression.structure.priors import PriorSlot
from ergodica.regression.structure.scaled import LogSds, ScaledTerm, least_log_sd
from ergodica.target.labelled import LabelledArray


class HorseshoeTerm(ScaledTerm):
    """Its `hyper` parameters are log τ, log 1/c² and each log λⱼ, as `HorseshoePrior` has them.

    The fixed terms keep the slopes' leaves and report them, so it has no coefficients of its own.

    Args:
        rows: the sum of the rows' weights.
    """

    def __init__(self, key: str, fixed: FixedTerms, rows: float) -> None:
        design, unit, suffixes = fixed.design, fixed.unit, fixed.suffixes
        positions, prior = np.array([*fixed.shrunk]), next(iter(fixed.shrunk.values()))
        local = [f"hs_local[{design.names[i]}]" for i in positions]
        super().__init__(key, suffixes, ["hs_global", "hs_slab", *local], [], run=1)
        self.positions, self._unit = positions, unit if prior.autoscale else 1.0
        gains = np.ones(len(positions)) if prior.autoscale else design.scales[positions] / unit
        self._log_gains = np.log(gains)[:, None]
        tau = prior.par_ratio / rows**0.5 if prior.par_ratio else prior.scale_global
        slab = 2 / (prior.df_slab * prior.scale_slab**2)
        priors = [
            Prior("HalfStudentT", "", scale=tau, shape=prior.df_global),
            Prior("Gamma", "", scale=slab, shape=prior.df_slab / 2),
            *[Prior("HalfStudentT", "", shape=prior.df)] * len(positions),
        ]
        self.hyper_priors = [IndependentPriors(priors, 1.0)] * len(suffixes)
        self._start = np.log([min(prior.scale_slab, 1), prior.scale_slab**-2, *[1] * len(local)])

    @property
    def start(self) -> np.ndarray:
        """The first `hyper`, which shrinks little, so that no strong slope is left at zero."""
        return np.tile(self._start, (len(self.suffixes), 1))

    @property
    def governed(self) -> np.ndarray:
        return np.array([len(self.positions), 2, *[1] * len(self.positions)])[:, None]

    def sds_at(self, hyper: Array) -> LogSds:
        spike = -2 * (hyper[0] + hyper[2:])
        log_precisions = namespace(hyper).logaddexp(hyper[1], spike)

        def pull_back(gradient: np.ndarray) -> np.ndarray:
            by_local = gradient * np.exp(spike - log_precisions)
            return np.vstack([by_local.sum(0), (by_local - gradient).sum(0) / 2, by_local])

        return LogSds(self._log_gains - log_precisions / 2, pull_back)

    def floors(self, output: int, hyper: np.ndarray, information: np.ndarray) -> np.ndarray:
        information = information * np.exp(2 * self._log_gains)
        overall = least_log_sd(information.ravel(), self.hyper_priors[output].precisions[0])
        local = least_log_sd(information * np.exp(2 * hyper[0]), 1.0)
        return np.array([overall, -1e3, *local])

    def slots(self) -> list[PriorSlot]:
        return []

    def set_priors(self, priors: list[Prior]) -> None:
        """Nothing to do: its priors are the arguments of horseshoe(), so it has no `slots`."""

    def report_scales(self, logs: np.ndarray, hyper: np.ndarray) -> Iterator[LabelledArray]:
        for name, own in [("hs_global", logs[:, 0]), ("hs_slab", -logs[:, 1] / 2)]:
            yield names.by_output(name, self.suffixes, self._unit * np.exp(own))

    def report_effects(self, effects: np.ndarray) -> Iterator[LabelledArray]:
        return iter(())
