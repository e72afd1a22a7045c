"""ONNX Runtime's operators for attention."""

import numpy as np
import pytest

import pliant
from microsoft_support import (
    Stored,
    codes,
    compare,
    floats,
    i32,
    run,
    run_onnxruntime,
    scales,
)
from onnx_support import assert_same

#: Batch and length.
SHAPES = [(1, 1), (2, 5), (3, 17)]


def padding(kind, batch, queries, keys):
    """The first sample of several is all padding."""
    ends = i32([keys * sample // max(batch - 1, 1) for sample in range(batch)]) + (batch == 1)
    return {
        None: None,
        "ends": ends,
        "ends and starts": np.concatenate([ends, ends // 2]),
        "keys": i32(np.arange(keys) < ends[:, None]),
        "pairs": i32(floats(batch, queries, keys) > -0.5),
    }[kind]


@pytest.mark.parametrize("mask", [None, "ends", "ends and starts", "keys", "pairs"])
def test_attention_with_each_kind_of_mask(mask):
    weights, bias = Stored(floats(12, 48, scale=0.3)), Stored(floats(48))
    calls = [[floats(b, s, 12), weights, bias, padding(mask, b, s, s)] for b, s in SHAPES]
    # Beside the default of -10000, a score keeps only three decimals.
    compare("Attention", calls, num_heads=2, mask_filter_value=-20.0)


def test_attention_with_wider_values_a_scale_and_a_bias():
    stored = [Stored(floats(12, 40, scale=0.3)), Stored(floats(40))]
    calls = [[floats(b, s, 12), *stored, None, None, floats(1, 2, s, s)] for b, s in SHAPES]
    compare("Attention", calls, num_heads=2, qkv_hidden_sizes=[8, 8, 24], scale=0.2)


def test_unidirectional_attention_with_a_past():
    stored = [Stored(floats(16, 48, scale=0.3)), Stored(floats(48))]
    calls = [
        [floats(b, s, 16), *stored, i32(np.arange(b * (p + s)).reshape(b, -1) % 7 != 3), past]
        for b, s, p in [(1, 4, 0), (2, 1, 5), (1, 3, 9)]
        for past in [floats(2, b, 2, p, 8)]
    ]
    compare("Attention", calls, outputs=2, num_heads=2, unidirectional=1)


@pytest.mark.parametrize("columns", [(), (48,)])
def test_quantized_attention(columns):
    stored = [codes(np.int8, 16, 48, within=64), floats(48), scales() / 4, scales(*columns)]
    zeros = [Stored(np.uint8(120)), Stored(codes(np.int8, *columns, within=4))]
    calls = [
        [codes(np.uint8, b, s, 16), *map(Stored, stored), i32([s + 2] * b), *zeros, past]
        for b, s in SHAPES
        for past in [floats(2, b, 2, 3, 8)]
    ]
    compare("QAttention", calls, outputs=2, num_heads=2)


@pytest.mark.parametrize("mask", [None, "ends", "keys", "pairs"])
def test_cross_attention(mask):
    calls = [
        [
            *(floats(b, s, 16), floats(b, keys, 16, seed=1), floats(b, keys, 24)),
            *(Stored(floats(56)), padding(mask, b, s, keys), floats(b, 1, s, keys)),
        ]
        for b, s, keys in [(1, 1, 1), (2, 5, 3), (3, 2, 17)]
    ]
    compare("MultiHeadAttention", calls, num_heads=2, mask_filter_value=-20.0)


def test_multi_head_attention_with_a_past():
    calls = [
        [floats(b, s, 16, seed=n) for n in range(3)]
        + [Stored(floats(48)), None, None, floats(b, 2, p, 8), floats(b, 2, p, 8, seed=1)]
        for b, s, p in [(1, 4, 0), (2, 1, 5), (1, 3, 9)]
    ]
    compare("MultiHeadAttention", calls, outputs=3, num_heads=2, unidirectional=1)
    compare("MultiHeadAttention", calls, outputs=4, num_heads=2)


def test_cached_keys_have_their_bias_already():
    calls = [
        [floats(b, s, 16), floats(b, 2, 7, 8), floats(b, 2, 7, 8, seed=1), Stored(floats(48))]
        for b, s in SHAPES
    ]
    compare("MultiHeadAttention", calls, num_heads=2)


def test_packed_heads_equal_separate_ones():
    """ONNX Runtime has the packed forms only on GPUs."""
    packed = floats(2, 5, 2, 3, 8)
    q, k, v = (packed[:, :, :, part].reshape(2, 5, 16) for part in range(3))
    expected = run_onnxruntime("MultiHeadAttention", [[q, k, v]], num_heads=2)
    for inputs in [packed], [q, packed[:, :, :, 1:]]:
        assert_same(run("MultiHeadAttention", [inputs], num_heads=2), expected, 1e-5)


def tables(pairs, length=40):
    angles = floats(length, pairs)
    return [Stored(np.cos(angles)), Stored(np.sin(angles))]


def positions(*shape):
    return codes(np.uint8, *shape, within=20).astype(np.int64)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    calls = [[floats(b, s, 24), positions(b, s), *tables(4)] for b, s in SHAPES]
    compare("RotaryEmbedding", calls, interleaved=interleaved)


def test_partial_rotary_embedding_from_one_position():
    calls = [[floats(b, 3, s, 8), np.int64([b]), *tables(2)] for b, s in SHAPES]
    compare("RotaryEmbedding", calls, rotary_embedding_dim=4, num_heads=3)


@pytest.mark.parametrize("layout", [0, 1])
def test_multimodal_rotary_embedding(layout):
    calls = [[floats(b, s, 32), positions(3, b, s), *tables(8)] for b, s in SHAPES]
    compare("MRotaryEmbedding", calls, mrope_section=[4, 3, 1], mrope_layout=layout, num_heads=2)


HEADS = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
#: New tokens, rows of the cache and lengths: prompts, one with padding; steps, one with spare rows
#: and ragged; and a second prompt.
STEPS = [(1, 0, [1]), (7, 0, [7, 3]), (1, 4, [5]), (1, 12, [9, 2, 6]), (3, 8, [11])]


def step(new, rows, lengths, *more, packed=False, dtype=np.float32):
    batch = len(lengths)
    q, k, v = (floats(batch, new, n, seed=s).astype(dtype) for s, n in enumerate([64, 32, 32]))
    fresh = [np.concatenate([q, k, v], 2), None, None] if packed else [q, k, v]
    past = [floats(batch, 2, rows, 16, seed=seed).astype(dtype) for seed in (3, 4)]
    return [*fresh, *past, i32(lengths) - 1, i32(max(lengths)), *more]


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"local_window_size": 3, "softcap": 1.5, "scale": 0.4},
        {"smooth_softmax": 1, "qk_output": 2, "outputs": 4},
        {"qk_output": 1, "outputs": 4},
        {"causal": 0},
    ],
    ids=str,
)
def test_group_query_attention(attributes):
    compare("GroupQueryAttention", [step(*each) for each in STEPS], **HEADS | attributes)


@pytest.mark.parametrize(("packed", "interleaved"), [(False, 1), (True, 0)])
def test_group_query_attention_rotates(packed, interleaved):
    calls = [step(*each, *tables(8), packed=packed) for each in STEPS]
    compare("GroupQueryAttention", calls, do_rotary=1, rotary_interleaved=interleaved, **HEADS)


def test_group_query_attention_with_positions_a_bias_and_sinks():
    calls = [
        step(new, rows, lengths, *tables(8), positions(len(lengths), new), bias, Stored(floats(4)))
        for new, rows, lengths in STEPS
        for bias in [floats(1, 4, new, max(lengths))]
    ]
    compare("GroupQueryAttention", calls, do_rotary=1, softcap=2.0, **HEADS)


def test_group_query_attention_in_f16():
    calls = [step(*each, dtype=np.float16) for each in STEPS]
    compare("GroupQueryAttention", calls, 2e-3, **HEADS)


def test_group_query_attention_without_a_past():
    calls = [[*x[:3], None, None, *x[5:]] for x in (step(*each) for each in STEPS[:2])]
    compare("GroupQueryAttention", calls, **HEADS)


def test_queries_attend_to_a_cache_that_another_node_wrote():
    steps = [step(1, 5, [5]), step(4, 4, [4, 4]), step(2, 9, [9])]
    compare("GroupQueryAttention", [[q, k[:, :0], v[:, :0], *x] for q, k, v, *x in steps], **HEADS)


def test_queries_and_keys_are_normalized_before_they_are_rotated():
    """ONNX Runtime does this only on GPUs."""

    def normalized(x, weights):
        heads = x.reshape(*x.shape[:2], -1, 16)
        return (heads / np.sqrt((heads**2).mean(3, keepdims=True) + 0.5) * weights).reshape(x.shape)

    weights = floats(16), floats(16, seed=1)
    calls = [step(*each, *tables(8)) for each in STEPS]
    plain = [[*map(normalized, call[:2], weights), *call[2:]] for call in calls]
    fused = [[*call, *[None] * 5, *map(Stored, weights)] for call in calls]
    options = {"do_rotary": 1, "qk_norm_epsilon": 0.5, **HEADS}
    expected = run_onnxruntime("GroupQueryAttention", plain, **options)
    assert_same(run("GroupQueryAttention", fused, **options), expected, 1e-5)


def compare_defined_rows(calls, queries, rows, **options):
    """For each sample of each call, only so many `queries` and `rows` of the cache are defined."""
    ours = run("GroupQueryAttention", calls, **options)
    theirs = run_onnxruntime("GroupQueryAttention", calls, **options)
    for actual, expected, *counts in zip(ours, theirs, queries, rows, strict=True):
        assert [x.shape for x in actual] == [x.shape for x in expected]
        for sample, (valid, filled) in enumerate(zip(*counts, strict=True)):
            assert_same(actual[0][sample, :valid], expected[0][sample, :valid], 1e-5)
            for cache in 1, 2:
                defined = np.s_[sample, :, :filled]
                assert_same(actual[cache][defined], expected[cache][defined], 1e-5)


def test_padded_chunks_of_queries():
    lengths, valid = [[9, 2, 5], [4]], [[4, 2, 0], [4]]
    calls = [
        step(4, 12, total, *tables(8), *[None] * 7, i32(counts))
        for total, counts in zip(lengths, valid, strict=True)
    ]
    compare_defined_rows(calls, valid, lengths, do_rotary=1, **HEADS)


def test_a_sliding_cache_drops_its_oldest_rows():
    # With 6 rows and a window of 4, a full cache drops 3 at once.
    steps = [(3, [3]), (11, [11]), (1, [6, 7, 9, 10]), (5, [20])]
    calls = [step(new, 6, t, *tables(8), None, floats(1, 1, new, max(t))) for new, t in steps]
    queries = [[new] * len(lengths) for new, lengths in steps]
    options = {"sliding_window_cache": 1, "local_window_size": 4, "do_rotary": 1, **HEADS}
    compare_defined_rows(calls, queries, [[3], [5], [6, 4, 6, 4], [5]], **options)


@pytest.mark.parametrize(("bits", "kind"), [(8, "PER_TENSOR"), (4, "PER_CHANNEL")])
def test_a_quantized_cache(bits, kind):
    shape = (1,) if kind == "PER_TENSOR" else (1, 2, 1, 16)
    steps = [Stored(scales(*shape, seed=seed) * (1 if bits == 8 else 16)) for seed in (0, 1)]
    calls = [step(*each, *[None] * 5, *steps) for each in STEPS]
    for call in calls:
        shape = (*call[3].shape[:3], 2 * bits)
        call[3:5] = (codes(np.int8 if bits == 8 else np.uint8, *shape, seed=s) for s in (0, 1))
    options = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    compare("GroupQueryAttention", calls, **options, **HEADS)


@pytest.mark.parametrize(
    ("last", "total", "message"),
    [
        (-5, 5, "a sample has -4 tokens, but may have 1 to 5"),
        (2**31 - 1, 5, "a sample has 2147483648 tokens, but may have 1 to 5"),
        (8, 9, "a sample has 8 earlier tokens, but the cache only 4"),
    ],
)
def test_a_length_that_does_not_fit_the_cache_is_an_error(last, total, message):
    with pytest.raises(pliant.RunError, match=message):
        run("GroupQueryAttention", [[*step(1, 4, [5])[:5], i32([last]), i32(total)]], **HEADS)


@pytest.mark.parametrize("heads", [(8, 4, 4), (2, 2, 4)], ids=str)
def test_linear_attention(heads):
    calls = [
        [floats(b, s, 8 * count, seed=n, scale=0.3) for n, count in enumerate(heads)]
        + [floats(b, 4, 8, 8), -scales(b, s, 4), scales(b, s, 4, seed=1) * 30]
        for b, s in SHAPES
    ]
    compare("LinearAttention", calls, outputs=2, q_num_heads=heads[0], kv_num_heads=4)


def test_the_gates_of_linear_attention():
    stored = [Stored(floats(4)), Stored(-scales(4))]
    calls = [[floats(b, s, 4), *stored, floats(b, s, 4, seed=1)] for b, s in SHAPES]
    compare("LinearAttentionGate", calls, outputs=2)


def test_causal_convolution():
    stored = [Stored(floats(6, 1, 4)), Stored(floats(6))]
    calls = [[floats(b, 6, s), *stored, floats(b, 6, 3)] for b, s in SHAPES]
    compare("CausalConvWithState", calls, outputs=2, activation="silu")


@pytest.mark.parametrize(
    ("more", "attributes", "message"),
    [
        ([], {"do_rotary": 1}, "attribute 'do_rotary' is 1, but only 0 is supported"),
        ([], {"novelty": 1}, "attribute 'novelty' is not supported"),
        ([None, None, None, i32([0])], {}, "input 6, 'x6', is not supported"),
        ([i32([1, 1, 1])], {}, "a mask of 3 elements does not fit a batch of 1"),
    ],
)
def test_what_is_not_understood_is_refused(more, attributes, message):
    inputs = [floats(1, 3, 8), floats(8, 24), floats(24), *more]
    with pytest.raises(pliant.CompileError, match=message):
        run("Attention", [inputs], num_heads=2, **attributes)
