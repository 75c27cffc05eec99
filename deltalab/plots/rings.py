"""A stream's rings, sample by sample. What a slot holds is read from the plan's addresses."""

import functools
from enum import IntEnum

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from deltalab.engines.stream import Stream
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.plan.search import make_plan
from deltalab.plots import style
from deltalab.plots.signals import draw_signal
from deltalab.plots.style import Backdrop, Picture, canvas, legend_above

MARGIN = 4  # samples drawn before the window


class Use(IntEnum):
    COMPUTED = 0
    REUSED = 1
    WAITING = 2
    OVERWRITTEN = 3
    EDGE = 4
    NOTHING = 5


_LEGEND = {
    "computed now": style.RED,
    "reused from the ring": style.BLUE,
    "waiting in the ring": style.SKY,
    "overwritten": "#BBBBBB",
    "for this window alone": style.PURPLE,
}


class Replay(Stream):
    """A stream at stride 1 that notes, after each sample, the use of each layer's columns."""

    def __init__(self, model: Model, signal: np.ndarray) -> None:
        model.check_signal(signal)
        super().__init__(make_plan(model, 1))
        self.signal, self.geometry = signal, geometry_of(self.plan.model)
        self.shown = [
            at for at, x in enumerate(self.layers) if x.columns > 1 and self.plan.stores[at]
        ]
        self.shown = self.shown or [0]
        self.places = {at: self._places(at) for at in self.shown}
        # Samples from now. A padded layer's last columns lie beyond it.
        self.times = np.arange(
            -model.window - MARGIN, 1 + max(p.max() for p in self.places.values())
        )
        self.values = {at: np.zeros((len(signal), self.layers[at].features)) for at in self.shown}
        self.held: dict[int, dict[int, int]] = {at: {} for at in self.shown}  # address: sample
        self.born: dict[int, set[int]] = {at: set() for at in self.shown}
        self.uses: list[dict[int, np.ndarray]] = []
        self.watch = self._note
        for frame in signal:
            self.uses.append({at: np.full(len(self.times), Use.NOTHING) for at in self.shown})
            self.push(frame)
            self._note_the_rest()

    def _places(self, layer: int) -> np.ndarray:
        """For each column, the newest sample that it depends on, if the window did not end."""
        found, window = self.geometry[layer], self.plan.model.window
        columns = np.arange(self.layers[layer].columns)
        if not found.shared:
            return (columns - columns[-1]) * min(found.spacing, window // len(columns))
        first = found.shared.start
        places = found.ready[first] + (columns - first) * found.spacing - window + 1
        return places.clip(-window - MARGIN)

    def _mark(self, layer: int, columns: np.ndarray, use: Use) -> None:
        """The use that comes first in Use wins, but an edge covers whatever lies there."""
        row, at = self.uses[-1][layer], self.places[layer][columns] - self.times[0]
        stays = (row[at] == Use.EDGE) | ((row[at] < use) & (use != Use.EDGE))
        row[at[~stays]] = use

    def _real(self, layer: int, columns: np.ndarray) -> np.ndarray:
        """Those that are shared, and see no sample from before the signal."""
        found, samples = self.geometry[layer], self.places[layer][columns] + len(self.uses) - 1
        return np.isin(columns, found.shared) & (samples >= found.field - 1)

    def _note(self, layer: int, columns: np.ndarray, values: np.ndarray) -> None:
        if layer not in self.shown:
            return
        self._mark(layer, columns[~np.isin(columns, self.geometry[layer].shared)], Use.EDGE)
        real = self._real(layer, columns)
        self._mark(layer, columns[real], Use.COMPUTED)
        samples = self.places[layer][columns[real]] + len(self.uses) - 1
        self.values[layer][samples] = values[real]
        self.born[layer].update(samples.tolist())
        if self.ring_slots(layer):
            addresses = self.plan.starts(layer, self.period, columns[real])
            self.held[layer].update(zip(addresses.tolist(), samples.tolist(), strict=True))

    def read(self, layer: int, columns: np.ndarray) -> np.ndarray:
        if layer in self.shown:
            self._mark(layer, columns[self._real(layer, columns)], Use.REUSED)
        return super().read(layer, columns)

    def _note_the_rest(self) -> None:
        samples = self.times + len(self.uses) - 1
        for layer, row in self.uses[-1].items():
            for use, own in (
                (Use.WAITING, self.held[layer].values()),
                (Use.OVERWRITTEN, self.born[layer]),
            ):
                row[(row == Use.NOTHING) & np.isin(samples, list(own))] = use

    def ring_slots(self, layer: int) -> int:
        return sum(s.ring.size for s in self.plan.stores[layer] if s.scratch_offset is None)

    def label(self, layer: int) -> str:
        own, slots = self.layers[layer], self.ring_slots(layer)
        size = sum(m.bytes for m in self.plan.members if m.name == f"{own.name}_ring")
        return f"{own.name}\n" + (f"{slots:,} slots, {size:,} B" if slots else "no ring")

    @functools.cached_property
    def shades(self) -> dict[int, np.ndarray]:
        spread = {at: (x - x.min()) / (np.ptp(x) or 1) for at, x in self.values.items()}
        return {at: 0.55 + 0.45 * x**0.5 for at, x in spread.items()}


@functools.lru_cache(maxsize=4)
def _empty_rings(replay: Replay) -> Backdrop:
    rows = max(3, 0.55 * len(replay.shown))
    figure, (top, bottom) = canvas(
        1.9 + 0.9 * rows, 2, left=1.7, top=0.7, height_ratios=[1, rows], hspace=0.08
    )
    labels, edges = list(map(replay.label, replay.shown)), replay.times[[0, -1]] + [-0.5, 0.5]
    bottom.set(yticks=range(len(labels)), yticklabels=labels, ylim=(len(labels) - 0.45, -0.45))
    bottom.set(xlim=edges, xlabel="samples from now")
    top.set(xlim=edges, ylim=(-128, 127), xticks=[], ylabel="input byte")
    legend_above(figure, [Patch(color=colour, label=use) for use, colour in _LEGEND.items()])
    return Backdrop(figure)


def picture(replay: Replay, sample: int) -> Picture:
    """The moment at which `sample` has been pushed."""
    model, backdrop, height = replay.plan.model, _empty_rings(replay), 32
    (top, bottom), times = backdrop.axes, replay.times + sample
    colours, strips = np.array([*map(to_rgb, _LEGEND.values()), (1, 1, 1)]), []
    for at, use in replay.uses[sample].items():
        rows = np.arange(height) * model.layers[at].features // height
        shade = np.where(use == Use.EDGE, 1, replay.shades[at][times.clip(0, sample)][:, rows].T)
        strips += [1 - shade[..., None] * (1 - colours[use]), np.ones((4, len(times), 3))]
    extent = (*bottom.get_xlim(), *bottom.get_ylim())
    missing, real = model.window - 1 - sample, times[(times >= 0) & (times <= sample)]
    state = f"{missing} more until the first decision" if missing > 0 else f"decision {-missing}"
    title = f"Stride 1, sample {sample}: {state}"
    marks = [
        bottom.imshow(
            np.concatenate(strips), aspect="auto", extent=extent, interpolation="nearest"
        ),
        top.text(0, 1.08, title, fontsize=11, transform=top.transAxes),
        *draw_signal(top, real - sample, replay.signal[real]),
    ]
    return backdrop.picture(f"the rings at sample {sample}", marks)
