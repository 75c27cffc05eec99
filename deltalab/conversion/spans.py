"""The values that each tensor's bytes must span.

Going back from the outputs, it is the part of what calibration met that its readers can tell apart.
"""

import numpy as np

from deltalab.conversion import litert
from deltalab.conversion.functions import Function, functions_in
from deltalab.errors import Refused
from deltalab.formats.editor import Quantised
from deltalab.formats.flatfile import Graph, Operator
from deltalab.lower.moves import MOVES
from deltalab.lower.outputs import last_step
from deltalab.model.reachable import needed

Span = tuple[float, float]
SELECTING = (*MOVES, "MAX_POOL_2D", "REDUCE_MAX", "REDUCE_MIN", "MAXIMUM", "MINIMUM")
# A score this far below the top one has no probability that a byte could hold, among a few.
_DEPTHS = {"SOFTMAX": 7, "LOG_SOFTMAX": 16}
FEW_SCORES = 8
LEAST_SCORE = 0.01  # tflite-micro's softmax needs a scale that is not too fine
OF_ZEROS = 1e-6  # a scale for a tensor that is always 0
TINY = 1e-15  # float32 still holds the product of two such scales
SAME_VALUE = 0.01  # of a step
GRID = 4096  # points at which a function is looked at: many for each step
FAR = 16  # times its input's span: where a function's value may reach an output's limit
RARE_CLIPPING = 0.01  # of an input's channel: well under what reading a recording refuses


def spanning(low: float, high: float, finest: float = 0) -> Quantised:
    """Zero is always exact."""
    low = min(low, 0)
    scale = float(np.float32(max((max(high, 0) - low) / 255 or OF_ZEROS, finest, TINY)))
    return scale, int(np.clip(round(-128 - low / scale), -128, 127))


class Spans(dict[int, Span]):
    def __init__(self, graph: Graph, windows: np.ndarray, spare: float) -> None:
        """An output that is no probability spans the share `spare` more at each end."""
        self.graph = graph
        self.functions = functions_in(graph)
        self.steps = needed(graph.operators, graph.outputs, self.signals)
        read = (x for op in self.steps for x in self.signals(op))
        self.seen = litert.survey(graph, [*graph.outputs, *graph.inputs, *read], windows)
        if not np.isfinite([seen.span for seen in self.seen.values()]).all():
            raise Refused("The original overflows on the recording: check the recording's units.")
        self.probabilities = []  # the operators that give them as outputs
        self.spared = set[int]()  # the other outputs, and the tensors that decide their limits
        for y in graph.outputs:
            self._demand(y, *self.seen[y].span)
            if (last := last_step(graph, y)).kind in (*_DEPTHS, "LOGISTIC"):
                self.probabilities.append(last)
            elif y not in self.spared:
                self.spared.add(y)
                self._demand(y, *self[y] + np.array([-spare, spare]) * np.ptp(self[y]))
        for op in reversed(self.steps):
            self._pass_back(op)
        low, high = self[start := graph.inputs[0]]
        if ((windows < low) | (windows > high)).mean(axis=(0, 1)).max() > RARE_CLIPPING:
            self._demand(start, *self.seen[start].span)

    def signals(self, op: Operator) -> list[int]:
        if function := self.functions.get(op.outputs[0]):
            return [function.source]
        tensors = {x: self.graph.tensors[x] for x in op.inputs if x >= 0}
        return [x for x, tensor in tensors.items() if tensor.data is None and not tensor.variable]

    def _demand(self, x: int, low: float, high: float) -> None:
        known = self.get(x, (0, 0))
        self[x] = min(known[0], low), max(known[1], high)

    def _pass_back(self, op: Operator) -> None:
        y = op.outputs[0]
        tensor = self.graph.tensors[y]
        if len(tensor.scales) and y not in self.spared:  # the original was quantised here
            self[y] = tuple(float(tensor.scale) * (np.array([-128, 127]) - tensor.zero_point))
        if op.kind.endswith(("WHILE", "LSTM")):  # it reads its own output
            self._demand(y, *self.seen[y].span)
        shares_bytes = op.kind in (*SELECTING, "AVERAGE_POOL_2D") and y not in self.functions
        for x in self.signals(op):
            if y in self.functions:
                self._demand(x, *self._where_it_varies(self.functions[y], x, y))
            elif op.kind in _DEPTHS:
                self._demand(x, *self._near_the_top(x, _DEPTHS[op.kind]))
            elif op.kind not in SELECTING:
                self._demand(x, *self.seen[x].span)
            if shares_bytes:
                for part in filter(self.__contains__, op.outputs):
                    self._demand(x, *self[part])
            if self.spared.intersection(op.outputs) and (shares_bytes or y in self.functions):
                self.spared.add(x)

    def _near_the_top(self, x: int, depth: float) -> Span:
        low, high, some = self.seen[x]
        depth += np.log(max(1, some.shape[-1] / FEW_SCORES))  # many add up
        return max(low, float(some.max(axis=-1).min()) - depth), max(high, LEAST_SCORE)

    def _where_it_varies(self, function: Function, x: int, y: int) -> Span:
        low, high = self.seen[x].span
        values = function(grid := np.linspace(low, high, GRID))
        step = spanning(*self[y])[0]
        if np.abs(values - grid.clip(values.min(), values.max())).max() < SAME_VALUE * step:
            return self[y]  # it only clamps, as the bytes of x then do by themselves
        values = values.clip(*self[y])
        first, last = (int(np.argmax(np.abs(v - v[0]) > step / 2)) for v in (values, values[::-1]))
        ends = [grid[max(first - 1, 0)], grid[-max(last, 1)]]
        if y in self.spared and x not in self.graph.inputs:  # or x would be cut off unnoticed
            for end, way in ((low, -FAR), (high, FAR)):
                values = function(grid := end + np.linspace(0, way * (high - low), GRID))
                ends += [*grid[values != values.clip(*self[y])][:1]]
        return min(ends), max(ends)
