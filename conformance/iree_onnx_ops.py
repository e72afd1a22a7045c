"""ONNX's node tests as IREE keeps them: in the Torch dialect, with flags for `pliant run`."""

import subprocess
from functools import partial
from pathlib import Path

from conformance.suite import Case, Suite, unpack
from pliant._compile import EXECUTABLE


def _run(directory: Path) -> None:
    flags = (directory / "run_module_io_flags.txt").read_text().split()
    command = [str(EXECUTABLE), "run", "model.mlir", *flags]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise AssertionError(process.stderr)


def _collect() -> dict[str, Case]:
    scratch = unpack("iree-onnx-ops")
    return {m.parent.name: partial(_run, m.parent) for m in sorted(scratch.rglob("model.mlir"))}


SUITES = [Suite("iree-onnx-ops", _collect)]
