"""Cycles against stride: each point is emulated."""

import bisect
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from deltalab.measurement.jobs import in_parallel
from deltalab.measurement.measure import Measurement, measure
from deltalab.model.graph import Model
from deltalab.plan.plan import Variant
from deltalab.plan.search import MAX_STRIDE


def sweep(
    model: Model,
    strides: Iterable[int],
    variant: str = Variant.TUNED_DELTA,
    core: str = "M4",
    compiler: str = "clang",
) -> list[Measurement]:
    """Emulate each stride, with a progress bar."""
    return in_parallel(lambda h: measure(model, h, None, variant, core, compiler), list(strides))


@dataclass(frozen=True)
class Curve:
    """One variant's figures, by stride."""

    points: dict[int, Measurement]

    def line(self, strides: np.ndarray) -> np.ndarray:
        """Cycles on the straight lines that join the points: to draw, and never to print."""
        return np.interp(strides, list(self.points), [m.cycles for m in self.points.values()])


def stride_curves(model: Model, core: str = "M4") -> dict[Variant, Curve]:
    """Per-window variants are level, plain delta is a straight line, and tuned delta bends."""
    window, twice = model.window, min(2 * model.window, MAX_STRIDE)
    bends = {min(h, window) for h in (3, *(2**n for n in range(17)))}  # pools dislike 3
    further = {Variant.PLAIN_DELTA: {twice}, Variant.TUNED_DELTA: {twice, *bends}}
    jobs = [(v, h) for v in Variant for h in sorted({1, window, *further.get(v, ())})]
    found = in_parallel(lambda job: measure(model, job[1], None, job[0], core), jobs)
    curves = {variant: Curve({}) for variant in Variant}
    for (variant, stride), point in zip(jobs, found, strict=True):
        curves[variant].points[stride] = point
    return curves


def break_even(model: Model, baseline: Callable[[int], float], core: str = "M4") -> int | None:
    """The first stride, up to the window, at which plain delta takes more cycles than a baseline.

    It loses ground with each stride, so a bisection finds that.
    """

    def loses(stride: int) -> bool:
        return measure(model, stride, None, Variant.PLAIN_DELTA, core).cycles > baseline(stride)

    first = 1 + bisect.bisect(range(1, model.window + 1), False, key=loses)
    return first if first <= model.window else None
