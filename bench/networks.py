"""Networks that only the benchmark uses. Weights that are not pretrained are seeded."""

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForCTC, ConvNextConfig, ConvNextForImageClassification

from conformance.networks import Inputs, Network

_IMAGES: Inputs = {"images": (torch.zeros(2, 3, 224, 224), {0: "batch", 2: "height", 3: "width"})}


def mixture(width: int, hidden: int, count: int) -> Network:
    """Each token goes to the two gated experts that score highest."""

    def forward(parts: nn.ModuleDict, tokens: Tensor) -> Tensor:
        scores, chosen = parts["router"](tokens).topk(2)
        shares, mixed = scores.softmax(-1), torch.zeros_like(tokens)
        for number, (gate, up, down) in enumerate(parts["experts"]):
            rows, ranks = torch.nonzero(chosen == number).unbind(1)
            routed = tokens[rows]
            result = down(nn.functional.silu(gate(routed)) * up(routed))
            mixed = mixed.index_add(0, rows, result * shares[rows, ranks, None])
        return mixed

    torch.manual_seed(0)
    shapes = [(width, hidden), (width, hidden), (hidden, width)]
    experts = nn.ModuleList(
        nn.ModuleList(nn.Linear(*shape, bias=False) for shape in shapes) for _ in range(count)
    )
    parts = nn.ModuleDict({"router": nn.Linear(width, count, bias=False), "experts": experts})
    return Network(parts, forward, {"tokens": (torch.randn(64, width), {0: "tokens"})})


def _layer(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    nn.init.kaiming_normal_(convolution.weight)
    norm = nn.BatchNorm2d(outputs)
    nn.init.normal_(norm.bias, std=0.1)
    return [convolution, norm, nn.ReLU6()]


class _Bottleneck(nn.Sequential):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int, expansion: int, stride: int) -> None:
        wide = inputs * expansion
        widen = _layer(inputs, wide, 1) if expansion > 1 else []
        super().__init__(
            *widen, *_layer(wide, wide, 3, stride, wide), *_layer(wide, outputs, 1)[:-1]
        )
        self.is_residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x) if self.is_residual else super().forward(x)


def mobilenet_v2() -> Network:
    torch.manual_seed(0)
    layers, channels = _layer(3, 32, 3, 2), 32
    stages = [
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ]
    for expansion, outputs, repeats, first_stride in stages:
        for stride in [first_stride] + [1] * (repeats - 1):
            layers.append(_Bottleneck(channels, outputs, expansion, stride))
            channels = outputs
    parts = nn.ModuleList(
        [nn.Sequential(*layers, *_layer(channels, 1280, 1)), nn.Linear(1280, 1000)]
    )
    return Network(parts, lambda parts, images: parts[1](parts[0](images).mean((2, 3))), _IMAGES)


def convnext() -> Network:
    """ConvNeXt-T. Its blocks' scales start so small that no error in them would show."""
    torch.manual_seed(0)
    config = ConvNextConfig(layer_scale_init_value=0.5, num_labels=1000)
    model = ConvNextForImageClassification(config)
    return Network(model, lambda model, images: model(images).logits, _IMAGES)


def unet() -> Network:
    """Four halvings, from 32 channels to 512, and transposed convolutions on the way back."""

    def pair(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(*_layer(inputs, outputs, 3), *_layer(outputs, outputs, 3))

    def forward(parts: nn.ModuleDict, x: Tensor) -> Tensor:
        skips = []
        for down in parts["down"]:
            skips.append(down(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = parts["bottom"](x)
        for widen, up in parts["up"]:
            x = up(torch.cat([skips.pop(), widen(x)], 1))
        return parts["head"](x)

    torch.manual_seed(0)
    widths = [32, 64, 128, 256]
    parts = {
        "down": nn.ModuleList(map(pair, [3, *widths], widths)),
        "bottom": pair(256, 512),
        "up": nn.ModuleList(
            nn.ModuleList([nn.ConvTranspose2d(2 * n, n, 2, 2), pair(2 * n, n)])
            for n in reversed(widths)
        ),
        "head": nn.Conv2d(32, 2, 1),
    }
    return Network(nn.ModuleDict(parts), forward, _IMAGES)


def bert_base() -> Network:
    names, axes = ("input_ids", "attention_mask", "token_type_ids"), {0: "batch", 1: "length"}
    return Network(
        AutoModel.from_pretrained("google-bert/bert-base-uncased"),
        lambda model, *inputs: model(*inputs).last_hidden_state,
        {name: (torch.ones(2, 5, dtype=torch.int64), axes) for name in names},
    )


def wav2vec2() -> Network:
    return Network(
        AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h"),
        lambda model, sound: model(sound).logits,
        {"sound": (torch.zeros(2, 16000), {0: "batch", 1: "samples"})},
    )
