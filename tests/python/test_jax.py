"""Shape-polymorphic JAX programs, each compiled once and compared with `jax.jit`."""

import pickle
import re
import subprocess
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax.extend.mlir import ir
from jax.scipy import special

import pliant
from pliant._command import EXECUTABLE

SIZES = [{"b": 1, "n": 4}, {"b": 3, "n": 17}, {"b": 8, "n": 6}]
SHORT_NAMES = {"f": "float", "i": "int", "u": "uint", "c": "complex", "bf": "bfloat"}


def parse(spec):
    """Split "f32[b, n]" into a dtype and a shape."""
    kind, bits, shape = re.fullmatch(r"([a-z]+)(\d+)\[(.*)\]", spec).groups()
    return jnp.dtype(SHORT_NAMES[kind] + bits), shape


def exported(function, *specs, **options):
    scope = export.SymbolicScope(["n >= 4"] if "n" in "".join(specs) else [])
    arguments = [
        jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), dtype)
        for dtype, shape in map(parse, specs)
    ]
    return export.export(jax.jit(function), **options)(*arguments)


def random(rng, spec, sizes):
    dtype, shape = parse(spec)
    shape = eval(f"[{shape}]", dict(sizes))
    if dtype.kind in "iu":
        return rng.integers(-20 if dtype.kind == "i" else 0, 20, shape).astype(dtype)
    imaginary = 1j * rng.standard_normal(shape) if dtype.kind == "c" else 0
    return np.asarray(rng.standard_normal(shape) + imaginary).astype(dtype)


def assert_same(got, want, tolerance):
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if a.dtype.kind in "biu":
            np.testing.assert_array_equal(a, b)
        else:
            a, b = np.asarray(a, np.complex128), np.asarray(b, np.complex128)
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def agree(function, *specs, tolerance=2e-5, sizes=SIZES, **options):
    program = exported(function, *specs, **options)
    module = pliant.compile(program)
    rng = np.random.default_rng(0)
    for values in sizes:
        inputs = [random(rng, spec, values) for spec in specs]
        assert_same(module(*inputs), jax.jit(function)(*inputs), tolerance)
    return program


def emit(text, phase, directory):
    path = directory / "model.mlir"
    path.write_text(text)
    command = [EXECUTABLE, "compile", path, f"--emit={phase}", "-o=-"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


# Whole programs.


def weights(**shapes):
    rng = np.random.default_rng(1)
    return {
        name: (rng.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)
        for name, shape in shapes.items()
    }


def transformer_block(x):
    w = weights(q=(32, 32), k=(32, 32), v=(32, 32), o=(32, 32), up=(32, 64), down=(64, 32))
    b, n, _ = x.shape
    h = jax.nn.standardize(x)
    q, k, v = ((h @ w[name]).reshape(b, n, 4, 8) for name in "qkv")
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(8, dtype=np.float32)
    scores = jnp.where(jnp.tril(jnp.ones((n, n), bool)), scores, -jnp.inf)
    x = x + jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v).reshape(b, n, 32) @ w["o"]
    return x + jax.nn.gelu(jax.nn.standardize(x) @ w["up"], approximate=False) @ w["down"]


def test_a_transformer_block(tmp_path):
    program = agree(transformer_block, "f32[b, n, 32]", sizes=[*SIZES, {"b": 2, "n": 65}])
    # Sizes stay scalars, and the score matrix never reaches memory.
    launches = re.findall(
        r"pliant\.launch.*-> (.*)", emit(program.mlir_module(), "fused", tmp_path)
    )
    assert not [result for result in launches if "xi32" in result or "?x4x?x?x" in result]


def test_an_lstm_scanned_over_a_dynamic_length():
    w = weights(x=(5, 32), h=(8, 32))

    def step(state, x):
        h, c = state
        i, f, g, o = jnp.split(x @ w["x"] + h @ w["h"], 4, axis=-1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    def lstm(xs):
        zeros = jnp.zeros((xs.shape[1], 8))
        return lax.scan(step, (zeros, zeros), xs)

    agree(lstm, "f32[n, b, 5]")


def test_a_solver_that_loops_until_it_converges():
    def conjugate_gradients(m, b):
        a = m @ m.T / m.shape[0] + jnp.eye(m.shape[0])

        def step(state):
            x, r, p = state
            alpha = r @ r / (p @ a @ p)
            rest = r - alpha * (a @ p)
            return x + alpha * p, rest, rest + rest @ rest / (r @ r) * p

        return lax.while_loop(lambda s: s[1] @ s[1] > 1e-12, step, (0 * b, b, b))[0]

    agree(conjugate_gradients, "f32[n, n]", "f32[n]")


# One op or family at a time.

X, Z, INTS, KEY = "f32[b, n]", "c64[b, n]", "i32[b, n]", "u32[]"
IMAGE = "f32[2*b, 4, n, 5]"


def each(*functions):
    return lambda *inputs: [function(*inputs) for function in functions]


def bits(implementation, dtype):
    def draw(seed, x):
        key = jax.random.key(seed, impl=implementation)
        return jax.random.bits(key, x.shape, dtype), jax.random.bits(key, (3, 5), dtype)

    return draw


def generator(algorithm, dtype):
    def draw(state, x):
        return [lax.rng_bit_generator(state, s, dtype, algorithm) for s in (x.shape, (3, 5), ())]

    return draw


def pooled(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 2), (1, 1, 2, 1), "SAME")


def widest_pair(x):
    def keep(a, b):
        return jax.tree.map(partial(jnp.where, a[0] >= b[0]), a, b)

    initial = (np.float32(-np.inf), np.float32(0))
    return lax.reduce_window((x, -x), initial, keep, (1, 3), (1, 2), "VALID")


CASES = {
    "views": (
        each(
            lambda x: x.T.reshape(-1),
            lambda x: x[:, 1::2],
            lambda x: x[::-1, -2:],
            lambda x: jnp.roll(x, 3, 1),
            lambda x: jnp.concatenate([x, x[:, :2], x], 1),
            lambda x: jnp.tile(x, (2, 3)),
            lambda x: lax.pad(x, 7.0, [(1, x.shape[1], 2), (-1, -2, 1)]),
            lambda x: jnp.pad(x, ((0, 0), (2, 3)), "reflect"),
            lambda x: jnp.arange(x.size) % x.shape[1],
        ),
        X,
    ),
    "clamped_slices": (
        lambda x, i: (
            lax.dynamic_slice(x, (i, -i), (1, x.shape[1] - 2)),
            lax.dynamic_update_slice(x, -x[:, :3], (i, i)),
        ),
        X,
        "i32[]",
    ),
    "gathers": (
        each(
            lambda x, i: x[i, i],
            lambda x, i: x.at[:, i].get(mode="fill"),
            lambda x, i: jnp.take_along_axis(x, i, 1, mode="clip"),
            lambda x, i: jax.vmap(lambda row, at: lax.dynamic_slice(row, at[:1], (2,)))(x, i),
        ),
        X,
        INTS,
    ),
    "scatters": (
        each(
            lambda x, i: x.at[i[:, 0]].add(x),
            lambda x, i: x.at[i, i].max(x + 1),
            lambda x, i: x.at[:, i[0]].multiply(2.0),
            lambda x, i: jax.vmap(lambda row, at: row.at[at].add(row))(x, i),
        ),
        X,
        INTS,
    ),
    "reductions": (
        each(
            jnp.sum,
            partial(jnp.var, axis=1),
            partial(jnp.argmax, axis=1),
            partial(jnp.argmin, axis=0),
            lambda x: (x > 0).any(1),
            jax.nn.logsumexp,
        ),
        X,
    ),
    "running_totals": (
        each(
            partial(jnp.cumsum, axis=1),
            partial(lax.cummax, axis=1, reverse=True),
            partial(lax.cumprod, axis=0),
            partial(lax.cumlogsumexp, axis=1),
        ),
        X,
    ),
    "windows": (
        each(
            widest_pair,
            lambda x: lax.reduce_window(x, 0.0, lax.add, (1, x.shape[1] - 2), (1, 1), "VALID"),
            lambda x: lax.reduce_window(
                x, 0.0, lax.add, (1, 2), (2, 3), ((0, 1), (2, -1)), (2, 3), (1, 2)
            ),
        ),
        X,
    ),
    "pooling_and_its_gradient": (
        each(
            pooled,
            jax.grad(
                lambda x: lax.reduce_window(
                    x, -jnp.inf, lax.max, (1, 1, 3, 2), (1, 1, 2, 1), "VALID"
                ).sum()
            ),
        ),
        IMAGE,
    ),
    "sorts": (
        each(
            lambda x, i: jnp.argsort(i, axis=1),
            lambda x, i: jnp.sort(jnp.where(i > 15, jnp.nan, x), axis=0),
            lambda x, i: lax.sort((i // 8, x, i), num_keys=2),
            lambda x, i: lax.top_k(x, 3),
            lambda x, i: lax.top_k(i, i.shape[1] - 1),
            lambda x, i: lax.approx_max_k(x, 2),
            lambda x, i: lax.approx_min_k(x, x.shape[1] - 2),
        ),
        X,
        INTS,
    ),
    "products": (
        each(
            lambda x, i: jnp.einsum("ab,cb->ca", x, x, precision="highest"),
            lambda x, i: jnp.einsum("ab,ab,ac->bc", x, x, x),
            lambda x, i: jnp.dot(x, x.T, precision=lax.DotAlgorithmPreset.F32_F32_F32),
            lambda x, i: jnp.dot(i.astype("i1"), i.T.astype("i1"), preferred_element_type="i4"),
        ),
        X,
        INTS,
    ),
    "convolutions": (
        each(
            lambda x, w: lax.conv(x, w, (2, 1), "SAME"),
            lambda x, w: lax.conv_general_dilated(x, w, (1, 2), ((2, 1), (-1, 3)), (2, 1), (1, 2)),
            lambda x, w: lax.conv_general_dilated(
                x, w[:, :2], (1, 1), "VALID", feature_group_count=2
            ),
            lambda x, w: lax.conv_general_dilated(x, w, (1, 1), "VALID", batch_group_count=2),
            lambda x, w: lax.conv_transpose(x.transpose(0, 2, 3, 1), w.T, (2, 2), "SAME"),
            jax.grad(lambda x, w: (lax.conv(x, w, (1, 1), "SAME") ** 2).mean(), (0, 1)),
        ),
        IMAGE,
        "f32[6, 4, 3, 2]",
    ),
    "transforms": (
        each(
            jnp.fft.fft,
            partial(jnp.fft.ifftn, axes=(1, 2)),
            lambda z: jnp.fft.rfft2(z.real),
            lambda z: jnp.fft.irfft2(z, (6, 9)),
        ),
        "c64[b, 6, 5]",
    ),
    "complex_functions": (
        each(
            *(jnp.abs, jnp.angle, jnp.conj, jnp.sign, jnp.sqrt, lax.rsqrt, jnp.exp, jnp.expm1),
            *(jnp.log, jnp.log1p, jnp.sin, jnp.cos, jnp.tan, jnp.sinh, jnp.cosh, jnp.tanh),
            *(jnp.arcsin, jnp.arccos, jnp.arctan, jnp.arcsinh, jnp.arccosh, jnp.arctanh),
            lambda z: z ** z.conj() / (1 + z * z),
        ),
        Z,
    ),
    "complex_tensors": (
        each(
            lambda z: z @ z.conj().T,
            lambda z: z.prod(0),
            lambda z: jnp.sort(z)[:, ::-1],
            lambda z: z.at[0, 1].add(2j),
            lambda z: jnp.cumsum(z, 1),
            lambda z: z.view("f4"),
            lambda z: lax.fori_loop(0, 3, lambda i, w: w * z + i, z),
        ),
        Z,
    ),
    "special_functions": (
        each(
            *(special.erf, special.erfc, special.gammaln, special.i1e, special.i0e),
            lambda x: special.digamma(abs(x) + 0.1),
            lambda x: special.erfinv(jnp.tanh(x) * 0.99),
            lambda x: special.polygamma(2, abs(x) + 0.5),
            lambda x: special.zeta(abs(x) + 1.5, abs(x) + 0.5),
            lambda x: jnp.nextafter(x, 0).view("i4"),
            lambda x: lax.reduce_precision(x * 1e4, 5, 3),
        ),
        X,
    ),
    "integers": (
        each(
            lambda i: (i // 3, i % -3, i / 7, i**3, lax.div(i, i // 4), lax.rem(i, i // 4)),
            lambda i: (i << i, i >> i, lax.shift_right_logical(i, i), lax.clz(i)),
            lambda i: (lax.population_count(i), i.astype("u1").view("i1"), i.view("u2")),
            lambda i: (i.astype(jnp.int4) + i.astype(jnp.int4)).astype("i4"),
            lambda i: (i * 1.37).astype(jnp.float8_e4m3).astype("f4"),
            lambda i: (i * 0.37).astype(jnp.float8_e3m4).astype("f4"),
        ),
        INTS,
    ),
    "branches": (
        lambda x, i: (
            lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x),
            lax.switch(i % 5 - 1, [jnp.exp, jnp.negative, lambda y: y[::-1]], x),
            lax.optimization_barrier((x, i)),
        ),
        X,
        "i32[]",
    ),
    "threefry": (bits("threefry2x32", "u4"), KEY, X),
    "default_generator": (bits("rbg", "u4"), KEY, X),
    "generators": (
        each(
            *(
                generator(algorithm, dtype)
                for algorithm in (lax.RandomAlgorithm.RNG_THREE_FRY, lax.RandomAlgorithm.RNG_PHILOX)
                for dtype in ("u1", "u4")
            )
        ),
        "u32[4]",
        X,
    ),
    "distributions": (lambda seed, x: jax.random.normal(jax.random.key(seed), x.shape), KEY, X),
}


@pytest.mark.parametrize("name", CASES)
def test_op(name, tmp_path):
    program = agree(*CASES[name], tolerance=1e-4, sizes=SIZES[:2])

    with jax.interpreters.mlir.make_ir_context():
        module = ir.Module.parse(program.mlir_module()).operation
        forms = [module.get_asm(print_generic_op_form=generic) for generic in (False, True)]
    custom, generic = (re.sub(r'".*"', "", emit(text, "core", tmp_path)) for text in forms)
    assert custom == generic


@pytest.mark.parametrize("dtype", ["f32", "c64"])
def test_factors_and_solves(dtype):
    def solve(m, b):
        a = m @ m.conj().mT + 4 * jnp.eye(m.shape[-1])
        solver = lax.linalg.triangular_solve
        return lax.linalg.cholesky(a), [
            solver(
                a, b if left else b.mT, left_side=left, lower=lower, transpose_a=t, conjugate_a=c
            )
            for left in (True, False)
            for lower in (True, False)
            for t, c in ((False, False), (True, False), (True, True))
        ]

    # For a CPU, JAX would call LAPACK.
    agree(solve, f"{dtype}[b, n, n]", f"{dtype}[b, n, 3]", tolerance=1e-4, platforms=["tpu"])


def test_f64_special_functions():
    def functions(x):
        return (
            special.gammaln(x * 20),
            special.digamma(x * 20),
            special.erfinv(jnp.sign(x) - x / 2**30),
            special.erfinv(x / 8),
            special.i1e(x * 20),
            special.zeta(abs(x) * 5 + 1.1, abs(x) + 0.1),
            jnp.arccosh(x + 1j * x[::-1]),
        )

    with jax.enable_x64():
        agree(functions, "f64[b, n]", tolerance=1e-11)


# The interface.


def test_pytrees_names_and_dimensions():
    def function(params, x, unused, *, scale):
        return {"y": x @ params["w"] * scale, "n": x.shape[0]}

    (b,) = export.symbolic_shape("b")
    spec = partial(jax.ShapeDtypeStruct, dtype=np.float32)
    program = export.export(jax.jit(function), platforms=["tpu", "cpu"])(
        {"w": spec((3, 2))}, spec((b, 3)), spec((b,)), scale=spec(())
    )
    module = pickle.loads(pickle.dumps(pliant.compile(program, dims={"b": (1, 8)})))
    assert [port.name for port in module.inputs] == ["arg0['w']", "arg1", "arg2", "scale"]
    assert module.inputs[1].shape == ("b", 3)

    w, x = np.ones((3, 2), "f4"), np.ones((5, 3), "f4")
    assert_same(
        module({"w": w}, x, x[:, 0], scale=2.0), {"y": x @ w * 2, "n": np.int32(5)}, tolerance=0
    )
    kernels = module.profile({"w": w}, x, x[:, 0], scale=2.0)
    assert sum(kernel.operations for kernel in kernels) == 2 * 5 * 3 * 2
    with pytest.raises(pliant.RunError, match="compiled for 1 to 8"):
        module({"w": w}, np.ones((9, 3), "f4"), np.ones(9, "f4"), scale=2.0)
    with pytest.raises(pliant.RunError, match="must be like"):
        module(w, x)


def test_a_key_is_an_argument():
    key = jax.random.key(3)
    draw = partial(jax.random.uniform, shape=(4,))
    assert_same(pliant.compile(export.export(jax.jit(draw))(key))(key), draw(key), tolerance=0)


def test_shardings_over_one_device_are_ignored():
    mesh = jax.sharding.Mesh(jax.devices()[:1], ("data",))
    sharding = jax.NamedSharding(mesh, jax.P("data", None))
    agree(lambda x: lax.with_sharding_constraint(x * 2, sharding), X)


@pytest.mark.parametrize("as_text", [False, True])
def test_a_shape_assertion_has_jaxs_own_message(as_text):
    program = exported(lambda x, y: x.sum() + y, "f32[2*b, n]", "f32[n]")
    module = pliant.compile(program.mlir_module() if as_text else program)
    for shapes in [((3, 5), 5), ((2, 5), 6), ((2, 3), 3), ((0, 5), 5)]:
        inputs = [np.ones(shape, "f4") for shape in shapes]
        with pytest.raises(ValueError, match="Input shapes do not match") as theirs:
            program.call(*inputs)
        with pytest.raises(pliant.RunError) as ours:
            module(*inputs)
        assert str(theirs.value) in str(ours.value)
    np.testing.assert_array_equal(module(np.ones((2, 4), "f4"), np.ones(4, "f4")), [9] * 4)


def test_other_custom_calls_are_named():
    program = exported(lambda a: (jnp.linalg.eigh(a), jnp.linalg.eigh(a + 1)), "f32[4, 4]")
    with pytest.raises(pliant.CompileError, match=r"unsupported ops:.*@lapack_ssyevd_ffi \(\d\)"):
        pliant.compile(program)


@pytest.mark.parametrize("dtype", ["f32", "i32"])
def test_sorts_and_positions_of_extrema_have_vector_forms(dtype, tmp_path):
    def function(x):
        return x.argsort(descending=True), jnp.sort(x), x.argmax(1), x.argmin(1)

    module = pliant.compile(program := exported(function, f"{dtype}[b, n]"))
    for length in 5, 40, 3000:
        x = (
            np.random.default_rng(length)
            .normal(0, 9, (3, length))
            .round()
            .astype(parse(f"{dtype}[]")[0])
        )
        if dtype == "f32":
            x[1, 2::7], x[2] = np.nan, -np.inf
        for got, wanted in zip(module(x), jax.jit(function)(x), strict=True):
            np.testing.assert_array_equal(got, wanted)
    (tmp_path / "m.mlir").write_text(program.mlir_module())
    command = [
        EXECUTABLE,
        "compile",
        tmp_path / "m.mlir",
        "--emit=scheduled",
        "-o",
        tmp_path / "plans",
    ]
    subprocess.run(command, check=True)
    plans = (tmp_path / "plans").read_text()
    # A merge sort has no independent loop, and a fold that carries a position no vector.
    assert "independent" in plans
    assert re.search(r"vector_fold.*\n(.*\n){1,12}.*arith.minsi .* : i32", plans)
