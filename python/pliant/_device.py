"""GPUs, their streams, and results that stay on them."""

import re
import sys
from typing import Any, NamedTuple

import numpy as np

from pliant import _runtime
from pliant._dtypes import name_of
from pliant._errors import RunError

# DLPack's types of device.
CUDA, ROCM, MANAGED = 2, 10, 13


def index_of(device: object) -> int:
    """The number of a GPU, from itself, from "cuda:1" or from a `torch.device`."""
    named = re.fullmatch(r"(?:(?:cuda|hip|rocm):)?([0-9]{1,9})|cuda|hip|rocm", str(device))
    if not named:
        raise ValueError(f"device must be the number of a GPU, or like 'cuda:1', not {device!r}")
    return int(named[1] or 0)


class Stream(NamedTuple):
    """Where a call puts its work."""

    gpu: tuple[int, int]
    """As `__dlpack_device__` gives it."""
    handle: int
    """0 is the default stream."""

    @staticmethod
    def on(gpu: tuple[int, int], given: object) -> "Stream":
        """If none is `given`, a call follows PyTorch's work, as one of its operators would."""
        if given is not None:
            return Stream(gpu, _handle_of(given))
        # Whoever has work there has imported its package.
        torch = sys.modules.get("torch")
        if (
            torch
            and torch.cuda.is_initialized()
            and gpu[0] == (ROCM if torch.version.hip else CUDA)
        ):
            is_there = gpu[1] < torch.cuda.device_count()
            return Stream(gpu, torch._C._cuda_getCurrentRawStream(gpu[1]) if is_there else 0)
        return Stream(gpu, 0)

    def handle_for(self, device: tuple[int, int]) -> int:
        """What the owner of a tensor there is to make wait. It can use no other GPU's stream."""
        is_ours = device == self.gpu or (device[0], self.gpu[0]) == (MANAGED, CUDA)
        return self.handle if is_ours else 0


def _handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        # Older streams of PyTorch's, and of CuPy's.
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if isinstance(handle, bool) or not isinstance(handle, int) or not 0 <= handle < 2**64:
        raise RunError(f"stream must be a GPU's stream or its handle, not {stream!r}")
    # Both vendors have 1 as another name for the default stream.
    return 0 if handle == 1 else handle


class DeviceArray:
    """A tensor on a GPU. Pass it to another module, or to `torch.from_dlpack` and the like."""

    def __init__(self, tensor: _runtime.DeviceTensor, dtype: np.dtype[Any]) -> None:
        self._tensor = tensor
        self.dtype = dtype
        self.shape = tensor.shape()

    def __dlpack__(self, *, stream: Any = None, **options: Any) -> Any:
        """The call that made it has waited for the GPU, so it is ready on any stream."""
        # The taker may let go of it while its own work is still queued.
        if stream != -1:
            self._tensor.note_stream(stream or 0)
        return self._tensor.exported().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._tensor.exported().__dlpack_device__()

    def squeeze(self, axis: tuple[int, ...]) -> "DeviceArray":
        """The same memory without these axes, each of which has size 1."""
        shape = np.broadcast_to(False, self.shape).squeeze(axis).shape
        return DeviceArray(self._tensor.reshaped(shape), self.dtype)

    def __repr__(self) -> str:
        return f"<pliant.DeviceArray {name_of(self.dtype)}{list(self.shape)}>"
