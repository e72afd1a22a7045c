"""Networks that only the benchmark uses. Their weights are seeded."""

import torch
from torch import Tensor, nn

from conformance.networks import Network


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
    return Network(
        parts,
        lambda parts, images: parts[1](parts[0](images).mean((2, 3))),
        {"images": (torch.zeros(2, 3, 224, 224), {0: "batch", 2: "height", 3: "width"})},
    )
