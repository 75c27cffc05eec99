"""CMSIS-NN on deltalab's meter: measured from the user's library, or recorded earlier."""

import functools
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from deltalab.assets import DATA
from deltalab.codegen.cmsis import Calls
from deltalab.emulate import toolchain
from deltalab.emulate.machine import Machine
from deltalab.emulate.meter import Meter
from deltalab.engines.compiled import runaway_limit
from deltalab.engines.tflm import reference_of
from deltalab.errors import Refused
from deltalab.measurement.measure import Measurement, from_json, read_out
from deltalab.model.graph import Model
from deltalab.model.window import windows_of
from deltalab.verify.signals import varied_signal

WINDOWS = 9


@dataclass(frozen=True)
class Baseline:
    """One window with CMSIS-NN."""

    measurement: Measurement
    parity: bool
    parity_against: str
    origin: str  # "emulated", or "recorded" with the library's commit, compiler and flags


def measure_cmsis(
    model: Model,
    library: str | os.PathLike[str],
    include: str | os.PathLike[str],
    core: str = "M4",
    flags: Sequence[str] = (),
) -> Baseline:
    """Link per-window calls against a built library, with arm-none-eabi-gcc and further `flags`."""
    for path in (Path(library), Path(include, "arm_nnfunctions.h")):
        if not path.is_file():
            raise Refused(f"{str(path)!r} is missing: name CMSIS-NN's .a file and Include folder.")
    extra = [f"-I{Path(include).resolve()}", *flags, str(Path(library).resolve())]
    signal = varied_signal(model, 3 * model.window)
    windows = windows_of(signal, model.window, max(1, model.window // 4))[:WINDOWS]
    expected, against = reference_of(model, windows)
    ends = {len(model.layers) - 1: expected.outputs, model.logits: expected.logits}
    wanted = {layer: rows for layer, rows in ends.items() if layer and rows is not None}
    # The faster of the two layouts counts, since a converter may give either.
    tried = [_run(Calls(model, upright), windows, wanted, core, extra) for upright in (False, True)]
    exact, measurement = min(tried, key=lambda result: (not result[0], result[1].cycles))
    return Baseline(measurement, exact, against, "emulated")


def _run(
    calls: Calls, windows: np.ndarray, wanted: dict[int, np.ndarray], core: str, extra: list[str]
) -> tuple[bool, Measurement]:
    model = calls.model
    machine = Machine(toolchain.cross_compile(calls.files(), core, "gcc", extra), core)
    state = machine.symbols["model_instance"]
    size = machine.call("model_init")
    arguments = state, machine.allocate(bytes(size)), size
    limit = runaway_limit(model)
    exact = True
    for number, window in enumerate(windows):
        machine.write(state + calls.offsets[0], window.tobytes())
        exact &= machine.call("model_push", *arguments, limit=limit) == 0
        for layer, rows in wanted.items():
            written = machine.read(state + calls.offsets[layer], rows[0].size)
            exact &= written == rows[number].tobytes()
    machine.write(state + calls.offsets[0], windows[0].tobytes())
    meter = Meter(machine, {layer.name: layer.name for layer in model.layers})
    meter.add(machine.trace("model_push", *arguments, limit=limit))
    figures = read_out(meter, model, model.window, model.macs, 1)
    return exact, replace(figures, static_ram_bytes=figures.static_ram_bytes + size)


@functools.cache
def _records() -> list[dict]:
    return json.loads((DATA / "cmsis.json").read_text())


def recorded_cmsis(model: Model, core: str = "M4") -> Baseline | None:
    """The figures that ship for this very file, if there are any."""
    for record in _records():
        if (record["sha256"], record["measurement"]["core"]) == (model.digest, core):
            origin = "recorded: commit {commit}, {compiler}, {flags}".format(**record)
            figures = replace(
                from_json(record["measurement"]), sample_rate=model.metadata.sample_rate
            )
            return Baseline(figures, True, "tflite-micro", origin)
    return None
