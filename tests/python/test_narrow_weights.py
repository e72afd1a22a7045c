"""`--weights`: what is stored narrowly, what is left alone, and how far the results move."""

import subprocess

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import mlir_text
import pliant
from codes_support import BF16, F16, F32, GPU, Graph, scheduled_kernels, weight_bytes, widened
from onnx_support import normal, with_weights
from pliant._command import EXECUTABLE

#: With a scale of two bytes for each 32 weights.
BYTES = {"bf16": 2, "int8": 1 + 1 / 16, "int4": 1 / 2 + 1 / 16}
#: The error of a product of normal numbers, relative to its norm. Rounding uniformly to steps of s
#: errs by s / sqrt(12), and a block's extreme is about 2.4 deviations.
ERRORS = {"bf16": 0.002, "int8": 0.009, "int4": 0.09}
each_format = pytest.mark.parametrize("weights", BYTES)


def error_of(got, wanted):
    assert got.shape == wanted.shape
    return np.linalg.norm(widened(got) - wanted) / max(np.linalg.norm(wanted), 1e-30)


def check(g, weights, calls, slack=1.0, **options):
    """Returns the bytes that the module has for each number of the model's weights."""
    module = pliant.compile(g.model(), weights=weights, **options)
    for sizes in calls:
        feeds = g.feeds(sizes)
        for name, got, wanted in zip(
            g.outputs(), module.run(feeds), g.evaluate(feeds), strict=True
        ):
            assert error_of(got, wanted) < slack * ERRORS[weights], f"{g.describe(name)} at {sizes}"
    return weight_bytes(module) / sum(w.size for w in g.weights.values())


def ids(g, count):
    return g.input(np.int64, "m", draw=lambda _, m: g.random.integers(0, count, m))


def products(dtype=F32):
    g = Graph()
    x = g.input(dtype, "m", 256)
    g.op("MatMul", x, g.weight(dtype, 256, 160))
    g.op("Gemm", x, g.weight(dtype, 320, 256), transB=1)
    g.op("MatMul", g.weight(dtype, 192, 256), g.op("Transpose", x))
    g.op("MatMul", g.input(dtype, 2, "m", 64), g.weight(dtype, 2, 64, 160))
    return g


@each_format
def test_products(weights):
    size = check(products(), weights, [{"m": m} for m in (0, 4, 40)])
    assert size == pytest.approx(BYTES[weights], rel=0.02)


@pytest.mark.parametrize(
    ("weights", "kernel"),
    [
        ("bf16", "Fma_F32_BF16_F32"),
        ("int8", "Maddubs_ScaledI8_ScaledU8_F32"),
        ("int4", "Maddubs_ScaledI8_ScaledU4_F32"),
    ],
)
def test_kernels(weights, kernel):
    flags = f"--weights={weights}", "--target=x86-64-v3"
    assert scheduled_kernels(products().model(), *flags) == [kernel] * 4


@each_format
@pytest.mark.parametrize("dtype", [F16, BF16])
def test_models_of_16_bits(dtype, weights):
    # The results are rounded to `dtype` as well.
    size = check(products(dtype), weights, [{"m": 8}], slack=1.1)
    assert size == pytest.approx(BYTES[weights], rel=0.02)


@each_format
def test_awkward_sizes(weights):
    g = Graph()
    for k, n in (33, 150), (100, 131), (70, 1):
        g.op("MatMul", g.input(F32, "m", k), g.weight(F32, k, n))
    g.op("MatMul", g.input(F32, 75), g.weight(F32, 75, 300))
    g.op("Gather", g.weight(F32, 50, 45), ids(g, 50))
    check(g, weights, [{"m": 200}], slack=1.3)


@each_format
def test_convolutions(weights):
    g = Graph()
    x = g.op("Conv", g.input(F32, "n", 64, 12, 12), g.weight(F32, 64, 64, 1, 1))
    g.op("Conv", x, g.weight(F32, 64, 64, 3, 3), pads=[1, 1, 1, 1])
    g.op("Conv", x, g.weight(F32, 64, 32, 3, 3), strides=[2, 2], group=2)
    # Two weights add their errors.
    size = check(g, weights, [{"n": 1}, {"n": 2}], slack=2**0.5)
    assert size == pytest.approx(BYTES[weights], rel=0.02)


def test_filters_for_an_input_whose_channels_are_far_apart():
    """Their blocks do not follow the order of the terms, so generated code decodes them."""
    g = Graph()
    g.op("Conv", g.input(F32, 1, 64, 12, 12), g.weight(F32, 64, 64, 3, 3), pads=[1, 1, 1, 1])
    assert check(g, "int4", [{}]) < 1.02 * BYTES["int8"]


@each_format
@pytest.mark.parametrize("head", ["none", "same table", "a transpose", "a stored transpose"])
def test_an_embedding_is_stored_once(head, weights):
    g = Graph()
    # A table of floats is looked up in a product's strips only if it is large.
    count = 1 << 15 if weights == "bf16" else 800
    table, x = g.weight(F32, count, 128), g.input(F32, "m", 128)
    g.op("Gather", table, ids(g, count))
    if head == "same table":
        g.op("Gemm", x, table, transB=1)
    elif head != "none":
        stored = head == "a stored transpose"
        g.op("MatMul", x, g.constant(g.weights[table].T) if stored else g.op("Transpose", table))
    size = check(g, weights, [{"m": 30}]) * len(g.weights)
    assert size == pytest.approx(BYTES[weights], rel=0.02)


@each_format
def test_a_head_whose_transpose_is_the_embedding(weights):
    g = Graph()
    count = 1 << 15 if weights == "bf16" else 800
    head = g.weight(F32, 128, count)
    g.op("Gather", g.op("Transpose", head), ids(g, count))
    g.op("MatMul", g.input(F32, "m", 128), head)
    assert check(g, weights, [{"m": 30}]) == pytest.approx(BYTES[weights], rel=0.02)


def test_a_language_model_has_more_bits_where_errors_count_most():
    g = Graph()
    table, x = g.weight(F32, 400, 128), g.input(F32, "m", 128)
    g.op("Gather", table, ids(g, 400))
    g.op("Gemm", x, table, transB=1)
    for columns in 1024, 32, 8:  # A feed-forward layer, shared keys and a router.
        g.op("MatMul", x, g.weight(F32, 128, columns))
    module, feeds = pliant.compile(g.model(), weights="int4"), g.feeds({"m": 9})
    errors = map(error_of, module.run(feeds), g.evaluate(feeds))
    rows, head, layer, keys, router = errors
    assert max(rows, head, keys) < ERRORS["int8"] < layer < ERRORS["int4"]
    assert router < 1e-6


def narrowed(table, weights):
    """The table, as lookups find it."""
    text = "g (int64[m] i) => (y) { y = Gather(table, i) }"
    return pliant.compile(with_weights(text, table=table), weights=weights)(np.arange(len(table)))


@pytest.mark.parametrize("bits", [4, 8])
def test_the_searched_scale_beats_that_of_the_extreme_value(bits):
    blocks = normal(2000, 32)
    lowest = -(2 ** (bits - 1))
    extreme = np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1)
    scales = (extreme / lowest).astype(BF16).astype(F32)
    plain = np.clip(np.rint(blocks / scales), lowest, -lowest - 1) * scales
    searched = narrowed(blocks, f"int{bits}")
    assert np.square(searched - blocks).sum() < 0.92 * np.square(plain - blocks).sum()


@each_format
def test_blocks_of_any_magnitude(weights):
    magnitudes = np.float32([0, 1e-30, 1e-10, 1, 1e10, 1e30])[:, None]
    table = normal(6, 640) * magnitudes
    for got, wanted in zip(narrowed(table, weights), widened(table), strict=True):
        assert np.linalg.norm(got - wanted) <= ERRORS[weights] * np.linalg.norm(wanted)


@each_format
def test_a_weight_that_is_not_finite_is_not_made_finite(weights):
    table = normal(3, 32)
    table[0, 3], table[1, 4] = np.nan, -np.inf
    got = narrowed(table, weights)
    assert not np.isfinite([got[0, 3], got[1, 4]]).any()
    assert np.isfinite(got[2]).all()


def test_small_weights_and_rotary_tables_are_left_alone():
    text = """g (float[m, 31] a, float[m, 64] x, float[1, 64, m, 4] image, int64[1, m] at,
                 float[1, 2, m, 128] q) => (short, biased, normed, depthwise, scaled, rotated) {
        short = MatMul(a, few)
        biased = Add(x, vector)
        normed = LayerNormalization(x, vector, vector)
        depthwise = Conv<group = 64, pads = [3, 3, 3, 3]>(image, filters)
        angles = Gather(cos, at)
        scaled = Mul(x, angles)
        rotated = RotaryEmbedding(q, cos, sin, at) }"""
    arrays = {"few": normal(31, 90), "vector": normal(64), "filters": normal(64, 1, 7, 7)}
    model = with_weights(text, 23, cos=normal(50, 64), sin=normal(51, 64)[1:], **arrays)
    feeds = [normal(5, 31), normal(5, 64), normal(1, 64, 5, 4), [[3, 1, 4, 1, 49]]]
    feeds.append(normal(1, 2, 5, 128))
    results = (pliant.compile(model, weights=weights).run(feeds) for weights in ("int4", None))
    for output, got, wanted in zip(model.graph.output, *results, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5, err_msg=output.name)


def test_weights_that_are_quantized_already_are_left_alone():
    g = Graph()
    w = g.op("DequantizeLinear", g.weight(np.int8, 64, 40), g.scales(40))
    g.op("MatMul", g.input(F32, 3, 64), w)
    feeds = g.feeds({})
    assert error_of(pliant.compile(g.model(), weights="int4")(*feeds), *g.evaluate(feeds)) < 1e-6


@pytest.mark.parametrize("options", [{"target": "x86-64"}, {"target": GPU, "emulate": True}])
def test_other_targets(options):
    size = check(products(), "int8", [{"m": 4}], **options)
    assert size == pytest.approx(BYTES["int8"], rel=0.02)


class TiedModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(960, 128)
        self.layer = nn.Linear(128, 128)
        self.head = nn.Linear(128, 960, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        x = self.embedding(tokens)
        return self.head(x + self.layer(x))


@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_pytorch(weights):
    torch.manual_seed(0)
    net, tokens = TiedModel(), torch.randint(960, (2, 9))
    program = torch.export.export(net, (tokens,), dynamic_shapes=({1: torch.export.Dim.DYNAMIC},))
    module = pliant.compile(program, weights=weights)
    # Three weights add their errors.
    assert error_of(np.asarray(module(tokens)), net(tokens).detach().numpy()) < 2 * ERRORS[weights]
    count = sum(each.numel() for each in net.parameters())
    assert weight_bytes(module) / count == pytest.approx(BYTES[weights], rel=0.03)


def test_mlir():
    x, w = normal(9, 128), normal(128, 160)
    module = mlir_text.function(
        "%x: <?x128xf32> -> <?x160xf32>",
        f"""%w = stablehlo.constant dense<"0x{w.tobytes().hex()}"> : <128x160xf32>
        %r = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
            : (<?x128xf32>, <128x160xf32>) -> <?x160xf32>""",
        weights="int8",
    )
    assert error_of(module(x), x @ w) < ERRORS["int8"]
    assert weight_bytes(module) / w.size == pytest.approx(BYTES["int8"], rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "int3"}, "--weights takes bf16, int8 or int4, not 'int3'"),
        ({"weights": "int8", "reference": True}, "its weights cannot be narrowed"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pliant.CompileError, match=message):
        pliant.compile(products().model(), **options)


def test_the_command_line(tmp_path):
    onnx.save(products().model(), tmp_path / "m.onnx")
    subprocess.run([EXECUTABLE, "compile", "m.onnx", "--weights", "int4"], cwd=tmp_path, check=True)
    assert (tmp_path / "m.pliant").stat().st_size < (tmp_path / "m.onnx").stat().st_size / 3
    command = [EXECUTABLE, "inspect", "m.pliant", "--weights", "int8"]
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert refused.returncode != 0
    assert "compiled" in refused.stderr
