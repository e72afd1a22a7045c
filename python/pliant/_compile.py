"""Bring each kind of model into a file that the compiler reads."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from pliant._command import compile_saved, emit_saved, save_text
from pliant._device import index_of
from pliant._errors import CompileError
from pliant._function import Structure
from pliant._module import LoadOptions, Module

if TYPE_CHECKING:
    import jax
    import onnx
    import torch

    Model: TypeAlias = (
        str
        | bytes
        | os.PathLike[str]
        | onnx.ModelProto
        | torch.export.ExportedProgram
        | jax.export.Exported
    )


def compile(
    model: "Model | Mapping[str, Model]",
    *,
    target: str = "host",
    weights: Literal["bf16", "int8", "int4"] | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    state: Mapping[str, str | Sequence[str]] | None = None,
    keep: Sequence[str] = (),
    reference: bool = False,
    cache: bool = True,
    threads: int | None = None,
    memory_limit: int | None = None,
    emulate: bool = False,
    device: object = 0,
    results_on_device: bool = False,
) -> Module:
    """Compile a model once, for every input size.

    Args:
        model: The path of an `.onnx` file, of a `.pt2` file or of MLIR text or bytecode; or
            MLIR text itself, an ONNX model, a program from `torch.export` or `jax.export`, or the
            bytes of ONNX, of MLIR or of a serialized JAX program. A dict of these gives a module
            with a function for each.
        target: The machine to compile for. A module for another one can be saved but not called.
        weights: Stores the weights of products and embeddings so, which changes the results a
            little. The integers also let a product round its other factor to 8 bits, by blocks.
        dims: Pins each named input dimension to a size, or bounds it to `(lowest, highest)`.
        state: For each input that a session is to keep, the output that sets it, or several. One
            function's output is `"function:output"`.
        keep: The names of intermediate values, which `run` then returns after the model's outputs.
        reference: Compiles without optimizations, to check the default against.
        cache: Whether to look for the module in the cache on disk, and to keep it there.
        threads: As for `pliant.load`.
        memory_limit: As for `pliant.load`.
        emulate: Runs a GPU target's kernels on the CPU, a lane at a time. It is for testing.
        device: As for `pliant.load`.
        results_on_device: As for `pliant.load`.
    """
    options = LoadOptions(
        threads, memory_limit, target != "host", results_on_device, index_of(device)
    )
    flags = [f"--target={target}", *(["--emulate"] if emulate else [])]
    flags += [] if weights is None else [f"--weights={weights}"]
    flags += ["--reference"] if reference else []
    flags += [] if cache else ["--no-cache"]
    flags += _import_flags(dims, keep)
    for name, outputs in (state or {}).items():
        flags += [f"--state={_checked(name)}={output}" for output in _listed(outputs)]

    if not isinstance(model, Mapping):
        source = _source_of(model)
        return compile_saved(
            source.save, source.label, flags, options, source.structure, source.files
        )
    sources = _sources_of(model)
    structures = {name: it.structure for name, it in sources.items() if it.structure}
    files = [file for source in sources.values() for file in source.files]
    return compile_saved(partial(_save_all, sources), "", flags, options, structures, files)


def to_linalg(
    model: "Model | Mapping[str, Model]",
    path: str | os.PathLike[str] | None = None,
    *,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    keep: Sequence[str] = (),
) -> str | None:
    """Write a model as upstream MLIR on tensors, for a back end that takes linalg.

    Args:
        model: As for `pliant.compile`.
        path: The file to write, as bytecode if its name ends in `.mlirbc`. Without one, the text is
            returned, with all the weights in it.
        dims: As for `pliant.compile`.
        keep: As for `pliant.compile`.
    """
    flags = ["--emit=linalg", *_import_flags(dims, keep)]
    destination = None if path is None else Path(path)
    if isinstance(model, Mapping):
        sources = _sources_of(model)
        files = [file for source in sources.values() for file in source.files]
        return emit_saved(partial(_save_all, sources), "", flags, destination, files)
    source = _source_of(model)
    return emit_saved(source.save, source.label, flags, destination, source.files)


def _import_flags(
    dims: Mapping[str, int | tuple[int, int]] | None, keep: Sequence[str]
) -> list[str]:
    flags = [f"--keep={name}" for name in _listed(keep)]
    for name, size in (dims or {}).items():
        bounds = size if isinstance(size, tuple | list) else [size]
        flags.append(f"--dim={name}={'..'.join(map(str, bounds))}")
    return flags


class _Source(NamedTuple):
    #: Gets a scratch directory, and returns the path of what the compiler is to read.
    save: Callable[[Path], str]
    structure: Structure | None = None
    #: Starts each message.
    label: str = ""
    #: The user's files that the compiler does not read itself.
    files: Sequence[Path] = ()


def _source_of(model: "Model") -> _Source:
    if isinstance(model, bytes | bytearray | memoryview):
        return _Source(partial(_save_bytes, model))
    if isinstance(model, str) and re.search(r"\bfunc\b.*\{", model, re.S):
        return _Source(partial(save_text, model))
    if _is_instance(model, "jax.export", "Exported"):
        written, trees = import_module("pliant._jax").write_exported(model)
        return _Source(partial(save_text, written), trees)
    if isinstance(model, str | os.PathLike):
        path = os.fspath(model)
        if not path.endswith(".pt2"):
            return _Source(lambda _: path, label=f"{path}: ")
        text, structure = _torch_support().write_program(_torch_support().load(path))
        return _Source(text.save, structure, files=[Path(path)])
    if _is_instance(model, "torch.export", "ExportedProgram"):
        text, structure = _torch_support().write_program(model)
        return _Source(text.save, structure)
    return _Source(partial(_save, model))


def _sources_of(models: "Mapping[str, Model]") -> dict[str, _Source]:
    if not models:
        raise CompileError("a dict of models needs at least one")
    return {_checked(name): _source_of(model) for name, model in models.items()}


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _checked(name: str) -> str:
    """The compiler's flags end such a name at the first `=`."""
    if not isinstance(name, str) or not name or "=" in name:
        raise CompileError(f"the name of a function or of state is text without '=', not {name!r}")
    return name


def _save_all(sources: Mapping[str, _Source], directory: Path) -> dict[str, str]:
    paths = {}
    for number, (name, source) in enumerate(sources.items()):
        (own := directory / str(number)).mkdir()
        paths[name] = source.save(own)
    return paths


def save_as_text(path: Path, directory: Path) -> str:
    """Write a `.pt2` file's program as the compiler gets it, and return that file's path."""
    text, _ = _torch_support().write_program(_torch_support().load(os.fspath(path)))
    return str(text.save(directory))


def _is_instance(model: object, package: str, name: str) -> bool:
    # Whoever has such a model has imported its package.
    return package in sys.modules and isinstance(model, getattr(sys.modules[package], name))


def _torch_support() -> ModuleType:
    if not find_spec("torch"):
        raise CompileError("compiling a .pt2 file needs PyTorch, which is not installed")
    return import_module("pliant._torch.exported")


def _save_bytes(data: bytes | bytearray | memoryview, directory: Path) -> str:
    # The compiler tells the format from the bytes.
    path = directory / "model"
    path.write_bytes(data)
    return str(path)


def _save(model: "onnx.ModelProto", directory: Path) -> str:
    if not _is_instance(model, "onnx", "ModelProto"):
        raise CompileError(
            "a model is a path, bytes, MLIR text, an onnx.ModelProto, a "
            f"torch.export.ExportedProgram or a jax.export.Exported, not {type(model).__name__}"
        )
    from google.protobuf.message import EncodeError

    path = directory / "model.onnx"
    try:
        path.write_bytes(model.SerializeToString())
    except (EncodeError, ValueError) as error:
        raise CompileError(
            f"cannot serialize the model ({error}); if it is over 2 GiB, save it with external "
            "data and pass its path"
        ) from error
    return str(path)
