"""The models and the recording that come with deltalab."""

import functools
import json

import numpy as np

from deltalab.assets import DATA
from deltalab.errors import Refused
from deltalab.inputs.importer import load
from deltalab.inputs.recording import read_recording
from deltalab.model.graph import Model

SHIPPED = ("watch_valid", "watch_same", "watch_pooled", "watch_tcn")
WORKOUT = DATA / "workout.csv"
WORKOUT_RATE = 50  # Hz


@functools.cache
def shipped(name: str = SHIPPED[0]) -> Model:
    """One of the SHIPPED models, which tell seven shoulder exercises apart."""
    if name not in SHIPPED:
        raise Refused(f"No model {name!r} is shipped: choose from {', '.join(SHIPPED)}.")
    return load(DATA / "models" / f"{name}.tflite")


def exercises() -> list[str]:
    """The names of the shipped models' classes."""
    return json.loads((DATA / "models" / "about.json").read_text())["classes"]


def workout(model: Model | None = None) -> np.ndarray:
    """The shipped recording as input bytes: an unseen subject does each exercise in turn."""
    return read_recording(WORKOUT, model or shipped())
