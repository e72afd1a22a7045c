"""`--emit linalg`: which ops it writes, and that upstream's tools compute the model from them."""

import re
import subprocess
from collections import Counter

import ml_dtypes
import numpy as np
import onnx
import pytest

import pliant
from conformance.iree_backend import compile_with_iree, iree_flags
from conformance.upstream import FailedAssertionError, Lowered, foreign_dialects
from mlir_text import expand, founding
from onnx_support import assert_same, i64, normal, onnxruntime_session, parse, with_weights
from pliant._command import EXECUTABLE

INCIDENTAL = {"tensor.dim", "tensor.empty", "tensor.cast", "linalg.fill", "linalg.index"}
RESHAPES = {"tensor.expand_shape", "tensor.collapse_shape"}


def ops_in(text):
    """Those on tensors, and loops, but for what any program has."""
    names = re.findall(r"(?:^ +|= )((?:linalg|tensor|scf)\.\w+)", text, re.M)
    return Counter(it for it in names if it not in INCIDENTAL and not it.endswith("yield"))


def exported_right(model, *calls):
    """The text, once upstream and Pliant have computed ONNX Runtime's results from it."""
    text = pliant.to_linalg(model)
    session, lowered, read_back = onnxruntime_session(model), Lowered(text), pliant.compile(text)
    for inputs in calls:
        inputs = [normal(*x) if isinstance(x, tuple) else x for x in inputs]
        feeds = {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)}
        assert_same(lowered(*inputs), session.run(None, feeds), 1e-5)
        assert_same(read_back.run(feeds), session.run(None, feeds), 1e-5)
    return text


def check(inputs, result, body, expected, *calls, **weights):
    """`expected` are all the ops but for reshapes, or those that it names."""
    model = with_weights(f"g ({inputs}) => ({result}) {{ {body} }}", **weights)
    expected = Counter(expected.split())
    found = ops_in(exported_right(model, *calls))
    assert {it: n for it, n in found.items() if it in expected or it not in RESHAPES} == expected


@pytest.mark.parametrize(
    "equation, shapes, op",
    [
        ("ik,kj->ij", "[a,b] [b,c]", "matmul"),
        ("ki,jk->ij", "[b,a] [c,b]", "matmul"),
        ("ik,kj->ji", "[a,b] [b,c]", "matmul"),
        ("ik,k->i", "[a,b] [b]", "matmul"),
        ("nik,kj->nij", "[a,3,b] [b,c]", "matmul"),
        ("nik,kj->nij", "[d,a,b] [b,c]", "batch_matmul"),
        ("nhik,nhjk->nhij", "[d,2,a,b] [d,2,c,b]", "batch_matmul"),
        ("nik,jk->nij", "[d,a,b] [c,b]", "contract"),
        ("ink,knj->nij", "[a,2,b] [b,2,c]", "contract"),
    ],
)
def test_products_are_named(equation, shapes, op):
    def call(**sizes):
        return [tuple(int(sizes.get(it, it)) for it in x[1:-1].split(",")) for x in shapes.split()]

    left, right = shapes.split()
    rank = len(equation.partition("->")[2])
    model = parse(f"""g (float{left} x, float{right} w) => (float[{",".join("?" * rank)}] y) {{
        y = Einsum <equation = "{equation}"> (x, w) }}""")
    calls = call(a=5, b=7, c=3, d=2), call(a=1, b=1, c=1, d=1)
    assert ops_in(exported_right(model, *calls))[f"linalg.{op}"] == 1


@pytest.mark.parametrize(
    "attributes, filter, expected",
    [
        ("pads = [1, 1, 1, 1], strides = [2, 2]", (6, 4, 3, 3), "conv_2d_nchw_fchw pad"),
        ("dilations = [2, 1]", (6, 4, 2, 1), "conv_2d_nchw_fchw"),
        ("strides = [2, 2]", (6, 4, 1, 1), "conv_2d_nchw_fchw"),
        ('auto_pad = "SAME_UPPER"', (1, 4, 2, 3), "conv_2d_nchw_fchw pad"),
        ("group = 4", (4, 1, 3, 3), "depthwise_conv_2d_nchw_chw"),
        ("group = 2", (6, 2, 3, 3), "conv_2d_ngchw_gfchw"),
        ("pads = [0, 2]", (6, 4, 3), "conv_1d_ncw_fcw pad"),
        ("group = 2", (6, 2, 3), "generic"),
        ("group = 1", (2, 4, 2, 2, 2), "conv_3d_ncdhw_fcdhw"),
    ],
)
def test_convolutions_are_named(attributes, filter, expected):
    spatial = len(filter) - 2
    check(
        f"float[n,4,{','.join('hwd'[:spatial])}] x",
        f"float[{','.join('?' * len(filter))}] y",
        f"y = Conv <{attributes}> (x, filter)",
        "linalg." + expected.replace(" ", " tensor."),
        [(2, 4, *(8, 7, 3)[:spatial])],
        [(1, 4, *(3, 3, 2)[:spatial])],
        [(0, 4, *(5, 6, 3)[:spatial])],
        filter=normal(*filter),
    )


@pytest.mark.parametrize(
    "op, input, window, result",
    [
        ("conv_1d_nwc_wcf", "9x3", "2x3x4", "4x4"),
        ("conv_2d_nhwc_hwcf", "9x7x3", "2x2x3x4", "4x3x4"),
        ("conv_2d_nhwc_fhwc", "9x7x3", "4x2x2x3", "4x3x4"),
        ("conv_3d_ndhwc_dhwcf", "5x5x7x3", "2x2x2x3x4", "2x2x3x4"),
        ("depthwise_conv_1d_ncw_cw", "3x9", "3x2", "3x4"),
        ("depthwise_conv_1d_nwc_wc", "9x3", "2x3", "4x3"),
        ("depthwise_conv_2d_nhwc_hwc", "9x7x3", "2x2x3", "4x3x3"),
        ("depthwise_conv_2d_nhwc_hwcm", "9x7x3", "2x2x3x2", "4x3x3x2"),
        ("depthwise_conv_3d_ndhwc_dhwc", "5x5x7x3", "2x2x2x3", "2x2x3x3"),
        *((f"pooling_ncw_{it}", "3x9", "2", "3x4") for it in ("sum", "max")),
        *((f"pooling_nchw_{it}", "3x9x7", "2x2", "3x4x3") for it in ("sum", "max")),
        *((f"pooling_nwc_{it}", "9x3", "2", "4x3") for it in ("sum", "max", "min")),
        *((f"pooling_nhwc_{it}", "9x7x3", "2x2", "4x3x3") for it in ("sum", "max", "min")),
        *((f"pooling_ndhwc_{it}", "5x5x7x3", "2x2x2", "2x2x3x3") for it in ("sum", "max", "min")),
    ],
)
def test_a_named_window_keeps_its_name(op, input, window, result):
    shapes = f"2x{input}", window, f"2x{result}"
    x, w, y = (f"tensor<{shape}xf32>" for shape in shapes)
    twos = f"dense<2> : tensor<{input.count('x')}xi64>"
    original = f"""module {{
  func.func @f(%x: {x}, %w: {w}, %y: {y}) -> {y} {{
    %r = linalg.{op} {{strides = {twos}, dilations = {twos}}}
        ins(%x, %w : {x}, {w}) outs(%y : {y}) -> {y}
    return %r : {y}
  }}
}}"""
    text = pliant.to_linalg(original)
    assert ops_in(text)[f"linalg.{op}"] == 1
    inputs = [normal(*map(int, shape.split("x"))) for shape in shapes]
    assert_same(Lowered(text)(*inputs), Lowered(original)(*inputs), 1e-6)


def test_padding_is_the_models_own_at_any_depth():
    model = with_weights(
        """g (float[n,2,h,w] x) => (float[?,?,?,?] y) {
        a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, filter)
        y = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]> (a) }""",
        filter=normal(2, 2, 3, 3),
    )
    text = exported_right(model, [(1, 2, 9, 12)], [(2, 2, 1, 2)])
    assert text.count("low[0, 0, 1, 1] high[0, 0, 1, 1]") == 2
    assert ops_in(text)["linalg.pooling_nchw_max"] == 1


def test_a_transposed_convolution_is_a_plain_one():
    model = with_weights(
        """g (float[n,4,h,w] x) => (float[?,?,?,?] y) { y = ConvTranspose
        <strides = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 0], dilations = [1, 2]>
        (x, filter) }""",
        filter=normal(4, 3, 3, 2),
    )
    ops = ops_in(exported_right(model, [(2, 4, 5, 3)], [(1, 4, 1, 1)]))
    assert ops["linalg.conv_2d_nchw_fchw"] == ops["tensor.insert_slice"] == 1


@pytest.mark.parametrize(
    "body, rank, expected",
    [
        ("y = Transpose(x)", 2, "linalg.transpose"),
        ("y = Concat <axis = 0> (x, x, x, x, x, x, x, x, x, x)", 2, "tensor.concat"),
        ("y = Pad(x, pads)", 2, "tensor.pad"),
        ("y = Reshape(x, split)", 3, "tensor.expand_shape"),
        ("y = Reshape(x, flat)", 1, "tensor.collapse_shape"),
        ("y = Tile(x, repeats)", 2, "linalg.broadcast"),
        ("u = Unsqueeze(x, one) y = Expand(u, wide)", 3, "linalg.broadcast"),
        ("u = Slice(x, one, five, one, two) y = Neg(u)", 2, "tensor.extract_slice linalg.generic"),
        # Upstream would return this slice with the strides of a dense tensor.
        ("y = Slice(x, zero, five, one)", 2, "tensor.extract_slice linalg.copy"),
        ("u = Transpose(x) v = Exp(u) y = Mul(v, v)", 2, "linalg.generic"),
        ("y = ReduceMax(x, one)", 2, "linalg.generic"),
        ("y = Gather <axis = 1> (x, repeats)", 2, "linalg.generic tensor.extract"),
    ],
)
def test_views_and_maps_come_before_extracting(body, rank, expected):
    constants = {"zero": [0], "one": [1], "two": [2], "five": [5], "flat": [-1], "repeats": [2, 3]}
    constants |= {"pads": [1, 0, 2, 3], "split": [0, 2, 3], "wide": [1, 4, 1]}
    used = {name: i64(x) for name, x in constants.items() if re.search(rf"\b{name}\b", body)}
    result = f"float[{','.join('?' * rank)}] y"
    check("float[n,6] x", result, body, expected, [(1, 6)], [(5, 6)], **used)


def test_a_broadcast_that_the_run_decides():
    check(
        "float[a,3] x, float[b,3] z",
        "float[?,3] y",
        "y = Add(x, z)",
        "linalg.generic tensor.extract tensor.extract",
        *([(a, 3), (b, 3)] for a, b in [(4, 4), (1, 4), (4, 1), (0, 1)]),
    )


def test_a_reshape_into_two_open_sizes():
    model = parse("g (float[n] x, int64[2] shape) => (float[?,?] y) { y = Reshape(x, shape) }")
    exported_right(model, [(12,), i64([3, 4])], [(10,), i64([-1, 5])])


def test_a_scatter_adds_whole_rows():
    model = parse("""g (float[n,8] x, int64[m,1] at, float[m,8] rows) => (float[n,8] y) {
        y = ScatterND <reduction = "add"> (x, at, rows) }""")
    text = exported_right(model, [(4, 8), i64([[3], [0], [3]]), (3, 8)])
    assert ops_in(text)["scf.for"] == ops_in(text)["tensor.insert_slice"] == 1


def test_sorts_scans_and_sizes_that_depend_on_data():
    model = with_weights(
        """g (float[n,m] x, int64[1] k) => (float[n,?] top, int64[n,?] at, int64[2,?] found,
                                            float[n,m] sums) {
        top, at = TopK(x, k)
        positive = Relu(x)
        found = NonZero(positive)
        sums = CumSum(x, one) }""",
        one=i64(1),
    )
    exported_right(model, [(3, 100), i64([7])], [(2, 5), i64([5])], [(1, 1), i64([1])])


def test_a_loop_whose_tensor_grows():
    model = parse("""g (int64 trips, bool go, float[2,n] x) => (float[2,?] y, float[?] sums) {
        y, sums = Loop(trips, go, x) <body = b (int64 i, bool on, float[2,?] a)
                                                => (bool more, float[2,?] longer, float sum) {
            more = Identity(on)
            longer = Concat <axis = 1> (a, x)
            sum = ReduceSum <keepdims = 0> (longer) }> }""")
    exported_right(model, [i64(3), np.array(True), (2, 4)], [i64(1), np.array(True), (2, 0)])


def test_iree_counts_and_finds_what_is_kept(tmp_path):
    model = parse("""g (bool[n,3] x) => (int64[2,?] found, int64 count) {
        found = NonZero(x)
        shape = Shape(found)
        ones = ConstantOfShape <value = int64[1] {1}> (shape)
        count = ReduceSum <keepdims = 0> (ones) }""")
    pliant.to_linalg(model, tmp_path / "model.mlirbc")
    x = normal(9, 3) > 0
    found, count = compile_with_iree(tmp_path / "model.mlirbc", iree_flags())(x)()
    assert_same([np.asarray(found), np.asarray(count)], [i64(x.nonzero()), i64(2 * x.sum())])


def test_checks_become_assertions_with_their_messages():
    model = parse("""g (float[rows,k] x, float[terms,4] w, int64[m] at) => (float[m,4] y) {
        [product] p = MatMul(x, w)
        [rows] y = Gather(p, at) }""")
    module, lowered = pliant.compile(model), Lowered(pliant.to_linalg(model))
    cases = [
        ([normal(2, 3), normal(5, 4), i64([0])], {"3": "k", "5": "terms"}),
        ([normal(2, 3), normal(3, 4), i64([7])], {"7": "?", "2": "rows"}),
    ]
    for inputs, spellings in cases:
        with pytest.raises(pliant.RunError) as ours:
            module(*inputs)
        with pytest.raises(FailedAssertionError) as theirs:
            lowered(*inputs)
        assert str(theirs.value) == str(ours.value).translate(str.maketrans(spellings))


def test_a_failing_check_of_a_sample_fails_upstream():
    text = expand("""func.func @main() {
      %c = stablehlo.constant dense<[1.0, 2.0]> : <2xf32>
      %x = stablehlo.optimization_barrier %c : <2xf32>
      %y = stablehlo.add %x, %x : <2xf32>
      check.expect_eq_const %y, dense<[2.0, 5.0]> : <2xf32>
      return
    }""")
    with pytest.raises(FailedAssertionError, match="ULP away from the expected value"):
        Lowered(pliant.to_linalg(text))()


@pytest.mark.parametrize("name", ["model.mlir", "model.mlirbc"])
def test_a_file_has_names_weights_and_nothing_of_ours(name, tmp_path):
    mask, weight = normal(20) > 0, normal(5, 20)
    model = with_weights(
        """g (float[n,5] x) => (float[n,20] y) {
        ["a \\"quoted\\" name"] p = MatMul(x, weight)
        y = Where(mask, p, bias) }""",
        weight=weight,
        mask=mask,
        bias=weight[0],
    )
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    path = tmp_path / name
    command = [EXECUTABLE, "compile", tmp_path / "model.onnx", "--emit", "linalg", "-o", path]
    subprocess.run(command, check=True)
    assert path.read_bytes().startswith(b"ML\xefR") == name.endswith("bc")
    assert b"pliant" not in path.read_bytes() and not foreign_dialects(path)

    text = subprocess.check_output(["mlir-opt-22", "--mlir-print-debuginfo", path], text=True)
    assert text.count("dense_resource<") == 2 and r"node 'a \22quoted\22 name' (MatMul)" in text
    x = normal(3, 5)
    expected = np.where(mask, x @ weight, weight[0])
    assert_same(Lowered(text)(x), [expected], 1e-6)
    read_back = pliant.compile(path)
    assert [port.name for port in (*read_back.inputs, *read_back.outputs)] == ["x", "y"]
    assert_same(read_back(x), expected, 1e-6)


@pytest.mark.parametrize(
    "element, x",
    [
        ("complex<f32>", (normal(3, 2) + 2j * normal(3, 1)).astype(np.complex64)),
        ("f8E4M3FN", normal(3, 2).astype(ml_dtypes.float8_e4m3fn)),
        ("f4E2M1FN", normal(3, 2).astype(ml_dtypes.float4_e2m1fn)),
        ("i4", (3 * normal(3, 2)).astype(ml_dtypes.int4)),
        ("bf16", normal(3, 2).astype(ml_dtypes.bfloat16)),
    ],
)
def test_inputs_and_results_keep_their_types(element, x):
    type = f"tensor<?x2x{element}>"
    text = pliant.to_linalg(f"""func.func @f(%x: {type}) -> {type} {{
      %y = stablehlo.reverse %x, dims = [0] : {type}
      return %y : {type}
    }}""")
    assert re.search(r"func.func @f\(.*", text)[0].count(type) == 2
    assert_same(Lowered(text)(x), [x[::-1]])


def test_options_and_several_functions():
    model = parse("g (float[n] x) => (float[n] y) { e = Exp(x) y = Neg(e) }")
    text = pliant.to_linalg({"one": model, "two": model}, dims={"n": 3}, keep=["e"])
    x = normal(3)
    for function in "one", "two":
        assert_same(Lowered(text, function)(x), [-np.exp(x), np.exp(x)], 1e-6)
    assert "?" not in text


def test_a_buffer_that_pytorch_writes_is_an_input_and_a_result():
    import torch

    class Total(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x):
            self.total += x
            return 2 * self.total

    module = pliant.compile(pliant.to_linalg(torch.export.export(Total(), (torch.ones(3),))))
    x, total = normal(3), normal(1, 3)[0]
    assert_same(module.run({"x": x, "total": total}), [2 * (total + x), total + x], 1e-6)


DRAWS = """g (int64 trips, bool go) => (float[?,50] y) {{
    y = Loop(trips, go) <body = b (int64 i, bool on) => (bool more, float[50] drawn) {{
        more = Identity(on)
        drawn = RandomUniform <shape = [50]{}> () }}> }}"""


def test_seeded_random_numbers_are_the_modules():
    model, inputs = parse(DRAWS.format(", seed = 7.0")), (i64(3), np.array(True))
    assert_same(Lowered(pliant.to_linalg(model))(*inputs), [pliant.compile(model)(*inputs)])


def test_other_random_numbers_take_a_seed():
    with pytest.warns(pliant.CompileWarning, match=r"RandomUniform.*one more input: 'seed'"):
        lowered = Lowered(pliant.to_linalg(parse(DRAWS.format(""))))
    first, again, other = (lowered(i64(3), np.array(True), i64(seed))[0] for seed in (0, 0, 1))
    assert_same(first, again)
    assert len(np.unique([first, other])) == 300 and 0.4 < first.mean() < 0.6


def test_a_sequence_of_mixed_ranks_is_refused_by_name(tmp_path):
    model = parse("""g (float[n] a, float[n,2] b) => (seq(float[]) items) {
        items = SequenceConstruct(a, b) }""")
    (tmp_path / "kept.mlir").write_text("as it was")
    with pytest.raises(pliant.CompileError, match="output 'items' is a sequence of mixed ranks"):
        pliant.to_linalg(model, tmp_path / "kept.mlir")
    assert (tmp_path / "kept.mlir").read_text() == "as it was"


@pytest.mark.parametrize(
    "flag, message",
    [
        ("--state=x=y", "linalg has no sessions"),
        ("--weights=int8", "cannot be narrowed"),
        ("--reference", "cannot be written as linalg"),
        ("-o=model.onnx", "would overwrite the model"),
    ],
)
def test_options_that_linalg_cannot_follow(flag, message, tmp_path):
    onnx.save(parse("g (float[n] x) => (float[n] y) { y = Neg(x) }"), tmp_path / "model.onnx")
    command = [EXECUTABLE, "compile", "model.onnx", "--emit=linalg", flag]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode != 0 and message in process.stderr


def test_the_founding_expert_fits_on_a_screen():
    text = pliant.to_linalg(founding("moe_expert.mlir"))
    assert ops_in(text) == {"linalg.matmul": 3, "linalg.generic": 2}
    assert len(text.splitlines()) <= 50
