"""Operators that compute: each turns views of its inputs into a layer and a view of that."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from deltalab.limits import check_shape
from deltalab.lower import arithmetic, tables
from deltalab.lower.arithmetic import Call
from deltalab.lower.recurrences import fused_lstm
from deltalab.lower.sliding import SLIDING, sliding, transposed
from deltalab.lower.views import Network, bytes_of
from deltalab.model.fixedpoint import Requantiser
from deltalab.model.ops import Across, Lookup, Op, Pool

BINARY = ("ADD", "SUB", "MUL", "PRELU", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
MAX_SOFTMAX_DEPTH = 511  # beyond it, tflite-micro's own last shift can be undefined


def _scattered(order: np.ndarray, layer: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undoes Network.arrange."""
    view = np.empty((order.size, layer.size // order.size), np.int64)
    view[order.ravel()] = layer.reshape(view.shape)
    return view.reshape(shape)


def _arranged(view: np.ndarray, order: np.ndarray) -> np.ndarray:
    return view.reshape(order.size, -1)[order].reshape(len(order), -1)


def _order(network: Network, view: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Network.arrange, with as many pixels in a column as let the layer be shared."""
    order = network.arrange(view)
    period = network.period(*(_arranged(operand, order) for operand in (view, *others)))
    return order.reshape(len(order) // period, -1)


def table(network: Network, name: str, view: np.ndarray, values: np.ndarray) -> np.ndarray:
    order = _order(network, view[..., None])
    read = network.read(_arranged(view, order))
    values = np.clip(values, -128, 127).astype(np.int8)
    before = network.layers[read.source]
    is_plain = (read.stride, read.pad, len(order)) == (1, 0, before.columns)
    if isinstance(before.op, Lookup) and is_plain:
        read = before.reads[0]
        values = values[before.op.values.astype(int) + 128]
    return _scattered(order, network.add(name, Lookup(values), (read,), *order.shape), view.shape)


def _unary(call: Call) -> np.ndarray:
    values = tables.TABLES[call.kind](call.tensors[0], call.target, call.options)
    if call.kind == "QUANTIZE" and np.array_equal(values, tables.BYTES):  # as at a uint8 end
        return call.views[0]
    return table(call.network, call.kind.lower(), call.views[0], values)


def _lookup(call: Call) -> np.ndarray:
    return table(call.network, "lookup", call.views[0], bytes_of(call.views[1]))


def _binary(call: Call) -> np.ndarray:
    network = call.network
    name = call.kind.lower()
    shape = check_shape(np.broadcast_shapes(*(view.shape for view in call.views)))
    a, b = (np.broadcast_to(view, shape) for view in call.views)
    first, second = call.tensors
    sizes = [int((view >= 0).sum()) for view in call.views]
    if swapped := sizes[1] > sizes[0] and call.kind != "PRELU":
        a, b = b, a
        first, second = second, first
    op = arithmetic.binary(call.kind, first, second, call.target, call.options, swapped)
    if b.flat[0] < 0 and (b == b.flat[0]).all():
        op = replace(op, constant=bytes_of(b.flat[0]))
        return table(network, name, a, op.apply([tables.BYTES[None, None, None]], b)[0, 0])
    order = _order(network, a[..., None], b)
    reads = [network.read(_arranged(a, order))]
    other = _arranged(b, order)
    if (other < 0).all() and (other == other[0]).all():
        op = replace(op, constant=bytes_of(other[0]))
    else:
        reads.append(network.read(other))
    return _scattered(order, network.add(name, op, tuple(reads), *order.shape), shape)


def _softmax(call: Call) -> np.ndarray:
    view = call.views[0]
    network = call.network
    if view.shape[-1] > MAX_SOFTMAX_DEPTH:
        raise ValueError(f"it spans {view.shape[-1]} values, and {MAX_SOFTMAX_DEPTH} is the most")
    target = call.target
    if call.kind == "LOG_SOFTMAX":
        if (target.scale, target.zero_point) != (1 / 16, 127):
            raise ValueError("its output does not have the scale 1/16 and the zero point 127")
        op: Op = tables.log_softmax(view.shape[-1], call.tensors[0])
    else:
        if target.zero_point != -128 or abs(256 * float(target.scale) - 1) > 0.001:
            raise ValueError("its output does not have the scale 1/256 and the zero point -128")
        op = tables.softmax(view.shape[-1], call.options["Beta"], call.tensors[0])
    order = _order(network, view)
    rows = _arranged(view, order)
    layer = network.add(call.kind.lower(), op, (network.read(rows),), *rows.shape)
    return _scattered(order, layer, view.shape)


def _dense(call: Call) -> np.ndarray:
    weights = arithmetic.constant_data(call.tensors[1], "int8")
    network = call.network
    outputs, depth = weights.shape
    view = call.views[0]
    if call.options.get("WeightsFormat"):
        raise ValueError("its weights are shuffled")
    shape = (*view.shape[:-1], outputs) if call.options.get("KeepNumDims") else (-1, outputs)
    if view.size == depth:  # flatten and dense: a kernel as long as the window
        order = network.arrange(view[..., None])
        op = call.conv(weights[:, order][:, :, None])
        read = network.read(_arranged(view, order), len(order), fill=op.input_zero)
        return network.add("dense", op, (read,), 1, outputs).reshape(shape)
    view = view if view.shape[-1] == depth else view.reshape(-1, depth)
    order = _order(network, view)
    columns, width = order.shape
    op = replace(call.conv(weights[:, None, None]), across=Across(width, width))
    layer = network.add(
        "dense", op, (network.read(_arranged(view, order)),), columns, width * outputs
    )
    return _scattered(order, layer, shape)


def _matmul(call: Call) -> np.ndarray:
    """Each row of the first operand is a column, and the second is read whole by all of them."""
    network = call.network
    a, b = call.views
    tensors = call.tensors
    a = a.swapaxes(-1, -2) if call.options.get("AdjX") else a
    b = b if call.options.get("AdjY") else b.swapaxes(-1, -2)  # both are now [..., rows, depth]
    if swapped := bool((a < 0).all()):
        a, b = b, a
        tensors = tensors[::-1]
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    heads = math.prod(batch)
    columns, depth = a.shape[-2:]
    rows = b.shape[-2]
    if b.shape[-1] != depth:
        raise ValueError("its operands' shapes do not match")
    check_shape((heads, max(columns, rows), depth))
    vectors = np.moveaxis(np.broadcast_to(a, (*batch, columns, depth)), -2, 0)
    matrix = np.broadcast_to(b, (*batch, rows, depth)).reshape(1, -1)
    op = arithmetic.matmul(tensors[0], tensors[1], call.target, (heads, rows, depth))
    reads = [network.read(vectors.reshape(columns, -1))]
    if (matrix < 0).all():
        op = replace(op, constant=bytes_of(matrix[0]))
    else:
        reads.append(replace(network.read(matrix), stride=0))
    layer = network.add("matmul", op, tuple(reads), columns, heads * rows)
    product = np.moveaxis(layer.reshape(columns, *batch, rows), 0, -2)
    return product.swapaxes(-1, -2) if swapped else product


def _reduce_min(call: Call) -> np.ndarray:
    """The smallest byte is the complement of the largest complement."""
    flipped = table(call.network, "complement", call.views[0], ~tables.BYTES)
    largest = _reduce(replace(call, kind="REDUCE_MAX", views=[flipped, call.views[1]]))
    return table(call.network, "complement", largest, ~tables.BYTES)


def _reduce(call: Call) -> np.ndarray:
    view = call.views[0]
    network = call.network
    reduced = sorted(
        {normalize_axis_index(axis, view.ndim) for axis in call.views[1].ravel().tolist()}
    )
    kept = [axis for axis in range(view.ndim) if axis not in reduced]
    time = network.time_axis(view, range(view.ndim))
    others = [[axis for axis in axes if axis != time] for axes in (reduced, kept)]
    leading = [] if time is None else [time]
    width, channels = (math.prod(view.shape[axis] for axis in axes) for axes in others)
    rows = view.transpose(*leading, *others[0], *others[1]).reshape(-1, width * channels)
    kernel = len(rows) if time in reduced else 1
    source = call.tensors[0]
    across = Across(width, 1, width)
    if call.kind == "REDUCE_MAX":
        name = "global_max"
        op = Pool("max", call.clamp(), across)
    else:
        scale = arithmetic.mean_scale(source, call.target, kernel * width, call.kind == "MEAN")
        output = Requantiser(scale, call.target.zero_point)
        name = call.kind.lower()
        op = Pool("sum", output, across, source.zero_point)
    layer = network.add(name, op, (network.read(rows, kernel),), len(rows) // kernel, channels)
    axes = [axis for axis in leading if axis in kept] + others[1]
    out = layer.reshape([view.shape[axis] for axis in axes]).transpose(np.argsort(axes))
    return np.expand_dims(out, reduced) if call.options.get("KeepDims") else out


LOWERINGS: dict[str, Callable[[Call], np.ndarray]] = {
    **dict.fromkeys(tables.TABLES, _unary),
    **dict.fromkeys(BINARY, _binary),
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_MAX"], _reduce),
    **dict.fromkeys(SLIDING, sliding),
    "LOOKUP": _lookup,
    "REDUCE_MIN": _reduce_min,
    "FULLY_CONNECTED": _dense,
    "SOFTMAX": _softmax,
    "LOG_SOFTMAX": _softmax,
    "BATCH_MATMUL": _matmul,
    "TRANSPOSE_CONV": transposed,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": fused_lstm,
}
