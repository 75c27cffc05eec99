"""A function of a cell, with controls above its result.

The result is ordinary output that is updated in place, so a saved notebook holds what was last
shown. It is computed in a thread, so the controls stay alive.
"""

import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import ipywidgets as widgets
from IPython.display import display, update_display

from deltalab.answer.page import Page, Problem
from deltalab.answer.pages import page_of
from deltalab.errors import Refused, Setting
from deltalab.plots.controls import Control
from deltalab.plots.figures import Picture

_WORKER = ThreadPoolExecutor(1)
_PANELS: dict[str, "Panel"] = {}
_SPELLED = {"ram": "RAM", "ua": "(µA)", "mah": "(mAh)"}


def _label(name: str) -> str:
    return " ".join(_SPELLED.get(word, word) for word in name.split("_"))


def _as_field(setting: Setting) -> str:
    """As it would be typed."""
    name, value = f"“{_label(setting.name)}”", setting.value
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
    return name if value is None or value is True else f"{name} = {text}"


class Panel:
    """`value` is the first thing that its function gave, or None while there is none."""

    def __init__(self) -> None:
        self.controls: dict[str, Control] = {}
        self.followers: set[Panel] = set()
        self.value: Any = None
        self.picture: Picture | None = None
        self.page, self._turn = Page(), 0
        self._job: Future | None = None
        self._outputs: list[Any] | None = None

    def open(self, view: Callable[..., Any], inputs: dict[str, "Control | Panel"]) -> None:
        earlier, self.view, self.inputs = self.controls, view, inputs
        self.controls = {name: x for name, x in inputs.items() if isinstance(x, Control)}
        for each in inputs.values():
            if isinstance(each, Panel):
                each.followers.add(self)
        rows = []
        for name, control in self.controls.items():
            if name in earlier:
                control.take_over(earlier[name])
            control.box.observe(self.refresh, "value")
            label = widgets.Label(_label(name), layout={"flex": "0 0 105px"})
            size = {"width": "425px", "margin": "0 10px 0 0"}
            rows.append(widgets.HBox([label, *control.widgets], layout=size))
        box = widgets.Box(rows, layout={"flex_flow": "row wrap", "max_width": "880px"})
        text = {"text/plain": "Run this cell for its controls."}
        display(box._repr_mimebundle_() | text, metadata={"deltalab_controls": True}, raw=True)
        self._turn += 1
        self._outputs = None
        self._compute(self._turn, first=True)

    def refresh(self, _: object = None) -> None:
        """What the old settings gave is withdrawn at once, here and in the steps that follow."""
        self._turn += 1
        self._show(None, self.picture, Page("Working…"))
        self._job = _WORKER.submit(self._compute, self._turn)

    def wait(self) -> None:
        """Until it and its followers are up to date."""
        while self._job and not self._job.done():
            self._job.result()
        for follower in self.followers:
            follower.wait()

    def _compute(self, turn: int, first: bool = False) -> None:
        if turn != self._turn:
            return
        failure, parts, value = None, list[Any](), None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                value, parts = self._result()
            except Refused as why:
                parts = [Problem(f"Refused: {why.worded(_as_field)}")]
            except BaseException as error:  # a thread would hide it, and leave "Working" standing
                failure, parts = error, [Problem(*traceback.format_exc().splitlines()[-12:])]
        picture = next((part for part in parts if isinstance(part, Picture)), None)
        pages = [page_of(part) for part in parts if not isinstance(part, Picture | dict | None)]
        doubts = Problem(*dict.fromkeys(str(each.message) for each in caught))
        if turn == self._turn:
            self._show(value, picture, Page(*pages, doubts, self._settings()))
        if first and failure:
            raise failure

    def _result(self) -> tuple[Any, list[Any]]:
        if any(isinstance(each, Panel) and each.value is None for each in self.inputs.values()):
            return None, ["Waiting for the step above."]
        result = self.view(**{name: each.value for name, each in self.inputs.items()})
        parts = list(result) if isinstance(result, tuple) else [result]
        return parts[0], parts

    def _settings(self) -> str:
        given = {_label(name): each.box.value for name, each in self.controls.items()}
        said = [name if x is True else f"{name} {x}" for name, x in given.items() if x]
        return f"Shown for: {', '.join(said)}." if said else ""

    def _show(self, value: Any, picture: Picture | None, page: Page) -> None:
        outputs = [
            {"text/plain": repr(picture), "image/png": picture.png}
            if picture
            else {"text/plain": ""},
            {"text/plain": repr(page), "text/html": page._repr_html_()},
        ]
        if self._outputs is None:
            self._outputs = [display(each, raw=True, display_id=True) for each in outputs]
        else:
            changed = picture is not self.picture, True
            for handle, output, new in zip(self._outputs, outputs, changed, strict=True):
                if handle and new:  # outside a notebook there is none
                    update_display(output, raw=True, display_id=handle.display_id)
        withdrawn_already = value is None and self.value is None
        self.value, self.picture, self.page = value, picture, page
        for follower in () if withdrawn_already else self.followers:
            follower.refresh()

    def __repr__(self) -> str:
        return repr(self.page)


def panel(**inputs: Control | Panel) -> Callable[[Callable[..., Any]], Panel]:
    """Decorates a function that takes each input's value, and gives a picture, text or results.

    A dict is not shown. An input is a control, or an earlier panel, which passes on the first thing
    that it gave. Running the cell again keeps what the reader has set.
    """

    def decorate(view: Callable[..., Any]) -> Panel:
        own = _PANELS.setdefault(view.__name__, Panel())
        own.open(view, inputs)
        return own

    return decorate
