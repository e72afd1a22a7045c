"""From a session's model to a module."""

import os
import re
import warnings
from functools import partial
from pathlib import Path

from pliant._command import compile_saved, save_text
from pliant._errors import CompileError, CompileWarning, LoadError
from pliant._module import LoadOptions, Module
from pliant.onnxruntime import _errors, _process
from pliant.onnxruntime._options import SessionOptions
from pliant.onnxruntime._providers import CPU, Choice

_MODULE_MAGIC = b"\x89PLIANT\n"
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"

#: The class that ONNX Runtime raises for the same fault, by the compiler's words. Otherwise, Fail.
_KINDS_OF_FAULT = {
    "the file is empty|is not an input, an initializer": _errors.InvalidArgument,
    "this is (not an ONNX model|an? |compressed)|Is a directory": _errors.InvalidProtobuf,
    "unsupported types|not supported|own format": _errors.NotImplemented,
    r"unsupported ops: \w+ |attribute '": _errors.InvalidGraph,
}
#: A module of any size tells whether a GPU is there, and this one is quick to compile.
_NOTHING = "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"


def load(source: str | bytes, options: SessionOptions, choice: Choice) -> Module:
    """`source` is an ONNX model or a saved module, by its path or its bytes."""
    own = (
        options.intra_op_num_threads
        if options.use_per_session_threads
        else _process.defaults.threads
    )
    how = LoadOptions(own if own > 0 else None, None, device=choice.device)
    label = f"{source}: " if isinstance(source, str) else ""
    if isinstance(source, str) and not os.path.exists(source):
        raise _errors.NoSuchFile.saying(f"Load model from {source} failed. File doesn't exist")
    try:
        if _is_module(source):
            return _saved(source, how, choice)
        if choice.provider != CPU:
            _require_gpu(how, choice)
        save, flags = partial(_save, source, options), [f"--target={choice.target}"]
        return compile_saved(save, label, flags, how, warn=partial(_warn, options))
    except LoadError as error:
        raise _errors.Fail.saying(f"{label}{error}") from error
    except CompileError as error:
        reason = str(error).removeprefix(label)
        kinds = (kind for words, kind in _KINDS_OF_FAULT.items() if re.search(words, reason))
        raise next(kinds, _errors.Fail).saying(str(error)) from error


def _is_module(source: str | bytes) -> bool:
    if isinstance(source, bytes):
        return source.startswith(_MODULE_MAGIC)
    # Reading from a pipe would take the bytes away.
    if not (os.path.isfile(source) and os.access(source, os.R_OK)):
        return False
    with open(source, "rb") as file:
        return file.read(len(_MODULE_MAGIC)) == _MODULE_MAGIC


def _saved(source: str | bytes, how: LoadOptions, choice: Choice) -> Module:
    module = Module(Path(source) if isinstance(source, str) else source, how)
    if (module.device is None) != (choice.provider == CPU):
        raise _errors.EPFail.saying(
            f"the module is for {module.target}, and not for {choice.provider}"
        )
    return module


def _require_gpu(how: LoadOptions, choice: Choice) -> None:
    try:
        compile_saved(partial(save_text, _NOTHING), "", [f"--target={choice.target}"], how)
    except LoadError as error:
        raise _errors.EPFail.saying(
            f"{choice.provider} cannot run here: {error}. "
            f"Pliant uses no other in its place; pass {[CPU]}"
        ) from error


def _save(source: str | bytes, options: SessionOptions, scratch: Path) -> str:
    """The compiler finds external data beside the model, so all must be in one folder."""
    if isinstance(source, str) and not options._data_files:
        return source
    (directory := scratch / "model").mkdir()
    for name, contents in options._data_files.items():
        if not (path := (directory / name).resolve()).is_relative_to(directory.resolve()):
            raise _errors.InvalidArgument.saying(f"the data file '{name}' must be a relative path")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    if isinstance(source, str):
        _link_into(directory, Path(source).parent)
        return str(directory / Path(source).name)
    if folder := options._entries.get(_DATA_FOLDER):
        if not os.path.isdir(folder):
            raise _errors.NoSuchFile.saying(f"{_DATA_FOLDER}: there is no folder '{folder}'")
        _link_into(directory, Path(folder))
    # No file of the user's has this name.
    with open(path := directory / f"{scratch.name}.onnx", "xb") as file:
        file.write(source)
    return str(path)


def _link_into(directory: Path, folder: Path) -> None:
    for entry in folder.absolute().iterdir():
        if not (directory / entry.name).exists():
            (directory / entry.name).symlink_to(entry)


def _warn(options: SessionOptions, message: str) -> None:
    severity = (
        options.log_severity_level
        if options.log_severity_level >= 0
        else _process.defaults.severity
    )
    # A session does give the maps.
    if severity <= _process.WARNING and "ZipMap) gives a matrix" not in message:
        warnings.warn(message, CompileWarning, stacklevel=7)
