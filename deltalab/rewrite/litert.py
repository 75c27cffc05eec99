"""Runs and quantises a float graph with LiteRT, which holds TensorFlow's own quantiser."""

from dataclasses import replace

import numpy as np
from ai_edge_litert import _pywrap_tensorflow_lite_calibration_wrapper as calibration
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from deltalab.errors import Refused
from deltalab.formats import flatfile


def _refusal(error: Exception) -> Refused:
    why = " ".join(str(error).split())[:200]
    return Refused(f"LiteRT cannot quantise the model ({why}): change that layer.")


def run_float(content: bytes, inputs: np.ndarray) -> np.ndarray:
    return run_outputs(content, inputs)[0]


def run_outputs(content: bytes, inputs: np.ndarray) -> list[np.ndarray]:
    """Each of the model's outputs, for every one of `inputs`."""
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        runtime = Interpreter(model_content=content, experimental_op_resolver_type=plain)
        runtime.allocate_tensors()
        (source,), targets = runtime.get_input_details(), runtime.get_output_details()
        outputs = []
        for each in inputs:
            runtime.reset_all_variables()
            runtime.set_tensor(source["index"], each)
            runtime.invoke()
            outputs.append([runtime.get_tensor(target["index"]) for target in targets])
    except (RuntimeError, ValueError) as error:
        raise _refusal(error) from None
    return [np.stack(each) for each in zip(*outputs, strict=True)]


def quantise(content: bytes, *inputs: np.ndarray) -> bytes:
    """The int8 file, with each tensor's range taken from the examples of each of its inputs."""
    int8, int32 = np.dtype(np.int8).num, np.dtype(np.int32).num
    try:
        # This keeps a name, as the wrapper only borrows the bytes.
        content = calibration.AddIntermediateTensors(content)
        quantiser = calibration.CalibrationWrapper(content, [], [])
        for each in zip(*inputs, strict=True):
            quantiser.Prepare()  # also clears an LSTM's state
            quantiser.FeedTensor(list(each))
        # What has no int8 form may stay in float: loading the result takes it or names it.
        result = quantiser.QuantizeModel(int8, int8, True, int8, int32, False, False)
    except (RuntimeError, ValueError) as error:
        raise _refusal(error) from None
    # A tensor that was always 0, such as a first state, comes back with a scale that is all but 0.
    graph, one = flatfile.read(result), np.ones(1, np.float32)
    silent = {t for t in graph.tensors if t.data is None and (t.scales < 1e-30).any()}
    tensors = [replace(t, scales=one) if t in silent else t for t in graph.tensors]
    return flatfile.write(replace(graph, tensors=tensors)) if silent else result
