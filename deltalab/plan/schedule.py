"""Puts a period's work in order: a burst every so many samples, layer by layer within a burst."""

from itertools import pairwise

import numpy as np

from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.plan.demand import ALWAYS, Demand
from deltalab.plan.plan import Action, Run


def schedule(model: Model, demand: Demand, period: int, burst: int) -> tuple[Run, ...]:
    geometry = geometry_of(model)
    last = model.window - 1
    runs = []
    for index, tasks in enumerate(demand.tasks):
        for action, need, read in tasks:
            if action in (Action.ADD, Action.ADD_EDGE, Action.SPREAD):
                ready = geometry[model.layers[index].reads[read].source].ready
            else:  # a fold has one column, and removes others once that is done
                ready = np.resize(geometry[index].ready, len(need))
            due = last - (last - ready) // burst * burst
            changes = np.flatnonzero(np.diff(need) | np.diff(np.where(need, due, 0))) + 1
            for first, end in pairwise([0, *changes.tolist(), len(need)]):
                if need[first]:
                    always = bool(need[first] == ALWAYS)
                    runs.append(Run(int(due[first]), index, action, first, end, always, read))
    runs.sort(key=lambda run: run.sample)  # stable, so layers and tasks keep their order
    # Work on samples from before the period waits for its first sample.
    return tuple(run._replace(sample=max(run.sample, model.window - period)) for run in runs)


def with_edges_joined(runs: tuple[Run, ...]) -> tuple[Run, ...]:
    """New columns and the edge after them as one run, which a kernel can take in pairs."""
    joined: list[Run] = []
    for run in runs:
        last = joined[-1] if joined else run
        if last.always and run == last._replace(first=last.end, end=run.end, always=False):
            joined[-1] = last._replace(end=run.end, edges=len(run.columns))
        else:
            joined.append(run)
    return tuple(joined)
