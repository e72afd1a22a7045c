"""Loaded modules and their functions."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pliant import _inputs, _runtime
from pliant._errors import LoadError, RunError, SaveError
from pliant._port import Port


class KernelReport(NamedTuple):
    """One launch of a kernel."""

    origin: str
    """The model's name for the node that does most of its work."""
    seconds: float
    operations: float
    """The arithmetic of its matrix products."""
    bytes: float
    """The size of its operands and results."""


class Function:
    """One function of a module. Any number of threads may call it at once."""

    def __init__(
        self,
        native: _runtime.Module,
        index: int,
        name: str,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        defaults: Sequence[Port],
    ) -> None:
        self.name = name
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self.defaults = tuple(defaults)
        """Inputs that the model has values for. A call may give others, after the `inputs`."""
        ports = self.inputs + self.defaults
        self._native = native
        self._index = index
        self._positions = {port.name: position for position, port in enumerate(ports)}
        self._convert = partial(_inputs.convert, ports)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Return the function's only result, or a tuple of its results."""
        if kwargs or len(args) != len(self.inputs):
            args = self._bind(args, kwargs)
        results = self._native.call(self._index, args, self._convert)
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, inputs: Sequence[Any] | Mapping[str, Any] = ()) -> list[Any]:
        """Take the inputs in order or by name, and return a list of the results."""
        if isinstance(inputs, list | tuple):
            args = self._bind(tuple(inputs), {})
        elif isinstance(inputs, Mapping):
            args = self._bind((), inputs)
        else:
            raise RunError(f"run takes a list or a dict of inputs, not {type(inputs).__name__}")
        return self._native.call(self._index, args, self._convert)

    def profile(self, /, *args: Any, **kwargs: Any) -> list[KernelReport]:
        """Make one call, and return its kernels in the order that they ran."""
        reports = self._native.profile(self._index, self._bind(args, kwargs), self._convert)
        return [KernelReport(*report) for report in reports]

    def _bind(self, args: tuple[Any, ...], named: Mapping[str, Any]) -> tuple[Any, ...]:
        """Put the inputs in order. The runtime reports any that is missing or extra."""
        count = len(self.inputs)
        if self.defaults and (len(args) > count or self._overrides(named)):
            count += len(self.defaults)
        bound = [*args, *[None] * (count - len(args))]
        for name, value in named.items():
            position = self._positions.get(name)
            if position is None:
                names = ", ".join(map(repr, self._positions)) or "none"
                raise RunError(f"there is no input {name!r}; the inputs are {names}")
            if position < len(args):
                raise RunError(f"input {name!r} is given twice")
            if value is not None:
                bound[position] = value
        return tuple(bound)

    def _overrides(self, named: Mapping[str, Any]) -> bool:
        return any(
            value is not None and self._positions.get(name, -1) >= len(self.inputs)
            for name, value in named.items()
        )

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"{self.name}({inputs}) -> ({outputs})"


@dataclass(frozen=True)
class LoadOptions:
    threads: int | None
    memory_limit: int | None
    lazy: bool = False
    """Whether a module for another machine loads, and fails only when it is called."""

    results_on_device: bool = False

    def __post_init__(self) -> None:
        for name, number, bits in (
            ("threads", self.threads, 32),
            ("memory_limit", self.memory_limit, 64),
        ):
            if number is not None and not 0 < number < 2**bits:
                raise ValueError(
                    f"{name} must be None or a positive integer of {bits} bits, not {number}"
                )


class Structure(Protocol):
    """How a framework's nested arguments and results map to a function's flat ones."""

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]: ...
    def unflatten(self, results: list[Any]) -> Any: ...


def _checked(path: str | os.PathLike[str]) -> Path:
    """The runtime would take a null byte for the end of the path."""
    if "\0" in os.fsdecode(path):
        raise ValueError("a path cannot hold a null byte")
    return Path(path)


def _is_same_file(known: Path, other: str | os.PathLike[str]) -> bool:
    with suppress(OSError):
        return known.samefile(other)
    return False


class Module:
    """A compiled model, from `pliant.compile` or `pliant.load`.

    Calling it, `run`, `inputs` and `outputs` are those of its only function, or else of `main`.
    `module[name]` gives any other.
    """

    def __init__(
        self,
        source: Path | bytes,
        options: LoadOptions,
        structure: Structure | None = None,
        *,
        shared: bool = False,
        compiled_from: Sequence[Path] = (),
    ) -> None:
        self._compiled_from = [path.absolute() for path in compiled_from]
        self._options = options
        self._structure = structure
        self._native = _runtime.Module(
            bytes(source),
            isinstance(source, Path),
            options.threads or 0,
            options.memory_limit or 0,
            options.lazy,
            options.results_on_device,
            shared,
        )
        self.functions = {
            name: Function(self._native, index, name, *([Port(*p) for p in ps] for ps in ports))
            for index, (name, *ports) in enumerate(self._native.signatures())
        }
        only = next(iter(self.functions)) if len(self.functions) == 1 else "main"
        self._default = self.functions.get(only)

    def __getitem__(self, name: str) -> Function:
        if name not in self.functions:
            raise KeyError(f"there is no function {name!r}, only {', '.join(self.functions)}")
        return self.functions[name]

    def _main(self) -> Function:
        if self._default is None:
            names = ", ".join(self.functions) or "none"
            raise RunError(f"choose a function with module[name]; the functions are {names}")
        return self._default

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Return the only result, or a tuple of the results.

        A module that was compiled from a framework's program is called as that program is.
        """
        if self._structure:
            return self._structure.unflatten(self.run(self._structure.flatten(args, kwargs)))
        return (self._default or self._main())(*args, **kwargs)

    def run(self, inputs: Sequence[Any] | Mapping[str, Any] = ()) -> list[Any]:
        """Take the inputs in order or by name, and return a list of the results."""
        return self._main().run(inputs)

    def profile(self, /, *args: Any, **kwargs: Any) -> list[KernelReport]:
        """Make one call, and return its kernels in the order that they ran."""
        if self._structure:
            return self._main().profile(*self._structure.flatten(args, kwargs))
        return self._main().profile(*args, **kwargs)

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._main().inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._main().outputs

    @property
    def defaults(self) -> tuple[Port, ...]:
        return self._main().defaults

    @property
    def target(self) -> str:
        return self._native.target()

    @property
    def threads(self) -> int:
        return self._native.threads()

    @property
    def memory_bytes(self) -> int:
        """The bytes that count against `memory_limit` now."""
        return self._native.memory_bytes()

    def trim(self) -> None:
        """Give the system back the memory that is kept for later calls."""
        self._native.trim()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the module to `path`. If that fails, a file that was there stays whole."""
        for source in self._compiled_from:
            if _is_same_file(source, path):
                raise SaveError(
                    f"writing '{os.fspath(path)}' would overwrite '{source}', "
                    "which the module was compiled from"
                )
        self._native.save(os.fsencode(_checked(path)))

    def __reduce__(self) -> tuple[Callable[..., "Module"], tuple[Any, ...]]:
        return Module, (self._native.file().tobytes(), self._options, self._structure)

    def __repr__(self) -> str:
        return f"<pliant.Module {'; '.join(map(repr, self.functions.values()))}>"


def load(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    memory_limit: int | None = None,
    results_on_device: bool = False,
    shared: bool = False,
) -> Module:
    """Load a saved module. It is native code: trust it as you would a shared library.

    Args:
        path: A `.pliant` file. It is copied and checked, so later changes to it have no effect.
        threads: How many threads a call may use. By default, as many as the process has CPUs.
        memory_limit: The most bytes that the module's calls may hold together, weights aside.
        results_on_device: Whether a module for a GPU returns `DeviceArray`s, and not NumPy arrays.
        shared: Maps the file instead, so that all processes that load it share its pages. It may
            then be replaced or removed, but not rewritten in place.
    """
    options = LoadOptions(threads, memory_limit, False, results_on_device)
    try:
        return Module(_checked(path), options, shared=shared)
    except LoadError as error:
        raise LoadError(f"{os.fspath(path)}: {error}") from None
