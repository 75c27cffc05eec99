"""A .tflite graph becomes a model."""
