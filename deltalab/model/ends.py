"""What a model says of its signal and its outputs, and what the bytes at those two ends mean."""

import json
import math
from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np

from deltalab.errors import Refused, Setting, check_number

SOUND = "sound"  # the one unit of a model that takes raw sound, however long its frames
SAME_RATE = 0.01  # rates this close count as one: a sensor's own oscillator is no better
_LISTS = ("channels", "units", "classes")


@dataclass(frozen=True)
class Metadata:
    """It is kept as JSON in the .tflite file. Whatever is not known is None or empty."""

    sample_rate: float | None = None  # Hz
    channels: tuple[str, ...] = ()
    units: tuple[str, ...] = ()  # of each channel
    classes: tuple[str, ...] = ()
    loss: str = ""  # how far it is from the model that it was made of, where that was accepted
    original_macs: int = 0  # for one window of the model that it was unpadded from
    time_first: bool = False  # the input is [1, window, channels], whatever reshapes follow
    spare_levels: bool = False  # an output's end bytes lie beyond all that calibration met

    def at_rate(self, rate: float | None) -> "Metadata":
        """With the rate that the user gives, which must not contradict the model."""
        if rate is None:
            return self
        check_number("sample rate", rate)
        if self.sample_rate and abs(rate / self.sample_rate - 1) > SAME_RATE:
            raise Refused(
                f"The model says that it takes {self.sample_rate:g} Hz, not {rate:g}: leave out "
                f"{Setting('sample_rate')}. A recording's own rate comes from its clock."
            )
        return replace(self, sample_rate=float(rate))

    def to_json(self) -> bytes:
        return json.dumps({key: value for key, value in asdict(self).items() if value}).encode()

    @classmethod
    def from_json(cls, content: bytes) -> "Metadata":
        try:
            stored = json.loads(content)
            rate = stored.get("sample_rate")
            loss = stored.get("loss", "")
            channels, units, classes = (stored.get(key, []) for key in _LISTS)
            check_number("MACs", macs := stored.get("original_macs", 0), zero=True)
            if rate is not None:
                check_number("sample rate", rate)
            if not all(isinstance(text, str) for text in [loss] + channels + units + classes):  # noqa: RUF005
                raise TypeError
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise Refused(
                "The model's metadata named deltalab is damaged: it is a JSON object with a "
                f"sample_rate in Hz, and lists of names for {', '.join(_LISTS)}."
            ) from None
        names = tuple(channels), tuple(units), tuple(classes)
        flags = (bool(stored.get(key)) for key in ("time_first", "spare_levels"))
        return cls(rate, *names, loss, int(macs), *flags)


@dataclass(frozen=True)
class Quantisation:
    """real = scale * (byte - zero_point)

    An input whose channels have ranges of their own first becomes real * gain + offset.
    """

    scale: float
    zero_point: int
    gains: tuple[float, ...] = ()
    offsets: tuple[float, ...] = ()

    def steps(self, values: np.ndarray) -> np.ndarray:
        """Float32 [..., channels] in steps from the zero point, with the file's own roundings."""
        if self.gains:
            values = values * np.array(self.gains, np.float32) + np.array(self.offsets, np.float32)
        return values / np.float32(self.scale)

    def real(self, values: np.ndarray) -> np.ndarray:
        real = self.scale * (np.asarray(values, float) - self.zero_point)
        return ((real - self.offsets) / self.gains if self.gains else real).astype(np.float32)


@dataclass(frozen=True)
class Output:
    """One of the file's outputs. They follow each other in a decision's bytes."""

    tensor: int  # its number in the file
    offset: int
    shape: tuple[int, ...]
    quantisation: Quantisation
    # The largest score wins, each flag is a probability of its own, and values are no classes.
    kind: Literal["scores", "flags", "values"]
    axis: int = -1  # of the scores
    time_axis: int | None = None
    are_classes: bool = False  # the model says so, by a softmax, a sigmoid or an ARG_MAX

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def classes(self) -> int:
        """A single value is a yes or a no."""
        return max(2, self.shape[self.axis] if self.kind == "scores" else self.size)

    @property
    def threshold(self) -> float:
        """Above it, a single value is a yes."""
        return 0.5 if self.kind == "flags" else 0

    @property
    def threshold_byte(self) -> int:
        steps = math.floor(self.threshold / self.quantisation.scale)
        return min(127, self.quantisation.zero_point + steps)

    @property
    def contenders(self) -> range:
        """Places in a decision's bytes. Of scores for each step, they are the last step's."""
        end = self.offset + self.size
        if self.kind != "scores":
            return range(self.offset, end)
        step = math.prod(self.shape[self.axis :][1:])
        return range(end - 1 - step * (self.shape[self.axis] - 1), end, step)

    def of(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, self.offset : self.offset + self.size]

    def real(self, rows: np.ndarray) -> np.ndarray:
        """Its values as [decisions, *shape], from a row of all output bytes for each decision."""
        return self.quantisation.real(self.of(rows)).reshape(len(rows), *self.shape)

    def by_value(self, values: np.ndarray) -> np.ndarray:
        """A column for each of its values. One that runs along time has a row for each step."""
        values = values.reshape(-1, *self.shape)
        if self.time_axis is None:
            return values.reshape(-1, self.size)
        steps = np.moveaxis(values, 1 + self.time_axis, 1)
        return steps.reshape(-1, self.size // self.shape[self.time_axis])

    def top(self, rows: np.ndarray) -> np.ndarray:
        """Which of the `contenders` is the largest; or for a single one, 1 for a yes."""
        scores = rows[:, self.contenders]
        if self.size > 1:
            return scores.argmax(axis=1)
        return (scores[:, 0] > self.threshold_byte).astype(int)
