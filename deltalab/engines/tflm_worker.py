"""Runs tflite-micro in a process of its own, since it aborts on some files and logs on others.

A script, not a module: it reads a pickled job on standard input and writes the result to a file.
"""

import pickle
import sys

import numpy as np
from tflite_micro.python.tflite_micro import runtime


def main() -> None:
    """Gives the `tensors` or, without any, the file's outputs."""
    content, arena, windows, (tensors, outputs), carried = pickle.load(sys.stdin.buffer)
    kinds = runtime.InterpreterConfig
    kept = kinds.kPreserveAllTensors if tensors else kinds.kAllocationRecording
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=arena, intrepreter_config=kept)
    details = interpreter.get_input_details(0)
    rows = []
    for window in windows:
        if not carried:
            interpreter.reset()
        interpreter.set_input(np.ascontiguousarray(window).reshape(details["shape"]), 0)
        interpreter.invoke()
        values = [interpreter.GetTensor(index, 0)["tensor_data"] for index in tensors]
        values = values or [interpreter.get_output(index) for index in range(outputs)]
        rows.append([tensor.flatten() for tensor in values])
    with open(sys.argv[1], "wb") as result:
        pickle.dump([np.stack(column) for column in zip(*rows, strict=True)], result)


if __name__ == "__main__":
    main()
