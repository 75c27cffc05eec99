"""The notebooks' panels."""

import functools

import numpy as np

from deltalab import builder as b
from deltalab.answer import tables
from deltalab.answer.page import Page, Problem, Table
from deltalab.answer.verdict import verdict_page
from deltalab.cores.devices import DEFAULT_DEVICE, Device, devices
from deltalab.errors import check_number
from deltalab.examples import SHIPPED, resized, shipped
from deltalab.measurement.cmsis import recorded_cmsis
from deltalab.measurement.energy import Assumptions
from deltalab.measurement.jobs import in_parallel
from deltalab.measurement.measure import Measurement, measure
from deltalab.measurement.verdict import judge
from deltalab.model.graph import Model
from deltalab.plan.explain import advice
from deltalab.plan.plan import Variant
from deltalab.plots import columns, memory, speed
from deltalab.plots.controls import Steps, choice, slider
from deltalab.plots.memory import KB
from deltalab.plots.panel import Panel, Parts
from deltalab.plots.rings import Replay, picture
from deltalab.plots.study_naive import Trial, try_naive
from deltalab.plots.style import CMSIS

RATES = (1, 10, 25, 50, 100, 200, 400, 1000, 4000)  # Hz
STRIDES = tuple(2**n for n in range(8))
SMALL_DEVICE = "STM32F103C8"


def rings(model: Model, signal: np.ndarray) -> Panel:
    replay = Replay(model, signal)
    position = slider("sample", model.window + 20, 0, len(signal) - 1)
    return Panel(lambda sample: [picture(replay, sample)], sample=position)


def padding(signal: np.ndarray) -> Panel:
    @functools.cache
    def trial(depth: int, kernel: int, dilation: int, padding: str) -> Trial:
        layers = [b.conv(16, kernel, dilation=dilation, padding=padding)] * depth
        model = b.build([*layers, b.global_mean(), b.dense(4)], name="stack")
        return try_naive(model, signal)

    def view(**shape: int | str) -> Parts:
        found = trial(**shape)
        return [columns.trial(found), tables.trial_page(found)]

    return Panel(
        view,
        depth=slider("depth", 3, 1, 5, live=False),
        kernel=slider("kernel", 5, 1, 7, live=False),
        dilation=slider("dilation", 1, 1, 4, live=False),
        padding=choice("padding", ["valid", "causal", "same"], "same"),
    )


def _with_shipped(model: Model) -> dict[str, Model]:
    return {name: shipped(name) for name in SHIPPED} | {model.name: model}


def speedup(model: Model | None = None, stride: int = 8) -> Panel:
    first = model or shipped()
    parts, models = devices(), _with_shipped(first)

    def view(stride: int, model: str, device: str, rate: float) -> Parts:
        assumptions = Assumptions(rate)
        point = measure(models[model], stride, core=parts[device].target)
        return [
            speed.speedup(models[model], stride, point.core),
            Page(
                f"Tuned delta at stride {stride}: {point.cycles:,.0f} cycles per decision. "
                f"{tables.emulated_on(point.core)} A decision comes every "
                f"{1000 * stride / rate:,.4g} ms, so an event may wait that long.",
                verdict_page(judge(point, parts[device], assumptions)),
            ),
        ]

    return Panel(
        view,
        stride=Steps("stride", range(1, first.window + 1), stride, live=True),
        model=choice("model", list(models), first.name),
        device=choice("device", list(parts), DEFAULT_DEVICE),
        rate=Steps("sample rate (Hz)", RATES, 50, live=True),
    )


def energy(model: Model, stride: int = 8) -> Panel:
    parts = devices()
    own = "device's"

    def view(stride: int, device: str, **settings: float | str) -> Parts:
        part, variants = parts[device], (Variant.TUNED_DELTA, Variant.TUNED_WINDOW)
        points = in_parallel(lambda v: measure(model, stride, None, v, part.target), variants)
        given: dict = {name: value for name, value in settings.items() if value != own}
        verdict = judge(points[0], part, Assumptions(**given))
        found: dict[str, Measurement] = dict(zip(variants, points, strict=True))
        if cmsis := recorded_cmsis(model, part.core):
            found[CMSIS] = cmsis.measurement
        flash = part.flash(verdict.assumptions.wait_states)
        marks = {name: m.decision.on(flash) for name, m in found.items()}
        return [speed.battery(verdict, marks), verdict_page(verdict)]

    currents = [own, 20, 30, 50, 75, 100, 150, 200, 300, 500]
    return Panel(
        view,
        stride=Steps("stride", STRIDES, stride, live=True),
        device=choice("device", list(parts), DEFAULT_DEVICE),
        sample_rate=Steps("sample rate (Hz)", RATES, 50, live=True),
        battery_mah=Steps("battery (mAh)", [10, 40, 100, 225, 620, 1000, 2400], 225, live=True),
        low_ua_per_mhz=Steps("low µA/MHz", currents, own, live=True),
        high_ua_per_mhz=Steps("high µA/MHz", currents, own, live=True),
        sleep_ua=Steps("sleep (µA)", [own, 0.1, 0.3, 1, 3, 10, 30, 100, 1000], own, live=True),
        wait_states=Steps("wait states", [own, *range(8)], own, live=True),
        volts=Steps("supply (V)", [own, 1.2, 1.8, 2.5, 3.0, 3.3], own, live=True),
    )


def budget_page(model: Model, stride: int, budget: int, part: Device, reserved: int = 0) -> Page:
    chosen = memory.within(model, stride, budget, part.target)
    if chosen is None:
        least = memory.front(model, stride, part.target)[0][0]
        return Problem(f"Nothing fits in {budget:,} B. The smallest plan needs {least:,} B.")
    plan, m = chosen
    verdict = judge(m, part, Assumptions(reserved_ram=reserved))
    headers = "RAM B", "cycles per decision", "worst push", f"ms on {part.name}, estimated"
    row = m.ram_bytes, m.cycles, m.worst_push, verdict.cycles / part.mhz / 1000
    page = Page(Table(headers, [row]), tables.emulated_on(m.core), *advice(plan))
    if verdict.misfits:
        size = f"{part.sram_kb:g} KB of SRAM and {part.flash_kb:g} KB of flash"
        start = f"This plan does not fit the {part.name}, which has {size}."
        return Page(Problem(" ".join([start, *verdict.misfits])), page)
    return page


def budget(model: Model | None = None, stride: int = 1) -> Panel:
    first = model or shipped("watch_same")
    parts, models = devices(), _with_shipped(first)

    def view(
        budget: int, reserved: int, stride: int, device: str, model: str, window: int, channels: int
    ) -> Parts:
        check_number("budget", budget)
        check_number("reserved RAM", reserved, zero=True)
        built, part, notes = models[model], parts[device], []
        if model in SHIPPED and built is shipped(model):
            built = resized(model, window, channels)
        else:
            notes.append("The window and the channels change only the shipped models.")
        left = int(max(0, budget - reserved) * KB)
        page = budget_page(built, stride, left, part, int(reserved * KB))
        return [memory.ram(built, stride, left, part.target), Page(page, *notes)]

    sizes = {*range(1, 33), 48, 64, 96, 128, *(int(part.sram_kb) for part in parts.values())}
    sram = Steps("budget (KB)", sorted(sizes), 20, live=True)
    device = choice("device", list(parts), SMALL_DEVICE)
    device.observe(lambda change: setattr(sram, "value", parts[change.new].sram_kb), "value")
    return Panel(
        view,
        budget=sram,
        reserved=Steps("reserved (KB)", range(33), 0, live=True),
        stride=Steps("stride", STRIDES, stride),
        device=device,
        model=choice("model", list(models), first.name),
        window=Steps("window (samples)", [32, 64, 128, 256, 512], 128),
        channels=Steps("channels", [8, 16, 24, 32, 48, 64], 32),
    )
