"""A malformed quantized tensor is a compile error that names it."""

import numpy as np
import onnx
import pytest

import pliant
from codes_support import F32, I8, U8, Graph

I32 = np.int32
ONE = F32, ()
SIGNED = {"output_dtype": onnx.TensorProto.INT8}
CODES, FLOATS = (I8, (4, 32)), (F32, (4, 32))
IMAGE, FILTERS = (U8, (1, 2, 5, 5)), (I8, (3, 2, 1, 1))
QLINEAR_CONV = [IMAGE, ONE, (U8, ()), FILTERS, ONE, (I8, ()), ONE, (U8, ())]

#: An operator, the dtype and shape of each input, attributes, and the message.
MALFORMED = [
    ("DequantizeLinear", [CODES, (F32, (1, 1))], {"block_size": 16}, "blocked .* is 1, but 4 is"),
    ("QuantizeLinear", [FLOATS, (F32, (1,))], {"block_size": 16}, r"blocked .* \[4,2\] is needed"),
    ("DequantizeLinear", [CODES, ONE], {"block_size": -1}, "block cannot have a size of -1"),
    ("DequantizeLinear", [CODES, (F32, (31,))], {}, "31 scales or zero points .* of size 32"),
    ("QuantizeLinear", [FLOATS, (F32, (32,))], {"axis": 0}, "32 scales or zero .* of size 4"),
    ("DequantizeLinear", [CODES, (F32, (32,)), (I8, ())], {}, "must have the shape of the scale"),
    ("QuantizeLinear", [FLOATS, ONE, (I8, (32,))], {}, "must have the shape of the scale"),
    ("DequantizeLinear", [CODES, (F32, (32,)), (I8, (1,))], {}, "zero point is 1, but 32 is"),
    ("DequantizeLinear", [CODES, ONE, (U8, ())], {}, "the zero point must be i8, but is u8"),
    ("QuantizeLinear", [FLOATS, ONE, (U8, ())], SIGNED, "the zero point must be i8, but is u8"),
    ("DequantizeLinear", [FLOATS, ONE], {}, "the codes must be .*, but are f32"),
    ("DequantizeLinear", [CODES, (I32, ())], {}, "the scale must hold floats, but is i32"),
    ("MatMulInteger", [FLOATS, (F32, (32, 3))], {}, "factor must hold integers, but is f32"),
    ("MatMulInteger", [CODES, (I32, (32, 3))], {}, "factor must have 8 bits, but is i32"),
    ("MatMulInteger", [CODES, (I8, (32, 3)), (U8, ())], {}, "zero point must be i8, but is u8"),
    ("MatMulInteger", [CODES, (I8, (32, 3)), (I8, (1, 32))], {}, "the same for all terms"),
    ("MatMulInteger", [CODES, (I8, (32, 3)), None, (I8, (32, 3))], {}, "the same for all terms"),
    ("MatMulInteger", [CODES, (I8, (32,)), None, (I8, (32,))], {}, "the same for all terms"),
    ("MatMulInteger", [CODES, (I8, (32, 3)), (I8, (32,))], {}, "32 scales or zero .* of size 4"),
    ("ConvInteger", [(F32, IMAGE[1]), FILTERS], {}, "factor must hold integers, but is f32"),
    ("QLinearConv", [*QLINEAR_CONV, (F32, (3,))], {}, "the bias must be i32, but is f32"),
]


def graph_of(kind, inputs, attributes):
    g = Graph()
    g.op(kind, *(each and g.input(each[0], *each[1]) for each in inputs), **attributes)
    return g


@pytest.mark.parametrize(("kind", "inputs", "attributes", "message"), MALFORMED)
def test_is_refused(kind, inputs, attributes, message):
    g = graph_of(kind, inputs, attributes)
    with pytest.raises(pliant.CompileError, match=message) as raised:
        pliant.compile(g.model())
    assert kind in str(raised.value)
    assert all(f"'{name}' is" in str(raised.value) for name in g.inputs)


def test_one_number_may_have_any_rank():
    g = Graph()
    codes = g.input(I8, "m", 32)
    g.op("DequantizeLinear", codes, g.scales(1), g.weight(I8))
    g.op("DequantizeLinear", codes, g.scales(), g.weight(I8, 1))
    g.op("DequantizeLinear", g.input(I8, 1, 32), g.scales(1, 1), g.weight(I8, 1, 1), block_size=32)
    g.op("MatMulInteger", codes, g.weight(I8, 32), g.weight(I8), g.weight(I8, 1))
    g.check("host", [{"m": 3}])


def test_a_count_of_scales_that_only_the_run_knows():
    g = graph_of("DequantizeLinear", [(I8, (4, "n")), (F32, ("s",))], {})
    module = g.check("host", [{"n": 5, "s": 5}, {"n": 5, "s": 1}])
    with pytest.raises(pliant.RunError, match="3 scales or zero points for an axis of size 5"):
        module(*g.feeds({"n": 5, "s": 3}))
