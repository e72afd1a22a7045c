"""Small changes to an exported graph, from what its trace has shown."""

from collections import defaultdict

import torch
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.fx import Node
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._sympy.value_ranges import ValueRanges

from pliant._torch.graph import unsupported_ops
from pliant._torch.ops import is_supported

aten = torch.ops.aten


def _without_write(node: Node) -> OpOverload | None:
    """For an op such as `add_`: `add`, if that gives the same dtype."""
    op = node.target
    if not isinstance(op, OpOverload) or not op._schema.is_mutable:
        return None
    name = op._schema.name.removeprefix("aten::").removesuffix("_")
    twin = getattr(getattr(aten, name, None), op._overloadname, None)
    if twin is None or twin is op or not is_supported(twin):
        return None
    dtype = node.meta["val"].dtype
    operands = (x.meta["val"] for x in node.all_input_nodes if torch.is_tensor(x.meta["val"]))
    return twin if all(torch.promote_types(x.dtype, dtype) == dtype for x in operands) else None


def drop_writes(program: ExportedProgram) -> None:
    """Make an op that writes to a tensor return a new one, where nothing else can see the write.

    This is only to save time: for any write that is left, the whole graph is traced again.
    """
    places = {node: place for place, node in enumerate(program.graph.nodes)}
    aliases: dict[StorageWeakRef, list[Node]] = defaultdict(list)
    twins = {}
    for node, place in places.items():
        if not torch.is_tensor(example := node.meta.get("val")):
            continue
        earlier = aliases[StorageWeakRef(example.untyped_storage())]
        if (twin := _without_write(node)) and all(
            alias.op == "call_function" and all(places[user] <= place for user in alias.users)
            for alias in earlier
        ):
            twins[node] = twin
        earlier.append(node)
    # A new tensor may have other strides, which a second trace could trip over.
    if len(twins) == len(unsupported_ops(program.graph_module)):
        for node, twin in twins.items():
            node.target = twin


def settle_inferred_sizes(program: ExportedProgram) -> None:
    """`view(batch, length, -1, size)` would fail at a length of 0, where -1 is ambiguous."""
    for node in program.graph.nodes:
        if node.target in (aten.view.default, aten.reshape.default):
            sizes = zip(node.args[1], node.meta["val"].shape, strict=True)
            node.update_arg(1, [b if a == -1 and isinstance(b, int) else a for a, b in sizes])


def admit_small_sizes(program: ExportedProgram) -> None:
    """Export reasons as if no size were 0 or 1. So it finds that a sum of two is at least 4."""
    ranges = program.range_constraints
    ranges |= {size: ValueRanges(0, x.upper) for size, x in ranges.items() if x.lower <= 4}
