"""A recurrence in a .tflite file: a WHILE whose body is one step, in float or in integers.

tflite-micro has no GRU, but it runs the parts of one in int16. The matrices are 1 x 1 convolutions,
because its CMSIS-NN build takes an int32 bias beside int16 only there. The hidden state is int8.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from deltalab.formats import flatfile
from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import VALID, Graph, Operator, Tensor

# Each kind of step, and its gates: input, forget, cell, output; or update, reset, candidate.
GATES = {"lstm": 4, "gru": 3, "gru_reset_first": 3, "tanh": 1, "relu": 1}
SUM_SCALE = 2.0**-10
FRACTION_SCALE = 2.0**-15


class Matrix(NamedTuple):
    """Weights [outputs, inputs] and a bias. Integer weights have a scale for each output."""

    weights: np.ndarray
    bias: np.ndarray
    scales: np.ndarray = np.zeros(0, np.float32)


class Cell(NamedTuple):
    kind: str
    recurrent: Matrix
    hidden: np.ndarray  # before the first step
    memory: np.ndarray  # likewise: an LSTM's cell state, or a GRU's hidden state in full precision
    projection: Matrix | None = None  # in float, that is a dense layer before the loop


def scales_of(kind: str, hidden_scale: float) -> tuple[float, float]:
    """Those of the sums and of the memory. Sums before a ReLU have four times its range."""
    if kind == "relu":
        return 2.0 ** math.ceil(math.log2(hidden_scale / 32)), FRACTION_SCALE
    return SUM_SCALE, SUM_SCALE if kind == "lstm" else FRACTION_SCALE


def _wide(row: Tensor, scale: float) -> Tensor:
    if row.type == "float32":
        return row
    return Tensor(row.shape, "int16", np.array([scale], np.float32), np.zeros(1, np.int64))


class _Body(Editor):
    """A loop's condition or body. Files hold its tensors in this order, so that must stay."""

    def __init__(self, inputs: list[Tensor]) -> None:
        tensors = [replace(tensor, data=None) for tensor in inputs]
        super().__init__(Graph(tensors, [], tuple(range(len(inputs))), ()))
        self.in_float = inputs[0].type == "float32"

    def wide(self, kind: str, scale: float, *inputs: int, **options: Any) -> int:
        return self.give(kind, inputs, self.add(_wide(self.tensors[inputs[0]], scale)), **options)

    def gate(self, kind: str, x: int) -> int:
        return self.wide(kind, FRACTION_SCALE, x)

    def requantised(self, x: int, like: Tensor) -> int:
        return x if self.in_float else self.give("QUANTIZE", [x], self.add(like))

    def product(self, matrix: Matrix, x: int, scale: float) -> int:
        source = self.tensors[x]
        rows = len(matrix.weights)
        x = x if self.in_float else self.wide("QUANTIZE", float(source.scale), x)
        data = matrix.weights.reshape(rows, 1, 1, source.shape[-1])
        zeros = np.zeros(0 if self.in_float else rows, np.int64)
        weights = Tensor(data.shape, data.dtype.name, matrix.scales, zeros, data)
        scales = matrix.scales * source.scales
        bias = Tensor((rows,), matrix.bias.dtype.name, scales, zeros, matrix.bias.reshape(rows))
        inputs = [x, self.add(weights), self.add(bias)]
        sums = self.add(_wide(replace(source, shape=(1, 1, 1, rows)), scale))
        return self.give("CONV_2D", inputs, sums, Padding=VALID, StrideH=1, StrideW=1)

    def part(self, x: int, axis: int, start: int, size: int) -> int:
        begin = [0, 0, 0, 0]
        shape = list(self.shape(x))
        begin[axis] = start
        shape[axis] = size
        inputs = [x, self.integers(begin), self.integers(shape)]
        return self.give("SLICE", inputs, self.like(x, shape))

    def step(self, cell: Cell, projection: int, hidden: int, memory: int) -> tuple[int, int]:
        state = self.tensors[hidden]
        units = state.shape[-1]
        hidden_scale = 1.0 if self.in_float else float(state.scale)
        sums = scales_of(cell.kind, hidden_scale)[0]
        fraction = FRACTION_SCALE
        feedback = self.product(cell.recurrent, hidden, sums)
        relu = int(cell.kind == "relu")
        both = self.wide("ADD", sums, projection, feedback, FusedActivationFunction=relu)

        def of_gate(x: int, gate: int) -> int:
            return self.part(x, 3, gate * units, units)

        if GATES[cell.kind] == 1:
            return self.requantised(both if relu else self.gate("TANH", both), state), memory
        first, second = (self.gate("LOGISTIC", of_gate(both, gate)) for gate in (0, 1))
        if cell.kind == "lstm":
            admitted = self.wide("MUL", sums, first, self.gate("TANH", of_gate(both, 2)))
            memory = self.wide("ADD", sums, self.wide("MUL", sums, second, memory), admitted)
            emit = self.gate("LOGISTIC", of_gate(both, 3))
            output = self.wide("MUL", hidden_scale, self.gate("TANH", memory), emit)
            return self.requantised(output, state), memory
        if cell.kind == "gru":
            recalled = self.wide("MUL", sums, second, of_gate(feedback, 2))
        else:
            reset = self.requantised(self.wide("MUL", fraction, second, memory), state)
            recalled = of_gate(self.product(cell.recurrent, reset, sums), 2)
        candidate = self.gate("TANH", self.wide("ADD", sums, of_gate(projection, 2), recalled))
        new = self.wide("SUB", fraction, candidate, self.wide("MUL", fraction, first, candidate))
        memory = self.wide("ADD", fraction, self.wide("MUL", fraction, first, memory), new)
        return self.requantised(memory, state), memory


def loop(tensors: list[Tensor], cell: Cell, x: int, y: int) -> Operator:
    """The operator from `x` to `y`, which are [steps, 1, 1, channels]. It adds to `tensors`."""
    sequence = tensors[y]
    state = replace(sequence, shape=(1, *sequence.shape[1:]))
    steps = sequence.shape[0]
    in_float = sequence.type == "float32"
    sums, memory_scale = scales_of(cell.kind, 1.0 if in_float else float(state.scale))
    starts = [
        replace(sequence, data=np.zeros(sequence.shape, sequence.type)),
        tensors[x],
        Tensor((1,), "int32", data=np.zeros(1, np.int32)),
        replace(state, data=cell.hidden.reshape(state.shape)),
        replace(_wide(state, memory_scale), data=cell.memory.reshape(state.shape)),
    ]
    condition = _Body(starts)
    body = _Body(starts)
    outputs, inputs, count, hidden, memory = body.original.inputs
    limit = condition.integers([steps])
    more = condition.give("LESS", [count, limit], condition.add(Tensor((1,), "bool")))
    column = body.give("GATHER", [inputs, count], body.like(inputs, (1, *tensors[x].shape[1:])))
    if cell.projection:
        column = body.product(cell.projection, column, sums)
    hidden, memory = body.step(cell, column, hidden, memory)
    # The new output goes behind the others, and the oldest row drops out.
    longer = body.like(outputs, (steps + 1, *state.shape[1:]))
    outputs = body.part(body.give("CONCATENATION", [outputs, hidden], longer), 0, 1, steps)
    count = body.give("ADD", [count, body.integers([1])], body.like(count, [1]))
    if memory == hidden:  # as for a GRU in float, but each output needs a tensor of its own
        memory = body.part(hidden, 0, 0, 1)
    results = outputs, inputs, count, hidden, memory
    bodies = condition.edited(outputs=(more,)), body.edited(outputs=results)
    first = len(tensors)
    tensors += [starts[0], *starts[2:], *(replace(start, data=None) for start in starts[1:])]
    ends = (first, x, first + 1, first + 2, first + 3), (y, *range(first + 4, first + 8))
    return Operator("WHILE", *ends, {}, "WhileOptions", bodies)


def _spelled(tensors: Sequence[Tensor], op: Operator) -> bytes:
    """All that a file holds of an operator, with every default, but for its tensors' numbers."""
    alone = replace(op, inputs=tuple(range(5)), outputs=tuple(range(5, 10)))
    graph = Graph([tensors[x] for x in op.inputs + op.outputs], [alone], (), ())
    return flatfile.write(flatfile.read(flatfile.write(graph)))


def cell_of(graph: Graph, op: Operator) -> Cell | None:
    """The cell for which `loop` writes this very operator, if there is one."""
    if len(op.inputs) != 5 or len(op.outputs) != 5 or len(op.bodies) != 2:
        return None
    body = op.bodies[1]
    matrices = []
    for conv in (step for step in body.operators if step.kind == "CONV_2D"):
        weights, bias = (body.tensors[x] for x in conv.inputs[1:])
        rows = np.asarray(weights.data).reshape(weights.shape[0], -1)
        matrices.append(Matrix(rows, np.asarray(bias.data), weights.scales))
    tensors = list(graph.tensors)
    hidden, memory = (np.ravel(np.asarray(tensors[x].data)) for x in op.inputs[3:])
    in_float = tensors[op.outputs[0]].type == "float32"
    for kind, gates in GATES.items():
        if matrices and {len(matrix.weights) for matrix in matrices} == {gates * len(hidden)}:
            cell = Cell(kind, matrices[-1], hidden, memory, None if in_float else matrices[0])
            written = loop(tensors, cell, op.inputs[1], op.outputs[0])
            with contextlib.suppress(*flatfile.DAMAGE):  # such as an operator that has no number
                if _spelled(tensors, written) == _spelled(tensors, op):
                    return cell
    return None
