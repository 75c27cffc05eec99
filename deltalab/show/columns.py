"""Figures of a model's columns: their kinds, and what a stream does with them."""

import functools
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from deltalab.engines.stream import Stream
from deltalab.model.graph import Model
from deltalab.plan.explain import layer_rows
from deltalab.plan.geometry import geometry_of
from deltalab.plan.plan import Plan
from deltalab.plan.search import make_plan
from deltalab.show import style
from deltalab.show.signals import draw_errors, draw_signal
from deltalab.show.style import Backdrop, Picture, canvas, legend_above, picture, titled
from deltalab.study.naive import Trial

_KINDS = {"shared": style.SKY, "edge": style.ORANGE, "whole-window": style.PURPLE}
_USES = {
    "computed now": style.RED,
    "reused from the ring": style.BLUE,
    "waiting in the ring": style.SKY,
    "overwritten": "#BBBBBB",
}


def _draw_kinds(axes: Any, plan: Plan) -> None:
    rows, geometry = layer_rows(plan), geometry_of(plan.model)
    pixels = np.ones((len(rows), plan.model.window, 3))
    for line, row, found in zip(pixels, rows, geometry, strict=True):
        column = np.arange(len(line)) * row.columns // len(line)
        line[:] = to_rgb(_KINDS["whole-window" if row.whole_window else "edge"])
        if row.shared:
            line[np.isin(column, found.shared)] = to_rgb(_KINDS["shared"])
    axes.imshow(pixels, aspect="auto", interpolation="nearest")
    axes.hlines(np.arange(len(rows)) + 0.5, -0.5, plan.model.window - 0.5, "white", linewidth=3)
    axes.set(yticks=range(len(rows)), yticklabels=[row.name for row in rows])
    axes.set_xlabel("place in the window (samples)")


@functools.lru_cache(maxsize=128)
def trial(found: Trial) -> Picture:
    """The kinds of a model's columns, and what the naive stream makes of them."""
    figure, (kinds, errors) = canvas(3.3, 1, 2, left=1.15, wspace=0.22, width_ratios=[2, 3])
    _draw_kinds(kinds, found.plan)
    handles = [Patch(color=colour, label=kind) for kind, colour in _KINDS.items()]
    place = {"loc": "lower left", "bbox_to_anchor": (-0.03, 0.98), "columnspacing": 1}
    kinds.legend(handles=handles, ncols=3, frameon=False, fontsize=9, handlelength=1, **place)
    draw_errors(errors, found.naive, found.exact, found.truth)
    titled(errors, "Against the model on each window alone")
    return picture(figure, f"columns and errors of {found.plan.model.name}")


class Replay(Stream):
    """A stream at stride 1 that notes, for each sample, what it writes and what it reads."""

    def __init__(self, model: Model, signal: np.ndarray) -> None:
        super().__init__(make_plan(model, 1))
        self.signal, self.geometry = signal, geometry_of(self.plan.model)
        self.shown = [at for at, layer in enumerate(self.layers) if layer.columns > 1]
        self.values = {at: np.zeros((len(signal), self.layers[at].features)) for at in self.shown}
        self.reads: list[set[tuple[int, int]]] = []
        self.watch = self._note
        for frame in signal:
            self.reads.append(set())
            self.push(frame)

    def _samples(self, layer: int, columns: np.ndarray) -> np.ndarray:
        """The newest sample that each column depends on."""
        return self.geometry[layer].ready[columns] + len(self.reads) - self.plan.model.window

    def _note(self, layer: int, columns: np.ndarray, values: np.ndarray) -> None:
        if layer in self.shown:
            self.values[layer][self._samples(layer, columns)] = values

    def read(self, layer: int, columns: np.ndarray) -> np.ndarray:
        self.reads[-1].update((layer, int(at)) for at in self._samples(layer, columns))
        return super().read(layer, columns)

    @functools.cached_property
    def shades(self) -> dict[int, np.ndarray]:
        spread = {at: (x - x.min()) / np.ptp(x) for at, x in self.values.items()}
        return {at: 0.55 + 0.45 * x**0.5 for at, x in spread.items()}


@functools.lru_cache(maxsize=4)
def _empty_rings(replay: Replay) -> Backdrop:
    figure, (top, bottom) = canvas(4.6, 2, left=1.6, top=0.7, height_ratios=[1, 3], hspace=0.08)
    labels = [
        f"{layer.name}\nring of {replay.plan.stores[at][0].ring.slots} × {layer.features} B"
        for at, layer in enumerate(replay.layers)
        if at in replay.shown
    ]
    edges = -replay.plan.model.window - 3.5, 0.5
    bottom.set(yticks=range(len(labels)), yticklabels=labels, ylim=(len(labels) - 0.45, -0.45))
    bottom.set(xlim=edges, xlabel="samples from now")
    top.set(xlim=edges, ylim=(-128, 127), xticks=[], ylabel="input byte")
    legend_above(figure, [Patch(color=colour, label=use) for use, colour in _USES.items()])
    return Backdrop(figure)


def rings(replay: Replay, sample: int) -> Picture:
    """The moment at which `sample` has been pushed."""
    model, backdrop, height = replay.plan.model, _empty_rings(replay), 32
    (top, bottom), times = backdrop.axes, np.arange(sample - model.window - 3, sample + 1)
    colours, strips = np.array([*map(to_rgb, _USES.values()), (1, 1, 1)]), []
    for at in replay.shown:
        slots = replay.plan.stores[at][0].ring.slots
        read = np.array([(at, int(time)) in replay.reads[sample] for time in times])
        unborn = times < replay.geometry[at].field - 1
        use = np.select([unborn, times == sample, times <= sample - slots, read], [4, 0, 3, 1], 2)
        rows = np.arange(height) * model.layers[at].features // height
        shade = replay.shades[at][times.clip(0)][:, rows].T[..., None]
        strips += [1 - shade * (1 - colours[use]), np.ones((4, len(times), 3))]
    extent = (*bottom.get_xlim(), *bottom.get_ylim())
    missing, real = model.window - 1 - sample, times[times >= 0]
    state = f"{missing} more until the first decision" if missing > 0 else f"decision {-missing}"
    marks = [
        bottom.imshow(
            np.concatenate(strips), aspect="auto", extent=extent, interpolation="nearest"
        ),
        top.text(0, 1.08, f"Sample {sample}: {state}", fontsize=11, transform=top.transAxes),
        *draw_signal(top, real - sample, replay.signal[real]),
    ]
    return backdrop.picture(f"the rings at sample {sample}", marks)
