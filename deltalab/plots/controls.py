"""A panel's controls. Each gives a value of its own type and range, or says what it needs."""

import html
import os
import tempfile
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from deltalab import limits, typed
from deltalab.errors import Refused

_UPLOADS = tempfile.TemporaryDirectory(prefix="deltalab-")
_WIDE = {"flex": "1 1 auto", "width": "auto", "min_width": "0"}


class Control:
    """What is in `box` counts. Other widgets beside it only help to fill that in."""

    def __init__(self, box: Any, unit: str = "") -> None:
        self.box = box
        self.unit = unit
        self.widgets = [box, widgets.Label(unit, layout={"flex": "0 0 auto"})]
        self.fault = widgets.HTML(style={"text_color": "#D55E00"})
        self.initial = box.value  # as the cell gave it

    def take_over(self, earlier: "Control") -> None:
        """What the reader has set, unless the cell now says something else."""
        kept = earlier.box.value
        if earlier.initial == self.initial and kept in getattr(self.box, "options", [kept]):
            self.box.value = kept

    def read(self) -> Any:
        return self.box.value

    def check(self) -> bool:
        """Whether it can be read. If not, the reason stands beside it."""
        try:
            self.read()
            self.fault.value = ""
        except Refused as why:
            self.fault.value = html.escape(str(why))
        return not self.fault.value


class _Text(Control):
    def __init__(self, value: object, hint: str, unit: str, within: tuple | None) -> None:
        super().__init__(widgets.Text(str(value), placeholder=hint, layout=_WIDE), unit)
        self.within = within

    def read(self) -> Any:
        text = self.box.value.strip()
        if text.lower() in ("", "none") and not (self.within and self.initial):
            return None
        if not self.within:
            return text if "," in text else typed.number(text)
        least, most = self.within
        is_whole = isinstance(least + most, int)
        number = typed.size(text) if self.unit == "bytes" else typed.number(text)
        if not isinstance(number, int if is_whole else int | float) or not least <= number <= most:
            raise Refused(
                f"Give a {'whole ' if is_whole else ''}number from {least:,.12g} to {most:,.12g}."
            )
        return number


class _Files(Control):
    def __init__(self, path: str, several: bool) -> None:
        super().__init__(widgets.Text(path, placeholder="a path", layout=_WIDE))
        self.several = several
        self.uploaded: dict[str, Path] = {}
        self.widgets[1] = widgets.FileUpload(multiple=True, layout={"flex": "0 0 110px"})
        self.widgets[1].observe(self._keep, "value")

    def _keep(self, change: Any) -> None:
        """As files in one folder, so that an ONNX model finds its side file."""
        folder = Path(tempfile.mkdtemp(dir=_UPLOADS.name))
        texts = []
        for file in change.new:
            path = folder / Path(file.name).name
            if file.size <= limits.UPLOAD_BYTES:
                path.write_bytes(file.content)
            if path.suffix != ".data" or self.several:
                texts.append(f"{path.name.replace(';', ',')} (upload {len(self.uploaded) + 1})")
                self.uploaded[texts[-1]] = path
        self.box.value = "; ".join(texts)

    def take_over(self, earlier: Control) -> None:
        self.uploaded = getattr(earlier, "uploaded", {})
        super().take_over(earlier)

    def read(self) -> Any:
        texts = (text.strip(" \"'") for text in self.box.value.split(";"))
        paths = [*map(self._path, filter(None, texts))]
        if len(paths) > 1 and not self.several:
            raise Refused("Give one file.")
        return paths if self.several else next(iter(paths), None)

    def _path(self, text: str) -> str:
        if text in self.uploaded and not self.uploaded[text].exists():
            raise Refused(
                f"Uploads may have {limits.UPLOAD_BYTES >> 20} MiB: type its path instead."
            )
        return os.path.expanduser(self.uploaded.get(text, text))


def slider(options: Iterable[float], value: float | str, unit: str = "") -> Control:
    """Over some numbers, beside a box for any between them. If all are whole, so must that be."""
    steps: list[Any] = sorted(
        step for step in {*options, typed.size(value)} if isinstance(step, Real)
    )
    kind = int if isinstance(sum(steps), Integral) else float
    control = _Text(value, "", unit, (kind(steps[0]), kind(steps[-1])))
    control.box.layout = {"width": "80px"}
    bar = widgets.IntSlider(0, 0, len(steps) - 1, readout=False, layout=_WIDE)
    control.widgets.insert(0, bar)

    def nearest() -> int | None:
        if not control.check():
            return None
        return min(range(len(steps)), key=lambda place: abs(steps[place] - control.read()))

    def follow_box(_: object = None) -> None:
        if (place := nearest()) is not None:
            bar.value = place

    def follow_bar(_: object) -> None:
        if bar.value != nearest():
            control.box.value = str(steps[bar.value])

    follow_box()
    bar.observe(follow_bar, "value")
    control.box.observe(follow_box, "value")
    return control


def choice(options: Iterable[str], value: str) -> Control:
    return Control(widgets.Dropdown(options=list(dict.fromkeys([*options, value])), value=value))


def field(
    value: object = "", hint: str = "", unit: str = "", within: tuple | None = None
) -> Control:
    """Text, or a number `within` two limits, and whole if they are. Left empty, it gives None."""
    return _Text(value, hint, unit, within)


def tick(value: bool = False) -> Control:
    return Control(widgets.Checkbox(value, indent=False))


def upload(path: str = "", several: bool = False) -> Control:
    """Its value is a path, typed or of an upload; or a list of `several`, typed with semicolons."""
    return _Files(str(path), several)
