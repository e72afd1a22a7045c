"""Times IREE on the output of `--emit linalg`, against IREE on its own import of the same file.

Sizes are pinned. A ratio below 1 means that IREE is faster on Pliant's output.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import pliant
from bench.measure import difference
from bench.workload import Array
from conformance.files import exported
from conformance.iree_backend import TOOLS, compile_with_iree, iree_flags

CASES = [
    ("minilm", {"batch": 1, "length": 128}),
    ("minilm", {"batch": 8, "length": 64}),
    ("resnet18", {"batch": 1, "height": 224, "width": 224}),
]
ROUNDS, TOLERANCE = 15, 1e-3


def pinned(network: str, sizes: Mapping[str, int]) -> onnx.ModelProto:
    """With the sizes in the file itself, and their arithmetic folded. Both imports get it."""
    import onnxscript.optimizer

    model = onnx.load(exported(network))
    del model.graph.value_info[:]
    for port in [*model.graph.input, *model.graph.output]:
        for dimension in port.type.tensor_type.shape.dim:
            if dimension.dim_param in sizes:
                dimension.dim_value = sizes[dimension.dim_param]
    optimized: onnx.ModelProto = onnxscript.optimizer.optimize(model)
    return optimized


def inputs_for(model: onnx.ModelProto) -> list[Array]:
    random, inputs = np.random.default_rng(0), list[Array]()
    for port in model.graph.input:
        type = port.type.tensor_type
        shape = [dimension.dim_value for dimension in type.shape.dim]
        is_float = type.elem_type == onnx.TensorProto.FLOAT
        inputs.append(
            random.standard_normal(shape, np.float32) if is_float else random.integers(0, 2, shape)
        )
    return inputs


def median_milliseconds(calls: list[Callable[[], Any]]) -> list[float]:
    """The calls take turns."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, times, strict=True):
            started = time.perf_counter()
            call()
            own.append(1e3 * (time.perf_counter() - started))
    return [statistics.median(own) for own in times]


def compare(network: str, sizes: Mapping[str, int], folder: Path) -> None:
    model, file = pinned(network, sizes), folder / "model.onnx"
    onnx.save(model, file)
    ours, theirs, inputs = folder / "ours.mlirbc", folder / "theirs.mlir", inputs_for(model)
    pliant.to_linalg(file, ours)
    subprocess.run([TOOLS / "iree-import-onnx", file, "-o", theirs], check=True)
    expected = pliant.compile(file).run(inputs)

    for data_tiling in (False, True):
        title = f"{network} {'x'.join(map(str, sizes.values()))}{', data tiling' * data_tiling}"
        flags = iree_flags(data_tiling)
        mine, own = (compile_with_iree(source, flags)(*inputs) for source in (ours, theirs))
        for source, call in (ours, mine), (theirs, own):
            if (error := difference(list(map(np.asarray, call())), expected)) > TOLERANCE:
                sys.exit(f"{title}: {source.name} differs from Pliant's results by {error:.1e}")
        a, b = median_milliseconds([mine, own])
        print(f"{title}: {a:.1f} ms against {b:.1f} ms, {a / b:.2f}x", flush=True)


def main() -> None:
    from iree import runtime

    parser = argparse.ArgumentParser(prog="./dev bench linalg", description=__doc__)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help="minilm or resnet18")
    wanted = parser.parse_args().networks
    runtime.flags.parse_flags(f"--task_topology_group_count={len(os.sched_getaffinity(0))}")
    for network, sizes in CASES:
        if network in wanted or not wanted:
            with tempfile.TemporaryDirectory() as folder:
                compare(network, sizes, Path(folder))


if __name__ == "__main__":
    main()
