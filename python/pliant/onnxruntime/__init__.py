"""ONNX Runtime's Python interface, on Pliant.

>>> import pliant.onnxruntime as ort
>>> (y,) = ort.InferenceSession("model.onnx").run(None, {"x": x})
"""

from pliant.onnxruntime import _process, capi
from pliant.onnxruntime._binding import IOBinding
from pliant.onnxruntime._interface import ModelMetadata, NodeArg
from pliant.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from pliant.onnxruntime._process import (
    VERSION as __version__,
)
from pliant.onnxruntime._process import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    install,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from pliant.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from pliant.onnxruntime._session import InferenceSession
from pliant.onnxruntime._values import OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

_OWN_FOLDERS: list[str] = globals().pop("__path__")


def __getattr__(name: str) -> list[str]:
    if name == "__path__":
        return _OWN_FOLDERS + _process.folders_of_tools()
    raise AttributeError(f"pliant.onnxruntime has no {name!r}")
