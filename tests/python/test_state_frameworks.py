"""State in PyTorch and JAX programs, against the frameworks themselves."""

import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import pliant
from codes_support import weight_bytes
from torch_support import agree, export, fresh_state  # noqa: F401

# Buffers


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.tensor(5))
        self.register_buffer("x", torch.randn(3))
        self.register_buffer("phase", torch.tensor([1 + 2j]))
        self.register_buffer("scale", torch.randn(3))

    def forward(self, x):
        self.steps += 1
        self.phase.mul_(1j)
        self.x.mul_(0.5).add_(x.sum(0))
        return {"y": x * self.scale + self.x, "steps": self.steps * 1, "phase": self.phase.real + 0}


@pytest.mark.parametrize("reference", [False, True])
def test_written_buffers_start_from_their_exported_values(reference, tmp_path):
    net = Counter()
    program = torch.export.export(net, (torch.ones(2, 3),), dynamic_shapes=({0: Dim.DYNAMIC},))
    torch.export.save(program, tmp_path / "m.pt2")
    module = pliant.compile(tmp_path / "m.pt2", reference=reference)
    assert sorted(port.name for port in module.state) == ["phase", "steps", "x'"]
    for caller in module, module.session(), pickle.loads(pickle.dumps(module)):
        eager = copy.deepcopy(net)
        for rows in 2, 0, 1, 5:
            agree(caller, eager, torch.randn(rows, 3))
    assert module.own_session.state["steps"] == 9
    module.own_session.reset()
    assert module.own_session.state["steps"] == 5


WRITES = {
    "index_copy": lambda cache, at, x: cache.index_copy_(1, at, x),
    "index_put": lambda cache, at, x: cache.__setitem__((slice(None), at), x),
    "index_add": lambda cache, at, x: cache.index_add_(1, at, x),
    "scatter": lambda cache, at, x: cache.scatter_(1, at[None, :, None].expand_as(x), x),
    "slice": lambda cache, at, x: cache[:, 2 : 2 + x.shape[1]].copy_(x),
    "select": lambda cache, at, x: cache[1].index_copy_(0, at, x[0]),
    "slice of a slice": lambda cache, at, x: cache[:1, 2 : 2 + x.shape[1]].copy_(x[:1]),
    "each row": lambda cache, at, x: [
        cache[i, 1:9, 4:].index_add_(0, at, x[i, :, 4:]) for i in (1, 0)
    ],
    "from itself": lambda cache, at, x: cache[1].index_copy_(0, at, cache[1, at + 1] + x[0]),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_large_buffer_is_written_in_place(name):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("cache", torch.zeros(2, 20_000, 16))

        def forward(self, at, x):
            WRITES[name](self.cache, at, x)
            return self.cache[:, :8] * 2

    net, n = Net(), Dim("n", max=100)
    example = torch.tensor([0, 1]), torch.ones(2, 2, 16)
    program = torch.export.export(net, example, dynamic_shapes=({0: n}, {1: n}))
    module = pliant.compile(program, memory_limit=int(net.cache.nbytes * 1.2))
    assert len(module._native.file()) < net.cache.nbytes / 10
    for at in [3, 0, 5], [1], [7, 3]:
        agree(module, net, torch.tensor(at), torch.randn(2, len(at), 16))


def test_running_statistics_in_training():
    net, x = nn.BatchNorm1d(2), torch.randn(3, 2)
    module = pliant.compile(torch.export.export(copy.deepcopy(net), (x,)))
    for scale in 1, 2:
        agree(module, net, x * scale)
    for name, buffer in net.named_buffers():
        torch.testing.assert_close(torch.as_tensor(module.own_session.state[name]), buffer)


def test_a_write_to_an_input_is_refused():
    with pytest.raises(pliant.CompileError, match=r"writes to 'args_0'.*tie those as state"):
        pliant.compile(export(lambda x: x.add_(1) * 2, torch.ones(4)))


@pytest.fixture
def llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 32, "intermediate_size": 48, "vocab_size": 50, "num_hidden_layers": 2}
    return LlamaForCausalLM(
        LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes)
    ).eval()


def test_the_static_cache_of_transformers(llama, tmp_path):
    from transformers import GenerationConfig
    from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

    llama.generation_config = GenerationConfig(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": 16},
    )
    ids, n = torch.randint(50, (1, 7)), Dim("n", max=15)
    program = torch.export.export(
        TorchExportableModuleWithStaticCache(llama),
        (),
        {"input_ids": ids[:, :3], "cache_position": torch.arange(3)},
        dynamic_shapes={"input_ids": {1: n}, "cache_position": {0: n}},
    )
    torch.export.save(program, tmp_path / "m.pt2")
    expected = llama(ids).logits.detach()
    for session in pliant.compile(program).session(), pliant.compile(tmp_path / "m.pt2"):
        for start, end in (0, 4), (4, 5), (5, 7):
            logits = session(input_ids=ids[:, start:end], cache_position=torch.arange(start, end))
            torch.testing.assert_close(torch.from_numpy(logits), expected[:, start:end])


@torch.no_grad()
def test_a_step_from_the_exporter_of_transformers(llama):
    from transformers.exporters.exporter_dynamo import DynamoConfig, DynamoExporter

    ids = torch.randint(50, (2, 9))
    expected, cache = llama(ids).logits, llama(ids[:, :4], use_cache=True).past_key_values

    def step(start, end):
        return {"input_ids": ids[:, start:end], "attention_mask": torch.ones_like(ids[:, :end])}

    example = step(4, 6) | {"past_key_values": copy.deepcopy(cache)}
    program, _ = DynamoExporter().export_program(llama, example, DynamoConfig(dynamic=True))
    module = pliant.compile(program)
    state = {f"past_key_values_{i}": f"result{i + 1}" for i in range(4)}
    session = pliant.compile(program, state=state).session()
    session(**step(0, 4))
    for start, end in (4, 7), (7, 8), (8, 9):
        logits, cache = module(**step(start, end), past_key_values=cache).values()
        for got in logits, session(**step(start, end)).logits:
            torch.testing.assert_close(torch.from_numpy(got), expected[:, start:end])


# Ties


class Step(nn.Module):
    def forward(self, cache, q, new):
        keys, values = (
            torch.cat([old, (new * factor).to(old.dtype)], 2)
            for old, factor in zip(cache, (2, 3), strict=True)
        )
        y = nn.functional.scaled_dot_product_attention(
            q, keys.float(), values.float(), enable_gqa=True
        )
        return y, (keys, values)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_cache_that_is_passed_through(dtype):
    b, t, n = Dim("b"), Dim("t"), Dim("n")
    cache = tuple(torch.ones(2, 2, 5, 8, dtype=dtype) for _ in range(2))
    program = torch.export.export(
        Step(),
        (cache, torch.ones(2, 4, 3, 8), torch.ones(2, 2, 3, 8)),
        dynamic_shapes=(({0: b, 2: t},) * 2, {0: b, 2: n}, {0: b, 2: n}),
    )
    session = pliant.compile(program, state={"cache_0": "result1", "cache_1": "result2"}).session()
    cache = (torch.ones(3, 2, 0, 8, dtype=dtype),) * 2
    for count in 4, 1, 60, 1:
        q, new = torch.randn(3, 4, count, 8), torch.randn(3, 2, count, 8)
        before, (y, cache) = cache, Step()(cache, q, new)
        torch.testing.assert_close(torch.from_numpy(session(q, new)), y)
    for got in session(before, q, new), session(new=new, q=q, cache=before):
        torch.testing.assert_close(torch.from_numpy(got), y)
    # Two appends, and attention.
    assert len(session.profile(q, new)) == 3


def test_functions_of_a_dict_are_called_as_their_programs():
    shared = nn.Linear(200, 200)

    class Twice(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = shared

        def forward(self, pair):
            return {"sum": self.layer(pair[0]) + self.layer(pair[1])}

    x = torch.randn(4, 200)
    programs = torch.export.export(shared, (x,)), torch.export.export(Twice(), ((x, x + 1),))
    module = pickle.loads(pickle.dumps(pliant.compile(dict(zip("ab", programs, strict=True)))))
    assert weight_bytes(module) < 1.2 * shared.weight.nbytes
    agree(module["a"], shared, x)
    agree(module["b"], Twice(), (x, -x))


# Donated arguments


def step(x, cache, at):
    rows = jax.lax.dynamic_update_slice(cache["rows"], x[None], (at, 0))
    return rows[:4].sum(0), {"rows": rows, "steps": cache["steps"] + 1}


def test_donated_arguments():
    cache = {"rows": jnp.zeros((20_000, 8)), "steps": jnp.int32(0)}
    exported = jax.export.export(jax.jit(step, donate_argnums=1))(jnp.ones(8), cache, 0)
    module = pliant.compile(exported)
    session = pliant.compile(exported, memory_limit=int(1.2 * cache["rows"].nbytes)).session()
    for at in 0, 2, 1, 2:
        x = np.arange(8, dtype=np.float32) + at
        # With all its arguments, the module is the function that it always was.
        got, (y, cache) = module(x, cache, at), step(x, cache, at)
        jax.tree.map(np.testing.assert_array_equal, got, (y, cache))
        np.testing.assert_array_equal(session(x, at), y)
        np.testing.assert_array_equal(module(x, None, at), y)
    assert session.state["arg1['steps']"] == 4
    assert (len(module.inputs), len(session.inputs)) == (4, 2)


def test_a_donation_beside_an_unused_argument():
    def add(unused, total, x):
        return x * 2, total + x

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), jnp.float32)
    exported = jax.export.export(jax.jit(add, donate_argnums=1), platforms=["cpu", "tpu"])
    session, x = pliant.compile(exported(0, spec, spec)).session(), np.float32([1, 2])
    session(0, x)
    assert list(session.state) == ["arg1"]
    assert session.shape("arg1") == (2,)


@pytest.mark.parametrize("donation", ["tf.aliasing_output = 1 : i32", "jax.buffer_donor = true"])
def test_a_donated_argument_that_grows(donation):
    module = pliant.compile(f"""
        func.func @main(%past: tensor<2x?xf32> {{{donation}}}, %x: tensor<2x1xf32>)
            -> (tensor<2x1xf32>, tensor<2x?xf32>) {{
          %all = stablehlo.concatenate %past, %x, dim = 1
              : (tensor<2x?xf32>, tensor<2x1xf32>) -> tensor<2x?xf32>
          return %x, %all : tensor<2x1xf32>, tensor<2x?xf32>
        }}""")
    session, x = module.session(), np.float32([[1], [2]])
    assert module(-x, x)[1].tolist() == [[-1, 1], [-2, 2]]
    for factor in 1, 3:
        assert len(session.run([factor * x])) == 1
    assert session.state["past"].tolist() == [[1, 3], [2, 6]]
