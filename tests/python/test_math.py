"""The vector exp, log, tanh and erf, against the C library in f64."""

import math

import numpy as np
import onnx
import pytest

import pliant

FUNCTIONS = {"Exp": np.exp, "Log": np.log, "Tanh": np.tanh, "Erf": np.vectorize(math.erf)}
#: As stated in ExpandMath.cpp.
MOST_ULP = 1.5


@pytest.mark.parametrize("op", FUNCTIONS)
def test_error_over_all_of_f32(op):
    text = (
        f'<ir_version: 9, opset_import: ["" : 18]> f (float[n] x) => (float[n] y) {{ y = {op}(x) }}'
    )
    module = pliant.compile(onnx.parser.parse_model(text))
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
