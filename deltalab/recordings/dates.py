"""Dates and times of day, as seconds."""

import functools
import re
from datetime import datetime

import numpy as np
from dateutil import parser

DAY = 86400
DATE = re.compile(r"\d:\d\d|\d+([-/.])\w+\1\d")
# Up to the minute; the seconds; their fraction, or a count of milliseconds; the rest.
_PARTS = re.compile(r"(.*?\d:\d\d(?=:)|.*):?(\d*)(?:[.,](\d+)|:(\d+))?(.*)")


def seconds_of(cells: list[str]) -> np.ndarray:
    """NaN for what is no time. Day and month are in the order in which the log spans less."""
    seconds = min(np.transpose([*map(_seconds, cells)]), key=np.ptp)
    midnights = np.diff(seconds, prepend=seconds[0]) < -DAY / 2  # where there is no date
    return seconds + DAY * np.cumsum(midnights)


def _seconds(cell: str) -> np.ndarray:
    cell = re.sub(r"^(?=\d+:\d\d[.,]\d)", "0:", cell)  # Excel drops the hours
    minute, seconds, fraction, count, rest = _PARTS.findall(cell)[0]
    return _minute(minute + rest) + float(f"{seconds}.{fraction or count.zfill(3)}")


@functools.lru_cache  # the library is slow, and many rows share a minute
def _minute(text: str) -> np.ndarray:
    """With the month first, and with the day first. After a year, the month always comes first."""
    parse = functools.partial(
        parser.parse, text, default=datetime(1972, 1, 1), tzinfos=lambda _, shift: shift or 0
    )
    try:
        return np.array([parse().timestamp(), parse(dayfirst=not text[:4].isdigit()).timestamp()])
    except (ValueError, OverflowError):
        return np.full(2, np.nan)
