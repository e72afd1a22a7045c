"""Real models, each compiled once and compared with ONNX Runtime at several sizes.

Models come from Hugging Face, or are exported from PyTorch into a cache directory.
"""

import json
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from conformance.files import download, exported
from conformance.suite import Build, Case, Suite

Array = NDArray[Any]


def require_ops(path: Path, op: str, least: int) -> None:
    """Guard against an exporter that no longer writes what a case is meant to exercise."""
    count = sum(n.op_type == op for n in onnx.load(path, load_external_data=False).graph.node)
    assert count >= least, f"the model has {count} {op} nodes, not {least}"


class Comparison:
    """One model in both engines. Floats may differ by `tolerance`, and integers not at all."""

    def __init__(self, path: Path, tolerance: float = 1e-4, build: Build | None = None) -> None:
        import onnxruntime

        import pliant

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(path, options)
        build = build or Build()
        self.module = pliant.compile(path, target=build.target, emulate=build.emulate)
        self.tolerance = tolerance
        self.runs, self.worst = 0, 0.0

    def theirs(self, inputs: Sequence[Array]) -> list[Array]:
        names = [port.name for port in self.session.get_inputs()]
        return list(self.session.run(None, dict(zip(names, inputs, strict=True))))

    def agree(self, ours: Array, theirs: Array) -> None:
        np.testing.assert_allclose(ours, theirs, 0, self.tolerance, equal_nan=False, strict=True)
        self.worst = max(self.worst, float(np.abs(ours - theirs).max(initial=0)))

    def __call__(self, *inputs: Array) -> list[Array]:
        results: list[Any] = self.module.run(list(inputs))
        for ours, theirs in zip(results, self.theirs(inputs), strict=True):
            self.agree(ours, theirs)
        self.runs += 1
        return results

    def __str__(self) -> str:
        return f"{self.runs} runs differ by at most {self.worst:.1e}"


def normal(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def encoder(path: Path) -> str:
    compare, random = Comparison(path), np.random.default_rng(0)
    for batch, length in (1, 1), (1, 13), (4, 77), (2, 512):
        lengths = random.integers(length // 2 + 1, length, (batch, 1), endpoint=True)
        mask = (np.arange(length) < lengths).astype(np.int64)
        compare(random.integers(1000, 30000, mask.shape) * mask, mask, np.zeros_like(mask))
    return str(compare)


def decoder(repository: str) -> str:
    """Each engine continues its own tokens, from its own cache."""
    from transformers import AutoTokenizer

    engines = Comparison(exported("decoder", repository))
    caches = [(port.shape[1], port.shape[3]) for port in engines.session.get_inputs()[3:]]

    def generate(run: Any, tokens: Array) -> Array:
        past = [np.zeros((len(tokens), heads, 0, width), np.float32) for heads, width in caches]
        for _ in range(32):
            seen = past[0].shape[2]
            positions = np.indices(tokens.shape)[1][:, seen:]
            logits, *past = run([tokens[:, seen:], np.ones_like(tokens), positions, *past])
            tokens = np.hstack([tokens, logits[:, -1:].argmax(-1)])
        return tokens

    tokenizer = AutoTokenizer.from_pretrained(repository)
    text = tokenizer("A compiler is a program that turns source code into machine code, and")
    for rows in ([(0, 1)], [(0, 12)], [(0, 5), (3, 8), (7, 12)]):
        prompts = np.array([text.input_ids[start:end] for start, end in rows])
        ours = generate(engines.module.run, prompts)
        np.testing.assert_array_equal(ours, generate(engines.theirs, prompts))
    return "the same 32 tokens after prompts of 1x1, 1x12 and 3x5"


def resnet18() -> str:
    compare = Comparison(exported("resnet18"))
    for batch, height, width in (1, 224, 224), (3, 97, 130), (2, 32, 33), (1, 1, 1):
        compare(normal(batch, 3, height, width))
    return str(compare)


#: Phonemes of "Hello world. This is a test of speech."
PHONEMES = "həlˈoʊ wˈɜːld. ðɪs ɪz ɐ tˈɛst ʌv spˈiːtʃ."  # noqa: RUF001


def piper() -> str:
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    compare = Comparison(download("rhasspy/piper-voices", name), tolerance=1e-3)
    config = json.loads(download("rhasspy/piper-voices", f"{name}.json").read_bytes())
    lengths = []
    for count, slowness in (6, 1.0), (14, 1.0), (14, 1.3), (len(PHONEMES), 1.0):
        spelled = f"^_{'_'.join(PHONEMES[:count])}_$"
        ids = np.array([[config["phoneme_id_map"][phoneme][0] for phoneme in spelled]])
        (audio,) = compare(ids, np.array([ids.size]), np.array([0, slowness, 0], np.float32))
        lengths.append(audio.size)
    return f"{compare}, with {lengths} samples"


def kokoro() -> str:
    """The vocoder takes the phases of a spectrum that is 0 in most bins, which is rounding noise.

    So the whole model is compared up to that noise, and in its length. Then both engines continue
    from ONNX Runtime's spectrum. Each value is compared as a share of its tensor's largest.
    """
    model = onnx.load(download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    vocoder = "/decoder/decoder/generator"
    durations, pitch = "/encoder/Round_output_0", f"{vocoder}/f0_upsamp/Resize_output_0"
    features, spectrum = f"{vocoder}/ups.0/ConvTranspose_output_0", f"{vocoder}/Concat_3_output_0"

    def engines() -> Comparison:
        with tempfile.TemporaryDirectory() as directory:
            onnx.save(model, Path(directory, "model.onnx"))
            return Comparison(Path(directory, "model.onnx"), tolerance=1e-3)

    def agree(compare: Comparison, ours: Any, theirs: Array) -> None:
        compare.agree(ours / np.abs(theirs).max(), theirs / np.abs(theirs).max())

    shown = durations, pitch, features, spectrum
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, shown))
    whole = engines()
    del model.graph.output[1:]
    model.graph.node.remove(next(node for node in model.graph.node if spectrum in node.output))
    model.graph.input.append(
        onnx.helper.make_tensor_value_info(spectrum, onnx.TensorProto.FLOAT, [1, 22, None])
    )
    rest = engines()

    random, lengths = np.random.default_rng(0), []
    for count in 3, 8, 20:
        ids = np.array([[0, *random.integers(43, 69, count), 0]])
        inputs = [ids, 0.01 * normal(1, 256), np.ones(1, np.float32)]
        ours, theirs = whole.module.run(inputs), whole.theirs(inputs)
        assert np.shape(ours[0]) == theirs[0].shape
        for before_noise in 1, 2, 3:
            agree(whole, ours[before_noise], theirs[before_noise])
        agree(rest, rest.module(*inputs, theirs[-1]), theirs[0])
        lengths.append(theirs[0].size)
    return f"{lengths} samples; within {whole.worst:.1e} before the noise, {rest.worst:.1e} after"


def dlrm() -> str:
    tables, rows = 26, 1000
    path = exported("dlrm", tables, rows)
    require_ops(path, "Loop", tables)
    compare, random = Comparison(path), np.random.default_rng(0)
    for batch in 1, 7, 203:
        sparse = []
        for counts in random.integers(0, 5, (tables, batch)):
            sparse += [random.integers(0, rows, counts.sum()), counts.cumsum() - counts]
        compare(normal(batch, 13), *sparse)
    return str(compare)


def mixture() -> str:
    width, experts = 64, 8
    path = exported("mixture", width, experts)
    require_ops(path, "NonZero", experts)
    compare = Comparison(path)
    idle = [int((compare(normal(tokens, width))[1] == 0).sum()) for tokens in (1, 3, 17, 200)]
    assert max(idle) > 0 and min(idle) == 0
    return f"{compare}, with {idle} idle experts"


def detection_head() -> str:
    channels = 16
    path = exported("detection_head", channels)
    require_ops(path, "NonMaxSuppression", 1)
    compare = Comparison(path)
    sizes = (1, 1, 1), (1, 20, 20), (3, 13, 31), (2, 40, 7)
    kept = [len(compare(normal(batch, channels, *size))[0]) for batch, *size in sizes]
    assert max(kept) > 0
    return f"{compare}, with {kept} boxes"


CASES: dict[str, Case] = {
    "minilm": lambda: encoder(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")),
    "minilm-exported": lambda: encoder(exported("minilm")),
    "distilgpt2": partial(decoder, "distilbert/distilgpt2"),
    "smollm2": partial(decoder, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "resnet18": resnet18,
    "piper": piper,
    "kokoro": kokoro,
    "dlrm": dlrm,
    "mixture": mixture,
    "detection-head": detection_head,
}

SUITES = [Suite("onnx-models", lambda: CASES, uses_models=True)]
