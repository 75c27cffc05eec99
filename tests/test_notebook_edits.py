"""Runs the notebooks as a reader would who changes the first cell, and runs cells again."""

import ast
import itertools
import re

import numpy as np
import pytest
from notebook_runner import cells_of, run_cell, run_notebook, set_controls
from test_docs import read

import deltalab as dl
from deltalab import builder as b
from deltalab import plots
from deltalab.assets import NOTEBOOKS
from deltalab.plots import panels

pytestmark = pytest.mark.usefixtures("shortcuts")
THREE = (
    "dl.builder.build([dl.builder.conv(4, 3, padding='same'), dl.builder.max_pool(2), "
    "dl.builder.gru(4), dl.builder.crop(-1), dl.builder.dense(3)], window=24, frame=3)"
)
MODELS = {name: f'dl.shipped("{name}")' for name in dl.SHIPPED} | {"three": THREE}
STRIDES = "1", "3", "model.window", "model.window + 72"
BAD = "", "many", "2.5", "-1", "1e99"


def pytest_generate_tests(metafunc):
    if "stride" in metafunc.fixturenames:
        cases = [(1, "watch_pooled", "model.window + 72")]
        if metafunc.config.getoption("everything"):
            cases = list(itertools.product(range(1, 9), MODELS, STRIDES))
        metafunc.parametrize(("number", "model", "stride"), cases)


@pytest.mark.filterwarnings("ignore:.*stand in")
def test_a_notebook_runs_with_another_model_and_stride_and_again(number, model, stride):
    panels._PANELS.clear()
    cells = cells_of(number, model=MODELS[model], stride=stride)
    names = {}
    first = [run_cell(cell, names) for cell in cells]
    assert "Traceback" not in str(first) and ("NO PARITY" not in str(first) or number == 2)
    for cell, output in zip(cells, first, strict=True):
        assert run_cell(cell, names) == output, cell


def moves_of(control, random):
    """Its two ends, and for a box of text also what it cannot take."""
    if options := getattr(control.box, "options", None):
        return options[0], options[-1]
    if isinstance(control.box.value, bool):
        return True, False
    if within := getattr(control, "within", None):
        return *within, *BAD
    return random.choice(BAD, 2, replace=False)  # any text may mean something here


@pytest.mark.filterwarnings("ignore:.*stand in")
@pytest.mark.parametrize("number", range(1, 11))
def test_every_control_holds_with_a_model_of_three_channels(number, tmp_path):
    settings = {"model": THREE, "stride": 4}
    if number == 9:  # that model alone, since each is compiled for each move
        settings = {"candidates": f"[{THREE}]"}
    names = run_notebook(number, **settings if number < 10 else {})
    shown = [value for value in names.values() if isinstance(value, panels.Panel)]
    random = np.random.default_rng(number)
    if number == 10:
        b.build([b.conv(2, 3), b.global_mean()], window=8, frame=3).save(tmp_path / "m.tflite")
        np.save(tmp_path / "r.npy", random.normal(size=(200, 3)))
        set_controls(names["bring"], model=tmp_path / "m.tflite", recording=tmp_path / "r.npy")
    assert not any(word in repr(shown) for word in ("Refused", "Waiting", "Traceback"))
    for panel in shown:
        if number == 10:  # the answer is slow, so it waits while the steps above it are moved
            set_controls(names["answer"], stride=4 if shown.index(panel) > 3 else "")
        for name, control in panel.controls.items():
            before = control.box.value
            for value in moves_of(control, random):
                set_controls(panel, **{name: value})
                assert "Traceback" not in repr(shown) and "Working" not in repr(shown), (
                    name,
                    value,
                )
                assert not re.search("(?m)^\\w*Error", repr(shown)), (name, value)
            control.box.value = before


@pytest.mark.parametrize("number", range(1, 11))
def test_a_notebook_uses_public_names_checks_its_idea_and_shows_no_flag(number):
    code, usage = "\n".join(cells_of(number)), read("docs/usage.md")
    tree = list(ast.walk(ast.parse(code)))
    assert {n.module for n in tree if isinstance(n, ast.ImportFrom) and "deltalab" in n.module} == {
        "deltalab"
    }
    assert any(isinstance(node, ast.Assert) for node in tree)
    for prefix, public in (("dl", dl.__all__), ("plots", plots.__all__)):
        for name in re.findall(rf"\b{prefix}\.(\w+)", code):
            assert name in public and re.search(rf"`(dl\.)?{name}\b", usage), name
    (path,) = NOTEBOOKS.glob(f"{number:02}_*.ipynb")
    assert not re.search(r"[ `]--[a-z]", read(path))
