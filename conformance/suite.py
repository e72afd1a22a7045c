"""What a suite is. To add one, write a module with a `SUITES` list and name it in `__main__`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
#: Other projects' test files. A checkout need not have them.
SHARED = ROOT.parent / "shared"

#: Passes by returning, with an optional remark for the report, and fails by raising.
Case = Callable[[], str | None]


class UnavailableError(Exception):
    """A whole suite cannot run here. The message says why."""


@dataclass(frozen=True)
class Suite:
    name: str
    #: Gives the cases by their names, which have no spaces. They run in forked processes.
    collect: Callable[[], Mapping[str, Case]]
    #: Runs only with `--models`, one case at a time.
    uses_models: bool = False
    #: Another suite, whose known failures are this one's too.
    inherits: str | None = None
