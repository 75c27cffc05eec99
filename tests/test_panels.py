"""Drives every control to its extremes, since nbval does not see errors in callbacks."""

import contextlib
import re

import ipywidgets as widgets
import numpy as np
import pytest

import deltalab as dl
from deltalab import builder as b
from deltalab.answer.page import Page, Problem, Table
from deltalab.plots import explore, memory
from deltalab.plots.controls import Steps
from deltalab.plots.panel import Panel
from deltalab.plots.rings import Replay, Use
from deltalab.plots.style import Picture, canvas

PANELS = {
    "rings": lambda: explore.rings(dl.shipped(), dl.workout()[:200]),
    "padding": lambda: explore.padding(dl.workout()[2200:2340]),
    "speedup": explore.speedup,
    "energy": lambda: explore.energy(dl.shipped()),
    "budget": explore.budget,
}


def extremes(control):
    if isinstance(control, widgets.IntSlider):
        return control.min, control.max
    return control.options[0], control.options[-1]


def shown(panel):
    return [
        bytes(c.value) if isinstance(c, widgets.Image) else c.value for c in panel.body.children
    ]


@pytest.mark.parametrize("name", PANELS)
def test_each_control_at_its_extremes_changes_the_view(name):
    panel = PANELS[name]()
    for label, control in panel.controls.items():
        start, views = control.value, []
        for value in extremes(control):
            control.value = value
            assert isinstance(panel.parts[0], Picture), (label, value, panel.parts)
            views.append(shown(panel))
        assert views[0] != views[1], label
        control.value = start


@pytest.mark.parametrize("end", [0, 1])
@pytest.mark.parametrize("name", ["padding", "energy"])
def test_all_controls_at_once(name, end):
    panel = PANELS[name]()
    values = {label: extremes(control)[end] for label, control in panel.controls.items()}
    assert panel.view(**values)[0].png.startswith(b"\x89PNG")


def test_a_window_too_short_for_its_layers_is_a_message():
    panel = explore.padding(dl.workout()[:130])
    panel.view = lambda **_: [b.build([b.conv(4, 200)])]
    panel.refresh()
    assert "Refused: A kernel spans" in shown(panel)[0]


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError, ZeroDivisionError])
def test_the_old_view_never_outlives_a_failure(error):
    during = []

    def view(size):
        during.append(shown(panel) if size else None)
        yield Page(f"size {size}")
        if size:
            assert panel.bars[panel.controls["size"]].layout.visibility == "visible"
            raise error

    panel = Panel(view, size=Steps("size", [0, 1], 0))
    with contextlib.suppress(ZeroDivisionError):
        panel.controls["size"].value = 1
    assert "size 0" not in str(during[-1] + shown(panel)) and isinstance(panel.parts[-1], Problem)


def test_a_typed_number_counts_and_a_plan_too_large_for_the_part_is_a_problem():
    panel = explore.budget(b.build([b.conv(96, 3), b.global_mean()], 100))
    controls = panel.controls
    controls["stride"].box.value = "3"
    assert "stride 3" in panel.parts[0].caption
    controls["stride"].box.value = "three"
    assert "stride must be" in shown(panel)[0]
    controls["stride"].slider.value = 1
    assert controls["stride"].box.value == "2" and "stride 2" in panel.parts[0].caption
    controls["stride"].box.value = "1"
    controls["device"].value = "STM32G031x8"
    assert controls["budget"].box.value == "8" and "does not fit" not in shown(panel)[1]
    controls["budget"].box.value = "64"
    assert "does not fit the STM32G031x8" in shown(panel)[1]


@pytest.mark.parametrize("name", dl.SHIPPED)
def test_the_ring_picture_shows_the_plans_own_rings(name):
    replay = Replay(dl.shipped(name), dl.workout()[:140])
    plan, live = replay.plan, [Use.COMPUTED, Use.REUSED, Use.WAITING]
    rings = {m.layer: m for m in plan.members if m.name.endswith("_ring")}
    assert set(rings) <= set(replay.shown)
    for at, ring in rings.items():
        assert f" {ring.bytes:,} B" in replay.label(at)
        assert len(replay.held[at]) * plan.model.layers[at].features == ring.length
        uses = dict(zip(replay.times + 139, replay.uses[-1][at], strict=True))
        assert all(uses[sample] in [*live, Use.EDGE] for sample in replay.held[at].values())
        assert {s for s in uses if uses[s] == Use.WAITING} <= set(replay.held[at].values())


def test_the_bars_of_ram_add_up_to_the_plans():
    plan, (_, (axes,)) = dl.make_plan(dl.shipped("watch_same")), canvas(2)
    memory._draw_bars(axes, {"plan": memory._bar(plan)}, 0)
    widths = [np.ptp(path.vertices[:, 0]) * 1024 for path in axes.collections[0].get_paths()]
    assert sum(widths) == pytest.approx(plan.ram_bytes)
    assert sum(widths[:-1]) == pytest.approx(plan.bytes_by_layer.total())


def test_text_stays_text():
    page = Page("<i>", Table(["<b>"], [["\x1b[2J</td>"]]))
    assert not re.search("<[ib]>|</td></td>", page._repr_html_()) and "\x1b" not in repr(page)
