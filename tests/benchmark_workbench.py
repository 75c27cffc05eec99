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
from notebook_runner import run_notebook, set_controls
from support import like_watch_valid

import deltalab as dl
from deltalab.answer.page import Table
from deltalab.plan.search import MAX_STRIDE

SWEEP = "import deltalab as dl; dl.sweep(dl.shipped(), range(1, 129))"
# Run through a fresh parent, so that the peak memory is this command's and not an earlier one's.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak >> (20 if sys.platform == "darwin" else 10))"""


def timed(*arguments):
    start, command = time.perf_counter(), [sys.executable, "-c", PEAK, sys.executable, *arguments]
    megabytes = int(subprocess.check_output(list(map(str, command))))
    return time.perf_counter() - start, megabytes


def move(panel, **values):
    start = time.perf_counter()
    set_controls(panel, **values)
    return time.perf_counter() - start


def redraw(panel, control, values):
    return max([move(panel, **{control: value}) for value in 2 * values][len(values) :]), None


def speed_panel():
    """A model's curve, and then strides that are not cached: the slowest of each."""
    panel, curves, visits = run_notebook(6, until="speed")["speed"], [], []
    for name in dl.SHIPPED:
        curves.append(move(panel, network=name, stride=8))
        visits += [move(panel, stride=stride) for stride in (12, 28, 124)]
    yield "stride curve, cold", max(curves), None
    yield "first visit to a stride", max(visits), None
    yield "redraw, speed", *redraw(panel, "stride", [12, 28])


def main(folder):
    os.environ["DELTALAB_CACHE"] = str(folder / "cache")
    dl.run(dl.make_plan(dl.shipped(), 2), dl.workout())  # these two warm the compiler's own cache
    dl.check_parity(dl.make_plan(dl.shipped(), 200))
    rows = [("report, default model", *timed("-m", "deltalab", "report", "watch_valid"))]
    os.environ["DELTALAB_CACHE"] = str(folder / "empty")
    rows += [(f"128 strides, {state}", *timed("-c", SWEEP)) for state in ("cold", "cached")]
    longest = timed("-m", "deltalab", "report", "watch_valid", "--stride", MAX_STRIDE)
    rows.append((f"report, stride of {MAX_STRIDE:,}", *longest))
    for path in sys.argv[1:]:
        report = timed("-m", "deltalab", "report", path, "--stride", 2)
        rows.append((f"report, {Path(path).stem} at stride 2", *report))
    for window in (128, 1280, 12_800):
        like_watch_valid(window).save(folder / "model.tflite")
        os.environ["DELTALAB_CACHE"] = str(folder / str(window))
        report = timed("-m", "deltalab", "report", folder / "model.tflite")
        rows.append((f"report, window of {window:,}", *report))
    values = dl.shipped().input.scale * (dl.workout() - float(dl.shipped().input.zero_point))
    for samples in (10**5, 10**6):
        np.savetxt(folder / "long.csv", np.resize(values, (samples, 6)), "%.4f", ",")
        run = timed("-m", "deltalab", "run", "watch_valid", folder / "long.csv")
        rows.append((f"run, {samples:,} samples", *run))
    with contextlib.redirect_stdout(io.StringIO()):
        rows += speed_panel()
        for number, name, control, values in [
            (1, "rings", "sample", [5, 150]),
            (7, "front", "ram_budget", [4096, 20480]),
        ]:
            panel = run_notebook(number, until=name)[name]
            rows.append((f"redraw, {name}", *redraw(panel, control, values)))
    print(Table(("job", "seconds", "peak MB"), rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
