"""ONNX Runtime's operators on quantized tensors."""

import ml_dtypes
import numpy as np
import pytest

import pliant
from microsoft_support import (
    Stored,
    assert_nearly_same_codes,
    codes,
    compare,
    floats,
    i32,
    run,
    run_onnxruntime,
    scales,
)
from onnx_support import assert_same

ROWS = [0, 1, 19]
EIGHT_BITS = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def unpacked(packed, bits):
    parts = [(packed >> shift) & (2**bits - 1) for shift in range(0, 8, bits)]
    return np.stack(parts, -1).reshape(*packed.shape[:-1], -1).astype(np.float64)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero", ["default", "packed"])
def test_matmul_nbits_with_a_short_last_block(bits, zero):
    zeros = Stored(codes(np.uint8, 5 * -(-3 * bits // 8))) if zero == "packed" else None
    stored = [Stored(codes(np.uint8, 5, 3, 4 * bits)), Stored(scales(5, 3)), zeros]
    calls = [[floats(2, rows, 75), *stored, None, Stored(floats(5))] for rows in ROWS]
    compare("MatMulNBits", calls, K=75, N=5, bits=bits, block_size=32)


@pytest.mark.parametrize("has_groups", [False, True])
def test_matmul_nbits_with_float_zero_points(has_groups):
    groups = Stored(i32(codes(np.uint8, 64, within=4))) if has_groups else None
    stored = [Stored(codes(np.uint8, 8, 4, 8)), Stored(scales(32)), Stored(floats(32) + 8), groups]
    compare("MatMulNBits", [[floats(n, 64), *stored] for n in ROWS], K=64, N=8, block_size=16)


def test_matmul_nbits_in_f16():
    stored = [Stored(codes(np.uint8, 5, 2, 16)), Stored(scales(10).astype(np.float16))]
    calls = [[floats(rows, 64).astype(np.float16), *stored] for rows in ROWS]
    compare("MatMulNBits", calls, 2e-3, K=64, N=5, block_size=32)


@pytest.mark.parametrize("level", [1, 4])
def test_activations_are_rounded_only_at_accuracy_level_4(level):
    x, packed, steps = floats(7, 64), codes(np.uint8, 5, 2, 16), scales(5, 2)
    blocks = x.reshape(7, 2, 32)
    if level == 4:
        unit = np.abs(blocks).max(2, keepdims=True) / 127
        blocks = np.rint(blocks / unit) * unit
    expected = np.einsum("mbk,nbk,nb->mn", blocks, unpacked(packed, 4) - 8, steps)
    inputs = [x, Stored(packed), Stored(steps)]
    [[y]] = run("MatMulNBits", [inputs], K=64, N=5, block_size=32, accuracy_level=level)
    assert_same(y, expected.astype(np.float32), 1e-5)


@pytest.mark.parametrize(
    ("changes", "attributes", "message"),
    [
        ({1: codes(np.uint8, 5, 2, 15)}, {}, "dimension 2 of the weights is 15, but 16 is needed"),
        ({1: codes(np.int8, 5, 2, 16)}, {}, "the weights must be u8"),
        ({2: scales(9)}, {}, "dimension 0 of the scales is 9, but 10 is needed"),
        ({3: codes(np.uint8, 10)}, {}, "dimension 0 of the zero points is 10, but 5 is needed"),
        ({4: i32([0] * 63)}, {}, "dimension 0 of g_idx is 63, but 64 is needed"),
        ({}, {"block_size": 24}, "'block_size' is 24, but must be a power of 2"),
        ({}, {"block_size": 64}, "dimension 1 of the weights is 2, but 1 is needed"),
        ({}, {"bits": 3}, "codes have 3 bits"),
        ({}, {"K": 63}, "dimension 1 of the input is 64, but 63 is needed"),
        ({}, {"weight_prepacked": 1}, "'weight_prepacked' is 1, but only 0 is supported"),
    ],
)
def test_a_malformed_matmul_nbits_is_named(changes, attributes, message):
    stored = {1: codes(np.uint8, 5, 2, 16), 2: scales(10)} | changes
    inputs = [floats(1, 64), *(Stored(stored[n]) if n in stored else None for n in range(1, 5))]
    with pytest.raises(pliant.CompileError, match=message) as raised:
        run("MatMulNBits", [inputs], **{"K": 64, "N": 5, "block_size": 32} | attributes)
    assert "'x1' is" in str(raised.value)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4(quant_type):
    stored = [Stored(codes(np.uint8, 53)), Stored(scales(7) * 50)]
    options = {"K": 21, "N": 5, "block_size": 16, "quant_type": quant_type}
    compare("MatMulBnb4", [[floats(rows, 21), *stored] for rows in ROWS], **options)
    # ONNX Runtime's CPU kernel is right only with `transB`.
    [[matrix]] = run_onnxruntime("MatMulBnb4", [[np.eye(21, dtype=np.float32), *stored]], **options)
    [[y]] = run("MatMulBnb4", [[floats(3, 5), *stored]], transB=0, **options)
    assert_same(y, floats(3, 5) @ matrix.T, 1e-5)


INDICES = [np.zeros((1, 0), np.int64), np.int64([[3]]), np.int64([[0, -1, 5], [-6, 6, -7]])]


@pytest.mark.parametrize(("bits", "has_zeros"), [(2, True), (4, False), (4, True), (8, False)])
def test_gather_from_packed_bytes(bits, has_zeros):
    table, steps = Stored(codes(np.uint8, 6, 6 * bits)), Stored(scales(6, 3))
    zeros = Stored(codes(np.uint8, 6, -(-3 * bits // 8))) if has_zeros else None
    calls = [[table, indices, steps, zeros] for indices in INDICES]
    compare("GatherBlockQuantized", calls, bits=bits, block_size=16)


@pytest.mark.parametrize(
    ("dtype", "has_zeros"),
    [(ml_dtypes.int4, True), (ml_dtypes.uint4, False), (ml_dtypes.float8_e4m3fn, False)],
)
def test_gather_along_the_quantized_axis(dtype, has_zeros):
    table = Stored(codes(np.int8, 3, 20, within=8).astype(dtype))
    zeros = Stored(codes(np.int8, 3, 2, within=8).astype(dtype)) if has_zeros else None
    calls = [[table, i32(indices * 3), Stored(scales(3, 2)), zeros] for indices in INDICES]
    compare("GatherBlockQuantized", calls, block_size=16, gather_axis=1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16])
def test_quantize_and_dequantize(dtype):
    parameters = [Stored(scales(3)), Stored(codes(dtype, 3, within=100))]
    compare("QuantizeLinear", [[floats(n, 2, 3), *parameters] for n in ROWS], axis=2)
    compare("DequantizeLinear", [[codes(dtype, n, 3), *parameters] for n in ROWS])


def quantization(dtype, seed=0, factor=1):
    zero = codes(np.int8, seed=seed, within=20).astype(np.int32) + (128 if dtype == np.uint8 else 0)
    return [Stored(scales(seed=seed) * np.float32(factor)), Stored(zero.astype(dtype))]


def operand(dtype, *shape, seed=0):
    return [codes(dtype, *shape, seed=seed), *quantization(dtype, seed)]


@EIGHT_BITS
@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul"])
def test_arithmetic(op, dtype):
    calls = [
        [*operand(dtype, n, 3, 9), *operand(dtype, 3, 1, seed=1), *quantization(dtype, 2)]
        for n in ROWS
    ]
    compare(op, calls)


def test_zero_points_may_be_left_out():
    a, b, c = (Stored(scales(seed=seed)) for seed in range(3))
    x, y, zero = codes(np.int8, 99), codes(np.int8, 99, seed=1), Stored(np.int8(0))
    [[expected]] = run_onnxruntime("QLinearAdd", [[x, a, zero, y, b, zero, c, zero]])
    [[actual]] = run("QLinearAdd", [[x, a, None, y, b, None, c]])
    assert_nearly_same_codes(actual, expected)


@pytest.mark.parametrize(
    ("op", "dtype", "attributes"),
    [
        ("QLinearLeakyRelu", np.int8, {"alpha": 0.3}),
        ("QLinearSigmoid", np.uint8, {}),
        ("QLinearGlobalAveragePool", np.uint8, {}),
        ("QLinearGlobalAveragePool", np.int8, {"channels_last": 1}),
        ("QLinearAveragePool", np.uint8, {"kernel_shape": [3, 2], "strides": [2, 1]}),
        (
            "QLinearAveragePool",
            np.int8,
            {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1, "channels_last": 1},
        ),
    ],
)
def test_one_operand(op, dtype, attributes):
    shapes = [(1, 3, 3, 3), (2, 9, 7, 5)]
    calls = [[*operand(dtype, *shape), *quantization(dtype, 1, 0.4)] for shape in shapes]
    compare(op, calls, **attributes)


@pytest.mark.parametrize("version", [12, 13])
def test_softmax(version):
    result = [Stored(np.float32(1 / 256)), Stored(np.uint8(0))]
    calls = [[*operand(np.uint8, n, 5, 3), *result] for n in ROWS[1:]]
    compare("QLinearSoftmax", calls, axis=1, opset=version)


def test_reduce_mean():
    """ONNX Runtime has no kernel for it."""
    x, scale, zero = operand(np.uint8, 4, 7, 50)
    inputs = [x, scale, zero, Stored(np.float32(0.01)), Stored(np.uint8(100))]
    [[y]] = run("QLinearReduceMean", [inputs], axes=[1], keepdims=0)
    means = (x.astype(np.float64) - zero.value).mean(1) * scale.value
    assert_nearly_same_codes(y, np.clip(np.rint(means / 0.01) + 100, 0, 255).astype(np.uint8))


@EIGHT_BITS
def test_concat_and_where(dtype):
    result = quantization(dtype, 2)
    calls = [[*result, *operand(dtype, n, 4), *operand(dtype, n, 9, seed=1)] for n in ROWS]
    compare("QLinearConcat", calls, axis=-1)
    calls = [
        [floats(n, 9) > 0, *operand(dtype, n, 9), *operand(dtype, 9, seed=1), *result] for n in ROWS
    ]
    compare("QLinearWhere", calls)


def test_convolution_and_pool_with_channels_last():
    filters = [codes(np.int8, 6, 2, 3, 3, within=64), scales(6), np.zeros(6, np.int8)]
    rest = [*map(Stored, filters), *quantization(np.uint8, 1, 4), Stored(i32(floats(6) * 900))]
    calls = [[*operand(np.uint8, n, h, 6, 4), *rest] for n, h in [(1, 1), (2, 9)]]
    compare("QLinearConv", calls, channels_last=1, group=2, pads=[1, 0, 1, 1], strides=[2, 1])
    compare("NhwcMaxPool", [call[:1] for call in calls], kernel_shape=[1, 3], strides=[1, 2])


def weights(dtype, shape, columns):
    values = codes(dtype, *shape, within=64), scales(*columns), codes(dtype, *columns, within=9)
    return list(map(Stored, values))


@pytest.mark.parametrize(("dtype", "columns"), [(np.uint8, ()), (np.int8, (7,))])
@pytest.mark.parametrize("is_quantized", [False, True])
def test_qgemm(dtype, columns, is_quantized):
    rest = [*weights(np.int8, (7, 33), columns), Stored(i32(floats(7) * 900))]
    rest += quantization(dtype, 1, 4) if is_quantized else []
    calls = [[*operand(dtype, 33, n), *rest] for n in ROWS]
    compare("QGemm", calls, transA=1, transB=1, alpha=0.7)


def test_integer_products_are_exact_at_the_extremes():
    a, b = np.full((3, 200), 255, np.uint8), np.tile(np.int8([-128, 127]), (200, 1))
    one = Stored(np.float32(1))
    [[y]] = run("MatMulIntegerToFloat", [[a, Stored(b), one, one]])
    assert_same(y, np.float32(a.astype(np.int64) @ b))


@pytest.mark.parametrize(("dtype", "columns"), [(np.uint8, ()), (np.int8, (7,))])
def test_products_to_floats(dtype, columns):
    b, scale, zero = weights(dtype, (33, 7), columns)
    bias, (a_scale, a_zero) = Stored(floats(7)), quantization(np.uint8)
    calls = [[codes(np.uint8, 2, n, 33), b, a_scale, scale, a_zero, zero, bias] for n in ROWS]
    compare("MatMulIntegerToFloat", calls)
    compare("DynamicQuantizeMatMul", [[floats(2, n, 33), b, scale, zero, bias] for n in ROWS])


@pytest.mark.parametrize(("direction", "columns"), [("forward", ()), ("bidirectional", (20,))])
def test_dynamically_quantized_lstm(direction, columns):
    count = 1 if direction == "forward" else 2
    matrices = [Stored(codes(np.int8, count, size, 20, within=64)) for size in (6, 5)]
    zeros = Stored(np.zeros((count, *columns), np.int8))
    parameters = [x for s in (0, 1) for x in (Stored(scales(count, *columns, seed=s) / 2), zeros)]
    calls = [
        [floats(s, b, 6), *matrices, Stored(floats(count, 40)), None, *states, None, *parameters]
        for s, b in [(1, 1), (4, 3)]
        for states in [[floats(count, b, 5, seed=seed) for seed in (0, 1)]]
    ]
    compare("DynamicQuantizeLSTM", calls, outputs=3, hidden_size=5, direction=direction)
