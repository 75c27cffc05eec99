"""Equivalent models that stream in less RAM or less time."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deltalab.kernels.filter import rows_of
from deltalab.model.fixedpoint import Scale
from deltalab.model.geometry import geometry_of, is_fold
from deltalab.model.graph import Layer, Model, Read
from deltalab.model.ops import Across, Binary, Chain, Conv, Lookup, Pool, Weighted
from deltalab.model.reachable import ancestors

TWIN = "_twin"
LEAST_BLOCKED_TAPS = 16  # a shorter global max gains less from blocks than their layer costs
GROUP = 8  # channels stay in whole groups, which the kernels are fastest on


def sliding_folds(model: Model) -> list[int]:
    """The folds whose taps include shared columns."""
    return [
        index
        for index, layer in enumerate(model.layers)
        if is_fold(layer, model) and len(geometry_of(model)[layer.reads[0].source].shared) > 1
    ]


def _reading_from(layer: Layer, places: dict[int, int]) -> Layer:
    reads = (replace(read, source=places.get(read.source, read.source)) for read in layer.reads)
    return replace(layer, reads=tuple(reads))


def _insert_before(model: Model, index: int, added: list[Layer], *reads: Read) -> Model:
    """The layer at `index` then has `reads`."""
    places = {old: old + len(added) for old in range(index, len(model.layers))}
    later = (_reading_from(layer, places) for layer in model.layers[index + 1 :])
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
    copied = [index for index in ancestors(model.layers, read.source) if index > start]
    places = {index: place for place, index in enumerate(copied, fold)}
    twins = [_reading_from(model.layers[index], places) for index in copied]
    twins = [replace(twin, name=twin.name + TWIN) for twin in twins]
    return _insert_before(model, fold, twins, read, replace(read, source=places[read.source]))


def with_block_maxima(model: Model) -> Model:
    """Take each global max over the maxima of blocks, which are shared: 2 sqrt(n) taps, not n."""
    for index in reversed(sliding_folds(model)):
        layer = model.layers[index]
        read = layer.reads[0]
        source = model.layers[read.source]
        is_long = LEAST_BLOCKED_TAPS <= read.kernel == source.columns + read.pad
        if isinstance(layer.op, Pool) and layer.op.kind == "max" and is_long:
            size = 2 ** round(math.log2(read.kernel) / 2)
            count = math.ceil(read.kernel / size)
            op = replace(layer.op, across=Across())
            block = Read(read.source, kernel=size, stride=size, pad=read.pad)
            blocks = Layer(f"{layer.name}_blocks", op, (block,), count, source.features)
            model = _insert_before(model, index, [blocks], Read(index, kernel=count))
    return model


@functools.lru_cache(maxsize=16)
def simplified(model: Model, chains: bool = True) -> Model:
    """What every plan starts from."""
    return _fused(_pruned(model), chains)


def _fused(model: Model, chains: bool) -> Model:
    """Elementwise layers in fewer passes. Those that nothing reads any more are not computed."""
    layers = list(model.layers)
    for index, layer in enumerate(layers):
        op = layer.op
        if not isinstance(op, Binary) or not all(_is_plain(layer, r, layers) for r in layer.reads):
            continue
        source = layer.reads[0].source
        before = layers[source]
        if op.constant is None:
            (first, a), (second, b) = (_as_table(read, layers) for read in layer.reads)
            if first == second:  # such as x * sigmoid(x)
                values = op.apply([a[None, None, None], b[None, None, None]], np.arange(1))
                layers[index] = replace(
                    layer, op=Lookup(values.ravel().astype(np.int8)), reads=(first,)
                )
        elif (
            chains
            and isinstance(before.op, Binary)
            and len(before.reads) == 1
            and _only_read(model.layers, source)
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
    for index, layer in enumerate(layers):
        op = layer.op
        if not isinstance(op, Conv) or op.groups > 1 or op.wide:
            continue
        kept = _kept_channels(op)
        path = [] if kept.all() else _way_to_next_conv(layers, index, op)
        for step in path:
            layers[step] = _narrowed(layers[step], kept, is_last=step == path[-1])
    for index in range(len(layers) - 1, 0, -1):
        _drop_last_pixels(layers, index)
    return replace(model, layers=tuple(layers))


def _only_read(layers: Sequence[Layer], index: int) -> tuple[int, Read] | None:
    """The layer that reads this one, and how, if there is just one such read."""
    reads = [(n, read) for n, x in enumerate(layers) for read in x.reads if read.source == index]
    return reads[0] if len(reads) == 1 else None


def _drop_last_pixels(layers: list[Layer], index: int) -> None:
    """Such as the last of an odd number before a pool of two."""
    if not (only := _only_read(layers, index)):
        return
    layer = layers[index]
    reader = layers[only[0]]
    if isinstance(layer.op, Weighted | Pool) and isinstance(reader.op, Weighted | Pool):
        width = layer.op.across.out_width
        used = reader.op.across.last_pixel + 1
        if 1 < used < width == reader.op.across.width:
            layers[index] = _with_across(
                replace(layer, features=layer.features // width * used), out_width=used
            )
            layers[only[0]] = _with_across(reader, width=used)


def _with_across(layer: Any, **changes: int) -> Layer:
    return replace(layer, op=replace(layer.op, across=replace(layer.op.across, **changes)))


def _kept_channels(op: Conv) -> np.ndarray:
    kept = rows_of(op).weights.any(axis=1) | (op.output(op.bias) != op.output.zero_point)
    fillers = -kept.sum() % GROUP if kept.any() else GROUP
    kept[np.flatnonzero(~kept)[:fillers]] = True
    return kept


def _way_to_next_conv(layers: list[Layer], index: int, op: Conv) -> list[int]:
    """From `index` through pools to a Conv that a dead channel adds nothing to, or else empty."""
    path = [index]
    zero = op.output.zero_point
    while only := _only_read(layers, path[-1]):
        index, read = only
        reader = layers[index].op
        features = layers[read.source].features
        if not isinstance(reader, Conv | Pool) or read.fill not in (None, zero):
            break
        if features // reader.across.width % len(op.weights):  # a reshape has mixed the channels
            break
        path.append(index)
        if isinstance(reader, Conv):
            return path if reader.groups == 1 and reader.input_zero == zero else []
        zeros = np.full((1, 1, read.kernel, features), zero, np.int16)
        zero = reader.apply([zeros], np.arange(1)).item(0)
    return []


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
