"""TOSA as torch-mlir writes it, against PyTorch, and an integer network against IREE."""

import numpy as np
import pytest
import torch
from iree import compiler as iree_compiler
from iree import runtime as iree_runtime
from iree.compiler import ir as iree_ir
from torch import nn
from torch_mlir import fx

import pliant
from mlir_text import expand, same
from tosa_support import integers


class Upsampling(nn.Module):
    def forward(self, x):
        return nn.functional.interpolate(x, scale_factor=2.0, mode="bilinear").mean((2, 3))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.norm, self.mix = nn.Embedding(11, 8), nn.LayerNorm(8), nn.Linear(8, 24)

    def forward(self, ids):
        q, k, v = self.mix(self.norm(self.words(ids))).chunk(3, -1)
        return nn.functional.gelu((q @ k.mT).softmax(-1) @ v).cumsum(1)


def convolutions():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, 2, 1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.Conv2d(8, 16, 3, 1, 1, groups=8),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(16, 4, 3, 2),
        nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        Upsampling(),
        nn.Linear(4, 5),
    )


def lowered(module, example, **options):
    return pliant.compile(str(fx.export_and_import(module, example, output_type="tosa", **options)))


@pytest.mark.parametrize(
    ("make", "example"),
    [
        (convolutions, lambda: torch.randn(2, 3, 16, 12)),
        (Attention, lambda: torch.randint(11, (2, 5))),
    ],
)
def test_a_module_of_pytorch(make, example):
    torch.manual_seed(0)
    module, x = make().eval(), example()
    same(lowered(module, x)(x.numpy()), module(x).detach().numpy())


def test_a_module_with_a_dynamic_batch():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 4, 3, 1, 1), nn.Tanh(), nn.MaxPool2d(2)).eval()
    compiled = lowered(module, torch.randn(2, 3, 8, 6), dynamic_shapes=[{0: torch.export.Dim("n")}])
    for batch in 0, 1, 5:
        x = torch.randn(batch, 3, 8, 6)
        same(compiled(x.numpy()), module(x).detach().numpy())


def integer_network(batch):
    """In the generic form, which is all that IREE's later MLIR shares with ours."""

    def constant(name, values):
        declared = f"<{'x'.join(map(str, values.shape))}xi{8 * values.itemsize}>"
        dense = f"dense<{values.tolist()}> : {declared}"
        return f'%{name} = "tosa.const"() {{values = {dense}}} : () -> {declared}'

    rng = np.random.default_rng(0)
    constants = {
        "filters": rng.integers(-127, 128, (8, 3, 3, 4), np.int8),
        "bias": rng.integers(-9999, 9999, 8, np.int32),
        "multipliers": rng.integers(1 << 30, 1 << 31, 8, np.int32),
        "shifts": rng.integers(39, 42, 8, np.int8),
        "table": rng.integers(-128, 128, 256, np.int8),
        "zero": np.int8([0]),
        "point": np.int8([-7]),
        "none": np.int32([0]),
    }
    lines = "\n".join(constant(name, values) for name, values in constants.items())
    x, sums, codes = f"<{batch}x9x9x4xi8>", f"<{batch}x5x5x8xi32>", f"<{batch}x5x5x8xi8>"
    y = f"<{batch}x9x9x8xi32>"
    return expand(f"""
    func.func @main(%x: {x}) -> {y} {{
      {lines}
      %sums = "tosa.conv2d"(%x, %filters, %bias, %point, %zero) {{acc_type = i32,
          dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 2, 2>}}
          : ({x}, <8x3x3x4xi8>, <8xi32>, <1xi8>, <1xi8>) -> {sums}
      %codes = "tosa.rescale"(%sums, %multipliers, %shifts, %none, %point) {{scale32 = true,
          rounding_mode = #tosa.rounding_mode<DOUBLE_ROUND>, per_channel = true,
          input_unsigned = false, output_unsigned = false}}
          : ({sums}, <8xi32>, <8xi8>, <1xi32>, <1xi8>) -> {codes}
      %mapped = "tosa.table"(%codes, %table) : ({codes}, <256xi8>) -> {codes}
      %means = "tosa.avg_pool2d"(%mapped, %point, %zero) {{acc_type = i32,
          kernel = array<i64: 3, 3>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}}
          : ({codes}, <1xi8>, <1xi8>) -> {codes}
      %scale = "tosa.const_shape"() {{values = dense<[4, 2, 4, 2]> : <4xindex>}}
          : () -> !tosa.shape<4>
      %edge = "tosa.const_shape"() {{values = dense<0> : <2xindex>}} : () -> !tosa.shape<2>
      %y = "tosa.resize"(%means, %scale, %edge, %edge) {{mode = #tosa.resize_mode<BILINEAR>}}
          : ({codes}, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> {y}
      return %y : {y}
    }}""")


def test_an_integer_network_has_the_bits_of_iree():
    binary = iree_compiler.compile_str(
        integer_network(3),
        target_backends=["llvm-cpu"],
        extra_args=["--iree-llvmcpu-target-cpu=generic"],
    )
    x = integers(3, 9, 9, 4)
    expected = iree_runtime.load_vm_flatbuffer(binary, driver="local-sync").main(x).to_host()
    generic = integer_network("?")
    for text in generic, str(iree_ir.Module.parse(generic, iree_ir.Context())):
        module = pliant.compile(text)
        for batch in 0, 1, 3:
            same(module(x[:batch]), expected[:batch])
