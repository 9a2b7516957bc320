"""Where a family's linear predictor lies, for the default priors and the sampler's start."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logit, logsumexp

from ergodica.errors import DataError
from ergodica.files.blocks import each, first, in_order, mapped, summed
from ergodica.models.regression.cases import Cases


class Scale(NamedTuple):
    """A typical value of the linear predictor, less any offset, and a typical distance from it.

    The family categorical has a location for each predictor, and ordinal one for each cutpoint.
    """

    location: np.ndarray
    unit: float = 1.0


def of_numbers(cases: Cases) -> Scale:
    """Centred on the median, which stays among the rows whatever the outliers."""
    values, weights = mapped(np.subtract, cases.response.values, cases.offset), cases.weights
    example = values[first(lambda w: w > 0, weights)]
    if first(lambda y, w: (y != example) & (w > 0), values, weights) is None:
        raise DataError(
            f"The response `{cases.response.name}` is {example:g} in every row used, so it has no "
            "spread to estimate. Choose a response that varies."
        )
    total = weights.sum()
    mean = summed(np.dot, values, weights) / total
    variance = summed(lambda y, w: (y - mean) ** 2 @ w, values, weights) / total
    return Scale(_median(values, weights), float(np.sqrt(variance)))


def _median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Where half the weight ends at one value and starts at the next, the middle of the two."""
    ordered = in_order(values)
    if np.ptp(weights) == 0:
        return np.asarray(ordered[[(len(values) - 1) // 2, len(values) // 2]].mean())

    def lead(value: float) -> float:
        return summed(lambda y, w: np.where(y <= value, w, -w).sum(), values, weights)

    low = bisect_left(ordered, 0.0, key=lead)
    high = bisect_right(ordered, 0.0, low, key=lead) if lead(ordered[low]) == 0 else low
    return np.asarray(ordered[[low, high]].mean())


def of_counts(cases: Cases) -> Scale:
    total = summed(np.dot, cases.response.values, cases.weights) + 0.5
    return Scale(np.log(total) - _log_total(lambda y, offset: offset, cases))


def of_amounts(cases: Cases) -> Scale:
    total = _log_total(lambda y, offset: np.log(y) - offset, cases)
    return Scale(total - np.log(cases.weights.sum()))


def of_events(cases: Cases) -> Scale:
    won, tried = (summed(np.dot, x, cases.weights) for x in (cases.response.values, cases.trials))
    return Scale(logit((won + 0.5) / (tried + 1)) - _mean_offset(cases))


def of_categories(cases: Cases) -> Scale:
    logs = np.log(level_shares(cases))
    return Scale(logs[1:] - logs[0])


def of_ranks(cases: Cases) -> Scale:
    """The log odds of lying above each cutpoint."""
    below = np.cumsum(level_shares(cases))[:-1]
    return Scale(-logit(below) - _mean_offset(cases))


def level_shares(cases: Cases) -> np.ndarray:
    y, size = cases.response.values, len(cases.response.levels or ())
    counts = summed(lambda y, w: np.bincount(y.astype(int), w, size), y, cases.weights) + 0.5
    return counts / counts.sum()


def _mean_offset(cases: Cases) -> float:
    return summed(np.dot, cases.offset, cases.weights) / cases.weights.sum()


def _log_total(log: Callable[[np.ndarray, np.ndarray], np.ndarray], cases: Cases) -> np.ndarray:
    """The log of the weighted sum of a quantity, given its log from the response and the offset."""
    columns = (cases.response.values, cases.offset, cases.weights)
    return logsumexp([*each(lambda y, offset, w: logsumexp(log(y, offset), b=w), *columns)])
