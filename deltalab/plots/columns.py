"""Figures of a model's columns: their kinds, and what the naive stream makes of them."""

import functools
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from deltalab.model.geometry import geometry_of
from deltalab.plan.explain import layer_rows
from deltalab.plan.plan import Plan
from deltalab.plots import style
from deltalab.plots.signals import draw_errors
from deltalab.plots.study_naive import Trial
from deltalab.plots.style import Picture, canvas, picture, titled

_KINDS = {"shared": style.SKY, "edge": style.ORANGE, "whole-window": style.PURPLE}


def _draw_kinds(axes: Any, plan: Plan) -> None:
    rows, geometry = layer_rows(plan), geometry_of(plan.model)
    pixels = np.ones((len(rows), plan.model.window, 3))
    for line, row, found in zip(pixels, rows, geometry, strict=True):
        column = np.arange(len(line)) * row.columns // len(line)
        line[:] = to_rgb(_KINDS["whole-window" if row.whole_window else "edge"])
        if row.shared:
            line[np.isin(column, found.shared)] = to_rgb(_KINDS["shared"])
    axes.imshow(pixels, aspect="auto", interpolation="nearest")
    axes.hlines(np.arange(len(rows)) + 0.5, -0.5, plan.model.window - 0.5, "white", linewidth=3)
    axes.set(yticks=range(len(rows)), yticklabels=[row.name for row in rows])
    axes.set_xlabel("place in the window (samples)")


@functools.lru_cache(maxsize=128)
def trial(found: Trial) -> Picture:
    """The kinds of a model's columns, and what the naive stream makes of them."""
    figure, (kinds, errors) = canvas(3.3, 1, 2, left=1.15, wspace=0.22, width_ratios=[2, 3])
    _draw_kinds(kinds, found.plan)
    handles = [Patch(color=colour, label=kind) for kind, colour in _KINDS.items()]
    place = {"loc": "lower left", "bbox_to_anchor": (-0.03, 0.98), "columnspacing": 1}
    kinds.legend(handles=handles, ncols=3, frameon=False, fontsize=9, handlelength=1, **place)
    draw_errors(errors, found.naive, found.exact, found.truth)
    titled(errors, "Against the model on each window alone")
    return picture(figure, f"columns and errors of {found.plan.model.name}")
