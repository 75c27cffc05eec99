"""The generated C as an engine: on an emulated core, or on this computer."""

import ctypes
import functools
import threading
from collections.abc import Container, Iterator

import numpy as np

from deltalab.codegen.source import generate
from deltalab.cores import Target, target_of
from deltalab.emulate import toolchain
from deltalab.emulate.machine import Machine
from deltalab.emulate.tracer import Trace
from deltalab.engines.decisions import Decisions
from deltalab.model.graph import Model
from deltalab.model.window import work_of
from deltalab.plan.plan import Plan


def runaway_limit(model: Model) -> int:
    """More instructions than any call for one window can need."""
    return 10**7 + 200 * work_of(model)


def logits_offset(plan: Plan, pushed: int) -> int:
    """Where in the state the last column of logits is, after a push that decides."""
    layer = plan.model.logits
    assert layer is not None
    last = np.array(plan.model.layers[layer].columns - 1)
    return int(plan.starts(layer, (pushed - 1) // plan.period, last))


@functools.lru_cache(maxsize=4)
def _build(plan: Plan, target: Target, compiler: str) -> bytes:
    return toolchain.cross_compile(generate(plan), target, compiler)


@functools.lru_cache(maxsize=16)
def _turn(plan: Plan) -> threading.Lock:
    """A report checks and measures one plan side by side, and the second waits for the build."""
    return threading.Lock()


class Emulated:
    """A plan's C in Unicorn. The frame and the output lie at odd addresses, as they may."""

    def __init__(
        self, plan: Plan, core: str | Target = "M4", compiler: str = "clang", strict: bool = False
    ) -> None:
        self.plan, target = plan, target_of(core)
        with _turn(plan):
            elf = _build(plan, target, compiler)
        self.machine = Machine(elf, target, strict)
        self.state = self.machine.symbols["model_instance"]
        self.frame = self.machine.allocate(bytes(plan.model.frame_size + 1)) + 1
        self.output = self.machine.allocate(bytes(plan.model.output_size + 1)) + 1
        self.limit = runaway_limit(plan.model)

    @property
    def arguments(self) -> tuple[int, int, int]:
        return self.state, self.frame, self.output

    def start(self) -> None:
        self.machine.call("model_init", self.state)

    def push(self, frame: np.ndarray, times: int = 1) -> bool:
        """Push a frame `times` times, or until that gives a decision."""
        self.machine.write(self.frame, frame.tobytes())
        limit = self.limit + 100 * times
        return bool(self.machine.call("push_repeatedly", *self.arguments, times, limit=limit))

    def traced_push(self, frame: np.ndarray) -> Trace:
        self.machine.write(self.frame, frame.tobytes())
        return self.machine.trace("model_push", *self.arguments, limit=self.limit)

    def run(
        self, signal: np.ndarray, only: Container[int] | None = None, gap: int = 0
    ) -> Decisions:
        """Start, and push a whole signal. `only` names the decisions to make, as in Stream.

        After each window come `gap` further samples, which the signal leaves out.
        """
        plan, machine, model = self.plan, self.machine, self.plan.model
        wait, outputs, logits = self.state + plan.offset_of("wait"), [], []
        self.start()
        count = 0
        for frame in signal:
            if gap and count % plan.stride == model.window:
                count += gap
                if self.push(~frame, gap):
                    outputs.append(machine.read(self.output, model.output_size))
            count += 1
            decision = max(0, -((model.window - count) // plan.stride))
            if only is not None and decision not in only and not any(machine.read(wait, 4)):
                machine.write(wait, (plan.stride // plan.period).to_bytes(4, "little"))
            if not self.push(frame):
                continue
            outputs.append(machine.read(self.output, model.output_size))
            if model.logits is not None:
                at = self.state + logits_offset(plan, count)
                logits.append(machine.read(at, model.layers[model.logits].features))
        return Decisions(_rows(outputs), _rows(logits) if logits else None)


def _rows(rows: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(rows), np.int8).reshape(len(rows), -1 if rows else 0)


def run(plan: Plan, signal: np.ndarray) -> np.ndarray:
    """A row of output bytes for each decision, from the portable C compiled for this computer."""
    return np.concatenate(list(run_in_blocks(plan, signal)))


def run_in_blocks(plan: Plan, signal: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of `run`, some at a time."""
    plan.model.check_signal(signal)
    model, signal = plan.model, np.ascontiguousarray(signal)
    block = np.zeros((2**16 // model.output_size + 1, model.output_size), np.int8)
    state = np.zeros(plan.state_bytes // 4, np.int32)
    library = toolchain.host_library(generate(plan))
    push, at, output = library.model_push, state.ctypes.data, block.ctypes.data
    push.argtypes, push.restype = [ctypes.c_void_p] * 3, ctypes.c_bool
    library.model_init(ctypes.c_void_p(at))
    rows, room, size = 0, *block.shape
    for frame in range(signal.ctypes.data, signal.ctypes.data + signal.size, model.frame_size):
        rows += push(at, frame, output + rows * size)
        if rows == room:
            yield block.copy()
            rows = 0
    if rows:
        yield block[:rows]
