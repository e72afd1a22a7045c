"""Workloads that are whole models."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from bench.workload import Array, Group, Size, Workload, random_arrays
from conformance.files import download, exported


class MiniLM(Workload):
    name = "minilm"
    group = Group.MODELS
    axes = "batch x length"
    varied, most_varied = 1, 512
    sizes = ((1, 16), (1, 128), (8, 128), (1, 512))

    def inputs(self, size: Size) -> list[Array]:
        tokens = np.random.default_rng(0).integers(1000, 30000, size)
        return [tokens, np.ones_like(tokens), np.zeros_like(tokens)]

    def onnx_file(self) -> Path:
        return download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")

    def torch_function(self) -> Callable[..., Any]:
        from transformers import AutoModel

        model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
        model.pooler = None  # The ONNX model has none.
        return lambda tokens, mask, types: [model(tokens, mask, types).last_hidden_state]


class Exported(Workload):
    """A network in PyTorch, of which the other engines get the export to ONNX."""

    group = Group.MODELS
    #: Whose `networks` has it, under what name, and with which arguments.
    package = "conformance"
    network: str
    arguments: tuple[object, ...] = ()

    def onnx_file(self) -> Path:
        return exported(self.network, *self.arguments, package=self.package)

    def torch_function(self) -> Callable[..., Any]:
        network = getattr(import_module(f"{self.package}.networks"), self.network)(*self.arguments)
        return lambda *inputs: (
            results if isinstance(results := network(*inputs), tuple) else [results]
        )


class BertBase(Exported):
    name, network = "bert-base", "bert_base"
    package = "bench"
    axes = "batch x length"
    varied, most_varied = 1, 512
    sizes = ((1, 32), (8, 128), (1, 512))

    def inputs(self, size: Size) -> list[Array]:
        return MiniLM().inputs(size)


class Wav2Vec2(Exported):
    name = network = "wav2vec2"
    package = "bench"
    axes = "samples"
    sizes = ((2 * 16000,), (15 * 16000,))

    def inputs(self, size: Size) -> list[Array]:
        return random_arrays(np.float32, (1, *size))


class Kokoro(Workload):
    name = "kokoro"
    group = Group.MODELS
    compares_values = False
    axes = "phonemes"
    most_varied = 510
    sizes = ((12,), (60,))

    def inputs(self, size: Size) -> list[Array]:
        phonemes = np.random.default_rng(0).integers(43, 69, size)
        (style,) = random_arrays(np.float32, (1, 256))
        return [np.array([[0, *phonemes, 0]]), style / 100, np.ones(1, np.float32)]

    def onnx_file(self) -> Path:
        return download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")

    def compared(self, results: list[Array]) -> list[Array]:
        """The vocoder takes phases from rounding noise, so the conformance run checks its sound."""
        return [np.isfinite(results[0])]


class Decoder(Exported):
    network = "decoder"
    axes = "new x cached tokens"
    sizes = ((128, 0), (1, 32), (1, 1000))
    varied = 1
    layers: int
    heads: int

    def inputs(self, size: Size) -> list[Array]:
        new, cached = size
        tokens = np.random.default_rng(0).integers(1000, 30000, (1, new))
        cache = random_arrays(np.float32, *[(1, self.heads, cached, 64)] * 2 * self.layers)
        return [
            tokens,
            np.ones((1, cached + new), np.int64),
            np.arange(cached, cached + new)[None],
            *cache,
        ]


class DistilGpt2(Decoder):
    name = "distilgpt2"
    arguments = ("distilbert/distilgpt2",)
    layers, heads = 6, 12
    most_varied = 1023  # It has 1024 positions, and the new token takes one.


class SmolLm2(Decoder):
    name = "smollm2"
    arguments = ("HuggingFaceTB/SmolLM2-135M-Instruct",)
    layers, heads = 30, 3


class Mixture(Exported):
    name = network = "mixture"
    group = Group.KERNELS
    package = "bench"
    arguments = (512, 1408, 8)
    axes = "tokens"
    sizes = ((1,), (32,), (512,))

    def inputs(self, size: Size) -> list[Array]:
        return random_arrays(np.float32, (*size, 512))


class Dlrm(Exported):
    name = network = "dlrm"
    group = Group.KERNELS
    arguments = tables, rows = 26, 10000
    axes = "batch"
    sizes = ((16,), (256,))

    def inputs(self, size: Size) -> list[Array]:
        generator, inputs = np.random.default_rng(0), random_arrays(np.float32, (*size, 13))
        for counts in generator.integers(1, 10, (self.tables, *size)):
            inputs += [generator.integers(0, self.rows, counts.sum()), counts.cumsum() - counts]
        return inputs


class Classifier(Exported):
    axes = "batch x height x width"
    sizes = ((1, 224, 224), (4, 160, 320))
    varied = 2

    def inputs(self, size: Size) -> list[Array]:
        return random_arrays(np.float32, (size[0], 3, *size[1:]))


class ResNet18(Classifier):
    name = network = "resnet18"


class ResNet50(Classifier):
    name = network = "resnet50"
    package = "conformance.quantized"


class MobileNetV2(Classifier):
    name = network = "mobilenet_v2"
    package = "bench"


class ConvNext(Classifier):
    name = network = "convnext"
    package = "bench"


class UNet(Classifier):
    name = network = "unet"
    package = "bench"
    sizes = ((1, 256, 256), (2, 96, 160))
    step = 16
