"""What a suite is. To add one, write a module with a `SUITES` list and name it in `__main__`."""

import atexit
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
#: Other projects' test files. A checkout need not have them.
SHARED = ROOT.parent / "shared"
GPU_TARGETS = "sm_80", "sm_90", "gfx1100"

#: Passes by returning, with an optional remark for the report, and fails by raising.
Case = Callable[[], str | None]


class MissingFilesError(Exception):
    """Files that a suite needs are absent. The message names them."""


def shared_file(*parts: str) -> Path:
    if not (path := SHARED.joinpath(*parts)).exists():
        raise MissingFilesError(f"{path} is absent")
    return path


def unpack(name: str) -> Path:
    """Extract one of the shared archives, for as long as this process runs."""
    archive = shared_file("conformance", f"{name}.tar.xz")
    scratch = Path(tempfile.mkdtemp(prefix="pliant-"))
    atexit.register(shutil.rmtree, scratch)
    with tarfile.open(archive) as files:
        files.extractall(scratch)
    return scratch / name


@dataclass(frozen=True)
class Build:
    """What a suite's models are compiled for."""

    target: str = "host"
    #: Whether a GPU's kernels run in the emulator.
    emulate: bool = False

    @property
    def flags(self) -> list[str]:
        return [f"--target={self.target}", *(["--emulate"] if self.emulate else [])]


@dataclass(frozen=True)
class Suite:
    name: str
    #: Gives the cases by their names, which have no spaces. They run in forked processes.
    collect: Callable[..., Mapping[str, Case]]
    #: Whether `collect` takes a `Build`. The other suites are only for the host.
    takes_build: bool = False
    #: Runs only with `--models`, one case at a time.
    uses_models: bool = False
    #: Another suite, whose known failures are this one's too.
    inherits: str | None = None
    #: Runs only if it is named.
    is_slow: bool = False
    #: Unless it or its cases are named, one case in this many runs, and the known failures.
    sampling: int = 1
    #: With fewer cases than this, some of its files or of a package's tests have gone missing.
    least_cases: int = 1
