"""Figures of cycles: by variant, against stride, and as battery life."""

import functools
from collections.abc import Mapping

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from deltalab.answer.answer import Answer
from deltalab.answer.page import Table, cell
from deltalab.cores import M4
from deltalab.cores.devices import DEFAULT_DEVICE, Device, device_named
from deltalab.measurement.cmsis import recorded_cmsis
from deltalab.measurement.jobs import in_parallel
from deltalab.measurement.measure import Measurement, measure
from deltalab.measurement.sweep import stride_curves
from deltalab.measurement.verdict import Verdict
from deltalab.model.graph import Model
from deltalab.plan.plan import Variant
from deltalab.plots import study_quoted as quoted
from deltalab.plots import style
from deltalab.plots.style import CMSIS, COLOURS, NAMES, Backdrop, Picture, canvas, logarithmic

_DELTAS = Variant.PLAIN_DELTA, Variant.TUNED_DELTA
_QUOTED: dict[str, int] = {Variant.PLAIN_WINDOW: quoted.FULL_RECOMPUTE, CMSIS: quoted.CMSIS_NN}


def variants(model: Model, stride: int = 1, core: str = "M4") -> dict[str, Measurement]:
    """The four variants and, where it is recorded, CMSIS-NN: from the slowest down."""
    found = in_parallel(lambda each: measure(model, stride, None, each, core), list(Variant))
    by_name: dict[str, Measurement] = dict(zip(Variant, found, strict=True))
    if cmsis := recorded_cmsis(model, core):
        by_name[CMSIS] = cmsis.measurement
    return {name: by_name[name] for name in COLOURS if name in by_name}


def cycles_table(found: Mapping[str, Measurement], mhz: float = 80) -> Table:
    others, rows = _QUOTED | {Variant.PLAIN_DELTA: quoted.DELTA_PER_SAMPLE}, []
    for name, m in found.items():
        own = m.cycles, m.cycles / mhz / 1000, m.cycles / m.macs, m.ram_bytes, m.flash_bytes
        other = (others[name], others[name] / mhz / 1000) if name in others else (None, None)
        kind = "recorded" if name == CMSIS else "emulated"
        rows.append((NAMES.get(name, name), kind, *own, *other))
    headers = "variant", "figure", "cycles", f"ms at {mhz:g} MHz", "per MAC", "RAM B", "flash B"
    return Table((*headers, f"cycles ({quoted.LABEL})", "ms (quoted)"), rows)


def cycles_bars(found: Mapping[str, Measurement], device: str | Device = DEFAULT_DEVICE) -> Picture:
    part = device_named(device)
    figure, (axes,) = canvas(3, left=1.5)
    names, cycles = [NAMES.get(name, name) for name in found], [m.cycles for m in found.values()]
    slower = [m.decision.on(part.flash()) for m in found.values()]
    axes.barh(names, slower, color=style.PALE, label=f"estimate for {part.name}")
    axes.barh(names, cycles, color=[COLOURS[name] for name in found])
    for row, (own, end) in enumerate(zip(cycles, slower, strict=True)):
        axes.text(1.08 * end, row, f"{own:,.0f}", va="center")
    logarithmic(axes, "x")
    axes.set(xlabel="cycles per decision", xlim=(min(cycles) / 4, 3 * max(slower)))
    axes.invert_yaxis()
    axes.legend(loc="lower right", frameon=False)
    style.titled(axes, "Emulated cycles (CMSIS-NN: recorded on the same meter)")
    return style.picture(figure, "cycles of each variant")


curves = functools.lru_cache(maxsize=32)(stride_curves)


def speedup(model: Model, stride: int | None = None, core: str = "M4") -> Picture:
    backdrop = _speedup(model, core)
    band = {"color": style.GREY, "linewidth": 4, "alpha": 0.25}
    marks = [axes.axvline(stride, **band) for axes in backdrop.axes if stride]
    return backdrop.picture(f"speedup against stride for {model.name}", marks)


@functools.lru_cache(maxsize=16)
def _speedup(model: Model, core: str) -> Backdrop:
    found = curves(model, core)
    strides = np.array(list(found[Variant.TUNED_DELTA].points))
    against: dict[str, np.ndarray] = {
        v: found[v].line(strides) for v in Variant if v not in _DELTAS
    }
    if cmsis := recorded_cmsis(model, core):
        against[CMSIS] = np.full(len(strides), cmsis.measurement.cycles)
    against = {name: against[name] for name in COLOURS if name in against}
    comparable = CMSIS in against and core == M4.name  # the quoted model is like those shipped
    figure, panels = canvas(3.9, 1, len(against), top=0.75, wspace=0.08)
    ratios = [c / found[v].line(strides) for c in against.values() for v in _DELTAS]
    limits = min(0.15, np.min(ratios) / 2.5), max(15, 2 * np.max(ratios))
    for axes, (name, cycles) in zip(panels, against.items(), strict=True):
        logarithmic(axes, "x", [h for h in 4 ** np.arange(10) if h <= strides[-1]])
        logarithmic(axes, "y", [y for y in 10.0 ** np.arange(-2, 6) if limits[0] < y < limits[1]])
        axes.axhline(1, color=COLOURS[name], linewidth=1.5)
        for variant in _DELTAS:
            dots = np.isin(strides, list(found[variant].points)).tolist()
            ratio = cycles / found[variant].line(strides)
            axes.plot(strides, ratio, "o-", color=COLOURS[variant], markersize=4, markevery=dots)
        if name in _QUOTED and comparable:
            other = _QUOTED[name] / quoted.DELTA_PER_SAMPLE / strides[strides <= 128]
            axes.plot(strides[strides <= 128], other, ":", color=style.GREY)
        axes.set(xlabel="stride (samples)", ylim=limits, xlim=(0.8, 1.2 * strides[-1]))
        axes.tick_params(labelleft=axes is panels[0])
        style.titled(axes, f"against {NAMES.get(name, name)}" + " (recorded)" * (name == CMSIS))
    panels[0].set_ylabel("speedup (times fewer cycles)")
    handles = [Line2D([], [], color=COLOURS[name], label=name) for name in _DELTAS]
    handles += [
        Line2D([], [], color=style.GREY, marker="o", label="dots are emulated"),
        Line2D([], [], color=style.GREY, linestyle=":", label=quoted.LABEL),
    ]
    style.legend_above(figure, handles if comparable else handles[:-1])
    return Backdrop(figure)


def of_answer(answer: Answer) -> Picture:
    """The download's speedup, among those of other strides within the same budget."""
    ratios, verdict = answer.by_stride(), answer.report.verdict
    figure, (axes,) = canvas(3)
    stride, colour = answer.report.plan.stride, COLOURS[Variant.TUNED_DELTA]
    axes.axhline(1, color=style.GREY, linewidth=1, label="per window")
    axes.plot(list(ratios), list(ratios.values()), "o-", color=colour, label="other strides")
    axes.plot(stride, answer.speedup, "o", color=style.RED, markersize=10, label="the download")
    for at, ratio in ratios.items():
        place = {"xytext": (0, 8), "textcoords": "offset points", "ha": "center"}
        axes.annotate(cell(ratio), (at, ratio), fontsize=9, **place)
    logarithmic(axes, "x", list(ratios))
    logarithmic(axes, "y", 10.0 ** np.arange(-1, 6))
    axes.set(xlabel="stride (samples)", ylabel="times as fast")
    axes.set_ylim(min(1, *ratios.values()) / 1.5, 2.5 * max(1, *ratios.values()))
    axes.legend(loc="upper right", frameon=False, ncols=3, fontsize=9)
    budget = f", within {verdict.ram_budget:,} B" if verdict.ram_budget else ""
    style.titled(axes, f"Speedup estimated for the {verdict.device.name}{budget}")
    return style.picture(figure, "speedup against stride")


@functools.cache
def _empty_battery() -> Backdrop:
    figure, (axes,) = canvas(3.9, top=0.7)
    logarithmic(axes, "x", 10.0 ** np.arange(1, 9))
    logarithmic(axes, "y", 10.0 ** np.arange(-1, 6))
    axes.set(xlabel="cycles per decision on the device", ylabel="battery life (days)")
    axes.set(xlim=(10, 2e8), ylim=(0.03, 2e5))
    handles = [Patch(color=style.PALE, label="range of the estimate")]
    for name in (Variant.TUNED_DELTA, Variant.TUNED_WINDOW, CMSIS):
        handles.append(Patch(color=COLOURS[name], label=NAMES.get(name, name)))
    style.legend_above(figure, handles)
    return Backdrop(figure)


def battery(verdict: Verdict, cycles_of: Mapping[str, float]) -> Picture:
    """Battery life against cycles per decision, for as many as the CPU can keep up with."""
    a, m, duty = verdict.assumptions, verdict.measurement, verdict.duty
    cycles = np.geomspace(10, duty.seconds * duty.mhz * 1e6, 60)

    def days(count: float) -> list[float]:
        return [duty.battery_days(*end) for end in verdict.ends(count)]

    backdrop = _empty_battery()
    (axes,) = backdrop.axes
    title = f"Estimate for {verdict.device.name} at stride {m.stride}, without sensor and radio"
    marks = [
        axes.fill_between(cycles, *np.transpose([*map(days, cycles)]), color=style.PALE),
        axes.text(0, 1.03, title, fontsize=11, transform=axes.transAxes, parse_math=False),
    ]
    for name, count in cycles_of.items():
        if count <= cycles[-1]:
            marks += axes.plot([count] * 2, days(count), color=COLOURS[name], linewidth=5)
    if 10 < (knee := (a.sleep_ua or 0) * duty.seconds / (a.low_ua_per_mhz or 1) * 1e6) < 1e8:
        side = "left" if knee < 1e5 else "right"
        label = f"  below {knee:,.0f} cycles,  \n  sleep costs more than computing  "
        marks.append(axes.axvline(knee, color=style.GREY, linestyle="--"))
        marks.append(axes.text(knee, 0.05, label, ha=side, va="bottom", fontsize=9))
    return backdrop.picture("battery life against cycles", marks)
