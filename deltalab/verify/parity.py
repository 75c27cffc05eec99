"""Bit parity: every engine against the reference, with the first difference located."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from deltalab.assets import DATA
from deltalab.cores import Target, target_of
from deltalab.engines.compiled import Emulated, Witness
from deltalab.engines.stream import Stream
from deltalab.engines.tflm import Crashed, Unavailable, run_tflm
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.model.window import Decisions, ends_of, run_layers, windows_of, work_of
from deltalab.plan.carry import run_over_stream
from deltalab.plan.equivalents import TWIN
from deltalab.plan.plan import Action, Plan
from deltalab.verify.signals import gap_of, samples_needed, trial_signals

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
    crashed: bool = False  # tflite-micro did, so that NumPy had to stand in

    @property
    def ok(self) -> bool:
        return not any(self.mismatches.values())

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        count = len(self.decisions)
        compared = "1 decision" if count == 1 else f"{count:,} decisions"
        if count < self.possible:
            compared += ", spread over the signal"
        compared += f", against {self.against}"
        found = [f"{engine} {mismatch}" for engine, mismatch in self.mismatches.items() if mismatch]
        verdict = f"Parity: every byte of {compared}." if self.ok else f"NO PARITY on {compared}:"
        return "\n".join([verdict, *found, *self.warnings])


def check_parity(
    plan: Plan,
    signal: np.ndarray | None = None,
    core: str | Target | Literal["planned"] | None = "planned",
    compiler: str = "clang",
    *,
    quick: bool = False,
) -> Parity:
    """Compare the NumPy window, the NumPy stream and the C on `core` (None leaves that out).

    Every decision of an int8 `signal` is compared. Without one, a test signal is found that moves
    the outputs. `quick` leaves out the NumPy stream, which is slow, and only locates a difference.
    """
    model, gap = plan.source, gap_of(plan) if quick and signal is None else 0
    target = None if core is None else plan.target if core == "planned" else target_of(core)
    step, most = plan.stride - gap, max(FEWEST, WORK // work_of(model))
    if signal is not None:
        model.check_signal(signal)
    signals = (
        trial_signals(model, samples_needed(model, step)) if signal is None else iter([signal])
    )
    first = next(signals)
    possible = len(windows_of(first, model.window, step))
    chosen = _spread(possible, most if signal is None else possible)

    def compared(signal: np.ndarray) -> Parity:
        return _compare(plan, signal, chosen, gap, target, compiler, quick)

    found = compared(first)
    if found.ok and not _changes(found.outputs["NumPy window"]):
        few = chosen[:: len(chosen) // 8 + 1]
        for other in signals:
            if _changes(_reference(model, other, step, few)[-1]):
                return compared(other)
    return found


def _reference(model: Model, signal: np.ndarray, step: int, chosen: np.ndarray) -> list[np.ndarray]:
    if model.carries_state:
        return [tensor[chosen] for tensor in run_over_stream(model, signal, step)]
    return run_layers(model, windows_of(signal, model.window, step)[chosen])


def _compare(
    plan: Plan,
    signal: np.ndarray,
    chosen: np.ndarray,
    gap: int,
    target: Target | None,
    compiler: str,
    quick: bool,
) -> Parity:
    model, step, only = plan.source, plan.stride - gap, set(chosen.tolist())
    windows = windows_of(signal, model.window, step)

    def emulate(target: Target, witness: Witness | None = None) -> Decisions:
        emulated = Emulated(plan, target, compiler)
        emulated.witness = witness or emulated.witness
        return emulated.run(signal, only, gap)

    with ThreadPoolExecutor() as pool:
        oracle = None if model.carries_state else pool.submit(run_tflm, model, windows[chosen])
        emulating = target and pool.submit(emulate, target)
        tensors = _reference(model, signal, step, chosen)
        results, watcher = {"NumPy window": ends_of(model, tensors)}, None
        if not quick:
            stream = Stream(plan)
            stream.watch = watcher = _Watcher(stream, tensors, chosen)
            results["NumPy delta"] = stream.run(signal, only)
        if target and emulating:
            results[f"emulated {target.name}"] = emulating.result()
    reference, warnings, crashed = "NumPy window", [], False
    against = "the model run over the whole stream in NumPy"
    try:
        if oracle:
            results = {"tflite-micro": oracle.result(), **results}
            reference = against = "tflite-micro"
    except Unavailable as why:
        crashed = isinstance(why, Crashed)
        against = "the NumPy window (tflite-micro crashed)" if crashed else "the NumPy window"
        warnings.append(f"tflite-micro could not judge: {why}.")
    mismatches = {
        engine: _first_difference(model, chosen, results[reference], result)
        for engine, result in results.items()
        if engine != reference
    }
    if watcher and watcher.first:
        mismatches["NumPy delta"] = watcher.first
    if oracle and reference != "tflite-micro" and (recorded := _recorded(model)):
        inputs, expected = recorded
        got = ends_of(model, run_layers(model, inputs))
        mismatches["NumPy window"] = _first_difference(model, np.arange(len(inputs)), expected, got)
        against += f", and {len(inputs)} recorded outputs of tflite-micro"
    if not any(_changes(tensors[at]) for at in (-1, model.logits or -1)):
        named = {layer.name: tensor for layer, tensor in zip(model.layers, tensors, strict=True)}
        if target and (witness := _changing_witness(plan, named)):
            name = plan.model.layers[witness.layer].name
            wanted, column = named[name][:, witness.column], emulate(target, witness).logits
            where = _difference(chosen, name, wanted, column, witness.column)
            mismatches[f"emulated {target.name}, {name}"] = where
            warnings.append(f"The output never changed, so {name} was held against NumPy too.")
        else:
            warnings.append("The output never changed, so it proves little: try another signal.")
    outputs = {engine: result.outputs for engine, result in results.items()}
    return Parity(against, chosen, len(windows), outputs, mismatches, tuple(warnings), crashed)


def _changes(rows: np.ndarray) -> bool:
    return bool((rows != rows[0]).any())


def _changing_witness(plan: Plan, tensors: dict[str, np.ndarray]) -> Witness | None:
    """The last column that a decision computes, that changes, and that nothing overwrites."""
    written = np.zeros(plan.state_bytes, bool)
    for run in reversed(plan.runs):
        layer = plan.model.layers[run.layer]
        if run.action is Action.COMPUTE:
            starts = plan.starts(run.layer, 0, np.arange(run.first, run.end))
            places, own = starts[:, None] + np.arange(layer.features), tensors.get(layer.name)
            whole = own is not None and own.shape[2] == layer.features  # no channel is left out
            if whole and not written[places[-1]].any() and _changes(own[:, run.end - 1]):  # type: ignore[index]
                return Witness(run.layer, run.end - 1)
            written[places] = True
    return None


def _spread(count: int, most: int) -> np.ndarray:
    """The first decisions, which cover every phase and the start, and others up to the last."""
    if count <= most:
        return np.arange(count)
    return np.append(np.arange(most // 2), np.linspace(most // 2, count - 1, most // 2, dtype=int))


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
        layer = model.layers[index]
        columns = got.shape[1] // layer.features  # the C gives the last of the logits only
        ends = expected[:, -got.shape[1] :], got
        found.append(_difference(chosen, layer.name, *ends, layer.columns - columns, columns))
    return min(filter(None, found), key=lambda mismatch: mismatch.decision, default=None)


def _difference(
    chosen: np.ndarray, layer: str, expected: np.ndarray, got: Any, first: int, columns: int = 1
) -> Mismatch | None:
    """Each row holds so many columns of a layer, from the `first` on."""
    for row, at in np.argwhere(expected != got)[:1].tolist():
        column = first + at * columns // expected.shape[1]
        return Mismatch(int(chosen[row]), layer, column, int(expected[row, at]), int(got[row, at]))
    return None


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
        if (wrong := (expected := self.tensors[name][row, columns]) != values).any():
            at, feature = np.argwhere(wrong)[0]
            pair = int(expected[at, feature]), int(values[at, feature])
            self.first = Mismatch(int(self.chosen[row]), name, int(columns[at]), *pair)
