"""PyTorch's own samples for its operators, through `torch.export`, against eager PyTorch.

A case is one operator in one dtype. All its samples go into one program, whose inputs are their
tensors.
"""

import logging
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import pliant
from conformance.suite import Case, Suite

DTYPES = {"f32": torch.float32, "i64": torch.int64, "bool": torch.bool}


class ExportError(Exception):
    """PyTorch cannot export the samples, so Pliant never sees them."""


class _Watcher(TorchDispatchMode):  # type: ignore[misc]
    """Notices whether random numbers are drawn."""

    drew = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = torch.get_rng_state()
        result = op(*args, **(kwargs or {}))
        self.drew |= not torch.equal(before, torch.get_rng_state())
        return result


class _Samples(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, op: Any, samples: Sequence[Any]) -> None:
        super().__init__()
        self.op = op
        self.leaves, self.spec = pytree.tree_flatten([(s.input, s.args, s.kwargs) for s in samples])

    def inputs(self) -> list[torch.Tensor]:
        return [leaf.clone() for leaf in self.leaves if isinstance(leaf, torch.Tensor)]

    def forward(self, tensors: list[torch.Tensor]) -> list[list[Any]]:
        # Some operators write to their operands.
        copies = (tensor.clone() for tensor in tensors)
        leaves = [next(copies) if isinstance(x, torch.Tensor) else x for x in self.leaves]
        calls = self.spec.unflatten(leaves)
        return [pytree.tree_leaves(self.op(x, *args, **kwargs)) for x, args, kwargs in calls]


def _compare(got: Any, wanted: Any, only_types: bool) -> None:
    if not isinstance(wanted, torch.Tensor):
        assert got == wanted, f"got {got}, wanted {wanted}"
        return
    assert got.shape == wanted.shape, f"got the shape {got.shape}, wanted {wanted.shape}"
    if wanted.dtype == torch.bfloat16:
        result = torch.from_numpy(got.view(np.int16)).view(torch.bfloat16)
    else:
        result = torch.from_numpy(got)
    assert result.dtype == wanted.dtype, f"got {result.dtype}, wanted {wanted.dtype}"
    if not only_types:
        # `pliant run`'s tolerance. For other dtypes than these, PyTorch's own.
        is_single = wanted.dtype in (torch.float32, torch.complex64)
        tolerance = {"atol": 1e-4, "rtol": 1e-5} if is_single else {}
        torch.testing.assert_close(result, wanted, equal_nan=True, **tolerance)


def _run(op: Any, dtype: torch.dtype, most: int | None) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    samples = list(op.sample_inputs("cpu", dtype))
    if most and len(samples) > most:
        samples = [samples[i] for i in np.linspace(0, len(samples) - 1, most, dtype=int)]
    module = _Samples(op, samples)
    try:
        program = torch.export.export(module, (module.inputs(),))
    except Exception as error:
        raise ExportError(error) from None

    results = pliant.compile(program, threads=1)(module.inputs())
    for number, (sample, outputs) in enumerate(zip(samples, results, strict=True)):
        single = _Samples(op, [sample])
        with _Watcher() as watcher:
            (expected,) = single(single.inputs())
        # Random numbers and uninitialized memory agree only in their shapes and dtypes.
        only_types = watcher.drew or "empty" in op.name
        try:
            for got, wanted in zip(outputs, expected, strict=True):
                _compare(got, wanted, only_types)
        except AssertionError as error:
            raise AssertionError(f"sample {number}, {sample.summary()}\n{error}") from None


def _collect(most: int | None, stride: int) -> dict[str, Case]:
    from torch.testing._internal.common_methods_invocations import op_db

    from pliant._torch.ops import decompositions

    decompositions()  # Once, before the workers fork.
    cases: dict[str, Case] = {
        f"{op.full_name}-{name}": partial(_run, op, dtype, most)
        for op in op_db
        for name, dtype in DTYPES.items()
        if dtype in op.supported_dtypes("cpu")
    }
    return dict(list(cases.items())[::stride])


SUITES = [Suite("opinfo", partial(_collect, None, 1))]
