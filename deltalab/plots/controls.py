"""A panel's controls."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from deltalab import limits, typed
from deltalab.errors import Refused

_UPLOADS = tempfile.TemporaryDirectory(prefix="deltalab-")


def _wide() -> dict[str, Any]:
    return {"layout": {"flex": "1 1 auto", "width": "auto", "min_width": "0"}}


class Control:
    """What is in `box` counts. Other widgets beside it only help to fill that in."""

    def __init__(self, box: Any, before: Iterable[Any] = (), after: Iterable[Any] = ()) -> None:
        self.box, self.widgets = box, [*before, box, *after]
        self.initial = box.value  # as the cell gave it

    def take_over(self, earlier: "Control") -> None:
        """What the reader has set, unless the cell now says something else."""
        kept = earlier.box.value
        if earlier.initial == self.initial and kept in getattr(self.box, "options", [kept]):
            self.box.value = kept

    @property
    def value(self) -> Any:
        return self.box.value


class _Typed(Control):
    @property
    def value(self) -> Any:
        """A number where the text is one, such as 8 KB, and None where it is empty."""
        return typed.size(self.box.value) if self.box.value.strip() else None


class _File(Control):
    def __init__(self, path: str) -> None:
        button = widgets.FileUpload(multiple=True, layout={"flex": "0 0 110px"})
        box = widgets.Text(path, placeholder="a path", continuous_update=False, **_wide())
        super().__init__(box, after=[button])
        self.uploaded: dict[str, Path | None] = {}  # None if it was too large
        button.observe(self._keep, "value")

    def _keep(self, change: Any) -> None:
        """As files, so that an ONNX model finds its side file."""
        folder = Path(tempfile.mkdtemp(dir=_UPLOADS.name))
        for file in sorted(change.new, key=lambda file: not file["name"].endswith(".data")):
            path, fits = folder / Path(file["name"]).name, file["size"] <= limits.UPLOAD_BYTES
            if fits:
                path.write_bytes(file["content"])
            text = f"{path.name} (upload {len(self.uploaded) + 1})"
            self.uploaded[text] = path if fits else None
        if change.new:
            self.box.value = text

    def take_over(self, earlier: Control) -> None:
        self.uploaded = getattr(earlier, "uploaded", {})
        super().take_over(earlier)

    @property
    def value(self) -> str | None:
        text = self.box.value.strip().strip("\"'")
        if (path := self.uploaded.get(text, text)) is None:
            raise Refused(
                f"{text} is over the limit of {limits.UPLOAD_BYTES >> 20} MiB for uploads: type "
                "its path instead."
            )
        return str(Path.home() / text[2:] if text.startswith("~/") else path) or None


def slider(options: Iterable[float], value: float | str) -> Control:
    """Over some numbers, beside a box that takes any other."""
    steps = list(options)
    bar = widgets.IntSlider(0, 0, len(steps) - 1, readout=False, **_wide())
    box = widgets.Text(str(value), continuous_update=False, layout={"width": "80px"})
    control = _Typed(box, before=[bar])

    def nearest() -> int:
        if not isinstance(control.value, int | float):
            return bar.value
        return min(range(len(steps)), key=lambda at: abs(steps[at] - control.value))

    def slid(change: Any) -> None:
        if change.new != nearest() or not isinstance(control.value, int | float):
            box.value = str(steps[change.new])

    bar.value = nearest()
    bar.observe(slid, "value")
    box.observe(lambda _: setattr(bar, "value", nearest()), "value")
    return control


def choice(options: Iterable[str], value: str) -> Control:
    return Control(widgets.Dropdown(options=list(dict.fromkeys([*options, value])), value=value))


def field(value: object = "", hint: str = "") -> Control:
    return _Typed(widgets.Text(str(value), placeholder=hint, continuous_update=False, **_wide()))


def tick(value: bool = False) -> Control:
    return Control(widgets.Checkbox(value, indent=False))


def upload(path: str = "") -> Control:
    """Its value is a path: one that is typed, or that of an upload."""
    return _File(str(path))
