"""A few integers, which the compiler follows as it does sizes, behave as many do."""

import numpy as np
import onnx
import pytest

import pliant
from mlir_text import function
from onnx_support import MAX, MIN, assert_same, i64, parse

EDGES = [MIN, MIN + 1, -(2**61), -(2**31), -7, -1, 0, 1, 3, 2**31, 2**40 + 5, 2**61, 2**62, MAX]
CONSTANTS = [*EDGES, 10, 1000003, 2654435761000, 3 * 2**60]


def wrapped(number):
    return (number - MIN) % 2**64 + MIN


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


#: Nodes from {a} and {b} to {y}, and the same on Python's integers.
ANY_OPERANDS = [
    ("{y} = Add({a}, {b})", lambda a, b: a + b),
    ("{y} = Sub({a}, {b})", lambda a, b: a - b),
    ("{y} = Mul({a}, {b})", lambda a, b: a * b),
    ("{y} = Mul({a}, {a})", lambda a, b: a * a),
    ("{y} = Min({a}, {b})", min),
    ("{y} = Max({a}, {b})", max),
    ("{y} = Abs({a})", lambda a, b: abs(a)),
    ("{y}t = Max({a}, zero) {y} = Min({y}t, {b})", lambda a, b: min(max(a, 0), b)),
    ("{y}t = Less({a}, {b}) {y} = Cast<to = 7>({y}t)", lambda a, b: int(a < b)),
    ("{y}t = Equal({a}, {b}) {y} = Where({y}t, zero, {a})", lambda a, b: 0 if a == b else a),
    ("{y}t = Cast<to = 6>({a}) {y} = Cast<to = 7>({y}t)", lambda a, b: wrapped(a << 32) >> 32),
]
NONZERO_CONSTANT = [
    ("{y} = Div({a}, {b})", truncated),
    ("{y} = Mod({a}, {b})", lambda a, b: a % b),
    ("{y} = Mod<fmod = 1>({a}, {b})", lambda a, b: a - truncated(a, b) * b),
]


def with_constants(text, **constants):
    proto = parse(text)
    for name, value in constants.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(i64(value), name))
    return proto


def random_program(seed, count):
    """Returns nodes from v0 to v{count}, their constants, and a function for all the values."""
    random = np.random.default_rng(seed)
    nodes, steps = [], []
    for number in range(1, count + 1):
        a = max(number - int(random.geometric(0.6)), 0) if number % 6 else 0
        constant = int(random.integers(len(CONSTANTS)))
        b = int(random.integers(number)) if random.random() < 0.25 else None
        choices = ANY_OPERANDS + (NONZERO_CONSTANT if b is None and CONSTANTS[constant] else [])
        text, plain = choices[random.integers(len(choices))]
        nodes.append(
            text.format(y=f"v{number}", a=f"v{a}", b=f"c{constant}" if b is None else f"v{b}")
        )
        steps.append((plain, a, b, CONSTANTS[constant]))

    def values_from(x):
        values = [x]
        for plain, a, b, constant in steps:
            values.append(wrapped(plain(values[a], constant if b is None else values[b])))
        return values

    return "\n".join(nodes), {f"c{i}": c for i, c in enumerate(CONSTANTS)}, values_from


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("source", ["input", "clamped", "size"])
def test_random_arithmetic_is_that_of_plain_integers(source, seed):
    count = 150
    nodes, constants, values_from = random_program(seed, count)
    start = {
        "input": "v0 = Identity(x)",
        "clamped": "v0 = Clip(x, zero, most)",
        "size": "v0 = Shape<end = 1>(empty)",
    }[source]
    every = ", ".join(f"v{i}" for i in range(count + 1))
    text = f"""f (int64[1] x, float[n, m] empty) => (int64[k] y) {{
        {start} {nodes} y = Concat<axis = 0>({every}) }}"""
    module = pliant.compile(with_constants(text, zero=0, most=2**41, **constants))
    for x in EDGES if source == "input" else [0, 1, 3, 10**7, 2**31, 2**32, 2**40 + 5]:
        empty = np.empty((x if source == "size" else 0, 0), np.float32)
        assert_same(module(i64([x]), empty), i64(values_from(x)), note=f"x is {x}")


@pytest.mark.parametrize("length", ["3", "n"])
def test_an_index_that_has_wrapped_is_clamped_like_any_other(length):
    text = f"""f (int64[{length}] x, float[8] table) => (float[{length}] y) {{
        ids = Clip(x, zero, most)
        hashed = Mul(ids, factor)
        places = Clip(hashed, zero, last)
        y = Gather(table, places) }}"""
    module = pliant.compile(with_constants(text, zero=0, most=2**40, factor=2**30, last=7))
    assert module(i64([0, 1, 2**33]), np.arange(8, dtype=np.float32)).tolist() == [0, 7, 0]


def test_data_that_is_asserted_to_equal_a_size_still_wraps():
    module = function(
        "%x: <?x0xf32>, %k: index -> i1",
        """%c0 = arith.constant 0 : index
        %scale = arith.constant 1073741824 : index
        %n = tensor.dim %x, %c0 : <?x0xf32>
        %same = arith.cmpi eq, %n, %k : index
        cf.assert %same, "they differ"
        %key = arith.muli %k, %scale : index
        %r = arith.cmpi slt, %key, %c0 : index""",
    )
    assert [bool(module(np.empty((n, 0), np.float32), n)) for n in (5, 2**33)] == [False, True]


def test_clamped_data_wraps_in_32_bits():
    module = function(
        "%x: <i64> -> <i32>",
        """%low = stablehlo.constant dense<0> : <i64>
        %high = stablehlo.constant dense<1099511627776> : <i64>
        %clamped = stablehlo.clamp %low, %x, %high : <i64>
        %narrow = stablehlo.convert %clamped : (<i64>) -> <i32>
        %square = stablehlo.multiply %narrow, %narrow : <i32>
        %r = stablehlo.add %square, %narrow : <i32>""",
    )
    for x in 5, 100_000, 2**35 + 3:
        assert module(i64(x)) == wrapped(x * x + x << 32) >> 32


def test_products_of_sizes_are_still_proved():
    text = """f (float[b, s, 768] x) => (float[p, q, r] y) {
        b = Shape<end = 1>(x)
        s = Shape<start = 1, end = 2>(x)
        rows = Mul(b, s)
        all = Mul(rows, width)
        parts = Div(all, head)
        flat = Concat<axis = 0>(parts, head)
        split = Reshape<allowzero = 1>(x, flat)
        whole = Concat<axis = 0>(b, s, width)
        y = Reshape<allowzero = 1>(split, whole) }"""
    module = pliant.compile(with_constants(text, width=[768], head=[64]))
    assert module.outputs[0].shape == ("b", "s", 768)
    assert module.profile(np.zeros((2, 3, 768), np.float32)) == []


def test_a_shape_that_overflows_is_an_error():
    text = """f (float[n, k] x, float[m, j] z) => (float[p] y) {
        a = Shape<end = 1>(x)
        b = Shape<end = 1>(z)
        count = Mul(a, b)
        y = ConstantOfShape(count) }"""
    module = pliant.compile(parse(text))
    assert module.outputs[0].shape == ("n*m",)
    with pytest.raises(pliant.RunError, match=r"the size n\*m is too large"):
        module(*[np.empty((2**32, 0), np.float32)] * 2)
