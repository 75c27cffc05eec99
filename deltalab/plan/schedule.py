"""Puts a period's work in order: a burst every `batch` samples, layer by layer within a burst."""

import numpy as np

from deltalab.model.geometry import Geometry
from deltalab.model.graph import Model
from deltalab.plan.demand import ALWAYS, Demand
from deltalab.plan.plan import Action, Run


def schedule(
    model: Model, geometry: list[Geometry], demand: Demand, period: int, batch: int
) -> tuple[Run, ...]:
    last = model.window - 1
    runs = []
    for index, tasks in enumerate(demand.tasks):
        for action, need, read in tasks:
            columns = np.flatnonzero(need)
            if not len(columns):
                continue
            if action in (Action.ADD, Action.ADD_EDGE, Action.SPREAD):
                ready = geometry[model.layers[index].reads[read].source].ready[columns]
            elif action is Action.REMOVE:
                ready = geometry[index].ready.repeat(len(columns))
            else:
                ready = geometry[index].ready[columns]
            due = last - (last - ready) // batch * batch
            levels = need[columns]
            breaks = (columns[1:] - columns[:-1] > 1) | (due[1:] != due[:-1])
            starts = [0, *(np.flatnonzero(breaks | (levels[1:] != levels[:-1])) + 1).tolist()]
            for start, stop in zip(starts, [*starts[1:], len(columns)], strict=True):
                first, always = int(columns[start]), bool(levels[start] == ALWAYS)
                end = first + stop - start
                runs.append(Run(int(due[start]), index, action, first, end, always, read))
    runs.sort(key=lambda run: run.sample)  # stable, so layers and tasks keep their order
    # Work on samples from before the period waits for its first sample.
    opening = model.window - period
    return tuple(run if run.sample >= opening else run._replace(sample=opening) for run in runs)


def with_edges_joined(runs: tuple[Run, ...]) -> tuple[Run, ...]:
    """New columns and the edge after them as one run, which a kernel can take in pairs."""
    joined: list[Run] = []
    for run in runs:
        last = joined[-1] if joined else run
        if last.always and run == last._replace(first=last.end, end=run.end, always=False):
            joined[-1] = last._replace(end=run.end, edges=run.end - run.first)
        else:
            joined.append(run)
    return tuple(joined)
