"""Published packages that call ONNX Runtime, each used as its own manual shows.

This runs in an environment of its own: `python clients.py CLIENT ENGINE RESULT.npy`. It prints a
line once the results are saved. Then it answers each line that it reads with a call's seconds.
"""

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Call = Callable[[], Any]
MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    " ".join(["Shapes are known only at run time."] * (1 + n % 7)) + f" {n}" for n in range(32)
]


def sentence_transformers() -> Call:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        MINILM, backend="onnx", model_kwargs={"file_name": "onnx/model.onnx"}
    )
    return lambda: model.encode(SENTENCES)


def optimum_features() -> Call:
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    model = ORTModelForFeatureExtraction.from_pretrained(
        MINILM, subfolder="onnx", file_name="model.onnx", use_io_binding=True
    )
    inputs = AutoTokenizer.from_pretrained(MINILM)(SENTENCES[:4], padding=True, return_tensors="pt")
    return lambda: model(**inputs).last_hidden_state


def _generating(kind: str, name: str, prompt: str) -> Call:
    """Optimum exports the model once, to a folder beside this environment."""
    from transformers import AutoTokenizer

    loader = getattr(importlib.import_module("optimum.onnxruntime"), kind)
    if not (folder := Path(sys.prefix, "exports", name)).exists():
        loader.from_pretrained(name, export=True).save_pretrained(
            partial := folder.with_name("partial")
        )
        partial.rename(folder)
    model, inputs = (
        loader.from_pretrained(folder),
        AutoTokenizer.from_pretrained(name)(prompt, return_tensors="pt"),
    )
    return lambda: model.generate(
        **inputs, do_sample=False, min_new_tokens=24, max_new_tokens=24, pad_token_id=0
    )


def optimum_decoder() -> Call:
    return _generating(
        "ORTModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct", "The capital of France"
    )


def optimum_translator() -> Call:
    return _generating(
        "ORTModelForSeq2SeqLM", "google-t5/t5-small", f"translate English to German: {SENTENCES[2]}"
    )


def piper() -> Call:
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", it) for it in (name, f"{name}.json"))
    )
    noiseless = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: np.concatenate(
        [it.audio_float_array for it in voice.synthesize(SENTENCES[1], noiseless)]
    )


CLIENTS = {
    it.__name__.replace("_", "-"): it
    for it in (sentence_transformers, optimum_features, optimum_decoder, optimum_translator, piper)
}


def main(client: str, engine: str, result: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    if engine == "pliant":
        importlib.import_module("pliant.onnxruntime").install()
    call = CLIENTS[client]()
    np.save(result, np.asarray(call()))
    has_original = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    if has_original == (engine == "pliant"):
        sys.exit(f"{client} did not run on {engine}")
    print("ready", file=answers, flush=True)
    for _ in sys.stdin:
        seconds = []
        deadline = time.perf_counter() + 0.5
        while (start := time.perf_counter()) < deadline:
            call()
            seconds.append(time.perf_counter() - start)
        # The other engine's turn starts once these threads have stopped spinning.
        time.sleep(0.3)
        print(statistics.median(seconds), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
