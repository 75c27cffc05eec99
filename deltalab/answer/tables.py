"""Models, plans, checks and figures as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple

from deltalab.answer.page import Page, Problem, Table
from deltalab.measurement.benchmark import Result
from deltalab.measurement.cmsis import Baseline
from deltalab.measurement.measure import Measurement
from deltalab.model.graph import Model
from deltalab.plan.explain import advice, layer_rows
from deltalab.plan.plan import Plan
from deltalab.plots.study_naive import Trial
from deltalab.verify.parity import Parity


def model_page(model: Model) -> Page:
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


def plan_table(plan: Plan) -> Table:
    headers = "layer", "columns", "bytes each", "field", "shared", "edge", "whole-window"
    headers_of_work = "computed", "ring B", "MACs per decision", "per window", "kernel"
    return Table(headers + headers_of_work, [astuple(row) for row in layer_rows(plan)])


def plan_page(plan: Plan) -> Page:
    return Page(repr(plan), plan_table(plan), *advice(plan))


def parity_page(parity: Parity) -> Page:
    rows = [(engine, mismatch or "identical") for engine, mismatch in parity.mismatches.items()]
    first, table = repr(parity).splitlines()[0], Table(("engine", "result"), rows)
    doubts = [Problem(*parity.warnings)] if parity.warnings else []
    return Page(first if parity.ok else Problem(first), table, *doubts)


def emulated_on(core: str) -> str:
    return f"Emulated on a Cortex-{core} at zero wait states."


def measurement_page(m: Measurement) -> Page:
    headers = "cycles per decision", "instructions", "cycles per MAC", "worst push", "RAM B"
    row = m.cycles, m.instructions, _per_mac(m), m.worst_push, m.ram_bytes
    table = Table((*headers, "of which stack", "flash B"), [(*row, m.stack_bytes, m.flash_bytes)])
    return Page(emulated_on(m.core), table)


def _per_mac(m: Measurement) -> float | None:
    return m.cycles / m.macs if m.macs else None


def shares(what: str, cycles: Mapping[str, float], most: int = 16) -> Table:
    """A profile, such as Measurement.by_layer or by_kind."""
    entries, total = list(cycles.items()), sum(cycles.values())
    if len(entries) > most:
        entries[most - 1 :] = [("others", sum(own for _, own in entries[most - 1 :]))]
    rows = [(name, round(own), f"{own / total:.0%}") for name, own in entries]
    return Table((what, "cycles", "share"), rows)


def hot_loop(m: Measurement, lines: int | None = None) -> Table:
    """The disassembly of the block that takes the most time."""
    rows = [(f"{at:#010x}", text, cycles) for at, text, cycles in m.hot_loop[:lines]]
    return Table(("address", "instruction", "cycles"), rows)


def baseline_page(baseline: Baseline) -> Page:
    m = baseline.measurement
    return Page(
        f"CMSIS-NN on one window ({baseline.origin}): "
        f"{'parity' if baseline.parity else 'NO PARITY'} against {baseline.parity_against}.",
        measurement_page(m),
        shares("layer", m.by_layer),
    )


def trial_page(trial: Trial) -> Page:
    plan, count = trial.plan, len(trial.truth)
    rows = [
        ("each window alone", count, 0, 0, plan.source.macs),
        ("naive stream", count, trial.wrong(trial.naive), trial.flipped(trial.naive), None),
        (
            "exact plan",
            count,
            trial.wrong(trial.exact),
            trial.flipped(trial.exact),
            plan.macs_per_decision,
        ),
    ]
    headers = "", "decisions", "with a wrong byte", "with another class", "MACs per decision"
    said = f"The plan needs {plan.ram_bytes:,} B of RAM."
    if not trial.wrong(trial.naive):
        said = f"The naive stream is right for this model, at this stride, on this signal. {said}"
    if trial.wrong(trial.exact):
        return Problem("The plan is not exact, which is a bug in deltalab.", Table(headers, rows))
    return Page(Table(headers, rows), said, *advice(plan))


def benchmark_page(results: Sequence[Result]) -> Page:
    headers = "model", "stride", "parity", "cycles", "per MAC", "worst push", "RAM B", "flash B"
    rows = [
        (
            *(r.model, r.delta.stride, r.parity, r.delta.cycles, _per_mac(r.delta)),
            *(r.delta.worst_push, r.delta.ram_bytes, r.delta.flash_bytes),
            *(r.baseline / r.delta.cycles, r.from_reuse, r.from_kernels),
            *(r.baseline, r.baseline_name),
        )
        for r in results
    ]
    split = "speedup", "= reuse", "x kernels", "baseline cycles", "baseline"
    return Page(emulated_on(results[0].delta.core), Table(headers + split, rows))
