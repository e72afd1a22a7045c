"""What becomes of a `squeeze` of an axis whose size is 1 only in some calls.

Export settles every rank, and keeps such an axis, where eager PyTorch drops it in those calls. If
the ops that follow cannot tell, the axis is dropped from the results afterwards. If they can, such
a call has to be refused.
"""

import torch
from torch.fx import Node

aten = torch.ops.aten

SQUEEZES = (aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims)
#: Their results do not depend on their operand's axes of size 1.
_IGNORE_RANK = {
    *(getattr(aten, name).default for name in ("sum", "prod", "mean", "max", "min", "any", "all")),
    *(getattr(aten, name).default for name in ("view", "reshape", "masked_select", "sym_numel")),
    aten._assert_tensor_metadata.default,
}
#: Like the pointwise ops, but not tagged so.
_KEEP_SHAPE = {aten.to, aten._to_copy, aten.clone, aten.alias, aten.detach, aten.contiguous}


def open_axes(squeeze: Node) -> list[int]:
    """The axes of its result that it would drop, if their size were 1."""
    shape = squeeze.args[0].meta["val"].shape
    named = squeeze.args[1] if len(squeeze.args) > 1 else range(len(shape))
    asked = {axis % max(len(shape), 1) for axis in ([named] if isinstance(named, int) else named)}
    sizes = [size.node.maybe_as_int() if isinstance(size, torch.SymInt) else size for size in shape]
    kept = [axis for axis, size in enumerate(sizes) if axis not in asked or size != 1]
    return [place for place, axis in enumerate(kept) if axis in asked and sizes[axis] is None]


def results_to_trim(squeeze: Node) -> list[Node] | None:
    """The graph's results that inherit the open axes, or None if some op would notice them."""
    axes, rank = open_axes(squeeze), squeeze.meta["val"].dim()
    are_leading = axes == list(range(len(axes)))
    heirs, results = {squeeze}, []
    for node in squeeze.graph.nodes:
        inherited = heirs.intersection(node.all_input_nodes)
        if not inherited or node.target in _IGNORE_RANK:
            continue
        if node.op == "output":
            results = list(inherited)
            continue
        is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
        if not is_pointwise and getattr(node.target, "overloadpacket", None) not in _KEEP_SHAPE:
            return None
        others = (x.meta["val"] for x in node.all_input_nodes if x not in heirs)
        other_rank = max((x.dim() for x in others if isinstance(x, torch.Tensor)), default=0)
        # Broadcasting aligns the last axes, and puts leading ones back.
        if other_rank < rank - max(axes):
            heirs.add(node)
        elif not (are_leading and other_rank >= rank):
            return None
    return results
