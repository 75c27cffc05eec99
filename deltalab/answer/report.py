"""The answer to one case: yes or no, why, and what to try next."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace

import numpy as np

from deltalab.answer.commands import price_command, step_command
from deltalab.answer.page import cell
from deltalab.answer.steps import NextStep, next_steps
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
FAR_APART = 1.25  # a board and the estimate: more than its tested error
AUDIO_RATE = 4000  # Hz; no front end gives features this often
_CMSIS = "CMSIS-NN, recorded"


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    case: Case
    parity: Parity
    verdict: Verdict
    next_steps: list[NextStep]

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
        return recorded_cmsis(self.case.model, self.verdict.device.core)

    @property
    def per_window(self) -> Verdict:
        """A board's line scales it like the stream."""
        return replace(self.case.per_window, slowdown=self.verdict.slowdown)

    @property
    def rivals(self) -> dict[str, Verdict]:
        rivals = {"per window": self.per_window}
        if self.cmsis:
            window = replace(self.cmsis.measurement, stride=self.case.stride)
            rivals[_CMSIS] = replace(self.per_window, measurement=window)
        return rivals

    @property
    def speedup(self) -> float:
        """One estimate over another, also where a board has timed the stream."""
        return self.case.per_window.cycles / self.case.verdict.cycles

    @property
    def yes(self) -> bool:
        return self.parity.ok and self.speedup >= WORTHWHILE and not self.verdict.obstacles

    @property
    def headline(self) -> str:
        verdict = self.verdict
        if not self.parity.ok:
            return "No. The C does not give the model's own bytes, which is a bug in deltalab."
        if self.speedup < WORTHWHILE:
            word = "No, it gains too little"
        elif verdict.obstacles:
            word = "No, not with these settings"
        elif not verdict.time_known:
            word = "Yes, if it keeps up"
        elif not verdict.rate_known:
            word = f"Yes, up to {cell(verdict.highest_rate)} Hz"
        else:
            word = "Yes, with a queue" if verdict.queue else "Yes"
        origin = self.case.model.origin
        along = f"With time along axis {origin.time_axis}, it" if origin.turned else "It"
        counted = "with the front end" if verdict.given.frame_cycles else "for the network alone"
        line = f"{word}. {along} is {cell(self.speedup)} times as fast as per window, {counted}"
        if not verdict.slowdown:
            return f"{line}."
        if not verdict.device.is_metered or 1 / FAR_APART <= verdict.slowdown <= FAR_APART:
            return f"{line}, by the estimate."
        return f"{line}, by the estimate. Your board takes {cell(verdict.slowdown)} times that."

    @property
    def reasons(self) -> list[str]:
        """The weightiest first."""
        verdict = self.verdict
        part = verdict.device
        reasons = [] if self.parity.ok else repr(self.parity).splitlines()
        reasons += verdict.problems
        if verdict.free_ram < 0 and not self.next_steps:
            reasons.append("No smaller plan serves: take a part with more RAM, or reserve less.")
        elif verdict.is_too_slow and not self.next_steps:
            reasons.append(
                "No stride up to the window serves: take a faster part, or a lower rate."
            )
        if verdict.board and verdict.board.ok and not verdict.slowdown:
            reasons.append("The self-test passed on your board, but no clock ran there.")
        if not part.is_metered:
            reasons.append(
                f"The {part.core} core has no timing table. The speedup, the RAM and roughly the "
                f"flash are those of the {part.target.name}'s path, emulated. The gain is over "
                "deltalab's own kernels, and not over a vendor's vector kernels."
            )
        if not verdict.time_known:
            reasons.append("For time, load and battery life, run the self-test on your board.")
        return [*reasons, *self._about_rate(), *limits_of(self.plan), *self._sources_of_gain()]

    def _about_rate(self) -> Iterator[str]:
        model = self.case.model
        verdict = self.verdict
        rate = verdict.given.sample_rate
        if verdict.time_known and not verdict.rate_known:
            unqueued = min(verdict.highest_rate, 1000 / verdict.worst_push_ms.worst)
            yield (
                f"The sample rate is not known. It keeps up at up to {cell(verdict.highest_rate)} "
                f"Hz, and without a queue of samples at up to {cell(unqueued)} Hz."
            )
        elif rate and model.metadata.sample_rate not in (None, rate):
            yield f"The model was made for {model.metadata.sample_rate:,g} Hz, not {rate:,g}."
        elif rate and rate >= AUDIO_RATE and model.frame_size > 1:
            yield (
                f"At {rate:,g} Hz the window lasts {cell(1000 * model.window / rate)} ms. For "
                "audio features, the rate is the frames in a second."
            )

    def _sources_of_gain(self) -> Iterator[str]:
        model = self.case.model
        reuse = self.per_window.measurement.macs / max(1, self.measurement.macs)
        if 0 < reuse < WORTHWHILE <= self.speedup:
            yield "The gain comes from kernels and where the weights lie, not from reuse."
        if original := model.metadata.original_macs:
            yield (
                "Unpadding made the window longer. Against the original's, it is about "
                f"{cell(self.speedup * original / model.macs)} times as fast (estimated from MACs)."
            )
        if cmsis := self.rivals.get(_CMSIS):
            kernels = cmsis.cycles / self.per_window.cycles
            yield (
                f"It is {cell(kernels * self.speedup)} times as fast as CMSIS-NN, and a factor of "
                f"{cell(kernels)} of that comes from kernels, not reuse."
            )

    def __repr__(self) -> str:
        return "\n".join([self.headline, repr(self.plan), *self.reasons])

    def as_dict(self, source: Sequence[str] = ()) -> dict[str, object]:
        """What the command line prints as JSON. `source` names the model in the steps' commands."""
        plan = self.plan
        parity = self.parity
        m = self.measurement
        verdict = self.verdict
        timed = "ms", "load", "worst_push_ms", "microjoules", "battery_days"

        def on_device(cycles: float) -> int | None:
            return round(cycles) if verdict.device.is_metered else None

        name = plan.model.name
        source = source or [name if name in SHIPPED else f"{name}.tflite"]
        steps = [
            {
                "about": step.about,
                "command": step_command(step, source),
                "price_command": price_command(step, source),
                "gain": step.gain,
                "exact": step.exact,
                "device_cycles_per_decision": on_device(step.verdict.estimated_cycles),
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
            "device_cycles_per_decision": on_device(verdict.estimated_cycles),
            "device_cycles_error": plan.target.error if verdict.device.is_metered else None,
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
                "pessimistic_cycles": on_device(m.pessimistic_cycles(verdict.flash.wait_states)),
                "per_window_cycles": on_device(self.per_window.estimated_cycles),
                **{key: getattr(verdict, key) if verdict.time_known else None for key in timed},
                "sample_rate_assumed": not verdict.rate_known,
                "highest_sample_rate": verdict.highest_rate if verdict.time_known else None,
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
        steps = next_steps(case, verdict)
        parity = checking.result()
        baseline.result()
    if not parity.ok:  # the NumPy stream helps to find where
        located = check_parity(plan, signal, compiler=compiler)
        parity = parity if located.ok else located
        steps = []
    return Report(case, parity, verdict, steps)
