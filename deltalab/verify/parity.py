"""Bit parity: every engine against the reference, with the first difference located."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np

from deltalab.assets import DATA
from deltalab.cores import Target, target_of
from deltalab.engines.compiled import Emulated
from deltalab.engines.decisions import Decisions
from deltalab.engines.faults import FAULTS, NEEDS
from deltalab.engines.stream import Stream
from deltalab.engines.tflm import Crashed, Unavailable, run_tflm
from deltalab.errors import Refused
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.model.window import run_layers, windows_of, work_of
from deltalab.plan.carry import run_over_stream
from deltalab.plan.equivalents import TWIN
from deltalab.plan.plan import Plan
from deltalab.verify.signals import gap_of, samples_needed, varied_signal

WORK = 4 * 10**8  # beyond this, the test signal's decisions are thinned out
FEWEST = 16


@dataclass(frozen=True, order=True)
class Mismatch:
    decision: int
    layer: str
    column: int
    expected: int
    got: int

    def __str__(self) -> str:
        return (
            f"first differs in decision {self.decision}, layer {self.layer}, column {self.column}: "
            f"{self.got} instead of {self.expected}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Parity:
    against: str
    decisions: np.ndarray  # the numbers of those compared
    possible: int  # decisions in the signal
    outputs: dict[str, np.ndarray]  # for each engine, a row for each decision compared
    mismatches: dict[str, Mismatch | None]  # for each engine but the reference
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not any(self.mismatches.values())

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        count = len(self.decisions)
        chosen = ", spread over the signal" * (count < self.possible)
        compared = f"{count:,} decision{'s' * (count != 1)}{chosen}, against {self.against}"
        found = [f"{engine} {mismatch}" for engine, mismatch in self.mismatches.items() if mismatch]
        verdict = f"Parity: every byte of {compared}." if self.ok else f"NO PARITY on {compared}:"
        return "\n".join([verdict, *found, *self.warnings])


def check_parity(
    plan: Plan,
    signal: np.ndarray | None = None,
    core: str | Target | Literal["planned"] | None = "planned",
    compiler: str = "clang",
    fault: str | None = None,
    quick: bool = False,
) -> Parity:
    """Compare the NumPy window, the NumPy stream and the C on `core` (None leaves that out).

    Every decision of an int8 `signal` is compared. `fault` plants one of FAULTS in the stream.
    `quick` leaves out the NumPy stream, which is slow, and only helps to locate a difference.
    """
    quick = quick and not fault
    model, gap = plan.source, gap_of(plan) if quick and signal is None else 0
    if fault is not None and fault not in FAULTS:
        raise Refused(f"There is no fault {fault!r}: choose from {', '.join(FAULTS)}.")
    most = max(FEWEST, WORK // work_of(model)) if signal is None else len(signal)
    if signal is None:
        signal = varied_signal(model, samples_needed(model, plan.stride - gap))
    model.check_signal(signal)
    windows = windows_of(signal, model.window, plan.stride - gap)
    chosen = _spread(len(windows), most)
    only, carried = set(chosen.tolist()), model.carries_state
    target = None if core is None else plan.target if core == "planned" else target_of(core)
    with ThreadPoolExecutor() as pool:
        oracle = None if carried else pool.submit(run_tflm, model, windows[chosen])
        emulated = target and pool.submit(
            lambda: Emulated(plan, target, compiler).run(signal, only, gap)
        )
        if carried:
            tensors = [tensor[chosen] for tensor in run_over_stream(model, signal, plan.stride)]
        else:
            tensors = run_layers(model, windows[chosen])
        results = {"NumPy window": decisions_of(model, tensors)}
        stream = (FAULTS[fault] if fault else Stream)(plan)
        stream.watch = watcher = _Watcher(stream, tensors, chosen)
        if not quick:
            results["NumPy delta"] = stream.run(signal, only)
        if target and emulated:
            results[f"emulated {target.name}"] = emulated.result()
    reference, warnings = "NumPy window", []
    against = "the model run over the whole stream in NumPy"
    try:
        if oracle:
            results = {"tflite-micro": oracle.result(), **results}
            reference = against = "tflite-micro"
    except Unavailable as why:
        against = "the NumPy window" + " (tflite-micro crashed)" * isinstance(why, Crashed)
        warnings.append(f"tflite-micro could not judge: {why}.")
    mismatches = {
        engine: _first_difference(model, chosen, results[reference], result)
        for engine, result in results.items()
        if engine != reference
    }
    if watcher.first:
        mismatches["NumPy delta"] = watcher.first
    if oracle and reference != "tflite-micro" and (recorded := _recorded(model)):
        inputs, expected = recorded
        got = decisions_of(model, run_layers(model, inputs))
        mismatches["NumPy window"] = _first_difference(model, np.arange(len(inputs)), expected, got)
        against += f", and {len(inputs)} recorded outputs of tflite-micro"
    outputs = {engine: result.outputs for engine, result in results.items()}
    if fault and not any(mismatches.values()):
        warnings.insert(
            0,
            f"The planted fault does not apply to {model.name} at stride {plan.stride} on this "
            f"signal, and changed no byte. It needs {NEEDS[fault]}.",
        )
    warnings += _unchanging(results["NumPy window"])
    return Parity(against, chosen, len(windows), outputs, mismatches, tuple(warnings))


def _spread(count: int, most: int) -> np.ndarray:
    """The first decisions, which cover every phase and the start, and others up to the last."""
    if count <= most:
        return np.arange(count)
    return np.append(np.arange(most // 2), np.linspace(most // 2, count - 1, most // 2, dtype=int))


def decisions_of(model: Model, tensors: list[np.ndarray]) -> Decisions:
    ends = [tensors[at] for at in (-1, model.logits) if at is not None]
    return Decisions(*(tensor.reshape(len(tensor), -1) for tensor in ends))


def _recorded(model: Model) -> tuple[np.ndarray, Decisions] | None:
    with np.load(DATA / "tflm_outputs.npz") as saved:
        keys = [f"{model.digest}_{part}" for part in ("windows", "outputs", "logits")]
        if keys[0] not in saved or saved[keys[0]].shape[1] != model.window:
            return None
        return saved[keys[0]], Decisions(saved[keys[1]], saved[keys[2]])


def _first_difference(
    model: Model, chosen: np.ndarray, reference: Decisions, result: Decisions
) -> Mismatch | None:
    if len(result.outputs) != len(chosen):
        return Mismatch(0, "the count of decisions", 0, len(chosen), len(result.outputs))
    found = []
    pairs = (model.logits, reference.logits, result.logits), (-1, reference.outputs, result.outputs)
    for index, expected, got in pairs:
        if index is None or expected is None or got is None:
            continue
        layer, skipped = model.layers[index], expected.shape[1] - got.shape[1]
        for row, at in np.argwhere(expected[:, skipped:] != got)[:1].tolist():
            values = int(expected[row, skipped + at]), int(got[row, at])
            column = (skipped + at) // layer.features
            found.append(Mismatch(int(chosen[row]), layer.name, column, *values))
    return min(found, key=lambda mismatch: mismatch.decision, default=None)


def _unchanging(decisions: Decisions) -> list[str]:
    parts = {"output": decisions.outputs, "tensor before the softmax": decisions.logits}
    return [
        f"The {what} never changed on this signal, so it proves little: try a more varied one."
        for what, rows in parts.items()
        if rows is not None and (rows == rows[0]).all()
    ]


class _Watcher:
    """Holds each column that a stream computes against the next window that is compared."""

    def __init__(self, stream: Stream, tensors: list[np.ndarray], chosen: np.ndarray) -> None:
        self.stream, self.chosen, plan = stream, chosen, stream.plan
        self.tensors = {x.name: t for x, t in zip(plan.source.layers, tensors, strict=True)}
        self.periods = plan.warmup + chosen * (plan.stride // plan.period)
        self.geometry = geometry_of(plan.model)
        self.first: Mismatch | None = None

    def __call__(self, layer: int, columns: np.ndarray, values: np.ndarray) -> None:
        stream, geometry = self.stream, self.geometry[layer]
        name = stream.layers[layer].name.removesuffix(TWIN)
        row = int(np.searchsorted(self.periods, stream.period))
        if self.first or row == len(self.periods) or name not in self.tensors:
            return
        if values.shape[-1] != self.tensors[name].shape[-1]:  # dead channels were left out
            return
        if samples_ahead := (self.periods[row] - stream.period) * stream.plan.period:
            moved, off_grid = divmod(samples_ahead, geometry.spacing)
            lasts = (columns < geometry.shared.stop) & (columns - moved >= geometry.shared.start)
            lasts &= off_grid == 0
            columns, values = columns[lasts] - moved, values[lasts]
        expected = self.tensors[name][row, columns]
        for at, feature in np.argwhere(expected != values)[:1].tolist():
            pair = int(expected[at, feature]), int(values[at, feature])
            self.first = Mismatch(int(self.chosen[row]), name, int(columns[at]), *pair)
