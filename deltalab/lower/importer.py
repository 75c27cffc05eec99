"""Turns a .tflite file into a Model."""

import math
import re
from dataclasses import replace

import numpy as np

from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.flatfile import Graph
from deltalab.formats.unpacking import Source, read_file, unpack
from deltalab.lower import quirks
from deltalab.lower.layout import settled, time_in
from deltalab.lower.outputs import outputs_of
from deltalab.lower.screening import is_int8, screen_graph
from deltalab.lower.shell import ARG_MAX_NOTE, core_of
from deltalab.lower.walk import Walk
from deltalab.model.ends import Metadata
from deltalab.model.graph import Model, Origin

# The description in a file that unpad wrote, which loading repeats.
UNPADDED = (
    "Unpadded by deltalab, with {} samples added before the window and {} after: another "
    "function than the model that was trained."
)
_OUTSIDE_NOTE = (
    "The file keeps its weights behind the flatbuffer, where tflite-micro does not look. deltalab "
    "moved them inside, and parity is against that file, which the model's save() writes."
)
_HEADS_NOTE = (
    "Several outputs may be scores. The top class is that of output {}, unless converting is given "
    "another's classes or labels."
)


def load(
    source: Source,
    time_axis: int | None = None,
    frame_size: int | None = None,
    name: str | None = None,
) -> Model:
    """Import an int8 .tflite file, or a C source or zip archive with one, by path or as bytes.

    Time is the first axis longer than 1 after the leading reshapes. Otherwise name the input's
    `time_axis`, or give the `frame_size` of a flat input: the values in one sample.
    """
    content, stem = read_file(source)
    content, notes = unpack(content, "int8", is_int8)
    whole = flatfile.read(content)
    graph, ranges = core_of(whole)
    screen_graph(graph)
    if graph.outputs != whole.outputs:
        notes.append(ARG_MAX_NOTE)
    if graph.weights_outside:
        content = flatfile.write(whole)
        notes.append(_OUTSIDE_NOTE)
    if re.fullmatch(UNPADDED.format(r"\d+", r"\d+"), graph.description):
        notes.append(graph.description)
    shape, axis, about_time = time_in(graph, time_axis, frame_size)
    walk = Walk(quirks.with_signed_ends(graph), shape, axis)
    views = walk.run()
    disagreements, obstacle = quirks.disagreements(graph, walk.misshapen)
    framed = frame_size is not None
    origin = Origin(content, shape, axis, walk.logits_tensor(), obstacle, framed, (*disagreements,))
    notes += disagreements
    if graph.metadata.loss:
        notes.append(graph.metadata.loss)
    frame = math.prod(shape) // shape[axis]
    start = walk.quantisation(graph.inputs[0])
    if ranges:
        if frame % len(ranges[0]) or (axis == len(shape) - 1 and len(ranges[0]) > 1):
            raise Refused("The input's last axis has a range for each channel, so it is not time.")
        gains, offsets = (tuple(np.resize(part, frame).tolist()) for part in ranges)
        start = replace(start, gains=gains, offsets=offsets)
    chosen_from = {x for op in whole.operators if op.kind == "ARG_MAX" for x in op.inputs}
    outputs = outputs_of(walk, views, chosen_from)
    scored = [number for number, output in enumerate(outputs) if output.kind == "scores"]
    if len(scored) > 1 and not graph.metadata.classes:
        notes.append(_HEADS_NOTE.format(scored[0]))
    joined = views[0] if len(views) == 1 else np.concatenate([view.ravel() for view in views])
    layers = walk.network.finish(joined)
    metadata = _for_layout(graph, frame, framed)
    end = outputs[0].quantisation
    model = Model(name or stem, layers, start, end, origin, tuple(notes), metadata, outputs)
    if not about_time or metadata.channels or ranges:
        return model
    return settled(model, graph, about_time[0], lambda other: load(source, other, name=name))


def _for_layout(graph: Graph, frame: int, regrouped: bool) -> Metadata:
    """The metadata speaks of the input as [1, window, channels], and not of other samples."""
    metadata = graph.metadata
    shape = graph.tensors[graph.inputs[0]].shape
    fits = len(metadata.channels) in (0, frame)
    rate = metadata.sample_rate if fits else None
    if regrouped and metadata.sample_rate and len(shape) == 3:
        rate = metadata.sample_rate * shape[2] / frame
    return replace(metadata if fits else replace(metadata, channels=(), units=()), sample_rate=rate)
