import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from support import DELTALAB, HAS_TFLM

import deltalab as dl
from deltalab import builder as b
from deltalab.cli import main
from deltalab.engines import compiled
from deltalab.examples import WORKOUT
from deltalab.model.window import run_layers, windows_of


def test_report_as_json(capsys):
    assert main(["report", "watch_valid", "--stride", "8", "--ram-budget", "3072", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["parity"] is True and (found["parity_against"] == "tflite-micro" or not HAS_TFLM)
    assert found["macs_per_decision"] == 65_504 < found["cycles_per_decision"] < 110_000
    assert found["ram_bytes"] <= 3072 and 8384 < found["flash_bytes"] < 20_000
    assert found["cmsis_nn"]["origin"].startswith("recorded")


def test_report_as_text_shows_no_cmsis_figure_for_other_models(tmp_path, capsys):
    b.build([b.lstm(4), b.crop(-1)], window=10).save(tmp_path / "m.tflite")
    options = ["--carry-state", "--profile", "--details", "--device", "STM32L073xZ"]
    assert main(["report", str(tmp_path / "m.tflite"), *options]) == 0
    text = capsys.readouterr().out
    assert "CMSIS" not in text
    for words in ("different function", "of silicon", "per window", "hottest loop"):
        assert words in text


def with_edited_c(monkeypatch, old, new):
    generate = compiled.generate
    monkeypatch.setenv("DELTALAB_CACHE", os.devnull)  # its key does not know of the edit

    def edited(plan):
        files = generate(plan)
        return files | {"model.c": files["model.c"].replace(old, new)}

    monkeypatch.setattr(compiled, "generate", edited)


def test_broken_parity_has_status_1(monkeypatch, capsys):
    with_edited_c(monkeypatch, "slide(s);", "slide(s), output[0] ^= 1;")
    assert main(["report", "watch_pooled", "--stride", "64"]) == 1
    assert "layer softmax_1, column 0" in capsys.readouterr().out


@pytest.mark.parametrize("fault", ["*(volatile int *)8 = 0;", "not C;"])
def test_a_fault_in_the_generated_c_has_status_3(fault, monkeypatch, capsys):
    with_edited_c(monkeypatch, "slide(s);", fault)
    assert main(["report", "watch_pooled", "--stride", "64"]) == 3
    assert "bug in deltalab" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_folder_and_no_child(name, tmp_path):
    kind = signal.Signals[name]
    environment = os.environ | {"TMPDIR": str(tmp_path), "DELTALAB_CACHE": os.devnull}
    with subprocess.Popen([*DELTALAB, "report", "watch_tcn"], env=environment) as process:
        children = []
        while not (children and list(tmp_path.iterdir())):
            assert process.poll() is None
            with contextlib.suppress(OSError):  # a thread has just ended
                lists = Path(f"/proc/{process.pid}/task").glob("*/children")
                children = [pid for path in lists for pid in path.read_text().split()]
        process.send_signal(kind)
    assert process.returncode == 128 + kind and not list(tmp_path.iterdir())
    assert not any(Path("/proc", pid).exists() for pid in children)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_running_out_of_address_space_has_status_2():
    program = """import resource, sys; from deltalab.cli import dispatch, main
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**26,) * 2)
sys.exit(main(["report", "watch_valid", "--stride", "77"]))"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr


def test_ctrl_c_during_start_up_prints_nothing():
    program = """import signal, sys
sys.addaudithook(lambda _, about: about[:1] == ("numpy",) and signal.raise_signal(signal.SIGINT))
from deltalab.cli import main
sys.exit(main(["report", "watch_valid"]))"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")


def test_a_refusal_names_a_flag_here_and_an_argument_in_python(capsys):
    with pytest.raises(dl.Refused, match=r"is ram_budget=\d+\.") as refusal:
        dl.make_plan(dl.shipped(), 1, 100)
    assert main(["report", "watch_valid", "--ram-budget", "100"]) == 2
    assert str(refusal.value).replace("ram_budget=", "--ram-budget ") in capsys.readouterr().err


def test_run_prints_a_row_for_each_decision(capsys):
    assert main(["run", "watch_pooled", str(WORKOUT), "--stride", "33"]) == 0
    header, *lines = capsys.readouterr().out.splitlines()
    rows, model = np.loadtxt(lines, int, delimiter=","), dl.shipped("watch_pooled")
    expected = run_layers(model, windows_of(dl.workout(model), 128, 33))[-1][:, 0]
    assert header.startswith("decision,first_sample,top,output_0")
    assert np.array_equal(rows[:, 3:], expected) and (rows[:, 1] == 33 * rows[:, 0]).all()
    assert (rows[:, 2] == expected.argmax(axis=1)).all()


def test_bench_splits_the_speedup(capsys):
    assert main(["bench", "watch_pooled", "--stride", "4"]) == 0
    words = capsys.readouterr().out.splitlines()[-1].replace(",", "").split()
    cycles, (speedup, reuse, kernels, baseline) = float(words[3]), map(float, words[8:12])
    assert speedup == pytest.approx(baseline / cycles, rel=0.01)
    assert speedup == pytest.approx(reuse * kernels, rel=0.01) and words[12] == "CMSIS-NN"


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["report"],
        ["report", "absent.tflite"],
        ["report", str(WORKOUT)],
        ["report", "watch_valid", "--stride", "0"],
        ["report", "watch_valid", "--stride", "-3"],
        ["report", "watch_valid", "--stride", "many"],
        ["report", "watch_valid", "--ram-budget", "nan"],
        ["report", "watch_valid", "--ram-budget", "0"],
        ["report", "watch_valid", "--ram-budget", "100"],
        ["report", "watch_valid", "--sample-rate", "nan"],
        ["report", "watch_valid", "--device", "Z80"],
        ["report", "watch_valid", "--frame-size", "5"],
        ["run", "watch_valid", str(WORKOUT), "--columns", "ax,ay"],
        ["export", "watch_valid", "--out", str(WORKOUT)],
        ["bench", "--stride", "0"],
        ["cmsis", "watch_valid", "--library", "absent.a", "--include", "."],
    ],
    ids=lambda words: " ".join(word[-14:] for word in words),
)
def test_refusals_are_one_line_with_status_2(words, capsys):
    assert main(words) == 2
    out, error = capsys.readouterr()
    assert not out and error.startswith("deltalab: ") and error.count("\n") == 1


def test_a_closed_pipe_is_no_error():
    command = [*DELTALAB, "run", "watch_valid", WORKOUT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        said = process.stderr.read().splitlines()
        assert process.wait() == 0 and all(line.startswith(b"note: ") for line in said)


def test_run_says_which_columns_it_took(capsys):
    options = ["--columns", "2,1,ax,3,4,5", "--units", "g,g,g,,,", "--recording-rate", "50"]
    assert main(["run", "watch_valid", str(WORKOUT), *options]) == 0
    assert "took columns 'az', 'ay', 'ax', 'wx', 'wy', 'wz';" in capsys.readouterr().err


def test_run_writes_a_long_result_in_blocks(tmp_path, capsys):
    model = b.build([b.conv(40, 3)], window=100, frame=2)
    samples = np.random.default_rng(0).integers(-128, 128, (150, 2), np.int8)
    model.save(tmp_path / "m.tflite")
    np.save(tmp_path / "r.npy", samples)
    assert main(["run", str(tmp_path / "m.tflite"), str(tmp_path / "r.npy"), "--quantised"]) == 0
    rows = np.loadtxt(capsys.readouterr().out.splitlines()[1:], int, delimiter=",")
    expected = run_layers(model, windows_of(samples, 100, 1))[-1].reshape(51, -1)
    assert np.array_equal(rows[:, 3:], expected) and rows[:, 0].tolist() == list(range(51))


@pytest.mark.parametrize(
    ("error", "status", "lines"),
    [(MemoryError(), 2, 1), (OSError(28, "No space"), 2, 1), (KeyboardInterrupt(), 130, 0)],
)
def test_stopping_is_quiet_and_never_status_1(error, status, lines, monkeypatch, capsys):
    monkeypatch.setattr(dl, "load", Mock(side_effect=error))
    assert main(["report", "m.tflite"]) == status
    assert capsys.readouterr().err.count("\n") == lines


def test_a_bug_is_not_status_1(monkeypatch, capsys):
    monkeypatch.setattr(dl, "load", Mock(side_effect=KeyError()))
    assert main(["report", "m.tflite"]) == 3 and "Traceback" in capsys.readouterr().err


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is full")
def test_a_narrow_encoding_and_a_full_disk():
    command, narrow = [*DELTALAB, "report", "watch_pooled", "--stride", "128"], "cp932"
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": narrow}, capture_output=True
    )
    assert done.returncode == 0 and b"Parity" in done.stdout
    with open("/dev/full", "w") as full:
        done = subprocess.run([*command, "--json"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2 and done.stderr.count(b"\n") == 1 and b"No space" in done.stderr


def test_bench_takes_strides_that_a_carried_state_allows(capsys):
    assert main(["bench", "watch_gru", "--carry-state"]) == 0
    assert [row.split()[1] for row in capsys.readouterr().out.splitlines()[-3:]] == [
        "4",
        "8",
        "128",
    ]
