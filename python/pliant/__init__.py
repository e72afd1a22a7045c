"""Compile a model once, to native code that runs at any input size.

>>> module = pliant.compile("model.onnx")
>>> y = module(x)
"""

from importlib import import_module
from types import ModuleType

from pliant._cache import cache_info, clear_cache
from pliant._compile import compile, to_linalg
from pliant._device import DeviceArray
from pliant._errors import CompileError, CompileWarning, Error, LoadError, RunError, SaveError
from pliant._function import Function, KernelReport
from pliant._module import Module, load
from pliant._port import Port
from pliant._runtime import version as __version__
from pliant._session import Session, State

__all__ = [
    "CompileError",
    "CompileWarning",
    "DeviceArray",
    "Error",
    "Function",
    "KernelReport",
    "LoadError",
    "Module",
    "Port",
    "RunError",
    "SaveError",
    "Session",
    "State",
    "__version__",
    "cache_info",
    "clear_cache",
    "compile",
    "load",
    "to_linalg",
]


def __getattr__(name: str) -> ModuleType:
    # These need packages that nothing else does.
    if name in ("backend", "onnxruntime", "transformers"):
        return import_module(f"pliant.{name}")
    raise AttributeError(f"module 'pliant' has no attribute {name!r}")
