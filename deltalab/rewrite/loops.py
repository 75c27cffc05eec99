"""Recurrences in a float graph, and in an int8 one."""

import numpy as np

from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Operator, Tensor
from deltalab.formats.loop import Cell, Matrix, loop, scales_of
from deltalab.rewrite.floatgraph import FUSED


def add_recurrence(graph: Editor, cell: Cell, x: int, steps: int) -> int:
    """The hidden state after every step, as [steps, 1, 1, units]. `x` holds the steps' inputs."""
    assert cell.projection
    weights, bias, _ = cell.projection
    inputs = [
        graph.reshape(x, (steps, 1, 1, weights.shape[1])),
        *map(graph.constant, (weights, bias)),
    ]
    shape, options = (steps, 1, 1, len(weights)), {FUSED: 0, "KeepNumDims": True}
    sums = graph.apply("FULLY_CONNECTED", inputs, shape, None, "FullyConnectedOptions", **options)
    y = graph.tensor(shape := (steps, 1, 1, len(cell.hidden)))
    graph.operators.append(loop(graph.tensors, cell._replace(projection=None), sums, y))
    # The quantiser passes over an input that no operator reads.
    return graph.apply("RESHAPE", [y, graph.constant(shape, "int32")], shape)


def in_integers(cell: Cell | None, tensors: list[Tensor], dense: Operator, y: int) -> Operator:
    """The loop that also does the work of its projection, `dense`, which is int8 by now."""
    assert cell
    weights, bias = (tensors[at] for at in dense.inputs[1:])
    projection = Matrix(np.asarray(weights.data), np.asarray(bias.data), weights.scales)
    scale, zero_point = float(tensors[y].scale), tensors[y].zero_point
    rows, offsets, _ = cell.recurrent
    # A row of tiny weights takes a coarser scale, so that its bias still fits.
    least = np.maximum(np.abs(offsets) / (scale * 2**24), 1e-9)
    scales = np.maximum(np.abs(rows).max(axis=1) / 127, least).astype(np.float32)
    recurrent = Matrix(
        _rounded(rows / scales[:, None], "int8"),
        _rounded(offsets / scales / scale, "int32"),
        scales,
    )
    hidden = _rounded(cell.hidden / scale + zero_point, "int8")
    memory = _rounded(cell.memory / scales_of(cell.kind, scale)[1], "int16")
    return loop(tensors, Cell(cell.kind, recurrent, hidden, memory, projection), dense.inputs[0], y)


def _rounded(values: np.ndarray, kind: str) -> np.ndarray:
    return np.clip(np.round(values), np.iinfo(kind).min, np.iinfo(kind).max).astype(kind)
