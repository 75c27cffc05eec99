"""Wall-clock times of the workbench itself. See `make benchmark`. Arguments are further models."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import deltalab as dl
from deltalab.answer.page import Table
from deltalab.examples import resized
from deltalab.plan.search import MAX_STRIDE
from deltalab.plots import explore

SWEEP = "import deltalab as dl; dl.sweep(dl.shipped(), range(1, 129))"
CURVES = "import deltalab.plots.speed, deltalab as dl; dl.show.speed.curves(dl.shipped())"
# Run through a fresh parent, so that the peak memory is this command's and not an earlier one's.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak >> (20 if sys.platform == "darwin" else 10))"""


def timed(*arguments):
    start, command = time.perf_counter(), [sys.executable, "-c", PEAK, sys.executable, *arguments]
    megabytes = int(subprocess.check_output(list(map(str, command))))
    return time.perf_counter() - start, megabytes


def redraw(panel, control, values):
    seconds = []
    for value in [*values, *values]:
        start, panel.controls[control].value = time.perf_counter(), value
        seconds.append(time.perf_counter() - start)
    return max(seconds[len(values) :]), None


def first_visit():
    """The slowest move of the speedup panel's slider to a stride that is not cached."""
    panel, seconds = explore.speedup(), []
    for name in dl.SHIPPED:
        panel.controls["model"].value = name
        for stride in (5, 25, 127):
            start, panel.controls["stride"].value = time.perf_counter(), stride
            seconds.append(time.perf_counter() - start)
    return max(seconds), None


def main(folder):
    os.environ["DELTALAB_CACHE"] = str(folder / "cache")
    dl.run(dl.make_plan(dl.shipped(), 2), dl.workout())  # these two warm the compiler's own cache
    dl.check_parity(dl.make_plan(dl.shipped(), 200))
    rows = [("report, default model", *timed("-m", "deltalab", "report", "watch_valid"))]
    os.environ["DELTALAB_CACHE"] = str(folder / "empty")
    rows += [(f"128 strides, {state}", *timed("-c", SWEEP)) for state in ("cold", "cached")]
    os.environ["DELTALAB_CACHE"] = str(folder / "curves")
    rows.append(("stride curves, cold", *timed("-c", CURVES)))
    longest = timed("-m", "deltalab", "report", "watch_valid", "--stride", MAX_STRIDE)
    rows.append((f"report, stride of {MAX_STRIDE:,}", *longest))
    for path in sys.argv[1:]:
        report = timed("-m", "deltalab", "report", path, "--stride", 2)
        rows.append((f"report, {Path(path).stem} at stride 2", *report))
    for window in (128, 1280, 12_800):
        resized("watch_valid", window).save(folder / "model.tflite")
        os.environ["DELTALAB_CACHE"] = str(folder / str(window))
        report = timed("-m", "deltalab", "report", folder / "model.tflite")
        rows.append((f"report, window of {window:,}", *report))
    values = dl.shipped().input.scale * (dl.workout() - float(dl.shipped().input.zero_point))
    for samples in (10**5, 10**6):
        np.savetxt(folder / "long.csv", np.resize(values, (samples, 6)), "%.4f", ",")
        run = timed("-m", "deltalab", "run", "watch_valid", folder / "long.csv")
        rows.append((f"run, {samples:,} samples", *run))
    with contextlib.redirect_stdout(io.StringIO()):
        rows.append(("first visit to a stride", *first_visit()))
        for name, panel, control, values in [
            ("rings", explore.rings(dl.shipped(), dl.workout()[:300]), "sample", [5, 250]),
            ("speedup", explore.speedup(), "stride", [3, 90]),
            ("energy", explore.energy(dl.shipped()), "stride", [1, 64]),
            ("budget", explore.budget(), "budget", [4, 30]),
        ]:
            rows.append((f"redraw, {name}", *redraw(panel, control, values)))
    print(Table(("job", "seconds", "peak MB"), rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
