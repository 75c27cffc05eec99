"""Saves the outputs of the notebooks (all, or those named) and the README's figure."""

import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from deltalab.assets import NOTEBOOKS
from deltalab.examples import shipped
from deltalab.plots import speed

for path in map(Path, sys.argv[1:] or sorted(NOTEBOOKS.glob("*.ipynb"))):
    notebook, start = nbformat.read(path, 4), time.perf_counter()
    NotebookClient(notebook, record_timing=False, store_widget_state=False).execute(cwd=path.parent)
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # Progress bars and live widgets mean nothing in a saved notebook.
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for output in cell.outputs:
                output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
            cell.outputs = [output for output in cell.outputs if output.get("data", True)]
    nbformat.write(notebook, path)
    print(f"{path.name}: {time.perf_counter() - start:.0f} s")

(NOTEBOOKS.parent / "docs" / "speedup.png").write_bytes(speed.speedup(shipped()).png)
