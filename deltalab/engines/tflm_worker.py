"""Runs tflite-micro in a process of its own, since it aborts on some files and logs on others.

A script, not a module: it reads a pickled job on standard input and writes the result to a file.
"""

import pickle
import sys

import numpy as np
from tflite_micro.python.tflite_micro import runtime


def main() -> None:
    content, arena, windows, tensors, carried = pickle.load(sys.stdin.buffer)
    interpreter = runtime.Interpreter.from_bytes(
        content, arena_size=arena, intrepreter_config=runtime.InterpreterConfig.kPreserveAllTensors
    )
    details = interpreter.get_input_details(0)
    rows = []
    for window in windows:
        if not carried:
            interpreter.reset()
        interpreter.set_input(np.ascontiguousarray(window).reshape(details["shape"]), 0)
        interpreter.invoke()
        rows.append([interpreter.GetTensor(at, 0)["tensor_data"].flatten() for at in tensors])
    with open(sys.argv[1], "wb") as result:
        pickle.dump([np.stack(column) for column in zip(*rows, strict=True)], result)


if __name__ == "__main__":
    main()
