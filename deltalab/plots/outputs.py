"""What a panel shows: its controls, a picture and a page.

The last two are ordinary outputs, so that a saved notebook holds them. A page that is reloaded can
no longer update those. So each has a widget as its twin, which `deltalab lab` then shows instead.
"""

import base64
import json
import os
from pathlib import Path
from typing import Any

import ipywidgets as widgets
from IPython.display import DisplayHandle, display

from deltalab.answer.page import Page
from deltalab.plots.figures import Picture

FOLDER = "DELTALAB_PANELS"  # the variable that names where the server reads live outputs
KEY = "deltalab_output"
VIEW = "application/vnd.jupyter.widget-view+json"
_LIVE: dict[str, dict[str, Any]] = {}  # each output's content, by its key


class Output:
    def __init__(self, key: str) -> None:
        self.key = key
        self.twin = widgets.HTML().add_class("jp-RenderedHTMLCommon")
        self.content: Any = self  # nothing is shown yet
        self.handle = DisplayHandle()

    def show(self, content: Picture | Page | None) -> None:
        if content is self.content:
            return
        data = {"text/plain": repr(content) if content else ""}
        markup = ""
        if isinstance(content, Picture):
            data["image/png"] = base64.b64encode(content.png).decode()
            markup = f'<img src="data:image/png;base64,{data["image/png"]}">'
        elif content:
            data["text/html"] = markup = content._repr_html_()
        self.twin.value = f'<div style="line-height:normal">{markup}</div>'
        _publish(self.key, data, self.twin)
        send = self.handle.display if self.content is self else self.handle.update
        send(data, raw=True, metadata={KEY: self.key})
        self.content = content


def show_controls(key: str, box: Any) -> None:
    _publish(
        key, {"text/plain": "Run this cell for its controls."}, box.add_class("deltalab-controls")
    )
    display(_LIVE[key], raw=True, metadata={KEY: key})


def _publish(key: str, data: dict[str, str], widget: Any) -> None:
    _LIVE[key] = data | {VIEW: widget.get_view_spec()}
    if folder := os.environ.get(FOLDER):
        draft = Path(folder, f"{os.getpid()}.part")
        draft.write_text(json.dumps(_LIVE))
        draft.replace(draft.with_suffix(".json"))
