"""ONNX Runtime's fused norms, activations, products and mixtures of experts."""

import numpy as np
import pytest
import torch

import pliant
from microsoft_support import Stored, codes, compare, floats, i32, run, run_onnxruntime, scales
from onnx_support import assert_same

#: Batch and length.
SHAPES = [(1, 1), (2, 5), (3, 17)]


def vectors(count, length):
    return [Stored(floats(length, seed=seed)) for seed in range(count)]


@pytest.mark.parametrize(
    ("op", "parameters"),
    [
        ("SkipLayerNormalization", 1),
        ("SkipLayerNormalization", 3),
        ("SkipSimplifiedLayerNormalization", 2),
    ],
)
def test_skip_norms(op, parameters):
    stored = vectors(parameters, 20)
    # The skipped input may be one for the whole batch.
    sizes = [(0, 2, 0), (1, 1, 1), (2, 5, 2), (3, 17, 1)]
    calls = [[floats(b, s, 20), floats(n, s, 20, seed=1), *stored] for b, s, n in sizes]
    compare(op, calls, outputs=4, epsilon=0.1)


def test_a_skip_norm_in_f16_does_not_overflow():
    x = floats(2, 3, 20, scale=300).astype(np.float16)
    compare("SkipLayerNormalization", [[x, x[0], Stored(x[0, 0] / 300)]], 2e-3)


def test_simplified_layer_norm():
    calls = [[floats(b, 4, 5), Stored(floats(4, 5))] for b in (0, 1, 9)]
    compare("SimplifiedLayerNormalization", calls, outputs=2, domain="", axis=1, epsilon=0.1)


@pytest.mark.parametrize("activation", ["silu", "sigmoid"])
def test_gated_rms_norm(activation):
    calls = [[floats(b, s, 24), *vectors(1, 8), floats(b, s, 24, seed=1)] for b, s in SHAPES]
    compare("GatedRMSNorm", calls, activation=activation)


def ids(limit, *shape):
    return i32(codes(np.uint8, *shape, within=limit))


def mask(batch, length):
    return i32(np.arange(length) < ids(length + 1, batch, 1))


def test_embeddings_with_segments_and_a_mask():
    stored = [Stored(floats(rows, 12)) for rows in (30, 17, 2)] + vectors(2, 12)
    calls = [[ids(30, b, s), ids(2, b, s), *stored, mask(b, s)] for b, s in SHAPES]
    compare("EmbedLayerNormalization", calls, outputs=3, mask_index_type=1)


def test_embeddings_with_positions():
    stored = [Stored(floats(30, 12)), Stored(floats(17, 12)), None, *vectors(2, 12), None]
    calls = [[ids(30, b, s), None, *stored, ids(17, 1, s)] for b, s in SHAPES]
    compare("EmbedLayerNormalization", calls, outputs=2)


def test_a_sequence_that_is_longer_than_the_table_of_positions_is_an_error():
    stored = [Stored(floats(30, 12)), Stored(floats(17, 12)), None, *vectors(2, 12)]
    with pytest.raises(pliant.RunError, match="index 17 is out of range for a size of 17"):
        run("EmbedLayerNormalization", [[ids(30, 1, s), None, *stored] for s in (1, 18)])


def test_quantized_embeddings():
    shapes = [(30, 12), (17, 12), (2, 12), (12,), (12,)]
    stored = [Stored(codes(np.uint8, *shape, seed=n)) for n, shape in enumerate(shapes)]
    parameters = [Stored(scales(seed=n)) for n in range(5)]
    parameters += [Stored(codes(np.uint8, seed=n)) for n in range(5)]
    calls = [[ids(30, b, s), ids(2, b, s), *stored, mask(b, s), *parameters] for b, s in SHAPES]
    compare("QEmbedLayerNormalization", calls, outputs=2)


# ONNX Runtime has the operators for diffusion models only on GPUs, so PyTorch is their reference.
def group_norm(images, scale, bias):
    return torch.nn.functional.group_norm(
        *map(torch.tensor, [images]), 2, *map(torch.tensor, [scale, bias])
    )


def test_group_norm_with_channels_first():
    x, scale, bias = floats(2, 6, 3, 5), floats(6), floats(6, seed=1)
    results = run("GroupNorm", [[x, scale, bias]], groups=2, activation=0, channels_last=0)
    assert_same(results, [[group_norm(x, scale, bias).numpy()]], 1e-5)


@pytest.mark.parametrize("shape", [(2, 6), (2, 3, 5, 6)])
def test_skip_group_norm(shape):
    x, skip = floats(2, 3, 5, 6, seed=1), floats(*shape)
    scale, shift, bias = (floats(6, seed=seed) for seed in range(3))
    total = x + (skip[:, None, None] if skip.ndim == 2 else skip) + bias
    y = torch.nn.functional.silu(group_norm(np.moveaxis(total, 3, 1), scale, shift)).movedim(1, 3)
    inputs = [x, scale, shift, skip, bias]
    results = run("SkipGroupNorm", [inputs], outputs=2, groups=2, activation=1)
    assert_same(results, [[y.numpy(), total]], 1e-5)


def test_bias_split_gelu_and_bias_add():
    x, bias = floats(2, 3, 10), floats(10)
    left, right = torch.tensor(x + bias).chunk(2, -1)
    gated = (left * torch.nn.functional.gelu(right)).numpy()
    assert_same(run("BiasSplitGelu", [[x, bias]]), [[gated]], 1e-5)
    assert_same(run("BiasAdd", [[x, bias, x * x]]), [[x + bias + x * x]], 1e-6)


def test_convolution_with_channels_last():
    x, filters, bias = floats(2, 4, 5, 7), floats(6, 4, 3, 2), floats(6)
    [[y]] = run_onnxruntime("FusedConv", [[x, filters, bias]], strides=[2, 1])
    inputs = [np.moveaxis(x, 1, 3), Stored(np.moveaxis(filters, 1, 3)), bias]
    assert_same(run("NhwcConv", [inputs], strides=[2, 1]), [[np.moveaxis(y, 1, 3)]], 1e-5)


@pytest.mark.parametrize(
    ("op", "biases"),
    [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 0), ("FastGelu", 1), ("QuickGelu", 0)],
)
def test_gelus(op, biases):
    compare(op, [[floats(n, 9, scale=3), *vectors(biases, 9)] for n in (0, 1, 17)], 1e-6)


def test_gated_add():
    calls = [[floats(b, s, 9), floats(b, s, 9, seed=1), floats(b, s, 1)] for b, s in SHAPES]
    compare("GatedAdd", calls)


@pytest.mark.parametrize(
    ("left", "right", "attributes"),
    [
        ("bkm", "bkn", {"transA": 1, "alpha": 0.5}),
        ("mbck", "nbck", {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        ("k", "nk", {"transA": 1, "transB": 1}),
    ],
)
def test_fused_matmul(left, right, attributes):
    sizes = [dict(zip("bcmkn", each, strict=True)) for each in [(1,) * 5, (2, 3, 4, 9, 17)]]
    calls = [[floats(*map(size.get, axes)) for axes in (left, right)] for size in sizes]
    compare("FusedMatMul", calls, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Relu"},
        {"activation": "HardSigmoid", "activation_alpha": 0.1, "activation_beta": 0.4},
        {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 0.7},
    ],
    ids=str,
)
def test_fused_gemm(attributes):
    calls = [[floats(n, 9), Stored(floats(5, 9)), *vectors(1, 5)] for n in (0, 1, 17)]
    compare("FusedGemm", calls, transB=1, alpha=0.5, beta=2.0, **attributes)


@pytest.mark.parametrize(
    ("activation", "values"), [("Tanh", None), ("Clip", [-1.0, 2.0]), ("LeakyRelu", [0.2])]
)
def test_fused_convolution(activation, values):
    stored = [Stored(floats(4, 3, 3, 3, scale=0.3)), *vectors(1, 4)]
    calls = [[floats(b, 3, h, 5), *stored, floats(b, 4, h, 5)] for b, h in SHAPES]
    compare("FusedConv", calls, pads=[1] * 4, activation=activation, activation_params=values)


TOKENS = [(1, 1), (2, 5)]
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "swiglu_limit": 1.0}
SWIGLU |= {"activation_alpha": 1.7, "activation_beta": 1.0}


def routed(*stored):
    return [[floats(b, s, 32), floats(b * s, 4), *stored] for b, s in TOKENS]


@pytest.mark.parametrize(
    "attributes",
    [{}, {"activation_type": "gelu", "k": 2}, {"normalize_routing_weights": 1, "k": 3, **SWIGLU}],
    ids=str,
)
def test_mixture_of_experts(attributes):
    width = 128 if "swiglu_fusion" in attributes else 64
    stored = [floats(4, width, 32) / 4, floats(4, width), floats(4, 32, 64) / 4, floats(4, 32)]
    compare("MoE", routed(*map(Stored, stored)), **attributes)


def test_each_layout_of_a_gated_expert_gives_the_same():
    """ONNX Runtime has only the interleaved one on a CPU."""
    gate, linear, down = floats(4, 16, 32), floats(4, 16, 32, seed=1), Stored(floats(4, 32, 16))
    options = {"activation_type": "swiglu", "k": 2}
    interleaved = Stored(np.stack([gate, linear], 2).reshape(4, 32, 32))
    expected = run_onnxruntime("MoE", routed(interleaved, None, down), swiglu_fusion=1, **options)
    halves = routed(Stored(np.concatenate([gate, linear], 1)), None, down)
    assert_same(run("MoE", halves, swiglu_fusion=2, **options), expected, 1e-5)
    separate = routed(Stored(gate), None, down, None, Stored(linear))
    assert_same(run("MoE", separate, **options), expected, 1e-5)
    assert_same(run("MoE", separate, activation_type="silu", k=2), expected, 1e-5)


def test_an_expert_that_is_gated_by_gelu():
    """ONNX Runtime has it only on GPUs."""
    gate, linear, down = floats(4, 16, 32), floats(4, 16, 32, seed=1), floats(4, 32, 16)
    calls = routed(Stored(np.concatenate([gate, linear], 1)), None, Stored(down))
    results = run(
        "MoE", calls, activation_type="geglu", swiglu_fusion=2, normalize_routing_weights=1
    )
    for (x, logits, *_), [y] in zip(calls, results, strict=True):
        chosen, tokens = logits.argmax(1), x.reshape(-1, 32, 1)
        opening = torch.nn.functional.gelu(torch.tensor(gate[chosen] @ tokens), approximate="tanh")
        expected = down[chosen] @ (opening.numpy() * (linear[chosen] @ tokens))
        assert_same(y, expected.reshape(x.shape), 1e-5)


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros", "has_shares", "normalizes"),
    [
        (4, 0, False, False, 0),
        (4, 16, True, False, 1),
        (8, 0, True, True, 0),
        (2, 16, False, True, 1),
    ],
)
def test_quantized_mixture_of_experts(bits, block, has_zeros, has_shares, normalizes):
    stored, zeros = [], []
    for outputs, terms in (128, 32), (32, 64):
        shape = (4, outputs, terms // block) if block else (4, outputs)
        packed = codes(np.uint8, 4, outputs, terms * bits // 8)
        stored += map(Stored, [packed, scales(*shape) * 32 / 2**bits, floats(4, outputs)])
        zero = codes(np.uint8, *shape[:-1], shape[-1] * bits // 8)
        zeros.append(Stored(zero) if has_zeros else None)
    calls = routed(*stored, None, None, None, *zeros, None)
    calls = [[*call, scales(*call[1].shape) * 30 if has_shares else None] for call in calls]
    options = {"expert_weight_bits": bits, "block_size": block or None, "k": 2, **SWIGLU}
    compare("QMoE", calls, normalize_routing_weights=normalizes, **options)
