"""The tile kernels, as the scheduler plans them. Entries are small integers, so sums are exact."""

import platform
import struct
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest

import pliant
from onnx_support import with_weights
from pliant._command import EXECUTABLE

TARGETS = ["host", "x86-64-v3"] if platform.machine() == "x86_64" else ["host"]
NAMES = {np.float16: "float16", np.float32: "float", np.float64: "double"}


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def weights_section(module):
    """As docs/module-format.md lays it out."""
    (count,) = struct.unpack_from("<I", module, 12)
    sections = struct.iter_unpack("<IIQQQ", module[32 : 32 + 32 * count])
    return next(module[start : start + size] for kind, _, start, size, _ in sections if kind == 4)


@pytest.mark.parametrize(("dtype", "width"), [(np.float16, 16), (np.float32, 16), (np.float64, 8)])
def test_packed_weights_are_the_same_bytes_for_every_cpu(dtype, width, tmp_path):
    w = np.random.default_rng(0).standard_normal((40, 70)).astype(dtype)
    text = f"g ({NAMES[dtype]}[m, 40] x) => (y) {{ y = MatMul(x, w) }}"
    onnx.save(with_weights(text, w=w), tmp_path / "m.onnx")
    sections = set()
    for target in "x86-64-v3", "x86-64-v4", "aarch64":
        command = [EXECUTABLE, "compile", "m.onnx", f"--target={target}"]
        subprocess.run(command, cwd=tmp_path, check=True)
        sections.add(weights_section((tmp_path / "m.pliant").read_bytes()))
    (section,) = sections
    strips = np.pad(w, [(0, 0), (0, -70 % width)]).reshape(40, -1, width).transpose(1, 0, 2)
    assert strips.tobytes() in section


# On each side of each condition, for vectors of any width. The deepest fill a whole workspace.
SIZES = [
    *[(m, k, n) for m in (1, 3, 4, 6, 7, 12, 13) for k in (1, 15, 513) for n in (1, 4, 16, 129)],
    *[(m, 0, 16) for m in (1, 30)],
    *[(m, 100_000, n) for m in (1, 6) for n in (1, 3)],
    *[(m, 1600, 70) for m in (96, 97)],
    (30, 9000, 2),
    (30, 9000, 40),
    (1200, 24, 100),
    (300, 300, 700),
]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("transposed", [False, True])
def test_every_variant_of_a_product_of_two_inputs(target, dtype, transposed):
    name, shape = NAMES[dtype], "n, k" if transposed else "k, n"
    text = f"""g ({name}[m, k] a, {name}[{shape}] b) => (y) {{
        y = Gemm<transB = {int(transposed)}>(a, b) }}"""
    module = pliant.compile(with_weights(text), target=target)
    for m, k, n in SIZES:
        a, b = integers(m, k, dtype=dtype), integers(k, n, dtype=dtype)
        got = module(a, b.T.copy() if transposed else b)
        np.testing.assert_array_equal(got, a @ b, err_msg=f"{m}x{k}x{n}")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("k", "n"), [(20, 80), (600, 2), (700, 450), (50_000, 20)])
def test_every_variant_of_a_product_with_a_weight(target, k, n):
    w = integers(k, n)
    text = f"g (float[m, {k}] x) => (y) {{ p = MatMul(x, w) y = Relu(p) }}"
    module = pliant.compile(with_weights(text, w=w), target=target)
    for m in [0, 1, 2, 6, 7, 13, 25, *([1200] if k < 1000 else [])]:
        x = integers(m, k)
        np.testing.assert_array_equal(module(x), np.maximum(x @ w, 0), err_msg=f"{m} rows")


def test_encodings_that_have_no_kernel_together():
    text = """g (float16[m, k] a, bfloat16[k, n] b) => (y) {
        left = Cast<to = 1>(a)
        right = Cast<to = 1>(b)
        y = MatMul(left, right) }"""
    a, b = integers(9, 40), integers(40, 21)
    got = pliant.compile(with_weights(text))(a.astype(np.float16), b.astype(ml_dtypes.bfloat16))
    np.testing.assert_array_equal(got, a @ b)
