"""Nothing in a file is dropped in silence, and old opsets mean what they meant."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper, numpy_helper

import pliant
from onnx_support import assert_same, compile_text, count, f32, i64, onnxruntime_session, parse

EXTREMES = f32([-np.inf, -1, 2, np.inf, np.nan])
LOCAL = '<domain: "local", opset_import: ["": 18, "local": 1]>'


def assert_refused(model, message):
    with pytest.raises(pliant.CompileError, match=message):
        pliant.compile(model)


def assert_as_onnxruntime(model, **inputs):
    expected = onnxruntime_session(model).run(None, inputs)
    assert_same(pliant.compile(model).run(inputs), expected, 1e-6)


@pytest.mark.parametrize(
    ("nodes", "opset", "message"),
    [
        ("y = LeakyRelu<alpah = 0.5>(x)", 18, "no attribute 'alpah', only alpha"),
        ("y = Add<broadcast = 1, axis = 0>(x, x)", 7, "at opset 7 .* no attribute 'axis'"),
        ("y = Dropout<ratio = 0.5>(x)", 12, "no attribute 'ratio'"),
        ("y = Relu(x, x)", 18, "2 inputs, but .* at most 1"),
        ("y, z = Relu(x)", 18, "no output 1"),
        ("y = LeakyRelu<alpha = 1>(x)", 18, "'alpha' has the wrong type"),
        ("y = Elu<alpha = 1.0, alpha = 2.0>(x)", 18, "'alpha' is given twice"),
        ("y = Elu<alpha: float = @a>(x)", 18, "is not inside one"),
        ("y = Relu(x) y = Neg(x)", 18, "is called 'y' already"),
        ("y = Constant<value_int = 1, value_float = 2.0>()", 18, "more than one value"),
        ("y = ReduceSum<axes = [0]>(x, i)", 13, "both as an attribute and as an input"),
        ("y, z = Split<axis = 2, split = [1, 1, 2]>(x)", 11, "3 lengths, but .* 2 outputs"),
        ('y = Resize(x, "", s, i)', 18, "both scales and sizes"),
        ("y = BitShift(i, i)", 18, "'direction' is missing"),
        ('y = Conv<auto_pad = "VALID", pads = [1, 1]>(x, x)', 18, "exclude each other"),
    ],
)
def test_what_would_be_dropped_is_refused(nodes, opset, message):
    graph = f"g (float[1, 1, 4] x, int64[3] i, float[3] s) => (y) {{ {nodes} }}"
    assert_refused(parse(graph, opset), message)


def test_hardmax_of_an_empty_axis_is_empty():
    module = pliant.compile(parse("g (float[n, c] x) => (y) { y = Hardmax(x) }"))
    assert module(np.zeros((2, 0), np.float32)).shape == (2, 0)
    assert module([[-3.0, -1.0, -1.0]]).tolist() == [[0, 1, 0]]


def test_an_attribute_of_another_opset_is_honoured_if_it_can_be():
    module = compile_text("g (float[n, m] x) => (y) { y = ReduceSum<axes = [1]>(x) }", 13)
    assert_same(module(count(2, 2)), f32([[1], [5]]))


def test_the_type_of_an_attribute():
    model = parse("g (float[n] x) => (y) { y = LeakyRelu<alpha = 0.5>(x) }")
    alpha = model.graph.node[0].attribute[0]
    alpha.ClearField("type")
    assert_same(pliant.compile(model)(f32([-2, 1])), f32([-1, 1]))
    alpha.ClearField("f")
    assert_refused(model, "'alpha' has no type")
    alpha.type, alpha.i = AttributeProto.FLOAT, 2
    assert_refused(model, "not of its declared type")


def test_a_function_refuses_an_attribute_that_it_lacks():
    function = f"{LOCAL} f <slope> (x) => (y) {{ y = LeakyRelu<alpha: float = @slope>(x) }}"
    model = parse(f"g (float[n] x) => (y) {{ y = local.f<slop = 0.5>(x) }} {function}")
    assert_refused(model, "the function has no attribute 'slop'")


def test_two_definitions_of_a_name():
    model = parse("g () => (y) <float w = {1}, float w = {1}> { y = Neg(w) }")
    assert pliant.compile(model)() == -1
    model.graph.initializer[1].float_data[0] = 2
    assert_refused(model, "two different initializers are called 'w'")
    assert_refused(parse("g (float x, float x) => (y) { y = Neg(x) }"), "two inputs")
    functions = " ".join(f"{LOCAL} f (x) => (y) {{ y = {op}(x) }}" for op in ("Neg", "Abs"))
    assert_refused(parse(f"g (float x) => (y) {{ y = local.f(x) }} {functions}"), "two different")


def test_a_tensor_with_two_meanings():
    model = parse("g () => (y) <float w = {1}> { y = Neg(w) }")
    model.graph.initializer[0].raw_data = f32(2).tobytes()
    assert_refused(model, "more than one form")
    del model.graph.initializer[:]
    values, places = numpy_helper.from_array(f32([1, 2]), "w"), numpy_helper.from_array(i64([0, 0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [3]))
    assert_refused(model, "two values for one element")


def test_what_is_never_used_may_be_anything():
    unused = f"{LOCAL} f (x) => (y) {{ y = Zzz(x) }}"
    model = parse(f"g (float x, string[1] labels) => (y) {{ y = Neg(x) }} {unused}")
    model.graph.initializer.append(numpy_helper.from_array(np.array(["cat"], object), "labels"))
    assert pliant.compile(model)(1) == -1
    model.graph.node[0].input[0] = "labels"
    assert_refused(model, "unsupported types: string")


def test_an_output_of_another_type_than_declared():
    with pytest.warns(pliant.CompileWarning, match="declared as i64, but its node gives f32"):
        compile_text("g (float x) => (int64 y) { y = Neg(x) }")


def test_the_highest_of_several_opsets_counts():
    model = parse("g (float[1, 2, 2] x) => (y) { y = Softmax(x) }", 11)
    model.opset_import.append(helper.make_opsetid("ai.onnx", 13))
    assert_same(
        pliant.compile(model)(np.zeros((1, 2, 2), np.float32)), np.full((1, 2, 2), f32(0.5))
    )


def test_nodes_are_counted_before_any_is_imported():
    functions = [f"{LOCAL} f0 (x) => (y) {{ y = Add(x, undefined) }}"]
    functions += [
        f"{LOCAL} f{i + 1} (x) => (y) {{ t = local.f{i}(x) y = local.f{i}(t) }}" for i in range(60)
    ]
    model = parse(f"g (float x) => (y) {{ y = local.f60(x) }} {' '.join(functions)}")
    assert_refused(model, "^with its functions inlined, the model has more than 2000000 nodes")


@pytest.mark.parametrize(
    ("node", "opset"),
    [
        ("Clip<min = 0.0>(x)", 6),
        ("Clip(x)", 13),
        ("ThresholdedRelu(x)", 9),
    ],
)
def test_infinities(node, opset):
    assert_as_onnxruntime(parse(f"g (float[n] x) => (y) {{ y = {node} }}", opset), x=EXTREMES)


@pytest.mark.parametrize("dtype", ["float16", "double"])
def test_clip_defaults_to_the_bounds_of_its_type(dtype):
    model = parse(f"g ({dtype}[n] x) => (y) {{ y = Clip(x) }}")
    assert_as_onnxruntime(model, x=EXTREMES.astype(dtype))


@pytest.mark.parametrize(
    "node",
    [
        "LayerNormalization(x, s)",
        'MaxPool<kernel_shape = [2], strides = [2], auto_pad = "VALID", ceil_mode = 1>(x)',
    ],
)
def test_as_onnxruntime_at_opset_12(node):
    model = parse(f"g (float[1, 1, 5] x, float[5] s) => (y) {{ y = {node} }}", 12)
    assert_as_onnxruntime(model, x=count(1, 1, 5), s=count(5))


def test_unnamed_outputs_do_not_make_batch_normalization_train():
    graph = 'g (float[n, 1] x, float[1] p) => (y) { y, "", "" = BatchNormalization(x, p, p, p, p) }'
    assert_same(compile_text(graph, 9)(count(3, 1), f32([1])), count(3, 1), 1e-5)


@pytest.mark.parametrize(("opset", "last"), [(9, 0), (11, 1)])
def test_one_hot_counts_from_the_end_since_opset_11(opset, last):
    graph = "g (int64[n] i) => (y) <int64 d = {2}, float[2] v = {0, 1}> { y = OneHot(i, d, v) }"
    assert_same(compile_text(graph, opset)([0, -1]), f32([[1, 0], [0, last]]))


@pytest.mark.parametrize(("opset", "infinity"), [(23, np.nan), (24, 240)])
def test_cast_saturates_an_infinity_since_opset_24(opset, infinity):
    to = onnx.TensorProto.FLOAT8E4M3FNUZ
    graph = f"g (float[n] x) => (y) {{ t = Cast<to = {to}>(x) y = Cast<to = 1>(t) }}"
    assert_same(compile_text(graph, opset)(f32([np.inf, 1e9, 2])), f32([infinity, 240, 2]))


def test_stash_type_may_ask_for_f64():
    graph = "g (float[n] x, float[n] s) => (y) { y = RMSNormalization<stash_type = 11>(x, s) }"
    assert_same(compile_text(graph, 23)(f32([1e30, -1e30]), f32([1, 1])), f32([1, -1]))


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_an_empty_sequence_ends_in_zeros(op, gates):
    cell, initial = (", c", ", s") if op == "LSTM" else ("", "")
    model = parse(f"""g (float[t, b, 1] x, float[1, {gates}, 1] w, int32[b] n, float[1, b, 1] s)
        => (y, h{cell}) {{ y, h{cell} = {op}<hidden_size = 1>(x, w, w, "", n, s{initial}) }}""")
    inputs = {"x": count(2, 3, 1), "w": count(1, gates, 1) / 4, "s": count(1, 3, 1) + 1}
    assert_as_onnxruntime(model, n=np.int32([2, 0, 1]), **inputs)
