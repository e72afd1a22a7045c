"""Quantized and optimized models, as their tools write them. The benchmark times the same files."""
