"""What a model that is being converted learns from recordings: its signal, and windows of it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deltalab.model.metadata import SOUND, Metadata
from deltalab.model.window import stretches_of
from deltalab.recordings.clock import common_rate
from deltalab.recordings.names import unit_in
from deltalab.recordings.reader import Columns, Recording, recording_of
from deltalab.recordings.sheet import Sheet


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
        names = tuple(unit_in(named.names[at])[0] for at in chosen)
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


def unbroken(recordings: list[Recording], window: int) -> list[np.ndarray]:
    """The real values of each stretch between gaps that holds a window."""
    signals = [each.values() for each in recordings]
    long = [signal for signal in signals if len(signal) >= window] or [max(signals, key=len)]
    return [np.asarray(signal[part]) for signal in long for part in stretches_of(signal, window)]
