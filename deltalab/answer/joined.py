"""Several recordings as one signal."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from deltalab.errors import Refused
from deltalab.formats.unpacking import Source
from deltalab.model.graph import Model
from deltalab.model.window import stretches_of, with_gaps
from deltalab.recordings.meaning import Stated
from deltalab.recordings.reader import take


@dataclass(frozen=True, repr=False)
class Recordings:
    signal: np.ndarray  # with a gap between one file and the next
    labels: np.ndarray | None
    taken: list[str]  # a line for each file

    def __repr__(self) -> str:
        return "\n".join(self.taken)


def read_recordings(paths: Iterable[Source], model: Model, **options: Any) -> Recordings:
    """Takes the options of read_recording, and `labels`, which names their column."""
    if isinstance(paths, str | bytes) or not paths:
        raise Refused("Give the recordings as a list of one or more paths.")
    stated = Stated(**options)
    recordings, signals, lines = zip(*(take(path, model, stated) for path in paths), strict=True)
    lengths = [part.stop - part.start for signal in signals for part in stretches_of(signal, 1)]
    signal = with_gaps(np.concatenate(signals), np.cumsum(lengths)[:-1].tolist())
    labels = None if stated.labels is None else np.hstack([x.labels() for x in recordings])
    return Recordings(signal, labels, [*lines])
