"""Elementwise steps, and those that decide something."""

import torch

from conformance.differential.graph import Graph, Step, code_of, fixed
from conformance.differential.values import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    Tensor,
    Value,
    computed,
    decided,
    moved,
    require,
    unit_of_sums,
)
from conformance.differential.views import partner, require_small_broadcast

FLOAT8 = {17: torch.float8_e4m3fn, 19: torch.float8_e5m2}


def combine(g: Graph, op: str, x: Value, y: Value) -> Value:
    name, function = g.node(op, x, y), getattr(torch, op.lower())
    if x.dtype in INTEGERS:
        return decided(name, function, x, y)

    def bounded(a: Tensor, da: Tensor, b: Tensor, db: Tensor) -> tuple[Tensor, Tensor]:
        error = da + db
        if op == "Mul":
            error = (a.abs() * db + b.abs() * da + da * db).where(error != 0, 0)
        return function(a, b), error

    return computed(name, bounded, x, y, rounds_once=True)


def binary(g: Graph, x: Value) -> Value:
    require(x.dtype in NUMBERS)
    return combine(g, g.pick(["Add", "Sub", "Mul"]), x, partner(g, x))


def scale(g: Graph, x: Value) -> Value:
    require(x.dtype in FLOATS)
    return combine(g, "Mul", x, g.literal(g.pick([1 / 128, 1 / 128, 0.3, -0.7, 3.1]), x.dtype))


def maximum(g: Graph, x: Value) -> Value:
    require(x.dtype in NUMBERS)
    y = partner(g, x)
    return moved(g.node("Max", x, y), torch.maximum, x, y)


def clip(g: Graph, x: Value) -> Value:
    require(x.dtype in NUMBERS)
    bits = torch.iinfo(x.dtype).bits if x.dtype in INTEGERS else 4
    low, high = g.pick([0, 1]), 2 ** g.pick([bits // 2 - 1, bits * 5 // 8, bits - 2])
    name = g.node("Clip", x, g.literal(low, x.dtype), g.literal(high, x.dtype))
    return Value(name, [a.clamp(low, high) for a in x.data], x.errors, x.is_exact)


def smooth(g: Graph, x: Value) -> Value:
    """Each has a slope of at most 1.2, and stays within 1 of zero."""
    require(x.dtype in FLOATS)
    op, unit = g.pick(["Tanh", "Sigmoid", "Erf", "Sin"]), 4 * unit_of_sums(x.dtype)
    function = getattr(torch, op.lower())
    return computed(g.node(op, x), lambda a, da: (function(a), 1.2 * da + unit + 0 * a), x)


def wrap_around(g: Graph, x: Value) -> Value:
    """Integer arithmetic with a constant, which the size algebra may take an interest in."""
    require(x.dtype in INTEGERS)
    op = g.pick(["Add", "Sub", "Mul", "Div", "Mod", "Mod", "Less"])
    y = g.data([], x.dtype, constant=g.chance(0.8))
    if op == "Less":
        return decided(g.node(op, x, y), torch.lt, x, y)
    if op not in ("Div", "Mod"):
        return combine(g, op, x, y)
    require(y.each(lambda b: (b != 0) & (b.long() != -1)))
    if op == "Div":
        return decided(g.node(op, x, y), lambda a, b: a.div(b, rounding_mode="trunc"), x, y)
    truncates = g.pick([0, 1])
    function = torch.fmod if truncates else torch.remainder
    return decided(g.node(op, x, y, fmod=truncates), function, x, y)


def hash_(g: Graph, x: Value) -> Value:
    require(x.dtype in INTEGERS)
    factor = g.literal(torch.iinfo(x.dtype).max // g.pick([3, 2**9 + 1, 2**21 + 1]), x.dtype)
    return wrap_around(g, combine(g, "Mul", clip(g, x), factor))


def cast(g: Graph, x: Value) -> Value:
    dtype = g.pick([it for it in NUMBERS if it != x.dtype])
    name = g.node("Cast", x, to=code_of(dtype))
    if dtype in FLOATS:
        # PyTorch would round these twice.
        is_wide = x.dtype in (torch.float64, torch.int64, torch.int32)
        require(not is_wide or dtype.itemsize > 2 or x.each(lambda a: a.float() == a.double()))
        require(x.dtype != torch.int64 or x.each(lambda a: a.double().abs() < 2**53))
        return computed(name, lambda a, da: (a, da), x, dtype=dtype, rounds_once=True)
    if x.dtype in FLOATS:
        info = torch.iinfo(dtype)
        require(x.each(lambda a: (a.double() >= info.min) & (a.double() < info.max)))
    return decided(name, lambda a: a.to(dtype), x)


def through_float8(g: Graph, x: Value) -> Value:
    require(x.dtype in FLOATS and x.dtype != torch.float64 and x.each(lambda a: a.abs() <= 448))
    code = g.pick(list(FLOAT8))
    name = g.node("Cast", g.node("Cast", x, to=code), to=code_of(x.dtype))
    return decided(name, lambda a: a.to(FLOAT8[code]).to(x.dtype), x)


def to_whole(g: Graph, x: Value) -> Value:
    require(x.dtype in FLOATS)
    op = g.pick(["Floor", "Ceil", "Round"])
    return decided(g.node(op, x), getattr(torch, op.lower()), x)


def compare(g: Graph, x: Value) -> Value:
    require(x.dtype in NUMBERS)
    op, function = g.pick([("Less", torch.lt), ("GreaterOrEqual", torch.ge), ("Equal", torch.eq)])
    y = partner(g, x)
    return decided(g.node(op, x, y), function, x, y)


def where(g: Graph, x: Value) -> Value:
    condition = x if x.dtype == torch.bool else compare(g, x)
    a = g.data(x.axes, g.pick(NUMBERS)) if x.dtype == torch.bool else x
    b = g.data(g.pick([[], [fixed(1)], a.axes]), a.dtype)
    require_small_broadcast(condition, a, b)
    name = g.node("Where", condition, a, b)
    return moved(name, lambda p, q, c: torch.where(c, p, q), a, b, by=[condition])


def arg_max(g: Graph, x: Value) -> Value:
    axis = g.pick(range(x.rank))
    require(x.dtype in NUMBERS and min(x.axes[axis]) > 0)
    return decided(g.node("ArgMax", x, axis=axis), lambda a: a.argmax(axis, keepdim=True), x)


def top_k(g: Graph, x: Value) -> Value:
    axis, which, largest = g.pick(range(x.rank)), g.pick([0, 1]), g.chance(0.5)
    require(x.dtype in NUMBERS and x.each(lambda a: a == a))
    k = g.operand([torch.tensor([g.pick(range(n + 1))]) for n in x.axes[axis]], constant=False)
    g.node("TopK", x, k, axis=axis, largest=int(largest))
    g.nodes[-1].output.append(g.name())

    def function(a: Tensor, count: Tensor) -> Tensor:
        return a.sort(dim=axis, descending=largest, stable=True)[which].narrow(axis, 0, int(count))

    return decided(g.nodes[-1].output[which], function, x, k)


def decide_on_arithmetic(g: Graph, x: Value) -> Value:
    """Fusion would leave the value that decides unrounded."""
    require(x.dtype in FLOATS)
    steps: list[Step] = [compare, to_whole, cast, arg_max, top_k, ties_with_largest]
    return g.pick(steps)(g, g.pick([scale, binary])(g, x))


def ties_with_largest(g: Graph, x: Value) -> Value:
    axis = g.pick(range(x.rank))
    require(min(x.axes[axis]) > 0)
    top = moved(g.node("ReduceMax", x, g.literal([axis])), lambda a: a.amax(axis, True), x)
    return decided(g.node("Equal", x, top), torch.eq, x, top)


STEPS: list[Step] = [
    *[binary] * 4,
    *[scale, cast, wrap_around, hash_, where, decide_on_arithmetic] * 2,
    *[maximum, clip, smooth, through_float8, to_whole, compare, arg_max, top_k],
]
