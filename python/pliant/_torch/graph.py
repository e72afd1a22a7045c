"""Write an FX graph of ATen operators as ops of the Torch dialect, one for one."""

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from pliant._errors import CompileError
from pliant._torch.layout import is_channels_last, is_dense, memory_order, shares_memory
from pliant._torch.numbers import NUMBER_OPS, write_choice, write_traced
from pliant._torch.ops import is_supported, name_of
from pliant._torch.packing import int4_packing
from pliant._torch.squeezes import SQUEEZES, open_axes, results_to_trim
from pliant._torch.text import BOOL, INT, LIST, TENSOR, Text, Value, type_of

aten = torch.ops.aten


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
    if node.target in (aten.batch_norm.default, aten.native_batch_norm.default):
        return bool(node.args[5]) and node.args[3] is not None
    return bool(node.target._schema.is_mutable)


def _is_supported(node: Node) -> bool:
    if node.target is torch.ops.higher_order.with_effects:
        return isinstance(node.args[1], OpOverload) and is_supported(node.args[1])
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
    return GraphWriter(text, module).write(inputs)


class GraphWriter:
    def __init__(self, text: Text, module: GraphModule, *, trims_results: bool = False) -> None:
        self.text = text
        #: With `trims_results`: the axes that the caller drops from a result, if their size is 1.
        self.trims: dict[Node, list[int]] = {}
        self._trims_results = trims_results
        self._module = module
        self._values: dict[Node, Any] = {}

    def look_up(self, argument: Any) -> Any:
        return map_arg(argument, self._values.__getitem__)

    def write(self, inputs: Sequence[Any]) -> Any:
        """Return the graph's outputs."""
        graph = self._module.graph
        self.write_with(dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True)))
        return self.look_up(graph.output_node().args[0])

    def write_with(self, given: Mapping[Node, Any]) -> None:
        """Write each node that is not among the `given`, as the placeholders must be."""
        self._values.update(given)
        for node in self._module.graph.nodes:
            if node.op == "get_attr":
                self._values[node] = operator.attrgetter(node.target)(self._module)
            elif node.op == "call_function" and node not in given:
                self.text.place = _place_of(node)
                write: Callable[..., Any] = _WRITERS.get(node.target, GraphWriter._operator)
                self._values[node] = write(self, node, *self.look_up(node.args))

    def _traced(self, number: Any) -> Any:
        def known() -> Any:
            return ((value, node.meta.get("val")) for node, value in self._values.items())

        return write_traced(self.text, number, known)

    def _operands(self, node: Node, op: OpOverload, args: Sequence[Any]) -> list[Any]:
        """One for each argument of the schema."""
        named, rest = self.look_up(node.kwargs), op._schema.arguments[len(args) :]
        return [*args, *(named.get(argument.name, argument.default_value) for argument in rest)]

    def _operator(self, node: Node, *args: Any, **attributes: str) -> Any:
        example = node.meta.get("val")
        if node.target in NUMBER_OPS:
            is_float_power = node.target is operator.pow and type_of(example) != INT
            name = NUMBER_OPS[math.pow if is_float_power else node.target]
            return self.text.call(name, args, type_of(example))

        schema, op = node.target._schema, f"torch.{name_of(node.target)}"
        operands = [
            _complex_constant(x, example) if isinstance(x, complex) else x
            for x in self._operands(node, node.target, args)
        ]
        if not schema.returns:
            return self.text.emit(op, operands)
        if not isinstance(example, list | tuple):
            # The dtype of an einsum depends on how PyTorch goes about it.
            type = type_of(example, with_dtype=node.target is aten.einsum.default)
            return self.text.emit(op, operands, [type], (), **attributes)[0]
        types = [type_of(item, with_dtype=False) for item in example]
        if len(schema.returns) > 1:
            return self.text.emit(op, operands, types)
        return self.text.emit("torch.prim.ListUnpack", self.text.emit(op, operands, [LIST]), types)

    def _with_effects(self, node: Node, token: Any, op: OpOverload, *args: Any) -> Any:
        """A token keeps checks in order, which the text does by itself."""
        return token, self.text.emit(f"torch.{name_of(op)}", self._operands(node, op, args))

    def _squeeze(self, node: Node, *args: Any) -> Any:
        result = self._operator(node, *args)
        if not (axes := open_axes(node)):
            return result
        heirs = results_to_trim(node)
        if heirs is not None and (self._trims_results or not heirs):
            self.trims |= dict.fromkeys(heirs, axes)
            return result
        for axis in axes:
            size = self.text.call("aten.size.int", [result, axis], INT)
            message = "it was exported to keep an axis that now has size 1; name the axes to drop"
            self.text.emit(
                "torch.aten._assert_scalar", [self.text.call("aten.ne", [size, 1], BOOL), message]
            )
        return result

    def _nearest(self, node: Node, *args: Any) -> Any:
        """PyTorch rounds positions in another way if the channels are last."""
        is_marked = is_channels_last(node.args[0].meta["val"])
        return self._operator(node, *args, **{"pliant.channels_last": "true"} if is_marked else {})

    def _on_packed_int4(self, node: Node, *args: Any) -> Any:
        return self._operator(node, *self._operands(node, node.target, args), *int4_packing())

    def _as_traced(self, node: Node, *args: Any) -> Any:
        return self._traced(node.meta["val"])

    def _memory(self, node: Node, offset: Any = None) -> tuple[Value, Any]:
        """The memory of the first operand as a vector, and where `offset`, or its own, is there."""
        example = node.args[0].meta["val"]
        owner, whole = next(
            (value, other)
            for candidate, value in self._values.items()
            if isinstance(other := candidate.meta.get("val"), torch.Tensor)
            and shares_memory(other, example)
        )
        if not is_dense(whole):
            raise CompileError(f"{self.text.place}: it addresses memory that has gaps or overlaps")
        call = self.text.call
        memory = call("aten.permute", [owner, memory_order(whole)], TENSOR)
        memory = call("aten.flatten.using_ints", [memory, 0, -1], TENSOR)
        if whole.dtype != example.dtype:
            memory = call("aten.view.dtype", [memory, example.dtype], TENSOR)
        if whole.is_neg() != example.is_neg():
            memory = call("aten.neg", [memory], TENSOR)
        if whole.is_conj() != example.is_conj():
            memory = call("aten._conj", [memory], TENSOR)
        start = whole.storage_offset() * whole.element_size() // example.element_size()
        if offset is None:
            return memory, self._traced(example.storage_offset() - start)
        return memory, call("aten.sub", [offset, self._traced(start)], INT)

    def _as_strided(self, node: Node, *args: Any) -> Any:
        _, sizes, strides, offset = self._operands(node, node.target, args)
        memory, offset = self._memory(node, offset)
        return self._operator(node, memory, sizes, strides, offset)

    def _as_strided_scatter(self, node: Node, *args: Any) -> Any:
        _, source, sizes, strides, offset = self._operands(node, node.target, args)
        memory, offset = self._memory(node, offset)
        operands = [memory, source, sizes, strides, offset]
        written = self.text.call("aten.as_strided_scatter", operands, TENSOR)
        example = node.args[0].meta["val"]
        own = [list(map(self._traced, numbers)) for numbers in (example.shape, example.stride())]
        return self.text.call("aten.as_strided", [written, *own, self._memory(node)[1]], TENSOR)

    def _resize(self, node: Node, x: Any, sizes: Any) -> Any:
        memory, offset = self._memory(node)
        rest = self.text.call("aten.slice.Tensor", [memory, 0, offset, None, 1], TENSOR)
        return self._operator(node, rest, sizes)

    def _sum(self, node: Node, terms: Sequence[Any]) -> Any:
        total = self.text.value(0)
        for term in terms:
            total = self.text.call("aten.add", [total, term], INT)
        return total

    def _choose(self, node: Node, condition: Any, if_true: Any, if_false: Any) -> Any:
        return write_choice(self.text, condition, if_true, if_false, type_of(node.meta["val"]))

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
            slices = [call("aten.select.int", [x, 0, trip], TENSOR) for x in scanned]
            results = write_graph(self.text, step, [*state[:count], *slices, *extra])
            rows = [call("aten.unsqueeze", [x, 0], TENSOR) for x in results[count:]]
            pairs = zip(state[count:], rows, strict=True)
            longer = [call("aten.add.t", [items, [row]], LIST) for items, row in pairs]
            return [True, *results[:count], *longer]

        # Each list starts with no rows, which give the result its shape if there is no trip.
        starts = [
            [call("aten.zeros", [[0, *map(self._traced, x.shape[1:])], x.dtype], TENSOR)]
            for x in node.meta["val"][count:]
        ]
        length = call("aten.size.int", [scanned[0], 0], INT)
        last = self._loop(length, True, [*initial, *starts], body)
        return [*last[:count], *(call("aten.cat", [x, 0], TENSOR) for x in last[count:])]


def _complex_constant(number: complex, result: Any) -> torch.Tensor:
    """The dialect has no complex numbers, so it is a tensor that leaves the result's dtype be."""
    dtype = result.dtype if result.is_complex() else torch.complex128
    return torch.tensor(number, dtype=dtype, device="cpu")


_NEAREST = [
    getattr(getattr(aten, f"{name}{rank}d"), overload)
    for name in ("upsample_nearest", "_upsample_nearest_exact")
    for rank in (2, 3)
    for overload in ("default", "vec")
]
_HIGHER = torch.ops.higher_order
#: Each gets the writer, the node and its positional arguments.
_WRITERS: dict[Any, Callable[..., Any]] = {
    operator.getitem: lambda _, node, items, index: items[index],
    operator.pos: lambda _, node, x: x,
    aten.detach_.default: lambda _, node, x: x,
    **dict.fromkeys(SQUEEZES, GraphWriter._squeeze),
    **dict.fromkeys(_NEAREST, GraphWriter._nearest),
    aten._convert_weight_to_int4pack_for_cpu.default: GraphWriter._on_packed_int4,
    aten._weight_int4pack_mm_for_cpu.default: GraphWriter._on_packed_int4,
    aten.sym_stride.int: GraphWriter._as_traced,
    aten.sym_storage_offset.default: GraphWriter._as_traced,
    aten.sym_is_contiguous.default: GraphWriter._as_traced,
    aten.as_strided.default: GraphWriter._as_strided,
    aten.as_strided_scatter.default: GraphWriter._as_strided_scatter,
    aten.resize.default: GraphWriter._resize,
    _HIGHER.with_effects: GraphWriter._with_effects,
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
