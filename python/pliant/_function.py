"""The functions of a module, and how their arguments are put in order."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

from pliant import _inputs, _runtime
from pliant._device import Stream
from pliant._errors import RunError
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


class Structure(Protocol):
    """How a framework's nested arguments and results map to a function's flat ones.

    `state` has the flat positions of what a session keeps. Those may be left out, or are None.
    """

    def flatten(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], state: Collection[int] = ()
    ) -> list[Any]: ...
    def unflatten(self, results: list[Any], state: Collection[int] = ()) -> Any: ...


class Function:
    """One function of a module. Any number of threads may call it at once."""

    def __init__(
        self,
        native: _runtime.Module,
        index: int,
        session: _runtime.Session | None,
        structure: Structure | None,
        signature: tuple[Any, ...],
    ) -> None:
        name, inputs, outputs, defaults, (state_inputs, state_outputs, is_donated) = signature
        self.name: str = name
        self.defaults = tuple(Port(*port) for port in defaults)
        """Inputs that the model has values for. A call may give others, after the `inputs`."""
        self._all_inputs = tuple(Port(*port) for port in inputs)
        self._all_outputs = tuple(Port(*port) for port in outputs)
        self._state_inputs, self._state_outputs = frozenset(state_inputs), frozenset(state_outputs)
        self._plain = [i for i in range(len(inputs)) if i not in self._state_inputs]
        # Whether a call that passes all the state is an ordinary one, as it is in JAX.
        self._may_be_pure: bool = is_donated
        ports = self._all_inputs + self.defaults
        self._native = native
        self._gpu = native.gpu()
        self._index = index
        self._session = session if state_inputs or state_outputs else None
        self._structure = structure
        self._positions = {port.name: position for position, port in enumerate(ports)}
        self._convert = partial(_inputs.convert, ports)

    def _in(self, session: _runtime.Session) -> Self:
        bound = copy(self)
        if self._session:
            bound._session, bound._may_be_pure = session, False
        return bound

    @property
    def inputs(self) -> tuple[Port, ...]:
        """Those that a call must give: state is left out, unless it is only donated."""
        return self._without(self._state_inputs, self._all_inputs)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._without(self._state_outputs, self._all_outputs)

    def _without(self, state: Collection[int], ports: tuple[Port, ...]) -> tuple[Port, ...]:
        return tuple(port for i, port in enumerate(ports) if self._may_be_pure or i not in state)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Return the function's only result, or a tuple of its results.

        For a GPU, `stream=` is as in `run`, unless an input has that name.
        """
        if self._structure:
            return self._call_as(self._structure, args, kwargs)
        stream = self._take_stream(kwargs) if kwargs else None
        if kwargs or len(args) != len(self._all_inputs):
            args = self._bind(args, kwargs)
        results = self._run(args, stream)
        return results[0] if len(results) == 1 else tuple(results)

    def run(
        self, inputs: Sequence[Any] | Mapping[str, Any] = (), *, stream: object = None
    ) -> list[Any]:
        """Take the inputs in order or by name, and return a list of the results.

        On a GPU, the call runs after what is queued on `stream`: a `torch.cuda.Stream` or the like,
        or its handle. By default that is PyTorch's current stream, or else the default stream.
        """
        if isinstance(inputs, list | tuple):
            return self._run(self._bind(tuple(inputs), {}), stream)
        if isinstance(inputs, Mapping):
            return self._run(self._bind((), inputs), stream)
        raise RunError(f"run takes a list or a dict of inputs, not {type(inputs).__name__}")

    def profile(self, /, *args: Any, **kwargs: Any) -> list[KernelReport]:
        """Make one call, and return its kernels in the order that they ran."""
        return self._profile_as(self._structure, args, kwargs)

    def _take_stream(self, named: dict[str, Any]) -> object:
        return named.pop("stream", None) if self._gpu and "stream" not in self._positions else None

    def _on(self, given: object) -> tuple[Callable[[int, Any], object], int]:
        """What converts the inputs of a call on that stream, and its handle."""
        if self._gpu:
            stream = Stream.on(self._gpu, given)
            return partial(self._convert, stream=stream), stream.handle
        if given is not None:
            raise RunError(f"a module for {self._native.target()} cannot run on a stream")
        return self._convert, 0

    def _run(
        self, args: tuple[Any, ...], stream: object, stop: _runtime.Stop | None = None
    ) -> list[Any]:
        session = self._session and self._session_for(args)
        convert, handle = self._on(stream)
        return self._native.call(self._index, args, convert, session, handle, stop)

    def _observe(
        self, args: tuple[Any, ...], stream: object, stop: _runtime.Stop | None = None
    ) -> tuple[list[Any], list[KernelReport]]:
        session = self._session_for(args)
        convert, handle = self._on(stream)
        results, reports = self._native.profile(self._index, args, convert, session, handle, stop)
        return results, [KernelReport(*report) for report in reports]

    def _session_for(self, args: tuple[Any, ...]) -> _runtime.Session | None:
        is_pure = self._may_be_pure and all(args[i] is not None for i in self._state_inputs)
        return None if is_pure else self._session

    def _call_as(self, structure: Structure, args: Sequence[Any], named: dict[str, Any]) -> Any:
        stream = self._take_stream(named)
        flat = self._bind(tuple(structure.flatten(args, named, self._state_inputs)), {})
        results = self._run(flat, stream)
        if len(results) == len(self._all_outputs):
            return structure.unflatten(results)
        for position in sorted(self._state_outputs):
            results.insert(position, None)
        return structure.unflatten(results, self._state_outputs)

    def _profile_as(
        self, structure: Structure | None, args: tuple[Any, ...], named: dict[str, Any]
    ) -> list[KernelReport]:
        stream = self._take_stream(named)
        if structure:
            args, named = tuple(structure.flatten(args, named, self._state_inputs)), {}
        return self._observe(self._bind(args, named), stream)[1]

    def _bind(self, args: tuple[Any, ...], named: Mapping[str, Any]) -> tuple[Any, ...]:
        """Put the inputs in order. The runtime reports any that is missing or extra."""
        count = len(self._all_inputs)
        if self.defaults and (len(args) > count or self._overrides(named)):
            count += len(self.defaults)
        bound: list[Any] = [None] * max(count, len(args))
        # Only if there are too many to do without it is state among the arguments.
        places = self._plain[: len(args)] if len(args) <= len(self._plain) else range(len(args))
        for place, value in zip(places, args, strict=True):
            bound[place] = value
        for name, value in named.items():
            position = self._positions.get(name)
            if position is None:
                names = ", ".join(map(repr, self._positions)) or "none"
                raise RunError(f"there is no input {name!r}; the inputs are {names}")
            if position in places:
                raise RunError(f"input {name!r} is given twice")
            if value is not None:
                bound[position] = value
        return tuple(bound)

    def _overrides(self, named: Mapping[str, Any]) -> bool:
        return any(
            value is not None and self._positions.get(name, -1) >= len(self._all_inputs)
            for name, value in named.items()
        )

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"{self.name}({inputs}) -> ({outputs})"


class Functions:
    """What a module and a session are called through.

    Calling it, `run`, `inputs` and `outputs` are those of its only function, or else of `main`.
    `[name]` gives any other.
    """

    def __init__(self, functions: dict[str, Function], structure: Structure | None) -> None:
        self.functions = functions
        self._structure = structure
        self._default = functions.get(next(iter(functions)) if len(functions) == 1 else "main")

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
            return self._main()._call_as(self._structure, args, kwargs)
        return (self._default or self._main())(*args, **kwargs)

    def run(
        self, inputs: Sequence[Any] | Mapping[str, Any] = (), *, stream: object = None
    ) -> list[Any]:
        """Take the inputs in order or by name, and return a list of the results."""
        return self._main().run(inputs, stream=stream)

    def profile(self, /, *args: Any, **kwargs: Any) -> list[KernelReport]:
        """Make one call, and return its kernels in the order that they ran."""
        if self._structure:
            return self._main()._profile_as(self._structure, args, kwargs)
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
