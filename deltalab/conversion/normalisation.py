"""A normalisation in a form that int8 can hold.

The variances of loud and quiet windows span more than a byte. So the values are first divided by
their largest, roughly. The exact normalisation that follows takes out that step's error too.
"""

from typing import NamedTuple

import numpy as np

from deltalab.conversion import litert
from deltalab.conversion.floatgraph import compact
from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph

QUIETEST = 1 / 64  # of the largest value: what stays below is a few levels, and raised no more
LEAST_VARIANCE = 0.01  # of values whose largest is 1
SLIGHT = 0.01  # of a tensor's spread: less than a step, and so no difference
MOST_VALUES = 0.75  # that must fit: in a silent window, the epsilon's estimate does not


class _Product(NamedTuple):
    """A signal times one that is spread along some of its axes."""

    x: int
    factor: int
    axes: tuple[int, ...]


def steadied(graph: Graph, windows: np.ndarray) -> Graph | None:
    """Normalisations are known by what they compute on `windows`, however they are written."""
    if not (products := _products(graph)):
        return None
    out = Editor(graph)
    # Keras multiplies the values as they are, and takes their mean off in the sum that follows.
    sums = [op for op in graph.operators if op.kind == "ADD" and {*op.inputs} & {*products}]
    operands = [x for product in products.values() for x in product[:2]]
    watched = [*operands, *products, *(op.outputs[0] for op in sums)]
    values = litert.values_of(graph, watched, windows)
    for op in graph.operators:
        y = op.outputs[0]
        product = next((x for x in (op.inputs if op in sums else [y]) if x in products), None)
        if product and (new := _normalised(out, products[product], values, y)):
            del products[product]
            op = out.standing_in(op, new)
        out.operators.append(op)
    return out.edited() if len(out.operators) > len(graph.operators) else None


def _products(graph: Graph) -> dict[int, _Product]:
    """By the tensor that each gives."""
    products = {}
    shapes = [tensor.shape for tensor in graph.tensors]
    for op in (op for op in graph.operators if op.kind == "MUL"):
        (y,) = op.outputs
        signals = [x for x in op.inputs if graph.tensors[x].data is None]
        factor, *x = sorted(signals, key=lambda x: np.prod(shapes[x]))
        if not x:  # Keras spreads the factor beforehand, by its gain for each channel
            shapes[y] = shapes[factor]
        elif len(shapes[factor]) == len(shapes[y]) and shapes[x[0]] == shapes[y] != shapes[factor]:
            axes = np.flatnonzero(np.less(shapes[factor], shapes[y]))
            products[y] = _Product(x[0], factor, tuple(axes.tolist()))
    return products


def _epsilon(variances: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """That of factors = gain / sqrt(variances + epsilon), by the quietest and loudest window."""
    quiet, loud = np.quantile(variances, [0, 1], axis=0)
    least, most = np.quantile(factors**2, [0, 1], axis=0)
    return ((loud * least - quiet * most) / np.maximum(most - least, 1e-300)).clip(0, loud)


def _normalised(
    out: Editor, product: _Product, values: dict[int, np.ndarray], y: int
) -> int | None:
    """A tensor to stand for `y`, if that is the product's operand, normalised and rescaled."""
    x, factor, axes = product
    seen, factors, result = (values[tensor].astype(float) for tensor in (x, factor, y))
    over = tuple(1 + axis for axis in axes)
    for centred in (True, False):
        deviations = seen - seen.mean(over, keepdims=True) if centred else seen
        variances = (deviations**2).mean(over, keepdims=True)
        epsilon = np.median(_epsilon(variances, factors), axes, keepdims=True)
        spreads = np.sqrt(variances + epsilon).clip(1e-30)
        gains = compact(np.median(factors * spreads, axis=0), SLIGHT)
        rest = result - gains * deviations / spreads
        shifts = np.median(rest, axis=0)
        if np.quantile(np.abs(rest - shifts), MOST_VALUES) < SLIGHT * result.std():
            break
    else:
        return None

    def by(kind: str, x: int, constant: np.ndarray | float) -> int:
        return out.combine(kind, x, out.constant(np.atleast_1d(constant)))

    if np.abs(seen - deviations).max() > SLIGHT * seen.std():
        x = out.combine("SUB", x, out.reduce("MEAN", x, axes))
    floor = max(QUIETEST * np.abs(deviations).max(), 2 * np.sqrt(epsilon.max()))
    largest = by("MAXIMUM", out.reduce("REDUCE_MAX", out.apply("ABS", [x]), axes), floor)
    rough = out.combine("DIV", out.constant([1]), largest)
    x = out.combine("MUL", x, rough)
    x = out.combine("SUB", x, out.reduce("MEAN", x, axes)) if centred else x
    variance = out.reduce("MEAN", out.combine("MUL", x, x), axes)
    if epsilon.max() > floor**2 * LEAST_VARIANCE / 2:
        scaled = by("MUL", out.apply("SQUARE", [rough]), compact(epsilon, 10 * SLIGHT))
        variance = out.combine("ADD", variance, scaled)
    inverse = out.apply("RSQRT", [by("MAXIMUM", variance, LEAST_VARIANCE)])
    if gains.size == 1:
        x = out.combine("MUL", x, by("MUL", inverse, gains))
    else:
        x = by("MUL", out.combine("MUL", x, inverse), gains)
    is_shifted = np.abs(shifts).max() > SLIGHT * result.std()
    return by("ADD", x, compact(shifts, SLIGHT)) if is_shifted else x
