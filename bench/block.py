"""One transformer block, written three times: for ONNX, for PyTorch and for JAX."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bench.workload import Array, Size, Workload, cached_model, random_arrays


class Block(Workload):
    """Norms come first. ONNX has an op for each norm and softmax, where JAX spells them out."""

    name = "block"
    axes = "batch x length"
    sizes = ((1, 16), (1, 128), (8, 128), (1, 512))
    varied = 1
    width, heads, hidden = 384, 12, 1536
    jax_shapes = (f"batch, length, {width}",)

    def inputs(self, size: Size) -> list[Array]:
        return random_arrays(np.float32, (*size, self.width))

    @cached_property
    def weights(self) -> dict[str, Array]:
        """A matrix `w` and a bias `b` for each layer. A norm's `w` is a vector."""
        shapes: dict[str, Size] = dict.fromkeys("qkvo", (self.width, self.width))
        shapes |= {"up": (self.width, self.hidden), "down": (self.hidden, self.width)}
        shapes |= dict.fromkeys("12", (self.width,))
        matrices = random_arrays(np.float32, *shapes.values())
        biases = random_arrays(np.float32, *(shape[-1:] for shape in shapes.values()))
        return {
            prefix + name: x / np.float32(len(x) ** 0.5 if x.ndim == 2 else 1)
            for prefix, arrays in (("w", matrices), ("b", biases))
            for name, x in zip(shapes, arrays, strict=True)
        }

    def onnx_file(self) -> Path:
        depth, tensor = self.width // self.heads, f"float[batch, length, {self.width}]"

        def linear(name: str, x: str) -> str:
            return f"p{name} = MatMul({x}, w{name}) {name} = Add(p{name}, b{name})"

        graph = f"""
            block ({tensor} x) => ({tensor} y)
            <int64[4] split = {{0, 0, {self.heads}, {depth}}},
             int64[3] whole = {{0, 0, {self.width}}}, float scale = {{{depth**-0.5}}},
             float half = {{0.5}}, float one = {{1}}, float root = {{{2**0.5}}}> {{
                h = LayerNormalization(x, w1, b1)
                {linear("q", "h")} qs = Reshape(q, split) qt = Transpose <perm = [0, 2, 1, 3]> (qs)
                {linear("k", "h")} ks = Reshape(k, split) kt = Transpose <perm = [0, 2, 3, 1]> (ks)
                {linear("v", "h")} vs = Reshape(v, split) vt = Transpose <perm = [0, 2, 1, 3]> (vs)
                dots = MatMul(qt, kt) scores = Mul(dots, scale) shares = Softmax(scores)
                mixed = MatMul(shares, vt) back = Transpose <perm = [0, 2, 1, 3]> (mixed)
                joined = Reshape(back, whole) {linear("o", "joined")} middle = Add(x, o)
                g = LayerNormalization(middle, w2, b2) {linear("up", "g")}
                scaled = Div(up, root) erf = Erf(scaled) gate = Add(erf, one)
                halved = Mul(up, half) gelu = Mul(halved, gate)
                {linear("down", "gelu")} y = Add(middle, down)
            }}"""
        return cached_model(self.name, graph, lambda: self.weights)

    def torch_function(self) -> Callable[..., Any]:
        import torch
        from torch.nn import functional

        w = {name: torch.from_numpy(x) for name, x in self.weights.items()}

        def linear(name: str, x: Any) -> Any:
            return x @ w["w" + name] + w["b" + name]

        def block(x: Any) -> list[Any]:
            h = functional.layer_norm(x, [self.width], w["w1"], w["b1"])
            heads = (linear(n, h).unflatten(-1, (self.heads, -1)).transpose(1, 2) for n in "qkv")
            mixed = functional.scaled_dot_product_attention(*heads)
            x = x + linear("o", mixed.transpose(1, 2).flatten(2))
            h = functional.layer_norm(x, [self.width], w["w2"], w["b2"])
            return [x + linear("down", functional.gelu(linear("up", h)))]

        return block

    def jax_function(self) -> Callable[..., Any]:
        import jax
        import jax.numpy as jnp

        w, depth = self.weights, self.width // self.heads

        def linear(name: str, x: Any) -> Any:
            return x @ w["w" + name] + w["b" + name]

        def norm(name: str, x: Any) -> Any:
            centered = x - x.mean(-1, keepdims=True)
            variance = jnp.square(centered).mean(-1, keepdims=True)
            return centered * jax.lax.rsqrt(variance + 1e-5) * w["w" + name] + w["b" + name]

        def block(x: Any) -> list[Any]:
            h = norm("1", x)
            q, k, v = (linear(n, h).reshape(*x.shape[:2], self.heads, depth) for n in "qkv")
            shares = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) * depth**-0.5)
            x = x + linear("o", jnp.einsum("bhqk,bkhd->bqhd", shares, v).reshape(x.shape))
            return [x + linear("down", jax.nn.gelu(linear("up", norm("2", x)), approximate=False))]

        return block
