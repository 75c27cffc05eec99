"""How `deltalab lab` saves and opens a notebook that has panels.

Without its kernel a widget shows as an error, so none is saved. While the kernel runs, it leaves
its panels' latest outputs in a folder, and those go into the notebook as it is saved or opened.
"""

import json
import os
from pathlib import Path
from typing import Any

from jupyter_server.services.contents.largefilemanager import AsyncLargeFileManager

from deltalab.plots.outputs import FOLDER, KEY, VIEW


def without_widgets(notebook: dict[str, Any]) -> None:
    for cell in notebook["cells"]:
        for output in cell.get("outputs", []):
            if KEY in output.get("metadata", {}):
                output["data"].pop(VIEW, None)


class Contents(AsyncLargeFileManager):
    async def get(self, path: str, *more: Any, **options: Any) -> Any:
        model = await super().get(path, *more, **options)
        if model["type"] == "notebook" and model["content"]:
            await self._refresh(model["content"], path)
        return model

    async def save(self, model: dict[str, Any], path: str = "") -> Any:
        if model.get("type") == "notebook":
            await self._refresh(model["content"], path)
            without_widgets(model["content"])
        return await super().save(model, path)

    async def _refresh(self, notebook: dict[str, Any], path: str) -> None:
        server: Any = self.parent
        live = {}
        for session in await server.session_manager.list_sessions():
            process = server.kernel_manager.get_kernel(session["kernel"]["id"]).provisioner
            file = Path(os.environ[FOLDER], f"{process.pid}.json")
            if session["path"] == path.strip("/") and file.exists():
                live = json.loads(file.read_text())
        for cell in notebook["cells"]:
            outputs = cell.get("outputs", [])
            ours = [output for output in outputs if output.get("metadata", {}).get(KEY) in live]
            for output in ours:
                output["data"] = live[output["metadata"][KEY]]
            if ours and ours == outputs:  # all is from the kernel, and only then are widgets shown
                cell["metadata"]["trusted"] = True
