"""One layer of Mixtral-8x7B, at its real size, with random 4-bit weights."""

from pathlib import Path

import numpy as np

from bench.workload import Array, Group, Size, Workload, cached_model, random_arrays


class MixtralLayer(Workload):
    """Attention over a cache, and then the experts, in ONNX Runtime's operators.

    Each engine rounds the activations to bytes in its own way. So that they still choose the same
    experts, the router reads one feature for each, which are far apart and which attention leaves.
    """

    name = "mixtral-int4"
    group = Group.QUANTIZED
    multiplies_integers = True
    tolerance = 0.05
    axes = "new tokens"
    sizes = ((1,), (16,), (256,))
    experts, chosen, width, hidden, block = 8, 2, 4096, 14336, 32
    heads, key_heads, head_width, cached, positions = 32, 8, 128, 256, 4096

    def inputs(self, size: Size) -> list[Array]:
        (tokens,), cache = size, (1, self.key_heads, self.cached, self.head_width)
        x, keys, values = random_arrays(np.float32, (1, tokens, self.width), cache, cache)
        ranks = np.tile(np.linspace(-2, 2, self.experts), (tokens, 1))
        x[0, :, : self.experts] = np.random.default_rng(2).permuted(ranks, axis=1)
        total = self.cached + tokens
        return [x, keys, values, np.array([total - 1], np.int32), np.array(total, np.int32)]

    def share_read(self, size: Size) -> float:
        """All of attention's weights, and the experts that some token chooses, on average."""
        attention = 2 * (self.heads + self.key_heads) * self.head_width
        experts = 3 * self.hidden * self.experts
        idle = (1 - self.chosen / self.experts) ** size[0]
        return float(1 - idle * experts / (attention + experts))

    def weights(self) -> dict[str, Array]:
        """The gate and the linear factor alternate in `up`. Each matrix keeps its input's scale."""
        generator, shared = np.random.default_rng(1), self.key_heads * self.head_width
        frequencies = 1e6 ** -(np.arange(0, self.head_width, 2) / self.head_width)
        angles = np.outer(np.arange(self.positions), frequencies)
        made: dict[str, Array] = {
            "cos": np.cos(angles).astype(np.float32),
            "sin": np.sin(angles).astype(np.float32),
            "gain": generator.uniform(0.9, 1.1, self.width).astype(np.float32),
            "router": np.eye(self.width, self.experts, dtype=np.float32),
            "rows": np.array([-1, self.experts]),
        }
        made["gain"][: self.experts] = 1
        for name, *outputs, terms in (
            ("qkv", self.width + 2 * shared, self.width),
            ("out", self.width, self.width),
            ("up", self.experts, 2 * self.hidden, self.width),
            ("down", self.experts, self.width, self.hidden),
        ):
            blocks = terms // self.block
            row = (blocks, self.block // 2) if len(outputs) == 1 else (terms // 2,)
            made[name] = generator.integers(0, 256, (*outputs, *row), np.uint8)
            steps = generator.random((*outputs, blocks), np.float32)
            made[f"{name}_scales"] = (steps - np.float32(0.5)) * np.float32(0.75 / terms**0.5)
        made["out_scales"][: self.experts] = 0
        return made

    def onnx_file(self) -> Path:
        tensor = f"float[1, tokens, {self.width}]"
        past, present = (
            f"float[1, {self.key_heads}, {length}, {self.head_width}]"
            for length in ("past", "total")
        )
        product = f"K = {self.width}, bits = 4, block_size = {self.block}, accuracy_level = 4"
        graph = f"""
            layer ({tensor} x, {past} past_keys, {past} past_values, int32[1] last, int32 length)
                => ({tensor} y, {present} keys, {present} values) {{
                normal = SimplifiedLayerNormalization <epsilon = 1e-5> (x, gain)
                packed = com.microsoft.MatMulNBits <
                    {product}, N = {(self.heads + 2 * self.key_heads) * self.head_width}
                > (normal, qkv, qkv_scales)
                seen, keys, values = com.microsoft.GroupQueryAttention <
                    num_heads = {self.heads}, kv_num_heads = {self.key_heads}, do_rotary = 1
                > (packed, , , past_keys, past_values, last, length, cos, sin)
                mixed = com.microsoft.MatMulNBits <{product}, N = {self.width}> (
                    seen, out, out_scales)
                middle = Add(x, mixed)
                routed = SimplifiedLayerNormalization <epsilon = 1e-5> (middle, gain)
                scores = MatMul(routed, router)
                logits = Reshape(scores, rows)
                answer = com.microsoft.QMoE <
                    k = {self.chosen}, normalize_routing_weights = 1, activation_type = "swiglu",
                    swiglu_fusion = 1, expert_weight_bits = 4, block_size = {self.block},
                    accuracy_level = 4
                > (routed, logits, up, up_scales, , down, down_scales)
                y = Add(middle, answer)
            }}"""
        return cached_model(self.name, graph, self.weights)
