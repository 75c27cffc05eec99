"""Each of deltalab's values as a page, for a terminal and for a notebook."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

from deltalab.answer.commands import export_command, step_command
from deltalab.answer.page import Folded, Good, Page, Problem, Shown, Table, cell, span
from deltalab.answer.report import FAR_APART, Report
from deltalab.answer.steps import Step
from deltalab.measurement.assumptions import OVER_HEADLINE
from deltalab.measurement.cmsis import Baseline
from deltalab.measurement.measure import Measurement
from deltalab.measurement.verdict import UNTESTED_ERROR, Verdict
from deltalab.model.graph import Model
from deltalab.plan.explain import advice, layer_rows
from deltalab.plan.plan import Plan
from deltalab.typed import shown
from deltalab.verify.parity import Parity

SCREEN = 25, 100  # lines and columns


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
    rows = [
        (
            layer.name,
            ", ".join(model.layers[read.source].name for read in layer.reads),
            *(astuple(layer.reads[0])[1:5] if layer.reads else [None] * 4),
            layer.columns,
            layer.features,
            layer.columns * layer.op.macs,
        )
        for layer in model.layers
    ]
    headers = "layer", "reads", "kernel", "step", "dilation", "left pad", "columns", "bytes each"
    return Page(repr(model), Table((*headers, "MACs per window"), rows), *model.notes)


@page_of.register
def _plan(plan: Plan) -> Page:
    headers = "layer", "columns", "bytes each", "field", "shared", "edge", "whole-window"
    of_work = "computed", "all its state, B", "MACs per decision", "per window", "kernel"
    table = Table(headers + of_work, [astuple(row) for row in layer_rows(plan)])
    return Page(repr(plan), table, *advice(plan))


@page_of.register
def _parity(parity: Parity) -> Page:
    rows = [(engine, mismatch or "identical") for engine, mismatch in parity.mismatches.items()]
    first, table = repr(parity).splitlines()[0], Table(("engine", "result"), rows)
    return Page(first if parity.ok else Problem(first), table, Problem(*parity.warnings))


@page_of.register
def _measurement(m: Measurement) -> Page:
    headers = "cycles per decision", "instructions", "cycles per MAC", "worst push", "RAM B"
    row = m.cycles, m.instructions, m.per_mac, m.worst_push, m.ram_bytes
    table = Table((*headers, "of which stack", "flash B"), [(*row, m.stack_bytes, m.flash_bytes)])
    return Page(f"Emulated on a Cortex-{m.core} at zero wait states.", table)


@page_of.register
def _baseline(baseline: Baseline) -> Page:
    return Page(
        f"CMSIS-NN on one window ({baseline.origin}): "
        f"{'parity' if baseline.parity else 'NO PARITY'} against {baseline.parity_against}.",
        page_of(baseline.measurement),
        _shares("layer", baseline.measurement.by_layer, 16),
    )


def _shares(what: str, cycles: Mapping[str, float], most: int) -> Table:
    entries, total = list(cycles.items()), sum(cycles.values())
    if len(entries) > most:
        entries[most - 1 :] = [("others", sum(own for _, own in entries[most - 1 :]))]
    rows = [(name, round(own), f"{own / total:.0%}") for name, own in entries]
    return Table((what, "cycles", "share"), rows)


def profile(m: Measurement) -> Page:
    rows = [(f"{at:#010x}", text, cycles) for at, text, cycles in m.hot_loop[:8]]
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
    return f"estimated for the {verdict.device.name} ({verdict.device.mhz:g} MHz){rate}"


def _figures(own: Verdict, name: str, rivals: Mapping[str, Verdict]) -> Table:
    def row(verdict: Verdict) -> list[object]:
        times = verdict.in_ms(verdict.cycles), verdict.in_ms(verdict.worst_push)
        sizes = verdict.ram_bytes, verdict.measurement.flash_bytes
        if not own.rate_known:
            return [*times, *sizes]
        life = span(verdict.battery_days) if verdict.load.best <= 1 else "too slow"
        return [*times, *sizes, f"{cell(50 * sum(verdict.load))}%", life]

    rows = {name: replace(own, board=None), **rivals}
    if own.timed_on_board:
        rows = {"your board": own, **rows}
    headers = ["", "ms per decision", "worst push", "RAM B", "flash B"]
    if own.rate_known:
        headers += ["CPU load", "battery days"]
    return Table(headers, [(name, *row(verdict)) for name, verdict in rows.items()])


def _about_time(verdict: Verdict) -> str:
    device, tested = verdict.device, verdict.device.target.error
    said = [
        f"The estimate of {verdict.estimated_cycles:,.0f} cycles is "
        f"{verdict.measurement.cycles:,.0f} emulated, plus stalls, plus "
        f"{verdict.assumptions.wait_states} for each miss in flash, with the caches on.",
        f"On published firmware for an {device.core} part, it came within {tested:.0%} of silicon."
        if tested
        else f"It was never tested on an {device.core}, so {UNTESTED_ERROR:.0%} is allowed for.",
    ]
    stated = device.flash_line_bytes, device.data_cache_bytes, device.code_cache_bytes
    if "wait_states" in verdict.guessed or None in stated:
        said.append("This part's flash is partly assumed, so the error may be larger.")
    if board := verdict.timed_on_board:
        said.append(f"Your board counted {board.cycles:,}, and the verdict uses that.")
        if verdict.board_ratio > FAR_APART:
            said.append("Check that it was built with -O2 for this core, and that caches are on.")
    return " ".join(said)


def _about_energy(verdict: Verdict) -> str:
    device, a, given = verdict.device, verdict.assumptions, verdict.given
    if not verdict.rate_known:
        return "Without a sample rate there is no estimate of load or energy."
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
    sleep = (
        f"{a.sleep_ua:g} µA (a guess)" if "sleep_ua" in verdict.guessed else f"{a.sleep_ua:g} µA"
    )
    return (
        f"A decision takes {span(verdict.microjoules)} µJ. Running draws {shown(a.low_ua_per_mhz)} "
        f"to {shown(a.high_ua_per_mhz)} µA/MHz at {supply}, {origin}. Sleep draws {sleep}, and the "
        f"battery holds {a.battery_mah:g} mAh without self-discharge. {a.caveat}"
    )


def _steps(steps: Sequence[Step], source: Sequence[str]) -> list[str]:
    lines = []
    for number, step in enumerate(steps, 1):
        ms, left = step.verdict.in_ms(step.verdict.cycles), step.verdict.obstacles
        gain = f"{cell(ms)} ms, {cell(step.gain)} times as fast"
        lines.append(" ".join([f"{number}. {step.about}: {gain}.", *left[:1]]))
        how = step_command(step, source) if source else ", ".join(map(str, step.changes))
        lines.append(f"   {how}")
    return ["Next steps, each emulated:", *lines] if lines else []


def answer(report: Report, source: Sequence[str] = ()) -> Page:
    """One screen. With `source`, the words that name the model, it gives commands."""
    case, verdict, parity = report.case, report.verdict, report.parity
    budget = f" within {case.ram_budget:,} B" if case.ram_budget else ""
    top = (Good if report.yes else Problem)(
        report.headline, f"{case.model.name} at stride {case.stride}{budget}, {_where(verdict)}:"
    )
    said = [*report.reasons, *parity.warnings]
    said[len(verdict.problems) : len(verdict.problems)] = case.model.notes
    end = _steps(report.next_steps, source)
    if parity.ok:
        end.insert(0, repr(parity).splitlines()[0])
    fits = not case.device or min(verdict.free_ram, verdict.free_flash) >= 0
    if source and parity.ok and fits:
        end.append(f"For its C: {export_command(case, source)}")
    figures, (height, width) = _figures(verdict, "delta", report.rivals), SCREEN
    for count in range(len(said), -1, -1):
        more = [f"The details have {len(said) - count} more remarks."] if count < len(said) else []
        page = Page(top, figures, *said[:count], *more, *end)
        if sum(1 + len(line[1:]) // width for line in repr(page).splitlines()) <= height:
            break
    return page


def details(report: Report) -> Page:
    verdict, cmsis = report.verdict, report.cmsis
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
