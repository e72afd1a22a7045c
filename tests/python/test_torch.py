"""`torch.export` and `torch.compile`. The reference is eager PyTorch."""

import pickle
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_map

import pliant
from pliant._torch import ops
from torch_support import agree, dynamic, export, fresh_state  # noqa: F401

aten = torch.ops.aten


# torch.export


def test_cond_takes_both_branches():
    module = dynamic(lambda x: torch.cond(x.sum() > 0, torch.clone, torch.neg, (x,)), torch.ones(4))
    for x in torch.ones(15), -torch.ones(3), torch.ones(0):
        agree(module, lambda x: x if x.sum() > 0 else -x, x)


def test_cond_yields_scalars():
    module = dynamic(lambda x: torch.cond(x.sum() > 0, lambda: 3, lambda: -3), torch.ones(4))
    assert (module(torch.ones(2)), module(-torch.ones(2))) == (3, -3)


def test_model_without_inputs():
    def function():
        return aten.where(torch.tensor([True]), 0, 15)

    agree(pliant.compile(export(function)), function)
    agree(torch.compile(function, backend="pliant"), function)


def test_logarithms_are_exact_at_powers_of_their_bases():
    module = dynamic(lambda x, y: (x.log2(), y.log10()), torch.ones(4), torch.ones(5))
    twos, tens = np.arange(-120, 120), np.arange(11)
    got = module(np.float32(2.0**twos), np.float32(10.0**tens))
    assert [y.tolist() for y in got] == [twos.tolist(), tens.tolist()]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_hypot_of_numbers_whose_squares_are_out_of_range(dtype):
    limits = torch.finfo(dtype)
    edges = torch.tensor([0, -3, limits.tiny, limits.max / 2, np.inf, np.nan], dtype=dtype)
    x, y = edges.repeat(6), edges.repeat_interleave(6)
    got = torch.as_tensor(dynamic(torch.hypot, x, y)(x, y))
    torch.testing.assert_close(got, torch.hypot(x, y), rtol=2 * limits.eps, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
@pytest.mark.parametrize("include_self", [False, True])
def test_scatter_takes_means(dtype, include_self):
    def function(x, index, source):
        return x.scatter_reduce(0, index, source, "mean", include_self=include_self)

    x, source = torch.tensor([5, 7, -9], dtype=dtype), torch.tensor([1, 2, -4, -1], dtype=dtype)
    inputs = x, torch.tensor([0, 0, 2, 2]), source
    agree(dynamic(function, *inputs), function, *inputs)


def test_zeta_at_its_poles_and_outside_its_domain():
    x, q = torch.cartesian_prod(torch.arange(-2, 4, 0.5), torch.arange(-2, 3, 0.5)).T.contiguous()
    got = torch.as_tensor(dynamic(torch.special.zeta, x, q)(x, q))
    torch.testing.assert_close(got, torch.special.zeta(x, q), equal_nan=True)


def test_median_of_nothing_is_nan():
    module = dynamic(torch.median, torch.ones(4))
    for x in torch.ones(0), torch.randn(1), torch.randn(6):
        np.testing.assert_array_equal(module(x), x.median())
    assert np.isnan(pliant.compile(export(torch.median, torch.ones(0, 3)))(torch.ones(0, 3)))


def test_attention_broadcasts_one_head_of_queries():
    attend = nn.functional.scaled_dot_product_attention
    inputs = torch.randn(2, 1, 5, 8), torch.randn(2, 3, 7, 8), torch.randn(2, 3, 7, 8)
    agree(dynamic(attend, *inputs), attend, *inputs)


def test_safe_softmax_of_bf16_rounds_once():
    x = torch.randn(64, 100).bfloat16()
    got = dynamic(lambda x: aten._safe_softmax(x, -1), x)(x)
    wanted = x.double().softmax(-1).bfloat16().float().numpy()
    assert np.mean(got.astype(np.float32) == wanted) > 0.999


def test_while_loop_runs_as_long_as_the_data_says():
    def halve(x):
        test, step = (lambda n, x: x.abs().max() > 1), (lambda n, x: (n + 1, x / 2))
        return torch.while_loop(test, step, (torch.tensor(0), x))

    module = dynamic(halve, torch.ones(4))
    assert [module(torch.tensor([0, top]))[0] for top in (0.5, 3.0, 1000.0)] == [0, 2, 10]


def test_scan():
    from torch._higher_order_ops import scan

    def totals(x):
        return scan(lambda total, row: (total + row, total * row), torch.zeros(2), x)

    x = torch.randn(20, 2)
    last, products = dynamic(totals, torch.ones(4, 2))(x)
    np.testing.assert_allclose(last, x.sum(0), atol=1e-5)
    np.testing.assert_allclose(products, (x.cumsum(0) - x) * x, atol=1e-4)


def test_sizes_that_depend_on_the_data():
    def function(x):
        count = (x > 0).sum().item()
        return (
            x[x > 0],
            x.nonzero(),
            torch.arange(count),
            x.round().unique(),
            x.masked_select(x < 0),
        )

    module = dynamic(function, torch.randn(4, 3))
    for x in torch.randn(7, 3), torch.zeros(1, 3), torch.zeros(0, 3):
        agree(module, function, x)


def test_writes_in_place_and_ops_that_need_a_decomposition():
    def function(x):
        y = x.roll(1, 0)
        y[:, 1:].mul_(2)
        y[y < 0] = 7
        return nn.functional.pixel_shuffle(y[:, :, None, None], 2)

    agree(dynamic(function, torch.randn(3, 4)), function, torch.randn(5, 4))


def test_complex_rotation_and_spectrum():
    turns = torch.polar(torch.ones(4), torch.randn(4))

    def function(x):
        pairs = torch.view_as_complex(x.reshape(-1, 4, 2))
        return torch.view_as_real(pairs * turns).flatten(1), torch.fft.irfft(torch.fft.rfft(x) * 2)

    agree(dynamic(function, torch.randn(3, 8)), function, torch.randn(5, 8))


class Nested(nn.Module):
    def forward(self, pair, scale, *, extra):
        return {"sum": pair[0] * scale + extra["y"], "rest": [pair[1].shape[0], None, (pair[1],)]}


def test_arguments_and_results_keep_their_structure():
    x = torch.ones(2)
    program = torch.export.export(Nested(), ((x, x * 2), 3), {"extra": {"y": x * 4}})
    module = pickle.loads(pickle.dumps(pliant.compile(program)))
    result = module(scale=3, extra={"y": x}, pair=(x, x * 5))
    assert tree_map(lambda y: y.tolist() if isinstance(y, np.ndarray) else y, result) == {
        "sum": [4, 4],
        "rest": [2, None, ([5, 5],)],
    }
    with pytest.raises(pliant.RunError, match="exported as 3, but is 4"):
        module((x, x), 4, extra={"y": x})
    with pytest.raises(pliant.RunError, match=r"the arguments are \(pair, scale, extra\)"):
        module((x, x), 3)
    with pytest.raises(pliant.RunError, match="not nested as they were exported"):
        module(x, 3, extra={"y": x})


def test_bounds_and_relations_of_sizes_are_checked_but_admit_0_and_1():
    n = Dim("n", min=2, max=6)
    function = lambda x, y: torch.cat([x, y])  # noqa: E731
    module = pliant.compile(
        export(function, torch.ones(3), torch.ones(6), dims=({0: n}, {0: 2 * n}))
    )
    assert module.inputs[0].shape == ("n",)
    for size in 0, 1, 6:
        agree(module, function, torch.randn(size), torch.randn(2 * size))
    with pytest.raises(pliant.RunError, match=r"is 7, but .* 0 to 6"):
        module(torch.ones(7), torch.ones(14))
    with pytest.raises(pliant.RunError, match=r"it is 5, but .* 4"):
        module(torch.ones(2), torch.ones(5))


def test_a_branch_on_a_size_that_export_took_is_checked():
    module = dynamic(lambda x: x + 1 if x.shape[0] % 3 == 2 else x - 1, torch.ones(5))
    assert module(torch.ones(8))[0] == 2
    with pytest.raises(pliant.RunError, match=r"exported assuming .*% 3"):
        module(torch.ones(9))


def test_saved_program_with_tied_narrow_weights(tmp_path):
    net = nn.Sequential(nn.Embedding(500, 64), nn.Linear(64, 500, bias=False)).bfloat16()
    net[1].weight = net[0].weight
    example, shapes = (torch.arange(3),), ({0: Dim("n")},)
    torch.export.save(torch.export.export(net, example, dynamic_shapes=shapes), tmp_path / "m.pt2")
    got = pliant.compile(tmp_path / "m.pt2")(torch.arange(9)).astype(np.float32)
    torch.testing.assert_close(torch.from_numpy(got).bfloat16(), net(torch.arange(9)))


def test_errors_name_the_cause(tmp_path):
    (tmp_path / "bad.pt2").write_text("nonsense")
    with pytest.raises(pliant.CompileError, match=r"bad.pt2: .* not an archive"):
        pliant.compile(tmp_path / "bad.pt2")
    with pytest.raises(pliant.CompileError, match=r"unsupported ops: aten.linalg_eig \(1\)"):
        pliant.compile(export(torch.linalg.eig, torch.eye(2)))
    with pytest.raises(pliant.CompileError, match="'weight' holds no data"):
        net = nn.Linear(2, 2, device="meta")
        pliant.compile(torch.export.export(net, (torch.ones(2, device="meta"),)))
    module = pliant.compile(export(lambda x, i: x[i], torch.ones(3), torch.tensor([1, 2])))
    with pytest.raises(
        pliant.RunError, match=r"node 'index' .* torch_support.py:\d+: index 3 is out"
    ):
        module(torch.ones(3), [0, 3])


def test_the_table_has_the_core_aten_set():
    names = (name.split("::") for name in torch._C._dispatch_get_all_op_names())
    overloads = (name.partition(".") for space, name in names if space == "aten")
    every = (getattr(getattr(aten, name), kind or "default") for name, _, kind in overloads)
    core = [op for op in every if torch.Tag.core in op.tags]
    missing = {ops.name_of(op) for op in core if not ops.is_supported(op)}
    # These two are forms of `atan2` and `resize` that write to an operand.
    assert len(core) > 180 and missing == {"aten.atan2.out", "aten.resize_"}


def test_promotion_among_tensors_scalar_tensors_and_numbers():
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int64, torch.half, torch.bfloat16]
    dtypes += [torch.float32, torch.float64]
    tensors = [torch.ones(shape, dtype=dtype) for dtype in dtypes for shape in [(), (2,)]]

    def function(*xs):
        return [x * y for x in xs for y in [*xs, True, 2, 2.5]]

    results = pliant.compile(export(function, *tensors))(*tensors)
    for got, wanted in zip(results, function(*tensors), strict=True):
        assert f"torch.{got.dtype}" == str(wanted.dtype)
        assert got.astype(float).tolist() == wanted.double().tolist()


def backward_ops(x, weight, scale):
    """No OpInfo has samples for most of these."""
    geometry, everything = ([2, 1], [1, 0], [1, 2]), [True] * 3
    for transposed, extra in (False, [0, 0]), (True, [1, 0]):
        y = aten.convolution(x, weight, None, *geometry, transposed, extra, 2).sin()
        yield aten.convolution_backward(
            y, x, weight, [4], *geometry, transposed, extra, 2, everything
        )
    y, at = aten.max_pool2d_with_indices(x, [3, 2], [2, 1], [1, 0])
    yield aten.max_pool2d_with_indices_backward(y, x, [3, 2], [2, 1], [1, 0], [1, 1], False, at)
    for pool in (
        ([3, 2], [2, 2], [1, 0], True, False, None),
        ([2, 2], [1, 2], [1, 1], False, True, 3),
    ):
        yield aten.avg_pool2d_backward(aten.avg_pool2d(x, *pool), x, *pool)
    yield aten._adaptive_avg_pool2d_backward(aten._adaptive_avg_pool2d(x, [4, 9]), x)
    yield aten.embedding_dense_backward(x[0, 0], (x[0, 0, :, 0].abs() * 9).long() % 3, 4, 1, True)
    row = x[0, 0, 0]
    y, mean, rstd = aten.native_layer_norm(x, [7], row, row, 1e-5)
    yield aten.native_layer_norm_backward(y.sin(), x, [7], mean, rstd, row, row, everything)
    y, mean, rstd = aten.native_group_norm(x, scale, scale, 2, 4, 42, 2, 1e-5)
    yield aten.native_group_norm_backward(y.sin(), x, mean, rstd, scale, 2, 4, 42, 2, everything)


def test_backward_ops():
    inputs = [
        torch.randn(shape, dtype=torch.float64) for shape in [(2, 4, 6, 7), (4, 2, 3, 2), (4,)]
    ]
    function = lambda *inputs: list(backward_ops(*inputs))  # noqa: E731
    agree(pliant.compile(export(function, *inputs)), function, *inputs)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_layers(kind):
    net = kind(3, 5, num_layers=2, bidirectional=True, batch_first=True).eval()
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(net, (torch.randn(2, 4, 3),))
    agree(pliant.compile(program), net, torch.randn(2, 4, 3))


def test_random_ops_have_the_right_distributions():
    def function(weights):
        draws = [torch.rand(20000), torch.randn(20000), torch.randint(3, 8, (20000,))]
        draws += [nn.functional.dropout(torch.ones(20000), 0.75), torch.randperm(1000)]
        return [*draws, weights.multinomial(20000, True), weights.expand(20000, 2).multinomial(1)]

    weights = torch.tensor([1.0, 3.0])
    draws = pliant.compile(export(function, weights))(weights)
    moments = [(0.5, 1 / 12), (0, 1), (5, 2), (1, 3), (499.5, 83333), *[(0.75, 3 / 16)] * 2]
    for values, (mean, variance) in zip(draws, moments, strict=True):
        # Both bounds are more than eight standard errors.
        assert abs(values.mean() - mean) < 0.06 * variance**0.5
        assert abs(values.var() / variance - 1) < 0.1


# torch.compile


def test_compile_runs_a_plain_if(tmp_path):
    def function(x):
        return x if x.sum() > 0 else -x

    def sign(x):
        return 3 if x.sum() > 0 else -3

    for x in torch.ones(15), -torch.ones(15), -torch.ones(4), torch.ones(9):
        agree(torch.compile(function, backend="pliant"), function, x)
        assert torch.compile(sign, backend="pliant")(x) == sign(x)
    assert any(tmp_path.rglob("*.pliant"))


def test_compile_keeps_writes_views_and_strides():
    def function(x):
        x.add_(1)
        y = x.T * 2
        return x[1:, 1], y, y[0]

    for rows in 3, 5:
        x = torch.randn(rows, 4)
        copy = x.clone()
        results, wanted = torch.compile(function, backend="pliant")(x), function(copy)
        for outputs in results, wanted:
            outputs[0].zero_()
            outputs[2].zero_()
        torch.testing.assert_close((x, results), (copy, wanted), check_stride=True)


def test_compile_passes_bf16_without_a_copy(monkeypatch):
    seen, real = [], pliant._inputs.convert
    monkeypatch.setattr(pliant._inputs, "convert", lambda *a: seen.append(real(*a)) or seen[-1])
    x = torch.randn(5).bfloat16()
    agree(torch.compile(torch.neg, backend="pliant"), torch.neg, x)
    assert [array.ctypes.data for array in seen] == [x.data_ptr()]


def test_compile_refuses_gradients_and_unsupported_ops():
    with pytest.raises(Exception, match=r"needs gradients.*torch.no_grad"):
        torch.compile(nn.Linear(2, 2), backend="pliant")(torch.ones(2))
    with pytest.raises(Exception, match=r"unsupported ops: aten.linalg_eig"):
        torch.compile(torch.linalg.eig, backend="pliant")(torch.eye(2))
