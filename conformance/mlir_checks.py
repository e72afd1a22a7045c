"""The self-checking files of StableHLO and IREE, through `pliant check`."""

import subprocess
from functools import partial
from pathlib import Path

from conformance.suite import Build, Case, Suite, unpack
from pliant._command import EXECUTABLE


def _check(path: Path, build: Build) -> None:
    command = [str(EXECUTABLE), "check", path.name, *build.flags]
    process = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise AssertionError(process.stderr or f"stopped with status {process.returncode}")


def _collect(archive: str, build: Build) -> dict[str, Case]:
    root = unpack(archive)
    return {
        str(path.relative_to(root).with_suffix("")): partial(_check, path, build)
        for path in sorted(root.rglob("*.mlir"))
        if path.parent.name != "dynamic"
    }


_FILES = {"stablehlo-testdata": 1834, "stablehlo-interpret": 67, "iree-e2e": 86}
SUITES = [
    Suite(name, partial(_collect, name), takes_build=True, least_cases=count)
    for name, count in _FILES.items()
]
