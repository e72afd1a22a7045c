"""The runtime built alone: installed for C programs, and cross-compiled for AArch64."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import pliant
from conformance.differential.machines import built
from onnx_support import assert_same, compile_text, count, parse

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "run_module.c"


def run(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_c_programs_find_the_installed_runtime(tmp_path):
    run("cmake", "--install", built("runtime"), "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(User C CXX)
        find_package(Pliant 0.1 REQUIRED)
        foreach(library Runtime RuntimeStatic)
          add_executable(${{library}} "{EXAMPLE}")
          target_link_libraries(${{library}} Pliant::${{library}})
        endforeach()""")
    compilers = ["-DCMAKE_C_COMPILER=clang-22", "-DCMAKE_CXX_COMPILER=clang++-22"]
    run("cmake", "-GNinja", ".", f"-DCMAKE_PREFIX_PATH={prefix}", *compilers, cwd=tmp_path)
    run("ninja", cwd=tmp_path)

    (description,) = prefix.rglob("pliant.pc")
    flags = run("pkgconf", "--cflags", "--libs", description).split()
    run("clang-22", EXAMPLE, *flags, "-o", tmp_path / "plain")

    compile_text("g (float[n] x) => (float[n] y) { y = Neg(x) }").save(tmp_path / "m.pliant")
    environment = {**os.environ, "LD_LIBRARY_PATH": str(description.parents[1])}
    for program in "Runtime", "RuntimeStatic", "plain":
        output = run(tmp_path / program, tmp_path / "m.pliant", "3", env=environment)
        assert output == "3xf32=-0 -1 -2\n"


#: Each has the shape of its input, that of its weight `w`, and nodes from `s` to `y`.
GRAPHS = {
    "packed product": ("n, 37", (37, 70), "p = MatMul(s, w) y = Erf(p)"),
    "f16 weights": (
        "n, 37",
        (37, 70),
        "h = Cast<to = 10>(w) v = Cast<to = 1>(h) y = MatMul(s, v)",
    ),
    "run-time operands": ("n, n", (1,), "y = Gemm<transB = 1>(s, s)"),
    "attention": (
        "2, n, 24",
        (24,),
        """k = Transpose<perm = [0, 2, 1]>(s) scores = MatMul(s, k) p = Softmax(scores)
           mixed = MatMul(p, s) y = LayerNormalization(mixed, w)""",
    ),
    "convolution": ("1, 32, n, n", (32, 32, 3, 3), "y = Conv<pads = [1, 1, 1, 1]>(s, w)"),
    "selection": (
        "n",
        (1,),
        "m = Greater(s, w) k = Compress(s, m) a = Constant<value_int = 0>() y = CumSum(k, a)",
    ),
}


@pytest.fixture(scope="module")
def on_aarch64():
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", built("aarch64") / "bin/run_module"]


@pytest.mark.parametrize("name", GRAPHS)
def test_aarch64(name, on_aarch64, tmp_path):
    shape, weight_shape, nodes = GRAPHS[name]
    model = parse(f"g (float[{shape}] x) => (y) {{ s = Sin(x) {nodes} }}")
    weight = np.random.default_rng(0).standard_normal(weight_shape, np.float32) / 4
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    pliant.compile(model, target="aarch64").save(tmp_path / "m.pliant")
    for n in 1, 3, 4, 5, 7, 17, 45:
        x = count(*map(int, shape.replace("n", str(n)).split(",")))
        (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
        sizes, numbers = run(*on_aarch64, tmp_path / "m.pliant", str(n)).split("xf32=")
        actual = np.array(numbers.split(), np.float32).reshape([*map(int, sizes.split("x"))])
        assert_same(actual, expected, 2e-5, f"n = {n}")
