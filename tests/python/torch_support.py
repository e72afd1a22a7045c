"""Compare PyTorch programs with eager PyTorch."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_map

import pliant


@pytest.fixture(autouse=True)
def fresh_state(tmp_path, monkeypatch):
    monkeypatch.setenv("PLIANT_CACHE_DIR", str(tmp_path / "cache"))
    torch.manual_seed(0)
    torch.compiler.reset()


def export(function, *example, dims=None):
    class Net(nn.Module):
        def forward(self, *args):
            return function(*args)

    return torch.export.export(Net(), example, dynamic_shapes=(dims,) if dims else None)


def export_dynamic(function, *example):
    """With the first axis of each input dynamic."""
    return export(function, *example, dims=tuple({0: Dim.DYNAMIC} for _ in example))


def dynamic(function, *example):
    return pliant.compile(export_dynamic(function, *example))


def _as_tensor(y):
    if isinstance(y, np.ndarray) and y.dtype.name == "bfloat16":
        return torch.from_numpy(y.view(np.int16)).view(torch.bfloat16)
    return y if y is None else torch.as_tensor(y)


def agree(module, function, *inputs, **closeness):
    got, wanted = (tree_map(_as_tensor, f(*inputs)) for f in (module, function))
    torch.testing.assert_close(got, wanted, **closeness)
