"""Products whose rows pick their matrices, from each format that has them."""

import itertools

import jax
import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.export import Dim

import pliant
from codes_support import machine_for, on, scheduled_kernels, weight_bytes
from microsoft_support import Stored, codes, floats, one_node, run_onnxruntime, scales
from mlir_text import function
from onnx_support import assert_same, with_weights
from torch_support import agree, export, fresh_state  # noqa: F401

#: Of five groups: no rows, one row, empty groups, and heights for each kind of tile.
HEIGHTS = [
    [0, 0, 0, 0, 0],
    [0, 0, 1, 0, 0],
    [1, 1, 0, 1, 1],
    [2, 0, 7, 0, 13],
    [0, 300, 0, 0, 0],
    [90, 1, 0, 4, 170],
]


def ranges(heights):
    return [slice(*ends) for ends in itertools.pairwise([0, *np.cumsum(heights)])]


def by_groups(x, w, heights):
    """Sums in f64. Rows after the last group are zeros."""
    y = np.zeros((len(x), w.shape[-1]))
    for matrix, rows in zip(w, ranges(heights), strict=True):
        y[rows] = x[rows].astype(np.float64) @ matrix
    return y.astype(np.float32)


def ends_of(heights):
    return np.cumsum(heights, dtype=np.int32)


def ragged_dot(a="?x?xf32", b="?x?x?xf32", sizes="?xi32", result="?x?xf32", batch=0, **options):
    batching = "lhs_batching_dimensions = [0], rhs_batching_dimensions = [0]," * batch
    return function(
        f"%a: <{a}>, %b: <{b}>, %sizes: <{sizes}> -> <{result}>",
        f"""%r = "chlo.ragged_dot"(%a, %b, %sizes) {{ragged_dot_dimension_numbers =
          #chlo.ragged_dot<{batching} lhs_contracting_dimensions = [{batch + 1}],
            rhs_contracting_dimensions = [{batch + 1}], lhs_ragged_dimensions = [{batch}],
            rhs_group_dimensions = [{batch}]>}} : (<{a}>, <{b}>, <{sizes}>) -> <{result}>""",
        **options,
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"reference": True}, {"target": "sm_80", "emulate": True}],
    ids=["default", "reference", "gpu"],
)
def test_groups_of_rows_with_every_size_dynamic(options):
    module = ragged_dot(**options)
    for heights, (k, n) in zip(HEIGHTS, itertools.cycle([(0, 3), (33, 1), (40, 37)]), strict=False):
        for tail in 0, 3:
            x, w = floats(sum(heights) + tail, k), floats(5, k, n)
            assert_same(module(x, w, heights), by_groups(x, w, heights), 1e-5)


def test_groups_may_reach_past_the_rows_but_not_run_backwards():
    module, x, w = ragged_dot(), floats(6, 8), floats(3, 8, 4)
    assert_same(module(x, w, [4, 2**31 - 1, 2**31 - 1]), by_groups(x, w, [4, 2, 0]), 1e-5)
    with pytest.raises(pliant.RunError, match="group 1 cannot run from 4 to 3"):
        module(x, w, [4, -1, 2])
    with pytest.raises(pliant.RunError, match="there are 2 groups for 3 matrices"):
        module(x, w, [4, 2])
    with pytest.raises(pliant.RunError, match="no group for any of the 6 rows"):
        module(x, w[:0], np.zeros(0, np.int32))


def test_each_product_of_a_batch_has_its_own_groups():
    module = ragged_dot("?x?x?xf32", "?x?x?x?xf32", "?x?xi32", "?x?x?xf32", batch=1)
    heights = np.array([[0, 0, 20], [0, 0, 20], [9, 1, 5]], np.int32)
    x, w = floats(3, 20, 24), floats(3, 3, 24, 17)
    assert_same(module(x, w, heights), np.stack([*map(by_groups, x, w, heights)]), 1e-5)


@pytest.mark.parametrize("matrices", ["5", "?"])
def test_groups_of_bytes_are_exact(matrices):
    module = ragged_dot("?x70xi8", f"{matrices}x70x19xi8", f"{matrices}xi32", "?x19xi32")
    for heights in HEIGHTS:
        x, w = codes(np.int8, sum(heights), 70), codes(np.int8, 5, 70, 19)
        assert_same(module(x, w, heights), by_groups(x, w, heights).astype(np.int32))


def test_jax_reads_only_the_matrices_in_use():
    """It spells `ragged_dot` as a masked product with all of them, where a NaN would spread."""
    (rows,) = jax.export.symbolic_shape("rows")
    specs = [((rows, 16), "f4"), ((5, 16, 24), "f4"), ((5,), "i4")]
    exported = jax.export.export(jax.jit(jax.lax.ragged_dot))
    module = pliant.compile(exported(*itertools.starmap(jax.ShapeDtypeStruct, specs)))
    for heights in map(np.int32, HEIGHTS):
        x, w = floats(sum(heights) + 2, 16), floats(5, 16, 24)
        wanted = np.asarray(jax.lax.ragged_dot(x, w, heights))
        w[heights == 0] = np.nan
        assert_same(module(x, w, heights), wanted, 1e-5)


@pytest.mark.parametrize(
    ("shapes", "dynamic"),
    [
        (lambda n: [(n, 16), (3, 16, 8)], [0, None]),
        (lambda n: [(3, 8, 16), (16, n)], [None, 1]),
        (lambda n: [(8, n), (n, 16)], [1, 0]),
        (lambda n: [(3, n, 16), (3, 16, 8)], [1, None]),
    ],
    ids=["rows", "columns", "terms", "batch"],
)
def test_each_form_of_grouped_mm(shapes, dynamic):
    def inputs(*heights):
        a, b = (torch.randn(shape).bfloat16() for shape in shapes(sum(heights)))
        return [a, b] if a.dim() == b.dim() == 3 else [a, b, torch.tensor(ends_of(heights))]

    example = inputs(8, 8, 8)
    dims = [None if axis is None else {axis: Dim.AUTO} for axis in [*dynamic, None]]
    module = pliant.compile(export(torch._grouped_mm, *example, dims=tuple(dims[: len(example)])))
    for heights in (8, 0, 16), (0, 0, 16), (40, 8, 24):
        agree(module, torch._grouped_mm, *inputs(*heights), atol=2e-2, rtol=2e-2)


class Grouped(nn.Module):
    def __init__(self, w):
        super().__init__()
        import transformers.integrations.moe  # noqa: F401

        self.w = nn.Parameter(torch.tensor(w).mT.contiguous())

    def forward(self, x, ends):
        return torch.ops.transformers.grouped_mm_fallback(x, self.w.mT, ends)


@pytest.mark.parametrize(
    ("weights", "bits", "tolerance"),
    [(None, 32, 1e-5), ("bf16", 16, 4e-3), ("int8", 8.5, 2e-2), ("int4", 4.5, 0.15)],
)
def test_stored_matrices_give_the_same_bits_on_any_threads(weights, bits, tolerance, tmp_path):
    w = floats(5, 160, 208)
    example = torch.zeros(9, 160), torch.tensor(ends_of(HEIGHTS[2]))
    program = torch.export.export(Grouped(w), example, dynamic_shapes=({0: Dim.DYNAMIC}, None))
    module = pliant.compile(program, weights=weights, threads=1)
    assert weight_bytes(module) == pytest.approx(w.size * bits / 8, rel=0.01)
    module.save(tmp_path / "m.pliant")
    others = [pliant.load(tmp_path / "m.pliant", threads=count) for count in (2, 5)]
    for heights in HEIGHTS:
        x = floats(sum(heights), 160)
        y = np.asarray(module(x, ends_of(heights)))
        assert_same(y, by_groups(x, w, heights), tolerance)
        for other in others:
            assert_same(np.asarray(other(x, ends_of(heights))), y)


def gathered(decode="w = Identity(stored)", **weights):
    return with_weights(
        f"""g (float[n, 2, 1, 64] x, int64[n, 2] e) => (float[n, 2, 1, 48] y) {{
            {decode} chosen = Gather(w, e) p = MatMul(x, chosen) y = Relu(p) }}""",
        **weights,
    )


@pytest.mark.parametrize("count", [1, 6, 700])
def test_gathered_matrices_are_not_copied(count):
    """700 are more groups than the tile kernels take at once."""
    w = floats(count, 64, 48)
    module = pliant.compile(gathered(stored=w), memory_limit=16 << 20, threads=2)
    for n in 0, 1, 5, 2000:
        x, e = floats(n, 2, 1, 64), np.random.default_rng(n).integers(-count, count, (n, 2))
        assert_same(module(x, e), np.maximum(x @ w[e], 0), 1e-5)
    with pytest.raises(pliant.RunError, match=f"index {-count - 1} is out of range"):
        module(floats(1, 2, 1, 64), [[0, -count - 1]])


def test_gathered_codes_are_not_widened():
    q, s = codes(np.int8, 6, 64, 48), scales(6, 2, 48)
    model = gathered("w = DequantizeLinear <axis = 1, block_size = 32> (q, s)", q=q, s=s)
    assert scheduled_kernels(model) == ["Fma_F32_ScaledU8_F32"]
    x, e = floats(40, 2, 1, 64), np.random.default_rng(0).integers(0, 6, (40, 2))
    w = q * s.repeat(32, 1)
    assert_same(pliant.compile(model)(x, e), np.maximum(x @ w[e], 0), 1e-5)


def test_gathered_activations_are_no_matrices():
    """As when a language model keeps some positions for its head, which must stay the weight."""
    text = """g (float[b, n, 64] x, int64[m] kept) => (float[b, m, 48] y) {
        chosen = Gather <axis = 1> (x, kept) y = MatMul(chosen, w) }"""
    model = with_weights(text, w=floats(64, 48))
    assert "ScaledU4" in scheduled_kernels(model, "--weights=int4")[0]
    x = floats(3, 5, 64)
    assert_same(pliant.compile(model)(x, [4, 0]), x[:, [4, 0]] @ floats(64, 48), 1e-5)


def test_gathered_matrices_that_are_inputs():
    text = """g (float[n, 1, k] x, float[m, k, j] w, int64[n] e) => (float[n, 1, j] y) {
        chosen = Gather(w, e) y = MatMul(x, chosen) }"""
    module = pliant.compile(with_weights(text), memory_limit=8 << 20, threads=2)
    for n, m, k, j in (0, 0, 3, 2), (1, 1, 1, 1), (9, 4, 0, 5), (2000, 7, 65, 50):
        x, w, e = floats(n, 1, k), floats(m, k, j), np.arange(n) * 5 % max(m, 1)
        assert_same(module(x, w, e), x @ w[e], 1e-5)


def quantized_mixture(block, **options):
    stored = []
    for outputs, terms in (128, 96), (96, 64):
        shape = (6, outputs, terms // block) if block else (6, outputs)
        stored += [Stored(codes(np.uint8, 6, outputs, terms // 2)), Stored(scales(*shape)), None]
    calls = [[floats(n, 96), floats(n, 6), *stored] for n in (1, 3, 70)]
    options |= {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1, "block_size": block}
    return *one_node("QMoE", calls, **options), run_onnxruntime("QMoE", calls, **options)


@on("host", "aarch64", "sm_80")
@pytest.mark.parametrize("block", [None, 32])
def test_quantized_experts_run_on_tiles(block, target, tmp_path):
    model, feeds, expected = quantized_mixture(block)
    assert scheduled_kernels(model) == ["Fma_F32_ScaledU4_F32"] * 2
    machine = machine_for(target)
    module = pliant.compile(model, target=target, emulate=machine.emulate)
    module.save(path := tmp_path / "m.pliant")
    assert_same(machine.run(module, path, 2, [[*it.values()] for it in feeds]), expected, 1e-5)


def test_quantized_experts_may_take_bytes():
    model, feeds, _ = quantized_mixture(32, accuracy_level=4)
    assert [name.split("_", 1)[1] for name in scheduled_kernels(model)] == [
        "ScaledI8_ScaledU4_F32"
    ] * 2
    module = pliant.compile(model)
    assert_same([module.run(it) for it in feeds], quantized_mixture(32)[2], 2e-2)


class Logits(nn.Module):
    def __init__(self, family, implementation):
        super().__init__()
        counts = {"num_experts": 6, "moe_intermediate_size": 24}
        config = getattr(transformers, f"{family}Config")(
            vocab_size=64,
            hidden_size=32,
            intermediate_size=48,
            num_hidden_layers=1,
            num_attention_heads=4,
            num_key_value_heads=2,
            num_experts_per_tok=2,
            initializer_range=0.3,
            experts_implementation=implementation,
            **(counts if family == "Qwen3Moe" else {"num_local_experts": 6}),
        )
        self.model = getattr(transformers, f"{family}ForCausalLM")(config).eval()

    def forward(self, tokens):
        return self.model(tokens, use_cache=False).logits


@pytest.mark.parametrize(
    ("family", "implementation"),
    [
        ("Mixtral", "grouped_mm"),
        ("Mixtral", "batched_mm"),
        ("Qwen3Moe", "grouped_mm"),
        ("GraniteMoe", "grouped_mm"),
    ],
)
@torch.no_grad()
def test_the_experts_of_transformers(family, implementation):
    net = Logits(family, implementation)
    example = torch.randint(64, (1, 9))
    program = torch.export.export(net, (example,), dynamic_shapes=({1: Dim.DYNAMIC},))
    module = pliant.compile(program)
    for length in 2, 7, 60:
        agree(module, net, torch.randint(64, (1, length)), atol=1e-4, rtol=1e-4)


def test_copying_every_slice_by_index():
    """The last of equal indices wins, and a slice that has none stays."""

    def copy(x, index, source):
        return x.index_copy(1, index, source)

    x, source = torch.randn(2, 4, 3), torch.randn(2, 4, 3)
    module = pliant.compile(export(copy, x, torch.arange(4), source))
    for index in [2, 0, 3, 1], [1, 1, 0, 1]:
        agree(module, copy, x, torch.tensor(index), source)
    with pytest.raises(pliant.RunError, match="index 4 is out of range"):
        module(x, torch.tensor([0, 1, 2, 4]), source)


@torch.no_grad()
def test_mixtral_under_torch_compile():
    net, tokens = Logits("Mixtral", "grouped_mm"), torch.randint(64, (2, 9))
    agree(torch.compile(net, backend="pliant", fullgraph=True), net, tokens, atol=1e-4, rtol=1e-4)
