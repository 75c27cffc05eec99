"""Converting sends nothing anywhere."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from deltalab.examples import WORKOUT

pytest.importorskip("ai_edge_litert")
MODEL = Path(__file__).with_name("float_models") / "flat_script.onnx"
SCRIPT = """
import os, sys

def watch(event, details):
    if event == "import" and details[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
        print("silenced")
    assert event not in ("socket.connect", "socket.getaddrinfo", "socket.sendto"), details

sys.addaudithook(watch)
import deltalab
deltalab.convert(*sys.argv[1:], accept_loss=True)
"""


def test_onnxruntime_is_silenced_before_it_loads_and_keeps_no_identifier(tmp_path):
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(tmp_path))
    environment = os.environ | homes | {"ORT_DISABLE_TELEMETRY": "0"}
    words = [sys.executable, "-c", SCRIPT, MODEL, WORKOUT]
    assert "silenced" in subprocess.check_output(words, env=environment, text=True)
    assert not list(tmp_path.iterdir())
