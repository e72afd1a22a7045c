"""The experts of one layer of Mixtral-8x7B, at their real size, with random 4-bit weights."""

from pathlib import Path

import numpy as np

from bench.workload import Array, Group, Size, Workload, cached_model, random_arrays


class MixtralExperts(Workload):
    """The router and ONNX Runtime's `QMoE`: 1.4 G parameters, of which a token reads a quarter."""

    name = "mixtral-int4"
    group = Group.QUANTIZED
    multiplies_integers = True
    # Each engine rounds the activations to bytes in its own way.
    tolerance = 0.05
    axes = "tokens"
    sizes = ((1,), (16,), (256,))
    experts, chosen, width, hidden, block = 8, 2, 4096, 14336, 32

    def inputs(self, size: Size) -> list[Array]:
        return random_arrays(np.float32, (*size, self.width))

    def share_read(self, size: Size) -> float:
        """That of the experts which some token chooses, on average."""
        return 1 - (1 - self.chosen / self.experts) ** size[0]

    def weights(self) -> dict[str, Array]:
        """The gate and the linear factor alternate in `up`. Each layer keeps its input's scale."""
        generator = np.random.default_rng(1)
        router = generator.standard_normal((self.width, self.experts), np.float32)
        made: dict[str, Array] = {"router": router / np.float32(self.width**0.5)}
        for name, outputs, terms in (
            ("up", 2 * self.hidden, self.width),
            ("down", self.width, self.hidden),
        ):
            made[name] = generator.integers(0, 256, (self.experts, outputs, terms // 2), np.uint8)
            steps = generator.random((self.experts, outputs, terms // self.block), np.float32)
            made[f"{name}_scales"] = (steps - np.float32(0.5)) * np.float32(0.75 / terms**0.5)
        return made

    def onnx_file(self) -> Path:
        tensor = f"float[tokens, {self.width}]"
        graph = f"""
            experts ({tensor} x) => ({tensor} y) {{
                logits = MatMul(x, router)
                y = com.microsoft.QMoE <
                    k = {self.chosen}, normalize_routing_weights = 1, activation_type = "swiglu",
                    swiglu_fusion = 1, expert_weight_bits = 4, block_size = {self.block},
                    accuracy_level = 4
                > (x, logits, up, up_scales, , down, down_scales)
            }}"""
        return cached_model(self.name, graph, self.weights)
