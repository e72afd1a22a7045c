"""Time the same PyTorch models through `torch.export` and through ONNX, both compiled by Pliant.

With `--compile`, time `torch.compile` instead: as it is by default, with frozen weights, and eager.
Each runs on one thread, and what counts is its processor time, which other processes disturb least.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

import pliant
from bench.report import processor
from conformance.torch_networks import REAL, Network, Size

#: How long an engine repeats a call in one round.
TURN_SECONDS = 0.15


def turn(call: Callable[[], object]) -> float:
    seconds = []
    deadline = time.thread_time() + TURN_SECONDS
    while (start := time.thread_time()) < deadline:
        call()
        seconds.append(time.thread_time() - start)
    return min(seconds)


def medians(calls: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """In milliseconds. The calls take turns."""
    turns = [list(map(turn, calls)) for _ in range(rounds)]
    return [1000 * statistics.median(seconds) for seconds in zip(*turns, strict=True)]


def report(name: str, size: Size, milliseconds: Sequence[float]) -> None:
    columns = "".join(f"{x:10.3f}" for x in milliseconds)
    ratio = milliseconds[0] / milliseconds[1]
    print(f"{name:14}{'x'.join(map(str, size)):>11}{columns}{ratio:7.2f}", flush=True)


def compare_freezing(name: str, network: Network, rounds: int) -> None:
    torch.set_num_threads(1)
    # Each size costs two compilations, so take a small and a large one.
    for size in network.sizes[1:3]:
        torch.compiler.reset()
        models = [
            torch.compile(network.module, backend="pliant", options={"freezing": freezing})
            for freezing in (False, True)
        ]
        calls = [partial(model, *network.inputs(size)) for model in (*models, network.module)]
        for call in calls:
            call()
        report(name, size, medians(calls, rounds))


def compare(name: str, network: Network, rounds: int) -> None:
    program = network.export()
    modules = [pliant.compile(program, threads=1)]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        torch.onnx.export(program, f=path, verbose=False)
        modules.append(pliant.compile(path, threads=1))
    for size in network.sizes:
        inputs = [x.numpy() for x in tree_leaves(network.inputs(size))]
        report(name, size, medians([partial(module.run, inputs) for module in modules], rounds))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.frontends", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=REAL, default=list(REAL))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--compile", action="store_true", help="time torch.compile")
    options = parser.parse_args()
    print(f"{processor()}, 1 thread, milliseconds, median of {options.rounds} rounds")
    titles = ("default", "frozen", "eager") if options.compile else ("export", "ONNX")
    print(f"{'model':14}{'size':>11}{''.join(f'{x:>10}' for x in titles)}{'ratio':>7}")
    for name in options.models:
        (compare_freezing if options.compile else compare)(name, REAL[name], options.rounds)


if __name__ == "__main__":
    main()
