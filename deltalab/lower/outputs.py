"""What each of a file's outputs stands for, as far as its operators and its metadata say."""

import math
from dataclasses import replace

import numpy as np

from deltalab.formats.editor import RESHAPES
from deltalab.formats.flatfile import Graph, Operator
from deltalab.lower.shell import path_to
from deltalab.lower.walk import Walk
from deltalab.model.ends import Output

MOST_CLASSES = 512  # a longer vector is a waveform or a spectrum
_PICKS = "STRIDED_SLICE", "SLICE", "GATHER", "UNPACK"
_POOLS = "MEAN", "REDUCE_MAX", "REDUCE_MIN", "MAX_POOL_2D", "AVERAGE_POOL_2D"
# A probability that is moved, picked or pooled is still one.
_KEEP_MEANING = (*RESHAPES, "TRANSPOSE", "QUANTIZE", "DEQUANTIZE", *_PICKS, *_POOLS)


def last_step(graph: Graph, tensor: int) -> Operator:
    """The last operator that changes what a tensor's values mean."""
    return [Operator("", (), (tensor,)), *path_to(graph, tensor, _KEEP_MEANING)][-1]


def outputs_of(walk: Walk, views: list[np.ndarray], chosen_from: set[int]) -> tuple[Output, ...]:
    """`chosen_from` holds the tensors that an ARG_MAX reads."""
    graph = walk.graph
    outputs: list[Output] = []
    for tensor, view in zip(graph.outputs, views, strict=True):
        last = last_step(graph, tensor)
        lengths = [size for size in view.shape if size > 1]
        depth = math.prod(graph.tensors[last.outputs[0]].shape[-1:])
        time = walk.network.time_axis(view, range(view.ndim))
        offset = sum(earlier.size for earlier in outputs)
        output = Output(tensor, offset, view.shape, walk.quantisation(tensor), "values")
        output = replace(output, time_axis=time)
        is_vector = len(lengths) == 1 and time is None and view.size <= MOST_CLASSES
        if last.kind.endswith("SOFTMAX") and depth in lengths:
            axis = max(axis for axis, size in enumerate(view.shape) if size == depth)
            output = replace(output, kind="scores", axis=axis, are_classes=True)
        elif last.kind in ("LOGISTIC", "SOFTMAX"):
            # A whole softmax that is reshaped has lost its axis, and is seldom over a half.
            is_part = view.size < math.prod(graph.tensors[last.outputs[0]].shape)
            output = replace(output, kind="flags", are_classes=is_part or last.kind == "LOGISTIC")
        elif is_vector and view.size != walk.network.input.size:
            output = replace(output, kind="scores", axis=view.shape.index(view.size))
        if tensor in chosen_from and output.kind == "scores":
            output = replace(output, are_classes=True)
        outputs.append(output)
    classes = len(graph.metadata.classes)
    if any(output.kind != "values" and output.classes == classes for output in outputs):
        return tuple(outputs)
    return tuple(_with_classes(output, classes) for output in outputs)


def _with_classes(output: Output, classes: int) -> Output:
    """Only the names of their classes tell logits for each step from a waveform."""
    for axis, size in enumerate(output.shape):
        if size == classes > 1 and axis != output.time_axis and output.kind == "values":
            return replace(output, kind="scores", axis=axis)
    return output
