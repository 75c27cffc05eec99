"""A real `deltalab lab` on this computer, for the tests that need one."""

import contextlib
import json
import os
import subprocess
import time


@contextlib.contextmanager
def running_lab(command, folder, home):
    """Gives what the server says of itself, such as its url and token."""
    names = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(home / name) for name in names}
    options = ["--no-browser", "--allow-root", "--ServerApp.port_retries=200"]
    with open(home / "lab.log", "w") as log:
        arguments = [*command, "lab", folder, *options]
        server = subprocess.Popen(arguments, env=environment, stdout=log, stderr=log, cwd=home)
    try:
        for _ in range(600):
            assert server.poll() is None, (home / "lab.log").read_text()
            if "Control-C" in (home / "lab.log").read_text():
                break
            time.sleep(0.1)
        (about,) = (home / names[0]).glob("jpserver-*[0-9].json")
        yield json.loads(about.read_text())
    finally:
        server.terminate()
        server.wait()
