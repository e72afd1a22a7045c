"""If, Loop and Scan, sequences and optionals, and ranks that depend on the data."""

import numpy as np
import onnx.parser
import pytest

import pliant
from onnx_support import (
    assert_same,
    compile_text,
    count,
    f32,
    i64,
    onnxruntime_session,
    parse,
    zeros,
)


def agree(text, *runs, opset=18):
    """Compile once, and compare each run with ONNX Runtime."""
    model = parse(text, opset)
    module, session = pliant.compile(model), onnxruntime_session(model)
    for inputs in runs:
        named = {port.name: x for port, x in zip(module.inputs, inputs, strict=True)}
        assert_same(module.run(named), session.run(None, named), 1e-6)


def test_nested_loops_and_branches_capture_outer_values():
    text = """g (int64 n, float[m] x) => (float[?] y, float[?] totals)
    <int64 two = {2}, int64 zero = {0}> {
        y, totals = Loop(n, "", x)
            <body = outer (int64 i, bool c, float[?] v) => (bool d, float[?] w, float t) {
            d = Identity(c)
            w = Loop(i, "", v) <body = inner (int64 j, bool e, float[?] u) => (bool f, float[?] r) {
                f = Identity(e)
                parity = Mod(j, two)
                even = Equal(parity, zero)
                r = If(even) <then_branch = a () => (float[?] p) { p = Concat<axis = 0>(u, x) },
                              else_branch = b () => (float[?] q) { q = Neg(u) }>
            }>
            t = ReduceSum<keepdims = 0>(w)
        }>
    }"""
    agree(text, *([i64(n), count(m)] for n, m in [(1, 3), (5, 2), (4, 0), (0, 2)]))


def test_a_loop_of_no_trips_keeps_the_shape_of_its_scan_output():
    module = compile_text("""g (int64 n, bool go, float[m] x) => (float[?,m] all) {
        all = Loop(n, go) <body = b (int64 i, bool c) => (bool d, float[m] y) { d = Identity(c)
            y = Neg(x) }>
    }""")
    for trips, go in (0, True), (-4, True), (3, False):
        assert_same(module(trips, go, count(5)), zeros(0, 5))
    assert_same(module(2, True, count(2)), f32([[-0, -1]] * 2))


def test_scan_outputs_whose_size_depends_on_the_data_must_agree():
    module = compile_text("""g (bool[n,m] x) => (int64[?,?,?] all) {
        all = Scan(x) <num_scan_inputs = 1, body = b (bool[m] row) => (int64[?,?] y) {
            y = NonZero(row) }>
    }""")
    assert_same(module(np.eye(3, dtype=bool)), i64([[[0]], [[1]], [[2]]]))
    with pytest.raises(pliant.RunError, match=r"Scan.* sizes from 1 to 3"):
        module(np.tri(3, dtype=bool))


def test_scan_along_other_axes_and_backward():
    text = """g (float[m] start, float[m,n] x) => (float[m] last, float[m,n] all) {
        last, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1],
                                    scan_output_axes = [-1],
            body = b (float[m] s, float[m] v) => (float[m] t, float[m] u) { t = Add(s, v)
                u = Mul(t, s) }>
    }"""
    agree(text, *([count(m), count(m, n)] for m, n in [(1, 1), (17, 3), (2, 9)]))


def test_carried_values_that_swap_are_not_overwritten():
    text = """g (int64 n, float[m] a, float[m] b) => (float[m] p, float[m] q, float[m] r)
    <int64[1] first = {0}, float[1] nine = {9}> {
        p, q = Loop(n, "", a, b)
            <body = l (int64 i, bool c, float[m] x, float[m] y)
                => (bool d, float[m] u, float[m] v) {
            d = Identity(c) marked = ScatterElements(y, first, nine) u = Add(marked, y)
                v = Identity(x)
        }>
        r = Add(a, b)
    }"""
    agree(text, *([i64(n), count(4), -count(4)] for n in range(4)))


def test_slice_bounds_that_are_themselves_slices():
    """This is how PyTorch exports an EmbeddingBag."""
    module = compile_text("""g (float[n,2] x, int64[m] cuts, int64[1] i)
        => (y) <int64[1] one = {1}> {
        j = Add(i, one) k = Add(j, one) start = Slice(cuts, i, j) end = Slice(cuts, j, k)
            y = Slice(x, start, end)
    }""")
    assert module.outputs[0].shape[1] == 2
    assert_same(module(count(5, 2), [0, 1, 4], [1]), count(5, 2)[1:4])
    assert_same(module(count(5, 2), [0, 1, 4], [7]), count(5, 2))


def test_an_untaken_branch_demands_nothing():
    module = compile_text("""g (bool c, float[n] a, float[m] b) => (float[?] y) { y = If(c) <
        then_branch = t () => (float[?] p) { [sum] p = Add(a, b) },
        else_branch = e () => (float[?] q) { q = Concat<axis = 0>(a, b) }> }""")
    assert_same(module(False, count(2), count(3)), f32([0, 1, 0, 1, 2]))
    with pytest.raises(pliant.RunError, match="node 'sum'"):
        module(True, count(2), count(3))


def test_a_continuation_of_the_wrong_rank_fails_only_if_it_is_taken():
    module = compile_text("""g (float[1,k,1,w] x) => (float[1,1,?] y)
    <int64[1] axis = {1}, int64[1] one = {1}, float[1,1,2] taps = {1, 1}> {
        k = Shape<start = 1, end = 2>(x)
        c = Equal(k, one)
        z = If(c) <then_branch = t () => (float[1,1,w] a) { a = Squeeze(x, axis) },
                   else_branch = e () => (float[1,k,1,w] b) { b = Identity(x) }>
        [conv] y = Conv(z, taps)
    }""")
    assert_same(module(count(1, 1, 1, 3)), f32([[[1, 3]]]))
    with pytest.raises(pliant.RunError, match=r"node 'conv'.*rank"):
        module(count(1, 2, 1, 3))


def test_a_sequence_grows_in_a_loop_and_is_edited():
    text = """g (int64 n, int64 at, float[m] x)
        => (seq(float[?]) edited, float[?] joined, float[?] item)
    <int64[1] zero = {0}> {
        none = SequenceEmpty()
        all = Loop(n, "", none)
            <body = b (int64 i, bool c, seq(float[?]) s) => (bool d, seq(float[?]) t) {
            d = Identity(c) end = Unsqueeze(i, zero) head = Slice(x, zero, end)
                t = SequenceInsert(s, head)
        }>
        shorter = SequenceErase(all, at)
        edited = SequenceInsert(shorter, x, at)
        joined = ConcatFromSequence<axis = 0>(edited)
        item = SequenceAt(all, at)
    }"""
    agree(text, *([i64(n), i64(at), count(4)] for n, at in [(1, 0), (6, 2), (6, -2), (100, 99)]))


def test_items_of_undeclared_and_differing_ranks():
    module = compile_text("""g (seq(float[]) s, int64 at, float[2,2] x)
        => (seq(float[]) t, float total) {
        t = SequenceInsert(s, x, at)
        item = SequenceAt(s, at)
        total = ReduceSum<keepdims = 0>(item)
    }""")
    items = [count(3), f32(7), count(1, 2, 3)]
    for at in range(3):
        assert_same(
            module(items, at, count(2, 2)),
            [[*items[:at], count(2, 2), *items[at:]], f32(items[at].sum())],
        )


def test_an_optional_as_input_and_output():
    module = compile_text("""g (optional(float[n]) x) => (optional(float[n]) y) {
        present = OptionalHasElement(x)
        y = If(present) <
            then_branch = t () => (optional(float[n]) a) { v = OptionalGetElement(x) w = Neg(v)
                a = Optional(w) },
            else_branch = e () => (optional(float[n]) b) { b = Identity(x) }>
    }""")
    assert_same(module(f32([1, 2])), f32([-1, -2]))
    assert module(None) is None


def test_local_functions_are_inlined_with_their_attributes():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[n] x) => (float[n] y) { a = local.leak<slope = 0.5>(x) y = local.twice(a) }
        <domain: "local", opset_import: ["": 18]>
        leak <slope: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        twice (x) => (y) { a = local.leak(x) y = local.leak(a) }""")
    assert_same(pliant.compile(model)(f32([-64, 3])), f32([-2, 3]))
