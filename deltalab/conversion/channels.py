"""Gives the input's channels ranges of their own, and undoes that in the layers that read it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from deltalab.conversion import litert
from deltalab.conversion.floatgraph import DENSE, RELU, FloatGraph, compact
from deltalab.conversion.litert import Seen
from deltalab.formats.editor import FUSED, REDUCERS
from deltalab.formats.flatfile import SAME, Graph, Operator
from deltalab.lower.moves import MOVES
from deltalab.lower.shell import Ranges

UNLIKE = 2  # channels are alike if none is this many times smaller than the range of all
FINEST = 2**-12  # of a channel's offset: float32 resolves no narrower range into 256 steps
NO_SHIFT = 1e-3  # of a channel that spans -1 to 1: far below a step
_POOLS = (*REDUCERS, "MAX_POOL_2D", "AVERAGE_POOL_2D")
_POWERS = {"RELU": 1, "LEAKY_RELU": 1, "ABS": 1, "SQUARE": 2, "SQRT": 0.5, "RSQRT": -0.5}


def with_input_ranges(graph: Graph, windows: np.ndarray) -> tuple[Graph, Ranges] | None:
    """The graph for an input of real * gains + offsets, if its channels are unlike."""
    low, high = np.quantile(windows, [0, 1], axis=(0, 1))
    if UNLIKE * (high - low).min() >= max(high.max(), 0) - min(low.min(), 0):
        return None
    joined = [x for op in graph.operators if op.kind == "CONCATENATION" for x in op.inputs]
    signals = [x for x in (*graph.inputs, *joined) if graph.tensors[x].data is None]
    seen = litert.survey(graph, signals, windows)

    def about(centres: np.ndarray) -> tuple[_Carrier, Ranges]:
        reach = np.max([high - centres, centres - low, np.abs(centres) * FINEST], axis=0)
        gains = 1 / np.where(high > low, reach, np.abs([low, high]).max()).astype("f4")
        ranges = gains, (-centres * gains).astype("f4")
        return _Carrier(graph, *ranges, seen), ranges

    carrier, ranges = about(centres := (low + high) / 2)
    if carrier.unwanted.any():  # padding, say, needs the model's own zero
        carrier, ranges = about(centres + carrier.unwanted / ranges[0])
    return carrier.result, ranges


class _Change(NamedTuple):
    """A tensor now holds gains * (its old values) + shifts. All three have its shape."""

    gains: np.ndarray
    shifts: np.ndarray
    channels: np.ndarray  # of the input, or -1 for what is computed of it

    def along(self, axes: tuple[int, ...]) -> "_Change | None":
        """The one change that all values along those axes have, if there is one."""
        if np.ptp(self.gains, axes).any() or np.ptp(self.shifts, axes).any():
            return None
        return _Change(*(field.min(axes, keepdims=True) for field in self))


def _mixed(kernel: Sequence[int], old: Sequence[int], new: Sequence[int]) -> tuple[int, ...]:
    """The axes on which a kernel that slides over a shape does not keep each place apart."""
    return tuple(axis for axis in (1, 2) if kernel[axis - 1] > 1 or old[axis] != new[axis])


class _Carrier(FloatGraph):
    """Carries a change of the input's channels through the graph, to weights that can undo it."""

    def __init__(
        self, graph: Graph, gains: np.ndarray, shifts: np.ndarray, seen: dict[int, Seen]
    ) -> None:
        super().__init__(graph)
        self.seen = seen
        self.changed: dict[int, _Change] = {}
        self._made: dict[tuple[str, int], int] = {}
        self.unwanted = np.zeros(len(gains))  # the first shifts that had to be taken off
        self._set(graph.inputs[0], gains, shifts, np.arange(len(gains)))
        for op in graph.operators:
            if self.changed.keys() & op.inputs:
                op = self._carried(op) or replace(op, inputs=tuple(map(self._restored, op.inputs)))
            self.operators.append(op)
        self.result = self.edited(outputs=tuple(map(self._restored, graph.outputs)))

    def _spread(self, x: int, gains: Any = 1.0, shifts: Any = 0.0, channels: Any = -1) -> _Change:
        return _Change(*(np.broadcast_to(y, self.shape(x)) for y in (gains, shifts, channels)))

    def _set(self, x: int, *fields: Any) -> None:
        self.changed[x] = self._spread(x, *fields)

    def _of(self, x: int) -> _Change:
        return self.changed.get(x) or self._spread(x)

    def _by(self, kind: str, x: int, values: np.ndarray) -> int:
        if (kind, x) not in self._made:
            self._made[kind, x] = self.combine(kind, x, self.constant(compact(values)))
        return self._made[kind, x]

    def _unshifted(self, x: int) -> int:
        gains, shifts, channels = self._of(x)
        direct = channels >= 0
        if not self.unwanted.any():
            self.unwanted[channels[direct]] = shifts[direct]
        if np.abs(shifts).max(initial=0) > (NO_SHIFT if direct.any() else 0):
            x = self._by("ADD", x, -shifts)
            self._set(x, gains, 0.0, channels)
        return x

    def _restored(self, x: int) -> int:
        x = self._unshifted(x)
        gains = self._of(x).gains
        return x if np.allclose(gains, 1) else self._by("MUL", x, 1 / gains)

    def _beside_the_input(self, x: int) -> int:
        """What is joined to the input's channels must be of their size."""
        if x in self.seen and x not in self.changed:
            gain = 1 / (np.abs(self.seen[x].span).max() or 1)
            x = self._by("MUL", x, np.array([gain]))
            self._set(x, gain)
        return x

    def _carried(self, op: Operator) -> Operator | None:
        """The operator on changed tensors, or None if it needs the old values."""
        if op.kind in DENSE:
            return self._absorbed(op)
        if (fused := op.options.get(FUSED, 0)) > RELU:  # that commutes with a gain, but no shift
            return None
        if fused or op.kind in (*_POWERS, "SUM", "PAD"):
            op = replace(op, inputs=tuple(map(self._unshifted, op.inputs)))
        if op.kind in MOVES and op.kind not in ("PADV2", "SELECT_V2"):
            return self._moved(op)
        if op.kind in ("ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE"):
            return self._binary(op)
        if op.kind in _POOLS:
            return self._pooled(op)
        if op.kind in _POWERS:
            self._set(op.outputs[0], self._of(op.inputs[0]).gains ** _POWERS[op.kind])
            return op
        return None

    def _pooled(self, op: Operator) -> Operator | None:
        change = self._of(op.inputs[0])
        (y,) = op.outputs
        if op.kind in REDUCERS:
            pooled = change.along(tuple(self.data(op.inputs[1]).ravel()))
            pooled = pooled and _Change(*np.reshape(pooled, (3, *self.shape(y))))
        else:
            sizes = op.options["FilterHeight"], op.options["FilterWidth"]
            pooled = change.along(_mixed(sizes, change.gains.shape, self.shape(y)))
        if pooled:
            self._set(y, *pooled[:2], pooled.channels.astype(int))
        return op if pooled else None

    def _moved(self, op: Operator) -> Operator:
        op = replace(op, inputs=tuple(map(self._beside_the_input, op.inputs)))

        def moved(field: int) -> list[np.ndarray]:
            operands: list[Any] = [
                self._of(x)[field] if self.tensors[x].type == "float32" else self.tensors[x].data
                for x in op.inputs
            ]
            if op.kind == "PAD":  # zeros suit any gain
                return [np.pad(operands[0], operands[1], "edge")]
            parts = MOVES[op.kind](op.options, *operands)
            return parts if isinstance(parts, list) else [parts]

        for y, *fields in zip(op.outputs, *map(moved, range(3)), strict=True):
            self._set(y, *fields)
        return op

    def _binary(self, op: Operator) -> Operator | None:
        a, b = op.inputs
        (y,) = op.outputs
        if op.kind in ("ADD", "MUL") and a not in self.changed:
            a, b = b, a
        one, other = map(self._of, (a, b))
        constant = self.tensors[b].data
        if constant is not None and self.shape(a) == self.shape(y) and not op.options.get(FUSED):
            # A constant needs no operator: its operand stands for the result.
            if op.kind in ("ADD", "SUB"):
                taken = constant if op.kind == "SUB" else -constant
                self._set(y, one.gains, one.shifts + one.gains * taken, one.channels)
                return self.standing_in(op, a)
            if op.kind == "MUL" and constant.all() and not np.allclose(one.gains, 1):
                gains = one.gains / abs(constant)  # positive, as a ReLU needs
                signs = np.sign(constant)
                if compact(gains).size <= compact(one.gains).size:  # a taper is no channel's gain
                    self._set(y, gains, one.shifts * signs, one.channels)
                    signed = a if signs.min() > 0 else self.combine("MUL", a, self.constant(signs))
                    return self.standing_in(op, signed)
        if op.kind in ("MUL", "DIV"):
            self._set(y, one.gains * other.gains ** (1 if op.kind == "MUL" else -1))
            return replace(op, inputs=tuple(map(self._unshifted, (a, b))))
        shifts = one.shifts + other.shifts if op.kind == "ADD" else one.shifts - other.shifts
        squared = op.kind == "SQUARED_DIFFERENCE"
        if not np.allclose(one.gains, other.gains, atol=0) or (squared and shifts.any()):
            return None
        self._set(y, one.gains**2 if squared else one.gains, shifts)
        return op

    def _absorbed(self, op: Operator) -> Operator | None:
        """A layer with weights, of which a dense one is seen as a convolution over one row."""
        weights = self.tensors[op.inputs[1]].data
        if weights is None:
            return None
        x = self._unshifted(op.inputs[0]) if op.options.get("Padding") == SAME else op.inputs[0]
        (y,) = op.outputs
        change = self._of(x)
        kernel = weights
        new = self.shape(y)
        if weights.ndim == 2:
            kernel = weights[:, None, None]
            change = _Change(*(field.reshape(1, 1, -1, weights.shape[1]) for field in change))
            new = (*change.gains.shape[:3], len(weights))
        old = change.gains.shape
        taps = kernel.shape

        def summed(values: np.ndarray) -> np.ndarray:
            return np.moveaxis(values, DENSE[op.kind], 0).reshape(new[3], -1).sum(axis=1)

        def by_weight(values: np.ndarray) -> np.ndarray:
            if op.kind == "DEPTHWISE_CONV_2D":
                return values.repeat(taps[3] // old[3], axis=3)
            groups = np.concatenate(np.split(values, old[3] // taps[3], axis=3))
            return groups.repeat(taps[0] // len(groups), axis=0)

        sliding = (axis for axis in (1, 2) if (taps[axis], new[axis]) != (old[axis], 1))
        if met := change.along((0, *sliding)):  # each weight always meets the same change
            kernel = kernel / by_weight(met.gains)
            bias = self.bias_of(op) - summed(kernel * by_weight(met.shifts))
            return replace(
                op, inputs=(x, *map(self.constant, (kernel.reshape(weights.shape), bias)))
            )
        # Rows that the layer keeps apart keep their gains. No one bias suits them, so it waits.
        rows = change.along((*_mixed(taps[1:3], old, new), 3))
        looped = any(step.bodies and y in step.inputs for step in self.original.operators)
        fused = op.options.get(FUSED, 0)
        if not rows or looped or fused > RELU:
            return None
        sums = self.tensor(self.shape(y)) if fused else y
        fields = rows.gains, rows.shifts * summed(kernel) - rows.gains * self.bias_of(op)
        self._set(sums, *(np.broadcast_to(field, new).reshape(self.shape(y)) for field in fields))
        inputs = x, op.inputs[1], self.constant([0] * new[3])
        op = replace(op, inputs=inputs, outputs=(sums,), options=op.options | {FUSED: 0})
        if not fused:
            return op
        self.operators.append(op)
        return self._carried(Operator("RELU", (sums,), (y,), name=op.name))
