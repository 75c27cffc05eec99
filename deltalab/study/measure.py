"""Cycles, RAM and flash of a plan's C, from the emulator."""

from dataclasses import asdict, dataclass, replace

from deltalab.codegen.layers import step_name
from deltalab.emulate import toolchain
from deltalab.emulate.machine import Machine
from deltalab.emulate.meter import Line, Meter
from deltalab.engines.compiled import Emulated
from deltalab.errors import Refused
from deltalab.model.graph import Model
from deltalab.plan.cost import SCHEDULE
from deltalab.plan.plan import Plan
from deltalab.plan.search import make_plan
from deltalab.study.cache import cached
from deltalab.study.signals import varied_signal

_TIMED_MACS = 100_000  # short decisions are averaged, since softmax's time depends on the data


@dataclass(frozen=True)
class Measurement:
    """Emulated figures. Counts are steady-state means for one decision, with all of its pushes."""

    stride: int
    core: str
    macs: int
    cycles: float
    instructions: float
    stalls: float
    flash_reads: float
    worst_push: int  # cycles
    static_ram_bytes: int  # state and scratch
    stack_bytes: int
    flash_bytes: int
    by_layer: dict[str, float]
    by_kind: dict[str, float]
    hot_loop: list[Line]

    @property
    def ram_bytes(self) -> int:
        return self.static_ram_bytes + self.stack_bytes

    def pessimistic_cycles(self, wait_states: int) -> float:
        """An estimate with the further stalls, and with flash behind every branch and load."""
        return self.cycles + self.stalls + wait_states * self.flash_reads


def measure(
    model: Model,
    stride: int = 1,
    ram_budget: int | None = None,
    variant: str = "tuned delta",
    core: str = "M4",
    compiler: str = "clang",
) -> Measurement:
    """Compile and emulate what make_plan gives. Results are cached on disk."""

    def compute() -> dict[str, object]:
        return asdict(measure_plan(make_plan(model, stride, ram_budget, variant), core, compiler))

    request = "measure", stride, ram_budget, variant, core, toolchain.version(compiler)
    found = from_json(cached(model, request, compute))
    if ram_budget and (excess := found.ram_bytes - ram_budget) > 0:
        raise Refused(
            f"This compiler takes more stack than the planner allows for, and the plan is {excess} "
            f"B over its budget: give a budget of {ram_budget - excess} B to leave room."
        )
    return found


def from_json(fields: dict) -> Measurement:
    return replace(Measurement(**fields), hot_loop=[Line(*line) for line in fields["hot_loop"]])


def measure_plan(plan: Plan, core: str = "M4", compiler: str = "clang") -> Measurement:
    emulated, window = Emulated(plan, core, compiler), plan.model.window
    decisions = min(8, 1 + _TIMED_MACS // max(1, plan.macs_per_decision, 20 * plan.stride))
    signal = varied_signal(plan.model, window + decisions * plan.stride)
    emulated.run(signal[:window])
    owners = {step_name(plan, run): plan.model.layers[run.layer].name for run in plan.runs}
    meter = Meter(emulated.machine, owners | {"model_push": SCHEDULE})
    worst = max(emulated.timed_push(frame, meter) for frame in signal[window:])
    return read_out(emulated.machine, meter, plan.stride, plan.macs_per_decision, decisions, worst)


def read_out(
    machine: Machine, meter: Meter, stride: int, macs: int, decisions: int, worst_push: int
) -> Measurement:
    tally = meter.tally()
    return Measurement(
        stride=stride,
        core=machine.core.name,
        macs=macs,
        cycles=tally.cycles / decisions,
        instructions=tally.instructions / decisions,
        stalls=tally.stalls / decisions,
        flash_reads=tally.flash_reads / decisions,
        worst_push=worst_push,
        static_ram_bytes=machine.static_ram_bytes,
        stack_bytes=machine.stack_bytes,
        flash_bytes=machine.flash_bytes,
        by_layer={name: cycles / decisions for name, cycles in tally.by_owner.most_common()},
        by_kind={name: cycles / decisions for name, cycles in tally.by_kind.most_common()},
        hot_loop=meter.hot_loop(),
    )
