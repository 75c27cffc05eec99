"""Says what is wrong with a file that is not a windowed int8 model, and what to do about it."""

import re

import numpy as np

from deltalab.errors import Command, Refused
from deltalab.formats import flatfile
from deltalab.formats.flatfile import Graph, Operator
from deltalab.lower.lowering import BINARY, LOWERINGS
from deltalab.lower.moves import MOVES, SHAPE_MATHS
from deltalab.lower.shell import core_of
from deltalab.lower.tables import FLOAT_TABLES

# These have no int8 form in tflite-micro, so converting makes a look-up table of them.
_CLAMPS = "RELU_N1_TO_1", "RELU_0_TO_1"
FLOAT_ONLY = ("GELU", "SQRT", "EXP", "LOG", "POW", "DIV", "SIN", "COS", *_CLAMPS)
_KNOWN = {*LOWERINGS, *MOVES, *SHAPE_MATHS, *FLOAT_TABLES, "DEQUANTIZE", "WHILE"}
_STATEFUL = {"VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE", "SVDF"}
_WAYS_OUT = {
    "NOT_EQUAL": "if that is a Masking layer, export without it, since every window is whole",
    "CUSTOM 'TFLM_DECODE'": "give the file from before its weights were compressed (LUT)",
    "CUSTOM 'ethos-u'": "give the file from before Vela compiled it",
}
_REPLACE = "replace that layer with one that docs/models.md lists"
_NO_FLEX = (
    "convert takes the Flex lists of a float GRU, LSTM or SimpleRNN. Otherwise export in float, "
    "from keras.Input(shape, batch_size=1) and without SELECT_TF_OPS"
)
INTEGERS = ("bool", "int32", "int64")
# An operator's inputs are spelled as x for values or i for integers, each with its rank, or as -
# for one that is left out. These are the patterns, with the options that it must have.
_ANY = r"[xi]\d"
_X = r"x\d"
_I = r"i\d"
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


def needs_requantising(fault: str) -> Refused:
    return Refused(f"{fault}: export the float model, and on that run {Command('convert')}.")


def is_int8(content: bytes) -> bool:
    try:
        _screen_types(core_of(flatfile.read(content))[0])
    except Refused:
        return False
    return True


def computes_in_integers(graph: Graph) -> bool:
    """Fake quantisation does not: all its bytes go straight from a QUANTIZE to a DEQUANTIZE."""
    made = (y for op in graph.operators if op.kind != "QUANTIZE" for y in op.outputs)
    return any(graph.tensors[x].type in ("int8", "uint8", "int16") for x in (*graph.inputs, *made))


def screen_graph(graph: Graph) -> None:
    screen_operators(graph, FLOAT_ONLY)
    _screen_types(graph)  # a float model is told to convert, whatever its operators
    screen_operators(graph)
    for number, tensor in enumerate(graph.tensors):
        usable = np.isfinite(tensor.scales) & (tensor.scales >= 0)
        least = 0 if tensor.type == "uint8" else -128
        zero_points = (tensor.zero_points >= least) & (tensor.zero_points <= least + 255)
        if tensor.type in ("int8", "uint8") and not (usable.all() and zero_points.all()):
            raise needs_requantising(f"Tensor {number} has an impossible scale or zero point")


def _already_streams(how: str) -> Refused:
    return Refused(
        f"The model already streams: {how}, so it has no window to slide. Run it as it is, or "
        "export its non-streaming form."
    )


def check_ends(inputs: list[tuple[int, ...]], outputs: list[tuple[int, ...]]) -> None:
    """By their shapes: a state goes in beside the signal, and comes out beside the result."""
    if len(inputs) > 1 and len(outputs) > 1 and set(inputs) & set(outputs):
        raise _already_streams("its state is an input and an output")
    if len(inputs) != 1:
        raise Refused(
            f"The model has {len(inputs)} inputs, and deltalab takes one: concatenate them along "
            "the channels."
        )
    if not outputs:
        raise Refused("The model has no output: export it again.")


def screen_operators(graph: Graph, more: tuple[str, ...] = ()) -> None:
    kinds = [op.kind for op in graph.operators]
    if stateful := sorted(_STATEFUL.intersection(kinds)):
        raise _already_streams(f"it keeps its own state ({stateful[0]})")
    check_ends(*([graph.tensors[x].shape for x in end] for end in (graph.inputs, graph.outputs)))
    for number, kind in enumerate(kinds):
        if kind not in _KNOWN and kind not in more:
            if kind in FLOAT_ONLY:
                raise needs_requantising(f"tflite-micro has no int8 {kind} (operator {number})")
            way_out = _WAYS_OUT.get(kind, _NO_FLEX if "'Flex" in kind else _REPLACE)
            raise Refused(f"Operator {number} ({kind}) has no exact form in deltalab: {way_out}.")


def _screen_types(graph: Graph) -> None:
    tensors = graph.tensors
    for number, op in enumerate(graph.operators):
        ends = [tensors[x].type for x in op.inputs[:1] + op.outputs[:1]]
        computes = op.kind in LOWERINGS and op.kind != "QUANTIZE"
        if "int16" in ends or ("uint8" in ends and computes):
            raise needs_requantising(
                f"The model has {'int16' if 'int16' in ends else 'uint8'} activations (operator "
                f"{number}, {op.kind}), and deltalab takes int8"
            )
        if computes and op.kind not in FLOAT_TABLES and "float32" in ends:
            if computes_in_integers(graph):
                raise needs_requantising(
                    f"The model is only partly quantised: operator {number} ({op.kind}) runs in "
                    "float, and parity needs int8 throughout"
                )
            what = "a float model"
            if any(tensor.type == "int8" and tensor.data is not None for tensor in tensors):
                what = "hybrid, with int8 weights but float activations"
            raise Refused(
                f"The model is {what}, and parity needs int8 throughout: run {Command('convert')}."
            )


def fault_in(op: Operator, graph: Graph, views: dict[int, np.ndarray]) -> str | None:
    """What a sound file would not have. `views` holds what the earlier operators gave."""
    spelled = ""
    for x in op.inputs:
        tensor = graph.tensors[x]
        if x >= 0 and x not in views and tensor.data is None and not tensor.variable:
            return "nothing gives an input"
        rank = views[x].ndim if x in views else len(tensor.shape)
        spelled += "-" if x < 0 else f"{'i' if tensor.type in INTEGERS else 'x'}{rank}"
    pattern, *table = _FORMS.get(op.kind, (_ANY,))
    if not re.fullmatch(pattern, spelled) or min(op.outputs, default=-1) < 0:
        return "the number, types or ranks of the operands are wrong"
    if table and op.options_table not in table:
        return "the options are missing"
    if any(
        len(graph.tensors[x].scales) != len(graph.tensors[x].zero_points)
        for x in op.inputs + op.outputs
    ):
        return "the scales and the zero points differ in number"
    return None
