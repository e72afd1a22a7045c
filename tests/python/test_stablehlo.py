"""StableHLO that JAX does not write, against NumPy."""

import re
import threading

import ml_dtypes
import numpy as np
import pytest

import pliant
from mlir_text import floats, function, same


def test_an_f16_sum_does_not_stall():
    total = function(
        "%x: <?xf16> -> <f16>",
        """%zero = stablehlo.constant dense<0.0> : <f16>
        %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
            : (<?xf16>, <f16>) -> <f16>""",
    )
    assert total(np.full(14336, 0.1, np.float16)) == 1433


def test_a_long_reduction_with_two_results_needs_little_stack():
    module = function(
        "%x: <?x?x?xf32>, %i: <?x?x?xi32> -> <?x?xf32>, <?x?xi32>",
        """%low = stablehlo.constant dense<0xFF800000> : <f32>
        %zero = stablehlo.constant dense<0> : <i32>
        %r:2 = stablehlo.reduce(%x init: %low), (%i init: %zero) across dimensions = [2]
            : (<?x?x?xf32>, <?x?x?xi32>, <f32>, <i32>) -> (<?x?xf32>, <?x?xi32>)
          reducer(%a: <f32>, %b: <f32>) (%p: <i32>, %q: <i32>) {
            %keep = stablehlo.compare GE, %a, %b : (<f32>, <f32>) -> <i1>
            %value = stablehlo.select %keep, %a, %b : <i1>, <f32>
            %index = stablehlo.select %keep, %p, %q : <i1>, <i32>
            stablehlo.return %value, %index : <f32>, <i32>
          }""",
        threads=1,
    )
    x = floats(2, 3, 1_000_000)
    indices = np.broadcast_to(np.arange(1_000_000, dtype=np.int32), x.shape).copy()
    results = []
    previous = threading.stack_size(256 * 1024)
    try:
        thread = threading.Thread(target=lambda: results.extend(module(x, indices)))
        thread.start()
    finally:
        threading.stack_size(previous)
    thread.join()
    same(results[0], x.max(2))
    np.testing.assert_array_equal(results[1], x.argmax(2))


def broadcaster(hints=""):
    return function(
        "%x: <?x?xf32>, %shape: <3xi64> -> <?x?x?xf32>",
        f"""%r = stablehlo.dynamic_broadcast_in_dim %x, %shape, dims = [2, 0] {hints}
            : (<?x?xf32>, <3xi64>) -> <?x?x?xf32>""",
    )


def test_a_broadcast_without_hints_is_decided_by_the_run():
    module = broadcaster()
    for shape in [(1, 1), (5, 1), (1, 3), (5, 3)]:
        x = floats(*shape)
        same(module(x, [3, 2, 5]), np.broadcast_to(x.T[:, None], (3, 2, 5)))
    assert module(floats(1, 1), [0, 2, 0]).shape == (0, 2, 0)
    with pytest.raises(pliant.RunError, match=r"line 2 .*cannot broadcast size 4 to 5"):
        module(floats(4, 3), [3, 2, 5])


def test_the_hints_of_a_broadcast_are_checked():
    module = broadcaster(
        """{known_expanding_dimensions = array<i64: 0>,
        known_nonexpanding_dimensions = array<i64: 1>}"""
    )
    x = floats(1, 3)
    same(module(x, [3, 2, 5]), np.broadcast_to(x.T[:, None], (3, 2, 5)))
    with pytest.raises(pliant.RunError, match="dimension 1 of the operand is 1, but 3 is needed"):
        module(floats(1, 1), [3, 2, 5])


def test_dynamic_slices_and_pads():
    module = function(
        "%x: <?xf32>, %a: <1xi32>, %b: <1xi32>, %c: <1xi32> -> <?xf32>, <?xf32>",
        """%slice = stablehlo.real_dynamic_slice %x, %a, %b, %c
            : (<?xf32>, <1xi32>, <1xi32>, <1xi32>) -> <?xf32>
        %nine = stablehlo.constant dense<9.0> : <f32>
        %pad = stablehlo.dynamic_pad %x, %nine, %a, %b, %c
            : (<?xf32>, <f32>, <1xi32>, <1xi32>, <1xi32>) -> <?xf32>
        return %slice, %pad : <?xf32>, <?xf32>""",
    )
    x = floats(20)
    for a, b, c in [(0, 20, 1), (3, 19, 4), (5, 5, 2)]:
        padded = np.full(a + 20 + 19 * c + b, 9, np.float32)
        padded[a : len(padded) - b : c + 1] = x
        same(module(x, [a], [b], [c]), (x[a:b:c], padded))
    same(module(x, [3], [22], [1])[0], x[1:])
    for a, b, c, message in [
        (3, 24, 1, "21 elements does not fit into axis 0 of size 20"),
        (3, 2, 1, "limit less its start is -1"),
        (0, 2, 0, "stride must be positive"),
    ]:
        with pytest.raises(pliant.RunError, match=message):
            module(x, [a], [b], [c])


def test_bounded_sizes():
    bounded = "tensor<?x2xf32, #stablehlo.bounds<6, ?>>"
    module = function(
        f"%x: {bounded}, %n: <i32> -> <?xf32>, <i32>",
        f"""%y = stablehlo.set_dimension_size %x, %n, dim = 0 : ({bounded}, <i32>) -> {bounded}
        %flat = stablehlo.reshape %y : ({bounded}) -> <?xf32>
        %size = stablehlo.get_dimension_size %flat, dim = 0 : (<?xf32>) -> <i32>
        return %flat, %size : <?xf32>, <i32>""",
    )
    x = floats(4, 2)
    same(module(x, 3), (x[:3].ravel(), np.int32(6)))
    with pytest.raises(pliant.RunError, match="the size 7 is over its bound 6"):
        module(x, 7)
    with pytest.raises(pliant.RunError, match="is 7, but its bound is 6"):
        module(floats(7, 2), 1)


def test_shape_constraints_and_assumptions():
    module = function(
        "%x: <?x?xf32>, %y: <?xf32> -> <?x?xf32>, index, i1",
        """%a = shape.shape_of %x : <?x?xf32> -> <2xindex>
        %b = shape.shape_of %y : <?xf32> -> <1xindex>
        %fits = shape.cstr_broadcastable %a, %b : <2xindex>, <1xindex>
        %one = arith.constant 1 : index
        %count = shape.num_elements %a : <2xindex> -> index
        %enough = arith.cmpi sge, %count, %one : index
        %filled = shape.cstr_require %enough, "x is {empty}"
        %both = shape.assuming_all %fits, %filled
        %sum = shape.assuming %both -> <?x?xf32> {
          %shape = shape.broadcast %a, %b : <2xindex>, <1xindex> -> <2xindex>
          %p = stablehlo.dynamic_broadcast_in_dim %x, %shape, dims = [0, 1]
              : (<?x?xf32>, <2xindex>) -> <?x?xf32>
          %q = chlo.broadcast_add %p, %y : (<?x?xf32>, <?xf32>) -> <?x?xf32>
          shape.assuming_yield %q : <?x?xf32>
        }
        %head, %tail = "shape.split_at"(%a, %one)
            : (<2xindex>, index) -> (!shape.shape, !shape.shape)
        %equal = shape.shape_eq %tail, %b : !shape.shape, <1xindex>
        return %sum, %count, %equal : <?x?xf32>, index, i1""",
    )
    for left, right in [((2, 3), 3), ((2, 1), 4), ((2, 3), 1)]:
        x, y = floats(*left), floats(right)
        same(module(x, y), (x + y, np.int64(x.size), np.bool_(left[1] == right)))
    with pytest.raises(pliant.RunError, match=r"cstr_broadcastable.*size 4 against 3"):
        module(floats(2, 3), floats(4))
    with pytest.raises(pliant.RunError, match=r"x is {empty}"):
        module(floats(0, 3), floats(3))


def test_chlo_places_the_smaller_operand():
    module = function(
        "%x: <?xf32>, %y: <?x?xf32> -> <?x?xi1>",
        """%r = chlo.broadcast_compare %x, %y {broadcast_dimensions = array<i64: 0>,
            comparison_direction = #chlo<comparison_direction LT>}
                : (<?xf32>, <?x?xf32>) -> <?x?xi1>""",
    )
    x, y = floats(3), floats(3, 5)
    same(module(x, y), x[:, None] < y)


def test_elementwise_ops_do_not_broadcast():
    module = function("%x: <?xf32>, %y: <?xf32> -> <?xf32>", "%r = stablehlo.add %x, %y : <?xf32>")
    with pytest.raises(pliant.RunError, match="is 1, but 3 is needed"):
        module(floats(3), floats(1))


def test_older_ops():
    module = function(
        "%x: <?x?xf32>, %i: <?x2xi32> -> <2x?x?xf32>, <?x2xf32>, <?x?xf32>, <?xf32>",
        """%a = stablehlo.broadcast %x, sizes = [2] : (<?x?xf32>) -> <2x?x?xf32>
        %b = "stablehlo.torch_index_select"(%x, %i) {dim = 1, batch_dims = 1}
            : (<?x?xf32>, <?x2xi32>) -> <?x2xf32>
        %c = stablehlo.einsum %x, %x, config = "ab,cb->ac" : (<?x?xf32>, <?x?xf32>) -> <?x?xf32>
        %d = stablehlo.unary_einsum %x, config = "ab->b" : (<?x?xf32>) -> <?xf32>
        return %a, %b, %c, %d : <2x?x?xf32>, <?x2xf32>, <?x?xf32>, <?xf32>""",
    )
    x, i = floats(3, 5), np.int32([[0, 4], [2, 2], [3, 1]])
    same(module(x, i), (np.stack([x, x]), np.take_along_axis(x, i, 1), x @ x.T, x.sum(0)))


def test_tuples_tokens_and_composites():
    module = pliant.compile("""
        func.func private @twice(%x: tensor<f32>) -> tensor<f32> {
          %r = stablehlo.add %x, %x : tensor<f32>
          return %r : tensor<f32>
        }
        func.func @main(%token: !stablehlo.token, %pair: tuple<tensor<complex<f32>>, tensor<f32>>)
            -> (!stablehlo.token, tuple<tensor<f32>, tensor<complex<f32>>>) {
          %z = stablehlo.get_tuple_element %pair[0]
              : (tuple<tensor<complex<f32>>, tensor<f32>>) -> tensor<complex<f32>>
          %x = stablehlo.get_tuple_element %pair[1]
              : (tuple<tensor<complex<f32>>, tensor<f32>>) -> tensor<f32>
          %y = stablehlo.composite "my.twice" %x {decomposition = @twice}
              : (tensor<f32>) -> tensor<f32>
          %after = stablehlo.after_all %token, %token : !stablehlo.token
          %r = stablehlo.tuple %y, %z : tuple<tensor<f32>, tensor<complex<f32>>>
          return %after, %r : !stablehlo.token, tuple<tensor<f32>, tensor<complex<f32>>>
        }""")
    assert [port.name for port in module.inputs] == ["pair.0", "pair.1"]
    same(module(1 + 2j, 4.0), (np.float32(8), np.complex64(1 + 2j)))


def test_a_body_may_branch_and_loop():
    greatest_divisor = function(
        "%x: <?x?xui32> -> <?xui32>",
        """%zero = stablehlo.constant dense<0> : <ui32>
        %r = "stablehlo.reduce"(%x, %zero) ({
        ^bb0(%a: <ui32>, %b: <ui32>):
          %end:2 = stablehlo.while(%p = %a, %q = %b) : <ui32>, <ui32>
          cond {
            %more = stablehlo.compare NE, %q, %zero : (<ui32>, <ui32>) -> <i1>
            stablehlo.return %more : <i1>
          } do {
            %less = stablehlo.compare LT, %p, %q : (<ui32>, <ui32>) -> <i1>
            %rest = "stablehlo.if"(%less) ({ stablehlo.return %p : <ui32> }, {
              %m = stablehlo.remainder %p, %q : <ui32>
              stablehlo.return %m : <ui32>
            }) : (<i1>) -> <ui32>
            stablehlo.return %q, %rest : <ui32>, <ui32>
          }
          stablehlo.return %end#0 : <ui32>
        }) {dimensions = array<i64: 1>} : (<?x?xui32>, <ui32>) -> <?xui32>""",
    )
    x = np.random.default_rng(0).integers(0, 9, (37, 3), np.uint32) * np.uint32(6)
    same(greatest_divisor(x), np.gcd.reduce(x, 1))


def test_a_reduction_may_be_wider_than_its_operand():
    module = function(
        "%x: <?xi8> -> <i32>",
        """%zero = stablehlo.constant dense<0> : <i8>
        %r = stablehlo.reduce(%x init: %zero) across dimensions = [0] : (<?xi8>, <i8>) -> <i32>
          reducer(%a: <i32>, %b: <i32>) {
            %sum = stablehlo.add %a, %b : <i32>
            stablehlo.return %sum : <i32>
          }""",
    )
    assert module(np.full(100, 100, np.int8)) == 10000


def test_batch_norm_training_and_gradient():
    module = function(
        "%x: <?x?x3xf32>, %scale: <3xf32>, %g: <?x?x3xf32> -> <?x?x3xf32>, <?x?x3xf32>, <3xf32>",
        """%y, %mean, %variance = "stablehlo.batch_norm_training"(%x, %scale, %scale)
            {epsilon = 0.5 : f32, feature_index = 2}
            : (<?x?x3xf32>, <3xf32>, <3xf32>) -> (<?x?x3xf32>, <3xf32>, <3xf32>)
        %d:3 = "stablehlo.batch_norm_grad"(%x, %scale, %mean, %variance, %g)
            {epsilon = 0.5 : f32, feature_index = 2}
            : (<?x?x3xf32>, <3xf32>, <3xf32>, <3xf32>, <?x?x3xf32>)
            -> (<?x?x3xf32>, <3xf32>, <3xf32>)
        return %y, %d#0, %d#1 : <?x?x3xf32>, <?x?x3xf32>, <3xf32>""",
    )
    import jax

    x, scale, g = floats(4, 5, 3), floats(3), floats(4, 5, 3)

    def normalize(x, factor):
        return (x - x.mean((0, 1))) / (x.var((0, 1)) + 0.5) ** 0.5 * factor + scale

    y, backward = jax.vjp(normalize, x, scale)
    same(module(x, scale, g), (y, *backward(g)))


def test_ragged_products():
    def ragged(result, contracted, ragged_axis, groups, b):
        return function(
            f"%a: <?x?xf32>, %b: <{b}xf32>, %sizes: <?xi32> -> <{result}xf32>",
            f"""%r = "chlo.ragged_dot"(%a, %b, %sizes) {{ragged_dot_dimension_numbers =
              #chlo.ragged_dot<lhs_contracting_dimensions = [1],
                rhs_contracting_dimensions = [{contracted}],
                lhs_ragged_dimensions = [{ragged_axis}],
                rhs_group_dimensions = {groups}>}}
              : (<?x?xf32>, <{b}xf32>, <?xi32>) -> <{result}xf32>""",
        )

    a, b, runs = floats(6, 6), floats(3, 6, 4), [slice(0, 2), slice(2, 2), slice(2, 6)]
    by_rows = np.concatenate([a[run] @ part for run, part in zip(runs, b, strict=True)])
    same(ragged("?x?", 1, 0, [0], "?x?x?")(a, b, [2, 0, 4]), by_rows)
    by_terms = np.stack([a[:, run] @ b[0, run] for run in runs])
    same(ragged("?x?x?", 0, 1, [], "?x?")(a, b[0], [2, 0, 4]), by_terms)


def test_random_numbers_have_their_distribution():
    module = function(
        "%n: <1xi64> -> <?xf32>, <?xi32>",
        """%a = stablehlo.constant dense<3.0> : <f32>
        %b = stablehlo.constant dense<2.0> : <f32>
        %normal = stablehlo.rng %a, %b, %n, distribution = NORMAL
            : (<f32>, <f32>, <1xi64>) -> <?xf32>
        %low = stablehlo.constant dense<-2> : <i32>
        %high = stablehlo.constant dense<3> : <i32>
        %dice = stablehlo.rng %low, %high, %n, distribution = UNIFORM
            : (<i32>, <i32>, <1xi64>) -> <?xi32>
        return %normal, %dice : <?xf32>, <?xi32>""",
    )
    normal, dice = module([1_000_000])
    np.testing.assert_allclose([normal.mean(), normal.std()], [3, 2], atol=0.02)
    np.testing.assert_allclose(np.bincount(dice + 2), [200_000] * 5, rtol=0.02)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("f8E4M3", ml_dtypes.float8_e4m3),
        ("f8E3M4", ml_dtypes.float8_e3m4),
        ("f8E4M3B11FNUZ", ml_dtypes.float8_e4m3b11fnuz),
        ("f6E2M3FN", ml_dtypes.float6_e2m3fn),
        ("f6E3M2FN", ml_dtypes.float6_e3m2fn),
        ("f4E2M1FN", ml_dtypes.float4_e2m1fn),
    ],
)
def test_every_product_of_a_narrow_float(name, dtype):
    vector = f"<?x{name}>"
    module = function(
        f"%x: {vector}, %y: {vector} -> {vector}", f"%r = stablehlo.multiply %x, %y : {vector}"
    )
    values = np.arange(2 ** int(re.match(r"f(\d)", name)[1]), dtype=np.uint8).view(dtype)
    x, y = (axis.ravel() for axis in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        want = (x.astype("f4") * y.astype("f4")).astype(dtype)
        np.testing.assert_array_equal(module(x, y).astype("f4"), want.astype("f4"))


def test_complex_functions_keep_their_branch_cuts_and_range():
    names = {"sqrt": np.sqrt, "log": np.log, "log_plus_one": np.log1p, "tanh": np.tanh}
    names = {f"stablehlo.{name}": reference for name, reference in names.items()}
    names |= {f"chlo.{n}": getattr(np, n) for n in ("asin", "acos", "asinh", "acosh", "atanh")}
    parts = [0.0, -0.0, 0.3, -0.5, 2.0, -3.0, 1e100, -1e200]
    z = np.array([complex(x, y) for x in parts for y in parts if x or y])
    vector = "<?xcomplex<f64>>"
    for name, reference in names.items():
        module = function(f"%z: {vector} -> {vector}", f"%r = {name} %z : ({vector}) -> {vector}")
        np.testing.assert_allclose(module(z), reference(z), rtol=1e-14, atol=1e-99, err_msg=name)
