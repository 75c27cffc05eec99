"""Three kinds of picture, and a table. They draw what they are given, and compute nothing."""

import io
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import AutoLocator, FuncFormatter, LogLocator, NullLocator
from numpy.typing import ArrayLike

# Okabe and Ito's palette, which the colour-blind can tell apart, and three more.
COLOURS = "#0072B2 #E69F00 #009E73 #CC79A7 #56B4E9 #D55E00 #F0E442 #332288 #999999 #882255".split()  # noqa: SIM905
_IN_RANGE = to_rgb("#EEEEEE")
_AT_A_LIMIT = to_rgb("#F4A582")
_DRAWING = threading.Lock()  # matplotlib's settings are global


@dataclass(frozen=True)
class Picture:
    title: str
    figure: Figure = field(repr=False, compare=False)  # to restyle and save
    png: bytes = field(repr=False)

    def _repr_png_(self) -> bytes:
        return self.png


@dataclass(frozen=True)
class Mark:
    """Something on a chart. Marks with the same label have one colour and one entry."""

    label: str
    draw: Callable[[Any, str], Any]  # takes the axes and a colour, and gives the legend's handle


def line(label: str, x: ArrayLike, y: ArrayLike, steps: bool = False) -> Mark:
    style = {"drawstyle": "steps-post" if steps else "default", "linewidth": 1.3}
    return Mark(label, lambda axes, colour: axes.plot(x, y, color=colour, **style)[0])


def dots(label: str, x: ArrayLike, y: ArrayLike, names: Iterable[object] = ()) -> Mark:
    """A single dot is drawn large. Without any, the legend has no entry."""

    def draw(axes: Any, colour: str) -> Any:
        for name, *place in zip(names, np.ravel(x), np.ravel(y), strict=False):
            style = {"fontsize": 9, "color": colour, "textcoords": "offset points"}
            axes.annotate(name, place, (7, 5), **style)
        size = 10 if np.size(x) == 1 else 5
        (handle,) = axes.plot(x, y, "o", color=colour, markersize=size, zorder=4)
        return handle if np.size(x) else None

    return Mark(label, draw)


def level(label: str, y: float) -> Mark:
    return Mark(label, lambda axes, _: axes.axhline(y, color="black", linewidth=1, linestyle=":"))


def limit(label: str, x: float) -> Mark:
    return Mark(label, lambda axes, colour: axes.axvline(x, color=colour, linestyle="--"))


def chart(title: str, x_label: str, y_label: str, *marks: Mark, log: str = "") -> Picture:
    """`log` names the logarithmic axes: "x", "y" or "xy"."""

    def draw(axes: Any) -> dict[str, Any]:
        colours = _colours(mark.label for mark in marks)
        axes.set(xlabel=x_label, ylabel=y_label, xmargin=0.08, ymargin=0.1)
        handles = {mark.label: mark.draw(axes, colours[mark.label]) for mark in marks}
        if not any(handles.values()):
            axes.text(0.5, 0.5, "Nothing to draw", ha="center", transform=axes.transAxes)
        for name in log:
            if np.isfinite(getattr(axes.dataLim, f"minpos{name}")):  # or it has no logarithm
                axes.set(**{f"{name}scale": "log"})
                axes.autoscale()
                _logarithmic(getattr(axes, f"{name}axis"))
        return handles

    return _picture(title, 3.2, 0.9, draw)


def bars(
    title: str,
    unit: str,
    rows: Mapping[str, float | Mapping[str, float]],
    log: bool = False,
    limits: Sequence[Mark] = (),
) -> Picture:
    """A row is a number, or its parts by their names."""
    parts = [row if isinstance(row, Mapping) else {"": row} for row in rows.values()]
    colours = _colours(name for row in parts for name in row)

    def draw(axes: Any) -> dict[str, Any]:
        for place, row in enumerate(parts):
            sizes = np.array([*row.values(), 0])
            shades = [colours[name] for name in row]
            axes.barh(place, sizes[:-1], left=(sizes.cumsum() - sizes)[:-1], color=shades, log=log)
            axes.text(sizes.sum(), place, f" {sizes.sum():,.0f}", va="center")
        handles = {name: Patch(color=colour) for name, colour in colours.items()}
        handles |= {mark.label: mark.draw(axes, "black") for mark in limits}
        axes.set(yticks=range(len(rows)), yticklabels=list(rows), xlabel=unit, xmargin=0.15)
        axes.invert_yaxis()
        axes.xaxis.set_major_formatter(FuncFormatter(_short))
        return handles

    return _picture(title, 0.3 + 0.4 * len(rows), _room_for(rows), draw)


def strips(
    title: str,
    x_label: str,
    rows: Mapping[str, Sequence[Any]],
    kinds: Sequence[str] = (),
    span: tuple[float, float] | None = None,
) -> Picture:
    """Each row names a kind for each place, or "" for none, and is stretched over `span`.

    If `kinds` lists some, the others are grey. A row of int8 is drawn as a trace in its range.
    """
    traces = [name for name, row in rows.items() if np.asarray(row).dtype == np.int8]
    worded = (row for name, row in rows.items() if name not in traces)
    present = [str(kind) for row in worded for kind in np.unique(row) if kind]
    colours = _colours(kinds or present)
    colours |= {kind: "#CCCCCC" for kind in present if kind not in colours}
    ends = span or (0, max(map(len, rows.values())))

    def draw(axes: Any) -> dict[str, Any]:
        for place, (name, row) in enumerate(rows.items()):
            if name in traces:
                heights = place - np.asarray(row) * 0.8 / 255
                axes.plot(
                    np.linspace(ends[0], ends[1], len(row)), heights, color="black", linewidth=0.6
                )
                pixels = np.where(np.isin(row, (-128, 127))[:, None], _AT_A_LIMIT, _IN_RANGE)
            else:
                names, which = np.unique(row, return_inverse=True)
                pixels = np.array([to_rgb(colours.get(kind, "white")) for kind in names])[which]
            extent = *ends, place - 0.4, place + 0.4
            axes.imshow(pixels[None], aspect="auto", extent=extent, interpolation="nearest")
        axes.set(yticks=range(len(rows)), yticklabels=list(rows), xlabel=x_label)
        axes.set(xlim=ends, ylim=(len(rows) - 0.5, -0.5))
        return {kind: Patch(color=colour) for kind, colour in colours.items() if kind in present}

    return _picture(title, 0.2 + 0.33 * (len(rows) + len(traces)), _room_for(rows), draw)


def _colours(labels: Iterable[str]) -> dict[str, str]:
    return {label: colour for label, colour in zip(dict.fromkeys(labels), cycle(COLOURS))}


def _room_for(labels: Iterable[str]) -> float:
    return min(4, 0.3 + 0.085 * max(map(len, labels), default=0))


def _short(value: float, _: object) -> str:
    size, suffix = next(unit for unit in ((1e6, "M"), (1e3, "k"), (0, "")) if abs(value) >= unit[0])
    return f"{value / (size or 1):,.4g}{suffix}"


def _logarithmic(axis: Any) -> None:
    low, high = axis.get_view_interval()
    steps = (1,) if high > 2000 * low else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=steps, numticks=20) if high > 8 * low else AutoLocator())
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(_short))


def _picture(title: str, height: float, left: float, draw: Callable[[Any], dict]) -> Picture:
    """Margins are fixed, in inches, because an automatic layout would double a redraw's time."""
    width = 9.6
    whole = height + 1.35
    content = io.BytesIO()
    with _DRAWING, matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure((width, whole), dpi=90)
        axes = figure.add_axes((left / width, 0.55 / whole, 0.97 - left / width, height / whole))
        axes.spines[["top", "right"]].set_visible(False)
        handles = {label: handle for label, handle in draw(axes).items() if label and handle}
        figure.text(0.01, 1 - 0.1 / whole, title, fontsize=11, va="top")
        columns = max(1, min(8, 125 // (8 + max(map(len, handles), default=0))))
        place: Any = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
        axes.legend(handles.values(), handles, ncols=columns, frameon=False, fontsize=9, **place)
        figure.savefig(content, format="png", metadata={"Software": "deltalab"})
    return Picture(title, figure, content.getvalue())
