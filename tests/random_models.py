"""Seeded random models, as .tflite files that tflite-micro can judge."""

from dataclasses import replace

import numpy as np

from deltalab import builder as b
from deltalab.builder import Draft
from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.loop import GATES
from deltalab.lower.importer import load

ACTIVATIONS = ["relu", "relu6", "leaky_relu", "elu", "hard_swish", "logistic", "tanh", "abs"]


class WildDraft(Draft):
    """Any zero point, and now and then the weight -128 that some quantisers emit."""

    def fresh(self, positive=False):
        scale, zero_point = super().fresh(positive)
        choices = [zero_point, zero_point, -128, int(self.random.integers(-128, 100))]
        return scale * self.random.uniform(0.5, 2), int(self.random.choice(choices))

    def bytes(self, shape, quantised, **more):
        tensor = super().bytes(shape, quantised, **more)
        if self.random.random() < 0.2:
            data = self.tensors[tensor].data
            data[data < -110] = -128
        return tensor


def with_constant(kind, shape_of, first=False):
    def step(draft, x):
        like = draft.quantised(x) if kind in ("MAXIMUM", "MINIMUM") else None
        constant = draft.bytes(shape_of(draft.shape(x)), like or (1 / 100, 5))
        inputs = [constant, x] if first else [x, constant]
        return draft.apply(kind, inputs, draft.shape(x), like or draft.fresh())

    return step


def grouped(groups, filters, **sliding):
    """A convolution to 2 * `groups` channels, and then one that keeps its groups apart."""

    def step(draft, x):
        x = b.conv(2 * groups, 1)(draft, x)
        out = b.conv(groups * filters, **sliding)(draft, x)
        at = draft.operators[-1].inputs[1]
        data = draft.tensors[at].data[..., :2].copy()
        draft.tensors[at] = replace(draft.tensors[at], shape=data.shape, data=data)
        return out

    return step


def transposed(order, *layers):
    def step(draft, x):
        shape = [draft.shape(x)[axis] for axis in order]
        return draft.apply("TRANSPOSE", [x, draft.integers(order)], shape)

    return b.chain(step, *layers, step)


def reduced(kind, axes):
    def step(draft, x):
        shape = [1 if axis in axes else size for axis, size in enumerate(draft.shape(x))]
        quantised = None if kind.startswith("REDUCE") else draft.fresh()
        inputs = [x, draft.integers(axes)]
        return draft.apply(kind, inputs, shape, quantised, KeepDims=True)

    return step


def any_recurrence(units):
    def step(draft, x):
        kind, backward = draft.random.choice(["fused", *GATES]), draft.random.random() < 0.3
        return (b.lstm(units) if kind == "fused" else b.recurrent(kind, units, backward))(draft, x)

    return step


class Recipes:
    def __init__(self, random, wide):
        self.random, self.wide = random, wide

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def pair(self, *options):
        return (self.pick(*options), self.pick(*options)) if self.wide else self.pick(*options)

    def sliding(self, keep_length=False):
        return {
            "kernel": self.pair(1, 2, 3, 3, 5),
            "stride": 1 if keep_length else self.pair(1, 1, 1, 2, 3),
            "dilation": self.pair(1, 1, 2, 3),
            "padding": self.pick("valid", "same", "causal"),
            "activation": self.pick(None, "relu", "relu", "relu6"),
        }

    def channels(self):
        return self.pick(1, 2, 3, 4, 5, 8, 8, 9, 12, 14, 16, 19)

    def like_input(self, make):
        return lambda draft, x: make(draft.shape(x)[3])(draft, x)

    def branch(self, channels):
        options = self.sliding(keep_length=True)
        if self.wide:
            options["padding"] = "same"
        return b.conv(channels, **options)

    def layer(self):
        pick = self.pick
        pool = {"size": self.pair(2, 3, 4), "stride": pick(None, 1, 2)}
        pool["padding"] = pick("valid", "same", "causal")
        shape_of = pick(lambda s: s[3:], lambda s: s[3:], lambda s: [1], lambda s: s)
        return pick(
            *[b.conv(self.channels(), **self.sliding())] * 5,
            *[b.depthwise(multiplier=pick(1, 1, 2, 3), **self.sliding())] * 3,
            b.max_pool(**pool),
            b.average_pool(**pool),
            b.dense(self.channels(), pick(None, "relu"), per_channel=pick(True, False)),
            b.activation(pick(*ACTIVATIONS)),
            b.activation(pick(*ACTIVATIONS)),
            b.crop(pick(0, 1, 3), pick(None, -1, -2), pick(1, 1, 2)),
            b.pad(pick(0, 1, 2), pick(0, 1)),
            self.like_input(lambda c: b.residual(self.branch(c))),
            self.like_input(lambda c: b.gate(self.branch(pick(c, 1)))),
            self.like_input(lambda c: b.gate(b.global_mean(), b.dense(3, "relu"), b.dense(c))),
            b.concatenate(self.branch(self.channels()), self.branch(self.channels()), b.chain()),
            with_constant(pick("ADD", "SUB", "MUL"), shape_of, first=pick(True, False)),
            with_constant(pick("PRELU", "MAXIMUM", "MINIMUM"), shape_of),
            transposed([0, 2, 1, 3], b.conv(self.channels(), (1, 3), padding="same")),
            transposed([0, 3, 2, 1], pick(b.softmax(), b.dense(9))),
            reduced(pick("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), pick([2], [3], [2, 3])),
            any_recurrence(pick(3, 4, 8)),
        )

    def head(self):
        pool = self.pick(
            b.global_mean(), b.global_mean(), b.global_max(), b.flatten(), b.crop(-1), b.chain()
        )
        return [pool, *self.pick([], [b.dense(5)], [b.dense(self.channels()), b.softmax()])]


def random_model(seed):
    random = np.random.default_rng(seed)
    while True:
        recipes, draft = Recipes(random, wide=random.random() < 0.25), WildDraft(seed)
        width = recipes.pick(3, 5, 8) if recipes.wide else 1
        shape = 1, int(random.integers(8, 50)), width, recipes.pick(1, 2, 3, 4, 6)
        layers = [recipes.layer() for _ in range(random.integers(1, 6))] + recipes.head()
        try:
            output = b.chain(*layers)(draft, draft.tensor(shape, draft.fresh()))
        except (Refused, ValueError):  # the window was too short for these layers
            continue
        if any(min(tensor.shape, default=1) < 1 for tensor in draft.tensors):
            continue
        try:
            return load(flatfile.write(draft.graph(output)), time_axis=1, name=f"random_{seed}")
        except Refused as why:
            if "does not depend on its input" not in str(why):  # a readout of padding alone
                raise
