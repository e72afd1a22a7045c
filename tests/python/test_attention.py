"""Attention on CPUs, where it is one kernel that stores no scores and skips hidden keys."""

import numpy as np
import pytest
import torch
from torch.export import Dim
from torch.nn.functional import scaled_dot_product_attention as sdpa

import pliant
from torch_support import export

LOWEST = torch.finfo(torch.float32).min
# One band and many, one block of keys and many, and either side of the rows that read in place.
SIZES = [
    (1, 1, 1),
    (2, 1, 700),
    (1, 3, 259),
    (3, 7, 40),
    (1, 17, 600),
    (1, 130, 130),
    (2, 310, 333),
]


def tensors(b, m, n, heads=(6, 2), widths=(64, 64), dtype=torch.float32):
    generator = torch.Generator().manual_seed(b + m + n)
    shapes = [(heads[0], m, widths[0]), (heads[1], n, widths[0]), (heads[1], n, widths[1])]
    q, k, v = (torch.randn((b, *shape), generator=generator) for shape in shapes)
    return q, k.to(dtype), v.to(dtype)


def compiled(function, *example, **options):
    """The batch and the lengths, which are 2, 5 and 9 in `example`, become dynamic."""
    names = {2: Dim("b"), 5: Dim("m"), 9: Dim("n")}
    dims = tuple(
        {axis: names[size] for axis, size in enumerate(x.shape) if size in names}
        | ({1: Dim.STATIC} if x.ndim == 4 else {})
        for x in example
    )
    return pliant.compile(export(function, *example, dims=dims), **options)


def check(module, function, *inputs):
    wanted = function(*(x.double() if x.is_floating_point() else x for x in inputs))
    got = torch.as_tensor(module(*inputs)).double()
    torch.testing.assert_close(got, wanted, rtol=0, atol=3e-6, equal_nan=True)


def grouped(q, k, v, mask=None):
    return sdpa(q, k.to(q.dtype), v.to(q.dtype), mask, enable_gqa=True)


def eager(q, k, v, bias):
    group = q.shape[1] // k.shape[1]
    k, v = (x[:, :, None].expand(-1, -1, group, -1, -1).flatten(1, 2) for x in (k, v))
    return torch.softmax(q @ k.mT * 0.125 + bias, -1) @ v


def distances(q, k):
    m, n = q.shape[2], k.shape[2]
    return torch.arange(m)[:, None] + (n - m) - torch.arange(n)


@pytest.mark.parametrize(
    ("heads", "widths", "dtype"),
    [
        ((6, 2), (64, 64), torch.float16),
        ((3, 3), (32, 128), torch.float32),
        ((7, 1), (80, 24), torch.bfloat16),
        ((1, 1), (13, 7), torch.float16),
    ],
)
def test_heads_of_any_width_are_one_kernel(heads, widths, dtype):
    module = compiled(grouped, *tensors(2, 5, 9, heads, widths, dtype))
    for sizes in [*SIZES, (1, 0, 3), (1, 3, 0), (0, 3, 3)]:
        check(module, grouped, *tensors(*sizes, heads, widths, dtype))
    assert len(module.profile(*tensors(1, 3, 3, heads, widths, dtype))) == 1


@pytest.mark.parametrize("window", [1, 50, 10**6])
def test_a_window_of_positions_and_left_padding(window):
    def attend(q, k, v, padding):
        back = distances(q, k)
        return grouped(q, k, v, (back >= 0) & (back < window) & padding[:, None, None])

    def inputs(b, m, n):
        return *tensors(b, m, n), torch.arange(n) >= torch.arange(b)[:, None] * n * 0.45

    module = compiled(attend, *inputs(2, 5, 9))
    for sizes in [*SIZES, (2, 40, 30)]:
        check(module, attend, *inputs(*sizes))
    assert len(module.profile(*inputs(1, 3, 3))) == 1


@pytest.mark.parametrize("hidden", [-torch.inf, LOWEST])
def test_a_mask_of_data_that_hides_blocks_and_whole_rows(hidden):
    def inputs(b, m, n):
        q, k, v = tensors(b, m, n)
        back = distances(q, k)
        bias = torch.randn(b, 1, m, n).where((back >= 0) & (back % 300 < 70), hidden)
        bias[-1, :, m // 2] = hidden
        return q, k, v, bias

    def exact(q, k, v, bias):
        # In f32, the lowest float absorbs any score.
        blind = (bias == hidden).all(-1, keepdim=True)
        return eager(q.where(~blind, 0), k, v, bias)

    module = compiled(eager, *inputs(2, 5, 9))
    for sizes in SIZES:
        check(module, exact, *inputs(*sizes))
    assert len(module.profile(*inputs(1, 3, 3))) == 1


def test_a_mask_that_depends_on_the_score_hides_nothing_unseen():
    def attend(q, k, v, bias):
        scores = (q @ k.mT).round()
        return torch.softmax(scores.where(scores != 0, -torch.inf) + bias, -1) @ v

    def inputs(b, m, n):
        q, k, v = tensors(b, m, n, heads=(3, 3), widths=(4, 8))
        return q.round(), k.round(), v, torch.randn(n)

    module = compiled(attend, *inputs(2, 5, 9))
    for sizes in SIZES:
        check(module, attend, *inputs(*sizes))


def test_computed_and_transposed_keys_and_values():
    def attend(q, k, v):
        return sdpa(q * 2, torch.nn.functional.pad(k, (1, 2))[..., :24], v.mT) + 1

    def inputs(b, m, n):
        q, k, v = tensors(b, m, n, heads=(3, 3), widths=(24, 20))
        return q / 2, k, v.mT.contiguous()

    module = compiled(attend, *inputs(2, 5, 9))
    for sizes in SIZES:
        check(module, attend, *inputs(*sizes))


def test_a_nan_or_an_infinite_score_spoils_only_its_rows():
    module = compiled(grouped, *tensors(2, 5, 9))
    for sizes in [(2, 1, 700), (2, 40, 300)]:
        q, k, v = tensors(*sizes)
        k[0, 0, 280, 3] = torch.nan
        q[1, 4, 0, 0] = torch.inf
        got = torch.as_tensor(module(q, k, v)).isnan()
        assert torch.equal(got, eager(q, k, v, 0).isnan())


def test_the_bits_do_not_depend_on_the_threads(tmp_path):
    def attend(q, k, v):
        return grouped(q, k, v, distances(q, k) >= 0)

    compiled(attend, *tensors(2, 5, 9)).save(tmp_path / "m.pliant")
    modules = [pliant.load(tmp_path / "m.pliant", threads=threads) for threads in (1, 2, 5)]
    for sizes in [(1, 1, 40_000), (1, 4, 1500), (1, 300, 700)]:
        inputs = tensors(*sizes)
        check(modules[0], attend, *inputs)
        for module in modules[1:]:
            np.testing.assert_array_equal(module(*inputs), modules[0](*inputs))


def test_a_long_prompt_needs_no_memory_for_its_mask_or_its_scores():
    def attend(q, k, v):
        back = distances(q, k)
        return sdpa(q, k, v, (back >= 0) & (back < 3))

    shape = {"heads": (1, 1), "widths": (4, 4)}
    module = compiled(attend, *tensors(2, 5, 9, **shape), memory_limit=16 << 20, threads=2)
    q, k, v = tensors(1, 200_000, 200_000, **shape)
    last = [x[:, :, -50:] for x in (q, k, v)]
    got = torch.as_tensor(module(q, k, v))
    torch.testing.assert_close(got[:, :, -48:], attend(*last)[:, :, -48:])


def test_the_error_does_not_grow_with_the_number_of_keys():
    module = compiled(sdpa, *tensors(2, 5, 9, heads=(1, 1), widths=(4, 4)))
    n = 1_000_000
    k = torch.tensor([0.0, -0.3]).repeat(n // 2).view(1, 1, n, 1).expand(-1, -1, -1, 4)
    for m in 1, 30:
        got = module(torch.ones(1, 1, m, 4), k, torch.full((1, 1, n, 4), 0.7))
        np.testing.assert_allclose(got, 0.7, rtol=3e-6)
