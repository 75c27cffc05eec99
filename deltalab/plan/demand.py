"""Which columns one period has to compute, found by walking back from the output."""

from math import ceil
from typing import NamedTuple

import numpy as np

from deltalab.model.geometry import geometry_of, is_fold
from deltalab.model.graph import Layer, Model, Read
from deltalab.plan.plan import Action, Fold, Folding, Ring

# How badly a column is needed: not at all, for a decision, or in every period.
NEVER, DECIDING, ALWAYS = range(3)


class Task(NamedTuple):
    action: Action
    need: np.ndarray  # for each column of the layer, or of a fold's source
    read: int = 0


class Demand(NamedTuple):
    tasks: list[list[Task]]  # for each layer
    kept: set[int]  # the layers whose shared columns outlive the period
    folds: dict[int, Fold]


def demand_of(model: Model, period: int, folding: Folding, last_kept: int) -> Demand:
    wanted = [np.zeros(layer.columns, np.int8) for layer in model.layers]  # by later layers
    wanted[-1][:] = DECIDING
    demand = Demand([[] for _ in model.layers], {0}, {})
    for index in range(len(model.layers) - 1, 0, -1):
        layer = model.layers[index]
        need = wanted[index]
        if not need.any():
            continue
        if is_fold(layer, model):
            demand.folds[index] = _fold(model, layer, period, folding, need[0])
            demand.tasks[index] = _fold_tasks(model, layer, demand.folds[index], need)
            for task in demand.tasks[index]:
                if task.action not in (Action.COMPUTE, Action.CLEAR):
                    columns = wanted[layer.reads[task.read].source]
                    np.maximum(columns, task.need, out=columns)
            continue
        geometry = geometry_of(model)[index]
        if layer.op.recurrent_state:  # every step up to the last that is read
            steps = need[::-1] if layer.op.backward else need
            steps[: np.flatnonzero(steps)[-1]] = DECIDING
        if layer.op.carried:
            need[: geometry.shared.stop] = DECIDING
        new = _without_reused(need, geometry.shared, geometry.slide(period)[1])
        saves = np.count_nonzero(new) < np.count_nonzero(need)
        if layer.op.carried or (saves and index <= last_kept):
            demand.kept.add(index)
            need = new
        demand.tasks[index] = [Task(Action.COMPUTE, need)]
        for read in layer.reads:
            _mark_taps(wanted[read.source], read, need)
    return demand


def _without_reused(need: np.ndarray, shared: range, advance: int) -> np.ndarray:
    """A shared column is computed by the first window to want it, where it lies furthest right."""
    columns = shared.start + np.flatnonzero(need[shared.start : shared.stop])[::-1]
    _, rightmost = np.unique(columns % advance, return_index=True)
    new = need.copy()
    new[columns] = NEVER
    new[columns[rightmost]] = ALWAYS
    return new


def _mark_taps(wanted: np.ndarray, read: Read, need: np.ndarray) -> None:
    for level in (DECIDING, ALWAYS):
        columns = np.flatnonzero(need == level)
        taps = read.taps(columns if read.stride else columns[:1])
        taps = taps[(taps >= 0) & (taps < len(wanted))]
        wanted[taps] = np.maximum(wanted[taps], level)


def _fold(model: Model, layer: Layer, period: int, folding: Folding, need: int) -> Fold:
    read = layer.reads[0]
    source = geometry_of(model)[read.source]
    shared = range(
        max(source.shared.start, -read.pad), min(source.shared.stop, read.kernel - read.pad)
    )
    phases, advance = source.slide(period)
    if len(shared) > advance and need == DECIDING:
        if folding is Folding.PENDING:
            return Fold(folding, shared, advance, Ring(ceil(len(shared) / advance), phases, 1))
        if folding is Folding.SLIDE and layer.op.reversible:
            return Fold(folding, shared, advance, Ring(1, phases), len(shared) < read.kernel)
    return Fold(Folding.RESCAN, shared, advance, Ring(1))


def _fold_tasks(model: Model, layer: Layer, fold: Fold, need: np.ndarray) -> list[Task]:
    reads = layer.reads
    taps = range(-reads[0].pad, reads[0].kernel - reads[0].pad)
    early = len(reads) - 1  # a twin, if there is one, supplies the window's oldest columns

    def over(action: Action, first: int, end: int, level: int, read: int = 0) -> Task:
        columns = np.zeros(model.layers[reads[0].source].columns, np.int8)
        columns[first:end] = level
        return Task(action, columns, read)

    compute = Task(Action.COMPUTE, need)
    if fold.mode is Folding.RESCAN:
        return [over(Action.ADD, taps.start, taps.stop, need[0]), compute, Task(Action.CLEAR, need)]
    first = fold.shared.start
    end = fold.shared.stop
    add_edge = Action.ADD_EDGE if fold.edges_apart else Action.ADD
    left = over(add_edge, taps.start, first, DECIDING, early)
    right = over(add_edge, end, taps.stop, DECIDING)
    if fold.mode is Folding.PENDING:
        entering = over(Action.SPREAD, end - fold.advance, end, ALWAYS)
        return [left, entering, right, compute, Task(Action.CLEAR, np.array([ALWAYS]))]
    entering = over(Action.ADD, end - fold.advance, end, ALWAYS)
    leaving = over(Action.REMOVE, first, first + fold.advance, ALWAYS, early)
    return [left, entering, right, compute, leaving]
