"""Sessions, which keep a module's state from one call to the next."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pliant import _inputs, _runtime
from pliant._errors import RunError
from pliant._function import Functions
from pliant._port import Port


class State(Mapping[str, NDArray[Any]]):
    """A session's state by name. Reading and assigning both copy."""

    def __init__(self, native: _runtime.Session, ports: Sequence[Port]) -> None:
        self._native = native
        self._ports = ports
        self._positions = {port.name: position for position, port in enumerate(ports)}

    def _position(self, name: str) -> int:
        if name not in self._positions:
            raise KeyError(f"there is no state {name!r}, only {', '.join(self) or 'none'}")
        return self._positions[name]

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._native.get(self._position(name))

    def __setitem__(self, name: str, value: Any) -> None:
        position = self._position(name)
        self._native.set(position, _inputs.convert(self._ports, position, value))

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._ports)

    def __repr__(self) -> str:
        return f"<pliant.State {', '.join(map(str, self._ports))}>"


class Session(Functions):
    """One series of calls, from `Module.session`. It is called as its module is.

    A state input that is passed replaces the session's. One that is left out is the last call's
    output, which is not returned. Sessions are independent, so each thread may have its own.
    """

    def __init__(
        self,
        module: _runtime.Module,
        native: _runtime.Session,
        ports: Sequence[Port],
        like: Functions,
    ) -> None:
        functions = {name: function._in(native) for name, function in like.functions.items()}
        super().__init__(functions, like._structure)
        self._module = module
        self._native = native
        self.state = State(native, ports)

    def fork(self) -> "Session":
        """Another session, which starts with a copy of this one's state."""
        native = _runtime.Session(self._module, self._native)
        return Session(self._module, native, self.state._ports, self)

    def reset(self) -> None:
        """Go back to the state's first values, and free its memory."""
        self._native.reset()

    def shape(self, name: str) -> tuple[int, ...]:
        """The shape of `state[name]`, without a copy."""
        return self._native.shape(self.state._position(name))

    def truncate(self, length: int, names: Iterable[str] | None = None) -> None:
        """Cut state that the model appends to back to `length`, without a copy.

        By default that is all such state, and it is an error if calls have changed any other.
        """
        if not -(2**63) <= length < 2**63:
            raise RunError(f"cannot cut state back to {length}")
        if (chosen := self._choose(names)) or names is None:
            self._native.truncate(chosen, length)

    def select(self, rows: ArrayLike, names: Iterable[str] | None = None) -> None:
        """Keep these rows of axis 0, in this order, as a beam search does with its batch.

        By default that is done to all state but scalars.
        """
        numbers = np.asarray(rows)
        if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
            raise RunError("the rows to select must be a list of integers")
        if (chosen := self._choose(names)) or names is None:
            self._native.select(chosen, np.ascontiguousarray(numbers, np.int64))

    def _choose(self, names: Iterable[str] | None) -> list[int]:
        names = [names] if isinstance(names, str) else names
        return [self.state._position(name) for name in names or ()]

    def __repr__(self) -> str:
        return f"<pliant.Session {'; '.join(map(repr, self.functions.values()))}>"
