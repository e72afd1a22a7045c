"""`pliant.compile` of an `ExportedProgram`."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils import _pytree as pytree

from pliant._errors import CompileError, RunError
from pliant._torch.assumptions import write_guards, write_shapes
from pliant._torch.graph import require_support, unsupported_ops, write_graph
from pliant._torch.ops import decompositions
from pliant._torch.text import Text, Value


@dataclass(frozen=True)
class Structure:
    """How the arguments and the result of `forward` are spread over a function's."""

    #: Of a dict of all the arguments by name.
    arguments: pytree.TreeSpec
    #: Their names, in the order in which they may be passed without.
    positions: Sequence[str]
    result: pytree.TreeSpec
    #: By their places among the leaves: what export took for constant, and the function lacks.
    fixed_inputs: Mapping[int, Any]
    fixed_outputs: Mapping[int, Any]

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        named = {**dict(zip(self.positions, args, strict=False)), **kwargs}
        if len(named) != len(args) + len(kwargs) or named.keys() != set(self.positions):
            given = f"{len(args)} by position" + "".join(f", {name!r}" for name in kwargs)
            raise RunError(f"the arguments are ({', '.join(self.positions)}), but got {given}")
        try:
            leaves = self.arguments.flatten_up_to(named)
        except ValueError as error:
            raise RunError(f"the arguments are not nested as they were exported: {error}") from None
        for position, fixed in self.fixed_inputs.items():
            if repr(leaves[position]) != repr(fixed):
                raise RunError(
                    f"an argument was exported as {fixed!r}, but is {leaves[position]!r}"
                )
        return [leaf for position, leaf in enumerate(leaves) if position not in self.fixed_inputs]

    def unflatten(self, results: list[Any]) -> Any:
        for position, fixed in self.fixed_outputs.items():
            results.insert(position, fixed)
        return self.result.unflatten(results)


def load(path: str) -> ExportedProgram:
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not an archive that torch.export.save has written")
            file.seek(0)
            return torch.export.load(file)
    except Exception as error:
        raise CompileError(f"{path}: cannot load the program: {error}") from error


def _lowered(program: ExportedProgram) -> ExportedProgram:
    """Without writes to tensors, and with only the ops that the compiler has, if it can be."""
    if unsupported_ops(program.graph_module):
        try:
            program = program.run_decompositions(dict(decompositions()))
        except Exception as error:
            names = ", ".join(sorted(set(unsupported_ops(program.graph_module))))
            raise CompileError(f"PyTorch cannot decompose {names}: {error}") from error
    require_support(program.graph_module)
    specs = program.graph_signature.output_specs
    if written := [repr(spec.target) for spec in specs if spec.kind != OutputKind.USER_OUTPUT]:
        raise CompileError(
            f"the program writes to {', '.join(written)}, but a compiled function has no state and "
            "only reads its inputs; call eval() on the model, or return the new values"
        )
    return program


def _by_source(arguments: dict[str, Any]) -> dict[str, Any]:
    """The leaves, under each of the spellings that a guard may have for them."""
    sources = {}
    for number, (path, leaf) in enumerate(pytree.tree_leaves_with_path(arguments)):
        named = pytree.keystr(path)
        starred = re.sub(r"^\['(\w+)_(\d+)'\]", r"['\1'][\2]", named)
        for spelling in named, starred, f"['kwargs']{named}", f"['flat_args'][{number}]":
            sources[f"L{spelling}"] = leaf
    return sources


def write_program(program: ExportedProgram) -> tuple[Text, Structure]:
    program = _lowered(program)
    text = Text()
    tensors = program.state_dict | program.constants
    placeholders = program.graph.find_nodes(op="placeholder")
    values, leaves, examples = [], [], []
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        if spec.kind != InputKind.USER_INPUT:
            text.place = repr(spec.target)
            values.append(text.value(tensors.get(spec.target, spec.arg)))
            continue
        if isinstance(spec.arg, ConstantArgument):
            leaves.append(spec.arg.value)
        else:
            leaves.append(text.add_input(node.name, node.meta["val"]))
            examples.append((leaves[-1], node.meta["val"]))
        values.append(leaves[-1])

    args, kwargs = program.call_spec.in_spec.unflatten(leaves)
    names = program.module_call_graph[0].signature.forward_arg_names or []
    names = [name for name in names if name not in kwargs]
    names += [f"arg_{number}" for number in range(len(names), len(args))]
    named = {**dict(zip(names, args, strict=False)), **kwargs}
    text.place = "the inputs do not fit the program"
    write_shapes(text, examples, program.range_constraints)
    write_guards(text, program._guards_code, _by_source(named))

    outputs = write_graph(text, program.graph_module, values)
    text.set_results([output for output in outputs if isinstance(output, Value)])

    def fixed(items: Sequence[Any]) -> dict[int, Any]:
        return {i: item for i, item in enumerate(items) if not isinstance(item, Value)}

    result = program.call_spec.out_spec
    return text, Structure(
        pytree.tree_structure(named), list(named), result, fixed(leaves), fixed(outputs)
    )
