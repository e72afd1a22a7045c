from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Port: TypeAlias = tuple[str, np.dtype[Any], tuple[int | str | None, ...], bool, bool]

version: str

def from_dlpack(
    capsule: object, /
) -> NDArray[Any]: ...

class DeviceTensor:
    def exported(self) -> Any: ...
    def shape(self) -> tuple[int, ...]: ...

class Module:
    def __init__(
        self,
        source: bytes,
        is_path: bool,
        threads: int,
        memory_limit: int,
        lazy: bool,
        results_on_device: bool,
        /,
    ) -> None: ...
    def signatures(self) -> list[tuple[str, list[_Port], list[_Port]]]: ...
    def file(self) -> NDArray[np.uint8]: ...
    def call(
        self, index: int, inputs: tuple[Any, ...], convert: Callable[[int, Any], object], /
    ) -> list[Any]: ...
    def profile(
        self, index: int, inputs: tuple[Any, ...], convert: Callable[[int, Any], object], /
    ) -> list[tuple[str, float, float, float]]: ...
    def target(self) -> str: ...
    def threads(self) -> int: ...
    def memory_bytes(self) -> int: ...
    def trim(self) -> None: ...
