"""`pliant.compile` of an `ExportedProgram`."""

import copy
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.exported_program import _get_shape_env
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

from pliant._errors import CompileError, RunError
from pliant._torch.aliases import without_aliases
from pliant._torch.assumptions import write_guards, write_shapes
from pliant._torch.graph import GraphWriter, require_support, unsupported_ops
from pliant._torch.layout import Layout, assumed_layouts, memory_readers
from pliant._torch.ops import decompositions
from pliant._torch.rewrites import WITH_EAGER_STRIDES, ResizesAsViews
from pliant._torch.text import Text, Value, tensor_of

# A token only keeps checks in order, and has no value.
_NOT_WRITES = OutputKind.USER_OUTPUT, OutputKind.TOKEN
_STATE = OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION


def _spans(tree: pytree.TreeSpec) -> Iterator[tuple[pytree.TreeSpec, range]]:
    """Each child, and the places of its leaves."""
    start = 0
    for child in tree.children():
        yield child, range(start, start := start + child.num_leaves)


def _is_state(places: range, fixed: Collection[int], state: Collection[int]) -> bool:
    """Whether a function has some of these leaves, and all that it has are state."""
    first = places.start - sum(place < places.start for place in fixed)
    count = sum(place not in fixed for place in places)
    return count > 0 and all(position in state for position in range(first, first + count))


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
    #: By the same places: the inputs whose strides matter, and the axes that `squeeze` would drop
    #: from a result if their size is 1.
    layouts: Sequence[tuple[int, Layout]] = ()
    trims: Sequence[tuple[int, Sequence[int]]] = ()
    #: The places of the results that a class of the program's can hold only as tensors.
    tensors: Sequence[int] = ()

    def flatten(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], state: Collection[int] = ()
    ) -> list[Any]:
        children = dict(zip(self.positions, _spans(self.arguments), strict=True))
        needed = [
            name
            for name, (_, places) in children.items()
            if not (state and _is_state(places, self.fixed_inputs, state))
        ]
        order = needed if len(args) <= len(needed) else self.positions
        named = {**dict(zip(order, args, strict=False)), **kwargs}
        if len(named) != len(args) + len(kwargs) or not {*needed} <= {*named} <= {*children}:
            given = f"{len(args)} by position" + "".join(f", {name!r}" for name in kwargs)
            raise RunError(f"the arguments are ({', '.join(self.positions)}), but got {given}")
        leaves = []
        try:
            for name, (child, places) in children.items():
                if named.get(name) is None and name not in needed:
                    leaves += [self.fixed_inputs.get(place) for place in places]
                else:
                    leaves += child.flatten_up_to(named[name])
        except ValueError as error:
            raise RunError(f"the arguments are not nested as they were exported: {error}") from None
        for position, fixed in self.fixed_inputs.items():
            if repr(leaves[position]) != repr(fixed):
                raise RunError(
                    f"an argument was exported as {fixed!r}, but is {leaves[position]!r}"
                )
        for position, layout in self.layouts:
            if isinstance(x := leaves[position], torch.Tensor) and not layout.fits(x):
                raise RunError(
                    "the program addresses memory, so an argument must be laid out like its "
                    f"example, but has the strides {x.stride()} and the offset {x.storage_offset()}"
                )
        return [leaf for position, leaf in enumerate(leaves) if position not in self.fixed_inputs]

    def unflatten(self, results: list[Any], state: Collection[int] = ()) -> Any:
        # The next values of buffers come last, and are none of the program's results.
        del results[self.result.num_leaves - len(self.fixed_outputs) :]
        for position, fixed in self.fixed_outputs.items():
            results.insert(position, fixed)
        for position, axes in self.trims:
            result = results[position]
            if result is None:
                continue
            if ones := tuple(axis for axis in axes if result.shape[axis] == 1):
                results[position] = np.squeeze(result, ones)
        for position in self.tensors:
            if isinstance(results[position], np.ndarray):
                results[position] = tensor_of(results[position])
        spans = list(_spans(self.result)) if state else []
        kept = [_is_state(places, self.fixed_outputs, state) for _, places in spans]
        if not any(kept):
            return self.result.unflatten(results)
        parts = [
            None if is_kept else child.unflatten(results[places.start : places.stop])
            for (child, places), is_kept in zip(spans, kept, strict=True)
        ]
        if self.result.type not in (tuple, list):
            unflatten = pytree.SUPPORTED_NODES[self.result.type].unflatten_fn
            return unflatten(parts, self.result.context)
        rest = [part for part, is_kept in zip(parts, kept, strict=True) if not is_kept]
        return rest[0] if len(rest) == 1 else self.result.type(rest)


def load(path: str) -> ExportedProgram:
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not an archive that torch.export.save has written")
            file.seek(0)
            return torch.export.load(file)
    except Exception as error:
        raise CompileError(f"{path}: cannot load the program: {error}") from error


def _refuse_writes(names: Sequence[str]) -> None:
    if names:
        raise CompileError(
            f"the program writes to {', '.join(map(repr, names))}, but a compiled function only "
            "reads its inputs; make them buffers, or return the new values and tie those as state"
        )


def _mend_ranges(program: ExportedProgram) -> None:
    """PyTorch cannot trace a loaded program again with the ranges that its loader records.

    Those include derived sizes such as `2 * n`, and leave out the strides of examples with gaps.
    """
    if environment := _get_shape_env(program.graph_module):
        ranges = environment.var_to_range
        for derived in [key for key in ranges if not key.is_Symbol]:
            del ranges[derived]
        for symbol in environment.backed_var_to_val:
            if symbol.is_Symbol and symbol.is_integer:
                ranges.setdefault(symbol, ValueRanges(0, int_oo))


def _lowered(program: ExportedProgram) -> ExportedProgram:
    """Without writes to tensors, and with only the ops that the compiler has, if it can be."""
    readers = memory_readers(program.graph_module)
    changed = (node.args[0] for node in readers if node.target._schema.is_mutable)
    _refuse_writes([node.name for node in changed if node.op == "placeholder"])
    weights = chain(program.state_dict.values(), program.constants.values())
    # Tracing again also tells which tensors share memory, which a saved program has forgotten, and
    # turns the ops on a subclass into those on the tensors that it holds.
    missing = unsupported_ops(program.graph_module)
    if missing or readers or any(map(is_traceable_wrapper_subclass, weights)):
        _mend_ranges(program)
        # PyTorch cannot run a guard on one of `**kwargs`. They are all written from the original.
        program = copy.copy(program)
        program._guards_code = []
        try:
            with ResizesAsViews():
                table = decompositions() | (WITH_EAGER_STRIDES if readers else {})
                program = without_aliases(program).run_decompositions(table)
        except Exception as error:
            names = ", ".join(sorted(set(missing))) or "the program"
            raise CompileError(f"PyTorch cannot decompose {names}: {error}") from error
    require_support(program.graph_module)
    specs = program.graph_signature.output_specs
    _refuse_writes([spec.target for spec in specs if spec.kind not in _NOT_WRITES + _STATE])
    return program


def _by_source(examples: dict[str, Any], leaves: Sequence[Any]) -> dict[str, Any]:
    """The `leaves`, under each of the spellings that a guard may have for them."""
    sources = {}
    paths = (path for path, _ in pytree.tree_leaves_with_path(examples))
    for number, (path, leaf) in enumerate(zip(paths, leaves, strict=True)):
        named = pytree.keystr(path)
        starred = re.sub(r"^\['(\w+)_(\d+)'\]", r"['\1'][\2]", named)
        for spelling in named, starred, f"['kwargs']{named}", f"['flat_args'][{number}]":
            sources[f"L{spelling}"] = leaf
    return sources


def _needing_tensors(tree: pytree.TreeSpec, start: int = 0) -> Iterator[int]:
    """The leaves of each class that would not find them again if they were arrays."""
    try:
        if tree.type not in (None, tuple, list, dict) and all(c.is_leaf() for c in tree.children()):
            tree.flatten_up_to(tree.unflatten([np.zeros(1) for _ in range(tree.num_leaves)]))
    except Exception:
        yield from range(start, start + tree.num_leaves)
    for child, places in _spans(tree):
        yield from _needing_tensors(child, start + places.start)


def _layouts_by_leaf(program: ExportedProgram) -> list[tuple[int, Layout]]:
    layouts, specs = assumed_layouts(program.graph), program.graph_signature.input_specs
    names = (spec.arg.name for spec in specs if spec.kind == InputKind.USER_INPUT)
    return [(place, layouts[name]) for place, name in enumerate(names) if name in layouts]


def write_program(original: ExportedProgram) -> tuple[Text, Structure]:
    program = _lowered(original)
    text = Text()
    tensors = program.state_dict | program.constants
    placeholders = program.graph.find_nodes(op="placeholder")
    values: list[Value | None] = []
    leaves, examples = [], []
    output_specs = program.graph_signature.output_specs
    # State is named after its buffer, unless an argument has that name.
    buffers = {
        spec.target: spec.target + "'" * any(node.name == spec.target for node in placeholders)
        for spec in output_specs
        if spec.kind in _STATE
    }
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        if spec.kind == InputKind.TOKEN:
            values.append(None)
            continue
        if spec.kind != InputKind.USER_INPUT:
            text.place = repr(spec.target)
            if spec.target in buffers:
                values.append(text.add_buffer(buffers[spec.target], tensors[spec.target]))
            else:
                values.append(text.value(tensors.get(spec.target, spec.arg)))
            continue
        if isinstance(spec.arg, ConstantArgument):
            leaves.append(spec.arg.value)
        else:
            leaves.append(text.add_input(node.name, node.meta["val"]))
            examples.append((leaves[-1], node.meta["val"]))
        values.append(leaves[-1])

    # A class may find its leaves by their types, so it must get the examples and not our values.
    example_of = dict(examples)
    args, kwargs = program.call_spec.in_spec.unflatten(
        [example_of[leaf] if isinstance(leaf, Value) else leaf for leaf in leaves]
    )
    names = program.module_call_graph[0].signature.forward_arg_names or []
    names = [name for name in names if name not in kwargs]
    names += [f"arg_{number}" for number in range(len(names), len(args))]
    named = {**dict(zip(names, args, strict=False)), **kwargs}
    text.place = "the inputs do not fit the program"
    write_shapes(text, examples, program.range_constraints | original.range_constraints)
    # Decomposing a saved program drops its guards, and decomposing any may add some.
    guards = dict.fromkeys([*original._guards_code, *program._guards_code])
    write_guards(text, guards, _by_source(named, leaves))

    writer = GraphWriter(text, program.graph_module, trims_results=True)
    written = writer.write(values)
    # Tokens and the next values of buffers come first.
    first = sum(spec.kind != OutputKind.USER_OUTPUT for spec in output_specs)
    outputs = written[first:]
    text.set_results(
        [output for output in outputs if isinstance(output, Value)],
        [
            (buffers[spec.target], value)
            for spec, value in zip(output_specs, written, strict=True)
            if spec.kind in _STATE
        ],
    )

    def fixed(items: Sequence[Any]) -> dict[int, Any]:
        return {i: item for i, item in enumerate(items) if not isinstance(item, Value)}

    results = enumerate(program.graph.output_node().args[0][first:])
    return text, Structure(
        arguments=pytree.tree_structure(named),
        positions=list(named),
        result=program.call_spec.out_spec,
        fixed_inputs=fixed(leaves),
        fixed_outputs=fixed(outputs),
        layouts=_layouts_by_leaf(original),
        trims=[(place, writer.trims[node]) for place, node in results if node in writer.trims],
        tensors=list(_needing_tensors(program.call_spec.out_spec)),
    )
