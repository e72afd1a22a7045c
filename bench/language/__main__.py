"""Times whole language models. A ratio above 1 means that Pliant is faster than the best rival."""

import argparse
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple, TypeVar

from bench import report
from bench.language import child, engines
from bench.language.child import Loaded
from bench.language.engines import Engine, Tokens
from bench.peaks import measure_peaks
from bench.worker import wait_until_idle
from conformance.files import cached, turn_off_compile_cache

MODELS = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "granite": "ibm-granite/granite-3.1-1b-a400m-instruct",
}
RIVALS = {it.name: it for it in (engines.LlamaCpp, engines.LlamaCppFlash, engines.GenAi)}
#: With the scales.
BITS_PER_WEIGHT = {16: 16, 8: 8.5, 4: 4.5}

T = TypeVar("T")


class Case(NamedTuple):
    kind: str
    tokens: int


CASES = [Case("prompt", 128), Case("prompt", 1024), Case("step", 32), Case("step", 2000)]


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def apart(function: Callable[..., T], *arguments: Any) -> T:
    with new_process() as process:
        return process.submit(function, *arguments).result()


@dataclass
class Column:
    """One engine with one model."""

    name: str
    process: ProcessPoolExecutor
    file_bytes: int
    seconds: dict[Case, list[float]] = field(default_factory=dict)

    def ask(self, method: Callable[..., T], *arguments: Any) -> T:
        return self.process.submit(method, *arguments).result()

    def divergence(self, text: Tokens, reference: Path) -> float:
        return self.ask(Loaded.divergence, text, reference)

    def take_turn(self, case: Case, text: Tokens) -> None:
        method = Loaded.time_prompt if case.kind == "prompt" else Loaded.time_step
        self.seconds.setdefault(case, []).append(self.ask(method, text[: case.tokens]))
        self.ask(wait_until_idle)


def start(
    engine: type[Engine], repository: str, bits: int, threads: int, stack: ExitStack
) -> Column | None:
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    path, seconds, peak = apart(child.convert, engine, repository, bits, scratch)
    if path is None:
        return None
    size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
    column = Column(engine.name, stack.enter_context(new_process()), size)
    loading = column.ask(Loaded.load, engine, path, threads)
    if engine is engines.Pliant:
        print(f"Compiled in {seconds:.0f} s and {peak / 1e6:.0f} MB; loaded in {loading:.1f} s")
    return column


def bytes_of_step(repository: str, bits: int, file_bytes: int, tokens: int) -> float:
    """The module, less the experts that are not chosen, and the cache in 16 bits."""
    config = engines.config_of(repository)
    width, layers = config["hidden_size"], config["num_hidden_layers"]
    idle = config.get("num_local_experts", 0) - config.get("num_experts_per_tok", 0)
    expert = 3 * width * config["intermediate_size"] * BITS_PER_WEIGHT[bits] / 8
    cached_width = width // config["num_attention_heads"] * config["num_key_value_heads"]
    return float(file_bytes + layers * (tokens * 2 * cached_width * 2 - idle * expert))


def print_row(label: str, cells: list[str], remark: str = "") -> None:
    print(f"{label:<22}{''.join(f'{cell:>17}' for cell in cells)}  {remark}".rstrip(), flush=True)


def compare(
    repository: str, bits: int, options: argparse.Namespace, bandwidth: float
) -> dict[Case, float]:
    """Prints one table, and returns its ratios."""
    print(f"\n{repository}, {bits} bits")
    text, ratios = apart(child.text_of, repository), {}
    with ExitStack() as stack:
        wanted = [engines.Pliant, *(RIVALS[name] for name in options.rivals)]
        started = (start(engine, repository, bits, options.threads, stack) for engine in wanted)
        columns = [column for column in started if column]
        print_row("", [column.name for column in columns])
        for column in columns:
            column.ask(Loaded.time_prompt, text[:128])
        for case in CASES:
            for _ in range(options.rounds):
                for column in columns:
                    column.take_turn(case, text)
            ours, *theirs = times = [median(column.seconds[case]) for column in columns]
            ratios[case] = min(theirs) / ours
            remark = f"{ratios[case]:.2f}x"
            if case.kind == "step":
                read = bytes_of_step(repository, bits, columns[0].file_bytes, case.tokens)
                remark += f", {read / ours / bandwidth:.0%} of the bandwidth"
            print_row(f"{case.kind} {case.tokens}, ms", [f"{t * 1e3:.2f}" for t in times], remark)

        print_row("Files, MB", [f"{column.file_bytes / 1e6:.0f}" for column in columns])
        print_row("Cache's type", [column.ask(Loaded.cache_type) for column in columns])
        print_row("Peak memory, MB", [f"{it.ask(Loaded.peak_bytes) / 1e6:.0f}" for it in columns])
        if not options.speed_only:
            reference = cached(
                "logits",
                repository.encode() + text.tobytes(),
                lambda path: apart(child.write_reference, path, repository, text),
                "logits.npy",
            )
            # llama.cpp's weights are the same without flash attention, its default.
            divergences = [
                "" if it.name == engines.LlamaCpp.name else f"{it.divergence(text, reference):.3g}"
                for it in columns
            ]
            print_row(f"KL over {len(text)} tokens", divergences)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench language", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--bits", nargs="+", type=int, choices=[16, 8, 4], default=[16, 8, 4])
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--rounds", type=int, default=3, help="turns per engine (default: 3)")
    parser.add_argument("--threads", type=int, default=2, help="per engine (default: 2)")
    parser.add_argument("--speed-only", action="store_true", help="leave out the KL divergence")
    options = parser.parse_args()
    turn_off_compile_cache()

    print(f"{report.processor()}, {options.threads} threads, median of {options.rounds} rounds")
    peaks = measure_peaks(options.threads)
    report.print_peaks(peaks)
    tables = [
        compare(MODELS[model], bits, options, peaks["memory"].per_second)
        for model in options.models
        for bits in options.bits
    ]
    print()
    for kind in "prompt", "step":
        ratios = [ratio for table in tables for case, ratio in table.items() if case.kind == kind]
        print(
            f"Each {kind}: {geometric_mean(ratios):.2f}x in the mean, {min(ratios):.2f}x at least"
        )


if __name__ == "__main__":
    main()
