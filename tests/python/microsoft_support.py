"""What the tests of ONNX Runtime's own operators share."""

import functools
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime

import pliant
from onnx_support import assert_same, declare, onnxruntime_session

DOMAIN = "com.microsoft"


@dataclass
class Stored:
    """An input that is an initializer."""

    value: np.ndarray


def floats(*shape, seed=0, scale=1.0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32) * scale


def scales(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(0.01, 0.03, shape), np.float32)


def codes(dtype, *shape, seed=0, within=None):
    """ONNX Runtime's products of u8 by i8 saturate on AVX2 unless the i8 are `within` 64."""
    limits = np.iinfo(dtype)
    low, high = limits.min, limits.max + 1
    if within:
        low, high = max(low, -within), within
    return np.asarray(np.random.default_rng([seed, *shape]).integers(low, high, shape), dtype)


def i32(values):
    return np.array(values, np.int32)


@functools.cache
def schemas():
    every = onnxruntime.capi.onnxruntime_pybind11_state.get_all_operator_schema()
    return {(schema.domain, schema.name): schema for schema in every}


def one_node(op, calls, outputs=1, domain=DOMAIN, **attributes):
    """A model, and its feeds for each of `calls`, which are lists of arrays, `Stored` and None.

    A size that differs between calls is dynamic. The defaults of attributes are written out, as
    when ONNX Runtime saves a model.
    """
    names = ["" if x is None else f"x{number}" for number, x in enumerate(calls[0])]
    inputs, stored = [], []
    for name, values in zip(names, zip(*calls, strict=True), strict=True):
        if isinstance(values[0], Stored):
            stored.append(onnx.numpy_helper.from_array(np.asarray(values[0].value), name))
        elif name:
            sizes = zip(*(x.shape for x in values), strict=True)
            shape = [each[0] if len(set(each)) == 1 else None for each in sizes]
            inputs.append(declare(name, values[0].dtype, shape))
    results = [f"y{number}" for number in range(outputs)]
    node = onnx.helper.make_node(op, names, results, domain=domain, **attributes)
    for name, attribute in schemas()[domain, op].attributes.items():
        default = onnx.AttributeProto.FromString(attribute._default_value)
        if default.type and name not in attributes:
            node.attribute.append(default)

    declared = [onnx.ValueInfoProto(name=name) for name in results]
    if op == "MultiHeadAttention" and outputs == 4:
        # ONNX Runtime infers no type for the scores.
        declared[3] = declare(results[3], np.float32, None)
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], op, inputs, declared, stored),
        ir_version=10,
        opset_imports=[onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid(DOMAIN, 1)],
    )
    feeds = [{x.name: np.asarray(call[names.index(x.name)]) for x in inputs} for call in calls]
    return model, feeds


def run(op, calls, **options):
    """Pliant's results for each call."""
    model, feeds = one_node(op, calls, **options)
    module = pliant.compile(model)
    return [list(module.run(each)) for each in feeds]


def run_onnxruntime(op, calls, **options):
    model, feeds = one_node(op, calls, **options)
    session = onnxruntime_session(model)
    return [session.run(None, each) for each in feeds]


def assert_nearly_same_codes(actual, expected):
    """A value that is close to a tie may round either way."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    steps = np.abs(actual.astype(np.int64) - expected.astype(np.int64))
    assert steps.max(initial=0) <= 1
    assert steps.sum() <= 1 + steps.size // 100


def compare(op, calls, tolerance=1e-5, **options):
    """With ONNX Runtime."""
    expected = run_onnxruntime(op, calls, **options)
    for ours, theirs in zip(run(op, calls, **options), expected, strict=True):
        for number, (actual, wanted) in enumerate(zip(ours, theirs, strict=True)):
            if wanted.dtype in (np.uint8, np.int8):
                assert_nearly_same_codes(actual, wanted)
            else:
                assert_same(actual, wanted, tolerance, f"output {number}")
