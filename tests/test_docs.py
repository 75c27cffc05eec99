"""The docs' figures are the code's, their examples run, and their links lead somewhere."""

import json
import re
from pathlib import Path

import pytest
from refresh_docs import HEADLINE, ROW, measured, with_headlines

import deltalab as dl
from deltalab.assets import DATA, NOTEBOOKS
from deltalab.emulate import toolchain
from deltalab.lower.lowering import LOWERINGS
from deltalab.lower.moves import MOVES

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), DATA / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")


def test_the_headline_table_repeats_the_benchmark():
    assert HEADLINE.search(read("README.md"))
    assert read("README.md") == with_headlines(read("README.md"), read("docs/performance.md"))


@pytest.mark.parametrize(
    "row",
    [row for row in ROW.finditer(read("docs/performance.md")) if row[1] in dl.SHIPPED],
    ids=lambda row: " ".join(row.groups()[:3]),
)
def test_the_benchmark_tables(row):
    """`make docs` rewrites them."""
    try:
        if "gcc" in row[3] and toolchain.version("gcc") != "GCC 12.2.1":
            pytest.skip("the row is for another GCC")
    except dl.Refused as why:
        pytest.skip(str(why))
    assert row[0] == measured(row)


def test_one_signal_serves_every_shipped_model():
    assert all(dl.shipped(name).input == dl.shipped().input for name in dl.SHIPPED)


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
