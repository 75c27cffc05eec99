"""Lowers convolutions and pools, whichever of their axes carries time."""

import itertools
import math
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from deltalab.formats.flatfile import SAME, Tensor
from deltalab.limits import check_shape
from deltalab.lower import arithmetic
from deltalab.lower.arithmetic import Call
from deltalab.lower.moves import batch_to_space, space_to_batch
from deltalab.lower.views import constant
from deltalab.model.ops import Across, Depthwise, Op, Pool

SLIDING = ("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D")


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
        starts = size if same else size - span + 1
        count = math.ceil(starts / stride)
        if count < 1:
            raise ValueError("its kernel is longer than its input")
        check_shape((count, span))
        padding = max(0, (count - 1) * stride + span - size)
        return cls(kernel, stride, dilation, padding // 2, count)

    def after(self, size: int) -> int:
        last = (self.outputs - 1) * self.stride + (self.kernel - 1) * self.dilation - self.before
        return max(0, last + 1 - size)


def slides_of(
    kind: str, options: dict[str, Any], shape: tuple[int, ...], tensors: list[Tensor]
) -> list[Slide]:
    """An operator's paths along the height and the width of its input."""
    if kind.endswith("POOL_2D"):
        kernels = options["FilterHeight"], options["FilterWidth"]
    else:
        kernels = tensors[1].shape[1], tensors[1].shape[2]
    return [
        Slide.over(
            size,
            kernel,
            options[f"Stride{axis}"],
            options.get(f"Dilation{axis}Factor", 1),
            same=options["Padding"] == SAME,
        )
        for axis, size, kernel in zip("HW", shape[1:-1], kernels, strict=True)
    ]


def sliding(call: Call) -> np.ndarray:
    """Convolutions and pools over [batch, height, width, channels]."""
    view = call.views[0]
    slides = slides_of(call.kind, call.options, view.shape, call.tensors)
    if len(view) == 1:
        return _slide_image(call, view[0], slides)[None]
    return _slide_batch(call, view, slides)


def _slide_batch(call: Call, view: np.ndarray, slides: list[Slide]) -> np.ndarray:
    """Interleaving the batch makes one dilated kernel of many, which undoes SPACE_TO_BATCH_ND."""
    batch = len(view)
    unused = [
        size == slide.kernel == 1 for size, slide in zip(view.shape[1:3], slides, strict=True)
    ]
    if math.prod(call.block) != batch:  # a real batch, which goes on an axis of its own
        block = [batch, 1] if unused[0] else [1, batch]
    elif len(call.block) == 1:  # a 1-D dilation, which goes on the kernel's axis
        block = [1, batch] if unused[0] else [batch, 1]
    else:
        block = call.block
    interleaved = []
    for slide, size, idle in zip(slides, block, unused, strict=True):
        stride = 1 if idle else slide.stride
        if stride > 1 and size > 1:
            return np.stack([_slide_image(call, image, slides) for image in view])
        dilation = slide.dilation * size
        before = slide.before * size
        outputs = slide.outputs * size
        interleaved.append(Slide(slide.kernel, stride, dilation, before, outputs))
    result = _slide_image(call, batch_to_space(view, block)[0], interleaved)
    return space_to_batch(result[None], block)


def _slide_image(call: Call, view: np.ndarray, slides: list[Slide]) -> np.ndarray:
    """One layer for [height, width, channels]."""
    network = call.network
    time = network.time_axis(view, range(2))
    if time is None:  # nothing moves, so the axis of length 1 makes it a single column
        time = 1 if view.shape[0] > 1 and view.shape[1] == 1 else 0
    view = view.swapaxes(0, time)
    along = slides[time]
    side = slides[1 - time]
    if not call.kind.endswith("POOL_2D"):  # a PAD across the columns becomes the kernel's own
        real = np.flatnonzero((view != constant(call.tensors[0].zero_point)).any(axis=(0, 2)))
        if len(real) > 1:
            view = view[:, real[0] : real[-1] + 1]
            side = side._replace(before=side.before + int(real[0]))
    across = Across(
        view.shape[1], side.outputs, side.kernel, side.stride, side.dilation, side.before
    )
    if across.width == across.kernel == 1:
        across = Across()
        if (grouped := _slide_upsampled(call, view[:, 0], along, time)) is not None:
            return grouped[:, None].swapaxes(0, time)
    name, op, channels, fill = _sliding_op(call, across, view.shape[2], time)
    rows = view.reshape(len(view), -1)
    pads = (along.before, along.after(len(view)))
    read = network.read(rows, along.kernel, along.stride, along.dilation, pads, fill)
    layer = network.add(name, op, (read,), along.outputs, side.outputs * channels)
    return layer.reshape(along.outputs, side.outputs, channels).swapaxes(0, time)


def _slide_upsampled(call: Call, rows: np.ndarray, along: Slide, time: int) -> np.ndarray | None:
    """Where several rows come from one column, the kernel slides within each column instead."""
    network = call.network
    period = network.period(rows)
    outputs = period // math.gcd(period, along.stride)  # in one column
    pads = along.before, along.after(len(rows))
    if period == 1 or along.outputs % outputs or (call.kind.endswith("POOL_2D") and any(pads)):
        return None
    width = (outputs - 1) * along.stride + (along.kernel - 1) * along.dilation + 1
    starts = np.arange(0, along.outputs, outputs) * along.stride
    check_shape((len(starts), width, rows.shape[1]))

    def patches_of(rows: np.ndarray) -> np.ndarray:
        padded = np.pad(rows, [pads, (0, 0)], constant_values=constant(call.tensors[0].zero_point))
        return padded[starts[:, None] + np.arange(width)].reshape(len(starts), -1)

    if not network.is_even(patches := patches_of(rows)):  # a crop's padding needs a copy to end at
        copy = network.gather(rows.reshape(len(rows) // period, -1))
        patches = patches_of(network.view_of(copy).reshape(rows.shape))
    across = Across(width, outputs, along.kernel, along.stride, along.dilation)
    name, op, channels, _ = _sliding_op(call, across, rows.shape[1], 1 - time)
    layer = network.add(name, op, (network.read(patches),), len(starts), outputs * channels)
    return layer.reshape(along.outputs, channels)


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
    op = replace(call.conv(weights), across=across)
    outputs = len(weights)
    groups, left_over = divmod(channels, weights.shape[3])
    if left_over or outputs % groups or (depthwise and groups != channels):
        raise ValueError("its weights do not match its input's channels")
    if groups == channels > 1:
        fields = op.weights, op.bias, op.input_zero, op.output, across, groups
        return "depthwise", Depthwise(*fields), outputs, op.input_zero
    if groups > 1:
        return "conv", replace(op, groups=groups), outputs, op.input_zero
    if across.covers_all:
        op = replace(
            op, weights=op.weights.reshape(outputs, weights.shape[1], 1, -1), across=Across()
        )
    return "conv", op, outputs, op.input_zero


def transposed(call: Call) -> np.ndarray:
    """Each phase of its stride is a plain convolution with some of the taps.

    The operands are in a convolution's order here: input, weights, bias, output shape.
    """
    view = call.views[0]
    shape = check_shape(call.views[1])
    weights = arithmetic.constant_data(call.tensors[1], "int8")
    if (shape[0], shape[3]) != (len(view), len(weights)):
        raise ValueError("its output shape does not match its weights")
    strides = [call.options[f"Stride{axis}"] for axis in "HW"]
    same = call.options["Padding"] == SAME
    sizes = zip(shape[1:3], weights.shape[1:3], strides, strict=True)
    phases = [_phases(size, kernel, stride, same) for size, kernel, stride in sizes]
    with_zero_tap = np.pad(weights, [(0, 0), (0, 1), (0, 1), (0, 0)])
    result = np.empty(shape, np.int64)
    for (y, (rows, down)), (x, (columns, right)) in itertools.product(*map(enumerate, phases)):
        taps = with_zero_tap[:, rows][:, :, columns]
        tensors = [call.tensors[0], replace(call.tensors[1], data=taps), call.tensors[2]]
        plain = replace(call, kind="CONV_2D", tensors=tensors)
        # Negative padding is a crop.
        cropped = view[:, max(0, -down.before) :, max(0, -right.before) :]
        slides = [slide._replace(before=max(0, slide.before)) for slide in (down, right)]
        for image, out in zip(cropped, result, strict=True):
            out[y :: strides[0], x :: strides[1]] = _slide_image(plain, image, slides)
    return result


def _phases(size: int, kernel: int, stride: int, same: bool) -> list[tuple[list[int], Slide]]:
    """For outputs phase, phase + stride and so on: the kernel's taps, and their path."""
    pad = Slide.over(size, kernel, stride, 1, same).before
    phases = []
    for phase in range(min(stride, size)):
        latest, first_tap = divmod(phase + pad, stride)
        taps = list(range(first_tap, kernel, stride))[::-1] or [kernel]  # the tap of zeros
        outputs = len(range(phase, size, stride))
        phases.append((taps, Slide(len(taps), 1, 1, len(taps) - 1 - latest, outputs)))
    return phases
