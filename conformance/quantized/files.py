"""Runs the tools. Each model comes with the float model that it stands for."""

import inspect
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from conformance.files import cached, download, exported

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Files(NamedTuple):
    """Both take the same inputs. The float model is only fetched or made if it is asked for."""

    model: Path
    float_model: Callable[[], Path]


def images(batch: int, height: int, width: int, seed: int = 0) -> NDArray[np.float32]:
    """Noise with a photograph's spectrum, 1/f. Most of a network stays silent on white noise."""
    noise = np.random.default_rng(seed).standard_normal((batch, 3, height, width))
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 1 / 224
    pixels = np.fft.irfft2(np.fft.rfft2(noise) / frequency, (height, width))
    return np.asarray(pixels / np.sqrt(np.mean(pixels**2)), np.float32)


def _made(name: str, tool: Callable[..., None], *arguments: object) -> Path:
    """What `tool` writes. It is kept until the call, its source or ONNX Runtime changes."""
    recipe = f"{inspect.getsource(tool)} {arguments} {version('onnxruntime')}"
    return cached(name, recipe.encode(), lambda path: tool(path, *arguments))


def _quantize_static(
    path: Path, source: Path, form: str, activations: str, per_channel: bool
) -> None:
    from onnxruntime import quantization

    batches = ({"images": images(4, 224, 224, seed)} for seed in range(1000, 1008))

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Any:
            return next(batches, None)

    with tempfile.TemporaryDirectory() as scratch:
        prepared = Path(scratch, "model.onnx")
        # Given a path, this step loses track of weights that are in a file of their own.
        quantization.quant_pre_process(onnx.load(source), prepared)
        quantization.quantize_static(
            prepared,
            path,
            Reader(),
            quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType[activations],
            per_channel=per_channel,
        )


def _optimize_transformer(path: Path, source: Path, heads: int, width: int) -> None:
    from onnxruntime.transformers import optimizer

    optimizer.optimize_model(str(source), "bert", heads, width).save_model_to_file(str(path))


def _build_for_genai(path: Path, repository: str, precision: str, *options: str) -> None:
    from huggingface_hub.constants import HF_HUB_CACHE

    command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "--model_name", repository]
    command += ["--precision", precision, "--execution_provider", "cpu"]
    command += ["--output", str(path.parent), "--cache_dir", HF_HUB_CACHE]
    command += ["--extra_options", "hf_token=false", *options]
    done = subprocess.run(command, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"the model builder failed: {done.stderr.decode()[-2000:]}")


def _minilm() -> Path:
    return download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def minilm_int8() -> Files:
    """From `quantize_dynamic`, as it is published."""
    return Files(download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), _minilm)


def minilm_fused() -> Files:
    return Files(_made("minilm-fused", _optimize_transformer, _minilm(), 12, 384), _minilm)


def _classifier(network: str, form: str, activations: str, per_channel: bool) -> Files:
    source = exported(network, package="conformance.quantized")
    name = f"{network}-{form.lower()}"
    return Files(
        _made(name, _quantize_static, source, form, activations, per_channel), lambda: source
    )


def resnet50_qdq() -> Files:
    """All of `quantize_static`'s defaults."""
    return _classifier("resnet50", "QDQ", "QInt8", per_channel=False)


def resnet50_qoperator() -> Files:
    """The tool warns against signed activations in this form."""
    return _classifier("resnet50", "QOperator", "QUInt8", per_channel=False)


def mobilenet_v2_qdq() -> Files:
    """Its depthwise filters differ too much in size to share a scale."""
    return _classifier("mobilenet_v2", "QDQ", "QInt8", per_channel=True)


def built_for_genai(repository: str, precision: str, *options: str) -> Path:
    """`options` are the builder's `--extra_options`."""
    return _made(f"genai-{precision}", _build_for_genai, repository, precision, *options)


def smollm2_int4() -> Files:
    """The builder's defaults for a CPU: blocks of 32, at `accuracy_level` 4."""
    return Files(built_for_genai(SMOLLM2, "int4"), lambda: built_for_genai(SMOLLM2, "fp32"))
