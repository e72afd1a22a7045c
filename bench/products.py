"""Workloads that are matrix products."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.workload import FOUNDING, Array, Group, Size, Workload, cached_model, random_arrays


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
        return cached_model(self.name, graph, lambda: {n: w.T for n, w in self.weights.items()})

    def torch_function(self) -> Callable[..., Any]:
        import torch
        from torch.nn.functional import linear, silu

        gate, up, down = map(torch.from_numpy, self.weights.values())
        return lambda x: [linear(silu(linear(x, gate)) * linear(x, up), down)]

    def jax_function(self) -> Callable[..., Any]:
        import jax

        def expert(weights: list[Any], x: Any) -> list[Any]:
            gate, up, down = weights
            return [(jax.nn.silu(x @ gate.T) * (x @ up.T)) @ down.T]

        return partial(jax.jit(expert), jax.device_put(list(self.weights.values())))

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

    def jax_function(self) -> Callable[..., Any]:
        import jax

        return partial(jax.jit(self.torch_function()))


class MatMulInteger(Workload):
    """Unsigned bytes times a square matrix of constant signed ones, summed in i32."""

    group = Group.INTEGER
    multiplies_integers = True
    axes = "rows"
    tolerance = 0
    width: int

    def inputs(self, size: Size) -> list[Array]:
        # On AVX2, the rivals' sums would saturate with an eighth bit. No engine knows it is absent.
        return [np.random.default_rng(0).integers(0, 128, (*size, self.width), np.uint8)]

    def onnx_file(self) -> Path:
        n = self.width
        graph = f"product (uint8[m, {n}] a) => (int32[m, {n}] c) {{ c = MatMulInteger(a, b) }}"
        generator = np.random.default_rng(1)
        return cached_model(
            self.name, graph, lambda: {"b": generator.integers(-128, 128, (n, n), np.int8)}
        )


class MatMulInteger1024(MatMulInteger):
    name, width = "int8-1024", 1024
    sizes = ((256,), (1024,))


class MatMulInteger4096(MatMulInteger):
    name, width = "int8-4096", 4096
    sizes = ((128,), (512,))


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

    def jax_function(self) -> Callable[..., Any]:
        import jax

        return partial(
            jax.jit(lambda q, k: [jax.numpy.matmul(q, k.mT, preferred_element_type="float32")])
        )
