"""Records, for the shipped models, what is not on every machine.

python data/record.py tflm
python data/record.py cmsis LIBRARY INCLUDE CORE COMMIT "FLAGS THAT BUILT THE LIBRARY"
"""

import json
import sys
from dataclasses import asdict

import numpy as np

import deltalab as dl
from deltalab.assets import DATA
from deltalab.emulate import toolchain
from deltalab.engines.tflm import run_tflm
from deltalab.model.window import windows_of


def tflm() -> None:
    arrays = {}
    for model in map(dl.shipped, dl.SHIPPED):
        windows = windows_of(dl.workout(model), model.window, 160)
        for part, array in ({"windows": windows} | vars(run_tflm(model, windows))).items():
            arrays[f"{model.digest}_{part}"] = array
    np.savez_compressed(DATA / "tflm_outputs.npz", **arrays)


def cmsis(library: str, include: str, core: str, commit: str, flags: str) -> None:
    path = DATA / "cmsis.json"
    records = [r for r in json.loads(path.read_text()) if r["measurement"]["core"] != core]
    for model in map(dl.shipped, dl.SHIPPED):
        if any(layer.op.recurrent_state for layer in model.layers):
            continue  # the baseline has no recurrences
        found = dl.measure_cmsis(model, library, include, core)
        assert found.parity and found.parity_against == "tflite-micro"
        about = {"model": model.name, "sha256": model.digest, "commit": commit, "flags": flags}
        figures = asdict(found.measurement) | {"hot_loop": []}  # that would be the library's code
        records.append(about | {"compiler": toolchain.version("gcc"), "measurement": figures})
    path.write_text("[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n")


if __name__ == "__main__":
    {"tflm": tflm, "cmsis": cmsis}[sys.argv[1]](*sys.argv[2:])
