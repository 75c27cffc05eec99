"""Figures over time: a recording, its windows and the decisions on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deltalab.errors import whole_number
from deltalab.examples import WORKOUT_RATE
from deltalab.model.graph import Model
from deltalab.plan.search import MAX_STRIDE
from deltalab.plots import style
from deltalab.plots.style import Picture, canvas, picture, titled
from deltalab.verify.parity import Parity

_CHANNEL_COLOURS = style.BLUE, style.ORANGE, style.GREEN, style.SKY, style.RED, style.PURPLE


def draw_signal(axes: Any, times: np.ndarray, signal: np.ndarray, width: float = 1) -> list[Any]:
    axes.set_prop_cycle(color=_CHANNEL_COLOURS)
    axes.set_ylabel("input byte")
    return axes.plot(times, signal, linewidth=width)


def two_windows(signal: np.ndarray, window: int, stride: int = 1) -> Picture:
    figure, (top, bottom) = canvas(3.3, 2, left=1.1, height_ratios=[3, 1], hspace=0.08)
    end = window + whole_number("stride", stride, MAX_STRIDE)
    shared, first_new = max(0, window - stride), max(window, stride)
    draw_signal(top, np.arange(len(signal[:end])), signal[:end])
    titled(top, f"Two decisions in a row share {shared or 'none'} of their {window} samples")
    bottom.barh([1, 0], shared, left=stride - 0.5, color=style.SKY)
    ends = {"left": [-0.5, first_new - 0.5], "color": [style.GREY, style.RED]}
    bottom.barh([1, 0], window - shared, **ends)
    if shared > end / 8:
        bottom.text(end / 2, 0, "seen before", ha="center", va="center")
    bottom.text(end, 0, " new", color=style.RED, va="center")
    bottom.set(yticks=[1, 0], yticklabels=["decision 0", "decision 1"], xlabel="sample")
    top.set(xticklabels=[], xlim=(-0.015 * end, 1.06 * end))
    bottom.set_xlim(top.get_xlim())
    return picture(figure, "two windows in a row")


def decisions(
    model: Model, signal: np.ndarray, stride: int, parity: Parity, classes: Sequence[str]
) -> Picture:
    """The signal, the model's answer, and how far each engine is from the first."""
    figure, axes = canvas(5.6, 3, left=1.35, height_ratios=[3, 3, 1.6], hspace=0.35)
    (reference, expected), *others = parity.outputs.items()
    ends = (parity.decisions * stride + model.window) / WORKOUT_RATE
    draw_signal(axes[0], np.arange(len(signal)) / WORKOUT_RATE, signal, 0.5)
    titled(axes[0], "The recording")
    chance = model.output.scale * (expected.T.astype(int) - model.output.zero_point)
    edges = np.append(ends, ends[-1] + stride / WORKOUT_RATE), np.arange(len(chance) + 1) - 0.5
    axes[1].pcolormesh(*edges, chance, cmap="Blues")
    if len(classes) == len(chance):
        axes[1].set(yticks=range(len(classes)), yticklabels=classes)
    titled(axes[1], f"Decisions of {reference}: the darker, the larger the output")
    for row, (_, outputs) in enumerate(others):
        wrong = (outputs != expected).any(axis=1)
        axes[2].plot(ends[~wrong], np.full((~wrong).sum(), row), "|", color=style.GREEN)
        axes[2].plot(ends[wrong], np.full(wrong.sum(), row), "x", color=style.RED)
    names = [name for name, _ in others]
    axes[2].set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    titled(axes[2], "Each decision against it: a bar where every byte is equal, a cross where not")
    axes[2].set_xlabel("time (s)")
    for each in axes:
        each.set_xlim(0, len(signal) / WORKOUT_RATE)
        each.tick_params(labelbottom=each is axes[2])
    return picture(figure, "the recording, its decisions and their parity")


def draw_errors(axes: Any, naive: np.ndarray, exact: np.ndarray, truth: np.ndarray) -> None:
    naive_error, exact_error = (np.abs(x.astype(int) - truth).max(axis=1) for x in (naive, exact))
    flipped = np.flatnonzero(naive.argmax(axis=1) != truth.argmax(axis=1))
    axes.plot(naive_error, color=style.RED, linewidth=1, label="naive stream")
    axes.plot(flipped, naive_error[flipped], "kx", markersize=5, label="another class wins")
    axes.plot(exact_error, color=style.COLOURS["tuned delta"], linewidth=2, label="exact plan")
    highest = max(4, naive_error.max())
    axes.set(xlabel="decision", ylabel="largest error (output steps)")
    axes.set_ylim(-0.05 * highest, 1.3 * highest)
    axes.legend(loc="upper left", ncols=3, frameon=False, fontsize=9, columnspacing=1, borderpad=0)
