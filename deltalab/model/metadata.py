"""What a model says of its signal and its outputs. It is kept as JSON in the .tflite file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metadata:
    """Whatever is not known is None or empty."""

    sample_rate: float | None = None  # Hz
    channels: tuple[str, ...] = ()
    units: tuple[str, ...] = ()  # of each channel
    classes: tuple[str, ...] = ()
