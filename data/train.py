"""Trains the shipped models, or those that are named, and cuts the shipped recordings.

pip install '.[convert]' tensorflow seglearn
python data/train.py [NAME ...]
"""

import csv
import importlib.util
import io
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow import keras

import deltalab as dl
from deltalab.formats import flatfile
from deltalab.model.ends import Metadata
from deltalab.model.window import run_layers

HERE = Path(__file__).parent
WINDOW, RATE = 128, 50
UNSEEN_SUBJECTS = (3, 6, 9)
RECORDING_SECONDS = 15  # of each exercise
UNITS = ("g", "g", "g", "rad/s", "rad/s", "rad/s")
EPOCHS = 40


def load_watch() -> dict:
    spec = importlib.util.find_spec("seglearn")
    assert spec and spec.origin, "pip install seglearn"
    path = Path(spec.origin).parent / "data" / "watch_dataset.npy"
    return np.load(path, allow_pickle=True).item()


def windows(watch: dict, unseen: bool) -> tuple[np.ndarray, np.ndarray]:
    found = [
        (series[start : start + WINDOW], label)
        for series, label, subject in zip(watch["X"], watch["y"], watch["subject"], strict=True)
        if (subject in UNSEEN_SUBJECTS) == unseen
        for start in range(0, len(series) - WINDOW + 1, 16)
    ]
    return np.array([x for x, _ in found], np.float32), np.array([y for _, y in found])


def architectures() -> dict[str, list[keras.layers.Layer]]:
    def conv(filters: int, kernel: int = 5, **options: object) -> keras.layers.Layer:
        return keras.layers.Conv1D(filters, kernel, activation="relu", **options)

    pool = keras.layers.MaxPooling1D
    meaned = {
        "watch_valid": [conv(16), conv(32), conv(32)],
        "watch_same": [conv(filters, padding="same") for filters in (16, 32, 32)],
        "watch_pooled": [conv(16), pool(2), conv(32), pool(2), conv(32)],
        "watch_tcn": [conv(32, 3, padding="causal", dilation_rate=d) for d in (1, 2, 4, 8)],
    }
    found = {name: [*own, keras.layers.GlobalAveragePooling1D()] for name, own in meaned.items()}
    return found | {"watch_gru": [conv(16), pool(2), conv(32), pool(2), keras.layers.GRU(32)]}


def network(layers: list[keras.layers.Layer], batch: int | None) -> keras.Model:
    return keras.Sequential([keras.Input((WINDOW, 6), batch_size=batch), *layers])


def to_int8(model: keras.Model, examples: np.ndarray) -> bytes:
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([x[None]] for x in examples)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


def converted(model: keras.Model, examples: np.ndarray) -> bytes:
    """TensorFlow has no int8 form of a GRU that tflite-micro runs."""
    recording = io.BytesIO()
    np.save(recording, np.concatenate(examples))
    in_float = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    return with_shared_input(dl.convert(in_float, recording.getvalue()).model.origin.content)


def with_shared_input(content: bytes) -> bytes:
    """With the first model's input scale, so that one signal's bytes serve every shipped model."""
    graph, shared = flatfile.read(content), dl.shipped().input
    tensors, scale = list(graph.tensors), np.float32([shared.scale])
    factor = scale / tensors[graph.inputs[0]].scales
    for op in graph.operators:  # reshapes, and then the first convolution
        at = op.inputs[0]
        tensors[at] = replace(tensors[at], scales=scale, zero_points=np.array([shared.zero_point]))
        if op.kind == "CONV_2D":
            bias = tensors[op.inputs[2]]
            data = np.round(bias.data / factor).astype(np.int32)
            tensors[op.inputs[2]] = replace(bias, scales=bias.scales * factor, data=data)
            break
    return flatfile.write(replace(graph, tensors=tensors))


def int8_accuracy(content: bytes, x: np.ndarray, y: np.ndarray) -> float:
    model = dl.load(content)
    quantised = np.clip(np.round(x / model.input.scale) + model.input.zero_point, -128, 127)
    return float(np.mean(run_layers(model, quantised.astype(np.int8))[-1][:, 0].argmax(1) == y))


def write_recording(watch: dict) -> None:
    """One unseen subject's seven exercises, a stretch of each, end to end."""
    with open(HERE / "workout.csv", "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*watch["X_labels"], "exercise"])
        for label, name in enumerate(watch["y_labels"]):
            own = (watch["y"] == label) & (watch["subject"] == UNSEEN_SUBJECTS[0])
            series = watch["X"][np.flatnonzero(own & (watch["side"] == 1))[0]]
            for row in series[2 * RATE : (2 + RECORDING_SECONDS) * RATE]:
                writer.writerow([*(f"{value:.3f}" for value in row), name])


def write_circuit(watch: dict) -> None:
    """Every exercise of every unseen subject and arm, spliced in a shuffled order."""
    random, parts, labels = np.random.default_rng(0), [], [-1]
    for subject in UNSEEN_SUBJECTS:
        for side in (0, 1):
            own = np.flatnonzero((watch["subject"] == subject) & (watch["side"] == side))
            order = random.permutation(own)
            for at in order[::-1] if watch["y"][order[0]] == labels[-1] else order:
                length = random.integers(13 * RATE, 17 * RATE)
                parts.append(watch["X"][at][2 * RATE : 2 * RATE + length])
                labels += [watch["y"][at]] * length
    hundredths = np.round(100 * np.concatenate(parts)).astype(np.int16)
    np.savez_compressed(HERE / "circuit.npz", hundredths=hundredths, labels=np.int8(labels[1:]))


def main() -> None:
    watch = load_watch()
    write_recording(watch)
    write_circuit(watch)
    (x, y), (test_x, test_y) = windows(watch, unseen=False), windows(watch, unseen=True)
    keras.utils.set_random_seed(0)
    examples = x[np.random.default_rng(0).choice(len(x), 500, replace=False)]
    metadata = Metadata(RATE, tuple(watch["X_labels"]), UNITS, tuple(watch["y_labels"]))
    accuracy = json.loads((HERE / "models" / "about.json").read_text())["accuracy"]
    for name, layers in architectures().items():
        if sys.argv[1:] and name not in sys.argv[1:]:
            continue
        classes = keras.layers.Dense(len(watch["y_labels"]), activation="softmax")
        layers.append(classes)
        model = network(layers, batch=None)
        rate = keras.optimizers.schedules.CosineDecay(3e-3, EPOCHS * len(x) // 64)
        model.compile(keras.optimizers.AdamW(rate, 0.05), "sparse_categorical_crossentropy")
        model.fit(x, y, batch_size=64, epochs=EPOCHS, verbose=0)
        recurrent = any(isinstance(layer, keras.layers.RNN) for layer in layers)
        content = (converted if recurrent else to_int8)(network(layers, batch=1), examples)
        content = flatfile.write(replace(flatfile.read(content), metadata=metadata))
        (HERE / "models" / f"{name}.tflite").write_bytes(content)
        accuracy[name] = round(int8_accuracy(content, test_x, test_y), 3)
    about = {
        "unseen_subjects": UNSEEN_SUBJECTS,
        "unseen_windows": len(test_y),
        "accuracy": accuracy,
    }
    (HERE / "models" / "about.json").write_text(json.dumps(about, indent=2) + "\n")


if __name__ == "__main__":
    main()
