"""Parts, and the verdicts for them."""

from dataclasses import replace

import pytest

import deltalab as dl
from deltalab import builder as b
from deltalab.answer.pages import page_of
from deltalab.cores.devices import Device
from deltalab.cores.flash import Misses
from deltalab.emulate.meter import Work

PART = Device("part", "M4", 10, 8, 16, wait_states=2, run_ua_per_mhz=100, sleep_ua=5)
SMALL = b.build([b.conv(8, 3, padding="same"), b.global_mean(), b.dense(3)], window=32, frame=2)


def work(cycles):
    """A fifth more with stalls, and half more with two wait states."""
    return Work(cycles, 0.2 * cycles, Misses([[0.15 * cycles]] * 4, [0], [0]))


@pytest.fixture
def round_figures():
    counts = vars(work(100_000)) | {"slowest": work(50_000)}
    sizes = {"static_ram_bytes": 4000, "stack_bytes": 96, "flash_bytes": 10_240, "output_size": 0}
    return replace(dl.measure(SMALL), stride=10, **counts, **sizes)


def test_a_verdict_worked_by_hand(round_figures):
    given = dl.Assumptions(sample_rate=10, volts=2, battery_mah=240, high_ua_per_mhz=200)
    verdict = dl.judge(round_figures, PART, given)
    assert (verdict.cycles, verdict.worst_push, verdict.error) == (150_000, 75_000, 0.08)
    assert verdict.ms == pytest.approx((13.8, 16.2)) and verdict.deadline_ms == 100
    assert verdict.load == pytest.approx((0.0138, 0.0162))
    assert verdict.worst_push_ms == pytest.approx((6.9, 8.1))
    assert verdict.microjoules == pytest.approx((2 * (13.8 + 4.931), 2 * (32.4 + 4.919)))
    assert verdict.battery_days == pytest.approx((10_000 / 18.731, 10_000 / 37.319))
    assert (verdict.free_ram, verdict.free_flash) == (4096, 6144)
    assert not verdict.problems and not verdict.guessed


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"reserved_ram": 4097}, "RAM is 1 B short"),
        ({"reserved_flash": 6145}, "Flash is 1 B short"),
        ({"reserved_flash": 2000}, "71% of the flash, so its fit depends on the compiler"),
        ({"sample_rate": 130}, "worst push may not finish"),
        ({"sample_rate": 300}, "does not finish before the next sample: buffer up to 5 samples"),
        ({"sample_rate": 2000}, "does not keep up."),
    ],
)
def test_problems_are_named(round_figures, given, words):
    (problem,) = dl.judge(round_figures, PART, dl.Assumptions(**given)).problems
    assert words in problem


def test_the_output_and_the_queue_count(round_figures):
    figures, given = replace(round_figures, output_size=86), dl.Assumptions(300, reserved_ram=4000)
    assert dl.judge(figures, PART, given).free_ram == 0  # five samples of two bytes
    assert "1 B short" in dl.judge(replace(figures, output_size=87), PART, given).problems[0]


def test_figures_hold_at_their_own_supply(round_figures):
    def assumed(device, **given):
        return dl.judge(round_figures, device, dl.Assumptions(**given)).assumptions

    assert (assumed("nRF52832").volts, assumed("nRF52832").low_ua_per_mhz) == (3, 58)
    assert assumed("nRF52832", volts=2).low_ua_per_mhz == 87
    assert assumed("STM32L4R5", volts=3).low_ua_per_mhz == assumed("STM32L4R5").low_ua_per_mhz
    supplies = None, 2.1, 2.5, 2.7
    assert [assumed("STM32F401RE", volts=v).wait_states for v in supplies] == [5, 4, 3, 2]
    assert assumed(PART, low_ua_per_mhz=400).high_ua_per_mhz == 400
    with pytest.raises(dl.Refused, match="above the high one"):
        dl.Assumptions(low_ua_per_mhz=300, high_ua_per_mhz=200)


METERED = [device for device in dl.devices().values() if device.is_metered]


@pytest.mark.parametrize("device", METERED, ids=lambda device: device.name)
def test_each_part_says_where_its_energy_comes_from(device, round_figures):
    verdict = dl.judge(
        replace(round_figures, core=device.core), device, dl.Assumptions(1, sleep_ua=0)
    )
    page = repr(page_of(verdict))
    assert device.source and "_" not in page
    if device.measured_by:
        assert verdict.microjoules.worst < 1.6 * verdict.microjoules.best
    assert (device.measured_by or "a guess") in page


ENTRY = '[Mine]\ncore = "M4"\nmhz = 64\nsram_kb = 32\nflash_kb = 256\n'


def test_users_add_devices(tmp_path, monkeypatch, round_figures):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "devices.toml").write_text(ENTRY)
    verdict = dl.judge(round_figures, "Mine")
    assert verdict.guessed == ("low_ua_per_mhz", "sleep_ua", "wait_states")
    assert "its wait states, flash caches" in repr(page_of(verdict))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ENTRY.replace("64", "0"), "mhz of 'Mine' must be a number"),
        (ENTRY.replace('"M4"', "[7]"), "core of 'Mine' must be one of M4"),
        (ENTRY[:19], "'Mine' needs a line for mhz, sram_kb, flash_kb"),
        (ENTRY + "clock = 1", "'Mine' has no setting 'clock'"),
        (ENTRY + "flash_line_bytes = 7", "flash_line_bytes"),
        (ENTRY + "wait_states_below = [2.7, 3]", "wait_states_below"),
        (ENTRY + "dc_dc = true", "volts of 'Mine' must be given"),
        (ENTRY + "run_ua_per_mhz = 9\nhigh_ua_per_mhz = 8", "at most high_ua_per_mhz"),
        ("mhz = 1", "outside a device"),
        ("\n[", "end of document"),
    ],
)
def test_a_mistake_is_named_in_the_files_own_words(text, words, tmp_path):
    (tmp_path / "devices.toml").write_text(text)
    with pytest.raises(dl.Refused, match=f"In 'devices.toml': .*{words}"):
        dl.devices(tmp_path / "devices.toml")
