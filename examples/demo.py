"""Compile a transformer block once, and run it at several batch sizes and lengths."""

import statistics
import time
import timeit
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import pliant

WIDTH, HEADS, HIDDEN = 256, 4, 1024
random = np.random.default_rng(0)


def transformer_block() -> onnx.ModelProto:
    """Self-attention and a feed-forward layer, each normalized before and added to its input."""
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def op(kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}_{len(nodes)}"
        nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(value: Any, dtype: type = np.float32) -> str:
        weights.append(numpy_helper.from_array(np.asarray(value, dtype), f"w{len(weights)}"))
        return weights[-1].name

    def linear(x: str, rows: int, columns: int) -> str:
        product = op("MatMul", x, constant(random.normal(0, rows**-0.5, (rows, columns))))
        return op("Add", product, constant(random.normal(0, 0.1, columns)))

    def norm(x: str) -> str:
        return op("LayerNormalization", x, constant(np.ones(WIDTH)), constant(np.zeros(WIDTH)))

    def heads(x: str, order: list[int]) -> str:
        shape = constant([0, 0, HEADS, WIDTH // HEADS], np.int64)
        return op("Transpose", op("Reshape", linear(x, WIDTH, WIDTH), shape), perm=order)

    x = norm("x")
    scores = op("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1]))
    attention = op("Softmax", op("Mul", scores, constant((WIDTH // HEADS) ** -0.5)))
    mixed = op("Transpose", op("MatMul", attention, heads(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    merged = op("Reshape", mixed, constant([0, 0, WIDTH], np.int64))
    x = op("Add", "x", linear(merged, WIDTH, WIDTH))
    x = op("Add", x, linear(op("Gelu", linear(norm(x), WIDTH, HIDDEN)), HIDDEN, WIDTH))
    nodes.append(helper.make_node("Identity", [x], ["y"]))

    source, result = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", "length", WIDTH])
        for name in "xy"
    )
    graph = helper.make_graph(nodes, "block", [source], [result], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


def main() -> None:
    model = transformer_block()
    start = time.perf_counter()
    module = pliant.compile(model)
    print(f"Compiled {len(model.graph.node)} nodes once, in {time.perf_counter() - start:.2f} s:")
    print(f"  {module.inputs[0]} -> {module.outputs[0]}, on {module.threads} threads\n")

    reference = ReferenceEvaluator(model)
    print(f"{'input':<16}{'output':<16}{'median':>10}   difference from ONNX's reference")
    for batch, length in [(1, 1), (1, 13), (1, 128), (4, 77), (2, 512)]:
        x = random.standard_normal((batch, length, WIDTH), np.float32)
        y = module(x)
        (expected,) = np.asarray(reference.run(None, {"x": x}))
        np.testing.assert_allclose(y, expected, rtol=0, atol=1e-4)
        seconds = statistics.median(timeit.repeat(partial(module, x), number=1, repeat=25))
        difference = np.abs(y - expected).max()
        print(f"{x.shape!s:<16}{y.shape!s:<16}{seconds * 1e3:7.3f} ms   {difference:.1e}")


if __name__ == "__main__":
    main()
