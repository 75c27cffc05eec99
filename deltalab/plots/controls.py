"""A panel's controls. Each has a `value`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ipywidgets as widgets

from deltalab import limits, typed
from deltalab.errors import Refused


def _labelled(name: str) -> dict[str, Any]:
    layout = {"flex": "1 1 auto", "width": "auto", "min_width": "0"}
    return {"description": name, "style": {"description_width": "125px"}, "layout": layout}


def slider(name: str, value: int, low: int, high: int, live: bool = True) -> Any:
    return widgets.IntSlider(value, low, high, continuous_update=live, **_labelled(name))


def choice(name: str, options: Sequence[str], value: str | None = None) -> Any:
    return widgets.Dropdown(options=list(options), value=value or options[0], **_labelled(name))


def field(name: str, value: str = "", hint: str = "") -> Any:
    return widgets.Text(value, placeholder=hint, continuous_update=False, **_labelled(name))


def tick(name: str) -> Any:
    return widgets.Checkbox(False, **_labelled(name))


class Steps(widgets.HBox, widgets.ValueWidget):
    """A slider over some values, beside a box that takes any other.

    Those that start long work are not `live`: they wait for the mouse to let go.
    """

    def __init__(self, name: str, options: Sequence[Any], value: Any, live: bool = False) -> None:
        self.options, self._following = list(options), False
        self.slider = slider(name, 0, 0, len(options) - 1, live)
        self.slider.readout = False  # what is typed there would be a position, not a value
        self.box = widgets.Text(continuous_update=False, layout={"width": "72px"})
        super().__init__([self.slider, self.box], layout=_labelled(name)["layout"])
        self.observe(self._follow, "value")
        self.value = value
        self.slider.observe(lambda change: self._take(self.options[change.new]), "value")
        self.box.observe(lambda change: self._take(typed.number(change.new)), "value")

    def _take(self, value: object) -> None:
        if not self._following:
            self.value = value

    def _follow(self, _: object) -> None:
        def distance(option: Any) -> float:
            if isinstance(option, str) or isinstance(self.value, str):
                return 0 if option == self.value else float("inf")
            return abs(option - self.value)

        self._following = True
        self.slider.value = self.options.index(min(self.options, key=distance))
        self.box.value = str(self.value)
        self._following = False


class Source(NamedTuple):
    """An upload, or else a path. Without a name there is neither."""

    name: str
    content: bytes | None = None

    @property
    def stem(self) -> str:
        return Path(self.name).stem

    def opened(self) -> bytes | Path:
        if self.content is None:
            try:
                return Path(self.name).expanduser()
            except RuntimeError:  # ~someone, where there is no such user
                return Path(self.name)
        if len(self.content) > limits.UPLOAD_BYTES:
            raise Refused(
                f"{self.name!r} is over the limit of {limits.UPLOAD_BYTES >> 20} MiB for uploads: "
                "type its path instead."
            )
        return self.content


class File(widgets.HBox, widgets.ValueWidget):
    """A box for a path, which also names an upload. Whichever was given last counts."""

    def __init__(self, name: str, path: str, hint: str) -> None:
        self.box = field(name, path, hint)
        self.upload = widgets.FileUpload(layout={"flex": "0 0 110px"})
        self.remove = widgets.Button(description="Remove", layout={"flex": "0 0 76px"})
        super().__init__([self.box, self.upload, self.remove], layout=_labelled(name)["layout"])
        self.value = Source(path)
        self.observe(self._follow, "value")
        self.box.observe(self._typed, "value")
        self.upload.observe(self._uploaded, "value")
        self.remove.on_click(lambda _: setattr(self, "value", Source("")))

    def _text(self) -> str:
        return self.value.name + " (uploaded)" * (self.value.content is not None)

    def _follow(self, _: object) -> None:
        self.box.value = self._text()
        if self.value.content is None:
            self.upload.value = ()

    def _typed(self, change: Any) -> None:
        if change.new != self._text():
            self.value = Source(change.new.strip().strip("\"'"))

    def _uploaded(self, change: Any) -> None:
        for each in change.new:
            self.value = Source(each["name"], bytes(each["content"]))
