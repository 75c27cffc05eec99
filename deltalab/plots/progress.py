"""A notebook's bar for long work outside a panel."""

import ipywidgets as widgets
from IPython.display import display

_VIEW = "application/vnd.jupyter.widget-view+json"
# Jupyter prefers a widget's view to an output's other forms, and hides the view of no widget.
HIDDEN = {_VIEW: {"version_major": 2, "version_minor": 0, "model_id": ""}}


class Bar:
    """Stands in for the terminal's bar, which a notebook would show as an error."""

    def __init__(self, total: int) -> None:
        self.bar = widgets.IntProgress(max=total, description="emulating")

    def __enter__(self) -> "Bar":
        self.output = display(self.bar, include=[_VIEW], display_id=True)
        return self

    def update(self) -> None:
        self.bar.value += 1

    def __exit__(self, *_: object) -> None:
        self.output.update(HIDDEN, raw=True)
