"""Results on disk, keyed on all that can change them: the request, deltalab's code, the tools."""

import contextlib
import functools
import hashlib
import importlib.metadata
import json
import os
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs

from deltalab.assets import FIRMWARE
from deltalab.model.graph import Model


def folder() -> Path:
    return Path(os.environ.get("DELTALAB_CACHE") or platformdirs.user_cache_dir("deltalab"))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@functools.cache
def _code() -> str:
    files = [*Path(__file__).parents[1].rglob("*.py"), *FIRMWARE.glob("*/*")]
    versions = [importlib.metadata.version(name) for name in ("unicorn", "capstone", "numpy")]
    contents = [path.read_bytes() for path in sorted(files)]
    return _digest(contents, versions)


@functools.lru_cache(maxsize=16)
def _identity(model: Model) -> str:
    return _digest(pickle.dumps((model.layers, model.input, model.output)))


def cached(model: Model, request: tuple[object, ...], compute: Callable[[], Any]) -> Any:
    """What `compute` gives, as it comes back from JSON."""
    key = _digest(_code(), _identity(model), request)
    path = folder() / f"{key}.txt"
    with contextlib.suppress(OSError, ValueError):
        seal, text = path.read_text().split("\n")
        if seal == _digest(key, text):  # otherwise the entry is damaged
            return json.loads(text)
    text = json.dumps(compute())
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            file.write(f"{_digest(key, text)}\n{text}")
        os.replace(file.name, path)
    return json.loads(text)
