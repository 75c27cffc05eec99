"""Controls above a view that redraws when they move."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ipywidgets as widgets
from IPython.display import display

from deltalab.answer.page import Page, Problem, Shown
from deltalab.errors import Refused
from deltalab.measurement import jobs
from deltalab.plots.controls import File
from deltalab.plots.progress import HIDDEN
from deltalab.plots.style import Picture

Parts = Iterable[Picture | Shown]
_LAYOUT = {"width": "864px", "max_width": "100%"}


class Panel(widgets.VBox):
    """Calls `view` with each control's value by its name, and shows the pictures and tables.

    A slow view is a generator: the old parts go at once, and each new one shows when it is ready.
    """

    def __init__(self, view: Callable[..., Parts], **controls: Any) -> None:
        self.view, self.controls = view, controls
        self.parts: list[Picture | Shown] = []
        self.body = widgets.VBox()
        self.bars, cells = {}, []
        for control in controls.values():
            hidden = {"flex": "0 0 44px", "visibility": "hidden"}
            self.bars[control] = widgets.FloatProgress(max=1, layout=hidden)
            layout = {"width": "860px" if isinstance(control, File) else "430px"}
            cells.append(widgets.HBox([control, self.bars[control]], layout=layout))
            control.observe(self.refresh, "value")
        rows = widgets.Box(cells, layout={"flex_flow": "row wrap", "max_width": "880px"})
        super().__init__([rows, self.body])
        display(self)  # first, so that the progress bar shows
        self.refresh()
        self.snapshot()

    def __repr__(self) -> str:
        return f"Run this cell for its controls: {', '.join(self.controls)}."

    def refresh(self, change: Any = None) -> None:
        bar = self.bars[change.owner] if change else next(iter(self.bars.values()))
        bar.value, bar.layout.visibility = 0.2, "visible"
        token = jobs.listener.set(lambda done, total: setattr(bar, "value", done / total))
        self.parts = []
        try:
            self._draw()
        except Refused as why:
            self.parts.append(Problem(f"Refused: {why}"))
        except KeyboardInterrupt:
            self.parts.append(Problem("Stopped. Change a control, or run the cell again."))
        except MemoryError:
            self.parts.append(Problem("Out of memory: use a smaller model, or less data."))
        except Exception:  # Jupyter would hide it in its log, and leave the old view standing
            self.parts.append(Problem("This is a bug in deltalab.", traceback.format_exc()))
            raise
        finally:
            jobs.listener.reset(token)
            bar.layout.visibility = "hidden"
            self._show(self.parts)

    def _draw(self) -> None:
        parts = self.view(**{name: each.value for name, each in self.controls.items()})
        if not isinstance(parts, Iterator):
            self.parts = list(parts)
            return
        self._show([Page("Working…")])
        for part in parts:
            self.parts.append(part)
            self._show([*self.parts, Page("Working…")])

    def _show(self, parts: list[Picture | Shown]) -> None:
        children = list(self.body.children[: len(parts)])  # keeping them avoids a flicker
        for at, part in enumerate(parts):
            kind = widgets.Image if isinstance(part, Picture) else widgets.HTML
            if at == len(children) or not isinstance(children[at], kind):
                children[at : at + 1] = [kind(layout=_LAYOUT)]
            children[at].value = part.png if isinstance(part, Picture) else part._repr_html_()
        self.body.children = children

    def snapshot(self) -> None:
        """The view as plain output, for readers that cannot show the controls."""
        for part in self.parts:
            still = {"image/png": part.png} if isinstance(part, Picture) else part.still()
            display(still | HIDDEN, raw=True)
