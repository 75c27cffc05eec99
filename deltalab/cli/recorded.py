"""The commands that read a recording: run, convert and unpad."""

import itertools
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import deltalab as dl
from deltalab.cli.options import (
    Arguments,
    add_layout,
    add_model,
    add_plan,
    command,
    model_of,
    options_for,
    say,
    show,
)
from deltalab.engines.compiled import run_in_blocks
from deltalab.examples import path_of
from deltalab.model.pinned import check_pinned
from deltalab.plan.carry import restarted
from deltalab.recordings.meaning import Stated
from deltalab.recordings.reader import take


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
        add("--allow-clipping", action="store_true", help="take values beyond the model's limits")
        add("--columns", metavar="A,B,C", help="names, or positions counting from 0")
        add("--units", metavar="A,B,C", help="each channel's unit in the file, or one for all")
        add(
            "--recording-rate",
            type=float,
            metavar="HZ",
            help="the rows' own, whatever a clock says",
        )
        add("--labels", metavar="COLUMN", help="the recording's true classes, to give accuracies")
        add("--classes", metavar="A,B,C", help="the labels, in the outputs' order")
    convert("--calibrate", required=True, nargs="+", metavar="RECORDING", help="typical input")
    unpad("--recording", help="compare the two models' decisions on this")
    convert("--window", type=int, metavar="N", help="the length of an open time axis")
    unpad("--stride", type=int, metavar="N", help="for the cycles; default: the layers' own")
    for add in (convert, unpad):
        add("--accept-loss", action="store_true", help="write a model that differs too much")
        add("--out", required=True, type=Path, metavar="NEW.tflite")


def _run(arguments: Arguments) -> int:
    model = model_of(arguments, arguments.model)
    plan = dl.make_plan(model, arguments.stride, arguments.ram_budget)
    recording, signal, line = take(
        arguments.recording, model, Stated(**options_for(Stated, arguments))
    )
    if not arguments.allow_clipping:
        has_labels = bool(arguments.classes) or arguments.labels is not None
        check_pinned(model, (rows for _, rows in run_in_blocks(plan, signal)), has_labels)
    say(*model.notes, line)
    if model.carries_state:
        show(dl.compare(restarted(model), model, signal, stride=plan.stride), file=sys.stderr)
    if (labels := recording.labels()) is not None:
        show(dl.accuracy(plan, signal, labels, arguments.classes), file=sys.stderr)
    outputs = (f"output_{number}" for number in range(model.output_size))
    print("decision,first_sample,top", *outputs, sep=",")
    cells = np.array([b",%d" % byte for byte in np.arange(256).astype(np.int8)])
    decisions = itertools.count()
    for firsts, rows in run_in_blocks(plan, signal):
        tops = model.top(rows).tolist()
        for first, top, row in zip(firsts.tolist(), tops, cells[rows], strict=True):
            text = row.tobytes().replace(b"\0", b"").decode()
            sys.stdout.write(f"{next(decisions)},{first},{top}{text}\n")
    return 0


def _save(model: dl.Model, out: Path, inputs: Sequence[str | Path | None]) -> None:
    """Writes the whole file or nothing, and never over an input."""
    if out.exists() and any(path and Path(path).exists() and out.samefile(path) for path in inputs):
        raise dl.Refused(f"{str(out)!r} is an input: give --out a new name.")
    if out.exists() and not out.is_file():
        raise dl.Refused(f"{str(out)!r} is no ordinary file: give --out a file's name.")
    try:
        with tempfile.TemporaryDirectory(dir=out.parent) as folder:
            model.save(Path(folder, out.name))
            Path(folder, out.name).replace(out)
    except OSError as error:
        raise dl.Refused(f"Cannot write {str(out)!r}: {error.strerror}.") from None


def _convert(arguments: Arguments) -> int:
    files = arguments.model, *arguments.calibrate
    conversion = dl.convert(files[0], files[1:], **options_for(dl.convert, arguments))
    _save(conversion.model, arguments.out, [*files, *conversion.side_files])
    show(conversion, f"Wrote {arguments.out}.")
    return 0


def _unpad(arguments: Arguments) -> int:
    model = model_of(arguments, arguments.model)
    stated = Stated(**options_for(Stated, arguments))
    notes = [*model.notes]
    options = options_for(dl.unpad, arguments)
    options["model"] = model
    if arguments.recording is not None:
        recording, signal, line = take(arguments.recording, model, stated)
        options |= {"signal": signal, "labels": recording.labels()}
        notes.append(line)
    elif replace(stated, sample_rate=None, allow_clipping=False) != Stated() or arguments.classes:
        raise dl.Refused(
            "Labels, columns and units are those of a recording: give --recording too."
        )
    unpadding = dl.unpad(**options)
    inputs = [arguments.model, arguments.recording, *map(path_of, dl.SHIPPED)]
    _save(unpadding.model, arguments.out, inputs)
    say(*notes)
    show(unpadding, f"Wrote {arguments.out}.")
    return 0
