"""The commands that plan and measure: report, export, bench and cmsis."""

import json
import shlex
from dataclasses import asdict
from typing import Any

import deltalab as dl
from deltalab.answer import pages
from deltalab.answer.page import Page, Table
from deltalab.cli.options import (
    Arguments,
    add_layout,
    add_model,
    add_plan,
    command,
    model_of,
    options_for,
    say,
    show,
)
from deltalab.cores import TARGETS
from deltalab.cores.devices import DEFAULT_DEVICE
from deltalab.emulate.toolchain import COMPILERS
from deltalab.measurement.case import Case, in_parallel
from deltalab.plan.carry import period_of
from deltalab.typed import number, size


def add_commands(commands: Any) -> None:
    report = command(commands, "report", _report, "is delta inference worth it, and what next?")
    export = command(commands, "export", _export, "write C for your firmware")
    bench = command(commands, "bench", _bench, "cycles, RAM, flash and speedup, for several models")
    cmsis = command(commands, "cmsis", _cmsis, "measure your own CMSIS-NN library on a model")
    for add in (report, export):
        add_plan(add)
        add("--device", metavar="PART", help=f"to fit; otherwise figures are a {DEFAULT_DEVICE}'s")
    add_model(cmsis)
    bench("models", nargs="*", default=dl.SHIPPED, help="default: the shipped models")
    add_layout(bench)
    bench("--stride", type=int, action="append", metavar="N", help="default: 1, 8 and the window")
    bench("--ram-budget", type=size, metavar="BYTES", help="for state, scratch and stack")
    bench("--carry-state", action="store_true", help="never restart a recurrence")
    for add in (report, bench):
        add("--compiler", choices=COMPILERS, default="clang", help="gcc is arm-none-eabi-gcc")
    for add in (report, cmsis):
        add("--json", action="store_true", help="print JSON instead of tables")
    for add in (bench, cmsis):
        add("--core", choices=TARGETS, default="M4")
        add("--library", required=add is cmsis, metavar="FILE", help="CMSIS-NN, built as a .a")
        add("--include", required=add is cmsis, metavar="DIR", help="its Include folder")
        add("--flags", type=shlex.split, default=[], help="for GCC, as in --flags=-mfloat-abi=hard")
    report("--details", action="store_true", help="add the evidence")
    report("--profile", action="store_true", help="add the costliest layers and the hottest loop")
    report("--self-test", metavar="LINE", help="what this plan's self-test gave on your board")
    report("--sample-rate", type=float, metavar="HZ", help="of frames; default: the model's own")
    report("--frame-cycles", type=number, default=0, metavar="N", help="a sample's front end")
    report("--sensor-ua", type=number, default=0, metavar="N", help="the sensor's current")
    for memory in ("--reserved-ram", "--reserved-flash"):
        report(memory, type=size, default=0, metavar="BYTES", help="for the application")
    export("--out", required=True, metavar="DIR")
    export("--name", default="model", help="the prefix of files and symbols")
    export("--self-test", action="store_true", help="add a test to run on your board")
    export("--package", action="store_true", help="as a library for Arduino, ESP-IDF and CMake")
    export("--no-check", action="store_true", help="skip the check of parity")


def _report(a: Arguments) -> int:
    given = dl.Assumptions(**options_for(dl.Assumptions, a))
    model = model_of(a, a.model)
    report = dl.report(
        model, a.stride, a.ram_budget, a.device, given, a.compiler, None, a.self_test
    )
    source = [a.model]
    for flag, value in ("--time-axis", a.time_axis), ("--frame-size", a.frame_size):
        source += [] if value is None else [flag, str(value)]
    if a.json:
        print(json.dumps(report.as_dict(source), indent=2))
    else:
        evidence = pages.details(report) if a.details else ""
        profile = pages.profile(report.measurement) if a.profile else ""
        print(Page(pages.answer(report, source), evidence, profile))
    return int(not report.parity.ok)


def _export(a: Arguments) -> int:
    plan = Case(model_of(a, a.model), a.stride, a.ram_budget, a.device).plan
    show(repr(plan), *dl.export(plan, a.out, a.name, a.self_test, not a.no_check, a.package))
    say(*plan.model.notes)
    return 0


def _usual_strides(model: dl.Model) -> list[int]:
    step = period_of(model)  # a carried state allows only its multiples
    return sorted({-(-stride // step) * step for stride in (1, 8, model.window)})


def _bench(a: Arguments) -> int:
    def cmsis(model: dl.Model) -> dl.Baseline | None:
        if a.library or a.include:
            return dl.measure_cmsis(model, a.library or "", a.include or "", a.core, a.flags)
        return dl.recorded_cmsis(model, a.core)

    def row(case: Case) -> tuple[Any, ...]:
        exact = dl.check_parity(case.plan, compiler=a.compiler, quick=True).ok
        m = case.measurement
        cycles = window = case.per_window.measurement.cycles
        name = "per window"
        if baseline := baselines[case.model]:
            cycles = baseline.measurement.cycles
            name = f"CMSIS-NN, {baseline.origin.partition(':')[0]}"
            name += "" if baseline.parity else ", NO PARITY"
        costs = m.cycles, m.per_mac, m.worst_push, m.ram_bytes, m.flash_bytes
        gains = cycles / m.cycles, window / m.cycles, cycles / window
        return case.model.name, case.stride, exact, *costs, *gains, cycles, name

    models = [model_of(a, path) for path in a.models]
    baselines = dict(zip(models, in_parallel(cmsis, models), strict=True))
    cases = [
        Case(model, stride, a.ram_budget, compiler=a.compiler, core=a.core)
        for model in models
        for stride in a.stride or _usual_strides(model)
    ]
    rows = in_parallel(row, cases, progress=True)
    headers = "model", "stride", "parity", "cycles", "per MAC", "worst push", "RAM B", "flash B"
    split = "speedup", "= reuse", "x kernels", "baseline cycles", "baseline"
    print(Page(f"Emulated on a Cortex-{a.core} at zero wait states.", Table(headers + split, rows)))
    return int(not all(exact for _, _, exact, *_ in rows))


def _cmsis(a: Arguments) -> int:
    baseline = dl.measure_cmsis(model_of(a, a.model), a.library, a.include, a.core, a.flags)
    print(json.dumps(asdict(baseline), indent=2) if a.json else pages.page_of(baseline))
    return int(not baseline.parity)
