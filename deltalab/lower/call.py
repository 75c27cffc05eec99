"""One operator of the file, as the functions that lower it see it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from deltalab.formats.flatfile import Tensor
from deltalab.lower import arithmetic
from deltalab.lower.views import Network
from deltalab.model.fixedpoint import Requantiser, Scale
from deltalab.model.ops import Conv


@dataclass(frozen=True)
class Call:
    """One operator, with what is known of its operands."""

    network: Network
    kind: str
    options: dict[str, Any]
    tensors: list[Tensor]
    views: list[np.ndarray]
    target: Tensor
    block: list[int]  # of the latest SPACE_TO_BATCH_ND

    def clamp(self) -> Requantiser:
        return arithmetic.requantiser(Scale.of(1), self.target, self.options)

    def conv(self, weights: np.ndarray) -> Conv:
        has_bias = len(self.tensors) > 2 and self.tensors[2].type != "none"
        bias = np.zeros(len(weights), np.int64)
        if has_bias:
            bias += arithmetic.constant_data(self.tensors[2], "int32").reshape(len(weights))
        source, real = self.tensors[0], float(self.target.scale)
        scale, bias = arithmetic.weighted_scale(weights, bias, source, self.tensors[1], real)
        output = arithmetic.requantiser(scale, self.target, self.options)
        return Conv(weights, bias, source.zero_point, output)
