"""Saves the outputs of the notebooks (all, or those named) and the README's figure."""

import base64
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from deltalab.assets import NOTEBOOKS
from deltalab.cli.saving import without_widgets

for path in map(Path, sys.argv[1:] or sorted(NOTEBOOKS.glob("*.ipynb"))):
    notebook, start = nbformat.read(path, 4), time.perf_counter()
    NotebookClient(notebook, record_timing=False, store_widget_state=False).execute(cwd=path.parent)
    notebook.metadata.language_info = {"name": "python"}
    without_widgets(notebook)
    nbformat.write(notebook, path)
    print(f"{path.name}: {time.perf_counter() - start:.0f} s")
    if "speedup" in path.name:
        outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
        first = next(
            each.data["image/png"] for each in outputs if "image/png" in each.get("data", {})
        )
        (NOTEBOOKS.parent / "docs" / "speedup.png").write_bytes(base64.b64decode(first))
