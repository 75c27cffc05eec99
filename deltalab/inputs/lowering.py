"""Operators that compute: each turns views of its inputs into a layer and a view of that."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from deltalab.inputs import arithmetic, tables
from deltalab.inputs.flatfile import Tensor
from deltalab.inputs.limits import check_shape
from deltalab.inputs.moves import batch_to_space, space_to_batch
from deltalab.inputs.views import Network, bytes_of
from deltalab.model.fixedpoint import Requantiser, Scale
from deltalab.model.ops import Across, Conv, Depthwise, Op, Pool, Table

MAX_SOFTMAX_DEPTH = 511  # beyond it, tflite-micro's own last shift can be undefined


@dataclass(frozen=True)
class Call:
    """One operator, with what is known of its operands."""

    network: Network
    kind: str
    options: dict[str, Any]
    tensors: list[Tensor]
    views: list[np.ndarray]
    target: Tensor
    block: list[int]  # of the latest SPACE_TO_BATCH_ND

    def clamp(self) -> Requantiser:
        return arithmetic.requantiser(Scale.of(1), self.target, self.options)

    def conv(self, weights: np.ndarray, dense: bool) -> Conv:
        has_bias = len(self.tensors) > 2 and self.tensors[2].type != "none"
        bias = np.zeros(len(weights), np.int64)
        if has_bias:
            bias += arithmetic.constant_data(self.tensors[2], "int32").reshape(len(weights))
        source, real = self.tensors[0], float(self.target.scale)
        scale = arithmetic.weighted_scale(weights, bias, source, self.tensors[1], real, dense)
        output = arithmetic.requantiser(scale, self.target, self.options)
        return Conv(weights, bias, source.zero_point, output)


def _scattered(order: np.ndarray, layer: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undoes Network.arrange."""
    view = np.empty((order.size, layer.size // order.size), np.int64)
    view[order.ravel()] = layer.reshape(view.shape)
    return view.reshape(shape)


def _arranged(view: np.ndarray, order: np.ndarray) -> np.ndarray:
    return view.reshape(order.size, -1)[order].reshape(len(order), -1)


def table(network: Network, name: str, view: np.ndarray, values: np.ndarray) -> np.ndarray:
    order = network.arrange(view[..., None])
    read, values = network.read(_arranged(view, order)), np.clip(values, -128, 127).astype(np.int8)
    before = network.layers[read.source]
    if isinstance(before.op, Table) and (read.stride, read.pad, len(order)) == (
        1,
        0,
        before.columns,
    ):
        read, values = before.reads[0], values[before.op.values.astype(int) + 128]
    return _scattered(order, network.add(name, Table(values), (read,), *order.shape), view.shape)


def _unary(call: Call) -> np.ndarray:
    values = tables.TABLES[call.kind](call.tensors[0], call.target, call.options)
    return table(call.network, call.kind.lower(), call.views[0], values)


def _binary(call: Call) -> np.ndarray:
    network, name = call.network, call.kind.lower()
    shape = check_shape(np.broadcast_shapes(*(view.shape for view in call.views)))
    a, b = (np.broadcast_to(view, shape) for view in call.views)
    first, second = call.tensors
    sizes = [int((view >= 0).sum()) for view in call.views]
    if swapped := sizes[1] > sizes[0] and call.kind != "PRELU":
        a, b, first, second = b, a, second, first
    op = arithmetic.binary(call.kind, first, second, call.target, call.options, swapped)
    if b.flat[0] < 0 and (b == b.flat[0]).all():
        op = replace(op, constant=bytes_of(b.flat[0]))
        return table(network, name, a, op.apply([tables.BYTES[None, None, None]], b)[0, 0])
    order = network.arrange(a[..., None])
    reads, other = [network.read(_arranged(a, order))], _arranged(b, order)
    if (other < 0).all() and (other == other[0]).all():
        op = replace(op, constant=bytes_of(other[0]))
    else:
        reads.append(network.read(other))
    return _scattered(order, network.add(name, op, tuple(reads), *order.shape), shape)


def _softmax(call: Call) -> np.ndarray:
    view, network = call.views[0], call.network
    if view.shape[-1] > MAX_SOFTMAX_DEPTH:
        raise ValueError(f"it spans {view.shape[-1]} values, and {MAX_SOFTMAX_DEPTH} is the most")
    if call.target.zero_point != -128 or abs(256 * float(call.target.scale) - 1) > 0.001:
        raise ValueError("its output does not have the scale 1/256 and the zero point -128")
    op = tables.softmax(view.shape[-1], call.options["Beta"], call.tensors[0])
    order = network.arrange(view)
    rows = _arranged(view, order)
    layer = network.add("softmax", op, (network.read(rows),), *rows.shape)
    return _scattered(order, layer, view.shape)


def _dense(call: Call) -> np.ndarray:
    weights, network = arithmetic.constant_data(call.tensors[1], "int8"), call.network
    (outputs, depth), view = weights.shape, call.views[0]
    if call.options.get("WeightsFormat"):
        raise ValueError("its weights are shuffled")
    shape = (*view.shape[:-1], outputs) if call.options.get("KeepNumDims") else (-1, outputs)
    if view.size == depth:  # flatten and dense: a kernel as long as the window
        order = network.arrange(view[..., None])
        op = call.conv(weights[:, order][:, :, None], dense=True)
        read = network.read(_arranged(view, order), len(order), fill=op.input_zero)
        return network.add("dense", op, (read,), 1, outputs).reshape(shape)
    view = view if view.shape[-1] == depth else view.reshape(-1, depth)
    order = network.arrange(view)
    columns, width = order.shape
    op = replace(call.conv(weights[:, None, None], dense=True), across=Across(width, width))
    layer = network.add(
        "dense", op, (network.read(_arranged(view, order)),), columns, width * outputs
    )
    return _scattered(order, layer, shape)


def _reduce_min(call: Call) -> np.ndarray:
    """The smallest byte is the complement of the largest complement."""
    flipped = table(call.network, "complement", call.views[0], ~tables.BYTES)
    largest = _reduce(replace(call, kind="REDUCE_MAX", views=[flipped, call.views[1]]))
    return table(call.network, "complement", largest, ~tables.BYTES)


def _reduce(call: Call) -> np.ndarray:
    view, network = call.views[0], call.network
    reduced = sorted({range(view.ndim)[axis] for axis in call.views[1].ravel().tolist()})
    kept = [axis for axis in range(view.ndim) if axis not in reduced]
    time = network.time_axis(view, range(view.ndim))
    others = [[axis for axis in axes if axis != time] for axes in (reduced, kept)]
    leading = [] if time is None else [time]
    width, channels = (math.prod(view.shape[axis] for axis in axes) for axes in others)
    rows = view.transpose(*leading, *others[0], *others[1]).reshape(-1, width * channels)
    kernel, source = len(rows) if time in reduced else 1, call.tensors[0]
    across = Across(width, 1, width)
    if call.kind == "REDUCE_MAX":
        name, op = "global_max", Pool("max", call.clamp(), across)
    else:
        scale = arithmetic.mean_scale(source, call.target, kernel * width, call.kind == "MEAN")
        output = Requantiser(scale, call.target.zero_point)
        name, op = call.kind.lower(), Pool("sum", output, across, source.zero_point)
    layer = network.add(name, op, (network.read(rows, kernel),), len(rows) // kernel, channels)
    axes = [axis for axis in leading if axis in kept] + others[1]
    out = layer.reshape([view.shape[axis] for axis in axes]).transpose(np.argsort(axes))
    return np.expand_dims(out, reduced) if call.options.get("KeepDims") else out


class Slide(NamedTuple):
    """A kernel's path along one axis."""

    kernel: int
    stride: int
    dilation: int
    before: int
    outputs: int

    @classmethod
    def over(cls, size: int, kernel: int, stride: int, dilation: int, same: bool) -> "Slide":
        if min(kernel, stride, dilation) < 1:
            raise ValueError("a kernel size, stride or dilation is not positive")
        span = (kernel - 1) * dilation + 1
        count = -(-(size if same else size - span + 1) // stride)
        if count < 1:
            raise ValueError("its kernel is longer than its input")
        check_shape((count, span))
        return cls(kernel, stride, dilation, max(0, (count - 1) * stride + span - size) // 2, count)

    def after(self, size: int) -> int:
        last = (self.outputs - 1) * self.stride + (self.kernel - 1) * self.dilation - self.before
        return max(0, last + 1 - size)


def _sliding(call: Call) -> np.ndarray:
    """Convolutions and pools over [batch, height, width, channels]."""
    view, options = call.views[0], call.options
    if call.kind.endswith("POOL_2D"):
        kernels = options["FilterHeight"], options["FilterWidth"]
    else:
        kernels = call.tensors[1].shape[1], call.tensors[1].shape[2]
    slides = [
        Slide.over(
            size,
            kernel,
            options[f"Stride{axis}"],
            options.get(f"Dilation{axis}Factor", 1),
            same=options["Padding"] == 0,
        )
        for axis, size, kernel in zip("HW", view.shape[1:-1], kernels, strict=True)
    ]
    if len(view) == 1:
        return _slide(call, view[0], slides)[None]
    # Interleaving the batch makes one dilated kernel of many, which undoes SPACE_TO_BATCH_ND.
    flat = [size == slide.kernel == 1 for size, slide in zip(view.shape[1:3], slides, strict=True)]
    if math.prod(call.block) == len(view):
        block = call.block if len(call.block) == 2 else [1, len(view)][:: 1 if flat[0] else -1]
    else:
        block = [len(view), 1][:: 1 if flat[0] else -1]
    slides = [s._replace(stride=1) if f else s for s, f in zip(slides, flat, strict=True)]
    if any(slide.stride > 1 and size > 1 for slide, size in zip(slides, block, strict=True)):
        return np.stack([_slide(call, each, slides) for each in view])
    slides = [
        s._replace(dilation=s.dilation * size, before=s.before * size, outputs=s.outputs * size)
        for s, size in zip(slides, block, strict=True)
    ]
    return space_to_batch(_slide(call, batch_to_space(view, block)[0], slides)[None], block)


def _slide(call: Call, view: np.ndarray, slides: list[Slide]) -> np.ndarray:
    time = call.network.time_axis(view, range(2))
    time = int(len(view) > view.shape[1] == 1) if time is None else time
    view, along, side = view.swapaxes(0, time), slides[time], slides[1 - time]
    across = Across(view.shape[1], side.outputs, *side[:4])
    if across.width == across.kernel == 1:
        across = Across()
    name, op, channels, fill = _sliding_op(call, across, view.shape[2], time)
    pads = along.before, along.after(len(view))
    read = call.network.read(view.reshape(len(view), -1), *along[:3], pads, fill)
    layer = call.network.add(name, op, (read,), along.outputs, side.outputs * channels)
    return layer.reshape(along.outputs, side.outputs, channels).swapaxes(0, time)


def _sliding_op(
    call: Call, across: Across, channels: int, time: int
) -> tuple[str, Op, int, int | None]:
    """The layer's name, op, output channels and padding byte."""
    if call.kind.endswith("POOL_2D"):
        kind: Literal["max", "average"] = "max" if call.kind == "MAX_POOL_2D" else "average"
        across = Across() if across.kernel == across.stride == 1 else across
        return f"{kind}_pool", Pool(kind, call.clamp(), across), channels, None
    weights = arithmetic.constant_data(call.tensors[1], "int8").swapaxes(1, 1 + time)
    depthwise = call.kind == "DEPTHWISE_CONV_2D"
    weights = weights.swapaxes(0, 3) if depthwise else weights
    op, outputs = replace(call.conv(weights, dense=False), across=across), len(weights)
    groups, left_over = divmod(channels, weights.shape[3])
    if left_over or outputs % groups or (depthwise and groups != channels):
        raise ValueError("its weights do not match its input's channels")
    if groups == channels > 1:
        fields = op.weights, op.bias, op.input_zero, op.output, across, outputs // groups
        return "depthwise", Depthwise(*fields), outputs, op.input_zero
    if groups > 1:  # a full matrix, with zeros between the groups
        check_shape((weights.size, groups))
        own = np.arange(outputs)[:, None] * groups // outputs == np.arange(channels) // (
            channels // groups
        )
        op = replace(op, weights=np.tile(weights, groups) * own[:, None, None])
    if (across.out_width, across.kernel, across.pad, across.dilation) == (1, across.width, 0, 1):
        op = replace(
            op, weights=op.weights.reshape(outputs, weights.shape[1], 1, -1), across=Across()
        )
    return "conv", op, outputs, op.input_zero


def _lstm(call: Call) -> np.ndarray:
    projection, op = arithmetic.lstm(call.tensors, call.options)
    network, batch_axis = call.network, int(bool(call.options.get("TimeMajor")))
    outputs = []
    for rows in np.moveaxis(call.views[0], batch_axis, 0):
        if rows.shape[1:] != projection.weights.shape[3:]:
            raise ValueError("its weights do not match its input's channels")
        gates = network.add(
            "projection", projection, (network.read(rows),), len(rows), 8 * op.units
        )
        outputs.append(network.add("lstm", op, (network.read(gates),), len(rows), op.units))
    return np.stack(outputs, batch_axis)


LOWERINGS: dict[str, Callable[[Call], np.ndarray]] = {
    **dict.fromkeys(tables.TABLES, _unary),
    **dict.fromkeys(["ADD", "SUB", "MUL", "PRELU", "MAXIMUM", "MINIMUM"], _binary),
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_MAX"], _reduce),
    **dict.fromkeys(["CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D"], _sliding),
    "REDUCE_MIN": _reduce_min,
    "FULLY_CONNECTED": _dense,
    "SOFTMAX": _softmax,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
}
