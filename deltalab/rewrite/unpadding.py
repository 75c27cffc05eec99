"""Rewrites a model so that each layer reads real samples where it read padding along time.

Columns keep their old numbers, and so may be negative. Going back from the output, each tensor
learns the columns that its readers need. Going forward, it is written with just those.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltalab.formats import flatfile
from deltalab.formats.editor import REDUCERS, Editor
from deltalab.formats.flatfile import VALID, Graph, Operator, Tensor
from deltalab.lower.importer import UNPADDED, load
from deltalab.lower.lowering import BINARY
from deltalab.lower.moves import MOVES
from deltalab.lower.quirks import with_signed_ends
from deltalab.lower.screening import INTEGERS
from deltalab.lower.shell import core_of, whole_of
from deltalab.lower.sliding import SLIDING, slides_of
from deltalab.lower.tables import FLOAT_TABLES, TABLES
from deltalab.lower.walk import Walk
from deltalab.model.graph import Model
from deltalab.rewrite.static import with_fixed_shapes

Shape = tuple[int, ...]
_OF_ONE_VALUE = (*TABLES, *FLOAT_TABLES, "DEQUANTIZE", "LOOKUP")


class Time(NamedTuple):
    """In memory, the tensor is [outer, columns, the rest]."""

    outer: int
    columns: int

    def axis_in(self, shape: Shape) -> int | None:
        """The axis that holds all of time, and perhaps more."""
        for axis in range(len(shape)):
            before = math.prod(shape[:axis])
            through = math.prod(shape[: axis + 1])
            if self.outer % before == 0 and through % (self.outer * self.columns) == 0:
                return axis
        return None

    def resized(self, shape: Shape, columns: int) -> Shape:
        axis = self.axis_in(shape) if columns != self.columns else None
        return tuple(n * columns // self.columns if a == axis else n for a, n in enumerate(shape))

    def labels(self, shape: Shape) -> np.ndarray:
        """Each value's column."""
        inner = math.prod(shape) // (self.outer * self.columns)
        return np.tile(np.arange(self.columns).repeat(inner), self.outer).reshape(shape)


@dataclass(frozen=True)
class Rule:
    """Column i of the outputs reads `span` columns of the inputs from i * stride - before on."""

    times: Sequence[Time]  # of the outputs
    # Adds the operator, for inputs that hold just the columns read, and outputs of given shapes.
    write: Callable[[Editor, list[int], list[Shape]], list[int]]
    before: int = 0
    stride: int = 1
    span: int = 1

    def reads(self, columns: range) -> range:
        first, last = (column * self.stride - self.before for column in (columns[0], columns[-1]))
        return range(first, last + self.span)


class Widened(NamedTuple):
    model: Model
    before: int  # samples added to the window
    after: int


@functools.lru_cache(maxsize=8)
def without_padding(model: Model) -> Widened | None:
    """Another function, in a .tflite file of its own; or None if no padding can be removed."""
    origin = model.origin
    whole = flatfile.read(origin.content)
    core, ranges = core_of(whole)
    walk = Walk(with_signed_ends(core), origin.input_shape, origin.time_axis)
    walk.run()
    graph = with_fixed_shapes(core, walk.shapes, walk.integers)
    start = graph.inputs[0]
    outer = math.prod(origin.input_shape[: origin.time_axis])
    times = {start: Time(outer, model.window)}
    if model.window == 1 or times[start].axis_in(graph.tensors[start].shape) is None:
        return None
    rules = []
    for op in graph.operators:
        rules.append(rule := _rule_for(graph, op, times))
        pairs = zip(op.outputs, rule.times if rule else [], strict=False)
        times.update((y, time) for y, time in pairs if time.columns > 1)
    needs, padded = _needs(graph, rules, times)
    if not padded:
        return None
    before = -needs[start].start
    after = needs[start].stop - model.window
    new = whole_of(_written(graph, rules, times, needs), ranges)
    metadata = replace(whole.metadata, original_macs=model.macs)
    new = replace(new, description=UNPADDED.format(before, after), metadata=metadata)
    layout = {"frame_size": model.frame_size} if outer == 1 else {"time_axis": origin.time_axis}
    name = f"{model.name}_unpadded"
    return Widened(load(flatfile.write(new), name=name, **layout), before, after)


def _hull(*ranges: range) -> range:
    return range(min(part.start for part in ranges), max(part.stop for part in ranges))


def _needs(
    graph: Graph, rules: list[Rule | None], times: dict[int, Time]
) -> tuple[dict[int, range], bool]:
    """The columns to compute of each tensor, and whether any of them was padding."""
    kept = {graph.inputs[0]}  # the old window stays whole, through the reshapes that show its axes
    for op in graph.operators:
        if op.kind in ("RESHAPE", "QUANTIZE") and op.inputs[0] in kept:
            kept.update(op.outputs)
    needs = {x: range(times[x].columns) for x in {*kept, *graph.outputs} if x in times}
    padded = False
    for op, rule in zip(graph.operators[::-1], rules[::-1], strict=True):
        made = _hull(*[needs[x] for x in op.outputs if x in needs] or [range(1)])
        needs.update(dict.fromkeys(op.outputs, made))
        for x in filter(times.__contains__, op.inputs):
            read = rule.reads(made) if rule else range(times[x].columns)
            padded = padded or read.start < 0 or read.stop > times[x].columns
            needs[x] = _hull(read, needs.get(x, read))
    return needs, padded


def _written(
    graph: Graph, rules: list[Rule | None], times: dict[int, Time], needs: dict[int, range]
) -> Graph:
    out = Editor(graph)
    start = graph.inputs[0]

    def shape_of(x: int, columns: range) -> tuple[int, ...]:
        return times[x].resized(out.shape(x), len(columns)) if x in times else out.shape(x)

    def cropped(x: int, rule: Rule | None, made: range) -> int:
        if x not in times:
            return new.get(x, x)
        time = times[x]
        held = needs[x]
        read = rule.reads(made) if rule else range(time.columns)
        if read == held:
            return new[x]
        rest = math.prod(out.shape(x)) // math.prod(time)
        y = out.reshape(new[x], (time.outer, len(held), rest))
        y = out.crop(y, {1: range(read.start - held.start, read.stop - held.start)})
        return out.reshape(y, shape_of(x, read))

    new = {start: out.like(start, shape_of(start, needs[start]))}
    for op, rule in zip(graph.operators, rules, strict=True):
        made = needs[op.outputs[0]]
        inputs = [cropped(x, rule, made) for x in op.inputs]
        shapes = [shape_of(x, made) for x in op.outputs]
        results = rule.write(out, inputs, shapes) if rule else out.copy(op, inputs, *shapes)
        new.update(zip(op.outputs, results, strict=True))
    return out.pruned(new[start], [cropped(x, None, range(1)) for x in graph.outputs])


class Site:
    """An operator, of whose inputs some carry time."""

    def __init__(self, graph: Graph, op: Operator, times: dict[int, Time]) -> None:
        self.op = op
        self.times = [times.get(x) for x in op.inputs]
        self.inputs = [graph.tensors[x] if x >= 0 else Tensor((), "none") for x in op.inputs]
        self.shapes = [graph.tensors[x].shape for x in op.outputs]
        self.first = next(place for place, time in enumerate(self.times) if time)
        self.shape = self.inputs[self.first].shape
        self.time = times[op.inputs[self.first]]
        axis = self.time.axis_in(self.shape)
        # The axis that is time and nothing else.
        self.axis = axis if axis is not None and self.shape[axis] == self.time.columns else None

    def data(self, place: int) -> np.ndarray:
        return np.asarray(self.inputs[place].data)

    def time_on(self, axis: int) -> list[Time]:
        return [Time(math.prod(shape[:axis]), shape[axis]) for shape in self.shapes]

    def unchanged(self, times: Sequence[Time]) -> Rule:
        return Rule(times, lambda out, inputs, shapes: out.copy(self.op, inputs, *shapes))


def _rule_for(graph: Graph, op: Operator, times: dict[int, Time]) -> Rule | None:
    """None for an operator that needs the window as a whole, or follows one that does."""
    varying = [x for x in op.inputs if x >= 0 and graph.tensors[x].data is None]
    if op.kind not in _RULES or not varying or not all(x in times for x in varying):
        return None
    site = Site(graph, op, times)
    rule = _RULES[op.kind](site)
    if rule and all(t.axis_in(s) is not None for t, s in zip(rule.times, site.shapes, strict=True)):
        return rule
    return None


def _reshape(site: Site) -> Rule:
    return Rule([site.time], lambda out, inputs, shapes: [out.reshape(inputs[0], shapes[0])])


def _on_rows(site: Site) -> Rule | None:
    """Dense layers and softmax, if no row that they take spans several columns."""
    depth = site.inputs[1].shape[1] if site.op.kind == "FULLY_CONNECTED" else site.shape[-1]
    whole_rows = math.prod(site.shape) // math.prod(site.time) % depth == 0
    return site.unchanged([site.time]) if whole_rows else None


def _reduce(site: Site) -> Rule | None:
    reduced = {axis % len(site.shape) for axis in site.data(1).ravel().tolist()}
    if site.axis is None or site.axis in reduced:
        return None
    outer = math.prod(site.shape[axis] for axis in range(site.axis) if axis not in reduced)
    return site.unchanged([Time(outer, site.time.columns)])


def _time_of(labels: np.ndarray, columns: int) -> Time | None:
    """If the labels count through all columns, as Time.labels gives them."""
    inner = max(1, int(np.argmax(labels.ravel() != 0)))
    outer, left_over = divmod(labels.size, inner * columns)
    time = Time(outer, columns)
    return time if not left_over and np.array_equal(labels, time.labels(labels.shape)) else None


def _binary(site: Site) -> Rule | None:
    columns = site.time.columns
    shape = site.shapes[0]
    operands = list(zip(site.inputs, site.times, strict=True))
    times = {_time_of(np.broadcast_to(t.labels(x.shape), shape), columns) for x, t in operands if t}
    if len(times) > 1 or not (time := times.pop()) or (axis := time.axis_in(shape)) is None:
        return None
    constants = [(1,) * (len(shape) - len(x.shape)) + x.shape for x, t in operands if not t]
    return site.unchanged([time]) if all(sizes[axis] == 1 for sizes in constants) else None


def _move(site: Site) -> Rule | None:
    """A move along other axes, which leaves every column where it is."""

    def operand(x: Tensor, time: Time | None) -> np.ndarray | None:
        if time:
            return time.labels(x.shape)
        return x.data if x.type in INTEGERS else np.full(x.shape, -1)

    moved = MOVES[site.op.kind](site.op.options, *map(operand, site.inputs, site.times))
    parts = moved if isinstance(moved, list) else [moved]
    times = [_time_of(np.asarray(x), site.time.columns) for x in parts]
    return site.unchanged([time for time in times if time]) if all(times) else None


def _pad(site: Site) -> Rule | None:
    if site.axis is None:
        return None
    others = site.data(1).copy()
    others[site.axis] = 0

    def write(out: Editor, inputs: list[int], shapes: list[Shape]) -> list[int]:
        return [out.pad(inputs[0], others, site.op.kind, *inputs[2:], **site.op.options)]

    return Rule(site.time_on(site.axis), write, int(site.data(1)[site.axis, 0]))


def _joined(site: Site) -> Rule | None:
    """Along time, a CONCATENATION may pad with constants, and a GATHER with its input's columns."""
    axis = site.op.options.get("Axis", 0) % len(site.shape)
    if axis != site.axis or sum(map(bool, site.times)) > 1:
        return _move(site)
    befores = [sum(x.shape[axis] for x in site.inputs[: site.first])]
    if site.op.kind == "GATHER":
        indices = site.data(1)
        if indices.size == 1:
            return _slice(site)
        columns = np.arange(site.time.columns)
        is_pad = indices.ndim == 1 and len(indices) < 2 * len(columns)  # and no repeat
        starts = np.flatnonzero(indices == 0).tolist() if is_pad else []
        befores = [n for n in starts if np.array_equal(indices[n:][: len(columns)], columns)]
    if not befores:
        return None
    return Rule(site.time_on(axis), lambda out, inputs, shapes: [inputs[site.first]], befores[0])


def _slice(site: Site) -> Rule | None:
    places = np.arange(math.prod(site.shape)).reshape(site.shape)
    settings = map(site.data, range(1, len(site.inputs)))
    taken = MOVES[site.op.kind](site.op.options, places, *settings)
    if (axis := site.axis) is None or (np.diff(taken.ravel()) < 0).any():
        return None
    kept = [np.unique(indices).tolist() for indices in np.unravel_index(taken.ravel(), site.shape)]
    ranges = [range(k[0], k[-1] + 1, k[1] - k[0] if k[1:] else 1) for k in kept]
    time = Time(math.prod(map(len, ranges[:axis])), len(ranges[axis]))
    step = ranges[axis].step

    def write(out: Editor, inputs: list[int], shapes: list[Shape]) -> list[int]:
        along = {axis: range(0, out.shape(inputs[0])[axis], step)}
        return [out.reshape(out.crop(inputs[0], dict(enumerate(ranges)) | along), shapes[0])]

    return Rule([time], write, -ranges[axis].start, step)


def _slide(site: Site) -> Rule | None:
    op = site.op
    axis = site.axis
    if not axis or axis == 3:
        return site.unchanged([site.time]) if axis == 0 else None
    slides = slides_of(op.kind, op.options, site.shape, site.inputs)
    along = slides[axis - 1]
    side = slides[2 - axis]
    other = 3 - axis
    amounts = np.zeros((4, 2), int)
    amounts[other] = side.before, side.after(site.shape[other])

    def write(out: Editor, inputs: list[int], shapes: list[Shape]) -> list[int]:
        if not (amounts.any() and op.kind.endswith("POOL_2D")):
            valid = replace(op, options=op.options | {"Padding": VALID})
            return out.copy(valid, [out.pad(inputs[0], amounts), *inputs[1:]], *shapes)
        # No pad gives what a pool ignores. So it stays "same", and its edges in time are dropped.
        every = replace(op, options=op.options | {f"Stride{' HW'[axis]}": 1})
        length = out.shape(inputs[0])[axis]
        start = (along.kernel - 1) // 2
        (pooled,) = out.copy(every, inputs, (*shapes[0][:axis], length, *shapes[0][axis + 1 :]))
        return [out.crop(pooled, {axis: range(start, length, along.stride)[: shapes[0][axis]]})]

    span = (along.kernel - 1) * along.dilation + 1
    return Rule(site.time_on(axis), write, along.before, along.stride, span)


_RULES: dict[str, Callable[[Site], Rule | None]] = {
    **dict.fromkeys(_OF_ONE_VALUE, lambda site: site.unchanged([site.time])),
    **dict.fromkeys(BINARY, _binary),
    **dict.fromkeys(SLIDING, _slide),
    **dict.fromkeys(["FULLY_CONNECTED", "SOFTMAX", "LOG_SOFTMAX"], _on_rows),
    **dict.fromkeys(REDUCERS, _reduce),
    **dict.fromkeys(["TRANSPOSE", "SPLIT", "SPLIT_V", "PACK", "UNPACK", "REVERSE_V2"], _move),
    **dict.fromkeys(["PAD", "PADV2", "MIRROR_PAD"], _pad),
    **dict.fromkeys(["STRIDED_SLICE", "SLICE"], _slice),
    "RESHAPE": _reshape,
    **dict.fromkeys(["CONCATENATION", "GATHER"], _joined),
}
