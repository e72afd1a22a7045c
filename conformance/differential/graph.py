"""An ONNX graph that grows a step at a time, with its inputs for several runs.

Each value carries its tensors, so whether two of them fit together is found by trying.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import onnx
import torch
from onnx import helper

from conformance.differential.values import (
    FLOATS,
    Axis,
    DType,
    Tensor,
    UnfitError,
    Value,
    exact,
    require,
    to_numpy,
)

T = TypeVar("T")
Step = Callable[["Graph", Value], Value]
#: Gives an array of a shape.
Draw = Callable[[tuple[int, ...]], Any]

#: The first run has sizes of 0 and 1, and the last has one that is large enough to be split.
RUNS = 3
#: Either side of the widths of vectors, tiles and panels.
SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 49, 65)
LARGE_SIZES = (97, 130, 257, 600, 1025, 4100, 20_001, 70_000)
MOST_ELEMENTS = 300_000


def fixed(size: int) -> Axis:
    return [size] * RUNS


def code_of(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(to_numpy(torch.zeros(0, dtype=dtype)).dtype)


class Graph:
    def __init__(self, seed: int, largest: int) -> None:
        """No size is drawn that is above `largest`."""
        self.reseed(seed)
        self.largest = largest
        self.nodes: list[onnx.NodeProto] = []
        self.values: list[Value] = []
        self.inputs: dict[str, Value] = {}
        self.constants: dict[str, Value] = {}
        self.names = 0
        self.static_share = self.pick([0.2, 0.5, 0.9])
        self.symbols = [
            [self.pick([0, 1, 1, 2]), self.size(), self.size(LARGE_SIZES if first else SIZES)]
            for first in (True, False, False)
        ]

    def reseed(self, seed: int | Sequence[int]) -> None:
        self.random = np.random.default_rng(seed)

    def pick(self, options: Sequence[T]) -> T:
        require(len(options) > 0)
        return options[int(self.random.integers(len(options)))]

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def size(self, options: Sequence[int] = SIZES) -> int:
        return min(self.pick(options), self.largest)

    def axis(self) -> Axis:
        if self.chance(self.static_share):
            return fixed(self.size(LARGE_SIZES if self.chance(0.2) else SIZES))
        return self.pick([self.symbols[0], *self.symbols])

    def name(self) -> str:
        self.names += 1
        return f"v{self.names}"

    # Operands

    def operand(self, data: Sequence[Tensor], constant: bool | None = None) -> Value:
        """An input, or a constant if its shape allows and `constant` or chance has it so."""
        if constant is None:
            constant = self.chance(0.5)
        constant &= len({x.shape for x in data}) == 1
        value = exact(self.name(), [data[0]] * RUNS if constant else data)
        # A loop's body is built for each trip, and must have the same operands each time.
        require(value.name not in (self.inputs if constant else self.constants))
        earlier = (self.constants if constant else self.inputs).setdefault(value.name, value)
        pairs = zip(map(to_numpy, earlier.data), map(to_numpy, value.data), strict=True)
        require(
            earlier is value
            or all(a.shape == b.shape and a.tobytes() == b.tobytes() for a, b in pairs)
        )
        return value

    def literal(
        self, content: Any, dtype: DType = torch.int64, constant: bool | None = True
    ) -> Value:
        return self.operand([torch.tensor(content, dtype=dtype)] * RUNS, constant)

    def data(self, axes: Sequence[Axis], dtype: DType, constant: bool | None = None) -> Value:
        shapes = [tuple(sizes[run] for sizes in axes) for run in range(RUNS)]
        require(max(map(math.prod, shapes)) <= MOST_ELEMENTS)
        draw = self.floats(dtype) if dtype in FLOATS else self.integers(dtype)
        return self.operand([torch.tensor(draw(shape)).to(dtype) for shape in shapes], constant)

    def floats(self, dtype: DType) -> Draw:
        random, top = self.random, min(torch.finfo(dtype).max, 3e38)
        size = top * 10 ** random.uniform(-5, -0.5)
        odd = self.pick([math.nan, math.inf, -math.inf, top**0.3])

        def spoiled(shape: tuple[int, ...]) -> Any:
            x = random.standard_normal(math.prod(shape))
            x[random.integers(max(x.size, 1), size=min(x.size, 2))] = odd
            return x.reshape(shape)

        kinds: list[Draw] = [
            *[random.standard_normal] * 6,
            lambda shape: random.uniform(0.5, 1, shape),
            lambda shape: random.uniform(0.5, 1, shape) * size,
            *[lambda shape: np.full(shape, 0.1)] * 2,
            lambda shape: random.integers(-3, 4, shape),
            spoiled,
        ]
        return self.pick(kinds)

    def integers(self, dtype: DType) -> Draw:
        random = self.random
        if dtype == torch.bool:
            return lambda shape: random.random(shape) < 0.5
        info = torch.iinfo(dtype)
        edges = [info.min, info.min + 1, -1, 0, 1, 3, info.max - 1, info.max]
        edges += [2 ** (info.bits // 2 - 1), 2 ** (info.bits * 5 // 8) + 5, info.max // 3]
        return self.pick(
            [
                lambda shape: random.choice(np.array(edges, np.int64), shape),
                lambda shape: random.integers(info.min, info.max, shape),
                lambda shape: random.integers(-9, 10, shape),
                lambda shape: random.integers(info.max, size=shape) >> random.integers(info.bits),
            ]
        )

    # Nodes

    def node(self, op: str, *inputs: Value | str, **attributes: Any) -> str:
        names = [x.name if isinstance(x, Value) else x for x in inputs]
        self.nodes.append(helper.make_node(op, names, [self.name()], **attributes))
        return str(self.nodes[-1].output[0])

    def grow(self, steps: Sequence[Step], x: Value) -> Value:
        """Apply one of `steps` that fits `x`."""
        for _ in range(20):
            mark = len(self.nodes)
            try:
                y = self.pick(steps)(self, x)
                require(y.rank <= 5 and all(t.numel() <= MOST_ELEMENTS for t in y.data))
            except UnfitError:
                del self.nodes[mark:]
            else:
                self.values.append(y)
                return y
        return x

    @contextmanager
    def region(self) -> Iterator[list[onnx.NodeProto]]:
        """Collect the nodes of a branch or a body, whose values are not seen outside it."""
        outer = self.nodes, self.values
        self.nodes, self.values = [], list(self.values)
        try:
            yield self.nodes
        finally:
            self.nodes, self.values = outer

    def model(self, results: Sequence[Value]) -> onnx.ModelProto:
        read = names_read(self.nodes)
        inputs = [
            helper.make_tensor_value_info(
                name, code_of(x.dtype), [n[0] if len(set(n)) == 1 else None for n in x.axes]
            )
            for name, x in self.inputs.items()
            if name in read
        ]
        graph = subgraph(self.nodes, [], [x.name for x in results])
        graph.input.extend(inputs)
        graph.initializer.extend(
            onnx.numpy_helper.from_array(to_numpy(x.data[0]), name)
            for name, x in self.constants.items()
            if name in read
        )
        return helper.make_model(graph, ir_version=11, opset_imports=[helper.make_opsetid("", 24)])


def subgraph(
    nodes: Sequence[onnx.NodeProto], inputs: Sequence[str], outputs: Sequence[str]
) -> onnx.GraphProto:
    declare = helper.make_empty_tensor_value_info
    return helper.make_graph(nodes, "g", list(map(declare, inputs)), list(map(declare, outputs)))


def names_read(nodes: Sequence[onnx.NodeProto]) -> set[str]:
    names = {name for node in nodes for name in node.input}
    return names.union(*(names_read(it.g.node) for node in nodes for it in node.attribute))
