"""Run the compiler. It is a child process, so that its LLVM never meets another package's."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pliant._errors import CompileError, CompileWarning, Error
from pliant._function import Structure
from pliant._module import LoadOptions, Module

EXECUTABLE = Path(__file__).parent / "bin" / "pliant"


def executable() -> Path:
    """The compiler, which an installation of the runtime alone does not have."""
    if not EXECUTABLE.exists():
        raise CompileError(
            "compiling needs the package 'pliant', and only 'pliant-runtime' is installed: "
            "run `pip install pliant`, or compile elsewhere and use pliant.load"
        )
    return EXECUTABLE


def environment() -> dict[str, str]:
    """For the compiler, which has this Python print the bytecode that only a package can decode."""
    if "PLIANT_PYTHON" in os.environ or not sys.executable:
        return dict(os.environ)
    paths = os.pathsep.join(str(path) for path in sys.path if path)
    return {**os.environ, "PLIANT_PYTHON": sys.executable, "PYTHONPATH": paths}


def run_command(*arguments: str | Path) -> bytes:
    """What a command of `pliant` prints."""
    process = subprocess.run(
        [executable(), *arguments], env=environment(), capture_output=True, check=False
    )
    if process.returncode != 0:
        raise Error(process.stderr.decode(errors="replace").partition(": error: ")[2].rstrip())
    return process.stdout


def save_text(text: str, directory: Path) -> str:
    """A `save` for MLIR text."""
    path = directory / "model.mlir"
    path.write_text(text, encoding="utf-8")
    return str(path)


def compile_saved(
    save: Callable[[Path], str | Mapping[str, str]],
    label: str,
    flags: list[str],
    options: LoadOptions,
    structure: Structure | Mapping[str, Structure] | None = None,
    sources: Sequence[Path] = (),
    *,
    shared: bool = True,
    warn: Callable[[str], None] | None = None,
) -> Module:
    """`save` gets a scratch directory, and returns the path of the model, or one for each function.

    `sources` are the user's files that it makes the model from. `shared` is as for `pliant.load`.
    `warn` gets the compiler's warnings, which are otherwise Python's.
    """
    ours, theirs = socket.socketpair()
    with ours, theirs, _scratch_directory() as directory:
        output, reads = directory / "model.pliant", directory / "reads"
        flags = [*flags, f"-o={output}", f"--list-reads={reads}", "--hand-over"]
        _run_compiler(save(directory), label, flags, directory, theirs.fileno(), warn)
        read = [Path(os.fsdecode(path)) for path in reads.read_bytes().split(b"\0")[:-1]]
        load = partial(
            Module, options=options, structure=structure, compiled_from=[*sources, *read]
        )
        if output.exists():
            # Nobody can write to the output once it is removed, so it needs no copy.
            return load(output, shared=shared)
        # The module was in the cache, and the compiler has sent its open file.
        _, (cached,), _, _ = socket.recv_fds(ours, 1, 1)
        try:
            return load(Path(f"/proc/self/fd/{cached}"))
        finally:
            os.close(cached)


def emit_saved(
    save: Callable[[Path], str | Mapping[str, str]],
    label: str,
    flags: list[str],
    destination: Path | None,
    sources: Sequence[Path],
) -> str | None:
    """The same for `--emit`, among `flags`. Without a `destination`, returns the text."""
    if destination and destination.exists() and any(map(destination.samefile, sources)):
        raise CompileError(f"writing '{destination}' would overwrite the model")
    with _scratch_directory() as directory:
        output = destination.absolute() if destination else directory / "emitted"
        _run_compiler(save(directory), label, [*flags, f"-o={output}"], directory)
        return None if destination else output.read_text(encoding="utf-8")


@contextmanager
def _scratch_directory() -> Iterator[Path]:
    try:
        # A network file system keeps a mapped file, and so its directory, until it is unmapped.
        with tempfile.TemporaryDirectory(prefix="pliant-", ignore_cleanup_errors=True) as name:
            yield Path(name).absolute()
    except OSError as error:
        if error.filename is not None and Path(error.filename) == EXECUTABLE:
            raise
        raise CompileError(
            f"cannot keep temporary files in '{tempfile.tempdir or os.getenv('TMPDIR')}': "
            f"{error.strerror}; set TMPDIR to another directory"
        ) from error


def _run_compiler(
    model: str | Mapping[str, str],
    label: str,
    flags: list[str],
    scratch: Path,
    stdout: int = subprocess.DEVNULL,
    warn: Callable[[str], None] | None = None,
) -> None:
    """Turn what the compiler reports into warnings and errors that start with `label`."""
    if isinstance(model, str):
        path, files = model, ["--", model]
    else:
        path, files = "pliant", [f"--model={name}={path}" for name, path in model.items()]
    process = subprocess.run(
        [executable(), "compile", *flags, *files],
        # So nothing stays behind if the compiler is stopped.
        env={**environment(), "TMPDIR": str(scratch)},
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=subprocess.PIPE,
        check=False,
    )
    report = process.stderr.decode(errors="replace")
    file = re.escape(os.fsencode(path).decode(errors="replace"))
    _, *fields = re.split(f"^(?:{file}|pliant): (warning|error): ", report, flags=re.M)
    errors = []
    for severity, message in zip(fields[::2], fields[1::2], strict=True):
        if severity == "warning" and warn:
            warn(label + message.rstrip())
        elif severity == "warning":
            warnings.warn(label + message.rstrip(), CompileWarning, stacklevel=4)
        else:
            errors.append(message.removesuffix("Try 'pliant --help'.\n").rstrip())
    if process.returncode != 0:
        stopped = f"the compiler stopped with status {process.returncode}\n{report}"
        raise CompileError(label + ("\n".join(errors) or stopped.rstrip()))
