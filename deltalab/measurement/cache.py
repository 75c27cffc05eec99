"""Results on disk, keyed on all that can change them: the request, deltalab's code, the tools."""

import contextlib
import functools
import hashlib
import importlib.metadata
import json
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from deltalab.assets import FIRMWARE, cache_folder
from deltalab.model.graph import Model


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _contents(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sorted(paths))).hexdigest()


# What is read once in a process counts as it was then: Python's files, and the tracer.
_LOADED = _contents([*Path(__file__).parents[1].rglob("*.py"), FIRMWARE / "harness" / "tracer.c"])


@functools.cache
def _tools() -> list[str]:
    return [importlib.metadata.version(name) for name in ("unicorn", "capstone", "numpy")]


def _firmware() -> str:
    """Each build reads it afresh."""
    return _contents(FIRMWARE.glob("*/*.*"))


@functools.lru_cache(maxsize=16)
def _identity(model: Model) -> str:
    ends = model.input, model.output, model.metadata
    return _digest(model.digest, pickle.dumps(model.layers), ends)


def cached(model: Model, request: tuple[object, ...], compute: Callable[[], Any]) -> Any:
    """What `compute` gives, as it comes back from JSON."""
    firmware = _firmware()
    key = _digest(_LOADED, _tools(), firmware, _identity(model), request)
    path = cache_folder() / f"{key}.txt"
    with contextlib.suppress(OSError, ValueError):
        seal, text = path.read_text().split("\n")
        if seal == _digest(key, text):  # otherwise the entry is damaged
            return json.loads(text)
    text = json.dumps(compute())
    if firmware == _firmware():
        with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
                file.write(f"{_digest(key, text)}\n{text}")
            os.replace(file.name, path)
    return json.loads(text)
