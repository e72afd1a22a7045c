"""Compiled graphs on disk, found by their text and their weights."""

import hashlib
import os
import warnings
from contextlib import suppress
from pathlib import Path

from pliant._command import EXECUTABLE, compile_saved
from pliant._errors import CompileWarning, LoadError
from pliant._module import LoadOptions, Module
from pliant._torch.text import Text

#: Beyond this, the modules that were used longest ago are removed.
_MOST_BYTES = 8 << 30


def _directory() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("PLIANT_CACHE_DIR") or caches / "pliant") / "torch"


def _trim(directory: Path) -> None:
    total = 0
    # Another process may be trimming too.
    with suppress(FileNotFoundError):
        for path in sorted(directory.glob("*.pliant"), key=os.path.getmtime, reverse=True):
            if total > _MOST_BYTES:
                path.unlink()
            else:
                total += path.stat().st_size


def compile_cached(text: Text, options: LoadOptions) -> Module:
    compiler = EXECUTABLE.stat()
    key = f"{compiler.st_size} {compiler.st_mtime_ns} {text.digest()}"
    path = _directory() / f"{hashlib.sha256(key.encode()).hexdigest()}.pliant"
    # It may be missing, damaged or from another machine.
    with suppress(LoadError):
        module = Module(path, options)
        with suppress(OSError):
            os.utime(path)
        return module

    module = compile_saved(text.save, "", [], options)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        module.save(path)
        _trim(path.parent)
    except OSError as error:
        warnings.warn(f"cannot cache the compiled graph: {error}", CompileWarning, stacklevel=2)
    return module
