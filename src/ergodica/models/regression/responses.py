"""Checking a response against its family, and finding its scale."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from ergodica.errors import DataError
from ergodica.models.regression.rows import Factor, Rows

_EVENTS = ("1", "true", "yes", "t", "y")
_NON_EVENTS = ("0", "false", "no", "f", "n")


@dataclass(frozen=True)
class Response:
    """A response, and the scale of its linear predictor.

    Attributes:
        values: one a row, in float64.
        location: a typical value of the predictor.
        unit: a typical distance from there.
        standardised: whether the likelihood reads `(values - location) / unit`.
        event: for a binary response, what counts as 1.
    """

    values: np.ndarray
    location: float
    unit: float = 1.0
    standardised: bool = False
    event: str | None = None

    def about_zero(self) -> "Response":
        """The same for a model with no intercept, which cannot absorb a location."""
        unit = float(np.hypot(self.location, self.unit)) if self.standardised else self.unit
        return replace(self, location=0.0, unit=unit)

    def for_sampling(self) -> np.ndarray:
        values = (self.values - self.location) / self.unit if self.standardised else self.values
        return values.astype(np.float32)


def continuous(name: str, value: np.ndarray | Factor, rows: Rows) -> Response:
    """Centred on the median, which stays among the rows whatever the outliers."""
    values = _numbers(name, value, rows)
    if np.ptp(values) == 0:
        raise DataError(
            f"The response `{name}` is {values[0]:g} in every row used, so it has no spread to "
            "estimate. Choose a response that varies."
        )
    return Response(values, float(np.median(values)), float(values.std()), standardised=True)


def counts(name: str, value: np.ndarray | Factor, rows: Rows) -> Response:
    values = _numbers(name, value, rows)
    if (wrong := (values < 0) | (values != np.round(values))).any():
        raise DataError(
            f"The response `{name}` is {values[wrong.argmax()]:.15g} {rows.place(wrong.argmax())}, "
            "but this family needs counts: 0, 1, 2 and so on. Correct the value, or use the "
            "family gaussian or student."
        )
    return Response(values, float(np.log((values.sum() + 0.5) / len(values))))


def binary(name: str, value: np.ndarray | Factor, rows: Rows) -> Response:
    if isinstance(value, Factor):
        words = np.array([level.strip().lower() for level in value.levels])
        events, known = np.isin(words, _EVENTS), np.isin(words, _EVENTS + _NON_EVENTS)
        event = np.array(value.levels)[events][0] if events.any() else "1"
        values, wrong = events[value.codes].astype(np.float64), ~known[value.codes]
    else:
        event, values, wrong = "1", value, ~np.isin(value, (0, 1))
    if wrong.any():
        raise _not_binary(name, value, rows, int(wrong.argmax()))
    if np.ptp(values) == 0:
        warnings.warn(f"The response `{name}` is the same in every row used.", stacklevel=1)
    odds = (values.sum() + 0.5) / (len(values) - values.sum() + 0.5)
    return Response(values, float(np.log(odds)), event=f"{name} = {event}")


def _not_binary(name: str, value: np.ndarray | Factor, rows: Rows, position: int) -> DataError:
    labelled = isinstance(value, Factor)
    cell = repr(_label(value, position)) if isinstance(value, Factor) else f"{value[position]:g}"
    operand = name if name.isidentifier() or name not in rows.frame else f"`{name}`"
    return DataError(
        f"The response `{name}` is {cell} {rows.place(position)}, but the family bernoulli needs "
        "0/1, true/false or yes/no. Correct the value, or name the event with a comparison such "
        f"as I({operand} {'==' if labelled else '>='} {cell})."
    )


def _numbers(name: str, value: np.ndarray | Factor, rows: Rows) -> np.ndarray:
    if isinstance(value, Factor):
        raise DataError(
            f"The response `{name}` is the label {_label(value, 0)!r} {rows.place(0)}, but this "
            "family needs numbers. For two outcomes, use the family bernoulli."
        )
    return value


def _label(factor: Factor, position: int) -> str:
    return factor.levels[factor.codes[position]]
