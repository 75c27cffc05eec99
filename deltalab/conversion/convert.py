"""A float or hybrid .tflite file, or an ONNX file, becomes an int8 .tflite file."""

import importlib.util
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from deltalab.conversion.calibration import about_signal, alike, windows_in
from deltalab.errors import Refused, Setting
from deltalab.formats.flatfile import Graph
from deltalab.formats.unpacking import Source, is_onnx, read_file
from deltalab.lower.layout import is_image, time_in
from deltalab.model.ends import Metadata
from deltalab.model.graph import Model
from deltalab.model.pinned import about_reach, limited
from deltalab.recordings.columns import OtherChannels
from deltalab.recordings.files import open_sheet
from deltalab.recordings.meaning import Names, Stated
from deltalab.recordings.recording import Recording
from deltalab.rewrite.comparison import Comparison, compare_outputs, judged
from deltalab.rewrite.labels import Classes, class_names

LEAST_AGREEMENT = 0.9  # a sound conversion has 97% or more
_FILE = str | bytes | os.PathLike
_HELD_OUT = (
    "New data can do far worse: check a held-out recording with deltalab run --labels, or with "
    "dl.accuracy."
)


@dataclass(frozen=True, eq=False, repr=False)
class Conversion:
    model: Model  # its save() writes the int8 file
    comparison: Comparison  # with the original, in its own runtime
    calibrated: int  # windows
    notes: tuple[str, ...]
    side_files: tuple[Path, ...] = ()  # that were read beside the original

    @property
    def agreement(self) -> float:
        return self.comparison.agreement

    def __repr__(self) -> str:
        summary = (
            f"Converted to int8, calibrated on {self.calibrated:,} windows and compared on those "
            "between them. This is another model, and parity is against its own file."
        )
        lines = [
            *self.notes,
            about_signal(self.model.metadata),
            *(about_reach(self.model, output) for output in limited(self.model)),
            summary,
            repr(self.comparison),
            _HELD_OUT if self.comparison.accuracy else "",
            self.model.metadata.loss,
        ]
        return "\n".join(filter(None, lines))


def convert(
    source: Source,
    recordings: Source | Iterable[Source],
    columns: Names = None,
    time_axis: int | None = None,
    frame_size: int | None = None,
    name: str | None = None,
    sample_rate: float | None = None,
    window: int | None = None,
    labels: str | int | None = None,
    classes: Classes = None,
    accept_loss: bool = False,
    allow_clipping: bool = False,
    units: Names = None,
    recording_rate: float | None = None,
) -> Conversion:
    """Quantise a model, with the ranges that it meets on the recordings.

    Files are paths or bytes. Unless told, time is the axis that fits the recordings' channels.
    `window` is the length of an open time axis, and `labels` the recordings' column of classes.
    """
    if not all(map(importlib.util.find_spec, ("ai_edge_litert", "onnx", "onnxruntime"))):
        raise Refused(
            "Converting needs the extra deltalab[convert]: run pip install '.[convert]' in "
            "deltalab's folder, or pip install ai-edge-litert onnx onnxruntime"
        )
    from deltalab.conversion.attempts import best_attempt
    from deltalab.conversion.blame import weakest_layer
    from deltalab.conversion.onnx_file import OnnxFile
    from deltalab.conversion.tflite_file import TfliteFile

    files = [recordings] if isinstance(recordings, _FILE) else list(recordings)
    if not files or not all(isinstance(file, _FILE) for file in files):
        raise Refused(
            "Calibrating needs a recording in real units, as a path or a file's bytes: a signal's "
            "int8 bytes belong to a model that is quantised already."
        )
    content, stem = read_file(source)
    folder = None if isinstance(source, bytes) else Path(source).parent
    original = (OnnxFile if is_onnx(content) else TfliteFile)(content, folder, window)
    axes = original.time_axes() if time_axis is None and frame_size is None else [time_axis]
    stated = Stated(columns, False, sample_rate, allow_clipping, units, recording_rate, labels)
    shape, axis, opened, metadata = _fitted(original.outline, axes, frame_size, files, stated)
    if window not in (None, shape[axis]):
        raise Refused(
            f"The model's window is fixed at {shape[axis]}: leave out {Setting('window')}."
        )
    windows = windows_in(opened, shape[axis])
    moved = windows.unseen.reshape(-1, shape[axis], *shape[:axis], *shape[axis + 1 :])
    inputs = np.moveaxis(moved, 1, axis + 1).reshape(-1, *original.shape)
    expected = original.run(inputs)
    if not all(np.isfinite(output).all() for output in expected):
        raise Refused("The original's outputs overflow on the recording: check its units.")
    graph = original.translate(shape, axis, windows.unseen, inputs)
    names = class_names(classes) or metadata.classes or tuple(map(str, range(original.choices)))
    metadata = replace(metadata, classes=names, time_first=True, spare_levels=True)

    best = best_attempt(replace(graph, metadata=metadata), windows)
    model = replace(best.model, name=name or f"{stem}_int8")
    twins = [
        Setting("time_axis", n) for n, size in enumerate(original.shape) if size == shape[axis]
    ]
    if len(axes) > 1 and len(twins) == 2 and is_image(model):
        raise Refused(
            f"The input, {list(original.shape)}, is square, so either axis may be time: give "
            f"{twins[0]} or {twins[1]}."
        )
    rows = best.run(windows.unseen)
    comparison = compare_outputs(model, expected, rows, windows.labels, classes, windows.overlap)
    comparison = replace(comparison, measure="Accuracy on the calibration data")
    model = judged(model, comparison, LEAST_AGREEMENT, accept_loss, lambda: weakest_layer(best))
    if not allow_clipping and (refusal := best.refusal(model)):
        raise refusal

    along = f", with time on axis {axis}" if shape == original.shape else ""
    taken = f"is taken as {model.window} samples of {model.frame_size}{along}"
    notes = [*original.notes, f"The input, {list(original.shape)}, {taken}."]
    notes += [f"{recording}." for recording in opened]
    if model.input.gains:
        notes.append("Each channel has a range of its own, so the file's input is float.")
    return Conversion(model, comparison, len(windows.seen), tuple(notes), original.side_files)


def _fitted(
    graph: Graph,
    axes: Iterable[int | None],
    frame_size: int | None,
    files: list[Source],
    stated: Stated,
) -> tuple[tuple[int, ...], int, list[Recording], Metadata]:
    """The input's shape and the first time axis that suits the recordings, and what they hold."""
    metadata = graph.metadata.at_rate(stated.sample_rate)
    sheets = list(map(open_sheet, files))
    refusals = []
    for time_axis in axes:
        shape, axis, _ = time_in(graph, time_axis, frame_size)
        window = shape[axis], math.prod(shape) // shape[axis]
        try:
            return shape, axis, *alike(sheets, window, metadata, stated, frame_size is not None)
        except OtherChannels as why:
            refusals.append(why)
    raise Refused(
        "If the model's samples are of another size than the recording's, give "
        f"{Setting('time_axis')} or, for a flat input that holds one whole sample after another, "
        f"{Setting('frame_size')}. One that holds one whole channel after another must be exported "
        f"as [1, channels, window]. {refusals[0]}"
    )
