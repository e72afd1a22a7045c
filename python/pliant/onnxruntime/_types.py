"""ONNX's numbers and names for element types."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pliant._dtypes import dtype_named, name_of
from pliant._port import Port

_TYPES = {
    "f32": (1, "float"),
    "u8": (2, "uint8"),
    "i8": (3, "int8"),
    "u16": (4, "uint16"),
    "i16": (5, "int16"),
    "i32": (6, "int32"),
    "i64": (7, "int64"),
    "bool": (9, "bool"),
    "f16": (10, "float16"),
    "f64": (11, "double"),
    "u32": (12, "uint32"),
    "u64": (13, "uint64"),
    "c64": (14, "complex64"),
    "c128": (15, "complex128"),
    "bf16": (16, "bfloat16"),
    "f8E4M3FN": (17, "float8e4m3fn"),
    "f8E4M3FNUZ": (18, "float8e4m3fnuz"),
    "f8E5M2": (19, "float8e5m2"),
    "f8E5M2FNUZ": (20, "float8e5m2fnuz"),
    "u4": (21, "uint4"),
    "i4": (22, "int4"),
    "f4E2M1FN": (23, "float4e2m1"),
    "f8E8M0FNU": (24, "float8e8m0"),
    "u2": (25, "uint2"),
    "i2": (26, "int2"),
    "f6E2M3FN": (27, "float6e2m3"),
    "f6E3M2FN": (28, "float6e3m2"),
}
_BY_CODE = {code: ours for ours, (code, _) in _TYPES.items()}
#: ONNX Runtime packs several of these into a byte, where Pliant gives each its own.
_PACKED = {"u4", "i4", "f4E2M1FN", "u2", "i2", "f6E2M3FN", "f6E3M2FN"}


def code_of(dtype: np.dtype[Any]) -> int:
    """0 for a type that ONNX or Pliant lacks."""
    return _TYPES.get(name_of(dtype), (0, ""))[0]


def in_memory(element_type: int | DTypeLike) -> np.dtype[Any]:
    """From ONNX's number or NumPy's type, for memory whose layout the caller relies on."""
    code = element_type if isinstance(element_type, int) else code_of(np.dtype(element_type))
    if code not in _BY_CODE or _BY_CODE[code] in _PACKED:
        raise RuntimeError(f"the element type {element_type} is not supported in raw memory")
    return dtype_named(_BY_CODE[code])


def tensor_type(dtype: np.dtype[Any]) -> str:
    other = "string" if dtype.kind in "OSU" else dtype.name
    return f"tensor({_TYPES[name_of(dtype)][1] if code_of(dtype) else other})"


def type_of(port: Port) -> str:
    content = f"seq({tensor_type(port.dtype)})" if port.is_sequence else tensor_type(port.dtype)
    return f"optional({content})" if port.is_optional else content
