"""A plan in words: a row for each layer, and what limits the gain."""

import functools
import math
from dataclasses import dataclass

from deltalab.errors import Refused
from deltalab.model.geometry import Geometry, geometry_of
from deltalab.model.graph import Model
from deltalab.model.ops import Gather
from deltalab.plan.cost import estimate_cycles
from deltalab.plan.equivalents import TWIN
from deltalab.plan.plan import Action, Folding, Plan
from deltalab.plan.search import make_plan
from deltalab.rewrite.unpadding import without_padding

_UNPAD = "deltalab unpad MODEL --out NEW.tflite"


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
        whole = found.whole or (layer.columns == 1 and not found.shared)
        whole = whole or (layer.columns == 1 and _after_fold(plan, index))
        shared = 0 if whole else len(found.shared)
        rows.append(
            LayerRow(
                name=layer.name,
                columns=layer.columns,
                features=layer.features,
                receptive_field=found.field,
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


def _after_fold(plan: Plan, index: int) -> bool:
    return any(fold <= index for fold in plan.folds)


def advice(plan: Plan) -> list[str]:
    """What the user should know about the file and the plan."""
    return [*_remarks(plan), *_limits(plan)]


def main_limit(plan: Plan) -> str:
    """The sentence of the advice that matters most: the way out, where there is one."""
    found = _limits(plan)
    return next((sentence for sentence in found if sentence.startswith(_UNPAD)), found[0])


def _remarks(plan: Plan) -> list[str]:
    """About the file, and about RAM that holds no columns."""
    names = [plan.model.layers[at].name for at, kernel in plan.kernels.items() if kernel.resident]
    resident = (
        f"The budget has room to keep the weights of {', '.join(names)} in RAM, where they wait "
        "for no flash. They count among those layers' ring bytes."
    )
    return [*plan.model.notes, *_about_dead_channels(plan), *[resident] * bool(names)]


def _about_dead_channels(plan: Plan) -> list[str]:
    left = {layer.name: layer.features for layer in plan.model.layers}
    shares = [
        f"{1 - left[layer.name] / layer.features:.0%} of {layer.name}"
        for layer in plan.source.layers
        if layer.op.macs and left[layer.name] < layer.features
    ]
    sentence = f"Channels that are zero for every input are left out: {', '.join(shares)}."
    return [sentence] * bool(shares)


def _limits(plan: Plan) -> list[str]:
    """Sentences that name what keeps the work per decision from being less."""
    if plan.strategy.keep == "input" and plan.strategy.folding is Folding.RESCAN:
        return ["Only the input is kept: every decision recomputes its window."]
    geometry = geometry_of(plan.model)
    found = [
        edges := _about_edges(plan, geometry),
        edges and _about_unpadding(plan),
        _about_whole_windows(plan, geometry),
        _about_head(plan),
        _about_stride(plan, geometry),
        _about_budget(plan),
    ]
    fine = "Every column is computed once: only the stride limits the gain."
    return [sentence for sentence in found if sentence] or [fine]


def _share(plan: Plan, macs: int) -> float:
    return macs / max(1, plan.macs_per_decision)


def _about_edges(plan: Plan, geometry: list[Geometry]) -> str | None:
    macs, right = 0, False
    for run in plan.runs:
        layer, found = plan.model.layers[run.layer], geometry[run.layer]
        if run.action is Action.COMPUTE and layer.columns > 1 and not found.whole:
            inside = range(max(run.first, found.shared.start), min(run.end, found.shared.stop))
            macs += (run.end - run.first - len(inside)) * layer.op.macs
            right = right or run.end > found.shared.stop > 0
    share = _share(plan, macs)
    if share < 0.1 or plan.stride >= plan.model.window:
        return None
    sentence = f"{'Same' if right else 'Causal'} padding: {share:.0%} of the work is edges"
    if share == 1:
        return f"{sentence}."
    return (
        f"{sentence}; without padding it would be {1 / (1 - share):.{share < 0.9:d}f} times less."
    )


@functools.lru_cache(maxsize=8)
def _about_unpadding(plan: Plan) -> str | None:
    try:
        found = without_padding(plan.source)
        if found is None:
            return None
        unpadded = make_plan(found.model, plan.stride, target=plan.target)
    except Refused:  # such as a window that would grow beyond the limit
        return None
    cycles = estimate_cycles(plan)
    saving = cycles - estimate_cycles(unpadded)
    if saving < 0.1 * cycles:
        return None
    return (
        f"{_UNPAD} would save about {float(f'{saving:.2g}'):,.0f} "
        f"cycles per decision ({saving / cycles:.0%}, estimated), with a window of "
        f"{found.model.window} and at most {unpadded.ram_bytes:,} B of RAM. It makes another "
        "function, which you must validate."
    )


def whole_window_layer(model: Model) -> str | None:
    """The name of the first layer that computes several columns from the whole window."""
    for layer, found in zip(model.layers, geometry_of(model), strict=True):
        if found.whole and layer.columns > 1 and not isinstance(layer.op, Gather):
            return layer.name
    return None


def _about_whole_windows(plan: Plan, geometry: list[Geometry]) -> str | None:
    layers = plan.model.layers
    for index, layer in enumerate(layers):
        flattens = isinstance(layer.op, Gather) and layer.columns == 1 and geometry[index].field > 1
        flattens = flattens and any(read.kernel > 1 for read in layer.reads)
        if layer.reads and plan.stores[index] and (geometry[index].whole or flattens):
            later = sum(plan.macs_of(run) for run in plan.runs if run.layer >= index)
            restarts = layer.op.recurrent_state
            return (
                f"{layer.name} {'restarts in each' if restarts else 'needs the whole'} window: "
                f"what precedes it is shared, and the rest is recomputed for each decision "
                f"({_share(plan, later):.0%} of the MACs)."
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
        "layers with one column for the whole window, which no other window can share."
    )


def _about_stride(plan: Plan, geometry: list[Geometry]) -> str | None:
    if plan.stride >= plan.model.window:
        return "The windows do not overlap, so nothing is reused: the gain is the kernels' alone."
    if plan.period != plan.stride:
        return None
    grid = math.lcm(*(found.spacing for found in geometry if len(found.shared) > 1))
    if plan.stride % grid == 0:
        return None
    return (
        f"Stride {plan.stride} does not line up with the layers' own strides, so up to "
        f"{grid // math.gcd(grid, plan.stride)} phases are kept. A multiple of {grid} needs one."
    )


def _about_budget(plan: Plan) -> str | None:
    strategy, ways = plan.strategy, []
    if strategy.twin:
        ways.append(
            f"a second pipeline from {strategy.twin} (the {TWIN} layers) recomputes the columns "
            "that leave the window"
        )
    if strategy.keep:
        ways.append(f"the layers after {strategy.keep} keep no rings")
    return f"To fit the RAM budget, {', and '.join(ways)}." if ways else None
