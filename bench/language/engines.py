"""The engines that generate text. Each lives in a process of its own."""

import ctypes
import json
import time
from abc import ABC, abstractmethod
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from bench.language import llama_cpp
from conformance.quantized import files

Tokens = NDArray[np.int32]
Logits = NDArray[np.float32]


@cache
def checkpoint_of(repository: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    patterns = ["*.json", "*.txt", "*.jinja", "model*.safetensors"]
    return Path(snapshot_download(repository, allow_patterns=patterns))


def config_of(repository: str) -> dict[str, Any]:
    return dict(json.loads((checkpoint_of(repository) / "config.json").read_bytes()))


class Engine(ABC):
    name: ClassVar[str]
    #: What it imports, whose time and memory do not count.
    libraries: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def import_libraries(cls) -> None:
        for library in cls.libraries:
            import_module(library)

    @staticmethod
    @abstractmethod
    def convert(repository: str, bits: int, scratch: Path) -> Path | None:
        """The model's file or folder, or None if the engine has no such format."""

    @abstractmethod
    def __init__(self, path: Path, threads: int) -> None: ...

    @abstractmethod
    def prompt(self, tokens: Tokens) -> None:
        """From an empty cache to the next token."""

    @abstractmethod
    def time_steps(self, tokens: Tokens, count: int) -> float:
        """The seconds of `count` steps after `tokens`, which may still be in the cache."""

    @abstractmethod
    def write_logits(self, tokens: Tokens, logits: Logits) -> None: ...

    @abstractmethod
    def cache_type(self) -> str:
        """What it stores keys and values as. It has taken some steps by now."""


class _Clock:
    """A streamer that notes when each token comes."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: object) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


class Pliant(Engine):
    """Through transformers' `generate`."""

    name = "pliant"
    libraries = ("pliant.transformers", "transformers.modeling_utils")

    @staticmethod
    def convert(repository: str, bits: int, scratch: Path) -> Path:
        import pliant.transformers

        weights: Any = "bf16" if bits == 16 else f"int{bits}"
        pliant.transformers.compile(repository, weights).save_pretrained(scratch)
        return scratch

    def __init__(self, path: Path, threads: int) -> None:
        import transformers

        import pliant.transformers

        self.net: Any = pliant.transformers.load(path, threads)
        self.net.generation_config.eos_token_id = None
        self.cache = transformers.DynamicCache()

    @staticmethod
    def _inputs(tokens: Tokens) -> dict[str, Any]:
        import torch

        ids = torch.tensor(tokens[None], dtype=torch.int64)
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}

    def prompt(self, tokens: Tokens) -> None:
        self.net.generate(**self._inputs(tokens), max_new_tokens=1, do_sample=False)

    def time_steps(self, tokens: Tokens, count: int) -> float:
        clock = _Clock()
        options = {"cache": self.cache, "streamer": clock, "do_sample": False}
        self.net.generate(**self._inputs(tokens), max_new_tokens=count + 1, **options)
        return clock.times[-1] - clock.times[-1 - count]

    def write_logits(self, tokens: Tokens, logits: Logits) -> None:
        logits[:] = self.net(**self._inputs(tokens)).logits[0]

    def cache_type(self) -> str:
        state = self.cache.layers[0].context.session.state
        return str(state["past_key_0"].dtype)


class LlamaCpp(Engine):
    """As llama-bench times it: with given tokens, and so without choosing any."""

    name = "llama.cpp"
    flash_attention = False

    @classmethod
    def import_libraries(cls) -> None:
        llama_cpp.driver()

    @staticmethod
    def convert(repository: str, bits: int, scratch: Path) -> Path:
        return llama_cpp.gguf_of(checkpoint_of(repository), bits)

    def __init__(self, path: Path, threads: int) -> None:
        context = llama_cpp.driver().load(bytes(path), threads, self.flash_attention)
        if not context:
            raise RuntimeError(f"llama.cpp cannot load {path}")
        self.context, self.cached = ctypes.c_void_p(context), 0

    def _feed(self, tokens: Tokens, first: int, logits: Logits | None = None) -> None:
        room = None if logits is None else logits.ctypes
        if llama_cpp.driver().feed(self.context, tokens.ctypes, first, len(tokens), room):
            raise RuntimeError("llama.cpp cannot decode")

    def prompt(self, tokens: Tokens) -> None:
        self._feed(tokens, 0)
        self.cached = len(tokens)

    def time_steps(self, tokens: Tokens, count: int) -> float:
        if self.cached != len(tokens):
            self.prompt(tokens)
        start = time.perf_counter()
        for i in range(count):
            self._feed(tokens[i : i + 1], len(tokens) + i)
        return time.perf_counter() - start

    def write_logits(self, tokens: Tokens, logits: Logits) -> None:
        self._feed(tokens, 0, logits)
        self.cached = 0

    def cache_type(self) -> str:
        return "float16"  # driver.c asks for it.


class LlamaCppFlash(LlamaCpp):
    name = "llama.cpp-flash"
    flash_attention = True


class GenAi(Engine):
    """Its model builder has no 16 bits for a CPU and no GraniteMoe.

    By default its models score every position of a prompt, where the others score only the last.
    """

    name = "genai"
    libraries = ("onnxruntime_genai",)

    @staticmethod
    def convert(repository: str, bits: int, scratch: Path) -> Path | None:
        if bits == 16 or "num_local_experts" in config_of(repository):
            return None
        return files.built_for_genai(repository, f"int{bits}", "prune_lm_head=true").parent

    def __init__(self, path: Path, threads: int) -> None:
        import onnxruntime_genai as genai

        config = genai.Config(str(path))
        session = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"decoder": session}}))
        self.model = genai.Model(config)
        options = genai.GeneratorParams(self.model)
        options.set_search_options(do_sample=False, min_length=2560, max_length=2560)
        self.generator, self.cached = genai.Generator(self.model, options), 0

    def prompt(self, tokens: Tokens) -> None:
        self.generator.rewind_to(0)
        self.generator.append_tokens(tokens)
        self.generator.generate_next_token()
        self.cached = len(tokens)

    def time_steps(self, tokens: Tokens, count: int) -> float:
        if self.cached != len(tokens):
            self.prompt(tokens)
        self.generator.rewind_to(len(tokens) - 1)
        self.generator.append_tokens(tokens[-1:])
        self.generator.generate_next_token()
        start = time.perf_counter()
        for _ in range(count):
            self.generator.generate_next_token()
        return time.perf_counter() - start

    def write_logits(self, tokens: Tokens, logits: Logits) -> None:
        self.generator.rewind_to(0)
        for position in range(len(tokens)):
            self.generator.append_tokens(tokens[position : position + 1])
            logits[position] = self.generator.get_output("logits")[0, -1]
        self.cached = 0

    def cache_type(self) -> str:
        return str(self.generator.get_output("present.0.key").dtype)
