"""Where the runtimes disagree on a file, and its uint8 ends."""

from dataclasses import replace

import numpy as np

from deltalab.formats.flatfile import Graph, Operator, Tensor
from deltalab.model.fixedpoint import Scale

_DILATION = (
    "This export does dilation with SPACE_TO_BATCH_ND and an open batch size, which "
    "tflite-micro gets wrong. deltalab computes what the graph means. For tflite-micro itself, "
    "export with a batch size of 1."
)
_MULTIPLIER = (
    "has a depth_multiplier that does not match its weights. LiteRT goes by the weights, and so "
    "does deltalab; tflite-micro goes by the multiplier, and gets the layer wrong."
)
_RESCALES = (
    "has an output scale or zero point other than its input's. LiteRT rescales; tflite-micro "
    "only clamps the bytes, and so does deltalab."
)
_MULTIPLIES = (
    "has one weight scale, which tflite-micro of August 2026 multiplies in float32. Parity is "
    "with October's, and older ones can differ by a step, rarely."
)
_ALWAYS = {
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "keeps its state between calls in tflite-micro's reference "
    "kernel. Parity is against a reset before each window.",
    "TRANSPOSE_CONV": "is computed wrongly by some releases of CMSIS-NN (its issue 230). Parity is "
    "against the reference kernel.",
}


def with_signed_ends(graph: Graph) -> Graph:
    """A uint8 tensor holds the same real values as an int8 one whose bytes are 128 less."""

    def signed(tensor: Tensor) -> Tensor:
        return replace(tensor, type="int8", zero_points=tensor.zero_points - 128, data=None)

    return replace(graph, tensors=[signed(t) if t.type == "uint8" else t for t in graph.tensors])


def disagreements(graph: Graph, misshapen: list[str]) -> tuple[list[str], str | None]:
    """Notes for the user, and why tflite-micro cannot judge the file, if it cannot."""
    notes = [_DILATION] if "SPACE_TO_BATCH_ND" in misshapen else []
    obstacle = f"the stored shape of {misshapen[0]} is wrong" if misshapen else None
    first: dict[str, str] = {}
    for number, op in enumerate(graph.operators):
        if quirk := _quirk(graph, op):
            first.setdefault(quirk, f"Operator {number} ({op.kind}) {quirk}")
    if _MULTIPLIER in first:
        obstacle = "a depthwise layer's depth_multiplier is wrong"
    return [*notes, *first.values()], obstacle


def _quirk(graph: Graph, op: Operator) -> str | None:
    if op.kind not in ("DEPTHWISE_CONV_2D", "RELU6", "FULLY_CONNECTED"):
        return _ALWAYS.get(op.kind)
    source, *constants = (graph.tensors[x] for x in op.inputs)
    target = graph.tensors[op.outputs[0]]
    if op.kind == "FULLY_CONNECTED":
        if len(constants[0].scales) > 1:
            return None
        scales = source.scale, constants[0].scale
        products = [float(scales[0]) * float(scales[1]), float(scales[0] * scales[1])]
        factors = Scale.of(np.divide(products, float(target.scale)))
        return _MULTIPLIES if len({*factors.multiplier}) > 1 else None
    if op.kind == "RELU6":
        alike = source.type != "int8" or source.quantisation == target.quantisation
        return None if alike else _RESCALES
    channels = tuple(op.options.get("DepthMultiplier", 0) * n for n in source.shape[-1:])
    return None if channels == constants[0].shape[-1:] else _MULTIPLIER
