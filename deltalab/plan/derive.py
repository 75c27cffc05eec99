"""The plans that one strategy gives, for each size of burst."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from deltalab.cores import Target
from deltalab.cores.devices import Device
from deltalab.kernels import KERNELS
from deltalab.kernels.kernel import FoldKernel, Kernel, Steady
from deltalab.model.graph import Layer, Model
from deltalab.plan.cost import cycles_of
from deltalab.plan.demand import demand_of
from deltalab.plan.equivalents import simplified, with_block_maxima, with_twin
from deltalab.plan.plan import Action, Folding, Plan, Run, Store, Strategy
from deltalab.plan.schedule import schedule, with_edges_joined
from deltalab.plan.stores import stores_of

MAX_RUNS = 140  # each is a call in flash; a deep model may have four times its fewest


class Request(NamedTuple):
    model: Model
    target: Target
    stride: int
    period: int
    device: Device | None = None


def plans_of(request: Request, strategy: Strategy, bursts: list[int]) -> Iterator[Plan]:
    """`bursts` go from long to short. Plans whose kernels take fewer columns follow each."""
    model = simplified(request.model, strategy.chains)
    if strategy.twin:
        model = with_twin(model, strategy.twin)
    elif strategy.folding is Folding.SLIDE:
        model = with_block_maxima(model)
    names = [layer.name for layer in model.layers]
    last_kept = names.index(strategy.keep) if strategy.keep else len(names)
    demand = demand_of(model, request.period, strategy.folding, last_kept)
    schedules: list[tuple[Run, ...]] = []
    for burst in bursts:
        runs = schedule(model, demand, request.period, burst)
        if request.stride == request.period:
            runs = with_edges_joined(runs)
        if runs in schedules:
            continue
        schedules.append(runs)
        if len(runs) > max(MAX_RUNS, 4 * len(schedules[0])):
            return
        stores, scratch_bytes = stores_of(model, demand, runs, request.period)
        plan = Plan(*request, model, strategy, runs, stores, scratch_bytes, demand.folds, {})
        yield (plan := with_cheapest_kernels(plan, burst=burst))
        for columns in (2, 1):
            if plan.most_columns > columns:
                yield (plan := with_cheapest_kernels(plan, most_columns=columns))


def with_cheapest_kernels(plan: Plan, **changes: Any) -> Plan:
    """For the plan's strategy with those changes."""
    strategy = replace(plan.strategy, **changes)
    fetch_waits = plan.flash.fetch_waits if plan.device else 0
    chosen = {}
    for (index, action, _), runs in sorted(plan.steps.items()):
        if action is not Action.COMPUTE:
            continue
        layer = plan.model.layers[index]
        sources = tuple(plan.model.layers[read.source] for read in layer.reads)
        steady = _steady(plan, runs, strategy.edge_sums and index not in plan.streamed)
        options = kernels_for(
            index in plan.folds,
            layer,
            sources,
            strategy.tuned,
            steady,
            plan.target.isa,
            fetch_waits,
        )
        if len(options) > 1:
            options = [
                kernel for kernel in options if kernel.columns_per_call <= strategy.most_columns
            ]
            options.sort(key=lambda kernel: sum(cycles_of(kernel, run.columns) for run in runs))
        chosen[index] = options[0]
    return replace(plan, strategy=strategy, kernels=chosen)


@functools.lru_cache(maxsize=4096)  # a kernel remembers what it found out about its weights
def kernels_for(is_fold: bool, layer: Layer, *setting: Any) -> list[Kernel]:
    """Every kernel that applies to a layer. `setting` is the rest of a Kernel's fields."""
    kernels = (
        kind(layer, layer.op, *setting)
        for kind in KERNELS
        if issubclass(kind, FoldKernel) == is_fold and isinstance(layer.op, kind.serves)
    )
    return [kernel for kernel in kernels if kernel.applies()]


def _steady(plan: Plan, runs: list[Run], may_keep_sums: bool) -> Steady | None:
    index = runs[0].layer
    new = [run.while_waiting for run in runs if run.always]
    store = _moving_by_one(plan.stores[index])
    if not store or len(new) != 1 or len(new[0].columns) != 1:
        return None
    steady = Steady(new[0].first, store.ring.phases, runs != new)
    source = _moving_by_one(plan.stores[plan.model.layers[index].reads[0].source])
    in_order = runs == sorted(runs, key=lambda run: run.first)
    if may_keep_sums and steady.beside_edges and in_order and source:
        spans = tuple(run.columns for run in runs)
        return steady._replace(runs=spans, oldest_tap=source.columns.start)
    return steady


def _moving_by_one(stores: list[Store]) -> Store | None:
    """A layer's ring, if that gets one new column in each period."""
    return next((store for store in stores if store.ring.advance == 1), None)
