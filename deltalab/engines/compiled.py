"""The generated C as an engine: on an emulated core, or on this computer."""

import contextlib
import ctypes
import functools
import struct
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from deltalab.codegen.source import generate
from deltalab.cores import Target, target_of
from deltalab.emulate import toolchain
from deltalab.emulate.machine import Fault, Machine
from deltalab.emulate.tracer import Trace
from deltalab.errors import Bug
from deltalab.model.graph import Model
from deltalab.model.pinned import check_pinned
from deltalab.model.window import Decisions, stretches_of, work_of
from deltalab.plan.plan import Plan

AT_ONCE = 256  # samples in one call of the emulator
_JOB = struct.Struct("<5I")  # push_frames.S: the three arguments, the pushes left, and their step


def runaway_limit(model: Model) -> int:
    """More instructions than any call for one window can need."""
    return 10**7 + 200 * work_of(model)


class Witness(NamedTuple):
    """An inner column that is still in the state after a decision."""

    layer: int
    column: int

    @classmethod
    def logits(cls, plan: Plan) -> "Witness | None":
        layer = plan.model.logits
        return None if layer is None else cls(layer, plan.model.layers[layer].columns - 1)

    def offset(self, plan: Plan, pushed: int) -> int:
        return int(plan.starts(self.layer, (pushed - 1) // plan.period, np.array(self.column)))


@contextlib.contextmanager
def generated_code() -> Iterator[None]:
    """C that deltalab wrote must compile and run, whatever the model."""
    try:
        yield
    except (Fault, toolchain.BadSource) as error:
        raise Bug(f"The generated C failed. {error}") from error


@functools.lru_cache(maxsize=8)
def _build(files: tuple[tuple[str, str], ...], target: Target, compiler: str) -> bytes:
    return toolchain.cross_compile(dict(files), target, compiler)


@functools.lru_cache(maxsize=16)
def _turn(files: tuple[tuple[str, str], ...]) -> threading.Lock:
    """A report checks and measures one plan side by side, and the second waits for the build."""
    return threading.Lock()


class Emulated:
    """A plan's C in Unicorn. The frames and the output lie at odd addresses, as they may."""

    @generated_code()
    def __init__(
        self, plan: Plan, core: str | Target = "M4", compiler: str = "clang", strict: bool = False
    ) -> None:
        self.plan = plan
        self.files = generate(plan)
        target = target_of(core)
        with _turn(files := tuple(self.files.items())):
            elf = _build(files, target, compiler)
        self.machine = machine = Machine(elf, target, strict)
        self.state = machine.symbols["model_instance"]
        self._job = machine.allocate(bytes(_JOB.size))
        self.frame = machine.allocate(bytes(AT_ONCE * plan.model.frame_size + 8)) + 1
        self.output = machine.allocate(bytes(plan.model.output_size + 8)) + 1
        self.limit = runaway_limit(plan.model)
        self.witness = Witness.logits(plan)

    @generated_code()
    def start(self) -> None:
        self.machine.call("model_init", self.state)
        self._pushed = 0
        self._outputs: list[bytes] = []
        self._logits: list[bytes] = []

    def skip(self, decisions: int) -> None:
        """The next so many are not made, and their samples only feed the rings."""
        wait = self.state + self.plan.offsets["wait"]
        (periods,) = struct.unpack("<I", self.machine.read(wait, 4))
        periods += decisions * self.plan.stride // self.plan.period
        self.machine.write(wait, struct.pack("<I", periods))

    @generated_code()
    def push(self, frames: np.ndarray, times: int = 1) -> None:
        """Push [samples, frame size], or a single sample `times` times."""
        machine = self.machine
        step = self.plan.model.frame_size if times == 1 else 0
        for first in range(0, len(frames), AT_ONCE):
            part = frames[first : first + AT_ONCE]
            left = len(part) * times
            end = self._pushed + left
            limit = self.limit * len(part) + 100 * times
            machine.write(self.frame, part.tobytes())
            machine.write(self._job, _JOB.pack(*self._arguments, left, step))
            while self._pushed < end:
                decided = machine.call("push_frames", self._job, limit=limit)
                self._pushed = end - _JOB.unpack(machine.read(self._job, _JOB.size))[3]
                if decided:
                    self._keep_decision()

    @property
    def _arguments(self) -> tuple[int, int, int]:
        return self.state, self.frame, self.output

    def _keep_decision(self) -> None:
        model = self.plan.model
        self._outputs.append(self.machine.read(self.output, model.output_size))
        if self.witness:
            column = self.state + self.witness.offset(self.plan, self._pushed)
            self._logits.append(
                self.machine.read(column, model.layers[self.witness.layer].features)
            )

    @generated_code()
    def traced_push(self, frame: np.ndarray) -> Trace:
        self.machine.write(self.frame, frame.tobytes())
        return self.machine.trace("model_push", *self._arguments, limit=self.limit)

    def run(self, signal: np.ndarray, only: Iterable[int] | None = None, gap: int = 0) -> Decisions:
        """Start, and push a signal up to its last decision. `only` names the decisions to make.

        After each window come `gap` further samples, which the signal leaves out.
        """
        window = self.plan.model.window
        step = self.plan.stride - gap
        done = 0  # samples
        last = -1
        self.start()
        for decision in range((len(signal) - window) // step + 1) if only is None else sorted(only):
            self.skip(decision - last - 1)
            end = window + decision * step
            for first in range(done, end, window if gap else end):
                if gap and first:
                    self.push(~signal[first : first + 1], gap)
                self.push(signal[first : first + window if gap else end])
            done = end
            last = decision
        return Decisions(_rows(self._outputs), _rows(self._logits) if self._logits else None)


def _rows(rows: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(rows), np.int8).reshape(len(rows), -1 if rows else 0)


def run(plan: Plan, signal: np.ndarray, allow_clipping: bool = False) -> np.ndarray:
    """A row of output bytes for each decision, from the portable C compiled for this computer."""
    blocks = [rows for _, rows in run_in_blocks(plan, signal)]
    if not allow_clipping:
        check_pinned(plan.model, blocks)
    return np.concatenate(blocks)


def run_in_blocks(plan: Plan, signal: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of `run`, some at a time, after the first sample of each one's window."""
    plan.model.check_signal(signal)
    for part in stretches_of(signal, plan.model.window):  # the stream starts again after a gap
        first = part.start
        for rows in _streamed(plan, np.ascontiguousarray(signal[part])):
            yield first + plan.stride * np.arange(len(rows)), rows
            first += plan.stride * len(rows)


@functools.lru_cache(maxsize=4)
@generated_code()
def _host_library(plan: Plan) -> ctypes.CDLL:
    return toolchain.host_library(generate(plan))


def _streamed(plan: Plan, signal: np.ndarray) -> Iterator[np.ndarray]:
    size = plan.model.output_size
    block = np.zeros((2**16 // size + 1, size), np.int8)
    state = np.zeros(plan.state_bytes // 4, np.int32)
    library = _host_library(plan)
    push = library.model_push
    push.argtypes = [ctypes.c_void_p] * 3
    push.restype = ctypes.c_bool
    state_address, frames, outputs = (array.ctypes.data for array in (state, signal, block))
    library.model_init(ctypes.c_void_p(state_address))
    rows = 0
    for frame in range(frames, frames + signal.size, plan.model.frame_size):
        rows += push(state_address, frame, outputs + rows * size)
        if rows == len(block):
            yield block.copy()
            rows = 0
    if rows:
        yield block[:rows]
