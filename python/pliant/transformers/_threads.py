"""Keep PyTorch's threads off the cores while a net generates."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# Unlike `torch.set_num_threads`, this affects only the thread that calls it.
_set_threads = getattr(ctypes.CDLL(torch._C.__file__), "omp_set_num_threads", lambda count: None)


@contextmanager
def torch_on_this_thread() -> Iterator[None]:
    """PyTorch shares an op on the logits between threads, which then spin into the next step."""
    count = torch.get_num_threads()
    _set_threads(1)
    try:
        yield
    finally:
        _set_threads(count)
