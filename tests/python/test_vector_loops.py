"""Formulas that need more than one plain vector loop, against NumPy and PyTorch."""

import itertools
import platform

import numpy as np
import pytest
import torch
from torch.nn import functional

import pliant
from onnx_support import assert_same, i64, normal, with_weights

NAMES = {np.float32: "float", np.float16: "float16", np.float64: "double", np.uint8: "uint8"}
#: Around the widths of vectors.
SIDES = [0, 1, 3, 8, 16, 17, 47]


@pytest.fixture(params=["host", "x86-64-v3"] if platform.machine() == "x86_64" else ["host"])
def build(request):
    return lambda text, **weights: pliant.compile(
        with_weights(text, **weights), target=request.param, threads=3
    )


def numbers(dtype, *shape):
    return (abs(normal(*shape)) * 50).astype(dtype)


@pytest.mark.parametrize("dtype", NAMES)
def test_transposes_by_squares(build, dtype):
    module = build(f"f ({NAMES[dtype]}[m, n] x) => (y) {{ y = Transpose(x) }}")
    for shape in [*itertools.product(SIDES, SIDES), (700, 333)]:
        assert_same(module(x := numbers(dtype, *shape)), x.T)


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (0, 3, 1, 2), (3, 2, 1, 0), (1, 3, 0, 2)])
def test_transposed_operand_may_be_broadcast(build, order):
    module = build(f"""f (float[a, b, c, d] x, float[e, f, g, h] z) => (y) {{
        turned = Transpose <perm = {list(order)}> (x)
        y = Sub(z, turned) }}""")
    for shape in (2, 19, 5, 33), (1, 1, 1, 1), (17, 3, 20, 18):
        z = normal(*shape).transpose(order).copy()
        for ones in (), (3,), (1,), (2, 3):
            x = normal(*(1 if axis in ones else n for axis, n in enumerate(shape))) + 1
            assert_same(module(x, z), z - x.transpose(order))


@pytest.mark.parametrize("width", [2, 3, 4, 7])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_short_last_axis_in_both_directions(build, dtype, width):
    packs = build(f"f ({NAMES[dtype]}[{width}, n] x) => (y) {{ y = Transpose(x) }}")
    unpacks = build(f"f ({NAMES[dtype]}[n, {width}] x) => (y) {{ y = Transpose(x) }}")
    for length in [*SIDES, 100_001]:
        x = numbers(dtype, width, length)
        assert_same(packs(x), x.T)
        assert_same(unpacks(x.T.copy()), x)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_borders_are_read_from_near_by(build, mode):
    text = f'f (float[m, n] x, int64[4] pads) => (y) {{ y = Pad <mode = "{mode}"> (x, pads) }}'
    module = build(text)
    for n, low, high in itertools.product([2, 9, 40, 1500], [0, 3, 45], [1, 20]):
        x = normal(5, n)
        assert_same(module(x, i64([1, low, 2, high])), np.pad(x, [(1, 2), (low, high)], mode))


def test_columns_are_gathered_from_near_and_far(build):
    module = build("f (float[m, n] x, int64[k] i) => (y) { y = Gather <axis = 1> (x, i) }")
    x, random = normal(3, 1030), np.random.default_rng(0)
    for spread in 1, 15, 16, 17, 31, 32, 33, 500:
        places = (np.arange(1100) // 16 * 16 + random.integers(0, spread, 1100)) % 1030
        assert_same(module(x, places), x[:, places])


@pytest.mark.parametrize(
    ("size", "stride", "dilation"), [(5, 1, 1), (7, 2, 1), (4, 1, 2), (13, 1, 1)]
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_large_depthwise_windows(build, size, stride, dilation, channels_last):
    pad, weights = size // 2 * dilation, normal(40, 1, size, size)
    source, order = (
        ("n, h, w, 40", [0, 3, 1, 2]) if channels_last else ("n, 40, h, w", [0, 1, 2, 3])
    )
    module = build(
        f"""f (float[{source}] x) => (y) {{
            image = Transpose <perm = {order}> (x)
            y = Conv <group = 40, pads = {[pad] * 4}, strides = {[stride] * 2},
                      dilations = {[dilation] * 2}> (image, weights) }}""",
        weights=weights,
    )
    for height, width in (1, 1), (3, 5), (7, 7), (14, 9), (33, 50):
        x = normal(2, 40, height, width)
        operands = torch.from_numpy(x).double(), torch.from_numpy(weights).double()
        wanted = functional.conv2d(*operands, None, stride, pad, dilation, 40).float().numpy()
        assert_same(module(x.transpose(np.argsort(order)).copy()), wanted, 1e-6)


def test_large_pools_go_axis_by_axis(build):
    window = "<kernel_shape = [7, 5], strides = [2, 1], pads = [3, 2, 3, 2], ceil_mode = 1>"
    module = build(f"""f (float[n, 3, h, w] x) => (most, mean) {{
        most = MaxPool {window} (x)
        mean = AveragePool {window} (x) }}""")
    for shape in (1, 1), (8, 20), (31, 67):
        x = torch.from_numpy(normal(2, 3, *shape))
        options = {"kernel_size": (7, 5), "stride": (2, 1), "padding": (3, 2), "ceil_mode": True}
        mean = functional.avg_pool2d(x, count_include_pad=False, **options)
        assert_same(
            module(x.numpy()), [functional.max_pool2d(x, **options).numpy(), mean.numpy()], 1e-6
        )


@pytest.mark.parametrize("axes", [[0], [1], [2], [0, 1], [0, 2], [0, 1, 2]])
def test_folds_along_any_axes(build, axes):
    module = build(
        """f (float[a, b, c] x) => (total, most) {
            total = ReduceSum <keepdims = 0> (x, axes)
            most = ReduceMax <keepdims = 0> (x, axes) }""",
        axes=i64(axes),
    )
    for shape in (0, 3, 2), (1, 1, 1), (33, 65, 70), (5, 1000, 3), (20_000, 2, 1), (2, 3, 9000):
        x, along = normal(*shape), tuple(axes)
        total = x.sum(along, np.float64).astype(np.float32)
        assert_same(module(x), [np.asarray(total), np.asarray(x.max(along, initial=-np.inf))], 2e-6)


def test_groups_of_channels_that_come_last(build):
    module = build(
        """f (float[n, h, w, 24] x) => (y) {
            image = Transpose <perm = [0, 3, 1, 2]> (x)
            y = GroupNormalization <num_groups = 4> (image, gain, gain) }""",
        gain=(gain := normal(24)),
    )
    for shape in (1, 1, 1), (2, 9, 31):
        x, scale = normal(*shape, 24), torch.from_numpy(gain)
        wanted = functional.group_norm(torch.from_numpy(x).permute(0, 3, 1, 2), 4, scale, scale)
        assert_same(module(x), wanted.numpy(), 1e-5)


@pytest.mark.parametrize("reverse", [0, 1])
def test_scans_down_columns(build, reverse):
    text = f"f (float[a, b, c] x) => (y) {{ y = CumSum <reverse = {reverse}> (x, axis) }}"
    module, step = build(text, axis=i64(1)), -1 if reverse else 1
    for width in [*SIDES, 200]:
        x = normal(2, 300, width)
        assert_same(module(x), x[:, ::step].cumsum(1, np.float64)[:, ::step].astype(np.float32))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_integer_quotients_are_exact(build, dtype):
    module = build(f"""f ({dtype}[n] a, {dtype}[n] b) => (quotient, rest) {{
        quotient = Div(a, b)
        rest = Mod(a, b) }}""")
    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    for bits in 7, 31, 32, 64:
        bounds = max(limits.min, -(2**bits)), min(limits.max, 2**bits)
        a, b = random.integers(*bounds, (2, 5000), dtype, endpoint=True)
        b >>= random.integers(0, min(bits, limits.bits), b.size, dtype)
        b[(b == 0) | (b == -1)] = 1
        a[::2] = a[::2] // b[::2] * b[::2] - (a[::2] % 2)
        pairs = zip(a.tolist(), b.tolist(), strict=True)
        quotients = [abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) for x, y in pairs]
        assert_same(module(a, b), [np.array(quotients, dtype), a % b])


def test_products_too_thin_for_tiles(build):
    module = build(
        "f (float[b, m, k] x, float[b, k, n] z) => (y) { p = MatMul(x, z)\n y = Relu(p) }"
    )
    thin = itertools.product([1, 5000], [1, 4], [1, 8, 9, 16], [1, 3, 8, 16])
    for b, m, k, n in [*thin, (1, 3000, 3, 3), (2, 1, 1001, 1003)]:
        x, z = normal(b, m, k), normal(b, k, n)
        assert_same(module(x, z), (x.astype(np.float64) @ z).clip(0).astype(np.float32), 2e-6)


@pytest.mark.parametrize(
    ("stride", "pad", "dilation"), [(1, 1, 1), (2, 1, 1), (3, 0, 1), (1, 4, 2)]
)
def test_chains_by_strips(build, stride, pad, dilation):
    weights = {
        "widen": normal(200, 8, 1, 1),
        "each": normal(200, 1, 3, 3),
        "narrow": normal(8, 200, 1, 1),
    }
    module = build(
        f"""f (float[n, 8, h, w] x) => (y) {{
            wide = Conv(x, widen)
            active = Relu(wide)
            mixed = Conv <group = 200, pads = {[pad] * 4}, strides = {[stride] * 2},
                          dilations = {[dilation] * 2}> (active, each)
            y = Conv(mixed, narrow) }}""",
        **weights,
    )
    widen, each, narrow = (torch.from_numpy(it).double() for it in weights.values())
    for n, h, w in (1, 3, 3), (0, 5, 5), (2, 4, 9), (3, 41, 70), (1, 20, 700):
        x = normal(n, 8, h, w)
        wide = functional.conv2d(torch.from_numpy(x).double(), widen).relu()
        mixed = functional.conv2d(wide, each, None, stride, pad, dilation, 200)
        assert_same(module(x), functional.conv2d(mixed, narrow).float().numpy(), 2e-6)
    # The chain, between the copies that put the channels last and first.
    assert len(module.profile(x)) == 3


@pytest.mark.parametrize("mode", ["asymmetric", "half_pixel"])
@pytest.mark.parametrize("times", [2, 3, 10])
def test_nearest_pixels_repeat(build, mode, times):
    rounding = "floor" if mode == "asymmetric" else "round_prefer_floor"
    module = build(
        f"""f (float[n, h, w] x) => (y) {{
            y = Resize <coordinate_transformation_mode = "{mode}", nearest_mode = "{rounding}">
                (x, "", scales) }}""",
        scales=np.float32([1, times, times]),
    )
    for width in SIDES:
        x = normal(2, 3, width)
        assert_same(module(x), x.repeat(times, 1).repeat(times, 2))


def test_loops_join_where_nothing_is_broadcast(build):
    module = build("f (float[a, b, c] x, float[d, e, f] z) => (y) { y = Sub(x, z) }")
    for whole in (4, 5, 3), (1, 40_000, 2), (3, 1, 7), (6, 2, 1):
        for kept in itertools.product([False, True], repeat=6):
            shape = [n if keeps else 1 for n, keeps in zip(whole * 2, kept, strict=True)]
            x, z = normal(*shape[:3]), normal(*shape[3:]) * 3
            assert_same(module(x, z), x - z)
