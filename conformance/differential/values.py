"""What PyTorch makes of a value, and how far from that a right answer may be.

Each float carries a bound on its error, element by element. So a tolerance never has to be guessed,
and a large element cannot hide a fault in a small one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray

Tensor: TypeAlias = Any
DType: TypeAlias = Any
#: The sizes of one axis, one for each run. It is dynamic just if they differ.
Axis: TypeAlias = list[int]

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (torch.float32, torch.float64, *HALVES)
WIDE_INTEGERS = (torch.int32, torch.int64)
INTEGERS = (torch.int8, torch.uint8, *WIDE_INTEGERS)
NUMBERS = FLOATS + INTEGERS


class UnfitError(Exception):
    """A step does not apply to the values that it drew."""


def require(condition: object) -> None:
    if not condition:
        raise UnfitError


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    #: One for each run, as are the errors. Those are f64, and not finite where anything goes.
    data: Sequence[Tensor]
    errors: Sequence[Tensor]
    #: Whether rounding after each operator gives just `data`. Only then may it decide anything. It
    #: can still have an error, as a 16-bit value that decides nothing need not be rounded.
    is_exact: bool = True

    @property
    def dtype(self) -> DType:
        return self.data[0].dtype

    @property
    def rank(self) -> int:
        return int(self.data[0].ndim)

    @property
    def axes(self) -> list[Axis]:
        return [[x.shape[axis] for x in self.data] for axis in range(self.rank)]

    def each(self, test: Callable[[Tensor], Tensor]) -> bool:
        return all(bool(test(x).all()) for x in self.data)


def to_numpy(x: Tensor) -> NDArray[Any]:
    if x.dtype == torch.bfloat16:
        return np.asarray(to_numpy(x.view(torch.int16)).view(ml_dtypes.bfloat16))
    return np.asarray(x.contiguous())


def unit_of_sums(dtype: DType) -> float:
    """The relative error of one step. In f64 it makes room for PyTorch's own long sums."""
    return 1e-12 if dtype == torch.float64 else 2.0**-23


def exact(name: str, data: Sequence[Tensor]) -> Value:
    return Value(name, data, [torch.zeros((), dtype=torch.float64).expand(x.shape) for x in data])


def decided(name: str, function: Callable[..., Tensor], *operands: Value) -> Value:
    """A result that jumps when an operand changes, or arithmetic on integers."""
    require(all(x.is_exact for x in operands))
    return exact(name, list(map(function, *(x.data for x in operands))))


def moved(
    name: str, function: Callable[..., Tensor], *operands: Value, by: Sequence[Value] = ()
) -> Value:
    """Each element is one of the operands', or the largest of several. `by` says which."""
    indices = [x.data for x in by]
    data = list(map(function, *(x.data for x in operands), *indices))
    if data[0].dtype not in FLOATS:
        return exact(name, data)
    errors = map(function, *(x.errors for x in operands), *indices)
    return Value(name, data, [e.clamp(min=0) for e in errors], all(x.is_exact for x in operands))


def computed(
    name: str,
    function: Callable[..., tuple[Tensor, Tensor]],
    *operands: Value,
    dtype: DType = None,
    by: Sequence[Value] = (),
    rounds_once: bool = False,
) -> Value:
    """`function` takes each operand and its error in f64, and gives the same for the result."""
    dtype = dtype or operands[0].dtype
    info = torch.finfo(dtype)
    data, errors = [], []
    for run in range(len(operands[0].data)):
        pairs = [part for x in operands for part in (x.data[run].double(), x.errors[run])]
        y, error = function(*pairs, *(x.data[run] for x in by))
        require(not (y.abs() + error).nan_to_num(0, 0).gt(info.max / 2).any())
        rounding = info.eps * (y.abs() + error + info.tiny)
        if rounds_once and dtype not in HALVES:
            rounding = rounding.where(error != 0, 0)
        data.append(y.to(dtype))
        errors.append(error + rounding)
    return Value(name, data, errors, rounds_once and all(x.is_exact for x in operands))


def summed(
    name: str, function: Callable[..., Tensor], *operands: Value, by: Sequence[Value] = ()
) -> Value:
    """`function` adds up elements of the operands. Its error must not grow with their number."""
    if operands[0].dtype not in FLOATS:
        return decided(name, lambda *xs: function(*xs).to(operands[0].dtype), *operands, *by)
    unit, count = 16 * unit_of_sums(operands[0].dtype), 2 * len(operands)

    def bounded(*all: Tensor) -> tuple[Tensor, Tensor]:
        xs, errors, indices = all[:count:2], all[1:count:2], all[count:]
        error = function(*(e + unit * x.abs() for x, e in zip(xs, errors, strict=True)), *indices)
        require_no_overflow(error / unit, operands[0].dtype)
        return function(*xs, *indices), error

    return computed(name, bounded, *operands, by=by)


def multiplied(
    name: str,
    function: Callable[[Tensor, Tensor], Tensor],
    a: Value,
    b: Value,
    spill: Callable[[Tensor, Tensor], Tensor] = lambda a, b: 0,
) -> Value:
    """`function` sums products. `spill` is any further size that its errors may go by."""
    if a.dtype not in FLOATS:
        return decided(name, function, a, b)
    unit = 128 * unit_of_sums(a.dtype)
    # Products may be subnormal, or have a factor that is.
    tiny = torch.finfo(torch.promote_types(a.dtype, torch.float32)).tiny

    def bounded(x: Tensor, dx: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
        most_x, most_y = x.abs() + dx + tiny, y.abs() + dy
        error = function(dx + unit * most_x, most_y)
        if dy.any():
            error = error + function(most_x, dy)
        require_no_overflow(error / unit, a.dtype)
        return function(x, y), error + unit * (spill(most_x, most_y) + tiny)

    return computed(name, bounded, a, b)


def require_no_overflow(partial_sums: Tensor, dtype: DType) -> None:
    largest = torch.finfo(torch.promote_types(dtype, torch.float32)).max
    require(not partial_sums.nan_to_num(0, 0).gt(largest / 2).any())


def difference(got: NDArray[Any], value: Value, run: int) -> str | None:
    """Say how `got` is outside the bounds of `value`, if it is."""
    want, error = to_numpy(value.data[run]), value.errors[run].numpy()
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{list(got.shape)}, against {want.dtype}{list(want.shape)}"
    right = got == want
    if value.dtype in FLOATS and not right.all():
        with np.errstate(invalid="ignore", over="ignore"):
            x, y = got.astype(np.float64), want.astype(np.float64)
            right |= (np.abs(x - y) <= error) | ~np.isfinite(error) | (np.isnan(x) & np.isnan(y))
    if right.all():
        return None
    at = tuple(np.argwhere(~right)[0].tolist())
    return (
        f"has {np.count_nonzero(~right)} of {right.size} wrong; at {list(at)} of {list(got.shape)} "
        f"it is {got[at]}, against {want[at]} +- {error[at]:.2g}"
    )
