"""Equivalent models that stream in less RAM or less time."""

import functools
import math
from collections import Counter
from dataclasses import replace

import numpy as np

from deltalab.kernels.filter import rows_of
from deltalab.model.fixedpoint import Scale
from deltalab.model.geometry import geometry_of, is_fold
from deltalab.model.graph import Layer, Model, Read
from deltalab.model.ops import Across, Binary, Chain, Conv, Lookup, Pool, Weighted
from deltalab.model.reachable import ancestors

TWIN = "_twin"
GROUP = 8  # channels stay in whole groups, which the kernels are fastest on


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
    copied = sorted(at for at in ancestors(model.layers, read.source) if at > start)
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
    return _fused(_pruned(model))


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
                    layer, op=Lookup(values.ravel().astype(np.int8)), reads=(first,)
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
    if isinstance(source.op, Lookup) and _is_plain(source, source.reads[0], layers):
        return Read(source.reads[0].source), source.op.values
    return Read(read.source), np.arange(-128, 128)


def _pruned(model: Model) -> Model:
    """Without pixels never read, or channels between two Convs that are always zero."""
    layers = list(model.layers)
    for index in range(len(layers)):
        op = layers[index].op
        if not isinstance(op, Conv) or op.groups > 1 or op.wide:
            continue
        kept = _kept_channels(op)
        path = [] if kept.all() else _way_to_next_conv(layers, index, op)
        for at in path:
            layers[at] = _narrowed(layers[at], kept, is_last=at == path[-1])
    for index in range(len(layers) - 1, 0, -1):
        _drop_last_pixels(layers, index)
    return replace(model, layers=tuple(layers))


def _reads_of(layers: list[Layer], index: int) -> list[tuple[int, Read]]:
    return [(at, r) for at, layer in enumerate(layers) for r in layer.reads if r.source == index]


def _drop_last_pixels(layers: list[Layer], index: int) -> None:
    """Such as the last of an odd number before a pool of two."""
    layer, readers = layers[index], [at for at, _ in _reads_of(layers, index)]
    op, reader = layer.op, layers[readers[0]].op if len(readers) == 1 else None
    if isinstance(op, Weighted | Pool) and isinstance(reader, Weighted | Pool):
        width, used = op.across.out_width, reader.across.last_pixel + 1
        if 1 < used < width == reader.across.width:
            op = replace(op, across=replace(op.across, out_width=used))
            reader = replace(reader, across=replace(reader.across, width=used))
            layers[index] = replace(layer, op=op, features=layer.features // width * used)
            layers[readers[0]] = replace(layers[readers[0]], op=reader)


def _kept_channels(op: Conv) -> np.ndarray:
    kept = rows_of(op).weights.any(axis=1) | (op.output(op.bias) != op.output.zero_point)
    fillers = -kept.sum() % GROUP if kept.any() else GROUP
    kept[np.flatnonzero(~kept)[:fillers]] = True
    return kept


def _way_to_next_conv(layers: list[Layer], index: int, op: Conv) -> list[int]:
    """From `index` through pools to a Conv that a dead channel adds nothing to, or else empty."""
    path, zero = [index], op.output.zero_point
    while True:
        reads = _reads_of(layers, path[-1])
        if len(reads) != 1:
            return []
        at, read = reads[0]
        reader, features = layers[at].op, layers[read.source].features
        if not isinstance(reader, Conv | Pool) or read.fill not in (None, zero):
            return []
        if features // reader.across.width % len(op.weights):  # a reshape has mixed the channels
            return []
        path.append(at)
        if isinstance(reader, Conv):
            return path if reader.groups == 1 and reader.input_zero == zero else []
        zeros = np.full((1, 1, read.kernel, features), zero, np.int16)
        zero = int(reader.apply([zeros], np.arange(1)).flat[0])


def _narrowed(layer: Layer, kept: np.ndarray, is_last: bool) -> Layer:
    op = layer.op
    if isinstance(op, Conv) and is_last:
        return replace(layer, op=replace(op, weights=op.weights[..., np.resize(kept, op.inputs)]))
    if isinstance(op, Conv):
        scale = op.output.scale
        multiplier, shift, _ = np.broadcast_arrays(scale.multiplier, scale.shift, kept)
        output = replace(op.output, scale=Scale(multiplier[kept], shift[kept]))
        op = replace(op, weights=op.weights[kept], bias=op.bias[kept], output=output)
    return replace(layer, op=op, features=layer.features // len(kept) * int(kept.sum()))
