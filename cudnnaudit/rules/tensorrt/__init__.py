"""Rules on TensorRT engines."""
