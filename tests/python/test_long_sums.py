"""A sum's error must not grow with its length. Equal terms are the hardest: their errors add up."""

import jax
import ml_dtypes
import numpy as np
import pytest
import torch

import pliant
from mlir_text import function
from onnx_support import compile_text, i64, normal, with_weights

LONG = 3_000_000


def tenths(*shape, dtype=np.float32):
    return np.full(shape, 0.1, dtype)


def assert_within(ulps, got, want):
    eps = float(ml_dtypes.finfo(got.dtype).eps)
    np.testing.assert_allclose(got.astype(np.float64), want, rtol=ulps * eps)


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axes", [[0], [1], [2], [0, 2], [0, 1], [0, 1, 2]])
def test_a_sum_along_any_axes(axes, dtype, reference):
    kind = "float" if dtype == np.float32 else "double"
    text = f"g ({kind}[a, b, c] x) => (y) {{ y = ReduceSum<keepdims = 0>(x, axes) }}"
    module = pliant.compile(with_weights(text, axes=i64(axes)), reference=reference)
    for long in axes:
        x = tenths(*(LONG // 3 if axis == long else 3 for axis in range(3)), dtype=dtype)
        assert_within(4, module(x), np.prod([x.shape[axis] for axis in axes]) * float(x.flat[0]))


def test_a_long_sum_keeps_an_infinity_and_a_nan():
    module = compile_text("g (float[n, c] x) => (y) { y = ReduceSum<axes = [0]>(x) }", opset=11)
    x = tenths(5000, 5)
    x[7, :4] = np.inf, -np.inf, np.nan, np.inf
    x[900, 3], x[:, 4] = -np.inf, 3e38
    np.testing.assert_array_equal(module(x), [[np.inf, -np.inf, np.nan, np.nan, np.inf]])


def test_a_norm_after_a_convolution_of_a_large_image():
    text = """g (float[1, 2, h, w] x) => (y) {
        features = Conv(x, k, bias)
        y = InstanceNormalization(features, ones, zeros) }"""
    k, ones = np.abs(normal(8, 2, 1, 1)), np.ones(8, np.float32)
    module = pliant.compile(with_weights(text, k=k, bias=500 * ones, ones=ones, zeros=0 * ones))
    x = 70 * normal(1, 2, 900, 1100)
    features = k.reshape(8, 2).astype(np.float64) @ x.reshape(2, -1) + 500
    want = (features - features.mean(1, keepdims=True)) / features.std(1, keepdims=True)
    np.testing.assert_allclose(module(x).reshape(8, -1), want, rtol=0, atol=2e-5)


def test_a_large_pooling_window():
    text = "g (float[1, c, h, w] x) => (y) { y = AveragePool<kernel_shape = [900, 900]>(x) }"
    assert_within(4, compile_text(text)(tenths(1, 2, 900, 909)), np.float32(0.1))


@pytest.mark.parametrize(("rows", "columns"), [(1, 3), (1, 16), (3, 200), (9, 17)])
@pytest.mark.parametrize("form", ["rows", "columns", "constant"])
def test_a_long_product(form, rows, columns):
    terms = LONG // columns
    a, b = tenths(rows, terms), np.ones((terms, columns), np.float32)
    if form == "constant":
        module = pliant.compile(with_weights("g (float[m, k] a) => (y) { y = MatMul(a, b) }", b=b))
        got = module(a)
    else:
        flag = int(form == "columns")
        text = f"g (float[m, k] a, float[p, q] b) => (y) {{ y = Gemm<transB = {flag}>(a, b) }}"
        got = compile_text(text)(a, b.T if flag else b)
    np.testing.assert_allclose(got, terms * float(a.flat[0]), rtol=5e-6)


@pytest.mark.parametrize("target", ["sm_80", "gfx1100"])
def test_long_sums_on_a_gpu(target):
    text = "g (float[m, k] a, float[k, n] b) => (y, z) { y = MatMul(a, b) z = ReduceSum(a) }"
    module = compile_text(text, target=target, emulate=True)
    y, z = module(tenths(2, 70_000), np.ones((70_000, 2), np.float32))
    assert_within(4, y, 70_000 * float(np.float32(0.1)))
    assert_within(4, z, 140_000 * float(np.float32(0.1)))


def test_many_parts_of_a_sum_on_a_gpu():
    text = "g (float[m, n] x) => (y) { y = ReduceMean<axes = [0]>(x) }"
    module = compile_text(text, opset=13, target="sm_80", emulate=True)
    assert_within(4, module(tenths(1_000_000, 2)), float(np.float32(0.1)))


@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_a_long_scan(kind, dtype):
    text = f"g ({kind}[n] x) => (y) {{ y = CumSum(x, axis) }}"
    module, x = pliant.compile(with_weights(text, axis=i64(0))), tenths(LONG, dtype=dtype)
    assert_within(1, module(x), np.arange(1, LONG + 1) * float(x[0]))
    np.testing.assert_array_equal(module(np.array([1, np.inf, 1], dtype)), [1, np.inf, np.inf])


def test_a_long_scan_that_is_written_as_a_window():
    n = 1_000_000
    module = function(
        f"%x: <{n}xf32> -> <{n}xf32>",
        f"""%zero = stablehlo.constant dense<0.0> : <f32>
        %r = "stablehlo.reduce_window"(%x, %zero) ({{
          ^bb0(%a: <f32>, %b: <f32>):
            %sum = stablehlo.add %a, %b : <f32>
            stablehlo.return %sum : <f32>
        }}) {{window_dimensions = array<i64: {n}>, padding = dense<[[{n - 1}, 0]]> : <1x2xi64>}}
          : (<{n}xf32>, <f32>) -> <{n}xf32>""",
    )
    assert_within(1, module(tenths(n)), np.arange(1, n + 1) * float(np.float32(0.1)))


def test_a_long_scan_of_any_step():
    x = tenths(500_000)
    module = pliant.compile(jax.export.export(jax.jit(jax.lax.cumlogsumexp))(x))
    assert_within(1, module(x), np.log(np.arange(1, x.size + 1)) + float(x[0]))


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize(
    ("kind", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)]
)
def test_a_scatter_of_16_bit_terms(kind, dtype, reference):
    text = f"""g ({kind}[n, 2] x, int64[m, 1] places, {kind}[m, 2] terms) => (y) {{
        y = ScatterND<reduction = "add">(x, places, terms) }}"""
    x, terms = np.full((4, 2), 7, dtype), tenths(600_000, 2, dtype=dtype)
    got = compile_text(text, reference=reference)(x, 2 * (np.arange(600_000) % 2)[:, None], terms)
    total = 7 + 300_000 * float(terms[0, 0])
    np.testing.assert_array_equal(got[:, 0], np.array([total, 7, total, 7], dtype))


def test_a_scattered_mean_whose_total_is_beyond_f16():
    class Means(torch.nn.Module):
        def forward(self, x, places):
            return x[:2].scatter_reduce(0, places, x, "mean")

    inputs = torch.full((4000,), 100, dtype=torch.float16), torch.arange(4000) % 2
    assert pliant.compile(torch.export.export(Means(), inputs))(*inputs).tolist() == [100, 100]


@pytest.mark.parametrize(("count", "total"), [(4, 256), (2000, 2256)])
def test_stablehlo_rounds_each_term_only_of_a_short_scatter(count, total):
    inputs = np.array([256], ml_dtypes.bfloat16), np.zeros(count, np.int32)
    exported = jax.export.export(jax.jit(lambda x, places: x.at[places].add(1)))(*inputs)
    assert pliant.compile(exported)(*inputs) == total
