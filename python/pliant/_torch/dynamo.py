"""`torch.compile(model, backend="pliant")`."""

import operator
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch
from numpy.typing import NDArray
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from pliant._errors import CompileError
from pliant._module import LoadOptions, Module
from pliant._torch.assumptions import write_shapes
from pliant._torch.cache import compile_cached
from pliant._torch.graph import GraphWriter, memory_order, require_support
from pliant._torch.ops import decompositions
from pliant._torch.text import INT, Text, Value
from pliant._torch.watch import state_of

# Packing weights costs a compilation. After this many for one model, or for all the models that
# share a graph, the weights are passed like any other input.
_MOST_PACKINGS_EACH, _MOST_PACKINGS = 3, 64


def _viewed(node: Node) -> Node:
    """The node that owns the memory of `node`."""
    source = node.args[0] if node.target is operator.getitem else node
    return _viewed(source.args[0]) if getattr(source.target, "is_view", False) else node


def _to_torch(array: NDArray[Any], example: Any, axes: Sequence[int] | None) -> Any:
    if not isinstance(example, torch.Tensor):
        return array.item()
    if array.dtype.isbuiltin == 1:
        tensor = torch.from_numpy(array)
    else:
        tensor = torch.from_numpy(array.view(f"i{array.itemsize}")).view(example.dtype)
    return tensor if axes is None else tensor.permute(axes)


def _with_sizes_of_tensors(text: Text, inputs: list[Value], examples: list[Any]) -> list[Value]:
    """PyTorch passes each dynamic size again as a number, which says less to the compiler."""
    sources = {
        size.node.expr: [value, axis]
        for value, example in zip(inputs, examples, strict=True)
        for axis, size in enumerate(getattr(example, "shape", ()))
        if isinstance(size, torch.SymInt)
    }
    return [
        text.call("aten.size.int", sources[example.node.expr], INT)
        if isinstance(example, torch.SymInt) and example.node.expr in sources
        else value
        for value, example in zip(inputs, examples, strict=True)
    ]


@dataclass
class _Packed:
    states: list[Hashable]
    module: Module
    packings: int


class _CompiledGraph:
    """Compiles on the first call, when the weights are at hand.

    A module's results share no memory, but the caller may rely on an output being a view of an
    input or of another output. Those views are taken by PyTorch, after the call.
    """

    _boxed_call = True

    def __init__(self, options: LoadOptions, graph: GraphModule, examples: Sequence[Any]) -> None:
        require_support(graph)
        for example in examples:
            if isinstance(example, torch.Tensor) and example.device.type != "cpu":
                raise CompileError(
                    f"the tensors must be on the CPU, but one is on {example.device}"
                )
        self._options, self._graph = options, graph
        self._inputs = graph.graph.find_nodes(op="placeholder")
        self._outputs = graph.graph.output_node().args[0]
        facts = torch._guards.TracingContext.get().fw_metadata
        self._weights = sorted(
            set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)
        )
        self._others = [i for i in range(len(examples)) if i not in self._weights]
        self._packed: dict[tuple[int, ...], _Packed] = {}
        self._packings = 0
        self._unpacked: Module | None = None

        #: What the module computes, each in the layout that it was traced with, and the axes that
        #: turn it back.
        self._computed: dict[Node, list[int] | None] = {}
        outputs = graph.graph.output_node().all_input_nodes
        owners = Counter(map(_viewed, outputs))
        for node in outputs:
            self._plan(node, is_shared=owners[_viewed(node)] > 1)

    def _plan(self, node: Node, is_shared: bool) -> None:
        if _viewed(node) is not node and (is_shared or _viewed(node).op == "placeholder"):
            for operand in node.all_input_nodes:
                self._plan(operand, is_shared)
        elif node.op != "placeholder":
            example = node.meta["val"]
            order = memory_order(example) if isinstance(example, torch.Tensor) else []
            self._computed[node] = None if order == sorted(order) else np.argsort(order).tolist()

    def _compile(self, weights: Mapping[int, torch.Tensor]) -> Module:
        text = Text()
        writer = GraphWriter(text, self._graph)
        inputs = [
            text.value(weights[i]) if i in weights else text.add_input(node.name, node.meta["val"])
            for i, node in enumerate(self._inputs)
        ]
        examples = [node.meta["val"] for node in self._inputs]
        write_shapes(text, [(inputs[i], x) for i, x in enumerate(examples) if i not in weights], {})
        writer.write(_with_sizes_of_tensors(text, inputs, examples))
        results = []
        for node, axes in self._computed.items():
            value = text.value(writer.look_up(node))
            if axes is not None:
                order = memory_order(node.meta["val"])
                value = text.call("aten.permute", [value, order], "!torch.vtensor")
            results.append(value)
        text.set_results(results)
        return compile_cached(text, self._options)

    def _packed_for(self, args: Sequence[Any]) -> Module | None:
        weights = [args[i] for i in self._weights]
        key, states = tuple(map(id, weights)), list(map(state_of, weights))
        known = self._packed.get(key)
        if known and known.states == states:
            return known.module
        packings = known.packings if known else 0
        if packings == _MOST_PACKINGS_EACH or self._packings == _MOST_PACKINGS:
            return None
        module = self._compile(dict(zip(self._weights, weights, strict=True)))
        self._packed[key] = _Packed(states, module, packings + 1)
        self._packings += 1
        if weights:
            weakref.finalize(weights[0], self._packed.pop, key, None)
        return module

    def __call__(self, args: list[Any]) -> Any:
        if module := self._packed_for(args):
            arrays = module.run([args[i] for i in self._others])
        else:
            self._unpacked = self._unpacked or self._compile({})
            arrays = self._unpacked.run(args)
        values = dict(zip(self._inputs, args, strict=True))
        for (node, axes), array in zip(self._computed.items(), arrays, strict=True):
            values[node] = _to_torch(array, node.meta["val"], axes)
        return map_arg(self._outputs, partial(_evaluate, values))


def _evaluate(values: dict[Node, Any], node: Node) -> Any:
    if node not in values:
        args, kwargs = map_arg((node.args, node.kwargs), partial(_evaluate, values))
        values[node] = node.target(*args, **kwargs)
    return values[node]


def _refuse_gradients(graph: GraphModule, examples: Sequence[Any]) -> NoReturn:
    raise CompileError(
        "this graph needs gradients, but Pliant compiles only inference; call the model under "
        "torch.no_grad() or torch.inference_mode()"
    )


def backend(
    graph: GraphModule, examples: Sequence[Any], options: Mapping[str, int] | None = None
) -> Callable[..., Any]:
    """The `options` are `threads`, by default as many as PyTorch's, and `memory_limit`."""
    settings: dict[str, Any] = {
        "threads": torch.get_num_threads(),
        "memory_limit": None,
        **(options or {}),
    }
    if len(settings) > 2:
        raise CompileError(
            f"the options are threads and memory_limit, not {', '.join(options or {})}"
        )
    compiler = aot_autograd(
        fw_compiler=_refuse_gradients,
        inference_compiler=partial(_CompiledGraph, LoadOptions(**settings)),
        decompositions=decompositions(),
    )
    compiled: Callable[..., Any] = compiler(graph, examples)
    return compiled
