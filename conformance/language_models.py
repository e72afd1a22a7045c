"""Real language models through `pliant.transformers`, whose tokens must be transformers' in f32."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pliant
from conformance.suite import Case, Suite

QUESTIONS = ["Why is the sky blue? Answer in detail.", "Name three rivers."]


def _texts(name: str, texts: list[str]) -> dict[str, Any]:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if tokenizer.chat_template:
        chats = [[{"role": "user", "content": text}] for text in texts]
        texts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    is_source = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    side = "right" if is_source else "left"
    return dict(tokenizer(texts, padding=True, padding_side=side, return_tensors="pt"))


def _sounds(name: str) -> dict[str, Any]:
    """Chords with a beat, and a sweep. The model must hear the same in them, whatever that is."""
    import transformers

    t = np.arange(5 * 16000) / 16000
    chords = sum(np.sin(2 * np.pi * pitch * t) for pitch in (220, 277, 330)) * (t % 0.5 < 0.3)
    sounds = [0.2 * chords, 0.3 * np.sin(2 * np.pi * (200 + 150 * t) * t)]
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    return dict(extractor(sounds, sampling_rate=16000, return_tensors="pt"))


def _generated(model: Any, batch: dict[str, Any]) -> dict[str, Any]:
    first = {name: tensor[:1] for name, tensor in batch.items()}
    calls = {
        "one prompt": {**first, "max_new_tokens": 32},
        "a padded batch": {**batch, "max_new_tokens": 16},
        "beams": {**batch, "max_new_tokens": 8, "num_beams": 3},
    }
    return {what: model.generate(**call, do_sample=False).tolist() for what, call in calls.items()}


def _check(name: str, inputs: Callable[[str], dict[str, Any]]) -> str:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    batch, started = inputs(name), time.monotonic()
    net = pliant.transformers.compile(name)
    compiling, architecture = time.monotonic() - started, net.architecture
    with tempfile.TemporaryDirectory() as folder:
        net.save_pretrained(folder)
        del net
        started = time.monotonic()
        net = pliant.transformers.load(folder)
        loading = time.monotonic() - started
    got = _generated(net, batch)
    del net
    wanted = _generated(architecture.from_pretrained(name, dtype=torch.float32), batch)
    for what in wanted:
        assert got[what] == wanted[what], f"{what}: got {got[what]}, wanted {wanted[what]}"
    return f"compiled in {compiling:.0f} s, and loaded in {loading:.1f} s"


def _collect() -> dict[str, Case]:
    questions = partial(_texts, texts=QUESTIONS)
    tasks = ["translate English to German: The house by the river is old.", "cola sentence: I go."]
    models: dict[str, Callable[[str], dict[str, Any]]] = {
        "HuggingFaceTB/SmolLM2-135M-Instruct": questions,
        "ibm-granite/granite-3.1-1b-a400m-instruct": questions,
        "distilbert/distilgpt2": partial(_texts, texts=["The history of the city begins", "Once"]),
        "google-t5/t5-small": partial(_texts, texts=tasks),
        "openai/whisper-tiny": _sounds,
    }
    return {name.partition("/")[2]: partial(_check, name, x) for name, x in models.items()}


SUITES = [Suite("language-models", _collect, uses_models=True)]
