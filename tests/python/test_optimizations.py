"""Rewrites that only certain weights and sizes reach, on each x86 vector width."""

import platform

import numpy as np
import onnx
import onnxruntime
import pytest

import pliant
from onnx_support import parse

TARGETS = ["host", "x86-64-v3"] if platform.machine() == "x86_64" else ["host"]


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def model(text, **weights):
    parsed = parse(text)
    parsed.graph.initializer.extend(
        onnx.numpy_helper.from_array(x, name) for name, x in weights.items()
    )
    return parsed


def check(source, all_inputs, target="host"):
    """Returns the kernels of the last call."""
    module = pliant.compile(source, target=target)
    session = onnxruntime.InferenceSession(source.SerializeToString())
    for inputs in all_inputs:
        (wanted,) = session.run(
            None, {p.name: x for p, x in zip(module.inputs, inputs, strict=True)}
        )
        np.testing.assert_allclose(
            module(*inputs), wanted, rtol=0, atol=1e-5 * np.abs(wanted).max(), strict=True
        )
    return module.profile(*inputs)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("inputs", "outputs", "saving"), [(65, 72, 4), (300, 250, 2.25)])
@pytest.mark.parametrize("pads", ["[1, 1, 1, 1]", "[0, 2, 2, 0]"])
def test_winograd_tiles(target, inputs, outputs, saving, pads):
    text = f"""f (float[n, {inputs}, h, w] x) => (float[n, {outputs}, p, q] y) {{
        y = Conv <pads = {pads}> (x, k) }}"""
    images = [[random(n, inputs, h, w)] for n, h, w in [(1, 1, 1), (2, 5, 7), (1, 8, 8)]]
    kernels = check(model(text, k=random(outputs, inputs, 3, 3)), images, target)
    assert sum(kernel.operations for kernel in kernels) == 2 * 64 * 9 * inputs * outputs / saving


@pytest.mark.parametrize("target", TARGETS)
def test_a_stem_and_depthwise_layers_in_channels_last(target):
    text = """f (float[n, 3, h, w] x) => (float[n, 5, p, q] y) {
        stem = Conv <pads = [3, 3, 3, 3], strides = [2, 2]> (x, first)
        each = Conv <pads = [1, 1, 1, 1], group = 21> (stem, second)
        y = Conv(each, third) }"""
    source = model(
        text, first=random(21, 3, 7, 7), second=random(21, 1, 3, 3), third=random(5, 21, 1, 1)
    )
    # The three layers are one chain, and a copy gives the result its channels first again.
    assert len(check(source, [[random(1, 3, 1, 1)], [random(2, 3, 19, 34)]], target)) == 2


@pytest.mark.parametrize("target", TARGETS)
def test_attention_with_shared_keys_is_one_kernel(target):
    text = """f (float[6, m, 24] q, float[2, 1, 24, n] k) => (float[6, m, 24] y) {
        repeated = Expand(k, copies)
        keys = Reshape(repeated, heads)
        values = Transpose <perm = [0, 2, 1]> (keys)
        scores = MatMul(q, keys)
        shares = Softmax(scores)
        y = MatMul(shares, values) }"""
    source = model(text, copies=np.array([1, 3, 1, 1]), heads=np.array([6, 24, -1]))
    inputs = [
        [random(6, m, 24) / 4, random(2, 1, 24, n)] for m, n in [(1, 1), (17, 15), (130, 1100)]
    ]
    assert len(check(source, inputs, target)) == 1


def test_shared_keys_are_not_copied_to_be_regrouped_and_scaled():
    text = """f (float[b, 6, 5, 24] q, float[c, 2, 1, n, 24] k, float[d, 2, 1, p, 24] other)
            => (float[h, 5, n] y) {
        batch = Shape <end = 1> (q)
        rows = Shape <start = 3> (other)
        copies = Concat <axis = 0> (batch, groups, rows)
        repeated = Expand(k, copies)
        by_head = Concat <axis = 0> (batch, heads, rows)
        keys = Reshape <allowzero = 1> (repeated, by_head)
        stacked = Concat <axis = 0> (any, rows)
        matrices = Reshape(keys, stacked)
        scaled = Mul(matrices, scale)
        queries = Reshape(q, query_shape)
        y = Einsum <equation = "hmd,hnd->hmn"> (queries, scaled) }"""
    source = model(
        text,
        groups=np.array([2, 3]),
        heads=np.array([6]),
        any=np.array([-1]),
        query_shape=np.array([-1, 5, 24]),
        scale=np.array(0.3, np.float32),
    )
    inputs = [
        [random(b, 6, 5, 24), random(c, 2, 1, n, 24), random(c, 2, 1, p, 24)]
        for b, c, n, p in [(1, 1, 1, 1), (3, 1, 17, 17), (2, 2, 1, 3), (2, 2, 40, 40)]
    ]
    assert len(check(source, inputs)) == 1


@pytest.mark.parametrize(("size", "scale"), [(1, -0.3), (1e30, 1e-30), (1e-30, 1e30)])
def test_a_scale_that_keeps_a_product_in_range_stays_before_it(size, scale):
    text = """f (float[m, k] a, float[k, n] b) => (float[m, n] y) {
        scaled = Mul(b, scale)
        y = MatMul(a, scaled) }"""
    scale, a, b = np.array(scale, np.float32), random(3, 40) * size, random(40, 9) * size
    wanted = a @ (b * scale)
    result = pliant.compile(model(text, scale=scale))(a, b)
    np.testing.assert_allclose(result, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_weight_is_narrowed_only_without_loss(dtype):
    weight = random(256, 256).astype(dtype).astype(np.float32)
    module = pliant.compile(
        model("f (float[n, 256] x) => (float[n, 256] y) { y = MatMul(x, w) }", w=weight)
    )
    np.testing.assert_array_equal(module(np.eye(256, dtype=np.float32)), weight)
    (kernel,) = module.profile(np.empty((0, 256), np.float32))
    assert kernel.bytes == weight.size * np.dtype(dtype).itemsize


def test_a_formula_of_weights_leaves_no_kernel():
    text = """f (float[n, 40] x) => (float[n, 50] y) {
        wide = DequantizeLinear(bytes, scale)
        y = MatMul(x, wide) }"""
    quantized = (random(40, 50) * 30).astype(np.int8)
    module = pliant.compile(model(text, bytes=quantized, scale=np.array(0.25, np.float32)))
    identity = np.eye(40, dtype=np.float32)
    np.testing.assert_array_equal(module(identity), quantized / np.float32(4))
    assert len(module.profile(identity)) == 1


def test_results_do_not_depend_on_the_threads():
    text = (
        "f (float[m, k] a, float[k, n] b) => (float[m, n] y) { c = MatMul(a, b) y = LogSoftmax(c) }"
    )
    inputs = random(301, 700), random(700, 333)
    first, *others = (pliant.compile(model(text), threads=count)(*inputs) for count in (1, 2, 5))
    for other in others:
        np.testing.assert_array_equal(other, first)


@pytest.mark.parametrize("columns", [5, 16, 40, 64, 83, 300])
def test_one_row_over_several_packed_panels(columns):
    text = f"f (float[m, 70] x) => (float[m, {columns}] y) {{ p = MatMul(x, w) y = Tanh(p) }}"
    check(model(text, w=random(70, columns) / 8), [[random(m, 70)] for m in (1, 2, 7)])


def test_a_small_value_that_a_loop_carries_survives_the_next_trip():
    # `fresh` is read one trip later, after the kernel that makes it has run again.
    text = """f (int64 n, float[20] x) => (float[20] y) {
        go = Constant <value = bool {1}> ()
        z, y = Loop(n, go, x, x) <body = step (int64 i, bool on, float[20] a, float[20] b)
                => (bool more, float[20] fresh, float[20] mixed) {
            more = Identity(on)
            summed = CumSum(b, zero)
            fresh = Sin(summed)
            running = CumSum(fresh, zero)
            mixed = Add(running, a) }> }"""
    source = model(text, zero=np.array(0))
    check(source, [[np.array(n), random(20) / 99] for n in (0, 1, 2)])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_tied_embedding_is_stored_once(dtype, tmp_path):
    text = """f (int64[n] tokens) => (float[n, 8201] y) {
        rows = Gather(table, tokens)
        squashed = Tanh(rows)
        columns = Transpose(table)
        y = MatMul(squashed, columns) }"""
    table = random(8201, 515).astype(dtype)
    source = model(text, table=table.astype(np.float32))
    check(source, [[np.array([0, 63, 64, 8200, -1, 8192, 77])]])
    module = pliant.compile(source)
    module.save(tmp_path / "tied.pliant")
    assert (tmp_path / "tied.pliant").stat().st_size < 1.5 * table.nbytes
    with pytest.raises(pliant.RunError, match="index 8201 is out of range"):
        module(np.array([8201]))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_many_parts_of_one_shape_are_joined(axis):
    names = [f"x{number}" for number in range(11)]
    text = f"""f ({", ".join(f"float[n, 2, m] {name}" for name in names)}) => (float[a, b, c] y) {{
        y = Concat <axis = {axis}> ({", ".join(names)}) }}"""
    module = pliant.compile(model(text))
    for n, m in (0, 3), (1, 1), (3, 17), (700, 40):
        parts = list(random(11, n, 2, m))
        np.testing.assert_array_equal(module(*parts), np.concatenate(parts, axis), strict=True)


@pytest.mark.parametrize("width", [1, 5, 16, 100])
def test_threads_share_out_short_rows_whole(width):
    text = f"f (float[t, {width}] table, int64[n] rows) => (y) {{ y = Gather(table, rows) }}"
    module, table = pliant.compile(model(text), threads=3), random(50, width)
    for count in 0, 1, 7, 30011:
        rows = np.arange(count) * 7 % 50
        np.testing.assert_array_equal(module(table, rows), table[rows], strict=True)


def test_a_recurrent_layer_writes_its_outputs_where_they_are_returned():
    text = """f (float[t, b, 8] x) => (float[t, 1, b, 64] y) {
        y = RNN <hidden_size = 64> (x, w, r) }"""
    source = model(text, w=random(1, 64, 8) / 3, r=random(1, 64, 64) / 16)
    check(source, [[random(t, b, 8)] for t, b in [(1, 1), (5, 3)]])
    # Half of this holds the input's share in each step, and the other half the outputs.
    steps, batch = 512, 128
    limit = 2.5 * steps * batch * 64 * 4
    limited = pliant.compile(source, threads=1, memory_limit=int(limit))
    assert limited(random(steps, batch, 8)).shape == (steps, 1, batch, 64)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_padding_that_fills_a_whole_register_of_a_short_row(target, name, dtype):
    sides = [(0, 2, 1), (0, 4, 2), (4, 4, 0), (0, 8, 8), (8, 8, 0), (0, 2, 5), (4, 3, 9)]
    ins = ", ".join(f"{name}[n{i}, {width}] x{i}" for i, (_, width, _) in enumerate(sides))
    outs = ", ".join(f"{name}[m{i}, {sum(side)}] y{i}" for i, side in enumerate(sides))
    nodes = "\n".join(f"y{i} = Pad(x{i}, pads{i}, fill)" for i in range(len(sides)))
    pads = {f"pads{i}": np.array([2, left, 1, right]) for i, (left, _, right) in enumerate(sides)}
    source = model(f"f ({ins}) => ({outs}) {{ {nodes} }}", fill=np.array(7, dtype), **pads)
    inputs = [random(3, width).astype(dtype) for _, width, _ in sides]
    results = pliant.compile(source, target=target).run(inputs)
    for x, y, (left, _, right) in zip(inputs, results, sides, strict=True):
        np.testing.assert_array_equal(y, np.pad(x, [(2, 1), (left, right)], constant_values=7))


@pytest.mark.parametrize(("low", "high"), [(0, 6), (3, -3), (np.nan, 6), (0, np.nan)])
def test_constant_bounds_let_nan_through(low, high):
    bounds = {"low": np.float32(low), "high": np.float32(high)}
    source = model("f (float[n] x) => (float[n] y) { y = Clip(x, low, high) }", **bounds)
    x = np.float32([np.nan, -np.inf, -1, 0, 2.5, 6, 7, np.inf] * 3)
    np.testing.assert_array_equal(pliant.compile(source)(x), np.minimum(np.maximum(x, low), high))


@pytest.mark.parametrize("target", TARGETS)
def test_a_narrow_weight_gives_the_same_bits_for_few_rows_and_many(target):
    weight = random(500, 100).astype(np.float16).astype(np.float32)
    source = model("f (float[n, 500] x) => (float[n, 100] y) { y = MatMul(x, w) }", w=weight)
    x = random(200, 500)
    check(source, [[x[:13]], [x]], target)
    module = pliant.compile(source, target=target)
    np.testing.assert_array_equal(module(x)[:12], module(x[:12]))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("width", ["w", 8, 20])
def test_a_split_axis_is_whole_to_every_kind_of_reader(target, width):
    text = f"""f (float[n, {width}] x) => (float[a, b] y) {{
        tiled = Tile(x, repeats)
        squares = Mul(tiled, tiled)
        padded = Pad(squares, pads)
        shares = Softmax(padded)
        flipped = Transpose(squares)
        gram = MatMul(squares, flipped)
        written = ScatterND(squares, first, zero)
        y = Concat <axis = 1> (shares, gram, written) }}"""
    integers = {"repeats": [1, 3], "pads": [0, 2, 0, 1], "first": [[0, 1]]}
    source = model(text, zero=np.float32([0]), **{k: np.int64(v) for k, v in integers.items()})
    widths = [1, 7, 16, 37] if width == "w" else [width]
    check(source, [[random(n, w)] for n in (1, 5) for w in widths], target)


def test_a_split_axis_may_be_a_result_and_empty():
    text = "f (float[n, w] x) => (float[n, b] y) { y = Tile(x, repeats) }"
    module = pliant.compile(model(text, repeats=np.int64([1, 5])))
    for x in random(3, 0), random(0, 9), random(2, 1), random(700, 33):
        np.testing.assert_array_equal(module(x), np.tile(x, 5), strict=True)
