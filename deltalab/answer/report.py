"""The answer to one case: yes or no, why, and what to try next."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace

import numpy as np

from deltalab.answer.commands import step_command
from deltalab.answer.page import cell
from deltalab.answer.steps import Step, next_steps
from deltalab.cores.devices import Device
from deltalab.emulate import toolchain
from deltalab.examples import SHIPPED
from deltalab.measurement.assumptions import Assumptions
from deltalab.measurement.case import Case
from deltalab.measurement.cmsis import Baseline, recorded_cmsis
from deltalab.measurement.measure import Measurement
from deltalab.measurement.verdict import Verdict, judge
from deltalab.model.graph import Model
from deltalab.plan.explain import advice, layer_rows, limits_of
from deltalab.plan.plan import Plan
from deltalab.plan.search import budget_of
from deltalab.verify.parity import Parity, check_parity

WORTHWHILE = 1.2  # times as fast as per window; below it the rings are not worth their RAM
FAR_APART = 1.25  # a board and the estimate
AUDIO_RATE = 4000  # Hz; no front end gives features this often


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    case: Case
    parity: Parity
    verdict: Verdict
    next_steps: list[Step]

    @property
    def plan(self) -> Plan:
        return self.case.plan

    @property
    def measurement(self) -> Measurement:
        return self.verdict.measurement

    @property
    def compiler(self) -> str:
        return toolchain.version(self.case.compiler)

    @property
    def cmsis(self) -> Baseline | None:
        return recorded_cmsis(self.case.model, self.measurement.core)

    @property
    def per_window(self) -> Verdict:
        return self.case.per_window

    @property
    def rivals(self) -> dict[str, Verdict]:
        found = {"per window": self.per_window}
        if self.cmsis:
            window = replace(self.cmsis.measurement, stride=self.case.stride)
            found["CMSIS-NN, recorded"] = judge(window, self.verdict.device, self.verdict.given)
        return found

    @property
    def speedup(self) -> float:
        """Against per window's estimate, also where a board has timed the stream."""
        return self.per_window.cycles / self.verdict.cycles

    @property
    def yes(self) -> bool:
        return self.parity.ok and self.speedup >= WORTHWHILE and not self.verdict.obstacles

    @property
    def headline(self) -> str:
        verdict, origin = self.verdict, self.case.model.origin
        if not self.parity.ok:
            return "No. The C does not give the model's own bytes, which is a bug in deltalab."
        if self.yes:
            word = "Yes, with a queue" if verdict.queue else "Yes"
        elif self.speedup < WORTHWHILE:
            word = "No, it gains too little"
        else:
            word = "No, not with these settings"
        along = f"With time along axis {origin.time_axis}, it" if origin.turned else "It"
        counted = "with the front end" if verdict.given.frame_cycles else "for the network alone"
        said = f"{word}. {along} is {cell(self.speedup)} times as fast as per window, {counted}."
        if not 1 / FAR_APART <= verdict.board_ratio <= FAR_APART:
            said += f" Your board takes {cell(verdict.board_ratio)} times the estimate."
        return said

    @property
    def reasons(self) -> list[str]:
        """The weightiest first."""
        model, verdict = self.case.model, self.verdict
        found = [] if self.parity.ok else repr(self.parity).splitlines()
        found += verdict.problems
        if verdict.free_ram < 0 and all(step.verdict.free_ram < 0 for step in self.next_steps):
            found.append("No smaller plan fits either: take a part with more RAM, or reserve less.")
        if verdict.board and verdict.board.ok and not verdict.timed_on_board:
            found.append("The self-test passed on your board, but no clock ran there.")
        rate, own_rate = verdict.given.sample_rate, model.metadata.sample_rate
        if not verdict.rate_known:
            highest, unqueued = verdict.highest_rate, 1000 / verdict.worst_push_ms.worst
            queue = f" ({cell(unqueued)} Hz without a queue)" if highest > 1.05 * unqueued else ""
            found.append(
                f"The sample rate is not known. It keeps up at up to {cell(highest)} Hz{queue}."
            )
        elif rate and own_rate and rate != own_rate:
            found.append(f"The model was made for {own_rate:,g} Hz, not {rate:,g}.")
        elif rate and rate >= AUDIO_RATE and model.frame_size > 1:
            found.append(
                f"At {rate:,g} Hz the window lasts {cell(1000 * model.window / rate)} ms. For "
                "audio features, the rate is the frames in a second."
            )
        return [*found, *limits_of(self.plan), *self._sources_of_gain()]

    def _sources_of_gain(self) -> list[str]:
        own, window, *cmsis = (each.cycles for each in (self.verdict, *self.rivals.values()))
        found, reuse = [], self.per_window.measurement.macs / max(1, self.measurement.macs)
        if 0 < reuse < WORTHWHILE <= self.speedup:
            found.append("The gain comes from kernels and where the weights lie, not from reuse.")
        if original := self.case.model.metadata.original_macs:
            gain = self.speedup * original / self.case.model.macs
            found.append(
                f"Unpadding made the window longer. Against the original's, it is about "
                f"{cell(gain)} times as fast (estimated from the MACs)."
            )
        for cycles in cmsis:
            found.append(
                f"It is {cell(cycles / own)} times as fast as CMSIS-NN, and a factor of "
                f"{cell(cycles / window)} of that comes from kernels, not reuse."
            )
        return found

    def __repr__(self) -> str:
        return "\n".join([self.headline, repr(self.plan), *self.reasons])

    def as_dict(self, source: Sequence[str] = ()) -> dict[str, object]:
        """What the command line prints as JSON. `source` names the model in the steps' commands."""
        plan, parity, m, verdict = self.plan, self.parity, self.measurement, self.verdict
        ranges = "ms", "load", "worst_push_ms", "microjoules", "battery_days"
        name = plan.model.name
        source = source or [name if name in SHIPPED else f"{name}.tflite"]
        steps = [
            {
                "about": step.about,
                "command": step_command(step, source),
                "gain": step.gain,
                "exact": step.exact,
                "device_cycles_per_decision": round(step.verdict.estimated_cycles),
                "problems": step.verdict.problems,
            }
            for step in self.next_steps
        ]
        return {
            "answer": {
                "yes": self.yes,
                "headline": self.headline,
                "speedup": self.speedup,
                "reasons": self.reasons,
                "next_steps": steps,
            },
            "model": name,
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
                "pessimistic_cycles": round(m.pessimistic_cycles(verdict.assumptions.wait_states)),
                "per_window_cycles": round(self.per_window.estimated_cycles),
                **{name: getattr(verdict, name) for name in ranges},
                "sample_rate_assumed": not verdict.rate_known,
                "highest_sample_rate": verdict.highest_rate,
                "ram_bytes": verdict.ram_bytes,
                "current_measured_by": verdict.device.measured_by or None,
                "problems": verdict.problems,
                "assumptions": asdict(verdict.assumptions),
                "caveat": verdict.assumptions.caveat,
            },
        }


def report(
    model: Model,
    stride: int = 1,
    ram_budget: int | str | None = None,
    device: str | Device | None = None,
    assumptions: Assumptions | None = None,
    compiler: str = "clang",
    signal: np.ndarray | None = None,
    self_test: str | None = None,
) -> Report:
    """Plan, check parity (on `signal`, if given), emulate, judge, and try the next steps.

    `self_test` is the line that this very plan's self-test gave on a board.
    """
    given = assumptions or Assumptions()
    case = Case(model, stride, budget_of(ram_budget), device, compiler=compiler, assumptions=given)
    plan = case.plan
    with ThreadPoolExecutor() as pool:
        checking = pool.submit(check_parity, plan, signal, compiler=compiler, quick=True)
        baseline = pool.submit(lambda: case.per_window)
        verdict = judge(case.measurement, assumptions=given, self_test=self_test)
        steps, parity = next_steps(case, verdict), checking.result()
        baseline.result()
    if not parity.ok:  # the NumPy stream helps to find where
        located = check_parity(plan, signal, compiler=compiler)
        parity, steps = parity if located.ok else located, []
    return Report(case, parity, verdict, steps)
