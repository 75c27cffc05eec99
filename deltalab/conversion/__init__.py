"""Float and ONNX models become int8 .tflite files."""

import os

# Otherwise onnxruntime reports to its makers. It looks at this once, when it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
