"""The Torch dialect as text. The references are NumPy, or what the program plainly computes."""

import subprocess
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pliant
from mlir_text import founding

VECTOR = "!torch.vtensor<[?],f32>"
CONSTANTS = """
  %none = torch.constant.none
  %true = torch.constant.bool true
  %0 = torch.constant.int 0
  %1 = torch.constant.int 1
  %2 = torch.constant.int 2
"""


def function(arguments, results, body):
    """`V`, `M` and `I` stand for the types of a value tensor, a mutable one and an integer."""
    text = f"func.func @f({arguments}) -> ({results}) {{{CONSTANTS}{body}\n}}"
    for short, long in {"V": "!torch.vtensor", "M": "!torch.tensor", "I": "!torch.int"}.items():
        text = text.replace(f"${short}", long)
    return text.replace("$X", VECTOR)


@pytest.fixture
def compile_text(tmp_path):
    def compile_(text, **options):
        (tmp_path / "model.mlir").write_text(text)
        return pliant.compile(tmp_path / "model.mlir", **options)

    return compile_


def floats(*values):
    return np.array(values, np.float32)


def test_founding_if_is_inferred_and_takes_both_branches():
    module = pliant.compile(founding("if_unranked.mlir"))
    assert str(module.outputs[0]).endswith("f32[15]")
    x = np.arange(15, dtype=np.float32) - 3
    assert_array_equal(module(x), x)
    assert_array_equal(module(-x), x)


def test_founding_loop_sums_bags_that_are_empty_or_have_negative_indices():
    module = pliant.compile(founding("embedding_bag_loop.mlir"))
    random = np.random.default_rng(0)
    table = random.standard_normal((1460, 16), np.float32)
    indices = random.integers(-1460, 1460, 128)
    starts = np.sort(random.integers(0, 129, 129))
    assert (indices < 0).any() and (np.diff(starts) == 0).any()
    wanted = [table[indices[a:b]].sum(0) for a, b in pairwise(starts)]
    assert_allclose(module(table, indices, starts, starts[1:]), wanted, atol=1e-5)


SIGN = function(
    "%x: $X",
    "$I",
    """
  %sum = torch.aten.sum %x, %none : $X, !torch.none -> !torch.vtensor<[],unk>
  %value = torch.aten.Float.Tensor %sum : !torch.vtensor<[],unk> -> !torch.float
  %zero = torch.constant.float 0.000000e+00
  %c = torch.aten.gt.float %value, %zero : !torch.float, !torch.float -> !torch.bool
  %r = torch.prim.If %c -> ($I) {
    %a = torch.constant.int 3
    torch.prim.If.yield %a : $I
  } else {
    %a = torch.constant.int -3
    torch.prim.If.yield %a : $I
  }
  return %r : $I""",
)


def test_branch_yields_scalars(compile_text):
    module = compile_text(SIGN)
    assert (module(floats(1, 2)), module(floats(1, -2))) == (3, -3)


def test_function_without_inputs(compile_text):
    body = """
  %c = torch.vtensor.literal(dense<true> : tensor<1xi1>) : !torch.vtensor<[1],i1>
  %15 = torch.constant.int 15
  %r = torch.aten.where.Scalar %c, %0, %15 : !torch.vtensor<[1],i1>, $I, $I -> $V
  return %r : $V"""
    assert_array_equal(compile_text(function("", "$V", body))(), np.array([0]), strict=True)


POWERS = function(
    "%x: $X, %n: $I",
    "!torch.tuple<vtensor, int>",
    """
  %list = torch.prim.ListConstruct %x : ($X) -> !torch.list<vtensor>
  %start = torch.tensor_static_info_cast %x : $X to $V
  %last = torch.prim.Loop %n, %true, init(%start) {
  ^bb0(%i: $I, %power: $V):
    %next = torch.aten.mul.Tensor %power, %x : $V, $X -> $V
    %same = torch.aten.append.t %list, %next : !torch.list<vtensor>, $V -> !torch.list<vtensor>
    torch.prim.Loop.condition %true, iter(%next : $V)
  } : ($I, !torch.bool, $V) -> $V
  %all = torch.aten.stack %list, %0 : !torch.list<vtensor>, $I -> $V
  %count = torch.aten.len.t %list : !torch.list<vtensor> -> $I
  %r = torch.prim.TupleConstruct %all, %count : $V, $I -> !torch.tuple<vtensor, int>
  return %r : !torch.tuple<vtensor, int>""",
)


@pytest.mark.parametrize("trips", [0, 1, 5])
def test_loop_appends_to_a_list(compile_text, trips):
    powers, count = compile_text(POWERS)(floats(2, 3), trips)
    assert_array_equal(powers, floats(2, 3) ** np.arange(1, trips + 2)[:, None])
    assert count == trips + 1


def test_generic_form_from_torch_mlir_itself(compile_text):
    tool = Path(find_spec("torch_mlir").submodule_search_locations[0], "_mlir_libs/torch-mlir-opt")
    command = [tool, "--mlir-print-op-generic", "--mlir-very-unsafe-disable-verifier-on-parsing"]
    generic = subprocess.run(command, input=POWERS, capture_output=True, text=True, check=True)
    assert '"torch.prim.Loop"(' in generic.stdout
    assert_array_equal(compile_text(generic.stdout)(floats(2), 2)[0], [[2], [4], [8]])


def test_short_loop_walks_a_list_of_sizes(compile_text):
    body = """
  %sizes = torch.aten.size %x : !torch.vtensor<[?,?],f32> -> !torch.list<int>
  %doubled = torch.prim.ListConstruct : () -> !torch.list<int>
  torch.prim.Loop %2, %true, init() {
  ^bb0(%i: $I):
    %size = torch.aten.__getitem__.t %sizes, %i : !torch.list<int>, $I -> $I
    %twice = torch.aten.mul.int %size, %2 : $I, $I -> $I
    %same = torch.aten.append.t %doubled, %twice : !torch.list<int>, $I -> !torch.list<int>
    torch.prim.Loop.condition %true, iter()
  } : ($I, !torch.bool) -> ()
  return %doubled : !torch.list<int>"""
    module = compile_text(function("%x: !torch.vtensor<[?,?],f32>", "!torch.list<int>", body))
    assert_array_equal(module(np.zeros((3, 5), np.float32)), [6, 10])


def test_branches_of_different_ranks(compile_text):
    body = """
  %y = torch.prim.If %c -> ($V) {
    %a = torch.aten.unsqueeze %x, %0 : $X, $I -> $V
    torch.prim.If.yield %a : $V
  } else {
    %a = torch.tensor_static_info_cast %x : $X to $V
    torch.prim.If.yield %a : $V
  }
  %r = torch.aten.size.int %y, %0 : $V, $I -> $I
  return %r : $I"""
    module = compile_text(function("%x: $X, %c: !torch.bool", "$I", body))
    assert (module(floats(1, 2, 3), True), module(floats(1, 2, 3), False)) == (1, 3)


def test_optionals(compile_text):
    optional = "!torch.optional<vtensor<[?],f32>>"
    body = f"""
  %absent = torch.aten.__is__ %x, %none : {optional}, !torch.none -> !torch.bool
  %limit = torch.prim.If %absent -> (!torch.optional<int>) {{
    %a = torch.derefine %none : !torch.none to !torch.optional<int>
    torch.prim.If.yield %a : !torch.optional<int>
  }} else {{
    %given = torch.prim.unchecked_cast %x : {optional} -> $X
    %size = torch.aten.size.int %given, %0 : $X, $I -> $I
    %a = torch.derefine %size : $I to !torch.optional<int>
    torch.prim.If.yield %a : !torch.optional<int>
  }}
  %r = torch.aten.clamp %y, %0, %limit : $X, $I, !torch.optional<int> -> $X
  return %r, %limit : $X, !torch.optional<int>"""
    module = compile_text(function(f"%x: {optional}, %y: $X", "$X, !torch.optional<int>", body))
    clamped, limit = module(floats(0, 0), floats(-1, 5))
    assert (clamped.tolist(), limit) == ([0, 2], 2)
    clamped, limit = module(None, floats(-1, 5))
    assert (clamped.tolist(), limit) == ([0, 5], None)


def test_writes_reach_aliases_views_and_what_follows_a_region(compile_text):
    body = """
  %start = torch.tensor_static_info_cast %x : $X to $V
  %t = torch.copy.to_tensor %start : $M
  %before = torch.copy.to_vtensor %t : $V
  %even = torch.aten.slice.Tensor %t, %0, %0, %none, %2 : $M, $I, $I, !torch.none, $I -> $M
  %same = torch.prim.Loop %n, %true, init(%t) {
  ^bb0(%i: $I, %carried: $M):
    %next = torch.aten.add_.Scalar %carried, %1, %1 : $M, $I, $I -> $M
    torch.prim.Loop.condition %true, iter(%next : $M)
  } : ($I, !torch.bool, $M) -> $M
  torch.prim.If %c -> () {
    %negated = torch.aten.neg_ %even : $M -> $M
    torch.prim.If.yield
  } else {
    torch.overwrite.tensor.contents %before overwrites %same : $V, $M
    torch.prim.If.yield
  }
  return %t, %even, %before : $M, $M, $V"""
    module = compile_text(function("%x: $X, %n: $I, %c: !torch.bool", "$M, $M, $V", body))
    run = lambda *inputs: [y.tolist() for y in module(floats(1, 2, 3), *inputs)]  # noqa: E731
    assert run(20, True) == [[-21, 22, -23], [-21, -23], [1, 2, 3]]
    assert run(20, False) == [[1, 2, 3], [1, 3], [1, 2, 3]]


def test_a_list_sees_writes_to_its_items_and_a_copy_of_it_grows_alone(compile_text):
    body = """
  %start = torch.tensor_static_info_cast %x : $X to $V
  %t = torch.copy.to_tensor %start : $M
  %list = torch.prim.ListConstruct %t : ($M) -> !torch.list<tensor>
  %copy = torch.aten.list.t %list : !torch.list<tensor> -> !torch.list<tensor>
  %longer = torch.aten.append.t %copy, %t : !torch.list<tensor>, $M -> !torch.list<tensor>
  %same = torch.aten.neg_ %t : $M -> $M
  %a = torch.aten.cat %list, %0 : !torch.list<tensor>, $I -> $M
  %b = torch.aten.cat %copy, %0 : !torch.list<tensor>, $I -> $M
  return %a, %b : $M, $M"""
    results = compile_text(function("%x: $X", "$M, $M", body))(floats(3))
    assert [y.tolist() for y in results] == [[-3], [-3, -3]]


def either(returned):
    body = f"""
  %start = torch.tensor_static_info_cast %x : $X to $V
  %a = torch.copy.to_tensor %start : $M
  %b = torch.copy.to_tensor %start : $M
  %chosen = torch.prim.If %c -> ($M) {{
    torch.prim.If.yield %a : $M
  }} else {{
    torch.prim.If.yield %b : $M
  }}
  %same = torch.aten.neg_ %chosen : $M -> $M
  %r = torch.copy.to_vtensor {returned} : $V
  return %r : $V"""
    return function("%x: $X, %c: !torch.bool", "$V", body)


def test_unresolved_aliasing_is_an_error_only_if_it_matters(compile_text):
    assert_array_equal(compile_text(either("%chosen"))(floats(1), True), [-1])
    with pytest.raises(pliant.CompileError, match=r"shares memory with .*aten\.neg_"):
        compile_text(either("%a"))


def test_symbolic_shapes_and_assertions_are_checked(compile_text):
    body = """
  %n = torch.symbolic_int "n" {min_val = 2, max_val = 4} : $I
  torch.bind_symbolic_shape %y, [%n], affine_map<()[s0] -> (s0 * 2 + 1)> : $X
  torch.bind_symbolic_shape %x, [%n], affine_map<()[s0] -> (s0)> : $X
  %3 = torch.constant.int 3
  %lucky = torch.aten.ne.int %n, %3 : $I, $I -> !torch.bool
  torch.runtime.assert %lucky, "not {3}"
  return %n : $I"""
    module = compile_text(function("%x: $X, %y: $X", "$I", body))
    assert module.inputs[0].shape == ("n",)

    def run(x, y):
        return module(np.zeros(x, np.float32), np.zeros(y, np.float32))

    assert [run(n, 2 * n + 1) for n in (0, 1, 4)] == [0, 1, 4]
    for sizes, words in [((5, 11), "0 to 4"), ((2, 4), "it is 4, .* 5"), ((3, 7), r"not \{3\}")]:
        with pytest.raises(pliant.RunError, match=words):
            run(*sizes)


def test_raised_exception_fails_only_its_branch(compile_text):
    body = """
  %r = torch.prim.If %c -> ($X) {
    %text = torch.constant.str "no good"
    torch.prim.RaiseException %text, %none : !torch.str, !torch.none
    %nothing = torch.prim.Uninitialized : $X
    torch.prim.If.yield %nothing : $X
  } else {
    torch.prim.If.yield %x : $X
  }
  return %r : $X"""
    module = compile_text(function("%x: $X, %c: !torch.bool", "$X", body))
    assert_array_equal(module(floats(7), False), [7])
    with pytest.raises(pliant.RunError, match="no good"):
        module(floats(7), True)


def test_onnx_and_aten_ops_mix_and_the_first_region_is_else(compile_text):
    body = """
  %r = torch.operator "onnx.If"(%c) : (!torch.vtensor<[],i1>) -> $X {
    %a = torch.aten.neg %x : $X -> $X
    torch.operator_terminator %a : $X
  }, {
    %w = torch.vtensor.literal(dense_resource<w> : tensor<2xf32>) : !torch.vtensor<[2],f32>
    %a = torch.operator "onnx.Concat"(%x, %w) {torch.onnx.axis = 0 : si64}
        : ($X, !torch.vtensor<[2],f32>) -> $X
    torch.operator_terminator %a : $X
  }
  return %r : $X"""
    weights = '{-# dialect_resources: {builtin: {w: "0x040000000000803F00000040"}} #-}'
    module = compile_text(function("%x: $X, %c: !torch.vtensor<[],i1>", "$X", body) + weights)
    assert_array_equal(module(floats(5), True), [5, 1, 2])
    assert_array_equal(module(floats(5), False), [-5])


@pytest.mark.parametrize(
    ("arguments", "op", "words"),
    [
        (
            "%x: $X",
            "torch.aten.frobnicate %x : $X -> $V",
            r"unsupported ops: aten.frobnicate \(1\)",
        ),
        ("%x: $V", "torch.aten.neg %x : $V -> $V", "input 'arg0': its type must give a rank"),
        ("%x: $X", "torch.aten.neg %0 : $I -> $V", "line 8 .*expected a tensor, but found 0"),
        ("%x: $X", "torch.aten.add.Tensor %x : $X -> $V", "expected a number, but found None"),
        ("%x: $X", "torch.aten.softmax.int %x, %2 : $X, $I -> $V", "axis 2 is out of range"),
        ("%x: $X", '"torch.prim.If"(%true) : (!torch.bool) -> $V', "must have two regions"),
        (
            "",
            'torch.operator "func.call"() {callee = @missing} : () -> $V',
            "its callee is not a function in this file",
        ),
        (
            "",
            "torch.prim.ListConstruct : () -> !torch.list<int>\n"
            "torch.prim.ListUnpack_ %r : !torch.list<int>",
            "no result to write in place",
        ),
        (
            "%x: $X",
            "torch.prim.ListConstruct : () -> !torch.list<int>\n"
            "%y = torch.aten.multinomial %x, %r, %true : $X, !torch.list<int>, !torch.bool -> $V",
            "expected a number",
        ),
        (
            "%x: !torch.tensor<[1],f32>",
            "torch.aten.neg_ %x : !torch.tensor<[1],f32> -> $V",
            "write to one of its inputs",
        ),
        (
            "",
            'torch.operator "pliant.weight"() {file = "../w", offset = 0} : () -> $V<[1],f32>\n'
            "%y = torch.aten.neg %r : $V<[1],f32> -> $V",
            "inside the model's directory",
        ),
    ],
)
def test_errors_name_the_cause(compile_text, arguments, op, words):
    with pytest.raises(pliant.CompileError, match=words):
        compile_text(function(arguments, "", f"\n%r = {op}\nreturn"))


QUANTIZE = """
  %scale = torch.constant.float 0.5
  %qint8 = torch.constant.int 12
  %q = torch.aten.quantize_per_tensor %x, %scale, %1, %qint8
    : $X, !torch.float, $I, $I -> $V<[?],!torch.qint8>
"""


def test_a_quantized_tensor(compile_text):
    body = """
      %codes = torch.aten.int_repr %q : $V<[?],!torch.qint8> -> $V<[?],si8>
      %other = torch.aten._make_per_tensor_quantized_tensor %codes, %scale, %2
        : $V<[?],si8>, !torch.float, $I -> $V<[?],!torch.qint8>
      %y = torch.aten.dequantize.self %other : $V<[?],!torch.qint8> -> $X
      return %codes, %y : $V<[?],si8>, $X"""
    module = compile_text(function("%x: $X", "$V<[?],si8>, $X", QUANTIZE + body))
    codes, y = module(floats(0.25, 0.75, -1, 100, -100))
    assert_array_equal(codes, np.int8([1, 3, -1, 127, -128]), strict=True)
    assert_array_equal(y, floats(-0.5, 0.5, -1.5, 62.5, -65), strict=True)


def test_a_tensor_that_is_quantized_by_channels(compile_text):
    types = "$V<[?,2],f32>", "$V<[2],f64>", "$V<[2],si64>", "$V<[?,2],!torch.quint8>"
    body = """
      %scales = torch.vtensor.literal(dense<[0.5, 2.0]> : tensor<2xf64>) : {1}
      %zeros = torch.vtensor.literal(dense<[0, 250]> : tensor<2xsi64>) : {2}
      %quint8 = torch.constant.int 13
      %q = torch.aten.quantize_per_channel %x, %scales, %zeros, %1, %quint8
        : {0}, {1}, {2}, $I, $I -> {3}
      %y = torch.aten.dequantize.tensor %q : {3} -> {0}
      return %y : {0}""".format(*types)
    module = compile_text(function(f"%x: {types[0]}", types[0], body))
    assert_array_equal(module(floats([-3, -3], [99.1, 99])), [[0, -4], [99, 10]])


def test_codes_are_never_taken_for_values(compile_text):
    body = """
      %y = torch.aten.relu %q : $V<[?],!torch.qint8> -> $V<[?],!torch.qint8>
      return %x : $X"""
    with pytest.raises(pliant.CompileError, match=r"relu.*quantized tensors are not supported"):
        compile_text(function("%x: $X", "$X", QUANTIZE + body))
