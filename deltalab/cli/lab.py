"""Opens the notebooks in JupyterLab, in a folder of the user's own."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from deltalab import limits
from deltalab.assets import NOTEBOOKS
from deltalab.errors import Refused


def copy_notebooks(folder: Path) -> list[str]:
    """Adds the notebooks that are missing. Gives the names of those kept although they differ."""
    kept = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in sorted(NOTEBOOKS.glob("*.ipynb")):
            target = folder / notebook.name
            if not os.path.lexists(target):
                shutil.copyfile(notebook, target)
            elif not target.is_file() or target.read_bytes() != notebook.read_bytes():
                kept.append(notebook.name)
    except OSError as error:
        raise Refused(f"Cannot copy the notebooks to {str(folder)!r}: {error.strerror}.") from None
    return kept


def open_lab(folder: Path, options: Sequence[str]) -> None:
    from jupyterlab.labapp import LabApp  # slow to load

    from deltalab.cli import saving

    if kept := copy_notebooks(folder):
        print(
            f"Keeping your {', '.join(kept)}. A notebook from an earlier version may not run: "
            "rename or delete it to get a fresh copy.",
            file=sys.stderr,
            flush=True,
        )
    os.chdir(folder)
    defaults = {
        "LabApp.default_url": f"/lab/tree/{min(NOTEBOOKS.glob('*.ipynb')).name}",
        "ServerApp.tornado_settings": {"websocket_max_message_size": limits.MESSAGE_BYTES},
        # Unless told, JupyterLab would look up news, updates and extensions on the internet.
        "LabApp.news_url": None,
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
        "ServerApp.max_buffer_size": limits.MESSAGE_BYTES,
        "ServerApp.contents_manager_class": f"{saving.__name__}.Contents",
    }
    opening = [
        f"--{name}={value}"
        for name, value in defaults.items()
        if not any(name.partition(".")[2] in option for option in options)
    ]
    with tempfile.TemporaryDirectory(prefix="deltalab-") as os.environ[saving.FOLDER]:
        # In this process, so that the prompt and Ctrl-C behave alike on every system.
        LabApp.launch_instance([*opening, *options])
