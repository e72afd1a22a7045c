"""Single ops, compiled once and compared with ONNX Runtime or ONNX's evaluator at many sizes."""

import re
import warnings
import zlib
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import pliant
from onnx_support import MAX, MIN, SIZES, assert_same, declare, f32, i64, onnxruntime_session


@dataclass
class Data:
    """A random input. In its shape, a name is a dynamic size, and "h+2" one that is at least 2."""

    shape: str
    dtype: type = np.float32
    #: For integers, the bounds of the values; the upper one may be a size's name.
    low: int = -3
    high: int | str = 4

    def axes(self):
        return [int(axis) if axis.isdigit() else axis for axis in self.shape.split()]

    def draw(self, sizes, random):
        def size_of(axis):
            return sum(
                sizes.get(term) or int(term.isdigit() and term) for term in str(axis).split("+")
            )

        shape = [size_of(axis) for axis in self.axes()]
        if np.issubdtype(self.dtype, np.floating):
            return np.asarray(random.standard_normal(shape), self.dtype)
        return np.asarray(random.integers(self.low, size_of(self.high), shape), self.dtype)


def ints(shape, low=-3, high=4, dtype=np.int64):
    return Data(shape, dtype, low, high)


def weights(*shape):
    return f32(np.random.default_rng(shape).standard_normal(shape) / 2)


def op(text, *operands, opset=21, evaluator=False, tolerance=2e-5):
    """`text` is a node without its inputs. An operand is a `Data`, its shape, an array or None."""
    operands = [Data(x) if isinstance(x, str) else x for x in operands]
    return pytest.param(text, operands, opset, evaluator, tolerance, id=re.sub(r'[\s"]', "", text))


def resize(attributes, scales=None, sizes=None, region=None, **options):
    return op(f"Resize<{attributes}>", "1 2 h+2 w+2", region, scales, sizes, **options)


def recurrent(kind, gates, attributes, directions=1, lengths=None, extra=()):
    width = gates * 5
    results = "y, h, c" if kind == "LSTM" else "y, h"
    parameters = weights(directions, width, 3), weights(directions, width, 5)
    text = f"{results} = {kind}<hidden_size = 5, {attributes}>"
    bias = weights(directions, 2 * width)
    return op(text, "t+1 n+1 3", *parameters, bias, lengths, f"{directions} n+1 5", *extra)


BOTH_WAYS = 'direction = "bidirectional"'
LENGTHS = ints("n+1", 1, "t+2", np.int32)
REGIONS = "2 3 h+1 w+1", "r 4", ints("r", 0, 2)
U8, I8 = np.uint8, np.int8

CASES = [
    # Elementwise ops and reductions.
    op("Add", "a 1 c", "b c"),
    op("Where", ints("a 1", 0, 2, bool), "a b", "b"),
    op("Div", ints("a b", -99, 99), ints("b", 1, 9)),
    op("Mod", ints("a b", -99, 99, np.int32), ints("b", -9, 0, np.int32)),
    op("Gelu", "a b"),
    op("Cast<to = 10>", "a b"),
    op("Softmax<axis = 0>", "a b"),
    op("Softmax<axis = 1>", "a b c", opset=11),
    op("LogSoftmax", "a b"),
    op("ReduceSum<keepdims = 0>", "a b c", i64([0, -1]), evaluator=True),
    op("ReduceMax", "a b c", i64([1])),
    op("ReduceL2", "a b", i64([0])),
    op("ReduceProd", ints("a b", -1, 3), i64([1])),
    op("ArgMax<axis = 1, select_last_index = 1>", ints("a b+1", dtype=np.int32)),
    op("CumSum<reverse = 1, exclusive = 1>", "a b", i64(0)),
    op("LayerNormalization", "a b+2", "b+2", "b+2", tolerance=2e-4),
    op("InstanceNormalization", "n+1 3 w+3", weights(3), weights(3), tolerance=2e-4),
    op("LRN<size = 3>", "n+1 c+1 2 w+1"),
    # Shapes and indices.
    op("Reshape<allowzero = 0>", "a 4 b+1", i64([0, 2, 0, 2]), evaluator=True),
    op("Reshape", "a 6", i64([-1, 3])),
    op("Unsqueeze", "a b", i64([-1, 1])),
    op("Squeeze", "a 1 b", i64([1])),
    op("Expand", "a 1", i64([2, 1, 9])),
    op("Tile", "a b", i64([2, 3])),
    op("Concat<axis = 1>", "a b", "a c", "a 1"),
    op("x, y = Split<axis = 1>", "a 10", i64([0, 10])),
    op("Slice", "a b", i64([1, -2]), i64([MAX, MIN]), i64([0, 1]), i64([2, -3])),
    op("Pad", "a b+1", i64([1, -1, 0, 3]), f32(7)),
    op('Pad<mode = "reflect">', "a+1 b+3", i64([2, 1]), None, i64([-1])),
    op('Pad<mode = "wrap">', "a+1 b+1", i64([1, 3, 0, 4]), evaluator=True),
    op("Transpose<perm = [2, 0, 1]>", "a b c"),
    op("DepthToSpace<blocksize = 2>", "1 8 h w"),
    op("Trilu<upper = 0>", "a b", i64(-1)),
    op("Range", i64(9), ints("", -9, 12), i64(-2)),
    op("Gather<axis = 1>", "a b+1", ints("c 2", -1, "b+1")),
    op("GatherElements<axis = 1>", "a b+1", ints("a c", -1, "b+1")),
    op("GatherND", "a+1 b", ints("c 1", -1, "a+1")),
    op('ScatterElements<reduction = "add">', "a+1 b", ints("c b", -1, "a+1"), "c b"),
    op('ScatterND<reduction = "max">', "a+1 b+1", ints("c 1", 0, "a+1"), "c b+1"),
    op("OneHot<axis = 0>", ints("a"), i64(3), f32([2, 5])),
    # Sizes that depend on the data.
    op("NonZero", ints("a b", 0, 2)),
    op("Compress<axis = 0>", "a b", ints("a", 0, 2, bool)),
    op("v, i = TopK", ints("a+1 b+5", dtype=np.int32), i64([5])),
    op("v, i = TopK<axis = 0, largest = 0>", "a+1 b+1", ints("1", 0, "a+2")),
    op("v, i, j, n = Unique", ints("a b", -9, 9)),
    op("v, i, j, n = Unique<axis = 0, sorted = 0>", ints("a+1 3", 0, 2)),
    op("NonMaxSuppression", "n b 4", "n c b", i64([4]), f32([0.2]), f32([-0.5])),
    # Products.
    op("MatMul", "2 1 m k", "b k n", evaluator=True),
    op("MatMul", "m 33", weights(33, 70)),
    op("Gemm<transA = 1, transB = 1, alpha = 0.5>", "k m", "n k", "n"),
    op('Einsum<equation = "...ij,kj,k->k...i">', "b i j", "k j", "k", evaluator=True),
    op('Einsum<equation = "iiB,B">', "i i b", "b", evaluator=True),
    op("Det", "b n+1 n+1", evaluator=True, tolerance=1e-4),
    op("MatMulInteger", ints("m k+1", 0, 256, U8), ints("k+1 n", 0, 256, U8), U8(9), U8(200)),
    op("Attention<is_causal = 1>", "2 4 q+1 8", "2 2 k+1 8", "2 2 k+1 5", opset=23, evaluator=True),
    op("RotaryEmbedding<interleaved = 1>", "2 3 t+1 8", "2 t+1 4", "2 t+1 4", opset=23),
    # Windows.
    op("Conv<pads = [1, 1, 1, 1]>", "n 3 h+1 w+1", weights(20, 3, 3, 3), weights(20)),
    op("Conv<strides = [2, 3], dilations = [2, 1]>", "1 c+1 h+5 w+2", "o+1 c+1 3 2"),
    op('Conv<group = 2, auto_pad = "SAME_UPPER", strides = [2]>', "n 6 w+1", weights(10, 3, 4)),
    op("Conv<group = 17, pads = [2, 0]>", "n 17 w+1", weights(17, 1, 3)),
    op("Conv<pads = [0, 1, 1, 0, 1, 0]>", "1 2 d+1 2 w+1", weights(3, 2, 1, 3, 2)),
    op("ConvTranspose<strides = [4], pads = [2, 2]>", "n+1 5 w+1", weights(5, 3, 8), weights(3)),
    op("ConvTranspose<strides = [2, 3], group = 2>", "1 4 h+1 w+1", weights(4, 3, 3, 2)),
    op("ConvTranspose<strides = [2], dilations = [3], output_padding = [1]>", "2 3 w+1", "3 o+1 3"),
    op('ConvTranspose<strides = [2], auto_pad = "SAME_LOWER">', "1 2 w+1", weights(2, 2, 3)),
    op(
        "ConvInteger<pads = [1, 0, 1, 0]>",
        ints("1 3 h+1 w+2", 0, 256, U8),
        ints("4 3 3 2", 0, 256, U8),
        U8(77),
    ),
    op(
        "DeformConv<offset_group = 2>",
        "n+1 4 5 4",
        weights(3, 4, 2, 2),
        "n+1 16 4 3",
        None,
        "n+1 8 4 3",
    ),
    op("y, i = MaxPool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1>", "n 2 h+3 w+2"),
    op("y, i = MaxPool<kernel_shape = [2, 2], storage_order = 1>", "1 2 h+2 w+2"),
    op("AveragePool<kernel_shape = [3], pads = [1, 2], strides = [2]>", "n 3 w+1"),
    op(
        "AveragePool<kernel_shape = [4], pads = [1, 1], strides = [3], "
        "ceil_mode = 1, count_include_pad = 1>",
        "n 3 w+2",
    ),
    op("LpPool<kernel_shape = [2], p = 3>", "n 3 w+2"),
    op("GlobalAveragePool", "n c+1 h+1 w+1"),
    op("Col2Im<strides = [2, 1], pads = [1, 0, 1, 0]>", "n+1 12 9", i64([5, 4]), i64([3, 2])),
    # Images.
    resize('mode = "nearest"', scales=f32([1, 1, 0.7, 2.3])),
    resize('mode = "linear"', scales=f32([1, 1, 2, 0.5])),
    resize(
        'mode = "linear", coordinate_transformation_mode = "align_corners"',
        sizes=i64([1, 2, 5, 17]),
    ),
    resize('mode = "cubic", exclude_outside = 1', sizes=i64([1, 2, 9, 1])),
    resize('mode = "linear", antialias = 1', sizes=i64([1, 2, 3, 9]), evaluator=True),
    resize(
        'axes = [3, 2], mode = "linear", keep_aspect_ratio_policy = "not_smaller"',
        sizes=i64([7, 8]),
        evaluator=True,
    ),
    op("Upsample", "1 2 h+1 w+1", f32([1, 1, 1.5, 3]), opset=9),
    op('Resize<mode = "nearest">', "1 2 h+2 w+2", f32([1, 1, 0.6, 1.5]), opset=10),
    op("GridSample", "2 3 h+1 w+1", "2 a b 2"),
    op('GridSample<mode = "cubic", padding_mode = "border">', "1 2 h+1 w+1", "1 a 5 2"),
    op('GridSample<padding_mode = "reflection", align_corners = 1>', "1 2 h+2 3 w+2", "1 a 2 3 3"),
    op('GridSample<mode = "nearest", padding_mode = "reflection">', "1 2 h+1 w+1", "1 a 5 2"),
    op("RoiAlign<output_height = 2, spatial_scale = 4.0>", *REGIONS, opset=10),
    op('RoiAlign<output_width = 3, sampling_ratio = 2, mode = "max">', *REGIONS),
    op(
        "MaxRoiPool<pooled_shape = [2, 3]>",
        "2 3 h+1 w+1",
        f32([[1, 0, 1, 6, 9], [0, 2.5, 3, 4, 3]]),
    ),
    # Recurrent layers.
    recurrent("RNN", 1, f'{BOTH_WAYS}, activations = ["Softsign", "Tanh"]', 2, LENGTHS),
    recurrent("GRU", 3, 'direction = "reverse", clip = 0.9', 1, LENGTHS),
    recurrent("GRU", 3, "linear_before_reset = 1"),
    recurrent("LSTM", 4, BOTH_WAYS, 2, LENGTHS, ("2 n+1 5", weights(2, 15))),
    recurrent("LSTM", 4, "input_forget = 1, clip = 0.7"),
    # Signals. Long transforms take other paths than short ones.
    op("DFT", "b n+1 2", evaluator=True),
    op("DFT<onesided = 1>", "2 n+1 b 1", i64(12), i64(1), evaluator=True),
    op("DFT<onesided = 0>", "b n+505 1", evaluator=True),
    op("DFT<inverse = 1>", "b n+1010 2", i64(1024), evaluator=True),
    op("DFT<inverse = 1, onesided = 1>", "b+1 n+250 2", evaluator=True),
    op("STFT", "b+1 n+6 1", i64(3), weights(6), evaluator=True),
    # Quantization.
    op("QuantizeLinear<axis = 0>", "3 b", f32([0.01, 0.1, 1]), I8([-5, 0, 120])),
    op("DequantizeLinear<block_size = 4>", ints("2 7", -128, 128, I8), weights(2, 2)),
    op("y, s, z = DynamicQuantizeLinear", "a+1 b+1"),
    op(
        "Pack<radix = 5, group_size = 7, axis = 0, output_type = 12>",
        ints("a b", 0, 5, U8),
        opset=29,
        evaluator=True,
    ),
    op("Unpack<bits = 3>", ints("a 5", 0, 256, U8), i64(13), opset=29, evaluator=True),
]


def make_model(text, operands, opset, arrays_are_constant):
    names = ["" if x is None else f"in{number}" for number, x in enumerate(operands)]
    listed = ", ".join(f'"{name}"' for name in names)
    node = onnx.parser.parse_node(
        f"{text if re.match('[a-z, ]+ =', text) else 'y = ' + text}({listed})"
    )
    inputs, constants = [], []
    for name, x in zip(names, operands, strict=True):
        if isinstance(x, Data):
            inputs.append(declare(name, x.dtype, x.axes()))
        elif x is not None and arrays_are_constant:
            constants.append(onnx.numpy_helper.from_array(np.asarray(x), name))
        elif x is not None:
            inputs.append(declare(name, x.dtype, x.shape))
    outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output]
    graph = onnx.helper.make_graph([node], "g", inputs, outputs, constants)
    return onnx.helper.make_model(
        graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", opset)]
    )


def assignments(symbols, random):
    """Each symbol is 0 once and 1 once, and then they all vary."""
    for least in (0, 1):
        yield dict.fromkeys(symbols, least)
        for symbol in symbols:
            yield {s: least if s == symbol else int(random.choice(SIZES[2:7])) for s in symbols}
    for _ in range(6):
        yield {symbol: int(random.choice(SIZES[1:])) for symbol in symbols}


@pytest.mark.parametrize(("text", "operands", "opset", "evaluator", "tolerance"), CASES)
def test_op(text, operands, opset, evaluator, tolerance):
    """An array, such as a size operand, is a constant in one module and passed in to another."""
    constant, passed = (make_model(text, operands, opset, flag) for flag in (True, False))
    modules = [
        pliant.compile(model) for model in ([passed] if passed == constant else [passed, constant])
    ]
    reference = ReferenceEvaluator(passed) if evaluator else onnxruntime_session(passed)

    random = np.random.default_rng(zlib.crc32(text.encode()))
    shapes = " ".join(x.shape for x in operands if isinstance(x, Data))
    for sizes in assignments(sorted(set(re.findall("[a-z]+", shapes))), random):
        inputs = {
            f"in{number}": x.draw(sizes, random) if isinstance(x, Data) else np.asarray(x)
            for number, x in enumerate(operands)
            if x is not None
        }
        with warnings.catch_warnings(action="ignore"):
            expected = [np.asarray(y) for y in reference.run(None, inputs)]
        for module in modules:
            actual = module.run([inputs[port.name] for port in module.inputs])
            assert_same(actual, expected, tolerance, f"at {sizes}")


#: The elements and the bytes in a block.
BLOCKS = {
    "q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22),
    "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110),
    "q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292),
    "iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66),
    "mxfp4": (32, 17), "nvfp4": (64, 36),
}  # fmt: skip


@pytest.mark.parametrize("name", BLOCKS)
def test_gguf_block_format(name):
    elements, size = BLOCKS[name]
    text = f'DequantizePacked<format = "gguf:{name}", shape = [20, {2 * elements}]>'
    data = ints(str(40 * size), 0, 256, U8)
    model = make_model(text, [data], 29, False)
    inputs = {"in0": data.draw({}, np.random.default_rng(0))}
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_allclose(pliant.compile(model)(**inputs), expected, rtol=1e-6, strict=True)
