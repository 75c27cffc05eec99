"""Runs the notebooks as a reader would who changes the first cell, and runs cells again."""

import ast
import contextlib
import io
import itertools
import json
import re

import pytest

import deltalab as dl
from deltalab.answer.page import Problem
from deltalab.assets import NOTEBOOKS
from deltalab.plots import lessons
from deltalab.plots.notebook import PAGES
from deltalab.plots.panel import Panel
from deltalab.plots.style import Picture

BUILT = (
    "dl.builder.build([dl.builder.conv(8, 3), dl.builder.conv(4, 4), dl.builder.global_mean(), "
    "dl.builder.dense(7)], window=24)"
)
MODELS = {name: f'dl.shipped("{name}")' for name in dl.SHIPPED} | {"built": BUILT}
STRIDES = "1", "3", "model.window", "model.window + 72"
NUMBERS = "1", "2", "3", "4", "5", "6", "6b"
QUICK = [
    ("1", "watch_same", "model.window + 72"),
    ("1", "watch_pooled", "model.window"),
    ("1", "built", "3"),
    ("2", "built", "model.window + 72"),
    ("4", "built", "3"),
    ("4", "watch_tcn", "model.window"),
    ("5", "built", "model.window + 72"),
]


def pytest_generate_tests(metafunc):
    if "number" in metafunc.fixturenames:
        everything = metafunc.config.getoption("everything")
        cases = list(itertools.product(NUMBERS, MODELS, STRIDES)) if everything else QUICK
        metafunc.parametrize(("number", "model", "stride"), cases)


def cells_of(number):
    (path,) = NOTEBOOKS.glob(f"{number}_*.ipynb")
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def run(cell, names):
    """What the cell prints and shows."""
    body, printed = ast.parse(cell).body, io.StringIO()
    last = body.pop().value if isinstance(body[-1], ast.Expr) else ast.Constant(None)
    with contextlib.redirect_stdout(printed):
        exec(compile(ast.Module(body, []), "cell", "exec"), names)
        value = eval(ast.unparse(last), names)
    parts = [PAGES.get(type(value), lambda same: same)(value)]
    for name in re.findall(r"^(\w+) = ", cell, re.MULTILINE):
        if isinstance(names[name], Panel):
            assert not isinstance(names[name].parts[0], Problem), names[name].parts
            parts += names[name].parts
    return printed.getvalue(), [p.png if isinstance(p, Picture) else repr(p) for p in parts]


def test_a_notebook_runs_with_another_model_and_stride(number, model, stride, monkeypatch):
    monkeypatch.setattr("deltalab.plots.panel.display", lambda *_, **__: None)
    cells, names = cells_of(number), {}
    for name, value in (("model", MODELS[model]), ("stride", stride)):
        line = re.search(rf"^{name} = .*", cells[0], re.MULTILINE)[0]
        cells[0] = cells[0].replace(line, f"{name} = {value}")
    first = [run(cell, names) for cell in cells]
    assert "NO PARITY" not in str(first) or number == "2"
    assert "bug in deltalab" not in str(first)
    for cell, output in reversed(list(zip(cells, first, strict=True))):
        assert run(cell, names) == output, cell


@pytest.mark.parametrize(
    ("name", "words"), [("watch_tcn", "is padded"), ("watch_pooled", "no plain convolution")]
)
def test_a_lesson_says_why_it_takes_another_model(name, words, capsys):
    assert lessons.simple(dl.shipped(name)) is dl.shipped()
    assert words in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "stride", "fault", "caught"),
    [
        ("watch_pooled", 1, "ring index off by one", True),
        ("watch_valid", 1, "padding with 0", False),
        ("watch_valid", 1, "wrong phase", False),
        ("watch_pooled", 4, "wrong phase", False),
    ],
)
def test_a_planted_fault_is_caught_or_said_not_to_apply(name, stride, fault, caught):
    plan = dl.make_plan(dl.shipped(name), stride)
    found = dl.check_parity(plan, dl.workout()[2100:2240], None, fault=fault)
    assert found.ok != caught and ("does not apply" in repr(found)) != caught
    assert ("does not apply" in repr(lessons.faults_page({fault: found}))) != caught
