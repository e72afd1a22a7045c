"""A call that breaks what export assumed is refused, and any other gives eager's result."""

import collections
import math

import pytest
import torch
from torch.export import Dim

import pliant
from torch_support import agree, dynamic, export, export_dynamic, fresh_state  # noqa: F401

#: Each holds for 6 and 10 rows, and not for 7.
CONDITIONS = {
    "remainder": lambda n: n % 2 == 0,
    "exclusion": lambda n: n != 7,
    "rounding": lambda n: round(n * 0.7) != 5,
    "bits": lambda n: n & 1 == 0,
    "root": lambda n: math.floor(torch.sym_sqrt(n * 7)) != 7,
}


@pytest.mark.parametrize("condition", CONDITIONS.values(), ids=CONDITIONS)
def test_guard_survives_saving_and_decomposing(condition, tmp_path):
    def function(x):
        return (x * 2).add_(1) if condition(x.shape[0]) else x + 100

    torch.export.save(export_dynamic(function, torch.ones(6, 3)), tmp_path / "program.pt2")
    module = pliant.compile(tmp_path / "program.pt2")
    agree(module, function, torch.randn(10, 3))
    with pytest.raises(pliant.RunError, match="exported assuming"):
        module(torch.ones(7, 3))


def test_saved_program_keeps_related_sizes_and_an_example_with_gaps(tmp_path):
    def function(x, y):
        return torch.cat([x, y]).reshape(-1).add_(1)

    n, m = Dim("n", max=5), Dim.DYNAMIC
    example = torch.ones(3, 8)[:, ::2], torch.ones(6, 4)
    program = export(function, *example, dims=({0: n, 1: m}, {0: 2 * n, 1: m}))
    torch.export.save(program, tmp_path / "program.pt2")
    module = pliant.compile(tmp_path / "program.pt2")
    agree(module, function, torch.randn(4, 3), torch.randn(8, 3))
    for first, second, words in (4, 7, "is 7, but .* 8"), (6, 12, "is 6, but .* 0 to 5"):
        with pytest.raises(pliant.RunError, match=words):
            module(torch.ones(first, 3), torch.ones(second, 3))


Pair = collections.namedtuple("Pair", ["first", "second"])


@pytest.mark.parametrize("strict", [False, True])
def test_guard_between_nested_arguments(strict):
    class Net(torch.nn.Module):
        def forward(self, pair, *, named):
            x, y = pair.second, named["y"][0]
            return (x * 2).add_(1) if x.shape[0] > y.shape[0] else y

    def arguments(n, m):
        return (Pair(torch.ones(2), torch.ones(n)),), {"named": {"y": [torch.ones(m)]}}

    shapes = {"pair": Pair(None, {0: Dim.DYNAMIC}), "named": {"y": [{0: Dim.DYNAMIC}]}}
    program = torch.export.export(Net(), *arguments(5, 3), dynamic_shapes=shapes, strict=strict)
    module = pliant.compile(program)
    args, kwargs = arguments(9, 4)
    assert module(*args, **kwargs).tolist() == [3] * 9
    args, kwargs = arguments(4, 9)
    with pytest.raises(pliant.RunError, match="exported assuming"):
        module(*args, **kwargs)


def test_guard_that_cannot_be_checked_is_refused():
    program = export_dynamic(torch.neg, torch.ones(4))
    program._guards_code = ["math.gamma(L['args'][0].size()[0]) > 3"]
    with pytest.raises(pliant.CompileError, match=r"math\.gamma.* cannot be checked"):
        pliant.compile(program)


def test_squeeze_drops_an_axis_that_is_1_only_in_some_calls():
    def function(x, y):
        scores = x.squeeze()
        return scores.sigmoid() * 2, (scores - y).square().mean(), x.T.squeeze(1)

    module = dynamic(function, torch.ones(4, 1), torch.ones(4))
    for rows in 1, 3:
        agree(module, function, torch.randn(rows, 1), torch.randn(rows))


def test_squeeze_whose_rank_matters_later_refuses_a_size_of_1():
    def function(x):
        return x.squeeze().sum(0)

    module = dynamic(function, torch.ones(4, 3))
    agree(module, function, torch.randn(2, 3))
    with pytest.raises(pliant.RunError, match="keep an axis that now has size 1"):
        module(torch.ones(1, 3))
