"""Runs a graph in LiteRT."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from deltalab.errors import Refused
from deltalab.formats import flatfile
from deltalab.formats.flatfile import Graph


def each_run(content: bytes, inputs: np.ndarray) -> Iterator[list[np.ndarray]]:
    """The file's outputs for each of `inputs`, whose shape settles any size that it left open."""
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        runtime = Interpreter(model_content=content, experimental_op_resolver_type=plain)
        (source,), targets = runtime.get_input_details(), runtime.get_output_details()
        runtime.resize_tensor_input(source["index"], inputs.shape[1:])
        runtime.allocate_tensors()
        for each in inputs:
            runtime.reset_all_variables()
            runtime.set_tensor(source["index"], each)
            runtime.invoke()
            yield [runtime.get_tensor(target["index"]) for target in targets]
    except (RuntimeError, ValueError) as error:
        why = " ".join(str(error).split())[:200]
        raise Refused(f"LiteRT cannot run the model ({why}): change that layer.") from None


def run_outputs(content: bytes, inputs: np.ndarray) -> list[np.ndarray]:
    """Each of the file's outputs, for every one of `inputs`."""
    return [np.stack(each) for each in zip(*each_run(content, inputs), strict=True)]


def showing(graph: Graph, tensors: Sequence[int]) -> bytes:
    return flatfile.write(replace(graph, outputs=tuple(tensors)))


def values_of(graph: Graph, tensors: Sequence[int], windows: np.ndarray) -> dict[int, np.ndarray]:
    inputs = windows.reshape(-1, *graph.tensors[graph.inputs[0]].shape)
    tensors = list(dict.fromkeys(tensors))
    return dict(zip(tensors, run_outputs(showing(graph, tensors), inputs), strict=True))
