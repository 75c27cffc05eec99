"""Records tflite-micro's outputs for the shipped models, for platforms that lack it.

    python data/record.py
"""

import numpy as np

from deltalab.assets import DATA
from deltalab.engines.tflm import run_tflm
from deltalab.inputs.recording import read_recording
from deltalab.inputs.shipped import SHIPPED, WORKOUT, WORKOUT_COLUMNS, shipped
from deltalab.model.window import windows_of

arrays = {}
for model in map(shipped, SHIPPED):
    windows = windows_of(read_recording(WORKOUT, model, WORKOUT_COLUMNS), model.window, 160)
    decisions = run_tflm(model, windows)
    for part, array in ({"windows": windows} | vars(decisions)).items():
        arrays[f"{model.digest}_{part}"] = array
np.savez_compressed(DATA / "tflm_outputs.npz", **arrays)
