"""Look into the compiler's cache, and empty it."""

import json
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pliant._command import run_command


class CachedModule(NamedTuple):
    model: str
    """The file that it was first compiled from. For a model in memory, a temporary one."""
    target: str
    bytes: int
    last_use: datetime


class CacheInfo(NamedTuple):
    directory: Path
    enabled: bool
    """False if it is switched off, or if the directory cannot be used."""
    bytes: int
    limit: int
    modules: list[CachedModule]
    """The one used last comes first."""


def cache_info() -> CacheInfo:
    """Where compiled modules are kept, and which there are."""
    told = json.loads(run_command("cache", "--json"))
    modules = [
        CachedModule(**it | {"last_use": datetime.fromtimestamp(it["last_use"]).astimezone()})
        for it in told["modules"]
    ]
    return CacheInfo(**told | {"directory": Path(told["directory"]), "modules": modules})


def clear_cache() -> None:
    """Remove every cached module. Those that are loaded keep working."""
    run_command("cache", "--clear")
