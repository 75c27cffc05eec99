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
from IPython.display import display

from deltalab.answer.page import Page
from deltalab.plots.figures import Picture

FOLDER = "DELTALAB_PANELS"  # the variable that names where the server reads live outputs
KEY = "deltalab_output"
VIEW = "application/vnd.jupyter.widget-view+json"
_LIVE: dict[str, dict[str, Any]] = {}  # each output's content, by its key


class Output:
    def __init__(self, key: str, widget: Any = None) -> None:
        """With a `widget` it shows that, and otherwise whatever it is given."""
        self.key = key
        self.twin = widget or widgets.HTML()
        self.twin.add_class("jp-RenderedHTMLCommon" if widget is None else "deltalab-controls")
        text = {"text/plain": "Run this cell for its controls." if widget else ""}
        live = self._publish(text)
        self.handle = display(
            live if widget else text, raw=True, metadata={KEY: key}, display_id=True
        )

    def show(self, content: Picture | Page | None) -> None:
        data = {"text/plain": repr(content) if content else ""}
        markup = ""
        if isinstance(content, Picture):
            data["image/png"] = base64.b64encode(content.png).decode()
            markup = f'<img src="data:image/png;base64,{data["image/png"]}">'
        elif content:
            data["text/html"] = markup = content._repr_html_()
        self.twin.value = f'<div style="line-height:normal">{markup}</div>'
        self._publish(data)
        if self.handle:  # outside a notebook there is none
            self.handle.update(data, raw=True, metadata={KEY: self.key})

    def _publish(self, data: dict[str, str]) -> dict[str, Any]:
        _LIVE[self.key] = data | {VIEW: self.twin.get_view_spec()}
        if folder := os.environ.get(FOLDER):
            draft = Path(folder, f"{os.getpid()}.part")
            draft.write_text(json.dumps(_LIVE))
            draft.replace(draft.with_suffix(".json"))
        return _LIVE[self.key]
