"""One question has one answer, which counts everything, and next steps that work."""

import json
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest
from notebook_runner import run_notebook, set_controls

import deltalab as dl
from deltalab import builder as b
from deltalab.answer import pages
from deltalab.answer.pages import page_of
from deltalab.cli import main
from deltalab.cores.devices import Device
from deltalab.examples import WORKOUT
from deltalab.verify.self_test import fingerprint

pytestmark = pytest.mark.usefixtures("shortcuts")
HEAD = [b.global_mean(), b.dense(3)]
SHARING = b.build([b.conv(16, 5), b.conv(16, 5), *HEAD], window=32)


def as_json(capsys, *words):
    assert main([*map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def line_for(verdict, cycles):
    mark = fingerprint(verdict.measurement.code, verdict.device)
    return f"self-test ok plan={mark} stride=1 decision={cycles} mean=1 worst={cycles} cycles"


def test_every_front_end_gives_the_same_figures(capsys, tmp_path):
    model, device = dl.shipped(), "nRF52840"
    words = "watch_valid", "--stride", "8", "--ram-budget", "16384", "--device", device
    printed, report = as_json(capsys, "report", *words), dl.report(model, 8, "16 KB", device)
    assert printed == json.loads(json.dumps(report.as_dict()))
    panel = run_notebook(10, "answer")["answer"]
    set_controls(panel, stride=8, ram_budget="16 KB", device=device)
    front = run_notebook(
        7, "front", model="dl.shipped()", stride=8, budget=16384, device=repr(device)
    )
    verdicts = [
        panel.value.verdict,
        dl.judge(dl.measure(model, 8, 16384, device=device)),
        dl.judge(*dl.sweep(model, [8], device=device, ram_budget=16384)),
    ]
    cycles = printed["device_cycles_per_decision"]
    assert {round(each.cycles) for each in verdicts} == {cycles}
    assert dl.judge(dl.measure(model, 8, 16384), device).cycles > cycles  # not tuned for the part
    assert f"estimate of {cycles:,} cycles" in repr(front["front"])
    assert main(["export", *words, "--out", str(tmp_path), "--no-check", "--self-test"]) == 0
    assert line_for(report.verdict, 1).split()[2] in (tmp_path / "model_self_test.c").read_text()


def test_the_first_step_is_a_stride_that_lines_up_and_each_command_gives_its_gain(capsys):
    assert main(["report", "watch_pooled", "--stride", "25"]) == 0
    text = capsys.readouterr().out
    assert sum(1 + len(line[1:]) // 100 for line in text.splitlines()) <= 25
    found = as_json(capsys, "report", "watch_pooled", "--stride", 25)
    steps = found["answer"]["next_steps"]
    assert steps[0]["command"] == "deltalab report watch_pooled --stride 24" and len(steps) == 2
    for step in steps:
        assert step["exact"] and step["command"] in text
        after = as_json(capsys, *shlex.split(step["command"])[1:])
        load = after["device_cycles_per_decision"] / after["stride"]
        assert found["device_cycles_per_decision"] / 25 / load == pytest.approx(step["gain"], 0.001)


def test_steps_that_make_another_model_come_last_and_can_be_pasted(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    b.build([b.conv(32, 5, padding="same")] * 2 + HEAD, window=32).save("my net.tflite")
    *exact, last = as_json(capsys, "report", "my net.tflite")["answer"]["next_steps"]
    assert (
        all(step["exact"] and step["gain"] < last["gain"] for step in exact) and not last["exact"]
    )
    assert main(shlex.split(last["command"])[1:]) == 0 and len(list(tmp_path.iterdir())) == 2
    assert "decides 4 samples later" in last["about"]
    np.save("RECORDING.npy", np.random.default_rng(0).normal(0, 1, (200, 6)))
    price = last["price_command"].replace("RECORDING", "RECORDING.npy --accept-loss")
    assert main(shlex.split(price)[1:]) == 0 and "agree" in capsys.readouterr().out


def test_commands_work_for_a_file_whose_name_starts_with_a_dash(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    b.build([b.conv(16, 5, padding="same"), *HEAD], window=32).save("-x.tflite")
    assert main(["report", "--", "-x.tflite"]) == 0
    commands = re.findall(r"(?m)^(?: +|For its C: )deltalab (.*)", capsys.readouterr().out)
    assert {"unpad", "export"} <= {command.split()[0] for command in commands}
    assert [main(shlex.split(command)) for command in commands] == [0] * len(commands)


def test_a_plan_that_is_too_slow_gets_only_steps_that_keep_up_and_no_export(tmp_path, capsys):
    model = b.build([b.conv(16, 8, stride=4, padding="same"), b.conv(32, 5), *HEAD], window=128)
    model.save(path := tmp_path / "m.tflite")
    rate = round(6 * dl.report(model).verdict.highest_rate)
    report = dl.report(model, assumptions=dl.Assumptions(rate))
    assert report.next_steps and not report.yes
    for step in report.next_steps:
        assert step.verdict.load.worst <= 1
        assert step.gain == pytest.approx(report.verdict.load.worst / step.verdict.load.worst)
    assert main(["report", str(path), "--sample-rate", str(rate)]) == 0
    assert "deltalab export" not in capsys.readouterr().out


@pytest.mark.parametrize(("name", "path"), [("Esp32-c3", "M3"), ("m55m1", "M4")])
def test_a_core_with_no_timing_table_claims_no_time_until_a_board_gives_it(name, path, capsys):
    printed = as_json(capsys, "report", "watch_valid", "--stride", 8, "--device", name)
    emulated = [
        dl.measure(dl.shipped(), 8, variant=v, core=path) for v in ("tuned window", "tuned delta")
    ]
    assert printed["answer"]["speedup"] == pytest.approx(
        emulated[0].cycles / emulated[1].cycles, 0.1
    )
    assert printed["answer"]["headline"].startswith("Yes, if it keeps up.")
    assert "vendor's vector kernels" in " ".join(printed["answer"]["reasons"])
    claims = [printed["estimate"][key] for key in ("ms", "load", "battery_days", "microjoules")]
    assert claims == [None] * 4 and printed["device_cycles_per_decision"] is None
    report = dl.report(dl.shipped(), 8, device=name)
    assert not re.search("ms per|CPU load|days", repr(page_of(report)))
    assert report.measurement.device_cycles is None
    with pytest.raises(dl.Refused, match="no timing table"):
        _ = report.verdict.load
    timed = dl.report(dl.shipped(), 8, device=name, self_test=line_for(report.verdict, 480_000))
    assert timed.verdict.ms.worst == pytest.approx(480 / timed.verdict.device.mhz)
    assert timed.speedup == report.speedup and "battery days" in repr(page_of(timed))


def test_guesses_are_on_the_first_screen_and_quirks_are_not():
    assert "Guessed" not in repr(pages.answer(dl.report(SHARING)))
    assert "its wait states" in repr(pages.answer(dl.report(SHARING, device="nRF52840")))
    report = dl.report(b.build([b.lstm(8), b.crop(-1)], window=16))
    assert "keeps its state" in repr(pages.details(report))
    assert "keeps its state" not in repr(pages.answer(report))


def test_frames_that_the_first_layer_takes_apart_get_a_step(tmp_path, capsys):
    path = tmp_path / "m.tflite"
    b.build([b.conv(8, 8, stride=4), *HEAD], window=240, frame=1).save(
        path := tmp_path / "m.tflite"
    )
    found = as_json(capsys, "report", path, "--frame-size", 20, "--sample-rate", 10)["answer"]
    step = found["next_steps"][0]
    assert step["command"].endswith("m.tflite --frame-size 1 --stride 20 --sample-rate 200")
    assert step["exact"] and as_json(capsys, *shlex.split(step["command"])[1:])["answer"]["yes"]


def test_carrying_the_state_is_offered_with_its_gain():
    model = b.build([b.lstm(8), b.crop(-1)], window=16)
    step = dl.report(model).next_steps[-1]
    carried = dl.report(dl.carry_state(model))
    assert not step.exact and step.gain > 5 and step.verdict.cycles == carried.verdict.cycles
    assert carried.per_window.cycles == dl.report(model).per_window.cycles


def test_a_step_is_offered_only_if_it_removes_the_obstacle():
    first = dl.report(SHARING, assumptions=dl.Assumptions(50)).verdict
    given = dl.Assumptions(1.05 * 50 / first.load.worst, reserved_ram=131_072 - first.ram_bytes + 1)
    found = dl.report(SHARING, assumptions=given)
    assert len(found.verdict.obstacles) == 2 and not found.next_steps[0].verdict.obstacles
    hopeless = dl.report(SHARING, assumptions=dl.Assumptions(reserved_ram="1 MB"))
    assert not hopeless.yes and not hopeless.next_steps and "No smaller plan" in hopeless.reasons[1]


@pytest.mark.parametrize(
    ("model", "stride", "start", "words"),
    [
        (SHARING, 1, "Yes, up to ", "computed once"),
        (SHARING, 32, "No, it gains too little", "do not overlap"),
        (
            b.build([b.flatten(), b.dense(64)], window=32),
            1,
            "No, it gains too little",
            "one column",
        ),
    ],
)
def test_the_answer_says_why(model, stride, start, words):
    found = dl.report(model, stride)
    assert found.headline.startswith(start) and words in " ".join(found.reasons)


def test_a_boards_line_counts_for_its_own_plan_and_chip_only():
    found = dl.report(SHARING)
    near, slow = (line_for(found.verdict, round(k * found.verdict.cycles)) for k in (1.2, 100))
    assert "board" not in dl.report(SHARING, self_test=near).headline
    assert "no clock ran" in repr(dl.report(SHARING, self_test=line_for(found.verdict, 0)))
    on_board = dl.report(SHARING, self_test=slow)
    assert on_board.speedup == found.speedup and "by the estimate" in on_board.headline
    assert on_board.per_window.cycles == pytest.approx(100 * found.per_window.cycles, rel=0.001)
    assert "Your board takes 100 times that" in on_board.headline
    microseconds = line_for(found.verdict, round(found.verdict.cycles / 80))
    with pytest.raises(dl.Refused, match=r"clock must count the CPU's cycles.*by 80"):
        dl.report(SHARING, self_test=microseconds)
    assert found.measurement.device_cycles == found.verdict.cycles > found.measurement.cycles
    other = dl.measure(b.build([b.conv(8, 5), *HEAD], window=32))
    for measurement, device in ((other, None), (found.measurement, "nRF52840")):
        with pytest.raises(dl.Refused, match="another export"):
            dl.judge(measurement, device, self_test=near)


def test_without_a_rate_it_gives_the_highest_and_no_battery_life(tmp_path, capsys):
    SHARING.save(path := tmp_path / "m.tflite")
    assert main(["report", str(path), "--stride", "4", "--details"]) == 0
    text, found = (
        capsys.readouterr().out,
        as_json(capsys, "report", path, "--stride", 4)["estimate"],
    )
    assert "battery days" not in text and "--sample-rate" in text
    assert f"Yes, up to {found['highest_sample_rate']:,.0f} Hz" in text
    assert found["sample_rate_assumed"] and len(found["battery_days"]) == 2
    for factor, yes in ((0.99, True), (1.01, False)):
        given = dl.Assumptions(factor * found["highest_sample_rate"])
        assert dl.report(SHARING, 4, assumptions=given).yes == yes
    assert not dl.report(dl.shipped(), 8).as_dict()["estimate"]["sample_rate_assumed"]


def test_a_front_end_and_a_sensor_count(capsys):
    alone = as_json(capsys, "report", "watch_valid", "--stride", 8)
    more = "--frame-cycles", "100,000", "--sensor-ua", 500
    found = as_json(capsys, "report", "watch_valid", "--stride", 8, *more)
    own, window = found["device_cycles_per_decision"], found["estimate"]["per_window_cycles"]
    assert found["answer"]["speedup"] == pytest.approx((window + 8e5) / (own + 8e5), rel=0.001)
    assert "network alone" in alone["answer"]["headline"]
    assert "network alone" not in found["answer"]["headline"]
    for key, added in (("load", 1e5 * 50 / 80e6), ("worst_push_ms", 1.25)):
        assert found["estimate"][key][0] - alone["estimate"][key][0] == pytest.approx(0.92 * added)
    ua = [225_000 / 24 / each["estimate"]["battery_days"][0] for each in (alone, found)]
    assert ua[1] - ua[0] == pytest.approx(500 + 0.92 * 500, rel=0.001)


def test_an_export_for_a_part_fits_it_or_is_refused(tmp_path):
    model, small = dl.shipped("watch_tcn"), "STM32G031x8"
    plan = dl.make_plan(model, device=small)
    assert plan.ram_bytes + model.output_size <= 8192 < dl.make_plan(model).ram_bytes
    assert dl.plan_front(model, device=small)[-1].ram_bytes == plan.ram_bytes
    long_output = b.build([b.conv(40, 3)], window=120)
    tiny = Device("tiny", "M4", 10, 64, 1)
    for wrong, device, words in (
        (long_output, small, "short .*output 4,720"),
        (SHARING, tiny, "Flash is .* short"),
    ):
        assert not dl.report(wrong, 8, device=device).yes
        with pytest.raises(dl.Refused, match=words):
            dl.export(dl.make_plan(wrong, 8, device=device), tmp_path, check=False)
    assert not list(tmp_path.iterdir())
    tight = replace(tiny, flash_kb=dl.measure(SHARING).flash_bytes / 900)
    with pytest.warns(UserWarning, match="depends on the compiler"):
        dl.export(dl.make_plan(SHARING, device=tight), tmp_path, check=False)


def test_a_plan_for_a_part_leaves_room_for_its_queue(tmp_path):
    model, part = dl.shipped("watch_pooled"), dl.devices()["STM32G031x8"]
    fast = replace(model, metadata=replace(model.metadata, sample_rate=1000))
    plan = dl.make_plan(fast, 16, device=part)
    tight = replace(part, sram_kb=(plan.ram_bytes + model.output_size + 4) / 1024)
    with pytest.raises(dl.Refused, match=r"RAM is .* short .*queue"):
        dl.export(replace(plan, device=tight), tmp_path, check=False)
    assert dl.make_plan(fast, 16, device=tight).ram_bytes < plan.ram_bytes


def test_size_alone_changes_nothing_where_no_part_is_named(tmp_path):
    large = b.build([b.conv(128, 1), b.global_mean()], window=900)
    plan = dl.make_plan(large)
    assert plan.state_bytes > 96 * 1024 > dl.make_plan(large, device="STM32L476RG").state_bytes
    assert dl.export(plan, tmp_path, check=False)
    assert "largest bank" in dl.judge(dl.measure(large)).problems[0]


@pytest.mark.parametrize("function", [dl.make_plan, dl.measure, dl.report, dl.unpad, dl.workout])
def test_a_name_in_place_of_a_model_is_refused(function):
    with pytest.raises(dl.Refused, match=r"takes a model, not 'watch_valid'.*dl\.shipped"):
        function("watch_valid")


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda m: dl.compare("watch_valid", m, dl.workout()), "As old, dl.compare takes a model"),
        (lambda m: dl.run(m, dl.workout()), "takes a plan, not Model"),
        (lambda m: dl.judge(dl.make_plan(m)), "takes a measurement, not Plan"),
        (lambda m: dl.report(m, assumptions={"sample_rate": 3}), "takes dl.Assumptions"),
        (lambda m: dl.make_plan(m, device=["nRF52832"]), "takes a device's name, not list"),
        (lambda m: dl.sweep(m, 8), "As strides, dl.sweep takes a list"),
        (lambda m: dl.load(m), "takes a path, not Model"),
        (lambda m: dl.read_recording(dl.workout(), m), "takes a path, not ndarray"),
    ],
)
def test_one_kind_of_argument_in_place_of_another_is_refused(call, said):
    with pytest.raises(dl.Refused, match=said):
        call(dl.shipped())


def test_carrying_the_state_is_a_step_with_a_price(tmp_path, capsys):
    model = b.build([b.conv(4, 3, stride=2), b.gru(8), b.crop(-1), b.dense(3)], window=48)
    (step,) = (step for step in dl.report(model, 3).next_steps if not step.exact)
    assert step.case.model.carries_state and step.case.stride == 2 and step.gain > 3
    *_, offered = as_json(capsys, "report", "watch_gru", "--stride", 8)["answer"]["next_steps"]
    assert main(shlex.split(offered["price_command"].replace("RECORDING", str(WORKOUT)))[1:]) == 0
    price = dl.compare(
        gru := dl.shipped("watch_gru"), dl.carry_state(gru), dl.workout(gru), stride=8
    )
    assert 0.5 < price.agreement < 1 and f"{price.agreement:.1%}" in capsys.readouterr().err
