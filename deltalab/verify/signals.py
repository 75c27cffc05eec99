"""A test signal that keeps a model's outputs moving, which noise alone does not."""

from collections.abc import Iterator

import numpy as np

from deltalab.model.graph import Model
from deltalab.plan.plan import Plan


def samples_needed(model: Model, stride: int) -> int:
    """For a check of parity: three windows' length, and eight decisions."""
    return max(3 * model.window, model.window + 7 * stride)


def gap_of(plan: Plan) -> int:
    """The samples between two windows, which a stream only counts. Test signals leave them out."""
    return max(0, plan.period - plan.model.window) if plan.period == plan.stride else 0


def varied_signal(model: Model, samples: int, seed: int = 0) -> np.ndarray:
    """Stretches of tones and noise at changing levels and offsets, some reaching the rails."""
    random = np.random.default_rng(seed)
    frame = model.frame_size
    length = max(2, model.window // 2)
    stretches = []
    for number in range(-(-samples // length)):
        level = 200 if number % 5 == 3 else 90 * random.random() ** 2 + 4
        centre = random.choice([0, model.input.zero_point]) + random.normal(0, 25, frame)
        angles = np.arange(length)[:, None] * random.random(frame) ** 3 + 7 * random.random(frame)
        noise = random.normal(0, random.random(), (length, frame))
        stretches.append(np.clip(centre + level * (np.sin(angles) + noise), -128, 127))
    return np.concatenate(stretches)[:samples].astype(np.int8)


def trial_signals(model: Model, samples: int) -> Iterator[np.ndarray]:
    """The usual one, and then others for a model that it saturates or leaves at rest."""
    zero = model.input.zero_point
    for seed, gain in enumerate((1, 1 / 4, 1 / 16, 1 / 64, 1, 4)):
        scaled = zero + gain * (varied_signal(model, samples, seed) - float(zero))
        yield np.clip(scaled.round(), -128, 127).astype(np.int8)
