"""`torch.compile` and weights that change. The reference is eager PyTorch."""

import ctypes
import io

import pytest
import torch
from torch import nn

import pliant
from pliant._torch import dynamo
from torch_support import agree, fresh_state  # noqa: F401


@pytest.fixture
def compilations(monkeypatch):
    """Grows by one each time that `torch.compile` runs the compiler."""
    calls, real = [], dynamo.compile_saved
    monkeypatch.setattr(
        dynamo, "compile_saved", lambda *args, **named: calls.append(1) or real(*args, **named)
    )
    return calls


def network():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.GELU()).eval()


def fused_step(net):
    for parameter in net.parameters():
        parameter.grad = torch.ones_like(parameter)
    torch.optim.Adam(net.parameters(), lr=0.5, fused=True).step()


@pytest.mark.parametrize("memory", ["own", "shared", "mapped"])
@torch.no_grad()
def test_every_write_counts_and_costs_no_compilation(memory, tmp_path, compilations):
    net = network()
    if memory == "shared":
        net.share_memory()
    if memory == "mapped":
        torch.save(net.state_dict(), tmp_path / "weights.pt")
        net.load_state_dict(torch.load(tmp_path / "weights.pt", mmap=True), assign=True)
    array, address = net[0].weight.detach().numpy(), net[0].bias.data_ptr()
    compiled = torch.compile(net, backend="pliant", dynamic=True)
    changes = [
        lambda: None,
        lambda: net[0].weight.data[1, 2].add_(1),
        lambda: array.fill(2),
        lambda: ctypes.memset(address, 0, 16),
        lambda: fused_step(net),
        lambda: net[1].running_mean.add_(1),
        lambda: setattr(net[0].bias, "data", torch.randn(8)),
        lambda: net.load_state_dict({k: v + 1 for k, v in net.state_dict().items()}),
        lambda: setattr(net[0], "weight", nn.Parameter(torch.randn(8, 4))),
    ]
    for change in changes:
        change()
        agree(compiled, net, torch.randn(6, 4))
    assert len(compilations) == 1


@torch.no_grad()
def test_weights_are_read_in_place_whatever_their_order(monkeypatch):
    seen, real = [], pliant._inputs._to_array
    monkeypatch.setattr(pliant._inputs, "_to_array", lambda *a: seen.append(real(*a)) or seen[-1])
    net = nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
    x = torch.randn(2, 3, 5, 6).contiguous(memory_format=torch.channels_last)
    agree(torch.compile(net, backend="pliant"), net, x, check_stride=True)
    assert {array.ctypes.data for array in seen} == {y.data_ptr() for y in (x, *net.parameters())}
    assert all(array.flags.c_contiguous for array in seen)


@pytest.mark.parametrize("by_option", [True, False])
@torch.no_grad()
def test_frozen_weights_are_constants(by_option, compilations):
    net, x = network(), torch.randn(6, 4)
    with torch._inductor.config.patch(freezing=not by_option):
        options = {"freezing": True} if by_option else None
        compiled = torch.compile(net, backend="pliant", options=options)
        agree(compiled, net, x)
        wanted = net(x)
        torch.save(net.state_dict(), io.BytesIO())
        net[0].weight.data.add_(1)
        torch.testing.assert_close(compiled(x), wanted)
    assert len(compilations) == 1


@torch.no_grad()
def test_frozen_weights_follow_the_writes_that_pytorch_counts(compilations):
    def solved(net, x):
        return torch.linalg.solve(net.weight, x) + net.bias

    compiled = torch.compile(solved, backend="pliant", options={"freezing": True})
    net, other = nn.Linear(4, 4), nn.Linear(4, 4)
    for model in net, other, net:
        agree(compiled, solved, model, torch.randn(4), rtol=1e-3, atol=1e-3)
    assert len(compilations) == 2
    for _ in range(5):
        net.weight.add_(torch.eye(4))
        agree(compiled, solved, net, torch.randn(4), rtol=1e-3, atol=1e-3)
    # Weights that keep changing become inputs.
    assert len(compilations) == 5


@torch.inference_mode()
def test_compile_finds_its_module_on_disk(tmp_path):
    net, other = nn.Linear(4, 2), nn.Linear(4, 2)

    def count_after(model):
        torch.compiler.reset()
        compiled = torch.compile(model, backend="pliant", options={"freezing": True})
        agree(compiled, model, torch.randn(3, 4))
        return len(pliant.cache_info().modules)

    assert [count_after(net), count_after(net), count_after(other)] == [1, 1, 2]
    for path in (tmp_path / "cache").rglob("*.pliant"):
        path.write_text("damaged")
    assert count_after(net) == 2


def test_unknown_option_is_named():
    with pytest.raises(Exception, match="memory_limit and freezing, not freeze"):
        torch.compile(torch.neg, backend="pliant", options={"freeze": True})(torch.ones(2))
