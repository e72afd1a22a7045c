"""What is timed on a GPU: PyTorch modules with seeded weights, so that nothing is downloaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, bfloat16, float16, float32, nn
from torch.nn import functional

Size = tuple[int, ...]


class Function(nn.Module):  # type: ignore[misc]
    """`function` of the inputs, or of `parts` and the inputs."""

    def __init__(self, function: Callable[..., Any], parts: nn.Module | None = None) -> None:
        super().__init__()
        self.function, self.parts = function, parts

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs) if self.parts is None else self.function(self.parts, *inputs)


@dataclass(frozen=True)
class Workload:
    name: str
    dtype: torch.dtype
    build: Callable[[], Function]
    #: Takes a size's numbers. Floats are made as f32, and converted afterwards.
    make_inputs: Callable[..., list[Tensor]]
    #: The axes that differ between these two sizes are compiled as dynamic.
    examples: tuple[Size, Size]
    sizes: Sequence[Size]

    def module(self) -> nn.Module:
        torch.manual_seed(0)
        return self.build().to(self.dtype).eval()

    def inputs(self, size: Size) -> list[Tensor]:
        return [x.to(self.dtype) if x.is_floating_point() else x for x in self.make_inputs(*size)]

    def export(self) -> torch.export.ExportedProgram:
        first, second = map(self.inputs, self.examples)
        dynamic = tuple(
            {axis: torch.export.Dim.AUTO for axis in range(a.ndim) if a.size(axis) != b.size(axis)}
            for a, b in zip(first, second, strict=True)
        )
        return torch.export.export(self.module(), tuple(first), dynamic_shapes=(dynamic,))


def normal(*shapes: Size) -> list[Tensor]:
    return [torch.randn(shape) for shape in shapes]


def product(name: str, dtype: torch.dtype, sizes: list[Size], *, transposed: bool) -> Workload:
    """Sizes are rows x terms x columns."""
    return Workload(
        name,
        dtype,
        partial(Function, functional.linear if transposed else torch.matmul),
        lambda m, k, n: normal((m, k), (n, k) if transposed else (k, n)),
        ((3, 4, 5), (6, 7, 8)),
        sizes,
    )


def expert(width: int, hidden: int) -> Function:
    def forward(parts: nn.ModuleList, x: Tensor) -> Tensor:
        gate, up, down = parts
        return down(functional.silu(gate(x)) * up(x))

    shapes = (width, hidden), (width, hidden), (hidden, width)
    return Function(forward, nn.ModuleList(nn.Linear(*shape, bias=False) for shape in shapes))


def attention(name: str, heads: Size, width: int, sizes: list[Size], **options: bool) -> Workload:
    """`heads` are those of the queries and of the keys. Sizes are batch x queries x keys."""
    return Workload(
        name,
        float16,
        partial(Function, partial(functional.scaled_dot_product_attention, **options)),
        lambda b, m, n: normal((b, heads[0], m, width), *[(b, heads[1], n, width)] * 2),
        ((2, 5, 7), (3, 9, 11)),
        sizes,
    )


def on_rows(name: str, function: Callable[[Tensor], Tensor], dtype: torch.dtype) -> Workload:
    sizes = [(8192, 4096), (200_000, 130)]
    inputs = lambda *shape: normal(shape)  # noqa: E731
    return Workload(name, dtype, partial(Function, function), inputs, ((3, 4), (5, 6)), sizes)


def minilm() -> Function:
    """The layers of all-MiniLM-L6-v2."""
    from transformers import BertConfig, BertModel

    sizes = {"num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
    model = BertModel(BertConfig(hidden_size=384, **sizes), add_pooling_layer=False)
    return Function(lambda model, *inputs: model(*inputs).last_hidden_state, model)


def text(batch: int, length: int) -> list[Tensor]:
    tokens = torch.randint(1000, (batch, length))
    return [tokens, torch.ones_like(tokens)]


def resnet18() -> Function:
    from transformers import ResNetConfig, ResNetModel

    config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    return Function(lambda model, x: model(x).pooler_output, ResNetModel(config))


#: Those of SmolLM2-135M.
LAYERS, KEY_HEADS, HEAD_WIDTH = 30, 3, 64


def decoder() -> Function:
    from transformers import DynamicCache, LlamaConfig, LlamaForCausalLM

    def forward(model: nn.Module, tokens: Tensor, at: Tensor, *past: Tensor) -> list[Tensor]:
        cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = model(tokens, position_ids=at, past_key_values=cache, logits_to_keep=1).logits
        return [logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))]

    config = LlamaConfig(
        vocab_size=49152,
        hidden_size=9 * HEAD_WIDTH,
        intermediate_size=1536,
        num_hidden_layers=LAYERS,
        num_attention_heads=9,
        num_key_value_heads=KEY_HEADS,
    )
    return Function(forward, LlamaForCausalLM(config))


def step(new: int, cached: int) -> list[Tensor]:
    cache = normal(*[(1, KEY_HEADS, cached, HEAD_WIDTH)] * 2 * LAYERS)
    return [torch.randint(1000, (1, new)), torch.arange(cached, cached + new)[None], *cache]


PRODUCTS: list[Size] = [
    (17, 129, 15),
    (1000, 1001, 999),
    (1000, 1032, 1064),
    (2000, 2056, 2104),
    (4096, 4096, 4096),
    (5000, 4104, 3000),
    (4097, 4095, 4099),
    (8192, 8192, 8192),
    (200, 40000, 136),
]
ENCODED: list[Size] = [(1, 16), (1, 128), (8, 128), (1, 512), (64, 256)]
ATTENDED: list[Size] = [(8, 500, 500), (2, 2048, 2048), (1, 8000, 8000)]

WORKLOADS = {
    workload.name: workload
    for workload in [
        product("product", float16, PRODUCTS, transposed=False),
        product("linear", float16, PRODUCTS, transposed=True),
        product("linear-bf16", bfloat16, [(5000, 4104, 3000)], transposed=True),
        product("product-f32", float32, [(1000, 1001, 999), (4096,) * 3], transposed=False),
        Workload(
            "expert",
            float16,
            partial(expert, 4096, 14336),
            lambda tokens: normal((tokens, 4096)),
            ((3,), (4,)),
            [(1,), (16,), (64,), (300,), (2000,)],
        ),
        attention("attention-64", (16, 16), 64, ATTENDED),
        attention("attention-128", (16, 16), 128, ATTENDED),
        attention("attention-causal", (16, 16), 128, ATTENDED, is_causal=True),
        attention("attention-step", (32, 8), 128, [(1, 1, 1000), (8, 1, 16000)], enable_gqa=True),
        on_rows("gelu", functional.gelu, float16),
        on_rows("softmax", partial(torch.softmax, dim=1), float16),
        on_rows("norm", lambda x: functional.layer_norm(x, x.shape[1:]), float32),
        on_rows("transpose", lambda x: x.T.contiguous(), float32),
        on_rows("column-sums", partial(torch.sum, dim=0), float32),
        on_rows("sum", torch.sum, float32),
        Workload("minilm", float16, minilm, text, ((2, 9), (3, 11)), ENCODED),
        Workload("minilm-f32", float32, minilm, text, ((2, 9), (3, 11)), ENCODED),
        Workload(
            "resnet18",
            float16,
            resnet18,
            lambda batch, height, width: normal((batch, 3, height, width)),
            ((2, 128, 160), (3, 192, 224)),
            [(1, 224, 224), (64, 224, 224)],
        ),
        Workload(
            "decoder", float16, decoder, step, ((3, 5), (4, 7)), [(1, 32), (1, 1000), (512, 8)]
        ),
    ]
}
