"""A float graph becomes an int8 one, in which the activations keep their numbers.

Going back from the outputs, each tensor gets the part of its calibrated range that its readers
can tell apart. Going forward, each operator is written for the scales that it meets.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from deltalab.conversion import litert
from deltalab.conversion.floatgraph import DENSE
from deltalab.conversion.functions import Function, functions_in
from deltalab.conversion.weights import in_bytes, patches, whole
from deltalab.errors import Refused
from deltalab.formats.editor import FUSED, Editor, Quantised, needed
from deltalab.formats.flatfile import Graph, Operator
from deltalab.formats.loop import Cell, Matrix, cell_of, loop, scales_of
from deltalab.lower.ends import last_steps
from deltalab.lower.moves import MOVES
from deltalab.lower.screening import FLOAT_ONLY
from deltalab.lower.tables import BYTES

Range = tuple[float, float]
RAREST = 1e-4  # of a tensor's values, at each end
_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
_SELECTING = (*MOVES, "MAX_POOL_2D", "REDUCE_MAX", "REDUCE_MIN", "MAXIMUM", "MINIMUM")
_FIXED = {
    "SOFTMAX": (1 / 256, -128),
    "LOG_SOFTMAX": (1 / 16, 127),
    "LOGISTIC": (1 / 256, -128),
    "TANH": (1 / 128, 0),
}
# A score this far below the top one has no probability that a byte could hold.
_DEPTHS = {"SOFTMAX": 7, "LOG_SOFTMAX": 16}
NEAR_WINNING = 3  # likewise, for scores of which only the order matters


def spanning(low: float, high: float, least: float = 0) -> Quantised:
    """Zero is always exact. The scale is at least `least`."""
    low, high = min(low, 0), max(high, 0)
    scale = float(np.float32(max((high - low) / 255 or 1e-6, least, 1e-15)))
    return scale, int(np.clip(round(-128 - low / scale), -128, 127))


def _ends(own: Quantised) -> Range:
    return own[0] * (-128 - own[1]), own[0] * (127 - own[1])


def _bytes(values: np.ndarray, own: Quantised) -> np.ndarray:
    return whole(values.astype(float) / own[0] + own[1], "int8")


def quantised(graph: Graph, windows: np.ndarray, only_top: bool, trimmed: bool) -> Graph:
    """With `only_top`, the first output is scores, of which only those near the top matter.

    If `trimmed`, the rarest values inside the model clip, which leaves finer steps for the rest.
    """
    return _Quantiser(graph, windows, only_top, trimmed).run()


class _Quantiser(Editor):
    def __init__(self, graph: Graph, windows: np.ndarray, only_top: bool, trimmed: bool) -> None:
        super().__init__(graph)
        self.functions, self.closing = functions_in(graph), last_steps(graph)
        self.steps = needed(graph.operators, graph.outputs, self._signals)
        self.reads = Counter(at for op in self.steps for at in op.inputs)
        read = (at for op in self.steps for at in self._signals(op))
        self.seen = litert.survey(graph, [*graph.outputs, *graph.inputs, *read], windows)
        if not np.isfinite([each.range for each in self.seen.values()]).all():
            raise Refused("The original overflows on the recording: check the recording's units.")
        for at, seen in self.seen.items():
            if trimmed and seen.some[0].size > 200 and at not in graph.inputs + graph.outputs:
                ends = np.quantile(seen.some.clip(-1e30), [RAREST, 1 - RAREST])
                self.seen[at] = seen._replace(low=seen.low.clip(*ends), high=seen.high.clip(*ends))
        self.ranges: dict[int, Range] = {}
        for at in graph.outputs:
            self._demand(at, *self.seen[at].range)
        if only_top and not (self.closing[0] and self.closing[0].kind in _FIXED):
            self.ranges[graph.outputs[0]] = self._near_the_top(graph.outputs[0], NEAR_WINNING)
        for op in reversed(self.steps):
            self._pass_back(op)
        low, high = self.ranges[start := graph.inputs[0]]
        if ((windows < low) | (windows > high)).mean(axis=(0, 1)).max() > 0.01:
            self._demand(start, *self.seen[start].range)  # reading a recording refuses what clips

    def _signals(self, op: Operator) -> list[int]:
        if function := self.functions.get(op.outputs[0]):
            return [function.source]
        tensors = {at: self.original.tensors[at] for at in op.inputs if at >= 0}
        return [at for at, each in tensors.items() if each.data is None and not each.variable]

    def _near_the_top(self, at: int, depth: float) -> Range:
        low, high = self.seen[at].range
        lowest_top = float(self.seen[at].some.reshape(-1, len(self.seen[at].low)).max(axis=1).min())
        depth += np.log(max(1, len(self.seen[at].low) / 8))  # many add up
        return max(low, lowest_top - depth), max(high, 0.01)

    def _demand(self, at: int, low: float, high: float) -> None:
        known = self.ranges.get(at, (0, 0))
        self.ranges[at] = min(known[0], low), max(known[1], high)

    def _pass_back(self, op: Operator) -> None:
        y = op.outputs[0]
        if len(self.tensors[y].scales):  # the original was quantised here
            self.ranges[y] = _ends(self.quantised(y))
        if op.kind in ("WHILE", _LSTM):  # it reads its own output
            self._demand(y, *self.seen[y].range)
        for x in self._signals(op):
            if y in self.functions:
                self._demand(x, *self._where_it_varies(self.functions[y], x, y))
            elif op.kind in _SELECTING:
                for each in filter(self.ranges.__contains__, op.outputs):
                    self._demand(x, *self.ranges[each])
            elif op.kind in _DEPTHS:
                self._demand(x, *self._near_the_top(x, _DEPTHS[op.kind]))
            else:
                self._demand(x, *self.seen[x].range)

    def _where_it_varies(self, function: Function, x: int, y: int) -> Range:
        grid = np.linspace(*self.seen[x].range, 4096)
        values, step = function(grid), spanning(*self.ranges[y])[0]
        if np.abs(values - grid.clip(values.min(), values.max())).max() < step / 100:
            return self.ranges[y]  # it only clamps, as the bytes of x then do by themselves
        values = values.clip(*self.ranges[y])
        first, last = (int(np.argmax(np.abs(v - v[0]) > step / 2)) for v in (values, values[::-1]))
        return float(grid[max(first - 1, 0)]), float(grid[-max(last, 1)])

    def run(self) -> Graph:
        self._set(self.original.inputs[0], spanning(*self.ranges[self.original.inputs[0]]))
        for op in self.steps:
            if op.outputs[0] in self.functions:
                op = self._function(op, self.functions[op.outputs[0]])
            elif op.kind in FLOAT_ONLY:
                raise Refused(f"The {op.name} has no int8 form with these operands: change it.")
            elif op.kind in (*_SELECTING, "AVERAGE_POOL_2D"):
                op = self._selecting(op)
            elif op.kind in (*DENSE, "TRANSPOSE_CONV"):
                op = self._weighted(op)
            elif op.kind in ("WHILE", _LSTM):
                op = self._loop(op) if op.bodies else self._fused_lstm(op)
            else:
                op = self._arithmetic(op)
            self.operators.append(op)
        return self.edited()

    def _set(self, at: int, own: Quantised) -> None:
        self.tensors[at] = self.tensors[self.tensor(self.shape(at), own)]

    def _in(self, at: int, own: Quantised | None = None) -> int:
        """An operand in int8, with the quantisation `own` if that is given."""
        tensor = self.tensors[at]
        if tensor.type == "float32" and tensor.data is not None:
            own = own or spanning(float(tensor.data.min()), float(tensor.data.max()))
            return self.tensor(tensor.shape, own, data=_bytes(tensor.data, own))
        if tensor.type == "int8" and own and own != self.quantised(at):
            return self._lookup(at, _bytes(self._reals(at), own), own)
        return at

    def _reals(self, at: int) -> np.ndarray:
        return float(self.tensors[at].scale) * (BYTES - self.tensors[at].zero_point)

    def _lookup(self, x: int, table: np.ndarray, own: Quantised) -> int:
        return self.apply("LOOKUP", [x, self.tensor([256], own, data=table)], None, own)

    def _function(self, op: Operator, function: Function) -> Operator:
        x, y = function.source, op.outputs[0]
        own, scale = spanning(*self.ranges[y]), self.quantised(x)[0]
        if op.kind == "LOGISTIC" and op in self.closing:  # that says that it is a probability
            self._set(y, _FIXED[op.kind])
            before = self.functions.get(op.inputs[0])
            sums = (before(self._reals(x)) if before else self._reals(x)).clip(-8, 8)
            if before or not 2**-12 < scale < 1:
                own = spanning(sums.min(), sums.max(), 2**-12)
                x = self._lookup(x, _bytes(sums, own), own)
            return replace(op, inputs=(x,))
        fills_its_range = op.kind in _FIXED and 0.75 < own[0] / _FIXED[op.kind][0] < 1.01
        if fills_its_range and len(function.steps) == 1 and 2**-12 < scale < 1:
            self._set(y, _FIXED[op.kind])
            return op
        reals, met = self._reals(x), self.seen[x].some
        if self.seen[x].range[0] >= 0 and (small := met[met < scale / 2]).size:
            reals[reals == 0] = np.median(small)  # what rounds to 0 is seldom 0, as a log shows
        values = function(reals)
        if np.abs(values - reals).max() < 0.51 * scale and scale < 2 * own[0]:
            self._set(y, self.quantised(x))
            return self.standing_in(op, x)
        self._set(y, own)
        table = self.tensor([256], own, data=_bytes(values, own))
        return Operator("LOOKUP", (x, table), (y,), name=op.name)

    def _selecting(self, op: Operator) -> Operator:
        signals = self._signals(op)
        joins = sum(self.tensors[at].type in ("int8", "float32") for at in op.inputs) > 1
        own = spanning(*self.ranges[op.outputs[0]]) if joins else self.quantised(signals[0])
        for at in op.outputs:
            self._set(at, own)
        return replace(op, inputs=tuple(self._in(at, own) for at in op.inputs))

    def _matrix(self, at: int, bias: np.ndarray, x: int, op: Operator | None = None) -> list[int]:
        """Weights and their bias. Those of a layer `op` may have a scale for each output."""
        axis, scale = DENSE.get(op.kind, 0) if op else 0, self.quantised(x)[0]
        weights = self.data(at).swapaxes(0, axis)
        # Weights that several operators share stay the same for all.
        met = patches(op, self.seen[x].some, weights.shape) if self.reads[at] == 1 else None
        rows, sums, scales = in_bytes(Matrix(weights, bias), scale, met, one_scale=not op)
        data, scales = rows.swapaxes(0, axis), scales if np.ptp(scales) else scales[:1]
        return [
            self.tensor(data.shape, (scales, 0), data=data, channel_axis=axis),
            self.tensor(sums.shape, (scales * scale, 0), "int32", data=sums),
        ]

    def _weighted(self, op: Operator) -> Operator:
        count = 3 if op.kind == "TRANSPOSE_CONV" else 2  # of the inputs before the bias
        inputs, x = [*op.inputs, -1][: count + 1], op.inputs[2 if count == 3 else 0]
        if self._signals(op) != [x]:
            raise Refused(f"The weights of {op.name} depend on the signal: change that layer.")
        sizes = np.abs(self.data(inputs[1])).swapaxes(0, DENSE.get(op.kind, 0))
        bias, sums = self.bias_of(op, count), sizes.reshape(len(sizes), -1).sum(axis=1)
        most = float((255 * self.quantised(x)[0] * sums + np.abs(bias.ravel())).max())
        inputs[1], inputs[count] = self._matrix(inputs[1], bias, x, op)
        self._set(op.outputs[0], spanning(*self.ranges[op.outputs[0]], most / 2**20))
        return replace(op, inputs=tuple(inputs))

    def _loop(self, op: Operator) -> Operator:
        """In integers it also does the work of its projection, which is int8 by now."""
        dense = next(each for each in self.operators if each.outputs == op.inputs[1:2])
        self.operators.remove(dense)
        (x, weights, bias), y, cell = dense.inputs, op.outputs[0], cell_of(self.original, op)
        assert cell
        self._set(y, own := spanning(*self.ranges[y], 2**-14))
        scales = np.resize(self.tensors[weights].scales, self.shape(bias))
        projection = Matrix(self.data(weights), self.data(bias), scales)
        recurrent = in_bytes(cell.recurrent, own[0], self.seen[y].some)
        memory = whole(cell.memory / scales_of(cell.kind, own[0])[1], "int16")
        cell = Cell(cell.kind, recurrent, _bytes(cell.hidden, own), memory, projection)
        return replace(loop(self.tensors, cell, x, y), name=op.name)

    def _fused_lstm(self, op: Operator) -> Operator:
        y, inputs = op.outputs[0], list(op.inputs)
        self._set(y, spanning(*self.ranges[y], 2**-14))
        if min(inputs[1:9] + inputs[12:16]) < 0:
            raise Refused(f"{op.name} is an LSTM with coupled gates: use a plain one.")
        for own, bias, back in ((1 + gate, 12 + gate, 5 + gate) for gate in range(4)):
            inputs[own], inputs[bias] = self._matrix(inputs[own], self.bias_of(op, bias), inputs[0])
            inputs[back] = self._matrix(inputs[back], np.zeros(1), y)[0]
        cell = 2**-11 if 0 < op.options.get("CellClip", 0) <= 16 else 2**-9
        inputs[18] = self.tensor(self.shape(inputs[18]), self.quantised(y), variable=True)
        inputs[19] = self.tensor(self.shape(inputs[19]), (cell, 0), "int16", variable=True)
        return replace(op, inputs=tuple(inputs))

    def _arithmetic(self, op: Operator) -> Operator:
        """The result's scale is never so fine that tflite-micro's factors leave their ranges."""
        operands, x, y = op.inputs, op.inputs[0], op.outputs[0]
        if op.kind == "ADD" and (mask := self.tensors[op.inputs[1]].data) is not None:
            is_plain = self.shape(x) == self.shape(y) and not op.options.get(FUSED)
            if is_plain and np.abs(mask).max() < self.quantised(x)[0] / 64:
                self._set(y, self.quantised(x))  # an epsilon is not worth rounding again
                return self.standing_in(op, x)
            least = self.ranges[y][0] - self.seen[x].range[1]  # like -inf
            operands = (x, self.constant(np.maximum(mask, least)))
        inputs = tuple(map(self._in, operands))
        scales = [self.quantised(at)[0] for at in inputs if self.tensors[at].type == "int8"]
        least = max(scales) / 2**6
        if op.kind in ("MUL", "BATCH_MATMUL", "SQUARED_DIFFERENCE"):
            least = (max(scales) ** 2 if op.kind.startswith("SQ") else scales[0] * scales[1]) / 2**4
        low, high = self.ranges[y]
        own = _FIXED.get(op.kind) or spanning(low, high, least)
        if op.kind == "MEAN" and high - low < scales[0] / 100:  # 0 in float, but not in int8
            own = scales[0] / 8, 0
        centres = op.kind == "SUB" and self.shape(inputs[1]) != self.shape(y)
        if centres and 0.5 < own[0] / scales[0] < 1.15:
            own = scales[0], own[1]  # taking a mean off then rounds nothing again
        self._set(y, own)
        return replace(op, inputs=inputs)
