"""Opens a recording, and brings it to a model's channels, units, rate and input bytes."""

import io
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from deltalab import limits, typed
from deltalab.errors import Refused, Setting
from deltalab.formats import flatfile
from deltalab.formats.flatfile import Graph
from deltalab.formats.unpacking import Source
from deltalab.lower.tables import rounded
from deltalab.model.ends import SOUND, Metadata
from deltalab.model.graph import Model
from deltalab.model.window import stretches_of, with_gaps
from deltalab.recordings.clock import SLOWEST, Clock, read_clock
from deltalab.recordings.columns import OtherChannels, choose_channels, other_channels
from deltalab.recordings.gravity import GRAVITY
from deltalab.recordings.names import accelerometer_in, factor_between
from deltalab.recordings.sheet import BLOCK_CELLS, Sheet, json_sheet, npy_sheet, wav_sheet
from deltalab.recordings.text import text_sheet

Columns = Sequence[str | int] | None
MUCH_CLIPPING = 0.05
LONG_INPUT, LONG_FRAME = 4000, 80  # values: more than features usually are


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """A file, and how it becomes a model's signal."""

    sheet: Sheet
    channels: list[int]
    factors: list[float]  # from each one's unit to the model's
    clock: Clock
    rate: float | None  # of the rows that the model wants
    rows_per_sample: int = 1  # sound comes in frames
    label_column: int | None = None

    def __repr__(self) -> str:
        taken = self.sheet.listed(self.channels)
        which = f"columns {taken}, in that order" if len(self.channels) > 1 else f"column {taken}"
        if self.channels != sorted(self.channels):
            which += ", which is not the file's"
        if self.sheet.is_sound:
            which += ", as sound from -{0:g} to {0:g}".format(*self.factors)
        rate = f" Its rate is {round(self.clock.rate, 3):g} Hz." if self.clock.rate else ""
        if unit := self.clock.guessed_unit:
            rate += f" That guesses that its clock counts {unit}: if not, put the unit in its name."
        if self.rate and not rate:
            rate = f" It has no clock, and is taken to be at the model's {self.rate:g} Hz."
        return " ".join([f"From {self.sheet.name!r}, took {which}.{rate}", *self.changes()])

    def changes(self) -> list[str]:
        """A sentence for each way in which the signal differs from the file."""
        said, stretches = [], self.clock.stretches
        converted = [at for at, by in zip(self.channels, self.factors, strict=True) if by != 1]
        if converted and not self.sheet.is_sound:
            said.append(f"Converted {self.sheet.listed(converted)} to the model's units.")
        if self._rates:
            said.append(f"Resampled to even steps at the model's {self.rate:g} Hz.")
        if gaps := [f"{each.rows.start}" for each in stretches[1:]]:
            said.append(
                f"The stream starts again after each gap in the clock: at sample "
                f"{typed.listed(gaps)} of the file, counting from 0."
            )
        return said

    @property
    def _rates(self) -> tuple[float, float] | None:
        """The file's and the model's, if it has to be resampled."""
        if self.rate and self.clock.rate and not self.clock.is_at(self.rate):
            return self.clock.rate, self.rate
        return None

    def rows(self) -> list[range | np.ndarray]:
        """For each stretch, the file's row that is nearest to each of the signal's."""
        if not self._rates:
            return [each.rows for each in self.clock.stretches]
        places = ((each.rows, each.positions(*self._rates)) for each in self.clock.stretches)
        return [np.take(rows, at.round().astype(int), mode="clip") for rows, at in places]

    def _blocks(self, quantised: bool = False) -> Iterator[np.ndarray]:
        written = self.sheet.whole_blocks(self.channels)
        blocks = (_as_bytes(b) if quantised else _single(b * self.factors) for b in written)
        if not self._rates and self.rows_per_sample == 1:
            yield from blocks
            return
        values = np.concatenate(list(blocks))
        for each in self.clock.stretches:
            own = values[each.rows.start : each.rows.stop]
            own = each.resampled(own, *self._rates) if self._rates else own
            whole = len(own) - len(own) % self.rows_per_sample
            yield from _in_blocks(own[:whole].reshape(-1, self.rows_per_sample * own.shape[1]))

    def _starts(self) -> list[int]:
        return np.cumsum([len(rows) for rows in self.rows()[:-1]], dtype=int).tolist()

    def values(self) -> np.ndarray:
        """Real [samples, channels]."""
        none = np.zeros((0, self.rows_per_sample * len(self.channels)), np.float32)
        return with_gaps(np.concatenate([none, *self._blocks()]), self._starts())

    def signal(
        self, model: Model, quantised: bool = False, allow_clipping: bool = False
    ) -> np.ndarray:
        """The model's input bytes. With `quantised`, the file holds those already."""
        if quantised:
            signal = _joined((b.round().clip(-128, 127) for b in self._blocks(True)), model)
        else:
            names = [self.sheet.label(at) for at in self.channels] * self.rows_per_sample
            units = zip(map(self.sheet.unit, self.channels), model.metadata.units, strict=False)
            stated = [*map(all, units)] or False
            signal = _quantise(self._blocks(), model, names, allow_clipping, stated)
        signal = with_gaps(signal, self._starts())
        stretches_of(signal, model.window)  # one must hold a window
        return signal

    def labels(self) -> np.ndarray | None:
        """Each sample's label as text, if a column of labels was named."""
        if self.label_column is None:
            return None
        texts = np.array(self.sheet.texts(self.label_column))
        return texts[np.concatenate(self.rows())] if self._rates else texts


def read_recording(
    path: Source,
    model: Model,
    columns: Columns = None,
    quantised: bool = False,
    sample_rate: float | None = None,
    allow_clipping: bool = False,
) -> np.ndarray:
    """A recording as int8 [samples, channels], in the model's order, units and rate.

    `columns` are names, or positions counting from 0. With `quantised`, the values are the model's
    bytes already. `sample_rate` is the model's, if it does not say. The array remembers any gaps.
    """
    recording = open_recording(path, model, columns, sample_rate=sample_rate)
    signal = recording.signal(model, quantised, allow_clipping)
    if recording.changes():
        warnings.warn(repr(recording), stacklevel=2)
    return signal


def read_labels(
    path: Source,
    model: Model,
    column: str | int,
    columns: Columns = None,
    sample_rate: float | None = None,
) -> np.ndarray:
    """The text in `column` for each sample that read_recording gives."""
    return np.asarray(open_recording(path, model, columns, column, None, sample_rate).labels())


def open_recording(
    source: Source,
    model: Model,
    columns: Columns = None,
    labels: str | int | None = None,
    name: str | None = None,
    sample_rate: float | None = None,
) -> Recording:
    """A text, .npy, WAV or JSON file, by path or as bytes."""
    sheet = open_sheet(source, name)
    said = model.metadata.at_rate(sample_rate)
    # Sound runs from -1 to 1, except for a model whose own range is that of 16-bit samples.
    loudest = 1 if model.input.scale < 1 or model.input.gains else 2**15
    framed = sheet.is_sound and model.metadata.units == (SOUND,)
    if sheet.is_sound and not framed:
        graph, size = flatfile.read(model.origin.content), model.window * model.frame_size
        shape = graph.tensors[graph.inputs[0]].shape
        # A flat input is cut into frames, unless its last axis says that it has one channel.
        is_flat = max(shape) == size and (len(shape) < 3 or model.frame_size > 1)
        if framed := is_flat or len(model.origin.input_shape) == 2:  # as with a frame size
            check_takes_sound(graph, sheet, model)
    return recording_of(sheet, model.frame_size, said, columns, labels, framed, loudest)


def check_takes_sound(graph: Graph, sheet: Sheet, model: Model) -> None:
    """Its first layer reads single samples, or it takes many values in the range of sound."""
    layers = (op for op in graph.operators if op.kind.endswith(("2D", "CONNECTED")))
    shape = next((graph.tensors[op.inputs[0]].shape[1:] for op in layers), ()) or (1,)
    by_sample = shape[-1] == 1 and max(shape) == math.prod(shape)
    own, size = model.input, model.window * model.frame_size
    has_its_range = not 0.01 < own.scale < 8  # as far as 1, or 16 bits
    is_long = size >= LONG_INPUT or model.frame_size >= LONG_FRAME
    if abs(own.zero_point) >= 64 or not (by_sample or (has_its_range and is_long)):
        raise Refused(
            f"{sheet.name!r} is raw sound, and nothing shows that this model's {size} values are: "
            "if they are features, run its front end and give what that computes. If they are "
            "sound, give it as .npy, with a row for each frame."
        )


def recording_of(
    sheet: Sheet,
    wanted: int,
    said: Metadata,
    columns: Columns = None,
    labels: str | int | None = None,
    framed: bool = False,
    loudest: int = 1,
) -> Recording:
    """For a model that takes `wanted` values in a sample: if `framed`, a frame of sound."""
    columns = typed.names(columns)
    rows, width = 1, len(columns or sheet.names)
    if sheet.is_sound and framed and width < wanted:
        rows, wanted = wanted, 1
    if sheet.is_sound and len(sheet.names) < wanted:
        raise OtherChannels(
            f"{sheet.name!r} is raw sound, and this model takes {wanted} values for each step, "
            "such as the features of a spectrogram: run its front end, and give what that computes."
        )
    label = None if labels is None else sheet.find(labels)
    chosen = [*map(sheet.find, columns or [])]
    chosen = chosen or choose_channels(sheet, wanted, said.channels, label)
    if len(chosen) != wanted:
        raise other_channels(sheet, chosen, wanted, Setting("columns"), ".")
    factors: list[float] = [loudest if sheet.is_sound else 1] * wanted
    for place, (at, unit) in enumerate(zip(chosen, said.units, strict=False)):
        if (factor := factor_between(sheet.unit(at), unit)) is None:
            raise Refused(
                f"Column {sheet.label(at)} is in {sheet.unit(at)[:40]!r}, and the model takes "
                f"{unit!r}: convert the values, or mend the header."
            )
        factors[place] *= factor
    rate = said.sample_rate and said.sample_rate * rows
    others = [at for at in range(len(sheet.names)) if at not in (*chosen, label)]
    clock = read_clock(sheet, others, rate)
    if rate and clock.rate and not SLOWEST <= clock.rate / rate <= 1000:
        far = (
            f"{sheet.name!r} is at {typed.shown(clock.rate)} Hz, too far from the model's "
            f"{typed.shown(rate)} Hz to resample"
        )
        if rows == 1:
            raise Refused(f"{far}: check its clock and the model's rate.")
        frames = f"A model's rate counts its frames of {rows}, so for sound at {rate / rows:g} Hz"
        raise Refused(f"{far}. {frames} it is ", Setting("sample_rate", rate / rows**2), ".")
    return Recording(sheet, chosen, factors, clock, rate, rows, label)


def open_sheet(source: Source, name: str | None = None) -> Sheet:
    content = source if isinstance(source, bytes) else Path(source)
    if isinstance(content, Path):
        limits.check_file(content, limits.RECORDING_BYTES, "split it")
    name = name or (content.name if isinstance(content, Path) else "recording")

    def opened() -> BinaryIO:
        return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")

    try:
        with opened() as file:
            start = file.read(64)
            file.seek(0)
            if start.startswith(b"RIFF"):
                return wav_sheet(file, name)
            if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                return json_sheet(file, name)
    except OSError as error:
        raise Refused(f"{name!r} cannot be read: {error.strerror}.") from None
    return npy_sheet(content, name) if start.startswith(b"\x93NUMPY") else text_sheet(opened, name)


def quantise(values: np.ndarray, model: Model, allow_clipping: bool = False) -> np.ndarray:
    """Real [samples, channels] as the model's input bytes, rounded as its QUANTIZE would."""
    model.check_signal(np.empty(np.shape(values), np.int8))
    if np.isnan(values).any():
        raise Refused("The signal has a value that is not a number: fill it in.")
    names = [*map(str, model.metadata.channels or range(model.frame_size))]
    return _quantise(map(_single, _in_blocks(np.asarray(values))), model, names, allow_clipping)


def _in_blocks(values: np.ndarray) -> Iterator[np.ndarray]:
    step = BLOCK_CELLS // values.shape[1] + 1
    return (values[at : at + step] for at in range(0, len(values), step))


def _single(values: np.ndarray) -> np.ndarray:
    return np.clip(np.asarray(values, float), -1e20, 1e20).astype(np.float32)


def _quantise(
    blocks: Iterable[np.ndarray], model: Model, names: list[str], allow: bool, stated: Any = False
) -> np.ndarray:
    """`stated` marks the channels whose unit is known to be the model's."""
    clipped, spread, jumps = np.zeros((3, model.frame_size))

    def to_bytes(values: np.ndarray) -> np.ndarray:
        steps = rounded(model.input.steps(values)) + model.input.zero_point
        clipped[:] += np.count_nonzero((steps < -128) | (steps > 127), axis=0)
        spread[:] += len(values) * values.var(axis=0, dtype=float)
        jumps[:] += np.square(np.diff(values, axis=0), dtype=float).sum(axis=0)
        return np.clip(steps, -128, 127)

    signal = _joined(map(to_bytes, blocks), model)
    unsure = ~np.resize(stated, model.frame_size)
    faults = _faults(signal, model, clipped / len(signal), jumps > 0, jumps < spread, unsure)
    for what, channels in () if allow else faults:
        ends = model.input.real(np.repeat([[-128], [127]], model.frame_size, axis=1))
        low, high = map(typed.shown, sorted(ends[:, channels[0]]))
        which = typed.listed(list(dict.fromkeys(names[at] for at in channels)))
        unit = "".join(model.metadata.units[channels[0] :][:1]) if unsure[channels[0]] else ""
        way_out = "Check the units and the order of the columns"
        if unit and unit != SOUND:
            high += f" {unit}"
            way_out = "Put each column's own unit in the header, as in 'ax (mg)' or 'gx (deg/s)'"
        raise Refused(
            f"{what}, in channels {which}: the model takes {low} to {high} for the first. "
            f"{way_out}, or give ",
            Setting("allow_clipping", True),
            ".",
        )
    return signal


def _faults(
    signal: np.ndarray, model: Model, clipped: np.ndarray, varies: Any, smooth: Any, unsure: Any
) -> Iterator[tuple[str, Any]]:
    """Each sign of wrong units, with the channels that show it."""
    said, often = model.metadata, clipped > MUCH_CLIPPING
    # Named channels are sensors, of which one alone may be in other units.
    if (clipped.max() if said.channels else clipped.mean()) > MUCH_CLIPPING:
        yield f"{clipped[often].mean():.0%} of the values clip", np.flatnonzero(often)
    zero = rounded(model.input.steps(np.zeros(len(varies), np.float32))) + model.input.zero_point
    reach = np.abs([signal.min(axis=0) - zero, signal.max(axis=0) - zero]).max(axis=0).clip(1)
    # A gyroscope at rest is near 0 too, but then nothing else keeps moving.
    lag, apart = min(1 + model.window // 4, len(signal) - 1), 1 + signal.size // 10**5
    some = signal[lag::apart].astype(int)
    motion = np.quantile(np.abs(some - signal[::apart][: len(some)]), 0.95, axis=0).max()
    # In rad/s for °/s, a sensor fills a few levels: smoothly, unlike its noise at rest.
    are_sensors = bool(said.channels or model.input.gains)
    levels, sensor, suspect = (4, 3, smooth) if are_sensors else (1, len(reach), varies)
    lost = suspect & unsure & (reach <= levels) & (motion > 8 * reach)
    lost = varies if reach.max() == 1 else lost & (lost.sum() >= min(sensor, len(reach) / 2))
    if lost.any():
        yield "The signal is so small that it is lost in a level or two", np.flatnonzero(lost)
    own = accelerometer_in(said.channels[: len(said.units)])
    if own and unsure[own].all() and (wanted := said.units[own[0]]):
        size = np.median(np.linalg.norm(model.input.real(some)[:, own], axis=1))
        for unit, gravity in GRAVITY.items():
            factor = factor_between(unit, wanted) or 1  # by which the values would have to grow
            if 0.5 < size / gravity < 2 and factor != 1 and factor * reach[own].max() < 512:
                yield f"Gravity is {size:.3g}, as in {unit} and not {wanted}", own


def _as_bytes(values: np.ndarray) -> np.ndarray:
    for value in values[(values != np.clip(values, -128, 127).round())][:1]:
        raise Refused(
            f"The recording holds {value:g}, and quantised values are whole numbers from -128 to "
            "127: leave out ",
            Setting("quantised", True),
            " for real units, or take 128 off uint8 values.",
        )
    return values


def _joined(blocks: Iterable[np.ndarray], model: Model) -> np.ndarray:
    content = bytearray()  # grows in place, where joining arrays would hold everything twice
    for block in blocks:
        content += block.astype(np.int8).tobytes()
    signal = np.frombuffer(content, np.int8).reshape(-1, model.frame_size)
    model.check_signal(signal)
    return signal
