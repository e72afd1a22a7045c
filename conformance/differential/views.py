"""Steps that only move elements: views, broadcasts, padding and gathers."""

import math

import numpy as np
import torch
import torch.nn.functional as F

from conformance.differential.graph import MOST_ELEMENTS, RUNS, Graph, Step, fixed
from conformance.differential.values import Axis, Tensor, Value, moved, require

LAST = 2**63 - 1


def broadcast_axes(g: Graph, x: Value) -> list[Axis]:
    """Axes that broadcast with those of `x`. Some are 1 only in some runs."""
    axes = [
        g.axis() if n == fixed(1) else g.pick([n, n, fixed(1), [g.pick([m, 1]) for m in n]])
        for n in x.axes
    ]
    return [g.axis(), *axes] if g.chance(0.1) else axes[g.pick(range(x.rank + 1)) :]


def require_small_broadcast(*operands: Value) -> None:
    for tensors in zip(*(x.data for x in operands), strict=True):
        require(math.prod(np.broadcast_shapes(*(x.shape for x in tensors))) <= MOST_ELEMENTS)


def partner(g: Graph, x: Value) -> Value:
    """An earlier value that broadcasts with `x`, or a new one."""

    def fits(y: Value) -> bool:
        pairs = zip(x.axes[::-1], y.axes[::-1], strict=False)
        sizes = (sizes for pair in pairs for sizes in zip(*pair, strict=True))
        return y.dtype == x.dtype and all(a == b or 1 in (a, b) for a, b in sizes)

    earlier = [y for y in g.values if fits(y)]
    y = g.pick(earlier) if g.chance(0.4) else g.data(broadcast_axes(g, x), x.dtype)
    require_small_broadcast(x, y)
    return y


def indices_into(g: Graph, lengths: Axis, axes: list[Axis], constant: bool | None = None) -> Value:
    shapes = [[n[run] for n in axes] for run in range(RUNS)]
    require(all(n > 0 or 0 in shape for n, shape in zip(lengths, shapes, strict=True)))
    require(max(map(math.prod, shapes)) <= MOST_ELEMENTS)
    # Few places make long sums in a scatter.
    most = g.pick([2, LAST, LAST])
    data = [
        torch.tensor(g.random.integers(max(min(n, most), 1), size=shape))
        for n, shape in zip(lengths, shapes, strict=True)
    ]
    return g.operand(data, constant if lengths[0] == min(lengths) else False)


def transpose(g: Graph, x: Value) -> Value:
    require(x.rank > 1)
    order = g.random.permutation(x.rank).tolist()
    return moved(g.node("Transpose", x, perm=order), lambda a: a.permute(order), x)


def flatten(g: Graph, x: Value) -> Value:
    axis = g.pick(range(x.rank))

    def function(a: Tensor) -> Tensor:
        return a.reshape(math.prod(a.shape[:axis]), math.prod(a.shape[axis:]))

    return moved(g.node("Flatten", x, axis=axis), function, x)


def reshape(g: Graph, x: Value) -> Value:
    """To the same sizes in another order, which the model computes."""
    require(x.rank > 1)
    order = g.random.permutation(x.rank).tolist()
    shape = g.node("Gather", g.node("Shape", x), g.literal(order))
    name = g.node("Reshape", x, shape, allowzero=1)
    return moved(name, lambda a: a.reshape([a.shape[axis] for axis in order]), x)


def unsqueeze(g: Graph, x: Value) -> Value:
    axis = g.pick(range(x.rank + 1))
    return moved(g.node("Unsqueeze", x, g.literal([axis])), lambda a: a.unsqueeze(axis), x)


def expand(g: Graph, x: Value) -> Value:
    axes = [g.axis(), *[fixed(1)] * x.rank] if g.chance(0.5) else broadcast_axes(g, x)
    like = g.data(axes, torch.bool)
    require_small_broadcast(x, like)
    name = g.node("Expand", x, g.node("Shape", like))
    return moved(name, lambda a, b: torch.broadcast_tensors(a, b)[0], x, by=[like])


def tile(g: Graph, x: Value) -> Value:
    require(x.rank > 0)
    repeats = [g.pick([1, 1, 2, 3]) for _ in x.axes]
    return moved(g.node("Tile", x, g.literal(repeats)), lambda a: a.repeat(repeats), x)


def slice_(g: Graph, x: Value) -> Value:
    axis = g.pick(range(x.rank))
    bounds = g.pick(
        [(1, LAST, 1), (1, -1, 1), (-9, LAST, 2), (2, LAST, 3), (0, 17, 1), (-1, -LAST, -1)]
    )
    start, end, step = (g.literal([bound], constant=g.chance(0.8)) for bound in bounds)

    def function(a: Tensor) -> Tensor:
        return a.index_select(axis, torch.tensor(np.arange(a.shape[axis])[slice(*bounds)].copy()))

    return moved(g.node("Slice", x, start, end, g.literal([axis]), step), function, x)


def pad(g: Graph, x: Value) -> Value:
    axis, mode = g.pick(range(x.rank)), g.pick(["constant", "constant", "edge", "reflect", "wrap"])
    pads = g.pick(range(4)), g.pick(range(4))
    require(mode == "constant" or min(x.axes[axis]) > (max(pads) if mode == "reflect" else 0))

    def function(a: Tensor) -> Tensor:
        if mode == "constant":
            return F.pad(a.movedim(axis, -1), pads).movedim(-1, axis)
        places = np.pad(np.arange(a.shape[axis]), pads, mode)  # type: ignore[call-overload]
        return a.index_select(axis, torch.tensor(places))

    amounts = g.literal(pads, constant=g.chance(0.8))
    return moved(g.node("Pad", x, amounts, "", g.literal([axis]), mode=mode), function, x)


def concat(g: Graph, x: Value) -> Value:
    axis, axes = g.pick(range(x.rank)), x.axes
    axes[axis] = g.axis()
    y = x if g.chance(0.3) else g.data(axes, x.dtype)
    a, b = g.pick([(x, y), (y, x)])
    return moved(g.node("Concat", a, b, axis=axis), lambda *both: torch.cat(both, axis), a, b)


def gather(g: Graph, x: Value) -> Value:
    axis, count = g.pick(range(x.rank)), g.axis()
    require(
        all(
            a.numel() * n <= MOST_ELEMENTS * a.shape[axis]
            for a, n in zip(x.data, count, strict=True)
        )
    )
    places = indices_into(g, x.axes[axis], [count])
    name = g.node("Gather", x, places, axis=axis)
    return moved(name, lambda a, i: a.index_select(axis, i), x, by=[places])


def compress(g: Graph, x: Value) -> Value:
    axis = g.pick(range(x.rank))
    mask = g.data([x.axes[axis]], torch.bool)
    name = g.node("Compress", x, mask, axis=axis)
    return moved(name, lambda a, m: a.index_select(axis, m.nonzero()[:, 0]), x, by=[mask])


def overwrite_rows(g: Graph, x: Value) -> Value:
    require(x.rank > 0 and min(x.axes[0]) > 0)
    place = indices_into(g, x.axes[0], [fixed(1), fixed(1)])
    row = gather_first(g, x) if g.chance(0.5) else g.data([fixed(1), *x.axes[1:]], x.dtype)
    name = g.node("ScatterND", x, place, row)
    return moved(name, lambda a, r, i: a.index_copy(0, i[0], r), x, row, by=[place])


def gather_first(g: Graph, x: Value) -> Value:
    return moved(g.node("Gather", x, g.literal([0])), lambda a: a[:1], x)


STEPS: list[Step] = [
    *[transpose, expand, slice_] * 2,
    *[flatten, reshape, unsqueeze, tile, pad, concat, gather, compress, overwrite_rows],
]
