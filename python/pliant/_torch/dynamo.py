"""`torch.compile(model, backend="pliant")`."""

import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import torch
from numpy.typing import NDArray
from torch._dynamo.backends.common import aot_autograd
from torch._inductor import config as inductor_config
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from pliant._command import compile_saved
from pliant._errors import CompileError
from pliant._module import LoadOptions, Module
from pliant._torch.assumptions import write_shapes
from pliant._torch.graph import GraphWriter, require_support
from pliant._torch.layout import is_dense, memory_order, reads_memory, shows_all_of, viewed
from pliant._torch.ops import decompositions
from pliant._torch.rewrites import WITH_EAGER_STRIDES, composites_kept_whole
from pliant._torch.text import INT, TENSOR, Text, Value, tensor_of

# Freezing weights costs a compilation. After this many for one model, or for all the models that
# share a graph, the weights are passed like any other input.
_MOST_FREEZES_EACH, _MOST_FREEZES = 3, 64


def _order_of(node: Node) -> list[int] | None:
    """The axes of a tensor in the order of memory, unless that is their own."""
    example = node.meta["val"]
    order = memory_order(example) if isinstance(example, torch.Tensor) and is_dense(example) else []
    return None if order == sorted(order) else order


def _inverse(order: list[int] | None) -> list[int] | None:
    return None if order is None else sorted(range(len(order)), key=order.__getitem__)


def _permuted(text: Text, value: Value, axes: list[int] | None) -> Value:
    return value if axes is None else text.call("aten.permute", [value, axes], TENSOR)


def _to_torch(array: NDArray[Any], example: Any, axes: Sequence[int] | None) -> Any:
    if not isinstance(example, torch.Tensor):
        return array.item()
    tensor = tensor_of(array)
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


def _state_of(weight: torch.Tensor) -> tuple[int, int]:
    """It differs after most writes. None through `.data` or through shared memory is counted."""
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


@dataclass
class _Frozen:
    states: list[tuple[int, int]]
    module: Module
    freezes: int


class _CompiledGraph:
    """Compiles on the first call, when the weights are at hand.

    Nothing tells for certain that a tensor has been written to, so weights are inputs, and are read
    in place on each call, unless the user asks for them to be frozen.

    A module knows nothing of strides. Each tensor crosses its edge with the axes in the order of
    memory. What reads the memory around an input is done by PyTorch before the call. And since the
    caller may rely on an output being a view, PyTorch takes the views after it.
    """

    _boxed_call = True

    def __init__(
        self, options: LoadOptions, freezing: bool, graph: GraphModule, examples: Sequence[Any]
    ) -> None:
        require_support(graph)
        for example in examples:
            if isinstance(example, torch.Tensor) and example.device.type != "cpu":
                raise CompileError(
                    f"the tensors must be on the CPU, but one is on {example.device}"
                )
        self._options, self._graph = options, graph
        facts = torch._guards.TracingContext.get().fw_metadata
        # The first inputs and outputs are tokens, which only keep effects in order, and are None.
        count = len(facts.tokens)
        placeholders = graph.graph.find_nodes(op="placeholder")
        self._tokens, self._placeholders = placeholders[:count], placeholders[count:]
        self._outputs = [None] * count + list(graph.graph.output_node().args[0][count:])
        prepared = filter(_reads_memory_of_input, graph.graph.nodes)
        #: What the module takes, each with the axes that put it in the order of memory.
        self._inputs = {node: _order_of(node) for node in [*self._placeholders, *prepared]}

        written = {self._placeholders[i] for i in facts.mutated_inp_runtime_indices}
        static = (placeholders[i] for i in facts.static_input_indices)
        self._weights = [node for node in static if freezing and node not in written]
        self._frozen: dict[tuple[int, ...], _Frozen] = {}
        self._freezes = 0
        self._unfrozen: Module | None = None

        #: What the module computes, each in the order of memory, and the axes that turn it back.
        self._computed: dict[Node, list[int] | None] = {}
        outputs = dict.fromkeys(node for node in self._outputs if isinstance(node, Node))
        owners = Counter(map(viewed, outputs))
        for node in outputs:
            owner = viewed(node)
            is_only_view = owners[owner] == 1 and owner is not node and owner.op != "placeholder"
            if is_only_view and shows_all_of(node.meta["val"], owner.meta["val"]):
                self._computed[node] = _inverse(_order_of(node))
            else:
                self._plan(node)

    def _plan(self, node: Node) -> None:
        if viewed(node) is not node:
            for operand in node.all_input_nodes:
                self._plan(operand)
        elif node not in self._inputs:
            self._computed[node] = _inverse(_order_of(node))

    def _compile(self, weights: Mapping[Node, torch.Tensor]) -> Module:
        text = Text()
        passed = {}
        for node, order in self._inputs.items():
            if node not in weights:
                example = node.meta["val"] if order is None else node.meta["val"].permute(order)
                passed[node] = text.add_input(node.name, example), example
        write_shapes(text, list(passed.values()), {})
        inputs = [
            text.value(weights[node])
            if node in weights
            else _permuted(text, passed[node][0], _inverse(order))
            for node, order in self._inputs.items()
        ]
        inputs = _with_sizes_of_tensors(text, inputs, [node.meta["val"] for node in self._inputs])
        writer = GraphWriter(text, self._graph)
        writer.write_with(
            dict.fromkeys(self._tokens) | dict(zip(self._inputs, inputs, strict=True))
        )
        text.set_results(
            [
                _permuted(text, text.value(writer.look_up(node)), _inverse(axes))
                for node, axes in self._computed.items()
            ]
        )
        return compile_saved(text.save, "", [], self._options)

    def _frozen_for(self, weights: Mapping[Node, torch.Tensor]) -> Module | None:
        key, states = tuple(map(id, weights.values())), list(map(_state_of, weights.values()))
        known = self._frozen.get(key)
        if known and known.states == states:
            return known.module
        freezes = known.freezes if known else 0
        if freezes == _MOST_FREEZES_EACH or self._freezes == _MOST_FREEZES:
            return None
        module = self._compile(weights)
        self._frozen[key] = _Frozen(states, module, freezes + 1)
        self._freezes += 1
        # Another tensor may get the id of one that is gone.
        for weight in weights.values():
            weakref.finalize(weight.untyped_storage(), self._frozen.pop, key, None)
        return module

    def __call__(self, args: list[Any]) -> Any:
        values = dict(zip(self._placeholders, args[len(self._tokens) :], strict=True))
        weights = {node: values[node] for node in self._weights}
        module = self._frozen_for(weights) if weights else None
        if not module:
            module = self._unfrozen = self._unfrozen or self._compile({})
            weights = {}
        arrays = module.run(
            [
                _evaluate(values, node) if order is None else _evaluate(values, node).permute(order)
                for node, order in self._inputs.items()
                if node not in weights
            ]
        )
        for (node, axes), array in zip(self._computed.items(), arrays, strict=True):
            values[node] = _to_torch(array, node.meta["val"], axes)
        return map_arg(self._outputs, partial(_evaluate, values))


def _reads_memory_of_input(node: Node) -> bool:
    """Whether it is a view or a number that depends on how an input lies in its storage."""
    if not reads_memory(node) or viewed(node.args[0]).op != "placeholder":
        return False
    return node.target.is_view or not isinstance(node.meta["val"], torch.Tensor)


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
    """The `options` are `threads`, `memory_limit` and `freezing`.

    The first and the last follow PyTorch's own settings by default.
    """
    defaults: dict[str, Any] = {
        "threads": torch.get_num_threads(),
        "memory_limit": None,
        "freezing": inductor_config.freezing,
    }
    if unknown := set(options or {}) - set(defaults):
        raise CompileError(
            f"the options are threads, memory_limit and freezing, not {', '.join(sorted(unknown))}"
        )
    settings = {**defaults, **(options or {})}
    freezing = bool(settings.pop("freezing"))
    compiler = aot_autograd(
        fw_compiler=_refuse_gradients,
        inference_compiler=partial(_CompiledGraph, LoadOptions(**settings), freezing),
        decompositions=decompositions() | WITH_EAGER_STRIDES,
    )
    with composites_kept_whole():
        compiled: Callable[..., Any] = compiler(graph, examples)
    return compiled
