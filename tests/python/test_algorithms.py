"""Operators that choose among several algorithms, at sizes on both sides of each choice."""

import numpy as np
import pytest

import pliant
from onnx_support import (
    assert_same,
    compile_text,
    f32,
    i64,
    normal,
    onnxruntime_session,
    with_weights,
)

NAMES = {"float32": "float", "float64": "double"}


def awkward(dtype, *shape):
    """Many ties, and the extremes of the type."""
    random = np.random.default_rng(shape)
    if np.dtype(dtype).kind == "f":
        rare = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], dtype)
        x = random.normal(0, 30, shape).round(1).astype(dtype)
    else:
        rare = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0], dtype)
        x = random.integers(-100, 100, shape).astype(dtype)
    return np.where(random.random(shape) < 0.02, random.choice(rare, shape), x)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "float64", "uint8", "int32", "int64", "uint64"]
)
def test_top_k_is_stable_at_every_length(dtype, largest):
    module = compile_text(f"""f ({NAMES.get(dtype, dtype)}[m, n] x, int64[1] k) => (values, at) {{
        values, at = TopK <largest = {largest}> (x, k) }}""")
    for rows, length in (
        (0, 200),
        (2, 0),
        (3, 1),
        (9, 64),
        (5, 65),
        (3, 320),
        (3, 321),
        (4, 1000),
        (2, 70_000),
    ):
        x = awkward(dtype, rows, length)
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
        order = np.argsort(-ranks if largest else ranks, kind="stable")
        for k in {0, min(1, length), length // 16, length // 2, length}:
            wanted = order[:, :k]
            assert_same(module(x, i64([k])), [np.take_along_axis(x, wanted, 1), wanted])


@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", ["float16", "float32", "int64"])
def test_positions_of_extrema(dtype, axis, last):
    attributes = f"<axis = {axis}, keepdims = 0, select_last_index = {last}>"
    module = compile_text(f"""f ({NAMES.get(dtype, dtype)}[m, n] x) => (most, least) {{
        most = ArgMax {attributes} (x)
        least = ArgMin {attributes} (x) }}""")
    for length in 1, 32, 33, 1024, 1025, 70_000:
        x = awkward(dtype, 6, length)
        x[0], x[1], x[2] = x[0, 0], np.nan_to_num(x[1]), np.arange(length) % 2000
        seen = x[:, ::-1] if last else x
        wanted = [length - 1 - it if last else it for it in (seen.argmax(1), seen.argmin(1))]
        assert_same(module(x if axis else x.T.copy()), wanted)


def test_nonzero_across_chunks():
    module = compile_text("f (float[a, b, c] x) => (y) { y = NonZero(x) }")
    for shape in (0, 2, 3), (2, 3, 0), (50, 7, 1), (2, 2, 4096), (1, 3, 10_000):
        for least in -9, 0, 3, 9:
            x = (normal(*shape) > least).astype(np.float32)
            assert_same(module(x), np.array(x.nonzero()))


def test_suppression_agrees_with_onnx_runtime():
    model = with_weights(
        """f (float[2, n, 4] boxes, float[2, c, n] scores, int64[1] most, float[1] least) => (y) {
            y = NonMaxSuppression(boxes, scores, most, overlap, least) }""",
        overlap=f32([0.3]),
    )
    module, theirs = pliant.compile(model), onnxruntime_session(model)
    for count, most, least in (1, 5, -9), (40, 100, 0), (3000, 150, 1), (3000, 7, -9), (50, 5, 9):
        corners = normal(2, count, 2) * 40
        boxes = np.concatenate([corners, corners + 5 + abs(corners[:, ::-1]) / 4], 2)
        inputs = {"boxes": boxes, "scores": normal(2, 3, count).round(2)}
        inputs |= {"most": i64([most]), "least": f32([least])}
        assert_same(module.run(inputs), theirs.run(None, inputs))


LENGTHS = [*range(1, 18), 20, 49, 64, 67, 77, 128, 134, 400, 512, 1009, 1220, 3 * 2**12]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float64", 4e-15)])
@pytest.mark.parametrize("is_real", [False, True])
def test_transforms_of_every_kind_of_length(dtype, tolerance, is_real):
    module = compile_text(
        f"""f ({NAMES[dtype]}[m, n, {2 - is_real}] x, int64 length) => (y) {{
            y = DFT <onesided = {int(is_real)}> (x, length) }}""",
        opset=17,
    )
    for length in LENGTHS:
        for given in length, length // 2 + 1, length + 3:
            x = normal(11, given, 2 - is_real).astype(dtype)
            signal = x.astype(np.longdouble) @ np.array([1] if is_real else [1, 1j])
            wanted = (np.fft.rfft if is_real else np.fft.fft)(signal, length)
            parts = np.stack([wanted.real, wanted.imag], -1).astype(dtype)
            assert_same(module(x, i64(length)), parts, tolerance, f"{length} of {given}")


@pytest.mark.parametrize("length", [2, 6, 14, 67, 96, 400])
def test_transforms_of_a_static_length(length):
    text = f"f (float[m, {length}, 1] x) => (y) {{ y = DFT <onesided = 1> (x) }}"
    x = normal(9, length, 1)
    x[4, 1] = np.nan
    wanted = np.fft.rfft(x[..., 0].astype(np.float64))
    got = compile_text(text, opset=17)(x)
    assert np.isnan(got[4, :, 0]).all()
    parts = np.stack([wanted.real, wanted.imag], -1).astype(np.float32)
    assert_same(np.delete(got, 4, 0), np.delete(parts, 4, 0), 1e-6)


def test_a_written_out_atan2_is_zero_at_the_origin():
    module = pliant.compile(
        with_weights(
            """f (float[n] y, float[n] x) => (angle, plain) {
                slope = Div(y, x)
                near = Atan(slope)
                above = Add(near, pi)
                below = Sub(near, pi)
                rises = Greater(y, zero)
                far = Where(rises, above, below)
                is_left = Less(x, zero)
                angle = Where(is_left, far, near)
                quotient = Div(y, x)
                plain = Atan(quotient) }""",
            pi=f32(np.pi),
            zero=f32(0),
        )
    )
    y, x = f32([0, 1, 1, -1, np.nan]), f32([0, 0, -1, -2, 0])
    angle, plain = module(y, x)
    assert_same(angle, np.arctan2(y, x), 1e-6)
    assert np.isnan(plain[0])


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_many_parts_of_different_lengths(axis):
    inputs = ", ".join(f"float[a{i}, b{i}, c{i}] x{i}" for i in range(11))
    names = ", ".join(f"x{i}" for i in range(11))
    module = compile_text(f"f ({inputs}) => (y) {{ y = Concat <axis = {axis}> ({names}) }}")
    parts = [np.moveaxis(normal(i * i % 37, 5, 20), 0, axis).copy() for i in range(11)]
    assert_same(module(*parts), np.concatenate(parts, axis))


def test_scatters_keep_their_order_on_threads():
    text = """f (float[m, n] x, int64[k, 1] rows, int64[k, n] each, float[k, n] new) => (y, z) {
        y = ScatterND(x, rows, new)
        z = ScatterElements(x, each, new) }"""
    module, random = compile_text(text, threads=3), np.random.default_rng(0)
    for m, n, k in (3, 100, 5000), (5001, 70, 4000), (7, 1, 9):
        x, new, rows = normal(m, n), normal(k, n), random.integers(-m, m, (k, 1))
        wanted = x.copy()
        for row, update in zip(rows[:, 0], new, strict=True):
            wanted[row] = update
        assert_same(module(x, rows, rows.repeat(n, 1), new), [wanted, wanted])
