"""Detection delay against battery life: its figures, its sentence and its panel."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.lines import Line2D

from deltalab.answer.page import Page, Table
from deltalab.plots import style
from deltalab.plots.controls import Steps
from deltalab.plots.panel import Panel, Parts
from deltalab.plots.study_detection import NOTHING
from deltalab.plots.study_tradeoff import Point, StrideStudy, Way
from deltalab.plots.style import Backdrop, Picture, canvas, logarithmic, titled

VOTES = (0, 0.25, 0.5, 1, 2, 4)  # seconds
_COLOURS = {
    Way.CMSIS: style.PURPLE,
    Way.WINDOW: style.GREEN,
    Way.DELTA: style.BLUE,
    Way.UNPADDED: style.ORANGE,
}


def reports(
    study: StrideStudy, settings: Sequence[tuple[int, float]], seconds: float = 60
) -> Picture:
    """The true class over the signal's start, and the report at each (stride, vote)."""
    track = study.track
    rows = np.array([track.truth, *(track.reports(*each) for each in settings)])
    rows = rows[:, : int(seconds * study.rate)]
    figure, (axes,) = canvas(1.2 + 0.45 * len(rows), left=2)
    extent = 0, rows.shape[1] / study.rate, len(rows) - 0.5, -0.5
    classes = np.ma.masked_where(rows == NOTHING, rows % 10)
    axes.imshow(
        classes, "tab10", vmin=0, vmax=10, aspect="auto", extent=extent, interpolation="nearest"
    )
    axes.hlines(np.arange(len(rows)) + 0.5, *extent[:2], "white", linewidth=5)
    names = [
        f"stride {h}, " + (f"vote of {vote:g} s" if vote else "no vote") for h, vote in settings
    ]
    axes.set(yticks=range(len(rows)), yticklabels=["truth", *names], xlabel="seconds")
    titled(axes, "One colour for each class")
    return style.picture(figure, "the true and the reported class over time")


def _is_drawn(point: Point) -> bool:
    return point.keeps_up and math.isfinite(point.reaction.median)


@functools.lru_cache(maxsize=16)
def _curves(study: StrideStudy, vote: float) -> Backdrop:
    points = study.points(study.strides, vote)
    figure, (delay, alarms) = canvas(4.2, 1, 2, top=0.75, wspace=0.22, width_ratios=[2, 1])
    for way in study.ways:
        own = [point for point in points if point.way is way]
        drawn = list(filter(_is_drawn, own))
        line = {"color": _COLOURS[way], "marker": "o", "markersize": 4}
        delay.plot([p.days for p in drawn], [p.reaction.median for p in drawn], **line)
        if way is not study.baseline:  # whose decisions are delta's
            alarms.plot(study.strides, [p.reaction.false_alarms for p in own], **line)
        for point in drawn if way is study.baseline else []:
            place = {"xytext": (-3, 6), "textcoords": "offset points", "ha": "right"}
            at = point.days, point.reaction.median
            delay.annotate(str(point.stride), at, color=_COLOURS[way], fontsize=8, **place)
    days = [point.days for point in points]
    ticks = np.outer(10.0 ** np.arange(-2, 6), [1, 3]).ravel()
    logarithmic(delay, "x", ticks)
    logarithmic(alarms, "x", study.strides[::2])
    delay.set(xlim=(min(days) / 1.5, max(days) * 1.3), ylim=(0, delay.get_ylim()[1] * 1.05))
    delay.set(xlabel="battery life (days, estimated)", ylabel="median delay (seconds)")
    alarms.set(xlabel="stride (samples)", ylabel="false alarms in a minute", ylim=(0, None))
    alarms.set_xlim(0.8, 1.2 * study.strides[-1])
    titled(delay, f"Lower and further right is better ({study.device.name}; numbers are strides)")
    style.legend_above(figure, [Line2D([], [], color=_COLOURS[w], label=w) for w in study.ways])
    return Backdrop(figure)


def picture(study: StrideStudy, stride: int, vote: float) -> Picture:
    """Rings mark the stride. Dotted lines join them to the per-window runs that last as long."""
    backdrop, points = _curves(study, vote), study.points([stride], vote)
    delay, alarms = backdrop.axes
    marks = [alarms.axvline(stride, color=style.GREY, linewidth=4, alpha=0.25)]
    for point in filter(_is_drawn, points):
        ring = {"color": _COLOURS[point.way], "markersize": 12, "markerfacecolor": "none"}
        marks += delay.plot(point.days, point.reaction.median, "o", **ring)
        if point.way is not study.baseline and _is_drawn(rival := study.rival(point, vote)):
            ends = [point.days, rival.days], [point.reaction.median, rival.reaction.median]
            marks += delay.plot(*ends, ":", color=_COLOURS[point.way], linewidth=2)
    return backdrop.picture("detection delay against battery life", marks)


def sentence(point: Point, rival: Point) -> str:
    start = f"At stride {point.stride}, {point.way}"
    if not point.keeps_up:
        return f"{start} does not keep up with the samples."
    if math.isinf(point.reaction.median):
        return f"{start} misses most changes of activity."
    start = f"{start} lasts about {point.days:,.0f} days. For the same battery"
    other = f"{rival.way}, which needs stride {rival.stride:,}"
    if math.isinf(gain := rival.reaction.median - point.reaction.median):
        return f"{start}, it catches most changes, unlike {other}."
    when = f"{abs(gain):.1f} s {'sooner' if gain > 0 else 'later'} than"
    own, theirs = point.reaction.false_alarms, rival.reaction.false_alarms
    alarms = f"{own:.1f} false alarms a minute against {theirs:.1f}"
    return (
        f"{start}, it reacts {'as soon as' if abs(gain) < 0.05 else when} {other}, with {alarms}."
    )


def table(points: Sequence[Point]) -> Table:
    def row(point: Point) -> tuple[object, ...]:
        found = point.reaction
        delays = (f"{s:.2f}" if math.isfinite(s) else None for s in (found.median, found.worst))
        rest = f"{found.missed:.0%}", f"{found.false_alarms:.1f}", f"{found.accuracy:.1%}"
        days = round(point.days) if point.keeps_up else "too slow"
        return point.way.value, point.stride, found.votes, *delays, *rest, days

    headers = "way", "stride", "votes", "median delay s", "worst s", "missed", "false alarms/min"
    return Table((*headers, "accuracy", "battery days"), list(map(row, points)))


def page(study: StrideStudy, stride: int, vote: float) -> Page:
    points = study.points([stride], vote)
    rivals = {point: study.rival(point, vote) for point in points[1:]}
    cycles = (
        "CMSIS-NN's cycles are recorded, and delta's"
        if study.baseline is Way.CMSIS
        else "Cycles are"
    )
    unpadded = "The unpadded model is another function: validate it on your own data."
    return Page(
        *(sentence(*pair) for pair in rivals.items()),
        table(list(dict.fromkeys([*points, *rivals.values()]))),
        repr(study),
        f"{cycles} emulated. Battery life is the middle of an estimate for {study.device.name}, "
        "without sensor and radio. Accuracy is the share of the time in which the report is right.",
        *[unpadded] * (Way.UNPADDED in study.ways),
    )


def view(study: StrideStudy, stride: int, vote: float) -> Parts:
    return [picture(study, stride, vote), page(study, stride, vote)]


def panel(study: StrideStudy, stride: int = 8, vote: float = 0.5) -> Panel:
    return Panel(
        functools.partial(view, study),
        stride=Steps("stride", study.strides, stride),
        vote=Steps("vote (seconds)", VOTES, vote),
    )
