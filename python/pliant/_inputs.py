"""Turn what a caller passes into NumPy arrays.

An array keeps its dtype, so that the runtime can report a wrong one. Python's own numbers have no
width, and take the input's dtype if that loses neither their kind nor an integer's value.
"""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pliant import _runtime
from pliant._device import CUDA, MANAGED, ROCM, DeviceArray, Stream
from pliant._dtypes import name_of
from pliant._errors import RunError
from pliant._port import Port

_Tensor: TypeAlias = NDArray[Any] | _runtime.DeviceTensor

# Each kind of number fits those that come after it.
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_KIND_NAMES = ["bools", "integers", "floats", "complex numbers"]

# How DLPack names the default stream, by type of device.
_DEFAULT_STREAMS = {CUDA: 1, ROCM: 0, MANAGED: 1}


def convert(
    ports: Sequence[Port], index: int, value: object, stream: Stream | None = None
) -> _Tensor | list[_Tensor]:
    """Give input `index` as an array, or as a list of arrays if it is a sequence.

    One that is on a GPU will be ready on `stream`, or else on the default stream.
    """
    port = ports[index]
    try:
        if not port.is_sequence:
            return _to_array(value, port.dtype, stream)
        if not isinstance(value, list | tuple):
            raise TypeError(f"it must be a list of tensors, not {type(value).__name__}")
        return [_to_array(item, port.dtype, stream) for item in value]
    except (TypeError, ValueError, OverflowError, BufferError, RuntimeError) as error:
        raise RunError(f"input {port.name or index!r}: {error}") from error


def _to_array(value: Any, dtype: np.dtype[Any], stream: Stream | None) -> _Tensor:
    if not isinstance(value, np.ndarray | np.generic):
        if isinstance(value, int | float | complex | list | tuple | range):
            return _from_numbers(value, dtype)
        if isinstance(value, DeviceArray):
            return value._tensor
        # Whoever has such a tensor has imported its package.
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            return _runtime.from_dlpack(_capsule_of(value, torch, stream))
        if hasattr(value, "__dlpack__"):
            return _runtime.from_dlpack(_exported(value, stream))
    array = np.asarray(value)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if not name_of(array.dtype):
        found = f"dtype {array.dtype}" if hasattr(value, "dtype") else type(value).__name__
        raise TypeError(f"it must be a tensor of {name_of(dtype)}, not {found}")
    return array


def _exported(value: Any, stream: Stream | None) -> Any:
    """A DLPack capsule. On a GPU, its owner makes our stream wait for what is being written."""
    kind, index = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (0, 0)
    options = {}
    if kind in _DEFAULT_STREAMS:
        options["stream"] = (stream and stream.handle_for((kind, index))) or _DEFAULT_STREAMS[kind]
    try:
        # Only a capsule that has a version can be read-only.
        return value.__dlpack__(**options, max_version=(1, 0))
    except TypeError:
        # This is how the protocol tells an owner that knows no versions.
        return value.__dlpack__(**options)


def _redefines_operators(tensor: Any, torch: Any) -> bool:
    kind, plain = type(tensor), torch.Tensor
    if kind.__torch_dispatch__ is not plain.__torch_dispatch__:
        return True
    # A parameter turns this hook off, and `torch.compile` does once it has traced through it.
    hook = getattr(kind.__torch_function__, "__func__", None)
    is_own = hook not in (None, plain.__torch_function__.__func__)
    return is_own and bool(torch._C._is_torch_function_enabled())


def _capsule_of(tensor: Any, torch: Any, stream: Stream | None) -> Any:
    """DLPack shows only memory, which does not always hold a PyTorch tensor's elements."""
    if type(tensor) is not torch.Tensor and _redefines_operators(tensor, torch):
        raise TypeError(
            f"it is a {type(tensor).__name__}, which defines its own operators; pass a plain tensor"
        )
    if tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor():
        tensor = tensor.clone()
    if not (tensor.is_cpu or tensor.is_cuda) or tensor.layout != torch.strided:
        return _exported(tensor.detach(), stream)
    if tensor.is_cuda:
        # Kernels on PyTorch's own stream follow all that is queued there.
        index, ours = tensor.get_device(), stream.handle if stream else 0
        if torch._C._cuda_getCurrentRawStream(index) != ours:
            # It exports only from its current device.
            with torch.cuda.device(index):
                return _exported(tensor.detach(), stream)
    if not tensor.data_ptr() and tensor.numel():
        raise TypeError("it has no memory of its own; pass a plain tensor")
    # This is several times as quick as `__dlpack__`, and each weight of a model comes by here.
    return torch._C._to_dlpack(tensor)


def _from_numbers(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    name = name_of(dtype)
    wanted = _KINDS["f" if name == "bf16" else name[0]]
    # As objects, integers stay exact whatever their size.
    numbers = np.array(value, dtype=object)
    for kind in set(map(type, numbers.flat)):
        found = _KINDS.get(np.dtype(kind).kind)
        if found is None:
            raise TypeError("it must be numbers, in lists of equal length")
        if found > wanted:
            raise TypeError(f"it holds {_KIND_NAMES[found]}, but must have dtype {name}")
    if name[0] in "iu" and numbers.size:
        bits = int(name[1:])
        lowest = -(1 << bits - 1) if name[0] == "i" else 0
        for number in (numbers.min(), numbers.max()):
            if not lowest <= number < lowest + (1 << bits):
                raise ValueError(f"{number} does not fit {name}")
    return np.array(value, dtype=dtype)
