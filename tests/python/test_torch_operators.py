"""Operators at their edges. The reference is eager PyTorch."""

import math

import pytest
import torch
from torch._higher_order_ops import scan
from torch.export import Dim
from torch.nn import functional

import pliant
from torch_support import agree, dynamic, export, fresh_state  # noqa: F401

EXACTLY = {"rtol": 0, "atol": 0, "equal_nan": True}


def check(function, *inputs, **closeness):
    agree(pliant.compile(export(function, *inputs)), function, *inputs, **closeness)


def test_numbers_beyond_an_integer_dtype():
    def function(x):
        bounded = x.clamp(-200, 300), x.clamp_min(-200), x.clamp_max(300)
        wrapped = x + 300, x < 300, x // 300, x.clamp(torch.tensor(-1), torch.tensor(300))
        return *bounded, functional.hardtanh(x, -200, 300), *wrapped

    x = torch.tensor([0, 5, 44, 100, 127, 128, 255])
    check(function, x.byte())
    check(function, x.char())


def test_numbers_beyond_a_16_bit_float():
    def function(x):
        large = torch.tensor(1e5)
        return x * 1e5, x / 1e5, x * large, x / large, large * x, x + 1e5, x % 1e5, x < 1e5

    check(function, torch.tensor([-60000, -0.001, 0.1, 3, 65504]).half(), equal_nan=True)


def test_einsum_promotes_integers_as_eager_does():
    def function(x):
        return [torch.einsum("ij->i", x), torch.einsum("ij->ji", x), torch.einsum("ij,kj", x, x)]

    check(function, torch.tensor([[2**31 - 1, 2**31 - 1, 4], [1, 2, 2]], dtype=torch.int32))


def test_each_nan_is_unique():
    def function(x):
        options = {"return_inverse": True, "return_counts": True}
        rows = torch.stack([x, x], 1)[:2].T
        return x.unique(**options), x.unique_consecutive(**options), rows.unique(dim=0, **options)

    check(function, torch.tensor([1, math.nan, 2, math.nan, math.nan, 1]), **EXACTLY)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_pixels_at_every_size(mode):
    """Eager has one kernel for small or channels-last pictures, and one for the others."""

    def function(x, model):
        last = x.contiguous(memory_format=torch.channels_last)
        return [
            functional.interpolate(picture, mode=mode, **target)
            for picture in (x, x.double(), last, x[:, :, 0])
            for target in (
                {"size": (2, model.shape[0])[4 - picture.dim() :]},
                {"scale_factor": 1.01},
                {"scale_factor": 2.01},
            )
        ]

    def inputs(length, size):
        return torch.arange(float(length)).repeat(1, 4, 2, 1), torch.empty(size)

    dims = ({3: Dim.DYNAMIC}, {0: Dim.DYNAMIC})
    module = pliant.compile(export(function, *inputs(14, 46), dims=dims))
    for length in range(2, 150, 3):
        for size in range(4, 200, 7):
            agree(module, function, *inputs(length, size), **EXACTLY)


def test_nearest_pixels_under_torch_compile():
    def function(x):
        return [
            functional.interpolate(x, **t) for t in ({"size": (46, 22)}, {"scale_factor": 1.03})
        ]

    x = torch.arange(14.0 * 26).view(1, 1, 14, 26)
    agree(torch.compile(function, backend="pliant"), function, x, **EXACTLY)


def test_interpolation_by_a_scale_that_leaves_the_size():
    def function(x):
        return [
            functional.interpolate(x, scale_factor=(1.05, 1.7), mode=mode, antialias=antialias)
            for mode in ("bilinear", "bicubic")
            for antialias in (False, True)
        ]

    check(function, torch.randn(1, 2, 10, 7))


def test_nearest_samples_halfway_between_mirrored_pixels():
    def function(x, grid):
        return [functional.grid_sample(x, grid, "nearest", "reflection", c) for c in (False, True)]

    check(function, torch.randn(1, 1, 8, 9), (torch.arange(-64, 64) / 16).view(1, 8, 8, 2))


def test_rounded_sizes():
    def function(x):
        n = x.shape[0]
        return x[: round(n * 0.7)], x * round(n / 40, 2), x * round(n * 2.5, -1)

    module = dynamic(function, torch.ones(6))
    for rows in range(3, 120):
        agree(module, function, torch.ones(rows))


def test_views_as_dtypes_of_other_widths():
    def function(x):
        return (
            x.view(torch.uint8),
            x.view(torch.int64),
            x.view(torch.cfloat),
            (x > 0).view(torch.int),
        )

    agree(dynamic(function, torch.randn(6, 4)), function, torch.randn(3, 4), **EXACTLY)


def test_complex_inputs():
    def function(z):
        arithmetic = z.abs(), z * (1 + 2j), 1 - z, 1 / z, z**2, z.sqrt(), z.log(), z.sgn()
        others = torch.ones_like(z), z.tril(), z.masked_fill(z.real > 0, 2), z.norm(), z.isnan()
        return (
            *arithmetic,
            *others,
            z.sum(0),
            z @ z.mH,
            z == z.conj(),
            torch.where(z.real > 0, z, 1),
        )

    module = dynamic(function, torch.randn(6, 4, dtype=torch.cfloat))
    agree(module, function, torch.randn(3, 4, dtype=torch.cfloat))


def test_ops_on_lists():
    def function(x):
        xs = [x, x[1:].sin()]
        scaled = torch._foreach_add(xs, xs, alpha=2)
        torch._foreach_mul_(scaled, [2.0, 3.0])
        others = torch._foreach_addcmul(xs, xs, xs, 0.5), torch._foreach_maximum(xs, 0.5)
        return scaled, *others, torch._foreach_norm(xs), torch._foreach_pow(2, xs)

    agree(dynamic(function, torch.randn(6, 4)), function, torch.randn(5, 4))
    agree(torch.compile(function, backend="pliant"), function, torch.randn(5, 4))


def test_roll_and_scan_along_an_axis_that_may_be_empty():
    def function(x):
        running = scan(lambda total, row: (total + row, total * row), x.new_ones(x.shape[1]), x)
        return x.roll(-7, 0), x.roll((1, 2), (0, 1)), x.roll(5), *running

    dims = ({0: Dim("rows"), 1: Dim("columns")},)
    module = pliant.compile(export(function, torch.randn(6, 4), dims=dims))
    for shape in (0, 3), (1, 2), (9, 5):
        agree(module, function, torch.randn(shape))


def systems(a, b):
    linalg, swapped = torch.linalg, a.roll(1, -2)
    factors, lower = linalg.lu_factor(swapped), linalg.cholesky(a @ a.mH)
    return [
        linalg.inv(swapped),
        linalg.tensorinv(a[0], 1),
        linalg.solve(swapped, b),
        linalg.solve(swapped, b[..., 0]),
        linalg.solve(swapped[0], b.mT, left=False),
        linalg.lu_solve(*factors, b, adjoint=True),
        *factors,
        *linalg.lu(b),
        *linalg.lu(b.mT),
        torch.cholesky_solve(b, lower),
        torch.cholesky_inverse(lower.mH, upper=True),
        *linalg.slogdet(swapped.real),
        linalg.det(swapped.real),
    ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
def test_linear_systems(dtype):
    def inputs(batch, order):
        a = torch.randn(batch, order, order, dtype=dtype) + 8 * torch.eye(order)
        return a, torch.randn(batch, order, 3, dtype=dtype)

    dims = ({0: Dim.DYNAMIC}, {0: Dim.DYNAMIC})
    module = pliant.compile(export(systems, *inputs(7, 5), dims=dims))
    for batch in 1, 2:
        agree(module, systems, *inputs(batch, 5), rtol=1e-4, atol=1e-4)


def test_matrices_that_have_no_factors():
    def infos(a):
        return torch.linalg.inv_ex(a).info, torch.linalg.cholesky_ex(a).info

    singular = torch.tensor([[1.0, 2.0], [2.0, 4.0]])
    check(infos, torch.stack([singular, torch.eye(2), -torch.eye(2), torch.zeros(2, 2)]))
    for function, words in (torch.linalg.inv, "singular"), (torch.linalg.cholesky, "not positive"):
        for module in (
            pliant.compile(export(function, singular)),
            torch.compile(function, backend="pliant"),
        ):
            agree(module, function, singular + torch.eye(2))
            with pytest.raises(pliant.RunError, match=words):
                module(singular)


@pytest.mark.parametrize("invert", [False, True])
def test_isin_takes_any_number_of_candidates(invert):
    def function(x, candidates):
        pairs = (x, candidates), (x, candidates.long()), (x, 2), (2.5, candidates)
        return [torch.isin(*pair, invert=invert) for pair in pairs]

    x = torch.tensor([2, -0.0, 2.5, 7, -9, 99, math.nan])
    module = dynamic(function, x, torch.ones(3))
    for candidates in [], [7], [2.5, 0, 2.5], range(-4, 60):
        agree(module, function, x, torch.tensor(candidates, dtype=torch.float32))

    def floats(x, candidates):
        return torch.isin(x, candidates, invert=invert)

    check(floats, x, torch.tensor([math.nan, 99, math.nan, 0, math.inf]))
