"""NumPy's dtype for each of Pliant's element types."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

_IN_NUMPY = {
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"c{bits}": f"complex{bits}" for bits in (64, 128)},
}
#: Importing that package takes longer than all the rest of a start, so it waits until one is used.
_IN_ML_DTYPES = {
    "bf16": "bfloat16",
    "i4": "int4",
    "u4": "uint4",
    "i2": "int2",
    "u2": "uint2",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E4M3FNUZ": "float8_e4m3fnuz",
    "f8E5M2": "float8_e5m2",
    "f8E5M2FNUZ": "float8_e5m2fnuz",
    "f8E8M0FNU": "float8_e8m0fnu",
    "f4E2M1FN": "float4_e2m1fn",
    "f8E4M3": "float8_e4m3",
    "f8E3M4": "float8_e3m4",
    "f8E4M3B11FNUZ": "float8_e4m3b11fnuz",
    "f6E2M3FN": "float6_e2m3fn",
    "f6E3M2FN": "float6_e3m2fn",
}
_OURS = {theirs: ours for ours, theirs in (_IN_NUMPY | _IN_ML_DTYPES).items()}


def dtype_named(name: str) -> np.dtype[Any]:
    if name in _IN_NUMPY:
        return np.dtype(_IN_NUMPY[name])
    dtype: np.dtype[Any] = np.dtype(getattr(import_module("ml_dtypes"), _IN_ML_DTYPES[name]))
    return dtype


@cache
def name_of(dtype: np.dtype[Any]) -> str:
    """Empty for a type that Pliant lacks."""
    name = _OURS.get(dtype.name, "")
    return name if name and dtype_named(name) == dtype else ""
