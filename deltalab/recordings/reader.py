"""Opens a recording, chooses its channels, and quantises it to a model's input."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from deltalab import limits
from deltalab.errors import Refused
from deltalab.formats.unpacking import Source
from deltalab.lower.tables import rounded
from deltalab.model.graph import Model
from deltalab.recordings.arrays import json_sheet, npy_sheet, wav_sheet
from deltalab.recordings.sheet import BLOCK_CELLS, Sheet
from deltalab.recordings.text import TextSheet, text_sheet

Columns = Sequence[str | int] | None
MUCH_CLIPPING = 0.05
_CLOCK = re.compile(r"(t|time|timestamp|epoch|seconds|index|sample|unnamed)([^a-z].*)?", re.I)
_LABEL = re.compile(r"(label|class|activity|subject|user)([ _]?id)?", re.I)


class OtherChannels(Refused):
    """The recording has more or fewer channels than the model."""


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """A file, and which of its columns are the channels."""

    name: str
    sheet: Sheet
    channels: list[int]
    label_column: int | None = None
    units: str = ""  # said where the file leaves them open

    def __repr__(self) -> str:
        taken = self.sheet.listed(self.channels)
        which = f"columns {taken}, in that order" if len(self.channels) > 1 else f"column {taken}"
        return f"From {self.name!r}, took {which}{self.units}."

    def _blocks(self) -> Iterator[np.ndarray]:
        for values, rows in self.sheet.blocks(self.channels):
            for row, at in np.argwhere(~np.isfinite(values))[:1]:
                raise Refused(
                    f"Row {rows[row]}, column {self.sheet.label(self.channels[at])} of the "
                    "recording is missing or not a number: fill it in, or cut the recording there."
                )
            yield values

    def values(self) -> np.ndarray:
        """Real [samples, channels]."""
        blocks = [_single(block) for block in self._blocks()]
        return np.concatenate([np.zeros((0, len(self.channels)), np.float32), *blocks])

    def signal(self, model: Model, quantised: bool = False) -> np.ndarray:
        """The model's input bytes. With `quantised`, the file holds those already."""
        if quantised:
            return _joined(map(_as_bytes, self._blocks()), model)
        return _quantise(self._blocks(), model)

    def labels(self) -> np.ndarray | None:
        """Each sample's label as text, if a column of labels was named."""
        return None if self.label_column is None else np.array(self.sheet.texts(self.label_column))


def read_recording(
    path: Source, model: Model, columns: Columns = None, quantised: bool = False
) -> np.ndarray:
    """A recording in the model's real units, as int8 [samples, channels].

    `columns` are names, or positions counting from 0. Without them, every column of numbers is
    taken but for clocks and labels. With `quantised`, the values are the model's bytes already.
    """
    return open_recording(path, model, columns).signal(model, quantised)


def open_recording(
    source: Source,
    model: Model | int,
    columns: Columns = None,
    labels: str | int | None = None,
    name: str | None = None,
) -> Recording:
    """A text, .npy, WAV or JSON file, by path or as bytes, for a model or a count of channels."""
    wanted = model if isinstance(model, int) else model.frame_size
    content = source if isinstance(source, bytes) else Path(source)
    if isinstance(content, Path):
        limits.check_file(content, limits.RECORDING_BYTES, "split it")
    name = name or (content.name if isinstance(content, Path) else "recording")
    # Sound runs from -1 to 1, except for a model whose own range is that of 16-bit samples.
    full_scale = 1 if isinstance(model, int) or model.input.scale < 1 else 2**15
    try:
        sheet, is_sound = _sheet(content, name, full_scale)
    except OSError as error:
        raise Refused(f"{name!r} cannot be read: {error.strerror}.") from None
    if is_sound and len(sheet.names) < wanted:
        raise Refused(
            f"{name!r} is raw sound, and this model takes {wanted} values for each step, such as "
            "the features of a spectrogram: run its front end, and give what that computes."
        )
    label = None if labels is None else sheet.find(labels)
    chosen = list(map(sheet.find, columns)) if columns else _default_channels(sheet, wanted, label)
    if len(chosen) != wanted:
        others = [] if columns else [at for at in range(len(sheet.names)) if at not in chosen]
        left_out = f" Left out as clocks, labels or text: {sheet.listed(others)}." * bool(others)
        raise OtherChannels(
            f"The recording has {len(chosen)} channels ({sheet.listed(chosen)}), and the model "
            f"takes {wanted}: choose them with --columns.{left_out}"
        )
    units = f", as sound from -{full_scale} to {full_scale}" if is_sound else ""
    return Recording(name, sheet, chosen, label, units)


def _sheet(content: Path | bytes, name: str, full_scale: int) -> tuple[Sheet, bool]:
    """The file's columns, and whether they are sound."""

    def opened() -> BinaryIO:
        return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")

    with opened() as file:
        start = file.read(64)
        file.seek(0)
        if start.startswith(b"RIFF"):
            return wav_sheet(file, name, full_scale), True
        if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            return json_sheet(file, name), False
    if start.startswith(b"\x93NUMPY"):
        return npy_sheet(content, name), False
    return text_sheet(opened, name), False


def _default_channels(sheet: Sheet, wanted: int, label: int | None) -> list[int]:
    """The columns of numbers, but for those that are named as no channel or only ever rise."""
    chosen = [at for at in sheet.numeric if at != label]
    if len(chosen) < len(sheet.names) == wanted and label is None:
        chosen = list(range(wanted))  # so that the faulty column gets named
    values, _ = next(sheet.blocks(chosen), (np.zeros((0, len(chosen))), []))
    series = dict(zip(chosen, values.T, strict=True))
    if isinstance(sheet, TextSheet) or len(chosen) > wanted:
        clocks = [at for at in chosen if _rises(series[at])]
        chosen = [at for at in chosen if at not in clocks or clocks == chosen]
        chosen = [at for at in chosen if not _CLOCK.fullmatch(sheet.names[at])]
    labels = [at for at in chosen if _LABEL.fullmatch(sheet.names[at])]
    if len(chosen) != wanted:
        chosen = [at for at in chosen if at not in labels]
    elif labels:  # an actigraph's "activity" is a channel
        warnings.warn(
            f"Column {sheet.label(labels[0])} is named like a label, and was taken as a channel: "
            "if it is none, the recording has too few.",
            stacklevel=2,
        )
    if len(chosen) == wanted:
        _question_strays(sheet, chosen, [at for at in chosen if len({*series[at]}) == 1])
        _question_order(sheet, chosen)
    return chosen


def _rises(series: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        steps = np.diff(series)
    return bool(len(series) > 8 and not (steps < 0).any() and (steps > 0).mean() > 0.5)


def _question_strays(sheet: Sheet, chosen: list[int], strays: list[int]) -> None:
    """A subject's number can make up the count, where a real channel was taken for text."""
    left_out = [at for at in range(len(sheet.names)) if at not in chosen]
    text = [at for at in left_out if at not in sheet.numeric]
    if strays and strays != chosen and left_out:
        doubt = f"Column {sheet.label(strays[0])} never changes, and so may be no channel"
        if any(chosen[0] < at < chosen[-1] for at in text):
            raise Refused(f"{doubt}: choose the model's {len(chosen)} channels with --columns.")
        warnings.warn(f"{doubt}: if so, choose them with --columns.", stacklevel=2)


def _question_order(sheet: Sheet, chosen: list[int]) -> None:
    """Names that differ only in x, y and z are one sensor's axes, which models take in order."""
    names = [sheet.names[at] for at in chosen]
    sensors = [re.sub("[xyz]", "*", name.casefold()) for name in names]
    usual = sorted(zip(sensors, names, strict=True), key=lambda pair: pair[1].casefold())
    axes = {sensor: iter([name for own, name in usual if own == sensor]) for sensor in {*sensors}}
    if (ordered := [next(axes[sensor]) for sensor in sensors]) != names:
        listed = ",".join(str(sheet.names.index(n)) if "," in n else n for n in ordered)
        option = listed if re.fullmatch(r"[\w,.-]+", listed) else f'"{listed}"'
        warnings.warn(
            "The recording's axes are not in the order x, y, z, and were read as they stand: "
            f"if the model takes that order, give --columns {option}",
            stacklevel=2,
        )


def quantise(values: np.ndarray, model: Model) -> np.ndarray:
    """Real [samples, channels] as the model's input bytes, rounded as its QUANTIZE would."""
    model.check_signal(np.empty(np.shape(values), np.int8))
    if np.isnan(values).any():
        raise Refused("The signal has a value that is not a number: fill it in.")
    step = BLOCK_CELLS // model.frame_size + 1
    return _quantise((values[at : at + step] for at in range(0, len(values), step)), model)


def _single(values: np.ndarray) -> np.ndarray:
    return np.clip(np.asarray(values, float), -1e20, 1e20).astype(np.float32)


def _quantise(blocks: Iterable[np.ndarray], model: Model) -> np.ndarray:
    scale, zero_point, clipped = np.float32(model.input.scale), model.input.zero_point, 0

    def to_bytes(values: np.ndarray) -> np.ndarray:
        nonlocal clipped
        steps = rounded(_single(values) / scale) + zero_point
        clipped += int(np.count_nonzero((steps < -128) | (steps > 127)))
        return np.clip(steps, -128, 127)

    signal = _joined(map(to_bytes, blocks), model)
    low, high = (scale * (end - zero_point) for end in (-128, 127))
    span = f"the model's input range of {low:.3g} to {high:.3g}"
    if clipped > MUCH_CLIPPING * signal.size:
        warnings.warn(
            f"{clipped / signal.size:.0%} of the recording lies outside {span} and clips: "
            "check its units and the order of its columns.",
            stacklevel=3,
        )
    elif zero_point - 1 <= int(signal.min()) and int(signal.max()) <= zero_point + 1:
        warnings.warn(
            f"The recording is so small beside {span} that all of it quantises to the zero point, "
            "or next to it: check its units.",
            stacklevel=3,
        )
    return signal


def _as_bytes(values: np.ndarray) -> np.ndarray:
    for value in values[(values != np.clip(values, -128, 127).round())][:1]:
        raise Refused(
            f"The recording holds {value:g}, and quantised values are whole numbers from -128 to "
            "127: leave out --quantised for real units, or take 128 off uint8 values."
        )
    return values


def _joined(blocks: Iterable[np.ndarray], model: Model) -> np.ndarray:
    content = bytearray()  # grows in place, where joining arrays would hold everything twice
    for block in blocks:
        content += block.astype(np.int8).tobytes()
    signal = np.frombuffer(content, np.int8).reshape(-1, model.frame_size)
    model.check_signal(signal)
    return signal
