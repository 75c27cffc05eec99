"""Equivalent models that stream in less RAM or less time."""

import functools
import math
from collections import Counter
from dataclasses import replace

import numpy as np

from deltalab.model.geometry import geometry_of, is_fold
from deltalab.model.graph import Layer, Model, Read
from deltalab.model.ops import Across, Binary, Chain, Pool, Table
from deltalab.plan.prune import pruned

TWIN = "_twin"


def ancestors(model: Model, index: int) -> set[int]:
    """The layer and all that it depends on."""
    found = {index}
    for at in range(index, 0, -1):
        if at in found:
            found.update(read.source for read in model.layers[at].reads)
    return found


def sliding_folds(model: Model) -> list[int]:
    """The folds whose taps include shared columns."""
    geometry = geometry_of(model)
    return [
        index
        for index, layer in enumerate(model.layers)
        if is_fold(layer, model) and len(geometry[layer.reads[0].source].shared) > 1
    ]


def _insert_before(model: Model, index: int, added: list[Layer], reads: tuple[Read, ...]) -> Model:
    def moved(read: Read) -> Read:
        return replace(read, source=read.source + len(added)) if read.source >= index else read

    later = [replace(x, reads=tuple(map(moved, x.reads))) for x in model.layers[index + 1 :]]
    changed = replace(model.layers[index], reads=reads)
    return replace(model, layers=(*model.layers[:index], *added, changed, *later))


@functools.lru_cache(maxsize=64)  # the same layers again find their kernels
def with_twin(model: Model, cut: str) -> Model:
    """Give the last sliding fold a second read, fed by copies of the layers after `cut`.

    The copies recompute the window's oldest columns, so only `cut` needs a window-long ring.
    """
    fold = sliding_folds(model)[-1]
    read = model.layers[fold].reads[0]
    start = [layer.name for layer in model.layers].index(cut)
    copied = sorted(at for at in ancestors(model, read.source) if at > start)
    place = {at: fold + offset for offset, at in enumerate(copied)}

    def redirected(read: Read) -> Read:
        return replace(read, source=place.get(read.source, read.source))

    twins = [
        replace(layer, name=layer.name + TWIN, reads=tuple(map(redirected, layer.reads)))
        for layer in (model.layers[at] for at in copied)
    ]
    return _insert_before(model, fold, twins, (read, redirected(read)))


def with_block_maxima(model: Model) -> Model:
    """Take each global max over the maxima of blocks, which are shared: 2 sqrt(n) taps, not n."""
    for index in reversed(sliding_folds(model)):
        layer = model.layers[index]
        read, op = layer.reads[0], layer.op
        to_the_end = read.kernel - read.pad == model.layers[read.source].columns
        if isinstance(op, Pool) and op.kind == "max" and read.kernel >= 16 and to_the_end:
            size = 2 ** round(math.log2(read.kernel) / 2)
            count = -(-read.kernel // size)
            each = Read(read.source, kernel=size, stride=size, pad=read.pad)
            features = model.layers[read.source].features
            blocks = Layer(
                f"{layer.name}_blocks", replace(op, across=Across()), (each,), count, features
            )
            model = _insert_before(model, index, [blocks], (Read(index, kernel=count),))
    return model


@functools.lru_cache(maxsize=16)
def simplified(model: Model) -> Model:
    """What every plan starts from."""
    return _fused(pruned(model))


def _fused(model: Model) -> Model:
    """Elementwise layers in fewer passes. Those that nothing reads any more are not computed."""
    layers = list(model.layers)
    readers = Counter(read.source for layer in layers for read in layer.reads)
    for index, layer in enumerate(layers):
        op = layer.op
        if not isinstance(op, Binary) or not all(_is_plain(layer, r, layers) for r in layer.reads):
            continue
        before = layers[layer.reads[0].source]
        if op.constant is None:
            (first, a), (second, b) = (_as_table(read, layers) for read in layer.reads)
            if first == second:  # such as x * sigmoid(x)
                values = op.apply([a[None, None, None], b[None, None, None]], np.arange(1))
                layers[index] = replace(
                    layer, op=Table(values.ravel().astype(np.int8)), reads=(first,)
                )
        elif (
            isinstance(before.op, Binary)
            and len(before.reads) == readers[layer.reads[0].source] == 1
        ):
            layers[index] = replace(layer, op=Chain(before.op, op), reads=before.reads)
    return replace(model, layers=tuple(layers))


def _is_plain(layer: Layer, read: Read, layers: list[Layer]) -> bool:
    """Whether each column reads the source's column of the same number."""
    return (read.stride, read.pad, layers[read.source].columns) == (1, 0, layer.columns)


def _as_table(read: Read, layers: list[Layer]) -> tuple[Read, np.ndarray]:
    """The read that a plain one is a function of, byte by byte, and that function's values."""
    source = layers[read.source]
    if isinstance(source.op, Table) and _is_plain(source, source.reads[0], layers):
        return Read(source.reads[0].source), source.op.values
    return Read(read.source), np.arange(-128, 128)
