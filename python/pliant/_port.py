"""The description of one input or output."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pliant._dtypes import name_of


@dataclass(frozen=True)
class Port:
    """An input or output of a function. For a sequence, `dtype` and `shape` are each item's."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]
    """A dynamic size is the model's name for it, the formula that gives it, or None."""
    is_sequence: bool = False
    is_optional: bool = False

    def __str__(self) -> str:
        kind = "optional " * self.is_optional + "sequence of " * self.is_sequence
        shape = ",".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.name}: {kind}{name_of(self.dtype)}[{shape}]"
