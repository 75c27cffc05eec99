"""Has a notebook show deltalab's values as tables, and its progress as a widget."""

from collections.abc import Callable
from typing import Any

from deltalab.answer import tables
from deltalab.answer.page import Page
from deltalab.answer.pages import report_page
from deltalab.answer.report import Report
from deltalab.answer.verdict import verdict_page
from deltalab.measurement import jobs
from deltalab.measurement.cmsis import Baseline
from deltalab.measurement.measure import Measurement
from deltalab.measurement.verdict import Verdict
from deltalab.model.graph import Model
from deltalab.plan.plan import Plan
from deltalab.plots.progress import Bar
from deltalab.verify.parity import Parity

PAGES: dict[type, Callable[[Any], Page]] = {
    Model: tables.model_page,
    Plan: tables.plan_page,
    Parity: tables.parity_page,
    Measurement: tables.measurement_page,
    Verdict: verdict_page,
    Baseline: tables.baseline_page,
    Report: report_page,
}


def set_up(shell: Any) -> None:
    if hasattr(shell, "kernel"):
        jobs.bar_for = Bar
    formatters = shell.display_formatter.formatters
    for kind, page in PAGES.items():
        formatters["text/html"].for_type(kind, lambda value, page=page: page(value)._repr_html_())
        formatters["text/plain"].for_type(
            kind, lambda value, out, _, page=page: out.text(repr(page(value)))
        )
