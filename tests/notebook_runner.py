"""Runs a notebook's cells in this process, so that a test can reach its names and panels."""

import ast
import contextlib
import io
import json
import re

from deltalab.answer.pages import page_of
from deltalab.assets import NOTEBOOKS
from deltalab.plots import panels
from deltalab.plots.figures import Picture


def cells_of(number, **settings):
    """Its code, with other values for the names that the first cell sets."""
    (path,) = NOTEBOOKS.glob(f"{number:02}_*.ipynb")
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    cells = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    for name, value in settings.items():
        cells[0], count = re.subn(rf"(?m)^{name} = .*", f"{name} = {value}", cells[0])
        assert count == 1, name
    return cells


def run_cell(cell, names):
    """What the cell prints and shows."""
    body, printed = ast.parse(cell).body, io.StringIO()
    last = body.pop().value if isinstance(body[-1], ast.Expr) else ast.Constant(None)
    with contextlib.redirect_stdout(printed):
        exec(compile(ast.Module(body, []), "cell", "exec"), names)
        value = eval(ast.unparse(last), names)
    shown = [value.png if isinstance(value, Picture) else repr(page_of(value))]
    for name in re.findall(r"^def (\w+)", cell, re.MULTILINE):
        if isinstance(panel := names[name], panels.Panel):
            panel.wait()
            shown += [repr(panel), panel.picture and panel.picture.png]
    return re.sub(r"\{'.*", "", printed.getvalue()), shown  # without what display prints


def run_notebook(number, until=None, **settings):
    """Its names, after the cell that defines `until`."""
    panels._PANELS.clear()
    names = {}
    for cell in cells_of(number, **settings):
        run_cell(cell, names)
        if until in names:
            break
    return names


def set_controls(panel, **values):
    for name, value in values.items():
        box = panel.controls[name].box
        box.value = value if isinstance(value, bool) else str(value)
    panel.wait()
    return repr(panel)
