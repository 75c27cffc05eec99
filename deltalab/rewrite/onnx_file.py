"""An ONNX file becomes a float .tflite graph that takes [1, window, channels]."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from deltalab import limits
from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.flatfile import Graph
from deltalab.lower.screening import check_ends
from deltalab.rewrite import onnx_nodes
from deltalab.rewrite.floatgraph import FloatGraph, Value
from deltalab.rewrite.onnx_nodes import Node
from deltalab.rewrite.onnx_recurrent import RECURRENT, roll_up

_ON_SHAPES = ("Shape", "Size")
NODES = onnx_nodes.NODES | RECURRENT


def _sizes(end: Any) -> tuple[int, ...]:
    return tuple(dim.dim_value for dim in end.type.tensor_type.shape.dim)


class OnnxFile:
    def __init__(self, content: bytes, folder: Path | None) -> None:
        """Weights in a side file are looked for in `folder`."""
        try:
            self.proto = onnx.load_model_from_string(content)
        except Exception:  # protobuf's errors have no common base
            raise Refused("The ONNX file is truncated or corrupted: export it again.") from None
        graph = self.proto.graph
        entries = (entry for tensor in graph.initializer for entry in tensor.external_data)
        self.side_files = sorted({entry.value for entry in entries if entry.key == "location"})
        self._load_side_files(folder)
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [each for each in graph.input if each.name not in weights]
        check_ends(*([_sizes(each) for each in ends] for ends in (inputs, graph.output)))
        if (len(inputs), len(graph.output)) != (1, 1):
            raise Refused(
                f"The model has {len(inputs)} inputs and {len(graph.output)} outputs, and deltalab "
                "takes one of each: concatenate them along the channels, or export one only."
            )
        self.input = inputs[0].name
        sizes = _sizes(inputs[0])
        if len(sizes) < 2 or min(sizes[1:]) < 1:
            raise Refused("The input's size is open: export it with only the batch size open.")
        if sizes[0] > 1:
            raise Refused(f"The batch size is fixed at {sizes[0]}: export it as 1, or open.")
        self.shape = limits.check_shape([1, *sizes[1:]])
        roll_up(graph)
        self._nodes = self._on_signal()

    def _load_side_files(self, folder: Path | None) -> None:
        for name in self.side_files:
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

    def _on_signal(self) -> list[Any]:
        """The nodes between the input's values and the output. The others give constants."""
        varying, found = {self.input}, []
        for node in self.proto.graph.node:
            reads = node.input[:1] if node.op_type == "CastLike" else node.input
            if node.op_type not in _ON_SHAPES and varying.intersection(reads):
                varying.update(filter(None, node.output))
                found.append(node)
        needed, kept = {self.proto.graph.output[0].name}, []
        for node in reversed(found):
            if needed.intersection(node.output):
                needed.update(node.input)
                kept.append(node)
        for node in reversed(kept):
            if node.op_type == "LSTM" and needed.intersection(filter(None, node.output[2:])):
                raise Refused(
                    "The model reads an LSTM's cell state: read its hidden state instead."
                )
            if node.op_type not in NODES:
                raise Refused(
                    f"The ONNX operator {node.op_type[:40]!r} cannot be converted: replace that "
                    "layer with one that docs/models.md lists, and export the float model."
                )
        if not kept:
            raise Refused("The model's output does not depend on its input: export it again.")
        return kept[::-1]

    def time_axes(self) -> list[int]:
        """The axes that may be time, the likeliest first."""
        kinds = (node.op_type for node in self._nodes)
        first = next((kind for kind in kinds if kind in ("Conv", "Transpose", "MatMul")), "Conv")
        axes = [*range(2, len(self.shape)), 1] if first == "Conv" else range(1, len(self.shape))
        return [axis for axis in axes if self.shape[axis] > 1] or [1]

    def evaluate(self, window: np.ndarray, axis: int) -> dict[str, Any]:
        """Every tensor by its name, as the ONNX file defines it."""
        others = self.shape[:axis] + self.shape[axis + 1 :]
        feed = {self.input: np.moveaxis(window.reshape(-1, *others), 0, axis)}
        proto, options = onnx.ModelProto(), onnxruntime.SessionOptions()
        proto.CopyFrom(self.proto)
        names = [name for node in proto.graph.node for name in node.output if name]
        del proto.graph.output[:]
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            found = onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feed)
        except Exception as error:  # its errors have no common base
            why = (str(error).splitlines() or [type(error).__name__])[0][:200]
            raise Refused(f"ONNX itself cannot run the model ({why}): export it again.") from None
        weights = {each.name: onnx.numpy_helper.to_array(each) for each in proto.graph.initializer}
        return weights | dict(zip(names, found, strict=True))

    def output(self, window: np.ndarray, axis: int) -> np.ndarray:
        return self.evaluate(window, axis)[self.proto.graph.output[0].name]

    def translate(self, axis: int) -> Graph:
        size, graph = math.prod(self.shape), FloatGraph()
        known = self.evaluate(np.zeros(size, np.float32), axis)
        order = (0, axis, *(other for other in range(1, len(self.shape)) if other != axis))
        start = graph.tensor((1, self.shape[axis], size // self.shape[axis]))
        values = {self.input: Value(start, self.shape, order)}
        readers = Counter(name for node in self._nodes for name in node.input)
        for node in self._nodes:
            inputs = [values.get(name, known.get(name)) if name else None for name in node.input]
            attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            shapes = [np.shape(known[name]) for name in node.output if name]
            try:
                made = NODES[node.op_type](Node(graph, node.op_type, inputs, attributes, shapes))
            except flatfile.DAMAGE as error:
                why = str(error).splitlines()[0] if type(error) is ValueError else "it is unusual"
                raise Refused(
                    f"The ONNX node {node.name[:60]!r} ({node.op_type}) cannot be converted: "
                    f"{why}. Change that layer."
                ) from None
            results = made if isinstance(made, list) else [made]
            for name, value in zip(node.output, results, strict=False):  # not a pool's indices
                values[name] = value
                if readers[name] > 1:
                    graph.shared.add(value.tensor)
        last = values[self.proto.graph.output[0].name]
        return graph.graph(graph.stored(last, range(len(last.shape))))
