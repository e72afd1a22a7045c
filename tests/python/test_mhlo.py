"""MHLO: as XLA writes it today, against JAX, and in its older spellings, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jaxlib.mlir import passmanager
from jaxlib.mlir.dialects import mhlo

import pliant
from mlir_text import RNG, floats, function, same

FILTER = floats(3, 3, 2, 4)


def as_mhlo(exported):
    mhlo.register_mhlo_passes()
    with jax.interpreters.mlir.make_ir_context():
        module = exported.mlir_module(serialized=False)
        pipeline = "builtin.module(stablehlo-legalize-to-hlo)"
        passmanager.PassManager.parse(pipeline).run(module.operation)
        return [module.operation.get_asm(print_generic_op_form=it) for it in (False, True)]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: jax.nn.softmax(jnp.einsum("nijc,nkjc->nik", x, x)),
        lambda x: lax.conv_general_dilated(
            x, FILTER, (2, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        ),
        lambda x: lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 1, 1), "VALID"),
        lambda x: x[:, jnp.array([3, 0])].at[:, :, jnp.array([1, 1])].add(2.0),
        lambda x: jnp.concatenate([jnp.sort(x, 1)[:, 1:4:2], jnp.pad(x[:, ::-1], 0)], 1).argmax(1),
        lambda x: lax.fori_loop(0, 3, lambda i, y: lax.cond(i > 0, jnp.sin, jnp.exp, y), x),
        lambda x: jnp.fft.rfft(jnp.pad(x, [(0, 0), (1, 2), (0, 0), (0, 0)]), axis=1),
    ],
    ids=["products", "convolution", "pooling", "indexing", "sort", "control flow", "fft"],
)
def test_what_xla_makes_of_a_jax_function(f):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 5, 4, 2"), np.float32)
    for text in as_mhlo(jax.export.export(jax.jit(f))(spec)):
        assert "mhlo." in text
        module = pliant.compile(text)
        for x in floats(1, 5, 4, 2), floats(7, 5, 4, 2):
            same(module(x), np.asarray(f(jnp.asarray(x))))


@pytest.mark.parametrize(
    "direction", ['"LT"', '#mhlo<"comparison_direction LT">', "#mhlo<comparison_direction LT>"]
)
def test_an_enumeration_of_any_age(direction):
    less = function(
        "%a: <?xf32>, %b: <?xf32> -> <?xi1>",
        f"""%r = "mhlo.compare"(%a, %b) {{comparison_direction = {direction}}}
            : (<?xf32>, <?xf32>) -> <?xi1>""",
    )
    for a, b in (floats(2, n) for n in (0, 1, 9)):
        same(less(a, b), a < b)


def test_dimension_numbers_as_a_dictionary_of_dense_lists():
    module = function(
        "%x: <?x3x4xf32>, %y: <?x4x5xf32>, %i: <?xi32> -> <?x5x3xf32>",
        """%p = "mhlo.dot_general"(%x, %y) {dot_dimension_numbers = {
              lhs_batching_dimensions = dense<0> : <1xi64>,
              lhs_contracting_dimensions = dense<2> : <1xi64>,
              rhs_batching_dimensions = dense<0> : <1xi64>,
              rhs_contracting_dimensions = dense<1> : <1xi64>},
            precision_config = ["DEFAULT", "DEFAULT"]} : (<?x3x4xf32>, <?x4x5xf32>) -> <?x3x5xf32>
        %t = "mhlo.transpose"(%p) {permutation = dense<[0, 2, 1]> : <3xi64>}
            : (<?x3x5xf32>) -> <?x5x3xf32>
        %r = "mhlo.gather"(%t, %i) {dimension_numbers = {collapsed_slice_dims = dense<0> : <1xi64>,
              index_vector_dim = 1 : i64, offset_dims = dense<[1, 2]> : <2xi64>,
              start_index_map = dense<0> : <1xi64>}, slice_sizes = dense<[1, 5, 3]> : <3xi64>}
            : (<?x5x3xf32>, <?xi32>) -> <?x5x3xf32>""",
    )
    for n, count in (1, 0), (1, 1), (6, 9):
        x, y, i = floats(n, 3, 4), floats(n, 4, 5), RNG.integers(0, n, count, np.int32)
        same(module(x, y, i), (x @ y).mT[i])


def test_names_with_hyphens_and_operands_in_parentheses():
    module = function(
        "%x: <?xf32>, %i: <i32> -> <2xf32>",
        """%s = "mhlo.dynamic-slice"(%x, %i) {slice_sizes = dense<2> : <1xi64>}
            : (<?xf32>, <i32>) -> <2xf32>
        %r = mhlo.abs(%s) : (<2xf32>) -> <2xf32>""",
    )
    x = floats(7)
    same(module(x, 3), abs(x[3:5]))


def test_ops_that_stablehlo_lacks():
    module = function(
        "%x: <?x5xf32> -> <?x2xf32>, <?x2xi32>",
        """%token = mhlo.create_token : !mhlo.token
        %a = mhlo.add_dependency %x, %token : (<?x5xf32>, !mhlo.token) -> <?x5xf32>
        %b = "mhlo.fusion"(%a) ({
        ^bb0(%inner: <?x5xf32>):
          %e = mhlo.erf %inner : <?x5xf32>
          mhlo.return %e : <?x5xf32>
        }) {fusion_kind = #mhlo<fusion_kind kLoop>} : (<?x5xf32>) -> <?x5xf32>
        %c = mhlo.copy %b : <?x5xf32>
        %r:2 = mhlo.topk(%c, k = 2, largest = false) : <?x5xf32> -> (<?x2xf32>, <?x2xi32>)""",
    )
    for x in (floats(n, 5) for n in (0, 1, 9)):
        same(module(x), (np.sort(lax.erf(x))[:, :2], np.int32(x.argsort()[:, :2])))


def test_a_reshape_as_tensorflow_wrote_it():
    module = function(
        "%x: <?xf32>, %shape: <2xi32> -> <?x?xf32>",
        """%c0 = arith.constant 0 : index
        %n = tensor.dim %x, %c0 : <?xf32>
        %fits = mhlo.cstr_reshapable %n, %shape : (index, <2xi32>) -> !shape.witness
        %r = shape.assuming %fits -> <?x?xf32> {
          %s = mhlo.compute_reshape_shape %n, %shape : (index, <2xi32>) -> <2xi32>
          %y = mhlo.dynamic_reshape %x, %s : (<?xf32>, <2xi32>) -> <?x?xf32>
          shape.assuming_yield %y : <?x?xf32>
        }""",
    )
    for n, shape in (12, [-1, 3]), (12, [2, 6]), (1, [1, -1]), (0, [-1, 3]):
        x = floats(n)
        same(module(x, shape), x.reshape(shape))
    with pytest.raises(pliant.RunError, match=r"mhlo\.dynamic_reshape"):
        module(floats(7), [-1, 3])


def test_an_unsupported_op_keeps_its_own_name():
    with pytest.raises(pliant.CompileError, match=r"unsupported ops: mhlo.all_reduce \(1\)"):
        function("%x: <2xf32> -> <2xf32>", '%r = "mhlo.all_reduce"(%x) : (<2xf32>) -> <2xf32>')
