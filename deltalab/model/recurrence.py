"""Recurrences: a start and a step. The input projection is a wide Conv before each."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from deltalab.model.fixedpoint import Requantiser, Scale
from deltalab.model.ops import Conv, Op

# 65536 * sigmoid(i / 24) as tflite-micro tabulates it. Parity needs these very numbers.
SIGMOID = np.array([
    32768, 33451, 34133, 34813, 35493, 36169, 36843, 37513, 38180, 38841, 39498, 40149, 40794,
    41432, 42064, 42688, 43304, 43912, 44511, 45102, 45683, 46255, 46817, 47369, 47911, 48443,
    48964, 49475, 49975, 50464, 50942, 51409, 51865, 52311, 52745, 53169, 53581, 53983, 54374,
    54755, 55125, 55485, 55834, 56174, 56503, 56823, 57133, 57433, 57724, 58007, 58280, 58544,
    58800, 59048, 59288, 59519, 59743, 59959, 60168, 60370, 60565, 60753, 60935, 61110, 61279,
    61441, 61599, 61750, 61896, 62036, 62172, 62302, 62428, 62549, 62666, 62778, 62886, 62990,
    63090, 63186, 63279, 63368, 63454, 63536, 63615, 63691, 63765, 63835, 63903, 63968, 64030,
    64090, 64148, 64204, 64257, 64308, 64357, 64405, 64450, 64494, 64536, 64576, 64614, 64652,
    64687, 64721, 64754, 64786, 64816, 64845, 64873, 64900, 64926, 64950, 64974, 64997, 65019,
    65039, 65060, 65079, 65097, 65115, 65132, 65149, 65164, 65179, 65194, 65208, 65221, 65234,
    65246, 65258, 65269, 65280, 65291, 65301, 65310, 65319, 65328, 65337, 65345, 65352, 65360,
    65367, 65374, 65381, 65387, 65393, 65399, 65404, 65410, 65415, 65420, 65425, 65429, 65433,
    65438, 65442, 65445, 65449, 65453, 65456, 65459, 65462, 65465, 65468, 65471, 65474, 65476,
    65479, 65481, 65483, 65485, 65488, 65489, 65491, 65493, 65495, 65497, 65498, 65500, 65501,
    65503, 65504, 65505, 65507, 65508, 65509, 65510, 65511, 65512, 65513, 65514, 65515, 65516,
    65517, 65517, 65518, 65519, 65520, 65520, 65521, 65522, 65522, 65523, 65523, 65524, 65524,
    65525, 65525, 65526, 65526, 65526, 65527, 65527, 65528, 65528, 65528, 65529, 65529, 65529,
    65529, 65530, 65530, 65530, 65530, 65531, 65531, 65531, 65531, 65531, 65532, 65532, 65532,
    65532, 65532, 65532, 65533, 65533, 65533, 65533, 65533, 65533, 65533, 65533, 65534, 65534,
    65534, 65534, 65534, 65534, 65534, 65534, 65534, 65534, 65535,
])  # fmt: skip


def _interpolate(x: np.ndarray, bits: int, limit: int) -> np.ndarray:
    entry = np.abs(x) >> bits
    fraction = np.abs(x) & ((1 << bits) - 1)
    below = np.minimum(entry, 254)
    value = (SIGMOID[below] << bits) + fraction * (SIGMOID[below + 1] - SIGMOID[below])
    return np.where(entry < 255, value, limit)


def sigmoid(x: np.ndarray, shift: int = 0) -> np.ndarray:
    """From 12 - shift fraction bits to 15."""
    value = _interpolate(3 * x << shift, 9, 0x7FFF << 10)
    return np.where(x >= 0, value + 512, 2**25 - value + 511) >> 10


def tanh(x: np.ndarray, shift: int = 0) -> np.ndarray:
    """From 12 - shift fraction bits to 15."""
    x = 3 * x << shift if shift >= 0 else (3 * x + (1 << (-shift - 1))) >> -shift
    value = _interpolate(x, 8, 0xFFFF << 8) - 2**23
    return np.where(x >= 0, value + 128, 127 - value) >> 8


def int16(x: np.ndarray) -> np.ndarray:
    return np.clip(x, -(2**15), 2**15 - 1)


def gated(gate: np.ndarray, x: np.ndarray) -> np.ndarray:
    """x times a gate with 15 fraction bits."""
    return _FRACTION(gate * x)


_FRACTION = Scale.of(2**-15)


class State(NamedTuple):
    """Each part is [windows, units]."""

    hidden: np.ndarray  # bytes, which are also the layer's column
    memory: np.ndarray  # int16: an LSTM's cell state, or a GRU's hidden state in full precision


@dataclass(frozen=True, eq=False)
class Recurrence(Op):
    """A column follows from that column of the projection, and from the state after the last."""

    recurrent: Conv  # wide: from the hidden state to the sums of every gate
    output: Requantiser  # to the hidden state's bytes
    initial: State
    shift: int  # sums have 12 - shift fraction bits
    backward: bool = field(default=False, kw_only=True)
    carried: bool = field(default=False, kw_only=True)
    recurrent_state = True

    @property
    def units(self) -> int:
        return self.recurrent.weights.shape[-1]

    @property
    def macs(self) -> int:
        return self.recurrent.macs

    def start(self, windows: int = 1) -> State:
        return State(*(np.tile(part.astype(np.int64), (windows, 1)) for part in self.initial))

    def step(self, sums: np.ndarray, state: State) -> State:
        """The next state, for the projection's int16 sums as [windows, gates * units]."""
        raise NotImplementedError

    def feedback(self, hidden: np.ndarray) -> np.ndarray:
        """What the hidden state adds to the sums."""
        conv = self.recurrent
        return conv.output(conv.products(hidden[:, None, None])[:, 0, 0] + conv.bias)

    def states(self, projection: np.ndarray, state: State) -> list[State]:
        """The state after each column of the projection's bytes, [windows, columns, features]."""
        sums = np.ascontiguousarray(projection, np.int8).view("<i2").astype(np.int64)
        order = slice(None, None, -1 if self.backward else 1)
        states = []
        for column in sums.swapaxes(0, 1)[order]:
            states.append(state := self.step(column, state))
        return states[order]

    def apply(self, taps: list[np.ndarray], columns: np.ndarray) -> np.ndarray:
        states = self.states(taps[0][:, :, 0], self.start(len(taps[0])))
        return np.stack([state.hidden for state in states], axis=1)


@dataclass(frozen=True, eq=False)
class Rnn(Recurrence):
    rectified: bool  # ReLU, or else tanh

    def step(self, sums: np.ndarray, state: State) -> State:
        sums = int16(sums + self.feedback(state.hidden))
        activated = np.maximum(sums, 0) if self.rectified else tanh(sums, self.shift)
        return State(self.output(activated), state.memory)


@dataclass(frozen=True, eq=False)
class Gru(Recurrence):
    """The gates are in the order update, reset, candidate."""

    reset_first: bool  # the reset gate acts before the matrix, and not after it as in PyTorch

    def step(self, sums: np.ndarray, state: State) -> State:
        gates = 2 * self.units
        feedback = self.feedback(state.hidden)
        opened = sigmoid(int16(sums + feedback)[:, :gates], self.shift)
        update, reset = np.split(opened, 2, axis=1)
        if self.reset_first:
            recalled = self.feedback(self.output(gated(reset, state.memory)))[:, gates:]
        else:
            recalled = gated(reset, feedback[:, gates:])
        candidate = tanh(int16(sums[:, gates:] + recalled), self.shift)
        memory = int16(gated(update, state.memory) + candidate - gated(update, candidate))
        return State(self.output(memory), memory)


@dataclass(frozen=True, eq=False)
class Lstm(Recurrence):
    """The gates are in the order input, forget, cell, output."""

    input_scale: Scale  # from a product of two gates to the cell state
    cell_shift: int  # the cell state has 12 - cell_shift fraction bits
    cell_clip: int | None

    def step(self, sums: np.ndarray, state: State) -> State:
        gates = np.split(int16(sums + self.feedback(state.hidden)), 4, axis=1)
        admit, forget, emit = (sigmoid(gates[gate], self.shift) for gate in (0, 1, 3))
        admitted = int16(self.input_scale(admit * tanh(gates[2], self.shift)))
        cell = int16(gated(forget, state.memory) + admitted)
        if self.cell_clip is not None:
            cell = np.clip(cell, -self.cell_clip, self.cell_clip)
        return State(self.output(tanh(cell, self.cell_shift) * emit), cell)
