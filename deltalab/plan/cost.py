"""An estimate of the tuned build's cycles on a Cortex-M4, close enough to rank plans.

The constants were read off emulated profiles. Reported figures always come from emulation.
"""

from collections import defaultdict

from deltalab.model.graph import Layer
from deltalab.model.lstm import Lstm
from deltalab.model.ops import Add, Binary, Conv, Gather, Pool, Softmax, Weighted
from deltalab.plan.plan import Action, Plan, Run
from deltalab.plan.state import depth, fold_taps, input_channels, runs_as_conv, total_bytes

SCHEDULE = "schedule"  # what a profile calls the work outside the layers
PUSH, RUN, COLUMN, TAP, CALL = 45, 35, 10, 11, 60


def estimate_cycles(plan: Plan) -> float:
    """Cycles for one decision."""
    return sum(estimate_by_layer(plan).values())


def estimate_by_layer(plan: Plan, pairs: bool = True) -> dict[str, float]:
    """Without `pairs`, for a core that computes every position on its own."""
    model, cycles = plan.model, defaultdict[str, float](float)
    cycles[SCHEDULE] = plan.stride * (PUSH + model.frame_size) + model.output_size
    for run in plan.runs:
        paired = pairs and run.layer in plan.paired
        cycles[SCHEDULE] += RUN * plan.repeats(run)
        cycles[model.layers[run.layer].name] += _run_cycles(plan, run, paired) * plan.repeats(run)
    return cycles


def _run_cycles(plan: Plan, run: Run, paired: bool) -> float:
    layer, count = plan.model.layers[run.layer], plan.columns_done(run)
    op = layer.op
    if run.layer in plan.folds:
        return _fold_cycles(plan, run, count)
    taps = sum(read.kernel for read in layer.reads)
    if isinstance(op, Weighted):
        positions = count * op.across.out_width
        pairs = positions // 2 if paired else 0
        work = pairs * _pair(op) + (positions - 2 * pairs) * _single(op)
    elif isinstance(op, Pool):
        work = count * (taps * op.across.kernel * _pool_add(layer) + _pool_finish(layer))
    elif isinstance(op, Lstm):
        work = count * (_single(op.recurrent) + 260 * op.units)
    elif isinstance(op, Softmax):
        work = count * layer.features * (50 + 90 / op.depth)
    elif isinstance(op, Gather):
        return count * (COLUMN + 6 * layer.features)
    else:
        each = 24 if isinstance(op, Add) else 16 if isinstance(op, Binary) else 7
        work = count * layer.features * each
    return work + count * (COLUMN + TAP * taps)


def _fold_cycles(plan: Plan, run: Run, count: int) -> float:
    layer = plan.model.layers[run.layer]
    op = layer.op
    if run.action is Action.CLEAR:
        return 20 + layer.features * total_bytes(layer) / 2
    if run.action is Action.COMPUTE:
        return _pool_finish(layer) if isinstance(op, Pool) else 30 * layer.features
    if isinstance(op, Pool):
        return count * (COLUMN + op.across.kernel * _pool_add(layer))
    assert isinstance(op, Conv)
    per_call = min(fold_taps(op), run.end - run.first)
    one_tap = op.weights[0, 0].size
    return count * (
        TAP + _widen(op, one_tap) + 1.22 * one_tap * len(op.weights)
    ) + count / per_call * (2 * CALL + 9 * len(op.weights))


def _widen(op: Weighted, size: int) -> float:
    return size * (1.6 if input_channels(op) % 4 == 0 else 3)


def _single(op: Weighted) -> float:
    outputs, pixels = len(op.weights), op.weights[0, :, :, 0].size
    if not runs_as_conv(op):
        return CALL + 8 * pixels + outputs * (3 * pixels + 12)
    return CALL + 6 * pixels + _widen(op, depth(op)) + outputs * (1.19 * depth(op) + 15)


def _pair(op: Weighted) -> float:
    in_full_groups = len(op.weights) // 8 * 8
    return 2 * _single(op) - CALL - in_full_groups * (0.43 * depth(op) + 4)


def _pool_add(layer: Layer) -> float:
    return 8 + layer.features * {1: 1.6, 2: 2.3, 4: 6}[total_bytes(layer)]


def _pool_finish(layer: Layer) -> float:
    assert isinstance(layer.op, Pool)
    return 20 + layer.features * {"max": 1.5, "sum": 10, "average": 16}[layer.op.kind]
