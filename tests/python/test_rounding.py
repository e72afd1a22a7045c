"""Whatever decides something sees 16-bit values as rounding after each operator gives them."""

import ml_dtypes
import numpy as np
import pytest
import torch

import pliant
from mlir_text import function
from onnx_support import i64, normal, with_weights

HALVES = [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)]

#: From `v`, which took two steps of arithmetic, to `y`.
DECISIONS = {
    "y = Less(v, x)": lambda v, x: v < x,
    "top = ReduceMax(v, last) y = Equal(v, top)": lambda v, x: v == v.max(1, keepdims=True),
    "y = ArgMax<axis = 1, keepdims = 0>(v)": lambda v, x: v.argmax(1),
    "s, y = TopK<largest = 0>(v, k)": lambda v, x: v.astype(np.float32).argsort(1, "stable")[:, :5],
    "y = Cast<to = 6>(v)": lambda v, x: v.astype(np.int32),
    "wide = Cast<to = 1>(v) y = Floor(wide)": lambda v, x: np.floor(v.astype(np.float32)),
}


@pytest.mark.parametrize(("kind", "dtype"), HALVES)
@pytest.mark.parametrize("nodes", DECISIONS)
def test_a_decision_after_fused_arithmetic(nodes, kind, dtype):
    text = f"g ({kind}[n, c] x) => (y) {{ t = Mul(x, scale) v = Add(t, shift) {nodes} }}"
    scale, shift, x = dtype(0.3), dtype(70), (100 + 3 * normal(200, 37)).astype(dtype)
    model = with_weights(text, 24, scale=scale, shift=shift, last=i64([1]), k=i64([5]))
    np.testing.assert_array_equal(pliant.compile(model)(x), DECISIONS[nodes](x * scale + shift, x))


def test_a_ramp_equals_its_own_maximum():
    text = """g (int64 n) => (y) {
        steps = Range(zero, n, one)
        halves = Cast<to = 10>(steps)
        ramp = Mul(halves, slope)
        top = ReduceMax(ramp)
        y = Equal(ramp, top) }"""
    model = with_weights(text, zero=i64(0), one=i64(1), slope=np.float16(0.3))
    assert np.flatnonzero(pliant.compile(model)(1000)).tolist() == [999]


def test_a_scalar_that_a_loop_carries():
    text = """g (int64 trips, float16 x) => (y) {
        last = Loop(trips, "", x) <body = b (int64 i, bool go, float16 a) => (bool on, float16 c) {
            on = Identity(go)
            c = Add(a, one)
        }>
        y = Cast<to = 6>(last) }"""
    assert pliant.compile(with_weights(text, one=np.float16(1)))(3000, 0.0) == 2048


def test_a_decision_inside_one_body():
    module = function(
        "%x: <?xf16> -> <?xi32>",
        """%zero = arith.constant 0 : index
        %n = tensor.dim %x, %zero : <?xf16>
        %room = tensor.empty(%n) : <?xi32>
        %r = linalg.map ins(%x : <?xf16>) outs(%room : <?xi32>) (%a: f16, %old: i32) {
          %square = arith.mulf %a, %a : f16
          %whole = arith.fptosi %square : f16 to i32
          linalg.yield %whole : i32
        }""",
    )
    x = (50 * normal(300)).astype(np.float16)
    np.testing.assert_array_equal(module(x), (x * x).astype(np.int32))


def test_a_threshold_from_the_top_k_is_as_in_eager():
    class Kept(torch.nn.Module):
        def forward(self, x):
            return x * 0.3 >= (x.topk(3).values * 0.3)[:, -1:]

    x = torch.from_numpy(normal(64, 32)).bfloat16()
    np.testing.assert_array_equal(pliant.compile(torch.export.export(Kept(), (x,)))(x), Kept()(x))


def test_what_decides_nothing_keeps_its_range():
    text = "g (float16[n] x) => (y) { square = Mul(x, x) y = Sqrt(square) }"
    assert pliant.compile(with_weights(text))(np.float16([1000])) == 1000
