"""R-hat and ESS of draws that are not kept, from sums that are updated as they come."""

from typing import NamedTuple

import numpy as np

from ergodica.diagnostics.moments import Moments
from ergodica.target.labelled import RunningSummary

FALSE_ALARMS = 0.001  # the chance that any one column of well-mixed chains seems not to be


class RunningMixing(NamedTuple):
    """Running sums for each column of draws with axes (chain, draw, column).

    Attributes:
        draws: how many each chain has had.
        sums: of each chain's draws.
        jumps: the sum of squared differences between consecutive draws.
        last: each chain's latest draw.
    """

    moments: Moments
    draws: int
    sums: np.ndarray
    jumps: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "RunningMixing":
        jumps = np.zeros(values.shape[-1])
        for chain in values:
            steps = np.diff(chain, axis=0)
            jumps += np.einsum("dp,dp->p", steps, steps)
        moments, sums = Moments.of(values, weights), values.sum(1, float)
        return cls(moments, values.shape[1], sums, jumps, values[:, -1].copy())

    def extended(self, values: np.ndarray, weights: np.ndarray) -> "RunningMixing":
        new = self.of(values, weights)
        jumps = self.jumps + new.jumps + np.square(values[:, 0] - self.last).sum(0)
        moments = self.moments.merged(new.moments)
        return RunningMixing(moments, self.draws + new.draws, self.sums + new.sums, jumps, new.last)

    @np.errstate(all="ignore")
    def summary(self) -> RunningSummary:
        """Each column's mean, sd, ESS and R-hat.

        The ESS is that of a first-order autoregression, (1 − ρ)/(1 + ρ) of the draws, and at most
        all of them. Slower movement shows in R-hat, which is neither split nor ranked.
        """
        moments, chains = self.moments, len(self.sums)
        variance, means = moments.sd**2, self.sums / self.draws
        correlation = (1 - self.jumps / (2 * variance * chains * (self.draws - 1))).clip(0, 1)
        size = moments.weight**2 / moments.squared_weight * (1 - correlation) / (1 + correlation)
        spread = means.var(0)
        between = spread * chains / np.float64(chains - 1)
        r_hat = np.sqrt(between / (variance - spread) + 1 - 1 / self.draws)
        return RunningSummary(moments.mean, moments.sd, size, r_hat)


def beyond_chance(summary: RunningSummary, chains: int, draws: int) -> RunningSummary:
    """The summary with ESS and R-hat corrected for chance, since a million are tested at once.

    Each correlation is lowered by the largest error that any is likely to have. An R-hat counts as
    1 if chains that agree would reach it: the variance of their means is then a χ².
    """
    from scipy.special import chdtri, ndtri

    total, chance, freedom = chains * draws, FALSE_ALARMS / len(summary.ess), max(1, chains - 1)
    correlation = (total - summary.ess) / (total + summary.ess)
    correlation = (correlation + ndtri(chance) * np.sqrt((1 - correlation**2) / total)).clip(0)
    spread = chdtri(freedom, chance) / freedom * chains / np.nanquantile(summary.ess, 0.1)
    r_hat = np.where(summary.r_hat < np.sqrt(1 + spread), 1, summary.r_hat)
    return summary._replace(ess=total * (1 - correlation) / (1 + correlation), r_hat=r_hat)
