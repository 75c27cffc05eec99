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

from deltalab import limits
from deltalab.conversion import litert, onnx_nodes
from deltalab.conversion.floatgraph import FloatGraph, Value, with_window
from deltalab.conversion.onnx_nodes import Attributes, Node, Unsupported
from deltalab.conversion.onnx_recurrent import RECURRENT, roll_up
from deltalab.errors import Refused
from deltalab.formats.editor import needed
from deltalab.formats.flatfile import Graph, Tensor
from deltalab.lower.ends import ARG_MAX_NOTE
from deltalab.lower.screening import check_ends
from deltalab.model.ends import Metadata

onnxruntime.disable_telemetry_events()  # for Windows, and where the user imported it first

NODES = onnx_nodes.NODES | RECURRENT
OPSET, NEWEST_OPSET = 13, 25  # older files are brought to the first
CHECKED = 64  # windows on which the translation is held against the original
_ON_SHAPES = ("Shape", "Size")
_SHAPING = ("Identity", "Cast", "Transpose", *onnx_nodes.RESHAPING)
_SQUASHING = ("Softmax", "LogSoftmax", "Sigmoid")
_STANDARD = ("", "ai.onnx")


def _sizes(end: Any) -> tuple[int, ...]:
    return tuple(dim.dim_value for dim in end.type.tensor_type.shape.dim)


def _run(model: Any, source: str, inputs: np.ndarray, outputs: list[str]) -> list[np.ndarray]:
    """Those tensors for each of `inputs`, from onnxruntime on the nodes as they stand."""
    proto, options = onnx.ModelProto(), onnxruntime.SessionOptions()
    proto.CopyFrom(model)
    del proto.graph.output[:]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        content = proto.SerializeToString()
        session = onnxruntime.InferenceSession(content, options, enable_fallback=False)
        found = [session.run(None, {source: each}) for each in inputs]
        return [np.stack(each) for each in zip(*found, strict=True)]
    except Exception as error:  # its errors have no common base
        why = (str(error).splitlines() or [type(error).__name__])[0][:300]
        raise Refused(f"onnxruntime cannot run the model ({why}).") from None


class OnnxFile:
    metadata = Metadata()

    def __init__(self, content: bytes, folder: Path | None, window: int | None) -> None:
        """Weights in a side file are looked for in `folder`."""
        try:
            self.proto = onnx.load_model_from_string(content)
        except Exception:  # protobuf's errors have no common base
            raise Refused("The ONNX file is truncated or corrupted: export it again.") from None
        graph = self.proto.graph
        self.side_files = self._load_side_files(folder)
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [each for each in graph.input if each.name not in weights]
        check_ends(*([_sizes(each) for each in ends] for ends in (inputs, graph.output)))
        self.input, tensor = inputs[0].name, inputs[0].type.tensor_type
        if tensor.elem_type != onnx.TensorProto.FLOAT or len(_sizes(inputs[0])) < 2:
            raise Refused("The input is not float32 with a batch axis and another: export it so.")
        self.shape, self._open_axis = with_window(_sizes(inputs[0]), window)
        if self.shape[0] > 1:
            raise Refused(f"The batch size is fixed at {self.shape[0]}: export it as 1, or open.")
        self.outline = Graph([Tensor(self.shape, "float32")], [], (0,), (0,))
        chosen = [self._before(each.name, ("ArgMax",)) for each in graph.output]
        self.notes = [] if chosen == [each.name for each in graph.output] else [ARG_MAX_NOTE]
        self.outputs = list(dict.fromkeys(chosen))
        self._plain = self._in_plain_form()
        self._nodes = self._on_signal()

    @property
    def choices(self) -> int:
        """The classes that a closing argmax chooses from, or 0."""
        for node in self.proto.graph.node:
            if node.op_type == "ArgMax" and node.input[0] in self.outputs:
                blank = np.zeros((1, *self.shape), np.float32)
                axis = next((each.i for each in node.attribute if each.name == "axis"), 0)
                return _run(self.proto, self.input, blank, node.input[:1])[0][0].shape[axis]
        return 0

    def _before(self, name: str, kinds: tuple[str, ...]) -> str:
        """What a closing node of those kinds reads, or else the output itself."""
        at = name
        for node in reversed(self.proto.graph.node):
            if at in node.output and node.input and node.op_type in kinds:
                return node.input[0]
            if at in node.output and node.input and node.op_type in _SHAPING:
                at = node.input[0]
        return name

    def _in_plain_form(self) -> Any:
        """A copy in one opset, without functions and with its unrolled recurrences rolled up."""
        versions = [each.version for each in self.proto.opset_import if each.domain in _STANDARD]
        opset = max(versions, default=0)
        if opset > NEWEST_OPSET:
            raise Refused(f"The file has opset {opset}: export it with {NEWEST_OPSET} or less.")
        _run(self.proto, self.input, np.zeros((1, *self.shape), np.float32), self.outputs)
        try:
            plain = inliner.inline_local_functions(self.proto)
            if opset < OPSET:
                plain.ir_version = max(plain.ir_version, 7)  # its new constants are no inputs
                plain = version_converter.convert_version(plain, OPSET)
        except Exception as error:  # its errors have no common base
            why = (str(error).splitlines() or [""])[0][-200:]
            raise Refused(f"ONNX cannot bring opset {opset} to {OPSET} ({why}).") from None
        roll_up(plain.graph)
        self._opset = max(opset, OPSET)
        return plain

    def _load_side_files(self, folder: Path | None) -> tuple[Path, ...]:
        entries = (entry for each in self.proto.graph.initializer for entry in each.external_data)
        names = sorted({entry.value for entry in entries if entry.key == "location"})
        for name in names:
            if folder is None or not (folder / name).is_file():
                raise Refused(
                    f"The model keeps its weights in {name!r}: give the path of the .onnx file "
                    "with that beside it, or export with external_data=False."
                )
            limits.check_file(folder / name, limits.PACKED_BYTES, "use a smaller model")
        try:
            onnx.load_external_data_for_model(self.proto, str(folder))
        except (onnx.checker.ValidationError, OSError, ValueError):
            raise Refused("The model's side file cannot be read: export it again.") from None
        return tuple(folder / name for name in names if folder)

    def _on_signal(self) -> list[Any]:
        """The nodes between the input's values and the output. The others give constants."""
        varying, found = {self.input}, []
        for node in self._plain.graph.node:
            reads = node.input[:1] if node.op_type == "CastLike" else node.input
            branches = node.op_type in ("If", "Loop", "Scan")  # they may read anything
            if node.op_type not in _ON_SHAPES and (branches or varying.intersection(reads)):
                varying.update(filter(None, node.output))
                found.append(node)
        kept = needed(found, self.outputs, lambda node: node.input, lambda node: node.output)
        read = {*self.outputs, *(name for node in kept for name in node.input if name)}
        for node in kept:
            if node.op_type == "LSTM" and read.intersection(node.output[2:]):
                raise Refused("The model reads an LSTM's cell state: read its hidden state.")
            if node.op_type not in NODES or node.domain not in _STANDARD:
                raise Refused(
                    f"The ONNX operator {node.op_type[:40]!r} cannot be converted: replace that "
                    "layer with one that docs/models.md lists, and export the float model."
                )
        if not kept or not varying.issuperset(self.outputs):
            raise Refused("An output of the model does not depend on its input: export it again.")
        return kept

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
        logits = [self._before(name, _SQUASHING) for name in self.outputs]
        checked = list(dict.fromkeys([*logits, *self.outputs]))
        values = self._translated(out, Value(start, self.shape, order), inputs[:1], checked)
        ends = {name: out.stored(values[name], range(len(values[name].shape))) for name in checked}
        some = slice(None, None, -(-len(inputs) // CHECKED))
        expected = _run(self.proto, self.input, inputs[some], checked)
        self._check(out.pruned(start, [*ends.values()]), windows[some], expected)
        return out.pruned(start, [ends[name] for name in self.outputs])

    def _translated(
        self, out: FloatGraph, start: Value, sample: np.ndarray, kept: list[str]
    ) -> dict[str, Value]:
        graph, values = self._plain.graph, {self.input: start}
        names = [name for node in graph.node for name in node.output if name]
        known = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        found = _run(self._plain, self.input, sample, names)
        known |= {name: each[0] for name, each in zip(names, found, strict=True)}
        readers = Counter([*kept, *(name for node in self._nodes for name in node.input)])
        for node in self._nodes:
            name = f"node {(node.name or node.output[0])[:60]!r} ({node.op_type})"
            first = len(out.operators)
            try:
                results = self._node(out, node, known | values, known)
                if any(readers[each] for each in node.output[len(results) :] if each):
                    raise Unsupported("more than its first result is read")
            except Unsupported as why:
                raise Refused(
                    f"The ONNX {name} cannot be converted: {why}. Change that layer."
                ) from None
            out.operators[first:] = [replace(op, name=name) for op in out.operators[first:]]
            for each, value in zip(node.output, results, strict=False):
                values[each] = value
                if readers[each] > 1:
                    out.shared.add(value.tensor)
        return values

    def _node(
        self, out: FloatGraph, node: Any, operands: dict[str, Any], known: dict[str, np.ndarray]
    ) -> list[Value]:
        result = known[next(filter(None, node.output))]
        if not result.size or (result.dtype != np.float32 and node.op_type != "QuantizeLinear"):
            raise Unsupported("its result is empty, or not float32")
        inputs = [operands[each] if each else None for each in node.input]
        shapes = [limits.check_shape(known[each].shape) for each in node.output if each]
        attributes = Attributes({a.name: helper.get_attribute_value(a) for a in node.attribute})
        alone = functools.partial(self._alone, node, known)
        made = NODES[node.op_type](Node(out, node.op_type, inputs, attributes, shapes, alone))
        # Whatever the translation did not look at must have its default value.
        schema = onnx.defs.get_schema(node.op_type, self._opset).attributes
        for name in sorted(attributes.unread):
            value = attributes[name]
            usual = name in schema and helper.get_attribute_value(schema[name].default_value)
            if name not in schema or value != usual:
                raise Unsupported(f"its attribute {name} = {str(value)[:60]} is not implemented")
        return made if isinstance(made, list) else [made]

    def _alone(self, node: Any, known: dict[str, np.ndarray], x: np.ndarray) -> list[np.ndarray]:
        """What one node makes of `x`."""
        constants = [numpy_helper.from_array(known[n], n) for n in {*node.input[1:]} if n]
        start = helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, x.shape)
        graph = helper.make_graph([node], "alone", [start], [], constants)
        model = helper.make_model(
            graph, opset_imports=self._plain.opset_import, ir_version=self._plain.ir_version
        )
        return [each[0] for each in _run(model, node.input[0], x[None], node.output)]

    def _check(self, graph: Graph, windows: np.ndarray, expected: list[np.ndarray]) -> None:
        found = litert.values_of(graph, graph.outputs, windows)
        # A file that rounds to int8 on its way differs by that rounding.
        rounds = any(node.op_type == "QuantizeLinear" for node in self._nodes)
        for at, old in zip(graph.outputs, expected, strict=True):
            new, old = (each.ravel().clip(-1e30, 1e30).astype(float) for each in (found[at], old))
            errors, sizes = np.abs(new - old), np.abs(old)
            worst = errors.mean() / 20 if rounds else (errors - 1e-3 * sizes).max()
            if not worst <= 5e-3 * sizes.mean():
                raise Refused(
                    "The model's .tflite form does not compute what the ONNX file does, even in "
                    "float: export it in eval mode, with plainer layers."
                )
