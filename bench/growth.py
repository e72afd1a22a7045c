"""How compile time grows with depth and memory with length, and how long a module takes to load."""

import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
import onnx.compose

import pliant
from bench.block import Block
from bench.models import MiniLM, SmolLm2
from bench.report import processor


def best_seconds(call: Callable[[], object], tries: int) -> float:
    return min(timeit.repeat(call, number=1, repeat=tries))


def stack_of_blocks(layers: int, path: Path) -> Path:
    block = onnx.load(Block().onnx_file())
    model = onnx.compose.add_prefix(block, "0.")
    for layer in range(1, layers):
        joint = [(f"{layer - 1}.y", f"{layer}.x")]
        model = onnx.compose.merge_models(model, onnx.compose.add_prefix(block, f"{layer}."), joint)
    onnx.save(model, path)
    return path


def main() -> None:
    print(processor())
    with tempfile.TemporaryDirectory() as directory:
        for layers in 4, 40:
            model = stack_of_blocks(layers, Path(directory, "stack.onnx"))
            seconds = best_seconds(partial(pliant.compile, model), 3)
            print(f"{layers} blocks compile in {seconds:.2f} s")

        for workload in MiniLM(), SmolLm2():
            saved = Path(directory, f"{workload.name}.pliant")
            pliant.compile(workload.onnx_file()).save(saved)
            seconds = best_seconds(partial(pliant.load, saved), 5)
            print(f"{workload.name} loads in {seconds * 1e3:.1f} ms")

    block = Block()
    module = pliant.compile(block.onnx_file(), threads=2)
    for length in 1000, 2000, 4000, 8000:
        module.trim()
        module.run(block.inputs((1, length)))
        print(f"a block at length {length} keeps {module.memory_bytes / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
