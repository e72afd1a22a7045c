"""Workloads that are quantized or optimized models. Every engine gets the tool's own file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench import models
from bench.workload import Array, Group, Size, Workload
from conformance.files import cached
from conformance.quantized import check, files


class Quantized(Workload):
    group = Group.QUANTIZED
    multiplies_integers = True
    # One activation that rounds the other way changes all that follows: ONNX Runtime and OpenVINO
    # differ by up to 0.13. So this only catches nonsense, and conformance judges the accuracy.
    tolerance = 0.25
    make: Callable[[], files.Files]

    def onnx_file(self) -> Path:
        return type(self).make().model

    def expected(self, size: Size) -> list[Array]:
        # Without VNNI, both rivals' sums saturate, which moves MobileNetV2's results by half.
        return check.in_onnx_runtime(self.onnx_file())(self.inputs(size))


class MiniLM(Quantized):
    axes, sizes = models.MiniLM.axes, models.MiniLM.sizes
    varied, most_varied = models.MiniLM.varied, models.MiniLM.most_varied

    def inputs(self, size: Size) -> list[Array]:
        return models.MiniLM().inputs(size)


class MiniLMInt8(MiniLM):
    name = "minilm-int8"
    make = files.minilm_int8


class MiniLMFused(MiniLM):
    name = "minilm-fused"
    make = files.minilm_fused
    multiplies_integers = False
    tolerance = Workload.tolerance


class Classifier(Quantized):
    axes, sizes, varied = models.Classifier.axes, models.Classifier.sizes, models.Classifier.varied

    def inputs(self, size: Size) -> list[Array]:
        return [files.images(*size)]


class ResNet50Qdq(Classifier):
    name = "resnet50-qdq"
    make = files.resnet50_qdq


class ResNet50QOperator(Classifier):
    name = "resnet50-qoperator"
    make = files.resnet50_qoperator


class MobileNetV2Qdq(Classifier):
    name = "mobilenet_v2-qdq"
    make = files.mobilenet_v2_qdq


class SmolLm2Int4(Quantized):
    name = "smollm2-int4"
    make = files.smollm2_int4
    axes = models.SmolLm2.axes
    sizes = ((16, 0), (128, 0), (1, 32), (1, 1000))
    varied = 1

    def inputs(self, size: Size) -> list[Array]:
        new, seen = size
        tokens = np.random.default_rng(0).integers(1000, 30000, (1, new))
        cache = [np.take(x, np.arange(seen), axis=2, mode="wrap") for x in self.real_cache()]
        return [tokens, np.ones((1, seen + new), np.int64), *cache]

    def real_cache(self) -> Array:
        """That of a short prompt. After one of noise, the last bit of an input decides a result."""

        def write(path: Path) -> None:
            (tokens,) = check.passages(files.SMOLLM2, [(1, 64)])
            engine = check.in_onnx_runtime(self.onnx_file())
            _logits, *cache = engine([tokens, np.ones_like(tokens), *check.empty_cache(1)])
            np.save(path, cache)

        return np.asarray(np.load(cached("smollm2-cache", b"", write, "cache.npy")))
