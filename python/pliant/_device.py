"""Results that stay on a GPU."""

from typing import Any

import numpy as np

from pliant import _runtime
from pliant._dtypes import NAMES


class DeviceArray:
    """A tensor on a GPU. Pass it to another module, or to `torch.from_dlpack` and the like."""

    def __init__(self, tensor: _runtime.DeviceTensor, dtype: np.dtype[Any]) -> None:
        self._tensor = tensor
        self.dtype = dtype
        self.shape = tensor.shape()

    def __dlpack__(self, *, stream: Any = None, **options: Any) -> Any:
        """The call that made it has waited for the GPU, so it is ready on any stream."""
        return self._tensor.exported().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._tensor.exported().__dlpack_device__()

    def squeeze(self, axis: tuple[int, ...]) -> "DeviceArray":
        """The same memory without these axes, each of which has size 1."""
        shape = np.broadcast_to(False, self.shape).squeeze(axis).shape
        return DeviceArray(self._tensor.reshaped(shape), self.dtype)

    def __repr__(self) -> str:
        return f"<pliant.DeviceArray {NAMES[self.dtype]}{list(self.shape)}>"
