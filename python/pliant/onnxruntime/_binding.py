"""IOBinding: inputs and outputs that stay with a session from one run to the next."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pliant.onnxruntime._interface import NodeArg
from pliant.onnxruntime._values import OrtValue, array_at, require_cpu

_UNSET = OrtValue(None, "undefined")


class _Session(Protocol):
    def get_inputs(self) -> list[NodeArg]: ...
    def get_overridable_initializers(self) -> list[NodeArg]: ...


class IOBinding:
    """Inputs are read where they are, at each run. Results are copied into bound memory once the
    run is over, so that memory may also be an input's."""

    def __init__(self, session: _Session) -> None:
        self._session = session
        self._known = {
            it.name for it in session.get_inputs() + session.get_overridable_initializers()
        }
        self._inputs: dict[str, Any] = {}
        #: None where a run is to find the memory.
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        if name not in self._known:
            raise RuntimeError(f"Error when binding input: there is no input '{name}'")
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._value)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_cpu(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ValueError("an output with a `buffer_ptr` needs its `element_type` and `shape`")
        else:
            self._outputs[name] = OrtValue(array_at(buffer_ptr, element_type, shape))
        self._results.pop(name, None)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue if ortvalue.has_value() else None

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        return [own or self._results.get(name, _UNSET) for name, own in self._outputs.items()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [it.numpy().copy() if it.is_tensor() else it._value for it in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """The CPU's memory is always up to date."""

    def synchronize_outputs(self) -> None:
        """A run has finished when it returns."""

    def _store(self, results: Sequence[OrtValue]) -> None:
        """Nothing is written unless all results fit."""
        by_name = dict(zip(self._outputs, results, strict=True))
        copies = [
            (name, own.numpy(), by_name.pop(name).numpy())
            for name, own in self._outputs.items()
            if own
        ]
        for name, memory, result in copies:
            if (memory.dtype, memory.shape) != (result.dtype, result.shape):
                raise RuntimeError(
                    f"Error in execution: output '{name}' is {result.dtype}{list(result.shape)}, "
                    f"but is bound to {memory.dtype}{list(memory.shape)}"
                )
        for _, memory, result in copies:
            np.copyto(memory, result)
        self._results = by_name
