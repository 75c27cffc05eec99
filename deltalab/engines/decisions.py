"""What every engine returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Decisions:
    """One int8 row for each decision."""

    outputs: np.ndarray
    # The tensor before a final softmax, flattened. Compiled engines give only its last column.
    logits: np.ndarray | None = None
