"""Write an FX graph of ATen operators as ops of the Torch dialect, one for one."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves

from pliant._errors import CompileError
from pliant._torch.ops import is_supported, name_of
from pliant._torch.text import BOOL, INT, LIST, Text, Value, type_of

#: What Python's functions on numbers are called in the dialect.
NUMBER_OPS: dict[Callable[..., Any], str] = {
    **{getattr(operator, name): f"aten.{name}" for name in ("add", "sub", "mul", "floordiv")},
    **{getattr(operator, name): f"aten.{name}" for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    operator.truediv: "aten.div",
    operator.mod: "aten.remainder",
    operator.pow: "aten.pow.int_to_int",
    operator.neg: "aten.neg.int",
    operator.and_: "aten.__and__.int",
    operator.or_: "aten.__or__.int",
    operator.xor: "aten.__xor__.int",
    operator.lshift: "aten.__lshift__.int",
    operator.rshift: "aten.__rshift__.int",
    operator.not_: "aten.__not__",
    operator.abs: "prim.abs.Scalar",
    math.ceil: "aten.ceil.Scalar",
    math.floor: "aten.floor.Scalar",
    math.trunc: "aten.Int.Scalar",
    math.pow: "aten.pow.float",
    math.sqrt: "aten.sqrt.float",
    torch._sym_sqrt: "aten.sqrt.float",
    torch.sym_not: "aten.__not__",
    torch.sym_int: "aten.Int.Scalar",
    torch.sym_float: "aten.Float.Scalar",
    torch.sym_min: "prim.min",
    torch.sym_max: "prim.max",
}


def memory_order(example: torch.Tensor) -> list[int]:
    """The axes from the outermost in memory to the innermost, as they were when traced."""
    strides = [s.node.hint if isinstance(s, torch.SymInt) else s for s in example.stride()]
    if None in strides or 0 in strides:
        return list(range(example.dim()))
    return sorted(range(example.dim()), key=lambda axis: -strides[axis])


def _place_of(node: Node) -> str:
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [(file, line) for file, line in frames if not file.startswith(torch.__path__[0] + "/")]
    source = f" at {PurePath(own[-1][0]).name}:{own[-1][1]}" if own else ""
    return f"node '{node.name}' ({_target_name(node.target)}){source}"


def _target_name(target: Any) -> str:
    return (
        name_of(target) if isinstance(target, OpOverload) else getattr(target, "__name__", target)
    )


def _writes(node: Node) -> bool:
    # These two do not declare that they update their running statistics in training.
    if node.target in (torch.ops.aten.batch_norm.default, torch.ops.aten.native_batch_norm.default):
        return bool(node.args[5]) and node.args[3] is not None
    return bool(node.target._schema.is_mutable)


def _is_supported(node: Node) -> bool:
    if node.target is torch.ops.higher_order.wrap_with_autocast:
        return not node.args[2]
    if isinstance(node.target, OpOverload) and is_supported(node.target):
        return not _writes(node)
    return node.target in NUMBER_OPS or node.target in _WRITERS


def unsupported_ops(module: GraphModule) -> list[str]:
    """One name for each use. Ops that write to their operands count too."""
    return [
        _target_name(node.target)
        for graph in module.modules()
        if isinstance(graph, GraphModule)
        for node in graph.graph.nodes
        if node.op == "call_function" and not _is_supported(node)
    ]


def require_support(module: GraphModule) -> None:
    if torch.get_default_dtype() != torch.float32:
        raise CompileError(f"the default dtype must be float32, not {torch.get_default_dtype()}")
    if names := unsupported_ops(module):
        counts = (f"{name} ({names.count(name)})" for name in sorted(set(names)))
        raise CompileError(f"unsupported ops: {', '.join(counts)}")


def write_graph(text: Text, module: GraphModule, inputs: Sequence[Any]) -> Any:
    """Return the graph's outputs. Inputs and outputs are `Value`s or constants."""
    writer = GraphWriter(text, module)
    writer.write(inputs)
    return writer.look_up(module.graph.output_node().args[0])


class GraphWriter:
    def __init__(self, text: Text, module: GraphModule) -> None:
        self.text = text
        self._module = module
        self._values: dict[Node, Any] = {}

    def look_up(self, argument: Any) -> Any:
        return map_arg(argument, self._values.__getitem__)

    def write(self, inputs: Sequence[Any]) -> None:
        graph = self._module.graph
        self._values.update(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in graph.nodes:
            if node.op == "get_attr":
                self._values[node] = operator.attrgetter(node.target)(self._module)
            elif node.op == "call_function":
                self.text.place = _place_of(node)
                write: Callable[..., Any] = _WRITERS.get(node.target, GraphWriter._operator)
                self._values[node] = write(self, node, *self.look_up(node.args))

    def _operator(self, node: Node, *args: Any) -> Any:
        example = node.meta.get("val")
        if node.target in NUMBER_OPS:
            is_float_power = node.target is operator.pow and type_of(example) != INT
            name = NUMBER_OPS[math.pow if is_float_power else node.target]
            return self.text.call(name, args, type_of(example))

        schema, named = node.target._schema, self.look_up(node.kwargs)
        rest = schema.arguments[len(args) :]
        operands = [*args, *(named.get(argument.name, argument.default_value) for argument in rest)]
        op = f"torch.{name_of(node.target)}"
        if not schema.returns:
            return self.text.emit(op, operands)
        if not isinstance(example, list | tuple):
            return self.text.emit(op, operands, [type_of(example, with_dtype=False)])[0]
        types = [type_of(item, with_dtype=False) for item in example]
        if len(schema.returns) > 1:
            return self.text.emit(op, operands, types)
        return self.text.emit("torch.prim.ListUnpack", self.text.emit(op, operands, [LIST]), types)

    def _as_strided(self, node: Node, x: Any, sizes: Any, strides: Any, offset: Any = None) -> Any:
        """It addresses memory, so it gets the tensor that owns the memory, in memory's order."""
        owner = node.args[0]
        example = owner.meta["val"]
        for candidate in self._values:
            other = candidate.meta.get("val")
            if isinstance(other, torch.Tensor) and shares_memory(other, example):
                owner = candidate
                break
        order = memory_order(owner.meta["val"])
        memory = owner.meta["val"].permute(order)
        offset = self.look_up(node.kwargs.get("storage_offset", offset))
        offset = example.storage_offset() if offset is None else offset
        is_whole = memory.is_contiguous() and memory.storage_offset() == 0
        if not is_whole or memory.dtype != example.dtype or isinstance(offset, torch.SymInt):
            raise CompileError(f"{self.text.place}: the layout of its operand is not supported")
        dense = self.text.call("aten.permute", [self._values[owner], order], "!torch.vtensor")
        return self._operator(node, dense, sizes, strides, offset)

    def _sum(self, node: Node, terms: Sequence[Any]) -> Any:
        total = self.text.value(0)
        for term in terms:
            total = self.text.call("aten.add", [total, term], INT)
        return total

    def _choose(self, node: Node, condition: Any, if_true: Any, if_false: Any) -> Any:
        pair = [[if_false, if_true], self.text.call("aten.Int.bool", [condition], INT)]
        return self.text.call("aten.__getitem__.t", pair, type_of(node.meta["val"]))

    def _cond(self, node: Node, condition: Any, *rest: Any) -> Any:
        *branches, operands = rest
        regions = []
        for branch in branches:
            with self.text.region() as region:
                results = write_graph(self.text, branch, operands)
                self.text.emit("torch.prim.If.yield", results)
            regions.append(region)
        types = [type_of(example, with_dtype=False) for example in node.meta["val"]]
        return self.text.emit("torch.prim.If", [condition], types, regions)

    def _loop(
        self,
        trips: Any,
        start: Any,
        initial: Sequence[Any],
        body: Callable[[Value, list[Value]], Sequence[Any]],
    ) -> list[Value]:
        """`body` returns whether to go on, and then the next values."""
        initial = [self.text.value(value) for value in initial]
        types = [value.type for value in initial]
        trip, *state = map(self.text.fresh, [INT, *types])
        with self.text.region([trip, *state]) as region:
            self.text.emit("torch.prim.Loop.condition", body(trip, state))
        return self.text.emit("torch.prim.Loop", [trips, start, *initial], types, [region])

    def _while_loop(self, node: Node, test: Any, step: Any, initial: Any, extra: Any) -> Any:
        def goes_on(state: Sequence[Any]) -> Value:
            answer = tree_leaves(write_graph(self.text, test, [*state, *extra]))
            return self.text.call("aten.Bool.Tensor", answer, BOOL)

        def body(trip: Value, state: list[Value]) -> list[Any]:
            following = write_graph(self.text, step, [*state, *extra])
            return [goes_on(following), *following]

        return self._loop(2**63 - 1, goes_on(initial), initial, body)

    def _scan(self, node: Node, step: Any, initial: Any, scanned: Any, extra: Any) -> Any:
        """The state is the carried values, and then a list for each of the other results."""
        call, count = self.text.call, len(initial)

        def body(trip: Value, state: list[Value]) -> list[Any]:
            slices = [call("aten.select.int", [x, 0, trip], "!torch.vtensor") for x in scanned]
            results = write_graph(self.text, step, [*state[:count], *slices, *extra])
            pairs = zip(state[count:], results[count:], strict=True)
            longer = [call("aten.add.t", [items, [item]], LIST) for items, item in pairs]
            return [True, *results[:count], *longer]

        length = call("aten.size.int", [scanned[0], 0], INT)
        last = self._loop(length, True, [*initial, *[[]] * (len(node.meta["val"]) - count)], body)
        return [
            *last[:count],
            *(call("aten.stack", [x, 0], "!torch.vtensor") for x in last[count:]),
        ]


def shares_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(StorageWeakRef(a.untyped_storage()) == StorageWeakRef(b.untyped_storage()))


_HIGHER = torch.ops.higher_order
#: Each gets the writer, the node and its positional arguments.
_WRITERS: dict[Any, Callable[..., Any]] = {
    operator.getitem: lambda _, node, items, index: items[index],
    operator.pos: lambda _, node, x: x,
    torch.ops.aten.detach_.default: lambda _, node, x: x,
    torch.ops.aten.as_strided.default: GraphWriter._as_strided,
    torch.sym_sum: GraphWriter._sum,
    torch.sym_ite: GraphWriter._choose,
    _HIGHER.cond: GraphWriter._cond,
    _HIGHER.while_loop: GraphWriter._while_loop,
    _HIGHER.scan: GraphWriter._scan,
    _HIGHER.map_impl: lambda writer, node, step, xs, extra: writer._scan(node, step, [], xs, extra),
    _HIGHER.wrap_with_set_grad_enabled: lambda writer, node, _, body, *args: write_graph(
        writer.text, body, args
    ),
    _HIGHER.wrap_with_autocast: lambda writer, node, *args: write_graph(
        writer.text, args[4], args[5:]
    ),
}
