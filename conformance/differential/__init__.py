"""Random programs, on which the default build, the reference and eager PyTorch must agree."""
