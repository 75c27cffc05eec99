"""Finds which of the input's axes is time."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace

from deltalab import limits
from deltalab.errors import Refused, Setting, whole_number
from deltalab.formats.editor import RESHAPES
from deltalab.formats.flatfile import Graph
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.model.ops import Weighted

MOSTLY = 0.5  # of the MACs: an axis that shares so many is time, where the usual one shares none


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size > 1]


def _is_one_step(graph: Graph, size: int) -> bool:
    """Whether a fused LSTM takes a single step for an input that has no axis for time."""
    lstms = [op for op in graph.operators if op.kind == "UNIDIRECTIONAL_SEQUENCE_LSTM"]
    shapes = [graph.tensors[x].shape for op in lstms for x in op.inputs[:1]]
    one_vector = graph.tensors[graph.inputs[0]].shape[-1] == size
    slides = any(op.kind.endswith("2D") for op in graph.operators)
    return one_vector and not slides and bool(shapes) and shapes[0][:2] == (1, 1)


def _about_time(stored: tuple[int, ...], shape: tuple[int, ...], axis: int) -> str:
    """`stored` is the input's shape, and `shape` its form after the leading reshapes."""
    size = math.prod(shape)
    window = shape[axis]
    counted = stored if len(_long_axes(stored)) > 1 else shape  # what a time axis refers to
    others = [
        f"a time axis of {other} gives {counted[other]} samples of {size // counted[other]}"
        for other in _long_axes(counted)
        if (other != axis if counted == shape else counted[other] != window)
    ]
    if not others:
        others = [f"a frame size of N gives samples of N values, and {size} a single sample"]
    form = list(shape) if shape == stored else f"{list(stored)} as {list(shape)}"
    if counted != shape and counted[first := _long_axes(counted)[0]] == window:
        form = list(stored)
        axis = first
    return (
        f"Time is taken to be axis {axis} of {form}: {window} samples of {size // window}. "
        f"Otherwise, {'; '.join(others)}."
    )


def time_in(
    graph: Graph, time_axis: int | None, frame_size: int | None
) -> tuple[tuple[int, ...], int, list[str]]:
    """A shape for the input, its time axis, and a note on that unless the user chose it."""
    tensor = graph.inputs[0]
    shape = reshaped = graph.tensors[tensor].shape
    size = math.prod(shape)
    notes = []
    if not shape or min(shape) < 1:
        raise Refused(f"The input's shape is {list(shape)}: export it with a fixed window length.")
    as_stored = graph.metadata.time_first and len(shape) == 3 and frame_size in (None, shape[2])
    for op in graph.operators:
        if (
            op.kind in (*RESHAPES, "QUANTIZE")
            and op.inputs[:1] == (tensor,)
            and op.outputs
            and not as_stored
        ):
            tensor = op.outputs[0]
            new = graph.tensors[tensor].shape
            if math.prod(new) == size and min(new, default=0) > 0 and len(_long_axes(new)) > 1:
                reshaped = new
    if as_stored and time_axis in (None, 1):
        axis = 1
    elif frame_size is not None:
        if time_axis is not None or size % whole_number("frame size", frame_size, size):
            raise Refused(
                f"Give either a time axis, or a frame size that divides the input's {size} values."
            )
        axes = _long_axes(reshaped)
        last = graph.tensors[tensor].shape
        is_series = len(last) > 2 and last[-1] == 1 and max(last) == size  # of single values
        if len(axes) > 1 and frame_size % (size // reshaped[axes[0]]) and not is_series:
            raise Refused(
                f"A frame size of {frame_size} cuts through a sample: the model takes "
                f"{list(reshaped)}, with {size // reshaped[axes[0]]} values in each. Leave the "
                "frame size out, or give a time axis instead."
            )
        shape = (size // frame_size, int(frame_size))
        axis = 0
    elif time_axis is not None:
        shape = shape if len(_long_axes(shape)) > 1 else reshaped
        if not isinstance(time_axis, int) or not -len(shape) <= time_axis < len(shape):
            raise Refused(f"The input of shape {list(shape)} has no axis {time_axis!r}.")
        axis = time_axis % len(shape)
    elif _is_one_step(graph, size):
        shape = (1, size)
        axis = 0
        notes.append(f"The LSTM takes one step, so the window is one sample of {size} values.")
    else:
        stored = shape
        shape = reshaped
        axis = (_long_axes(reshaped) or [0])[0]
        notes.append(_about_time(stored, shape, axis))
    if shape[axis] > limits.WINDOW:
        raise Refused(
            f"The window has {shape[axis]:,} samples, over the limit of {limits.WINDOW:,}: use a "
            f"shorter one or, if a sample has several values, give {Setting('frame_size')}."
        )
    return shape, axis, notes


def _sharable(model: Model) -> float:
    """The share of a window's MACs that lie in columns which another window has too."""
    pairs = zip(model.layers, geometry_of(model), strict=True)
    macs = sum(
        x.op.macs * len(geometry.shared) for x, geometry in pairs if len(geometry.shared) > 1
    )
    return macs / max(1, model.macs)


def settled(model: Model, graph: Graph, note: str, along: Callable[[int], Model]) -> Model:
    """For a model whose time axis was assumed: another if that shares and this does not.

    Otherwise it gets the `note`, unless its layers leave no doubt.
    """
    noted = replace(model, notes=(*model.notes, note))
    if _sharable(model):
        return noted if is_image(model) else model
    if not model.macs:
        return noted
    shape = graph.tensors[graph.inputs[0]].shape
    for axis in _long_axes(shape if len(_long_axes(shape)) > 1 else model.origin.input_shape):
        with contextlib.suppress(Refused):
            if _sharable(other := along(axis)) >= MOSTLY and not is_image(other):
                why = (
                    f"Time is taken along axis {axis}, as {other.window} samples of "
                    f"{other.frame_size}, since as {model.window} of {model.frame_size} the model "
                    "shares nothing."
                )
                origin = replace(other.origin, turned=True)
                return replace(other, origin=origin, notes=(why, *other.notes))
    return noted


def is_image(model: Model) -> bool:
    """Whether its kernels slide along a second axis too, so that either may be time."""
    return any(isinstance(x.op, Weighted) and x.op.across.out_width > 1 for x in model.layers)
