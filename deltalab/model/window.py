"""The reference: every column of every layer, for each window on its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from deltalab.errors import Refused
from deltalab.model.graph import Layer, Model, Read
from deltalab.model.ops import LEFT_OUT

CHUNK_WORK = 2 * 10**7  # bounds the memory of the taps


def gather_taps(read: Read, source: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """What `columns` read from [windows, columns, features], with the padding filled in."""
    places = read.taps(columns if read.stride else columns[:1])
    inside = (places >= 0) & (places < source.shape[1])
    fill = np.int16(LEFT_OUT if read.fill is None else read.fill)
    return np.where(inside[..., None], source[:, np.where(inside, places, 0)], fill)


def run_layer(layer: Layer, earlier: list[np.ndarray], rows: slice = slice(None)) -> np.ndarray:
    """One layer's int8 [windows, columns, features], from the tensors of the layers before it."""
    columns = np.arange(layer.columns)
    taps = [gather_taps(read, earlier[read.source][rows], columns) for read in layer.reads]
    values = layer.op.apply(taps, columns).astype(np.int8)
    return np.broadcast_to(values, (len(earlier[0][rows]), layer.columns, layer.features))


def run_layers(model: Model, windows: np.ndarray) -> list[np.ndarray]:
    """Every layer's tensor for int8 [windows, samples, frame size]."""
    tensors = [windows]
    for layer in model.layers[1:]:
        macs = 0 if layer.op.recurrent_state else layer.op.macs  # it holds one step at a time
        taps = sum(read.kernel * model.layers[read.source].features for read in layer.reads)
        step = max(1, CHUNK_WORK // (layer.columns * (macs + taps + 20 * layer.features)))
        starts = range(0, len(windows) or 1, step)
        parts = [run_layer(layer, tensors, slice(start, start + step)) for start in starts]
        tensors.append(np.concatenate(parts))
    return tensors


def work_of(model: Model) -> int:
    """A rough size of one window's work, in MACs, that also counts layers without any."""
    return model.macs + 20 * sum(layer.columns * layer.features for layer in model.layers)


def windows_of(signal: np.ndarray, window: int, stride: int) -> np.ndarray:
    """A view of [samples, frame size] as [decisions, window, frame size]."""
    return np.lib.stride_tricks.sliding_window_view(signal, window, axis=0)[::stride].swapaxes(1, 2)


class Gapped(np.ndarray):
    """A signal with gaps. Its copies and slices remember them."""

    stretch: np.ndarray | None  # each sample's number of gaps before it

    def __array_finalize__(self, source: Any) -> None:
        alike = np.shape(source)[:1] == self.shape[:1]
        self.stretch = getattr(source, "stretch", None) if alike else None

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        rows = key[0] if isinstance(key, tuple) and key else key
        if self.stretch is not None and np.ndim(part) == 2 and isinstance(rows, slice | np.ndarray):
            part.stretch = self.stretch[rows]
        return part


def with_gaps(signal: np.ndarray, starts: Sequence[int]) -> np.ndarray:
    """The signal, with a gap before each of the samples `starts`."""
    if not starts:
        return signal
    gapped = signal.view(Gapped)
    lengths = np.diff([0, *starts, len(signal)])
    gapped.stretch = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
    return gapped


def stretches_of(signal: np.ndarray, window: int) -> list[slice]:
    """The parts between a signal's gaps that hold a window."""
    stretch = getattr(signal, "stretch", None)
    starts = [] if stretch is None else (np.flatnonzero(np.diff(stretch)) + 1).tolist()
    parts = list(pairwise([0, *starts, len(signal)]))
    if (longest := max(stop - start for start, stop in parts)) < window:
        between = " at most between its gaps" if starts else ""
        raise Refused(
            f"The recording has {longest} samples{between}, and one window needs {window}: use a "
            "longer recording."
        )
    return [slice(start, stop) for start, stop in parts if stop - start >= window]


@dataclass(frozen=True, eq=False)
class Decisions:
    """One int8 row for each decision."""

    outputs: np.ndarray
    # The tensor before a final softmax, flattened. Compiled engines give only its last column.
    logits: np.ndarray | None = None


def ends_of(model: Model, tensors: list[np.ndarray]) -> Decisions:
    ends = [tensors[index] for index in (-1, model.logits) if index is not None]
    return Decisions(*(tensor.reshape(len(tensor), -1) for tensor in ends))
