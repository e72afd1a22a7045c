"""PyTorch's own samples for its operators, through `torch.export`, against eager PyTorch.

A case is one operator in one dtype. Its samples go into one program, whose inputs are their
tensors. An operator that needs no decomposition runs on many, and any other on a few.
"""

import gc
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import pliant
from conformance.suite import Case, Suite
from pliant._torch.graph import unsupported_ops
from pliant._torch.ops import decompositions

DTYPES = {"f32": torch.float32, "i64": torch.int64, "bool": torch.bool}
#: Exporting a program takes time that grows faster than its length.
FEW_SAMPLES, MOST_SAMPLES = 6, 48

#: The first operand, the other positional ones, and those with names.
Sample = tuple[Any, Sequence[Any], dict[str, Any]]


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


class Samples(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, op: Any, samples: Sequence[Sample]) -> None:
        super().__init__()
        self.op, self.samples = op, samples
        self.leaves, self.spec = pytree.tree_flatten(list(samples))
        self.copies_inputs = False

    def inputs(self) -> list[torch.Tensor]:
        return [leaf.clone() for leaf in self.leaves if isinstance(leaf, torch.Tensor)]

    def forward(self, tensors: list[torch.Tensor]) -> list[list[Any]]:
        given = (tensor.clone() if self.copies_inputs else tensor for tensor in tensors)
        leaves = [next(given) if isinstance(x, torch.Tensor) else x for x in self.leaves]
        calls = self.spec.unflatten(leaves)
        return [pytree.tree_leaves(self.op(x, *args, **kwargs)) for x, args, kwargs in calls]

    def export(self, dynamic_shapes: Any = None) -> torch.export.ExportedProgram:
        # Some operators write to their operands, and a compiled function may not.
        inputs = self.inputs()
        self(inputs)
        self.copies_inputs = any(
            x._version or not torch.allclose(x, y, 0, 0, equal_nan=True)
            for x, y in zip(inputs, self.inputs(), strict=True)
            if x.layout == torch.strided
        )
        try:
            return torch.export.export(self, (self.inputs(),), dynamic_shapes=dynamic_shapes)
        except Exception as error:
            raise ExportError(error) from None

    def check(self, module: pliant.Module) -> None:
        """Compares what `module` makes of the samples with what eager PyTorch does."""
        for sample, outputs in zip(self.samples, module(self.inputs()), strict=True):
            single = Samples(self.op, [sample])
            with _Watcher() as watcher:
                (expected,) = single(single.inputs())
            # Random numbers and uninitialized memory agree only in their shapes and dtypes.
            only_types = watcher.drew or "empty" in self.op.name
            try:
                assert expected, "it has no results to compare"
                for number, (got, wanted) in enumerate(zip(outputs, expected, strict=True)):
                    _compare(got, wanted, only_types, partial(_in_f64, single, number))
            except AssertionError as error:
                outline = pytree.tree_map_only(torch.Tensor, lambda x: x.shape, sample)
                raise AssertionError(f"{outline}\n{error}") from None


def _compare(got: Any, wanted: Any, only_types: bool, exact: Callable[[], Any]) -> None:
    """Where f32 is too coarse for the two to agree, ours must be the nearer to the f64 result."""
    if not isinstance(wanted, torch.Tensor):
        assert got == wanted, f"got {got}, wanted {wanted}"
        return
    assert got.shape == wanted.shape, f"got the shape {got.shape}, wanted {wanted.shape}"
    if wanted.dtype == torch.bfloat16:
        result = torch.from_numpy(got.view(np.int16)).view(torch.bfloat16)
    else:
        result = torch.from_numpy(got)
    assert result.dtype == wanted.dtype, f"got {result.dtype}, wanted {wanted.dtype}"
    if only_types:
        return
    if wanted.dtype not in (torch.float32, torch.complex64):
        torch.testing.assert_close(result, wanted, equal_nan=True)
    elif not torch.allclose(result, wanted, rtol=1e-5, atol=1e-4, equal_nan=True):
        # Where both have one infinity or a NaN, neither is off. Nor does such an error of
        # eager's excuse one of ours.
        is_same_special = ~wanted.isfinite() & torch.isclose(result, wanted, equal_nan=True)
        errors = [(x - exact()).abs().masked_fill(is_same_special, 0) for x in (result, wanted)]
        ours, theirs = errors[0].max(), errors[1].nan_to_num(0, 0).max()
        assert ours <= theirs, (
            f"differs from the f64 result by {ours:.2g}, and eager by {theirs:.2g}"
        )


def _in_f64(samples: Samples, number: int) -> Any:
    return samples([x.double() if x.is_floating_point() else x for x in samples.inputs()])[0][
        number
    ]


def spread(samples: list[Sample], most: int) -> list[Sample]:
    return [
        samples[i] for i in np.linspace(0, len(samples) - 1, min(len(samples), most), dtype=int)
    ]


def samples_of(op: Any, dtype: torch.dtype) -> list[Sample]:
    """Also readies this process for a case."""
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    samples = [(it.input, it.args, it.kwargs) for it in op.sample_inputs("cpu", dtype)]
    assert samples, "PyTorch has no samples of it"
    return samples


def _run(op: Any, dtype: torch.dtype) -> None:
    samples = samples_of(op, dtype)
    chosen = Samples(op, spread(samples, FEW_SAMPLES))
    program = chosen.export()
    if len(samples) > FEW_SAMPLES and not unsupported_ops(program.graph_module):
        chosen = Samples(op, spread(samples, MOST_SAMPLES))
        program = chosen.export()
    chosen.check(pliant.compile(program, threads=1))


def operators() -> Iterator[tuple[str, Any, torch.dtype]]:
    """Each case's name, operator and dtype."""
    from torch.testing._internal.common_methods_invocations import op_db

    # This is done once, before the workers fork, and then left alone by their collectors.
    decompositions()
    gc.freeze()
    for op in op_db:
        for name, dtype in DTYPES.items():
            # A jiterator is only for CUDA.
            if dtype in op.supported_dtypes("cpu") and not op.name.startswith("jiterator"):
                yield f"{op.full_name}-{name}", op, dtype


def _collect() -> dict[str, Case]:
    return {name: partial(_run, op, dtype) for name, op, dtype in operators()}


SUITES = [Suite("opinfo", _collect, is_slow=True, least_cases=1483)]
