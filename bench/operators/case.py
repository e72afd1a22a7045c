"""One operator on given operands, and the same in the rivals' own words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from bench.workload import Array, label

Function = Callable[..., Any]

#: The newest at which ONNX Runtime has a kernel for nearly every operator.
OPSET = 21


@dataclass
class Constant:
    """An operand that is part of the model."""

    value: ArrayLike


def ints(*values: int) -> Constant:
    return Constant(np.array(values, np.int64))


def floats(*values: float) -> Constant:
    return Constant(np.array(values, np.float32))


@cache
def normal(*shape: int, dtype: DTypeLike = np.float32, seed: int = 0) -> Array:
    """Integers get a spread of 30, which fits a byte."""
    values = np.random.default_rng(seed).standard_normal(shape)
    return np.asarray(values * (30 if np.issubdtype(dtype, np.integer) else 1)).astype(dtype)


def below(limit: int, *shape: int, dtype: DTypeLike = np.int64) -> Array:
    return np.random.default_rng(1).integers(0, limit, shape).astype(dtype)


class Case:
    """An operand is an input, a `Constant` or None. `numpy` and `torch` take the inputs.

    The inputs' sizes are dynamic, but for the axes that are `fixed`. Results may differ from ONNX
    Runtime's by `tolerance`, as a share of their largest value.
    """

    def __init__(
        self,
        operator: str,
        *operands: Array | Constant | None,
        note: str = "",
        numpy: Function | None = None,
        torch: Function | None = None,
        fixed: Sequence[int] = (),
        outputs: int = 1,
        opset: int = OPSET,
        tolerance: float = 1e-4,
        **attributes: Any,
    ) -> None:
        self.operator, self.operands, self.attributes = operator, operands, attributes
        self.numpy, self.torch = numpy, torch
        self.fixed, self.outputs, self.opset = fixed, outputs, opset
        self.inputs = {
            f"x{i}": np.ascontiguousarray(x)
            for i, x in enumerate(operands)
            if isinstance(x, np.ndarray)
        }
        first = next(iter(self.inputs.values()))
        self.tolerance = max(tolerance, 4e-3) if first.dtype == np.float16 else tolerance
        self.name = f"{operator} {first.dtype}[{label(first.shape)}] {note}".strip()

    def model(self) -> onnx.ModelProto:
        def declare(name: str, x: Array) -> onnx.ValueInfoProto:
            shape = [
                n if axis in self.fixed else f"{name}_{axis}" for axis, n in enumerate(x.shape)
            ]
            kind = helper.np_dtype_to_tensor_dtype(x.dtype)
            return helper.make_tensor_value_info(name, kind, shape)

        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        results = [f"y{i}" for i in range(self.outputs)]
        graph = helper.make_graph(
            [helper.make_node(self.operator, names, results, **self.attributes)],
            self.operator,
            [declare(name, x) for name, x in self.inputs.items()],
            [helper.make_empty_tensor_value_info(name) for name in results],
            [
                numpy_helper.from_array(np.asarray(x.value), name)
                for name, x in zip(names, self.operands, strict=True)
                if isinstance(x, Constant)
            ],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)
