"""How compile time grows with a graph, a loop's time with its trips and memory with length.

Also how long a module takes to load.
"""

import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx.compose
import onnx.parser

import pliant
from bench.block import Block
from bench.models import MiniLM, SmolLm2
from bench.report import processor
from conformance.files import turn_off_compile_cache

#: Each takes {x} to {y}.
STEPS = {
    "crops": "{y} = Slice({x}, one, last, one)",
    "reflecting pads": '{y} = Pad<mode = "reflect">({x}, pads)',
    "cumulative sums": "{y} = CumSum({x}, axis)",
    "summed branches": "{y}k = Constant<value_float = {i}.5>() {y}t = Mul(v0, {y}k) "
    "{y} = Add({x}, {y}t)",
}
#: Each takes `old` to `new` on trip `i`.
TRIPS = {
    "copy a row": "half = Div(i, two) row = Gather(old, half) rows = Unsqueeze(row, zero) "
    "place = Reshape(i, one_by_one) new = ScatterND(old, place, rows)",
    "append along axis 1": "new = Concat<axis = 1>(old, x)",
}
CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}, int64 axis = {1},
    int64 two = {2}, int64[2] one_by_one = {1, 1}, int64[4] pads = {0, 1, 0, 1}>"""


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


def parse(signature: str, nodes: str) -> onnx.ModelProto:
    header = '<ir_version: 9, opset_import: ["" : 18]>'
    return onnx.parser.parse_model(f"{header} f {signature} {CONSTANTS} {{ {nodes} }}")


def time_chains() -> None:
    for name, step in STEPS.items():
        for count in 100, 1000:
            nodes = "\n".join(step.format(x=f"v{i}", y=f"v{i + 1}", i=i) for i in range(count))
            model = parse(f"(float[n, w] v0) => (float[a, b] v{count})", nodes)
            seconds = best_seconds(partial(pliant.compile, model), 1)
            print(f"{count} {name} compile in {seconds:.2f} s")


def time_loops() -> None:
    for name, body in TRIPS.items():
        loop = f"""y = Loop(trips, "", x) <body = body (int64 i, bool go, float[n, a] old)
            => (bool again, float[n, b] new) {{ again = Identity(go) {body} }}>"""
        model = parse("(float[n, w] x, int64 trips) => (float[n, c] y)", loop)
        module = pliant.compile(model, threads=1)
        for trips in 10_000, 100_000:
            x = np.ones((trips if "ScatterND" in body else 2, 16), np.float32)
            seconds = best_seconds(partial(module, x, trips), 3)
            print(f"{trips} trips that {name} take {seconds * 1e3:.1f} ms")


def main() -> None:
    turn_off_compile_cache()
    print(processor())
    time_chains()
    time_loops()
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
