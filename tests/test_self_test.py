"""An export proves itself: before it is written, on this computer, and as firmware in QEMU."""

import ctypes
import itertools
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import BOARDS, needs, needs_tflm, on_emulated_board

import deltalab as dl
from deltalab import builder as b
from deltalab import cli
from deltalab.answer.pages import page_of
from deltalab.emulate import toolchain
from deltalab.engines import compiled, tflm

SMALL = b.build([b.conv(8, 3), b.global_mean(), b.dense(3), b.softmax()], window=12, frame=2)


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
    plan = dl.make_plan(dl.shipped(), 8, target=core)
    files = exported(plan, tmp_path)
    for good, own in ((True, files), (False, with_wrong_weight(files))):
        (tmp_path / "model_weights.h").write_text(own["model_weights.h"])
        done = on_emulated_board(tmp_path, core)
        board = dl.judge(dl.measure(plan.source, 8, core=core), self_test=done.stderr).board
        assert board.ok == good == (done.returncode == 0)


@needs("qemu-system-arm")
@needs("arm-none-eabi-gcc")
def test_a_line_from_another_kind_of_core_is_refused(tmp_path):
    exported(dl.make_plan(SMALL), tmp_path)
    done = on_emulated_board(tmp_path, "M3")
    assert done.returncode == 0
    with pytest.raises(dl.Refused, match="another kind of core"):
        dl.judge(dl.measure(SMALL), self_test=done.stderr)


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("cpu", ["cortex-m7", "cortex-m55"])
def test_later_cores_find_and_unlock_their_counter(cpu, tmp_path):
    exported(dl.make_plan(SMALL), tmp_path)
    command = ["arm-none-eabi-gcc", "-mthumb", f"-mcpu={cpu}", "-E", "model_self_test.c"]
    source = toolchain.run(command, tmp_path)
    assert "return dwt_cycles" in source and "0xc5acce55" in source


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
    assert "your board" in repr(page_of(verdict)) and "estimate" in repr(page_of(verdict))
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


def test_two_exports_at_once_leave_one_of_them_whole(tmp_path, monkeypatch):
    plans, replace = [dl.make_plan(SMALL, stride) for stride in (1, 2)], os.replace
    wholes = [compiled.generate(plan) for plan in plans]
    inside, most = set(), []

    def slowly(source, target):
        inside.add(Path(source).parent)
        time.sleep(0.02)
        most.append(sum(folder.exists() for folder in inside.copy()))
        replace(source, target)

    monkeypatch.setattr(os, "replace", slowly)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda plan: dl.export(plan, tmp_path, check=False), plans))
    assert contents(tmp_path) in wholes and max(most) == 1


@needs_tflm
def test_export_refuses_if_the_reference_crashed(tmp_path, monkeypatch, capsys):
    (tmp_path / "worker.py").write_text("import os; os.abort()")
    monkeypatch.setattr(tflm, "_WORKER", tmp_path / "worker.py")
    words = ["export", "watch_pooled", "--stride", "64", "--out", str(tmp_path / "out")]
    assert cli.main(words) == 2 and "--no-check" in capsys.readouterr().err
    assert not (tmp_path / "out").exists() and cli.main([*words, "--no-check"]) == 0
