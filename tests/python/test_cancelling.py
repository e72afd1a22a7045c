"""Ctrl-C must stop any kernel. Each of these would take hours, on next to no memory."""

import os
import signal
import threading

import numpy as np
import pytest

import pliant
from onnx_support import i64, with_weights

#: From `wide`, of [rows, n] elements that are all alike, to `y`. Each has its rows.
KERNELS = {
    "a sum": ("y = ReduceSum(wide)", 1),
    "many sums": ("y = ReduceSum(wide, first)", 2**50),
    "a fold that has no lanes": ("y = ArgMax<axis = 1>(wide)", 1),
    "a product": ("y = Gemm<transB = 1>(wide, wide)", 4),
    "an update": (
        """places = Expand(zero, shape)
           y = ScatterElements<axis = 1, reduction = "add">(x, places, wide)""",
        1,
    ),
}


@pytest.fixture
def ctrl_c_soon():
    # A shell starts a background job with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    yield timer.start
    timer.cancel()
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", KERNELS)
def test_an_endless_kernel_is_stopped(name, threads, ctrl_c_soon):
    nodes, rows = KERNELS[name]
    text = f"g (float[1, 1] x, int64[2] shape) => (y) {{ wide = Expand(x, shape) {nodes} }}"
    module = pliant.compile(with_weights(text, first=i64([0]), zero=i64([[0]])), threads=threads)
    x = np.ones((1, 1), np.float32)
    before = module(x, i64([1, 3]))
    with pytest.raises(KeyboardInterrupt):
        ctrl_c_soon()
        module(x, i64([rows, 2**52 // rows]))
    np.testing.assert_array_equal(module(x, i64([1, 3])), before)


def test_a_sort_is_stopped(ctrl_c_soon):
    text = "g (float[n] x, int64[1] k) => (y, places) { y, places = TopK(x, k) }"
    module = pliant.compile(with_weights(text))
    x = np.random.default_rng(0).random(20_000_000, np.float32)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c_soon()
        module(x, i64([x.size]))
    assert module(np.float32([1, 3, 2]), i64([2]))[0].tolist() == [3, 2]
