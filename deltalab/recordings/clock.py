"""When a recording's samples were taken: its rate and its gaps, and its values at another rate."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from deltalab.errors import Refused, Setting
from deltalab.recordings.columns import is_clock, names_count, names_time
from deltalab.recordings.names import SECONDS, plain_unit, split_words
from deltalab.recordings.sheet import BLOCK_CELLS, ArraySheet, Sheet
from deltalab.recordings.text import TextSheet
from deltalab.typed import shown

SAME_RATE = 0.01  # rates this close count as one
GAP = 3.5  # periods; a shorter step is bridged
USUAL_RATE = 50  # Hz, to tell a clock's unit by if the model has no rate
SLOWEST, FASTEST = 1 / 8, 20  # beside the model's rate; no two units 1,000 apart both fit
SLOWEST_GUESS = 1 / 4  # a slower rate more likely comes from a timer's own ticks
_LONG = {"min": 60, "h": 3600, "days": 86400}  # never guessed, and no sign of a clock in a name
_SPAN = 32  # steps over which jitter evens out


@dataclass(frozen=True, eq=False)
class Stretch:
    """Rows with no gap between them."""

    rows: range
    seconds: np.ndarray | None = None  # of each since the first, unless they are evenly spaced

    def positions(self, rate: float, wanted: float, over: int = 1) -> np.ndarray:
        """Where among the rows the samples at `over` times the `wanted` rate lie."""
        last = (len(self.rows) - 1) / rate if self.seconds is None else self.seconds[-1]
        moments = np.arange((int((last + 0.5 / rate) * wanted + 0.01) + 1) * over) / (wanted * over)
        if self.seconds is None:
            return moments * rate
        return np.interp(moments, self.seconds, np.arange(len(self.rows)))

    def resampled(self, values: np.ndarray, rate: float, wanted: float) -> np.ndarray:
        """Interpolated at a multiple of the `wanted` rate, and filtered down to it."""
        over = math.ceil(rate / wanted - SAME_RATE)
        at, reach = self.positions(rate, wanted, over), 10 * over
        taps = np.sinc(np.arange(-reach, reach + 1) / over) * np.kaiser(2 * reach + 1, 6)
        result = np.empty((len(at[::over]), values.shape[1]), np.float32)
        for channel, series in enumerate(values.T):
            fine = np.pad(np.interp(at, np.arange(len(series)), series), reach, "edge")
            result[:, channel] = np.convolve(fine, taps / taps.sum(), "valid")[::over]
        return result


@dataclass(frozen=True, eq=False)
class Clock:
    rate: float | None = None  # Hz
    stretches: tuple[Stretch, ...] = ()  # none if nothing tells the time
    guessed_unit: str = ""  # where nothing but a likely rate speaks for it

    def is_at(self, rate: float) -> bool:
        even = all(each.seconds is None for each in self.stretches)
        return self.rate is None or (even and abs(self.rate / rate - 1) <= SAME_RATE)


def read_clock(sheet: Sheet, others: list[int], wanted: float | None) -> Clock:
    """From the best of the `others`: a time with a unit, a date, any time, or a count."""
    others = [] if isinstance(sheet, ArraySheet) and sheet.rate else others
    series = sheet.head([at for at in others if at in sheet.numeric])
    clocks = [at for at in series if is_clock(sheet.names[at], series[at]) and np.ptp(series[at])]
    counts = [at for at in clocks if _counts(sheet, at, series[at])]
    timed = [at for at in clocks if at not in counts and _tells_time(sheet, at, series[at])]
    timed.sort(key=lambda at: (not _stated_unit(sheet, at), not names_time(sheet.names[at])))
    if isinstance(sheet, TextSheet) and not (timed and _stated_unit(sheet, timed[0])):
        dates = sheet.dates(others, or_stamps=not timed)
        if dates is not None:
            return _clock(dates, 1, wanted, "The recording's clock")
    unread = [at for at in others if at not in timed and names_time(sheet.names[at])]
    if wanted and unread and not timed:
        raise Refused(
            f"Column {sheet.label(unread[0])} is named as a time, but is no clock that rises: give "
            f"each row's seconds since the start or, if the rate is {wanted:g} Hz, remove it."
        )
    if not timed + counts and sheet.rate:
        rows = sum(len(numbers) for _, numbers in sheet.blocks(sheet.numeric[:1]))
        return Clock(sheet.rate, (Stretch(range(rows)),))
    if not timed + counts:
        return Clock()
    at = (timed + counts)[0]
    times = np.concatenate([values[:, 0] for values in sheet.whole_blocks([at])])
    unit, name = _stated_unit(sheet, at), sheet.label(at)
    if not timed and times.max() in (255, 65535):  # such a counter starts again without a gap
        times = np.unwrap(times, period=times.max() + 1)
    if not timed or (sheet.rate and not unit):
        counted = _clock(times, math.nan, None, f"Column {name}").stretches
        evenly = tuple(Stretch(each.rows) for each in counted) or (Stretch(range(len(times))),)
        return Clock(sheet.rate, evenly if sheet.rate else counted)
    clock = _clock(times, unit, wanted, f"The clock in column {name}")
    if wanted and clock.guessed_unit and "tick" in sheet.names[at].lower():
        raise Refused(
            f"Column {name} counts ticks of unknown length: give each row's time, with its unit "
            f"in the name as in 'time (ms)', or call it 'index' if the rate is {wanted:g} Hz."
        )
    is_named = unit or not sheet.has_names or not sheet.names[at] or names_time(sheet.names[at])
    if wanted and not is_named and not clock.is_at(wanted):
        raise Refused(f"Column {name} may be a clock: name it like 'time (ms)', or remove it.")
    return clock


def _stated_unit(sheet: Sheet, at: int) -> float | None:
    units = map(plain_unit, [sheet.unit(at), *split_words(sheet.names[at])])
    return next((SECONDS[unit] for unit in units if unit in SECONDS), _LONG.get(sheet.unit(at)))


def _counts(sheet: Sheet, at: int, values: np.ndarray) -> bool:
    name = sheet.names[at]
    if names_time(name) or _stated_unit(sheet, at) or (values % 1).any():
        return False
    return names_count(name) or (sheet.has_names and not name) or np.median(np.diff(values)) == 1


def _tells_time(sheet: Sheet, at: int, values: np.ndarray) -> bool:
    """Under another name, a clock comes first and rises steadily, unlike a distance."""
    low, high = np.quantile(np.diff(values), [0.1, 0.9])
    return not sheet.has_names or names_time(sheet.names[at]) or (not at and high < 1.5 * low)


def _clock(times: np.ndarray, unit: float | None, wanted: float | None, what: str) -> Clock:
    """`unit` is the seconds in a tick: None if it is to be found, and NaN for a count."""
    steps = np.diff(times).astype(np.float32)
    moves = np.flatnonzero(steps[:BLOCK_CELLS]) + 1  # a coarse clock often stands still
    if len(moves) < 2:
        return Clock()
    span = max(1, min(_SPAN, len(moves) // 4))
    marks = moves[::span]
    periods = np.diff(times[marks]) / np.diff(marks)
    if np.median(steps[moves - 1]) < 0 or not (periods > 0).any():
        raise Refused(f"{what} runs backwards: sort the rows by time.")
    # The usual period and longest step are those of the spans without a gap, which may be few.
    period = float(np.quantile(periods[periods > 0], 0.2))
    longest = float(np.quantile(np.maximum.reduceat(steps[:BLOCK_CELLS], marks - 1), 0.2))
    is_guess = not (unit or _unix_unit(times[0], period))
    unit = unit or _unix_unit(times[0], period) or _unit(period, wanted, what)
    bridged = GAP * max(period, 1 / (wanted * unit) if wanted else 0)
    gaps = np.flatnonzero(np.abs(steps) > max(bridged, 2 * longest)) + 1
    in_bursts = np.mean(steps < period / 3) > 0.1
    del steps, moves
    stretches, rows_taken, time_taken = [], 0, 0.0
    for start, stop in pairwise([0, *gaps.tolist(), len(times)]):
        own = np.maximum.accumulate(times[start:stop], out=times[start:stop])
        own = _spread(own, period) if in_bursts else own
        rows_taken, time_taken = rows_taken + len(own) - 1, time_taken + own[-1] - own[0]
        off = np.linspace(own[0], own[-1], len(own))
        off -= own
        is_even = np.ptp(off) <= (2 * longest if in_bursts else period / 2)
        stretches.append(Stretch(range(start, stop), None if is_even else (own - own[0]) * unit))
    if math.isnan(unit) or not time_taken:
        return Clock(None, tuple(stretches))
    rate = float(rows_taken / time_taken / unit)
    if wanted and (unit == 1 or abs(rate / wanted - 1) < 0.1):  # no timer gives these by chance
        is_guess = False
    guessed = next((name for name in SECONDS if is_guess and SECONDS[name] == unit), "")
    return Clock(rate, tuple(stretches), guessed)


def _spread(times: np.ndarray, period: float) -> np.ndarray:
    """Samples that were stamped in bursts, as they arrived, were taken evenly."""
    firsts = np.flatnonzero(np.diff(times) > period / 3) + 1
    firsts = firsts[:: 1 + _SPAN * len(firsts) // len(times)] if len(firsts) else np.array([0])
    if len(firsts) > 1:
        period = np.ptp(times[firsts]) / np.ptp(firsts)
    even = np.arange(len(times)) * period
    return even + np.interp(np.arange(len(times)), firsts, times[firsts] - even[firsts])


def _unix_unit(first: float, period: float) -> float | None:
    """The one that makes the clock a date of these decades."""
    dated = (unit for unit in SECONDS.values() if 1e9 < first * unit < 2.5e9)
    return next((unit for unit in dated if 1e-5 < period * unit <= 600), None)


def _unit(period: float, wanted: float | None, what: str) -> float:
    """The one that makes the rate one near the model's."""
    for unit in SECONDS.values():
        ratio = 1 / (period * unit) / (wanted or USUAL_RATE)
        slowest = SLOWEST if unit == 1 or not wanted else SLOWEST_GUESS
        if (slowest <= ratio <= FASTEST and period != 1) or math.isclose(ratio, 1):
            return unit
    if wanted is None:
        return math.nan
    as_count = "" if period % 1 else ", or call it 'index' if it only counts"
    raise Refused(
        f"{what} rises by {shown(period)} for each sample, and its unit is ambiguous for a model "
        f"of {wanted:g} Hz: put s, ms, us, ns or days in its name, as in 'time (ms)'{as_count}."
    )


def common_rate(named: list[tuple[str, float]]) -> float:
    """The rate of recordings, by their names, for a model that has none."""
    rates = [rate for _, rate in named]
    if max(rates) > (1 + 2 * SAME_RATE) * min(rates):
        listed = ", ".join(f"{name!r} at {shown(rate)} Hz" for name, rate in named)
        raise Refused(
            f"The recordings have different rates ({listed}): give the model's with ",
            Setting("sample_rate"),
            ", and they are resampled to it.",
        )
    rate = float(np.median(rates))
    return round(rate) if abs(round(rate) / rate - 1) < SAME_RATE / 5 else float(f"{rate:.4g}")
