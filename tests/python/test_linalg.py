"""linalg on tensors and the upstream dialects around it, against NumPy."""

import re
import subprocess

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import pliant
from mlir_text import RNG, expand, floats, founding, function, same
from pliant._command import EXECUTABLE

# The founding programs.


def check_matmul(module):
    for m, k, n in [(1, 1, 1), (0, 3, 2), (3, 0, 2), (7, 33, 17), (65, 130, 49)]:
        a, b = floats(m, k), floats(k, n)
        same(module(a, b), a @ b, 1e-4)
    with pytest.raises(pliant.RunError, match=r"linalg.matmul\): .* is 4, but .* 3"):
        module(floats(2, 3), floats(4, 5))
    same(module(a, b), a @ b, 1e-4)


def test_matmul():
    check_matmul(pliant.compile(founding("matmul.mlir")))


def test_matmul_from_2021():
    with pytest.warns(pliant.CompileWarning, match="2021"):
        check_matmul(pliant.compile(founding("matmul_2021.mlir")))


def test_batch_matmul():
    module = pliant.compile(founding("batch_matmul.mlir"))
    for m, n in [(1, 1), (0, 5), (17, 33), (128, 100)]:
        a, b = floats(24, m, 128).astype("f2"), floats(24, n, 128).astype("f2")
        same(module(a, b), a.astype("f4") @ b.astype("f4").mT, 1e-4)


def test_batch_matmul_check():
    command = [EXECUTABLE, "check", founding("batch_matmul_check.mlir")]
    assert subprocess.check_output(command, text=True) == "1 passed, 0 failed\n"


def test_the_expert():
    path = founding("moe_expert.mlir")
    fused = subprocess.check_output(
        [EXECUTABLE, "compile", path, "--emit=fused", "-o=-"], text=True
    )
    assert fused.count("pliant.launch") <= 3
    assert fused.count("pliant.generate") == fused.count("pliant.contract") == 3

    module = pliant.compile(path)
    # Each matrix is a window into one run of random numbers, which is quicker to draw.
    pool = (RNG.standard_normal(1 << 20, np.float32) / 64).astype("f2")
    gate, up, down = (np.resize(pool[skip:], (14336, 4096)) for skip in (1, 3, 7))
    down = down.reshape(4096, 14336)
    x = floats(100, 4096).astype("f2")
    g, u = (x.astype("f4") @ w.astype("f4").T for w in (gate, up))
    want = (g / (1 + np.exp(-g)) * u) @ down.astype("f4").T
    for tokens in (0, 1, 7, 100):
        same(module(gate, x[:tokens], up, down), want[:tokens].astype("f2"), 5e-3)


# Structured ops.


def tensor_type(array):
    name = {"f": "f", "i": "i", "b": "i"}[array.dtype.kind]
    bits = 1 if array.dtype.kind == "b" else 8 * array.dtype.itemsize
    return f"<{'?x' * array.ndim}{name}{bits}>"


def named(op, inputs, output, attributes="", suffix=None):
    """Run a named op on tensors of dynamic sizes, and on scalars."""
    types = [tensor_type(x) if x.ndim else tensor_type(x)[1:-1] for x in inputs]
    names, result = [f"%in{i}" for i in range(len(inputs))], tensor_type(output)
    arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, types, strict=True))
    return function(
        f"{arguments}, %out: {result} -> {result}",
        f"""%r = linalg.{op} {attributes} ins({", ".join(names)} : {", ".join(types)})
            outs(%out : {result}) {f"-> {result}" if suffix is None else suffix}""",
    )(*inputs, output)


@pytest.mark.parametrize(
    ("op", "equation"),
    [
        ("dot", "k,k->"),
        ("matvec", "mk,k->m"),
        ("vecmat", "k,kn->n"),
        ("batch_matvec", "bmk,bk->bm"),
        ("batch_vecmat", "bk,bkn->bn"),
        ("batch_matmul", "bmk,bkn->bmn"),
        ("batch_reduce_matmul", "bmk,bkn->mn"),
        ("mmt4d", "mkxy,nkzy->mnxz"),
        ("add", "mn,mn->mn"),
    ],
)
def test_products_add_to_their_output(op, equation):
    sizes = dict(zip("bmnkxyz", (2, 9, 19, 33, 3, 4, 5), strict=True))
    a, b, c = (floats(*(sizes[x] for x in part)) for part in re.split(",|->", equation))
    want = a + b if op == "add" else np.einsum(equation, a, b) + c
    same(named(op, [a, b], c), np.asarray(want), 1e-4)


def test_integer_products_extend_as_they_are_told():
    a, b = (RNG.integers(-128, 128, shape, np.int8) for shape in ((5, 7), (7, 3)))
    zeros = np.zeros((5, 3), np.int32)
    unsigned = named("matmul", [a, b], zeros, "{cast = #linalg.type_fn<cast_unsigned>}")
    same(unsigned, a.view("u1").astype("i4") @ b.view("u1"))
    shifted = named("quantized_matmul", [a, b, np.int32(3), np.int32(-4)], zeros)
    same(shifted, (a.astype("i4") - 3) @ (b.astype("i4") + 4))


def test_convolutions_and_pools():
    x, w = floats(2, 11, 9, 3), floats(3, 2, 3, 4)
    steps = "{strides = dense<[2, 1]> : <2xi64>, dilations = dense<[1, 2]> : <2xi64>}"
    windows = sliding_window_view(x, (3, 3), (1, 2))[:, ::2, ..., ::2]
    zeros = np.zeros((2, 5, 7, 4), "f4")
    same(
        named("conv_2d_nhwc_hwcf", [x, w], zeros, steps), np.einsum("nhwcij,ijcf->nhwf", windows, w)
    )
    same(
        named("depthwise_conv_2d_nhwc_hwc", [x, w[..., 0]], zeros[..., :3], steps),
        np.einsum("nhwcij,ijc->nhwc", windows, w[..., 0]),
    )
    lowest = np.full((2, 5, 7, 3), -np.inf, "f4")
    same(named("pooling_nhwc_max", [x, floats(3, 2)], lowest, steps), windows.max((4, 5)))
    with pytest.raises(pliant.RunError, match=r"from 0 to 10 along dimension 1 .* size is 10"):
        named("conv_2d_nhwc_hwcf", [x[:, :10], w], zeros, steps)


def test_ops_with_a_syntax_of_their_own():
    x, row = floats(3, 5), floats(5)
    same(named("transpose", [x], 0 * x.T, suffix="permutation = [1, 0]"), x.T)
    same(named("broadcast", [row], x, suffix="dimensions = [0]"), 0 * x + row)
    same(named("reduce", [x], row, "{ arith.addf }", "dimensions = [0]"), x.sum(0) + row)
    same(named("map", [x, x], x, "{ arith.mulf }", ""), x * x)
    same(named("elementwise", [x], x, "kind=#linalg.elementwise_kind<tanh>"), np.tanh(x))
    same(named("select", [x > 0, x, -x], x), abs(x))
    same(named("fill", [np.float32(3)], x), np.full_like(x, 3))
    softmax = np.exp(x) / np.exp(x).sum(0)
    same(named("softmax", [x], x, "dimension(0)"), softmax)


def generic(maps, loops, body):
    maps = ", ".join(f"affine_map<({loops}) -> ({results})>" for results in maps)
    kinds = ", ".join(['"parallel"'] * len(loops.split(",")))
    return f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} {body}"


def test_outputs_with_different_maps():
    module = function(
        "%x: <?x?xf32>, %t: <?x?xf32>, %s: <?x1xf32> -> <?x?xf32>, <?x1xf32>",
        "%r:2 = "
        + generic(
            ["i, j", "j, i", "i, 0"],
            "i, j",
            """ins(%x : <?x?xf32>) outs(%t, %s : <?x?xf32>, <?x1xf32>) {
            ^bb0(%a: f32, %unused: f32, %sum: f32):
              %next = arith.addf %sum, %a : f32
              linalg.yield %next, %next : f32, f32
            } -> (<?x?xf32>, <?x1xf32>)""",
        ),
    )
    x = floats(3, 5)
    same(module(x, x.T, 0 * x[:, :1]), (x.cumsum(1).T, x.sum(1, keepdims=True)))


def test_maps_that_divide_and_overlap():
    module = function(
        "%x: <?xf32>, %w: <?xf32>, %out: <?xf32>, %table: <?xf32> -> <?xf32>",
        "%r = "
        + generic(
            ["i", "j", "i floordiv 2", "i + j"],
            "i, j",
            """ins(%x, %w, %table : <?xf32>, <?xf32>, <?xf32>) outs(%out : <?xf32>) {
            ^bb0(%a: f32, %b: f32, %c: f32, %sum: f32):
              %ac = arith.mulf %a, %c : f32
              %next = math.fma %ac, %b, %sum : f32
              linalg.yield %next : f32
            } -> <?xf32>""",
        ),
    )
    x, w, table, zeros = floats(6), floats(3), floats(3), np.zeros(8, "f4")
    same(module(x, w, zeros, table), np.convolve(x * table.repeat(2), w))
    with pytest.raises(pliant.RunError, match="index 2 is out of range for a size of 2"):
        module(x, w, zeros, table[:2])


def test_a_body_reads_only_in_the_branch_that_it_takes():
    module = function(
        "%table: <?xf32>, %at: <?xi64>, %out: <?xf32> -> <?xf32>",
        "%r = "
        + generic(
            ["i", "i"],
            "i",
            """ins(%at : <?xi64>) outs(%out : <?xf32>) {
            ^bb0(%given: i64, %old: f32):
              %c0 = arith.constant 0 : index
              %c1 = arith.constant 1 : index
              %end = arith.index_cast %given : i64 to index
              %wanted = arith.cmpi sge, %end, %c0 : index
              %value = scf.if %wanted -> f32 {
                %last = tensor.extract %table[%end] : <?xf32>
                %total = scf.for %k = %c0 to %end step %c1 iter_args(%sum = %last) -> f32 {
                  %term = tensor.extract %table[%k] : <?xf32>
                  %next = arith.addf %sum, %term : f32
                  scf.yield %next : f32
                }
                scf.yield %total : f32
              } else {
                scf.yield %old : f32
              }
              linalg.yield %value : f32
            } -> <?xf32>""",
        ),
    )
    table, at, out = floats(30), RNG.integers(-9, 30, 50), floats(50)
    same(module(table, at, out), np.where(at >= 0, table.cumsum()[at], out))
    with pytest.raises(pliant.RunError, match=r"tensor.extract\): index 30 is out of range"):
        module(table, [0, 30], out[:2])


def test_pack_and_unpack():
    module = function(
        "%x: <?x?xf32>, %room: <?x?x?x2xf32>, %tile: index -> <?x?x?x2xf32>, <?x?xf32>",
        """%nine = arith.constant 9.0 : f32
        %packed = linalg.pack %x padding_value(%nine : f32) outer_dims_perm = [1, 0]
            inner_dims_pos = [1, 0] inner_tiles = [%tile, 2] into %room : <?x?xf32> -> <?x?x?x2xf32>
        %back = linalg.unpack %packed outer_dims_perm = [1, 0]
            inner_dims_pos = [1, 0] inner_tiles = [%tile, 2] into %x : <?x?x?x2xf32> -> <?x?xf32>
        return %packed, %back : <?x?x?x2xf32>, <?x?xf32>""",
    )
    x = floats(5, 7)
    packed = (
        np.pad(x, ((0, 1), (0, 2)), constant_values=9).reshape(3, 2, 3, 3).transpose(2, 0, 3, 1)
    )
    same(module(x, 0 * packed, 3), (packed, x))
    with pytest.raises(pliant.RunError, match="axis 1 has 7 elements, but its tiles hold 6"):
        module(x, packed[:2], 3)


# The tensor dialect.


def test_slices():
    module = function(
        "%x: <?x?xf32>, %i: index, %n: index, %step: index -> <?xf32>, <?x?xf32>",
        """%row = tensor.extract_slice %x[%i, 1] [1, %n] [1, %step] : <?x?xf32> to <?xf32>
        %y = tensor.insert_slice %row into %x[0, %i] [%n, 1] [2, 1] : <?xf32> into <?x?xf32>
        return %row, %y : <?xf32>, <?x?xf32>""",
    )
    x = floats(8, 9)
    for i, n, step in [(2, 4, 2), (7, 0, 5), (0, 2, -1)]:
        row, y = x[i, 1::step][:n], x.copy()
        y[: 2 * n : 2, i] = row
        same(module(x, i, n, step), (row, y))
    for arguments in [(8, 1, 1), (0, 5, 2), (0, 3, 2**63 - 1), (0, 5, 2**62), (0, 5, 1)]:
        with pytest.raises(pliant.RunError, match="does not fit"):
            module(x, *arguments)


def test_making_and_reshaping_tensors():
    module = function(
        "%x: <?x4xi64>, %n: index, %v: i64 -> <?xi64>, <?x?xi64>, <?x6xi64>, <?xi64>, <2xi64>",
        """%c0 = arith.constant 0 : index
        %flat = tensor.collapse_shape %x [[0, 1]] : <?x4xi64> into <?xi64>
        %count = tensor.dim %flat, %c0 : <?xi64>
        %rest = arith.divui %count, %n : index
        %split = tensor.expand_shape %flat [[0, 1]] output_shape [%n, %rest]
            : <?xi64> into <?x?xi64>
        %padded = tensor.pad %x low[%n, 0] high[0, 2] {
        ^bb0(%i: index, %j: index):
          %k = affine.apply affine_map<(i, j) -> (10 * i + j)>(%i, %j)
          %value = arith.index_cast %k : index to i64
          tensor.yield %value : i64
        } : <?x4xi64> to <?x6xi64>
        %same = tensor.splat %v[%n] : <?xi64>
        %ramp = tensor.generate %n {
        ^bb0(%i: index):
          %value = arith.index_cast %i : index to i64
          tensor.yield %value : i64
        } : <?xi64>
        %both = tensor.concat dim(0) %same, %ramp : (<?xi64>, <?xi64>) -> <?xi64>
        %first = tensor.extract %x[%c0, %c0] : <?x4xi64>
        %pair = tensor.from_elements %v, %v : <2xi64>
        %changed = tensor.insert %first into %pair[%c0] : <2xi64>
        return %flat, %split, %padded, %both, %changed
            : <?xi64>, <?x?xi64>, <?x6xi64>, <?xi64>, <2xi64>""",
    )
    x = RNG.integers(0, 99, (3, 4))
    padded = 10 * np.arange(5)[:, None] + np.arange(6)
    padded[2:, :4] = x
    want = x.ravel(), x.reshape(2, 6), padded, np.array([7, 7, 0, 1]), np.array([x[0, 0], 7])
    same(module(x, 2, 7), want)
    with pytest.raises(pliant.RunError, match="cannot reshape 12 elements into a shape of 10"):
        module(x, 5, 7)


def test_gather_and_scatter():
    module = function(
        "%x: <4x5xf32>, %at: <2x1xindex> -> <2x4xf32>, <4x5xf32>",
        """%columns = tensor.gather %x[%at] gather_dims([1]) : (<4x5xf32>, <2x1xindex>) -> <2x4xf32>
        %negated = arith.negf %columns : <2x4xf32>
        %y = tensor.scatter %negated into %x[%at] scatter_dims([1]) unique
            : (<2x4xf32>, <4x5xf32>, <2x1xindex>) -> <4x5xf32>
        return %columns, %y : <2x4xf32>, <4x5xf32>""",
    )
    x = floats(4, 5)
    same(module(x, [[3], [0]]), (x.T[[3, 0]], x * np.float32([-1, 1, 1, -1, 1])))
    with pytest.raises(pliant.RunError, match="index 5 is out of range"):
        module(x, [[5], [0]])


# Arithmetic.


def unsigned(x):
    return x.view(f"u{x.itemsize}")


def test_integer_ops_read_the_sign_that_they_name():
    def truncated(a, b):
        return np.trunc(a / b)

    references = {
        "divsi": truncated,
        "remsi": np.fmod,
        "floordivsi": np.floor_divide,
        "ceildivsi": lambda a, b: np.ceil(a / b),
        "divui": lambda a, b: unsigned(a) // unsigned(b),
        "remui": lambda a, b: unsigned(a) % unsigned(b),
        "ceildivui": lambda a, b: np.ceil(unsigned(a) / unsigned(b)),
        "maxui": lambda a, b: np.maximum(unsigned(a), unsigned(b)),
        "minsi": np.minimum,
        "shrui": lambda a, b: unsigned(a) >> unsigned(b),
        "shrsi": np.right_shift,
        "shli": np.left_shift,
    }
    lines = [f"%{name} = arith.{name} %a, %b : <?xi8>" for name in references]
    lines += [f"%low{s}, %high{s} = arith.mul{s}i_extended %a, %b : <?xi8>" for s in "su"]
    references["highs"] = lambda a, b: a.astype(int) * b >> 8
    references["highu"] = lambda a, b: unsigned(a).astype(int) * unsigned(b) >> 8
    results = ", ".join(["<?xi8>"] * len(references))
    module = function(
        f"%a: <?xi8>, %b: <?xi8> -> {results}",
        "\n".join(lines) + f"\nreturn {', '.join(f'%{name}' for name in references)} : {results}",
    )
    values = np.arange(-127, 128, dtype=np.int8)
    a, b = (axis.ravel() for axis in np.meshgrid(values, values[values != 0]))
    for (name, reference), got in zip(references.items(), module(a, b), strict=True):
        np.testing.assert_array_equal(got, reference(a, b).astype(int).astype("i1"), name)


def test_the_upper_half_of_a_64_bit_product():
    module = function(
        "%a: <?xi64>, %b: <?xi64> -> <?xi64>, <?xi64>",
        """%low, %signed = arith.mulsi_extended %a, %b : <?xi64>
        %same, %plain = arith.mului_extended %a, %b : <?xi64>
        return %signed, %plain : <?xi64>, <?xi64>""",
    )
    a, b = RNG.integers(-(2**63), 2**63, (2, 1000))
    signed, plain = module(a, b)
    assert signed.tolist() == (a.astype(object) * b.astype(object) >> 64).tolist()
    exact = unsigned(a).astype(object) * unsigned(b).astype(object)
    assert unsigned(plain).tolist() == (exact >> 64).tolist()


def test_a_bit_is_a_signed_number_too():
    module = function(
        "%a: <4xi1>, %b: <4xi1> -> <4xi1>, <4xi1>, <4xi32>, <4xf32>",
        """%sum = arith.addi %a, %b : <4xi1>
        %less = arith.cmpi slt, %a, %b : <4xi1>
        %wide = arith.extsi %a : <4xi1> to <4xi32>
        %float = arith.uitofp %a : <4xi1> to <4xf32>
        return %sum, %less, %wide, %float : <4xi1>, <4xi1>, <4xi32>, <4xf32>""",
    )
    a, b = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    same(module(a, b), (a ^ b, a & ~b, -a.astype("i4"), a.astype("f4")))


def test_every_float_predicate():
    a, b = np.float32([[1, 2, 2, np.nan], [2, 2, 1, 1]])
    tests = {"eq": a == b, "ne": (a < b) | (a > b), "lt": a < b, "le": a <= b, "gt": a > b}
    tests["ge"] = a >= b
    want = {f"o{name}": holds for name, holds in tests.items()}
    want |= {f"u{name}": holds | np.isnan(a) for name, holds in tests.items()}
    want |= {"ord": ~np.isnan(a), "uno": np.isnan(a)}
    results = ", ".join(["<?xi1>"] * len(want))
    module = function(
        f"%a: <?xf32>, %b: <?xf32> -> {results}",
        "".join(f"%{name} = arith.cmpf {name}, %a, %b : <?xf32>\n" for name in want)
        + f"return {', '.join(f'%{name}' for name in want)} : {results}",
    )
    same(module(a, b), tuple(want.values()))


def test_math():
    names = "acos asin asinh atan atanh cbrt cos cosh exp2 expm1 log10 log2 log1p sinh tan trunc"
    results = ", ".join(["<?xf32>"] * len(names.split()))
    module = function(
        f"%x: <?xf32> -> {results}",
        "".join(f"%{name} = math.{name} %x : <?xf32>\n" for name in names.split())
        + f"return {', '.join(f'%{name}' for name in names.split())} : {results}",
    )
    x = RNG.uniform(0.01, 0.99, 50).astype("f4")
    same(module(x), tuple(getattr(np, name)(x) for name in names.split()), 1e-6)


# Control flow and functions.


def test_a_loop_grows_a_tensor_from_nothing():
    module = function(
        "%x: <?xf32>, %trips: index -> <?xf32>",
        """%c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %none = tensor.empty(%c0) : <?xf32>
        %r = scf.for %i = %c0 to %trips step %c1 iter_args(%all = %none) -> <?xf32> {
          %head = tensor.extract_slice %x[0] [%i] [1] : <?xf32> to <?xf32>
          %longer = tensor.concat dim(0) %all, %head : (<?xf32>, <?xf32>) -> <?xf32>
          scf.yield %longer : <?xf32>
        }""",
    )
    x = floats(40)
    for trips in (-3, 0, 1, 2, 41):
        same(module(x, trips), np.concatenate([x[:0], *(x[:i] for i in range(trips))]))


def test_a_tiled_forall():
    module = function(
        "%x: <?x?xf32>, %m: index, %n: index -> <?x?xf32>",
        """%r = scf.forall (%i, %j) = (0, 0) to (%m, %n) step (1, 4)
            shared_outs(%out = %x) -> <?x?xf32> {
          %length = affine.min affine_map<(j)[n] -> (4, n - j)>(%j)[%n]
          %tile = tensor.extract_slice %x[%i, %j] [1, %length] [1, 1] : <?x?xf32> to <?xf32>
          %done = math.exp %tile : <?xf32>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %done into %out[%i, %j] [1, %length] [1, 1]
                : <?xf32> into <?x?xf32>
          }
        }""",
    )
    for shape in [(0, 3), (1, 1), (3, 10)]:
        x = floats(*shape)
        same(module(x, *shape), np.exp(x))


HALVING = {
    "scf": """%r:2 = scf.while (%y = %x, %k = %c0) : (<?xf32>, index) -> (<?xf32>, index) {
          %n = tensor.dim %y, %c0 : <?xf32>
          %more = arith.cmpi ugt, %n, %c2 : index
          scf.condition(%more) %y, %k : <?xf32>, index
        } do {
        ^bb0(%y: <?xf32>, %k: index):
          STEP
          scf.yield %half, %next : <?xf32>, index
        }""",
    "cf": """cf.br ^test(%x, %c0 : <?xf32>, index)
        ^test(%y: <?xf32>, %k: index):
          %n = tensor.dim %y, %c0 : <?xf32>
          %more = arith.cmpi ugt, %n, %c2 : index
          cf.cond_br %more, ^step, ^done
        ^step:
          STEP
          cf.br ^test(%half, %next : <?xf32>, index)
        ^done:
          return %y, %k : <?xf32>, index""",
}


@pytest.mark.parametrize("dialect", HALVING)
def test_a_loop_shrinks_a_tensor(dialect):
    step = """%size = tensor.dim %y, %c0 : <?xf32>
        %length = arith.ceildivui %size, %c2 : index
        %half = tensor.extract_slice %y[0] [%length] [2] : <?xf32> to <?xf32>
        %next = arith.addi %k, %c2 : index"""
    module = function(
        "%x: <?xf32> -> <?xf32>, index",
        "%c0 = arith.constant 0 : index\n%c2 = arith.constant 2 : index\n"
        + HALVING[dialect].replace("STEP", step),
    )
    for size, trips in [(0, 0), (2, 0), (3, 1), (100, 6)]:
        x = floats(size)
        same(module(x), (x[:: 2**trips], np.int64(2 * trips)))


def test_a_switch_with_several_returns():
    module = function(
        "%x: <?xf32>, %which: i32 -> <?xf32>",
        """cf.switch %which : i32, [default: ^other, 3: ^negate, -1: ^double]
        ^negate:
          %negated = arith.negf %x : <?xf32>
          return %negated : <?xf32>
        ^double:
          %doubled = tensor.concat dim(0) %x, %x : (<?xf32>, <?xf32>) -> <?xf32>
          return %doubled : <?xf32>
        ^other:
          %zero = arith.constant 0 : i32
          %known = arith.cmpi eq, %which, %zero : i32
          cf.assert %known, "no such {0} case"
          return %x : <?xf32>""",
    )
    x = floats(3)
    for which, want in [(3, -x), (-1, np.tile(x, 2)), (0, x)]:
        same(module(x, which), want)
    with pytest.raises(pliant.RunError, match=r"cf.assert\): no such \{0\} case"):
        module(x, 1)


def test_several_functions_in_irees_dialect():
    module = pliant.compile(
        expand("""
        ml_program.global private mutable @global_seed(dense<0> : <i64>) : <i64>
        util.func private @square(%x: f32) -> f32 {
          %r = arith.mulf %x, %x : f32
          util.return %r : f32
        }
        util.func public @norm(%re: f32, %im: f32) -> (f32, complex<f32>) {
          %a = util.call @square(%re) : (f32) -> f32
          %z = complex.create %re, %im : complex<f32>
          %w = complex.mul %z, %z : complex<f32>
          util.return %a, %w : f32, complex<f32>
        }
        func.func @table() -> <3xi32> {
          %r = arith.constant dense_resource<blob> : <3xi32>
          return %r : <3xi32>
        }
        {-# dialect_resources: {builtin: {blob: "0x04000000010000000200000003000000"}} #-}""")
    )
    assert list(module.functions) == ["norm", "table"]
    same(module["norm"](im=2.0, re=3.0), (np.float32(9), np.complex64(5 + 12j)))
    same(module["table"](), np.int32([1, 2, 3]))


def test_an_assumption_is_checked_and_then_used():
    module = function(
        "%x: <?xf32> -> <?x?xf32>",
        """%c0 = arith.constant 0 : index
        %c8 = arith.constant 8 : index
        %size = tensor.dim %x, %c0 : <?xf32>
        %n = util.assume.int %size[<umin = 8, umax = 8>, <umin = 32, umax = 64, udiv = 16>] : index
        %rest = arith.remui %n, %c8 : index
        %r = tensor.empty(%rest, %n) : <?x?xf32>""",
    )
    assert module(floats(48)).shape == (0, 48)
    for size in (0, 16, 40, 80):
        with pytest.raises(pliant.RunError, match=f"operand 0 is {size}, which breaks the assum"):
            module(floats(size))

    divisible = function(
        "%size: index -> <?xf32>",
        """%c8 = arith.constant 8 : index
        %n = util.assume.int %size<umax = 4096, udiv = 8> : index
        %rest = arith.remui %n, %c8 : index
        %r = tensor.empty(%rest) : <?xf32>""",
    )
    assert divisible.outputs[0].shape == (0,)


def test_the_spellings_of_2021():
    with pytest.warns(pliant.CompileWarning, match="2021"):
        module = pliant.compile(
            expand("""
            func @main(%x: <?x3xf32>, %v: f32) -> <2x?x3xf32> {
              %c0 = constant 0 : index
              %n = dim %x, %c0 : <?x3xf32>
              %w = addf %v, %v : f32
              %room = linalg.init_tensor [2, %n, 3] : <2x?x3xf32>
              %r = linalg.fill(%w, %room) : f32, <2x?x3xf32> -> <2x?x3xf32>
              return %r : <2x?x3xf32>
            }""")
        )
    same(module(floats(4, 3), 1.5), np.full((2, 4, 3), 3, "f4"))


def test_a_loop_that_can_only_fail_may_make_no_trip():
    module = function(
        "%x: <0xf32>, %n: index -> f32",
        """%c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %start = arith.constant 7.0 : f32
        %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %start) -> f32 {
          %term = tensor.extract %x[%i] : <0xf32>
          scf.yield %term : f32
        }""",
    )
    assert module(floats(0), 0) == 7
    with pytest.raises(pliant.RunError, match="out of range for a size of 0"):
        module(floats(0), 1)
