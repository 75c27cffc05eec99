"""A verdict as a page: the answer, its figures, and what they rest on."""

from dataclasses import replace

from deltalab.answer.page import Page, Problem, Table, cell, span
from deltalab.measurement.energy import OVER_HEADLINE
from deltalab.measurement.verdict import CAVEAT, UNTESTED_ERROR, Verdict


def verdict_page(verdict: Verdict, per_window: Verdict | None = None, summary: bool = True) -> Page:
    device, rate = verdict.device, verdict.assumptions.sample_rate
    time = f"{cell(verdict.cycles / device.mhz / 1000)} ms"
    basis = "measured on your board" if verdict.timed_on_board else f"± {verdict.error:.0%}"
    first = (
        f"{device.name}, {device.mhz:g} MHz, at {rate:,g} Hz: a decision takes {time} ({basis})."
    )
    if summary:
        first += " " + (" ".join(verdict.problems) or "It fits, and every push meets its deadline.")
    return Page(
        Problem(first) if summary and verdict.problems else first,
        _figures(verdict, per_window),
        _about_time(verdict),
        _about_energy(verdict),
    )


def _column(verdict: Verdict) -> dict[str, str]:
    device, m = verdict.device, verdict.measurement
    ms, worst_ms = (each / device.mhz / 1000 for each in (verdict.cycles, verdict.worst_push))
    return {
        "per decision": f"{cell(ms)} ms, {verdict.cycles:,.0f} cycles",
        "CPU load": f"{cell(ms / 10 / verdict.duty.seconds)}%",
        f"worst push, of {cell(verdict.deadline_ms)} ms": f"{cell(worst_ms)} ms",
        f"RAM, of {verdict.free_ram + m.ram_bytes:,} B free": f"{m.ram_bytes:,} B",
        f"flash, of {verdict.free_flash + m.flash_bytes:,} B free": f"{m.flash_bytes:,} B",
        "energy per decision": span(verdict.microjoules, " µJ"),
        "of which sleep": f"{cell(verdict.sleep_microjoules)} µJ",
        "battery life": span(verdict.battery_days, " days")
        + ", never asleep" * (verdict.load.best > 1),
    }


def _figures(verdict: Verdict, per_window: Verdict | None) -> Table:
    columns = {"estimate": _column(replace(verdict, board=None))}
    if verdict.timed_on_board:
        columns["your board"] = _column(verdict)
    if per_window:
        columns["per window, estimate"] = _column(per_window)
    rows = [(name, *(each[name] for each in columns.values())) for name in columns["estimate"]]
    return Table(("", *columns), rows)


def _about_time(verdict: Verdict) -> str:
    device, tested = verdict.device, verdict.device.target.error
    said = [
        f"The estimate is {verdict.measurement.cycles:,.0f} emulated cycles, plus stalls, plus "
        f"{verdict.assumptions.wait_states} for each miss in flash.",
        f"On published firmware for an {device.core} part, it came within {tested:.0%} of silicon."
        if tested
        else f"It was never tested on an {device.core}, so {UNTESTED_ERROR:.0%} is allowed for.",
    ]
    stated = device.flash_line_bytes, device.data_cache_bytes, device.code_cache_bytes
    if "wait_states" in verdict.guessed or None in stated:
        said.append("This part's flash is partly guessed, so the error may be larger.")
    if board := verdict.timed_on_board:
        ratio = board.cycles / verdict.estimated_cycles
        said.append(f"Your board takes {ratio:.2f} times the estimate, and the verdict uses that.")
        if ratio > 1.5:
            said.append("Check that it was built with -O2 for this core, and that caches are on.")
    elif verdict.board and verdict.board.ok:
        said.append("The self-test passed on your board, but no clock ran there.")
    return " ".join(said)


def _about_energy(verdict: Verdict) -> str:
    device, a, given = verdict.device, verdict.assumptions, verdict.given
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
    currents = f"{a.low_ua_per_mhz:.3g} to {a.high_ua_per_mhz:.3g} µA/MHz"
    return (
        f"Running draws {currents} at {a.volts:g} V{' with DC/DC' * device.dc_dc}, {origin}. "
        f"Sleep draws {a.sleep_ua:g} µA{' (a guess)' * ('sleep_ua' in verdict.guessed)}, and the "
        f"battery holds {a.battery_mah:g} mAh without self-discharge. {CAVEAT}"
    )
