"""A plan in words: a row for each layer, and what limits the gain."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.model.ops import Gather
from deltalab.plan.plan import Action, Folding, Plan, Run

# The least shares of the MACs that are worth a sentence. Every model has some head.
NOTABLE_EDGES = 0.1
NOTABLE_HEAD = 0.25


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
    computed = Counter({0: min(plan.stride, plan.model.window)})
    macs = Counter[int]()
    for run in plan.runs:
        macs[run.layer] += plan.macs_of(run)
        if run.action is Action.COMPUTE:
            computed[run.layer] += len(run.columns) * plan.repeats(run)
    held = plan.bytes_by_layer
    window_macs = {layer.name: layer.columns * layer.op.macs for layer in plan.source.layers}
    rows = []
    for index, layer in enumerate(plan.model.layers):
        geometry = plan.geometry[index]
        after_fold = any(fold <= index for fold in plan.folds)
        whole = geometry.whole or (layer.columns == 1 and (after_fold or not geometry.shared))
        shared = len(geometry.shared)
        kinds = (0, 0, layer.columns) if whole else (shared, layer.columns - shared, 0)
        shape = layer.columns, layer.features, geometry.field
        work = computed[index], held[layer.name], macs[index], window_macs.get(layer.name, 0)
        kernel = plan.kernels[index].name if index in plan.kernels else None
        rows.append(LayerRow(layer.name, *shape, *kinds, *work, geometry.spacing, kernel))
    return rows


def advice(plan: Plan) -> list[str]:
    """What the user should know about the file and the plan."""
    notes = [*plan.model.notes]
    left = {layer.name: layer.features for layer in plan.model.layers}
    dead = [
        f"{1 - left[layer.name] / layer.features:.0%} of {layer.name}"
        for layer in plan.source.layers
        if layer.op.macs and left[layer.name] < layer.features
    ]
    if dead:
        notes.append(f"Channels that are zero for every input are left out: {', '.join(dead)}.")
    if names := [kernel.layer.name for kernel in plan.kernels.values() if kernel.in_ram]:
        notes.append(
            f"Weights of {', '.join(names)} are copied to RAM, where they wait for no flash. "
            "A smaller budget leaves them in flash."
        )
    return notes + limits_of(plan)


def limits_of(plan: Plan) -> list[str]:
    """Sentences that name what keeps the work per decision from being less."""
    if plan.stride >= plan.model.window:
        return ["The windows do not overlap, so nothing is reused."]
    if plan.strategy.keep == "input" and plan.strategy.folding is Folding.RESCAN:
        return ["Only the input is kept: every decision recomputes its window."]
    topics = _about_edges, _about_whole_windows, _about_head, _about_stride, _about_budget
    sentences = [sentence for about in topics if (sentence := about(plan))]
    return sentences or ["Every column is computed once: only the stride limits the gain."]


def _share(plan: Plan, runs: Iterable[Run]) -> float:
    """Of a decision's MACs."""
    return sum(map(plan.macs_of, runs)) / max(1, plan.macs_per_decision)


def edge_share(plan: Plan) -> float:
    rows = layer_rows(plan)
    edges = (
        run._replace(first=column, end=column + 1)
        for run in plan.runs
        if run.action is Action.COMPUTE and rows[run.layer].edge
        for column in run.columns
        if column not in plan.geometry[run.layer].shared
    )
    return _share(plan, edges)


def _about_edges(plan: Plan) -> str | None:
    if (share := edge_share(plan)) < NOTABLE_EDGES:
        return None
    first = next(row.name for row in layer_rows(plan) if row.edge)
    return f"Padding, from {first} on, makes edges that no window shares: {share:.0%} of the MACs."


def whole_window_layer(model: Model) -> str | None:
    """The name of the first layer that computes several columns from the whole window."""
    for layer, geometry in zip(model.layers, geometry_of(model), strict=True):
        if geometry.whole and layer.columns > 1 and not isinstance(layer.op, Gather):
            return layer.name
    return None


def _about_whole_windows(plan: Plan) -> str | None:
    for index, kernel in plan.kernels.items():
        layer = kernel.layer
        geometry = plan.geometry[index]
        joins = isinstance(layer.op, Gather) and any(read.kernel > 1 for read in layer.reads)
        flattens = joins and layer.columns == 1 and geometry.field > 1
        if layer.reads and (geometry.whole or flattens):
            share = _share(plan, (run for run in plan.runs if run.layer >= index))
            if share or layer.columns > 1:  # unlike outputs that are only joined
                does = "restarts in each" if layer.op.recurrent_state else "needs the whole"
                return (
                    f"{layer.name} {does} window, so from there on nothing is shared: "
                    f"{share:.0%} of the MACs."
                )
    return None


def _about_head(plan: Plan) -> str | None:
    layers = plan.model.layers
    head = [run for run in plan.runs if layers[run.layer].columns == 1 and plan.macs_of(run)]
    if (share := _share(plan, head)) < NOTABLE_HEAD:
        return None
    first = layers[min(run.layer for run in head)].name
    return (
        f"From {first} on, {share:.0%} of the MACs are in layers with one column, which no window "
        "shares."
    )


def grid_of(model: Model) -> int:
    """The strides that line up with the layers' own are its multiples."""
    return math.lcm(*(layer.spacing for layer in geometry_of(model) if len(layer.shared) > 1))


def _about_stride(plan: Plan) -> str | None:
    grid = grid_of(plan.model)
    if plan.stride % grid == 0:
        return None
    phases = max(ring.phases for ring in plan.rings.values())
    so = f"up to {phases} phases are computed" if phases > 1 else "later layers share nothing"
    return f"Stride {plan.stride} does not line up with the layers' own {grid}, so {so}."


def _about_budget(plan: Plan) -> str | None:
    ways = []
    if plan.strategy.twin:
        ways.append(f"a second pipeline from {plan.strategy.twin} recomputes the oldest columns")
    if plan.strategy.keep:
        ways.append(f"the layers after {plan.strategy.keep} keep no rings")
    return f"To fit the RAM, {', and '.join(ways)}." if ways else None
