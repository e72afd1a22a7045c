"""What the tests of the ONNX importer share."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import pliant

MAX, MIN = 2**63 - 1, -(2**63)
#: None, one, and either side of the widths of AVX2's and AVX-512's vectors of f32.
SIZES = (0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 33)


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def count(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def parse(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')


def compile_text(text, opset=18, **options):
    return pliant.compile(parse(text, opset), **options)


def declare(name, dtype, shape):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return onnx.helper.make_tensor_value_info(name, code, shape)


def onnxruntime_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_same(actual, expected, tolerance=0.0, note=""):
    """Shapes, dtypes and integers are exact. `tolerance` is relative to the largest float."""
    if isinstance(expected, list | tuple):
        assert len(actual) == len(expected), note
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs, tolerance, note)
    elif tolerance and expected.dtype.kind == "f":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1).item()
        np.testing.assert_allclose(
            actual, expected, 0, tolerance * scale, err_msg=note, strict=True
        )
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=note, strict=True)


def with_weights(text, opset=22, **weights):
    model = parse(text, opset)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items()
    )
    return model


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)
