"""Small valid models of the kinds that break other compilers, with the right results.

One module serves all runs of a case, in order, so it must also survive those that fail.
"""

import numpy as np
import pytest

import pliant
from onnx_support import MAX, MIN, assert_same, compile_text, count, f32, i64, zeros

ERROR = None


def bools(values):
    return np.array(values, bool)


CASES = {
    "broadcast_decided_at_run_time": (
        "g (float[n,4] a, float[m,4] b) => (float[?,4] y) { y = Add(a, b) }",
        [
            ([count(3, 4), count(3, 4)], [2 * count(3, 4)]),
            ([count(1, 4), count(3, 4)], [count(1, 4) + count(3, 4)]),
            ([count(3, 4), count(2, 4)], ERROR),
            ([count(1, 4), zeros(0, 4)], [zeros(0, 4)]),
        ],
    ),
    "matmul_empty_and_mismatched": (
        "g (float[m,k] a, float[k,n] b) => (float[m,n] y) { y = MatMul(a, b) }",
        [
            ([count(4, 3), count(3, 4)], [count(4, 3) @ count(3, 4)]),
            ([zeros(4, 0), zeros(0, 4)], [zeros(4, 4)]),
            ([count(2, 3), count(4, 5)], ERROR),
            ([zeros(0, 3), count(3, 2)], [zeros(0, 2)]),
        ],
    ),
    "range_from_data": (
        "g (int64 a, int64 b, int64 step) => (int64[?] y) { y = Range(a, b, step) }",
        [
            ([i64(5), i64(0), i64(-2)], [i64([5, 3, 1])]),
            ([i64(0), i64(3), i64(0)], ERROR),
            ([i64(3), i64(0), i64(1)], [i64([])]),
        ],
    ),
    "top_k_at_run_time": (
        "g (float[n] x, int64[1] k) => (float[?] v, int64[?] i) { v, i = TopK(x, k) }",
        [
            ([f32([3, 9, 9, 1]), i64([5])], ERROR),
            ([f32([3, 9, 9, 1]), i64([2])], [f32([9, 9]), i64([1, 2])]),
        ],
    ),
    "reshape_target_at_run_time": (
        "g (float[a,b,c] x, int64[2] s) => (float[?,?] y) { y = Reshape(x, s) }",
        [
            ([count(2, 3, 4), i64([2, -1])], [count(2, 12)]),
            ([count(2, 3, 4), i64([-1, -1])], ERROR),
            ([count(2, 3, 4), i64([5, -1])], ERROR),
            ([count(2, 3, 4), i64([0, -1])], [count(2, 12)]),
        ],
    ),
    "slice_bounds_at_run_time": (
        "g (float[n] x, int64[1] a, int64[1] b, int64[1] step) => (float[?] y)"
        " <int64[1] axes = {0}> { y = Slice(x, a, b, axes, step) }",
        [
            ([count(5), i64([-2]), i64([MAX]), i64([1])], [f32([3, 4])]),
            ([count(5), i64([-9]), i64([MAX]), i64([1])], [count(5)]),
            ([count(5), i64([-1]), i64([MIN]), i64([-1])], [count(5)[::-1]]),
        ],
    ),
    "same_padding_on_a_dynamic_width": (
        "g (float[1,1,1,w] x) => (float[1,1,1,?] y)"
        ' { y = MaxPool<kernel_shape = [1, 3], strides = [1, 2], auto_pad = "SAME_LOWER">(x) }',
        [
            ([count(1, 1, 1, 6)], [f32([[[[1, 3, 5]]]])]),
            ([count(1, 1, 1, 5)], [f32([[[[1, 3, 4]]]])]),
        ],
    ),
    "gather_out_of_range": (
        "g (float[n] x, int64[m] i) => (float[m] y) { y = Gather(x, i) }",
        [
            ([count(3), i64([3])], ERROR),
            ([count(3), i64([MIN])], ERROR),
            ([count(3), i64([-1, 0])], [f32([2, 0])]),
        ],
    ),
    "branches_of_different_size": (
        "g (bool c, int64[n] x) => (int64[?] y) { y = If(c) <"
        " then_branch = t () => (int64[1] a) { a = Constant<value = int64[1] {7}>() },"
        " else_branch = e () => (int64[n] b) { b = Identity(x) }> }",
        [
            ([bools(True), i64([1, 2, 3])], [i64([7])]),
            ([bools(False), i64([1, 2, 3])], [i64([1, 2, 3])]),
            ([bools(False), i64([])], [i64([])]),
        ],
    ),
    "branches_of_different_rank": (
        "g (float[n,m] x) => (float[?] y) <int64 one = {1}, int64[1] last = {-1}> {"
        " s = Shape(x) d = Gather(s, one) c = Equal(d, one) z = If(c) <"
        " then_branch = t () => (float[n] a) { a = Squeeze(x, last) },"
        " else_branch = e () => (float[n,m] b) { b = Identity(x) }>"
        " r = ReduceSum<keepdims = 0>(z, last) y = Reshape(r, last) }",
        [([count(3, 1)], [f32([3])]), ([count(3, 2)], [f32([1, 5, 9])])],
    ),
    "while_loop_with_a_scan_output": (
        f"g (float[n] x) => (float[n] y, float[?,n] all)"
        f" <int64 most = {{{MAX}}}, bool go = {{1}}, int64 two = {{2}}, float one = {{1}}> {{"
        " y, all = Loop(most, go, x) <body = b (int64 i, bool c, float[n] v)"
        " => (bool more, float[n] w, float[n] seen)"
        " { more = Less(i, two) w = Add(v, one) seen = Identity(v) }> }",
        [([zeros(2)], [f32([3, 3]), f32([[0, 0], [1, 1], [2, 2]])])],
    ),
    "carried_value_grows": (
        "g (int64 n, int64[m] x) => (int64[?] y) <bool go = {1}, int64[1] axis = {0}> {"
        " y = Loop(n, go, x) <body = b (int64 i, bool c, int64[?] v) => (bool more, int64[?] w)"
        " { more = Identity(c) u = Unsqueeze(i, axis) w = Concat<axis = 0>(v, u) }> }",
        [([i64(n), i64([])], [np.arange(n)]) for n in (0, 1, 10, 5000)],
    ),
    "data_dependent_size_meets_a_static_one": (
        "g (float[2,4] x, bool[4] keep) => (float[2,3] y) <float[3] bias = {10, 20, 30}>"
        " { z = Compress<axis = 1>(x, keep) y = Add(z, bias) }",
        [
            ([count(2, 4), bools([1, 1, 0, 1])], [f32([[10, 21, 33], [14, 25, 37]])]),
            ([count(2, 4), bools([1, 1, 0, 0])], ERROR),
            ([count(2, 4), bools([0, 1, 0, 0])], [f32([[11, 21, 31], [15, 25, 35]])]),
        ],
    ),
    "half_precision_sums_accumulate_in_f32": (
        "g (float16[m,k] a, float16[k,n] b) => (float16[m,n] y) { y = MatMul(a, b) }",
        [
            (
                [np.ones((2, 14336), np.float16), np.full((14336, 3), 0.1, np.float16)],
                [np.full((2, 3), 1433, np.float16)],
            )
        ],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_hard_case(name):
    graph, runs = CASES[name]
    module = compile_text(graph)
    for inputs, expected in runs:
        if expected is ERROR:
            with pytest.raises(pliant.RunError, match="node"):
                module.run(inputs)
        else:
            assert_same(module.run(inputs), expected)
