"""PyTorch's quantized operators, against eager PyTorch."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch import nn
from torch._higher_order_ops.out_dtype import out_dtype
from torch.export import Dim

import pliant
from torch_support import agree, dynamic, export, fresh_state  # noqa: F401

aten, pt2e = torch.ops.aten, torch.ops.quantized_decomposed
EXACTLY = {"rtol": 0, "atol": 0}
INT8 = -128, 127, torch.int8
SCALES = torch.tensor([0.1, 0.3, 0.7, 0.011, 0.25, 1.7, 0.09, 0.37])
ZEROS = torch.tensor([0, 3, -5, 1, 7, -2, 11, 4])


def codes(*shape, low=-128, high=128, dtype=torch.int8):
    return torch.randint(low, high, shape, dtype=dtype)


def near_ties(rows, scale=SCALES):
    """Rounding these tells a division from a product, and shows when the zero point is added."""
    return (torch.randint(-150, 150, (rows, 8)) + 0.5) * scale


def agree_on_rows(function, make, rows=(0, 1, 200), **closeness):
    module = dynamic(function, make(4))
    for count in rows:
        agree(module, function, make(count), **closeness)


def test_per_tensor():
    scale, zero, low, high = map(torch.tensor, (0.3, 3, -100, 90))

    def round_trips(x):
        results = []
        for overload, arguments in [
            ("default", (0.3, 3, *INT8)),
            ("default", (0.3, 131, 0, 255, torch.uint8)),
            ("default", (0.3, -7, -(2**15), 2**15 - 1, torch.int16)),
            ("default", (0.3, 0, -(2**31), 2**31 - 1, torch.int32)),
            ("tensor", (scale, zero, -127, 127, torch.int8)),
            ("tensor2", (scale, zero, low, high, torch.int8)),
        ]:
            q = getattr(pt2e.quantize_per_tensor, overload)(x, *arguments)
            results += [q, getattr(pt2e.dequantize_per_tensor, overload)(q, *arguments)]
        return results

    agree_on_rows(round_trips, lambda rows: near_ties(rows, 0.3), **EXACTLY)


def test_float8_codes():
    def round_trip(x):
        arguments = 0.3, 0, -448, 448, torch.float8_e4m3fn
        return pt2e.dequantize_per_tensor(pt2e.quantize_per_tensor(x, *arguments), *arguments)

    agree_on_rows(round_trip, lambda rows: torch.randn(rows, 8) * 100, **EXACTLY)


@pytest.mark.parametrize("scales", [SCALES, SCALES.double()], ids=["f32", "f64"])
def test_per_channel(scales):
    def round_trip(x):
        q = pt2e.quantize_per_channel(x, scales, ZEROS, 1, *INT8)
        return (
            q,
            pt2e.dequantize_per_channel(q, scales, ZEROS, 1, *INT8),
            pt2e.dequantize_per_channel(q, SCALES, None, 1, *INT8, out_dtype=torch.bfloat16),
            # The difference of two bytes wraps around.
            pt2e.dequantize_per_channel(q, scales, ZEROS.to(torch.int8), 1, *INT8),
        )

    agree_on_rows(round_trip, near_ties, **EXACTLY)


def test_per_channel_group():
    def round_trip(x, scales, zeros):
        q = pt2e.quantize_per_channel_group(x, scales, zeros, -8, 7, torch.int8, 4)
        return q, pt2e.dequantize_per_channel_group(q, scales, zeros, -8, 7, torch.int8, 4, x.dtype)

    def inputs(rows):
        scales = torch.rand(rows, 2) + 0.1
        x = (codes(rows, 8, low=-10, high=10) + 0.5) * scales.repeat_interleave(4, 1)
        return x, scales, codes(rows, 2, low=-3, high=4)

    module = dynamic(round_trip, *inputs(3))
    for rows in 1, 100:
        agree(module, round_trip, *inputs(rows), **EXACTLY)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_parameters_that_are_chosen_by_the_run(dtype):
    def round_trips(x):
        results = []
        for choose in pt2e.choose_qparams, pt2e.choose_qparams_symmetric:
            for whole in INT8, (0, 255, torch.uint8):
                chosen = choose.tensor(x, *whole[:2], 1e-4, whole[2])
                results += [*chosen, pt2e.quantize_per_tensor.tensor(x, *chosen, *whole)]
        for choose in pt2e.choose_qparams_per_token, pt2e.choose_qparams_per_token_asymmetric:
            chosen = choose(x, torch.int8)
            q = pt2e.quantize_per_token(x, *chosen, *INT8)
            results += [*chosen, q, pt2e.dequantize_per_token(q, *chosen, *INT8, torch.float32)]
        return results

    module = dynamic(round_trips, torch.randn(3, 16, dtype=dtype))
    for x in torch.randn(100, 16), torch.rand(1, 16), -torch.rand(2, 16), torch.zeros(2, 16):
        agree(module, round_trips, x.to(dtype), **EXACTLY)


def test_fake_quantization():
    scale, zero = torch.tensor([0.3]), torch.tensor([3], dtype=torch.int32)

    def fakes(x):
        zeros = ZEROS.int()
        return (
            torch.fake_quantize_per_tensor_affine(x, 0.3, 3, -128, 127),
            torch.fake_quantize_per_tensor_affine(x.half(), 0.3, 301, 0, 1023),
            torch.fake_quantize_per_tensor_affine(x, scale, zero, 0, 255),
            aten.fake_quantize_per_tensor_affine_cachemask(x, 0.3, 3, -100, 100),
            aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams(
                x, scale, zero, torch.tensor([0]), -8, 7
            ),
            aten.fake_quantize_per_channel_affine_cachemask(x, SCALES, zeros, 1, -128, 127),
            torch.fake_quantize_per_channel_affine(x, SCALES, zeros + 0.25, 1, -500, 500),
            torch._fake_quantize_learnable_per_tensor_affine(x, scale, zero + 0.6, -128, 127),
            torch._fake_quantize_learnable_per_channel_affine(x, SCALES, zeros + 0.6, 1, -8, 7),
        )

    x = torch.cat([near_ties(100), near_ties(100, 0.3)])
    x[0, 0] = torch.nan
    agree(pliant.compile(export(fakes, x)), fakes, x, equal_nan=True, **EXACTLY)


def test_int_mm_is_exact_at_the_extremes():
    b = torch.cat([codes(2000, 7), torch.full((2000, 1), -128, dtype=torch.int8)], 1)
    module = dynamic(lambda a: torch._int_mm(a, b), codes(3, 2000))
    for a in codes(0, 2000), codes(1, 2000), codes(40, 2000), codes(5, 2000, high=-126):
        agree(module, lambda a: (a.long() @ b.long()).int(), a)


def test_out_dtype_widens_before_it_multiplies():
    w = codes(300, 8)

    def product(a):
        return out_dtype(aten.mm.default, torch.int32, a, w)

    agree_on_rows(product, lambda rows: codes(rows, 300))
    agree(torch.compile(product, backend="pliant"), product, codes(3, 300))


def test_int8_weights_with_a_scale_for_each_row():
    w = codes(8, 32)
    agree_on_rows(
        lambda x: torch._weight_int8pack_mm(x, w, SCALES / 100),
        lambda rows: torch.randn(rows, 32),
        (1, 19),
    )


@pytest.mark.parametrize("rows", [64, 112])
def test_packed_int4_weights(rows):
    """112 rows end in a short panel, and a scale may be 0."""
    w, parameters = codes(rows, 64, low=0, high=16, dtype=torch.int32), torch.randn(2, rows, 2) / 10
    parameters[0, 0, 0] = 0
    packed = aten._convert_weight_to_int4pack_for_cpu(w, 1)

    def both(x, w):
        product = aten._weight_int4pack_mm_for_cpu(x, packed, 32, parameters)
        return product, aten._convert_weight_to_int4pack_for_cpu(w, 1)

    module = pliant.compile(export(both, torch.randn(3, 64), w, dims=({0: Dim.DYNAMIC}, None)))
    for count in 0, 1, 19:
        agree(module, both, torch.randn(count, 64), w)


@pytest.mark.parametrize(("height", "pairs_halves"), [(16, False), (32, False), (64, True)])
def test_int4_weights_as_other_cpus_pack_them(height, pairs_halves, monkeypatch):
    monkeypatch.setattr("pliant._torch.graph.int4_packing", lambda: (height, pairs_halves))
    w, panels = codes(112, 32, low=0, high=16, dtype=torch.uint8), []
    for panel in w.split(height):
        halves = pairs_halves and len(panel) == height
        low, high = panel.chunk(2) if halves else (panel[::2], panel[1::2])
        panels.append((low | high << 4).T.flatten())
    packed = torch.cat(panels).view(112, 16)
    as_codes = torch.tensor([1.0, 8.0]).repeat(1, 112, 1)

    def both(x, w):
        product = aten._weight_int4pack_mm_for_cpu(x, packed, 32, as_codes)
        return product, aten._convert_weight_to_int4pack_for_cpu(w, 1)

    inputs = torch.eye(32), w.int()
    agree(pliant.compile(export(both, *inputs)), lambda *_: (w.T.float(), packed), *inputs)


def test_a_pt2e_layer():
    w, bias = codes(8, 3, 3, 3), torch.randn(8)

    def layer(x):
        x = pt2e.dequantize_per_tensor(pt2e.quantize_per_tensor(x, 0.03, 3, *INT8), 0.03, 3, *INT8)
        weights = pt2e.dequantize_per_channel(w, SCALES / 100, ZEROS * 0, 0, *INT8)
        return nn.functional.conv2d(x, weights, bias, padding=1)

    agree_on_rows(layer, lambda batch: torch.randn(batch, 3, 6, 5), (0, 1, 3))
    with torch.no_grad():
        agree(torch.compile(layer, backend="pliant"), layer, torch.randn(2, 3, 6, 5))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda q: pt2e.dequantize_per_channel(q, SCALES[:3], ZEROS[:3], 1, *INT8),
            "dequantize_per_channel.* 3 .* 8",
        ),
        (
            lambda q: pt2e.dequantize_per_tensor(q, 0.5, 0, -128, 200, torch.int8),
            "quant_max does not fit the dtype",
        ),
        (
            lambda q: pt2e.dequantize_per_tensor(q, 0.5, 0, 0, 255, torch.uint8),
            r"the codes are i8\[2,8\], but are said to be u8",
        ),
    ],
)
def test_malformed_quantization_is_refused(function, message):
    with pytest.raises(pliant.CompileError, match=message):
        pliant.compile(export(function, codes(2, 8)))
