"""The compiler's work is linear in the graph. It is counted here, and timed in bench/growth.py."""

import subprocess

import numpy as np
import onnx
import pytest

import pliant
from mlir_text import floats
from onnx_support import assert_same, i64, onnxruntime_session, parse
from pliant._command import EXECUTABLE

CONSTANTS = {
    "zero": i64([0]),
    "one": i64([1]),
    "two": i64([2]),
    "last": i64([-1]),
    "end": i64([2**62]),
    "pads": i64([0, 1, 0, 1]),
    "twice": i64([1, 2]),
    "axis": i64(1),
    "yes": np.array(True),
}


def model(text, **weights):
    proto = parse(text, opset=19)
    for name, value in (CONSTANTS | weights).items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return proto


def each(pattern, count, separator=", "):
    return separator.join(pattern.format(i=i) for i in range(count))


@pytest.fixture
def emit(tmp_path):
    def emit_(proto, phase="fused"):
        onnx.save(proto, tmp_path / "m.onnx")
        command = [EXECUTABLE, "compile", "m.onnx", "--emit", phase, "-o", "m.txt"]
        subprocess.run(command, check=True, cwd=tmp_path)
        return (tmp_path / "m.txt").read_text()

    return emit_


def assert_as_onnxruntime(proto, *all_feeds, tolerance=0.0):
    module, session = pliant.compile(proto), onnxruntime_session(proto)
    for feeds in all_feeds:
        assert_same(module.run(feeds), session.run(None, feeds), tolerance)
    return module


# Chains and fans

STEPS = {
    "crop": "{y} = Slice({x}, one, last, one)",
    "tail": "{y} = Slice({x}, one, end, one)",
    "reverse": "{y} = Slice({x}, last, zero, one, last)",
    "reflect": '{y} = Pad<mode = "reflect">({x}, pads)',
    "wrap": '{y} = Pad<mode = "wrap">({x}, pads)',
    "tile": "{y}t = Tile({x}, twice) {y} = Slice({y}t, one, end, one, two)",
    "concat": "{y}t = Concat<axis = 1>({x}, {x}) {y} = Slice({y}t, one, last, one, two)",
}


def chain(step, count):
    nodes = "\n".join(step.format(x=f"v{i}", y=f"v{i + 1}") for i in range(count))
    return model(f"f (float[n, w] v0) => (float[a, b] v{count}) {{ {nodes} }}")


@pytest.mark.parametrize("name", STEPS)
def test_a_chain_of_views_grows_linearly(name, emit):
    short, long = (len(emit(chain(STEPS[name], count)).splitlines()) for count in (30, 90))
    assert long < 4 * short
    assert_as_onnxruntime(chain(STEPS[name], 24), *({"v0": floats(2, w)} for w in (5, 60)))


def test_a_sum_of_many_branches_is_a_few_kernels():
    text = f"""f (float[n, 8] x) => (float[n, 8] y) {{
        {each("t{i} = Mul(x, k{i})", 300, " ")} y = Sum({each("t{i}", 300)}) }}"""
    proto = model(text, **{f"k{i}": np.array(i + 0.5, np.float32) for i in range(300)})
    feeds = {"x": floats(3, 8)}
    assert len(assert_as_onnxruntime(proto, feeds, tolerance=1e-5).profile(**feeds)) <= 6


def test_many_parts_are_joined_by_short_kernels(emit):
    count = 200
    proto = model(
        f"f ({each('float[n, 2] x{i}', count)}) => (float[m, 2] y) "
        f"{{ y = Concat<axis = 0>({each('x{i}', count)}) }}"
    )
    assert max(kernel.count("pliant.load") for kernel in emit(proto).split("func private")) <= 16
    assert_as_onnxruntime(proto, {f"x{i}": floats(i % 3, 2) for i in range(count)})


def test_padding_each_of_many_axes():
    shape = each("d{i}", 20)
    text = f"f (float[{shape}] x) => (float[{each('e{i}', 20)}] y) {{ y = Pad(x, all) }}"
    x = floats(*[0] * 18, 2, 3)
    y = pliant.compile(model(text, all=i64([0] * 20 + [1] * 20)))(x)
    assert_same(y, np.pad(x, (0, 1)))


def test_a_long_host_function_is_cut_and_can_still_fail(emit):
    steps = "\n".join(f"v{i + 1} = CumSum(v{i}, axis)" for i in range(400))
    proto = model(f"""f (int64[n, w] v0, int64[k] places) => (int64[k, w] y) {{
        {steps} picked = Gather(v400, places) {steps.replace("v", "u").replace("(u0", "(picked")}
        y = Identity(u400) }}""")
    assert max(len(body.splitlines()) for body in emit(proto, "llvm").split("\ndefine ")) < 4000
    x = i64([[1, 2, 3], [0, 0, 1]])
    module = assert_as_onnxruntime(proto, {"v0": x, "places": i64([1, 0])})
    with pytest.raises(pliant.RunError, match="index 2 is out of range"):
        module(x, i64([2]))


# Nests


def test_deeply_nested_loops_that_grow_and_collect():
    depth = 20
    body = f"n{depth} = Concat<axis = 1>(s{depth}, s0)"
    for d in range(depth, 0, -1):
        trips = "count" if d in (1, depth) else "axis"
        body = f"""n{d - 1}, all{d} = Loop({trips}, yes, s{d - 1}) <body = b (
            int64 i{d}, bool g{d}, float[p, q] s{d})
                => (bool h{d}, float[p, r] n{d}, float[p, w] o{d}) {{
            h{d} = Identity(g{d}) o{d} = Relu(s0) {body} }}>"""
    module = pliant.compile(
        model(f"f (float[n, w] s0, int64 count) => (float[n, m] n0) {{ {body} }}")
    )
    x = floats(2, 3)
    assert_same(module(x, 3), np.tile(x, (1, 10)))


def test_deeply_nested_branches_that_each_have_a_side_that_fails():
    depth = 30
    body = f"y{depth} = Neg(x)"
    for d in range(depth, 0, -1):
        body = f"""c{d} = Gather(flags, k{d}) y{d - 1} = If(c{d}) <
            then_branch = a () => (float[4] y{d}) {{ {body} }},
            else_branch = b () => (float[4] z{d}) {{ z{d} = Add(x, wrong) }}>"""
    places = {f"k{d}": i64(d - 1) for d in range(1, depth + 1)}
    text = f"f (float[4] x, bool[n] flags) => (float[4] y0) {{ {body} }}"
    module = pliant.compile(model(text, wrong=floats(3), **places))
    x = floats(4)
    assert_same(module(x, np.ones(depth, bool)), -x)
    with pytest.raises(pliant.RunError, match="cannot broadcast"):
        module(x, np.arange(depth) != 20)


@pytest.mark.parametrize("kind", ["tensor<?xf32>", "!torch.vtensor<[?],f32>"])
def test_calls_that_multiply_are_refused(kind):
    signature = f"(%x: {kind}) -> {kind}"
    text = f"func.func private @f0{signature} {{ return %x : {kind} }}\n"
    for i in range(30):
        call = f"func.call @f{i}({{}}) : ({kind}) -> {kind}"
        text += f"""func.func {"private" * (i < 29)} @f{i + 1}{signature} {{
            %t = {call.format("%x")}
            %y = {call.format("%t")}
            return %y : {kind} }}\n"""
    # Unlike an error that is met on the way, this one has no line.
    with pytest.raises(pliant.CompileError, match=r"^with its calls inlined"):
        pliant.compile(text)


# Einsum


def einsum(equation):
    terms = equation.split("->")[0].split(",")
    inputs = ", ".join(f"float[{', '.join(term)}] x{i}" for i, term in enumerate(terms))
    result = ", ".join(equation.split("->")[1])
    node = f'y = Einsum<equation = "{equation}">({each("x{i}", len(terms))})'
    return terms, pliant.compile(model(f"f ({inputs}) => (float[{result}] y) {{ {node} }}"))


@pytest.mark.parametrize(
    ("equation", "thin"),
    [
        ("ij,jk,k->i", [""]),
        ("ij,jk,kl->il", ["i", "j", "k", "l"]),
        ("ab,cd,bc,d->a", [""]),
        ("ab,bc,cd,de,ef,fg,gh,hi,ij,j->a", [""]),
    ],
)
def test_einsum_multiplies_no_two_large_matrices(equation, thin):
    terms, module = einsum(equation)
    for label in thin:
        xs = [floats(*(2 if axis == label else 200 for axis in term)) / 10 for term in terms]
        wanted = np.einsum(equation, *(x.astype(np.float64) for x in xs), optimize=True)
        assert_same(module(*xs), wanted.astype(np.float32), 1e-5)
        assert sum(kernel.operations for kernel in module.profile(*xs)) < 200**3 / 10


# Empty tensors


@pytest.mark.parametrize(
    "nodes",
    [
        "y = CumSum(x, axis)",
        "y = Softmax<axis = 0>(x)",
        "y = LpNormalization(x)",
        "y, places = TopK(x, zero)",
        "i = Cast<to = 7>(x) y = ScatterElements<axis = 1>(x, i, x)",
    ],
)
def test_no_kernel_runs_on_an_empty_tensor(nodes):
    module = pliant.compile(model(f"f (float[n, c] x) => (float[a, b] y) {{ {nodes} }}"))
    for shape in (2**40, 0), (0, 2**40):
        x = np.empty(shape, np.float32)
        assert module.profile(x) == []
        assert module(x).shape == ((shape[0], 0) if "TopK" in nodes else shape)


def test_indices_into_an_empty_tensor_are_still_checked():
    text = """f (float[n] x, int64[k] i, float[k] new) => (float[n] y) {
        y = ScatterElements(x, i, new) }"""
    with pytest.raises(pliant.RunError, match="out of range"):
        pliant.compile(model(text))(floats(0), i64([0]), floats(1))
