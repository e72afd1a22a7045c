"""An initializer that is also an input is a default."""

import json
import pickle
import subprocess

import numpy as np
import onnx
import pytest

import pliant
from onnx_support import assert_same, count, f32, i64, onnxruntime_session, parse
from pliant._command import EXECUTABLE


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def model_of(text, **initializers):
    model = parse(text)
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model


def command(*arguments):
    return subprocess.check_output([EXECUTABLE, *arguments], text=True)


@pytest.fixture(scope="module")
def affine():
    text = (
        "g (float[k] gain, float[n, 3] x, float bias) => (y) { t = Mul(x, gain) y = Add(t, bias) }"
    )
    return pliant.compile(model_of(text, gain=f32([1, 2, 3]), bias=f32(10)))


def test_calls_from_python(affine):
    x, gain = count(2, 3), f32([4, 5, 6])
    for module in affine, pickle.loads(pickle.dumps(affine)):
        assert list(module.functions) == ["main"]
        assert [port.name for port in module.inputs] == ["x"]
        assert [port.name for port in module.defaults] == ["gain", "bias"]
        assert_same(module(x), x * f32([1, 2, 3]) + 10)
        assert_same(module(x, gain=None), module(x))
        assert_same(module(x, bias=1), x * f32([1, 2, 3]) + 1)
        assert_same(module(x, gain), x * gain + 10)
        assert_same(module.run({"gain": gain[:1], "x": x, "bias": 0}), [x * 4])
    with pytest.raises(pliant.RunError, match="input 'gain' has dtype i64"):
        affine(x, gain=i64([1]))
    with pytest.raises(pliant.RunError, match="was given 4"):
        affine(x, gain, 1, 2)


def test_calls_from_the_command_line(affine, tmp_path):
    affine.save(path := tmp_path / "m.pliant")
    assert "[11 12 13]" in command("run", path, "--input=1x3xf32=1")
    assert "[1 2 3]" in command("run", path, "--input=bias=f32=0", "--input=1x3xf32=1")
    assert "gain: optional f32[k], with a default" in command("inspect", path)
    (function,) = json.loads(command("inspect", path, "--json"))["functions"]
    assert [port["name"] for port in function["defaults"]] == ["gain", "bias"]


def test_weights_and_shapes_may_be_overridden():
    stored = {"w": normal(4, 2, 3, 3), "shape": i64([-1, 36]), "m": normal(36, 5), "b": normal(5)}
    model = model_of(
        """g (float[n, 2, 5, 5] x, float[4, 2, 3, 3] w, int64[2] shape, float[k, 5] m, float[5] b)
            => (float[r, 5] y) { c = Conv(x, w) f = Reshape(c, shape) y = Gemm(f, m, b) }""",
        **stored,
    )
    module, session = pliant.compile(model), onnxruntime_session(model)
    for given in (
        {},
        {"w": -stored["w"]},
        {"m": 2 * stored["m"], "b": f32(range(5))},
        {"shape": i64([-1, 9]), "m": normal(9, 5)},
    ):
        inputs = {"x": normal(3, 2, 5, 5), **given}
        assert_same(module.run(inputs), session.run(None, inputs), 1e-5)


def test_a_plain_call_runs_the_same_kernels_on_one_copy_of_the_weights(tmp_path):
    described = []
    for defaults in "", ", float[64, 64] table, float[64, 64] w":
        text = f"g (int64[n] i{defaults}) => (y) {{ e = Gather(table, i) y = MatMul(e, w) }}"
        onnx.save(model_of(text, table=normal(64, 64), w=normal(64, 64)), tmp_path / "m.onnx")
        described.append(json.loads(command("inspect", tmp_path / "m.onnx", "--json")))
    assert described[1]["functions"][0].pop("defaults")
    declared = [it["functions"][0].pop("onnx")["inputs"].keys() for it in described]
    assert declared == [{"i"}, {"i", "table", "w"}]
    assert described[0] == described[1]


def test_a_default_that_decides_a_rank_keeps_its_shape():
    model = model_of("g (float[n] x, int64[k] s) => (y) { y = Reshape(x, s) }", s=i64([2, -1]))
    with pytest.warns(pliant.CompileWarning, match="only with a tensor of the same shape"):
        module = pliant.compile(model)
    assert_same(module(count(6)), count(2, 3))
    assert_same(module(count(6), s=[3, 2]), count(3, 2))


def test_before_ir_version_4_it_is_a_constant():
    model = model_of("g (float[n] x, float[1] k) => (y) { y = Mul(x, k) }", k=f32([2]))
    model.ir_version = 3
    module = pliant.compile(model)
    assert_same(module(count(2)), f32([0, 2]))
    with pytest.raises(pliant.RunError, match="there is no input 'k'"):
        module(count(2), k=f32([3]))


def test_a_default_must_fit_its_declaration():
    model = model_of("g (float[n] x, float[2] k) => (y) { y = Mul(x, k) }", k=f32([2]))
    with pytest.raises(pliant.CompileError, match=r"as f32\[2\], but its initializer is f32\[1\]"):
        pliant.compile(model)


@pytest.mark.parametrize(("more", "result"), [("", 21), (", x", 3)])
def test_a_subgraph_may_have_defaults(more, result):
    outputs = ", float kept" if more else ""
    model = parse(f"""g (int64 trips, float x) => (y) {{
        y{", z" if more else ""} = Loop(trips, "", x{more}) <body = b (
            int64 i, bool go, float total, float step) => (bool on, float sum{outputs})
            <float step = {{10}}> {{
                on = Identity(go) sum = Add(total, step) kept = Identity(step) }}>
    }}""")
    assert pliant.compile(model)(2, 1) == result
