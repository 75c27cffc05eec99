"""Lays out the C state: counters, totals, the kernels' working space, rings and scratch."""

from deltalab.model.graph import Layer, Model
from deltalab.model.lstm import Lstm, is_carried
from deltalab.model.ops import Across, Conv, Depthwise, Op, Pool, Weighted
from deltalab.plan.plan import Action, Fold, Member, Ring, Run, Store

MAX_PAIRED_DEPTH = 2040  # the second patch lies a 12-bit offset after the first
FOLD_DEPTH = 256  # a dense fold multiplies about this many bytes at a time
FOLD_TAPS = 16
# The deepest chain of calls, without its arrays of taps, and what compilers spill in a layer with
# a second axis. Both leave room above the most that GCC and Clang were seen to use on any core.
FRAME_BYTES, SECOND_AXIS_BYTES = 288, 192


def runs_as_conv(op: Op) -> bool:
    """The depthwise kernel takes four channels at once; with fewer, a full matrix serves."""
    return isinstance(op, Conv) or (isinstance(op, Depthwise) and input_channels(op) < 4)


def input_channels(op: Weighted) -> int:
    return len(op.weights) // op.multiplier if isinstance(op, Depthwise) else op.weights.shape[-1]


def depth(op: Weighted) -> int:
    """Input bytes behind one output, rounded up to the kernels' step of four."""
    return -(-op.weights.shape[1] * op.weights.shape[2] * input_channels(op) // 4) * 4


def fold_taps(op: Weighted) -> int:
    """How many columns a dense fold takes in one call."""
    return max(1, min(FOLD_TAPS, op.weights.shape[1], FOLD_DEPTH // op.weights[0, 0].size))


def total_bytes(layer: Layer) -> int:
    """The size of one running total: int16 holds a sum of up to 256 bytes."""
    op = layer.op
    if not isinstance(op, Pool):
        return 4
    return 1 if op.kind == "max" else 2 if layer.reads[0].kernel * op.across.kernel <= 256 else 4


def total_count(layer: Layer) -> int:
    """Totals for one position, rounded up so that every set starts on a word."""
    op = layer.op
    assert isinstance(op, Pool | Weighted)
    count = len(op.weights) if isinstance(op, Weighted) else layer.features // op.across.out_width
    return count + -count % (4 // total_bytes(layer))


def paired_layers(model: Model, runs: tuple[Run, ...], folds: dict[int, Fold]) -> frozenset[int]:
    def pairs(op: Op, columns: int) -> bool:
        if not isinstance(op, Weighted) or not runs_as_conv(op) or op.output.high > 127:
            return False
        several = columns * op.across.out_width > 1
        return several and len(op.weights) >= 8 and depth(op) <= MAX_PAIRED_DEPTH

    longest: dict[int, int] = {}
    for run in runs:
        if run.action is Action.COMPUTE and run.layer not in folds:
            longest[run.layer] = max(longest.get(run.layer, 0), run.end - run.first)
    return frozenset(at for at, columns in longest.items() if pairs(model.layers[at].op, columns))


def pair_spacing(model: Model, paired: frozenset[int]) -> int:
    """Entries from the first of two patches to the second."""
    ops = [model.layers[index].op for index in paired]
    return max((depth(op) for op in ops if isinstance(op, Weighted)), default=0)


def members_of(
    model: Model,
    stores: tuple[tuple[Store, ...], ...],
    folds: dict[int, Fold],
    paired: frozenset[int],
    scratch_bytes: int,
) -> tuple[Member, ...]:
    counters = ["sample", "wait"]
    if any(f.mode == "slide" for f in folds.values()) or any(
        is_carried(x.op) for x in model.layers
    ):
        counters.append("warmup")
    rings = rings_of(model, stores, folds)
    counters += [f"phase_of_{n}" for n in sorted({ring.phases for ring in rings.values()} - {1})]
    counters += [f"{name}_head" for name, ring in rings.items() if ring.advance % ring.slots]
    arrays = []
    patch, sums = 2 * pair_spacing(model, paired), 0
    for index, layer in enumerate(model.layers):
        if not stores[index]:
            continue
        op = layer.op
        for store in stores[index]:
            if store.scratch_offset is None:
                size = store.ring.size * layer.features
                arrays.append(Member(f"{layer.name}_ring", 1, size, index))
        if index in folds:
            count = folds[index].totals.size * total_count(layer)
            arrays.append(Member(f"{layer.name}_totals", total_bytes(layer), count, index))
            if isinstance(op, Weighted):
                patch = max(patch, fold_taps(op) * op.weights[0, 0].size + 6)  # zeros either side
        elif isinstance(op, Lstm):
            arrays.append(Member(f"{layer.name}_cell", 2, op.units, index))
            arrays.append(Member(f"{layer.name}_hidden", 1, op.units, index))
            patch, sums = max(patch, op.units + 6), max(sums, 4 * op.units)
        elif isinstance(op, Pool) and total_bytes(layer) == 4:
            sums = max(sums, total_count(layer))
        elif isinstance(op, Pool):
            patch = max(patch, total_count(layer) * total_bytes(layer) // 2)
        elif isinstance(op, Conv) and op.wide:
            patch, sums = max(patch, depth(op) + 4), max(sums, len(op.weights))
        elif isinstance(op, Weighted) and runs_as_conv(op):
            patch = max(patch, depth(op))
    work = [Member("patch", 2, patch), Member("sums", 4, sums), Member("scratch", 1, scratch_bytes)]
    return (*(Member(name, 4, 1) for name in counters), *arrays, *(m for m in work if m.length))


def rings_of(
    model: Model, stores: tuple[tuple[Store, ...], ...], folds: dict[int, Fold]
) -> dict[str, Ring]:
    """The ring of each layer that has one: of columns or, for a fold, of totals."""
    rings = {
        layer.name: store.ring
        for layer, own in zip(model.layers, stores, strict=True)
        for store in own
        if store.scratch_offset is None
    }
    return rings | {model.layers[index].name: fold.totals for index, fold in folds.items()}


def stack_bound(model: Model, folds: dict[int, Fold]) -> int:
    def pointers(index: int, layer: Layer) -> int:
        op = layer.op
        if isinstance(op, Weighted):
            if index in folds:
                return fold_taps(op)
            return op.weights.shape[1] * (1 if runs_as_conv(op) else 1 + op.across.kernel)
        return layer.reads[0].kernel if isinstance(op, Pool) and index not in folds else 0

    def spills(op: Op) -> int:
        return SECOND_AXIS_BYTES * (isinstance(op, Weighted | Pool) and op.across != Across())

    return FRAME_BYTES + max(
        4 * pointers(at, x) + spills(x.op) for at, x in enumerate(model.layers)
    )
