"""No shortcut of the optimizer may change a result."""

import platform
import re
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest

import pliant
from onnx_support import assert_same, i64, normal, onnxruntime_session, with_weights
from pliant._command import EXECUTABLE


@pytest.mark.parametrize("copies", ["three", "given"])
@pytest.mark.parametrize("product", ["MatMul(a, w)", "MatMul(w, a)"])
def test_a_product_of_an_expanded_batch(copies, product):
    text = f"""g (float[1, m, k] x, int64[3] given) => (y) {{
        a = Expand(x, {copies})
        y = {product} }}"""
    x, w = normal(1, 16, 16), normal(*((16, 48) if product.endswith("w)") else (48, 16)))
    got = pliant.compile(with_weights(text, three=i64([3, 1, 1]), w=w))(x, i64([3, 1, 1]))
    assert_same(got, np.tile(x @ w if product.endswith("w)") else w @ x, (3, 1, 1)), 1e-5)


POOL = """g (bfloat16[n, 33, 118, 95] x) => (y) {
    y = MaxPool<kernel_shape = [1, 4], strides = [2, 3], pads = [0, 3, 0, 3]>(x) }"""


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_a_row_that_ends_in_one_narrow_lane(threads):
    x = (normal(2, 33, 118, 95) - 2).astype(ml_dtypes.bfloat16)
    padded = np.pad(x[:, :, ::2], [(0, 0)] * 3 + [(3, 3)], constant_values=-np.inf)
    want = np.lib.stride_tricks.sliding_window_view(padded, 4, axis=3)[..., ::3, :].max(-1)
    assert_same(pliant.compile(with_weights(POOL), threads=threads)(x), want)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the runtime is for another machine")
def test_avx512_stores_that_lane_under_a_mask(tmp_path):
    """This needs no AVX-512 to run. LLVM's own store of the lane is twice as wide."""
    onnx.save(with_weights(POOL), tmp_path / "m.onnx")
    command = [EXECUTABLE, "compile", tmp_path / "m.onnx", "--target=x86-64-v4", "--emit=asm"]
    assert re.search(
        r"(vpmovdw|vmovdqu16)\s.*\) \{%k\d\}", subprocess.check_output(command, text=True)
    )


@pytest.mark.parametrize("channels", [32, 260])
@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, 1e4, 1e12, 3e36])
def test_an_odd_pixel_reaches_only_its_own_windows(odd, channels):
    text = f"g (float[n, {channels}, h, w] x) => (y) {{ y = Conv<pads = [1, 1, 1, 1]>(x, k) }}"
    model = with_weights(text, k=normal(channels, channels, 3, 3))
    module, x = pliant.compile(model), normal(2, channels, 11, 14)
    outside = np.ones((2, 11, 14), bool)
    for image, row, column in (0, 6, 6), (1, 0, 13), (1, 8, 3):
        x[image, 3, row, column] = odd
        outside[image, max(row - 1, 0) : row + 2, column - 1 : column + 2] = False
    (want,) = onnxruntime_session(model).run(None, {"x": x})
    got, want = (np.moveaxis(y, 1, -1) for y in (module(x), want))
    assert_same(got[outside], want[outside], 1e-5)
    assert_same(got[~outside], want[~outside], 1e-5)


def test_windows_of_zeros_give_zero_beside_others():
    model = with_weights(
        "g (float[1, 32, h, w] x) => (y) { y = Conv(x, k) }", k=normal(32, 32, 3, 3)
    )
    x = normal(1, 32, 12, 12)
    x[..., 5:] = 0
    assert not pliant.compile(model)(x)[..., 5:].any()


def test_a_nan_reaches_only_its_own_windows_of_a_transposed_convolution():
    text = "g (float[1, 4, h, w] x) => (y) { y = ConvTranspose<strides = [2, 2]>(x, k) }"
    x, want = normal(1, 4, 6, 6), np.zeros((1, 5, 13, 13), bool)
    x[0, 1, 2, 3], want[..., 4:7, 6:9] = np.nan, True
    assert_same(np.isnan(pliant.compile(with_weights(text, k=normal(4, 5, 3, 3)))(x)), want)


@pytest.mark.parametrize("scaled", ["a", "b"])
@pytest.mark.parametrize(("size", "scale", "other"), [(1e37, 1 / 128, 1), (1e-30, 100, 1e37)])
def test_a_moved_scale_overflows_nothing(scaled, size, scale, other):
    factors = "s, b" if scaled == "a" else "a, s"
    text = f"""g (float[m, k] a, float[k, n] b) => (y) {{
        s = Mul({scaled}, scale)
        y = MatMul({factors}) }}"""
    sizes = (size, other) if scaled == "a" else (other, size)
    a, b = (
        np.abs(normal(*shape)) * it for shape, it in zip([(4, 64), (64, 32)], sizes, strict=True)
    )
    got = pliant.compile(with_weights(text, scale=np.float32(scale)))(a, b)
    np.testing.assert_allclose(got, a.astype(np.float64) @ b * scale, rtol=1e-5)
