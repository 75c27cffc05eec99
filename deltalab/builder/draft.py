"""A .tflite graph under construction, with random weights that keep activations near 1."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from deltalab import limits
from deltalab.errors import whole_number
from deltalab.formats.flatfile import Graph, Operator, Tensor

Quantised = tuple[float, int]  # a scale and a zero point


class Draft:
    """Tensors are known by their numbers, and activations are [1, time, width, channels]."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.tensors: list[Tensor] = []
        self.operators: list[Operator] = []

    def shape(self, tensor: int) -> tuple[int, ...]:
        return self.tensors[tensor].shape

    def quantised(self, tensor: int) -> Quantised:
        return float(self.tensors[tensor].scale), self.tensors[tensor].zero_point

    def fresh(self, positive: bool = False) -> Quantised:
        """A range such as calibration would find."""
        span = self.random.uniform(3, 5)
        return (span / 255, -128) if positive else (span / 128, int(self.random.integers(-30, 30)))

    def tensor(
        self, shape: Sequence[int], quantised: tuple[Any, int], kind: str = "int8", **more: Any
    ) -> int:
        scales = np.atleast_1d(quantised[0]).astype(np.float32)
        zero_points = np.full(len(scales), quantised[1])
        self.tensors.append(Tensor(tuple(shape), kind, scales, zero_points, **more))
        return len(self.tensors) - 1

    def integers(self, values: Any) -> int:
        data = np.array(values, np.int32)
        return self.tensor(data.shape, ([], 0), "int32", data=data)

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

    def apply(
        self,
        kind: str,
        inputs: Sequence[int],
        shape: Sequence[int] | None = None,
        quantised: Quantised | None = None,
        table: str | None = None,
        **options: Any,
    ) -> int:
        """Add an operator. Its output is like its first input, unless told otherwise."""
        output = self.tensor(shape or self.shape(inputs[0]), quantised or self.quantised(inputs[0]))
        self.operators.append(Operator(kind, tuple(inputs), (output,), options, table))
        return output

    def reshape(self, tensor: int, *shape: int) -> int:
        return self.apply("RESHAPE", [tensor, self.integers(shape)], shape)

    def graph(self, output: int) -> Graph:
        return Graph(self.tensors, self.operators, (0,), (output,))
