"""Goes through a file's operators, and builds the layers."""

import math
from dataclasses import replace

import numpy as np

from deltalab import limits
from deltalab.errors import Refused
from deltalab.formats.flatfile import Graph, Operator, Tensor
from deltalab.formats.loop import cell_of
from deltalab.lower import tables
from deltalab.lower.arithmetic import Call
from deltalab.lower.lowering import BINARY, LOWERINGS, table
from deltalab.lower.moves import MOVES, SHAPE_MATHS
from deltalab.lower.recurrences import looped
from deltalab.lower.screening import INTEGERS, fault_in, needs_requantising
from deltalab.lower.views import Network, constant
from deltalab.model.ends import Quantisation

# What the lowerings, and NumPy on their behalf, say of shapes and scales that do not fit. Whatever
# else a damaged file could cause is ruled out beforehand, so any other error is a bug.
_MISFITS = (ValueError, ArithmeticError)


class Walk:
    """Keeps a view of each tensor that is still needed."""

    def __init__(self, graph: Graph, shape: tuple[int, ...], axis: int) -> None:
        self.graph = graph
        self.network = Network(shape[axis], math.prod(shape) // shape[axis])
        moved = self.network.input.reshape(shape[axis], *shape[:axis], *shape[axis + 1 :])
        start = graph.inputs[0]
        self.views = {start: np.moveaxis(moved, 0, axis).reshape(graph.tensors[start].shape)}
        self.twins: dict[int, Tensor] = {}  # the int8 tensor that a float one stands for
        self.reals: dict[int, np.ndarray] = {}  # a float tensor's value for each byte of its view
        self.shapes: dict[int, tuple[int, ...]] = {}  # the real ones, which the file may not have
        self.integers: dict[int, np.ndarray] = {}  # what the arithmetic on shapes gave
        self.block: list[int] = []
        self.misshapen: list[str] = []  # operators whose stored output shape is not the real one
        self.softmax_input: tuple[int, np.ndarray] | None = None

    def run(self) -> list[np.ndarray]:
        """The view of each output."""
        graph = self.graph
        last_use = {x: number for number, op in enumerate(graph.operators) for x in op.inputs}
        last_use |= dict.fromkeys(graph.outputs, -1)
        for number, op in enumerate(graph.operators):
            if fault := fault_in(op, graph, self.views):
                raise Refused(f"The file is damaged: in operator {number} ({op.kind}), {fault}.")
            try:
                with np.errstate(all="raise", under="ignore"):
                    self._step(op)
            except Refused:
                raise
            except _MISFITS as error:
                why = (str(error).splitlines() or ["its operands do not fit"])[0]
                raise Refused(
                    f"Operator {number} ({op.kind}) cannot be run exactly: {why}. Change "
                    "that layer."
                ) from None
            for x in op.inputs:
                if last_use[x] == number:
                    self.views.pop(x, None)
        if not all(x in self.views and self.views[x].size for x in graph.outputs):
            raise Refused("Nothing computes the model's output: export it again.")
        return [self.views[x] for x in graph.outputs]

    def _view(self, index: int) -> np.ndarray:
        tensor = self.graph.tensors[index]
        if index in self.views:
            return self.views[index]
        if tensor.data is None:
            raise ValueError("it reads a variable, or an input that is left out")
        if tensor.type == "float32":
            raise ValueError("it has a float constant")
        return constant(tensor.data) if tensor.type == "int8" else tensor.data.astype(np.int64)

    def _step(self, op: Operator) -> None:
        tensors = [self.graph.tensors[x] for x in op.inputs]
        target = self.graph.tensors[op.outputs[0]]
        from_float = tensors[0].type == "float32" and op.kind in ("QUANTIZE", *tables.FLOAT_TABLES)
        if from_float or op.kind == "DEQUANTIZE":
            results = [self._cross_float(op, tensors[0], target)]
        elif op.kind == "WHILE":
            results = [self._loop(op)]
            op = replace(op, outputs=op.outputs[:1])
        elif op.kind in LOWERINGS and target.type == "int8":
            results = [self._lower(op, tensors, target)]
        else:
            results = self._move(op, tensors, target)
        for x, result in zip(op.outputs, results, strict=True):
            self.views[x] = np.asarray(result)
            self.shapes[x] = limits.check_shape(self.views[x].shape)
            if target.type in INTEGERS:
                self.integers[x] = self.views[x]
            if self.views[x].size != math.prod(self.graph.tensors[x].shape):
                self.misshapen.append(op.kind)

    def _cross_float(self, op: Operator, source: Tensor, target: Tensor) -> np.ndarray:
        """A float tensor keeps the view of the bytes that it is a function of."""
        start = self.graph.inputs[0]
        x = op.inputs[0]
        view = self._view(op.inputs[0])
        if op.kind == "DEQUANTIZE":
            self.twins[op.outputs[0]] = source
            self.reals[op.outputs[0]] = tables.dequantised(source)
        elif x in self.reals and op.kind == "QUANTIZE":
            return table(self.network, "quantize", view, tables.quantised(self.reals[x], target))
        elif x in self.reals:
            self.reals[op.outputs[0]] = tables.FLOAT_TABLES[op.kind](self.reals[x])
        elif op.kind == "QUANTIZE" and start not in self.twins:
            self.twins[start] = target
        else:
            raise ValueError("it reads the float input, which must go to one QUANTIZE alone")
        return view

    def _lower(self, op: Operator, tensors: list[Tensor], target: Tensor) -> np.ndarray:
        inputs = op.inputs[:1] if op.kind.endswith(("CONV_2D", "CONNECTED", "LSTM")) else op.inputs
        if op.kind == "TRANSPOSE_CONV":  # into the order of the other convolutions
            shape, weights, source, bias = (*op.inputs, -1)[:4]
            inputs = source, shape
            tensors = [self.graph.tensors[x] for x in (source, weights, bias)]
        views = [self._view(x) for x in inputs]
        if not views[0].size or (op.kind in BINARY and not views[1].size):
            raise ValueError("its input is empty")
        has_setting = op.kind in ("MEAN", "SUM", "TRANSPOSE_CONV") or op.kind.startswith("REDUCE")
        operands = tensors[: 1 if has_setting else len(views)]
        if any(t.type != "int8" or len(t.scales) != 1 or not t.scale for t in (*operands, target)):
            raise ValueError("its activations are not int8 with one scale")
        if op.kind == "SOFTMAX":
            self.softmax_input = op.inputs[0], views[0]
        call = Call(self.network, op.kind, op.options, tensors, views, target, self.block)
        return LOWERINGS[op.kind](call)

    def _loop(self, op: Operator) -> np.ndarray:
        source, target = (self.graph.tensors[x] for x in (op.inputs[1], op.outputs[0]))
        cell = cell_of(self.graph, op) if source.type == target.type == "int8" else None
        if cell is None:
            raise needs_requantising("The model's WHILE is no int8 recurrence of deltalab's")
        return looped(self.network, cell, self._view(op.inputs[1]), source, target)

    def _move(self, op: Operator, tensors: list[Tensor], target: Tensor) -> list[np.ndarray]:
        views = [self._view(x) for x in op.inputs if x >= 0]
        data = [t for t in tensors if t.type not in (*INTEGERS, "none")]
        if op.kind != "SHAPE" and any(t.type != target.type for t in data):
            raise ValueError("it mixes types")
        if op.kind == "CONCATENATION" and any(
            not np.array_equal(t.scales, target.scales) or t.zero_points != target.zero_points
            for t in data
            if len(t.scales)
        ):
            raise ValueError("its inputs have different scales")
        if op.kind == "GATHER" and tensors[1].type not in INTEGERS:
            raise ValueError("its indices depend on the signal")
        if op.kind == "SPACE_TO_BATCH_ND":
            self.block = views[1].tolist()
        if target.type == "float32":
            self._move_floats(op)
        options = {"NewShape": target.shape} | {k: v for k, v in op.options.items() if v != ()}
        if target.type == "int8" and len(target.zero_points):
            options["zero"] = constant(target.zero_point)
        moves = SHAPE_MATHS | MOVES if target.type in INTEGERS else MOVES
        if op.kind not in moves or (
            op.kind in ("PAD", "SPACE_TO_BATCH_ND") and "zero" not in options
        ):
            raise ValueError("its types or scales are not those of an int8 model")
        results = moves[op.kind](options, *views)
        return results if isinstance(results, list) else [results]

    def _move_floats(self, op: Operator) -> None:
        first, *others = (x for x in op.inputs if self.graph.tensors[x].type == "float32")
        same = all(np.array_equal(self.reals.get(x, 0), self.reals.get(first, 0)) for x in others)
        if not same or op.kind in ("PAD", "SPACE_TO_BATCH_ND"):
            raise ValueError("it joins or pads tensors in float")
        for known in (self.twins, self.reals):
            if first in known and first in self.reals:
                known.update(dict.fromkeys(op.outputs, known[first]))  # type: ignore[arg-type]

    def quantisation(self, index: int) -> Quantisation:
        tensor = self.twins.get(index, self.graph.tensors[index])
        if tensor.type != "int8" or len(tensor.scales) != 1 or len(tensor.zero_points) != 1:
            raise needs_requantising("The model's input or output is not quantised to int8")
        if not tensor.scale:
            raise needs_requantising("The model's input or output has a scale of 0")
        return Quantisation(float(tensor.scale), tensor.zero_point)

    def logits_tensor(self) -> int | None:
        """The tensor that the last softmax reads, if it lies in the order of the layer's bytes."""
        if self.softmax_input is None:
            return None
        index, view = self.softmax_input
        layer = int(self.network.locate(view.ravel()[:1])[0][0])
        return index if np.array_equal(view.ravel(), self.network.view_of(layer).ravel()) else None
