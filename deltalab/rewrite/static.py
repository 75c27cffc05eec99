"""The same function in a plainer graph: fixed shapes, and dilation as a convolution's option."""

import math
from dataclasses import replace

import numpy as np

from deltalab.errors import Refused
from deltalab.formats.editor import RESHAPES, Editor
from deltalab.formats.flatfile import VALID, Graph
from deltalab.lower.tables import TABLES


def with_fixed_shapes(
    graph: Graph, shapes: dict[int, tuple[int, ...]], constants: dict[int, np.ndarray]
) -> Graph:
    """From the real shapes of what the operators give, and the values that no input changes."""
    tensors = list(graph.tensors)
    for x, shape in shapes.items():
        data = constants[x].astype(tensors[x].type) if x in constants else None
        tensors[x] = replace(tensors[x], shape=shape, data=data)
    operators = [op for op in graph.operators if op.outputs[0] not in constants]
    return _without_batches(replace(graph, tensors=tensors, operators=operators))


def _without_batches(graph: Graph) -> Graph:
    """SPACE_TO_BATCH_ND becomes a pad, and BATCH_TO_SPACE_ND a crop."""
    out = Editor(graph)
    new = dict[int, int]()
    blocks: dict[int, list[int]] = {}  # of the tensors that lie between the two
    for op in graph.operators:
        inputs = [new.get(x, x) for x in op.inputs]
        target = op.outputs[0]
        shapes = [out.shape(x) for x in op.outputs]
        block = blocks.get(op.inputs[0])
        if op.kind in ("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"):
            sizes, amounts = map(out.data, op.inputs[1:])
            amounts = np.pad(amounts, [(1, len(shapes[0]) - 1 - len(amounts)), (0, 0)])
        if op.kind == "SPACE_TO_BATCH_ND" and shapes[0][0] == sizes.prod():
            new[target] = out.pad(inputs[0], amounts)
            blocks[target] = sizes.tolist()
            continue
        if block and op.kind == "BATCH_TO_SPACE_ND":
            ends = zip(amounts[:, 0].tolist(), shapes[0], strict=True)
            new[target] = out.crop(inputs[0], dict(enumerate(range(a, a + n) for a, n in ends)))
            continue
        if block:
            dilates = op.kind.endswith("CONV_2D") and op.options["Padding"] == VALID
            keeps_places = dilates or op.kind in (*RESHAPES, *TABLES, "GELU")
            if not keeps_places or shapes[0][0] != math.prod(block):
                raise Refused(
                    f"{op.kind} follows SPACE_TO_BATCH_ND: export the model with a batch size of 1."
                )
            factors = _factors(block, out.shape(op.inputs[0]) if dilates else shapes[0])
            shapes = [(1, *np.multiply(shapes[0][1:], factors).tolist())]
            blocks[target] = block
            if dilates:
                dilations = {"DilationHFactor": factors[0], "DilationWFactor": factors[1]}
                op = replace(op, options=op.options | dilations)
        if op.kind in RESHAPES:
            new[target] = out.reshape(inputs[0], shapes[0])
        else:
            new.update(zip(op.outputs, out.copy(op, inputs, *shapes), strict=True))
    return out.pruned(graph.inputs[0], [new.get(x, x) for x in graph.outputs])


def _factors(block: list[int], shape: tuple[int, ...]) -> list[int]:
    """The dilation of each axis after the batch. A 1-D layer's time may be an image's width."""
    on_width = len(block) == 1 and len(shape) == 4 and shape[1] == 1
    return [*[1] * on_width, *block, *[1] * len(shape)][: len(shape) - 1]
