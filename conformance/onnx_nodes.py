"""ONNX's node tests, through `pliant.backend`: as they are, and with their sizes erased."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache, partial
from typing import Any

import onnx
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import pliant.backend
from conformance.suite import Build, Case, Suite

Rewrite = Callable[[onnx.ModelProto], onnx.ModelProto]


def _tensor_type(value: onnx.TypeProto) -> onnx.TypeProto.Tensor:
    kind = value.WhichOneof("value")
    if kind in ("optional_type", "sequence_type"):
        return _tensor_type(getattr(value, kind).elem_type)
    return value.tensor_type


def erase_sizes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Give every input and output dimension a symbol of its own.

    An input that is a vector of int32 or int64 keeps its length, which may decide a rank.
    """
    erased = onnx.ModelProto()
    erased.CopyFrom(model)
    del erased.graph.value_info[:]
    numbers = itertools.count()
    for values in (erased.graph.input, erased.graph.output):
        for value in values:
            tensor = _tensor_type(value.type)
            integers = tensor.elem_type in (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
            if values is erased.graph.input and integers and len(tensor.shape.dim) == 1:
                continue
            for dimension in tensor.shape.dim:
                dimension.dim_param = f"d{next(numbers)}"
    return erased


def _arrays(values: Any) -> list[Any]:
    return [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]


def check_data_sets(test: TestCase, run: Callable[[list[Any]], Sequence[Any]]) -> None:
    """What ONNX's own runner does with a case."""
    assert test.data_sets
    for inputs, expected in test.data_sets:
        results = run(_arrays(inputs))
        Runner.assert_similar_outputs(_arrays(expected), results, test.rtol, test.atol)
        # The runner does not notice a sequence that is too short.
        for result, wanted in zip(results, expected, strict=True):
            if isinstance(wanted, list):
                assert len(result) == len(wanted), "a sequence has the wrong length"


def _run(test: TestCase, rewrite: Rewrite, build: Build) -> None:
    assert test.model is not None
    with warnings.catch_warnings(action="ignore", category=pliant.CompileWarning):
        prepared = pliant.backend.prepare(rewrite(test.model), "CPU", **asdict(build))
    check_data_sets(test, prepared.run)


@cache
def node_tests() -> list[TestCase]:
    with warnings.catch_warnings(action="ignore"):  # Some cases overflow on purpose.
        return load_model_tests(kind="node")


def _collect(rewrite: Rewrite, build: Build) -> dict[str, Case]:
    return {test.name: partial(_run, test, rewrite, build) for test in node_tests()}


_suite = partial(Suite, takes_build=True, least_cases=2228)
SUITES = [
    # The second runs every case, in the harder form.
    _suite("onnx", partial(_collect, lambda model: model), sampling=4),
    _suite("onnx-erased", partial(_collect, erase_sizes), inherits="onnx"),
]
