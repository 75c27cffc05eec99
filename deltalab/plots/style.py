"""What all figures share: one colour for each variant, plain axes, and a picture as the result."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import FuncFormatter, NullLocator

from deltalab.plan.plan import Variant

# Okabe and Ito's palette, which the colour-blind can tell apart.
BLUE, SKY, GREEN, ORANGE, RED = "#0072B2", "#56B4E9", "#009E73", "#E69F00", "#D55E00"
PURPLE, YELLOW, GREY, PALE = "#CC79A7", "#F0E442", "#666666", "#DDDDDD"
CMSIS = "CMSIS-NN"  # stands beside the variants
COLOURS: dict[str, str] = {
    Variant.PLAIN_WINDOW: "#222222",
    CMSIS: PURPLE,
    Variant.TUNED_WINDOW: GREEN,
    Variant.PLAIN_DELTA: ORANGE,
    Variant.TUNED_DELTA: BLUE,
}
NAMES: dict[str, str] = {
    Variant.PLAIN_WINDOW: "full recompute",
    Variant.TUNED_WINDOW: "tuned per-window",
}


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes = field(repr=False)

    def _repr_png_(self) -> bytes:
        return self.png


def canvas(
    height: float, rows: int = 1, columns: int = 1, left: float = 0.8, top: float = 0.4, **grid: Any
) -> tuple[Figure, Any]:
    """Margins are fixed, in inches, because an automatic layout would double a redraw's time."""
    figure = Figure(figsize=(9.6, height), dpi=90)
    margins = {"left": left / 9.6, "right": 0.98, "top": 1 - top / height, "bottom": 0.55 / height}
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | grid).ravel()
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def titled(axes: Any, title: str) -> None:
    """A fixed place spares matplotlib the search for one. No text is ever read as a formula."""
    axes.set_title(title, loc="left", fontsize=11, y=1.0, parse_math=False)


def short(value: float, _: object = None) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def logarithmic(axes: Any, which: str, ticks: Any = None) -> None:
    getattr(axes, f"set_{which}scale")("log")
    axis = getattr(axes, f"{which}axis")
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(short))
    if ticks is not None:
        axis.set_ticks(ticks)


def legend_above(figure: Figure, handles: Any, columns: int | None = None) -> None:
    columns = columns or len(handles)
    figure.legend(handles=handles, loc="upper center", ncols=columns, frameon=False, fontsize=9)


class Backdrop:
    """A figure drawn once. Laying a few marks over it takes a tenth of the time of a redraw."""

    def __init__(self, figure: Figure) -> None:
        self.axes: list[Any] = figure.axes
        self.canvas = FigureCanvasAgg(figure)
        self.canvas.draw()
        self.pixels = self.canvas.copy_from_bbox(figure.bbox)

    def picture(self, caption: str, marks: Iterable[Any] = ()) -> Picture:
        """`marks` are what was plotted since; they are removed again."""
        self.canvas.restore_region(self.pixels)
        for mark in marks:
            self.canvas.figure.draw_artist(mark)
            mark.remove()
        content = io.BytesIO()
        imsave(content, np.asarray(self.canvas.buffer_rgba()), metadata={"Software": "deltalab"})
        return Picture(caption, content.getvalue())


def picture(figure: Figure, caption: str) -> Picture:
    return Backdrop(figure).picture(caption)
