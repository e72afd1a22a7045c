"""What a program gains by changing its import of ONNX Runtime."""
