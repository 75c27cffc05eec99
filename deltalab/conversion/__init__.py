"""A float or ONNX model becomes an int8 .tflite file."""
