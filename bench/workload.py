"""What is timed. To add a workload, subclass `Workload` and list it in `__main__.py`.

Every engine's process makes its own inputs and weights, so they are seeded.
"""

import math
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Size = tuple[int, ...]

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pliant" / "bench"
FOUNDING = Path(__file__).resolve().parents[2] / "shared" / "founding"


class Group(Enum):
    """The workloads of a group share one figure."""

    MODELS = "real models"
    KERNELS = "small kernels and loops"
    QUANTIZED = "quantized and optimized models"
    INTEGER = "integer products"

    @property
    def is_float(self) -> bool:
        return self in (Group.MODELS, Group.KERNELS)


class Workload(ABC):
    """One function, compiled once and run at several sizes."""

    name: str
    group = Group.KERNELS
    #: Whether its products are measured against the integer peak.
    multiplies_integers = False
    #: What the numbers of a size stand for.
    axes: str
    sizes: Sequence[Size]
    #: Which number of a size changes when every call has a new size.
    varied = 0
    #: What that number has to be a multiple of.
    step = 1
    #: The most that the model allows that number to be.
    most_varied = math.inf
    #: How far two engines may differ, as a share of the largest value in a result.
    tolerance = 1e-4
    #: Whether `compared` keeps the results' values, so that a difference is an error.
    compares_values = True
    #: The same function as MLIR text.
    mlir_file: Path | None = None
    #: The symbolic shapes of the f32 inputs, with which `jax_function` is exported.
    jax_shapes: Sequence[str] = ()

    @abstractmethod
    def inputs(self, size: Size) -> list[Array]:
        """Returns the inputs, in the order of the ONNX model's."""

    @abstractmethod
    def onnx_file(self) -> Path:
        """Downloads or generates the model, unless it is cached."""

    def expected(self, size: Size) -> list[Array] | None:
        """What Pliant's results are compared with, if the rivals' own may be wrong."""
        return None

    def compared(self, results: list[Array]) -> list[Array]:
        """What engines have to agree on."""
        return results

    def share_read(self, size: Size) -> float:
        """How much of its products' operands a call has to read."""
        return 1

    def torch_function(self) -> Callable[..., Any]:
        """Returns a function from tensors to a list of tensors. Most float workloads have one."""
        raise NotImplementedError

    def jax_function(self) -> Callable[..., Any]:
        """The same in JAX, if the workload exists there."""
        raise NotImplementedError

    def mlir_arguments(self, inputs: list[Array]) -> list[Array]:
        return inputs

    def sizes_near(self, size: Size, count: int) -> list[Size]:
        """The next sizes above `size`, or below it if the model has no room for them."""
        before, number, after = size[: self.varied], size[self.varied], size[self.varied + 1 :]
        step = self.step if number + count * self.step <= self.most_varied else -self.step
        return [(*before, number + step * steps, *after) for steps in range(1, count + 1)]


def label(size: Size) -> str:
    return "x".join(map(str, size))


class ModelFile(NamedTuple):
    #: With the files that hold its weights.
    bytes: int
    #: Those of the f32 matrices and filters that bf16 or f16 would hold exactly.
    narrowable_bytes: int


def fits_16_bits(x: Array) -> bool:
    with np.errstate(over="ignore"):
        return not (x.view(np.uint32) & 0xFFFF).any() or np.array_equal(x.astype(np.float16), x)


def examine(path: Path) -> ModelFile:
    weights = onnx.load(path, load_external_data=False).graph.initializer
    names = {it.value for weight in weights for it in weight.external_data if it.key == "location"}
    matrices = (
        onnx.numpy_helper.to_array(weight, str(path.parent))
        for weight in weights
        if weight.data_type == onnx.TensorProto.FLOAT and len(weight.dims) > 1
    )
    return ModelFile(
        sum(file.stat().st_size for file in [path, *(path.parent / name for name in names)]),
        # The first row settles it for nearly every other weight.
        sum(x.nbytes for x in matrices if fits_16_bits(x[:1]) and fits_16_bits(x)),
    )


def random_arrays(dtype: DTypeLike, *shapes: Size) -> list[Array]:
    generator = np.random.default_rng(0)
    return [generator.standard_normal(shape, np.float32).astype(dtype) for shape in shapes]


def cached_model(name: str, graph: str, weights: Callable[[], dict[str, Array]] = dict) -> Path:
    """Returns a file with `graph`, which is in ONNX's text syntax, and its named weights."""
    path = CACHE / f"{name}-{zlib.crc32(graph.encode()):08x}.onnx"
    if not path.exists():
        opsets = '"" : 18' + (', "com.microsoft" : 1' if "com.microsoft" in graph else "")
        model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{opsets}]> {graph}")
        for weight, array in weights().items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, weight))
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(model.SerializeToString())
        partial.replace(path)
    return path
