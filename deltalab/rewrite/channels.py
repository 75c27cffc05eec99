"""Gives the input's channels ranges of their own, and undoes that in the layers that read it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import SAME, Graph, Operator
from deltalab.lower.ends import Ranges
from deltalab.lower.moves import MOVES
from deltalab.rewrite.floatgraph import FUSED

UNLIKE = 2  # channels are alike if none is this many times smaller than the range of all
_PADDING, _OTHER = -1, -2  # what stands among the channels; their gain is 1 and their shift 0
_DENSE = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_POOLS = ("MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM", "MAX_POOL_2D", "AVERAGE_POOL_2D")
_POWERS = {"RELU": 1, "LEAKY_RELU": 1, "ABS": 1, "SQUARE": 2, "SQRT": 0.5, "RSQRT": -0.5}


class _Changed(NamedTuple):
    """A tensor now holds gains * (its old values) + shifts."""

    channels: np.ndarray  # of each of its values
    gains: np.ndarray
    shifts: np.ndarray


def with_input_ranges(graph: Graph, windows: np.ndarray) -> tuple[Graph, Ranges] | None:
    """The graph for an input of real * gains + offsets, if its channels are unlike."""
    low, high = (f(windows, axis=(0, 1)).astype(float) for f in (np.min, np.max))
    if UNLIKE * (high - low).min() > max(high.max(), 0) - min(low.min(), 0):
        return None

    def about(centres: np.ndarray) -> tuple[_Carrier, Ranges]:
        reach = np.maximum(np.maximum(high - centres, centres - low), np.abs(centres) / 2**12)
        gains = (1 / np.where(high > low, reach, np.abs([low, high]).max() or 1)).astype(np.float32)
        offsets = (-centres * gains).astype(np.float32)
        return _Carrier(graph, gains, offsets), (gains, offsets)

    carrier, ranges = about((low + high) / 2)
    if carrier.unwanted is not None:  # padding, say, needs the model's own zero
        carrier, ranges = about((low + high) / 2 + carrier.unwanted[:_OTHER] / ranges[0])
    return carrier.result, ranges


class _Carrier(Editor):
    """Carries a change of the input's channels through the graph, to weights that can undo it."""

    def __init__(self, graph: Graph, gains: np.ndarray, shifts: np.ndarray) -> None:
        super().__init__(graph)
        start = graph.inputs[0]
        channels = np.broadcast_to(np.arange(len(gains)), self.shape(start))
        own = _Changed(channels, np.append(gains, [1, 1]), np.append(shifts, [0, 0]))
        self.changed = {start: own}
        self.direct = {start}  # the tensors that are in the input's own units
        self.unwanted: np.ndarray | None = None  # the first shifts that had to be taken off those
        for op in graph.operators:
            if any(at in self.changed for at in op.inputs):
                op = self._carried(op) or replace(op, inputs=tuple(map(self._restored, op.inputs)))
            if op.kind in (*MOVES, *_POOLS) and self.direct.intersection(op.inputs):
                self.direct.update(op.outputs)
            self.operators.append(op)
        self.result = self.pruned(start, [*map(self._restored, graph.outputs)])

    def _by_channel(self, kind: str, x: int, values: np.ndarray) -> int:
        values = values[self.changed[x].channels]
        for axis in range(values.ndim):
            if not np.ptp(values, axis=axis).any():
                values = values.take([0], axis)
        return self.apply(kind, [x, self.constant(values)], table=f"{kind.title()}Options")

    def _unshifted(self, x: int) -> int:
        own = self.changed.get(x)
        if own is None or not own.shifts[own.channels].any():
            return x
        if self.unwanted is None and x in self.direct:
            self.unwanted = own.shifts
        if not (x in self.direct and np.abs(own.shifts).max() < 1e-3):  # far below a step
            x = self._by_channel("ADD", x, -own.shifts)
        self.changed[x] = own._replace(shifts=0 * own.shifts)
        return x

    def _restored(self, x: int) -> int:
        x = self._unshifted(x)
        own = self.changed.get(x)
        if own is None or np.allclose(own.gains[own.channels], 1):
            return x
        return self._by_channel("MUL", x, 1 / own.gains)

    def _carried(self, op: Operator) -> Operator | None:
        """The operator on changed tensors, or None if it needs the old values."""
        if op.kind in _DENSE:
            return self._absorbed(op)
        if fused := op.options.get(FUSED):  # a ReLU commutes with a gain
            if fused > 1 or not all(at in self.changed for at in op.inputs):
                return None
            op = replace(op, inputs=tuple(map(self._unshifted, op.inputs)))
        if op.kind in MOVES:
            return self._moved(op)
        if op.kind in ("ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE"):
            return self._binary(op)
        if op.kind not in (*_POOLS, *_POWERS):
            return None
        x = self._unshifted(op.inputs[0]) if op.kind in (*_POWERS, "SUM") else op.inputs[0]
        own, y = self.changed[x], op.outputs[0]
        if op.kind in _POWERS:
            self.changed[y] = own._replace(gains=own.gains ** _POWERS[op.kind])
            return replace(op, inputs=(x,))
        slides = op.kind.endswith("2D")
        axes = [1, 2] if slides else np.ravel(np.asarray(self.tensors[op.inputs[1]].data)).tolist()
        if (channels := _single(own.channels, tuple(axes))) is None:
            return None
        spread = np.broadcast_to if slides else np.reshape
        self.changed[y] = own._replace(channels=spread(channels, self.shape(y)))  # type: ignore[operator]
        return replace(op, inputs=(x, *op.inputs[1:]))

    def _moved(self, op: Operator) -> Operator | None:
        if op.kind in ("PADV2", "SELECT_V2"):
            return None
        inputs = tuple(map(self._unshifted, op.inputs)) if op.kind == "PAD" else op.inputs
        first, *others = (self.changed[at] for at in inputs if at in self.changed)
        if not all(np.array_equal(first[1:], each[1:]) for each in others):
            return None

        def operand(at: int) -> np.ndarray | None:
            if self.tensors[at].type != "float32":
                return self.tensors[at].data
            return (
                self.changed[at].channels if at in self.changed else np.full(self.shape(at), _OTHER)
            )

        moved = MOVES[op.kind](op.options | {"zero": np.array(_PADDING)}, *map(operand, inputs))
        for at, own in zip(op.outputs, moved if type(moved) is list else [moved], strict=True):
            self.changed[at] = first._replace(channels=own)
        return replace(op, inputs=inputs)

    def _binary(self, op: Operator) -> Operator | None:
        (a, b), y = op.inputs, op.outputs[0]
        if op.kind in ("ADD", "MUL") and a not in self.changed:
            a, b = b, a
        if op.kind == "DIV" and np.array_equal(np.ravel(np.asarray(self.tensors[a].data)), [1]):
            own = self.changed[b := self._unshifted(b)]
            self.changed[y] = own._replace(gains=1 / own.gains)
            return replace(op, inputs=(a, b))
        if a not in self.changed or op.kind == "DIV":
            return None
        if (constant := self.tensors[b].data) is not None:
            return None if op.kind == "SQUARED_DIFFERENCE" else self._folded(op, a, constant)
        if b not in self.changed:
            return None
        if op.kind == "MUL":
            a, b = self._unshifted(a), self._unshifted(b)
        one, other = self.changed[a], self.changed[b]
        channels = np.broadcast_to(one.channels, self.shape(y))
        if (channels != other.channels).any():
            return None
        if op.kind == "MUL":
            self.changed[y] = _Changed(channels, one.gains * other.gains, one.shifts)
            return replace(op, inputs=(a, b))
        shifts = one.shifts + other.shifts if op.kind == "ADD" else one.shifts - other.shifts
        squared = op.kind == "SQUARED_DIFFERENCE"
        if not np.allclose(one.gains, other.gains, atol=0) or (squared and shifts.any()):
            return None
        self.changed[y] = _Changed(channels, one.gains**2 if squared else one.gains, shifts)
        return op

    def _folded(self, op: Operator, x: int, constant: np.ndarray) -> Operator | None:
        """A constant for each channel needs no operator: x stands for the result."""
        own, y = self.changed[x], op.outputs[0]
        if self.shape(x) != self.shape(y) or own.channels.min() < 0:
            return None
        values = np.full(len(own.gains), float(op.kind == "MUL"))
        every = np.broadcast_to(constant, self.shape(y))
        values[own.channels] = every
        if (values[own.channels] != every).any() or (op.kind == "MUL" and values.min() <= 0):
            return None
        if op.kind == "MUL" and x not in self.direct:
            self.changed[y] = own._replace(shifts=own.shifts * values)
            return op
        if op.kind == "MUL":
            self.changed[y] = own._replace(gains=own.gains / values)
        else:
            self.changed[y] = own._replace(
                shifts=own.shifts + own.gains * (values if op.kind == "SUB" else -values)
            )
        return Operator("RESHAPE", (x, self.integers(self.shape(y))), (y,))

    def _absorbed(self, op: Operator) -> Operator | None:
        x, weights = op.inputs[0], self.tensors[op.inputs[1]].data
        if weights is None:
            return None
        x = self._unshifted(x) if op.options.get("Padding") == SAME else x
        own, depthwise = self.changed[x], op.kind.startswith("DEPTH")
        depth = weights.shape[1] if op.kind == "FULLY_CONNECTED" else self.shape(x)[-1]
        if (channels := _single(own.channels.reshape(-1, depth), (0,))) is None:
            return None
        if depthwise:
            channels = channels[0].repeat(weights.shape[3] // depth)
        else:  # each group of outputs has inputs of its own
            groups = channels.reshape(-1, *[1] * (weights.ndim - 2), weights.shape[-1])
            channels = groups.repeat(len(weights) // len(groups), axis=0)
        weights = weights / own.gains[channels]
        added = np.moveaxis(weights * own.shifts[channels], 3 if depthwise else 0, 0)
        sums = added.reshape(len(added), -1).sum(axis=1)
        bias = self.tensors[op.inputs[2]].data if min(op.inputs[2:], default=-1) >= 0 else 0
        return replace(op, inputs=(x, self.constant(weights), self.constant(bias - sums)))


def _single(channels: np.ndarray, axes: tuple[int, ...]) -> np.ndarray | None:
    """The one channel that lies along `axes`, if that is all there is beside padding."""
    found = np.where(channels == _PADDING, -3, channels).max(axis=axes, keepdims=True)
    found = np.where(found == -3, _PADDING, found)
    return found if ((channels == found) | (channels == _PADDING)).all() else None
