"""The docs' figures are the code's, their examples run, and their links lead somewhere."""

import json
import re
from pathlib import Path

import pytest
from refresh_docs import COMMAND, with_headlines

import deltalab as dl
from deltalab.assets import DATA, NOTEBOOKS
from deltalab.emulate import toolchain
from deltalab.lower.lowering import LOWERINGS
from deltalab.lower.moves import MOVES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", DATA / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")


def test_the_headline_table_repeats_the_benchmark():
    assert read("README.md").count("| `watch_") == 6
    assert read("README.md") == with_headlines(read("README.md"), read("docs/performance.md"))


@pytest.mark.parametrize(
    ("command", "table"),
    [block for block in COMMAND.findall(read("docs/performance.md")) if "$" not in block[0]],
    ids=lambda text: text if text.startswith("deltalab") else "",
)
def test_the_benchmark_tables(command, table):
    """`make docs` rewrites them."""
    options = dict(re.findall(r"--(\S+) (\S+)", command))
    compiler, budget = options.get("compiler", "clang"), int(options.get("ram-budget", 0)) or None
    try:
        if compiler == "gcc" and toolchain.version(compiler) != "GCC 12.2.1":
            pytest.skip("the table is for another GCC")
    except dl.Refused as why:
        pytest.skip(str(why))
    for line in table.splitlines()[1:]:
        name, stride, _, cycles, _, worst, ram, flash, speedup, _, _, baseline, *_ = line.split()
        core = options.get("core", "M4")
        m = dl.measure(dl.shipped(name), int(stride), budget, core=core, compiler=compiler)
        figures = m.cycles, m.worst_push, m.ram_bytes, m.flash_bytes
        assert [cycles, worst, ram, flash] == [f"{figure:,.0f}" for figure in figures]
        cmsis = dl.recorded_cmsis(dl.shipped(name), core).measurement.cycles
        assert baseline == f"{cmsis:,.0f}"
        assert float(speedup) == pytest.approx(cmsis / m.cycles, rel=0.005)


def test_the_accuracy_table():
    for name, accuracy in json.loads(read("data/models/about.json"))["accuracy"].items():
        assert re.search(rf"`{name}`.*\| {accuracy:.1%} \|", read("data/README.md"))


def test_every_operator_is_listed():
    assert {*LOWERINGS, *MOVES} <= set(re.findall(r"`(\w+)`", read("docs/models.md")))


@pytest.mark.parametrize(
    ("page", "made"), [("usage", "exported/model.c"), ("models", "small.tflite")]
)
def test_the_examples_run(page, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", read(f"docs/{page}.md"), re.DOTALL)[1], {})
    assert (tmp_path / made).exists()


@pytest.mark.parametrize("page", [*PAGES, *sorted(NOTEBOOKS.glob("*.ipynb"))], ids=lambda p: p.name)
def test_links_lead_somewhere_and_notebooks_carry_their_outputs(page):
    text = read(page)
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        assert all(cell["execution_count"] for cell in cells if cell["cell_type"] == "code")
        text = "".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
