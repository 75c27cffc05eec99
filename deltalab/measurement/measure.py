"""Cycles, RAM and flash of a plan's C, from the emulator."""

from dataclasses import dataclass, field, replace

import numpy as np

from deltalab.codegen.layers import step_name
from deltalab.cores import Target
from deltalab.cores.devices import Device
from deltalab.cores.flash import Misses
from deltalab.emulate.meter import Line, Meter, Work
from deltalab.engines.compiled import Emulated, generated_code
from deltalab.errors import Refused, Setting
from deltalab.model.graph import Model
from deltalab.plan.cost import SCHEDULE
from deltalab.plan.plan import Plan
from deltalab.plan.search import make_plan
from deltalab.verify.self_test import code_of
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
    # What a verdict needs to know of the model and the plan.
    frame_size: int = 0
    output_size: int = 0
    sample_rate: float | None = None
    code: str = field(default="", repr=False)  # a digest of the C
    device: Device | None = field(default=None, repr=False)

    @property
    def per_mac(self) -> float | None:
        return self.cycles / self.macs if self.macs else None

    @property
    def decision(self) -> Work:
        return Work(self.cycles, self.stalls, self.misses)

    @property
    def device_cycles(self) -> float | None:
        """The estimate for its device, with stalls and wait states, if the core has a table."""
        part = self.device
        return self.decision.on(part.flash()) if part and part.is_metered else None

    @property
    def ram_bytes(self) -> int:
        return self.static_ram_bytes + self.stack_bytes

    def pessimistic_cycles(self, wait_states: int | None) -> float:
        """With flash behind every branch and load. `decision.on` is the better estimate."""
        return self.cycles + self.stalls + (wait_states or 0) * self.flash_reads


def from_json(fields: dict) -> Measurement:
    slowest = fields["slowest"]
    parts: dict = {
        "hot_loop": [Line(*line) for line in fields["hot_loop"]],
        "misses": Misses(**fields["misses"]),
        "slowest": Work(**slowest | {"misses": Misses(**slowest["misses"])}),
    }
    return Measurement(**fields | parts)


@generated_code()
def measure_plan(plan: Plan, core: str | Target, compiler: str = "clang") -> Measurement:
    """The pushes that fill the first window are not timed."""
    emulated, window, gap = Emulated(plan, core, compiler), plan.model.window, gap_of(plan)
    decisions = min(8, 1 + _TIMED_MACS // max(1, plan.macs_per_decision, 20 * plan.stride))
    signal = varied_signal(plan.model, window + decisions * (plan.stride - gap))
    emulated.start()
    emulated.skip(1)
    emulated.push(signal[:window])
    owners = {step_name(plan, run): plan.model.layers[run.layer].name for run in plan.runs}
    meter = Meter(emulated.machine, owners | {"model_push": SCHEDULE})
    for frames in np.split(signal[window:], decisions):
        if gap:  # these pushes only count, so one is timed for all
            meter.add(emulated.traced_push(frames[0]), times=gap)
        if gap > 1:
            emulated.push(frames[:1], gap - 1)
        for frame in frames:
            meter.add(emulated.traced_push(frame))
    found = read_out(meter, plan.source, plan.stride, plan.macs_per_decision, decisions)
    if plan.ram_budget and found.ram_bytes > plan.ram_budget:
        roomier = make_plan(
            plan.source, plan.stride, found.ram_bytes, device=plan.device, target=plan.target
        )
        measure_plan(roomier, core, compiler)  # if that is over too, its own refusal has the advice
        raise Refused(
            "This compiler takes more stack than the planner allows for, so the plan is over its "
            f"budget. One that holds is {Setting('ram_budget', found.ram_bytes)}."
        )
    return replace(found, code=code_of(emulated.files))


def read_out(meter: Meter, model: Model, stride: int, macs: int, decisions: int) -> Measurement:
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
        frame_size=model.frame_size,
        output_size=model.output_size,
        sample_rate=model.metadata.sample_rate,
    )
