"""Measures the rows of docs/performance.md again, and rewrites them and the README's.

Models that do not ship are looked for under $MODELS, and passed over without it. With $CMSIS, which
holds Include and a libcmsis-nn.a in a folder for each core, their CMSIS-NN figures are new too.
"""

import os
import re
from pathlib import Path

import deltalab as dl
from deltalab.answer.page import cell
from deltalab.measurement.case import Case

ROOT = Path(__file__).parents[1]
PERFORMANCE, README = ROOT / "docs" / "performance.md", ROOT / "README.md"
ROW = re.compile(r"^\| `(\w+)` \| (\d+) \|([^|]*)\| *([\d,]*) *\|.*$", re.MULTILINE)
HEADLINE = re.compile(r"^(\| `(\w+)` \|[^|]*[a-z ]\| (\d+) \|).*$", re.MULTILINE)


def model_of(name, options):
    if name in dl.SHIPPED:
        model = dl.shipped(name)
    elif folder := os.environ.get("MODELS"):
        frame_size = int(options.get("frame-size", 0)) or None
        model = dl.load(next(Path(folder).rglob(f"{name}.tflite")), frame_size=frame_size)
    else:
        return None
    return dl.carry_state(model) if "carry-state" in options else model


def cmsis_cycles(model, core, earlier):
    found, folder = dl.recorded_cmsis(model, core), os.environ.get("CMSIS")
    if earlier and folder and not found:
        found = dl.measure_cmsis(model, f"{folder}/{core}/libcmsis-nn.a", f"{folder}/Include", core)
        assert found.parity
    return found.measurement.cycles if found else float(earlier.replace(",", "") or 0)


def measured(row):
    name, stride, said, earlier = row.groups()
    options = dict(re.findall(r"--([\w-]+) ?([\w+]*)", said))
    if not (model := model_of(name, options)):
        return row[0]
    core, compiler = options.get("core", "M4"), options.get("compiler", "clang")
    case = Case(model, int(stride), options.get("ram-budget"), compiler=compiler, core=core)
    m, window = case.measurement, case.per_window.measurement.cycles
    cmsis = cmsis_cycles(model, core, earlier) or None
    gains = cmsis and cmsis / m.cycles, window / m.cycles
    figures = cmsis, window, m.cycles, *gains, m.ram_bytes, m.flash_bytes
    return f"| `{name}` | {stride} |{said}| {' | '.join(map(cell, figures))} |"


def with_headlines(readme, performance):
    rows = {}
    for row in reversed(list(ROW.finditer(performance))):  # the first of a model and a stride
        cmsis, _, cycles, *gains, ram, _ = row[0].split("|")[4:-1]
        rows[row[1], row[2]] = "|".join([cmsis, cycles, *gains, ram, ""])
    return HEADLINE.sub(lambda found: found[1] + rows[found[2], found[3]], readme)


if __name__ == "__main__":
    performance = ROW.sub(measured, PERFORMANCE.read_text(encoding="utf-8"))
    PERFORMANCE.write_text(performance, encoding="utf-8")
    README.write_text(
        with_headlines(README.read_text(encoding="utf-8"), performance), encoding="utf-8"
    )
