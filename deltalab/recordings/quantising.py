"""Real values become a model's input bytes. They are looked at for one thing: whether they fit."""

import numpy as np

from deltalab.errors import Refused, Setting
from deltalab.lower.tables import rounded
from deltalab.model.graph import Model
from deltalab.typed import listed, shown

MUCH_CLIPPING = 0.05  # a model's range leaves out its rarest peaks, but not this many
BLOCK = 2**18  # values at a time, so that a long file takes little memory


def quantise(values: np.ndarray, model: Model, allow_clipping: bool = False) -> np.ndarray:
    """Real [samples, channels] as the model's input bytes, rounded as its QUANTIZE would."""
    if np.isnan(values).any():
        raise Refused("The signal has a value that is not a number: fill it in.")
    return to_bytes(np.asanyarray(values), model, allow_clipping)[0]


def to_bytes(values: np.ndarray, model: Model, allow_clipping: bool) -> tuple[np.ndarray, float]:
    """The signal, with any gaps that the values have, and the share of them that clipped."""

    def levels(real: np.ndarray) -> np.ndarray:
        single = np.clip(real, -1e20, 1e20, dtype=float).astype(np.float32)
        return rounded(model.input.steps(single)) + model.input.zero_point

    signal = np.empty_like(values, np.int8, "C")
    model.check_signal(signal)
    clipped = np.zeros(model.frame_size)
    step = BLOCK // model.frame_size + 1
    for start in range(0, len(values), step):
        exact = levels(values[start : start + step])
        signal[start : start + step] = held = exact.clip(-128, 127)
        clipped += np.sum(exact != held, 0) / len(values)
    reach = np.abs([signal.min(0), signal.max(0)] - levels(0 * clipped))
    names = model.metadata.channels
    fault = ""
    # Named channels are sensors, of which one alone may be in other units.
    if (clipped.max() if names else clipped.mean()) > MUCH_CLIPPING:
        often = np.flatnonzero(clipped > MUCH_CLIPPING)
        which = listed([names[place] if names else place for place in often])
        fault = f"{clipped[often].mean():.0%} of the values clip, in channels {which}"
    elif reach.max() <= 1 and np.any(values != values[0]):
        fault = "The signal is so small that it is lost in a level or two"
    if fault and not allow_clipping:
        least, most = map(shown, model.input_range[clipped.argmax()])
        raise Refused(
            f"{fault}: the model takes {least} to {most}. The likely cause is the units, or the "
            f"order of the columns. A model that has units converts those in {Setting('units')}. "
            f"To take it all the same, give {Setting('allow_clipping', True)}."
        )
    return signal, clipped.mean()
