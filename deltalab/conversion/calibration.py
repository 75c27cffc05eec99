"""Recordings as windows to calibrate on, and what they tell of the new model's signal."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deltalab.errors import Refused, Setting
from deltalab.model.ends import SOUND, Metadata
from deltalab.model.window import stretches_of, windows_of
from deltalab.recordings.clock import SAME_RATE
from deltalab.recordings.meaning import Stated, recording_of
from deltalab.recordings.names import signals_of
from deltalab.recordings.recording import Recording
from deltalab.recordings.sheet import Sheet
from deltalab.typed import listed

ENOUGH = 1000  # windows to calibrate on, unless it takes more to hold every sample
MOST = 4000  # windows to compare on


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
    rates = {
        recording: recording.clock.rate * len(recording.channels) / recording.frame_size
        for recording in recordings
        if recording.clock.rate
    }
    paces = rates or {other: other.clock.period for other in recordings if other.clock.period}
    if paces and max(paces.values()) > (1 + 2 * SAME_RATE) * min(paces.values()):
        form = "{!r} at {:.4g} Hz" if rates else "{!r} in steps of {:.4g}"
        which = listed([form.format(other.sheet.name, pace) for other, pace in paces.items()])
        raise Refused(
            f"The recordings have different rates ({which}): give the model's with ",
            Setting("sample_rate"),
            ", and they are resampled to it.",
        )
    if not rates:
        return None
    rate = float(np.median([*rates.values()]))
    is_whole = abs(round(rate) / rate - 1) < SAME_RATE / 5  # but for its clock's jitter
    return round(rate) if is_whole else float(f"{rate:.4g}")


def about_signal(metadata: Metadata) -> list[str | Setting]:
    """The rate and the units that the new model has, or how to give them."""
    rate: list[str | Setting] = [
        "The new model has no rate, since no clock with a unit gives one: give ",
        Setting("sample_rate"),
    ]
    if metadata.sample_rate:
        rate = [f"The new model's rate is {metadata.sample_rate:g} Hz"]
    if metadata.units and all(metadata.units):
        return [*rate, f". Its units are {listed(metadata.units)}."]
    some = listed([unit or "none" for unit in metadata.units])
    units = f"Its units are {some}" if some else "It has no units, so no log's can be checked"
    return [*rate, f". {units}: give ", Setting("units"), "."]


def windows_in(
    recordings: list[Recording], window: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, float]:
    """Windows to calibrate on, others to compare on, their labels, and how many hold a sample.

    The first hold every sample, since an event may be rare. None spans a gap.
    """
    signals = [(recording.values(), recording.labels()) for recording in recordings]
    long = [signal for signal in signals if len(signal[0]) >= window] or signals[:1]
    parts = [
        (values[part], labels, part.start)
        for values, labels in long
        for part in stretches_of(values, window)
    ]
    count = sum(len(values) - window + 1 for values, _, _ in parts)
    hop = max(2, min(window, -(-count // ENOUGH)))
    apart = hop * -(-count // (hop * MOST))
    seen = []
    unseen = []
    truth = []
    for values, labels, start in parts:
        every = windows_of(np.clip(values, -1e20, 1e20, dtype=float).astype(np.float32), window, 1)
        seen += [every[:-1:hop], every[-1:]]
        unseen.append(every[hop // 2 : -1 : apart])
        if labels is not None:
            truth.append(labels[start + hop // 2 + window // 2 :: apart][: len(unseen[-1])])
    if not sum(map(len, unseen)):
        raise Refused("The recording holds hardly more than a window, too little to calibrate on.")
    labels = np.concatenate(truth) if truth else None
    return np.concatenate(seen), np.concatenate(unseen), labels, window / apart
