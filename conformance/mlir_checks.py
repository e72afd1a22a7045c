"""The self-checking files of StableHLO and IREE, through `pliant check`."""

import subprocess
from functools import partial
from pathlib import Path

from conformance.suite import Case, Suite, unpack
from pliant._compile import EXECUTABLE


def _check(path: Path) -> None:
    command = [str(EXECUTABLE), "check", path.name]
    process = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise AssertionError(process.stderr or f"stopped with status {process.returncode}")


def _collect(archive: str) -> dict[str, Case]:
    root = unpack(archive)
    return {
        str(path.relative_to(root).with_suffix("")): partial(_check, path)
        for path in sorted(root.rglob("*.mlir"))
        if path.parent.name != "dynamic"
    }


SUITES = [
    Suite(name, partial(_collect, name))
    for name in ("stablehlo-testdata", "stablehlo-interpret", "iree-e2e")
]
