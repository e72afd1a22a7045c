"""What `--emit scheduled` shows of whole models, and the algorithms that the scheduler picks."""

import re
import subprocess

import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import pliant
from mlir_text import floats, function
from onnx_support import f32, i64, onnxruntime_session, parse
from pliant._command import EXECUTABLE


def model(text, **weights):
    proto = parse(text, opset=20)
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    return proto


def transformer():
    text = """f (int64[b, n] ids) => (float[b, n, 32] y) {
        x = Gather(table, ids)
        all = MatMul(x, qkv)
        split = Reshape(all, by_head)
        heads = Transpose <perm = [0, 2, 1, 3]> (split)
        q, k, v = Split <axis = 1, num_outputs = 3> (heads)
        keys = Transpose <perm = [0, 1, 3, 2]> (k)
        scores = MatMul(q, keys)
        shares = Softmax(scores)
        mixed = MatMul(shares, v)
        tokens = Transpose <perm = [0, 2, 1, 3]> (mixed)
        joined = Reshape(tokens, by_token)
        sum = Add(x, joined)
        normal = LayerNormalization(sum, gain)
        wide = MatMul(normal, up)
        active = Gelu(wide)
        y = MatMul(active, down) }"""
    return model(
        text,
        table=floats(50, 32),
        qkv=floats(32, 96),
        by_head=i64([0, 0, 6, 16]),
        by_token=i64([0, 0, 32]),
        gain=floats(32),
        up=floats(32, 64),
        down=floats(64, 32),
    )


def convolutional_network():
    text = """f (float[n, 3, h, w] x) => (float[n, 10] y) {
        stem = Conv <pads = [3, 3, 3, 3], strides = [2, 2]> (x, first)
        pooled = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]> (stem)
        block = Conv <pads = [1, 1, 1, 1]> (pooled, second)
        sum = Add(pooled, block)
        active = Relu(sum)
        mean = GlobalAveragePool(active)
        features = Flatten(mean)
        y = MatMul(features, last) }"""
    return model(text, first=floats(64, 3, 7, 7), second=floats(64, 64, 3, 3), last=floats(64, 10))


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "aarch64"])
@pytest.mark.parametrize(
    ("network", "shown"),
    [
        (transformer, ["#plan.row_blocks", "#plan.vector_fold"]),
        (convolutional_network, ["#plan.winograd", "interior>", "unrolled = [0, 1]"]),
    ],
)
def test_every_kernel_has_a_full_plan(network, shown, target, tmp_path):
    onnx.save(network(), tmp_path / "m.onnx")
    command = [EXECUTABLE, "compile", tmp_path / "m.onnx", "--target", target, "--emit=scheduled"]
    text = subprocess.check_output(command, text=True)
    kernels = text.split("func.func private")[1:]
    assert len(kernels) >= 5
    for kernel in kernels:
        stages = re.findall(r"pliant\.(?:generate|update) .*", kernel)
        products = re.findall(r"pliant\.contract .*", kernel)
        attends = "pliant.attend" in kernel
        assert stages
        assert all("#plan.sweep" in stage for stage in stages)
        assert all("#plan.fold" in fold for fold in re.findall(r"pliant\.reduce .*", kernel))
        assert all("#plan.tiles" in product for product in products)
        assert ("#plan.row_blocks" in kernel) == (len(stages) > 1)
        assert ("#plan.bands" in kernel) == attends
        # Attention, or a product that is alone, is shared out by its kernel.
        assert ("#plan.grain" in kernel) == (len(stages) > 1 or not (products or attends))
    assert [plan for plan in shown if plan not in text] == []


def products_in(module, *inputs):
    return sum(kernel.operations for kernel in module.profile(*inputs)) / 2


def assert_close(got, wanted):
    limit = 1e-5 * np.abs(wanted).max(initial=0)
    np.testing.assert_allclose(got, wanted, rtol=0, atol=limit, strict=True)


#: What comes before a convolution, its padding, and a side of the input that gives 8x8 results.
IMAGES = {
    "as it is": ("Identity(x)", 0, 10),
    "far into the padding": ("Identity(x)", 2, 6),
    "padded twice": ("Pad(x, around)", 1, 6),
    "padded with ones": ("Pad(x, around, one)", 0, 8),
    "reflected": ('Pad <mode = "reflect"> (x, around)', 0, 8),
    "upsampled": ('Resize <mode = "nearest"> (x, "", twice)', 1, 4),
    "transposed": ("Transpose <perm = [0, 1, 3, 2]> (x)", 1, 8),
    "reversed": ("Slice(x, last, before_first, down, last)", 1, 8),
}


@pytest.mark.parametrize("name", IMAGES)
def test_winograd_reads_through_any_view(name):
    view, padding, side = IMAGES[name]
    source = model(
        f"""f (float[n, 64, h, w] x) => (float[n, 72, p, q] y) {{
            image = {view}
            y = Conv <pads = {[padding] * 4}> (image, k) }}""",
        k=floats(72, 64, 3, 3),
        around=i64([0, 0, 1, 1] * 2),
        one=f32(1),
        twice=f32([1, 1, 2, 2]),
        last=i64([-1]),
        before_first=i64([-(2**62)]),
        down=i64([2]),
    )
    module, session = pliant.compile(source), onnxruntime_session(source)
    for x in floats(1, 64, 3, 3), floats(2, 64, 5, 14):
        assert_close(module(x), session.run(None, {"x": x})[0])
    assert products_in(module, floats(1, 64, side, side)) == 64 * 9 * 64 * 72 / 4


def constant(x):
    return f'dense<"0x{x.tobytes().hex()}"> : tensor<{"x".join(map(str, x.shape))}xf32>'


def test_winograd_with_channels_last_and_no_place_for_the_window():
    k = floats(3, 3, 64, 72)
    module = function(
        "%x: <?x?x?x64xf32> -> <?x?x?x72xf32>",
        f"""%k = stablehlo.constant {constant(k)}
        %r = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
            window = {{}} {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}}
            : (<?x?x?x64xf32>, <3x3x64x72xf32>) -> <?x?x?x72xf32>""",
    )
    x = floats(2, 10, 6, 64)
    windows = sliding_window_view(x, (3, 3), (1, 2))
    assert_close(module(x), np.einsum("nhwcij,ijco->nhwo", windows, k))
    assert products_in(module, x) == 64 * 9 * 64 * 72 / 4
    assert module(floats(1, 0, 5, 64)).shape == (1, 0, 3, 72)
    assert module(floats(1, 9, 1, 64)).shape == (1, 7, 0, 72)


def test_winograd_for_each_slice_of_a_volume():
    k = floats(1, 3, 3, 64, 72)
    module = function(
        "%x: <1x2x6x10x64xf32>, %bias: <1x2x4x8x72xf32> -> <1x2x4x8x72xf32>",
        f"""%k = arith.constant {constant(k)}
        %r = linalg.conv_3d_ndhwc_dhwcf ins(%x, %k : <1x2x6x10x64xf32>, <1x3x3x64x72xf32>)
            outs(%bias : <1x2x4x8x72xf32>) -> <1x2x4x8x72xf32>""",
    )
    x, bias = floats(1, 2, 6, 10, 64), floats(1, 2, 4, 8, 72)
    windows = sliding_window_view(x, (3, 3), (2, 3))
    assert_close(module(x, bias), bias + np.einsum("ndhwcij,ijco->ndhwo", windows, k[0]))
    assert products_in(module, x, bias) == 64 * 9 * 64 * 72 / 4
