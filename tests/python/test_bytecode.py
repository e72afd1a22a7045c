"""MLIR bytecode: what Pliant decodes, what it has a package print, and what is damaged."""

import io
import os
import random
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.mlir import serialize_portable_artifact

import pliant
from exporters import from_torch_mlir, in_torch, tool
from mlir_text import floats, same
from pliant._command import EXECUTABLE

WEIGHT = floats(6, 4)
LAYER = f"""
func.func @main(%x: <?x6xf32> loc("x"), %bias: <?x4xf32> loc("bias")) -> <?x4xf32> {{
  %w = arith.constant dense_resource<w> : <6x4xf32>
  %keep = arith.constant dense<[true, false, true, true]> : <4xi1>
  %sums = linalg.matmul ins(%x, %w : <?x6xf32>, <6x4xf32>) outs(%bias : <?x4xf32>) -> <?x4xf32>
  %y = linalg.generic {{
      indexing_maps = [affine_map<(i, j) -> ((j * 3 + 1) mod 4)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}} ins(%keep : <4xi1>) outs(%sums : <?x4xf32>) {{
  ^bb0(%kept: i1, %sum: f32):
    %wide = arith.extui %kept : i1 to i32
    %factor = arith.uitofp %wide : i32 to f32
    %e = arith.mulf %factor, %sum : f32
    linalg.yield %e : f32
  }} -> <?x4xf32>
  return %y : <?x4xf32>
}}
{{-# dialect_resources: {{builtin: {{w: "0x40000000{WEIGHT.tobytes().hex()}"}}}} #-}}
"""


def bytecode(text=LAYER, *flags, writer="mlir-opt-22"):
    return tool(writer, "--emit-bytecode", *flags, given=text)


def command(*arguments, python=""):
    """The native command. Without `python`, it has only itself to decode with."""
    environment = {**os.environ, "PLIANT_PYTHON": python}
    return subprocess.run(
        [EXECUTABLE, *arguments], capture_output=True, env=environment, check=False
    )


def complaint(data, directory, python=""):
    (path := directory / "model.mlirbc").write_bytes(data)
    process = command("compile", path, "--emit=core", python=python)
    assert process.returncode == 1
    return process.stderr.decode()


# Upstream dialects


@pytest.mark.parametrize(
    ("writer", "flags"),
    [
        ("mlir-opt-22", []),
        *[("mlir-opt-22", [f"--emit-bytecode-version={version}"]) for version in (0, 1, 4, 5)],
        ("torch-mlir-opt", []),
    ],
    ids=str,
)
def test_upstream_dialects_need_no_python(writer, flags, tmp_path):
    (path := tmp_path / "model.mlirbc").write_bytes(bytecode(LAYER, *flags, writer=writer))
    process = command("compile", path)
    assert process.returncode == 0, process.stderr
    module = pliant.load(tmp_path / "model.pliant")
    for rows in 0, 1, 19:
        x, bias = floats(rows, 6), floats(rows, 4)
        same(module(x=x, bias=bias), (x @ WEIGHT + bias) * np.float32([0, 1, 1, 1]))


def test_a_blob_stays_in_its_file(tmp_path):
    from torch_mlir import ir

    weight = np.ones(2**26, np.float32)
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(f"""func.func @main() -> tensor<{weight.size}xf32> {{
          %w = arith.constant dense<0.0> : tensor<{weight.size}xf32>
          return %w : tensor<{weight.size}xf32>
        }}""")
        constant = module.body.operations[0].regions[0].blocks[0].operations[0]
        blob = ir.DenseResourceElementsAttr.get_from_buffer(weight, "w", constant.result.type)
        constant.attributes["value"] = blob
        module.operation.write_bytecode(str(tmp_path / "model.mlirbc"))
    # This limit counts the heap, and not a file that is mapped for reading.
    limited = ["prlimit", f"--data={weight.nbytes // 2}", EXECUTABLE]
    subprocess.run([*limited, "compile", tmp_path / "model.mlirbc"], check=True)
    assert pliant.load(tmp_path / "model.pliant")().all()


def test_bytes_compile_and_errors_name_the_exporters_line():
    module = pliant.compile(bytecode())
    with pytest.raises(pliant.RunError, match=r"line 5 of <stdin> \(linalg.matmul\): dimension 0"):
        module(floats(2, 6), floats(3, 4))


def test_a_value_is_kept_by_the_name_that_it_prints_with():
    x, bias = floats(3, 6), floats(3, 4)
    same(pliant.compile(bytecode(), keep=["%0"]).run([x, bias])[1], x @ WEIGHT + bias)


def test_ops_that_were_written_as_unregistered_are_read_as_such():
    text = """func.func @main(%x: <?x2xf32>) -> <2x?xf32> {
      %y = "stablehlo.transpose"(%x) <{permutation = array<i64: 1, 0>}> : (<?x2xf32>) -> <2x?xf32>
      return %y : <2x?xf32>
    }"""
    x = floats(3, 2)
    same(pliant.compile(bytecode(text, "--allow-unregistered-dialect"))(x), x.T)


def test_a_self_checking_file(tmp_path):
    text = """func.func @main() {
      %x = arith.constant dense<[1, 2]> : <2xi32>
      "check.expect_eq"(%x, %x) : (<2xi32>, <2xi32>) -> ()
      return
    }"""
    (path := tmp_path / "test.mlirbc").write_bytes(bytecode(text, "--allow-unregistered-dialect"))
    assert command("check", path).stdout == b"1 passed, 0 failed\n"


# Dialects with encodings of their own


def layer(x, unused=None):
    return jnp.sort(jnp.tanh(x @ WEIGHT))[:, 2:].sum(1)


def exported(*unused):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 6"), np.float32)
    return jax.export.export(jax.jit(layer))(spec, *unused)


def written(module):
    module.operation.write_bytecode(file := io.BytesIO())
    return file.getvalue()


def from_jax(form):
    if form == "portable":
        return exported().mlir_module_serialized
    with jax.interpreters.mlir.make_ir_context():
        module = exported().mlir_module(serialized=False)
        return written(module) if form == "plain" else serialize_portable_artifact(module, form)


@pytest.mark.parametrize("form", ["portable", "plain", "0.9.0", "1.0.0"])
def test_stablehlo_from_jax(form):
    module = pliant.compile(from_jax(form))
    for x in floats(1, 6), floats(19, 6):
        same(module(x), np.asarray(layer(x)))


def test_a_serialized_export_keeps_its_names_and_unused_arguments(tmp_path):
    (path := tmp_path / "model.jax").write_bytes(exported(np.float32(0)).serialize())
    module, x = pliant.compile(path, dims={"batch": (1, 8)}), floats(5, 6)
    same(module(x, 0.0), np.asarray(layer(x)))


@pytest.mark.parametrize("output_type", ["torch", "linalg-on-tensors", "stablehlo"])
def test_bytecode_from_torch_mlir(output_type):
    def function(x):
        return x.softmax(1).cumsum(1)

    source = from_torch_mlir(function, floats(3, 5), dynamic=[[0]], output_type=output_type)
    module = pliant.compile(written(source))
    for x in floats(2, 5), floats(19, 5):
        same(module(x), in_torch(function, x))


def test_bytecode_from_iree():
    text = """util.func public @main(%x: <?xi32>) -> <?xi32> {
      %y = iree_linalg_ext.sort dimension(0) ins(%x : <?xi32>) outs(%x : <?xi32>) {
      ^bb0(%a: i32, %b: i32):
        %less = arith.cmpi slt, %a, %b : i32
        iree_linalg_ext.yield %less : i1
      } -> <?xi32>
      util.return %y : <?xi32>
    }"""
    assert pliant.compile(bytecode(text, writer="iree-opt"))([3, 1, 2]).tolist() == [1, 2, 3]


@pytest.mark.parametrize("op", ["arith.mulf", "stablehlo.multiply"])
def test_iree_encodes_even_the_builtin_dialect_otherwise(op):
    text = f"func.func @main(%x: <?xf32>) -> <?xf32> {{ %y = {op} %x, %x : <?xf32>\n"
    text += "return %y : <?xf32> }"
    assert pliant.compile(bytecode(text, writer="iree-opt"))([3.0]).tolist() == [9]


def test_the_command_of_the_package_runs_portable_bytecode(tmp_path):
    (path := tmp_path / "model.mlirbc").write_bytes(from_jax("portable"))
    arguments = ["run", path, "--input=2x6xf32=0"]
    assert b"2xf32=0 0" in subprocess.check_output([sys.executable, "-m", "pliant", *arguments])


def test_the_native_command_says_how_to_get_it_decoded(tmp_path):
    message = complaint(from_jax("portable"), tmp_path)
    assert "StableHLO's portable bytecode, from StableHLO_v" in message
    assert "run `python -m pliant`" in message
    assert "ops of stablehlo" in complaint(from_jax("plain"), tmp_path)
    assert "'absent', which is no program" in complaint(from_jax("plain"), tmp_path, "absent")


def test_a_package_that_is_missing_is_named(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['jax'] = None")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(pliant.CompileError, match="takes the Python package jax; install it"):
        pliant.compile(from_jax("portable"))


# Damage


def test_a_newer_version_is_named(tmp_path):
    data = bytearray(bytecode())
    data[4] = 2 * 7 + 1
    assert "version 7 of MLIR's bytecode, from MLIR22" in complaint(data, tmp_path)
    with pytest.raises(pliant.CompileError, match=r"(?s)version 7 .*damaged, or newer than"):
        pliant.compile(data)


def test_an_op_of_a_newer_stablehlo_is_named():
    data = from_jax("portable").replace(b"tanh_v2", b"tanh_v9")
    with pytest.raises(pliant.CompileError, match=r"newer than jax, .*vhlo.tanh_v9"):
        pliant.compile(data)


def test_a_file_that_is_cut_anywhere_says_so(tmp_path):
    for data in bytecode(), from_jax("portable"):
        for length in range(4, len(data), len(data) // 40):
            assert f"cut short: it ends after {length} bytes" in complaint(data[:length], tmp_path)


@pytest.mark.parametrize("writer", ["mlir-opt-22", "torch-mlir-opt"])
def test_a_changed_byte_gives_a_module_or_a_message(writer, tmp_path):
    whole, chance, refused = bytecode(writer=writer), random.Random(0), 0
    for _ in range(100):
        data = bytearray(whole)
        data[chance.randrange(4, len(data))] ^= chance.randrange(1, 256)
        (path := tmp_path / "model.mlirbc").write_bytes(data)
        process = command("compile", path, "--emit=core")
        assert process.returncode == int(b"model.mlirbc: error: " in process.stderr), process.stderr
        refused += b"damaged" in process.stderr
    assert refused > 20
