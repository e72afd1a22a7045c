"""Strides, memory formats, and tensors whose memory does not hold their elements."""

import pytest
import torch
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor

import pliant
from torch_support import agree, dynamic, export, export_dynamic, fresh_state  # noqa: F401


def channels_last(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


def test_compile_sees_the_strides_and_the_storage_of_an_input():
    def function(x):
        ends = x.as_strided((x.shape[0], x.shape[2]), (x.stride(0), x.stride(2)))
        return ends + 1, x.as_strided((3, 2), (2, 1), 1) * 2, x * (x + 1).stride(1)

    compiled = torch.compile(function, backend="pliant", dynamic=True)
    whole = torch.randn(4, 3, 6, 5)
    for x in whole.transpose(0, 1), whole[1:], whole[2:], whole[:, 1:, ::2]:
        agree(compiled, function, x, check_stride=True)


def test_compile_gives_results_the_strides_of_eager():
    def function(x):
        return (
            x.roll(1, 2),
            x.roll(2),
            nn.functional.channel_shuffle(x, 2),
            nn.functional.logsigmoid(x),
            nn.functional.interpolate(x, scale_factor=2),
            (x * 2)[:, ::2],
            (x * 3)[1:],
            x.sum(0).expand(3, -1, -1, -1),
            x.roll(1, 3).as_strided((4, 4), (4, 1)) + 1,
        )

    x = channels_last(2, 4, 3, 5)
    got, wanted = torch.compile(function, backend="pliant")(x), function(x)
    torch.testing.assert_close(got, wanted, check_stride=True)
    assert [y.storage_offset() for y in got] == [y.storage_offset() for y in wanted]


def addressing(x):
    turned = (x * 2).T
    written = x + 1
    written.as_strided((2, 2), (5, 1)).mul_(3)
    return (
        x[-2:].as_strided((3, 4), (2, 1)),
        turned[1:].as_strided((2, 2), (1, 3)),
        x * turned.contiguous().stride(0) + x[-1].storage_offset(),
        written,
        (x * 3).resize_(2, 3),
        (x * 4).T.resize_(5),
        (x * 5).resize_(x.shape[0] + 1, 4)[:-1],
    )


@pytest.mark.parametrize("is_saved", [False, True])
def test_exported_program_addresses_memory_as_eager_does(is_saved, tmp_path):
    program = export_dynamic(addressing, torch.randn(6, 4))
    if is_saved:
        torch.export.save(program, tmp_path / "program.pt2")
    module = pliant.compile(tmp_path / "program.pt2" if is_saved else program)
    for rows in 3, 11:
        agree(module, addressing, torch.randn(rows, 4))


def test_program_that_addresses_an_input_refuses_another_layout():
    def function(x, y):
        return (x + 1).as_strided((2, 2), (1, 2)), y * 2

    turned = torch.randn(4, 3).T
    module = pliant.compile(export(function, turned, torch.randn(3, 4)))
    agree(module, function, turned, turned)
    with pytest.raises(pliant.RunError, match=r"addresses memory.*strides \(4, 1\)"):
        module(turned.contiguous(), turned)


def test_resize_of_an_input_is_a_write():
    with pytest.raises(pliant.CompileError, match="writes to 'args_0'"):
        pliant.compile(export(lambda x: x.resize_(2) + 1, torch.ones(4)))


def test_lazy_negation_and_conjugation():
    def function(z, x):
        return z * 2, z.conj().imag + x, z.conj()

    z = torch.randn(5, dtype=torch.complex64)
    module = dynamic(function, z, torch.randn(5))
    for compiled in module, torch.compile(function, backend="pliant"):
        agree(compiled, function, z.conj(), (z + 1).conj().imag)
    agree(module, function, z, torch._efficientzerotensor(5))


def test_subclass_with_its_own_operators():
    pair = TwoTensor(torch.randn(3), torch.randn(3))
    with pytest.raises(pliant.RunError, match="TwoTensor, which defines its own operators"):
        dynamic(torch.neg, torch.ones(4))(pair)
    got = torch.compile(torch.neg, backend="pliant")(pair)
    torch.testing.assert_close((got.a, got.b), (-pair.a, -pair.b))


class Shifted(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        function = torch.cos if function is torch.sin else function
        return super().__torch_function__(function, types, args, kwargs)


class Labelled(torch.Tensor):
    pass


def test_subclass_with_its_own_functions():
    def function(x):
        return torch.sin(x)

    x, module = torch.randn(3), dynamic(function, torch.ones(4))
    for plain in x.as_subclass(Labelled), nn.Parameter(x):
        torch.testing.assert_close(torch.from_numpy(module(plain)), x.sin())
    with pytest.raises(pliant.RunError, match="Shifted, which defines its own operators"):
        module(x.as_subclass(Shifted))
    got = torch.compile(function, backend="pliant")(x.as_subclass(Shifted))
    torch.testing.assert_close(got.as_subclass(torch.Tensor), x.cos())


def test_tensors_without_memory_are_refused():
    module = dynamic(torch.neg, torch.ones(4))
    for x in torch.ones(3, device="meta"), torch.ones(3).to_sparse():
        with pytest.raises(pliant.RunError, match="input 'args_0'"):
            module(x)
    with pytest.raises(pliant.RunError, match="input 'args_0'"):
        torch.vmap(module)(torch.ones(2, 3))
    with pytest.raises(pliant.RunError, match="input 'args_0'"):
        torch.func.functionalize(module)(torch.ones(3))
