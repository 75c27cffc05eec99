"""Bit parity: every engine against the reference, with the first difference located."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np

from deltalab.assets import DATA
from deltalab.cores import Target, target_of
from deltalab.engines.compiled import Emulated, Witness
from deltalab.engines.stream import Stream
from deltalab.engines.tflm import Crashed, Unavailable, run_tflm
from deltalab.model.graph import Model
from deltalab.model.window import Decisions, ends_of, run_layers, windows_of, work_of
from deltalab.plan.carry import run_over_stream
from deltalab.plan.plan import Action, Plan
from deltalab.verify.differences import Mismatch, Watcher, difference, first_difference
from deltalab.verify.signals import gap_of, samples_needed, trial_signals

WORK = 4 * 10**8  # beyond this, the test signal's decisions are thinned out
FEWEST = 16  # decisions, however large the model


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
        faults = [
            f"{engine} {mismatch}" for engine, mismatch in self.mismatches.items() if mismatch
        ]
        verdict = f"Parity: every byte of {compared}." if self.ok else f"NO PARITY on {compared}:"
        return "\n".join([verdict, *faults, *self.warnings])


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
    model = plan.source
    gap = gap_of(plan) if quick and signal is None else 0
    target = None if core is None else plan.target if core == "planned" else target_of(core)
    step = plan.stride - gap
    most = max(FEWEST, WORK // work_of(model))
    signals = trial_signals(model, samples_needed(model, step))
    if signal is not None:
        model.check_signal(signal)
        signals = iter([signal])
    first = next(signals)
    possible = len(windows_of(first, model.window, step))
    chosen = _spread(possible, most if signal is None else possible)

    def compared(signal: np.ndarray) -> Parity:
        return _compare(plan, signal, chosen, gap, target, compiler, quick)

    parity = compared(first)
    if parity.ok and not _changes(parity.outputs["NumPy window"]):
        few = chosen[:: len(chosen) // 8 + 1]
        for other in signals:
            if _changes(_reference(model, other, step, few)[-1]):
                return compared(other)
    return parity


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
    model = plan.source
    step = plan.stride - gap
    only = set(chosen.tolist())
    windows = windows_of(signal, model.window, step)

    def emulate(target: Target, witness: Witness | None = None) -> Decisions:
        emulated = Emulated(plan, target, compiler)
        emulated.witness = witness or emulated.witness
        return emulated.run(signal, only, gap)

    with ThreadPoolExecutor() as pool:
        oracle = None if model.carries_state else pool.submit(run_tflm, model, windows[chosen])
        emulating = target and pool.submit(emulate, target)
        tensors = _reference(model, signal, step, chosen)
        named = {layer.name: tensor for layer, tensor in zip(model.layers, tensors, strict=True)}
        results = {"NumPy window": ends_of(model, tensors)}
        watcher = None
        if not quick:
            stream = Stream(plan)
            stream.watch = watcher = Watcher(stream, named, chosen)
            results["NumPy delta"] = stream.run(signal, only)
        if target and emulating:
            results[f"emulated {target.name}"] = emulating.result()
    reference = "NumPy window"
    warnings = []
    crashed = False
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
        engine: first_difference(model, chosen, results[reference], result)
        for engine, result in results.items()
        if engine != reference
    }
    if watcher and watcher.first:
        mismatches["NumPy delta"] = watcher.first
    if oracle and reference != "tflite-micro" and (recorded := _recorded(model)):
        inputs, expected = recorded
        got = ends_of(model, run_layers(model, inputs))
        mismatches["NumPy window"] = first_difference(model, np.arange(len(inputs)), expected, got)
        against += f", and {len(inputs)} recorded outputs of tflite-micro"
    if not any(_changes(tensors[index]) for index in (-1, model.logits or -1)):
        if target and (witness := _changing_witness(plan, named)):
            name = plan.model.layers[witness.layer].name
            column = emulate(target, witness).logits
            where = difference(chosen, name, named[name][:, witness.column], column, witness.column)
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
            places = starts[:, None] + np.arange(layer.features)
            tensor = tensors.get(layer.name, np.zeros((1, 1, 0)))
            is_whole = tensor.shape[2] == layer.features  # no channel is left out
            if is_whole and not written[places[-1]].any() and _changes(tensor[:, run.end - 1]):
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
