"""Options of a session and of a run. Those that only tune ONNX Runtime are kept, and do nothing."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

from pliant import _runtime
from pliant.onnxruntime import _errors


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


#: The entries that change results or write files, if they are "1", and what Pliant does instead.
_REFUSED_ENTRIES = {
    "ep.context_enable": "Pliant keeps compiled models in its own cache",
    "mlas.enable_gemm_fastmath_arm64_bfloat16": "Pliant multiplies f32 as f32",
    "optimization.enable_gelu_approximation": "Pliant computes the model's own Gelu",
    "session.set_denormal_as_zero": "Pliant always keeps subnormal numbers",
}


def _refuse(what: str, advice: str) -> NoReturn:
    raise _errors.NotImplemented.saying(f"{what} is not supported: {advice}")


def _entry(entries: Mapping[str, str], key: str, owner: object) -> str:
    if key not in entries:
        raise RuntimeError(f"{type(owner).__name__} does not have configuration with key: {key}")
    return entries[key]


@dataclass(eq=False, slots=True, kw_only=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    use_per_session_threads: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    log_severity_level: int = -1
    optimized_model_filepath: str = ""

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_name: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _data_files: dict[str, memoryview] = field(default_factory=dict, init=False, repr=False)
    _providers: list[tuple[str, Mapping[str, str]]] = field(
        default_factory=list, init=False, repr=False
    )

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError("the key and the value of an entry are strings")
        if key in _REFUSED_ENTRIES and value == "1":
            _refuse(f"the entry '{key}'", _REFUSED_ENTRIES[key])
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key, self)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._sizes_by_name[name] = operator.index(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._sizes_by_denotation[denotation.lower()] = operator.index(size)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int], /
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._data_files[name] = memoryview(buffer).cast("B")[:length]

    def add_provider(self, name: str, options: Mapping[str, str], /) -> None:
        self._providers.append((name, options))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def add_initializer(self, name: str, value: object, /) -> None:
        _refuse("add_initializer", "put the tensor in the model, or make it an input")

    def add_external_initializers(self, names: Sequence[str], values: Sequence[object], /) -> None:
        _refuse("add_external_initializers", "use add_external_initializers_from_files_in_memory")

    def register_custom_ops_library(self, path: str, /) -> None:
        _refuse("register_custom_ops_library", "Pliant runs only the operators that it compiles")

    def _require_supported(self) -> None:
        if self.optimized_model_filepath:
            _refuse("optimized_model_filepath", "Pliant keeps compiled models in its own cache")


@dataclass(eq=False, slots=True, kw_only=True)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _stop: _runtime.Stop = field(default_factory=_runtime.Stop, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """While it is set, every run with these options ends with `Fail`, also one under way."""
        return self._stop.is_set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop.is_set = bool(value)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key, self)

    def add_active_adapter(self, adapter: object, /) -> None:
        _refuse("add_active_adapter", "pass the adapter's tensors as inputs")
