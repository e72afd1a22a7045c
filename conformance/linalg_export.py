"""Public suites through `--emit linalg`. Upstream's tools run each file, and then Pliant does.

They take the cases that Pliant's own modules pass: ONNX's with their sizes erased, and StableHLO's
samples, whose checks become assertions.
"""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.backend.test.case.test_case import TestCase

import pliant
from conformance import expectations, onnx_nodes
from conformance.suite import Case, Suite, unpack
from conformance.upstream import Lowered, Type

Array = NDArray[Any]


def _tensors_of(value: Any, declared: onnx.TypeProto, types: Iterator[Type]) -> list[Array]:
    """An optional is a flag and its content, and a sequence is its elements and a table."""
    if declared.HasField("optional_type"):
        next(types)
        content = _tensors_of(value, declared.optional_type.elem_type, types)
        return [np.array(value is not None), *content]
    type = next(types)
    if not declared.HasField("sequence_type"):
        absent = np.zeros([int(size.replace("?", "0")) for size in type.sizes], type.dtype)
        return [absent if value is None else np.asarray(value)]
    items = value or []
    starts = np.cumsum([0, *(item.size for item in items)])
    table = [[start, *item.shape] for start, item in zip(starts, items, strict=False)]
    return [
        np.concatenate([item.ravel() for item in items]) if items else np.zeros(0, type.dtype),
        np.array(table, np.int64).reshape(len(items), int(next(types).sizes[1])),
    ]


def _value_of(tensors: Iterator[Array], declared: onnx.TypeProto) -> Any:
    if declared.HasField("optional_type"):
        is_present = next(tensors)
        content = _value_of(tensors, declared.optional_type.elem_type)
        return content if is_present else None
    if declared.HasField("sequence_type"):
        elements = _value_of(tensors, declared.sequence_type.elem_type)
        return [elements[at : at + prod(shape)].reshape(shape) for at, *shape in next(tensors)]
    x, dtype = next(tensors), onnx.helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type)
    return x.view(dtype) if dtype.name == "u" + x.dtype.name else x


def _call(
    run: Callable[..., Sequence[Array]],
    types: list[Type],
    graph: onnx.GraphProto,
    inputs: list[Any],
) -> list[Any]:
    remaining = iter(types)
    tensors = [
        tensor
        for value, port in zip(inputs, graph.input, strict=True)
        for tensor in _tensors_of(value, port.type, remaining)
    ]
    results = iter(run(*(x.view(type.dtype) for x, type in zip(tensors, types, strict=True))))
    return [_value_of(results, port.type) for port in graph.output]


def _export(model: Any) -> str:
    with warnings.catch_warnings(action="ignore", category=pliant.CompileWarning):
        text = pliant.to_linalg(model)
    assert text
    return text


def _run_node_test(test: TestCase) -> None:
    assert test.model is not None
    text = _export(onnx_nodes.erase_sizes(test.model))
    lowered = Lowered(text)
    onnx_nodes.check_data_sets(test, partial(_call, lowered, lowered.inputs, test.model.graph))
    module = pliant.compile(text)
    read_back = partial(_call, lambda *x: module.run(x), lowered.inputs, test.model.graph)
    try:
        onnx_nodes.check_data_sets(test, read_back)
    except AssertionError as error:
        raise AssertionError(f"read back: {error}") from error


def _hiding_inputs(sample: str) -> str:
    """Small constants would otherwise be computed with at compile time, and leave no ops."""

    def hide(found: re.Match[str]) -> str:
        before, values, types = found.groups()
        count = values.count("%")
        hidden = ", ".join(f"%hidden#{number}" for number in range(count))
        barrier = f"%hidden:{count} = stablehlo.optimization_barrier {values} : {types}"
        return f"{before}{barrier}\n    return {hidden} : {types}"

    return re.sub(r"(private @inputs\((?s:.*?))return (.*) : (.*)", hide, sample, count=1)


def _run_sample(path: Path) -> None:
    text = _export(_hiding_inputs(path.read_text(encoding="utf-8")))
    assert "cf.assert" in text, "the file that was written checks nothing"
    Lowered(text, "main")()
    pliant.compile(text)["main"]()


def _collect_node_tests() -> dict[str, Case]:
    failing = expectations.failing_in("onnx", "onnx-erased")
    tests = [test for test in onnx_nodes.node_tests() if test.name not in failing]
    return {test.name: partial(_run_node_test, test) for test in tests}


def _collect_samples() -> dict[str, Case]:
    failing = expectations.failing_in("stablehlo-testdata")
    paths = sorted(unpack("stablehlo-testdata").glob("*.mlir"))
    return {path.stem: partial(_run_sample, path) for path in paths if path.stem not in failing}


SUITES = [
    Suite("linalg-onnx", _collect_node_tests, sampling=8, least_cases=2141),
    Suite("linalg-stablehlo", _collect_samples, sampling=8, least_cases=1823),
]
