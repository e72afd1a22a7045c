"""How time and memory grow with a model. These measure, so they run only with `--models`."""

import re
import subprocess
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import pliant
from conformance.suite import Case, Suite
from pliant._command import EXECUTABLE


def parse(graph: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {graph}')


#: Three ways to collect `x` on each of `n` trips.
APPENDING = {
    "scan-output": """y = Loop(n, "") <body = b (i, c) => (c, item) { item = Neg(x) }>""",
    "sequence": """none = SequenceEmpty()
        all = Loop(n, "", none) <body = b (i, c, s) => (c, t) { t = SequenceInsert(s, x) }>
        y = ConcatFromSequence<axis = 0>(all)""",
    "concat": """y = Loop(n, "", x)
        <body = b (i, c, s) => (c, t) { t = Concat<axis = 0>(s, x) }>""",
}


def appending(nodes: str) -> str:
    module = pliant.compile(parse(f"g (int64 n, float[m] x) => (y) {{ {nodes} }}"))
    x = np.ones(4, np.float32)
    few, many = (
        min(timeit.repeat(partial(module, trips, x), timer=time.thread_time, number=1, repeat=9))
        for trips in (10_000, 100_000)
    )
    remark = f"ten times the items take {many / few:.1f} times as long ({many * 1e3:.0f} ms)"
    assert many <= 15 * few, remark
    return remark


def peak_anonymous_bytes(*command: str | Path) -> int:
    """Sample the memory that no file backs, every millisecond."""
    peak = 0
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *(1024 * int(n) for n in re.findall(r"RssAnon:\s*(\d+)", status))])
            time.sleep(0.001)
    assert process.returncode == 0
    return peak


def large_weights(layers: int, width: int) -> str:
    """Compile a chain of products with square matrices, and check its result."""
    nodes = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in range(layers))
    model = parse(f"g (float[m,{width}] x0) => (x{layers}) {{ {nodes} }}")
    random = np.random.default_rng(0)
    x = expected = random.standard_normal((2, width), np.float32)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        with (directory / "weights").open("wb") as file:
            for layer in range(layers):
                matrix = (random.random((width, width), np.float32) - 0.5) * (12 / width) ** 0.5
                expected = expected @ matrix
                tensor = model.graph.initializer.add(
                    name=f"w{layer}",
                    dims=matrix.shape,
                    data_type=onnx.TensorProto.FLOAT,
                    data_location=onnx.TensorProto.EXTERNAL,
                )
                tensor.external_data.add(key="location", value="weights")
                tensor.external_data.add(key="offset", value=str(file.tell()))
                file.write(matrix.data)
        source, output = directory / "model.onnx", directory / "model.pliant"
        source.write_bytes(model.SerializeToString())
        peak = peak_anonymous_bytes(EXECUTABLE, "compile", source, "-o", output)
        np.testing.assert_allclose(pliant.load(output)(x), expected, atol=1e-3)
    remark = f"{4e-9 * layers * width**2:.1f} GB of weights compile in {peak / 1e6:.0f} MB"
    assert 0 < peak < 500e6, remark
    return remark


CASES: dict[str, Case] = {
    **{f"append-{name}": partial(appending, nodes) for name, nodes in APPENDING.items()},
    "many-weights": partial(large_weights, 48, 4096),
    "huge-weights": partial(large_weights, 3, 16384),
}

SUITES = [Suite("onnx-scale", lambda: CASES, uses_models=True)]
