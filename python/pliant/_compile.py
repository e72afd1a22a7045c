"""Bring each kind of model into a file that the compiler reads."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Literal, TypeAlias

from pliant._command import compile_saved
from pliant._errors import CompileError
from pliant._module import LoadOptions, Module

if TYPE_CHECKING:
    import jax
    import onnx
    import torch

    Model: TypeAlias = (
        str
        | os.PathLike[str]
        | onnx.ModelProto
        | torch.export.ExportedProgram
        | jax.export.Exported
    )


def compile(
    model: "Model",
    *,
    target: str = "host",
    weights: Literal["bf16", "int8", "int4"] | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    keep: Sequence[str] = (),
    reference: bool = False,
    threads: int | None = None,
    memory_limit: int | None = None,
    emulate: bool = False,
    results_on_device: bool = False,
) -> Module:
    """Compile a model once, for every input size.

    Args:
        model: The path of an `.onnx` file, of a `.pt2` file or of MLIR text; or MLIR text
            itself, an ONNX model, or a program from `torch.export` or `jax.export`.
        target: The machine to compile for. A module for another one can be saved but not called.
        weights: Stores the weights of products and embeddings so, which changes the results a
            little. The integers also let a product round its other factor to 8 bits, by blocks.
        dims: Pins each named input dimension to a size, or bounds it to `(lowest, highest)`.
        keep: The names of intermediate values, which `run` then returns after the model's outputs.
        reference: Compiles the plain, slow reading of the model, to check the default against.
        threads: As for `pliant.load`.
        memory_limit: As for `pliant.load`.
        emulate: Runs a GPU target's kernels on the CPU, a lane at a time. It is for testing.
        results_on_device: As for `pliant.load`.
    """
    options = LoadOptions(threads, memory_limit, target != "host", results_on_device)
    flags = [f"--target={target}", *(["--emulate"] if emulate else [])]
    flags += [] if weights is None else [f"--weights={weights}"]
    flags += ["--reference"] if reference else []
    flags += [f"--keep={name}" for name in ([keep] if isinstance(keep, str) else keep)]
    for name, size in (dims or {}).items():
        bounds = size if isinstance(size, tuple | list) else [size]
        flags.append(f"--dim={name}={'..'.join(map(str, bounds))}")

    if isinstance(model, str) and re.search(r"\bfunc\b.*\{", model, re.S):
        return compile_saved(partial(_save_text, model), "", flags, options)
    if _is_instance(model, "jax.export", "Exported"):
        written, trees = import_module("pliant._jax").write_exported(model)
        return compile_saved(partial(_save_text, written), "", flags, options, trees)
    if isinstance(model, str | os.PathLike):
        path = os.fspath(model)
        if not path.endswith(".pt2"):
            return compile_saved(lambda _: path, f"{path}: ", flags, options)
        text, structure = _torch_support().write_program(_torch_support().load(path))
        return compile_saved(text.save, "", flags, options, structure, [Path(path)])
    if _is_instance(model, "torch.export", "ExportedProgram"):
        text, structure = _torch_support().write_program(model)
        return compile_saved(text.save, "", flags, options, structure)
    return compile_saved(partial(_save, model), "", flags, options)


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


def _save_text(text: str, directory: Path) -> str:
    path = directory / "model.mlir"
    path.write_text(text, encoding="utf-8")
    return str(path)


def _save(model: "onnx.ModelProto", directory: Path) -> str:
    if not _is_instance(model, "onnx", "ModelProto"):
        raise CompileError(
            "a model is a path, MLIR text, an onnx.ModelProto, a torch.export.ExportedProgram or a "
            f"jax.export.Exported, not {type(model).__name__}"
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
