"""An export proves itself: before it is written, on this computer, and as firmware in QEMU."""

import ctypes
import itertools
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support import needs

import deltalab as dl
from deltalab import builder as b
from deltalab import cli
from deltalab.answer.verdict import verdict_page
from deltalab.emulate import toolchain
from deltalab.engines import compiled
from deltalab.verify.board import read_line

DRIVERS = Path(__file__).with_name("drivers")
SMALL = b.build([b.conv(8, 3), b.global_mean(), b.dense(3), b.softmax()], window=12, frame=2)
BOARDS = {
    "M0+": ("microbit", 0, 0x20000000),
    "M3": ("mps2-an385", 0, 0x20000000),
    "M4": ("mps2-an386", 0, 0x20000000),
    "M33": ("mps2-an505", 0x10000000, 0x38000000),
}


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def exported(plan, folder, name="model"):
    dl.export(plan, folder, name, self_test=True, check=False)
    return contents(folder)


def with_wrong_weight(files):
    """One bit of the first number in each of the first layer's arrays of weights."""
    text, count = re.subn(
        r"(conv_1_\w*weights\w*\[\d+\][^{]*\{\s*)(-?\w+)", r"\1\2 ^ 16", files["model_weights.h"]
    )
    assert count
    return files | {"model_weights.h": text}


def on_host(files, name="model"):
    both = f'#include "{name}.c"\n#include "{name}_self_test.c"\n'
    return toolchain.host_library(files | {"both.c": both}, "both.c")


@needs("qemu-system-arm")
@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("core", BOARDS)
def test_as_firmware_it_passes_and_finds_a_wrong_weight(core, tmp_path):
    machine, flash, ram = BOARDS[core]
    plan = dl.make_plan(dl.shipped(), 8, target=core)
    files = exported(plan, tmp_path)
    for good, own in ((True, files), (False, with_wrong_weight(files))):
        (tmp_path / "model_weights.h").write_text(own["model_weights.h"])
        sources = [name for name in files if name.endswith((".c", ".S"))]
        strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        link = [f"-Wl,--defsym=FLASH={flash},--defsym=RAM={ram}", f"-T{DRIVERS / 'board.ld'}"]
        build = [*toolchain.command("gcc", core), *strict, "-I.", str(DRIVERS / "board.c")]
        toolchain.run([*build, *sources, *link, "-o", "board.elf"], tmp_path)
        qemu = ["qemu-system-arm", "-M", machine, "-display", "none", "-semihosting", "-kernel"]
        done = subprocess.run([*qemu, tmp_path / "board.elf"], capture_output=True, timeout=120)
        assert read_line(done.stderr.decode(), plan).ok == good == (done.returncode == 0)


def test_a_fault_shows_through_a_softmax_that_never_changes(tmp_path):
    model = b.build([b.conv(8, 3), b.global_mean(), b.dense(1), b.softmax()], window=12, frame=2)
    assert (
        len(set(dl.check_parity(dl.make_plan(model), core=None).outputs["NumPy window"].flat)) == 1
    )
    files = exported(dl.make_plan(model), tmp_path)
    assert on_host(files).model_self_test() == 0
    assert on_host(with_wrong_weight(files)).model_self_test() == 1


@pytest.mark.parametrize(
    ("model", "stride"),
    [
        (SMALL, 1000),
        (b.build([b.conv(4, 3), b.max_pool(2), b.dense(3), b.softmax()], window=12), 3),
        (dl.carry_state(b.build([b.lstm(4), b.global_mean()], window=9)), 2),
    ],
)
def test_it_passes_with_gaps_logits_in_a_ring_and_a_carried_state(model, stride, tmp_path):
    assert on_host(exported(dl.make_plan(model, stride), tmp_path, "a"), "a").a_self_test() == 0


def test_the_line_goes_from_the_users_clock_to_the_verdict(tmp_path):
    plan = dl.report(SMALL, 4).plan
    library, line = (
        on_host(exported(plan, tmp_path, "gait"), "gait"),
        ctypes.create_string_buffer(128),
    )
    # Reading the clock takes 7 cycles, and one push in four 90,000 instead of 10,000. It wraps.
    steps = itertools.cycle([5, 7, 10_007] * 3 + [5, 7, 90_007])
    times = itertools.accumulate(steps, initial=2**32 - 10**6)
    next(times)
    clock = ctypes.CFUNCTYPE(ctypes.c_uint32)(lambda: next(times) % 2**32)
    state = (ctypes.c_uint32 * plan.state_bytes)()
    assert library.gait_self_test_timed(state, clock, line) == 0
    text = f"[00:01.2] <inf> app: {line.value.decode()}\r\n"
    assert "stride=4 decision=120000 mean=30000 worst=90000 cycles" in text

    given = dl.Assumptions(sample_rate=1000)
    assert not dl.report(SMALL, 4, assumptions=given).verdict.problems
    verdict = dl.report(SMALL, 4, assumptions=given, self_test=text).verdict
    assert verdict.ms == (1.5, 1.5) and "worst push does not finish" in verdict.problems[0]
    assert "your board" in repr(verdict_page(verdict)) and "estimate" in repr(verdict_page(verdict))
    failed = dl.judge(verdict.measurement, self_test=text.replace(" ok ", " FAILED "))
    assert "self-test failed" in failed.problems[0] and failed.cycles == failed.estimated_cycles
    for stride, words, wrong in [(2, "another export", text), (4, "whole line", text[:-12])]:
        with pytest.raises(dl.Refused, match=words):
            dl.report(SMALL, stride, self_test=wrong)


def test_export_writes_nothing_without_parity(tmp_path, monkeypatch, capsys):
    SMALL.save(tmp_path / "small.tflite")
    generate, out = compiled.generate, tmp_path / "out"
    monkeypatch.setattr(compiled, "generate", lambda plan: with_wrong_weight(generate(plan)))
    words = ["export", str(tmp_path / "small.tflite"), "--out", str(out)]
    assert cli.main(words) == 1 and not out.exists()
    assert "Nothing was exported" in capsys.readouterr().err
    assert cli.main([*words, "--no-check", "--self-test"]) == 0
    assert (out / "model_self_test.c").exists()
    assert cli.main([*words, "--no-check"]) == 0 and not (out / "model_self_test.c").exists()


@pytest.mark.parametrize("real", [False, True])
def test_an_interrupted_export_leaves_the_old_or_the_new_one(real, tmp_path, monkeypatch):
    first, second = dl.make_plan(SMALL), dl.make_plan(SMALL, 2)
    dl.export(second, tmp_path / "new", check=False)
    old, new, replace = exported(first, tmp_path / "old"), contents(tmp_path / "new"), os.replace
    for last in range(len(new)):
        calls = itertools.count()

        def interrupted(*paths, last=last, calls=calls):
            replace(*paths)
            if next(calls) == last and not real:
                raise KeyboardInterrupt
            if real:
                signal.raise_signal(signal.SIGINT)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(os, "replace", interrupted)
            dl.export(second, tmp_path / "old", check=False)
        assert contents(tmp_path / "old") == (new if real else old)
