"""Lowers the fused LSTM and the loops that converting writes: a projection, then a recurrence."""

import math
from dataclasses import replace

import numpy as np

from deltalab.formats.flatfile import Tensor
from deltalab.formats.loop import FRACTION_SCALE, Cell, Matrix, scales_of
from deltalab.lower.arithmetic import Call, constant_data, weighted_scale
from deltalab.lower.tables import checked
from deltalab.lower.views import Network
from deltalab.model.fixedpoint import Requantiser, Scale
from deltalab.model.ops import Conv
from deltalab.model.recurrence import Gru, Lstm, Recurrence, Rnn, State

_FUSED_TANH = 4


def _layers(network: Network, projection: Conv, op: Recurrence, rows: np.ndarray) -> np.ndarray:
    """Rows that run against time make a backward layer, whose projection is shared all the same."""
    if rows.shape[1:] != projection.weights.shape[3:]:
        raise ValueError("its weights do not match its input's channels")
    first, last = network.locate(rows[[0, -1], 0])[1]
    op = replace(op, backward=bool(first > last))
    order = -1 if first > last else 1
    read = network.read(rows[::order])
    size = 2 * len(projection.weights)
    sums = network.add("projection", projection, (read,), len(rows), size)
    name = type(op).__name__.lower()
    return network.add(name, op, (network.read(sums),), len(rows), op.units)[::order]


def _wide(matrix: Matrix, source: Tensor, real: float) -> Conv:
    rows = matrix.weights
    bias = matrix.bias.astype(np.int64)
    if (rows.dtype, matrix.bias.dtype) != (np.int8, np.int32):
        raise ValueError("its weights or bias are not int8 and int32")
    scale, bias = weighted_scale(rows, bias, source, Tensor((), "int8", matrix.scales), real)
    output = Requantiser(scale, 0, -(2**15), 2**15 - 1)
    return Conv(rows[:, None, None], bias, source.zero_point, output)


def _to_bytes(real: float, hidden: Tensor, largest: int) -> Requantiser:
    return Requantiser(checked(Scale.of(real / float(hidden.scale)), largest), hidden.zero_point)


def _shift(scale: float) -> int:
    return round(math.log2(scale)) + 12


def _lstm(
    recurrent: Conv, hidden: Tensor, initial: State, sums: float, cell: float, clip: float = 0
) -> Lstm:
    """`sums` and `cell` are scales."""
    if not -14 <= _shift(cell) <= 14:
        raise ValueError("its cell state's scale is out of range")
    return Lstm(
        recurrent,
        _to_bytes(2**-30, hidden, 2**30),
        initial,
        _shift(sums),
        input_scale=checked(Scale.of(2**-30 / cell), 2**30),
        cell_shift=_shift(cell),
        cell_clip=int(min(clip / cell, 32767)) if clip > 0 else None,
    )


def looped(network: Network, cell: Cell, view: np.ndarray, x: Tensor, y: Tensor) -> np.ndarray:
    """The view of the outputs `y` of a loop, from that of its inputs `x`."""
    if not cell.projection or view.shape != (*y.shape[:3], x.shape[-1]):
        raise ValueError("it takes another number of steps than its input has")
    if (cell.hidden.dtype, cell.memory.dtype, len(x.scales), len(y.scales)) != ("i1", "i2", 1, 1):
        raise ValueError("its state is not int8 and int16 with one scale")
    sums, memory = scales_of(cell.kind, float(y.scale))
    recurrent = _wide(cell.recurrent, y, sums)
    initial = State(cell.hidden, cell.memory)
    if cell.kind == "lstm":
        op: Recurrence = _lstm(recurrent, y, initial, sums, memory)
    else:
        output = _to_bytes(sums if cell.kind == "relu" else FRACTION_SCALE, y, 2**15)
        if cell.kind in ("relu", "tanh"):
            op = Rnn(recurrent, output, initial, _shift(sums), cell.kind == "relu")
        else:
            op = Gru(recurrent, output, initial, _shift(sums), cell.kind == "gru_reset_first")
    return _layers(network, _wide(cell.projection, x, sums), op, view[:, 0, 0]).reshape(y.shape)


def fused_lstm(call: Call) -> np.ndarray:
    inputs = call.tensors
    options = call.options
    extras = [inputs[place] for place in (9, 10, 11, 16, 17, *range(20, len(inputs)))]
    if inputs[1].type == "none" or any(tensor.type != "none" for tensor in extras):
        raise ValueError("peepholes, projections, layer norm and coupled gates are not supported")
    if options.get("FusedActivationFunction") != _FUSED_TANH:
        raise ValueError("only the tanh activation is supported")
    if any(len(weights.scales) > 1 for weights in inputs[1:9]):
        raise ValueError(
            "its weights have a scale for each channel, which tflite-micro's LSTM loads and then "
            "gets wrong; they need one scale for each tensor"
        )
    if any(weights.zero_points.any() for weights in inputs[1:9]):
        raise ValueError("its weights are not symmetric")

    def gates(source: Tensor, weights: list[Tensor], bias: np.ndarray) -> Conv:
        rows = np.stack([constant_data(gate, "int8") for gate in weights])
        scales = np.repeat([gate.scale for gate in weights], rows.shape[1])
        return _wide(Matrix(np.concatenate(rows), bias, scales), source, 2**-12)

    hidden, cell = inputs[18:20]
    bias = np.stack([constant_data(gate, "int32") for gate in inputs[12:16]]).ravel()
    projection = gates(inputs[0], inputs[1:5], bias)
    recurrent = gates(hidden, inputs[5:9], 0 * bias)
    zeros = np.zeros(recurrent.inputs, np.int64)
    if len(recurrent.weights) != 4 * len(zeros):
        raise ValueError("its recurrent weights are not square")
    initial = State(zeros + hidden.zero_point, zeros)
    op = _lstm(recurrent, hidden, initial, 2**-12, float(cell.scale), options.get("CellClip", 0))
    batch_axis = int(bool(options.get("TimeMajor")))
    batch = np.moveaxis(call.views[0], batch_axis, 0)
    return np.stack([_layers(call.network, projection, op, rows) for rows in batch], batch_axis)
