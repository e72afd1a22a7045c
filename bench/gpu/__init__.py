"""Pliant beside PyTorch on an NVIDIA GPU."""
