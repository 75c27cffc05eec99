"""Turns a .tflite file into a Model."""

import math
import re
from dataclasses import replace

from deltalab.formats import flatfile
from deltalab.formats.unpacking import Source, read_file, unpack
from deltalab.lower import quirks
from deltalab.lower.layout import time_in
from deltalab.lower.screening import is_int8, screen_graph
from deltalab.lower.walk import Walk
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
    graph = flatfile.read(content)
    screen_graph(graph)
    if graph.weights_outside:
        content, notes = flatfile.write(graph), [*notes, _OUTSIDE_NOTE]
    if re.fullmatch(UNPADDED.format(r"\d+", r"\d+"), graph.description):
        notes.append(graph.description)
    shape, axis, about_time = time_in(graph, time_axis, frame_size)
    walk = Walk(quirks.with_signed_ends(graph), shape, axis)
    output = walk.run()
    disagreements, obstacle = quirks.disagreements(graph, walk.misshapen)
    origin = Origin(content, shape, axis, walk.logits_tensor(), obstacle)
    ends = walk.quantisation(graph.inputs[0]), walk.quantisation(graph.outputs[0])
    notes += disagreements + about_time
    metadata = graph.metadata
    if metadata.loss:
        notes.append(metadata.loss)
    if metadata.channels and len(metadata.channels) != math.prod(shape) // shape[axis]:
        metadata = replace(metadata, sample_rate=None, channels=(), units=())  # another layout's
    return Model(name or stem, walk.network.finish(output), *ends, origin, tuple(notes), metadata)
