"""A normalisation in a form that int8 can hold.

The variances of loud and quiet windows span more than a byte. So the values are first divided by
their largest, roughly. The exact normalisation that follows takes out that step's error too.
"""

from dataclasses import replace

import numpy as np

from deltalab.formats.editor import Editor
from deltalab.formats.flatfile import Graph, Operator
from deltalab.rewrite import litert
from deltalab.rewrite.floatgraph import FUSED

QUIETEST = 1 / 64  # of the largest value: what stays below is a few levels, and raised no more
LEAST_VARIANCE = 0.01  # of values whose largest is 1


def steadied(graph: Graph, windows: np.ndarray) -> Graph:
    """Normalisations are known by what they compute on `windows`, however they are written."""
    out, products = Editor(graph), {op.outputs[0]: op for op in graph.operators if _axes(graph, op)}
    # Keras multiplies the values as they are, and takes their mean off in the sum that follows.
    sums = [op for op in graph.operators if op.kind == "ADD" and {*op.inputs} & {*products}]
    watched = [at for op in [*products.values(), *sums] for at in op.inputs + op.outputs]
    values = litert.values_of(graph, watched, windows) if products else {}
    for op in graph.operators:
        y = op.outputs[0]
        own = next(
            (products[at] for at in (op.inputs if op in sums else [y]) if at in products), None
        )
        if (
            own
            and not op.options.get(FUSED)
            and (new := _normalised(out, own, _axes(graph, own), values, y))
        ):
            del products[own.outputs[0]]
            op = Operator("RESHAPE", (new, out.integers(out.shape(y))), (y,), name=op.name)
        out.operators.append(op)
    unchanged = len(out.operators) == len(graph.operators)
    return graph if unchanged else replace(graph, tensors=out.tensors, operators=out.operators)


def _axes(graph: Graph, op: Operator) -> tuple[int, ...]:
    """Those along which a product of two signals spreads one of them."""
    if op.kind != "MUL" or any(graph.tensors[at].data is not None for at in op.inputs):
        return ()
    small, large = sorted((graph.tensors[at].shape for at in op.inputs), key=np.prod)
    if len(small) != len(large) or large != graph.tensors[op.outputs[0]].shape:
        return ()
    return tuple(axis for axis, size in enumerate(large) if small[axis] < size)


def _normalised(
    out: Editor, product: Operator, axes: tuple[int, ...], values: dict[int, np.ndarray], y: int
) -> int | None:
    """A tensor to stand for `y`, if that is a factor times the product's normalised operand."""
    factor, x = sorted(product.inputs, key=lambda at: values[at].size)
    over, seen = tuple(1 + axis for axis in axes), values[x].astype(float)
    for centred in (True, False):
        deviations = seen - seen.mean(over, keepdims=True) if centred else seen
        spreads = np.sqrt((deviations**2).mean(over, keepdims=True))
        gains = np.median(values[factor] * spreads, axis=0)
        rest = values[y] - gains * deviations / np.maximum(spreads, 1e-30)
        shifts = np.median(rest.mean(over, keepdims=True), axis=0)
        if np.quantile(np.abs(rest - shifts), 0.75) < 0.01 * values[y].std():
            break
    else:
        return None

    def reduced(kind: str, x: int) -> int:
        inputs = [x, out.integers(axes)]
        return out.apply(kind, inputs, gains.shape, table="ReducerOptions", KeepDims=True)

    def binary(kind: str, a: int, b: int) -> int:
        shape = np.broadcast_shapes(out.shape(a), out.shape(b))
        return out.apply(kind, [a, b], shape, table=f"{kind.title()}Options")

    def at_least(x: int, least: float) -> int:
        return out.apply("MAXIMUM", [x, out.constant([least])])

    if np.abs(seen - deviations).max() > 0.01 * seen.std():
        x = binary("SUB", x, reduced("MEAN", x))
    floor = QUIETEST * np.abs(deviations).max()
    largest = at_least(reduced("REDUCE_MAX", out.apply("ABS", [x])), floor)
    x = binary("MUL", x, binary("DIV", out.constant([1]), largest))
    x = binary("SUB", x, reduced("MEAN", x)) if centred else x
    inverse = out.apply("RSQRT", [at_least(reduced("MEAN", binary("MUL", x, x)), LEAST_VARIANCE)])
    if np.ptp(gains) < 0.01 * np.abs(gains).max():
        x = binary("MUL", x, binary("MUL", inverse, out.constant([gains.mean()])))
    else:
        x = binary("MUL", binary("MUL", x, inverse), out.constant(gains))
    is_shifted = np.abs(shifts).max() > 0.003 * values[y].std()
    return binary("ADD", x, out.constant(shifts)) if is_shifted else x
