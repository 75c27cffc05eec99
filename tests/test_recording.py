import io
import json
import shlex
import tracemalloc
import wave
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from support import settings_in

import deltalab as dl
from deltalab import builder as b
from deltalab import limits
from deltalab.builder import Draft
from deltalab.cli import main
from deltalab.codegen.source import generate
from deltalab.engines import compiled
from deltalab.examples import WORKOUT
from deltalab.formats import flatfile
from deltalab.model.ends import Metadata
from deltalab.recordings.meaning import Stated
from deltalab.recordings.reader import take

pytestmark = pytest.mark.usefixtures("shortcuts")
MODEL = b.build([b.conv(4, 3)], window=12, frame=3)
SINGLE = b.build([b.conv(4, 3)], window=12, frame=1)
VALUES = np.random.default_rng(0).normal(0, 0.8, (30, 3)).round(3)
BYTES = np.clip(np.round(VALUES / MODEL.input.scale) + MODEL.input.zero_point, -128, 127)
ROWS = [",".join(f"{value:.3f}" for value in row) for row in VALUES]
CLEAN = "\n".join(["x,y,z", *ROWS]) + "\n"


def taken(source, model, **options):
    return take(source, model, Stated(**options))


def offered(source, model, words, **options):
    """The options that end a refusal which has those words."""
    settings = settings_in(lambda: taken(source, model, **options), words)
    return options | {setting.name: setting.value for setting in settings}


def prefixed(header, cell):
    return "\n".join([*header, *(f"{cell(n)},{row}" for n, row in enumerate(ROWS))])


def read(tmp_path, text, columns=None):
    (tmp_path / "r.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return dl.read_recording(tmp_path / "r.csv", MODEL, columns)


AS_SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "blanks": CLEAN.replace(",", "   ").replace("\n", "\n  "),
    "comma and blank": CLEAN.replace(",", ", "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": "\n".join(
        '"' + r.replace(",", '","').replace(".", ",") + '"' for r in ROWS
    ),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "BOM, no header": "\ufeff" + "\n".join(ROWS),
    "Latin-1 header": CLEAN.replace("x", "x (°/s)").encode("latin-1"),
    "typographic minus": CLEAN.replace("-", "−"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Walk 3, 2026\n\n" + CLEAN,
    "numeric titles": "2026\nrate,50\n" + CLEAN,
    "padded title": "Session 4,,\n" + CLEAN,
    "units": CLEAN.replace("z\n", "z\ng,g,g\n"),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "numbered header": CLEAN.replace("x,y,z", "0,1,2"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "index": prefixed([",x,y,z"], str),
    "index, no header": prefixed([], str),
    "seconds": prefixed(["Time (s),x,y,z"], lambda n: n // 3 / 10),
    "dates": prefixed(["when,x,y,z"], lambda n: f"2026-01-02 10:00:{n:02}"),
    "dates and settings": prefixed(["rate,50,,", "when,x,y,z"], lambda n: f"10:00:{n:02}"),
    "labels": CLEAN.replace("\n", ",walk\n"),
    "numeric labels": CLEAN.replace("\n", ",1\n").replace("z,1", "z,Label"),
    "closing semicolons": CLEAN.replace("\n", ";\n"),
    "pandas": prefixed([",0,1,2"], str),
    "pandas, a later part": prefixed([",0,1,2"], lambda n: n + 100),
    "savetxt, numbered": CLEAN.replace("x,y,z", "# 0,1,2"),
    "settings in a comment": "# 50,16,2\n" + CLEAN,
    "pandas, with a time": prefixed(["time,0,1,2"], str),
    "wrapped header": prefixed(['"time\n(s)",x,y,z'], str),
    "wrapped note": CLEAN.replace("\n", ",\n").replace(",\n", ',"a note\non 2 lines"\n', 2),
    "serial monitor": "\n".join(f"12:00:01.{n:03} -> {r}" for n, r in enumerate(["boot", *ROWS])),
    "ESP-IDF": "\n".join(f"I ({20 * n}) imu: {row}" for n, row in enumerate(ROWS)),
    "tuples": "\n".join(str(tuple(row)) for row in VALUES.tolist()),
    "plotter": "\n".join("ax:{},ay:{},az:{}".format(*row) for row in VALUES),
    "plotter with blanks": "\n".join("X = {}  Y = {}\tZ: {}".format(*row) for row in VALUES),
    "monitor and plotter": "\n".join(
        "09:00:00.1 > Acc X: {}, Acc Y: {}, Acc Z: {}".format(*row) for row in VALUES
    ),
    "Edge Impulse": json.dumps(
        {"payload": {"sensors": [{"name": name} for name in "xyz"], "values": VALUES.tolist()}}
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", AS_SAVED)
def test_files_as_people_save_them(form, tmp_path):
    assert np.array_equal(read(tmp_path, AS_SAVED[form]), BYTES)


@pytest.mark.parametrize("columns", [["z", "x", "y"], ["Z", " X", "y"], [3, 1, 2], ["3", "x", "2"]])
def test_columns_by_name_or_position(columns, tmp_path):
    text = prefixed(["Walk 3", ",x,y,z", "-,g,g,g"], str)
    assert np.array_equal(read(tmp_path, text, columns), BYTES[:, [2, 0, 1]])


@pytest.mark.parametrize("array", [VALUES, VALUES[None], np.column_stack([np.arange(30), VALUES])])
def test_npy(array, tmp_path):
    np.save(tmp_path / "r.npy", array)
    assert np.array_equal(dl.read_recording(tmp_path / "r.npy", MODEL), BYTES)


def with_row(number, text):
    return "\n".join(["title", "x,y,z", *ROWS[: number - 3], text, *ROWS[number - 3 :]])


@pytest.mark.parametrize(
    ("text", "columns", "words"),
    [
        (with_row(9, "1,,2"), None, "Row 9, column 'y' .* missing"),
        (with_row(3, "NaN,NaN,NaN"), None, "Row 3, column 'x'"),
        (with_row(3, "oops,1,2"), None, "Row 3, column 'x'"),
        ("1,,2\n" + "\n".join(ROWS), None, "Row 1, column 1 "),
        (with_row(20, "1,2,inf"), None, "Row 20, column 'z'"),
        (with_row(20, "# 1,2,3"), None, "Row 20, column 'x'"),
        (with_row(20, "1,2,1_0"), None, "Row 20, column 'z'"),
        (with_row(20, "1,2"), None, "Row 20, column 'z'"),
        (with_row(11, "1,2,3,4"), None, "Row 11 .* more than 3 values"),
        (AS_SAVED["dates"] + "\nTotal,1,2,3", None, "Row 32 .* sums up"),
        (CLEAN, ["x", "y"], "takes 3 channels: give that many"),
        (CLEAN.replace("\n", ",1\n"), None, "4 are no time.* takes 3"),
        (prefixed([",0,1,2"], str), [1, 2, 3], "both names and positions"),
        ("1," * limits.LINE, None, "over the limit of 65,536 characters"),
        (CLEAN, ["x", "y", "w"], "no column 'w'.*'x', 'y', 'z'"),
        (CLEAN.replace("y", "x"), ["x", "x", "z"], "all named 'x'"),
        ("\n".join(ROWS[:5]), None, "5 samples, and one window needs 12"),
        ("1,234;5;-2,001\n" * 20, None, "a fraction or thousands"),
        (prefixed([], lambda n: f"2,Walk,{n}").replace("\n", ";\n"), None, "5 are no time"),
        (prefixed(["x,y,z"], str), ["x", "y", "z"], "no column 'x': choose from 0, 1, 2, 3"),
        (AS_SAVED["labels"].replace("walk", '"walk', 2).replace('"', "", 1), None, "Row 2 .*quote"),
        (AS_SAVED["plotter"] + "\nay:1,ax:2,az:3", None, "Row 31, column 'ax'"),
        ('{"values": [1, 2]}', None, "formats that are read"),
        (b"RIFF\0\0", None, "formats that are read"),
        ("", None, "no rows of numbers"),
        ("x,y,z\n", None, "no rows of numbers"),
        (CLEAN.encode("utf-16"), None, "text in UTF-8"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_refusals_name_the_cause(text, columns, words, tmp_path):
    with pytest.raises(dl.Refused, match=words):
        read(tmp_path, text, columns)


@pytest.mark.filterwarnings("ignore")
def test_mutated_files_open_or_are_refused():
    random, outcomes = np.random.default_rng(0), set()
    for text in [text for text in AS_SAVED.values() if isinstance(text, str)] * 12:
        damaged = np.frombuffer(text.encode(), np.uint8).copy()
        places = random.integers(random.choice([30, len(damaged)]), size=3)
        damaged[places] = random.choice(list(b'",;\n\r\t\0#e-.9 \xff'), 3)
        try:
            outcomes.add(dl.read_recording(damaged.tobytes(), MODEL).shape[1])
        except dl.Refused as why:
            outcomes.add(str(why).count("\n"))
    assert outcomes == {3, 0}


@pytest.mark.parametrize("form", ["PNG", "NPZ", "FLAC", "RF64"])
def test_other_formats_are_told_which_are_read(form):
    file = io.BytesIO(b'\x89PNG\r\n\x1a\n\0\0\0\rIHDR"' if form == "PNG" else b"")
    if form == "NPZ":
        np.savez(file, VALUES)
    elif form != "PNG":
        soundfile.write(file, VALUES / 4, 16000, format=form)
    with pytest.raises(dl.Refused, match=r"formats that are read: CSV.*\.npy.*WAV.*JSON"):
        dl.read_recording(file.getvalue(), MODEL)


def test_bad_npy_and_oversized_files(tmp_path):
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    np.save(tmp_path / "words.npy", np.array([["a"]]))
    (tmp_path / "empty.npy").touch()
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(limits.RECORDING_BYTES + 1)
    for name in ("pickled.npy", "words.npy", "empty.npy", "huge.csv", "absent.csv"):
        with pytest.raises(dl.Refused, match=name):
            dl.read_recording(tmp_path / name, MODEL)


def test_clipping_is_refused_unless_allowed():
    loud = VALUES * [1, 1e9, 1]
    with pytest.raises(dl.Refused, match=r"100% of the values clip, in channels 1: .*units"):
        dl.quantise(loud, MODEL)
    assert set(dl.quantise(loud, MODEL, allow_clipping=True)[:, 1]) == {-128, 127}


def test_halves_round_away_from_zero_and_nan_is_refused():
    halves = np.tile(np.float32(MODEL.input.scale) * np.float32([0.5, -0.5, 2]), (12, 1))
    assert (dl.quantise(halves, MODEL)[0] - MODEL.input.zero_point).tolist() == [1, -1, 2]
    with pytest.raises(dl.Refused, match="not a number"):
        dl.quantise(halves * np.nan, MODEL)


def test_a_wrapped_header_keeps_its_names_in_place():
    text = prefixed(['time,"temp\n(C)",ax,ay,az'], lambda n: f"{n},{20 + n % 2}").encode()
    recording, signal, line = taken(text, MODEL, labels="temp (C)")
    assert np.array_equal(signal, BYTES)
    assert recording.labels().tolist() == ["20", "21"] * 15
    assert "took columns 'ax', 'ay', 'az';" in line


@pytest.mark.parametrize(("header", "usual"), [("z,y,x", "x,y,z"), ("aY (g),aX,p", "aX,aY (g),p")])
def test_axes_out_of_order_are_refused_with_both_readings(header, usual, tmp_path):
    settings = settings_in(lambda: read(tmp_path, CLEAN.replace("x,y,z", header)))
    assert [",".join(setting.value) for setting in settings] == [header, usual]


@pytest.mark.parametrize("header", ["x,y,T", "speed (m/s),mx (μT),EDA (uS)", "f(x),user_x,sample"])
def test_a_unit_or_a_part_of_a_name_makes_no_time_or_label(header, tmp_path):
    assert np.array_equal(read(tmp_path, CLEAN.replace("x,y,z", header)), BYTES)
    labelled = CLEAN.replace("\n", ",2\n").replace("x,y,z,2", f"{header},gesture")
    assert np.array_equal(read(tmp_path, labelled), BYTES)


@pytest.mark.parametrize("name", ["gesture", "timestamp"])
def test_a_label_or_a_time_is_a_channel_only_if_that_is_stated(name, tmp_path):
    text = CLEAN.replace("z", name)
    with pytest.raises(dl.Refused, match=f"lacks a channel.*{name}"):
        read(tmp_path, text)
    assert np.array_equal(read(tmp_path, text, f"x,y,{name}"), BYTES)


def test_values_make_no_clock_and_no_label():
    values = np.c_[np.arange(30) / 20, np.arange(30) // 15, VALUES[:, 0]]
    text = "level,phase,x\n" + "".join("{},{},{}\n".format(*row) for row in values)
    assert np.array_equal(dl.read_recording(text.encode(), MODEL), dl.quantise(values, MODEL))


def test_the_header_that_pandas_gives_one_channel():
    expected = dl.quantise(VALUES[:, :1], SINGLE)
    indexed = ",0\n" + "".join(f"{n},{value}\n" for n, value in enumerate(VALUES[:, 0]))
    assert np.array_equal(dl.read_recording(indexed.encode(), SINGLE), expected)
    bare = "0\n" + "".join(f"{value}\n" for value in VALUES[:, 0])
    assert np.array_equal(dl.read_recording(bare.encode(), SINGLE), expected)
    assert len(dl.read_recording(b"0\n2\n-1\n" * 5, SINGLE)) == 15


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_wav(size):
    steps, file = np.arange(-128, 128, 5), io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, size, 16000, 0, "NONE", ""))
        top = (steps + 128 * (size == 1)) % 256
        sound.writeframes(b"".join(bytes(size - 1) + bytes([byte]) for byte in top))
    assert np.array_equal(taken(file.getvalue(), SINGLE)[0].values()[:, 0], steps / 128)
    with pytest.raises(dl.Refused, match=r"raw sound.*3 values.*features"):
        dl.read_recording(file.getvalue(), MODEL)


def test_quantised_values_are_taken_as_they_are():
    text = "\n".join(",".join(f"{value:.0f}" for value in row) for row in BYTES).encode()
    assert np.array_equal(dl.read_recording(text, MODEL, quantised=True), BYTES)
    for wrong in (CLEAN.encode(), text + b"\n1,200,3"):
        with pytest.raises(dl.Refused, match="whole numbers from -128 to 127"):
            dl.read_recording(wrong, MODEL, quantised=True)


def test_only_a_whole_signal_that_is_lost_is_refused():
    with pytest.raises(dl.Refused, match=r"lost in a level or two.*units"):
        dl.quantise(VALUES / 1000, MODEL)
    assert np.array_equal(dl.quantise(VALUES * [1e-3, 1e-3, 1], MODEL)[:, 2], BYTES[:, 2])


def test_a_signal_is_lost_at_each_channels_own_zero():
    ranged = replace(MODEL, input=replace(MODEL.input, gains=(1, 1, 1), offsets=(0.5, -0.5, 0.3)))
    with pytest.raises(dl.Refused, match="lost in a level or two"):
        dl.quantise(VALUES / 1000, ranged)


def test_a_long_npy_file_takes_less_memory_than_its_size(tmp_path):
    np.save(tmp_path / "long.npy", np.tile(VALUES, (100_000, 1)).astype(np.float32))
    tracemalloc.start()
    signal = dl.read_recording(tmp_path / "long.npy", MODEL)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(signal) == 3_000_000 and np.array_equal(signal[-30:], BYTES)
    assert peak < (tmp_path / "long.npy").stat().st_size


WATCH = dl.shipped()
AXES = "ax,ay,az,wx,wy,wz"
UNITS = "g,g,g,rad/s,rad/s,rad/s"


def motion(seconds):
    return np.sin(np.outer(seconds, [5, 3, 2, 8, 7, 4]) + np.arange(6))


def log(header, clock, values):
    form = "%s" + ",%.5f" * values.shape[1]
    rows = (form % (at, *row) for at, row in zip(clock, values.tolist(), strict=True))
    return "\n".join([header, *rows]).encode()


SECONDS = np.arange(400) / 50
MOTION = dl.quantise(motion(SECONDS), WATCH)


def assert_is_the_motion(text, steps=1, **options):
    recording, signal, _ = taken(text, WATCH, **options)
    assert type(signal) is np.ndarray and abs(len(signal) - 400) <= 2
    assert np.abs(signal[5:395].astype(int) - MOTION[5:395]).max() <= steps
    return recording


def time_of_day(seconds):
    return f"{int(seconds // 3600) % 24:02}:{int(seconds // 60) % 60:02}:{seconds % 60:06.3f}"


CLOCKS = {
    "time": lambda t: t,
    "timestamp": lambda t: round(1000 * t) + 5000,
    "micros": lambda t: round(1e6 * t),
    "epoch": lambda t: 1_700_000_000 * 10**9 + round(1e9 * t),
    "uptime": lambda t: 1_700_000_000 + round(1e6 * t),
    "n,time (ms)": lambda t: f"{round(t * 1000) // 4},{1000 * t}",
    "date": lambda t: f"2026-01-0{1 + (t >= 4)}T{time_of_day(86396 + t)}Z",
    "time (10 ms)": lambda t: 100 * t,
    "time (min)": lambda t: t / 60,
    "time (days)": lambda t: 45356.6 + t / 86400,
    "n,stamp": lambda t: f"{round(t * 1000) // 4},{1000 * t}",
    "unpadded milliseconds": lambda t: f"12:00:{int(t):02}:{round(t * 1000) % 1000}",
}


@pytest.mark.parametrize("rate", [25, 50, 104, 250])
@pytest.mark.parametrize("clock", CLOCKS)
def test_the_clock_gives_the_rate(clock, rate):
    seconds = np.arange(8 * rate) / rate
    text = log(f"{clock},{AXES}", map(CLOCKS[clock], seconds), motion(seconds))
    recording = assert_is_the_motion(text, steps=0 if rate == 50 else 2)
    assert recording.clock.rate == pytest.approx(rate, rel=0.005)


@pytest.mark.parametrize(
    "stamp", [lambda t: int(t + 0.7), lambda t: int(t * 10) / 10 + t % 0.1 / 50]
)
def test_stamps_that_repeat_or_come_in_bursts_serve_only_at_the_models_rate(stamp):
    assert_is_the_motion(log(f"time (s),{AXES}", map(stamp, SECONDS), motion(SECONDS)), 0)
    seconds = np.arange(2000) / 250
    text = log(f"time (s),{AXES}", map(stamp, seconds), motion(seconds))
    assert_is_the_motion(text, 2, **offered(text, WATCH, "repeat or come in bursts"))


def test_a_serial_monitors_stamps_and_edge_impulses_interval_give_the_rate():
    seconds = np.arange(800) / 100
    stamps = [f"{time_of_day(t // 0.033 * 0.033)} -> {t % 1:.0f}" for t in seconds]
    text = log("", stamps, motion(seconds))
    options = offered(text, WATCH, "clock of the monitor", columns=range(1, 7))
    assert options["recording_rate"] == pytest.approx(100, rel=0.001)
    assert_is_the_motion(text, 2, **options | {"recording_rate": 100})
    sensors = [{"name": f"acc{axis}", "units": "m/s2"} for axis in "XYZ"]
    sensors += [{"name": f"gyr{axis}", "units": "rad/s"} for axis in "XYZ"]
    values = (motion(seconds) * np.repeat([9.80665, 1], 3)).tolist()
    payload = {"interval_ms": 10, "sensors": sensors, "values": values}
    assert_is_the_motion(json.dumps({"payload": payload}).encode())


def test_uneven_steps_are_evened_and_what_is_too_fast_is_filtered_out():
    random = np.random.default_rng(0)
    seconds = np.delete(SECONDS + np.append(0, random.uniform(-0.007, 0.007, 399)), [90, 200])
    assert_is_the_motion(log(f"time,{AXES}", seconds, motion(seconds)))
    seconds = np.arange(2000) / 250
    hum = np.sin(2 * np.pi * 48 * seconds)[:, None]
    with pytest.warns(UserWarning, match="250 Hz.*resampled to 50 Hz"):
        dl.read_recording(text := log(f"time,{AXES}", seconds, motion(seconds) + hum), WATCH)
    assert_is_the_motion(text)


@pytest.mark.parametrize(
    ("name", "clock", "words"),
    [
        ("time", np.arange(400), "has no unit, and rises by 1 "),
        ("timestamp", 655 * np.arange(400), "has no unit, and rises by 655 "),
        ("SampleTimeFine", 100 * np.arange(400), "has no unit, and rises by 100 "),
        ("ticks", 2 * np.arange(400), "has no unit"),
        ("distance", SECONDS / 2, "Nothing states its rate"),
        ("mx (μT)", np.sin(SECONDS), "Nothing states its rate"),
        ("dt (ms)", [10] * 400, "Nothing states its rate"),
        ("time (ms)", [10] * 400, "does not rise"),
        ("time (s)", np.arange(400), "At 1 Hz .* too far off"),
        ("time (s)", np.arange(400) // 2 / 50, "sensors take turns"),
        ("OutputRate=50\nindex", range(400), "Nothing states its rate"),
        ("", range(0, 1600, 4), "Nothing states its rate"),
        ("id", range(0, 4000, 10), "Nothing states its rate"),
        ("time (s)", np.minimum(SECONDS, 4.5 + SECONDS / 4), "the rate changes"),
        ("logged at 50 Hz or so\nindex", range(400), "Nothing states its rate"),
    ],
)
def test_a_rate_that_is_not_known_is_asked_for(name, clock, words):
    text = log(f"{name},{AXES}", clock, motion(SECONDS))
    assert [*offered(text, WATCH, words)] == ["recording_rate"]
    assert_is_the_motion(text, 0, recording_rate=50)


@pytest.mark.parametrize(
    ("clock", "words"),
    [
        (SECONDS[::-1], "backwards"),
        (SECONDS + np.arange(400) // 100, "100 samples at most between its gaps"),
        ([*SECONDS[:-1], "inf"], "Row 401 .* no time"),
        ([*SECONDS[:-1], ""], "Row 401 .* no time on the clock 'time'"),
    ],
)
def test_clocks_that_are_refused(clock, words):
    with pytest.raises(dl.Refused, match=words):
        dl.read_recording(log(f"time,{AXES}", clock, motion(SECONDS)), WATCH)


def test_a_rising_speed_is_no_clock_and_a_stated_rate_overrules_one():
    seconds = np.arange(800) / 100
    clocks = [f"{t * 0.4},{1000 * t}" for t in seconds]
    assert_is_the_motion(log(f"speed (m/s),time,{AXES}", clocks, motion(seconds)), 2)
    wrong = log(f"time (s),{AXES}", 2 * seconds, motion(seconds))
    assert_is_the_motion(wrong, 2, recording_rate=100)


def test_a_radio_that_stalls_and_catches_up_loses_nothing():
    stamps = SECONDS.copy()
    stamps[200:215] = stamps[215] - np.arange(15, 0, -1) / 1e4
    assert_is_the_motion(log(f"time (s),{AXES}", stamps, motion(SECONDS)), 0)


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p"])
def test_missing_days_are_a_gap_and_midnight_is_none(form):
    hours = np.datetime64("2026-01-30T20") + np.r_[0:100, 220:320]
    text = log(
        "date,x,y,z", [f"{hour:{form}}" for hour in hours.tolist()], motion(SECONDS)[:200, :3]
    )
    clock = taken(text, MODEL)[0].clock
    assert clock.starts == [100] and clock.rate == pytest.approx(1 / 3600)
    midnight = [time_of_day(86396 + t) for t in SECONDS]
    assert_is_the_motion(log(f"time,{AXES}", midnight, motion(SECONDS)), 0)


def test_one_refusal_names_all_that_is_missing_and_its_options_can_be_pasted(tmp_path, capsys):
    np.savetxt(tmp_path / "r.csv", np.c_[motion(SECONDS), SECONDS % 1 > 0.5], delimiter=",")
    (tmp_path / "clean.csv").write_bytes(log(f"time,{AXES}", SECONDS, motion(SECONDS)))
    assert main(["run", "watch_valid", str(tmp_path / "clean.csv"), "--stride", "32"]) == 0
    clean = capsys.readouterr()
    assert "units g, g, g, rad/s, rad/s, rad/s; at 50 Hz, by the clock 'time'; 0.0%" in clean.err
    command = ["run", "watch_valid", str(tmp_path / "r.csv"), "--stride", "32"]
    assert main(command) == 2
    options = shlex.split(capsys.readouterr().err.rpartition("give ")[2])
    assert options == ["--columns", "0,1,2,3,4,5", "--units", UNITS, "--recording-rate", "50"]
    assert main(command + options) == 0
    assert capsys.readouterr().out == clean.out


@pytest.mark.parametrize("header", ["# wx,wy,wz,ax,ay,az", "wx wy wz ax ay az label"])
def test_a_header_that_does_not_fit_is_not_passed_over(header):
    np.savetxt(text := io.BytesIO(), motion(SECONDS), header=header, comments="")
    assert "columns" in offered(text.getvalue(), WATCH, "not clearly the model's")


def test_a_stamp_of_unknown_unit_is_not_passed_over():
    rows = (f"[{10 * n}] {str(row)[1:-1]}" for n, row in enumerate(motion(SECONDS).tolist()))
    assert "recording_rate" in offered("\n".join(rows).encode(), WATCH, "Nothing states its rate")


def test_units_are_the_models_only_in_its_own_form():
    assert_is_the_motion(log(f"time,{AXES}", SECONDS, motion(SECONDS)), 0)
    np.savetxt(bare := io.BytesIO(), motion(SECONDS))
    assert_is_the_motion(bare.getvalue(), 0)
    gentle = motion(SECONDS) * np.repeat([1, 57.29578], 3)
    text = log("time,accX,accY,accZ,gyrX,gyrY,gyrZ", SECONDS, gentle)
    assert [*offered(text, WATCH, "nothing gives 'accX'")] == ["units"]
    assert_is_the_motion(text, units="g,g,g,°/s,dps,deg/s")
    counts = log(f"time,{AXES}", SECONDS, motion(SECONDS) * np.repeat([1000 / 0.061, 1], 3))
    assert_is_the_motion(counts, units=["0.061 mg"] * 3 + ["rad/s"] * 3)


def test_nothing_is_read_into_quantised_bytes():
    np.save(file := io.BytesIO(), dl.workout())
    assert np.array_equal(dl.read_recording(file.getvalue(), WATCH, quantised=True), dl.workout())


@pytest.mark.parametrize(
    "title", ["# Sample rate: 100 Hz", "// Update Rate: 100.0Hz", "fs = 100 Hz"]
)
def test_a_title_may_state_the_rate(title):
    seconds = np.arange(800) / 100
    timed = log(f"{title}\nSampleTimeFine,{AXES}", 100 * np.arange(800), motion(seconds))
    bare = b"\n".join(line.partition(b",")[2] or line for line in timed.splitlines())
    assert [assert_is_the_motion(text, 2).clock.rate for text in (timed, bare)] == [100, 100]
    filtered = log(f"low-pass frequency: 20 Hz\nindex,{AXES}", range(400), motion(SECONDS))
    assert offered(filtered, WATCH, "Nothing states its rate") == {"recording_rate": 50}


def test_an_acceleration_that_is_called_linear_serves_once_that_is_stated():
    rows = WORKOUT.read_bytes().partition(b"\n")[2]
    text = f"{AXES.replace('a', 'linear_acceleration.')},exercise\n".encode() + rows
    options = offered(text, WATCH, "often lacks gravity")
    assert np.array_equal(dl.read_recording(text, WATCH, **options), dl.workout())


def test_an_array_of_windows_is_named_as_such():
    np.save(windows := io.BytesIO(), np.zeros((20, 128, 6)))
    with pytest.raises(dl.Refused, match=r"\[samples, channels\], and not windows"):
        dl.read_recording(windows.getvalue(), WATCH)


def test_the_rate_of_a_model_that_does_not_say():
    plain = replace(WATCH, metadata=Metadata())
    text = log(f"time (s),{AXES}", SECONDS / 2, motion(SECONDS))
    assert "at 100 Hz" in taken(text, plain)[2]
    assert np.array_equal(dl.read_recording(text, plain), MOTION)
    assert len(taken(text, plain, sample_rate=50)[1]) == 200
    with pytest.raises(dl.Refused, match="takes 50 Hz, not 100"):
        dl.read_recording(text, WATCH, sample_rate=100)


@pytest.mark.filterwarnings("ignore:From")
@pytest.mark.parametrize(
    ("name", "step", "jump"), [("t", 0.02, 0.1), ("t", 0.02, -3), ("seq", 1, 9)]
)
def test_no_window_spans_a_gap(name, step, jump, tmp_path, capsys):
    clock = step * np.arange(400) + jump * np.digitize(range(400), [150, 170])
    (tmp_path / "r.csv").write_bytes(log(f"{name},{AXES}", clock, motion(SECONDS)))
    small = b.build([b.conv(2, 3), b.global_mean()], window=128)
    small.save(tmp_path / "m.tflite")
    signal, plan = dl.read_recording(tmp_path / "r.csv", WATCH), dl.make_plan(small, 20)
    first, last = dl.run(plan, MOTION[:150]), dl.run(plan, MOTION[170:])
    assert np.array_equal(dl.run(plan, signal.copy()), np.concatenate([first, last]))
    assert np.array_equal(dl.run(plan, signal[100:]), last)
    assert (
        main(["run", *(str(tmp_path / name) for name in ("m.tflite", "r.csv")), "--stride", "20"])
        == 0
    )
    said = capsys.readouterr()
    assert [row.split(",")[1] for row in said.out.split()[1:5]] == ["0", "20", "170", "190"]
    assert "at sample 150, 170" in said.err


def test_the_c_is_compiled_once_however_many_gaps(monkeypatch):
    text = log("t (s),x,y,z", SECONDS + np.arange(400) // 20, motion(SECONDS)[:, :3])
    signal = taken(text, MODEL)[1]
    plan = dl.make_plan(MODEL, 4)
    generated = []
    monkeypatch.setattr(
        compiled, "generate", lambda *a, **k: generated.append(1) or generate(*a, **k)
    )
    assert len(dl.run(plan, signal)) == 20 * 3
    assert len(generated) == 1


def test_a_counter_that_wraps_has_no_gap():
    assert_is_the_motion(log(f"seq,{AXES}", np.arange(400) % 256, motion(SECONDS)), 0)


@pytest.mark.parametrize(
    ("acceleration", "by", "rotation", "times"),
    [
        ("Acc {X} (g)", 1, "Gyro {X} (°/s)", 57.29578),
        ("accelerometer_{x}", 1, "gyro_{x}[dps]", 57.29578),
        ("acc{X} (m/s²)", 9.80665, "gyr{X} [rad/s]", 1),
        ("A{X}_mg", 1000, "G{X}_mdps", 57295.78),
        ("a{x}_m_s2", 9.80665, "g{x}_deg_s", 57.29578),
        ("{x}acc", 1, "wrist.rotationRate.{x}", 1),
        ("{X}-axis acceleration (m/s^2)", 9.80665, "g{x}", 1),
    ],
)
def test_columns_are_matched_by_name_and_units_converted(acceleration, by, rotation, times):
    forms = [rotation, "mag_{x}", "userAcceleration.{x}", acceleration]
    names = [form.format(x=axis, X=axis.upper()) for form in forms for axis in "zyx"]
    values = motion(SECONDS)[:, ::-1]
    values = np.hstack([values[:, :3] * times, values, values[:, 3:] * by])
    text = log(",".join(["time", *names]), SECONDS, values)
    is_stated = by != 1 or "(g)" in acceleration
    is_stated &= rotation != "g{x}"
    assert_is_the_motion(text, **{} if is_stated else offered(text, WATCH, "nothing gives"))


@pytest.mark.parametrize("total", ["gF{}", "total_acc_{}", "accelerationIncludingGravity.{}"])
def test_a_plain_acceleration_beside_a_total_one_lacks_gravity(total):
    header = ",".join(["time", *map(total.format, "xyz"), AXES])
    values = motion(SECONDS)
    text = log(header, SECONDS, np.c_[values[:, :3], values[:, 3:], values[:, 3:]])
    assert_is_the_motion(text, units=UNITS)
    linear = replace(MODEL, metadata=Metadata(50, ("linear ax", "linear ay", "linear az")))
    assert taken(text, linear)[0].channels == [4, 5, 6]


@pytest.mark.parametrize(("old", "new"), [("a", "FreeAcc_"), ("w", "rotation_")])
def test_another_signal_of_a_sensor_is_not_taken_for_it(old, new):
    text = log(f"t,{AXES.replace(old, new)}", SECONDS, motion(SECONDS))
    assert_is_the_motion(text, 0, **offered(text, WATCH, "not clearly the model's"))


def test_a_row_of_units_counts_and_other_names_or_units_are_refused():
    text = log(
        f"t,{AXES}\nms,mg,mg,mg,,,", 1000 * SECONDS, motion(SECONDS) * np.repeat([1e3, 1], 3)
    )
    assert_is_the_motion(text)
    metric = motion(SECONDS) * np.repeat([9.80665, 1], 3)
    assert_is_the_motion(log(f"t,{AXES}\ns,m/(s^2),m/(s^2),(m/s^2),,,", SECONDS, metric))
    for old, new, words in [("wz", "gesture", "lacks a channel"), ("mg", "dps", "gives 'ax'")]:
        with pytest.raises(dl.Refused, match=words):
            dl.read_recording(text.replace(old.encode(), new.encode()), WATCH)
    with pytest.raises(dl.Refused, match="clip, in channels ax, ay, az:"):
        dl.read_recording(text.replace(b"mg", b""), WATCH)


def test_labels_follow_the_resampled_signal():
    seconds = np.arange(800) / 100
    text = log(f"kind,time,{AXES}", [f"{'ab'[int(t >= 3)]},{t}" for t in seconds], motion(seconds))
    assert dl.read_labels(text, WATCH, "kind").tolist() == ["a"] * 150 + ["b"] * 250


@pytest.mark.parametrize(("form", "subtype"), [("WAV", "FLOAT"), ("WAVEX", "PCM_24")])
def test_a_raw_audio_model_takes_sound_in_frames(form, subtype):
    file, tone = io.BytesIO(), np.sin(np.arange(1605) / 9)
    soundfile.write(file, tone, 16000, subtype, format=form)
    flat = b.build([b.conv(2, 8)], window=64, frame=1).origin.content
    model = dl.load(flat, frame_size=8)
    assert np.array_equal(
        dl.read_recording(file.getvalue(), model), dl.quantise(tone[:1600].reshape(-1, 8), model)
    )
    assert taken(file.getvalue(), model, sample_rate=1000)[1].shape == (100, 8)
    soundfile.write(stereo := io.BytesIO(), np.c_[tone, tone], 16000, format=form)
    with pytest.raises(dl.Refused, match=r"takes 1 channels.*give columns=\[0\]"):
        dl.read_recording(stereo.getvalue(), model)


def test_a_flat_model_of_features_takes_no_sound():
    soundfile.write(file := io.BytesIO(), np.sin(np.arange(1600) / 9), 16000, format="WAV")
    draft = Draft(0)
    frames = draft.recast(draft.tensor((1, 64), (1 / 128, 0)), 1, 8, 1, 8)
    model = dl.load(flatfile.write(draft.graph(b.conv(2, 3)(draft, frames))))
    with pytest.raises(dl.Refused, match=r"raw sound.*features"):
        dl.read_recording(file.getvalue(), model)


def test_metadata_is_kept_in_the_file_and_stated_in_the_header():
    said = Metadata(12.5, ("a", 'b"*/\n', "c??/"), ("g", "g", "°/s"))
    graph = replace(flatfile.read(MODEL.origin.content), metadata=said)
    model = dl.load(content := flatfile.write(graph))
    header = generate(dl.make_plan(model))["model.h"]
    assert model.metadata == said and "MODEL_SAMPLE_RATE 12.5f" in header
    assert r'MODEL_CHANNEL_NAMES {"a", "b\042\052/\012", "c\077\077/"}' in header
    with pytest.raises(dl.Refused, match=r"metadata .* damaged"):
        dl.load(content.replace(b"12.5", b"-2.5"))


def test_short_bouts_are_no_bursts():
    clock = SECONDS + np.arange(400) // 45
    recording = taken(log("t (s),x,y,z", clock, motion(SECONDS)[:, :3]), MODEL)[0]
    assert recording.clock.starts == list(range(45, 400, 45))
    assert recording.clock.rate == pytest.approx(50)


def test_units_as_excel_and_papers_write_them():
    header = "t (µs),ax (m/s²),ay (m/s²),az (m/s²),gx (°/s),gy (°/s),gz (°/s)"
    text = log(header, 1e6 * SECONDS, motion(SECONDS) * np.repeat([9.80665, 57.29578], 3))
    assert_is_the_motion(text.decode().encode("cp1252"))
    assert_is_the_motion(text.decode().replace("/s²", " s⁻²").replace("/s", " s⁻¹").encode())


def test_two_sensors_whose_axes_have_the_same_names_are_in_order():
    header = "t,x (g),y (g),z (g),x (rad/s),y (rad/s),z (rad/s)"
    plain = replace(WATCH, metadata=Metadata())
    assert np.array_equal(dl.read_recording(log(header, SECONDS, motion(SECONDS)), plain), MOTION)


def test_a_clock_without_a_unit_has_one_only_by_the_models_rate():
    text = log("time,x,y,z", 1000 * np.arange(400), motion(SECONDS)[:, :3])
    assert "at no known rate, by the clock 'time'" in taken(text, MODEL)[2]
    assert "at 1 Hz" in taken(text, MODEL, sample_rate=1)[2]


def test_accuracy_in_all_and_for_each_class(capsys):
    assert main(["run", "watch_valid", str(WORKOUT), "--stride", "32", "--labels", "exercise"]) == 0
    written = capsys.readouterr()
    rows = np.loadtxt(written.out.splitlines()[1:], int, delimiter=",")
    labels = dl.read_labels(WORKOUT, WATCH, "exercise")[rows[:, 1] + 64]
    right = np.array(WATCH.metadata.classes)[rows[:, 2]] == labels
    assert f"Accuracy: {right.mean():.1%} of {len(rows)} decisions" in written.err
    for label in set(labels.tolist()):
        assert f"{label!r}: {right[labels == label].mean():.1%} of" in written.err


def test_a_models_escape_codes_do_not_reach_the_terminal(tmp_path, capsys):
    metadata = Metadata(50, ("\x1b[2Ja", "b", "c"), ("\x1b]0;g", "g", "g"))
    graph = replace(flatfile.read(MODEL.origin.content), metadata=metadata)
    (tmp_path / "m.tflite").write_bytes(flatfile.write(graph))
    (tmp_path / "r.csv").write_text(CLEAN)
    np.save(tmp_path / "r.npy", VALUES)
    for name, status in ("r.csv", 2), ("r.npy", 0):
        assert main(["run", str(tmp_path / "m.tflite"), str(tmp_path / name)]) == status
        assert "]0;g" in (written := capsys.readouterr().err) and "\x1b" not in written
