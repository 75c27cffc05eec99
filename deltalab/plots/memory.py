"""Figures of RAM: bytes per layer, the cycles-against-RAM front, and what fits at each stride."""

import functools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from matplotlib.patches import Patch

from deltalab.answer.answer import Answer
from deltalab.cores import M4, Target
from deltalab.measurement.cache import cached
from deltalab.measurement.jobs import in_parallel
from deltalab.measurement.measure import Measurement, measure_plan
from deltalab.model.graph import Model
from deltalab.plan.cost import estimate_cycles
from deltalab.plan.plan import Plan, Variant
from deltalab.plan.search import make_plan, plan_front
from deltalab.plots import style
from deltalab.plots.style import Backdrop, Picture, logarithmic, titled

KB = 1024
_LAYER_COLOURS = "#332288", "#88CCEE", "#117733", "#DDCC77", "#882255"  # from Paul Tol's muted set
_FITS = {"full speed": style.BLUE, "up to 3× slower": style.SKY, "slower still": style.YELLOW}
Front = list[tuple[int, float]]  # RAM in bytes, and estimated cycles


class Bar(NamedTuple):
    held: Counter[str]  # bytes by layer
    total: int


@functools.lru_cache(maxsize=512)
def front(model: Model, stride: int, target: Target) -> Front:
    def compute() -> Front:
        plans = plan_front(model, stride, target)
        return [(plan.ram_bytes, estimate_cycles(plan)) for plan in plans]

    return [(ram, cycles) for ram, cycles in cached(model, ("front", stride, target), compute)]


@functools.lru_cache(maxsize=64)
def _fronts(model: Model, target: Target) -> dict[int, Front]:
    strides = [2**n for n in range(8) if 2**n <= model.window]
    return dict(zip(strides, in_parallel(lambda h: front(model, h, target), strides), strict=True))


@functools.lru_cache(maxsize=256)
def _planned(model: Model, stride: int, budget: int, target: Target) -> tuple[Plan, Measurement]:
    plan = make_plan(model, stride, budget, target=target)
    return plan, measure_plan(plan, target)


def within(
    model: Model, stride: int, budget: int, target: Target
) -> tuple[Plan, Measurement] | None:
    """The plan that a budget gets, and its emulated figures."""
    fitting = [ram for ram, _ in front(model, stride, target) if ram <= budget]
    return _planned(model, stride, max(fitting), target) if fitting else None


def ram(model: Model, stride: int = 1, budget: int = 20 * KB, target: Target = M4) -> Picture:
    """All three views, for the bytes of `budget` that the application leaves."""
    fitting = max((size for size, _ in front(model, stride, target) if size <= budget), default=0)
    reach = 32 * KB * 2 ** (budget // (32 * KB + 1)).bit_length()
    backdrop = _ram(model, stride, fitting, target, reach)
    marks = [
        axes.axvline(max(budget, 1) / KB, ymax=top, color=style.RED, linewidth=2)
        for axes, top in zip(backdrop.axes, (1, 0.8, 0.87), strict=True)
    ]
    bars = backdrop.axes[0]
    label = {"color": style.RED, "ha": "right", "transform": bars.transAxes}
    marks.append(bars.text(1, 1.06, f"budget: {budget:,} B", **label))
    return backdrop.picture(f"RAM of {model.name} at stride {stride}", marks)


@functools.lru_cache(maxsize=32)
def _ram(model: Model, stride: int, budget: int, target: Target, reach: int) -> Backdrop:
    """All but the budget's line, which may lie anywhere up to `reach`."""
    options = front(model, stride, target)
    fastest = _planned(model, stride, options[-1][0], target)
    chosen = within(model, stride, budget, target)
    figure, (bars,) = style.canvas(5.6, left=1.3, top=0.7, bottom=0.68)
    left, right = figure.subplots(
        1, 2, gridspec_kw={"left": 0.09, "right": 0.98, "top": 0.5, "bottom": 0.1, "wspace": 0.22}
    )
    plans = {"no budget": fastest[0], "within budget": chosen and chosen[0]}
    _draw_bars(bars, {row: _bar(plan) if plan else None for row, plan in plans.items()}, reach)
    bars.set_xlabel("RAM (KB), with the planner's bound on the stack")
    titled(bars, f"{model.name} at stride {stride}")
    rams = [ram for each in (options, *_fronts(model, target).values()) for ram, _ in each]
    limits = min(*rams, KB) / KB / 1.2, 1.3 * max(*rams, reach) / KB
    ticks = [size for size in 2.0 ** np.arange(-2, 20) if limits[0] <= size <= limits[1]]
    for axes in (left, right):
        logarithmic(axes, "x", ticks[:: len(ticks) // 8 + 1])
        axes.spines[["top", "right"]].set_visible(False)
        axes.set(xlim=limits, xlabel="RAM budget (KB)")
    _draw_front(left, options, fastest[1], chosen, limits[1])
    _draw_map(right, _fronts(model, target), limits[1])
    return Backdrop(figure)


def of_answer(answer: Answer) -> Picture:
    """The download's RAM, beside that of the per-window run and what the part has free."""
    verdict, other = answer.report.verdict, answer.per_window
    used = verdict.measurement.ram_bytes
    rows: dict[str, Bar | None] = {"the download": Bar(answer.report.plan.bytes_by_layer, used)}
    if other:
        rows["per window"] = Bar(Counter(), other.measurement.ram_bytes)
    figure, (axes,) = style.canvas(2.3, left=1.3, top=0.7)
    free = max(0, verdict.free_ram + used)
    _draw_bars(axes, rows, min(free, 3 * used))
    axes.axvline(free / KB, color=style.RED, linewidth=2)
    axes.set_xlabel("RAM (KB)")
    titled(axes, f"The {verdict.device.name} has {free:,} B free")
    return style.picture(figure, "the download's RAM")


def _bar(plan: Plan) -> Bar:
    return Bar(plan.bytes_by_layer, plan.ram_bytes)


def _draw_bars(axes: Any, bars: dict[str, Bar | None], reach: int) -> None:
    drawn = [bar for bar in bars.values() if bar]
    largest = sum((bar.held for bar in drawn), Counter[str]()).most_common(len(_LAYER_COLOURS))
    colours = dict(zip((name for name, _ in largest), _LAYER_COLOURS, strict=False))
    colours |= {"other layers": style.GREY, "scratch and stack": style.PALE}
    for row, bar in enumerate(bars.values()):
        if bar is None:
            axes.text(0, row, " nothing fits", va="center")
            continue
        sizes = [bar.held[layer] for layer, _ in largest]
        sizes += [bar.held.total() - sum(sizes), bar.total - bar.held.total()]
        spans = np.stack([np.cumsum(sizes) - sizes, sizes], axis=1) / KB
        axes.broken_barh(spans, (row - 0.35, 0.7), color=list(colours.values()))
    labels = [f"{name}\n{bar.total:,} B" if bar else name for name, bar in bars.items()]
    axes.set(yticks=range(len(bars)), yticklabels=labels, ylim=(len(bars) - 0.4, -0.6))
    axes.set_xlim(0, max(1.15 * max(bar.total for bar in drawn), 1.02 * reach) / KB)
    handles = [Patch(color=colour, label=name) for name, colour in colours.items()]
    axes.figure.legend(
        handles=handles, loc="upper center", ncols=8, frameon=False, fontsize=9,
        handlelength=1, columnspacing=1, handletextpad=0.4,
    )  # fmt: skip


def _draw_front(
    axes: Any,
    options: Front,
    fastest: Measurement,
    chosen: tuple[Plan, Measurement] | None,
    end: float,
) -> None:
    rams, cycles = np.array(options).T
    cycles *= fastest.cycles / cycles[-1]
    colour = style.COLOURS[Variant.TUNED_DELTA]
    axes.step(
        [*rams / KB, end], [*cycles, cycles[-1]], where="post", color=colour, label="estimated"
    )
    if chosen:
        point = chosen[0].ram_bytes / KB, chosen[1].cycles
        axes.plot(*point, "o", color=colour, markeredgecolor="black", label="chosen plan, emulated")
    limits = cycles.min() / 2, 2 * cycles.max() * (cycles.max() / cycles.min()) ** 0.25
    steps = [
        step * 10.0**n
        for n in range(1, 11)
        for step in ((1,) if limits[1] > 200 * limits[0] else (1, 2, 5))
    ]
    logarithmic(axes, "y", [y for y in steps if limits[0] <= y <= limits[1]])
    axes.set(ylabel="cycles per decision", ylim=limits)
    axes.legend(loc="upper right", edgecolor="none", framealpha=1, fontsize=9)
    titled(axes, f"The fastest plan for each budget, on the {fastest.core}")


def _draw_map(axes: Any, fronts: dict[int, Front], end: float) -> None:
    for row, options in enumerate(fronts.values()):
        rams, cycles = np.array(options).T
        kinds = np.digitize(cycles / cycles[-1], [1.05, 3])
        spans = np.stack([rams / KB, np.diff([*rams / KB, end])], axis=1)
        axes.broken_barh(spans, (row - 0.45, 0.9), color=np.array([*_FITS.values()])[kinds])
    axes.set(yticks=range(len(fronts)), yticklabels=list(fronts), ylim=(-0.5, len(fronts) + 0.7))
    axes.set_ylabel("stride (samples)")
    handles = [Patch(color=colour, label=name) for name, colour in _FITS.items()]
    axes.legend(
        handles=handles, loc="upper center", ncols=3, edgecolor="none", framealpha=1, fontsize=9,
        handlelength=1, columnspacing=1, handletextpad=0.4, borderaxespad=0,
    )  # fmt: skip
    titled(axes, "What fits (white: nothing does)")
