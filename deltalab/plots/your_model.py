"""The panel that takes the user's own files and gives an answer and C, all for one plan."""

import functools
import re
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from deltalab import typed
from deltalab.answer.answer import Answer, start_per_window
from deltalab.answer.page import Page, Problem, Shown
from deltalab.answer.pages import evidence, headline
from deltalab.answer.report import report
from deltalab.cores.devices import DEFAULT_DEVICE, device_named, devices
from deltalab.errors import Refused, whole_number
from deltalab.examples import SHIPPED
from deltalab.formats.unpacking import CONVERT
from deltalab.measurement.energy import Assumptions
from deltalab.model.window import work_of
from deltalab.plan.search import MAX_STRIDE
from deltalab.plots import memory, speed, tradeoff
from deltalab.plots.brought import Brought, Request, bring, names, warnings_into
from deltalab.plots.controls import File, choice, field, tick
from deltalab.plots.download import Download
from deltalab.plots.panel import Panel
from deltalab.plots.study_tradeoff import StrideStudy
from deltalab.plots.style import Picture
from deltalab.verify.board import StaleLine
from deltalab.verify.parity import FEWEST, WORK

# Messages name the command line's options. This page has fields for them.
_FIELDS = {
    f"on that {re.escape(CONVERT)}": 'upload that with a recording, and tick "convert to int8"',
    re.escape(CONVERT): 'give a recording, and tick "convert to int8"',
    r"deltalab unpad MODEL --out \S+": 'Ticking "unpad"',
    r"give --columns ": 'set the field "columns" to ',
    r"leave out --quantised": 'untick "values are int8"',
    r"--time-axis (\d+)": r"a time axis of \1",
    r"--frame-size (N|\d+)": r"a frame size of \1",
    r"--(columns|labels|classes)\b": r'the field "\1"',
    r"--(time|frame)-(axis|size)": r'the field "\1 \2"',
}
_opened: dict[tuple[str, str], Panel] = {}  # the last one, by the arguments that opened it


def _for_the_page(text: str) -> str:
    for option, words in _FIELDS.items():
        text = re.sub(option, words, text)
    return text


def _answer(brought: Brought, given: dict[str, Any], doubts: list[str]) -> Answer:
    model, device = brought.model, device_named(given["device"])
    stride = whole_number("stride", typed.number(given["stride"]), MAX_STRIDE)
    budget = typed.size(given["budget"]) if given["budget"].strip() else None
    assumptions = Assumptions(typed.number(given["rate"]), typed.size(given["reserved"]) or 0)
    most = model.window + stride * max(FEWEST, min(1000, WORK // work_of(model)))
    signal: np.ndarray | None = None if brought.signal is None else brought.signal[:most]
    baseline = start_per_window(brought.padded or model, stride, budget, device)
    made = functools.partial(report, model, stride, budget, device, assumptions, "clang", signal)
    try:
        found = made(given["self_test"].strip())
    except StaleLine as why:
        doubts.append(f"{why} Until then, the time is an estimate.")
        found = made()
    return Answer(found, baseline.result())


def _settings(answer: Answer, source: str) -> Page:
    plan, verdict = answer.report.plan, answer.report.verdict
    budget = f"{verdict.ram_budget:,} B" if verdict.ram_budget else "none"
    return Page(
        f"From {source}: {plan.source!r}.",
        f"SHA-256 of the .tflite file: {plan.source.digest}",
        f"Stride: {plan.stride}. RAM budget: {budget}. Device: {verdict.device.name}.",
    )


@functools.lru_cache(maxsize=2)
def _study(brought: Brought, classes: str, *estimate: Any) -> StrideStudy:
    assert brought.signal is not None and brought.labels is not None
    return StrideStudy(brought.model, brought.signal, brought.labels, names(classes), *estimate)


def _parts(given: dict[str, Any]) -> Iterator[Picture | Shown]:
    brought = bring(Request(**{each.name: given[each.name] for each in fields(Request)}))
    doubts, download = list(brought.doubts), None
    with warnings_into(doubts):
        answer = _answer(brought, given, doubts)
        plan, verdict = answer.report.plan, answer.report.verdict
        if answer.report.parity.ok:
            about = Page(_settings(answer, given["model"].name), *brought.notes, headline(answer))
            download = Download(plan, given["name"].strip() or "model", repr(about), brought.is_new)
    yield Page(
        headline(answer), *[Problem(*doubts)] * bool(doubts), f"{plan.source!r}.", *brought.notes
    )
    yield download or Problem("There is no download, since parity is broken.")
    yield evidence(answer)
    yield memory.of_answer(answer)
    if answer.baseline:
        yield speed.of_answer(answer)
    if brought.labels is not None:
        study = _study(brought, given["classes"], verdict.device, verdict.given)
        yield Page(
            "What a stride buys, on your labels. This is for the fastest plan at each stride"
            + (
                ", without your RAM budget, and so not for the download."
                if verdict.ram_budget
                else "."
            )
        )
        yield from tradeoff.view(study, plan.stride, typed.number(given["vote"]))


def _view(**given: Any) -> Iterator[Picture | Shown]:
    try:
        for part in _parts(given):
            yield part.reworded(_for_the_page) if isinstance(part, Page) else part
    except Refused as why:
        raise Refused(_for_the_page(str(why))) from None


def your_model(model: str = SHIPPED[0], recording: str = "") -> Panel:
    """Called again with the same arguments, it keeps the uploads and the settings."""
    controls = {
        "model": File("model", str(model), "a path, or upload a file"),
        "recording": File("recording", str(recording), "optional: a path, or upload a file"),
        "stride": field("stride", "1"),
        "device": choice("device", list(devices()), DEFAULT_DEVICE),
        "rate": field("sample rate (Hz)", "50", "for audio features: frames in a second"),
        "budget": field("RAM budget", hint="none, or such as 8 KB"),
        "reserved": field("reserved RAM", hint="what your application needs"),
        "name": field("C name", "model"),
        "time_axis": field("time axis", hint="the first longer than 1"),
        "frame_size": field("frame size", hint="only for a flat input"),
        "convert": tick("convert to int8"),
        "unpad": tick("unpad (another function)"),
        "columns": field("columns", hint="all that hold numbers"),
        "quantised": tick("values are int8"),
        "labels": field("labels", hint="their column, if any"),
        "classes": field("classes", hint="the labels, in the outputs' order"),
        "vote": field("vote (seconds)", "0.5"),
        "self_test": field("self-test's line", hint="from your board, optional"),
    }
    key = str(model), str(recording)
    for name, old in _opened[key].controls.items() if key in _opened else ():
        if name != "device" or old.value in controls[name].options:
            controls[name].value = old.value
    _opened.clear()
    _opened[key] = Panel(_view, **controls)
    return _opened[key]
