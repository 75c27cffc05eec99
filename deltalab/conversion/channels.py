"""Gives a tensor's channels ranges of their own, and undoes that in the layers that read it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from deltalab.conversion import litert
from deltalab.conversion.floatgraph import DENSE, FloatGraph, compact
from deltalab.conversion.litert import Seen
from deltalab.formats.editor import FUSED, REDUCERS
from deltalab.formats.flatfile import SAME, Graph, Operator
from deltalab.formats.loop import Matrix, cell_of, loop
from deltalab.lower.ends import Ranges
from deltalab.lower.moves import MOVES

UNLIKE = 2  # channels are alike if none is this many times smaller than the range of all
# Other data may take an inner channel further, so it keeps room and has a limit to its gain.
ROOM, MOST_GAIN = 1.5, 32
_POOLS = (*REDUCERS, "MAX_POOL_2D", "AVERAGE_POOL_2D")
_POWERS = {"RELU": 1, "LEAKY_RELU": 1, "ABS": 1, "SQUARE": 2, "SQRT": 0.5, "RSQRT": -0.5}


def with_input_ranges(graph: Graph, windows: np.ndarray) -> tuple[Graph, Ranges] | None:
    """The graph for an input of real * gains + offsets, if its channels are unlike."""
    joined = [at for op in graph.operators if op.kind == "CONCATENATION" for at in op.inputs]
    signals = [at for at in (*graph.inputs, *joined) if graph.tensors[at].data is None]
    return _filling(graph, graph.inputs[0], litert.survey(graph, signals, windows))


def evened(graph: Graph, windows: np.ndarray) -> Graph:
    """The same function, in which layers' channels fill their range if that takes no operator."""
    reads = Counter(at for op in graph.operators for at in op.inputs)
    kept = (op for op in graph.operators if op.kind in ("RESHAPE", "RELU", "WHILE"))
    after = {op.inputs[op.kind == "WHILE"]: op.outputs[0] for op in kept}

    def rectified(at: int) -> int:
        """The tensor whose range counts."""
        depths = {graph.tensors[each].shape[-1:] for each in (at, after.get(at, at))}
        return rectified(after[at]) if at in after and reads[at] == len(depths) == 1 else at

    def work(graph: Graph) -> int:
        return sum(op.kind != "RESHAPE" for op in graph.operators)

    ends = {
        op.outputs[0]: rectified(op.outputs[0])
        for op in graph.operators
        if op.kind in DENSE and reads[op.inputs[1]] == 1 and op.options.get(FUSED, 0) <= 1
    }
    if not ends or any(len(tensor.scales) for tensor in graph.tensors):  # those are to be kept
        return graph
    seen = litert.survey(graph, ends.values(), windows)
    for start, end in ends.items():
        found = _filling(graph, start, {start: seen[end]})
        graph = found[0] if found and work(found[0]) <= work(graph) else graph
    return graph


def _filling(graph: Graph, start: int, seen: dict[int, Seen]) -> tuple[Graph, Ranges] | None:
    """The graph in which all channels of `start` reach equally far, if they are unlike."""
    low, high, is_inner = *np.array(seen[start][:2], float), start not in graph.inputs
    if UNLIKE * (high - low).min() >= max(high.max(), 0) - min(low.min(), 0):
        return None

    def about(centres: np.ndarray) -> tuple[_Carrier, Ranges]:
        reach = np.maximum(np.maximum(high - centres, centres - low), np.abs(centres) / 2**12)
        reach = np.where(high > low, reach, np.abs([low, high]).max())
        gains = np.clip(reach.max() / reach / ROOM, 1, MOST_GAIN) if is_inner else 1 / reach
        ranges = (gains := gains.astype(np.float32)), (-centres * gains).astype(np.float32)
        return _Carrier(graph, start, *ranges, seen), ranges

    centres = 0 * low if is_inner and low.min() >= 0 else (low + high) / 2  # a ReLU keeps its 0
    carrier, ranges = about(centres)
    if carrier.unwanted.any():  # padding, say, needs the model's own zero
        carrier, ranges = about(centres + carrier.unwanted / ranges[0])
    return carrier.result, ranges


class _Change(NamedTuple):
    """A tensor now holds gains * (its old values) + shifts. All three have its shape."""

    gains: np.ndarray
    shifts: np.ndarray
    channels: np.ndarray  # of the tensor where the change began, or -1 for what is computed of it

    def along(self, axes: tuple[int, ...]) -> "_Change | None":
        """The one change that all values along those axes have, if there is one."""
        if np.ptp(self.gains, axes).any() or np.ptp(self.shifts, axes).any():
            return None
        return _Change(*(each.min(axes, keepdims=True) for each in self))


def _mixed(kernel: Sequence[int], old: Sequence[int], new: Sequence[int]) -> tuple[int, ...]:
    """The axes on which a kernel that slides over a shape does not keep each place apart."""
    return tuple(axis for axis in (1, 2) if kernel[axis - 1] > 1 or old[axis] != new[axis])


class _Carrier(FloatGraph):
    """Carries a change of one tensor's channels through the graph, to weights that can undo it."""

    def __init__(
        self, graph: Graph, start: int, gains: np.ndarray, shifts: np.ndarray, seen: dict[int, Seen]
    ) -> None:
        super().__init__(graph)
        self.seen = seen
        self.changed: dict[int, _Change] = {}
        self._made: dict[tuple[str, int], int] = {}
        self.unwanted = np.zeros(len(gains))  # the first shifts that had to be taken off
        self._set(start, gains, shifts, np.arange(len(gains)))
        for op in graph.operators:
            if start in op.outputs:
                op = self.rescaled(op, gains, shifts)
            elif any(at in self.changed for at in op.inputs):
                op = self._carried(op) or replace(op, inputs=tuple(map(self._restored, op.inputs)))
            self.operators.append(op)
        self.result = self.edited(outputs=tuple(map(self._restored, graph.outputs)))

    def _set(self, x: int, gains: Any, shifts: Any, channels: Any = -1) -> None:
        fields = (np.broadcast_to(each, self.shape(x)) for each in (gains, shifts, channels))
        self.changed[x] = _Change(*fields)

    def _of(self, x: int) -> _Change:
        none = (np.broadcast_to(each, self.shape(x)) for each in (1.0, 0.0, -1))
        return self.changed.get(x) or _Change(*none)

    def _by(self, kind: str, x: int, values: np.ndarray) -> int:
        if (kind, x) not in self._made:
            self._made[kind, x] = self.combine(kind, x, self.constant(compact(values)))
        return self._made[kind, x]

    def _unshifted(self, x: int) -> int:
        gains, shifts, channels = self._of(x)
        direct = channels >= 0
        if not self.unwanted.any():
            self.unwanted[channels[direct]] = shifts[direct]
        if np.abs(shifts).max(initial=0) <= 1e-3 * direct.any():  # far below a step
            return x
        self._set(x := self._by("ADD", x, -shifts), gains, 0.0, channels)
        return x

    def _restored(self, x: int) -> int:
        gains = self._of(x := self._unshifted(x)).gains
        return x if np.allclose(gains, 1) else self._by("MUL", x, 1 / gains)

    def _beside_the_input(self, x: int) -> int:
        """What is joined to the input's channels must be of their size."""
        if x in self.seen and x not in self.changed:
            gain = 1 / (np.abs(self.seen[x].range).max() or 1)
            self._set(x := self._by("MUL", x, np.array([gain])), gain, 0.0)
        return x

    def _carried(self, op: Operator) -> Operator | None:
        """The operator on changed tensors, or None if it needs the old values."""
        if op.kind in DENSE:
            return self._absorbed(op)
        if (fused := op.options.get(FUSED, 0)) > 1:  # a ReLU commutes with a gain, but no shift
            return None
        if fused or op.kind in (*_POWERS, "SUM", "PAD", "WHILE"):
            op = replace(op, inputs=tuple(map(self._unshifted, op.inputs)))
        if op.kind in MOVES:
            return self._moved(op)
        if op.kind in ("ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE"):
            return self._binary(op)
        if op.kind == "WHILE":
            return self._looped(op)
        own, y, slides = self._of(op.inputs[0]), op.outputs[0], op.kind.endswith("2D")
        if op.kind in _POWERS:
            self._set(y, own.gains ** _POWERS[op.kind], 0.0)
            return op
        if op.kind not in _POOLS:
            return None
        if slides:
            sizes = op.options["FilterHeight"], op.options["FilterWidth"]
            axes = _mixed(sizes, own.gains.shape, self.shape(y))
        if pooled := own.along(axes if slides else tuple(self.data(op.inputs[1]).ravel())):
            self._set(y, *(each if slides else each.reshape(self.shape(y)) for each in pooled))
        return op if pooled else None

    def _moved(self, op: Operator) -> Operator | None:
        if op.kind in ("PADV2", "SELECT_V2"):
            return None
        op = replace(op, inputs=tuple(map(self._beside_the_input, op.inputs)))

        def moved(field: int) -> list[np.ndarray]:
            operands = [
                self._of(at)[field] if self.tensors[at].type == "float32" else self.tensors[at].data
                for at in op.inputs
            ]
            if op.kind == "PAD":  # zeros suit any gain
                return [np.pad(*operands, "edge")]  # type: ignore[call-overload]
            found = MOVES[op.kind](op.options, *operands)
            return found if isinstance(found, list) else [found]

        for at, *fields in zip(op.outputs, *map(moved, range(3)), strict=True):
            self._set(at, *fields)
        return op

    def _binary(self, op: Operator) -> Operator | None:
        (a, b), y = op.inputs, op.outputs[0]
        if op.kind in ("ADD", "MUL") and a not in self.changed:
            a, b = b, a
        one, other, constant = self._of(a), self._of(b), self.tensors[b].data
        if constant is not None and self.shape(a) == self.shape(y) and not op.options.get(FUSED):
            # A constant needs no operator: its operand stands for the result.
            if op.kind in ("ADD", "SUB"):
                taken = constant if op.kind == "SUB" else -constant
                self._set(y, one.gains, one.shifts + one.gains * taken, one.channels)
                return self.standing_in(op, a)
            if op.kind == "MUL" and constant.all() and not np.allclose(one.gains, 1):
                gains, signs = one.gains / abs(constant), np.sign(constant)  # as a ReLU needs
                if compact(gains).size <= compact(one.gains).size:  # a taper is no channel's gain
                    self._set(y, gains, one.shifts * signs, one.channels)
                    signed = a if signs.min() > 0 else self.combine("MUL", a, self.constant(signs))
                    return self.standing_in(op, signed)
        if op.kind in ("MUL", "DIV"):
            self._set(y, one.gains * other.gains ** (1 if op.kind == "MUL" else -1), 0.0)
            return replace(op, inputs=(self._unshifted(a), self._unshifted(b)))
        shifts = one.shifts + other.shifts if op.kind == "ADD" else one.shifts - other.shifts
        squared = op.kind == "SQUARED_DIFFERENCE"
        if not np.allclose(one.gains, other.gains, atol=0) or (squared and shifts.any()):
            return None
        self._set(y, one.gains**2 if squared else one.gains, shifts)
        return op

    def _looped(self, op: Operator) -> Operator | None:
        """The state of a plain RNN with ReLU takes on the gains of its sums."""
        x, y = op.inputs[1], op.outputs[0]
        cell, own = cell_of(self.edited(), op), self._of(x).along((0, 1, 2))
        if not (cell and own and cell.kind == "relu"):
            return None
        gains, (weights, bias, _) = own.gains.ravel().astype(np.float32), cell.recurrent
        recurrent = Matrix(weights * gains[:, None] / gains, bias * gains)
        cell = cell._replace(recurrent=recurrent, hidden=cell.hidden * gains)
        self._set(y, gains, 0.0)
        return replace(loop(self.tensors, cell, x, y), name=op.name)

    def _absorbed(self, op: Operator) -> Operator | None:
        x, weights = op.inputs[0], self.tensors[op.inputs[1]].data
        if weights is None:
            return None
        x = self._unshifted(x) if op.options.get("Padding") == SAME else x
        y, own, axis = op.outputs[0], self._of(x), DENSE[op.kind]
        kernel = weights if weights.ndim == 4 else weights[:, None, None]
        if weights.ndim == 2:
            own = _Change(*(each.reshape(1, 1, -1, weights.shape[1]) for each in own))
        old, taps = own.gains.shape, kernel.shape
        new = self.shape(y) if weights.ndim == 4 else (*old[:3], len(weights))

        def summed(values: np.ndarray) -> np.ndarray:
            return np.moveaxis(values, axis, 0).reshape(new[3], -1).sum(axis=1)

        def by_weight(values: np.ndarray) -> np.ndarray:
            if op.kind == "DEPTHWISE_CONV_2D":
                return values.repeat(taps[3] // old[3], axis=3)
            groups = np.concatenate(np.split(values, old[3] // taps[3], axis=3))
            return groups.repeat(taps[0] // len(groups), axis=0)

        if met := own.along((0, *(a for a in (1, 2) if (taps[a], new[a]) != (old[a], 1)))):
            kernel = kernel / by_weight(met.gains)  # each weight always meets the same change
            bias = self.bias_of(op) - summed(kernel * by_weight(met.shifts))
            kernel = kernel.reshape(weights.shape)
            return replace(op, inputs=(x, self.constant(kernel), self.constant(bias)))
        # Rows that the layer keeps apart keep their gains. No one bias suits them, so it waits.
        rows = own.along((*_mixed(taps[1:3], old, new), 3))
        looped = any(each.bodies and y in each.inputs for each in self.original.operators)
        if not rows or looped or op.options.get(FUSED, 0) > 1:
            return None
        sums = self.tensor(self.shape(y)) if op.options.get(FUSED) else y
        fields = rows.gains, rows.shifts * summed(kernel) - rows.gains * self.bias_of(op)
        self._set(sums, *(np.broadcast_to(each, new).reshape(self.shape(y)) for each in fields))
        inputs, plain = (x, op.inputs[1], self.constant([0] * new[3])), op.options | {FUSED: 0}
        op = replace(op, inputs=inputs, outputs=(sums,), options=plain)
        if sums == y:
            return op
        self.operators.append(op)
        return self._carried(Operator("RELU", (sums,), (y,), name=op.name))
