"""Workloads that go round a loop."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.workload import Array, Size, Workload, cached_model, random_arrays


class While(Workload):
    """Shrinks a state through a small layer until it is small, which takes some hundred trips."""

    name = "while"
    axes = "batch"
    sizes = ((1,), (64,))
    width, decay, threshold = 32, 0.98, 0.01

    def inputs(self, size: Size) -> list[Array]:
        return random_arrays(np.float32, (*size, self.width))

    @cached_property
    def rotation(self) -> Array:
        (matrix,) = random_arrays(np.float32, (self.width, self.width))
        return np.asarray(np.linalg.qr(matrix).Q * self.decay, np.float32)

    def onnx_file(self) -> Path:
        state = f"float[batch, {self.width}]"
        graph = f"""
            shrink ({state} x) => ({state} y) {{
                go = Constant <value = bool {{1}}> ()
                most = Constant <value = int64 {{100000}}> ()
                y = Loop(most, go, x) <body = step (int64 i, bool on, {state} v)
                        => (bool more, {state} w) {{
                    threshold = Constant <value = float {{{self.threshold}}}> ()
                    turned = MatMul(v, rotation)
                    w = Tanh(turned)
                    sizes = Abs(w)
                    largest = ReduceMax <keepdims = 0> (sizes)
                    more = Greater(largest, threshold)
                }}>
            }}"""
        return cached_model(self.name, graph, lambda: {"rotation": self.rotation})

    def torch_function(self) -> Callable[..., Any]:
        import torch

        rotation = torch.from_numpy(self.rotation)

        def shrink(x: Any) -> list[Any]:
            while x.abs().max() > self.threshold:
                x = torch.tanh(x @ rotation)
            return [x]

        return shrink

    def jax_function(self) -> Callable[..., Any]:
        import jax

        loop = partial(
            jax.lax.while_loop,
            lambda x: abs(x).max() > self.threshold,
            lambda x: jax.numpy.tanh(x @ self.rotation),
        )
        return partial(jax.jit(lambda x: [loop(x)]))


class Lstm(Workload):
    name = "lstm"
    axes = "length x batch"
    sizes = ((100, 1), (100, 64))
    width = 256

    def inputs(self, size: Size) -> list[Array]:
        return random_arrays(np.float32, (*size, self.width))

    @cached_property
    def weights(self) -> list[Array]:
        """For the input, the state, and the bias. The gates are input, output, forget and cell."""
        shapes = [(4, self.width, self.width), (4, self.width, self.width), (4, self.width)]
        return [x / np.float32(self.width**0.5) for x in random_arrays(np.float32, *shapes)]

    def onnx_file(self) -> Path:
        graph = f"""
            lstm (float[length, batch, {self.width}] x)
                    => (float[length, 1, batch, {self.width}] y) {{
                y = LSTM <hidden_size = {self.width}> (x, w, r, b)
            }}"""

        def weights() -> dict[str, Array]:
            w, r, b = self.weights
            w, r = (x.reshape(1, -1, self.width) for x in (w, r))
            return {"w": w, "r": r, "b": np.append(b, 0 * b)[None]}

        return cached_model(self.name, graph, weights)

    def torch_function(self) -> Callable[..., Any]:
        import torch

        lstm = torch.nn.LSTM(self.width, self.width).eval()
        for parameter, x in zip(
            lstm.parameters(), [*self.weights, 0 * self.weights[2]], strict=True
        ):
            parameter.data = torch.from_numpy(x[[0, 2, 3, 1]]).flatten(0, 1)
        return lambda x: [lstm(x)[0][:, None]]

    def jax_function(self) -> Callable[..., Any]:
        import jax
        from jax import numpy as jnp

        w, r, b = (x.reshape(4 * self.width, -1).T for x in self.weights)

        def step(state: tuple[Any, Any], driven: Any) -> tuple[tuple[Any, Any], Any]:
            opening, output, forget, cell = jnp.split(driven + state[0] @ r, 4, -1)
            cell = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(opening) * jnp.tanh(cell)
            hidden = jax.nn.sigmoid(output) * jnp.tanh(cell)
            return (hidden, cell), hidden[None]

        return partial(jax.jit(lambda x: [jax.lax.scan(step, (0 * x[0], 0 * x[0]), x @ w + b)[1]]))
