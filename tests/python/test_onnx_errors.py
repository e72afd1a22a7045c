"""Bad models and bad data get messages in the model's own words, and never a crash."""

import numpy as np
import pytest

import pliant
from onnx_support import MAX, MIN, assert_same, compile_text, count, parse, zeros

X = count(3)
SIZED = "float[n] x, int64[1] s"

#: Inputs, a node, operands on which it fails, the message, and operands on which it then works.
RUN_ERRORS = [
    ("float[n] x, int64[m] i", "Gather(x, i)", [X, [0, -4]], "index -4 .* size of 3", [X, [2]]),
    (
        "float[n] x, int64[m] i",
        "GatherElements(x, i)",
        [zeros(0), [0]],
        "index 0 .* size of 0",
        [X, [2]],
    ),
    ("float[n] x, int64[m,1] i", "GatherND(x, i)", [X, [[MAX]]], f"index {MAX}", [X, [[2]]]),
    (
        "float[n] x, int64[n] i",
        "ScatterElements(x, i, x)",
        [X, [0, 3, 9]],
        "index 3 ",
        [X, [0, 1, 1]],
    ),
    (
        "float[n] x, int64[n,1] i",
        "ScatterND(x, i, x)",
        [X, [[0], [MIN], [0]]],
        f"index {MIN}",
        [X, [[0]] * 3],
    ),
    (
        "int32[n] a, int32[n] b",
        "Div(a, b)",
        [[1, 2], [1, 0]],
        "division by zero",
        [[-(2**31)], [-1]],
    ),
    ("int64[n] a, int64 b", "Mod(a, b)", [[1], 0], "division by zero", [[MIN], -1]),
    ("int64[2] s", "ConstantOfShape(s)", [[2, -1]], "size of -1", [[2, 0]]),
    ("int64[2] s", "ConstantOfShape(s)", [[2**40, 2**40]], "1099511627776", [[1, 1]]),
    ("int64[1] s", "ConstantOfShape(s)", [[2**50]], "memory|allocate", [[1]]),
    (
        "float[n] x, int64[3] s",
        "Reshape(x, s)",
        [zeros(0), [2**32, 2**32, 1]],
        "too many",
        [X, [1, -1, 1]],
    ),
    (SIZED, "Expand(x, s)", [X, [2]], "size 2 against 3", [X, [1]]),
    (SIZED, "Tile(x, s)", [X, [2**55]], "too many", [X, [0]]),
    (SIZED, "Squeeze(x, s)", [X, [0]], "size 3", [count(1), [-1]]),
    (SIZED, "ReduceSum(x, s)", [X, [1]], "axis 1 .* rank 1", [X, [0]]),
    (SIZED, "Slice(x, s, s, s, s)", [X, [0]], "step", [X, [-1]]),
    ("float[n] x, int64[2] s", "Pad(x, s)", [X, [-2, -2]], "size of -1", [X, [-2, 2]]),
    ("float[n] x, int64[2] s", "Pad(x, s)", [X, [MAX, MAX]], "", [X, [0, 0]]),
    ("int64 a, int64 b, int64 c", "Range(a, b, c)", [MIN, MAX, 1], "range|large", [MAX, MIN, 1]),
    ("float[n] x, float[1] s", 'Resize(x, "", s)', [X, [float("nan")]], "scale", [X, [2]]),
    ("float[n] x, float[1] s", 'Resize(x, "", s)', [X, [1e30]], "too large", [X, [1e-30]]),
    (SIZED, 'Resize(x, "", "", s)', [zeros(0), [2]], "empty axis", [X, [0]]),
    (
        "float[1,c,w] x, float[1,2,3] k",
        "Conv(x, k)",
        [zeros(1, 4, 5), zeros(1, 2, 3)],
        "4 channels.* 2",
        [zeros(1, 2, 5), zeros(1, 2, 3)],
    ),
    (
        "float[1,1,w] x",
        "MaxPool<kernel_shape = [5]>(x)",
        [zeros(1, 1, 2)],
        "spans 5 .* only 2",
        [zeros(1, 1, 5)],
    ),
    (
        "float[m,k] a, float[j,n] b",
        "MatMul(a, b)",
        [zeros(2, 3), zeros(4, 5)],
        "3 .* 4",
        [zeros(2, 0), zeros(0, 5)],
    ),
    (
        "float[m,k] a, float[j,n] b",
        "MatMul(a, b)",
        [zeros(2**40, 0), zeros(0, 2**40)],
        "",
        [zeros(1, 1), zeros(1, 1)],
    ),
    ("float[n] x", "ArgMax(x)", [zeros(0)], "empty axis", [X]),
    ("seq(float[n]) s, int64 i", "SequenceAt(s, i)", [[X], 1], "position 1 .* 1 items", [[X], -1]),
    ("optional(float[n]) x", "OptionalGetElement(x)", [None], "empty", [X]),
    (
        "float[t,1,1] x, float[1,1,1] w, int32[1] n",
        'RNN(x, w, w, "", n)',
        [zeros(2, 1, 1), zeros(1, 1, 1), [3]],
        "length of 3 .* 2",
        [zeros(0, 1, 1), zeros(1, 1, 1), [0]],
    ),
]


@pytest.mark.parametrize(
    ("inputs", "node", "bad", "message", "good"), RUN_ERRORS, ids=[c[1] for c in RUN_ERRORS]
)
def test_bad_data_names_the_node_and_leaves_the_module_usable(inputs, node, bad, message, good):
    module = compile_text(f"g ({inputs}) => (y) {{ [culprit] y = {node} }}")
    before = module.run(good)
    with pytest.raises(pliant.RunError, match=f"node 'culprit'.*({message})"):
        module.run(bad)
    assert_same(module.run(good), before)


def test_the_first_bad_index_is_reported_whatever_the_threads_do():
    module = compile_text("g (float[n] x, int64[m] i) => (y) { y = Gather(x, i) }")
    indices = np.zeros(1_000_000, np.int64)
    indices[[400_001, 400_002, 999_999]] = 7, 8, 9
    with pytest.raises(pliant.RunError, match="index 7 "):
        module(X, indices)


def test_bounds_are_checked_at_run_time():
    module = compile_text("g (float[n] x) => (y) { y = Neg(x) }", dims={"n": (2, 3)})
    assert_same(module(X), -X)
    for size in 1, 4:
        with pytest.raises(pliant.RunError, match=f"input 'x'.* is {size}, .* 2 to 3"):
            module(count(size))


COMPILE_ERRORS = [
    ("float[2,3] a, float[4,5] b", "MatMul(a, b)", "3 on the left, 4 on the right"),
    ("float[n] a, int64[n] b", "Add(a, b)", "f32 and i64"),
    ("float[n] a", "Add(a)", "input 1 is missing"),
    ("float[n] a", "Add(a, nowhere)", "'nowhere' is not an input"),
    ("float[n] a", "Softmax<axis = 3>(a)", "axis 3 is out of range"),
    ("float[n] a", "Softmax<axis = 1.5>(a)", "'axis' has the wrong type"),
    ("float[n] a, int64[m] s", "Reshape(a, s)", "known at compile time"),
    ("float[1,5,5] a, int64[1000] s", "Col2Im(a, s, s)", "at most 64"),
    ("float[n] a, int64[60000] s", "Unsqueeze(a, s)", "at most 64"),
    ("float[n] a, int64[60000] s", "Split(a, s)", "60000, but 1 is needed"),
    ("float[n] a", "Gather(a, a)", "must be integers"),
    ("float[1,96,w] x, float[8,64,3] k", "Conv(x, k)", "96 channels, but the weights expect 64"),
    ("float[1,1,w] x", "Conv<strides = [0]>(x, x)", "'strides' cannot hold 0"),
    ("float[1,1,w] x", "MaxPool<kernel_shape = [2, 2]>(x)", "rank 4"),
    ("float[n] a", 'Einsum<equation = "ij->k">(a)', "'ij' does not fit"),
    ("float[n] a, float[1] s", 'Resize<mode = "best">(a, "", s)', "'best', but must be one of"),
]


@pytest.mark.parametrize(
    ("inputs", "node", "message"), COMPILE_ERRORS, ids=[c[1] for c in COMPILE_ERRORS]
)
def test_an_invalid_node_is_named(inputs, node, message):
    with pytest.raises(pliant.CompileError, match=f"node 'culprit'.*{message}"):
        compile_text(f"g ({inputs}) => (y) {{ [culprit] y = {node} }}")


def test_a_split_may_have_more_pieces_than_a_shape_has_sizes():
    pieces = ", ".join(f"y{number}" for number in range(70))
    module = compile_text(f"g (float[n] x, int64[70] s) => (y69) {{ {pieces} = Split(x, s) }}")
    assert_same(module(count(140), [2] * 70), count(140)[138:])


def test_one_message_counts_every_unsupported_op():
    with pytest.raises(pliant.CompileError) as raised:
        compile_text("""g (bool c, float[n] x) => (y) { a = Frob(x) b = com.acme.Fuse(a) y = If(c) <
            then_branch = t () => (p) { p = Frob(b) }, else_branch = e () => (q) {
                q = Neg(b) }> }""")
    assert str(raised.value) == "unsupported ops: Frob (2), com.acme.Fuse (1)"


def test_damaged_files_are_refused_or_compiled_but_never_crash(tmp_path):
    whole = parse("""g (float[1,1,w] x, int64[1] k) => (y) <float[1,1,2] taps = {1, 2}> {
        a = Conv<pads = [1, 0], strides = [2]>(x, taps) b, i = TopK<axis = 2>(a, k)
            y = Transpose<perm = [2, 0, 1]>(b)
    }""").SerializeToString()
    random, path, refused = np.random.default_rng(0), tmp_path / "damaged.onnx", 0
    for _ in range(40):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.integers(256)
        path.write_bytes(damaged)
        try:
            pliant.compile(path)
        except pliant.CompileError as error:
            assert "stopped with status" not in str(error)
            refused += 1
    assert refused > 10
