"""A report as a page: the answer first, and then the evidence."""

from deltalab.answer import tables
from deltalab.answer.answer import WORTHWHILE, Answer, per_window
from deltalab.answer.page import Good, Page, Problem, Shown, cell
from deltalab.answer.report import Report
from deltalab.answer.verdict import verdict_page
from deltalab.plan.explain import advice, main_limit

AUDIO_RATE = 4000  # Hz; no front end gives features this often


def _gain(answer: Answer) -> str:
    own, other, speedup = answer.report.verdict, answer.per_window, answer.speedup
    time = f"a decision takes {cell(own.cycles / own.device.mhz / 1000)} ms"
    if not other or not speedup:
        return f"{time}; a carried state has no per-window form to compare with"
    faster = f"{cell(speedup)} times as fast as per window"
    if own.load.worst > 1:
        return f"{time}, {faster}"
    life = f"the battery lasts about {cell(own.days)} days"
    said = f"{time}, {faster}, and {life} instead of {cell(other.days)}"
    if other.load.worst > 1:
        said += f". Per window, the CPU {'would' if other.load.best > 1 else 'might'} not keep up"
    return said


def _more_ram(answer: Answer) -> list[str]:
    verdict = answer.report.verdict
    free = verdict.ram_budget and answer.measure_at(answer.report.plan.stride, None)
    if not free or free.ram_bytes <= (verdict.ram_budget or 0):
        return []
    ratio = verdict.estimated_cycles / answer.cycles(free)
    if ratio < WORTHWHILE:
        return []
    over = free.ram_bytes - verdict.measurement.ram_bytes > verdict.free_ram
    return [
        f"With {free.ram_bytes:,} B of RAM{', which is more than the part has free,' * over} it "
        f"would be {cell(ratio)} times as fast again."
    ]


def _weights_in_ram(answer: Answer) -> list[str]:
    verdict, m = answer.report.verdict, answer.report.measurement
    waiting = 1 - m.decision.on(verdict.device.flash(0)) / verdict.estimated_cycles
    if verdict.ram_budget or waiting < 0.15 or verdict.free_ram < 1024:
        return []
    return [
        f"{waiting:.0%} of the time is spent waiting for flash: give a RAM budget, up to the "
        f"{verdict.free_ram + m.ram_bytes:,} B that are free, and what is left of it holds weights."
    ]


def _about_rate(report: Report) -> list[str]:
    model, rate = report.plan.model, report.verdict.assumptions.sample_rate
    if rate < AUDIO_RATE or model.frame_size == 1:
        return []
    return [
        f"Check the sample rate: at {rate:,g} Hz, the whole window lasts "
        f"{cell(1000 * model.window / rate)} ms. A sample is one step of {model.frame_size} "
        "values. For audio features, give the frames in a second, often 50 or 100, and not the "
        "microphone's rate."
    ]


def headline(answer: Answer) -> Page:
    """Yes or no, by how much, and what would improve it."""
    report, verdict, plan = answer.report, answer.report.verdict, answer.report.plan
    where = (
        f"{plan.model.name} at stride {plan.stride} on the {verdict.device.name} at "
        f"{verdict.assumptions.sample_rate:,g} Hz"
    )
    if not report.parity.ok:
        return Problem(f"No. For {where}, the C does not give the model's own bytes: see below.")
    if answer.yes:
        word = "Yes, with a queue" if verdict.late_push else "Yes"
    elif not answer.gains:
        word = "No, it gains too little over running each window alone"
    else:
        word = "No, not with these settings"
    basis = "The time is your board's, and the rest is" if verdict.timed_on_board else "These are"
    against = f"; per window is {answer.baseline.name}" if answer.baseline else ""
    if report.cmsis and "CMSIS" not in against:
        ratio = answer.cycles(report.cmsis.measurement) / verdict.estimated_cycles
        against += f". Against CMSIS-NN, recorded, it is {cell(ratio)} times as fast"
    better = [main_limit(plan), *_more_ram(answer), *_weights_in_ram(answer)]
    return (Good if answer.yes else Problem)(
        " ".join([f"{word}. For {where}, {_gain(answer)}.", *verdict.problems]),
        *_about_rate(report),
        " ".join(better),
        f"{basis} estimated from emulated cycles{against}.",
    )


def evidence(answer: Answer, profile: bool = False) -> Page:
    report, m = answer.report, answer.report.measurement
    parts: list[str | Shown] = [
        verdict_page(report.verdict, answer.per_window, summary=False),
        tables.parity_page(report.parity),
        Page(repr(report.plan), tables.plan_table(report.plan), *advice(report.plan)),
        tables.measurement_page(m),
        f"Compiler: {report.compiler}.",
    ]
    if report.cmsis:
        cycles = report.cmsis.measurement.cycles
        parts.append(
            f"CMSIS-NN takes {cycles:,.0f} cycles per window, {cell(cycles / m.cycles)} times as "
            f"many at zero wait states ({report.cmsis.origin})."
        )
    if profile:
        parts += [
            tables.shares("layer", m.by_layer, 6),
            tables.shares("instructions", m.by_kind, 6),
        ]
        parts += [f"The hottest loop has {len(m.hot_loop)} instructions:", tables.hot_loop(m, 8)]
    return Page(*parts)


def report_page(report: Report) -> Page:
    plan, verdict = report.plan, report.verdict
    settings = verdict.ram_budget, verdict.device, report.toolchain
    answer = Answer(report, per_window(plan.source, plan.stride, *settings))
    return Page(headline(answer), evidence(answer))
