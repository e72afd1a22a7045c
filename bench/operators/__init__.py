"""Single operators, each against the best of ONNX Runtime, PyTorch and NumPy."""
