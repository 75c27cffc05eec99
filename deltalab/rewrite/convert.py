"""A float or hybrid .tflite file, or an ONNX file, becomes an int8 .tflite file."""

import contextlib
import importlib.util
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from deltalab.errors import Refused, Setting
from deltalab.formats import flatfile
from deltalab.formats.flatfile import Graph, Tensor
from deltalab.formats.unpacking import Source, is_onnx, read_file, unpack
from deltalab.lower.importer import load
from deltalab.lower.layout import time_in
from deltalab.lower.screening import is_int8
from deltalab.model.graph import Model
from deltalab.model.metadata import Metadata
from deltalab.model.window import windows_of
from deltalab.recordings.columns import OtherChannels
from deltalab.recordings.reader import Columns, Recording, open_sheet, quantise
from deltalab.rewrite import prepare
from deltalab.rewrite.calibration import alike, unbroken
from deltalab.rewrite.outcomes import decisions_of, real_outputs
from deltalab.rewrite.static import static_graph

MOST_WINDOWS = 1000  # to calibrate on, and as many again to compare on
POOR_AGREEMENT = 0.95
LARGE_ERROR = 0.2


@dataclass(frozen=True, eq=False, repr=False)
class Conversion:
    model: Model  # its save() writes the int8 file
    agreement: float  # the share of decisions that equal the original's
    error: float  # the outputs' RMS difference, as a share of their standard deviation
    calibrated: int  # windows
    compared: int  # other windows
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    side_files: tuple[Path, ...] = ()  # that were read beside the original

    def __repr__(self) -> str:
        summary = (
            f"Converted to int8, calibrated on {self.calibrated:,} windows. This is another model, "
            "and parity is against its own file.\n"
            f"On {self.compared:,} other windows, {self.agreement:.1%} of its decisions agree with "
            f"the original's, and its outputs differ by {self.error:.1%} of their spread."
        )
        return "\n".join([*self.notes, summary, *(f"Warning: {w}" for w in self.warnings)])


def convert(
    source: Source,
    recordings: Source | Sequence[Source],
    columns: Columns = None,
    time_axis: int | None = None,
    frame_size: int | None = None,
    name: str | None = None,
    sample_rate: float | None = None,
) -> Conversion:
    """Quantise a model, with the ranges that it meets on half of the recordings.

    Files are paths or bytes. Unless told, time is the axis that fits the recordings' channels.
    """
    if not all(map(importlib.util.find_spec, ("ai_edge_litert", "onnx", "onnxruntime"))):
        raise Refused(
            "Converting needs the extra deltalab[convert]: run pip install '.[convert]' in "
            "deltalab's folder, or pip install ai-edge-litert==2.4.1 onnx onnxruntime"
        )
    from deltalab.rewrite import litert
    from deltalab.rewrite.keras_loops import with_own_loops
    from deltalab.rewrite.loops import quantise_with_loops
    from deltalab.rewrite.onnx_file import OnnxFile

    files = [recordings] if isinstance(recordings, str | bytes | os.PathLike) else recordings
    content, stem = read_file(source)
    folder = None if isinstance(source, bytes) else Path(source).parent
    original = OnnxFile(content, folder) if is_onnx(content) else None
    notes: list[str] = []
    if original:
        graph, axes = (
            Graph([Tensor(original.shape, "float32")], [], (0,), (0,)),
            original.time_axes(),
        )
    else:
        content, notes = unpack(content, "float", lambda model: not is_int8(model))
        graph = with_own_loops(prepare.in_float(flatfile.read(content)))
        axes = list(range(len(graph.tensors[graph.inputs[0]].shape)))
    layouts = [time_in(graph, time_axis, frame_size)[:2]]
    if time_axis is None and frame_size is None:
        others = [time_in(graph, axis, None)[:2] for axis in axes]
        layouts = others if original else layouts + [(s, a) for s, a in others if s[a] > 1]
    said = graph.metadata.at_rate(sample_rate)
    shape, axis, opened, metadata = _fitting(layouts, files, columns, said, frame_size is not None)
    window, frame = shape[axis], math.prod(shape) // shape[axis]
    own = graph.tensors[graph.inputs[0]].shape
    along = f", with time on axis {axis}" * (shape == own)
    notes.append(f"The input, {list(own)}, is taken as {window} samples of {frame}{along}.")
    notes += map(repr, opened)

    if original:
        if frame_size is not None:  # the axis of that length, or else the one to cut into samples
            longest = int(np.argmax(original.shape))
            axis = next((each for each in axes if original.shape[each] == window), longest)
        graph = original.translate(axis)
    if frame_size is not None or (not original and math.prod(shape[:axis]) > 1):
        graph = prepare.time_first(graph, shape, 0 if frame_size else axis)
    graph = prepare.with_free_scales(graph)
    float_file, input_shape = flatfile.write(graph), graph.tensors[graph.inputs[0]].shape
    seen, unseen, cautions = _split(unbroken(opened, window), window)
    expected = litert.run_float(float_file, unseen.reshape(-1, *input_shape))
    if not np.isfinite(expected).all():
        raise Refused("The original's outputs overflow on the recording: check its units.")
    if original:
        _check_translation(original.output(unseen[0], axis), expected[0])
    int8_file = quantise_with_loops(float_file, seen.reshape(-1, *input_shape))
    graph = flatfile.read(int8_file)
    with contextlib.suppress(Refused):  # tflite-micro needs the shapes of an open batch size fixed
        graph = static_graph(load(int8_file).origin)
    model = load(flatfile.write(replace(graph, metadata=metadata)), name=name or f"{stem}_int8")

    windows = quantise(unseen.reshape(-1, frame), model, allow_clipping=True).reshape(unseen.shape)
    got = real_outputs(model, windows).reshape(expected.shape)
    agreement, error, more = _compare(expected, got)
    sides = tuple(folder / file for file in original.side_files) if original and folder else ()
    return Conversion(
        model, agreement, error, len(seen), len(unseen), tuple(notes), (*cautions, *more), sides
    )


def _fitting(
    layouts: list[tuple[tuple[int, ...], int]],
    files: Sequence[Source],
    columns: Columns,
    said: Metadata,
    framed: bool,
) -> tuple[tuple[int, ...], int, list[Recording], Metadata]:
    """The first layout whose channels the recordings have."""
    if not files:
        raise Refused("Calibrating needs a recording: give at least one.")
    refusals, sheets = [], list(map(open_sheet, files))
    for shape, axis in layouts:
        try:
            frame = math.prod(shape) // shape[axis]
            return shape, axis, *alike(sheets, frame, said, columns, None, framed)
        except OtherChannels as why:
            refusals.append(why)
    raise Refused(
        *refusals[0].args,
        " If the model's samples are of another size, give ",
        Setting("time_axis"),
        " or, for a flat input, ",
        Setting("frame_size"),
        ".",
    )


def _split(signals: list[np.ndarray], window: int) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Windows to calibrate on and to compare on, from alternate stretches that share no sample."""
    length = max(2 * window, sum(map(len, signals)) // 200)
    parts = [part for s in signals for part in np.array_split(s, max(1, len(s) // length))]
    stretches = [windows_of(part, window, 1) for part in parts if len(part) >= window]
    cautions = []
    if len(stretches) == 1:
        if len(stretches[0]) == 1:
            raise Refused(
                "The recording holds a single window, too little to calibrate on: add more."
            )
        stretches = np.array_split(stretches[0], 2)
        cautions.append(
            "The recording is so short that the windows compared overlap those calibrated on: "
            "give a longer one, with every kind of signal that the model will meet."
        )

    def spread(own: list[np.ndarray]) -> np.ndarray:
        step = -(-sum(map(len, own)) // MOST_WINDOWS)
        return np.concatenate([windows[::step] for windows in own])

    return spread(stretches[::2]), spread(stretches[1::2]), cautions


def _check_translation(original: np.ndarray, translated: np.ndarray) -> None:
    tolerance = 1e-3 * np.abs(original).max()
    if original.shape != translated.shape or np.abs(original - translated).max() > tolerance:
        raise Refused(
            "The model's .tflite form does not compute what the ONNX file does, so a layer has "
            "settings that deltalab misreads: export it in eval mode, with plainer layers."
        )


def _compare(expected: np.ndarray, got: np.ndarray) -> tuple[float, float, list[str]]:
    decisions = decisions_of(expected)
    agreement = float(np.mean(decisions == decisions_of(got, like=expected)))
    error, cautions = float(np.sqrt(np.mean((got - expected) ** 2)) / (expected.std() or 1)), []
    if agreement < POOR_AGREEMENT or error > LARGE_ERROR:
        cautions.append(
            "That agreement is poor. Check the recording's units and columns, cut outliers from "
            "it, and bring channels of very different sizes to one range before the model."
        )
    if (decisions == decisions[0]).all():
        cautions.append(
            "The original always decided the same, so the agreement proves little: give a "
            "recording with every class in it."
        )
    return agreement, error, cautions
