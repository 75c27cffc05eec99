"""Leaves out channels that are always zero, as after weight decay, and pixels never read."""

from dataclasses import replace

import numpy as np

from deltalab.kernels.filter import rows_of
from deltalab.model.fixedpoint import Scale
from deltalab.model.graph import Layer, Model, Read
from deltalab.model.ops import Conv, Pool, Weighted

GROUP = 8  # channels stay in whole groups, which the kernels are fastest on


def pruned(model: Model) -> Model:
    """The same function, without the dead channels that lead from one Conv to another."""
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
        output = replace(op.output, scale=Scale(multiplier[kept], shift[kept], scale.round_once))
        op = replace(op, weights=op.weights[kept], bias=op.bias[kept], output=output)
    return replace(layer, op=op, features=layer.features // len(kept) * int(kept.sum()))
