"""TOSA's integer arithmetic, bit for bit against MLIR's own lowering at static sizes."""

import subprocess

import numpy as np
import pytest

from conformance.upstream import Lowered
from mlir_text import floats, same
from tosa_support import Constant, arrays, integers, one, rescaling, run_op, text_of

PASSES = (
    "tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith{include-apply-rescale},tosa-to-tensor,"
    "canonicalize,arith-expand"
)
BYTES, HALVES = np.arange(-128, 128, dtype=np.int8), np.arange(-32768, 32768, dtype=np.int16)


def check(op, operands, result, attributes=""):
    rank = operands[0].ndim
    got = run_op(op, operands, "?x" * rank + result, attributes)
    text = text_of(op, operands, "x".join([*map(str, got.shape), result]), attributes, static=True)
    command = ["mlir-opt-22", f"--pass-pipeline=builtin.module(func.func({PASSES}))"]
    lowered = Lowered(subprocess.check_output(command, input=text, text=True))
    same(got, *lowered(*(operand for operand in operands if isinstance(operand, np.ndarray))))


@pytest.mark.parametrize(
    ("rounding", "scale"),
    [("SINGLE_ROUND", np.int32), ("DOUBLE_ROUND", np.int32), ("SINGLE_ROUND", np.int16)],
)
def test_rescale(rounding, scale):
    bits = np.iinfo(scale).bits
    multipliers = integers(12, dtype=scale, low=1 << (bits - 2))
    # A power of two gives ties.
    multipliers[::2] = 1 << (bits - 2)
    parts = [Constant(multipliers), Constant(np.arange(bits - 2, bits + 10, dtype=np.int8))]
    x = np.arange(-3000, 3000, dtype=np.int32).repeat(12).reshape(-1, 12)
    attributes = rescaling(rounding, scale32=bits == 32, per_channel=True)
    check("rescale", [x, *parts, one(0, np.int32), one(-5, np.int8)], "i8", attributes)


@pytest.mark.parametrize("side", ["input_unsigned", "output_unsigned"])
def test_rescale_of_unsigned_codes(side):
    operands = [BYTES, one(3 << 29, np.int32), one(30, np.int8), one(-56, "i1"), one(-126, "i1")]
    check("rescale", operands, "i8", rescaling(**{side: True}))


def test_tables():
    check("table", [BYTES, integers(256)], "i8")
    check("table", [HALVES, integers(513, dtype=np.int16) // 2], "i32")


@pytest.mark.parametrize(("dtype", "zeros"), [(np.int8, (-20, 9)), (np.int16, (0, 0))])
def test_avg_pool2d(dtype, zeros):
    operands = [integers(2, 9, 11, 16, dtype=dtype), *(one(zero, dtype) for zero in zeros)]
    window = arrays(kernel=[4, 7], stride=[1, 2], pad=[3, 2, 4, 6])
    check("avg_pool2d", operands, f"i{np.iinfo(dtype).bits}", f"acc_type = i32, {window}")


@pytest.mark.parametrize(
    ("mode", "result", "shapes"),
    [
        ("NEAREST_NEIGHBOR", "i8", ([4, 2, 2, 1], [-1, 0], [1, 0])),
        ("NEAREST_NEIGHBOR", "i8", ([3, 4, 6, 1], [2, -3], [-2, 5])),
        # MLIR 22 extrapolates at a negative offset, where TOSA's reference model repeats the edge.
        ("BILINEAR", "i32", ([4, 2, 2, 1], [1, 0], [3, 0])),
        ("BILINEAR", "i32", ([3, 4, 6, 1], [2, 3], [-2, 5])),
    ],
)
def test_resize(mode, result, shapes):
    check("resize", [integers(2, 5, 7, 3), *shapes], result, f"mode = {mode}")


@pytest.mark.parametrize("shift", [0, 1, 15, 31, 40])
def test_mul(shift):
    # The result has to fit in 32 bits.
    most = min(1 << (15 + shift // 2), np.iinfo(np.int32).max)
    a, b = integers(2, 999, dtype=np.int32, low=-most, high=most)
    check("mul", [a, b, one(shift, np.int8)], "i32")


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_a_right_shift_that_rounds(dtype):
    bits = np.iinfo(dtype).bits
    x, count = integers(999, dtype=dtype), integers(999, dtype=dtype, low=0, high=bits - 1)
    check("arithmetic_right_shift", [x, count], f"i{bits}", "round = true")


@pytest.mark.parametrize("result", ["i1", "i8", "i16", "i32"])
def test_cast(result):
    ties = np.arange(-300, 300, dtype=np.float32) / 2
    check("cast", [np.hstack([ties, floats(99) * 3e4, floats(99) * 3e9])], result)
    wide = integers(99, dtype=np.int32)
    check("cast", [BYTES if result == "i32" else np.hstack([wide, wide << 8, wide * 0])], result)
