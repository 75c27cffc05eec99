"""Whether a report's plan is worth using, against the best way to run each window alone."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from deltalab.answer.report import Report
from deltalab.cores.devices import Device
from deltalab.errors import Refused
from deltalab.measurement.cmsis import recorded_cmsis
from deltalab.measurement.jobs import in_parallel
from deltalab.measurement.measure import Measurement, measure
from deltalab.measurement.verdict import Verdict, judge
from deltalab.model.graph import Model
from deltalab.plan.plan import Variant

WORTHWHILE = 1.2  # times faster; below it the rings are not worth their RAM


class PerWindow(NamedTuple):
    name: str
    model: Model
    measurement: Measurement


def per_window(
    model: Model, stride: int, ram_budget: int | None, device: Device, compiler: str = "clang"
) -> PerWindow | None:
    """The faster on the device of deltalab's own build and, where it is recorded, CMSIS-NN.

    It may keep weights in what a budget leaves, as the stream does, but need not fit in it.
    """
    if model.carries_state:
        return None
    build = Variant.TUNED_WINDOW, device.target, compiler
    try:
        own = measure(model, stride, ram_budget, *build)
    except Refused:
        own = measure(model, stride, None, *build)
    ways = [PerWindow("deltalab's own tuned kernels, emulated", model, own)]
    if cmsis := recorded_cmsis(model, device.core):
        recorded = replace(cmsis.measurement, stride=stride)
        ways.append(PerWindow("CMSIS-NN, recorded", model, recorded))
    return min(ways, key=lambda way: way.measurement.decision.on(device.flash()))


def start_per_window(*arguments: Any) -> Future[PerWindow | None]:
    """So that it runs beside the report."""
    pool = ThreadPoolExecutor(1)
    started = pool.submit(per_window, *arguments)
    pool.shutdown(wait=False)
    return started


@dataclass(frozen=True, eq=False)
class Answer:
    report: Report
    baseline: PerWindow | None  # a carried state has none

    @property
    def per_window(self) -> Verdict | None:
        own = self.report.verdict
        return judge(self.baseline.measurement, own.device, own.given) if self.baseline else None

    def cycles(self, measurement: Measurement) -> float:
        """As estimated for the report's device."""
        own = self.report.verdict
        return judge(measurement, own.device, own.given).estimated_cycles

    @property
    def speedup(self) -> float | None:
        """Estimate against estimate, since no board has timed the per-window run."""
        other = self.per_window
        return other.estimated_cycles / self.report.verdict.estimated_cycles if other else None

    @property
    def gains(self) -> bool:
        return self.speedup is None or self.speedup >= WORTHWHILE

    @property
    def yes(self) -> bool:
        return self.report.parity.ok and self.gains and not self.report.verdict.obstacles

    def measure_at(self, stride: int, ram_budget: int | None) -> Measurement | None:
        """None if nothing fits."""
        plan, compiler = self.report.plan, self.report.toolchain
        try:
            return measure(plan.source, stride, ram_budget, core=plan.target, compiler=compiler)
        except Refused:
            return None

    def by_stride(self) -> dict[int, float]:
        """The speedup at some strides up to the window, where a plan fits the same budget."""
        plan, verdict = self.report.plan, self.report.verdict
        window, baseline = plan.model.window, self.baseline
        factor = 2 if window <= 256 else 4
        strides = [plan.stride]
        for stride in (window, *(factor**n for n in range(17) if factor**n < window)):
            if all(not 0.75 < stride / other < 1.3 for other in strides):  # room for its label
                strides = sorted([*strides, stride])

        def speedup(stride: int) -> float | None:
            settings = verdict.ram_budget, verdict.device, self.report.toolchain
            own = self.measure_at(stride, verdict.ram_budget)
            other = own and baseline and per_window(baseline.model, stride, *settings)
            return self.cycles(other.measurement) / self.cycles(own) if own and other else None

        found = dict(zip(strides, in_parallel(speedup, strides), strict=True))
        return {stride: ratio for stride, ratio in found.items() if ratio}
