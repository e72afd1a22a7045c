"""Seeded random graphs, compiled once and compared with NumPy at several sizes.

A value carries its array for every run, in f64. So whether two values fit together is found by
trying, and a size is dynamic just if it differs between the runs.
"""

import os
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import helper

import pliant
from onnx_support import MAX, SIZES, assert_same, declare, f32, i64

GRAPHS = int(os.environ.get("PLIANT_RANDOM_GRAPHS", "60"))
RUNS = 6
#: Keeps the products of sizes small, and the values of a size at which f32 is accurate enough.
MOST_ELEMENTS, LARGEST = 100_000, 200


@dataclass
class Value:
    name: str
    arrays: list

    @property
    def rank(self):
        return self.arrays[0].ndim

    def sizes(self, axis):
        return [x.shape[axis] for x in self.arrays]

    def axes(self):
        return [self.sizes(axis) for axis in range(self.rank)]


class UnfitError(Exception):
    """A step does not apply to the values that it drew."""


def require(condition):
    if not condition:
        raise UnfitError


class Graph:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.feeds = [], [], [], {}
        self.names = (f"v{number}" for number in range(10_000))
        self.symbols = [[int(n) for n in self.random.choice(SIZES, RUNS)] for _ in range(3)]
        for run, sizes in enumerate(self.symbols):
            sizes[run], sizes[run + 1], sizes[-1] = 0, 1, (15, 17, 9)[run]
        self.values = [self.data([self.axis() for _ in range(self.pick([1, 2, 2, 3, 3]))])]

    def pick(self, options):
        require(len(options) > 0)
        return options[self.random.integers(len(options))]

    def axis(self):
        """The sizes of a new axis, one for each run."""
        return self.pick([*self.symbols, [self.pick(SIZES[1:])] * RUNS])

    def feed(self, arrays):
        name = next(self.names)
        shapes = np.array([x.shape for x in arrays]).T
        shape = [int(sizes[0]) if len(set(sizes)) == 1 else None for sizes in shapes]
        self.inputs.append(declare(name, arrays[0].dtype, shape))
        self.feeds[name] = arrays
        return name

    def operand(self, array):
        """The same array in each run, as a constant or as an input."""
        if self.pick([True, False]):
            return self.feed([array] * RUNS)
        self.constants.append(onnx.numpy_helper.from_array(array, next(self.names)))
        return self.constants[-1].name

    def data(self, axes):
        shapes = [tuple(sizes[run] for sizes in axes) for run in range(RUNS)]
        require(max(map(np.prod, shapes)) <= MOST_ELEMENTS)
        arrays = [f32(self.random.standard_normal(shape)) for shape in shapes]
        if len(set(shapes)) == 1:
            arrays = arrays[:1] * RUNS
        name = self.operand(arrays[0]) if len(set(shapes)) == 1 else self.feed(arrays)
        return Value(name, [x.astype(np.float64) for x in arrays])

    def node(self, op, *inputs, **attributes):
        names = [x.name if isinstance(x, Value) else x for x in inputs]
        self.nodes.append(helper.make_node(op, names, [next(self.names)], **attributes))
        return self.nodes[-1].output[0]

    def grow(self):
        """Add a step, most often on the newest value."""
        mark = len(self.nodes)
        try:
            x = self.pick([self.values[-1], self.values[-1], self.pick(self.values)])
            name, function, *others = self.pick(STEPS)(self, x)
            runs = zip(x.arrays, *others, strict=True)
            arrays = [np.asarray(function(*operands)) for operands in runs]
            require(all(y.size <= MOST_ELEMENTS and (np.abs(y) < LARGEST).all() for y in arrays))
            self.values.append(Value(name, arrays))
        except UnfitError:
            del self.nodes[mark:]


# Each step returns the name of its result, the same function in NumPy, and that function's further
# operands for each run.


def unary(g, x):
    op, function = g.pick(
        [
            ("Neg", np.negative),
            ("Abs", np.abs),
            ("Tanh", np.tanh),
            ("Relu", lambda a: np.maximum(a, 0)),
            ("Sigmoid", lambda a: 1 / (1 + np.exp(-a))),
        ]
    )
    return g.node(op, x), function


def partner(g, x):
    """An earlier value that broadcasts with `x`, or a new one whose axes are 1 in some runs."""

    def fits(y):
        pairs = zip(x.axes()[::-1], y.axes()[::-1], strict=False)
        return all(a == b or 1 in (a, b) for pair in pairs for a, b in zip(*pair, strict=True))

    if g.pick([True, False]):
        return g.pick([y for y in g.values if fits(y)])
    axes = [g.pick([n, n, [1] * RUNS, [g.pick([m, 1]) for m in n]]) for n in x.axes()]
    return g.data(axes[g.pick(range(x.rank + 1)) :])


def binary(g, x):
    ops = [("Add", np.add), ("Sub", np.subtract), ("Mul", np.multiply), ("Max", np.maximum)]
    (op, function), y = g.pick(ops), partner(g, x)
    return g.node(op, x, y), function, y.arrays


def where(g, x):
    y = partner(g, x)
    return g.node("Where", g.node("Less", x, y), x, y), np.minimum, y.arrays


def reduce(g, x):
    axes = tuple(g.random.permutation(x.rank)[: 1 + g.pick(range(x.rank))])
    keep = g.pick([0, 1, 1])
    op, function = g.pick([("ReduceSum", np.sum), ("ReduceMax", np.max)])
    options = {"initial": -np.inf} if op == "ReduceMax" else {}
    name = g.node(op, x, g.operand(i64(axes)), keepdims=keep)
    name = g.node("Tanh", name)
    return name, lambda a: np.tanh(function(a, axes, keepdims=bool(keep), **options))


def softmax(g, x):
    axis = g.pick(range(x.rank))
    return g.node("Softmax", x, axis=axis), lambda a: np.exp(a) / np.exp(a).sum(axis, keepdims=True)


def layer_norm(g, x):
    require(x.rank > 0)
    scale = g.data(x.axes()[-1:])

    def normalize(a, s):
        centered = a - a.sum(-1, keepdims=True) / max(a.shape[-1], 1)
        return s * centered / np.sqrt((centered**2).sum(-1, keepdims=True) / max(len(s), 1) + 0.5)

    return g.node("LayerNormalization", x, scale, epsilon=0.5), normalize, scale.arrays


def matmul(g, x):
    require(x.rank > 0)
    batch = g.pick([[], x.axes()[:-2]])
    y = g.data([*batch, x.sizes(-1), g.axis()])
    return g.node("MatMul", x, y), np.matmul, y.arrays


def gram(g, x):
    require(x.rank > 1)
    flipped = g.node("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    return g.node("MatMul", x, flipped), lambda a: a @ a.mT


def convolve(g, x):
    require(x.rank == 3)
    stride, w = g.pick([1, 2]), g.data([g.axis(), x.sizes(1), [3] * RUNS])

    def function(a, k):
        padded = np.pad(a, [(0, 0), (0, 0), (1, 1)])
        return sum(k[..., t] @ padded[..., t : t + a.shape[2] : stride] for t in range(3))

    return g.node("Conv", x, w, pads=[1, 1], strides=[stride]), function, w.arrays


def transpose(g, x):
    require(x.rank > 1)
    order = g.random.permutation(x.rank).tolist()
    return g.node("Transpose", x, perm=order), lambda a: a.transpose(order)


def flatten(g, x):
    axis = g.pick(range(x.rank))

    def function(a):
        return a.reshape(np.prod(a.shape[:axis], dtype=int), np.prod(a.shape[axis:]))

    return g.node("Flatten", x, axis=axis), function


def unsqueeze(g, x):
    require(x.rank < 4)
    axis = g.pick(range(x.rank + 1))
    return g.node("Unsqueeze", x, g.operand(i64([axis]))), lambda a: np.expand_dims(a, axis)


def expand(g, x):
    y = partner(g, x)
    return g.node("Expand", x, g.node("Shape", y)), lambda a, b: a + 0 * b, y.arrays


def slice_(g, x):
    axis = g.pick(range(x.rank))
    bounds = g.pick([(1, MAX, 1), (0, -1, 1), (-9, MAX, 2), (2, 11, 3), (-1, -MAX, -1)])
    start, end, step = (g.operand(i64([bound])) for bound in bounds)
    name = g.node("Slice", x, start, end, g.operand(i64([axis])), step)
    return name, lambda a: a[(slice(None),) * axis + (slice(*bounds),)]


def pad(g, x):
    require(x.rank > 0)
    pads = g.random.integers(0, 3, (2, x.rank))
    return g.node("Pad", x, g.operand(pads.ravel())), lambda a: np.pad(a, pads.T)


def concat(g, x):
    axis, axes = g.pick(range(x.rank)), x.axes()
    axes[axis] = g.axis()
    y = g.pick([x, g.data(axes)])
    return g.node("Concat", y, x, axis=axis), lambda a, b: np.concat([b, a], axis), y.arrays


def gather(g, x):
    axis = g.pick(range(x.rank))
    runs = zip(x.sizes(axis), g.axis(), strict=True)
    indices = [g.random.integers(-n, n, count) if n else i64([]) for n, count in runs]
    return g.node("Gather", x, g.feed(indices), axis=axis), lambda a, i: a.take(i, axis), indices


def compress(g, x):
    axis = g.pick(range(x.rank))
    masks = [g.random.random(n) < 0.6 for n in x.sizes(axis)]
    return g.node("Compress", x, g.feed(masks), axis=axis), lambda a, m: a.compress(m, axis), masks


def top_k(g, x):
    axis = g.pick(range(x.rank))
    counts = [i64([g.pick(range(n + 1))]) for n in x.sizes(axis)]
    name = g.node("TopK", x, g.feed(counts), axis=axis, largest=0)
    g.nodes[-1].output.append(next(g.names))
    return name, lambda a, k: np.sort(a, axis).take(np.arange(k[0]), axis), counts


def cumulative_sum(g, x):
    axis = g.pick(range(x.rank))
    return g.node("CumSum", x, g.operand(i64(axis))), lambda a: a.cumsum(axis)


def subgraph(g, inputs, build):
    outer, g.nodes = g.nodes, []
    outputs = [helper.make_empty_tensor_value_info(name) for name in build()]
    inner, g.nodes = g.nodes, outer
    return helper.make_graph(
        inner, "g", list(map(helper.make_empty_tensor_value_info, inputs)), outputs
    )


def branch(g, x):
    axis, flags = g.pick(range(x.rank)), [np.array(g.pick([True, False])) for _ in range(RUNS)]
    doubled = subgraph(g, [], lambda: [g.node("Concat", x, g.node("Neg", x), axis=axis)])
    name = g.node(
        "If",
        g.feed(flags),
        then_branch=doubled,
        else_branch=subgraph(g, [], lambda: [g.node("Tanh", x)]),
    )
    return name, lambda a, flag: np.concat([a, -a], axis) if flag else np.tanh(a), flags


def loop(g, x):
    """The carried value grows on each trip."""
    axis, trips = g.pick(range(x.rank)), [i64(g.pick([0, 1, 2])) for _ in range(RUNS)]
    _, going, carried = inputs = [next(g.names) for _ in range(3)]
    body = subgraph(
        g,
        inputs,
        lambda: [
            g.node("Identity", going),
            g.node("Concat", g.node("Tanh", carried), x, axis=axis),
        ],
    )

    def function(a, count):
        return np.concat([np.tanh(function(a, count - 1)), a], axis) if count else a

    return g.node("Loop", g.feed(trips), "", x, body=body), function, trips


STEPS = [
    *[unary, binary, binary, matmul] * 2,
    *[where, reduce, reduce, softmax, layer_norm, gram, convolve, transpose, transpose, flatten],
    *[
        unsqueeze,
        expand,
        slice_,
        pad,
        concat,
        gather,
        compress,
        top_k,
        cumulative_sum,
        branch,
        loop,
    ],
]


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graph(seed):
    g = Graph(seed)
    while len(g.values) < 9:
        g.grow()
    read = {name for node in g.nodes for name in node.input}
    extra = g.pick(g.values)
    results = [x for x in g.values[1:] if x.name not in read or x is extra]
    outputs = [helper.make_empty_tensor_value_info(x.name) for x in results]
    graph = helper.make_graph(g.nodes, "g", g.inputs, outputs, g.constants)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])

    module = pliant.compile(model)
    for run in range(RUNS):
        actual = module.run({name: arrays[run] for name, arrays in g.feeds.items()})
        note = f"in run {run} of\n{onnx.printer.to_text(model)[:6000]}"
        assert_same(actual, [f32(x.arrays[run]) for x in results], 3e-4, note)
