"""The .tflite format, read into plain values and written from them."""

import functools
import importlib
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import flatbuffers
import numpy as np
import tflite

from deltalab import limits
from deltalab.errors import Refused
from deltalab.model.ends import Metadata

# What reading a damaged file can raise.
DAMAGE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, struct.error)
MAX_RANK = 8
SAME = tflite.Padding.SAME
VALID = tflite.Padding.VALID
_METADATA = "deltalab"  # the name of its entry
_BODIES = ("CondSubgraphIndex", "BodySubgraphIndex")
_FIRST_VERSIONS = {"BROADCAST_TO": 2}  # LiteRT has no earlier one
_STORED = ("bool", "int8", "int16", "int32", "int64", "float16", "float32")


def _names(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if name[0] != "_"}


_TYPES, _KINDS, _OPTIONS = map(
    _names, (tflite.TensorType, tflite.BuiltinOperator, tflite.BuiltinOptions)
)


@dataclass(frozen=True, eq=False)
class Tensor:
    shape: tuple[int, ...]
    type: str  # "int8", "float32" and so on
    scales: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    zero_points: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    data: np.ndarray | None = None
    channel_axis: int = 0
    variable: bool = False
    signature: tuple[int, ...] = ()  # the shape with -1 where it is open: only a body keeps it

    @property
    def scale(self) -> np.float32:
        if not len(self.scales):
            raise ValueError("a tensor has no scale")
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        if not len(self.zero_points):
            raise ValueError("a tensor has no zero point")
        return int(self.zero_points[0])

    @property
    def quantisation(self) -> tuple[list[float], list[int]]:
        return self.scales.tolist(), self.zero_points.tolist()


@dataclass(frozen=True, eq=False)
class Operator:
    kind: str  # "CONV_2D" and so on
    inputs: tuple[int, ...]  # -1 for one that is left out
    outputs: tuple[int, ...]
    options: dict[str, Any] = field(default_factory=dict)
    options_table: str | None = None  # "Conv2DOptions" and so on
    bodies: "tuple[Graph, ...]" = ()  # a WHILE's condition and body
    name: str = ""  # of the layer that it was made of; no file keeps it


@dataclass(frozen=True, eq=False)
class Graph:
    tensors: Sequence[Tensor]
    operators: Sequence[Operator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    weights_outside: bool = False  # they lay behind the flatbuffer
    description: str = ""
    metadata: Metadata = field(default_factory=Metadata)


def read(content: bytes) -> Graph:
    """The file's main graph."""
    try:
        model = tflite.Model.GetRootAsModel(content, 0)
        if _entry(model, content, "COMPRESSION_METADATA") is not None:
            raise Refused(
                "The model's weights are compressed into look-up tables (LUT), which deltalab "
                "does not read: give the .tflite file from before the compression step."
            )
        graph = _graph(model, 0, content)
        body = functools.cache(lambda index: _graph(model, index, content))
        operators = [
            replace(op, options={}, bodies=tuple(body(op.options[key]) for key in _BODIES))
            if op.kind == "WHILE"
            else op
            for op in graph.operators
        ]
        description = (model.Description() or b"").decode(errors="replace")
        metadata = Metadata.from_json(_entry(model, content, _METADATA) or b"{}")
    except Refused:
        raise
    except DAMAGE:
        raise Refused("The .tflite file is truncated or corrupted: export it again.") from None
    return replace(graph, operators=operators, description=description, metadata=metadata)


def _graph(model: Any, number: int, content: bytes) -> Graph:
    if not 0 <= number < model.SubgraphsLength():
        raise IndexError
    graph = model.Subgraphs(number)
    if (count := graph.OperatorsLength()) < len(content):
        limits.check_operators(count)
    operators = [_operator(model, graph.Operators(index)) for index in range(count)]
    inputs = _numbers(graph, "Inputs")
    outputs = _numbers(graph, "Outputs")
    used = {*inputs, *outputs, *(index for op in operators for index in op.inputs + op.outputs)}
    if max(used) >= min(graph.TensorsLength(), len(content) // 4) or min(used) < -1:
        raise IndexError
    unused = Tensor((), "none")  # also the last entry, so that index -1 finds it
    tensors = [
        _tensor(model, graph.Tensors(index), content) if index in used else unused
        for index in range(max(used) + 2)
    ]
    buffers = (model.Buffers(graph.Tensors(index).Buffer()) for index in used - {-1})
    return Graph(
        tensors, operators, inputs, outputs, any(buffer.Offset() > 1 for buffer in buffers)
    )


def _entry(model: Any, content: bytes, name: str) -> bytes | None:
    """The file's metadata of that name."""
    if name.encode() in content:
        for entry in map(model.Metadata, range(model.MetadataLength())):
            if entry.Name() == name.encode():
                return _vector(model.Buffers(entry.Buffer()), "Data", np.uint8).tobytes()
    return None


def _vector(table: Any, name: str, dtype: type) -> np.ndarray:
    present = table is not None and getattr(table, f"{name}Length")()
    return getattr(table, f"{name}AsNumpy")() if present else np.zeros(0, dtype)


def _numbers(table: Any, name: str, most: int = limits.OPERATORS) -> tuple[int, ...]:
    values = _vector(table, name, np.int32)
    if len(values) > most:
        raise ValueError
    return tuple(values.tolist())


def _tensor(model: Any, tensor: Any, content: bytes) -> Tensor:
    shape = limits.check_shape(_numbers(tensor, "Shape", MAX_RANK))
    kind = _TYPES[tensor.Type()].lower()
    quantisation = tensor.Quantization()
    if tensor.Buffer() >= model.BuffersLength():
        raise IndexError
    buffer = model.Buffers(tensor.Buffer())
    raw = _vector(buffer, "Data", np.uint8)
    data = None
    if buffer.Offset() > 1:
        raw = np.frombuffer(content, np.uint8, buffer.Size(), buffer.Offset())
    empty_list = kind == "int32" and shape == (0,)  # such as the shape of a scalar
    if (len(raw) or empty_list) and kind in _STORED and not tensor.Sparsity():
        data = raw.view(kind)[: math.prod(shape)].reshape(shape)
    return Tensor(
        shape,
        "sparse" if tensor.Sparsity() else kind,
        _vector(quantisation, "Scale", np.float32),
        _vector(quantisation, "ZeroPoint", np.int64),
        data,
        quantisation.QuantizedDimension() if quantisation else 0,
        tensor.IsVariable(),
        _numbers(tensor, "ShapeSignature", MAX_RANK),
    )


@functools.cache
def _fields(table: str) -> list[str]:
    module = importlib.import_module(f"tflite.{table}")
    return [
        name.removeprefix("Add")
        for name in vars(module)
        if name.startswith("Add") and not name.startswith(table)
    ]


def _operator(model: Any, operator: Any) -> Operator:
    if operator.OpcodeIndex() >= model.OperatorCodesLength():
        raise IndexError
    code = model.OperatorCodes(operator.OpcodeIndex())
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    kind = _KINDS.get(number, f"number {number}")
    if kind == "CUSTOM":
        kind = f"CUSTOM {(code.CustomCode() or b'')[:60].decode(errors='replace')!r}"
    options: dict[str, Any] = {}
    table = operator.BuiltinOptions()
    name = None
    if table is not None:
        name = _OPTIONS[operator.BuiltinOptionsType()]
        reader = getattr(tflite, name)()
        reader.Init(table.Bytes, table.Pos)
        for key in _fields(name):
            if hasattr(reader, f"{key}AsNumpy"):
                options[key] = _numbers(reader, key, MAX_RANK)
            else:
                options[key] = getattr(reader, key)()
    return Operator(
        kind, _numbers(operator, "Inputs"), _numbers(operator, "Outputs"), options, name
    )


def write(graph: Graph) -> bytes:
    """The .tflite file of a graph."""
    out = flatbuffers.Builder()

    def table(name: str, /, **fields: object) -> int:
        module = importlib.import_module(f"tflite.{name}")
        values = {
            key: out.CreateNumpyVector(value) if isinstance(value, np.ndarray) else value
            for key, value in fields.items()
        }
        module.Start(out)
        for key, value in values.items():
            getattr(module, f"Add{key}")(out, value)
        return module.End(out)

    def tables(make: Callable[[Any], int], items: Sequence[object]) -> int:
        offsets = [make(item) for item in items]
        out.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            out.PrependUOffsetTRelative(offset)
        return out.EndVector()

    def numbers(values: Sequence[int]) -> np.ndarray:
        return np.array(values, np.int32)

    def buffer(data: np.ndarray | None) -> int:
        if data is None:
            return table("Buffer")
        out.Prep(16, data.nbytes)
        return table("Buffer", Data=np.frombuffer(data.tobytes(), np.uint8))

    def tensor(index: int) -> int:
        t = tensors[index]
        in_body = index >= len(graph.tensors)
        quantisation = table(
            "QuantizationParameters",
            Scale=t.scales.astype(np.float32),
            ZeroPoint=t.zero_points.astype(np.int64),
            QuantizedDimension=t.channel_axis,
        )
        return table(
            "Tensor",
            Shape=numbers(t.shape),
            Type=getattr(tflite.TensorType, t.type.upper(), tflite.TensorType.INT8),
            Buffer=index + 1,
            Name=out.CreateString(f"tensor_{index}"),
            Quantization=quantisation,
            IsVariable=t.variable,
            **({"ShapeSignature": numbers(t.signature)} if in_body and t.signature else {}),
        )

    def operator(op: Operator) -> int:
        options = {}
        if op.options_table:
            fields = {k: numbers(v) if isinstance(v, tuple) else v for k, v in op.options.items()}
            fields |= zip(_BODIES, map(graphs.index, op.bodies), strict=False)
            options["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, op.options_table)
            options["BuiltinOptions"] = table(op.options_table, **fields)
        ends = {"Inputs": numbers(op.inputs), "Outputs": numbers(op.outputs)}
        return table("Operator", OpcodeIndex=kinds.index(op.kind), **ends, **options)

    def code(kind: str) -> int:
        number = getattr(tflite.BuiltinOperator, kind)
        codes = {"DeprecatedBuiltinCode": min(number, 127), "BuiltinCode": number}
        return table("OperatorCode", **codes, Version=_FIRST_VERSIONS.get(kind, 1))

    def subgraph(graph: Graph) -> int:
        first = len(tensors)
        tensors.extend(graph.tensors)
        return table(
            "SubGraph",
            Tensors=tables(tensor, range(first, len(tensors))),
            Operators=tables(operator, graph.operators),
            Inputs=numbers(graph.inputs),
            Outputs=numbers(graph.outputs),
        )

    graphs = [graph, *(body for op in graph.operators for body in op.bodies)]
    kinds = list(dict.fromkeys(op.kind for part in graphs for op in part.operators))
    tensors: list[Tensor] = []
    subgraphs = list(map(subgraph, graphs))
    described = {"Description": out.CreateString(graph.description)} if graph.description else {}
    buffers = [None, *(t.data for t in tensors)]
    if graph.metadata != Metadata():
        entry = table("Metadata", Name=out.CreateString(_METADATA), Buffer=len(buffers))
        described["Metadata"] = tables(int, [entry])
        buffers.append(np.frombuffer(graph.metadata.to_json(), np.uint8))
    model = table(
        "Model",
        **described,
        Version=3,
        OperatorCodes=tables(code, kinds),
        Subgraphs=tables(int, subgraphs),
        Buffers=tables(buffer, buffers),
    )
    out.Finish(model, b"TFL3")
    return bytes(out.Output())
