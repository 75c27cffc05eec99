"""What a model that is being converted learns from recordings: its signal, and windows of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltalab.errors import Refused
from deltalab.model.metadata import SOUND, Metadata
from deltalab.model.window import stretches_of, windows_of
from deltalab.recordings.clock import common_rate
from deltalab.recordings.names import signals_of
from deltalab.recordings.reader import Columns, Recording, recording_of
from deltalab.recordings.sheet import Sheet

ENOUGH = 1000  # windows to calibrate on, unless it takes more to hold every sample
MOST = 4000  # windows to compare on


def alike(
    sheets: Sequence[Sheet],
    frame: int,
    said: Metadata,
    columns: Columns,
    labels: str | int | None,
    framed: bool,
) -> tuple[list[Recording], Metadata]:
    """Recordings in one order of channels, one set of units and one rate, and what those are.

    What the model does not say, the first recording that does say it decides.
    """

    def opened() -> list[Recording]:
        return [recording_of(sheet, frame, said, columns, labels, framed) for sheet in sheets]

    named = next((sheet for sheet in sheets if sheet.has_names), None)
    if named and not said.channels:
        chosen = recording_of(named, frame, said, columns, labels, framed).channels
        names = tuple(map(signals_of(named.names).__getitem__, chosen))
        if all(names) and len({*names}) == len(names):
            units = tuple(map(named.unit, chosen))
            said = replace(said, channels=names, units=units if any(units) else ())
    if sheets[0].is_sound and framed:
        said = replace(said, units=(SOUND,))
    found = opened()
    rates = [(r.sheet.name, r.clock.rate / r.rows_per_sample) for r in found if r.clock.rate]
    if rates and not said.sample_rate:
        said = replace(said, sample_rate=common_rate(rates))
        found = opened()
    return found, said


class Windows(NamedTuple):
    seen: np.ndarray  # to calibrate on: every sample is in one, since an event may be rare
    unseen: np.ndarray  # to compare on: they lie between those
    labels: np.ndarray | None  # of the middle samples of the unseen
    overlap: float  # how many of the unseen a sample is in


def windows_in(recordings: list[Recording], window: int) -> Windows:
    """None spans a gap."""
    signals = [(each.values(), each.labels()) for each in recordings]
    long = [each for each in signals if len(each[0]) >= window] or signals[:1]
    parts = [
        (values[part], labels, part.start)
        for values, labels in long
        for part in stretches_of(values, window)
    ]
    count = sum(len(values) - window + 1 for values, _, _ in parts)
    hop = max(2, min(window, -(-count // ENOUGH)))
    apart = hop * -(-count // (hop * MOST))
    seen, unseen, truth = [], [], []
    for values, labels, start in parts:
        every = windows_of(np.asarray(values), window, 1)
        seen += [every[:-1:hop], every[-1:]]
        unseen.append(every[hop // 2 : -1 : apart])
        if labels is not None:
            truth.append(labels[start + hop // 2 + window // 2 :: apart][: len(unseen[-1])])
    if not sum(map(len, unseen)):
        raise Refused("The recording holds hardly more than a window, too little to calibrate on.")
    labels = np.concatenate(truth) if truth else None
    return Windows(np.concatenate(seen), np.concatenate(unseen), labels, window / apart)
