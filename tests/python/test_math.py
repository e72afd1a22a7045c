"""Rounding. The vector exp, log, tanh and erf are compared with the C library in f64."""

import math

import ml_dtypes
import numpy as np
import pytest

from onnx_support import compile_text

FUNCTIONS = {"Exp": np.exp, "Log": np.log, "Tanh": np.tanh, "Erf": np.vectorize(math.erf)}
#: As stated in ExpandMath.cpp.
MOST_ULP = 1.5


@pytest.mark.parametrize("op", FUNCTIONS)
def test_error_over_all_of_f32(op):
    module = compile_text(f"f (float[n] x) => (float[n] y) {{ y = {op}(x) }}")
    everywhere = np.arange(0, 2**32, 4099).astype(np.uint32).view(np.float32)
    special = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan, 88.72, 88.73, -103.9, -104.0, 1e-45]
    x = np.concatenate([everywhere, np.linspace(-6, 6, 500001), special], dtype=np.float32)
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[op](x.astype(np.float64))
        rounded = exact.astype(np.float32)
    got, is_plain = module(x), np.isfinite(rounded)
    np.testing.assert_array_equal(got[~is_plain], rounded[~is_plain])
    got, exact, rounded = got[is_plain], exact[is_plain], rounded[is_plain]
    assert (np.abs(got - exact) / np.spacing(np.abs(rounded))).max() <= MOST_ULP
    np.testing.assert_array_equal(np.signbit(got), np.signbit(rounded))


def test_running_sums_of_8_bit_floats_are_kept_in_f32():
    module = compile_text("f (float8e4m3fn[n] x) => (y) <int64 axis = {0}> { y = CumSum(x, axis) }")
    x = np.ones(100, ml_dtypes.float8_e4m3fn)
    wanted = x.astype(np.float32).cumsum().astype(x.dtype)
    np.testing.assert_array_equal(module(x), wanted, strict=True)


def test_f64_rounds_to_bf16_once():
    module = compile_text("f (double[n] x) => (bfloat16[n] y) { y = Cast<to = 16>(x) }")
    codes = np.arange(0x7F7F, dtype=np.uint16)
    below, above = (bits.view(ml_dtypes.bfloat16).astype(np.float64) for bits in (codes, codes + 1))
    ties = (below + above) / 2
    # An f32 cannot tell the last two from a tie.
    for factor, wanted in (1, codes + codes % 2), (1 - 1e-12, codes), (1 + 1e-12, codes + 1):
        np.testing.assert_array_equal(module(ties * factor).view(np.uint16), wanted)
