"""The oldest versions of the frameworks that work."""

import re
from importlib import import_module

from pliant._errors import CompileError

#: `./dev test-oldest` tests these, and the extras in pyproject.toml repeat them.
OLDEST = {"jax": "0.9.1", "torch": "2.12.0", "transformers": "5.24.0"}


class VersionError(CompileError, ImportError):
    """It comes from `pliant.compile` or from an `import`, whichever first needs the package."""


def _release(version: str) -> list[int]:
    """A nightly or a vendor's build, such as 2.12.0a0+git1f2e, counts as its release."""
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def require(package: str) -> None:
    """Call this before importing from `package` any name that an older version may lack."""
    found, oldest = str(import_module(package).__version__), OLDEST[package]
    if _release(found) < _release(oldest):
        raise VersionError(
            f"Pliant needs {package} {oldest} or later, but {found} is installed: "
            f"run `pip install '{package}>={oldest}'`"
        )
