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
ROW = re.compile(r"^\| `(\w+)` \| (\d+) \|([^|]*)\|(.*)$", re.MULTILINE)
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


def cmsis_cycles(model, core, part, earlier):
    """Emulated, and on the part. A row that has no figure for CMSIS-NN gets none."""
    baseline = dl.recorded_cmsis(model, core)
    folder = os.environ.get("CMSIS")
    if earlier[0] and not baseline and folder and Path(folder, core).is_dir():
        baseline = dl.measure_cmsis(
            model, f"{folder}/{core}/libcmsis-nn.a", f"{folder}/Include", core
        )
        assert baseline.parity
    if not baseline:
        return earlier[:2]
    return baseline.measurement.cycles, round(baseline.measurement.decision.on(part.flash()))


def measured(row):
    name, stride, option_text, cells = row.groups()
    options = dict(re.findall(r"--([\w-]+) ?([\w+-]*)", option_text))
    if not (model := model_of(name, options)):
        return row[0]
    case = Case(
        model,
        int(stride),
        options.get("ram-budget"),
        options.get("device"),
        compiler=options.get("compiler", "clang"),
        core=options.get("core"),
    )
    ours, window = case.verdict, case.per_window
    m = ours.measurement
    earlier = [float(text.replace(",", "").strip() or 0) or None for text in cells.split("|")]
    cmsis, cmsis_on_part = cmsis_cycles(model, m.core, ours.device, earlier)
    if "device" in options:
        cycles = round(ours.estimated_cycles)
        gains = cmsis and cmsis_on_part / cycles, window.estimated_cycles / cycles
        figures = cmsis, cmsis_on_part, m.cycles, cycles, *gains, m.ram_bytes
    else:
        gains = cmsis and cmsis / m.cycles, window.measurement.cycles / m.cycles
        figures = cmsis, window.measurement.cycles, m.cycles, *gains, m.ram_bytes, m.flash_bytes
    return f"| `{name}` | {stride} |{option_text}| {' | '.join(map(cell, figures))} |"


def with_headlines(readme, performance):
    """Each repeats the first row for a device with that model and stride."""
    rows = [row for row in ROW.finditer(performance) if "--device" in row[3]]
    cells = {(row[1], row[2]): row[4] for row in reversed(rows)}
    return HEADLINE.sub(lambda headline: headline[1] + cells[headline[2], headline[3]], readme)


if __name__ == "__main__":
    performance = ROW.sub(measured, PERFORMANCE.read_text(encoding="utf-8"))
    PERFORMANCE.write_text(performance, encoding="utf-8")
    README.write_text(
        with_headlines(README.read_text(encoding="utf-8"), performance), encoding="utf-8"
    )
