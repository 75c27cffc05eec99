"""What each operator of a sound file has, so that lowering it can take that for granted."""

import re

import numpy as np

from deltalab.formats.flatfile import Graph, Operator
from deltalab.lower.lowering import BINARY

INTEGERS = ("bool", "int32", "int64")
# An operator's inputs are spelled as x for values or i for integers, each with its rank, or as -
# for one that is left out. These are the patterns, with the options that it must have.
_ANY, _X, _I = r"[xi]\d", r"x\d", r"i\d"
_BIAS = f"({_ANY}|-)?"
_FORMS: dict[str, tuple[str, ...]] = {
    "CONV_2D": (f"x4x4{_BIAS}", "Conv2DOptions"),
    "DEPTHWISE_CONV_2D": (f"x4x4{_BIAS}", "DepthwiseConv2DOptions"),
    "TRANSPOSE_CONV": (f"i1x4x4{_BIAS}", "TransposeConvOptions"),
    "FULLY_CONNECTED": (f"x[1-9]x2{_BIAS}",),
    "BATCH_MATMUL": ("x[2-9]x[2-9]",),
    "SOFTMAX": ("x[1-9]", "SoftmaxOptions"),
    "LOG_SOFTMAX": ("x[1-9]",),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (f"x3(x2|-){{8}}({_ANY}|-){{9}}{_X}{_X}({_ANY}|-)*",),
    "WHILE": (f"({_ANY})+",),
    "RESHAPE": (f"{_ANY}({_I}|-)?",),
    "PADV2": (f"{_ANY}i2{_ANY}",),
    "STRIDED_SLICE": (f"{_ANY}i1i1i1",),
    "SLICE": (f"{_ANY}i1i1",),
    "SPLIT": (_I + _ANY, "SplitOptions"),
    "SPLIT_V": (f"{_ANY}i1{_I}",),
    "RESIZE_NEAREST_NEIGHBOR": ("x4i1",),
    "SELECT_V2": (_I + _ANY + _ANY,),
    "FILL": (f"i1{_ANY}",),
    **dict.fromkeys(["MAX_POOL_2D", "AVERAGE_POOL_2D"], ("x4", "Pool2DOptions")),
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"], (_X + _I,)),
    **dict.fromkeys(["REDUCE_PROD", "EXPAND_DIMS"], (_ANY + _I,)),
    **dict.fromkeys(["TRANSPOSE", "REVERSE_V2", "TILE", "BROADCAST_TO"], (f"{_ANY}i1",)),
    **dict.fromkeys(["PAD", "MIRROR_PAD"], (f"{_ANY}i2",)),
    **dict.fromkeys(["SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"], ("x[2-9]i1i2",)),
    **dict.fromkeys(["CONCATENATION", "PACK"], (f"({_ANY})+",)),
    **dict.fromkeys(
        [*BINARY, "GATHER", "LOOKUP", "LOGICAL_AND", "FLOOR_DIV", "FLOOR_MOD"], (_ANY + _ANY,)
    ),
}


def fault_in(op: Operator, graph: Graph, views: dict[int, np.ndarray]) -> str | None:
    """`views` holds what the earlier operators gave."""
    spelled = ""
    for at in op.inputs:
        tensor = graph.tensors[at]
        if at >= 0 and at not in views and tensor.data is None and not tensor.variable:
            return "nothing gives an input"
        rank = views[at].ndim if at in views else len(tensor.shape)
        spelled += "-" if at < 0 else f"{'i' if tensor.type in INTEGERS else 'x'}{rank}"
    pattern, *table = _FORMS.get(op.kind, (_ANY,))
    if not re.fullmatch(pattern, spelled) or min(op.outputs, default=-1) < 0:
        return "the number, types or ranks of the operands are wrong"
    if table and op.options_table not in table:
        return "the options are missing"
    if any(
        len(graph.tensors[at].scales) != len(graph.tensors[at].zero_points)
        for at in op.inputs + op.outputs
    ):
        return "the scales and the zero points differ in number"
    return None
