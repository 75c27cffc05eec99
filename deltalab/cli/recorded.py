"""The commands that read a recording: run, convert and unpad."""

import inspect
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import deltalab as dl
from deltalab.cli.options import Arguments, add_layout, add_model, add_plan, command, model_of, say
from deltalab.engines.compiled import run_in_blocks
from deltalab.examples import path_of
from deltalab.model.window import stretches_of
from deltalab.plan.carry import restarted
from deltalab.recordings.reader import open_recording


def add_commands(commands: Any) -> None:
    run = command(commands, "run", _run, "one CSV row for each decision on a recording")
    convert = command(commands, "convert", _convert, "quantise a float or ONNX model to int8")
    unpad = command(commands, "unpad", _unpad, "another model, with real samples for padding")
    add_plan(run)
    convert("model", help="a float or hybrid .tflite file, or an .onnx file")
    add_layout(convert)
    add_model(unpad)
    run("recording", help="CSV, text, .npy, WAV or Edge Impulse's JSON, in the model's real units")
    for add in (run, unpad):
        add(
            "--quantised", action="store_true", help="the values are the model's int8 bytes already"
        )
    for add in (run, convert, unpad):
        add("--sample-rate", type=float, metavar="HZ", help="the model's, if it does not say")
        add("--allow-clipping", action="store_true", help="take values outside the model's range")
        add("--columns", metavar="A,B,C", help="names, or positions counting from 0")
    convert("--calibrate", required=True, nargs="+", metavar="RECORDING", help="typical input")
    unpad("--recording", help="compare the two models' decisions on this")
    convert("--window", type=int, metavar="N", help="the length of an open time axis")
    for add in (convert, unpad):
        add("--labels", metavar="COLUMN", help="the recording's true classes, to give accuracies")
        add("--classes", metavar="A,B,C", help="the labels, in the outputs' order")
    unpad("--stride", type=int, metavar="N", help="for the cycles; default: the layers' own")
    for add in (convert, unpad):
        add("--accept-loss", action="store_true", help="write a model that differs too much")
        add("--out", required=True, type=Path, metavar="NEW.tflite")


def _run(a: Arguments) -> int:
    plan = dl.make_plan(model_of(a, a.model), a.stride, a.ram_budget)
    recording = open_recording(a.recording, plan.model, a.columns, sample_rate=a.sample_rate)
    signal, decision = recording.signal(plan.model, a.quantised, a.allow_clipping), 0
    say(*plan.model.notes, recording)
    if plan.model.carries_state:
        say(dl.compare(restarted(plan.model), plan.model, signal, stride=plan.stride))
    outputs = (f"output_{n}" for n in range(plan.model.output_size))
    print("decision,first_sample,top", *outputs, sep=",")
    cells = np.array([b",%d" % byte for byte in np.arange(256).astype(np.int8)])
    for part in stretches_of(signal, plan.model.window):
        first = part.start
        for rows in run_in_blocks(plan, signal[part]):
            for top, row in zip(plan.model.deciding.top(rows).tolist(), cells[rows], strict=True):
                text = row.tobytes().replace(b"\0", b"").decode()
                sys.stdout.write(f"{decision},{first},{top}{text}\n")
                decision, first = decision + 1, first + plan.stride
    return 0


def _save(model: dl.Model, out: Path, inputs: Sequence[str | Path | None]) -> None:
    """Writes the whole file or nothing, and never over an input."""
    if out.exists() and any(each and Path(each).exists() and out.samefile(each) for each in inputs):
        raise dl.Refused(f"{str(out)!r} is an input: give --out a new name.")
    if out.exists() and not out.is_file():
        raise dl.Refused(f"{str(out)!r} is no ordinary file: give --out a file's name.")
    try:
        with tempfile.TemporaryDirectory(dir=out.parent) as folder:
            model.save(Path(folder, out.name))
            Path(folder, out.name).replace(out)
    except OSError as error:
        raise dl.Refused(f"Cannot write {str(out)!r}: {error.strerror}.") from None


def _convert(a: Arguments) -> int:
    parameters = inspect.signature(dl.convert).parameters  # each option has one of its name
    options = {name: value for name, value in vars(a).items() if name in parameters}
    found = dl.convert(a.model, a.calibrate, **options)
    _save(found.model, a.out, [a.model, *a.calibrate, *found.side_files])
    print(found, f"Wrote {a.out}.", sep="\n")
    return 0


def _unpad(a: Arguments) -> int:
    model, signal, labels = model_of(a, a.model), None, None
    notes: list[object] = [*model.notes]
    if a.recording is not None:
        recording = open_recording(a.recording, model, a.columns, a.labels, None, a.sample_rate)
        signal, labels = recording.signal(model, a.quantised, a.allow_clipping), recording.labels()
        notes.append(recording)
    elif a.labels or a.columns or a.classes or a.quantised:
        raise dl.Refused("Labels and columns are those of a recording: give --recording too.")
    found = dl.unpad(model, signal, labels, a.classes, a.stride, a.accept_loss)
    _save(found.model, a.out, [a.model, a.recording, *map(path_of, dl.SHIPPED)])
    say(*notes)
    print(found, f"Wrote {a.out}.", sep="\n")
    return 0
