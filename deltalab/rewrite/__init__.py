"""One model becomes another, in a new .tflite file: converting and unpadding."""
