"""Contractions on GPUs."""

import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from gpu_support import DTYPES, REAL, model, on, on_all, on_vendors, product, small_integers

ORIENTATIONS = list(itertools.product([False, True], repeat=2))


def check_products(gpu, dtype, transposed, sizes):
    module = gpu.compile(product(dtype, *transposed))
    for m, k, n in sizes:
        a, b = small_integers(m, k), small_integers(1, k, n)[0]
        given = [
            (x.T if flip else x).astype(DTYPES[dtype])
            for x, flip in zip((a, b), transposed, strict=True)
        ]
        assert_array_equal(module(*given), (a @ b).astype(DTYPES[dtype]), f"{m}x{k}x{n}")


@on_all
@pytest.mark.parametrize("transposed", ORIENTATIONS)
def test_f16_products_at_ragged_sizes(gpu, transposed):
    check_products(gpu, "float16", transposed, itertools.product([0, 1, 16, 17, 129], repeat=3))


@on_all
@pytest.mark.parametrize("dtype", ["bfloat16", "float", "double"])
@pytest.mark.parametrize("transposed", [(False, True), (True, False)])
def test_products_of_other_types(gpu, dtype, transposed):
    check_products(gpu, dtype, transposed, [(1, 1, 1), (17, 15, 33), (16, 1064, 40), (3, 0, 2)])


#: Enough tiles for the middling variants to win, and then the large ones. The last is misaligned.
LARGE = [(56, 328, 4616), (72, 136, 16648), (65, 65, 33281)]


@on_all
@pytest.mark.parametrize(
    ("dtype", "transposed"),
    [("float16", (False, True)), ("float16", (True, False)), ("float", (False, False))],
)
def test_larger_tiles(gpu, dtype, transposed):
    check_products(gpu, dtype, transposed, LARGE if dtype == "float16" else LARGE[:2])


@on(REAL)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("transposed", ORIENTATIONS)
def test_products_that_fill_the_gpu(gpu, dtype, transposed):
    sizes = [*LARGE, (2000, 1032, 2104), (1400, 1001, 1403), (300, 70000, 264)]
    check_products(gpu, dtype, transposed, sizes)


@on_all
@pytest.mark.parametrize("dtype", ["float16", "float"])
def test_long_sums_are_cut_into_parts(gpu, dtype):
    check_products(gpu, dtype, (False, True), [(3, 70001, 2), (3, 60001, 2), (70, 4104, 72)])


@on_all
def test_a_batch_with_an_epilogue(gpu):
    module = gpu.compile(
        model("""f (float16[b, m, k] x, float16[b, k, n] w, float16[n] bias, float16[b, m, n] skip)
            => (float16[b, m, n] y) {
        sums = MatMul(x, w)
        biased = Add(sums, bias)
        joined = Add(biased, skip)
        y = Relu(joined) }""")
    )
    for b, m, k, n in [(2, 70, 24, 72), (3, 5, 9, 13), (2, 3, 3000, 8), (2, 260, 11, 259)]:
        x, w, bias, skip = (small_integers(*s) for s in [(b, m, k), (b, k, n), (n,), (b, m, n)])
        given = [it.astype(np.float16) for it in (x, w, bias, skip)]
        assert_array_equal(module(*given), np.maximum(x @ w + bias + skip, 0))


@on_all
@pytest.mark.parametrize("dtype", ["float16", "float"])
def test_convolutions_read_padding_by_chunks(gpu, dtype):
    first, second = (np.sign(small_integers(*shape)) for shape in [(16, 3, 3, 3), (24, 16, 3, 3)])
    module = gpu.compile(
        model(
            f"""f ({dtype}[n, 3, h, w] x) => ({dtype}[n, 24, p, q] y) {{
            middle = Conv <pads = [1, 1, 1, 1]> (x, first)
            signs = Sign(middle)
            y = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (signs, second) }}""",
            first=first.astype(DTYPES[dtype]),
            second=second.astype(DTYPES[dtype]),
        )
    )
    convolve = torch.nn.functional.conv2d
    for shape in [(1, 3, 1, 1), (2, 3, 19, 23), (0, 3, 4, 4), (1, 3, 32, 32)]:
        x = small_integers(*shape)
        signs = convolve(torch.tensor(x), torch.tensor(first), padding=1).sign()
        wanted = convolve(signs, torch.tensor(second), padding=1, stride=2)
        assert_array_equal(module(x.astype(DTYPES[dtype])), wanted.numpy())


@on_vendors
def test_a_factor_that_starts_between_chunks(gpu):
    module = gpu.compile(
        model("""f (float16[m, 72] a, float16[64, n] b, int64[1] start) => (float16[m, n] c) {
        length = Constant <value = int64[1] {64}> ()
        axis = Constant <value = int64[1] {1}> ()
        end = Add(start, length)
        part = Slice(a, start, end, axis)
        c = MatMul(part, b) }""")
    )
    for start, n in itertools.product([0, 3, 8], [8, 264]):
        a, b = small_integers(70, 72), small_integers(64, n)
        got = module(a.astype(np.float16), b.astype(np.float16), [start])
        assert_array_equal(got, a[:, start : start + 64] @ b)
