"""Recordings as windows to calibrate on, and what they tell of the new model's signal."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltalab.errors import Refused, Setting
from deltalab.model.ends import SAME_RATE, SOUND, Metadata
from deltalab.model.window import stretches_of, windows_of
from deltalab.recordings.meaning import Stated, recording_of
from deltalab.recordings.names import signals_of
from deltalab.recordings.recording import Recording
from deltalab.recordings.sheet import Sheet
from deltalab.typed import listed

ENOUGH = 1000  # windows to calibrate on, unless it takes more to hold every sample
MOST = 4000  # windows to compare on
SOME = 200  # windows that are enough to choose by
JITTER = SAME_RATE / 5  # a clock this near to a whole rate has that rate
LARGEST = 1e20  # so that float32 holds a sample, and a layer's sums


class Windows(NamedTuple):
    seen: np.ndarray  # to calibrate on: they hold every sample, since an event may be rare
    unseen: np.ndarray  # between those, to compare on
    labels: np.ndarray | None  # of the unseen ones
    overlap: float  # how many of them hold one sample
    signals: list[tuple[str, np.ndarray, np.ndarray | None]]  # a recording's name, values, labels


def some_of(windows: np.ndarray) -> np.ndarray:
    return windows[:: -(-len(windows) // SOME)]


def alike(
    sheets: Sequence[Sheet],
    shape: tuple[int, int],
    metadata: Metadata,
    stated: Stated,
    framed: bool,
) -> tuple[list[Recording], Metadata]:
    """Recordings in one order of channels, one set of units and one rate, and what those are.

    `shape` is a window's. What the model does not say, the first recording to state it decides.
    """
    if framed and sheets[0].is_sound:
        metadata = replace(metadata, units=(SOUND,))
    clocked = []
    for sheet in sorted(sheets, key=lambda sheet: not sheet.has_names):
        clocked.append(recording := recording_of(sheet, *shape, metadata, stated))
        names = tuple(signals_of(sheet.names)[column] for column in recording.channels)
        if sheet.has_names and not metadata.channels and len({*names} - {""}) == len(names):
            metadata = replace(metadata, channels=names)
        if any(recording.units) and not metadata.units:
            metadata = replace(metadata, units=tuple(recording.units))
    metadata = replace(metadata, sample_rate=metadata.sample_rate or _common_rate(clocked))
    return [recording_of(sheet, *shape, metadata, stated) for sheet in sheets], metadata


def _common_rate(recordings: list[Recording]) -> float | None:
    """In frames a second. Clocks without a unit give none, but must still run alike."""
    rates = [(x.clock.rate or 0) * len(x.channels) / x.frame_size for x in recordings]
    paces = rates if any(rates) else [x.clock.period for x in recordings]
    known = [pace for pace in paces if pace] or [0]
    if max(known) > (1 + 2 * SAME_RATE) * min(known):
        form = "{!r} at {:.4g} Hz" if any(rates) else "{!r} in steps of {:.4g}"
        pairs = zip(recordings, paces, strict=True)
        which = listed([form.format(x.sheet.name, pace) for x, pace in pairs if pace])
        raise Refused(
            f"The recordings have different rates ({which}): give the model's with "
            f"{Setting('sample_rate')}, and they are resampled to it."
        )
    if not any(rates):
        return None
    rate = float(np.median(known))
    return round(rate) if abs(round(rate) / rate - 1) < JITTER else float(f"{rate:.4g}")


def about_signal(metadata: Metadata) -> str:
    """The rate and the units that the new model has, or how to give them."""
    rate = f"The new model has no rate, as no clock gives one: give {Setting('sample_rate')}"
    if metadata.sample_rate:
        rate = f"The new model's rate is {metadata.sample_rate:g} Hz"
    some = listed([unit or "none" for unit in metadata.units])
    units = f"Its units are {some}" if some else "It has no units, so no log's can be checked"
    remedy = "" if some and all(metadata.units) else f": give {Setting('units')}"
    return f"{rate}. {units}{remedy}."


def windows_in(recordings: list[Recording], window: int) -> Windows:
    """None spans a gap."""
    signals = [(x.sheet.name, x.values(), x.labels()) for x in recordings]
    signals = [signal for signal in signals if len(signal[1]) >= window] or signals
    parts = [
        (values[part], labels, part.start)
        for _, values, labels in signals
        for part in stretches_of(values, window)
    ]
    count = sum(len(values) - window + 1 for values, _, _ in parts)
    hop = max(2, min(window, -(-count // ENOUGH)))
    apart = hop * -(-count // (hop * MOST))
    seen = []
    unseen = []
    truth = []
    for values, labels, start in parts:
        windows = windows_of(values.clip(-LARGEST, LARGEST, dtype=float).astype("f4"), window, 1)
        seen += [windows[:-1:hop], windows[-1:]]
        unseen.append(windows[hop // 2 : -1 : apart])
        if labels is not None:
            truth.append(labels[start + hop // 2 + window // 2 :: apart][: len(unseen[-1])])
    if not sum(map(len, unseen)):
        raise Refused("The recording holds hardly more than a window, too little to calibrate on.")
    labels = np.concatenate(truth) if truth else None
    return Windows(np.concatenate(seen), np.concatenate(unseen), labels, window / apart, signals)
