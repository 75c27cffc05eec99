"""Cycles, RAM and flash of a plan's C, from the emulator."""

from dataclasses import asdict, dataclass, field

import numpy as np

from deltalab.codegen.layers import step_name
from deltalab.cores import Target, target_of
from deltalab.cores.flash import Misses
from deltalab.emulate import toolchain
from deltalab.emulate.meter import Line, Meter, Work
from deltalab.engines.compiled import Emulated
from deltalab.errors import Refused
from deltalab.measurement.cache import cached
from deltalab.model.graph import Model
from deltalab.plan.cost import SCHEDULE
from deltalab.plan.plan import Plan, Variant
from deltalab.plan.search import make_plan
from deltalab.verify.signals import gap_of, varied_signal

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
    misses: Misses = field(repr=False)
    slowest: Work = field(repr=False)  # the worst push

    @property
    def decision(self) -> Work:
        return Work(self.cycles, self.stalls, self.misses)

    @property
    def ram_bytes(self) -> int:
        return self.static_ram_bytes + self.stack_bytes

    def pessimistic_cycles(self, wait_states: int) -> float:
        """With flash behind every branch and load. `decision.on` is the better estimate."""
        return self.cycles + self.stalls + wait_states * self.flash_reads


def measure(
    model: Model,
    stride: int = 1,
    ram_budget: int | None = None,
    variant: str = Variant.TUNED_DELTA,
    core: str | Target = "M4",
    compiler: str = "clang",
) -> Measurement:
    """Compile and emulate what make_plan gives for a core. Results are cached on disk."""
    target = target_of(core)

    def compute() -> dict[str, object]:
        plan = make_plan(model, stride, ram_budget, variant, target)
        return asdict(measure_plan(plan, target, compiler, ram_budget))

    request = stride, ram_budget, str(variant), target, toolchain.version(compiler)
    return from_json(cached(model, request, compute))


def from_json(fields: dict) -> Measurement:
    slowest = fields["slowest"]
    parts: dict = {
        "hot_loop": [Line(*line) for line in fields["hot_loop"]],
        "misses": Misses(**fields["misses"]),
        "slowest": Work(**slowest | {"misses": Misses(**slowest["misses"])}),
    }
    return Measurement(**fields | parts)


def measure_plan(
    plan: Plan, core: str | Target, compiler: str = "clang", ram_budget: int | None = None
) -> Measurement:
    """The pushes that fill the first window are not timed."""
    emulated, window, gap = Emulated(plan, core, compiler), plan.model.window, gap_of(plan)
    decisions = min(8, 1 + _TIMED_MACS // max(1, plan.macs_per_decision, 20 * plan.stride))
    signal = varied_signal(plan.model, window + decisions * (plan.stride - gap))
    emulated.run(signal[:window])
    owners = {step_name(plan, run): plan.model.layers[run.layer].name for run in plan.runs}
    meter = Meter(emulated.machine, owners | {"model_push": SCHEDULE})
    for frames in np.split(signal[window:], decisions):
        if gap:  # these pushes only count, so one is timed for all
            meter.add(emulated.traced_push(frames[0]), times=gap)
        if gap > 1:
            emulated.push(frames[:1], gap - 1)
        for frame in frames:
            meter.add(emulated.traced_push(frame))
    found = read_out(meter, plan.stride, plan.macs_per_decision, decisions)
    if ram_budget and (excess := found.ram_bytes - ram_budget) > 0:
        raise Refused(
            f"This compiler takes more stack than the planner allows for, and the plan is {excess} "
            f"B over its budget: give a budget of {ram_budget - excess} B to leave room."
        )
    return found


def read_out(meter: Meter, stride: int, macs: int, decisions: int) -> Measurement:
    tally, machine, slowest = meter.tally(), meter.machine, meter.worst_call()
    return Measurement(
        stride=stride,
        core=machine.core.name,
        macs=macs,
        cycles=tally.cycles / decisions,
        instructions=tally.instructions / decisions,
        stalls=tally.stalls / decisions,
        flash_reads=tally.flash_reads / decisions,
        worst_push=int(slowest.cycles),
        static_ram_bytes=machine.static_ram_bytes,
        stack_bytes=machine.stack_bytes,
        flash_bytes=machine.flash_bytes,
        by_layer={name: cycles / decisions for name, cycles in tally.by_owner.most_common()},
        by_kind={name: cycles / decisions for name, cycles in tally.by_kind.most_common()},
        hot_loop=meter.hot_loop(),
        misses=meter.work(decisions).misses,
        slowest=slowest,
    )
