"""Labels that are dates or times, written with the year first."""

import re
import warnings
from bisect import bisect_left
from collections.abc import Sequence

import pandas as pd

_TIME = re.compile(
    r"\d{4}([-/])\d\d?\1\d\d?([T ]\d\d?:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?"
)


def time_of(label: str) -> pd.Timestamp | None:
    """The label as a time, or None. A date is its midnight."""
    try:
        return pd.Timestamp(label.strip()) if _TIME.fullmatch(label.strip()) else None
    except ValueError:
        return None


def in_utc(label: str) -> str:
    return str(time.tz_convert("UTC")) if (time := time_of(label)) and time.tz else label


def times_of(labels: Sequence[str]) -> list[pd.Timestamp] | None:
    """The labels as times that can be compared, or None unless all are times."""
    times = []
    for label in labels:
        if (time := time_of(label)) is None:
            return None
        times.append(time)
    check_zones(times)
    return on_the_clock_of(times, times)


def on_the_clock_of(
    reference: Sequence[pd.Timestamp], times: Sequence[pd.Timestamp]
) -> list[pd.Timestamp]:
    """The `times` with a zone if any of `reference` has one, and otherwise without.

    A time that lacks its zone takes that of the nearest in `reference`, which allows for summer
    time. No clock's reading changes.
    """
    zoned = [time for time in reference if time.tz]
    if all(bool(time.tz) == bool(zoned) for time in times):
        return list(times)
    if not zoned:
        return [time.tz_localize(None) for time in times]
    zones = {time.tz_localize(None): time.tz for time in zoned}
    clocks = sorted(zones)

    def in_nearest_zone(time: pd.Timestamp) -> pd.Timestamp:
        after = bisect_left(clocks, time)
        beside = clocks[max(after - 1, 0) : after + 1]
        nearest = min(beside, key=lambda clock: abs(clock.timestamp() - time.timestamp()))
        return time.tz_localize(zones[nearest])

    return [time if time.tz else in_nearest_zone(time) for time in times]


def check_zones(times: Sequence[pd.Timestamp]) -> None:
    """Warn if only some have a zone. Midnights pass, since they stand for their dates."""
    examples = {bool(time.tz): time for time in reversed(times)}
    if len(examples) == 2 and any(time != time.normalize() for time in times):
        warnings.warn(
            f"{examples[True]} has a time zone and {examples[False]} has none, so both are taken "
            "to be on the same clock. If they are not, give every time its zone, as in "
            "2024-01-31T13:30+01:00.",
            stacklevel=1,
        )
