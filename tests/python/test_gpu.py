"""GPU code: what it compiles to, and what it computes in the emulator."""

import ctypes.util
import importlib.util
import itertools
import os
import re
import subprocess
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import pliant
from examples.demo import transformer_block
from mlir_text import founding
from onnx_support import parse
from pliant._compile import EXECUTABLE

VENDORS = ["gfx1100", "sm_80"]
DTYPES = {
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "float": np.float32,
    "double": np.float64,
}


def model(text):
    return parse(text, opset=21)


def emulated(source, target, **options):
    """Nothing may be left to the CPU."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", pliant.CompileWarning)
        return pliant.compile(source, target=target, emulate=True, **options)


def random(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def run_pliant(*arguments):
    done = subprocess.run([EXECUTABLE, *arguments], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def product(dtype, transpose_a=False, transpose_b=False):
    return model(f"""product ({dtype}[p, q] a, {dtype}[r, s] b) => ({dtype}[m, n] c) {{
        c = Gemm <transA = {int(transpose_a)}, transB = {int(transpose_b)}> (a, b) }}""")


def check_products(target, dtype, transposed, sizes):
    module = emulated(product(dtype, *transposed), target)
    for m, k, n in sizes:
        # Small integers keep every sum exact, in any order.
        generator = np.random.default_rng([m, k, n])
        a, b = (generator.integers(-4, 5, shape).astype(float) for shape in [(m, k), (k, n)])
        given = [
            (x.T if flip else x).astype(DTYPES[dtype])
            for x, flip in zip((a, b), transposed, strict=True)
        ]
        np.testing.assert_array_equal(module(*given), (a @ b).astype(DTYPES[dtype]), f"{m}x{k}x{n}")


ORIENTATIONS = list(itertools.product([False, True], repeat=2))


@pytest.mark.parametrize("target", VENDORS)
@pytest.mark.parametrize("transposed", ORIENTATIONS)
def test_f16_products_at_ragged_sizes(target, transposed):
    check_products(
        target, "float16", transposed, itertools.product([0, 1, 15, 16, 17, 129], repeat=3)
    )


@pytest.mark.parametrize("target", VENDORS)
@pytest.mark.parametrize("dtype", ["bfloat16", "float", "double"])
@pytest.mark.parametrize("transposed", [(False, True), (True, False)])
def test_products_of_other_types(target, dtype, transposed):
    check_products(target, dtype, transposed, [(1, 1, 1), (17, 15, 33), (16, 1064, 40), (3, 0, 2)])


@pytest.mark.parametrize("target", VENDORS)
@pytest.mark.parametrize(
    ("dtype", "transposed"),
    [("float16", (False, True)), ("float16", (True, False)), ("float", (False, False))],
)
def test_larger_tiles(target, dtype, transposed):
    check_products(target, dtype, transposed, [(24, 328, 6152), (72, 72, 24328), (65, 9, 24321)])


@pytest.mark.parametrize("target", VENDORS)
def test_transformer_block_has_nothing_on_the_cpu(target):
    block = transformer_block()
    on_gpu, on_cpu = emulated(block, target), pliant.compile(block)
    for shape in [(1, 1, 256), (2, 19, 256), (0, 3, 256)]:
        x = random(*shape)
        np.testing.assert_allclose(on_gpu(x), on_cpu(x), atol=1e-4)


@pytest.mark.parametrize("target", VENDORS)
def test_routed_expert_lists_what_stays_on_the_cpu(target):
    routed = model("""routed (float[n, 32] x, float[32] gate, float[32, 32] w) => (float[n, 32] y) {
        zero = Constant <value = float {0}> ()
        score = MatMul(x, gate)
        chosen = Greater(score, zero)
        [route] found = NonZero(chosen)
        rows = Transpose(found)
        tokens = GatherND(x, rows)
        raised = MatMul(tokens, w)
        expert = Tanh(raised)
        y = ScatterND <reduction = "add"> (x, rows, expert) }""")
    with pytest.warns(pliant.CompileWarning, match=r"(?s)run on the CPU.*'route' \(NonZero\)"):
        on_gpu = pliant.compile(routed, target=target, emulate=True)
    on_cpu = pliant.compile(routed)
    for count, gate in [(0, random(32)), (21, random(32)), (5, np.zeros(32, np.float32))]:
        inputs = random(count, 32), gate, random(32, 32)
        np.testing.assert_allclose(on_gpu(*inputs), on_cpu(*inputs), atol=1e-5)


@pytest.mark.parametrize("target", VENDORS)
def test_rows_of_any_length(target):
    module = emulated(model("f (float[m, n] x) => (float[m, n] y) { y = Softmax(x) }"), target)
    for shape in [(3, 1), (2, 33), (2, 129), (1, 5000), (2, 0)]:
        powers = np.exp(random(*shape))
        np.testing.assert_allclose(
            module(random(*shape)), powers / powers.sum(1, keepdims=True), rtol=1e-5
        )


@pytest.mark.parametrize("target", VENDORS)
def test_a_formula_loops_on_the_sum_of_its_row(target):
    module = emulated(
        """#each = affine_map<(i) -> (i)>
        func.func @main(%x: tensor<2x100xf32>) -> tensor<2xf32> {
          %one = arith.constant 1.0 : f32
          %half = arith.constant 0.5 : f32
          %zeros = arith.constant dense<0.0> : tensor<2xf32>
          %sums = linalg.reduce { arith.addf } ins(%x : tensor<2x100xf32>)
              outs(%zeros : tensor<2xf32>) dimensions = [1]
          %r = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
              ins(%sums : tensor<2xf32>) outs(%zeros : tensor<2xf32>) {
          ^bb0(%sum: f32, %unused: f32):
            %small = scf.while (%v = %sum) : (f32) -> f32 {
              %more = arith.cmpf ogt, %v, %one : f32
              scf.condition(%more) %v : f32
            } do {
            ^bb0(%w: f32):
              %next = arith.mulf %w, %half : f32
              scf.yield %next : f32
            }
            linalg.yield %small : f32
          } -> tensor<2xf32>
          return %r : tensor<2xf32>
        }""",
        target,
    )
    x = np.float32([[1] * 100, [3] * 100])
    np.testing.assert_array_equal(module(x), np.float32([100 / 128, 300 / 512]))


@pytest.mark.parametrize("target", VENDORS)
def test_a_loop_is_steered_by_data_on_the_device(target):
    module = emulated(
        model("""halve (float[n] x) => (float[n] y) {
        go = Constant <value = bool {1}> ()
        y = Loop("", go, x) <body = step (int64 i, bool on, float[n] v) => (bool more, float[n] w) {
            one = Constant <value = float {1}> ()
            half = Constant <value = float {0.5}> ()
            w = Mul(v, half)
            top = ReduceMax <keepdims = 0> (w)
            more = Greater(top, one) }> }"""),
        target,
    )
    np.testing.assert_array_equal(module(np.float32([3, 40])), np.float32([3, 40]) / 64)


@pytest.mark.parametrize("target", VENDORS)
def test_an_index_out_of_range_is_a_run_error(target):
    module = emulated(
        model("f (float[n] x, int64[m] i) => (float[m] y) { [pick] y = Gather(x, i) }"), target
    )
    with pytest.raises(pliant.RunError, match=r"'pick'.*index 7 is out of range for a size of 3"):
        module([1, 2, 3], [0, 7])
    np.testing.assert_array_equal(module([1, 2, 3], [2, -3]), [3, 1])


def test_tensors_stay_on_the_device_through_dlpack():
    negate = model("f (float[m, n] x) => (float[m, n] y) { y = Neg(x) }")
    x = random(3, 5)
    kept = emulated(negate, "sm_80", results_on_device=True)(x)
    assert isinstance(kept, pliant.DeviceArray)
    assert (kept.shape, kept.dtype, kept.__dlpack_device__()[0]) == ((3, 5), np.float32, 12)
    np.testing.assert_array_equal(emulated(negate, "gfx1100")(kept), x)
    with pytest.raises(pliant.RunError, match=r"input 'x' is on device 0 .* must be on the CPU"):
        pliant.compile(negate)(kept)


@pytest.mark.parametrize(("target", "library"), [("sm_90", "cuda"), ("gfx1100", "amdhip64")])
def test_a_missing_driver_is_named(target, library):
    if ctypes.util.find_library(library):
        pytest.skip("this machine has the driver")
    module = pliant.compile(product("float16"), target=target)
    with pytest.raises(pliant.RunError, match=f"this machine has no lib{library}"):
        module(random(2, 2, dtype=np.float16), random(2, 2, dtype=np.float16))


def test_the_hip_that_is_loaded_wins_over_a_newer_one(tmp_path):
    # The two stubs differ in the first function that they lack.
    for version, text in (6, "void hipDrvGetErrorString(void) {}"), (7, ""):
        name = f"libamdhip64.so.{version}"
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", tmp_path / name]
        subprocess.run(["clang-22", "-xc", "-", *flags], input=text, text=True, check=True)
    pliant.compile(product("float"), target="gfx1100").save(tmp_path / "m.pliant")

    def complaint(**variables):
        command = [EXECUTABLE, "run", tmp_path / "m.pliant", *["--input=1x1xf32=1"] * 2]
        env = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path), **variables}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False).stderr

    assert "lacks hipDrvGetErrorString" in complaint()
    assert "lacks hipMalloc" in complaint(LD_PRELOAD="libamdhip64.so.6")


@pytest.mark.parametrize("target", VENDORS)
def test_founding_check(target):
    output = run_pliant(
        "check", founding("batch_matmul_check.mlir"), "--target", target, "--emulate"
    )
    assert output.endswith("1 passed, 0 failed\n")


@pytest.fixture(params=["batch_matmul.mlir", "moe_expert.mlir", "product"])
def f16_program(request, tmp_path):
    if request.param != "product":
        return founding(request.param)
    onnx.save(product("float16"), tmp_path / "product.onnx")
    return tmp_path / "product.onnx"


def test_amd_code_uses_wmma_and_fits(f16_program, tmp_path):
    assembly = run_pliant("compile", f16_program, "--target=gfx1100", "--emit=asm")
    assert "v_wmma_f32_16x16x16_f16" in assembly
    assert set(re.findall(r"\.private_segment_fixed_size: (\d+)", assembly)) == {"0"}
    assert max(map(int, re.findall(r"\.group_segment_fixed_size: (\d+)", assembly))) <= 65536
    run_pliant("compile", f16_program, "--target=gfx1100", "-o", tmp_path / "module.pliant")


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_ptxas_accepts_the_ptx_without_spills(f16_program, target, tmp_path):
    triton = importlib.util.find_spec("triton")
    if not triton:
        pytest.skip("ptxas comes with the triton package, which is not installed")
    ptx = tmp_path / "kernels.ptx"
    run_pliant("compile", f16_program, "--target", target, "--emit=asm", "-o", ptx)
    assert "mma.sync.aligned.m16n8k16" in ptx.read_text()
    ptxas = Path(triton.origin).parent / "backends/nvidia/bin/ptxas"
    architecture = re.search(r"^\.target (\w+)", ptx.read_text(), re.M)[1]
    command = [ptxas, "-v", "-arch", architecture, ptx, "-o", tmp_path / "kernels.cubin"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}
