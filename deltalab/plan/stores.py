"""Sizes each layer's storage from the order in which the runs write and read its columns."""

from typing import NamedTuple

import numpy as np

from deltalab.model.geometry import Geometry
from deltalab.model.graph import Model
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
        self.taken = np.zeros((0, 4), np.int64)  # start, end, born and dies, of each store
        self.size = 0

    def place(self, size: int, born: int, dies: int) -> int:
        size, offset = -(-size // 4) * 4, 0
        starts, ends, births, deaths = self.taken.T
        alive = (births <= dies) & (born <= deaths)
        for start, end in sorted(zip(starts[alive].tolist(), ends[alive].tolist(), strict=True)):
            if offset + size <= start:
                break
            offset = max(offset, end)
        self.taken = np.append(self.taken, [[offset, offset + size, born, dies]], axis=0)
        self.size = max(self.size, offset + size)
        return offset


def stores_of(
    model: Model, geometry: list[Geometry], demand: Demand, runs: tuple[Run, ...], period: int
) -> tuple[tuple[tuple[Store, ...], ...], int]:
    """The stores of every layer, and the bytes of scratch that the short-lived ones share."""
    scratch, stores = Scratch(), []
    for index, touches in enumerate(_touches(model, demand, runs)):
        layer = model.layers[index]
        shared = geometry[index].shared if index in demand.kept else range(0)
        own = []
        for part in (range(shared.start), shared, range(shared.stop, layer.columns)):
            inside = _within(touches, part)
            if not any(touch.writes for touch in inside):
                continue
            if part is shared:
                # Every sample of a period is stored, even one that nothing reads.
                earliest = max(0, model.window - period) if index == 0 else part.stop
                own.append(_ring(inside, earliest, *geometry[index].slide(period)))
            else:
                own.append(_in_scratch(inside, layer.columns, layer.features, scratch))
        stores.append(tuple(own))
    return tuple(stores), scratch.size


def _within(touches: list[Touch], part: range) -> list[Touch]:
    return [
        Touch(time, max(first, part.start), min(end, part.stop), writes)
        for time, first, end, writes in touches
        if max(first, part.start) < min(end, part.stop)
    ]


def _ring(touches: list[Touch], earliest: int, phases: int, advance: int) -> Store:
    first = min(earliest, *(touch.first for touch in touches))
    columns = range(first, max(touch.end for touch in touches))
    return Store(columns, Ring(_slots(touches, advance), phases, advance), None)


def _in_scratch(touches: list[Touch], all_columns: int, features: int, scratch: Scratch) -> Store:
    writes = [touch for touch in touches if touch.writes]
    columns = range(min(touch.first for touch in writes), max(touch.end for touch in writes))
    slots = min(_slots(touches, all_columns), len(columns))
    offset = scratch.place(slots * features, born=writes[0].time, dies=touches[-1].time)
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
            for read in () if run.layer in demand.folds else reads:
                first = run.first * read.stride - read.pad
                last = (run.end - 1) * read.stride - read.pad + read.reach
                touches[read.source].append(Touch(time, first, last + 1, False))
        elif run.action is not Action.CLEAR:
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
