"""One function of the Torch dialect in MLIR's generic form, with its weights kept beside it."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pliant._errors import CompileError

# Each dtype's spelling, and its number in `c10::ScalarType`.
_DTYPES = {
    torch.uint8: ("ui8", 0),
    torch.int8: ("si8", 1),
    torch.int16: ("si16", 2),
    torch.int32: ("si32", 3),
    torch.int64: ("si64", 4),
    torch.float16: ("f16", 5),
    torch.float32: ("f32", 6),
    torch.float64: ("f64", 7),
    torch.complex64: ("complex<f32>", 9),
    torch.complex128: ("complex<f64>", 10),
    torch.bool: ("i1", 11),
    torch.bfloat16: ("bf16", 15),
    torch.float8_e5m2: ("f8E5M2", 23),
    torch.float8_e4m3fn: ("f8E4M3FN", 24),
    torch.float8_e5m2fnuz: ("f8E5M2FNUZ", 25),
    torch.float8_e4m3fnuz: ("f8E4M3FNUZ", 26),
    torch.uint16: ("ui16", 27),
    torch.uint32: ("ui32", 28),
    torch.uint64: ("ui64", 29),
    torch.float8_e8m0fnu: ("f8E8M0FNU", 44),
}
_ENUMERATORS = {
    torch.strided: 0,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
    **{dtype: code for dtype, (_, code) in _DTYPES.items()},
    # No tensor has these, but torchao names a range of codes by them.
    **{getattr(torch, f"uint{bits}"): 29 + bits for bits in range(1, 8)},
    **{getattr(torch, f"int{bits}"): 36 + bits for bits in range(1, 8)},
}
_WEIGHTS_FILE = "weights.bin"

BOOL, INT, FLOAT, LIST = "!torch.bool", "!torch.int", "!torch.float", "!torch.list<any>"
#: Of any shape and dtype.
TENSOR = "!torch.vtensor"


@dataclass(frozen=True)
class Value:
    name: str
    type: str


def quoted(text: str) -> str:
    data = text.encode(errors="replace")
    plain = set(range(32, 127)) - set(b'"\\')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:02X}" for byte in data) + '"'


def type_of(example: Any, *, with_dtype: bool = True) -> str:
    if isinstance(example, torch.Tensor):
        if example.layout != torch.strided or example.is_nested or example.dtype not in _DTYPES:
            raise CompileError(f"{example.layout} tensors of {example.dtype} are not supported")
        sizes = ",".join(str(size) if isinstance(size, int) else "?" for size in example.shape)
        return f"!torch.vtensor<[{sizes}],{_DTYPES[example.dtype][0] if with_dtype else 'unk'}>"
    if isinstance(example, bool | torch.SymBool):
        return BOOL
    if isinstance(example, int | torch.SymInt):
        return INT
    return FLOAT if isinstance(example, float | torch.SymFloat) else "!torch.any"


def _bytes_of(weight: torch.Tensor) -> NDArray[np.uint8]:
    dense = weight.detach()
    is_plain = type(dense) is torch.Tensor and dense.is_cpu and not dense.is_neg()
    if not (is_plain and dense.is_contiguous() and dense.numel() > 1 and dense.data_ptr()):
        dense = torch.empty(weight.shape, dtype=weight.dtype, device="cpu").copy_(dense)
    data: NDArray[np.uint8] = dense.view(-1).view(torch.uint8).numpy()
    return data


def tensor_of(array: NDArray[Any]) -> torch.Tensor:
    """It shares the array's memory."""
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def _next(buffer: str) -> str:
    return f"next {buffer}"


class Text:
    def __init__(self) -> None:
        #: Where the ops that are being written came from, for errors.
        self.place = "the program"
        self._arguments: list[str] = []
        self._buffers: list[str] = []
        self._results: Sequence[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._weights: list[torch.Tensor] = []
        self._offsets: dict[int, int] = {}
        self._weight_bytes = 0

    def fresh(self, type: str) -> Value:
        self._count += 1
        return Value(f"%{self._count}", type)

    def add_input(self, name: str, example: Any) -> Value:
        value = self.fresh(type_of(example))
        self._arguments.append(f"{value.name}: {value.type} {{pliant.name = {quoted(name)}}}")
        return value

    def add_buffer(self, name: str, initial: torch.Tensor) -> Value:
        """An input that is state. It comes after the others, and so does its next value."""
        value = self.fresh(type_of(initial))
        fields = f"result = {quoted(_next(name))}"
        self._require_data(initial)
        if _bytes_of(initial).any():
            fields += f", file = {quoted(_WEIGHTS_FILE)}, offset = {self._offset_of(initial)}"
        attributes = f"pliant.name = {quoted(name)}, pliant.buffer = {{{fields}}}"
        self._buffers.append(f"{value.name}: {value.type} {{{attributes}}}")
        return value

    def set_results(
        self, results: Sequence[Value], buffers: Sequence[tuple[str, Value]] = ()
    ) -> None:
        self._results = [result.type for result in results] + [
            f"{value.type} {{pliant.name = {quoted(_next(name))}}}" for name, value in buffers
        ]
        self.emit("func.return", [*results, *(value for _, value in buffers)])

    def emit(
        self,
        op: str,
        operands: Sequence[Any],
        types: Sequence[str] = (),
        regions: Sequence[list[str]] = (),
        **attributes: str,
    ) -> list[Value]:
        """Any operand that is not a `Value` becomes a constant, or a list."""
        values = [self.value(operand) for operand in operands]
        results = [self.fresh(type) for type in types]
        attributes["pliant.place"] = quoted(self.place)
        bodies = ", ".join("{\n" + "\n".join(region) + "\n}" for region in regions)
        self._lines.append(
            (f"{', '.join(result.name for result in results)} = " if results else "")
            + f"{quoted(op)}({', '.join(value.name for value in values)})"
            + (f" ({bodies})" if regions else "")
            + f" {{{', '.join(f'{name} = {value}' for name, value in attributes.items())}}}"
            + f" : ({', '.join(value.type for value in values)}) -> ({', '.join(types)})"
        )
        return results

    def call(self, op: str, operands: Sequence[Any], type: str, **attributes: str) -> Value:
        """An op of the dialect with one result."""
        return self.emit(f"torch.{op}", operands, [type], (), **attributes)[0]

    @contextmanager
    def region(self, arguments: Sequence[Value] = ()) -> Iterator[list[str]]:
        """Collect the ops that are written meanwhile."""
        outer, place = self._lines, self.place
        self._lines = [f"^bb0({', '.join(f'{x.name}: {x.type}' for x in arguments)}):"]
        yield self._lines
        self._lines, self.place = outer, place

    def value(self, item: Any) -> Value:
        if isinstance(item, Value):
            return item
        if item is None:
            return self.call("constant.none", [], "!torch.none")
        if isinstance(item, bool):
            return self.call("constant.bool", [], BOOL, value=str(item).lower())
        if isinstance(item, int) and -(2**63) <= item < 2**63:
            return self.call("constant.int", [], INT, value=str(item))
        if isinstance(item, float):
            bits = struct.pack(">d", item).hex()
            return self.call("constant.float", [], FLOAT, value=f"0x{bits} : f64")
        if isinstance(item, str | torch.device):
            return self.call("constant.str", [], "!torch.str", value=quoted(str(item)))
        if isinstance(item, list | tuple):
            return self.call("prim.ListConstruct", item, LIST)
        if isinstance(item, torch.Tensor):
            return self._weight(item)
        if isinstance(item, torch.dtype | torch.layout | torch.memory_format):
            item = _ENUMERATORS.get(item, str(item))
            if isinstance(item, int):
                return self.value(item)
        raise CompileError(f"{self.place}: the argument {item!r} is not supported")

    def _require_data(self, weight: torch.Tensor) -> None:
        if weight.untyped_storage().device.type == "meta":
            raise CompileError(f"{self.place} holds no data; load the model's weights first")

    def _offset_of(self, weight: torch.Tensor) -> int:
        if id(weight) not in self._offsets:
            self._offsets[id(weight)] = self._weight_bytes
            self._weights.append(weight)
            self._weight_bytes += weight.nbytes
        return self._offsets[id(weight)]

    def _weight(self, weight: torch.Tensor) -> Value:
        type = type_of(weight)
        self._require_data(weight)
        if weight.is_complex():
            pairs = torch.view_as_real(weight.resolve_conj())
            return self.call("aten.view_as_complex", [pairs], type)
        offset = str(self._offset_of(weight))
        name, file = quoted("pliant.weight"), quoted(_WEIGHTS_FILE)
        return self.call("operator", [], type, name=name, file=file, offset=offset)

    def __str__(self) -> str:
        arguments = ", ".join(self._arguments + self._buffers)
        header = f"func.func @main({arguments}) -> ({', '.join(self._results)}) {{"
        return "\n".join([header, *self._lines, "}\n"])

    def save(self, directory: Path) -> str:
        with open(directory / _WEIGHTS_FILE, "wb") as file:
            for weight in self._weights:
                file.write(_bytes_of(weight).data)
        path = directory / "model.mlir"
        path.write_text(str(self))
        return str(path)
