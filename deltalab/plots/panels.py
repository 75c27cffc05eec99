"""A function of a cell, with controls above its result. It runs in a thread, so they stay alive."""

import threading
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any

import ipywidgets as widgets

from deltalab.answer.page import Page, Problem
from deltalab.answer.pages import page_of
from deltalab.errors import Refused, Setting, spelling
from deltalab.plots.archive import Download
from deltalab.plots.controls import Control
from deltalab.plots.figures import Picture
from deltalab.plots.outputs import Output, show_controls

_WORKER = ThreadPoolExecutor(1)
_SHOWING = threading.RLock()  # or an old result could follow its own withdrawal
_PANELS: dict[str, "Panel"] = {}
_SPELLED = {"ram": "RAM", "ua": "current", "mah": "capacity"}
_doubts = ContextVar[list[str] | None]("doubts", default=None)
_show_usually = warnings.showwarning


def _show_warning(message: Any, *place: Any, **more: Any) -> None:
    """A panel takes the warnings of its own function, and no other cell's."""
    if (doubts := _doubts.get()) is None:
        _show_usually(message, *place, **more)
    else:
        doubts.append(str(message))


def _label(name: str) -> str:
    return " ".join(_SPELLED.get(word, word) for word in name.split("_"))


def _as_field(setting: Setting) -> str:
    """As it would be typed."""
    value = setting.value
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
    name = f"“{_label(setting.name)}”"
    return name if value is None or value is True else f"{name} = {text}"


def _row(name: str, control: Control) -> Any:
    label = widgets.Label(_label(name), layout={"flex": "0 0 105px"})
    parts = [widgets.HBox([label, *control.widgets]), control.fault]
    return widgets.VBox(parts, layout={"width": "425px", "margin": "0 10px 0 0"})


class Panel:
    """`results` are what its function gave last, and `value` is the first of them, or None."""

    def __init__(self) -> None:
        self.controls: dict[str, Control] = {}
        self.followers: set[Panel] = set()
        self.results: tuple[Any, ...] = (None,)
        self.picture: Picture | None = None
        self.page = Page()
        self._link = widgets.HTML()  # a widget is never saved, and so cannot outlive its settings
        self._turn = 0
        self._job: Future | None = None

    @property
    def value(self) -> Any:
        return self.results[0]

    def open(self, view: Callable[..., Any], inputs: dict[str, "Control | Panel"]) -> None:
        earlier = self.controls
        self.view = view
        self.controls = {name: x for name, x in inputs.items() if isinstance(x, Control)}
        self.leaders = {name: x for name, x in inputs.items() if isinstance(x, Panel)}
        for leader in self.leaders.values():
            leader.followers.add(self)
        for name, control in self.controls.items():
            if name in earlier:
                control.take_over(earlier[name])
            control.box.observe(self.refresh, "value")
        rows = [*map(_row, self.controls, self.controls.values()), self._link]
        box = widgets.Box(rows, layout={"flex_flow": "row wrap", "max_width": "880px"})
        with _SHOWING:
            show_controls(f"{view.__name__} controls", box)
            self._outputs = Output(f"{view.__name__} picture"), Output(f"{view.__name__} page")
            self._turn += 1
        if failure := copy_context().run(self._compute, self._turn):
            raise failure

    def refresh(self, _: object = None) -> None:
        """What the old settings gave is withdrawn at once, here and in the steps that follow."""
        with _SHOWING:
            self._turn += 1
            self._show((None,), self.picture, Page("Working…"))
            self._job = _WORKER.submit(self._compute, self._turn)

    def wait(self) -> None:
        """Until it and its followers are up to date."""
        while self._job and not self._job.done():
            self._job.result()
        for follower in self.followers:
            follower.wait()

    def _compute(self, turn: int) -> BaseException | None:
        if turn != self._turn:
            return None
        doubts: list[str] = []
        _doubts.set(doubts)
        spelling.set(_as_field)
        warnings.showwarning = _show_warning
        warnings.filterwarnings("always", category=UserWarning, append=True)
        failure = None
        try:
            results = self._results()
            pages = [
                page_of(x) for x in results if not isinstance(x, Picture | Download | dict | None)
            ]
        except Refused as why:
            results = (None,)
            pages = [Problem(f"Refused: {why}")]
        except BaseException as error:  # a thread would hide it, and leave "Working" standing
            failure = error
            results = (None,)
            pages = [Problem(*traceback.format_exc().splitlines()[-12:])]
        picture = next((result for result in results if isinstance(result, Picture)), None)
        page = Page(*pages, Problem(*dict.fromkeys(doubts)), self._settings())
        with _SHOWING:
            if turn == self._turn:
                self._show(results, picture, page)
        return failure

    def _results(self) -> tuple[Any, ...]:
        if faulty := [str(Setting(name)) for name, x in self.controls.items() if not x.check()]:
            return None, f"Waiting for {' and '.join(faulty)} to be put right."
        values = {name: leader.value for name, leader in self.leaders.items()}
        if any(value is None for value in values.values()):
            return None, "Waiting for the step above."
        result = self.view(**values, **{name: x.read() for name, x in self.controls.items()})
        return result if isinstance(result, tuple) else (result,)

    def _settings(self) -> str:
        settings = [
            _label(name) if value is True else f"{_label(name)} {value} {control.unit}".strip()
            for name, control in self.controls.items()
            if (value := control.box.value)
        ]
        return f"Shown for: {', '.join(settings)}." if settings else ""

    def _show(self, results: tuple[Any, ...], picture: Picture | None, page: Page) -> None:
        self._link.value = "".join(x._repr_html_() for x in results if isinstance(x, Download))
        self._outputs[0].show(picture)
        self._outputs[1].show(page)
        has_news = self.value is not None or results[0] is not None
        self.results = results
        self.picture = picture
        self.page = page
        if has_news:
            for follower in self.followers:
                follower.refresh()

    def __repr__(self) -> str:
        return repr(self.page)


def panel(**inputs: Control | Panel) -> Callable[[Callable[..., Any]], Panel]:
    """Decorates a function that takes each input's value, and gives a picture, text or results.

    A dict is not shown. An input is a control, or an earlier panel, which passes on the first thing
    that it gave. Running the cell again keeps what the reader has set.
    """

    def decorate(view: Callable[..., Any]) -> Panel:
        _PANELS.setdefault(view.__name__, Panel()).open(view, inputs)
        return _PANELS[view.__name__]

    return decorate
