"""The commands that plan and measure: report, export, bench and cmsis."""

import json
import shlex
from dataclasses import asdict
from typing import Any

import deltalab as dl
from deltalab import typed
from deltalab.answer import tables
from deltalab.answer.answer import Answer, start_per_window
from deltalab.answer.page import Page
from deltalab.answer.pages import evidence, headline
from deltalab.cli.options import Arguments, add_layout, add_model, add_plan, command, model_of, say
from deltalab.cores import TARGETS
from deltalab.cores.devices import DEFAULT_DEVICE, device_named
from deltalab.emulate.toolchain import COMPILERS
from deltalab.measurement.benchmark import benchmark


def add_commands(commands: Any) -> None:
    report = command(commands, "report", _report, "is delta inference worth it, and what next?")
    export = command(commands, "export", _export, "write C for your firmware")
    bench = command(commands, "bench", _bench, "cycles, RAM, flash and speedup, for several models")
    cmsis = command(commands, "cmsis", _cmsis, "measure your own CMSIS-NN library on a model")
    add_plan(report)
    add_plan(export)
    add_model(cmsis)
    bench("models", nargs="*", default=dl.SHIPPED, help="default: the shipped models")
    add_layout(bench)
    bench("--ram-budget", type=typed.size, metavar="BYTES", help="for state, scratch and stack")
    for add in (report, bench):
        add("--compiler", choices=COMPILERS, default="clang", help="gcc is arm-none-eabi-gcc")
    for add in (report, cmsis):
        add("--json", action="store_true", help="print JSON instead of tables")
    for add in (bench, cmsis):
        add("--core", choices=TARGETS, default="M4")
        add("--library", required=add is cmsis, metavar="FILE", help="CMSIS-NN, built as a .a")
        add("--include", required=add is cmsis, metavar="DIR", help="its Include folder")
        add("--flags", type=shlex.split, default=[], help="for GCC, as in --flags=-mfloat-abi=hard")
    report("--profile", action="store_true", help="add the costliest layers and the hottest loop")
    for add in (report, export):
        add("--device", default=DEFAULT_DEVICE, help=f"to plan for (default: {DEFAULT_DEVICE})")
    report("--self-test", metavar="LINE", help="what this plan's self-test gave on your board")
    report("--sample-rate", type=float, default=50, metavar="HZ", help="of frames; default: 50")
    report(
        "--reserved-ram", type=typed.size, default=0, metavar="BYTES", help="for the application"
    )
    report(
        "--reserved-flash", type=typed.size, default=0, metavar="BYTES", help="for the application"
    )
    export("--out", required=True, metavar="DIR")
    export("--name", default="model", help="the prefix of files and symbols")
    export("--self-test", action="store_true", help="add a test to run on your board")
    export("--no-check", action="store_true", help="skip the check of parity")
    bench("--stride", type=int, action="append", metavar="N", help="default: 1, 8 and the window")


def _plan(a: Arguments) -> dl.Plan:
    target = device_named(a.device).core
    return dl.make_plan(model_of(a, a.model), a.stride, a.ram_budget, target=target)


def _export_command(a: Arguments) -> str:
    words = ["deltalab", "export", a.model, *["--carry-state"] * a.carry_state]
    for option in ("stride", "ram_budget", "device", "time_axis", "frame_size"):
        if (value := getattr(a, option)) is not None:
            words += [f"--{option.replace('_', '-')}", str(value)]
    return shlex.join([*words, "--out", "DIR"])


def _report(a: Arguments) -> int:
    assumptions = dl.Assumptions(a.sample_rate, a.reserved_ram, a.reserved_flash)
    model, device = model_of(a, a.model), device_named(a.device)
    request = model, a.stride, a.ram_budget, device
    baseline = None if a.json else start_per_window(*request, a.compiler)
    found = dl.report(*request, assumptions, a.compiler, self_test=a.self_test)
    if baseline is None:
        print(json.dumps(found.as_dict(), indent=2))
    else:
        answer = Answer(found, baseline.result())
        export = [f"For its C: {_export_command(a)}"] * found.parity.ok
        print(Page(headline(answer), *export, evidence(answer, a.profile)))
    return int(not found.parity.ok)


def _export(a: Arguments) -> int:
    plan = _plan(a)
    print(repr(plan), *dl.export(plan, a.out, a.name, a.self_test, not a.no_check), sep="\n")
    say(*plan.model.notes)
    return 0


def _bench(a: Arguments) -> int:
    def cmsis(model: dl.Model, core: str) -> dl.Baseline | None:
        if a.library or a.include:
            return dl.measure_cmsis(model, a.library or "", a.include or "", core, a.flags)
        return dl.recorded_cmsis(model, core)

    models = [model_of(a, path) for path in a.models]
    results = benchmark(models, a.stride, a.ram_budget, a.core, a.compiler, cmsis)
    print(tables.benchmark_page(results))
    return int(not all(result.parity for result in results))


def _cmsis(a: Arguments) -> int:
    found = dl.measure_cmsis(model_of(a, a.model), a.library, a.include, a.core, a.flags)
    print(json.dumps(asdict(found), indent=2) if a.json else tables.baseline_page(found))
    return int(not found.parity)
