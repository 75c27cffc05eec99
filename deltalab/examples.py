"""The models and the recording that come with deltalab."""

import functools
from pathlib import Path

import numpy as np

from deltalab.assets import DATA
from deltalab.errors import Refused
from deltalab.lower.importer import load
from deltalab.model.graph import Model
from deltalab.recordings.reader import recording_of
from deltalab.recordings.sheet import array_sheet

SHIPPED = ("watch_valid", "watch_same", "watch_pooled", "watch_tcn", "watch_gru")
WORKOUT = DATA / "workout.csv"


def path_of(name: str) -> Path:
    return DATA / "models" / f"{name}.tflite"


@functools.cache
def shipped(name: str = SHIPPED[0]) -> Model:
    """One of the SHIPPED models, which tell seven shoulder exercises apart."""
    if name not in SHIPPED:
        raise Refused(f"No model {name!r} is shipped: choose from {', '.join(SHIPPED)}.")
    return load(path_of(name), time_axis=1)


def workout(model: Model | None = None) -> np.ndarray:
    """The shipped recording as input bytes: an unseen subject does each exercise in turn."""
    return _for(model, np.loadtxt(WORKOUT, delimiter=",", skiprows=1, usecols=range(6)))[0]


def circuit(model: Model | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Input bytes, and each sample's exercise: 42 spliced excerpts from the unseen subjects."""
    with np.load(DATA / "circuit.npz") as saved:
        signal, rows = _for(model, saved["hundredths"] / 100)
        return signal, np.array(shipped().metadata.classes)[saved["labels"][rows]]


def _for(model: Model | None, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The watch's values as a model's signal, and the row behind each sample."""
    model, watch = model or shipped(), shipped().metadata
    sheet = array_sheet(
        "watch", [*watch.channels], lambda: values, rate=watch.sample_rate, units=watch.units
    )
    recording = recording_of(sheet, model.frame_size, model.metadata)
    # A model that says nothing of its signal, such as one with random weights, takes it as it is.
    return recording.signal(model, False, not model.metadata.channels), np.concatenate(
        recording.rows()
    )
