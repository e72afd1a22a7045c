"""How PyTorch would lay a tensor out in memory.

The compiler's tensors have no strides. Those of the traced examples stand in, wherever a program
asks for a stride or addresses memory.
"""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import optimization_hint, statically_known_true
from torch.multiprocessing.reductions import StorageWeakRef

aten = torch.ops.aten

#: The results of these depend on where their first operand's elements lie.
_READ_MEMORY = {
    aten.as_strided,
    aten.as_strided_,
    aten.as_strided_copy,
    aten.as_strided_scatter,
    aten.resize,
    aten.resize_,
    aten.resize_as,
    aten.resize_as_,
    aten.sym_stride,
    aten.sym_storage_offset,
    aten.sym_is_contiguous,
}
#: The results of these are row-major, however their operands lie.
_ROW_MAJOR = {aten.linear, aten.matmul, aten.mm, aten.bmm, aten.addmm, aten.embedding}


def _packet(node: Node) -> Any:
    return getattr(node.target, "overloadpacket", None)


def reads_memory(node: Node) -> bool:
    return _packet(node) in _READ_MEMORY


def memory_readers(module: GraphModule) -> list[Node]:
    graphs = (part.graph for part in module.modules() if isinstance(part, GraphModule))
    return [node for graph in graphs for node in graph.nodes if reads_memory(node)]


def hints(sizes: Any) -> list[int]:
    """Their values when traced. A size that depends on the data counts as large."""
    return [optimization_hint(size, fallback=1 << 13) for size in sizes]


def memory_order(example: torch.Tensor) -> list[int]:
    """The axes from the outermost in memory to the innermost, as they were when traced."""
    sizes, strides = hints(example.shape), hints(example.stride())
    if 0 in strides:
        return list(range(example.dim()))
    return sorted(range(example.dim()), key=lambda axis: (-strides[axis], sizes[axis] == 1))


def _as_traced(example: torch.Tensor) -> torch.Tensor:
    """Without symbols, so that no question about it adds a guard."""
    return torch.empty_strided(hints(example.shape), hints(example.stride()), device="meta")


def is_dense(example: torch.Tensor) -> bool:
    """Whether its elements lie without gaps or overlaps, in some order of its axes."""
    return bool(_as_traced(example).permute(memory_order(example)).is_contiguous())


def is_channels_last(example: torch.Tensor) -> bool:
    form = {4: torch.channels_last, 5: torch.channels_last_3d}.get(example.dim())
    return form is not None and _as_traced(example).is_contiguous(memory_format=form)


def shares_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(StorageWeakRef(a.untyped_storage()) == StorageWeakRef(b.untyped_storage()))


def viewed(node: Node) -> Node:
    """The node that owns the memory of `node`, in a graph whose views never copy."""
    source = node.args[0] if node.target is operator.getitem else node
    return viewed(source.args[0]) if getattr(source.target, "is_view", False) else node


def shows_all_of(view: Any, owner: Any) -> bool:
    """Whether the view has each element of the owner, once."""
    return is_dense(view) and statically_known_true(view.numel() == owner.numel())


@dataclass(frozen=True)
class Layout:
    """What a program's results assume of one of its inputs."""

    order: list[int]
    #: None if it does not matter.
    offset: int | None

    def fits(self, tensor: torch.Tensor) -> bool:
        if tensor.dim() != len(self.order):
            return True  # The runtime reports that.
        is_placed = self.offset in (None, tensor.storage_offset())
        return is_placed and tensor.permute(self.order).is_contiguous()


def _names_an_offset(node: Node) -> bool:
    if _packet(node) is aten.sym_storage_offset:
        return True
    names = (argument.name for argument in node.target._schema.arguments)
    return {**dict(zip(names, node.args, strict=False)), **node.kwargs}.get(
        "storage_offset"
    ) is not None


def assumed_layouts(graph: Graph) -> dict[str, Layout]:
    """For each input, by name, whose layout can reach an op that reads memory."""
    # Whether the node's offset matters too, as it does only through views.
    reached: dict[Node, bool] = {}

    def reach(node: Node, with_offset: bool) -> None:
        if isinstance(node.meta.get("val"), torch.Tensor | list | tuple):
            reached[node] = reached.get(node, False) or with_offset

    for node in reversed(graph.nodes):
        if reads_memory(node):
            reach(node.args[0], _names_an_offset(node))
        is_fixed = _packet(node) in _ROW_MAJOR or _packet(node) is aten.contiguous
        is_fixed |= node.kwargs.get("memory_format") not in (None, torch.preserve_format)
        if node in reached and not is_fixed:
            for operand in node.all_input_nodes:
                reach(operand, reached[node] and viewed(node) is not node)
    return {
        node.name: Layout(memory_order(x), hints([x.storage_offset()])[0] if with_offset else None)
        for node, with_offset in reached.items()
        if node.op == "placeholder" and is_dense(x := node.meta["val"])
    }
