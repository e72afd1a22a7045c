"""torch-mlir's `tm_tensor` against PyTorch, and IREE's `iree_linalg_ext` against IREE and NumPy."""

import subprocess

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as attention

import pliant
from exporters import from_torch_mlir, in_iree, in_torch, tool
from mlir_text import RNG, expand, floats, same
from pliant._command import EXECUTABLE


def integers(*shape, high, low=0, dtype=np.int32):
    return RNG.integers(low, high, shape).astype(dtype)


def ties(*shape):
    return integers(*shape, low=-3, high=4, dtype=np.float32)


# What torch-mlir writes


def check_torch(op, function, inputs, dynamic, sizes):
    """`inputs` takes each of `sizes`, of which the first is for the export."""
    text = str(from_torch_mlir(function, *inputs(*sizes[0]), dynamic=dynamic))
    assert f"tm_tensor.{op}" in text
    module = pliant.compile(text)
    for size in sizes:
        given = inputs(*size)
        same(module(*given), in_torch(function, *given))


def heads(batch, queries, keys, shared=4):
    return floats(batch, 4, queries, 8), *floats(2, batch, shared, keys, 8)


LENGTHS = [(2, 5, 7), (1, 1, 1), (3, 40, 300), (0, 3, 3), (2, 0, 3)]


@pytest.mark.parametrize(
    "options", [{}, {"is_causal": True}, {"scale": 0.3}, {"enable_gqa": True}], ids=str
)
def test_torch_attention(options):
    shared = 2 if "enable_gqa" in options else 4
    check_torch(
        "attention",
        lambda *qkv: attention(*qkv, **options),
        lambda *sizes: heads(*sizes, shared),
        [[0, 2]] * 3,
        LENGTHS,
    )


@pytest.mark.parametrize("dtype", [np.bool_, np.float32])
def test_torch_attention_with_a_mask(dtype):
    def inputs(batch, queries, keys):
        mask = floats(batch, 1, queries, keys)
        # The first query sees no key.
        mask[:, :, :1] = -np.inf
        return *heads(batch, queries, keys), mask > 0 if dtype == np.bool_ else mask

    check_torch("attention", attention, inputs, [[0, 2]] * 3 + [[0, 2, 3]], LENGTHS)


def test_torch_attention_and_sums_in_half_precision():
    def function(*qkv):
        return attention(*qkv).cumsum(2)

    given = [x.astype(np.float16) for x in heads(2, 9, 30)]
    module = pliant.compile(str(from_torch_mlir(function, *given, dynamic=[[0, 2]] * 3)))
    same(module(*given), in_torch(function, *given), 4 * np.finfo(np.float16).eps)


def test_torch_attention_never_stores_its_scores(tmp_path):
    module = from_torch_mlir(attention, *heads(2, 5, 7), dynamic=[[0, 2]] * 3)
    (tmp_path / "model.mlir").write_text(str(module))
    command = [EXECUTABLE, "compile", tmp_path / "model.mlir", "--emit=scheduled"]
    assert b"pliant.attend" in subprocess.check_output(command)


MATRICES = [(3, 5), (1, 1), (0, 4), (4, 0), (9, 700)]


@pytest.mark.parametrize(
    "function",
    [lambda x: x.cumsum(1), lambda x: (x / 64 + 1).cumprod(0), lambda x: x.long().cumsum(1)],
    ids=["sum", "product", "integers"],
)
def test_torch_scan(function):
    check_torch("scan", function, lambda *shape: [ties(*shape)], [[0, 1]], MATRICES)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_torch_sort_keeps_ties_in_order_and_has_nan_largest(axis, descending):
    def inputs(*shape):
        return [np.where(floats(*shape) > 1.5, np.nan, ties(*shape))]

    text = from_torch_mlir(
        lambda x: tuple(x.sort(axis, descending)), *inputs(3, 5), dynamic=[[0, 1]]
    )
    module = pliant.compile(str(text))
    for [x] in (inputs(*shape) for shape in MATRICES):
        want = in_torch(lambda x: tuple(x.sort(dim=axis, descending=descending, stable=True)), x)
        same(module(x), want)


@pytest.mark.parametrize(("op", "function"), [("sort", torch.topk), ("topk", torch.kthvalue)])
def test_torch_ranks(op, function):
    check_torch(
        op,
        lambda x: tuple(function(x, 3)),
        lambda rows: [floats(rows, 50)],
        [[0]],
        [[4], [1], [0], [33]],
    )


SCATTERS = [(4, 6), (1, 1), (3, 0), (50, 200)]


@pytest.mark.parametrize("accumulate", [False, True])
def test_torch_index_put(accumulate):
    def inputs(rows, count):
        indices = integers(count, low=-rows, high=rows, dtype=np.int64)
        return floats(rows, 4), indices, floats(count, 4) if accumulate else ties(rows, 4)[indices]

    check_torch(
        "scatter",
        lambda x, i, updates: x.index_put((i,), updates, accumulate),
        inputs,
        [[0]] * 3,
        # torch-mlir's own code reads one index even if there is none.
        [(rows, count) for rows, count in SCATTERS if count],
    )


@pytest.mark.parametrize("reduction", ["sum", "amax", "mean"])
def test_torch_scatter_reduce(reduction):
    def inputs(rows, count):
        return floats(rows, 3), integers(count, 3, high=rows, dtype=np.int64), floats(count, 3)

    check_torch(
        "scatter",
        lambda x, i, updates: x.scatter_reduce(0, i, updates, reduction),
        inputs,
        [[0]] * 3,
        SCATTERS,
    )


# What IREE reads


def model(op, inputs, outputs, body="", tail=""):
    """A function of one op. Its arguments are `inputs` and then `outputs`, given as types."""
    names = [f"%x{i}" for i in range(len(inputs) + len(outputs))]
    arguments = ", ".join(map("{}: {}".format, names, inputs + outputs))
    ins = f"ins({', '.join(names[: len(inputs)])} : {', '.join(inputs)})" if inputs else ""
    results = ", ".join(outputs)
    returned = ", ".join(f"%r#{i}" for i in range(len(outputs)))
    return expand(f"""func.func @main({arguments}) -> ({results}) {{
      %c5 = arith.constant 5 : index
      %r:{len(outputs)} = iree_linalg_ext.{op} {ins}
          outs({", ".join(names[len(inputs) :])} : {results}) {tail} {body} -> {results}
      return {returned} : {results}
    }}""")


def body(formula, result="f32", more=""):
    return f"""{{ ^bb0(%a: f32, %b: f32{more}):
      %y = {formula} : f32
      iree_linalg_ext.yield %y : {result}
    }}"""


def compare(predicate):
    return body(f"arith.cmpf {predicate}, %a, %b", "i1")


#: The builder has no quick algorithm for this order.
BY_MAGNITUDE = """{ ^bb0(%a: f32, %b: f32):
  %p = math.absf %a : f32
  %q = math.absf %b : f32
  %y = arith.cmpf ogt, %p, %q : f32
  iree_linalg_ext.yield %y : i1
}"""
#: Its result tells the order of its arguments.
SUBTRACT = body("arith.subf %a, %b")


def check_iree(text, *calls, tolerance=1e-5):
    """Also in the generic form, as IREE prints that."""
    generic = tool("iree-opt", "--mlir-print-op-generic", given=text).decode()
    modules, reference = [pliant.compile(text), pliant.compile(generic)], in_iree(text)
    for inputs in calls:
        for module in modules:
            same(module(*inputs), reference(*map(np.copy, inputs)), tolerance)


@pytest.mark.parametrize(
    ("indices", "dimensions", "mask"),
    [("?", [0], None), ("?x1", [0], "i1"), ("?x2", [1, 0], None), ("?x3x2", [0, 1], "i8")],
    ids=str,
)
def test_iree_scatter_and_gather(indices, dimensions, mask):
    rows = "?x3" if indices.count("x") == 2 else "?"
    rest = [5, 4][len(dimensions) - 1 :]
    slices = f"<{rows}x{'x'.join(map(str, rest))}xf32>"
    placing = [f"<{indices}xi32>", *([f"<{rows}x{mask}>"] if mask else [])]

    def inputs(size, count):
        def shape(text):
            return [count if it == "?" else int(it) for it in text.split("x")]

        places = [integers(*shape(indices), high=min(size, 5))]
        places += [integers(*shape(rows), high=2, dtype={"i1": bool}.get(mask, np.int8))] * bool(
            mask
        )
        return floats(*shape(rows), *rest), *places, floats(size, 5, 4)

    calls = [inputs(*sizes) for sizes in SCATTERS]
    scatter = f"scatter dimension_map = {dimensions} unique_indices(false)"
    check_iree(model(scatter, [slices, *placing], ["<?x5x4xf32>"], SUBTRACT), *calls)
    check_iree(
        model(f"gather dimension_map = {dimensions}", ["<?x5x4xf32>", *placing], [slices]),
        *[(whole, *places, part) for part, *places, whole in calls],
    )


def test_an_index_out_of_range_is_an_error_unless_it_is_masked():
    op = "scatter dimension_map = [0] unique_indices(true)"
    module = pliant.compile(model(op, ["<?xf32>", "<?xi32>", "<?xi1>"], ["<?xf32>"], SUBTRACT))
    assert module([5.0, 7.0], [1, 2], [True, False], [1.0, 1.0]).tolist() == [1, 4]
    with pytest.raises(
        pliant.RunError, match=r"scatter\): index 2 is out of range for a size of 2"
    ):
        module([5.0, 7.0], [1, 2], [True, True], [1.0, 1.0])


@pytest.mark.parametrize("inclusive", ["true", "false"])
def test_iree_scan(inclusive):
    op = f"scan dimension(1) inclusive({inclusive})"
    text = model(op, ["<?x?xf32>"], ["<?x?xf32>", "<?xf32>"], SUBTRACT)
    check_iree(text, *[(ties(m, n), ties(m, n), ties(m)) for m, n in [(3, 5), (1, 2), (9, 70)]])

    module = pliant.compile(text)
    for x, start in [(ties(m, n), ties(m)) for m, n in [(2, 1), (2, 0), (0, 3)]]:
        terms = x if inclusive == "true" else np.c_[start, x][:, :-1]
        last = terms[:, -1] if x.size else start
        same(module(x, x, start), (np.subtract.accumulate(terms, 1), last))


@pytest.mark.parametrize("predicate", ["olt", "oge", "ugt", "ule"])
@pytest.mark.parametrize("form", ["in place", "with inputs"])
def test_sort_is_stable(predicate, form):
    types = ["<?x?xf32>", "<?x?xi32>"]
    order = body(f"arith.cmpf {predicate}, %a, %b", "i1", ", %i: i32, %j: i32")
    inputs = types if form == "with inputs" else []
    module = pliant.compile(model("sort dimension(1)", inputs, types, order))
    for shape in MATRICES:
        given = ties(*shape), integers(*shape, high=1000)
        places = np.argsort(given[0] * (1 if "l" in predicate else -1), 1, kind="stable")
        want = tuple(np.take_along_axis(x, places, 1) for x in given)
        same(module(*given, *map(np.zeros_like, given[: len(inputs)])), want)


def test_iree_sort():
    text = model("sort dimension(0)", ["<?x?xf32>"], ["<?x?xf32>"], BY_MAGNITUDE)
    check_iree(text, *[floats(2, *shape) for shape in [(5, 3), (1, 1), (70, 9)]])


@pytest.mark.parametrize("op", ["topk dimension(1)", "topk_v2 dimension(1) is_sorted"])
@pytest.mark.parametrize("order", [compare("ogt"), compare("olt"), BY_MAGNITUDE], ids=range(3))
@pytest.mark.parametrize("indexed", [False, True])
def test_iree_top_k(op, order, indexed):
    def inputs(rows, length):
        held = np.tile(np.float32([0.5, 0.25, 0.125]), (rows, 1))
        given = floats(rows, length), integers(rows, length, high=1000)
        held = held[:, ::-1].copy() if "olt" in order else held
        return *given[: 1 + indexed], held, integers(rows, 3, high=1000)

    types = ["<?x?xf32>", "<?x?xi32>"][: 1 + indexed]
    text = model(op, types, ["<?x3xf32>", "<?x3xi32>"], order)
    check_iree(text, inputs(4, 3), inputs(1, 4), inputs(9, 200))


def test_top_k_passes_over_nan_and_takes_the_first_of_equals():
    text = model("topk dimension(0)", ["<?xf32>"], ["<?xf32>", "<?xi32>"], compare("ogt"))
    module, held = pliant.compile(text), (np.full(3, -np.inf, np.float32), np.int32([0, 0, 0]))
    same(module([1, np.nan, 2, 1, 1], *held), (np.float32([2, 1, 1]), np.int32([2, 0, 3])))
    same(module([7], *held), (np.float32([7, -np.inf, -np.inf]), held[1]))
    same(module([], *held), held)


@pytest.mark.parametrize("indices", ["positions", "from a base", "given"])
def test_iree_arg_compare(indices):
    types = ["<?x?xf32>", "<?x?xi32>"][: 2 if indices == "given" else 1]
    tail = "index_base(%c5 : index)" if indices == "from a base" else ""
    text = model("arg_compare dimension(1)", types, ["<?xf32>", "<?xi32>"], compare("ogt"), tail)

    def inputs(rows, length):
        given = ties(rows, length), integers(rows, length, high=1000)
        return *given[: len(types)], np.full(rows, -np.inf, np.float32), np.zeros(rows, np.int32)

    check_iree(text, *[inputs(*shape) for shape in MATRICES])


def attention_model(loops, axes, score="iree_linalg_ext.yield %s : f32", mask="f32"):
    """`axes` has a letter for each axis of the queries, keys, values, mask if any, and output."""
    maps = [f"affine_map<({', '.join(loops)}) -> ({', '.join(it)})>" for it in axes]
    maps.insert(3, f"affine_map<({', '.join(loops)}) -> ()>")
    elements = ["f32"] * 3 + [mask] * (len(axes) - 4) + ["f32"]
    *inputs, output = [
        "<" + "x".join([*(str(FEATURES.get(axis, "?")) for axis in it), element]) + ">"
        for it, element in zip(axes, elements, strict=True)
    ]
    inputs.insert(3, "f32")
    op = f"attention <indexing_maps = [{', '.join(maps)}]>"
    return model(op, inputs, [output], f"{{ ^bb0(%s: f32):\n{score}\n}}")


FEATURES = {"f": 8, "e": 2, "n": 16, "o": 3}


def attention_inputs(axes, sizes, mask="f32"):
    q, k, v, *masks, output = [floats(*[(FEATURES | sizes)[axis] for axis in it]) for it in axes]
    if mask != "f32":
        masks = [(it > -1).astype({"i1": bool, "i8": np.int8}[mask]) for it in masks]
    return q, k, v, np.float32(0.3), *masks, output


def attention_in_numpy(axes, inputs, change=lambda scores: scores):
    q, k, v, scale, *masks, _ = inputs
    rows = "".join(axis for axis in axes[-1] if axis in axes[0])
    keys = "".join(axis for axis in axes[1] if axis not in axes[0])
    scores = change(np.einsum(f"{axes[0]},{axes[1]}->{rows}{keys}", q.astype(float), k) * scale)
    powers = np.exp(scores)
    for mask in masks:
        factors = np.exp(mask) if mask.dtype == np.float32 else mask
        powers = np.einsum(f"{rows}{keys},{axes[3]}->{rows}{keys}", powers, factors)
    totals = powers.sum(tuple(range(len(rows), powers.ndim)), keepdims=True)
    weights = powers / np.where(totals == 0, 1, totals)
    return np.einsum(f"{rows}{keys},{axes[2]}->{axes[-1]}", weights, v).astype(np.float32)


@pytest.mark.parametrize(
    ("axes", "mask"),
    [
        ("bmf bsf bsn bmn", "f32"),
        ("mf sf sn mn", "f32"),
        ("bmf bsf bns bms bmn", "f32"),
        ("bmf bsf bsn ms bmn", "i1"),
        ("bgmf bsf sbn bs bmgn", "i8"),
        ("bfe bstef btsno bon", "f32"),
    ],
    ids=str,
)
def test_attention_by_its_indexing_maps(axes, mask):
    axes = axes.split()
    module = pliant.compile(attention_model(sorted(set("".join(axes))), axes, mask=mask))
    for b, m, s in [*LENGTHS, (2, 3, 0)]:
        inputs = attention_inputs(axes, {"b": b, "m": m, "s": s, "g": 3, "t": 2}, mask)
        same(module(*inputs), attention_in_numpy(axes, inputs))


def test_iree_attention():
    axes = ["bmf", "bsf", "bns", "ms", "bmn"]
    text = attention_model("bmfsn", axes).replace("%x3: f32", "%scale: tensor<f32>")
    text = text.replace("%c5 =", "%x3 = tensor.extract %scale[] : tensor<f32>\n%c5 =")
    calls = [attention_inputs(axes, {"b": b, "m": m, "s": s}) for b, m, s in LENGTHS[:3]]
    check_iree(text, *[(*it[:3], np.array(it[3]), *it[4:]) for it in calls])


def test_the_body_of_attention_changes_each_score():
    axes = ["bmf", "bsf", "bsn", "bmn"]
    causal_and_capped = """
      %query = iree_linalg_ext.index 1 : index
      %key = iree_linalg_ext.index 3 : index
      %sees = arith.cmpi sle, %key, %query : index
      %capped = math.tanh %s : f32
      %never = arith.constant 0xFF800000 : f32
      %y = arith.select %sees, %capped, %never : f32
      iree_linalg_ext.yield %y : f32"""
    module = pliant.compile(attention_model("bmfsn", axes, causal_and_capped))
    for b, m, s in LENGTHS:
        inputs = attention_inputs(axes, {"b": b, "m": m, "s": s})
        want = attention_in_numpy(
            axes, inputs, lambda it: np.where(np.tri(*it.shape[1:]), np.tanh(it), -np.inf)
        )
        same(module(*inputs), want)


def test_a_fourier_transform_as_iree_lowers_it():
    text = """func.func @main(%x: <3x32xf32>) -> <3x17xcomplex<f32>> {
      %y = stablehlo.fft %x, type = RFFT, length = [32] : (<3x32xf32>) -> <3x17xcomplex<f32>>
      return %y : <3x17xcomplex<f32>>
    }"""
    lowered = tool("iree-opt", "--iree-stablehlo-input-transformation-pipeline", given=text)
    assert b"iree_linalg_ext.fft" in lowered
    x = floats(3, 32)
    same(pliant.compile(lowered)(x), np.fft.rfft(x))


def test_stages_of_a_fourier_transform_find_their_own_roots():
    stages = "".join(
        f"""%c{i} = arith.constant {i} : index
        %re{i}, %im{i} = iree_linalg_ext.fft ins(%c{i} : index)
            outs(%re{i - 1}, %im{i - 1} : <?x8xf32>, <?x8xf32>) : <?x8xf32>, <?x8xf32>\n"""
        for i in (1, 2, 3)
    )
    text = f"""func.func @main(%re0: <?x8xf32>, %im0: <?x8xf32>) -> (<?x8xf32>, <?x8xf32>) {{
      {stages} return %re3, %im3 : <?x8xf32>, <?x8xf32> }}"""
    module = pliant.compile(expand(text))
    for x in (floats(2, rows, 8) for rows in (0, 1, 5)):
        want = np.fft.fft(x[0] + 1j * x[1])
        same(module(*x[..., [0, 4, 2, 6, 1, 5, 3, 7]]), (want.real, want.imag))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (model("scan dimension(0) inclusive(true)", [], ["<2xf32>"], SUBTRACT), "has 1 results"),
        (model("sort dimension(1)", [], ["<2xf32>"], compare("ogt")), "axis 1"),
        (model("sort dimension(0)", [], ["<2xf32>"], SUBTRACT), "must yield an i1"),
        (
            model("gather dimension_map = [0, 1]", ["<2x2xf32>", "<4x3xi32>"], ["<4xf32>"]),
            "the indices hold 3 coordinates, but 2 axes are indexed",
        ),
        (
            attention_model("mfsn", ["mf", "sf", "sn", "mn"]).replace("-> (m, f)", "-> (m + f, f)"),
            "indexing map 0 must name one of the loops for each axis",
        ),
        (attention_model("mfsn", ["mf", "sf", "sn", "mf", "mn"]), "operand 4 cannot depend on"),
        (model("im2col", ["<2xf32>"], ["<2xf32>"]), r"unsupported ops: iree_linalg_ext.im2col \(1"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_wrong_op_gets_a_message(text, message):
    with pytest.raises(pliant.CompileError, match=message):
        pliant.compile(text)
