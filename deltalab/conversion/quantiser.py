"""A float graph becomes an int8 one, in which the activations keep their numbers."""

from dataclasses import replace

import numpy as np

from deltalab.conversion.floatgraph import DENSE
from deltalab.conversion.functions import Function
from deltalab.conversion.spans import SELECTING, Spans, spanning
from deltalab.errors import Refused
from deltalab.formats.editor import Editor, Quantised
from deltalab.formats.flatfile import Graph, Operator
from deltalab.formats.loop import Cell, Matrix, cell_of, loop, scales_of
from deltalab.lower.screening import FLOAT_ONLY
from deltalab.lower.tables import BYTES

_FIXED = {"SOFTMAX": (1 / 256, -128), "LOG_SOFTMAX": (1 / 16, 127), "LOGISTIC": (1 / 256, -128)}
# The finest scales at which tflite-micro's factors and sums stay within their ranges:
FINEST_STATE = 2**-14  # of a recurrence
FINEST_GATE = 2**-12  # before a sigmoid, whose coarsest is 1
OF_BIAS = 2**-24  # of weights, beside their bias
OF_LARGEST = 2**-20  # of a row of weights beside the others, and of a layer's largest sum
OF_OPERAND = 2**-6
OF_PRODUCT = 2**-4
FLAT_SIGMOID = 8  # beyond it, no byte changes
UNCHANGED = 0.51  # of a step: a function that moves no byte further needs no table


def _whole(values: np.ndarray, kind: str) -> np.ndarray:
    return np.clip(np.round(values), np.iinfo(kind).min, np.iinfo(kind).max).astype(kind)


def _bytes(values: np.ndarray, form: Quantised) -> np.ndarray:
    return _whole(values.astype(float) / form[0] + form[1], "int8")


def _in_bytes(matrix: Matrix, input_scale: float, one_scale: bool = False) -> Matrix:
    rows = matrix.weights.reshape(len(matrix.weights), -1).astype(float)
    bias = np.resize(matrix.bias, len(rows)).astype(float) / input_scale
    scales = np.maximum(np.abs(rows).max(axis=1) / 127, np.abs(bias) * OF_BIAS)
    scales = np.maximum(scales, scales.max() * OF_LARGEST or 1).astype("f4")
    if one_scale:
        scales[:] = scales.max()
    data = _whole(rows / scales[:, None], "int8").reshape(matrix.weights.shape)
    return Matrix(data, _whole(bias / scales, "int32"), scales)


class Quantiser(Editor):
    """Writes each operator for the scales that it meets."""

    def __init__(self, spans: Spans) -> None:
        super().__init__(spans.graph)
        self.spans = spans

    def run(self) -> Graph:
        self._span(self.original.inputs[0])
        for op in self.spans.steps:
            if function := self.spans.functions.get(op.outputs[0]):
                op = self._function(op, function)
            elif op.kind in FLOAT_ONLY:
                raise Refused(f"The {op.name} has no int8 form with these operands: change it.")
            elif op.kind in (*SELECTING, "AVERAGE_POOL_2D"):
                op = self._selecting(op)
            elif op.kind in (*DENSE, "TRANSPOSE_CONV"):
                op = self._weighted(op)
            elif op.kind == "WHILE":
                op = self._loop(op)
            elif op.kind.endswith("LSTM"):
                op = self._fused_lstm(op)
            else:
                op = self._arithmetic(op)
            self.operators.append(op)
        return self.edited()

    def _set(self, x: int, form: Quantised) -> Quantised:
        self.tensors[x] = self.tensors[self.tensor(self.shape(x), form)]
        return form

    def _span(self, x: int, finest: float = 0) -> Quantised:
        return self._set(x, spanning(*self.spans[x], finest))

    def _scale(self, x: int) -> float:
        return float(self.tensors[x].scale)

    def _operand(self, x: int, form: Quantised | None = None) -> int:
        """In int8, and in that form if one is given."""
        tensor = self.tensors[x]
        if tensor.type == "float32" and tensor.data is not None:
            form = form or spanning(float(tensor.data.min()), float(tensor.data.max()))
            return self.tensor(tensor.shape, form, data=_bytes(tensor.data, form))
        if tensor.type == "int8" and form and form != self.quantised(x):
            return self._lookup(x, self._reals(x), form)
        return x

    def _reals(self, x: int) -> np.ndarray:
        return self._scale(x) * (BYTES - self.tensors[x].zero_point)

    def _lookup(self, x: int, values: np.ndarray, form: Quantised) -> int:
        table = self.tensor([256], form, data=_bytes(values, form))
        return self.apply("LOOKUP", [x, table], None, form)

    def _function(self, op: Operator, function: Function) -> Operator:
        x = function.source
        (y,) = op.outputs
        scale = self._scale(x)
        reals = self._reals(x)
        if op in self.spans.probabilities:  # the operator stays, since it says what they are
            before = self.spans.functions.get(op.inputs[0])
            if before or not FINEST_GATE < scale < 1:
                sums = (before(reals) if before else reals).clip(-FLAT_SIGMOID, FLAT_SIGMOID)
                x = self._lookup(x, sums, spanning(sums.min(), sums.max(), FINEST_GATE))
            self._set(y, _FIXED[op.kind])
            return replace(op, inputs=(x,))
        seen = self.spans.seen[x]
        if seen.low >= 0 and (small := seen.some[seen.some < scale / 2]).size:
            reals[reals == 0] = np.median(small)  # what rounds to 0 is seldom 0, as a log shows
        values = function(reals)
        form = self._span(y)
        if scale < 2 * form[0] and np.abs(values - reals).max() < UNCHANGED * scale:
            self._set(y, self.quantised(x))
            return self.standing_in(op, x)
        table = self.tensor([256], form, data=_bytes(values, form))
        return Operator("LOOKUP", (x, table), (y,), name=op.name)

    def _selecting(self, op: Operator) -> Operator:
        first, *others = (x for x in op.inputs if self.tensors[x].type in ("int8", "float32"))
        form = self._span(op.outputs[0]) if others else self.quantised(first)
        for y in op.outputs:
            self._set(y, form)
        return replace(op, inputs=tuple(self._operand(x, form) for x in op.inputs))

    def _matrix(self, weights: int, bias: np.ndarray, x: int, axis: int | None = None) -> list[int]:
        """Weights and their bias, with a scale for each output if those lie along an `axis`."""
        one_scale = axis is None
        axis = axis or 0
        matrix = Matrix(self.data(weights).swapaxes(0, axis), bias)
        rows, sums, scales = _in_bytes(matrix, self._scale(x), one_scale)
        scales = scales if np.ptp(scales) else scales[:1]
        data = rows.swapaxes(0, axis)
        return [
            self.tensor(data.shape, (scales, 0), data=data, channel_axis=axis),
            self.tensor(sums.shape, (scales * self._scale(x), 0), "int32", data=sums),
        ]

    def _weighted(self, op: Operator) -> Operator:
        count = 3 if op.kind == "TRANSPOSE_CONV" else 2  # of the inputs before the bias
        inputs = [*op.inputs, -1][: count + 1]
        x = inputs[2 if count == 3 else 0]
        if self.spans.signals(op) != [x]:
            raise Refused(f"The weights of {op.name} depend on the signal: change that layer.")
        axis = DENSE.get(op.kind, 0)
        bias = self.bias_of(op, count)
        sizes = np.abs(self.data(inputs[1])).swapaxes(0, axis)
        largest = 255 * self._scale(x) * sizes.reshape(len(sizes), -1).sum(axis=1)
        self._span(op.outputs[0], OF_LARGEST * float((largest + np.abs(bias.ravel())).max()))
        inputs[1], inputs[count] = self._matrix(inputs[1], bias, x, axis)
        return replace(op, inputs=tuple(inputs))

    def _loop(self, op: Operator) -> Operator:
        """In integers it also does the work of its projection, which is int8 by now."""
        dense = next(step for step in self.operators if step.outputs == op.inputs[1:2])
        self.operators.remove(dense)
        x, weights, bias = dense.inputs
        cell = cell_of(self.original, op)
        assert cell
        form = self._span(y := op.outputs[0], FINEST_STATE)
        scales = np.resize(self.tensors[weights].scales, self.shape(bias))
        projection = Matrix(self.data(weights), self.data(bias), scales)
        recurrent = _in_bytes(cell.recurrent, form[0])
        memory = _whole(cell.memory / scales_of(cell.kind, form[0])[1], "int16")
        cell = Cell(cell.kind, recurrent, _bytes(cell.hidden, form), memory, projection)
        return replace(loop(self.tensors, cell, x, y), name=op.name)

    def _fused_lstm(self, op: Operator) -> Operator:
        """Its operands from 1, 5 and 12 on are each gate's weights, feedback and bias."""
        inputs = list(op.inputs)
        form = self._span(y := op.outputs[0], FINEST_STATE)
        if min(inputs[1:9] + inputs[12:16]) < 0:
            raise Refused(f"{op.name} is an LSTM with coupled gates: use a plain one.")
        for gate in range(4):
            bias = self.bias_of(op, 12 + gate)
            inputs[1 + gate], inputs[12 + gate] = self._matrix(inputs[1 + gate], bias, inputs[0])
            inputs[5 + gate] = self._matrix(inputs[5 + gate], np.zeros(1), y)[0]
        cell = 2**-11 if 0 < op.options.get("CellClip", 0) <= 16 else 2**-9  # to 16, or to 64
        inputs[18] = self.tensor(self.shape(inputs[18]), form, variable=True)
        inputs[19] = self.tensor(self.shape(inputs[19]), (cell, 0), "int16", variable=True)
        return replace(op, inputs=tuple(inputs))

    def _arithmetic(self, op: Operator) -> Operator:
        x, *others = op.inputs
        (y,) = op.outputs
        if op.kind == "ADD" and (mask := self.tensors[others[0]].data) is not None:
            least = self.spans[y][0] - self.spans.seen[x].high  # does what -inf does
            others = [self.constant(np.maximum(mask, least))]
        inputs = tuple(map(self._operand, [x, *others]))
        scales = [self._scale(x) for x in inputs if self.tensors[x].type == "int8"]
        finest = OF_OPERAND * max(scales)
        if op.kind in ("MUL", "BATCH_MATMUL"):
            finest = OF_PRODUCT * scales[0] * scales[1]
        elif op.kind == "SQUARED_DIFFERENCE":
            finest = OF_PRODUCT * max(scales) ** 2
        self._set(y, _FIXED.get(op.kind) or spanning(*self.spans[y], finest))
        return replace(op, inputs=inputs)
