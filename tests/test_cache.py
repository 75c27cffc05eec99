import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import deltalab as dl
from deltalab import builder as b
from deltalab.assets import FIRMWARE
from deltalab.cores import M0_PLUS, Kind
from deltalab.emulate import toolchain
from deltalab.measurement import cache, case

MODEL = b.build([b.lstm(4)], window=8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DELTALAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_result_is_computed_once_for_equal_models():
    assert cache.cached(MODEL, ("a",), lambda: [1]) == [1]
    assert cache.cached(dl.load(MODEL.origin.content), ("a",), lambda: [2]) == [1]


def test_the_key_has_the_weights_the_layout_the_mode_and_the_code(monkeypatch):
    others = b.build([b.lstm(4)], 8, seed=1), dl.load(MODEL.origin.content, frame_size=12)
    for number, model in enumerate([MODEL, *others, dl.carry_state(MODEL)]):
        assert cache.cached(model, ("a",), lambda number=number: number) == number
    monkeypatch.setattr(cache, "_LOADED", "edited")
    assert cache.cached(MODEL, ("a",), lambda: "again") == "again"


def test_the_key_has_every_argument_and_the_compiler(folder, monkeypatch):
    found = dl.measure(MODEL)
    monkeypatch.setattr(case, "measure_plan", lambda *_: replace(found, device=None))
    for options in (
        {"stride": 2},
        {"ram_budget": 9999},
        {"variant": "plain delta"},
        {"core": "M3"},
        {"device": "nRF52832"},
    ):
        dl.measure(MODEL, **options)
    monkeypatch.setattr(case.toolchain, "version", lambda _: "newer")
    dl.measure(MODEL)
    assert len(list(folder.iterdir())) == 7


def test_interrupted_and_damaged_writes(folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", interrupt)
        cache.cached(MODEL, ("a",), lambda: [1, 2])
    assert cache.cached(MODEL, ("a",), lambda: [3, 4]) == [3, 4]
    (entry,) = folder.glob("*.txt")
    whole = entry.read_bytes()
    for damaged in (whole[:-2], whole.replace(b"[3,", b"[9,"), b"null", b"{}\n{}", b"\xff", b""):
        entry.write_bytes(damaged)
        assert cache.cached(MODEL, ("a",), lambda: [5]) == [5]


def test_writers_at_once_and_a_folder_that_cannot_be_made(folder):
    value = list(range(50_000))
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda n: cache.cached(MODEL, (n % 2,), lambda: value), range(32))
        assert all(each == value for each in found)
    os.environ["DELTALAB_CACHE"] = str(next(folder.iterdir()) / "below a file")
    assert cache.cached(MODEL, ("b",), lambda: 7) == 7


def test_the_key_has_the_timing_table():
    slow = replace(M0_PLUS, cycles=M0_PLUS.cycles | {Kind.MULTIPLY: 32})
    assert dl.measure(MODEL, core=slow).cycles > 2 * dl.measure(MODEL, core="M0+").cycles


def test_a_result_belongs_to_the_firmware_that_it_was_built_from(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FIRMWARE", shutil.copytree(FIRMWARE, tmp_path / "firmware"))
    kernel = cache.FIRMWARE / "kernels" / "base.h"
    original = kernel.read_text()
    assert cache.cached(MODEL, ("a",), lambda: "original") == "original"
    kernel.write_text("edited")
    assert cache.cached(MODEL, ("a",), lambda: "edited") == "edited"
    cache.cached(MODEL, ("b",), lambda: kernel.write_text(original))  # edited while it is built
    assert cache.cached(MODEL, ("a",), lambda: "again") == "original"
    kernel.write_text("edited")
    assert cache.cached(MODEL, ("b",), lambda: "again") == "again"


def test_the_compiler_finds_a_cache_that_it_can_write(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for name in ("ZIG_GLOBAL_CACHE_DIR", "DELTALAB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "file" / "below"))
    monkeypatch.setattr(toolchain, "_compiler_cache", toolchain._compiler_cache.__wrapped__)
    (tmp_path / "a.c").write_text("int a;")
    toolchain.run([*toolchain.command("clang", "M4"), "-c", "a.c", "-o", "a.o"], tmp_path)
    assert (tmp_path / "a.o").exists()
