"""Each of deltalab's values as a page, for a terminal and for a notebook."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

from deltalab.answer.commands import export_command, price_command, step_command
from deltalab.answer.page import Folded, Good, Page, Problem, Shown, Table, cell, span, table
from deltalab.answer.report import FAR_APART, Report
from deltalab.answer.steps import NextStep
from deltalab.errors import Setting
from deltalab.measurement.assumptions import OVER_HEADLINE
from deltalab.measurement.cmsis import Baseline
from deltalab.measurement.measure import Measurement
from deltalab.measurement.verdict import UNTESTED_ERROR, Verdict
from deltalab.model.graph import Layer, Model
from deltalab.plan.explain import advice, layer_rows
from deltalab.plan.plan import Plan
from deltalab.typed import shown
from deltalab.verify.parity import Parity

SCREEN_LINES = 25
SCREEN_COLUMNS = 100


@functools.singledispatch
def page_of(value: object) -> Shown:
    return value if isinstance(value, Shown) else Page(*str(value).splitlines())


def show_in_notebooks(shell: Any) -> None:
    formatters = shell.display_formatter.formatters
    for kind in set(page_of.registry) - {object}:
        formatters["text/html"].for_type(kind, lambda value: page_of(value)._repr_html_())
        formatters["text/plain"].for_type(kind, lambda value, to, _: to.text(repr(page_of(value))))


@page_of.register
def _model(model: Model) -> Page:
    def row(layer: Layer) -> tuple[object, ...]:
        sources = ", ".join(model.layers[read.source].name for read in layer.reads)
        shape = layer.columns, layer.features, layer.columns * layer.op.macs
        if not layer.reads:
            return layer.name, None, None, None, None, None, *shape
        read = layer.reads[0]
        start = f"{read.pad} in the padding" if read.pad > 0 else f"at column {-read.pad}"
        return layer.name, sources, read.kernel, read.stride, read.dilation, start, *shape

    headers = "layer", "reads", "taps", "step", "dilation", "starts", "columns", "bytes each"
    grid = Table((*headers, "MACs per window"), [*map(row, model.layers)])
    return Page(repr(model), grid, *model.notes)


@page_of.register
def _plan(plan: Plan) -> Page:
    headers = "layer", "columns", "bytes each", "field", "shared", "edge", "whole-window"
    of_work = "computed", "all its state, B", "MACs per decision", "per window", "spacing", "kernel"
    grid = Table(headers + of_work, [astuple(row) for row in layer_rows(plan)])
    return Page(repr(plan), grid, *advice(plan))


@page_of.register
def _parity(parity: Parity) -> Page:
    rows = [(engine, mismatch or "identical") for engine, mismatch in parity.mismatches.items()]
    first = repr(parity).splitlines()[0]
    grid = Table(("engine", "result"), rows)
    return Page(first if parity.ok else Problem(first), grid, Problem(*parity.warnings))


@page_of.register
def _measurement(m: Measurement) -> Page:
    headers = "cycles per decision", "instructions", "cycles per MAC", "worst push", "RAM B"
    row = m.cycles, m.instructions, m.per_mac, m.worst_push, m.ram_bytes
    grid = Table((*headers, "of which stack", "flash B"), [(*row, m.stack_bytes, m.flash_bytes)])
    return Page(f"Emulated on a Cortex-{m.core} at zero wait states.", grid)


@page_of.register
def _baseline(baseline: Baseline) -> Page:
    return Page(
        f"CMSIS-NN on one window ({baseline.origin}): "
        f"{'parity' if baseline.parity else 'NO PARITY'} against {baseline.parity_against}.",
        page_of(baseline.measurement),
        _shares("layer", baseline.measurement.by_layer, 16),
    )


def _shares(what: str, cycles: Mapping[str, float], most: int) -> Table:
    entries = list(cycles.items())
    total = sum(cycles.values())
    if len(entries) > most:
        entries[most - 1 :] = [("others", sum(count for _, count in entries[most - 1 :]))]
    rows = [(name, round(count), f"{count / total:.0%}") for name, count in entries]
    return Table((what, "cycles", "share"), rows)


def profile(m: Measurement) -> Page:
    rows = [(f"{address:#010x}", text, cycles) for address, text, cycles in m.hot_loop[:8]]
    return Page(
        _shares("layer", m.by_layer, 6),
        _shares("instructions", m.by_kind, 6),
        f"The hottest loop has {len(m.hot_loop)} instructions:",
        Table(("address", "instruction", "cycles"), rows),
    )


@page_of.register
def _verdict(verdict: Verdict) -> Page:
    figures = _figures(verdict, "estimate", {})
    about = _about_time(verdict), _about_energy(verdict)
    return Page(f"This plan, {_where(verdict)}:", figures, Problem(*verdict.problems), *about)


def _where(verdict: Verdict) -> str:
    rate = f" at {verdict.assumptions.sample_rate:,g} Hz" if verdict.rate_known else ""
    how = "as timed on your" if verdict.slowdown else "estimated for the"
    return f"{how} {verdict.device.name} ({verdict.device.mhz:g} MHz){rate}"


def _figures(verdict: Verdict, name: str, rivals: Mapping[str, Verdict]) -> Table:
    rows = {name: verdict, **rivals}
    if verdict.slowdown:
        rows = {"your board": verdict, **{f"{name}, scaled": rivals[name] for name in rivals}}
    if verdict.slowdown and verdict.device.is_metered:
        rows["the estimate"] = replace(verdict, board=None, slowdown=None)
    return table({"": name} | _figures_of(rows[name]) for name in rows)


def _figures_of(verdict: Verdict) -> dict[str, object]:
    figures: dict[str, object] = {}
    if verdict.time_known:
        figures["ms per decision"] = verdict.in_ms(verdict.cycles)
        figures["worst push"] = verdict.in_ms(verdict.worst_push)
    figures |= {"RAM B": verdict.ram_bytes, "flash B": verdict.measurement.flash_bytes}
    if verdict.load_known:
        figures["CPU load"] = _load(verdict)
        figures["battery days"] = (
            "too slow" if verdict.load.best > 1 else span(verdict.battery_days)
        )
    return figures


def _load(verdict: Verdict) -> str:
    return f"{cell(100 * sum(verdict.load) / 2)}%"


def _guesses(verdict: Verdict) -> str:
    """The part's figures that nobody stated, of those that the answer rests on."""
    part = verdict.device
    flash = part.flash_line_bytes, part.data_cache_bytes, part.code_cache_bytes
    is_estimated = part.is_metered and not verdict.slowdown
    guesses = {
        "wait states": is_estimated and "wait_states" in verdict.guessed,
        "flash caches": is_estimated and None in flash,
        "running current": verdict.load_known and "low_ua_per_mhz" in verdict.guessed,
        "sleep current": verdict.load_known and "sleep_ua" in verdict.guessed,
    }
    names = ", ".join(filter(guesses.get, guesses))
    return names and f"Guessed for this part: its {names}."


def _about_time(verdict: Verdict) -> str:
    part = verdict.device
    sentences = [f"The {part.core} core has no timing table, so there is no estimate of time."]
    if part.is_metered:
        tested = part.target.error
        sentences = [
            f"The estimate of {verdict.estimated_cycles:,.0f} cycles is "
            f"{verdict.measurement.cycles:,.0f} emulated, plus stalls, plus "
            f"{verdict.assumptions.wait_states} for each miss in flash, with the caches on.",
            f"On published firmware for an {part.core}, it came within {tested:.0%} of silicon."
            if tested
            else f"It was never tested on an {part.core}, so {UNTESTED_ERROR:.0%} is allowed for.",
        ]
    if board := verdict.timed_on_board:
        sentences.append(f"Your board counted {board.cycles:,}, and time and energy rest on that.")
        if part.is_metered and board.cycles > FAR_APART * verdict.estimated_cycles:
            sentences.append("Check that it was built with -O2 for this core, with the caches on.")
    return " ".join([*sentences, _guesses(verdict)]).strip()


def _about_energy(verdict: Verdict) -> str:
    device = verdict.device
    given = verdict.given
    a = verdict.assumptions
    if not verdict.load_known:
        return "Without a time and a sample rate, there is no estimate of load or energy."
    if given.low_ua_per_mhz or given.high_ua_per_mhz:
        origin = "as you set it"
    elif device.measured_by:
        origin = f"as measured during inference by {device.measured_by}"
    elif device.high_ua_per_mhz:
        origin = "a guess from the data sheet"
    elif device.run_ua_per_mhz:
        origin = f"a guess from the data sheet's headline to {OVER_HEADLINE:g} times that"
    else:
        origin = "a guess from another part, since this one gives no current"
    supply = f"{a.volts:g} V with DC/DC" if device.dc_dc else f"{a.volts:g} V"
    return (
        f"A decision takes {span(verdict.microjoules)} µJ. Running draws {shown(a.low_ua_per_mhz)} "
        f"to {shown(a.high_ua_per_mhz)} µA/MHz at {supply}, {origin}. Sleep draws {a.sleep_ua:g} "
        f"µA, and the battery holds {a.battery_mah:g} mAh without self-discharge. {a.caveat}"
    )


def _steps(steps: Sequence[NextStep], source: Sequence[str]) -> Iterator[str]:
    if steps:
        yield "Next steps, each emulated:"
    for number, step in enumerate(steps, 1):
        load = f", {_load(step.verdict)} of the CPU" if step.verdict.load_known else ""
        yield f"{number}. {step.about}: {cell(step.gain)} times less load{load}."
        yield f"   {step_command(step, source) if source else ', '.join(map(str, step.changes))}"
        if not step.exact:
            price = price_command(step, source) if source else "compare the two on a recording"
            yield f"   For its price in accuracy: {price}"


def answer(report: Report, source: Sequence[str] = ()) -> Page:
    """One screen. With `source`, the words that name the model, it gives commands."""
    case = report.case
    model = case.model
    verdict = report.verdict
    parity = report.parity
    budget = f" within {case.ram_budget:,} B" if case.ram_budget else ""
    where = f"{model.name} at stride {case.stride}{budget}, {_where(verdict)}:"
    top = (Good if report.yes else Problem)(report.headline, where)
    figures = _figures(verdict, "delta", report.rivals)
    remarks = [*report.reasons, *parity.warnings]
    notes = (note for note in model.notes if note not in model.origin.quirks)
    remarks[len(verdict.problems) : len(verdict.problems)] = notes
    end = [_guesses(verdict)]
    if parity.ok:
        end += [repr(parity).splitlines()[0], *_steps(report.next_steps, source)]
    if not verdict.rate_known:
        end.append(f"At what rate do the samples come? Give {Setting('sample_rate')}.")
    if source and parity.ok and not verdict.is_too_slow and (verdict.fits or not case.device):
        end.append(f"For its C: {export_command(case, source)}")
    for count in range(len(remarks), -1, -1):
        left_out = len(remarks) - count
        more = f"The details have {left_out} more remarks." if left_out else ""
        page = Page(top, figures, *remarks[:count], more, *end)
        lines = repr(page).splitlines()
        if sum(1 + len(line[1:]) // SCREEN_COLUMNS for line in lines) <= SCREEN_LINES:
            break
    return page


def details(report: Report) -> Page:
    verdict = report.verdict
    cmsis = report.cmsis
    return Page(
        *(reason for reason in report.reasons if reason not in advice(report.plan)),
        _about_time(verdict),
        _about_energy(verdict),
        "Per window is deltalab's own tuned kernels on each window alone, emulated alike.",
        *map(page_of, (report.parity, report.plan, report.measurement)),
        f"Compiler: {report.compiler}.",
        f"CMSIS-NN takes {cmsis.measurement.cycles:,.0f} cycles ({cmsis.origin})." if cmsis else "",
    )


@page_of.register
def _report(report: Report) -> Page:
    return Page(answer(report), Folded(details(report)))
