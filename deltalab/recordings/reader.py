"""The three steps together: a file is opened, given its meaning, and quantised."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from deltalab.errors import Refused, Setting
from deltalab.formats.unpacking import Source
from deltalab.model.ends import SOUND, Quantisation
from deltalab.model.graph import Model
from deltalab.model.window import stretches_of
from deltalab.recordings.files import open_sheet
from deltalab.recordings.meaning import Names, Stated, recording_of
from deltalab.recordings.quantising import to_bytes
from deltalab.recordings.recording import Recording


def take(source: Source, model: Model, stated: Stated) -> tuple[Recording, np.ndarray, str]:
    """A file by path or as bytes: its meaning, its signal, and a line on what was taken."""
    sheet = open_sheet(source)
    metadata = model.metadata.at_rate(stated.sample_rate)
    if sheet.is_sound and model.origin.framed:
        metadata = replace(metadata, units=(SOUND,))
    recording = recording_of(sheet, model.window, model.frame_size, metadata, stated)
    values = recording.values()
    # Sound runs from -1 to 1, except for a model whose own range is that of 16-bit samples.
    if sheet.is_sound and model.input.scale >= 1 and not model.input.gains:
        values = values * 2**15
    if stated.quantised:
        model = replace(model, input=Quantisation(1, 0))
        if not np.isin(sheet.numbers(recording.channels), range(-128, 128)).all():
            raise Refused(
                "Quantised values are whole numbers from -128 to 127: leave out "
                f"{Setting('quantised', True)} for real units, or take 128 off uint8 values."
            )
    signal, clipped = to_bytes(values, model, stated.allow_clipping or stated.quantised)
    stretches_of(signal, model.window)  # one must hold a window
    return recording, signal, f"{recording}; {clipped:.1%} clipped."


def read_recording(
    path: Source,
    model: Model,
    columns: Names = None,
    quantised: bool = False,
    sample_rate: float | None = None,
    allow_clipping: bool = False,
    units: Names = None,
    recording_rate: float | None = None,
) -> np.ndarray:
    """A recording as int8 [samples, channels], in the model's order, units and rate.

    The options are those of `Stated`. The array remembers any gaps.
    """
    stated = Stated(columns, quantised, sample_rate, allow_clipping, units, recording_rate)
    recording, signal, line = take(path, model, stated)
    if any(recording.changes()):
        warnings.warn(line, stacklevel=2)
    return signal


def read_labels(path: Source, model: Model, column: str | int, **options: Any) -> np.ndarray:
    """The text in `column` for each sample that read_recording gives with the same options."""
    options.update(allow_clipping=True, labels=column)
    return np.asarray(take(path, model, Stated(**options))[0].labels())
