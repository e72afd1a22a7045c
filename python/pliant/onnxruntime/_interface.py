"""A module's inputs, outputs and metadata, as ONNX Runtime shows a model's."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pliant._module import Module
from pliant._port import Port
from pliant.onnxruntime import _errors, _types
from pliant.onnxruntime._options import SessionOptions

_Size: TypeAlias = int | str | None


class NodeArg:
    def __init__(self, name: str, type: str, shape: Sequence[_Size]) -> None:
        self.name, self.type, self._shape = name, type, tuple(shape)

    @property
    def shape(self) -> list[_Size]:
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


class ModelMetadata(NamedTuple):
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    #: ONNX Runtime's value for a model that has none.
    version: int = 2**63 - 1
    custom_metadata_map: dict[str, str] = {}  # noqa: RUF012


class Interface:
    """A module that was not compiled from ONNX has only its signature to show."""

    def __init__(self, module: Module, options: SessionOptions) -> None:
        function = module._main()
        said = json.loads(module._native.description())[function._index].get("onnx", {})
        inputs, outputs = said.pop("inputs", {}), said.pop("outputs", {})
        self.metadata = ModelMetadata(custom_metadata_map=said.pop("metadata", {}), **said)

        self.labels: dict[str, list[Any]] = {
            name: declared["labels"] for name, declared in outputs.items() if "labels" in declared
        }
        """For each output that is a list of maps, their keys. The module gives a matrix."""
        if None in self.labels.values():
            raise _errors.NotImplemented.saying("a list of maps must come straight from a ZipMap")

        #: What each named size of the inputs is shown as.
        self._named: dict[str, _Size] = {}
        self.pinned: list[tuple[str, int, int]] = []
        """The sizes that the options override, each with its input and its axis."""
        self.inputs = [self._input(it, inputs.get(it.name, {}), options) for it in function.inputs]
        self.defaults = [
            self._argument(replace(it, is_optional=False), inputs.get(it.name, {}))
            for it in function.defaults
        ]
        self.outputs = [self._output(it, outputs.get(it.name, {})) for it in function.outputs]

    def _input(self, port: Port, declared: Mapping[str, Any], options: SessionOptions) -> NodeArg:
        shape = [] if port.is_sequence else list(declared.get("shape", port.shape))
        for axis, (size, denotation) in enumerate(
            zip_longest(shape, declared.get("denotations", []), fillvalue="")
        ):
            pinned = options._sizes_by_denotation.get(
                denotation.lower(), options._sizes_by_name.get(size)
            )
            if isinstance(port.shape[axis], int):
                shape[axis] = port.shape[axis]
            elif pinned is not None:
                shape[axis] = pinned
                self.pinned.append((port.name, axis, pinned))
            if isinstance(size, str):
                self._named.setdefault(size, shape[axis])
        return NodeArg(port.name, _types.type_of(port), shape)

    def _argument(self, port: Port, declared: Mapping[str, Any]) -> NodeArg:
        """Each size is a number if that is known, else as declared, else an input's size."""
        stated = declared.get("shape", [])
        if len(stated) != len(port.shape):
            stated = [None] * len(port.shape)
        shape = []
        for ours, theirs in zip(port.shape, stated, strict=True):
            found = self._named.get(ours) if isinstance(ours, str) else ours
            is_better = isinstance(found, int) or theirs is None
            shape.append(found if is_better else self._named.get(theirs, theirs))
        return NodeArg(port.name, _types.type_of(port), [] if port.is_sequence else shape)

    def _output(self, port: Port, declared: Mapping[str, Any]) -> NodeArg:
        if port.name not in self.labels:
            return self._argument(port, declared)
        keys = "string" if any(isinstance(it, str) for it in self.labels[port.name]) else "int64"
        return NodeArg(port.name, f"seq(map({keys},{_types.tensor_type(port.dtype)}))", [])


def require_fitting(argument: NodeArg, value: object) -> None:
    """Raises what ONNX Runtime does for an array that is not what the model declares."""
    if not isinstance(value, np.ndarray):
        return
    name, shape = argument.name, argument.shape
    if (found := _types.tensor_type(value.dtype)) not in argument.type:
        raise _errors.InvalidArgument.saying(
            f"Unexpected input data type. Actual: ({found}) , expected: ({argument.type}), "
            f"for input: {name}"
        )
    if value.ndim != len(shape):
        raise _errors.InvalidArgument.saying(
            f"Invalid rank for input: {name} Got: {value.ndim} Expected: {len(shape)}"
        )
    wrong = [
        f"\n index: {axis} Got: {got} Expected: {wanted}"
        for axis, (got, wanted) in enumerate(zip(value.shape, shape, strict=True))
        if isinstance(wanted, int) and got != wanted
    ]
    if wrong:
        raise _errors.InvalidArgument.saying(
            f"Got invalid dimensions for input: {name} for the following indices{''.join(wrong)}"
        )
