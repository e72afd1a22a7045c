"""What runs in an engine's own process, where its memory can be told from the others'."""

import re
import time
import timeit
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from bench.language.engines import Engine, Logits, Tokens, checkpoint_of

#: The steps of one turn.
STEPS = 24


def _memory(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def convert(engine: type[Engine], *arguments: Any) -> tuple[Path | None, float, int]:
    """Also gives the seconds, and the most memory that this process and its children added."""

    def resident_bytes() -> int:
        total, process = 0, psutil.Process()
        for it in process, *process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                total += it.memory_full_info().pss
        return total

    engine.import_libraries()
    idle = peak = resident_bytes()
    with ThreadPoolExecutor() as pool:
        start, path = time.perf_counter(), pool.submit(engine.convert, *arguments)
        while not wait([path], timeout=0.5).done:
            peak = max(peak, resident_bytes())
    return path.result(), time.perf_counter() - start, peak - idle


def text_of(repository: str) -> Tokens:
    """The project's licence, which is over 2,000 tokens long."""
    from transformers import AutoTokenizer

    words = Path(__file__).parents[2].joinpath("LICENSE").read_text(encoding="utf-8").split()
    tokenizer = AutoTokenizer.from_pretrained(checkpoint_of(repository))
    return np.array(tokenizer(" ".join(words)).input_ids[:2400], np.int32)


def write_reference(path: Path, repository: str, tokens: Tokens) -> None:
    """The logits of transformers in f32."""
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(checkpoint_of(repository), dtype=torch.float32)
    with torch.no_grad():
        np.save(path, model(torch.tensor(tokens[None]).long()).logits[0].numpy())


def _log_softmax(logits: Logits) -> Any:
    shifted = logits.astype(np.float64) - logits.max()
    return shifted - np.log(np.exp(shifted).sum())


class Loaded:
    """The one engine of this process."""

    engine: Engine
    idle_bytes: int

    @classmethod
    def load(cls, engine: type[Engine], path: Path, threads: int) -> float:
        engine.import_libraries()
        cls.idle_bytes, start = _memory("VmRSS"), time.perf_counter()
        cls.engine = engine(path, threads)
        return time.perf_counter() - start

    @classmethod
    def time_prompt(cls, tokens: Tokens) -> float:
        return timeit.timeit(lambda: cls.engine.prompt(tokens), number=1)

    @classmethod
    def time_step(cls, tokens: Tokens) -> float:
        return cls.engine.time_steps(tokens, STEPS) / STEPS

    @classmethod
    def cache_type(cls) -> str:
        return cls.engine.cache_type()

    @classmethod
    def peak_bytes(cls) -> int:
        return _memory("VmHWM") - cls.idle_bytes

    @classmethod
    def divergence(cls, tokens: Tokens, reference: Path) -> float:
        """The mean KL divergence from the reference's next-token distributions."""
        wanted = np.load(reference, mmap_mode="r")
        got = np.empty(wanted.shape, np.float32)
        cls.engine.write_logits(tokens, got)
        pairs = zip(map(_log_softmax, wanted), map(_log_softmax, got), strict=True)
        return float(np.mean([(np.exp(p) * (p - q)).sum() for p, q in pairs]))
