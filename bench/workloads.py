"""What is timed. To add a workload, subclass `Workload` and list it in `WORKLOADS`.

Every engine's process makes its own inputs and weights, so they are seeded.
"""

import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Size = tuple[int, ...]

CACHE = (
    Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pliant" / "bench"
)
FOUNDING = Path(__file__).resolve().parents[2] / "shared" / "founding"


class Workload(ABC):
    """One function, compiled once and run at several sizes."""

    name: str
    #: What the numbers of a size stand for.
    axes: str
    sizes: Sequence[Size]
    #: How far two engines may differ, as a share of the largest value in a result.
    tolerance = 1e-4
    #: The same function as MLIR text.
    mlir_file: Path | None = None

    @abstractmethod
    def inputs(self, size: Size) -> list[Array]:
        """Returns the inputs, in the order of the ONNX model's."""

    @abstractmethod
    def onnx_file(self) -> Path:
        """Downloads or generates the model, unless it is cached."""

    @abstractmethod
    def torch_function(self) -> Callable[..., Any]:
        """Returns a function from tensors to a list of tensors."""

    def mlir_arguments(self, inputs: list[Array]) -> list[Array]:
        return inputs


def label(size: Size) -> str:
    return "x".join(map(str, size))


def random_arrays(dtype: DTypeLike, *shapes: Size) -> list[Array]:
    generator = np.random.default_rng(0)
    return [
        generator.standard_normal(shape, np.float32).astype(dtype) for shape in shapes
    ]


def cached_model(
    name: str, graph: str, weights: Callable[[], dict[str, Array]] = dict
) -> Path:
    """Returns a file with `graph`, which is in ONNX's text syntax, and its named weights."""
    path = CACHE / f"{name}-{zlib.crc32(graph.encode()):08x}.onnx"
    if not path.exists():
        model = onnx.parser.parse_model(
            f'<ir_version: 9, opset_import: ["" : 18]> {graph}'
        )
        for weight, array in weights().items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, weight))
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(model.SerializeToString())
        partial.replace(path)
    return path


class MiniLM(Workload):
    name = "minilm"
    axes = "batch x length"
    sizes = ((1, 16), (1, 128), (8, 128), (1, 512))

    def inputs(self, size: Size) -> list[Array]:
        tokens = np.random.default_rng(0).integers(1000, 30000, size)
        return [tokens, np.ones_like(tokens), np.zeros_like(tokens)]

    def onnx_file(self) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))

    def torch_function(self) -> Callable[..., Any]:
        from transformers import AutoModel

        model = AutoModel.from_pretrained(
            "sentence-transformers/all-MiniLM-L6-v2"
        ).eval()
        model.pooler = None  # The ONNX model has none.
        return lambda tokens, mask, types: [
            model(tokens, mask, types).last_hidden_state
        ]


class Expert(Workload):
    """One expert of a mixture, in f16. The MLIR form takes its weights as arguments."""

    name = "expert"
    axes = "tokens"
    sizes = ((1,), (4,), (16,), (64,), (256,))
    # Engines differ in which intermediate values they round to f16.
    tolerance = 5e-3
    mlir_file = FOUNDING / "moe_expert.mlir"
    width, hidden = 4096, 14336

    def inputs(self, size: Size) -> list[Array]:
        return random_arrays(np.float16, (*size, self.width))

    @cached_property
    def weights(self) -> dict[str, Array]:
        """The matrices as PyTorch stores them, with a row for each output."""
        generator = np.random.default_rng(1)

        def matrix(outputs: int, inputs: int) -> Array:
            values = generator.random((outputs, inputs), np.float32) - 0.5
            return np.asarray(values * (12 / inputs) ** 0.5, np.float16)

        return {
            "gate": matrix(self.hidden, self.width),
            "up": matrix(self.hidden, self.width),
            "down": matrix(self.width, self.hidden),
        }

    def onnx_file(self) -> Path:
        graph = f"""
            expert (float16[tokens, {self.width}] x) => (float16[tokens, {self.width}] y) {{
                gated = MatMul(x, gate)
                opening = Sigmoid(gated)
                silu = Mul(gated, opening)
                raised = MatMul(x, up)
                hidden = Mul(silu, raised)
                y = MatMul(hidden, down)
            }}"""
        return cached_model(
            self.name, graph, lambda: {n: w.T for n, w in self.weights.items()}
        )

    def torch_function(self) -> Callable[..., Any]:
        import torch
        from torch.nn.functional import linear, silu

        gate, up, down = map(torch.from_numpy, self.weights.values())
        return lambda x: [linear(silu(linear(x, gate)) * linear(x, up), down)]

    def mlir_arguments(self, inputs: list[Array]) -> list[Array]:
        gate, up, down = self.weights.values()
        return [gate, *inputs, up, down]


class MatMul(Workload):
    name = "matmul"
    axes = "m x k x n"
    sizes = ((64, 64, 64), (500, 500, 500), (1500, 1500, 1500), (3, 4096, 1000))
    mlir_file = FOUNDING / "matmul.mlir"

    def inputs(self, size: Size) -> list[Array]:
        m, k, n = size
        return random_arrays(np.float32, (m, k), (k, n))

    def onnx_file(self) -> Path:
        graph = "matmul (float[m, k] a, float[k, n] b) => (float[m, n] c) { c = MatMul(a, b) }"
        return cached_model(self.name, graph)

    def torch_function(self) -> Callable[..., Any]:
        return lambda a, b: [a @ b]


class Scores(Workload):
    """Attention scores in f32, from queries and keys in f16."""

    name = "scores"
    axes = "length"
    sizes = ((32,), (200,), (1000,))
    mlir_file = FOUNDING / "batch_matmul.mlir"

    def inputs(self, size: Size) -> list[Array]:
        return random_arrays(np.float16, (24, *size, 128), (24, *size, 128))

    def onnx_file(self) -> Path:
        graph = """
            scores (float16[24, m, 128] q, float16[24, n, 128] k) => (float[24, m, n] scores) {
                queries = Cast <to = 1> (q)
                keys = Cast <to = 1> (k)
                columns = Transpose <perm = [0, 2, 1]> (keys)
                scores = MatMul(queries, columns)
            }"""
        return cached_model(self.name, graph)

    def torch_function(self) -> Callable[..., Any]:
        return lambda q, k: [q.float() @ k.float().mT]


WORKLOADS: dict[str, type[Workload]] = {
    w.name: w for w in (MiniLM, Expert, MatMul, Scores)
}
