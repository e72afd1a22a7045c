"""The pretrained classifiers that are quantized."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from transformers import (
    MobileNetV2Config,
    MobileNetV2ForImageClassification,
    ResNetForImageClassification,
)

from conformance.networks import Network


def _classifier(model: nn.Module) -> Network:
    return Network(
        model,
        lambda model, images: model(images).logits,
        {"images": (torch.zeros(2, 3, 224, 224), {0: "batch", 2: "height", 3: "width"})},
    )


def resnet50() -> Network:
    return _classifier(ResNetForImageClassification.from_pretrained("microsoft/resnet-50"))


def mobilenet_v2() -> Network:
    """timm's weights in transformers' network, which has the same layers in the same order."""
    weights = load_file(hf_hub_download("timm/mobilenetv2_100.ra_in1k", "model.safetensors"))
    blocks = sorted({name.rsplit(".", 2)[0] for name in weights if name.startswith("blocks.")})
    names = ["conv_stem", "bn1"]
    names += [f"{blocks[0]}.{part}" for part in ("conv_dw", "bn1", "conv_pw", "bn2")]
    parts = "conv_pw", "bn1", "conv_dw", "bn2", "conv_pwl", "bn3"
    names += [f"{block}.{part}" for block in blocks[1:] for part in parts]
    names += ["conv_head", "bn2", "classifier"]

    config = MobileNetV2Config(tf_padding=False, layer_norm_eps=1e-5, num_labels=1000)
    model = MobileNetV2ForImageClassification(config)
    layers = [layer for layer in model.modules() if hasattr(layer, "weight")]
    for name, layer in zip(names, layers, strict=True):
        layer.load_state_dict({key: weights[f"{name}.{key}"] for key in layer.state_dict()})
    return _classifier(model)
