"""What concerns the whole process."""

import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder

from pliant import _runtime
from pliant.onnxruntime import _errors

#: The release of ONNX Runtime whose interface this is. Programs choose what to call by it.
VERSION = "1.32.0"
#: Severities go from 0, which is verbose, to 4, which is fatal.
WARNING = 2


@dataclass
class _Defaults:
    severity: int = WARNING
    #: For the sessions that have no threads of their own.
    threads: int = 0


defaults = _Defaults()


def install() -> None:
    """Make `import onnxruntime` give this package, also in code that is not yours."""
    ours = sys.modules["pliant.onnxruntime"]
    if sys.modules.get("onnxruntime") is ours:
        return
    if "onnxruntime" in sys.modules:
        raise ImportError(
            "onnxruntime is imported already, and whoever has it would keep it; "
            "call pliant.onnxruntime.install() before other imports"
        )
    sys.modules["onnxruntime"] = ours


def folders_of_tools() -> list[str]:
    """Once this package stands in for ONNX Runtime, it has to offer that one's tools too.

    They are Python, as `onnxruntime.quantization` is, and then run their models on Pliant.
    """
    stands_in = sys.modules.get("onnxruntime") is sys.modules["pliant.onnxruntime"]
    original = PathFinder.find_spec("onnxruntime") if stands_in else None
    return list(original.submodule_search_locations or []) if original else []


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"Pliant {_runtime.version}, with the interface of ONNX Runtime {VERSION}"


def set_default_logger_severity(severity: int, /) -> None:
    """Above 2, the compiler's warnings are not shown."""
    defaults.severity = severity


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    defaults.threads = intra_op_num_threads


def set_seed(seed: int, /) -> None:
    raise _errors.NotImplemented.saying(
        "set_seed: give each random operator a `seed` attribute instead"
    )


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Pliant has no verbose log."""


def enable_telemetry_events() -> None:
    """Pliant has no telemetry."""


def disable_telemetry_events() -> None:
    """Pliant has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Pliant needs no library but a GPU's driver."""
