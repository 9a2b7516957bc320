"""When two labels are one level: numbers match as numbers, and times as times."""

from collections import Counter
from collections.abc import Hashable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from ergodica.files.notation import meaning_of
from ergodica.formula.times import check_zones, on_the_clock_of, time_of


def positions_among(known: Sequence[str], labels: Sequence[str]) -> list[int]:
    """Each label's position in `known`, or −1.

    A label matches by its spelling, or else by its value if just one known label has that.
    """
    spelt = {label: position for position, label in enumerate(known)}
    if others := [label for label in labels if label not in spelt]:
        known_values, values = _values(known, others)
        counts = Counter(known_values)
        valued = {value: i for i, value in enumerate(known_values) if counts[value] == 1}
        spelt |= {label: valued.get(x, -1) for label, x in zip(others, values, strict=True)}
    return [spelt[label] for label in labels]


def rounded(number: float) -> float:
    """The number to 15 digits, at which 0.1 + 0.2 is 0.3. A whole number, perhaps an ID, stays."""
    return number if number.is_integer() else float(f"{number:.15g}")


def as_typed_in_float32(number: float) -> float:
    """The short decimal that a float32 stands for: 0.1 for 0.10000000149. Other numbers stay."""
    with np.errstate(over="ignore"):
        single = np.float32(number)
    return float(str(single)) if float(single) == number and not number.is_integer() else number


def value_of(label: str) -> Decimal | str:
    """A number without the error of its binary form, or else the text without its padding."""
    meaning = meaning_of(label)
    if isinstance(meaning, str) or meaning == meaning.to_integral_value():
        return meaning
    return Decimal(repr(rounded(as_typed_in_float32(float(meaning)))))


def _values(known: Sequence[str], others: Sequence[str]) -> tuple[list[Hashable], list[Hashable]]:
    fitted, new = _times_among(known), _times_among(others)
    if fitted and new:
        check_zones([*fitted.values(), *new.values()])
    times = fitted | new
    times = dict(zip(times, on_the_clock_of([*fitted.values()], [*times.values()]), strict=True))
    return [times.get(x) or value_of(x) for x in known], [
        times.get(x) or value_of(x) for x in others
    ]


def _times_among(labels: Sequence[str]) -> dict[str, pd.Timestamp]:
    return {label: time for label in labels if (time := time_of(label)) is not None}
