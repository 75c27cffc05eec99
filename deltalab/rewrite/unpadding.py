"""Rewrites a model so that each layer reads real samples where it read padding along time.

Columns keep their old numbers, and so may be negative. Going back from the output, each tensor
learns the columns that its readers need. Going forward, it is written with just those.
"""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

from deltalab.formats import flatfile
from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph
from deltalab.lower.ends import core_of, whole_of
from deltalab.lower.importer import UNPADDED, load
from deltalab.lower.quirks import with_signed_ends
from deltalab.lower.walk import Walk
from deltalab.model.graph import Model
from deltalab.rewrite.static import with_fixed_shapes
from deltalab.rewrite.time_rules import Rule, Time, rule_for


class Widened(NamedTuple):
    model: Model
    before: int  # samples added to the window
    after: int


@functools.lru_cache(maxsize=8)
def without_padding(model: Model) -> Widened | None:
    """Another function, in a .tflite file of its own; or None if no padding can be removed."""
    origin, whole = model.origin, flatfile.read(model.origin.content)
    core, ranges = core_of(whole)
    walk = Walk(with_signed_ends(core), origin.input_shape, origin.time_axis)
    walk.run()
    graph = with_fixed_shapes(core, walk.shapes, walk.integers)
    start, outer = graph.inputs[0], math.prod(origin.input_shape[: origin.time_axis])
    times = {start: Time(outer, model.window)}
    if model.window == 1 or times[start].axis_in(graph.tensors[start].shape) is None:
        return None
    rules = []
    for op in graph.operators:
        rules.append(rule := rule_for(graph, op, times))
        found = zip(op.outputs, rule.times if rule else [], strict=False)
        times.update((at, time) for at, time in found if time.columns > 1)
    needs, padded = _needs(graph, rules, times)
    if not padded:
        return None
    before, after = -needs[start].start, needs[start].stop - model.window
    new = whole_of(_written(graph, rules, times, needs), ranges)
    said = replace(whole.metadata, original_macs=model.macs)
    new = replace(new, description=UNPADDED.format(before, after), metadata=said)
    layout = {"frame_size": model.frame_size} if outer == 1 else {"time_axis": origin.time_axis}
    name = f"{model.name}_unpadded"
    return Widened(load(flatfile.write(new), name=name, **layout), before, after)


def _hull(*ranges: range) -> range:
    return range(min(each.start for each in ranges), max(each.stop for each in ranges))


def _needs(
    graph: Graph, rules: list[Rule | None], times: dict[int, Time]
) -> tuple[dict[int, range], bool]:
    """The columns to compute of each tensor, and whether any of them was padding."""
    kept = {graph.inputs[0]}  # the old window stays whole, through the reshapes that show its axes
    for op in graph.operators:
        if op.kind in ("RESHAPE", "QUANTIZE") and op.inputs[0] in kept:
            kept.update(op.outputs)
    needs = {at: range(times[at].columns) for at in {*kept, *graph.outputs} if at in times}
    padded = False
    for op, rule in zip(graph.operators[::-1], rules[::-1], strict=True):
        made = _hull(*[needs[at] for at in op.outputs if at in needs] or [range(1)])
        needs.update(dict.fromkeys(op.outputs, made))
        for at in filter(times.__contains__, op.inputs):
            read = rule.reads(made) if rule else range(times[at].columns)
            padded = padded or read.start < 0 or read.stop > times[at].columns
            needs[at] = _hull(read, needs.get(at, read))
    return needs, padded


def _written(
    graph: Graph, rules: list[Rule | None], times: dict[int, Time], needs: dict[int, range]
) -> Graph:
    out, start = Editor(graph), graph.inputs[0]

    def shape_of(at: int, columns: range) -> tuple[int, ...]:
        return times[at].resized(out.shape(at), len(columns)) if at in times else out.shape(at)

    def cropped(at: int, rule: Rule | None, made: range) -> int:
        if at not in times:
            return new.get(at, at)
        time, held = times[at], needs[at]
        read = rule.reads(made) if rule else range(time.columns)
        if read == held:
            return new[at]
        rest = math.prod(out.shape(at)) // math.prod(time)
        x = out.reshape(new[at], (time.outer, len(held), rest))
        x = out.crop(x, {1: range(read.start - held.start, read.stop - held.start)})
        return out.reshape(x, shape_of(at, read))

    new = {start: out.like(start, shape_of(start, needs[start]))}
    for op, rule in zip(graph.operators, rules, strict=True):
        made = needs[op.outputs[0]]
        inputs = [cropped(at, rule, made) for at in op.inputs]
        shapes = [shape_of(at, made) for at in op.outputs]
        results = rule.write(out, inputs, shapes) if rule else out.copy(op, inputs, *shapes)
        new.update(zip(op.outputs, results, strict=True))
    return out.pruned(new[start], [cropped(at, None, range(1)) for at in graph.outputs])
