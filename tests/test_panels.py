"""Panels follow their controls and their cells, and never leave an old result standing."""

import io
import re
import threading
import warnings
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from notebook_runner import run_notebook, set_controls
from support import needs, on_emulated_board
from traitlets.utils.bunch import Bunch

import deltalab as dl
from deltalab import builder as b
from deltalab import limits, plots, typed
from deltalab.answer.page import Page, Table
from deltalab.examples import WORKOUT
from deltalab.formats import flatfile
from deltalab.model.ends import Metadata
from deltalab.plots import panels

pytestmark = pytest.mark.usefixtures("shortcuts")
PADDED = b.build([b.conv(16, 3, padding="same"), b.global_mean(), b.dense(3)], window=24, frame=2)
ONNX = Path(__file__).with_name("float_models") / "pooled_script.onnx"


def upload(control, content, *names):
    details = {"type": "", "size": len(content), "last_modified": datetime.now(UTC)}
    control.widgets[-1].value = [Bunch(name=name, content=content, **details) for name in names]


def files_of(download):
    archive = zipfile.ZipFile(io.BytesIO(download.value.content))
    return {name: archive.read(name) for name in archive.namelist()}


def test_a_change_withdraws_every_later_step_at_once_and_the_last_change_wins():
    gate, seen = threading.Event(), []

    @plots.panel(size=plots.slider([1, 2, 4, 9000], 1, "bytes"))
    def first(size):
        assert size == 1 or gate.wait(60)
        seen.append(size)
        return f"size {size}"

    @plots.panel(text=first)
    def second(text):
        return f"link to {text}"

    for size in ("2", "4", "8 KB"):
        first.controls["size"].box.value = size  # returns while the view is held up
    assert "size" not in repr(first) + repr(second) and second.value is None
    gate.set()
    first.wait()
    assert second.value == "link to size 8192" and 4 not in seen


@pytest.mark.parametrize(
    ("error", "words"), [(dl.Refused("Too big."), "Refused: Too big."), (KeyError(7), "KeyError")]
)
def test_the_old_view_never_outlives_a_failure(error, words):
    panels._PANELS.clear()

    @plots.panel(size=plots.slider([0, 1], 0))
    def failing(size):
        warnings.warn("A doubt.", stacklevel=1)
        if size:
            raise error
        return plots.bars("old", "", {"a": 1})

    assert failing.picture and "A doubt." in repr(failing)
    assert words in set_controls(failing, size=1) and failing.picture is failing.value is None


def test_running_a_cell_again_keeps_what_was_set_unless_the_cell_changed():
    def opened(budget):
        @plots.panel(budget=plots.slider([1, 20], budget), stride=plots.slider([1, 2, 8], 1))
        def again(budget, stride):
            return f"{budget} {stride}"

        return again

    panel = opened(20)
    panel.controls["stride"].widgets[0].value = 2
    set_controls(panel, budget=3)
    assert (opened(20).value, opened(64).value) == ("3 8", "64 8")


@pytest.mark.parametrize("text", ["", "many", "1.5", "-1", "9", "1 KB", "nan"])
def test_a_control_says_beside_it_what_it_takes(text):
    @plots.panel(depth=plots.slider(range(1, 9), 2, "layers"))
    def checked(depth):
        return f"{depth} deep"

    assert "Waiting for “depth”" in set_controls(checked, depth=text) and checked.value is None
    assert checked.controls["depth"].fault.value == "Give a whole number from 1 to 8."
    assert "8 deep" in set_controls(checked, depth=8) and not checked.controls["depth"].fault.value


def test_a_case_that_is_refused_costs_only_its_own_row():
    @plots.panel()
    def several():
        plans = plots.tried(lambda budget: dl.make_plan(PADDED, 1, budget), [10, 9000])
        return plots.table({"budget": budget} for budget in plans)

    assert several.value.rows == [{"budget": 9000}]
    assert re.search(r"No result for 10\. .*“RAM budget” = \d+", repr(several))


def test_a_panel_takes_no_warning_of_another_cell():
    started, warned = threading.Event(), threading.Event()

    @plots.panel(slow=plots.tick())
    def waiting(slow):
        if slow:
            started.set()
            warned.wait(60)

    with pytest.warns(UserWarning, match="Another"):
        waiting.controls["slow"].box.value = True
        started.wait(60)
        warnings.warn("Another cell's.", stacklevel=1)
        warned.set()
        waiting.wait()
    assert "Another" not in repr(waiting)


def test_a_picture_gives_its_figure_also_with_nothing_to_draw(tmp_path):
    picture = plots.chart("", "", "", plots.dots("a", [], []), log="xy")
    picture.figure.savefig(tmp_path / "restyled.svg")
    assert "Nothing to draw" in (tmp_path / "restyled.svg").read_text()


def test_the_speed_and_battery_panels_agree_with_the_report():
    model = dl.shipped("watch_pooled")
    names = run_notebook(6, model='dl.shipped("watch_pooled")', stride=25, device='"STM32U575"')
    report = dl.report(model, 25, device="STM32U575")
    assert f"{report.speedup:,.2f} times as fast" in repr(names["speed"])
    assert names["formula"](model, "STM32U575", [25]) == pytest.approx(report.verdict.cycles, 0.15)
    assert names["battery"].results[-1].battery_days == report.verdict.battery_days
    set_controls(names["speed"], stride=4)
    assert "watch_pooled" in names["battery"].picture.title and "stride 4" in repr(names["battery"])


def test_the_ram_panel_follows_its_cell_and_says_what_would_keep_up():
    front = run_notebook(7, "front", model='dl.shipped("watch_pooled")', budget=6000)["front"]
    assert "budget 6000" in repr(front) and "watch_pooled" in front.picture.title
    too_slow = set_controls(front, sample_rate=1000, device="STM32L073xZ")
    assert "not keep up" in too_slow and re.search("keeps up.*\n.*“stride” = ", too_slow)
    too_small = set_controls(front, ram_budget=1024)
    assert re.search(r"smallest budget .* “RAM budget” = \d+", too_small) and front.picture


@pytest.fixture
def steps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_notebook(10)
    upload(names["bring"].controls["model"], PADDED.origin.content, "<img src=x>$x$.tflite")
    names["bring"].wait()
    return [names[name] for name in ("bring", "loaded", "look", "prepare", "answer", "download")]


def test_from_uploads_to_the_download(steps, tmp_path, monkeypatch):
    bring, loaded, look, prepare, answer, download = steps
    assert (
        "&lt;img src=x&gt;" in answer.page._repr_html_() and "<img" not in answer.page._repr_html_()
    )
    rows = [f"{x:.2f},{y:.2f},99" for x, y in np.random.default_rng(0).normal(size=(200, 2))]
    upload(bring.controls["recording"], "\n".join(["a,b,c", *rows]).encode(), "walk.csv", "run.csv")
    bring.wait()
    assert (
        "“columns” = a,b" in repr(prepare) and "--" not in repr(prepare) and download.value is None
    )
    set_controls(bring, columns="a, c")
    assert look.picture and "50.0% clipped" in repr(look) and "values clip" in repr(prepare)
    set_controls(bring, allow_clipping=True)
    assert len(prepare.value["signal"]) == 400 and "dl.unpad" not in repr(answer)
    assert "none" in set_controls(answer, ram_budget="none") and "“unpad”" in repr(answer)
    set_controls(answer, stride=4, ram_budget="8 KB")
    set_controls(download, name="gait")
    files, plan = files_of(download), dl.make_plan(PADDED, 4, 8192)
    about = files.pop("gait_about.txt").decode()
    assert (
        PADDED.digest in about and "8,192 B" in about and "walk.csv" in about and "run.csv" in about
    )
    assert files.pop("img_src_x_x.tflite") == PADDED.origin.content
    assert files == {p.name: p.read_bytes() for p in dl.export(plan, tmp_path / "c", "gait", True)}
    set_controls(download, package=True)
    assert "gait/library.properties" in files_of(download)

    for panel, name, value, words in [
        (answer, "stride", "", "Waiting for “stride”"),
        (bring, "model", "~/absent.tflite", "not a file"),
    ]:
        set_controls(panel, **{name: value})
        assert words in repr(loaded) + repr(answer) and download.value is None
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 100)
    upload(bring.controls["model"], PADDED.origin.content, "large.tflite")
    bring.wait()
    assert "type its path instead" in bring.controls["model"].fault.value


@needs("qemu-system-arm")
@needs("arm-none-eabi-gcc")
def test_a_line_from_an_emulated_cortex_m_moves_time_speedup_battery_and_answer(steps, tmp_path):
    bring, *_, answer, download = steps
    set_controls(bring, sample_rate=50)
    before = answer.value
    for name, content in files_of(download).items():
        Path(tmp_path, name).write_bytes(content)
    window = before.per_window.cycles
    line = on_emulated_board(tmp_path, "M4", f"-DCYCLES_PER_PUSH={2 * round(window)}").stderr
    said, after = set_controls(answer, self_test=line.strip()), answer.value
    assert before.yes and after.verdict.cycles == 2 * round(window)
    assert after.speedup == before.speedup and "by the estimate" in said
    assert after.verdict.ms.best == pytest.approx(2 * window / 80_000, rel=0.001)
    assert after.per_window.days < after.verdict.days < before.per_window.days < before.verdict.days
    assert "your board" in said and "Your board takes" in said.splitlines()[0]
    assert "another export" in set_controls(answer, device="nRF52840") and download.value is None


def test_text_stays_text():
    page = Page("<i>", Table(["<b>"], [["\x1b[2J</td>"]]))
    assert not re.search("<[ib]>|</td></td>", page._repr_html_()) and "\x1b" not in repr(page)
    assert plots.chart("$a_$", "", "", plots.dots("$b_$", 1, 1, ["$c_$"]), log="xy").png


@pytest.mark.parametrize("written", ["8192", " 8,192 ", "8 KB", "8k", "8 KiB", "8,192 B", "8 192"])
def test_sizes_as_people_write_them(written):
    assert typed.size(written) == 8192


def test_converting_takes_the_labels_and_no_bytes(steps):
    pytest.importorskip("onnxruntime")
    bring, loaded, look, prepare, _, download = steps
    upload(bring.controls["model"], ONNX.read_bytes(), "net.onnx")
    upload(bring.controls["recording"], WORKOUT.read_bytes(), "walk.csv")
    set_controls(bring, labels="exercise")
    assert "ccuracy" in set_controls(loaded, convert=True) and download.value
    assert "Accuracy:" in repr(prepare) and look.picture
    set_controls(bring, quantised=True)
    assert "real units" in repr(loaded) and download.value is None


def test_a_recording_is_drawn_also_where_the_outputs_are_pinned(steps, tmp_path):
    bring, _, look, *_ = steps
    summing = b.build([b.conv(4, 3), b.global_mean(), b.dense(1)], window=8, frame=1, seed=11)
    graph = replace(flatfile.read(summing.origin.content), metadata=Metadata(spare_levels=True))
    (tmp_path / "m.tflite").write_bytes(flatfile.write(graph))
    model = dl.load(tmp_path / "m.tflite")
    loud = np.repeat([[-99.0], [99.0]], 50, axis=0)
    with pytest.raises(dl.Refused, match="pinned"):
        dl.run(dl.make_plan(model), dl.quantise(loud, model, allow_clipping=True))
    np.save(tmp_path / "loud.npy", loud)
    set_controls(bring, model=tmp_path / "m.tflite", recording=tmp_path / "loud.npy")
    assert look.picture
