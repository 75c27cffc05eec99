"""The wheel, outside the checkout. It borrows this environment's dependencies."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from server import running_lab

import deltalab as dl
from deltalab.assets import NOTEBOOKS
from deltalab.cli.lab import copy_notebooks


def test_lab_from_a_wheel(tmp_path, monkeypatch):
    hatch = pytest.importorskip("hatchling.builders.wheel")
    (wheel,) = hatch.WheelBuilder(str(Path(__file__).parents[1])).build(directory=str(tmp_path))
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    work = tmp_path / "work"
    with running_lab([sys.executable, "-m", "deltalab"], work, tmp_path) as lab:
        assert len(lab["token"]) > 20 and lab["hostname"] == "localhost"
        assert os.path.samefile(lab["root_dir"], work)
        assert "Extension Manager is 'readonly'" in (tmp_path / "lab.log").read_text()
    assert len(list(work.glob("*.ipynb"))) == 10
    where = [sys.executable, "-c", "import deltalab.assets as a; print(a.FIRMWARE)"]
    assert str(tmp_path) in subprocess.check_output(where, cwd=work, text=True)
    subprocess.run(
        [sys.executable, "-m", "jupyter", "execute", "05_arm_kernels.ipynb"], cwd=work, check=True
    )


def test_edited_notebooks_are_kept_and_missing_ones_restored(tmp_path):
    assert copy_notebooks(tmp_path) == []
    (tmp_path / "01_derive.ipynb").write_text("edited")
    (tmp_path / "02_bit_parity.ipynb").unlink()
    assert copy_notebooks(tmp_path) == ["01_derive.ipynb"]
    assert (tmp_path / "01_derive.ipynb").read_text() == "edited"
    restored = "02_bit_parity.ipynb"
    assert (tmp_path / restored).read_bytes() == (NOTEBOOKS / restored).read_bytes()
    with pytest.raises(dl.Refused, match="Cannot copy"):
        copy_notebooks(tmp_path / restored)
