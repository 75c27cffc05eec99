"""Fixtures for files that check many models: the same judges, without starting them each time."""

import functools
import io
import subprocess
import sys
from unittest import mock

import pytest

from deltalab.conversion import calibration
from deltalab.emulate import toolchain
from deltalab.engines import tflm

_build = toolchain.host_library


@functools.cache
def _built(files, *more):
    return _build(dict(files), *more)


def _in_this_process(command, job):
    from deltalab.engines import tflm_worker

    stdin = mock.Mock(buffer=io.BytesIO(job))
    with mock.patch.multiple(sys, stdin=stdin, argv=command[-2:]):
        tflm_worker.main()
    return subprocess.CompletedProcess(command, 0, b"", b"")


@pytest.fixture
def shortcuts(monkeypatch):
    """tflite-micro runs in the tests' own process, and the same C is built only once."""
    monkeypatch.setattr(tflm, "run_child", _in_this_process)
    monkeypatch.setattr(
        toolchain, "host_library", lambda files, *more: _built(tuple(files.items()), *more)
    )


@pytest.fixture
def few_windows(monkeypatch):
    """Converting takes a fifth of its windows, which still hold every sample."""
    monkeypatch.setattr(calibration, "ENOUGH", 200)
