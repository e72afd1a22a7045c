"""TOSA's ops with dynamic sizes, against NumPy versions of the specification's pseudocode."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import pliant
from mlir_text import floats, function, same
from tosa_support import (
    Constant,
    arrays,
    compile_op,
    element_of,
    integers,
    one,
    rescaling,
    run_op,
    text_of,
)

NAN = np.nan
ZERO = one(0, np.float32)
#: Of a batch and of a picture.
PICTURES = [(0, 7, 7), (1, 5, 5), (3, 9, 13)]


def apply_scale(value, multiplier, shift, double_round=False):
    value, shift = value.astype(np.int64), np.asarray(shift, np.int64)
    half = 1 << (shift - 1)
    if double_round:
        half = half + np.where(shift > 31, np.where(value >= 0, 1 << 30, -(1 << 30)), 0)
    return (value * multiplier + half) >> shift


def clip(x, dtype):
    return np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def windows(x, kernel, stride, pad, dilation=None, padding=0):
    """[batch, places..., channel, taps...]."""
    dilation = dilation or [1] * len(kernel)
    x = np.pad(x, [(0, 0), *np.reshape(pad, (-1, 2)), (0, 0)], constant_values=padding)
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(x, spans, range(1, x.ndim - 1))
    return view[(slice(None), *[np.s_[::s] for s in [*stride, 1, *dilation]])]


# Elementwise ops

ON_FLOATS = {
    "abs": np.abs,
    "ceil": np.ceil,
    "cos": np.cos,
    "erf": special.erf,
    "exp": np.exp,
    "floor": np.floor,
    "identity": lambda x: x,
    "log": np.log,
    "reciprocal": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": special.expit,
    "sin": np.sin,
    "tanh": np.tanh,
}


@pytest.mark.parametrize("op", ON_FLOATS)
def test_a_function_of_floats(op):
    x = 2 * floats(3, 11)
    with np.errstate(invalid="ignore"):
        same(run_op(op, [x], "?x?xf32"), ON_FLOATS[op](x))


def operands_of(kind, *shape):
    makers = {
        "f32": lambda: np.abs(floats(*shape)).round(1),
        "i32": lambda: integers(*shape, dtype=np.int32, low=-99, high=99) | 1,
        "i1": lambda: floats(*shape) > 0,
    }
    return makers[kind]()


BINARY = [
    ("add", "i32", "i32", np.add),
    ("sub", "f32", "f32", np.subtract),
    ("pow", "f32", "f32", np.power),
    ("intdiv", "i32", "i32", lambda a, b: np.trunc(a / b).astype(np.int32)),
    ("maximum", "i32", "i32", np.maximum),
    ("minimum", "f32", "f32", np.minimum),
    ("bitwise_and", "i32", "i32", np.bitwise_and),
    ("bitwise_or", "i32", "i32", np.bitwise_or),
    ("bitwise_xor", "i32", "i32", np.bitwise_xor),
    ("logical_and", "i1", "i1", np.logical_and),
    ("logical_or", "i1", "i1", np.logical_or),
    ("logical_xor", "i1", "i1", np.logical_xor),
    ("equal", "f32", "i1", np.equal),
    ("greater", "i32", "i1", np.greater),
    ("greater_equal", "f32", "i1", np.greater_equal),
]


@pytest.mark.parametrize(("op", "kind", "result", "reference"), BINARY, ids=[r[0] for r in BINARY])
def test_either_operand_may_broadcast(op, kind, result, reference):
    module = compile_op(op, [operands_of(kind, 2, 2)] * 2, f"?x?x{result}")
    for left, right in [((3, 17), (3, 17)), ((1, 17), (3, 1)), ((0, 4), (1, 4))]:
        a, b = operands_of(kind, *left), operands_of(kind, *right)
        same(module(a, b), reference(a, b))


def test_select_and_negations():
    mask, a, b = floats(3, 1) > 0, integers(1, 5), integers(3, 5)
    same(run_op("select", [mask, a, b], "?x?xi8"), np.where(mask, a, b))
    same(run_op("logical_not", [mask], "?x?xi1"), ~mask)
    same(run_op("bitwise_not", [b], "?x?xi8"), ~b)
    same(run_op("negate", [np.float32([0.5, -2]), ZERO, ZERO], "?xf32"), np.float32([-0.5, 2]))
    codes = np.arange(-128, 128, dtype=np.int8)
    negated = run_op("negate", [codes, one(5, np.int8), one(-9, np.int8)], "?xi8")
    same(negated, clip(-(codes.astype(int) - 5) - 9, np.int8))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_shifts(dtype):
    bits = np.iinfo(dtype).bits
    x, count = integers(40, 1, dtype=dtype), np.arange(bits, dtype=dtype)[None]
    x[:2, 0] = np.iinfo(dtype).min, np.iinfo(dtype).max
    result, unsigned = f"?x?xi{bits}", x.view(f"u{bits // 8}")
    same(run_op("logical_left_shift", [x, count], result), x << count)
    same(run_op("logical_right_shift", [x, count], result), (unsigned >> count).astype(dtype))
    same(run_op("arithmetic_right_shift", [x, count], result, "round = false"), x >> count)
    rounded = np.floor(x / 2.0 ** count.astype(int) + 0.5).astype(dtype)
    same(run_op("arithmetic_right_shift", [x, count], result, "round = true"), rounded)


def test_clz():
    same(run_op("clz", [np.int32([0, 1, 256, -1])], "?xi32"), np.int32([32, 31, 23, 0]))


def test_mul_widens_or_shifts():
    a, b = integers(3, 9, dtype=np.int16), integers(1, 9, dtype=np.int16)
    same(run_op("mul", [a, b, one(0, np.int8)], "?x?xi32"), a.astype(np.int32) * b)
    a, b = integers(3, 9, dtype=np.int32), integers(3, 1, dtype=np.int32)
    module = compile_op("mul", [a, b, np.int8([0])], "?x?xi32")
    same(module(a, b, np.int8([0])), a * b)
    same(module(a, b, np.int8([31])), apply_scale(a, b, 31).astype(np.int32))
    same(
        run_op("mul", [np.array(3, "f4"), np.array(2, "f4"), one(0, np.int8)], "f32"),
        np.array(6, "f4"),
    )


def test_cast_rounds_to_even_and_saturates():
    x = np.float32([0.5, 1.5, -2.5, 0.7, 300, -np.inf])
    same(run_op("cast", [x], "?xi8"), np.int8([0, 2, -2, 1, 127, -128]))
    same(run_op("cast", [np.int32([0, 256, -129])], "?xi8"), np.int8([0, 0, 127]))
    same(run_op("cast", [np.int32([0, 256])], "?xi1"), np.array([False, True]))
    same(run_op("cast", [np.array([False, True])], "?xi16"), np.int16([0, 1]))
    narrow = run_op("cast", [x[:5]], "?xf8E4M3FN")
    same(narrow.view(np.uint8), x[:5].astype(ml_dtypes.float8_e4m3fn).view(np.uint8))


def test_clamp_of_integers():
    x = integers(50)
    same(run_op("clamp", [x], "?xi8", "min_val = -7 : i8, max_val = 90 : i8"), x.clip(-7, 90))


@pytest.mark.parametrize("mode", ["PROPAGATE", "IGNORE"])
def test_nan_modes(mode):
    larger, smaller = (np.maximum, np.minimum) if mode == "PROPAGATE" else (np.fmax, np.fmin)
    x = np.tile(
        np.float32([[1, NAN, 3, NAN], [NAN] * 4, [NAN, -np.inf, NAN, NAN], [2, 5, 5, 0]]), 20
    )
    nan_mode, along = f"nan_mode = {mode}", f"nan_mode = {mode}, axis = 1 : i32"
    same(run_op("maximum", [x, x[::-1]], "?x?xf32", nan_mode), larger(x, x[::-1]))
    same(run_op("minimum", [x, x[::-1]], "?x?xf32", nan_mode), smaller(x, x[::-1]))
    bounds = f"{nan_mode}, min_val = 1.5 : f32, max_val = 4.0 : f32"
    same(run_op("clamp", [x], "?x?xf32", bounds), smaller(larger(x, 1.5), 4))
    same(run_op("reduce_max", [x], "?x1xf32", along), larger.reduce(x, 1, keepdims=True))
    same(run_op("reduce_min", [x], "?x1xf32", along), smaller.reduce(x, 1, keepdims=True))
    places = [1, 0, 0, 1] if mode == "PROPAGATE" else [2, 0, 1, 1]
    same(run_op("argmax", [x], "?xi32", along), np.int32(places))
    window = {"kernel": [1, 2], "stride": [1, 1], "pad": [0, 0, 1, 0]}
    pooled = run_op(
        "max_pool2d", [x[None, ..., None]], "?x?x?x?xf32", f"{nan_mode}, {arrays(**window)}"
    )
    same(pooled[0, ..., 0], np.hstack([x[:, :1], larger(x[:, 1:], x[:, :-1])]))


def test_tables():
    x, table = np.arange(-128, 128, dtype=np.int8), integers(256)
    same(run_op("table", [x, table], "?xi8"), table)
    x, table = np.arange(-32768, 32768, dtype=np.int16), integers(513, dtype=np.int16) // 2
    exact = 128 * np.interp(x, np.arange(-32768, 32769, 128), table)
    same(run_op("table", [x, Constant(table)], "?xi32"), exact.astype(np.int32))


@pytest.mark.parametrize("rounding", ["SINGLE_ROUND", "DOUBLE_ROUND"])
def test_rescale_by_channel(rounding):
    multiplier, shift = np.int32([1 << 30, 1518500250, 2147483647]), np.int8([32, 35, 31])
    parts = [Constant(multiplier), Constant(shift), one(0, np.int32), one(-5, np.int8)]
    x = np.arange(-1500, 1500, dtype=np.int32).reshape(-1, 3)
    module = compile_op("rescale", [x, *parts], "?x?xi8", rescaling(rounding, per_channel=True))
    expected = clip(apply_scale(x, multiplier, shift, rounding == "DOUBLE_ROUND") - 5, np.int8)
    for rows in (0, 1, len(x)):
        same(module(x[:rows]), expected[:rows])


def test_rescale_reads_and_writes_unsigned_codes():
    codes = np.arange(256, dtype=np.uint8)
    scale = [one(3 << 13, np.int16), one(14, np.int8)]
    operands = [codes.view(np.int8), *scale, one(200 - 256, np.int8), one(3, np.int8)]
    signed = run_op("rescale", operands, "?xi8", rescaling(scale32=False, input_unsigned=True))
    same(signed, clip(apply_scale(codes.astype(int) - 200, 3 << 13, 14) + 3, np.int8))
    operands = [signed, *scale, one(3, np.int8), one(130 - 256, np.int8)]
    back = run_op("rescale", operands, "?xi8", rescaling(scale32=False, output_unsigned=True))
    same(
        back.view(np.uint8), clip(apply_scale(signed.astype(int) - 3, 3 << 13, 14) + 130, np.uint8)
    )


def test_apply_scale():
    x, multiplier = integers(9, dtype=np.int32), integers(9, dtype=np.int32, low=0)
    shift = integers(9, low=31, high=62)
    scaled = run_op("apply_scale", [x, multiplier, shift], "?xi32", "rounding_mode = DOUBLE_ROUND")
    same(scaled, apply_scale(x, multiplier, shift, True).astype(np.int32))


# Reductions and products

REDUCTIONS = [
    ("sum", "i32", np.sum),
    ("product", "f32", np.prod),
    ("max", "i32", np.max),
    ("min", "f32", np.min),
    ("all", "i1", np.all),
    ("any", "i1", np.any),
]


@pytest.mark.parametrize(("op", "kind", "reference"), REDUCTIONS, ids=[r[0] for r in REDUCTIONS])
def test_a_reduction_keeps_its_axis(op, kind, reference):
    module = compile_op(
        f"reduce_{op}", [operands_of(kind, 2, 2, 2)], f"?x1x?x{kind}", "axis = 1 : i32"
    )
    for shape in (0, 2, 3), (1, 1, 1), (4, 3, 19):
        x = operands_of(kind, *shape)
        same(module(x), reference(x, 1, keepdims=True).astype(x.dtype))


@pytest.mark.parametrize(
    ("dtype", "zeros", "sums", "result"),
    [(np.int8, (-3, 7), np.int32, "i32"), (np.int16, (0, 0), np.int64, "i48")],
)
def test_integer_matmul(dtype, zeros, sums, result):
    points = [one(zero, dtype) for zero in zeros]
    module = compile_op("matmul", [integers(2, 2, 2, dtype=dtype)] * 2 + points, f"?x?x?x{result}")
    for batch, rows, terms, columns in (0, 2, 3, 4), (1, 1, 1, 1), (2, 9, 70, 19):
        a, b = (
            integers(batch, rows, terms, dtype=dtype),
            integers(batch, terms, columns, dtype=dtype),
        )
        same(module(a, b), (a.astype(sums) - zeros[0]) @ (b.astype(sums) - zeros[1]))


def test_matmul_of_f16_may_give_f32():
    a, b = floats(2, 3, 40).astype(np.float16), floats(2, 40, 5).astype(np.float16)
    zero = one(0, np.float16)
    same(run_op("matmul", [a, b, zero, zero], "?x?x?xf32"), a.astype("f4") @ b.astype("f4"))


@pytest.mark.parametrize(
    ("op", "attributes", "reference"),
    [
        ("fft2d", "inverse = false", lambda x, y: np.fft.fft2(x + 1j * y)),
        ("fft2d", "inverse = true", lambda x, y: np.fft.ifft2(x + 1j * y, norm="forward")),
        ("rfft2d", "", np.fft.rfft2),
    ],
)
def test_fourier_transforms(op, attributes, reference):
    parts = [floats(2, 4, 16) for _ in range(2 if op == "fft2d" else 1)]
    # A dynamic length brings all the algorithms with it, which take seconds to compile.
    text = text_of(op, parts, "?x4x?xf32 ?x4x?xf32", attributes).replace("?x?x?", "?x4x16")
    spectrum = reference(*parts)
    same(pliant.compile(text)(*parts), (spectrum.real, spectrum.imag))


# Windows

WINDOW = {"pad": [1, 2, 0, 1], "stride": [1, 2], "dilation": [2, 1]}
#: The element types of the input, the weights and the sums; two zero points; NumPy's sums.
FORMATS = {
    "f32": (np.float32, "f32", "f32", (0, 0), np.float32),
    "i8": (np.int8, "i8", "i32", (-11, 4), np.int32),
    "i4": (np.int8, "i4", "i32", (9, 0), np.int32),
    "i16": (np.int16, "i8", "i48", (0, 0), np.int64),
}


class Convolution:
    """One with constant weights of `shape`, compiled for any input."""

    def __init__(self, op, form, shape, channels, **window):
        self.dtype, element, result, self.zeros, self.sums = FORMATS[form]
        limit = 7 if element == "i4" else 127
        stored = floats(*shape) if form == "f32" else integers(*shape, low=-limit, high=limit)
        self.weights = stored.astype(np.float64) - self.zeros[1]
        self.bias = (1000 * floats(channels)).astype(self.sums)
        operands = [
            np.zeros([2] * len(shape), self.dtype),
            Constant(stored, element),
            Constant(self.bias, result),
            one(self.zeros[0], self.dtype),
            Constant(np.array([self.zeros[1]], stored.dtype), element),
        ]
        attributes = f"acc_type = {result}, {arrays(**window)}"
        self.module = compile_op(op, operands, "?x" * len(shape) + result, attributes)

    def check(self, shape, reference):
        x = floats(*shape) if self.dtype == np.float32 else integers(*shape, dtype=self.dtype)
        sums = reference(x.astype(np.float64) - self.zeros[0], self.weights)
        same(self.module(x), (sums + self.bias).astype(self.sums))


@pytest.mark.parametrize("form", FORMATS)
def test_conv2d(form):
    convolution = Convolution("conv2d", form, (5, 3, 2, 4), 5, **WINDOW)
    for picture in PICTURES:
        convolution.check(
            (*picture, 4),
            lambda x, w: np.einsum("nhwcij,oijc->nhwo", windows(x, (3, 2), **WINDOW), w),
        )


@pytest.mark.parametrize("form", ["f32", "i8"])
def test_conv3d_with_one_bias_for_all_channels(form):
    window = {"pad": [1, 0, 0, 1, 1, 1], "stride": [2, 1, 1], "dilation": [1, 1, 2]}
    Convolution("conv3d", form, (3, 2, 2, 2, 2), 1, **window).check(
        (2, 5, 3, 4, 2),
        lambda x, w: np.einsum("ndhwcijk,oijkc->ndhwo", windows(x, (2, 2, 2), **window), w),
    )


def depthwise(x, w):
    y = np.einsum("nhwcij,ijcm->nhwcm", windows(x, w.shape[:2], **WINDOW), w)
    return y.reshape(*y.shape[:3], w[0, 0].size)


@pytest.mark.parametrize("form", ["f32", "i8", "i16"])
@pytest.mark.parametrize("multiples", [1, 3])
def test_depthwise_conv2d(form, multiples):
    convolution = Convolution(
        "depthwise_conv2d", form, (3, 2, 4, multiples), 4 * multiples, **WINDOW
    )
    for picture in PICTURES:
        convolution.check((*picture, 4), depthwise)


def test_depthwise_conv2d_with_weights_of_any_size():
    x, w, bias = floats(2, 6, 7, 3), floats(2, 2, 3, 2), floats(6)
    attributes = f"acc_type = f32, {arrays(**WINDOW)}"
    y = run_op("depthwise_conv2d", [x, w, bias, ZERO, ZERO], "?x?x?x?xf32", attributes)
    same(y, depthwise(x, w) + bias)


@pytest.mark.parametrize("form", ["f32", "i8"])
@pytest.mark.parametrize("out_pad", [[0, 0, 0, 0], [1, 2, -1, 3], [-2, -1, 4, -1]])
def test_transpose_conv2d(form, out_pad):
    def reference(x, w):
        (batch, height, width, _), margin = x.shape, 4
        y = np.zeros((batch, 2 * height + 1 + 2 * margin, 3 * width - 1 + 2 * margin, len(w)))
        for i, j in np.ndindex(3, 2):
            y[:, margin + i :: 2, margin + j :: 3][:, :height, :width] += x @ w[:, i, j].T
        top, bottom, left, right = (margin - amount for amount in out_pad)
        return y[:, top : y.shape[1] - bottom, left : y.shape[2] - right]

    convolution = Convolution(
        "transpose_conv2d", form, (5, 3, 2, 4), 5, out_pad=out_pad, stride=[2, 3]
    )
    for picture in PICTURES:
        convolution.check((*picture, 4), reference)


POOL = {"kernel": [3, 3], "stride": [2, 1], "pad": [1, 1, 2, 0]}


@pytest.mark.parametrize(
    ("dtype", "zeros"), [(np.float32, (0, 0)), (np.int8, (-20, 9)), (np.int16, (0, 0))]
)
def test_pools(dtype, zeros):
    is_float = dtype == np.float32
    result = "?x?x?x?x" + element_of(dtype)
    example, points = np.zeros((2, 2, 2, 2), dtype), [one(zero, dtype) for zero in zeros]
    attributes = f"acc_type = {'f32' if is_float else 'i32'}, {arrays(**POOL)}"
    average = compile_op("avg_pool2d", [example, *points], result, attributes)
    largest = compile_op("max_pool2d", [example], result, arrays(**POOL))
    for picture in [*PICTURES, (1, 1, 1)]:
        x = floats(*picture, 5) if is_float else integers(*picture, 5, dtype=dtype)
        taps = windows(x.astype(np.float64), **POOL, padding=NAN)
        same(largest(x), np.nanmax(taps, (4, 5)).astype(dtype))
        sums, counts = np.nansum(taps - zeros[0], (4, 5)), (~np.isnan(taps)).sum((4, 5))
        if is_float:
            same(average(x), (sums / counts).astype(dtype))
            continue
        bits = np.ceil(np.log2(counts)).astype(np.int64)
        multiplier = (((1 << 30) + 1) << bits) // counts
        same(average(x), clip(apply_scale(sums, multiplier, 30 + bits) + zeros[1], dtype))


@pytest.mark.parametrize(
    ("dtype", "sums", "accumulator"),
    [
        (np.float16, np.float16, "f16"),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16, "f32"),
        (ml_dtypes.float8_e4m3fn, np.float16, "f16"),
        (ml_dtypes.float8_e5m2, np.float16, "f16"),
    ],
)
def test_windows_of_narrow_floats_are_rounded_once(dtype, sums, accumulator):
    # Sums of such small integers are exact in f32.
    x, w = (integers(2, size, size, 4, low=-7, high=7).astype(dtype) for size in (5, 3))
    zero, bias, accumulated = one(0, dtype), np.ones(2, sums), f"acc_type = {accumulator}"
    taps = windows(x.astype(np.float32), **POOL, padding=NAN)
    products = np.einsum("nhwcij,oijc->nhwo", np.nan_to_num(taps), w.astype(np.float32)) + 1
    window = arrays(pad=POOL["pad"], stride=POOL["stride"], dilation=[1, 1])
    for op, operands, attributes, expected in [
        ("conv2d", [x, w, bias, zero, zero], f"{accumulated}, {window}", products.astype(sums)),
        (
            "avg_pool2d",
            [x, zero, zero],
            f"{accumulated}, {arrays(**POOL)}",
            np.nanmean(taps, (4, 5)).astype(dtype),
        ),
        ("max_pool2d", [x], arrays(**POOL), np.nanmax(taps, (4, 5)).astype(dtype)),
    ]:
        y = run_op(op, operands, f"?x?x?x?x{element_of(expected.dtype)}", attributes)
        np.testing.assert_array_equal(y, expected, strict=True)


def samples(length, numerator, denominator, offset, border):
    """The two sources of each sample, and how far it is from the first."""
    count = ((length - 1) * numerator - offset + border) // denominator + 1
    before, rest = np.divmod(np.arange(count) * denominator + offset, numerator)
    return np.maximum(before, 0), np.minimum(before + 1, length - 1), rest


@pytest.mark.parametrize(
    ("dtype", "sums"), [(np.float32, "f32"), (np.int8, "i32"), (np.int16, "i48")]
)
@pytest.mark.parametrize(
    ("rows", "columns"), [((4, 2, -1, 1), (2, 1, 0, 0)), ((3, 4, 2, -2), (6, 1, -3, 5))]
)
def test_resize(dtype, sums, rows, columns):
    is_float = dtype == np.float32
    shapes = [[*rows[:2], *columns[:2]], [rows[2], columns[2]], [rows[3], columns[3]]]
    operands = [np.zeros((2, 2, 2, 2), dtype), *shapes]
    element = element_of(dtype)
    nearest = compile_op("resize", operands, f"?x?x?x?x{element}", "mode = NEAREST_NEIGHBOR")
    bilinear = compile_op("resize", operands, f"?x?x?x?x{sums}", "mode = BILINEAR")
    for picture in PICTURES:
        x = floats(*picture, 3) if is_float else integers(*picture, 3, dtype=dtype)
        picked, mixed = x, x.astype(np.float64)
        for axis, scale in (1, rows), (2, columns):
            first, second, rest = samples(x.shape[axis], *scale)
            picked = picked.take(np.where(2 * rest >= scale[0], second, first), axis)
            weight = rest.reshape(-1, *[1] * (3 - axis))
            mixed = (
                mixed.take(first, axis) * (scale[0] - weight) + mixed.take(second, axis) * weight
            )
        same(nearest(x), picked)
        divisor = rows[0] * columns[0] if is_float else 1
        same(bilinear(x), (mixed / divisor).astype(FORMATS[element][-1]))


# Layouts, shapes and control flow

LAYOUTS = [
    (
        "pad",
        [[1, 0, 2, 3], one(7, np.int8)],
        "",
        lambda x: np.pad(x, [(1, 0), (2, 3)], constant_values=7),
    ),
    ("reshape", [[2, -1]], "", lambda x: x.reshape(2, x.size // 2)),
    ("reverse", [], "axis = 1 : i32", lambda x: x[:, ::-1]),
    ("slice", [[0, 1], [-1, 2]], "", lambda x: x[:, 1:3]),
    ("tile", [[2, 3]], "", lambda x: np.tile(x, (2, 3))),
    ("transpose", [], "perms = array<i32: 1, 0>", np.transpose),
]


@pytest.mark.parametrize(
    ("op", "rest", "attributes", "reference"), LAYOUTS, ids=[r[0] for r in LAYOUTS]
)
def test_a_layout(op, rest, attributes, reference):
    module = compile_op(op, [integers(2, 2), *rest], "?x?xi8", attributes)
    for x in integers(0, 4), integers(1, 4), integers(5, 18):
        same(module(x), reference(x))


def test_concat_and_a_reshape_to_rank_0():
    a, b = floats(2, 3), floats(2, 1)
    same(run_op("concat", [a, b, a], "?x?xf32", "axis = 1 : i32"), np.hstack([a, b, a]))
    same(run_op("reshape", [a[:1, :1], []], "f32"), a[0, 0, ...])


def test_gather_and_scatter():
    x, updates, rows = floats(2, 5, 3), floats(2, 2, 3), np.int32([[4, 0], [1, 2]])
    same(run_op("gather", [x, rows], "?x?x?xf32"), np.take_along_axis(x, rows[..., None], 1))
    expected = x.copy()
    np.put_along_axis(expected, rows[..., None], updates, 1)
    same(run_op("scatter", [x, rows, updates], "?x?x?xf32"), expected)


SHAPE = "!tosa.shape<1>"
SHAPE_OPS = {
    "add_shape": lambda a, b: a + b,
    "sub_shape": lambda a, b: a - b,
    "mul_shape": lambda a, b: a * b,
    "div_floor_shape": lambda a, b: a // b,
    "div_ceil_shape": lambda a, b: -(-a // b),
    "mod_shape": lambda a, b: a % b,
    "max_shape": max,
    "min_shape": min,
    "exp2_shape": lambda a: 2**a,
    "log2_floor_shape": lambda a: int(np.log2(a)),
    "log2_ceil_shape": lambda a: int(np.ceil(np.log2(a))),
}


@pytest.mark.parametrize("op", SHAPE_OPS)
def test_arithmetic_on_shapes(op):
    names = ["%a"] if "2" in op else ["%a", "%b"]
    module = function(
        "%x: <?x?xf32>, %item: <1xf32> -> <?xf32>",
        f"""%a = tosa.dim %x {{axis = 0 : i32}} : (<?x?xf32>) -> {SHAPE}
        %b = tosa.dim %x {{axis = 1 : i32}} : (<?x?xf32>) -> {SHAPE}
        %n = tosa.{op} {", ".join(names)} : ({", ".join([SHAPE] * len(names))}) -> {SHAPE}
        %r = tosa.tile %item, %n : (<1xf32>, {SHAPE}) -> <?xf32>""",
    )
    for sizes in (1, 1), (7, 3), (8, 2):
        assert len(module(floats(*sizes), floats(1))) == SHAPE_OPS[op](*sizes[: len(names)])


def test_a_reshape_to_sizes_that_are_picked_from_others():
    module = function(
        "%x: <?x?xf32> -> <?x?xf32>",
        f"""%a = tosa.dim %x {{axis = 0 : i32}} : (<?x?xf32>) -> {SHAPE}
        %b = tosa.dim %x {{axis = 1 : i32}} : (<?x?xf32>) -> {SHAPE}
        %all = tosa.concat_shape %a, %b, %a : ({SHAPE}, {SHAPE}, {SHAPE}) -> !tosa.shape<3>
        %start = "tosa.const"() <{{values = dense<1> : <1xi32>}}> : () -> <1xi32>
        %size = "tosa.const"() <{{values = dense<2> : <1xi32>}}> : () -> <1xi32>
        %last = tosa.slice_shape %all, %start, %size
            : (!tosa.shape<3>, <1xi32>, <1xi32>) -> !tosa.shape<2>
        %r = tosa.reshape %x, %last : (<?x?xf32>, !tosa.shape<2>) -> <?x?xf32>""",
    )
    x = floats(3, 5)
    same(module(x), x.reshape(5, 3))


def test_a_loop_with_a_branch_that_changes_the_size():
    state = "<i32>, <?xf32>"
    module = function(
        "%count: <i32>, %x: <?xf32> -> <?xf32>",
        f"""%zero = "tosa.const"() <{{values = dense<0> : <i32>}}> : () -> <i32>
        %one = "tosa.const"() <{{values = dense<1> : <i32>}}> : () -> <i32>
        %end:2 = "tosa.while_loop"(%count, %x) ({{
        ^bb0(%left: <i32>, %now: <?xf32>):
          %more = tosa.greater %left, %zero : (<i32>, <i32>) -> <i1>
          tosa.yield %more : <i1>
        }}, {{
        ^bb0(%left: <i32>, %now: <?xf32>):
          %isLast = tosa.equal %left, %one : (<i32>, <i32>) -> <i1>
          %next = "tosa.cond_if"(%isLast, %now) ({{
          ^bb0(%own: <?xf32>):
            %magnitude = tosa.abs %own : (<?xf32>) -> <?xf32>
            tosa.yield %magnitude : <?xf32>
          }}, {{
          ^bb0(%own: <?xf32>):
            %twice = tosa.concat %own, %own {{axis = 0 : i32}} : (<?xf32>, <?xf32>) -> <?xf32>
            tosa.yield %twice : <?xf32>
          }}) : (<i1>, <?xf32>) -> <?xf32>
          %fewer = tosa.sub %left, %one : (<i32>, <i32>) -> <i32>
          tosa.yield %fewer, %next : {state}
        }}) : ({state}) -> ({state})
        return %end#1 : <?xf32>""",
    )
    x = floats(3)
    same(module(np.int32(0), x), x)
    same(module(np.int32(3), x), np.tile(np.abs(x), 4))


def test_quantized_types_are_their_codes_and_a_rank_may_be_left_out():
    module = pliant.compile("""
    !q = !quant.uniform<u8:f32, 0.5:128>
    func.func @main(%x: tensor<?x!q>) -> tensor<?x!q> {
      %tail = "tosa.const"() <{values = dense<[255, 2]> : tensor<2xui8>}> : () -> tensor<2x!q>
      %both = tosa.concat %x, %tail {axis = 0 : i32} : (tensor<?x!q>, tensor<2x!q>) -> tensor<*x!q>
      %y = tosa.reverse %both {axis = 0 : i32} : (tensor<*x!q>) -> tensor<?x!q>
      return %y : tensor<?x!q>
    }""")
    same(module(np.uint8([200])), np.uint8([2, 255, 200]))


def test_the_scales_of_a_type_need_not_follow_a_transpose():
    module = pliant.compile("""
    !q = !quant.uniform<i8:f32:1, {0.5, 2.0}>
    func.func @main(%x: tensor<?x2x!q>) -> tensor<2x?xi32> {
      %turned = tosa.transpose %x {perms = array<i32: 1, 0>} : (tensor<?x2x!q>) -> tensor<2x?x!q>
      %y = tosa.cast %turned : (tensor<2x?x!q>) -> tensor<2x?xi32>
      return %y : tensor<2x?xi32>
    }""")
    x = integers(5, 2)
    same(module(x), x.T.astype(np.int32))


def test_the_clauses_of_later_versions_keep_their_lines():
    module = function(
        "%x: <?x?xi8> -> <?xi32>",
        """%bias = tosa.const values(dense<[[0.5, 300.0]]> : <1x2xf32>) : () -> <1x2xf32>
        %turned = tosa.transpose %x
            perms([1, 0]) {note = "kept"} : (<?x?xi8>) -> <?x?xi8>
        %wide = tosa.cast %turned input_unsigned(true) : (<?x?xi8>) -> <?x?xf32>
        %sums = tosa.sub %bias, %wide : (<1x2xf32>, <?x?xf32>) -> <?x?xf32>
        %r = tosa.argmax %sums axis(0) nan_mode<IGNORE> : (<?x?xf32>) -> <?xi32>""",
    )
    same(module(np.int8([[-1, 5], [3, -4]])), np.int32([1, 0]))
    with pytest.raises(pliant.RunError, match=r"line 6 \(tosa.sub\)"):
        module(integers(3, 2))


# Errors

CONVOLUTION = f"acc_type = f32, {arrays(**WINDOW)}"
PICTURE, ROWS = floats(1, 6, 6, 3), floats(2, 5, 3)
MISMATCHES = [
    ("add", [floats(2), floats(3)], "?xf32", "", "cannot broadcast size 3 against 2"),
    ("matmul", [ROWS, ROWS, ZERO, ZERO], "?x?x?xf32", "", "contracted"),
    (
        "conv2d",
        [PICTURE, floats(2, 1, 1, 4), floats(2), ZERO, ZERO],
        "?x?x?x?xf32",
        CONVOLUTION,
        "the input has 3 channels, but the weights expect 4",
    ),
    (
        "conv2d",
        [PICTURE, floats(2, 1, 1, 3), floats(3), ZERO, ZERO],
        "?x?x?x?xf32",
        CONVOLUTION,
        "broadcast",
    ),
    (
        "matmul",
        [ROWS, ROWS.mT, np.float32([1]), ZERO],
        "?x?x?xf32",
        "",
        "the zero point of floats must be 0",
    ),
    ("slice", [floats(4), [2], [3]], "?xf32", "", "4"),
    ("reshape", [floats(5), [2, -1]], "?x?xf32", "", "5"),
    ("gather", [ROWS, np.int32([[0], [5]])], "?x?x?xf32", "", "index 5 is out of range"),
    (
        "scatter",
        [ROWS, np.int32([[0], [-1]]), ROWS[:, :1]],
        "?x?x?xf32",
        "",
        "index -1 is out of range",
    ),
    ("table", [integers(3), integers(255)], "?xi8", "", "the table"),
    (
        "resize",
        [PICTURE[:, :0], [2, 1, 1, 1], [-1, 0], [1, 0]],
        "?x?x?x?xf32",
        "mode = BILINEAR",
        "cannot resize an empty axis",
    ),
    (
        "rescale",
        [
            integers(2, 3),
            integers(2, dtype=np.int32),
            integers(3),
            one(0, np.int8),
            one(0, np.int8),
        ],
        "?x?xi8",
        rescaling(per_channel=True),
        "the multiplier",
    ),
]


@pytest.mark.parametrize("case", MISMATCHES, ids=[case[0] for case in MISMATCHES])
def test_what_only_the_run_can_tell_is_checked(case):
    op, operands, results, attributes, message = case
    with pytest.raises(pliant.RunError, match=rf"line \d+ \(tosa.{op}\): .*{message}"):
        run_op(op, operands, results, attributes)
