"""Bytes to values and back: model files, and their wrappings."""
