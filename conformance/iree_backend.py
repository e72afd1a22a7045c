"""IREE, as a back end for MLIR files."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

TOOLS = Path(sys.executable).parent


class IreeError(Exception):
    """IREE cannot compile a file."""


def iree_flags(data_tiling: bool = False) -> list[str]:
    """For `iree-compile`, at its best on this machine."""
    return [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
        "--iree-opt-level=O3",
        # It fuses MiniLM's embeddings and first norm into a kernel that its default would refuse.
        "--iree-llvmcpu-stack-allocation-limit=262144",
        f"--iree-opt-data-tiling={str(data_tiling).lower()}",
    ]


def compile_with_iree(source: Path, flags: list[str]) -> Callable[..., Callable[[], list[Any]]]:
    """Return what takes the inputs of the file's first function, and gives a call on them."""
    from iree import runtime

    command = [str(TOOLS / "iree-compile"), *flags, str(source)]
    process = subprocess.run(command, capture_output=True, check=False)
    if process.returncode != 0:
        reason = process.stderr.decode(errors="replace").partition("error: ")[2]
        raise IreeError(reason.partition("\n")[0][:200] or "it crashes")
    config = runtime.Config("local-task")
    module = runtime.VmModule.copy_buffer(config.vm_instance, process.stdout)
    name = next(name for name in module.function_names if "$" not in name and name != "__init")
    function = runtime.load_vm_module(module, config)[name]

    def bind(*inputs: Any) -> Callable[[], list[Any]]:
        arguments = [runtime.asdevicearray(config.device, x) for x in inputs]

        def call() -> list[Any]:
            results = function(*arguments)
            return [] if results is None else list(results) if type(results) is tuple else [results]

        return call

    return bind
