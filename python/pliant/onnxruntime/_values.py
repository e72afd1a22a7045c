"""OrtValue: a result, or a tensor whose memory a session reads or fills."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pliant import _runtime
from pliant.onnxruntime import _types


def require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(
            f"pliant.onnxruntime takes and returns tensors in the CPU's memory, not on "
            f"'{device_type}'; pliant.compile has tensors that stay on a GPU"
        )


def array_at(
    address: int, element_type: int | DTypeLike, shape: Sequence[int], owner: object = None
) -> NDArray[Any]:
    """A view of memory that is the caller's, or that lasts as long as `owner`."""
    dtype = _types.in_memory(element_type)
    if min(shape, default=0) < 0:
        raise RuntimeError(f"a tensor cannot have the shape {list(shape)}")
    if not (size := math.prod(map(int, shape)) * dtype.itemsize):
        return np.empty(shape, dtype)
    if not address:
        raise RuntimeError("the pointer to a tensor's data is null")
    memory: Any = (ctypes.c_char * size).from_address(address)
    memory.owner = owner
    return np.frombuffer(memory, dtype).reshape(shape)


class OrtValue:
    """It holds a NumPy array, a list for a sequence, or None. Make one with a class method."""

    def __init__(self, value: Any, type: str | None = None) -> None:
        self._value = value
        self._type = type or _types.tensor_type(value.dtype)

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """It shares the array's memory, if that is dense and in row-major order."""
        require_cpu(device_type)
        if not isinstance(numpy_obj, np.ndarray) or not _types.code_of(numpy_obj.dtype):
            raise RuntimeError("an OrtValue is made from a NumPy array of numbers")
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> Self:
        dtype = _types.in_memory(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise RuntimeError(f"{data.dtype} and {dtype} have different widths")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        require_cpu(device_type)
        return cls(np.zeros(shape, _types.in_memory(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """From a tensor of another package, or its capsule. They share their memory."""
        view = _runtime.from_dlpack(data.__dlpack__() if hasattr(data, "__dlpack__") else data)
        if not isinstance(view, np.ndarray) or not view.flags.c_contiguous:
            raise RuntimeError("the tensor must be contiguous, and in the CPU's memory")
        return cls(array_at(view.ctypes.data, view.dtype, view.shape, owner=view))

    def numpy(self) -> NDArray[Any]:
        if not isinstance(self._value, np.ndarray):
            raise RuntimeError(
                f"the OrtValue is no tensor, but {self._type if self.has_value() else 'empty'}"
            )
        return self._value

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        ours, given = self.numpy(), data.numpy() if isinstance(data, OrtValue) else data
        if not isinstance(given, np.ndarray):
            raise TypeError("data must be a NumPy array or an OrtValue")
        if given.size != ours.size or given.itemsize != ours.itemsize:
            raise RuntimeError(
                f"the OrtValue is {ours.dtype}{list(ours.shape)}, "
                f"and cannot hold {given.dtype}{list(given.shape)}"
            )
        # The bits are copied, which is how NumPy's integers stand for types that it lacks.
        ours[...] = given.reshape(ours.shape).view(ours.dtype)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        return self._type

    def element_type(self) -> int:
        return _types.code_of(self.numpy().dtype)

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return self.has_value() and self._type.startswith("seq(tensor")

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()
