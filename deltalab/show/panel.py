"""Controls above a view that redraws when they move."""

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as widgets
from IPython.display import display

from deltalab.errors import Refused
from deltalab.show.page import Page, Shown
from deltalab.show.style import Picture
from deltalab.study import jobs

Parts = Sequence[Picture | Shown]
_LAYOUTS = {  # tables go beside a picture where the page is wide enough
    widgets.Image: {"width": "864px", "max_width": "100%"},
    widgets.HTML: {"flex": "1 1 400px", "max_width": "864px"},
}


class Panel(widgets.VBox):
    """Calls `view` with each control's value by its name, and shows the pictures and tables."""

    def __init__(self, view: Callable[..., Parts], **controls: Any) -> None:
        self.view, self.controls = view, controls
        self.parts: Parts = []
        self.progress = widgets.FloatProgress(max=1, description="working")
        self.body = widgets.Box(layout={"flex_flow": "row wrap", "align_items": "flex-start"})
        for control in controls.values():
            control.style.description_width = "125px"
            control.layout.width = "400px"
            control.observe(self.refresh, "value")
        row = widgets.Box(list(controls.values()), layout={"flex_flow": "row wrap"})
        super().__init__([row, self.progress, self.body])
        display(self)  # first, so that the progress bar shows
        self.refresh()

    def __repr__(self) -> str:
        return f"Run this cell for its controls: {', '.join(self.controls)}."

    def refresh(self, _: object = None) -> None:
        self.progress.value, self.progress.layout.visibility = 0.05, "visible"
        token = jobs.listener.set(lambda done, total: setattr(self.progress, "value", done / total))
        try:
            self.parts = self.view(**{name: each.value for name, each in self.controls.items()})
        except Refused as why:
            self.parts = [Page(f"Refused: {why}")]
        finally:
            jobs.listener.reset(token)
            self.progress.layout.visibility = "hidden"
        kinds = [widgets.Image if isinstance(p, Picture) else widgets.HTML for p in self.parts]
        if kinds != list(map(type, self.body.children)):  # keeping them avoids a flicker
            self.body.children = [kind(layout=_LAYOUTS[kind]) for kind in kinds]
        for child, part in zip(self.body.children, self.parts, strict=True):
            child.value = part.png if isinstance(part, Picture) else part._repr_html_()

    def snapshot(self) -> None:
        """Show the current view as plain output, which a saved notebook keeps."""
        display(*self.parts)


def slider(name: str, value: int, low: int, high: int, live: bool = True) -> Any:
    return widgets.IntSlider(value, low, high, description=name, continuous_update=live)


def steps(name: str, options: Sequence[object], value: object, live: bool = False) -> Any:
    """A slider over some values. Those that start long work wait for the mouse to let go."""
    return widgets.SelectionSlider(
        options=options, value=value, description=name, continuous_update=live
    )


def choice(name: str, options: Sequence[str], value: str | None = None) -> Any:
    return widgets.Dropdown(options=list(options), value=value or options[0], description=name)
