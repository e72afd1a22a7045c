"""The lists of known failures.

A list has a reason on a line that starts with `#`, and then the names of the cases that fail for
it, one to a line.
"""

from pathlib import Path

from conformance.suite import Suite

DIRECTORY = Path(__file__).parent / "known_failures"


def read(path: Path) -> dict[str, str]:
    """Return the reason for each name."""
    reasons = {}
    reason = None
    for line in filter(None, map(str.strip, path.read_text(encoding="utf-8").splitlines())):
        if line.startswith("#"):
            reason = line.removeprefix("#").strip()
        elif reason:
            reasons[line] = reason
        else:
            raise ValueError(f"{path}: {line} has no reason above it")
    return reasons


def known_failures(suite: Suite) -> dict[str, str]:
    paths = [DIRECTORY / f"{name}.txt" for name in (suite.inherits, suite.name) if name]
    return {name: why for path in paths if path.exists() for name, why in read(path).items()}
