"""Time the same PyTorch models through `torch.export` and through ONNX, both compiled by Pliant.

Each runs on one thread, and what counts is its processor time, which other processes disturb least.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

import pliant
from bench.report import processor
from conformance.torch_networks import REAL, Network

#: How long an engine repeats a call in one round.
TURN_SECONDS = 0.15


def turn(call: Callable[[], object]) -> float:
    seconds = []
    deadline = time.thread_time() + TURN_SECONDS
    while (start := time.thread_time()) < deadline:
        call()
        seconds.append(time.thread_time() - start)
    return min(seconds)


def compare(name: str, network: Network, rounds: int) -> None:
    program = network.export()
    modules = [pliant.compile(program, threads=1)]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        torch.onnx.export(program, f=path, verbose=False)
        modules.append(pliant.compile(path, threads=1))
    for size in network.sizes:
        inputs = [x.numpy() for x in tree_leaves(network.inputs(size))]
        turns = [[turn(partial(module.run, inputs)) for module in modules] for _ in range(rounds)]
        direct, through_onnx = (1000 * statistics.median(x) for x in zip(*turns, strict=True))
        label = "x".join(map(str, size))
        print(
            f"{name:14}{label:>11}{direct:10.3f}{through_onnx:10.3f}{direct / through_onnx:7.2f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.frontends", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=REAL, default=list(REAL))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{processor()}, 1 thread, milliseconds, median of {options.rounds} rounds")
    print(f"{'model':14}{'size':>11}{'export':>10}{'ONNX':>10}{'ratio':>7}")
    for name in options.models:
        compare(name, REAL[name], options.rounds)


if __name__ == "__main__":
    main()
