"""The lists of known failures.

A list has groups of cases that fail for one reason. A group starts with the reason, on lines that
start with `#`. Then a line that starts with `~` has a regular expression, which each failure's
message must contain, so that the list excuses no other fault. The names follow, one to a line.
"""

import re
from pathlib import Path
from typing import NamedTuple

from conformance.suite import Suite

DIRECTORY = Path(__file__).parent / "known_failures"


class KnownFailure(NamedTuple):
    reason: str
    symptom: re.Pattern[str]


def read(path: Path) -> dict[str, KnownFailure]:
    failures: dict[str, KnownFailure] = {}
    reason: list[str] = []
    group = None
    for line in filter(None, map(str.strip, path.read_text(encoding="utf-8").splitlines())):
        if line.startswith("#"):
            reason.append(line[1:].strip())
            group = None
        elif line.startswith("~"):
            symptom = line[1:].strip()
            group = (
                KnownFailure(" ".join(reason), re.compile(symptom)) if reason and symptom else None
            )
            reason = []
        elif not group:
            raise ValueError(f"{path}: {line} needs a reason (#) and a symptom (~) above it")
        elif line in failures:
            raise ValueError(f"{path}: {line} is listed twice")
        else:
            failures[line] = group
    return failures


def known_failures(suite: Suite) -> dict[str, KnownFailure]:
    paths = [DIRECTORY / f"{name}.txt" for name in (suite.inherits, suite.name) if name]
    return {name: why for path in paths if path.exists() for name, why in read(path).items()}


def failing_in(*suites: str) -> set[str]:
    return {name for suite in suites for name in read(DIRECTORY / f"{suite}.txt")}
