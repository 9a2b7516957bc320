"""A linear predictor's typical value and spread, judged from the responses alone, in blocks."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logit, logsumexp

from ergodica.errors import DataError
from ergodica.families.known import Known
from ergodica.files.blocks import each, first, in_order, mapped, summed


class ObservedResponse(NamedTuple):
    """The response called `name`, with a value for each row. The arrays may be on disk."""

    name: str
    y: np.ndarray
    known: Known
    offset: np.ndarray
    weights: np.ndarray
    levels: int

    @property
    def mean_offset(self) -> float:
        return summed(np.dot, self.offset, self.weights) / self.weights.sum()

    @property
    def mean(self) -> float:
        return summed(np.dot, self.y, self.weights) / self.weights.sum()

    @property
    def size(self) -> float:
        """The root mean square."""
        return np.sqrt(summed(lambda y, w: y**2 @ w, self.y, self.weights) / self.weights.sum())

    @property
    def without_offset(self) -> "ObservedResponse":
        return self._replace(offset=np.broadcast_to(0.0, len(self.y)))

    @property
    def positive(self) -> "ObservedResponse":
        """The response with no weight on its zeros, which become 1 so that logs are finite."""
        if first(np.logical_not, self.y) is None:
            return self
        weights = mapped(lambda y, w: w * (y > 0), self.y, self.weights)
        return self._replace(y=mapped(lambda y: y + (y == 0), self.y), weights=weights)

    @property
    def weight_ended(self) -> float:
        """The total weight of the rows that are not censored on the right."""
        low, high = (np.broadcast_to(x, len(self.y)) for x in (self.known.low, self.known.high))
        ended = summed(lambda a, b, w: w @ ((a == -np.inf) | (b < np.inf)), low, high, self.weights)
        return ended or self.weights.sum()

    @property
    def level_shares(self) -> np.ndarray:
        def counts(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
            return np.bincount(y.astype(int), weights, self.levels)

        smoothed = summed(counts, self.y, self.weights) + 0.5
        return smoothed / smoothed.sum()

    def log_total(self, log: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """The log of a quantity's weighted sum, given its log from the response and the offset."""
        columns = (self.y, self.offset, self.weights)
        return logsumexp([*each(lambda y, offset, w: logsumexp(log(y, offset), b=w), *columns)])


class Scale(NamedTuple):
    """A typical value of the linear predictor, less any offset, and a typical distance from it.

    There is a location for each output if there are several, or else for each cutpoint.
    `dispersion` is a typical value of the family's dispersion, on the sampled scale.
    """

    location: np.ndarray
    unit: float = 1.0
    dispersion: float = 1.0


def of_numbers(observed: ObservedResponse) -> Scale:
    """The weighted median and sd. The median stays among the rows, whatever the outliers."""
    values, weights = mapped(np.subtract, observed.y, observed.offset), observed.weights
    example = values[first(lambda w: w > 0, weights)]
    if first(lambda y, w: (y != example) & (w > 0), values, weights) is None:
        raise DataError(
            f"The response `{observed.name}` is {example:g} in every row used, so it has no "
            "spread to estimate. Choose a response that varies."
        )
    total = weights.sum()
    mean = summed(np.dot, values, weights) / total
    variance = summed(lambda y, w: (y - mean) ** 2 @ w, values, weights) / total
    return Scale(_median(values, weights), float(np.sqrt(variance)))


def of_counts(observed: ObservedResponse) -> Scale:
    total = summed(np.dot, observed.y, observed.weights) + 0.5
    return Scale(np.log(total) - observed.log_total(lambda y, offset: offset))


def of_amounts(observed: ObservedResponse) -> Scale:
    """The log of the mean. With censoring, that of the total time over the number of events."""
    observed = observed.positive
    total = observed.log_total(lambda y, offset: np.log(y) - offset)
    return Scale(total - np.log(observed.weight_ended))


def of_logarithms(observed: ObservedResponse) -> Scale:
    """The mean of the logs, with the same allowance for censoring."""
    observed = observed.positive
    total = observed.weights.sum()
    mean = summed(lambda y, w: np.log(y) @ w, observed.y, observed.weights) / total
    return Scale(np.asarray(mean - observed.mean_offset + np.log(total / observed.weight_ended)))


def of_events(observed: ObservedResponse) -> Scale:
    won, tried = (summed(np.dot, x, observed.weights) for x in (observed.y, observed.known.trials))
    return Scale(logit((won + 0.5) / (tried + 1)) - observed.mean_offset)


def _median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted median. If half the weight ends exactly at a value, it is midway to the next."""
    ordered = in_order(values)
    if np.ptp(weights) == 0:
        return np.asarray(ordered[[(len(values) - 1) // 2, len(values) // 2]].mean())

    def lead(value: float) -> float:
        return summed(lambda y, w: np.where(y <= value, w, -w).sum(), values, weights)

    low = bisect_left(ordered, 0.0, key=lead)
    high = bisect_right(ordered, 0.0, low, key=lead) if lead(ordered[low]) == 0 else low
    return np.asarray(ordered[[low, high]].mean())
