"""What the left side of a formula says of each row, beside its response."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from math import inf
from typing import Any

from numpy.typing import DTypeLike

from ergodica.backend.arrays import Array


@dataclass(frozen=True)
class Known:
    """Trials, standard errors and bounds. Each is an array by row, or one number for all rows.

    Attributes:
        se: the response's standard error.
        lb, ub: the row would not be in the table unless lb < y ≤ ub.
        low, high: all that was seen is that low < y ≤ high. If both are infinite, y was seen.
    """

    trials: Array = 1.0
    se: Array = 0.0
    lb: Array = -inf
    ub: Array = inf
    low: Array = -inf
    high: Array = inf

    @classmethod
    def among(cls, data: Mapping[str, Array]) -> "Known":
        """The columns of `data` that have the fields' names, with defaults for the rest."""
        return cls(**{own.name: data[own.name] for own in fields(cls) if own.name in data})

    @property
    def columns(self) -> dict[str, Array]:
        """The fields that are arrays, by name."""
        return {name: x for name, x in vars(self).items() if not isinstance(x, float)}

    @property
    def is_censored(self) -> Array:
        return (self.low > -inf) | (self.high < inf)

    def map(self, function: Callable[[Array], Array]) -> "Known":
        return Known(**vars(self) | {name: function(x) for name, x in self.columns.items()})

    def __getitem__(self, index: Any) -> "Known":
        return self.map(lambda x: x[index])

    def astype(self, dtype: DTypeLike) -> "Known":
        return self.map(lambda x: x.astype(dtype))

    def standardised(self, origin: Array, unit: float = 1.0) -> "Known":
        """The errors and bounds of the response (y − origin) / unit."""
        ends = {k: (x - origin) / unit for k, x in self.columns.items() if k in _ENDS}
        return replace(self, se=self.se / unit, **ends)


_ENDS = ("lb", "ub", "low", "high")
