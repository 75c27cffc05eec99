"""An ONNX file becomes a float .tflite graph that takes [1, window, channels]."""

import functools
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, inliner, numpy_helper, version_converter
from onnx.shape_inference import infer_shapes

from deltalab import limits
from deltalab.conversion import litert, onnx_nodes
from deltalab.conversion.floatgraph import NO_SIGNAL, FloatGraph, Unsupported, Value, with_window
from deltalab.conversion.onnx_recurrent import RECURRENT
from deltalab.conversion.onnx_unrolled import roll_up
from deltalab.errors import Refused
from deltalab.formats.flatfile import Graph, Tensor
from deltalab.lower.screening import check_ends
from deltalab.lower.shell import ARG_MAX_NOTE
from deltalab.model.reachable import needed

onnxruntime.disable_telemetry_events()  # for Windows, and where the user imported it first

NODES = onnx_nodes.NODES | RECURRENT
OPSET = 13  # older files are brought to it
CHECKED = 64  # windows on which the translation is held against the original
# What float32's roundings explain: a share of each value, and one of the values' mean size.
OF_VALUE = 1e-3
OF_MEAN = 5e-3
OF_MEAN_IN_BYTES = 0.1  # likewise, on average, for a file that rounds to int8 on its way
_SHAPING = ("Identity", "Cast", "Transpose", *onnx_nodes.RESHAPING)
_STANDARD = ("", "ai.onnx")
_BRANCHING = ("If", "Loop", "Scan")
_UNROLL = (
    "use PyTorch's GRU, LSTM or RNN, or export without torch.jit.script, which unrolls the loop. "
    "From Keras, export a .tflite file"
)


def _sizes(tensor: Any) -> tuple[int, ...]:
    """0 where it is open."""
    return tuple(dim.dim_value for dim in tensor.type.tensor_type.shape.dim)


def _gist(error: Exception) -> str:
    return str(error).partition("\n")[0][-300:]


def _run(model: Any, source: str, inputs: np.ndarray, outputs: list[str]) -> list[np.ndarray]:
    """Those tensors for each of `inputs`, from onnxruntime on the nodes as they stand."""
    proto = onnx.ModelProto()
    proto.CopyFrom(model)
    del proto.graph.output[:]
    proto.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        content = proto.SerializeToString()
        session = onnxruntime.InferenceSession(content, options, enable_fallback=False)
        runs = [session.run(None, {source: x}) for x in inputs]
        return list(map(np.stack, zip(*runs, strict=True)))
    except Exception as error:  # its errors have no common base
        raise Refused(f"onnxruntime cannot run the model ({_gist(error)}).") from None


def _load_side_files(proto: Any, folder: Path | None) -> tuple[Path, ...]:
    entries = (entry for tensor in proto.graph.initializer for entry in tensor.external_data)
    paths = []
    for name in sorted({entry.value for entry in entries if entry.key == "location"}):
        if folder is None or not (folder / name).is_file():
            raise Refused(
                f"The model keeps its weights in {name!r}: give the path of the .onnx file "
                "with that beside it, or export with external_data=False."
            )
        limits.check_file(folder / name, limits.PACKED_BYTES, "use a smaller model")
        paths.append(folder / name)
    onnx.load_external_data_for_model(proto, str(folder))
    return tuple(paths)


def _opset(proto: Any) -> int:
    return max(used.version for used in proto.opset_import if used.domain in _STANDARD)


def _in_plain_form(proto: Any) -> Any:
    """A copy with all shapes. Operators with no translation become what ONNX defines them as."""
    plain = inliner.inline_local_functions(proto)
    if _opset(plain) < OPSET:
        plain.ir_version = max(plain.ir_version, 7)  # its new constants are no inputs
        plain = version_converter.convert_version(plain, OPSET)
    roll_up(plain.graph)
    plain.graph.value_info.extend(
        helper.make_tensor_value_info(x.name, x.data_type, x.dims) for x in plain.graph.initializer
    )
    on_shapes = ("Range", "GreaterOrEqual", "LessOrEqual")  # onnxruntime folds these as they are
    known = (*NODES, *on_shapes)
    others = [
        ("", schema.name) for schema in onnx.defs.get_all_schemas() if schema.name not in known
    ]
    plain = inliner.inline_selected_functions(infer_shapes(plain), others, False, True)
    return infer_shapes(plain, data_prop=True)


class OnnxFile:
    def __init__(self, content: bytes, folder: Path | None, window: int | None) -> None:
        """Weights in a side file are looked for in `folder`."""
        try:
            self.proto = onnx.load_model_from_string(content)
            self.side_files = _load_side_files(self.proto, folder)
            self._fix_input(window)
            self._plain = _in_plain_form(self.proto)
        except Refused:
            raise
        except Exception as error:  # the errors of protobuf and ONNX have no common base
            raise Refused(
                f"The ONNX file is truncated or cannot be read ({_gist(error)}): export it again."
            ) from None
        graph = self._plain.graph
        for tensor in (*graph.value_info, *graph.output):
            limits.check_shape(_sizes(tensor))
        self.outline = Graph([Tensor(self.shape, "float32")], [], (0,), (0,))
        ends = [output.name for output in graph.output]
        closing = [self._closing(name, ("ArgMax",)) for name in ends]
        scores = [node.input[0] if node else name for node, name in zip(closing, ends, strict=True)]
        self.outputs = list(dict.fromkeys(scores))
        self._nodes = self._on_signal()
        limits.check_operators(len(self._nodes))
        self.notes = [ARG_MAX_NOTE] if any(closing) else []
        self.choices = 0  # the classes that a closing argmax chooses from
        if argmax := next(filter(None, closing), None):
            axis = next((entry.i for entry in argmax.attribute if entry.name == "axis"), 0)
            (values,) = _run(self.proto, self.input, np.zeros((1, *self.shape), "f4"), argmax.input)
            self.choices = values[0].shape[axis]

    def _fix_input(self, window: int | None) -> None:
        graph = self.proto.graph
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [x for x in graph.input if x.name not in weights]
        ends = inputs, infer_shapes(self.proto).graph.output
        check_ends(*([tuple(size or 1 for size in _sizes(x)) for x in end] for end in ends))
        self.input = inputs[0].name
        if (
            inputs[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT
            or len(_sizes(inputs[0])) < 2
        ):
            raise Refused("The input is not float32 with a batch axis and another: export it so.")
        self.shape, self._open_axis = with_window(_sizes(inputs[0]), window)
        if self.shape[0] > 1:
            raise Refused(f"The batch size is fixed at {self.shape[0]}: export it as 1, or open.")
        inputs[0].type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, self.shape))

    def _closing(self, name: str, kinds: tuple[str, ...]) -> Any:
        """The node of those kinds that gives a tensor, but for its shape; or None."""
        for node in reversed(self.proto.graph.node):
            if name in node.output and node.input:
                if node.op_type not in _SHAPING:
                    return node if node.op_type in kinds else None
                name = node.input[0]

    def _on_signal(self) -> list[Any]:
        """The nodes between the input's values and the output. The others give constants."""
        varying = {self.input}
        nodes = []
        for node in self._plain.graph.node:
            reads = node.input[: {"Shape": 0, "Size": 0, "CastLike": 1}.get(node.op_type)]
            if node.op_type in _BRANCHING or varying.intersection(reads):  # those read anything
                varying.update(filter(None, node.output))
                nodes.append(node)
        nodes = needed(nodes, self.outputs, lambda node: node.input, lambda node: node.output)
        for node in nodes:
            if node.op_type not in NODES or node.domain not in _STANDARD:
                way_out = "replace that layer with one that docs/models.md lists"
                raise Refused(
                    f"The ONNX operator {node.op_type[:40]!r} cannot be converted: "
                    f"{_UNROLL if node.op_type in _BRANCHING[1:] else way_out}."
                )
        if not nodes or not varying.issuperset(self.outputs):
            raise Refused(NO_SIGNAL)
        return nodes

    def time_axes(self) -> list[int]:
        """The axes that may be time, the likeliest first."""
        if self._open_axis:
            return [self._open_axis]
        kinds = (node.op_type for node in self._nodes)
        first = next((kind for kind in kinds if kind in ("Conv", "Transpose", "MatMul")), "Conv")
        axes = [*range(2, len(self.shape)), 1] if first == "Conv" else range(1, len(self.shape))
        return [axis for axis in axes if self.shape[axis] > 1] or [1]

    def run(self, inputs: np.ndarray) -> list[np.ndarray]:
        return _run(self.proto, self.input, inputs, self.outputs)

    def translate(
        self, shape: tuple[int, ...], axis: int, windows: np.ndarray, inputs: np.ndarray
    ) -> Graph:
        """For `windows` of [samples, channels], which the file itself takes as `inputs`."""
        out = FloatGraph()
        start = out.tensor((1, *windows.shape[1:]))
        axis = axis if shape == self.shape else 1  # regrouped values lie in their own order
        order = (0, axis, *(other for other in range(1, len(self.shape)) if other != axis))
        squashing = (self._closing(y, ("Softmax", "LogSoftmax", "Sigmoid")) for y in self.outputs)
        checked = [*dict.fromkeys([*(node.input[0] for node in squashing if node), *self.outputs])]
        values = self._translated(out, Value(start, self.shape, order), inputs[:1], checked)
        ends = {name: out.stored(values[name], range(len(values[name].shape))) for name in checked}
        some = slice(None, None, -(-len(inputs) // CHECKED))
        expected = _run(self.proto, self.input, inputs[some], checked)
        self._check(out.pruned(start, [*ends.values()]), windows[some], expected)
        return out.pruned(start, [ends[name] for name in self.outputs])

    def _translated(
        self, out: FloatGraph, start: Value, sample: np.ndarray, kept: list[str]
    ) -> dict[str, Any]:
        """A Value for each tensor of the signal, and an array for each constant."""
        graph = self._plain.graph
        names = [name for node in graph.node for name in node.output if name]
        known = {x.name: numpy_helper.to_array(x) for x in graph.initializer}
        for name, values in zip(names, _run(self._plain, self.input, sample, names), strict=True):
            known[name] = np.asarray(values[0])
            limits.check_shape(values.shape[1:])
        known[self.input] = sample[0]
        operands: dict[str, Any] = known | {self.input: start, "": None}
        readers = Counter([*kept, *(name for node in self._nodes for name in node.input if name)])
        for node in self._nodes:
            title = f"node {(node.name or node.output[-1])[:60]!r} ({node.op_type})"
            first = len(out.operators)
            try:
                made = self._node(out, node, operands, known)
                if any(map(readers.get, node.output[len(made) :])):
                    lstm = "its cell state is read, not its hidden state"
                    raise Unsupported(lstm if made[1:] else "more than its first result is read")
            except Unsupported as why:
                raise Refused(
                    f"The ONNX {title} cannot be converted: {why}. Change that layer."
                ) from None
            out.operators[first:] = [replace(op, name=title) for op in out.operators[first:]]
            for name, value in zip(node.output, made, strict=False):
                operands[name] = value if name else None
                if readers[name] > 1:
                    out.shared.add(value.tensor)
        limits.check_operators(len(needed(out.operators, [operands[y].tensor for y in kept])))
        return operands

    def _node(
        self, out: FloatGraph, proto: Any, operands: dict[str, Any], known: dict[str, np.ndarray]
    ) -> list[Value]:
        kind = proto.op_type
        y = known[next(filter(None, proto.output))]
        if not y.size or (y.dtype != "f4" and kind not in ("QuantizeLinear", "Cast")):
            raise Unsupported("its result is empty, or not float32")
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in proto.attribute}
        unread = set(attributes).difference(onnx_nodes.IMPLIED)
        inputs = [operands[name] for name in proto.input]
        types = known[proto.input[0]].dtype, y.dtype
        alone = functools.partial(self._alone, proto, known)
        made = NODES[kind](
            onnx_nodes.Node(out, kind, inputs, attributes, unread, y.shape, types, alone)
        )
        # Whatever the translation did not look at must have its default value.
        schema = onnx.defs.get_schema(kind, _opset(self._plain)).attributes
        for name in sorted(unread):
            value = attributes[name]
            if name not in schema or value != helper.get_attribute_value(
                schema[name].default_value
            ):
                raise Unsupported(f"its attribute {name} = {str(value)[:60]} is not implemented")
        return made if isinstance(made, list) else [made]

    def _alone(self, node: Any, known: dict[str, np.ndarray], x: np.ndarray) -> list[np.ndarray]:
        """What one node makes of `x`."""
        constants = [
            numpy_helper.from_array(known[name], name) for name in {*node.input[1:]} if name
        ]
        start = helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, x.shape)
        graph = helper.make_graph([node], "alone", [start], [], constants)
        model = helper.make_model(
            graph, opset_imports=self._plain.opset_import, ir_version=self._plain.ir_version
        )
        return [y[0] for y in _run(model, node.input[0], x[None], node.output)]

    def _check(self, graph: Graph, windows: np.ndarray, expected: list[np.ndarray]) -> None:
        values = litert.values_of(graph, graph.outputs, windows)
        rounds = any(node.op_type == "QuantizeLinear" for node in self._nodes)
        for y, old in zip(graph.outputs, expected, strict=True):
            new, old = np.clip(
                [values[y].ravel(), old.ravel()], -litert.HUGE, litert.HUGE, dtype=float
            )
            errors = np.abs(new - old)
            worst = errors.mean() if rounds else (errors - OF_VALUE * np.abs(old)).max()
            if not worst <= (OF_MEAN_IN_BYTES if rounds else OF_MEAN) * np.abs(old).mean():
                raise Refused(
                    "The model's .tflite form does not compute what the ONNX file does, even in "
                    "float: export it in eval mode, with plainer layers."
                )
