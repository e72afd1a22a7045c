"""ONNX's node tests as IREE keeps them: in the Torch dialect, with flags for `pliant run`."""

import atexit
import shutil
import subprocess
import tarfile
import tempfile
from functools import partial
from pathlib import Path

from conformance.suite import SHARED, Case, Suite, UnavailableError
from pliant._compile import EXECUTABLE


def _run(directory: Path) -> None:
    flags = (directory / "run_module_io_flags.txt").read_text().split()
    command = [EXECUTABLE, "run", "model.mlir", *flags]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise AssertionError(process.stderr)


def _collect() -> dict[str, Case]:
    archive = SHARED / "conformance" / "iree-onnx-ops.tar.xz"
    if not archive.exists():
        raise UnavailableError(f"{archive} is absent")
    scratch = Path(tempfile.mkdtemp(prefix="pliant-"))
    atexit.register(shutil.rmtree, scratch)
    with tarfile.open(archive) as files:
        files.extractall(scratch)
    return {m.parent.name: partial(_run, m.parent) for m in sorted(scratch.rglob("model.mlir"))}


SUITES = [Suite("iree-onnx-ops", _collect)]
