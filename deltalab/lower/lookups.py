"""Any function of one byte, such as GELU, in operators that tflite-micro has.

In a file it is a CAST to int32, an ADD of 128 and a GATHER from 256 bytes. Within deltalab it is
one operator, LOOKUP, whose second input is that table.
"""

from dataclasses import replace

import numpy as np

from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph, Operator, Tensor


def unfolded(graph: Graph) -> Graph:
    out = Editor(graph)
    for op in graph.operators:
        if op.kind == "LOOKUP":
            x, table = op.inputs
            wide, index = (out.add(Tensor(out.shape(x), "int32")) for _ in range(2))
            out.give("ADD", [out.give("CAST", [x], wide), out.integers([128])], index)
            out.give("GATHER", [table, index], op.outputs[0])
        else:
            out.operators.append(op)
    return out.edited()


def folded(graph: Graph) -> Graph:
    operators: list[Operator] = []
    for op in graph.operators:
        operators.append(op)
        if [step.kind for step in operators[-3:]] == ["CAST", "ADD", "GATHER"]:
            cast, add, _ = operators[-3:]
            if _is_lookup(graph, cast, add, op):
                operators[-3:] = [Operator("LOOKUP", (*cast.inputs, op.inputs[0]), op.outputs)]
    return replace(graph, operators=operators)


def _is_lookup(graph: Graph, cast: Operator, add: Operator, gather: Operator) -> bool:
    if [len(op.inputs) for op in (cast, add, gather)] != [1, 2, 2]:
        return False
    x, wide, offset, table = (
        graph.tensors[tensor] for tensor in (*cast.inputs, *add.inputs, gather.inputs[0])
    )
    chained = (cast.outputs, add.outputs) == (add.inputs[:1], gather.inputs[1:])
    plain = not add.options.get("FusedActivationFunction") and not any(gather.options.values())
    types = x.type, wide.type, table.type
    forms = types == ("int8", "int32", "int8") and np.asarray(table.data).shape == (256,)
    return chained and plain and forms and np.array_equal(np.asarray(offset.data), [128])
