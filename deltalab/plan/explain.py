"""A plan in words: a row for each layer, and what limits the gain."""

import math
from dataclasses import dataclass

from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.model.ops import Gather
from deltalab.plan.plan import Action, Folding, Plan


@dataclass(frozen=True)
class LayerRow:
    name: str
    columns: int
    features: int
    receptive_field: int  # samples
    shared: int  # columns of each kind
    edge: int
    whole_window: int
    computed: int  # columns for one decision
    ring_bytes: int  # state that outlives a decision: rings and running totals
    macs: int  # for one decision
    window_macs: int
    spacing: int  # samples from one column to the next
    kernel: str | None  # of the C


def layer_rows(plan: Plan) -> list[LayerRow]:
    computed, macs = ([0] * len(plan.model.layers) for _ in range(2))
    computed[0] = min(plan.stride, plan.model.window)
    for run in plan.runs:
        macs[run.layer] += plan.macs_of(run)
        if run.action is Action.COMPUTE:
            computed[run.layer] += (run.end - run.first) * plan.repeats(run)
    held = plan.bytes_by_layer
    window_macs = {layer.name: layer.columns * layer.op.macs for layer in plan.source.layers}
    rows = []
    for index, found in enumerate(geometry_of(plan.model)):
        layer = plan.model.layers[index]
        after_fold = any(fold <= index for fold in plan.folds)
        whole = found.whole or (layer.columns == 1 and (after_fold or not found.shared))
        shared = 0 if whole else len(found.shared)
        rows.append(
            LayerRow(
                name=layer.name,
                columns=layer.columns,
                features=layer.features,
                receptive_field=found.field,
                spacing=found.spacing,
                shared=shared,
                edge=0 if whole else layer.columns - shared,
                whole_window=layer.columns if whole else 0,
                computed=computed[index],
                ring_bytes=held[layer.name],
                macs=macs[index],
                window_macs=window_macs.get(layer.name, 0),
                kernel=plan.kernels[index].name if index in plan.kernels else None,
            )
        )
    return rows


def advice(plan: Plan) -> list[str]:
    """What the user should know about the file and the plan."""
    found = [*plan.model.notes]
    left = {layer.name: layer.features for layer in plan.model.layers}
    dead = [
        f"{1 - left[layer.name] / layer.features:.0%} of {layer.name}"
        for layer in plan.source.layers
        if layer.op.macs and left[layer.name] < layer.features
    ]
    if dead:
        found.append(f"Channels that are zero for every input are left out: {', '.join(dead)}.")
    if names := [kernel.layer.name for kernel in plan.kernels.values() if kernel.resident]:
        found.append(
            f"The budget has room to keep the weights of {', '.join(names)} in RAM, where they "
            "wait for no flash. They count among those layers' state."
        )
    return found + limits_of(plan)


def limits_of(plan: Plan) -> list[str]:
    """Sentences that name what keeps the work per decision from being less."""
    if plan.stride >= plan.model.window:
        return ["The windows do not overlap, so nothing is reused."]
    if plan.strategy.keep == "input" and plan.strategy.folding is Folding.RESCAN:
        return ["Only the input is kept: every decision recomputes its window."]
    topics = _about_edges, _about_whole_windows, _about_head, _about_stride, _about_budget
    found = [sentence for about in topics if (sentence := about(plan))]
    return found or ["Every column is computed once: only the stride limits the gain."]


def _share(plan: Plan, macs: int) -> float:
    return macs / max(1, plan.macs_per_decision)


def edge_share(plan: Plan) -> float:
    """Of a decision's MACs."""
    rows, macs = layer_rows(plan), 0
    for run in (run for run in plan.runs if run.action is Action.COMPUTE and rows[run.layer].edge):
        shared = plan.geometry[run.layer].shared
        edges = sum(column not in shared for column in range(run.first, run.end))
        macs += plan.macs_of(run) * edges // (run.end - run.first)
    return _share(plan, macs)


def _about_edges(plan: Plan) -> str | None:
    if (share := edge_share(plan)) < 0.1:
        return None
    first = next(row.name for row in layer_rows(plan) if row.edge)
    return f"Padding, from {first} on, makes edges that no window shares: {share:.0%} of the MACs."


def whole_window_layer(model: Model) -> str | None:
    """The name of the first layer that computes several columns from the whole window."""
    for layer, found in zip(model.layers, geometry_of(model), strict=True):
        if found.whole and layer.columns > 1 and not isinstance(layer.op, Gather):
            return layer.name
    return None


def _about_whole_windows(plan: Plan) -> str | None:
    layers, geometry = plan.model.layers, geometry_of(plan.model)
    for index, layer in enumerate(layers):
        flattens = isinstance(layer.op, Gather) and layer.columns == 1 and geometry[index].field > 1
        flattens = flattens and any(read.kernel > 1 for read in layer.reads)
        if layer.reads and plan.stores[index] and (geometry[index].whole or flattens):
            later = sum(plan.macs_of(run) for run in plan.runs if run.layer >= index)
            if not later and layer.columns == 1:  # such as outputs that are joined
                continue
            restarts = layer.op.recurrent_state
            return (
                f"{layer.name} {'restarts in each' if restarts else 'needs the whole'} window, so "
                f"from there on nothing is shared: {_share(plan, later):.0%} of the MACs."
            )
    return None


def _about_head(plan: Plan) -> str | None:
    layers = plan.model.layers
    head = [run for run in plan.runs if layers[run.layer].columns == 1 and plan.macs_of(run)]
    share = _share(plan, sum(map(plan.macs_of, head)))
    if share < 0.25:
        return None
    return (
        f"From {layers[min(run.layer for run in head)].name} on, {share:.0%} of the MACs are in "
        "layers with one column, which no window shares."
    )


def grid_of(model: Model) -> int:
    """The strides that line up with the layers' own are its multiples."""
    return math.lcm(*(found.spacing for found in geometry_of(model) if len(found.shared) > 1))


def _about_stride(plan: Plan) -> str | None:
    grid = grid_of(plan.model)
    if plan.stride % grid == 0:
        return None
    phases = max(ring.phases for ring in plan.rings.values())
    so = f"up to {phases} phases are computed" if phases > 1 else "later layers share nothing"
    return f"Stride {plan.stride} does not line up with the layers' own {grid}, so {so}."


def _about_budget(plan: Plan) -> str | None:
    strategy, ways = plan.strategy, []
    if strategy.twin:
        ways.append(f"a second pipeline from {strategy.twin} recomputes the oldest columns")
    if strategy.keep:
        ways.append(f"the layers after {strategy.keep} keep no rings")
    return f"To fit the RAM, {', and '.join(ways)}." if ways else None
