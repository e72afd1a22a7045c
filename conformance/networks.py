"""Networks in PyTorch, and their export to ONNX with dynamic sizes."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForCausalLM, DynamicCache, ResNetForImageClassification

#: Each input by name: an example, and the names of its dynamic axes.
Inputs = dict[str, tuple[Tensor, dict[int, str]]]


class Network(nn.Module):  # type: ignore[misc]
    """Calls `function` with `parts`, which has the weights, and then the inputs."""

    def __init__(self, parts: nn.Module, function: Callable[..., Any], inputs: Inputs) -> None:
        super().__init__()
        self.parts, self.function, self.inputs = parts, function, inputs
        self.eval()

    def forward(self, *arguments: Tensor) -> Any:
        return self.function(self.parts, *arguments)

    def export(self, path: Path) -> None:
        examples, axes = zip(*self.inputs.values(), strict=True)
        torch.onnx.export(
            self,
            examples,
            path,
            input_names=list(self.inputs),
            dynamic_shapes=(axes,),
            opset_version=18,
            verbose=False,
        )


def minilm() -> Network:
    axes = {0: "batch", 1: "length"}
    names = ("input_ids", "attention_mask", "token_type_ids")
    return Network(
        AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2"),
        lambda model, *inputs: model(*inputs).last_hidden_state,
        {name: (torch.ones(2, 5, dtype=torch.int64), axes) for name in names},
    )


def decoder(repository: str) -> Network:
    """From new tokens, a mask, positions and the cache, to logits and the longer cache."""

    def forward(model: nn.Module, tokens: Tensor, mask: Tensor, at: Tensor, *past: Tensor) -> Any:
        cache = DynamicCache(config=model.config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            # `update` would copy them, and the model copies them again as it appends.
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        result = model(tokens, attention_mask=mask, position_ids=at, past_key_values=cache)
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    model = AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    width = config.hidden_size // config.num_attention_heads
    inputs: Inputs = {
        "input_ids": (torch.ones(2, 3, dtype=torch.int64), {0: "batch", 1: "new"}),
        "attention_mask": (torch.ones(2, 8, dtype=torch.int64), {0: "batch", 1: "total"}),
        "position_ids": (torch.arange(5, 8).repeat(2, 1), {0: "batch", 1: "new"}),
    }
    for number in range(2 * config.num_hidden_layers):
        inputs[f"past_{number}"] = (torch.zeros(2, heads, 5, width), {0: "batch", 2: "past"})
    return Network(model, forward, inputs)


def resnet18() -> Network:
    return Network(
        ResNetForImageClassification.from_pretrained("microsoft/resnet-18"),
        lambda model, images: model(images).logits,
        {"images": (torch.zeros(2, 3, 224, 224), {0: "batch", 2: "height", 3: "width"})},
    )


def perceptron(*widths: int) -> nn.Module:
    pairs = [(nn.Linear(inputs, outputs), nn.ReLU()) for inputs, outputs in pairwise(widths)]
    return nn.Sequential(*(layer for pair in pairs for layer in pair))[:-1]


def dlrm(tables: int, rows: int) -> Network:
    """Dense features, and for each table its indices and where each sample's start."""

    def forward(parts: nn.ModuleDict, dense: Tensor, *sparse: Tensor) -> Tensor:
        pairs = zip(parts["bags"], sparse[::2], sparse[1::2], strict=True)
        features = [parts["bottom"](dense), *(bag(i, starts) for bag, i, starts in pairs)]
        stacked = torch.stack(features, 1)
        above, beside = torch.triu_indices(tables + 1, tables + 1, 1)
        interactions = (stacked @ stacked.mT)[:, above, beside]
        return parts["top"](torch.cat([features[0], interactions], 1)).sigmoid()

    torch.manual_seed(0)
    width = 16
    parts = nn.ModuleDict(
        {
            "bags": nn.ModuleList(nn.EmbeddingBag(rows, width, mode="sum") for _ in range(tables)),
            "bottom": perceptron(13, 64, width),
            "top": perceptron(width + tables * (tables + 1) // 2, 64, 1),
        }
    )
    inputs: Inputs = {"dense": (torch.zeros(3, 13), {0: "batch"})}
    for table in range(tables):
        inputs[f"indices_{table}"] = (torch.arange(7), {0: f"count_{table}"})
        inputs[f"starts_{table}"] = (torch.tensor([0, 2, 5]), {0: "batch"})
    return Network(parts, forward, inputs)


def mixture(width: int, experts: int) -> Network:
    """Each token goes to two experts. The second result counts each expert's tokens."""

    def forward(parts: nn.ModuleDict, tokens: Tensor) -> Sequence[Tensor]:
        scores, chosen = parts["router"](tokens).topk(2)
        shares, mixed, loads = scores.softmax(-1), torch.zeros_like(tokens), []
        for number, expert in enumerate(parts["experts"]):
            rows, ranks = torch.nonzero(chosen == number).unbind(1)
            mixed = mixed.index_add(0, rows, expert(tokens[rows]) * shares[rows, ranks, None])
            loads.append(torch.ones_like(rows).sum())
        return mixed, torch.stack(loads)

    torch.manual_seed(0)
    all_experts = nn.ModuleList(perceptron(width, 4 * width, width) for _ in range(experts))
    parts = nn.ModuleDict({"router": nn.Linear(width, experts), "experts": all_experts})
    return Network(parts, forward, {"tokens": (torch.randn(64, width), {0: "tokens"})})


def detection_head(channels: int) -> Network:
    """From a feature map to the boxes, scores and classes that survive suppression."""

    def forward(head: nn.Module, features: Tensor) -> Sequence[Tensor]:
        cells = head(features).flatten(2)
        axes = [torch.arange(size, dtype=torch.float32) for size in features.shape[2:]]
        centers = torch.stack(torch.meshgrid(axes, indexing="ij")).flatten(1)
        reach = 2 * cells[:, :4].exp()
        boxes = torch.cat([centers - reach[:, :2], centers + reach[:, 2:]], 1).mT
        scores = cells[:, 4:].sigmoid()
        limits = [torch.tensor([20]), torch.tensor([0.4]), torch.tensor([0.55])]
        kept = torch.onnx.ops.symbolic(
            "NonMaxSuppression",
            [boxes, scores, *limits],
            dtype=torch.int64,
            shape=[torch.nonzero(scores).shape[0], 3],
        )
        image, kind, box = kept.unbind(1)
        return boxes[image, box], scores[image, kind, box], kept

    torch.manual_seed(0)
    head = nn.Sequential(nn.Conv2d(channels, 32, 3, padding=1), nn.SiLU(), nn.Conv2d(32, 4 + 5, 1))
    axes = {0: "batch", 2: "height", 3: "width"}
    return Network(head, forward, {"features": (torch.randn(2, channels, 9, 7), axes)})
