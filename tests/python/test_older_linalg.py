"""Spellings that MLIR has dropped, against NumPy."""

import numpy as np
import pytest

import pliant
from mlir_text import RNG, floats, function, same


@pytest.mark.parametrize("batch", [(), (3,)], ids=["matmul", "batch_matmul"])
@pytest.mark.parametrize("side", "ab")
def test_a_product_with_a_transposed_factor(batch, side):
    t = f"<{'?x' * len(batch)}?x?xf32>"
    name = f"{'batch_' * len(batch)}matmul_transpose_{side}"
    module = function(
        f"%a: {t}, %b: {t}, %c: {t} -> {t}",
        f"%r = linalg.{name} ins(%a, %b : {t}, {t}) outs(%c : {t}) -> {t}",
    )
    for m, n, k in (4, 4, 4), (1, 1, 1), (5, 19, 33), (0, 2, 3), (2, 3, 0):
        a, b, c = floats(*batch, m, k), floats(*batch, k, n), floats(*batch, m, n)
        same(module(*((a.mT, b) if side == "a" else (a, b.mT)), c), a @ b + c)


def test_a_transposed_product_keeps_its_cast():
    module = function(
        "%a: <?x?xi8>, %c: <?x?xi32> -> <?x?xi32>",
        """%r = linalg.matmul_transpose_b {cast = #linalg.type_fn<cast_unsigned>}
            ins(%a, %a : <?x?xi8>, <?x?xi8>) outs(%c : <?x?xi32>) -> <?x?xi32>""",
    )
    a = RNG.integers(0, 256, (3, 5), np.int32)
    same(module(a.astype(np.int8), np.zeros((3, 3), np.int32)), a @ a.T)


UNARY = {"exp": np.exp, "abs": abs, "negf": np.negative, "reciprocal": np.reciprocal}
UNARY |= {name: getattr(np, name) for name in ("log", "ceil", "floor", "sqrt", "square", "tanh")}


@pytest.mark.parametrize("name", UNARY)
def test_elemwise_unary(name):
    module = function(
        "%x: <?x?xf32> -> <?x?xf32>",
        f"""%r = linalg.elemwise_unary {{fun = #linalg.unary_fn<{name}>}}
            ins(%x : <?x?xf32>) outs(%x : <?x?xf32>) -> <?x?xf32>""",
    )
    for x in (abs(floats(n, 5)) for n in (0, 1, 9)):
        same(module(x), UNARY[name](x))


@pytest.mark.parametrize(
    ("attributes", "reference"),
    [
        ("", np.add),
        ("{fun = #linalg.binary_fn<sub>}", np.subtract),
        ("{fun = #linalg.binary_fn<max_signed>}", np.maximum),
        (
            "{fun = #linalg.binary_fn<mul>, cast = #linalg.type_fn<cast_unsigned>}",
            lambda x, s: x * s.view(np.uint8),
        ),
    ],
    ids=["add", "sub", "max", "mul"],
)
@pytest.mark.parametrize(("element", "dtype"), [("f32", np.float32), ("i32", np.int32)])
def test_elemwise_binary_converts_and_broadcasts_a_scalar(attributes, reference, element, dtype):
    t = f"<?x{element}>"
    module = function(
        f"%x: {t}, %s: i8 -> {t}",
        f"%r = linalg.elemwise_binary {attributes} ins(%x, %s : {t}, i8) outs(%x : {t}) -> {t}",
    )
    for x in (RNG.integers(-9, 9, n).astype(dtype) for n in (0, 1, 9)):
        same(module(x, np.int8(-3)), reference(x, np.int8(-3)))


@pytest.mark.parametrize(
    "op",
    [
        "tensor.expand_shape %x [[0, 1], [2, 3]] : <?x12xf32> into <2x?x3x4xf32>",
        """"tensor.expand_shape"(%x) {reassociation = [[0, 1], [2, 3]]}
            : (<?x12xf32>) -> <2x?x3x4xf32>""",
    ],
    ids=["custom", "generic"],
)
def test_expand_shape_infers_its_sizes(op):
    module = function("%x: <?x12xf32> -> <2x?x3x4xf32>", f"%r = {op}")
    for x in (floats(n, 12) for n in (0, 2, 14)):
        same(module(x), x.reshape(2, -1, 3, 4) if x.size else x.reshape(2, 0, 3, 4))
    with pytest.raises(pliant.RunError, match=r"line 2 \(tensor.expand_shape\)"):
        module(floats(3, 12))


def test_expand_shape_cannot_infer_two_sizes_from_one():
    with pytest.raises(pliant.CompileError, match=r"line 2.*needs an output_shape"):
        function(
            "%x: <?xf32> -> <?x?xf32>",
            "%r = tensor.expand_shape %x [[0, 1]] : <?xf32> into <?x?xf32>",
        )


def test_ops_that_were_renamed_and_a_map_without_its_output():
    module = function(
        "%x: <?xf32>, %tiles: <?x4xf32> -> <?x4xf32>, <?xf32>",
        """%pad = arith.constant 9.0 : f32
        %y = linalg.map ins(%x : <?xf32>) outs(%x : <?xf32>) (%e: f32) {
          %low = arith.constant 0.5 : f32
          %high = arith.constant 1.0 : f32
          %a = math.abs %e : f32
          %b = arith.maxf %a, %low : f32
          %c = arith.minf %b, %high : f32
          linalg.yield %c : f32
        }
        %p = tensor.pack %y padding_value(%pad : f32) inner_dims_pos = [0] inner_tiles = [4]
            into %tiles : <?xf32> -> <?x4xf32>
        %u = tensor.unpack %p inner_dims_pos = [0] inner_tiles = [4] into %x : <?x4xf32> -> <?xf32>
        return %p, %u : <?x4xf32>, <?xf32>""",
    )
    for x in map(floats, (0, 1, 10)):
        y = abs(x).clip(0.5, 1)
        tiles = np.pad(y, (0, -len(x) % 4), constant_values=9).reshape(-1, 4)
        same(module(x, np.zeros_like(tiles)), (tiles, y))
