"""What a model says of its signal and its outputs. It is kept as JSON in the .tflite file."""

import json
from dataclasses import asdict, dataclass, replace

from deltalab.errors import Refused, Setting, check_number

SOUND = "sound"  # the one unit of a model that takes raw sound, however long its frames
_LISTS = ("channels", "units", "classes")


@dataclass(frozen=True)
class Metadata:
    """Whatever is not known is None or empty."""

    sample_rate: float | None = None  # Hz
    channels: tuple[str, ...] = ()
    units: tuple[str, ...] = ()  # of each channel
    classes: tuple[str, ...] = ()
    loss: str = ""  # how far it is from the model that it was made of, where that was accepted
    original_macs: int = 0  # for one window of the model that it was unpadded from

    def at_rate(self, rate: float | None) -> "Metadata":
        """With the rate that the user gives, which must not contradict the model."""
        if rate is None:
            return self
        check_number("sample rate", rate)
        if self.sample_rate and abs(rate / self.sample_rate - 1) > 0.01:
            raise Refused(
                f"The model says that it takes {self.sample_rate:g} Hz, not {rate:g}: leave out ",
                Setting("sample_rate"),
                ". A recording's own rate comes from its clock.",
            )
        return replace(self, sample_rate=float(rate))

    def to_json(self) -> bytes:
        return json.dumps({key: value for key, value in asdict(self).items() if value}).encode()

    @classmethod
    def from_json(cls, content: bytes) -> "Metadata":
        try:
            said = json.loads(content)
            rate, loss = said.get("sample_rate"), said.get("loss", "")
            channels, units, classes = (said.get(key, []) for key in _LISTS)
            check_number("MACs", macs := said.get("original_macs", 0), zero=True)
            if rate is not None:
                check_number("sample rate", rate)
            if not all(isinstance(text, str) for text in [loss] + channels + units + classes):  # noqa: RUF005
                raise TypeError
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise Refused(
                "The model's metadata named deltalab is damaged: it is a JSON object with a "
                f"sample_rate in Hz, and lists of names for {', '.join(_LISTS)}."
            ) from None
        return cls(rate, tuple(channels), tuple(units), tuple(classes), loss, int(macs))
