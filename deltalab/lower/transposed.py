"""Lowers TRANSPOSE_CONV: each phase of its stride is a plain convolution with some of the taps."""

import itertools
from dataclasses import replace

import numpy as np

from deltalab.formats.flatfile import SAME
from deltalab.limits import check_shape
from deltalab.lower import arithmetic
from deltalab.lower.call import Call
from deltalab.lower.sliding import Slide, slide_image


def transposed(call: Call) -> np.ndarray:
    """The operands are in a convolution's order here: input, weights, bias, output shape."""
    view, shape = call.views[0], check_shape(call.views[1])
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
        own = with_zero_tap[:, rows][:, :, columns]
        tensors = [call.tensors[0], replace(call.tensors[1], data=own), call.tensors[2]]
        plain = replace(call, kind="CONV_2D", tensors=tensors)
        # Negative padding is a crop.
        cropped = view[:, max(0, -down.before) :, max(0, -right.before) :]
        slides = [slide._replace(before=max(0, slide.before)) for slide in (down, right)]
        for image, out in zip(cropped, result, strict=True):
            out[y :: strides[0], x :: strides[1]] = slide_image(plain, image, slides)
    return result


def _phases(size: int, kernel: int, stride: int, same: bool) -> list[tuple[list[int], Slide]]:
    """For outputs phase, phase + stride and so on: the kernel's taps, and their path."""
    pad, found = Slide.over(size, kernel, stride, 1, same).before, []
    for phase in range(min(stride, size)):
        latest, first_tap = divmod(phase + pad, stride)
        taps = list(range(first_tap, kernel, stride))[::-1] or [kernel]  # the tap of zeros
        outputs = len(range(phase, size, stride))
        found.append((taps, Slide(len(taps), 1, 1, len(taps) - 1 - latest, outputs)))
    return found
