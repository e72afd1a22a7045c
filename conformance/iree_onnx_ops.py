"""ONNX's node tests as IREE keeps them: in the Torch dialect, with flags for `pliant run`."""

import subprocess
from functools import partial
from pathlib import Path

from conformance.suite import Build, Case, Suite, unpack
from pliant._command import EXECUTABLE


def _run(directory: Path, build: Build) -> None:
    flags = (directory / "run_module_io_flags.txt").read_text().split()
    assert any(flag.startswith("--expected_output") for flag in flags), "it expects no result"
    command = [str(EXECUTABLE), "run", "model.mlir", *flags, *build.flags]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise AssertionError(process.stderr or f"stopped with status {process.returncode}")


def _collect(build: Build) -> dict[str, Case]:
    scratch = unpack("iree-onnx-ops")
    directories = [model.parent for model in sorted(scratch.rglob("model.mlir"))]
    return {directory.name: partial(_run, directory, build) for directory in directories}


SUITES = [Suite("iree-onnx-ops", _collect, takes_build=True, least_cases=921)]
