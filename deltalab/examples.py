"""The models and the recording that come with deltalab."""

import contextlib
import functools
import warnings
from pathlib import Path

import numpy as np

from deltalab.assets import DATA
from deltalab.errors import Refused
from deltalab.lower.importer import load
from deltalab.model.graph import Model
from deltalab.recordings.meaning import Stated, recording_of
from deltalab.recordings.quantising import quantise
from deltalab.recordings.sheet import Sheet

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
    values = np.loadtxt(WORKOUT, delimiter=",", skiprows=1, usecols=range(6))
    return _for(model or shipped(), values, np.zeros(len(values)))[0]


def circuit(model: Model | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Input bytes, and each sample's exercise: 42 spliced excerpts from the unseen subjects."""
    with np.load(DATA / "circuit.npz") as saved:
        signal, classes = _for(model or shipped(), saved["hundredths"] / 100, saved["labels"])
    return signal, np.array(shipped().metadata.classes)[classes.astype(int)]


def _for(model: Model, values: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The watch's values as a model's signal, with the class of each sample."""
    watch = shipped().metadata
    names = [*watch.channels, "class"]
    sheet = Sheet("watch", np.c_[values, classes], names, watch.units, watch.sample_rate)
    with contextlib.suppress(Refused):
        recording = recording_of(
            sheet, model.window, model.frame_size, model.metadata, Stated(labels="class")
        )
        # A model that says nothing of its signal, as with random weights, takes it as it is.
        signal = quantise(recording.values(), model, not model.metadata.channels)
        return signal, np.asarray(recording.labels())
    warnings.warn(
        f"{model.name} takes another signal than the watch's, whose bytes only stand in for it: "
        "they serve for parity and cycles, and decisions mean nothing. Use dl.read_recording.",
        stacklevel=4,
    )
    rows = np.arange(max(len(values), 4 * model.window))
    stand_in = quantise(values, shipped()).take(rows, 0, mode="wrap")
    return stand_in.take(range(model.frame_size), 1, mode="wrap"), classes.take(rows, mode="wrap")
