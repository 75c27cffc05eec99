"""Gives a tensor's channels ranges of their own, and undoes that in the layers that read it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import SAME, Graph, Operator
from deltalab.lower.ends import Ranges
from deltalab.lower.moves import MOVES
from deltalab.rewrite import litert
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
        gains = (1 / np.where(reach > 0, reach, 1)).astype(np.float32)
        offsets = (-centres * gains).astype(np.float32)
        return _Carrier(graph, graph.inputs[0], gains, offsets), (gains, offsets)

    carrier, ranges = about((low + high) / 2)
    if carrier.unwanted is not None:  # padding, say, needs the model's own zero
        carrier, ranges = about((low + high) / 2 + carrier.unwanted[:_OTHER] / ranges[0])
    return carrier.result, ranges


def equalised(graph: Graph, windows: np.ndarray) -> Graph:
    """Each layer's channels get one size, where that needs nothing but other weights."""
    layers = [at for at, op in enumerate(graph.operators) if op.kind in _DENSE][:64]
    ends = [graph.operators[at].outputs[0] for at in layers]
    for y, values in litert.values_of(graph, ends, windows).items() if ends else ():
        op = next(op for op in graph.operators if op.outputs == (y,))
        sizes = np.abs(values).reshape(-1, values.shape[-1]).max(axis=0)
        if (
            not sizes.any()
            or op.options.get(FUSED, 0) > 1
            or any(graph.tensors[at].data is None for at in op.inputs[1:] if at >= 0)
        ):
            continue
        gains = sizes.max() / np.maximum(sizes, sizes.max() / 8)
        carrier = _Carrier(graph, y, gains, 0 * gains)
        if not carrier.restored:
            graph = carrier.result
    return graph


class _Carrier(Editor):
    """Carries a change of each channel through the graph, as far as weights that can undo it."""

    def __init__(self, graph: Graph, start: int, gains: np.ndarray, shifts: np.ndarray) -> None:
        super().__init__(graph)
        channels = np.broadcast_to(np.arange(len(gains)), self.shape(start))
        self.changed = {
            start: _Changed(channels, np.append(gains, [1, 1]), np.append(shifts, [0, 0]))
        }
        self.unwanted: np.ndarray | None = None  # the first shifts that had to be taken off
        self.direct = {start}  # the tensors that hold the very values of `start`
        self.restored = False  # whether an operator had to be added to undo the gains
        for op in graph.operators:
            if op.outputs == (start,):
                op = self._with_weights(
                    op,
                    gains
                    if op.kind.startswith("DEPTH")
                    else gains.reshape(-1, *[1] * (len(self.shape(op.inputs[1])) - 1)),
                    gains,
                )
            elif any(at in self.changed for at in op.inputs):
                op = self._carried(op) or replace(op, inputs=tuple(map(self._restored, op.inputs)))
            if op.kind in MOVES and self.direct.intersection(op.inputs):
                self.direct.update(op.outputs)
            self.operators.append(op)
        outputs = tuple(map(self._restored, graph.outputs))
        self.result = replace(
            graph, tensors=self.tensors, operators=self.operators, outputs=outputs
        )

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
        self.restored = True
        return self._by_channel("MUL", x, 1 / own.gains)

    def _with_weights(
        self,
        op: Operator,
        factors: np.ndarray,
        bias_factors: np.ndarray | float = 1,
        more: np.ndarray | float = 0,
    ) -> Operator:
        weights, bias = (self.tensors[at].data if at >= 0 else None for at in (*op.inputs, -1)[1:3])
        bias = np.zeros(self.shape(op.outputs[0])[-1]) if bias is None else bias
        new = self.constant(weights * factors), self.constant(bias * bias_factors + more)
        return replace(op, inputs=(op.inputs[0], *new))

    def _carried(self, op: Operator) -> Operator | None:
        """The operator on changed tensors, or None if it needs the old values."""
        if op.kind in _DENSE:
            return self._absorbed(op)
        if op.options.get(FUSED):
            return None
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
        axes = (
            (1, 2)
            if op.kind.endswith("2D")
            else tuple(np.ravel(np.asarray(self.tensors[op.inputs[1]].data)).tolist())
        )
        if (channels := _single(own.channels, axes)) is None:
            return None
        shape = self.shape(y)
        self.changed[y] = own._replace(
            channels=np.broadcast_to(channels, shape)
            if op.kind.endswith("2D")
            else channels.reshape(shape)
        )
        return replace(op, inputs=(x, *op.inputs[1:]))

    def _moved(self, op: Operator) -> Operator | None:
        if op.kind in ("PADV2", "SELECT_V2"):
            return None
        inputs = tuple(map(self._unshifted, op.inputs)) if op.kind == "PAD" else op.inputs
        first, *others = (self.changed[at] for at in inputs if at in self.changed)
        if not all(np.array_equal(first[1:], each[1:]) for each in others):
            return None
        operands = [
            self.changed[at].channels
            if at in self.changed
            else np.full(self.shape(at), _OTHER)
            if self.tensors[at].type == "float32"
            else self.tensors[at].data
            for at in inputs
        ]
        moved = MOVES[op.kind](op.options | {"zero": np.array(_PADDING)}, *operands)
        for at, channels in zip(
            op.outputs, moved if isinstance(moved, list) else [moved], strict=True
        ):
            self.changed[at] = first._replace(channels=channels)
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
            return self._folded(op, a, constant)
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
        if (
            self.shape(x) != self.shape(y)
            or op.kind == "SQUARED_DIFFERENCE"
            or own.channels.min() < 0
        ):
            return None
        values, every = (
            np.full(len(own.gains), float(op.kind == "MUL")),
            np.broadcast_to(constant, self.shape(y)),
        )
        values[own.channels] = every
        if (values[own.channels] != every).any() or (op.kind == "MUL" and values.min() <= 0):
            return None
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
        factors = 1 / own.gains[channels]
        added = weights * factors * own.shifts[channels]
        sums = (
            added.sum(axis=(0, 1, 2)) if depthwise else added.reshape(len(weights), -1).sum(axis=1)
        )
        return self._with_weights(replace(op, inputs=(x, *op.inputs[1:])), factors, more=-sums)


def _single(channels: np.ndarray, axes: tuple[int, ...]) -> np.ndarray | None:
    """The one channel that lies along `axes`, if that is all there is beside padding."""
    found = np.where(channels == _PADDING, -3, channels).max(axis=axes, keepdims=True)
    found = np.where(found == -3, _PADDING, found)
    return found if ((channels == found) | (channels == _PADDING)).all() else None
