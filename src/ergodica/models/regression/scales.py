"""Where a family's linear predictor lies, for the default priors and the sampler's start."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit, logsumexp

from ergodica.errors import DataError
from ergodica.models.regression.cases import Cases


class Scale(NamedTuple):
    """A typical value of the linear predictor, less any offset, and a typical distance from it.

    The family categorical has a location for each predictor, and ordinal one for each cutpoint.
    """

    location: np.ndarray
    unit: float = 1.0


def of_numbers(cases: Cases) -> Scale:
    """Centred on the median, which stays among the rows whatever the outliers."""
    values, weights = cases.response.values - cases.offset, cases.weights
    if np.ptp(used := values[weights > 0]) == 0:
        raise DataError(
            f"The response `{cases.response.name}` is {used[0]:g} in every row used, so it has no "
            "spread to estimate. Choose a response that varies."
        )
    if np.ptp(weights) == 0:
        return Scale(np.median(values), float(values.std()))
    low, high = (
        np.quantile(v, 0.5, weights=weights, method="inverted_cdf") for v in (values, -values)
    )
    deviations = values - np.average(values, weights=weights)
    return Scale((low - high) / 2, float(np.sqrt(np.average(deviations**2, weights=weights))))


def of_counts(cases: Cases) -> Scale:
    total = cases.response.values @ cases.weights + 0.5
    return Scale(np.log(total) - logsumexp(cases.offset, b=cases.weights))


def of_amounts(cases: Cases) -> Scale:
    logs = np.log(cases.response.values) - cases.offset
    return Scale(logsumexp(logs, b=cases.weights / cases.weights.sum()))


def of_events(cases: Cases) -> Scale:
    share = (cases.response.values @ cases.weights + 0.5) / (cases.trials @ cases.weights + 1)
    return Scale(logit(share) - np.average(cases.offset, weights=cases.weights))


def of_categories(cases: Cases) -> Scale:
    logs = np.log(level_shares(cases))
    return Scale(logs[1:] - logs[0])


def of_ranks(cases: Cases) -> Scale:
    """The log odds of lying above each cutpoint."""
    below = np.cumsum(level_shares(cases))[:-1]
    return Scale(-logit(below) - np.average(cases.offset, weights=cases.weights))


def level_shares(cases: Cases) -> np.ndarray:
    counts = np.bincount(cases.response.values.astype(int), cases.weights) + 0.5
    return counts / counts.sum()
