"""The plain reading of a model, and `compare`, which uses it."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch

import pliant
from mlir_text import expand
from onnx_support import assert_same, normal, onnxruntime_session, with_weights
from pliant import _compare

LAYER = """g (float[n, 64, h, w] x) => (y) {
    [conv] c = Conv(x, k)
    [gate] e = Erf(c)
    [shares] y = Softmax(e) }"""

STABLEHLO = """func.func @main(%x: <?x3xbf16>) -> <?x3xbf16> {
  %a = stablehlo.tanh %x : <?x3xbf16>
  %b = stablehlo.multiply %a, %x : <?x3xbf16>
  return %b : <?x3xbf16>
}"""

LINALG = """func.func @main(%x: <2x2xf32>) -> <2x2xf32> {
  %room = tensor.empty() : <2x2xf32>
  %e = linalg.exp ins(%x : <2x2xf32>) outs(%room : <2x2xf32>) -> <2x2xf32>
  %y = linalg.matmul ins(%e, %x : <2x2xf32>, <2x2xf32>) outs(%x : <2x2xf32>) -> <2x2xf32>
  return %y : <2x2xf32>
}"""


@pytest.fixture
def layer(tmp_path):
    onnx.save(with_weights(LAYER, k=normal(64, 64, 3, 3) / 16), tmp_path / "layer.onnx")
    return tmp_path / "layer.onnx"


def test_the_reference_fuses_nothing_and_takes_no_shortcut(layer):
    x = normal(1, 64, 6, 6)
    plain, fast = pliant.compile(layer, reference=True), pliant.compile(layer)
    assert_same([plain(x)], onnxruntime_session(onnx.load(layer)).run(None, {"x": x}), 1e-5)
    assert any("gate" in kernel.origin for kernel in plain.profile(x))
    operations = [sum(it.operations for it in module.profile(x)) for module in (plain, fast)]
    assert operations == [2 * 16 * 9 * 64 * 64, 2 * 36 * 64 * 64]


def test_the_reference_sums_in_f64():
    module = pliant.compile(
        with_weights("g (float[n] x) => (y) { y = MatMul(x, x) }"), reference=True
    )
    x = np.float32([4096, *[1] * 10])
    assert module(x) == 2**24 + 10


def test_the_reference_is_not_for_a_gpu(layer):
    with pytest.raises(pliant.CompileError, match="the reference runs on a CPU"):
        pliant.compile(layer, reference=True, target="sm_80")


def compare(capsys, *arguments):
    status = _compare.main(list(map(str, arguments)))
    return status, "".join(capsys.readouterr())


def test_compare_needs_no_other_package(layer):
    blocked = "import sys; sys.modules.update(onnx=None, onnxruntime=None, torch=None)"
    code = f"{blocked}; from pliant.__main__ import main; main()"
    command = [sys.executable, "-c", code, "compare", layer, "--input=1x64x5x5xf32=1"]
    assert subprocess.check_output(command, text=True) == "all 3 nodes agree with the reference\n"


@pytest.mark.parametrize(
    ("text", "value"), [(STABLEHLO, "2x3xbf16=0.7"), (LINALG, "2x2xf32=1,2,3,4")]
)
def test_compare_mlir(text, value, tmp_path, capsys):
    (tmp_path / "m.mlir").write_text(expand(text))
    status, output = compare(capsys, tmp_path / "m.mlir", f"--input={value}")
    assert (status, output) == (0, "all 2 nodes agree with the reference\n")


def test_compare_names_a_node_of_a_pytorch_program(tmp_path, capsys):
    class Noisy(torch.nn.Module):
        def forward(self, x):
            return (x.sin() + torch.rand_like(x)).exp()

    torch.export.save(torch.export.export(Noisy(), (torch.ones(9),)), tmp_path / "m.pt2")
    status, output = compare(capsys, tmp_path / "m.pt2", "--input=x=9xf32=1")
    assert status == 1
    assert "rand_like" in output.partition(" is the first to differ from the reference")[0]


def test_compare_finds_a_difference_that_only_fusion_makes(tmp_path, capsys):
    """Stored as f16, the square overflows."""
    text = """g (float16[n] x) => (y) {
        [negate] a = Neg(x)
        [square] b = Mul(a, a)
        [root] c = Sqrt(b)
        [last] y = Abs(c) }"""
    onnx.save(with_weights(text), tmp_path / "m.onnx")
    status, output = compare(capsys, tmp_path / "m.onnx", "--reference", "--input=9xf16=1000")
    assert status == 1
    assert output.startswith("node 'root' (Sqrt) is the first to differ from the reference")
