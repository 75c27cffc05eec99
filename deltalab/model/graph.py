"""A model as layers of [columns, features] bytes, all read by one rule."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from deltalab.errors import Refused, Setting
from deltalab.model.ends import Metadata, Output, Quantisation
from deltalab.model.ops import Op, Softmax


@dataclass(frozen=True)
class Read:
    """Column i of a layer reads columns i * stride - pad + j * dilation of `source`.

    A negative pad crops. Stride 0 gives every column the same taps. A tap outside the
    source is padding: a column of `fill`, or, where that is None, left out of a pool.
    """

    source: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0
    fill: int | None = None

    @property
    def reach(self) -> int:
        """Columns from the first tap to the last."""
        return (self.kernel - 1) * self.dilation

    def taps(self, columns: np.ndarray) -> np.ndarray:
        """The source columns that `columns` read, as [columns, kernel]."""
        return (columns * self.stride - self.pad)[:, None] + np.arange(self.kernel) * self.dilation


@dataclass(frozen=True, eq=False)
class Layer:
    """One operation and its output. The name is deltalab's own and a C identifier: conv_2."""

    name: str
    op: Op
    reads: tuple[Read, ...]
    columns: int
    features: int


@dataclass(frozen=True, eq=False)
class Origin:
    """The .tflite file behind a model, and how a window and the logits map to its tensors."""

    content: bytes = field(repr=False)
    input_shape: tuple[int, ...]  # the input, or its reshaped form, that has a time axis
    time_axis: int
    logits_tensor: int | None = None
    tflm_obstacle: str | None = None  # why tflite-micro cannot judge this file
    framed: bool = False  # the user gave the size of a frame
    quirks: tuple[str, ...] = ()  # the notes on where runtimes disagree, which few can act on
    turned: bool = False  # time is not on the usual axis, since that shares nothing


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Layers in order of execution. The first is the input; the last, flattened, the output."""

    name: str
    layers: tuple[Layer, ...]
    input: Quantisation
    output: Quantisation  # of the first of `outputs`
    origin: Origin
    notes: tuple[str, ...] = ()  # what the user should know about the file
    metadata: Metadata = field(default_factory=Metadata)
    outputs: tuple[Output, ...] = ()

    @property
    def deciding(self) -> Output:
        """The output that gives a decision's top class."""
        return self.output_with(len(self.metadata.classes))

    def top(self, outputs: np.ndarray) -> np.ndarray:
        """Each decision's class, as the exported C gives it."""
        return self.deciding.top(outputs)

    def output_with(self, classes: int) -> Output:
        """The first that has so many, or else the first of scores, or else of flags."""
        ranked = sorted(self.outputs, key=lambda x: ("scores", "flags", "values").index(x.kind))
        return next((output for output in ranked if output.classes == classes), ranked[0])

    @property
    def window(self) -> int:
        return self.layers[0].columns

    @property
    def frame_size(self) -> int:
        return self.layers[0].features

    @property
    def input_range(self) -> np.ndarray:
        """The least and the most that each channel can hold, as real [channels, 2]."""
        return np.sort(self.input.real(np.tile([[-128], [127]], self.frame_size)).T)

    @property
    def output_size(self) -> int:
        return self.layers[-1].columns * self.layers[-1].features

    @property
    def macs(self) -> int:
        """Multiply-accumulates for one whole window."""
        return sum(layer.columns * layer.op.macs for layer in self.layers)

    @property
    def carries_state(self) -> bool:
        return any(layer.op.carried for layer in self.layers)

    @property
    def logits(self) -> int | None:
        """The layer that a final softmax reads, column for column."""
        last = self.layers[-1]
        if not isinstance(last.op, Softmax):
            return None
        read = last.reads[0]
        whole = self.layers[read.source].columns == last.columns and read.pad == 0
        return read.source if whole else None

    @property
    def digest(self) -> str:
        """The SHA-256 of the .tflite file."""
        return hashlib.sha256(self.origin.content).hexdigest()

    def check_signal(self, signal: np.ndarray) -> None:
        if not isinstance(signal, np.ndarray) or signal.dtype != np.int8 or signal.ndim != 2:
            raise Refused("A signal is an int8 array of [samples, channels]: see read_recording.")
        if signal.shape[1] != self.frame_size:
            raise Refused(
                f"The recording has {signal.shape[1]} channels, and the model takes "
                f"{self.frame_size}: choose them with {Setting('columns')}."
            )
        if len(signal) < self.window:
            raise Refused(
                f"The recording has {len(signal)} samples, and one window needs {self.window}: "
                "use a longer recording."
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model's .tflite file."""
        Path(path).write_bytes(self.origin.content)

    def __repr__(self) -> str:
        return (
            f"{self.name}: {self.window} samples of {self.frame_size}, "
            f"{len(self.layers) - 1} layers, {self.macs:,} MACs per window"
        )
