"""A .tflite graph under construction, with random weights that keep activations near 1."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from deltalab import limits
from deltalab.errors import whole_number
from deltalab.formats.editor import Editor, Quantised
from deltalab.formats.flatfile import Graph


class Draft(Editor):
    """Activations are [1, time, width, channels]."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.random = np.random.default_rng(seed)

    def fresh(self, positive: bool = False) -> Quantised:
        """A range such as calibration would find."""
        span = self.random.uniform(3, 5)
        return (span / 255, -128) if positive else (span / 128, int(self.random.integers(-30, 30)))

    def bytes(self, shape: Sequence[int], quantised: tuple[Any, int], **more: Any) -> int:
        data = self.random.integers(-127, 128, shape).astype(np.int8)
        return self.tensor(shape, quantised, data=data, **more)

    def weights(
        self, source: int, shape: Sequence[int], axis: int = 0, per_channel: bool = True
    ) -> list[int]:
        """Weights whose outputs lie along `axis`, and their bias."""
        outputs = whole_number("number of channels", shape[axis], limits.ELEMENTS)
        limits.check_shape(shape)
        spread = self.random.uniform(1, 1.8, outputs if per_channel else 1)
        scales = spread / (73 * math.sqrt(math.prod(shape) / outputs))  # the bytes' own is 73
        products = scales.astype(np.float32) * self.tensors[source].scale
        bias = (self.random.normal(0, 0.2, outputs) / products).astype(np.int32)
        return [
            self.bytes(shape, (scales, 0), channel_axis=axis),
            self.tensor([outputs], (products, 0), "int32", data=bias),
        ]

    def recast(self, tensor: int, *shape: int) -> int:
        """A RESHAPE, even one that changes nothing."""
        return self.apply("RESHAPE", [tensor, self.integers(shape)], shape)

    def graph(self, output: int) -> Graph:
        return self.edited(inputs=(0,), outputs=(output,))
