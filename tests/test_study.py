"""Curves, reports and the CMSIS-NN figures."""

import ctypes
import os
from pathlib import Path

import pytest

import deltalab as dl
from deltalab import builder as b
from deltalab.codegen.cmsis import Calls
from deltalab.cores import TARGETS
from deltalab.emulate import toolchain
from deltalab.emulate.meter import Meter
from deltalab.engines import compiled
from deltalab.engines.compiled import Emulated
from deltalab.measurement.measure import measure_plan
from deltalab.plan.search import MAX_STRIDE
from deltalab.verify.signals import varied_signal

SMALL = b.build([b.conv(8, 3), b.global_mean(), b.dense(3)], window=12, frame=2)


def test_pushes_that_only_count_are_timed_once_for_all():
    plan = dl.make_plan(SMALL, 500)
    emulated, signal = Emulated(plan), varied_signal(SMALL, 512)
    emulated.run(signal[:12])
    meter = Meter(emulated.machine)
    each = [meter.add(emulated.traced_push(frame)) for frame in signal[12:]]
    assert measure_plan(plan, "M4").cycles == pytest.approx(sum(each), rel=0.002)


def test_a_report_at_the_longest_stride_checks_eight_decisions_and_the_count(monkeypatch):
    found = dl.report(SMALL, MAX_STRIDE, device="STM32F103C8")
    assert found.parity.ok and len(found.parity.decisions) == 8
    assert found.plan.target == dl.devices()["STM32F103C8"].target
    other = compiled.generate(dl.make_plan(SMALL, MAX_STRIDE - 1))
    monkeypatch.setattr(compiled, "generate", lambda _: other)
    assert not dl.report(SMALL, MAX_STRIDE).parity.ok


def test_the_m33_takes_the_dsp_path():
    assert dl.measure(SMALL, core="M33").by_kind["dsp multiply"] > 0


def test_cmsis_is_recorded_for_these_very_files_only():
    for model in map(dl.shipped, set(dl.SHIPPED) - {"watch_gru"}):  # CMSIS-NN has no GRU
        for core in TARGETS:
            found = dl.recorded_cmsis(model, core)
            assert found.measurement.macs == model.macs and found.measurement.core == core
            assert found.origin.startswith("recorded: commit")
    assert dl.recorded_cmsis(b.build([b.conv(4, 3)], name="watch_valid")) is None


COVERED = [
    b.conv(8, 3, padding="causal"),
    b.residual(b.depthwise(3)),
    b.max_pool(2),
    b.average_pool(3, 1, "same"),
    b.global_mean(),
    b.dense(5),
    b.softmax(),
]


@pytest.mark.parametrize("upright", [False, True])
def test_cmsis_calls_compile_and_pass_the_layers_shapes(upright):
    def pair(time, between="x", other=1):
        return between.join(map(str, (time, other) if upright else (other, time)))

    def sliding(what, columns, channels, filters, kernel, out, step, pad):
        shapes = f"1x{pair(columns)}x{channels} * {filters}x{pair(kernel)}x{channels}"
        return f"{what} {shapes} -> 1x{pair(out)}x8 step {pair(step, ',')} pad {pair(pad, ',', 0)}"

    header = Path(__file__).with_name("drivers") / "arm_nnfunctions.h"
    files = Calls(b.build(COVERED, window=20, frame=6), upright).files()
    library = toolchain.host_library(files | {header.name: header.read_text()})
    assert library.model_init() == 3 * 8  # the largest buffer that any call asks for
    assert library.model_push(ctypes.create_string_buffer(4096), None, 0) == 0
    assert (ctypes.c_char * 4096).in_dll(library, "notes").value.decode().splitlines() == [
        "pad 1x1x20x6 by 2 and 0",
        sliding("conv", 22, 6, 8, 3, 20, 1, 0),
        sliding("depthwise", 20, 8, 1, 3, 18, 1, 0),
        "add 144",
        sliding("max", 18, 8, 1, 2, 9, 2, 0),
        sliding("average", 9, 8, 1, 3, 9, 1, 1),
        "dense 1x1x1x8 * 8x1x1x5 -> 1x1x1x5",
        "softmax 1 of 5",
    ]


def test_layers_without_a_cmsis_call_are_named():
    with pytest.raises(dl.Refused, match=r"lstm_1|projection_1"):
        Calls(b.build([b.lstm(4)]), upright=False)


@pytest.mark.skipif("CMSIS_LIBRARY" not in os.environ, reason="set CMSIS_LIBRARY and CMSIS_INCLUDE")
def test_a_built_cmsis_library_has_parity():
    paths = os.environ["CMSIS_LIBRARY"], os.environ["CMSIS_INCLUDE"]
    assert dl.measure_cmsis(b.build(COVERED), *paths).parity
    gated = [b.conv(8, 3), b.gate(b.global_mean(), b.dense(8)), b.gate(b.conv(8, 1))]
    assert dl.measure_cmsis(b.build(gated, window=16), *paths).parity
    recorded = dl.recorded_cmsis(dl.shipped()).measurement.cycles
    found = dl.measure_cmsis(dl.shipped(), *paths)
    assert found.parity and found.measurement.cycles == pytest.approx(recorded, rel=0.2)


def test_a_squared_difference_is_no_addition():
    def squared(draft, x):
        return draft.apply("SQUARED_DIFFERENCE", [x, b.conv(6, 1)(draft, x)], None, (0.1, -128))

    with pytest.raises(dl.Refused, match="squared_difference_1"):
        Calls(b.build([squared], window=8), upright=False)
