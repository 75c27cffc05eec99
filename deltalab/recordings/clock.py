"""When a sheet's rows were taken: their rate and their gaps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deltalab.errors import Refused, Setting
from deltalab.model.ends import SAME_RATE
from deltalab.recordings.columns import is_row_number, is_time
from deltalab.recordings.dates import DATE, seconds_of
from deltalab.recordings.names import seconds_in
from deltalab.recordings.sheet import STAMPS, Sheet

GAP = 3.5  # periods: one or two lost samples are bridged
NEAR = 0.24, 16  # times the model's rate: further off, a timer's own ticks are as likely
SPAN = 32  # moves of a clock, over which its bursts even out
_TITLE_RATE = (
    r"(?i)\b(?:(?:sampl[a-z]*|update|data)[ _]?(?:rate|freq[a-z]*)|fs|sf|odr)"
    r"[\W_]*(?:hz\W*)?([1-9]\d{0,5}(?:[.,]\d{1,2})?0*)(?![.,]?\d)"
)


@dataclass
class Clock:
    source: str = "with no clock"
    rate: float | None = None  # Hz
    starts: Sequence[int] = ()  # the rows that follow a gap
    moments: np.ndarray | None = None  # of each row, in periods, unless they are evenly spaced
    period: float = 0  # in the clock's own unit
    doubt: str = ""  # why its rate cannot be trusted


def read_clock(sheet: Sheet, spare: list[int], wanted: float | None, window: int) -> Clock:
    """What the `spare` columns, the title or the format say, for a model of the `wanted` rate."""
    rates = {float(rate.replace(",", ".")) for rate in re.findall(_TITLE_RATE, sheet.title)}
    written = rates.pop() if len(rates) == 1 else sheet.rate
    times, unit, name = _readings(sheet, spare)
    if not all(is_timed := np.isfinite(times)):
        line = sheet.lines[is_timed.argmin()]
        raise Refused(
            f"Row {line} of the recording has no time on the clock {name}: mend or remove it, or "
            f"give {Setting('recording_rate')}."
        )
    clock = _clock(times.astype(float), unit, name, wanted, window) if len(times) > 1 else Clock()
    if written and (clock.doubt or not unit):
        in_hz = sheet.rate or re.search("(?i)(?<!k)hz", sheet.title)
        doubt = "" if in_hz else "The rate in its title is not said to be in Hz"
        return Clock("by its header", written, clock.starts, doubt=doubt)
    return clock


def _readings(sheet: Sheet, spare: list[int]) -> tuple[np.ndarray, float | None, str]:
    """Of the best clock: its readings, the seconds in its unit (0 for a count), and its name."""
    numeric = [column for column in spare if column not in sheet.worded]
    counts = [column for column in numeric if is_row_number(sheet, column)][:1]
    units = {
        column: seconds_in(sheet.unit(column), sheet.names[column])
        for column in numeric
        if is_time(sheet, column) and (sheet.names[column] or not (counts or any(sheet.names)))
    }
    if not any(units.values()):
        texts = {
            column: sheet.texts(column) for column in sheet.worded if column in (*spare, STAMPS)
        }
        dated = [column for column in texts if DATE.search(texts[column][0])]
        if dated and (dated != [STAMPS] or not units):
            # A date and a time of day may have a column each.
            dated = dated[: 1 if ":" in texts[dated[0]][0] else 2]
            seconds = seconds_of([*map(" ".join, zip(*map(texts.get, dated)))])  # noqa: B905
            return seconds, 1, "of the monitor" if dated == [STAMPS] else sheet.listed(dated)
    if units:
        column = max(units, key=lambda column: bool(units[column]))
        return sheet.values[:, column], units[column], sheet.listed([column])
    rows = sheet.values[:, counts].ravel().astype(float)
    period = 256 if rows.max(initial=0) == 255 else 65536  # a counter starts again without a gap
    return np.unwrap(rows, period=period), 0, sheet.listed(counts)


def _clock(
    times: np.ndarray, unit: float | None, name: str, wanted: float | None, window: int
) -> Clock:
    steps = np.diff(times)
    period = np.median(steps)
    if period < 0:
        raise Refused(f"The recording's clock {name} runs backwards: sort the rows by time.")
    long = np.abs(steps) > GAP * period
    longest_run = np.diff(np.flatnonzero([True, *long, True])).max()
    is_steady = longest_run >= min(window, len(times)) and np.all(long | (steps > period / 3))
    if not is_steady:
        marks = np.flatnonzero(steps) + 1
        marks = marks[:: np.clip(len(marks) // 4, 1, SPAN)]
        period = np.median(np.diff(times[marks]) / np.diff(marks)) if len(marks) > 1 else 0
    if period <= 0:
        return Clock(doubt=f"Its clock {name} does not rise")
    doubt = ""
    if unit is None and wanted:
        unit = min(1, 1e-3, 1e-6, 1e-9, key=lambda size: abs(np.log(period * size * wanted)))
        if not NEAR[0] < 1 / (period * unit * wanted) < NEAR[1] or "tick" in name.lower():
            doubt = f"Its clock {name} has no unit, and rises by {period:.3g} for each row"
            unit = None
    # A hole that is shorter than the model's own periods is bridged too.
    bridged = GAP * max(period, 1 / (wanted * unit) if wanted and unit else 0)
    gaps = _gaps(times, period, bridged)
    marks = np.flatnonzero(gaps | (steps > period / 3)) + 1
    if (kept := ~gaps[marks[1:] - 1]).any():
        period = np.diff(times[marks])[kept].sum() / np.diff(marks)[kept].sum()
    moments = np.append(0, np.where(gaps, 1, steps / period).cumsum())
    is_uneven = is_steady and np.ptp(moments - np.arange(len(times))) > 0.5
    rate = float(1 / (period * unit)) if unit else None
    drifts = abs(moments[-1] - len(steps)) > 2 * np.diff(moments).max()  # by more than bursts do
    if rate and wanted and not is_steady and (drifts or abs(rate / wanted - 1) > SAME_RATE):
        doubt = (
            f"The stamps of its clock {name} repeat or come in bursts, or the rate changes, or "
            "sensors take turns"
        )
    starts = (np.flatnonzero(gaps) + 1).tolist()
    return Clock(
        f"by the clock {name}", rate, starts, moments if is_uneven else None, period, doubt
    )


def _gaps(times: np.ndarray, period: float, bridged: float) -> np.ndarray:
    """Of each step, whether it is one. After a mere stall, the rows that waited catch up."""
    lag = times - period * np.arange(len(times))
    steps = np.diff(times)
    gaps = np.abs(steps) > bridged
    for step in np.flatnonzero(steps > bridged):
        reach = int(2 * steps[step] / period)
        before = lag[max(0, step - reach) : step + 1].max()
        gaps[step] = lag[step + 1 :][:reach].min() - before > bridged - period
    return gaps
