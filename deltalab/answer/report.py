"""Everything about one model at one stride."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass

import numpy as np

from deltalab.answer.remedies import with_remedies
from deltalab.cores.devices import DEFAULT_DEVICE, Device, device_named
from deltalab.emulate import toolchain
from deltalab.measurement.cmsis import Baseline, recorded_cmsis
from deltalab.measurement.energy import Assumptions
from deltalab.measurement.measure import Measurement, measure_plan
from deltalab.measurement.verdict import CAVEAT, Verdict, judge
from deltalab.model.graph import Model
from deltalab.plan.explain import advice, layer_rows
from deltalab.plan.plan import Plan
from deltalab.plan.search import make_plan
from deltalab.verify.board import read_line
from deltalab.verify.parity import Parity, check_parity
from deltalab.verify.signals import samples_needed

LONG_SIGNAL = 2048  # samples; beyond them the NumPy stream would take most of a report's time


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    plan: Plan
    parity: Parity
    measurement: Measurement
    verdict: Verdict
    cmsis: Baseline | None
    compiler: str  # its version
    toolchain: str = "clang"  # or "gcc"

    def __repr__(self) -> str:
        emulated = f"{self.measurement.cycles:,.0f} cycles (emulated)"
        estimate = f"{self.verdict.estimated_cycles:,.0f} on {self.verdict.device.name} (estimated)"
        return f"{self.plan!r}, {emulated}, {estimate}\n{self.parity!r}"

    def as_dict(self) -> dict[str, object]:
        """What `deltalab report --json` prints."""
        plan, parity, m, verdict = self.plan, self.parity, self.measurement, self.verdict
        ranges = ("ms", "load", "worst_push_ms", "microjoules", "battery_days")
        return {
            "model": plan.model.name,
            "window": plan.model.window,
            "stride": plan.stride,
            "parity": parity.ok,
            "parity_against": parity.against,
            "parity_decisions": len(parity.decisions),
            "parity_mismatches": {e: asdict(x) for e, x in parity.mismatches.items() if x},
            "parity_warnings": parity.warnings,
            "figures_are": "emulated",
            "core": m.core,
            "compiler": self.compiler,
            "cycles_per_decision": round(m.cycles),
            "device_cycles_per_decision": round(verdict.estimated_cycles),
            "device_cycles_error": plan.target.error,
            "board": verdict.board and asdict(verdict.board),
            "instructions_per_decision": round(m.instructions),
            "worst_push_cycles": m.worst_push,
            "macs_per_decision": m.macs,
            "macs_per_window": plan.source.macs,
            "ram_bytes": m.ram_bytes,
            "stack_bytes": m.stack_bytes,
            "flash_bytes": m.flash_bytes,
            "cycles_by_layer": m.by_layer,
            "cycles_by_kind": m.by_kind,
            "layers": list(map(asdict, layer_rows(plan))),
            "advice": advice(plan),
            "cmsis_nn": self.cmsis
            and {"cycles_per_window": self.cmsis.measurement.cycles, "origin": self.cmsis.origin},
            "estimate": {
                "device": verdict.device.name,
                "pessimistic_cycles": round(verdict.pessimistic_cycles),
                **{name: getattr(verdict, name) for name in ranges},
                "current_measured_by": verdict.device.measured_by or None,
                "problems": verdict.problems,
                "assumptions": asdict(verdict.assumptions),
                "caveat": CAVEAT,
            },
        }


def report(
    model: Model,
    stride: int = 1,
    ram_budget: int | None = None,
    device: str | Device = DEFAULT_DEVICE,
    assumptions: Assumptions | None = None,
    compiler: str = "clang",
    signal: np.ndarray | None = None,
    self_test: str | None = None,
) -> Report:
    """Plan, check parity (on `signal`, if given), emulate, and judge for a device.

    `self_test` is the line that this very plan's self-test gave on a board.
    """
    device = device_named(device)
    plan = make_plan(model, stride, ram_budget, target=device.target)
    if self_test:
        read_line(self_test, plan)
    quick = signal is None and samples_needed(model, plan.stride) > LONG_SIGNAL
    with ThreadPoolExecutor() as pool:
        measuring = pool.submit(measure_plan, plan, plan.target, compiler, ram_budget)
        parity = check_parity(plan, signal, compiler=compiler, quick=quick)
    measurement = measuring.result()
    cmsis = recorded_cmsis(model, device.core)
    verdict = judge(measurement, device, assumptions, self_test)
    verdict = with_remedies(verdict, model, ram_budget, compiler)
    return Report(plan, parity, measurement, verdict, cmsis, toolchain.version(compiler), compiler)
