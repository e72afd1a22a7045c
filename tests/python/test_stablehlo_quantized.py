"""StableHLO's quantized types, against the specification's formulas in NumPy."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

import pliant
from mlir_text import RNG, floats, function, same

DTYPES = {
    "i4": ml_dtypes.int4,
    "u4": ml_dtypes.uint4,
    "i8": np.int8,
    "u8": np.uint8,
    "i16": np.int16,
    "i32": np.int32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}


@dataclass
class Uniform:
    storage: str
    scale: float | list
    zero: int | list = 0
    axis: int | None = None
    bounds: tuple | None = None
    expressed: str = "f32"

    def __str__(self):
        pairs = zip(np.atleast_1d(self.scale), np.atleast_1d(self.zero), strict=True)
        parameters = ", ".join(f"{scale:.17e}:{zero}" for scale, zero in pairs)
        bounds = "<{}:{}>".format(*self.bounds) if self.bounds else ""
        rest = f", {parameters}" if self.axis is None else f":{self.axis}, {{{parameters}}}"
        return f"!quant.uniform<{self.storage}{bounds}:{self.expressed}{rest}>"

    def spread(self, values, x, dtype):
        shape = [-1 if axis == self.axis else 1 for axis in range(x.ndim)]
        return np.reshape(values, shape).astype(dtype)

    def range(self):
        limits = ml_dtypes.iinfo(DTYPES[self.storage])
        return self.bounds or (int(limits.min), int(limits.max))

    def random(self, *shape):
        return RNG.integers(*self.range(), shape, endpoint=True).astype(DTYPES[self.storage])

    def centered(self, codes):
        return codes.astype(np.int64) - self.spread(self.zero, codes, np.int64)

    def nearest(self, steps):
        shifted = steps + self.spread(self.zero, steps, steps.dtype)
        codes = np.rint(shifted.astype(np.float64)).clip(*self.range())
        return codes.astype(np.int64).astype(DTYPES[self.storage])

    def quantize(self, x):
        return self.nearest(x / self.spread(self.scale, x, x.dtype))

    def dequantize(self, codes):
        dtype = DTYPES[self.expressed]
        return self.centered(codes).astype(dtype) * self.spread(self.scale, codes, dtype)


A, B, C = Uniform("i8", 0.1, -3), Uniform("i8", 0.03, 5), Uniform("i8", 0.21, 7)
COLUMNS = Uniform("i8", [0.1, 0.3, 0.07], [0, 3, -4], axis=1)


def identical(got, want):
    assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())


@pytest.mark.parametrize(
    "q",
    [
        A,
        COLUMNS,
        Uniform("u8", 0.3, 131),
        Uniform("i8", 0.3, 1, bounds=(-127, 100)),
        Uniform("i4", [0.1, 0.3, 0.7], [0, 3, -4], axis=1),
        Uniform("u4", 0.3, 7),
        Uniform("i16", 0.3, -1001),
        Uniform("i32", 1e-3, 1),
        Uniform("i8", 0.3, 3, expressed="bf16"),
        Uniform("i8", 0.3, 3, expressed="f16"),
        Uniform("i8", 0.3, 3, expressed="f64"),
    ],
    ids=str,
)
def test_a_round_trip(q):
    plain, coded = f"<?x3x{q.expressed}>", f"<?x3x{q}>"
    module = function(
        f"%x: {plain} -> {coded}, {plain}",
        f"""%q = stablehlo.uniform_quantize %x : ({plain}) -> {coded}
        %y = stablehlo.uniform_dequantize %q : ({coded}) -> {plain}
        return %q, %y : {coded}, {plain}""",
    )
    for rows in 0, 1, 300:
        near_ties = (RNG.integers(-150, 150, (rows, 3)) + 0.5) * q.scale
        near_ties[-1:] = np.inf, -np.inf, 0
        x = near_ties.astype(DTYPES[q.expressed])
        codes, y = module(x)
        identical(codes, q.quantize(x))
        identical(y, q.dequantize(codes))


@pytest.mark.parametrize(
    ("op", "reference"),
    [("add", np.add), ("multiply", np.multiply), ("maximum", np.maximum)],
)
def test_arithmetic_is_that_of_the_values(op, reference):
    # With these scales the values are exact, and many results are ties.
    p, q, r = Uniform("i8", 0.5, -3), Uniform("i8", 0.125, 5), Uniform("i8", 1.0, 7)
    module = function(
        f"%a: <?x{p}>, %b: <?x{q}> -> <?x{r}>",
        f"%r = stablehlo.{op} %a, %b : (<?x{p}>, <?x{q}>) -> <?x{r}>",
    )
    a, b = p.random(1000), q.random(1000)
    same(module(a, b), r.quantize(reference(p.dequantize(a), q.dequantize(b))))


def test_comparing_selecting_and_requantizing():
    module = function(
        f"%a: <?x3x{A}>, %b: <?x3x{B}> -> <?x3x{COLUMNS}>",
        f"""%less = stablehlo.compare LT, %a, %b : (<?x3x{A}>, <?x3x{B}>) -> <?x3xi1>
        %c = stablehlo.select %less, %a, %b : (<?x3xi1>, <?x3x{A}>, <?x3x{B}>) -> <?x3x{C}>
        %r = stablehlo.uniform_quantize %c : (<?x3x{C}>) -> <?x3x{COLUMNS}>""",
    )
    a, b = A.random(100, 3), B.random(100, 3)
    least = C.quantize(np.minimum(A.dequantize(a), B.dequantize(b)))
    same(module(a, b), COLUMNS.quantize(C.dequantize(least)))


def test_moving_keeps_codes_that_no_float_could_tell_apart():
    q = Uniform("i32", 0.1, 3)
    columns, rows = (Uniform("i32", [0.1, 0.3], [1, 2], axis) for axis in (1, 0))
    module = function(
        f"%a: <?x{q}>, %b: <?x2x{columns}> -> <?x{q}>, <2x?x{rows}>",
        f"""%fill = stablehlo.constant() <{{value = dense<123456789> : <i32>}}> : () -> tensor<{q}>
        %back = stablehlo.reverse %a, dims = [0] : <?x{q}>
        %both = stablehlo.concatenate %a, %back, dim = 0 : (<?x{q}>, <?x{q}>) -> <?x{q}>
        %padded = stablehlo.pad %both, %fill, low = [1], high = [0], interior = [0]
            : (<?x{q}>, tensor<{q}>) -> <?x{q}>
        %turned = stablehlo.transpose %b, dims = [1, 0] : (<?x2x{columns}>) -> <2x?x{rows}>
        return %padded, %turned : <?x{q}>, <2x?x{rows}>""",
    )
    for count in 0, 1, 9:
        a, b = q.random(count), columns.random(count, 2)
        same(module(a, b), (np.concatenate([np.int32([123456789]), a, a[::-1]]), b.T))


def test_a_reduction_works_in_the_type_of_its_body():
    narrow, wide = Uniform("i8", 0.5, -3), Uniform("i32", 0.25, 9)
    module = function(
        f"%x: <?x?x{narrow}>, %start: tensor<{narrow}> -> <?x{wide}>",
        f"""%r = stablehlo.reduce(%x init: %start) across dimensions = [1]
            : (<?x?x{narrow}>, tensor<{narrow}>) -> <?x{wide}>
          reducer(%a: tensor<{wide}>, %b: tensor<{wide}>) {{
            %sum = stablehlo.add %a, %b : tensor<{wide}>
            stablehlo.return %sum : tensor<{wide}>
          }}""",
    )
    for shape in (3, 0), (1, 1), (5, 70):
        x = narrow.random(*shape)
        same(module(x, np.int8(-3)), wide.quantize(narrow.dequantize(x).sum(1)))


def test_a_loop_carries_codes():
    module = function(
        f"%x: <?x{A}>, %trips: <i32> -> <i32>, <?x{A}>",
        f"""%one = stablehlo.constant dense<1> : <i32>
        %r:2 = stablehlo.while(%left = %trips, %y = %x) : <i32>, <?x{A}>
          cond {{
            %more = stablehlo.compare GE, %left, %one : (<i32>, <i32>) -> <i1>
            stablehlo.return %more : <i1>
          }} do {{
            %fewer = stablehlo.subtract %left, %one : <i32>
            %z = stablehlo.negate %y : <?x{A}>
            stablehlo.return %fewer, %z : <i32>, <?x{A}>
          }}""",
    )
    x = A.random(50)
    same(module(x, np.int32(1))[1], A.quantize(-A.dequantize(x)))


@pytest.mark.parametrize(
    "q", [COLUMNS, Uniform("i4", [0.1, 0.3, 0.7], [0, 0, 0], axis=1), Uniform("u8", 0.1, 128)]
)
def test_floats_times_quantized_weights(q):
    w = q.random(40, 3)
    # Codes may be written without their sign.
    written = w.view(np.int8) if q.storage == "u8" else w.astype(np.int8)
    module = function(
        "%x: <?x40xf32> -> <?x3xf32>",
        f"""%w = "stablehlo.constant"()
            {{value = dense<{written.tolist()}> : <40x3xi{q.storage[1:]}>}} : () -> <40x3x{q}>
        %r = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
            : (<?x40xf32>, <40x3x{q}>) -> <?x3xf32>""",
    )
    for rows in 0, 1, 19:
        x = floats(rows, 40)
        same(module(x), x @ q.dequantize(w), 1e-4)


@pytest.mark.parametrize("storage", ["i8", "u8"])
def test_a_product_into_32_bits_is_exact(storage):
    left = Uniform(storage, 0.1, 127)
    right = Uniform("i8", [0.1, 0.3, 0.07], [0, -128, 0], axis=0)
    sums = Uniform("i32", [0.1 * scale for scale in right.scale], [0, 0, 0], axis=1)
    module = function(
        f"%a: <?x?x{left}>, %b: <3x?x{right}> -> <?x3x{sums}>",
        f"""%r = stablehlo.dot_general %a, %b, contracting_dims = [1] x [1]
            : (<?x?x{left}>, <3x?x{right}>) -> <?x3x{sums}>""",
    )
    for rows, terms in (0, 5), (2, 0), (1, 1), (9, 5001):
        a, b = left.random(rows, terms), right.random(3, terms)
        same(module(a, b), (left.centered(a) @ right.centered(b).T).astype(np.int32))


def test_a_batch_of_16_bit_products_with_a_scale_for_each():
    left, result = Uniform("i16", 2.0**-10, 9), Uniform("i32", 2.0**-3, -5)
    right = Uniform("i16", [0.5, 0.25], [0, 0], axis=2)
    module = function(
        f"%a: <2x?x64x{left}>, %b: <64x5x2x{right}> -> <2x?x5x{result}>",
        f"""%r = stablehlo.dot_general %a, %b,
            batching_dims = [0] x [2], contracting_dims = [2] x [0]
            : (<2x?x64x{left}>, <64x5x2x{right}>) -> <2x?x5x{result}>""",
    )
    a, b = left.random(2, 7, 64), right.random(64, 5, 2)
    values = np.einsum("bmk,knb->bmn", left.dequantize(a), right.dequantize(b), dtype=np.float64)
    same(module(a, b), result.quantize(values))


@pytest.mark.parametrize("is_hybrid", [False, True])
def test_a_convolution_pads_with_the_value_zero(is_hybrid):
    left, result = Uniform("i8", 0.125, -100), Uniform("i8", 16.0, 3)
    filters = Uniform("i8", [0.5, 0.25, 0.125], [0, 0, 0], axis=2)
    given, made = ("f32", "f32") if is_hybrid else (left, result)
    module = function(
        f"%x: <?x?x4x{given}>, %w: <3x4x3x{filters}> -> <?x3x?x{made}>",
        f"""%r = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, f, 0],
            window = {{pad = [[1, 1]]}} {{batch_group_count = 1, feature_group_count = 1}}
            : (<?x?x4x{given}>, <3x4x3x{filters}>) -> <?x3x?x{made}>""",
    )
    for batch, length in (0, 2), (1, 1), (2, 21):
        x, w = left.random(batch, length, 4), filters.random(3, 4, 3)
        padded = np.pad(left.dequantize(x), [(0, 0), (1, 1), (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, 3, 1)
        y = np.einsum("bpit,tio->bop", windows, filters.dequantize(w))
        if is_hybrid:
            same(module(left.dequantize(x), w), y)
        else:
            same(module(x, w), result.quantize(y))


@pytest.mark.parametrize(
    ("signature", "body", "message"),
    [
        (
            f"%x: <2x4xf32> -> <2x4x{COLUMNS}>",
            f"%r = stablehlo.uniform_quantize %x : (<2x4xf32>) -> <2x4x{COLUMNS}>",
            r"line 2 \(stablehlo.uniform_quantize\): .* 4 slices .* but 3 scales",
        ),
        (
            f"%r: <3x{COLUMNS}> -> <3x{COLUMNS}>",
            "",
            r"argument 0 is i8\[3\], but is quantized along axis 1",
        ),
        (
            "%x: <2xi8> -> <2xf32>",
            "%r = stablehlo.uniform_dequantize %x : (<2xi8>) -> <2xf32>",
            "it cannot turn tensor<2xi8> into tensor<2xf32>",
        ),
        (
            f"%x: <2x{Uniform('i8', 0.5, 200)}> -> <2xf32>",
            f"%r = stablehlo.uniform_dequantize %x : (<2x{Uniform('i8', 0.5, 200)}>) -> <2xf32>",
            "the zero point 200 does not fit",
        ),
        (
            f"%a: <2x3x{A}>, %b: <2x3x{COLUMNS}> -> <2x2x{C}>",
            f"""%r = stablehlo.dot_general %a, %b, contracting_dims = [1] x [1]
                : (<2x3x{A}>, <2x3x{COLUMNS}>) -> <2x2x{C}>""",
            "cannot be quantized along axis 1, which is summed",
        ),
        (
            f"%x: <2xf32> -> <2x{A}>",
            f'%r = "stablehlo.constant"() {{value = dense<1.0> : <2xf32>}} : () -> <2x{A}>',
            r"line 2 \(stablehlo.constant\): .* must be its codes",
        ),
    ],
    ids=["scales", "axis", "plain", "zero", "summed", "constant"],
)
def test_malformed_quantization_is_refused(signature, body, message):
    with pytest.raises(pliant.CompileError, match=message):
        function(signature, body)
