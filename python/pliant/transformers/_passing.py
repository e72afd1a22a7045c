"""A cache that passes through a module as inputs and outputs."""

import copy
from typing import Any

import numpy as np

from pliant._module import Module


class Session:
    def __init__(self, module: Module) -> None:
        self._main = module["main"]
        self.ports = [port for port in self._main.inputs if len(port.shape) == 4]
        self.state: dict[str, Any] = {}
        self._order = sorted(
            (port.name for port in self.ports),
            key=lambda name: (int(name.split("_")[2]), name[0] == "c", name),
        )

    def run(self, inputs: dict[str, Any]) -> list[Any]:
        batch = len(inputs["input_ids"])
        for port in self.ports:
            if port.name not in self.state:
                shape: Any = batch, port.shape[1], 0, port.shape[3]
                self.state[port.name] = np.zeros(shape, port.dtype)
        logits, *state = self._main.run(inputs | self.state)
        self.state = dict(zip(self._order, state, strict=True))
        return [logits]

    def shape(self, name: str) -> Any:
        return self.state[name].shape

    def truncate(self, length: int, names: list[str]) -> None:
        self.state |= {name: self.state[name][:, :, :length] for name in names}

    def select(self, rows: Any, names: list[str]) -> None:
        self.state |= {name: self.state[name][rows] for name in names}

    def fork(self) -> "Session":
        other = copy.copy(self)
        other.state = dict(self.state)
        return other

    def reset(self) -> None:
        self.state = {}
