"""Steps that fold: reductions, scans, norms, scatters, products and windows."""

import math

import torch
import torch.nn.functional as F

from conformance.differential.arithmetic import scale
from conformance.differential.graph import MOST_ELEMENTS, Graph, Step, fixed
from conformance.differential.values import (
    FLOATS,
    HALVES,
    NUMBERS,
    WIDE_INTEGERS,
    Axis,
    Tensor,
    Value,
    computed,
    moved,
    multiplied,
    require,
    summed,
    unit_of_sums,
)
from conformance.differential.views import expand, indices_into

SUMMABLE = FLOATS + WIDE_INTEGERS
#: In multiply-adds, which the reference does one at a time.
MOST_WORK = 20_000_000


def require_work(*axes: Axis, most: int = MOST_WORK) -> None:
    require(all(math.prod(max(n, 1) for n in run) <= most for run in zip(*axes, strict=True)))


def summed_axis(g: Graph, x: Value) -> int:
    """Most often the longest."""
    any_axis = g.pick(range(x.rank))
    return any_axis if g.chance(0.4) else x.axes.index(max(x.axes, key=max))


def reduce(g: Graph, x: Value) -> Value:
    axes = list({summed_axis(g, x), *(axis for axis in range(x.rank) if g.chance(0.25))})
    op, keep = g.pick(["Sum", "Sum", "Mean", "Max"]), g.chance(0.6)
    require(x.dtype in {"Sum": SUMMABLE, "Mean": FLOATS, "Max": NUMBERS}[op])
    require(op == "Sum" or all(min(x.axes[axis]) > 0 for axis in axes))
    name = g.node(f"Reduce{op}", x, g.literal(axes), keepdims=int(keep))
    if op == "Max":
        return moved(name, lambda a: a.amax(axes, keep), x)
    # A mean is a sum first.
    total = summed(name, lambda a: a.sum(axes, keep), x)
    return total if op == "Sum" else summed(name, lambda a: a.mean(axes, keep), x)


def cumulative_sum(g: Graph, x: Value) -> Value:
    require(x.dtype in SUMMABLE)
    axis, reverse = summed_axis(g, x), g.pick([0, 1])
    flipped = [axis] * reverse
    name = g.node("CumSum", x, g.literal(axis), reverse=reverse)
    return summed(name, lambda a: a.flip(flipped).cumsum(axis).flip(flipped), x)


def scatter_add(g: Graph, x: Value) -> Value:
    require(x.dtype in SUMMABLE)
    axis, axes = g.pick(range(x.rank)), x.axes
    # In f32 and f64, a scatter adds one term after the other, as PyTorch's does.
    axes[axis] = (
        fixed(g.size([1, 3, 9])) if x.dtype in FLOATS and x.dtype not in HALVES else g.axis()
    )
    places, terms = indices_into(g, x.axes[axis], axes), g.data(axes, x.dtype)
    name = g.node("ScatterElements", x, places, terms, axis=axis, reduction="add")
    return summed(name, lambda a, t, i: a.scatter_add(axis, i, t), x, terms, by=[places])


def largest_along(x: Tensor, axis: int) -> Tensor:
    return x.amax(axis, keepdim=True) if x.shape[axis] else x


def softmax(g: Graph, x: Value) -> Value:
    require(x.dtype in FLOATS)
    axis, unit = g.pick(range(x.rank)), unit_of_sums(x.dtype)

    def bounded(a: Tensor, da: Tensor) -> tuple[Tensor, Tensor]:
        y = a.softmax(axis)
        shift = largest_along(da + unit * (16 + 2 * a.abs()), axis)
        return y, (y + 1e-37) * torch.expm1(2 * shift) + 1e-37

    return computed(g.node("Softmax", x, axis=axis), bounded, x)


def layer_norm(g: Graph, x: Value) -> Value:
    require(x.dtype in FLOATS and x.rank > 0 and x.each(lambda a: ~(a.abs() > 1e15)))
    gain, unit = g.data(x.axes[-1:], x.dtype), 32 * unit_of_sums(x.dtype)

    def bounded(a: Tensor, da: Tensor, k: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        centered = a - a.mean(-1, keepdim=True)
        spread = (centered.square().mean(-1, keepdim=True) + 0.5).sqrt()
        shift = 2 * largest_along(da + unit * a.abs(), -1)
        y = centered / spread
        error = (1 + y.abs()) * (shift / (spread - shift).clamp(min=0) + unit)
        return y * k, error * k.abs()

    return computed(g.node("LayerNormalization", x, gain, epsilon=0.5), bounded, x, gain)


def matmul(g: Graph, x: Value) -> Value:
    require(x.dtype in SUMMABLE and x.rank > 0)
    if g.chance(0.3):
        x = expand(g, x)
    batch, free = g.pick([[], [], x.axes[:-2]]), g.axis()
    is_left = x.rank == 1 or g.chance(0.7)
    require_work(*x.axes, free)
    require_work(
        *x.axes[:-2],
        x.axes[-1 if x.rank == 1 or not is_left else -2],
        free,
        most=20 * MOST_ELEMENTS,
    )
    y = g.data([*batch, *([x.axes[-1], free] if is_left else [free, x.axes[-2]])], x.dtype)
    a, b = (
        scale(g, it) if it.dtype in FLOATS and g.chance(0.25) else it
        for it in ((x, y) if is_left else (y, x))
    )
    return multiplied(g.node("MatMul", a, b), torch.matmul, a, b)


def gram(g: Graph, x: Value) -> Value:
    require(x.dtype in SUMMABLE and x.rank > 1)
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    flipped = moved(g.node("Transpose", x, perm=order), lambda a: a.mT, x)
    a, b = g.pick([(x, flipped), (flipped, x)])
    require_work(*a.axes, b.axes[-1])
    require_work(*a.axes[:-1], b.axes[-1], most=MOST_ELEMENTS)
    return multiplied(g.node("MatMul", a, b), torch.matmul, a, b)


def attention(g: Graph, x: Value) -> Value:
    require(x.rank > 2)
    weights = softmax(g, gram(g, x))
    values = g.data([*weights.axes[:-2], weights.axes[-1], g.axis()], x.dtype)
    require_work(*weights.axes, values.axes[-1])
    return multiplied(g.node("MatMul", weights, values), torch.matmul, weights, values)


def image(g: Graph, x: Value, channels: int) -> Value:
    """`x` if it will do as an image, and otherwise most often a new one."""
    if x.rank in (3, 4) and min(map(min, x.axes[1:])) > 0 and g.chance(0.8):
        return x
    require(g.chance(0.5))
    sides = [[max(n, 1) for n in g.axis()] for _ in range(g.pick([1, 2, 2]))]
    return g.data([g.pick([g.axis(), fixed(1)]), fixed(channels), *sides], x.dtype, constant=False)


def convolve(g: Graph, x: Value) -> Value:
    require(x.dtype in FLOATS)
    x = image(g, x, g.size([1, 3, 8, 17]))
    channels, spatial = x.axes[1], range(x.rank - 2)
    groups = g.pick([1, 1, channels[0]]) if len(set(channels)) == 1 else 1
    taps, strides, dilations, pads = (
        [g.pick(options) for _ in spatial]
        for options in ([1, 2, 3, 3, 5], [1, 1, 2, 3], [1, 1, 1, 2], [0, 1, 1, 2])
    )
    for n, size, dilation, pad in zip(x.axes[2:], taps, dilations, pads, strict=True):
        require(min(n) + 2 * pad > (size - 1) * dilation)
    outputs = groups * g.size([1, 2] if groups > 1 else [1, 4, 17, 32])
    require_work(*x.axes, fixed(outputs // groups * math.prod(taps)))
    w = g.data([fixed(outputs), [n // groups for n in channels], *map(fixed, taps)], x.dtype)
    name = g.node("Conv", x, w, strides=strides, dilations=dilations, pads=pads * 2, group=groups)
    function = getattr(F, f"conv{len(spatial)}d")
    # An infinite weight times padding is NaN or nothing, as one reads it.
    require(w.each(torch.isfinite))
    return multiplied(
        name, lambda a, k: function(a, k, None, strides, pads, dilations, groups), x, w
    )


def wide_convolution(g: Graph, x: Value) -> Value:
    """One that Winograd's algorithm is for."""
    require(x.dtype == torch.float32)
    sides = [[g.size([1, 3, 4, 6, 9, 14]) + 2 for _ in x.data] for _ in range(2)]
    x = g.data([g.pick([fixed(1), [0, 1, 2]]), fixed(g.pick([35, 64, 67])), *sides], x.dtype, False)
    w, pad = (
        g.data([fixed(g.pick([41, 64, 73])), x.axes[1], fixed(3), fixed(3)], x.dtype, True),
        g.pick([0, 1, 1]),
    )
    require(w.each(torch.isfinite))

    def spill(a: Tensor, k: Tensor) -> Tensor:
        """Each pixel of a window may meet the largest weight of its channel."""
        return F.conv2d(a, k.amax((0, 2, 3), keepdim=True).expand(1, -1, 3, 3), padding=pad)

    name = g.node("Conv", x, w, pads=[pad] * 4)
    return multiplied(name, lambda a, k: F.conv2d(a, k, padding=pad), x, w, spill)


def pool(g: Graph, x: Value) -> Value:
    op = g.pick(["MaxPool", "MaxPool", "AveragePool"])
    require(x.dtype in FLOATS)
    x = image(g, x, g.size([1, 5, 33]))
    taps, strides = ([g.pick(range(1, most + 1)) for _ in x.axes[2:]] for most in (4, 3))
    before, after = ([g.pick(range(size)) for size in taps] for _ in range(2))
    for n, size, low, high in zip(x.axes[2:], taps, before, after, strict=True):
        require(min(n) + low + high >= size)
    pads = [amount for pair in zip(before[::-1], after[::-1], strict=True) for amount in pair]

    def windows(a: Tensor, padding: float) -> Tensor:
        a = F.pad(a, pads, value=padding)
        for axis, (size, stride) in enumerate(zip(taps, strides, strict=True)):
            a = a.unfold(2 + axis, size, stride)
        return a.flatten(x.rank)

    name = g.node(op, x, kernel_shape=taps, strides=strides, pads=before + after)
    if op == "MaxPool":
        return moved(name, lambda a: windows(a, -math.inf).amax(-1), x)
    summed(name, lambda a: windows(a, 0).sum(-1), x)
    return summed(name, lambda a: windows(a, 0).sum(-1) / windows(torch.ones_like(a), 0).sum(-1), x)


STEPS: list[Step] = [
    *[matmul] * 5,
    *[reduce] * 4,
    *[convolve, pool] * 3,
    *[wide_convolution] * 2,
    *[cumulative_sum, scatter_add, softmax, layer_norm, gram, attention],
]
