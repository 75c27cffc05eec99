"""Cycles against stride: emulated on a grid, and predicted between its points."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from deltalab.model.graph import Model
from deltalab.plan.cost import estimate_by_layer
from deltalab.plan.search import MAX_STRIDE, make_plan
from deltalab.study.cache import cached
from deltalab.study.jobs import in_parallel
from deltalab.study.measure import Measurement, measure


def sweep(
    model: Model,
    strides: Iterable[int],
    variant: str = "tuned delta",
    core: str = "M4",
    compiler: str = "clang",
) -> list[Measurement]:
    """Emulate each stride, with a progress bar."""
    return in_parallel(
        lambda stride: measure(model, stride, None, variant, core, compiler),
        list(strides),
    )


@dataclass(frozen=True)
class Curve:
    """One variant's figures for strides from 1 to twice the window."""

    points: dict[int, Measurement]
    emulated: tuple[int, ...]  # the other strides are predicted

    @property
    def strides(self) -> np.ndarray:
        return np.array(list(self.points))

    @property
    def cycles(self) -> np.ndarray:
        return np.array([point.cycles for point in self.points.values()])


def _longest(window: int) -> int:
    return min(2 * window, MAX_STRIDE)


def stride_grid(window: int) -> list[int]:
    """The powers of two, 3 for a stride that pools dislike, the window and twice that."""
    return sorted({min(h, window) for h in (3, *(2**n for n in range(17)))} | {_longest(window)})


def stride_curve(
    model: Model,
    variant: str = "tuned delta",
    core: str = "M4",
    between: bool = True,
) -> Curve:
    """With `between`, up to 128 strides off the grid are predicted from their plans."""
    window, tuned = model.window, variant == "tuned delta"
    grid = (
        stride_grid(window) if tuned else sorted({1, window, _longest(window)})
    )  # the others are straight lines
    points = dict(zip(grid, sweep(model, grid, variant, core), strict=True))
    others = np.geomspace(1, window, 128).round() if window > 128 else range(1, window + 1)
    strides = sorted({*stride_grid(window), *map(int, others if between else [])})
    if not tuned:
        return Curve({stride: _blend(points, stride) for stride in strides}, tuple(grid))

    def outline(stride: int) -> dict:
        plan = make_plan(model, stride)
        layers = estimate_by_layer(plan, pairs=core == "M4")
        return {"layers": layers, "macs": plan.macs_per_decision, "state": plan.state_bytes}

    outlines = in_parallel(
        lambda h: cached(model, ("outline", h, core == "M4"), lambda: outline(h)), strides
    )
    known = dict(zip(strides, outlines, strict=True))
    return Curve({h: points.get(h) or _predict(points, known, h) for h in strides}, tuple(grid))


def _blend(points: dict[int, Measurement], stride: int) -> Measurement:
    """Counts in a straight line between the emulated strides."""
    counts = {
        field: float(np.interp(stride, list(points), [getattr(p, field) for p in points.values()]))
        for field in ("cycles", "instructions", "stalls", "flash_reads")
    }
    nearest = points[min(points, key=lambda known: abs(known - stride))]
    return points.get(stride) or replace(nearest, stride=stride, **counts)  # type: ignore[arg-type]


def _predict(points: dict[int, Measurement], outlines: dict[int, dict], stride: int) -> Measurement:
    """Each layer's estimate, corrected by how it compared with emulation at strides nearby."""
    by_layer, own = {}, outlines[stride]
    for layer, estimate in own["layers"].items():
        known = [h for h in points if outlines[h]["layers"].get(layer)]
        ratios = [points[h].by_layer.get(layer, 0) / outlines[h]["layers"][layer] for h in known]
        by_layer[layer] = estimate * float(np.interp(stride, known, ratios) if known else 1)
    blend, cycles = _blend(points, stride), sum(by_layer.values())
    factor = cycles / blend.cycles
    return replace(
        blend,
        macs=own["macs"],
        cycles=cycles,
        instructions=blend.instructions * factor,
        stalls=blend.stalls * factor,
        flash_reads=blend.flash_reads * factor,
        static_ram_bytes=own["state"],
        by_layer=by_layer,
    )


def break_even(curve: Curve, baseline: np.ndarray) -> int | None:
    """The first stride at which a variant takes more cycles than a baseline at the same strides."""
    every = np.arange(1, curve.strides[-1] + 1)
    return next(map(int, every[np.interp(every, curve.strides, curve.cycles - baseline) > 0]), None)
