"""Models' files, which are downloaded or made once, and kept outside the clone."""

import fcntl
import os
import tempfile
import zlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pliant" / "conformance"


def turn_off_compile_cache() -> None:
    """From now on, each compile in this process and its children really runs the compiler."""
    os.environ["PLIANT_CACHE"] = "off"


def download(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name))


def cached(
    name: str, recipe: bytes, write: Callable[[Path], object], file: str = "model.onnx"
) -> Path:
    """The file that `write` saves, with any others beside it. It is kept until `recipe` changes."""
    directory = CACHE / f"{name}-{zlib.crc32(recipe):08x}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another process may be making the same file.
        if not directory.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                unfinished = Path(scratch, name)
                unfinished.mkdir()
                write(unfinished / file)
                unfinished.rename(directory)
    return directory / file


def exported(network: str, *arguments: object, package: str = "conformance") -> Path:
    """A function of the package's `networks` as a file, which is kept until that module changes."""

    def export(path: Path) -> None:
        getattr(import_module(f"{package}.networks"), network)(*arguments).export(path)

    source = Path(__file__).parents[1].joinpath(*package.split("."), "networks.py").read_bytes()
    return cached(network, source + repr(arguments).encode(), export)
