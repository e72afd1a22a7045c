"""Tensors of a model that a program takes under several names."""

from collections.abc import Hashable
from copy import copy, deepcopy
from dataclasses import replace

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind


def _place_of(tensor: torch.Tensor) -> Hashable:
    """Equal for two names of one tensor, also after the program was saved and loaded."""
    if type(tensor) is not torch.Tensor or tensor.layout != torch.strided or not tensor.data_ptr():
        return id(tensor)
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def without_aliases(program: ExportedProgram) -> ExportedProgram:
    """Make each constant that is also a buffer, or an earlier constant, into that.

    Export lifts a buffer again wherever the model reaches it by another way, as through a cache of
    `transformers`. PyTorch cannot make a program functional that writes to such a pair.
    """
    tensors, specs = program.state_dict | program.constants, program.graph_signature.input_specs
    firsts: dict[Hashable, str] = {}
    aliases = {}
    for spec in specs:
        if spec.kind in (InputKind.BUFFER, InputKind.CONSTANT_TENSOR):
            first = firsts.setdefault(_place_of(tensors[spec.target]), spec.arg.name)
            if first != spec.arg.name and spec.kind == InputKind.CONSTANT_TENSOR:
                aliases[spec.arg.name] = first
    if not aliases:
        return program

    module = copy(program.graph_module)
    module.graph = deepcopy(module.graph)
    nodes = {node.name: node for node in module.graph.find_nodes(op="placeholder")}
    for alias, first in aliases.items():
        nodes[alias].replace_all_uses_with(nodes[first])
        module.graph.erase_node(nodes[alias])
    module.recompile()
    dropped = {spec.target for spec in specs if spec.arg.name in aliases}
    merged: ExportedProgram = program._update(
        module,
        replace(
            program.graph_signature, input_specs=[s for s in specs if s.arg.name not in aliases]
        ),
        constants={name: it for name, it in program.constants.items() if name not in dropped},
    )
    return merged
