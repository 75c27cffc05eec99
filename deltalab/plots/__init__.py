"""Drawing for the notebooks: figures and tables, and the few widgets that move them."""

from deltalab.answer.page import table
from deltalab.plots.archive import download
from deltalab.plots.cases import tried
from deltalab.plots.controls import choice, field, slider, tick, upload
from deltalab.plots.figures import bars, chart, dots, level, limit, line, strips
from deltalab.plots.panels import panel

__all__ = [
    "bars",
    "chart",
    "choice",
    "dots",
    "download",
    "field",
    "level",
    "limit",
    "line",
    "panel",
    "slider",
    "strips",
    "table",
    "tick",
    "tried",
    "upload",
]
