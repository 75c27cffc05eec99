"""The model and the recording that a user brings to the page, and what to say of them."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from deltalab import typed
from deltalab.answer.unpad import unpad
from deltalab.errors import Refused
from deltalab.examples import SHIPPED, shipped
from deltalab.lower.importer import load
from deltalab.model.graph import Model
from deltalab.plots.controls import Source
from deltalab.recordings.reader import open_recording
from deltalab.rewrite.convert import convert


@dataclass(frozen=True)
class Request:
    """The controls that decide on the model and the signal."""

    model: Source
    recording: Source
    columns: str
    labels: str
    classes: str
    quantised: bool
    time_axis: str
    frame_size: str
    convert: bool
    unpad: bool


@dataclass(eq=False)
class Brought:
    model: Model
    is_new: bool = False  # converted or unpadded, and so in no file of the user's
    signal: np.ndarray | None = None
    labels: np.ndarray | None = None
    padded: Model | None = None  # before unpadding: what a per-window run would keep to
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


def names(text: str) -> list[str] | None:
    return [name.strip() for name in text.split(",")] if text.strip() else None


@contextlib.contextmanager
def warnings_into(doubts: list[str]) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    doubts += dict.fromkeys(str(warning.message) for warning in caught)


def bring(request: Request) -> Brought:
    """The same files give the same Model again, whose figures are then in memory."""
    stamps = []
    for source in (request.model, request.recording):
        with contextlib.suppress(OSError, ValueError):
            opened = source.opened()
            stamps.append(None if isinstance(opened, bytes) else opened.stat().st_mtime_ns)
    return _bring(request, tuple(stamps))


@functools.lru_cache(maxsize=2)
def _bring(request: Request, _: object) -> Brought:
    doubts: list[str] = []
    with warnings_into(doubts):
        found = _model(request)
        if request.recording.name:
            try:
                _add_recording(found, request)
            except Refused as why:
                doubts.append(f"The recording {request.recording.name!r} is not used. {why}")
        if request.unpad:
            try:
                _unpad(found, request)
            except Refused as why:
                doubts.append(f"The model is not unpadded. {why}")
    found.doubts += [doubt for doubt in doubts if doubt not in found.doubts]
    return found


def _model(request: Request) -> Brought:
    source = request.model
    if not source.name:
        raise Refused(f"Upload a model, or type its path or one of {', '.join(SHIPPED)}.")
    layout = [typed.number(text) for text in (request.time_axis, request.frame_size)]
    time_axis, frame_size = (None if each == "" else each for each in layout)
    opened, name = source.opened(), source.stem
    if source.content is None and source.name in SHIPPED:
        if layout == ["", ""]:
            return Brought(shipped(source.name))
        opened = shipped(source.name).origin.content
    try:
        return Brought(load(opened, time_axis, frame_size, name))
    except Refused as why:
        if not request.convert or "deltalab convert" not in str(why):
            raise
    if not request.recording.name:
        raise Refused("Converting needs a recording to calibrate on: upload one, or type its path.")
    calibration, columns = request.recording.opened(), names(request.columns)
    done = convert(opened, calibration, columns, time_axis, frame_size, f"{name}_int8")
    said = [line for line in repr(done).splitlines() if not line.startswith(("From ", "Warning"))]
    return Brought(done.model, True, notes=said, doubts=list(done.warnings))


def _add_recording(found: Brought, request: Request) -> None:
    source, labels = request.recording, request.labels.strip() or None
    name = None if source.content is None else source.name
    recording = open_recording(source.opened(), found.model, names(request.columns), labels, name)
    found.signal, found.labels = (
        recording.signal(found.model, request.quantised),
        recording.labels(),
    )
    found.notes.append(repr(recording))


def _unpad(found: Brought, request: Request) -> None:
    done = unpad(found.model, found.signal, found.labels, names(request.classes))
    found.model, found.is_new, found.padded = done.model, True, done.original
    # Its line of cycles is for a stride and a core of its own, and so for another plan.
    found.notes += [line for line in done.lines()[:-1] if not line.startswith("At stride")]
    found.doubts.append(done.warning)
