"""A model's columns before and after unpadding, on one axis of time."""

from typing import Any

import numpy as np
from matplotlib.patches import Patch

from deltalab.answer.page import Page
from deltalab.answer.unpad import Unpadding
from deltalab.model.geometry import geometry_of
from deltalab.model.graph import Model
from deltalab.plan.explain import layer_rows
from deltalab.plan.search import make_plan
from deltalab.plots import style
from deltalab.plots.style import Picture, canvas, titled

_KINDS = {"shared": style.SKY, "edge": style.ORANGE, "whole-window": style.PURPLE}


def _draw(axes: Any, model: Model, stride: int, start: int, lean: float) -> None:
    """The columns in a window from sample `start`; `lean` of the spare room is on the left."""
    plan = make_plan(model, stride)
    rows = layer_rows(plan)
    for line, (row, found) in enumerate(zip(rows, geometry_of(plan.model), strict=True)):
        width = (
            model.window / row.columns
            if row.whole_window
            else min(found.spacing, model.window / row.columns)
        )
        lefts = (
            start + lean * (model.window - row.columns * width) + np.arange(row.columns + 1) * width
        )
        kind = "whole-window" if row.whole_window else "edge"
        bar = {"height": 0.8, "linewidth": 0}
        axes.barh(line, lefts[-1] - lefts[0], left=lefts[0], color=_KINDS[kind], **bar)
        if row.shared:
            first, end = lefts[[found.shared.start, found.shared.stop]]
            axes.barh(line, end - first, left=first, color=_KINDS["shared"], **bar)
    axes.set(yticks=range(len(rows)), yticklabels=[row.name for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)


def columns(found: Unpadding) -> Picture:
    old, stride = found.original, found.costs[0].stride
    height = 1.5 + 0.24 * len(found.model.layers)
    figure, (left, right) = canvas(height, 1, 2, left=1.15, top=0.75, wspace=0.3)
    lean = found.before / (found.before + found.after or 1)
    _draw(left, old, stride, 0, lean)
    _draw(right, found.model, stride, -found.before, lean)
    for axes, name, cost in zip((left, right), ("Padded", "Unpadded"), found.costs, strict=True):
        for end in (0, old.window):
            axes.axvline(end, color=style.GREY, linestyle="--", linewidth=1)
        axes.set(xlim=(-found.before - 3, old.window + found.after + 3))
        axes.set_xlabel("samples from the old window's start")
        titled(axes, f"{name}: {cost.cycles:,.0f} cycles (emulated)")
    style.legend_above(figure, [Patch(color=colour, label=kind) for kind, colour in _KINDS.items()])
    return style.picture(figure, f"the columns of {old.name} before and after unpadding")


def page(found: Unpadding) -> Page:
    return Page(*found.lines())
