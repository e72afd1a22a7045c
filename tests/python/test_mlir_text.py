"""Reading MLIR text: bad files, `pliant check`, and the manual's examples."""

import random
import re
import subprocess

import numpy as np
import pytest

import pliant
from mlir_text import expand, function, same
from pliant._command import EXECUTABLE

NEGATE = expand("""// Négation.
func.func @main(%x: <?xf32>) -> <?xf32> {
  %r = stablehlo.negate %x : <?xf32>
  return %r : <?xf32>
}
""")


def compile_bytes(content, directory):
    path = directory / "model.mlir"
    path.write_bytes(content)
    return pliant.compile(path)


def test_a_file_as_windows_saves_it(tmp_path):
    module = compile_bytes(NEGATE.replace("\n", "\r\n").encode("utf-8-sig"), tmp_path)
    same(module([1.0]), np.float32([-1]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (NEGATE.encode("utf-16"), "UTF-16"),
        (b"ML\xefR\x0d\x01StableHLO\x00", "bytecode is cut short"),
        (b"// Nothing.\n", "no public function"),
        (NEGATE.replace("%x :", "%y :").encode(), "line 3, column 25: use of undeclared SSA value"),
        (NEGATE.replace("stablehlo.negate", "spirv.FNegate").encode(), "line 3.*spirv"),
        (NEGATE.replace("return", "stablehlo.return").encode(), "must end in func.return"),
        (NEGATE.replace("?xf32", "*xf32").encode(), "input 'x' has no rank"),
        (NEGATE.replace("f32", "i128").encode(), "element type i128 is not supported"),
        (NEGATE.replace("f32", "!quant.any<i8:f32>").encode(), "quant.* is not supported"),
        (NEGATE.replace("tensor", "memref").encode(), "values must be tensors or scalars"),
        (b"func.func @main() attributes {a = " + b"[" * 100_000, "nested more than 256 deep"),
        (b"\nmodule attributes {a.b = array<index: 1>} {}", "line 2: an array must name"),
        (b"!t = index\nmodule attributes {a.b = array <//\n!t>} {}", "line 2: an array must name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_message(content, message, tmp_path):
    with pytest.raises(pliant.CompileError, match=f"model.mlir: .*{message}"):
        compile_bytes(content, tmp_path)


def test_one_message_lists_all_that_is_unsupported():
    message = (
        "unsupported ops: other.op (1), stablehlo.all_gather (2), stablehlo.custom_call @mine (1), "
        "stablehlo.outfeed (1)"
    )
    with pytest.raises(pliant.CompileError, match=re.escape(message)):
        function(
            "%x: <2xf32>, %token: !stablehlo.token -> <2xf32>",
            """%a = "stablehlo.all_gather"(%x) {channel_handle =
                #stablehlo.channel_handle<handle = 1, type = 0>} : (<2xf32>) -> <2xf32>
            %b = "stablehlo.all_gather"(%a) : (<2xf32>) -> <2xf32>
            %c = stablehlo.custom_call @mine(%b) : (<2xf32>) -> <2xf32>
            %t = "stablehlo.outfeed"(%c, %token) : (<2xf32>, !stablehlo.token) -> !stablehlo.token
            %r = "other.op"(%c) : (<2xf32>) -> <2xf32>""",
        )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "%r = stablehlo.dot %x, %x : (<2x3xf32>, <2x3xf32>) -> <2x3xf32>",
            r"line 2 \(stablehlo.dot\): .* 3 on the left, 2 on .*\n.*operand 0 is f32\[2,3\]",
        ),
        (
            "%r = stablehlo.transpose %x, dims = [1, 0] : (<2x3xf32>) -> <2x3xf32>",
            "dimension 0 of result 0 is 3, but 2 is needed",
        ),
        ('%r = "stablehlo.add"(%x) : (<2x3xf32>) -> <2x3xf32>', "has 1 operands, but needs 2"),
        ('%r = "stablehlo.concatenate"(%x) : (<2x3xf32>) -> <2x3xf32>', "attribute 'dimension'"),
        ("%r = tensor.concat dim(-2) %x : (<2x3xf32>) -> <2x3xf32>", "negative dimension"),
        ("%r = func.call @main(%x) : (<2x3xf32>) -> <2x3xf32>", "recursive calls"),
        ("%r = arith.constant dense_resource<__elided__> : <2x3xf32>", "without eliding"),
    ],
)
def test_an_invalid_op_gets_a_message(body, message):
    with pytest.raises(pliant.CompileError, match=message):
        function("%x: <2x3xf32> -> <2x3xf32>", body)


@pytest.mark.parametrize("op", ["batch_matmul", "batch_reduce_matmul", "batch_matmul_transpose_b"])
@pytest.mark.parametrize("factor", ["<*xf32>", "<2x2x2xindex>"])
def test_a_product_that_can_have_no_body(op, factor):
    with pytest.raises(pliant.CompileError, match="parser fails on it, as it does on a product"):
        function(
            f"%x: {factor}, %y: <2x2x2xf32> -> <2x2x2xf32>",
            f"""%r = linalg.{op} ins(%x, %x : {factor}, {factor})
                outs(%y : <2x2x2xf32>) -> <2x2x2xf32>""",
        )


def test_a_tensor_cannot_select_a_scalar():
    with pytest.raises(pliant.CompileError, match=r"line 2: .*takes a tensor, but gives a scalar"):
        function("%c: <2xi1>, %x: f32 -> f32", "%r = arith.select %c, %x, %x : <2xi1>, f32")


def test_booleans_with_a_byte_each():
    module = function(
        " -> <2x5xi1>", '%r = stablehlo.constant dense<"0x01000001010000000001"> : <2x5xi1>'
    )
    same(module(), np.array([[1, 0, 0, 1, 1], [0, 0, 0, 0, 1]], bool))


def test_a_size_that_overflows_32_bits_is_an_error():
    module = function(
        "%x: <?xi8> -> <?xi8>",
        """%n = stablehlo.get_dimension_size %x, dim = 0 : (<?xi8>) -> <i32>
        %square = stablehlo.multiply %n, %n : <i32>
        %shape = stablehlo.reshape %square : (<i32>) -> <1xi32>
        %r = stablehlo.dynamic_iota %shape, dim = 0 : (<1xi32>) -> <?xi8>""",
    )
    assert module.outputs[0].shape == ("x[0]*x[0]",)
    with pytest.raises(pliant.RunError, match="computes the size 4294967296 in 32 bits"):
        module(np.zeros(65536, np.int8))


UNVERIFIED = expand("""
func.func @main(%x: <4x6xf32>, %i: <2x1xi32>, %w: <2x1x3xf32>) -> <6xf32> {
  %zero = stablehlo.constant dense<0.0> : <f32>
  %a = "stablehlo.gather"(%x, %i) {slice_sizes = array<i64: 1, 6>, dimension_numbers =
      #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0],
      index_vector_dim = 1>} : (<4x6xf32>, <2x1xi32>) -> <2x6xf32>
  %b = "stablehlo.scatter"(%x, %i, %a) ({
  ^bb0(%p: <f32>, %q: <f32>):
    stablehlo.return %q : <f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
      inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
      : (<4x6xf32>, <2x1xi32>, <2x6xf32>) -> <4x6xf32>
  %c = stablehlo.pad %b, %zero, low = [1, 0], high = [0, 2], interior = [1, 0]
      : (<4x6xf32>, <f32>) -> <8x8xf32>
  %d = stablehlo.slice %c [0:8:2, 0:8] : (<8x8xf32>) -> <4x8xf32>
  %e = stablehlo.broadcast_in_dim %d, dims = [0, 2] : (<4x8xf32>) -> <4x1x8xf32>
  %f = stablehlo.convolution(%e, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0],
      window = {stride = [1], pad = [[0, 0]]} {feature_group_count = 1, batch_group_count = 1}
      : (<4x1x8xf32>, <2x1x3xf32>) -> <4x2x6xf32>
  %r = stablehlo.reduce(%f init: %zero) applies stablehlo.add across dimensions = [0, 1]
      : (<4x2x6xf32>, <f32>) -> <6xf32>
  return %r : <6xf32>
}""")


def test_no_wrong_number_crashes_the_compiler(tmp_path):
    path = tmp_path / "model.mlir"
    numbers = list(re.finditer(r"(?<=[\[ :])\d+(?=[\],:>}])", UNVERIFIED))
    rng = random.Random(0)
    for number in numbers:
        wrong = rng.choice(["-1", "0", "3", "77", "9223372036854775807", "1, 1"])
        path.write_text(UNVERIFIED[: number.start()] + wrong + UNVERIFIED[number.end() :])
        command = [EXECUTABLE, "compile", path, "--emit=core", "-o=-"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0 or re.match(r".*: error: line \d+", result.stderr), result


# `pliant check`.


def passes(body, directory):
    path = directory / "test.mlir"
    path.write_text(expand(f"func.func @test() {{\n{body}\nreturn\n}}"))
    result = subprocess.run(
        [EXECUTABLE, "check", path], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0 or re.search("expected|no check ran|is needed", result.stderr)
    return result.returncode == 0


ONE = 0x3F800000
CALL = "stablehlo.custom_call @check.{}(%a, %b) : (<2xf32>, <2xf32>) -> ()"


@pytest.mark.parametrize(
    ("check", "a", "passing", "failing"),
    [
        (CALL.format("expect_eq"), "0.0", "-0.0", "0x00000001"),
        (CALL.format("expect_close"), hex(ONE), hex(ONE + 3), hex(ONE + 4)),
        (CALL.format("expect_close"), "0x80000001", "0x00000002", "0x00000003"),
        (CALL.format("expect_close"), "0x7F800000", "0x7F800000", "0x7F7FFFFF"),
        (CALL.format("expect_almost_eq"), "1.0", "1.0009", "1.0011"),
        ("check.expect_eq %a, %b : <2xf32>", "0.0", "-0.0", "0x7FC00000"),
        ("check.expect_almost_eq %a, %b : <2xf32>", "1.0", "1.00009", "1.00011"),
        ("check.expect_almost_eq %a, %b : <2xf32>", "0x7FC00000", "0xFFC00001", "1.0"),
        ("check.expect_almost_eq %a, %b, tolerance = 0.5 : <2xf32>", "1.0", "1.5", "1.6"),
        ("check.expect_close %a, %b : <2xf32>, <2xf32>", hex(ONE), hex(ONE - 1), hex(ONE - 2)),
        ("check.expect_eq(%a, %b) : <2xf32>", "0.0", "0.0", "-0.0"),
        ("check.expect_almost_eq(%a, %b) : <2xf32>", "1.0", "1.00009", "1.00011"),
        ("check.expect_almost_eq(%a, %b, atol 1.0, rtol 0.1) : <2xf32>", "9.0", "11.0", "11.2"),
    ],
)
def test_each_check_has_its_tolerance(check, a, passing, failing, tmp_path):
    for b, expected in ((passing, True), (failing, False)):
        constants = f"""%a = stablehlo.constant dense<[7.0, {a}]> : <2xf32>
            %b = stablehlo.constant dense<[7.0, {b}]> : <2xf32>\n"""
        assert passes(constants + check, tmp_path) == expected


def test_only_a_check_that_ran_counts(tmp_path):
    body = """%c = util.unfoldable_constant {} : i1
        %x = util.unfoldable_constant dense<1> : <i32>
        scf.if %c {{
          check.expect_eq_const(%x, dense<1> : <i32>) : <i32>
        }}"""
    assert passes(body.format(1), tmp_path)
    assert not passes(body.format(0), tmp_path)


def test_a_check_compares_hidden_sizes(tmp_path):
    body = """%a = flow.tensor.dynamic_constant dense<1> : <2xi8> -> <?xi8>
        %b = flow.tensor.dynamic_constant dense<1> : <3xi8> -> <?xi8>
        check.expect_eq(%a, %b) : <?xi8>"""
    assert not passes(body, tmp_path)
