"""Sizes each layer's storage from the order in which the runs write and read its columns."""

from bisect import insort
from typing import NamedTuple

from deltalab.kernels.text import round_up
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Layer, Model
from deltalab.plan.demand import Demand
from deltalab.plan.plan import Action, Ring, Run, Store


class Touch(NamedTuple):
    """A run writes or reads columns first..end of a layer."""

    time: int  # the run's place in the period
    first: int
    end: int
    writes: bool


class Scratch:
    """Gives each store the lowest offset that is free for as long as it lives."""

    def __init__(self) -> None:
        self.taken: list[tuple[int, int, int, int]] = []  # start, end, born and dies, in order
        self.size = 0

    def place(self, size: int, born: int, dies: int) -> int:
        size = round_up(size)
        offset = 0
        for start, end, birth, death in self.taken:
            if birth <= dies and born <= death and start < offset + size:
                offset = max(offset, end)
        insort(self.taken, (offset, offset + size, born, dies))
        self.size = max(self.size, offset + size)
        return offset


def stores_of(
    model: Model, demand: Demand, runs: tuple[Run, ...], period: int
) -> tuple[list[list[Store]], int]:
    """The stores of every layer, and the bytes of scratch that the short-lived ones share."""
    scratch = Scratch()
    stores: list[list[Store]] = [[] for _ in model.layers]
    for index, touches in enumerate(_touches(model, demand, runs)):
        layer = model.layers[index]
        geometry = geometry_of(model)[index]
        shared = geometry.shared if index in demand.kept else range(0)
        for part in (range(shared.start), shared, range(shared.stop, layer.columns)):
            inside = _within(touches, part)
            if not any(touch.writes for touch in inside):
                continue
            if part is shared:
                # Every sample of a period is stored, even one that nothing reads.
                earliest = max(0, model.window - period) if index == 0 else part.stop
                stores[index].append(_ring(inside, earliest, *geometry.slide(period)))
            else:
                stores[index].append(_in_scratch(inside, layer, scratch))
    return stores, scratch.size


def _within(touches: list[Touch], part: range) -> list[Touch]:
    return [
        Touch(time, max(first, part.start), min(end, part.stop), writes)
        for time, first, end, writes in touches
        if max(first, part.start) < min(end, part.stop)
    ]


def _ring(touches: list[Touch], earliest: int, phases: int, advance: int) -> Store:
    first = min(earliest, *(touch.first for touch in touches))
    columns = range(first, max(touch.end for touch in touches))
    return Store(columns, Ring(_slots(touches, advance), phases, advance))


def _in_scratch(touches: list[Touch], layer: Layer, scratch: Scratch) -> Store:
    writes = [touch for touch in touches if touch.writes]
    columns = range(min(touch.first for touch in writes), max(touch.end for touch in writes))
    slots = min(_slots(touches, layer.columns), len(columns))
    offset = scratch.place(slots * layer.features, born=writes[0].time, dies=touches[-1].time)
    return Store(columns, Ring(slots), offset)


def _touches(model: Model, demand: Demand, runs: tuple[Run, ...]) -> list[list[Touch]]:
    touches: list[list[Touch]] = [[] for _ in model.layers]
    arrived = -1
    for time, run in enumerate(runs):
        if run.sample > arrived:
            arrived = run.sample
            touches[0].append(Touch(time, arrived, arrived + 1, True))
        reads = model.layers[run.layer].reads
        if run.action is Action.COMPUTE:
            touches[run.layer].append(Touch(time, run.first, run.end, True))
        if run.layer not in demand.folds:
            for read in reads:
                first = run.first * read.stride - read.pad
                last = (run.end - 1) * read.stride - read.pad + read.reach
                touches[read.source].append(Touch(time, first, last + 1, False))
        elif run.action not in (Action.COMPUTE, Action.CLEAR):
            touches[reads[run.read].source].append(Touch(time, run.first, run.end, False))
    touches[0].append(Touch(len(runs), model.window - 1, model.window, True))
    touches[-1].append(Touch(len(runs), 0, model.layers[-1].columns, False))
    return touches


def _slots(touches: list[Touch], advance: int) -> int:
    """The most that ever lies between the newest column and the oldest that is still to be used."""
    oldest = min(touch.first for touch in touches) + advance  # the next round's
    still_used = []
    for touch in reversed(touches):
        oldest = min(oldest, touch.first)
        still_used.append(oldest)
    newest = max(touch.end for touch in touches if touch.writes) - advance  # the last round's
    slots = 1
    for touch, oldest in zip(touches, reversed(still_used), strict=True):
        if touch.writes:
            newest = max(newest, touch.end)
        slots = max(slots, newest - oldest)
    return slots
