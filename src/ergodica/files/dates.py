"""Dates as labels in ISO form, so that they sort by time however they were written."""

import re
import warnings
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import lru_cache

from ergodica.files.column import Column

_STAMP = re.compile(
    r"(?P<date>\d{1,4}([-/])\w{1,9}\2\d{1,4}|\d\d?\.\d\d?\.\d{4}|(\d\d){1,2}\.\d\d\.\d\d"
    r"|\d\d? [A-Za-z]{3,9},? \d{4}|[A-Za-z]{3,9} \d\d?,? \d{4})"
    r"([ T](?P<time>\d\d?:\d\d(:\d\d)?( [AP]M)?)(?P<zone>Z|[-+]\d\d:?\d\d)?)?"
)
_NUMBERED = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y")
_NAMED = ("%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", *_NUMBERED, *_NAMED)
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", *_NUMBERED, *_NAMED)
_TIMES = ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_YEARS_AHEAD = 10


def is_date(text: str) -> bool:
    """Whether the text is spelt like a date, with the day, month and year in any order."""
    return _STAMP.fullmatch(text) is not None


def read_dates(column: Column, known: Collection[str]) -> dict[str, str]:
    """Each cell's ISO label, or an empty dict unless most are dates that can be read in one way."""
    stamps = {cell: found for cell in column.counts if (found := _STAMP.fullmatch(cell))}
    if 2 * len(stamps) <= len(column.counts):
        return {}
    orders = (_DAY_FIRST, _MONTH_FIRST)
    readings = [dates for formats in orders if (dates := _reading(stamps, formats))]
    if len(readings) == 2 and readings[0] != readings[1]:
        cell = next(cell for cell in stamps if readings[0][cell] != readings[1][cell])
        readings = [dates for dates in readings if all(date in known for date in dates.values())]
        if len(readings) != 1:
            warnings.warn(
                f"{column.cite(cell)}, and nothing shows whether the day or the month comes first, "
                "so its dates stay as written. Write them as in 2024-01-31.",
                stacklevel=1,
            )
            return {}
    if not readings:
        return {}
    dates = _with_centuries(column, readings[0], known)
    return {cell: dates.get(cell, cell) for cell in column.counts}


def _with_centuries(
    column: Column, dates: dict[str, str], known: Collection[str]
) -> dict[str, str]:
    """The dates, with two-digit years far in the future moved back a century.

    Python reads the year 55 as 2055, which is more likely a birth than a plan.
    """
    today = datetime.now()
    ahead = [x for x, date in dates.items() if date[:4] not in x and date[:10] > f"{today:%F}"]
    for cell in ahead:
        earlier = f"19{dates[cell][2:]}"
        is_far = int(dates[cell][:4]) > today.year + _YEARS_AHEAD
        if dates[cell] not in known and (is_far or earlier in known):
            dates[cell] = earlier
    if ahead:
        warnings.warn(
            f"{column.cite(ahead[0])}, which was read as {dates[ahead[0]]}. If that is the wrong "
            "century, write years with four digits.",
            stacklevel=1,
        )
    return dates


def _reading(stamps: dict[str, re.Match[str]], formats: tuple[str, ...]) -> dict[str, str]:
    labels = {}
    for cell, stamp in stamps.items():
        day = _parse(stamp["date"].replace(",", ""), formats)
        clock = _parse(stamp["time"] or "0:00", _TIMES)
        zone = _parse(stamp["zone"] or "Z", ("%z",))
        if day is None or clock is None or zone is None:
            return {}
        moment = datetime.combine(day, clock.time())
        if stamp["zone"] and 1 < day.year < 9999:  # Databases use those two for "never".
            labels[cell] = f"{(moment - (zone.utcoffset() or timedelta())).isoformat()}Z"
        else:
            labels[cell] = str(moment).removesuffix(" 00:00:00")
    return labels


@lru_cache(maxsize=100_000)
def _parse(text: str, formats: tuple[str, ...]) -> datetime | None:
    for spelling in formats:
        try:
            return datetime.strptime(text, spelling)
        except ValueError:
            continue
    return None
