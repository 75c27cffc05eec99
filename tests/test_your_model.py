"""The answer, on the page and in a terminal."""

import base64
import io
import re
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import deltalab as dl
from deltalab import builder as b
from deltalab import cli, limits, typed
from deltalab.answer.answer import Answer, per_window
from deltalab.answer.pages import headline
from deltalab.cores.devices import DEFAULT_DEVICE
from deltalab.plots.download import Download
from deltalab.plots.your_model import your_model
from deltalab.verify.board import fingerprint

HEAD = [b.global_mean(), b.dense(3)]
PADDED = b.build([b.conv(8, 3, padding="same"), *HEAD], window=8, frame=2)
TARGET = dl.devices()[DEFAULT_DEVICE].target


@pytest.fixture
def panel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Emulating the other strides takes most of the time, and has a test of its own.
    monkeypatch.setattr(Answer, "by_stride", lambda self: {self.report.plan.stride: self.speedup})
    PADDED.save(tmp_path / "small.tflite")
    return your_model(str(tmp_path / "small.tflite"))


def text(panel):
    return "\n".join(map(repr, panel.parts))


def upload(control, name, content):
    details = {"type": "", "size": len(content), "last_modified": datetime.now(UTC)}
    control.upload.value = ({"name": name, "content": memoryview(content), **details},)


def downloaded(panel):
    link = re.search(r'base64,([^"]+)', panel.body.children[1].value)[1]
    archive = zipfile.ZipFile(io.BytesIO(base64.b64decode(link)))
    return {name: archive.read(name) for name in archive.namelist()}


def test_from_uploads_to_the_download(panel, tmp_path):
    controls = panel.controls
    upload(controls["model"], "<img src=x>$x$.tflite", PADDED.origin.content)
    page = "".join(child.value for child in panel.body.children[:3])
    assert "&lt;img src=x&gt;" in page and "<img" not in page
    assert controls["model"].box.value == "<img src=x>$x$.tflite (uploaded)"
    upload(controls["recording"], "walk.csv", b"<b>,y,z\n" + b"1,-1,99\n2,0,99\n" * 20)
    assert "'walk.csv' is not used" in text(panel) and 'the field "columns"' in text(panel)
    controls["columns"].value = "y, z"
    assert "clips" in text(panel) and "every byte of 33 decisions" in text(panel)
    assert "From 'walk.csv', took columns" in text(panel) and "--" not in text(panel)
    controls["recording"].remove.click()
    assert "walk.csv" not in text(panel) and controls["recording"].box.value == ""

    controls["stride"].value, controls["name"].value, controls["budget"].value = (
        "4",
        "gait ",
        "8 KB",
    )
    plan, files = dl.make_plan(PADDED, 4, 8192, target=TARGET), downloaded(panel)
    about = files.pop("gait_about.txt").decode()
    assert PADDED.digest in about and "8,192 B" in about
    assert panel.parts[1].file == "img_src_x_x_stride_4.zip"
    assert files == {p.name: p.read_bytes() for p in dl.export(plan, tmp_path / "c", "gait", True)}

    line = (
        f"self-test ok plan={fingerprint(plan)} stride=4 decision=8000 mean=2000 worst=4000 cycles"
    )
    controls["self_test"].value = line
    assert "0.100 ms (measured on your board)" in text(panel)
    controls["stride"].value = "2"
    assert "another export" in text(panel) and "measured on" not in text(panel)


def test_bad_input_leaves_only_its_refusal(panel, monkeypatch):
    controls = panel.controls
    for control, value, words in [
        (controls["stride"], "0", "stride must be"),
        (controls["stride"], "", "stride must be"),
        (controls["budget"], "12", "smallest budget"),
        (controls["budget"], "lots", "budget must be"),
        (controls["reserved"], "-1", "reserved ram must be"),
        (controls["rate"], "", "sample rate must be"),
        (controls["time_axis"], "9", "no axis 9"),
        (controls["frame_size"], "1", "cuts through a sample"),
        (controls["self_test"], "<script>", "not a whole line"),
        (controls["name"], "<script>", "C identifier"),
        (controls["model"].box, "~models/mine.tflite", "not a file"),
        (controls["model"].box, "", "Upload a model"),
    ]:
        start, control.value = control.value, value
        (message,) = (child.value for child in panel.body.children)
        assert words in message and "<script" not in message
        with monkeypatch.context() as patch:
            patch.setattr(panel, "view", lambda **_: [])
            control.value = start
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 100)
    upload(controls["model"], "large.tflite", PADDED.origin.content)
    assert "type its path instead" in text(panel)


def test_running_the_cell_again_keeps_the_settings_and_finds_a_new_device(panel, tmp_path):
    upload(panel.controls["model"], "mine.tflite", PADDED.origin.content)
    Path("devices.toml").write_text('[Mine]\ncore = "M4"\nmhz = 64\nsram_kb = 32\nflash_kb = 256')
    again = your_model(str(tmp_path / "small.tflite"))
    assert "mine at stride 1" in text(again) and "Mine" in again.controls["device"].options
    assert again.controls["model"].box.value == "mine.tflite (uploaded)"


def test_unpadding_and_the_stride_study_on_a_labelled_recording(panel):
    values = np.random.default_rng(0).normal(size=(200, 2))
    rows = [f"{x},{y},{at // 50 % 3}" for at, (x, y) in enumerate(values)]
    panel.controls["labels"].value, panel.controls["unpad"].value = "doing", True
    upload(panel.controls["recording"], "day.csv", "\n".join(["x,y,doing", *rows]).encode())
    assert "Accuracy is" in text(panel) and "median delay" in text(panel)
    assert dl.load(downloaded(panel)["small_unpadded.tflite"]).window == PADDED.window + 2


def test_a_float_model_is_converted_only_when_asked(panel, tmp_path):
    pytest.importorskip("ai_edge_litert")
    path = Path(__file__).parent / "float_models" / "flatten_dense__b1_float.tflite"
    upload(panel.controls["model"], "gait.tflite", path.read_bytes())
    assert 'tick "convert to int8"' in text(panel)
    panel.controls["convert"].value = True
    assert "needs a recording" in text(panel)
    np.save(tmp_path / "walk.npy", np.random.default_rng(0).normal(size=(600, 3)))
    panel.controls["recording"].box.value = "walk.npy"
    assert "decisions agree" in text(panel) and isinstance(panel.parts[1], Download)
    assert "gait_int8.tflite" in downloaded(panel)


SHARING = [b.conv(16, 5), b.conv(16, 5), *HEAD]


@pytest.mark.parametrize(
    ("layers", "options", "start", "words"),
    [
        (SHARING, [], "Yes. ", "times as fast as per window, and the battery lasts"),
        (SHARING, ["--stride", "32", "--sample-rate", "4000"], "No, it gains", "frames in a"),
        (SHARING, ["--reserved-ram", "1MB"], "No, not with", "no plan fits"),
        ([b.flatten(), b.dense(64), b.dense(3)], [], "No, it gains too little", "one column"),
    ],
)
def test_a_report_leads_with_its_answer(layers, options, start, words, tmp_path, capsys):
    b.build(layers, window=32).save(tmp_path / "m.tflite")
    assert cli.main(["report", str(tmp_path / "m.tflite"), "--profile", *options]) == 0
    answer, rest = capsys.readouterr().out.split("For its C: deltalab export")
    assert answer.startswith(start) and words in answer and len(rest.splitlines()) < 80


def test_the_answer_and_its_plot_are_for_the_plan_within_the_budget():
    model, device = b.build(SHARING, window=32), dl.devices()[DEFAULT_DEVICE]
    budget = dl.plan_front(model, 4, TARGET)[0].ram_bytes
    baseline = per_window(model, 4, budget, device)
    small, fast = (Answer(dl.report(model, 4, each), baseline) for each in (budget, None))
    assert small.by_stride()[4] == small.speedup < fast.speedup
    assert "give a RAM budget" not in repr(headline(small))

    rate = 1000 / fast.report.verdict.worst_push_ms.worst * 1.05
    hurried = Answer(dl.report(model, 4, assumptions=dl.Assumptions(rate)), baseline)
    assert re.match(r"Yes, with a queue\. .* buffer up to \d+ samples", repr(headline(hurried)))


@pytest.mark.parametrize("written", ["8192", " 8,192 ", "8 KB", "8k", "8 KiB", "8,192 B", "8 192"])
def test_sizes_as_people_write_them(written):
    assert typed.size(written) == 8192
