"""Small models, as ONNX Runtime's optimizer and its quantizers write them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import pliant
from microsoft_support import DOMAIN, floats
from onnx_support import assert_same, i64, onnxruntime_session, with_weights

IMAGES = [{"x": floats(1, 3, 4, 4)}, {"x": floats(3, 3, 12, 9)}]
TOKENS = [{"ids": i64([[3]])}, {"ids": i64(np.arange(18).reshape(2, 9))}]


def classifier():
    return with_weights(
        """g (float[n, 3, h, w] x) => (float[n, 5] y) {
            a = Conv <pads = [1, 1, 1, 1]> (x, filters, bias)
            b = LeakyRelu <alpha = 0.1> (a)
            gate = Sigmoid(b)
            gated = Mul(b, gate)
            total = Add(gated, b)
            both = Concat <axis = 1> (total, gate)
            largest = MaxPool <kernel_shape = [2, 2]> (both)
            means = AveragePool <kernel_shape = [3, 3]> (largest)
            pooled = GlobalAveragePool(means)
            flat = Flatten(pooled)
            scores = Gemm <transB = 1> (flat, matrix, offsets)
            positive = Relu(scores)
            y = Softmax(positive) }""",
        opset=18,
        filters=floats(4, 3, 3, 3) / 4,
        bias=floats(4),
        matrix=floats(5, 8) / 2,
        offsets=floats(5),
    )


def encoder():
    return with_weights(
        """g (int64[n, s] ids) => (float[n, s, 32] y) {
            x = Gather(table, ids)
            a = MatMul(x, up)
            shifted = Add(a, bias)
            gate = Sigmoid(shifted)
            hidden = Mul(shifted, gate)
            b = MatMul(hidden, down)
            total = Add(b, x)
            normal = LayerNormalization(total, scale, shift)
            keys = Transpose <perm = [0, 2, 1]> (normal)
            scores = MatMul(normal, keys)
            scaled = Mul(scores, factor)
            y = MatMul(scaled, normal) }""",
        opset=21,
        table=floats(18, 32),
        up=floats(32, 40) / 4,
        bias=floats(40),
        down=floats(40, 32) / 4,
        scale=floats(32),
        shift=floats(32, seed=1),
        factor=np.float32(0.1),
    )


def optimized(model, folder):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    options.log_severity_level = 4
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return onnx.load(options.optimized_model_filepath)


def statically_quantized(folder, **options):
    calls = iter(IMAGES)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(calls, None)

    quantization.quantize_static(classifier(), folder / "static.onnx", Reader(), **options)
    return onnx.load(folder / "static.onnx")


def check(model, calls, operators, tolerance=1e-5):
    """`operators` are those of ONNX Runtime's domain that the tool is expected to write."""
    assert {node.op_type for node in model.graph.node if node.domain == DOMAIN} >= operators
    module, session = pliant.compile(model), onnxruntime_session(model)
    for feeds in calls:
        assert_same(module.run(feeds), session.run(None, feeds), tolerance)


def test_the_graph_optimizer(tmp_path):
    check(optimized(classifier(), tmp_path), IMAGES, {"FusedConv", "FusedGemm"})
    check(optimized(encoder(), tmp_path), TOKENS, {"FusedMatMul", "QuickGelu"})


#: One code of a quantized softmax, and a little.
STEP = 1.01 / 255


@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
def test_static_quantization(form, tmp_path):
    model = statically_quantized(
        tmp_path,
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,
    )
    names = "Add AveragePool Concat GlobalAveragePool LeakyRelu Mul Sigmoid Softmax"
    operators = {"QGemm", *(f"QLinear{name}" for name in names.split())}
    check(optimized(model, tmp_path) if form == "QDQ" else model, IMAGES, operators, STEP)


@pytest.mark.parametrize("weights", ["QInt4", "QInt16"])
def test_static_quantization_in_other_widths(weights, tmp_path):
    model = statically_quantized(
        tmp_path,
        activation_type=quantization.QuantType.QUInt16,
        weight_type=quantization.QuantType[weights],
        extra_options={"UseQDQContribOps": True},
    )
    check(model, IMAGES, {"QuantizeLinear", "DequantizeLinear"}, STEP / 64)


def test_dynamic_quantization(tmp_path):
    quantization.quantize_dynamic(encoder(), tmp_path / "dynamic.onnx", reduce_range=True)
    model = optimized(onnx.load(tmp_path / "dynamic.onnx"), tmp_path)
    check(model, TOKENS, {"DynamicQuantizeMatMul"})


@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
def test_the_quantizer_for_4_bits(form, is_symmetric):
    is_operator = form == "QOperator"
    tool = MatMulNBitsQuantizer(
        encoder(),
        block_size=16,
        is_symmetric=is_symmetric,
        quant_format=quantization.QuantFormat[form],
        op_types_to_quantize=("MatMul", "Gather") if is_operator else ("MatMul",),
    )
    tool.process()
    check(
        tool.model.model, TOKENS, {"MatMulNBits", "GatherBlockQuantized"} if is_operator else set()
    )


def test_the_quantizer_for_bitsandbytes():
    tool = MatMulBnb4Quantizer(encoder(), MatMulBnb4Quantizer.NF4, block_size=64)
    tool.process()
    check(tool.model.model, TOKENS, {"MatMulBnb4"})
