"""The plans that one strategy gives, for each size of burst."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from deltalab.cores import Target
from deltalab.kernels import kernels_for
from deltalab.kernels.kernel import Steady
from deltalab.model.geometry import geometry_of, is_fold
from deltalab.model.graph import Model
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


def plans_of(request: Request, strategy: Strategy, bursts: list[int]) -> Iterator[Plan]:
    """`bursts` go from long to short. Plans whose kernels take fewer columns follow each."""
    model = simplified(request.model)
    if strategy.twin:
        model = with_twin(model, strategy.twin)
    elif strategy.folding is Folding.SLIDE:
        model = with_block_maxima(model)
    names, geometry = [layer.name for layer in model.layers], geometry_of(model)
    last_kept = names.index(strategy.keep) if strategy.keep else len(names)
    demand = demand_of(model, geometry, request.period, strategy.folding, last_kept)
    previous, most = None, 0
    for burst in bursts:
        runs = schedule(model, geometry, demand, request.period, burst)
        runs = with_edges_joined(runs) if request.stride == request.period else runs
        most = most or max(MAX_RUNS, 4 * len(runs))
        if len(runs) > most:
            return
        if runs == previous:
            continue
        previous = runs
        stores, scratch_bytes = stores_of(model, geometry, demand, runs, request.period)
        plan = Plan(
            source=request.model,
            model=model,
            target=request.target,
            stride=request.stride,
            period=request.period,
            strategy=replace(strategy, batch=burst),
            runs=runs,
            stores=stores,
            scratch_bytes=scratch_bytes,
            folds=demand.folds,
            kernels={},
        )
        yield (plan := with_cheapest_kernels(plan, plan.strategy))
        for fewer in (replace(plan.strategy, wide=False), replace(plan.strategy, paired=False)):
            if plan.most_columns > fewer.most_columns:
                yield (plan := with_cheapest_kernels(plan, fewer))


def with_cheapest_kernels(plan: Plan, strategy: Strategy) -> Plan:
    model, stores, computes = plan.model, plan.stores, defaultdict(list)
    for run in plan.runs:
        if run.action is Action.COMPUTE:
            computes[run.layer].append(run)
    chosen = {}
    for index, own in sorted(computes.items()):
        layer = model.layers[index]
        sources = tuple(model.layers[read.source] for read in layer.reads)
        source = stores[layer.reads[0].source] if layer.reads else ()
        may_keep = strategy.edge_sums and index not in plan.streamed
        steady = _steady(own, stores[index], source, may_keep)
        options = kernels_for(layer, sources, is_fold(layer, model), strategy.tuned, steady)
        if len(options) > 1:
            options = [each for each in options if each.columns_per_call <= strategy.most_columns]
        if len(options) > 1:
            spans = [(plan.target.isa, run.first, run.end) for run in own]
            options = sorted(options, key=lambda k: sum(cycles_of(k, *span) for span in spans))
        chosen[index] = options[0]
    return replace(plan, strategy=strategy, kernels=chosen)


def _steady(
    runs: list[Run], own: tuple[Store, ...], source: tuple[Store, ...], may_keep: bool
) -> Steady | None:
    new, ring = [run.while_waiting for run in runs if run.always], _moving_by_one(own)
    if not ring or len(new) != 1 or new[0].end - new[0].first != 1:
        return None
    steady = Steady(new[0].first, ring.ring.phases, runs != new)
    spans = [(run.first, run.end) for run in runs]
    if may_keep and runs != new and spans == sorted(spans) and (taps := _moving_by_one(source)):
        return steady._replace(runs=tuple(spans), oldest_tap=taps.columns.start)
    return steady


def _moving_by_one(stores: tuple[Store, ...]) -> Store | None:
    """A layer's ring, if that gets one new column in each period."""
    return next((x for x in stores if x.scratch_offset is None and x.ring.advance == 1), None)
