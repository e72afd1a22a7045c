"""Which of PyTorch's operators the compiler has, and decompositions for the others."""

import subprocess
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._higher_order_ops.out_dtype import out_dtype
from torch._ops import OpOverload

from pliant._command import executable
from pliant._torch.rewrites import foreach_decompositions


def name_of(op: OpOverload) -> str:
    """As torch-mlir spells it: `aten.add.Tensor`, or `aten.relu` for a default overload."""
    return str(op).removesuffix(".default")


@cache
def _names() -> frozenset[str]:
    listing = subprocess.run([executable(), "ops"], capture_output=True, text=True, check=True)
    return frozenset(listing.stdout.split())


def is_supported(op: OpOverload) -> bool:
    return name_of(op) in _names()


@cache
def decompositions() -> dict[OpOverload, Callable[..., Any]]:
    """Export's own come last and win, since they keep to the Core ATen set."""
    everything = decomposition_table | torch.export.default_decompositions().materialize()
    everything |= foreach_decompositions()
    return {
        op: function
        for op, function in everything.items()
        if op is out_dtype or (isinstance(op, OpOverload) and not is_supported(op))
    }
