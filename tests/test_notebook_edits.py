"""Runs the notebooks as a reader would who changes the first cell, and runs cells again."""

import ast
import itertools
import re

import pytest
from notebook_runner import cells_of, run_cell
from test_docs import read

import deltalab as dl
from deltalab import plots
from deltalab.plots import panels

BUILT = (
    "dl.builder.build([dl.builder.conv(8, 3), dl.builder.conv(4, 4), dl.builder.global_mean(), "
    "dl.builder.dense(7)], window=24)"
)
MODELS = {name: f'dl.shipped("{name}")' for name in dl.SHIPPED} | {"built": BUILT}
STRIDES = "1", "3", "model.window", "model.window + 72"
QUICK = [
    (1, "watch_pooled", "model.window + 72"),
    (2, "built", "model.window + 72"),
    (5, "built", "3"),
    (7, "built", "model.window"),
]


def pytest_generate_tests(metafunc):
    if "stride" in metafunc.fixturenames:
        every = list(itertools.product((1, 2, 3, 5, 6, 7, 8), MODELS, STRIDES))
        cases = every if metafunc.config.getoption("everything") else QUICK
        metafunc.parametrize(("number", "model", "stride"), cases)


def test_a_notebook_runs_with_another_model_and_stride(number, model, stride):
    panels._PANELS.clear()
    cells, names = cells_of(number, model=MODELS[model], stride=stride), {}
    first = [run_cell(cell, names) for cell in cells]
    assert "Refused" not in str(first) and ("NO PARITY" not in str(first) or number == 2)
    for cell, output in zip(cells, first, strict=True):
        assert run_cell(cell, names) == output, cell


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
    (path,) = dl.assets.NOTEBOOKS.glob(f"{number:02}_*.ipynb")
    assert not re.search(r"[ `]--[a-z]", read(path))
