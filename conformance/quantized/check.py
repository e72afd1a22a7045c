"""Each model must be as close to its float model in Pliant as it is in ONNX Runtime.

Two right engines do not agree on a quantized model: one activation that rounds the other way
changes all that follows by as much as quantizing did. So what is compared is each engine's
relative RMS error against the float model, over many samples.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from conformance.onnx_models import Array
from conformance.quantized import files
from conformance.suite import ROOT, Case, Suite

Engine = Callable[[Sequence[Array]], list[Any]]
#: Runs an engine on some inputs, and returns the values that are judged.
Sample = Callable[[Engine], Array]

#: Pliant's error may pass ONNX Runtime's by this many standard errors of their ratio.
STANDARD_ERRORS = 3
#: And never by more than this share, since a few very wrong samples make a large standard error.
MOST_NOISE = 0.03


def judge(ours: Array, theirs: Array, signal: float) -> str:
    """Takes each sample's sum of squared errors in both engines, and the sum of squared values."""
    ratio = np.sqrt(ours.sum() / theirs.sum())
    # By the delta method, for the root of a quotient of paired sums.
    deviations = (ours / ours.mean() - theirs / theirs.mean()) / 2
    noise = min(STANDARD_ERRORS * deviations.std(ddof=1) / np.sqrt(len(ours)), MOST_NOISE)
    remark = (
        f"relative RMS error {np.sqrt(ours.sum() / signal):.3g} over {len(ours)} samples, "
        f"{ratio:.3f} times ONNX Runtime's; noise allows {1 + noise:.3f}"
    )
    assert ratio <= 1 + noise, remark
    return remark


def in_onnx_runtime(path: Path) -> Engine:
    """With exact sums, as on a CPU with VNNI. By default, they saturate on other x86 CPUs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def compare(model: Path, exact: Engine, samples: Iterable[Sample]) -> str:
    import pliant

    engines = pliant.compile(model).run, in_onnx_runtime(model)
    errors, signal = [], 0.0
    for sample in samples:
        wanted = sample(exact).astype(np.float64)
        results = [sample(engine) for engine in engines]
        assert results[0].shape == wanted.shape and results[0].dtype == results[1].dtype
        errors.append([np.sum((result - wanted) ** 2) for result in results])
        signal += np.sum(wanted**2)
    ours, theirs = np.transpose(errors)
    return judge(ours, theirs, signal)


def passages(repository: str, shapes: Sequence[tuple[int, int]]) -> Iterable[Array]:
    """For each batch and length, the tokens of that many pieces of English prose."""
    from transformers import AutoTokenizer

    text = " ".join((ROOT / "LICENSE").read_text().split())
    tokens = np.array(AutoTokenizer.from_pretrained(repository)(text, verbose=False).input_ids)
    random = np.random.default_rng(0)
    for batch, length in shapes:
        yield tokens[random.integers(0, len(tokens) - length, (batch, 1)) + np.arange(length)]


def encodings() -> Iterable[Sample]:
    def encode(tokens: Array, engine: Engine) -> Array:
        # Each row is padded a little more than the last.
        batch, length = tokens.shape
        mask = (np.arange(length) < length - 3 * np.arange(batch)[:, None]).astype(np.int64)
        return np.asarray(engine([tokens * mask, mask, np.zeros_like(mask)])[0][mask == 1])

    shapes = [(1, 1), (1, 512), *[(1, 13), (1, 128), (4, 37), (2, 77)] * 16]
    return (partial(encode, tokens) for tokens in passages(files.MINILM, shapes))


def classifications() -> Iterable[Sample]:
    def classify(images: Array, engine: Engine) -> Array:
        return np.asarray(engine([images])[0])

    sizes = [(1, 1, 1), *[(1, 224, 224), (3, 97, 130), (2, 160, 65)] * 24]
    return (partial(classify, files.images(*size, seed)) for seed, size in enumerate(sizes))


def empty_cache(batch: int) -> list[Array]:
    """SmolLM2's keys and values."""
    layers, heads, width = 30, 3, 64
    return [np.zeros((batch, heads, 0, width), np.float32)] * 2 * layers


def continuations() -> Iterable[Sample]:
    steps = 3

    def predict(tokens: Array, engine: Engine) -> Array:
        """A prompt, and then one token at a time from the engine's own cache."""
        batch, length = tokens.shape
        past, logits = empty_cache(batch), []
        for end in range(length - steps, length + 1):
            new = tokens[:, past[0].shape[2] : end]
            result, *past = engine([new, np.ones((batch, end), np.int64), *past])
            logits.append(result)
        return np.concatenate(logits, 1)

    shapes = [(1, 1 + steps), (1, 200), *[(1, 16), (2, 21)] * 8]
    return (partial(predict, tokens) for tokens in passages(files.SMOLLM2, shapes))


def quantized(make: Callable[[], files.Files], samples: Callable[[], Iterable[Sample]]) -> str:
    model, float_model = make()
    return compare(model, in_onnx_runtime(float_model()), samples())


def fused_minilm() -> str:
    """Both engines are off only by f32's rounding, so it takes f64 to judge them."""
    import torch
    from transformers import AutoModel

    network = AutoModel.from_pretrained(files.MINILM).double().requires_grad_(False)
    return compare(
        files.minilm_fused().model,
        lambda inputs: [network(*map(torch.from_numpy, inputs)).last_hidden_state.numpy()],
        encodings(),
    )


CASES: dict[str, Case] = {
    "minilm-int8": partial(quantized, files.minilm_int8, encodings),
    "resnet50-qdq": partial(quantized, files.resnet50_qdq, classifications),
    "resnet50-qoperator": partial(quantized, files.resnet50_qoperator, classifications),
    "mobilenet_v2-qdq": partial(quantized, files.mobilenet_v2_qdq, classifications),
    "minilm-fused": fused_minilm,
    "smollm2-int4": partial(quantized, files.smollm2_int4, continuations),
}

SUITES = [Suite("quantized-models", lambda: CASES, uses_models=True)]
