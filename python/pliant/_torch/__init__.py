"""PyTorch programs. Each is written out in the Torch dialect, which the compiler reads."""
