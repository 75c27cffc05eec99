"""A float or hybrid .tflite file, or an ONNX file, becomes an int8 .tflite file."""

import importlib.util
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from deltalab.conversion.calibration import about_signal, alike, windows_in
from deltalab.errors import Refused, Setting, worded
from deltalab.formats.unpacking import Source, is_onnx, read_file
from deltalab.lower.ends import last_steps
from deltalab.lower.layout import is_image, time_in
from deltalab.model.graph import Model
from deltalab.recordings.columns import OtherChannels
from deltalab.recordings.files import open_sheet
from deltalab.recordings.meaning import Names, Stated
from deltalab.recordings.quantising import quantise
from deltalab.rewrite.comparison import Comparison, compare_outputs, judged
from deltalab.rewrite.labels import Classes, class_names

LEAST_AGREEMENT = 0.9
FEW_TIES = 0.02  # of the windows: with more, the output's scale costs a point of agreement
_ABOUT_TIES = (
    "The two largest values tie in {:.0%} of the windows. If they are scores, name their classes "
    "or give labels, and low scores are cut off for finer steps."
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
        return self.worded(str)

    def worded(self, spell: Callable[[Setting], str]) -> str:
        summary = (
            f"Converted to int8, calibrated on {self.calibrated:,} windows and compared on those "
            "between them. This is another model, and parity is against its own file."
        )
        signal = worded(about_signal(self.model.metadata), spell)
        lines = [*self.notes, signal, summary, repr(self.comparison), self.model.metadata.loss]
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
    from deltalab.conversion.attempts import Attempt, best_attempt
    from deltalab.conversion.onnx_file import OnnxFile
    from deltalab.conversion.tflite_file import TfliteFile

    files = [recordings] if isinstance(recordings, str | bytes | os.PathLike) else list(recordings)
    if not files or not all(isinstance(each, str | bytes | os.PathLike) for each in files):
        raise Refused(
            "Calibrating needs a recording in real units, as a path or a file's bytes: a signal's "
            "int8 bytes belong to a model that is quantised already."
        )
    content, stem = read_file(source)
    folder = None if isinstance(source, bytes) else Path(source).parent
    onnx = is_onnx(content)
    original = OnnxFile(content, folder, window) if onnx else TfliteFile(content, window)
    said, framed = original.metadata.at_rate(sample_rate), frame_size is not None
    axes = original.time_axes() if time_axis is None and not framed else [time_axis]
    stated = Stated(columns, False, sample_rate, allow_clipping, units, recording_rate, labels)
    refusals, sheets = [], list(map(open_sheet, files))
    for shape, axis, _ in (time_in(original.outline, each, frame_size) for each in axes):
        frame = math.prod(shape) // shape[axis]
        try:
            opened, said = alike(sheets, (shape[axis], frame), said, stated, framed)
            break
        except OtherChannels as why:
            refusals.append(why)
    else:
        raise Refused(
            "If the model's samples are of another size than the recording's, give ",
            Setting("time_axis"),
            " or, for a flat input that holds one whole sample after another, ",
            Setting("frame_size"),
            ". One that holds one whole channel after another must be exported as [1, channels, "
            "window]. ",
            *refusals[0].args,
        )
    if window not in (None, shape[axis]):
        raise Refused(
            f"The model's window is fixed at {shape[axis]}: leave out ", Setting("window"), "."
        )
    along = f", with time on axis {axis}" if shape == original.shape else ""
    taken = f"The input, {list(original.shape)}, is taken as {shape[axis]} samples of {frame}"
    notes = [*original.notes, f"{taken}{along}.", *(f"{recording}." for recording in opened)]

    seen, unseen, truth, overlap = windows_in(opened, shape[axis])
    moved = unseen.reshape(-1, shape[axis], *shape[:axis], *shape[axis + 1 :])
    inputs = np.moveaxis(moved, 1, axis + 1).reshape(-1, *original.shape)
    expected = original.run(inputs)
    if not all(np.isfinite(each).all() for each in expected):
        raise Refused("The original's outputs overflow on the recording: check its units.")
    graph = original.translate(shape, axis, unseen, inputs)
    names = class_names(classes) or said.classes or tuple(map(str, range(original.choices)))
    graph = replace(graph, metadata=replace(said, classes=names, time_first=True))

    closing = last_steps(graph)[0]
    last = closing.kind if closing else ""

    def compared(found: Attempt, rows: np.ndarray) -> Comparison:
        """Scores that are far too low to matter count as the lowest that a byte holds."""
        is_cut = "top" in found.form or last == "LOG_SOFTMAX"
        least = found.model.output.real(np.array(-128)) if is_cut else -np.inf
        old = [np.maximum(expected[0], least), *expected[1:]]
        return compare_outputs(found.model, old, rows, truth, classes, overlap)

    found = best_attempt(graph, seen)
    twins = [at for at, size in enumerate(original.shape) if size == shape[axis]]
    if len(axes) > 1 and len(twins) == 2 and is_image(found.model):
        first_axis, second_axis = (Setting("time_axis", at) for at in twins)
        square = f"The input, {list(original.shape)}, is square, so either axis may be time: give "
        raise Refused(square, first_axis, " or ", second_axis, ".")
    comparison, first = compared(found, rows := found.run(unseen)), found.model.outputs[0]
    advice = ""
    are_logits = first.kind == "scores" and not last.endswith("SOFTMAX")
    ties = np.mean(np.ptp(np.sort(first.of(rows))[:, -2:], axis=1) == 0)
    are_close = are_logits and first.size == first.shape[-1] and ties > FEW_TIES
    # Cutting low scores off would ruin a regression, which looks the same as logits.
    if are_close and (comparison.classes or labels is not None):
        finer = Attempt(found.floats, found.ranges, seen, found.form | {"top"})
        if (closer := compared(finer, finer.run(unseen))).agreement > comparison.agreement:
            found, comparison = finer, closer
            notes.append(
                f"To part near ties, scores below {found.model.output.real(np.array(-128)):.3g} "
                "are cut off there: none of them came near winning."
            )
    elif are_close:
        notes.append(advice := _ABOUT_TIES.format(ties))
    lost = comparison.faults(LEAST_AGREEMENT) and not accept_loss
    cause = f"{found.cause(seen, comparison)} {advice}".rstrip() if lost else ""
    model = replace(found.model, name=name or f"{stem}_int8")
    model = judged(model, comparison, LEAST_AGREEMENT, accept_loss, cause)
    if not (allow_clipping or accept_loss):  # an outlier can leave the rest a level or two
        quantise(seen.reshape(-1, model.frame_size), model)
    if model.input.gains:
        notes.append("Each channel has a range of its own, so the file's input is float.")
    return Conversion(model, comparison, len(seen), tuple(notes), original.side_files)
