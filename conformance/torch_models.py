"""PyTorch models, each compiled once and compared with eager PyTorch at several sizes."""

import copy
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import pliant
from conformance.suite import Case, Suite

if TYPE_CHECKING:
    from conformance.torch_networks import Network

#: The largest difference in f32, as a share of the largest value in the result.
TOLERANCE = 1e-4


def difference(got: Any, wanted: Any) -> float:
    assert got.shape == wanted.shape, f"got the shape {got.shape}, wanted {wanted.shape}"
    assert np.isfinite(got).all() and np.isfinite(wanted).all(), "a result is not finite"
    return float(np.abs(got - wanted).max() / np.abs(wanted).max())


def compare(network: "Network", module: pliant.Module) -> str:
    """Errors in 16 bits are chaotic. Ours may be up to twice eager's, both against f32."""
    import torch
    from torch.utils._pytree import tree_leaves, tree_map

    is_narrow = next(network.module.parameters()).dtype != torch.float32
    exact = copy.deepcopy(network.module).float() if is_narrow else network.module
    remarks = []
    for size in network.sizes:
        inputs = network.inputs(size)
        (result,) = module.run(tree_leaves(inputs))
        wanted = exact(
            *tree_map(lambda x: x.float() if x.is_floating_point() else x, inputs)
        ).numpy()
        ours, allowed = difference(result.astype(np.float32), wanted), TOLERANCE
        remark = f"{'x'.join(map(str, size))}: {ours:.1e}"
        if is_narrow:
            eager = difference(network.module(*inputs).float().numpy(), wanted)
            remark, allowed = f"{remark} (eager: {eager:.1e})", 2 * eager
        assert ours <= allowed, f"differs at {remark}"
        remarks.append(remark)
    return f"differs by {', '.join(remarks)}"


def _exported(network: "Network") -> str:
    return compare(network, pliant.compile(network.export()))


def _imported(network: "Network") -> str:
    from torch_mlir import fx

    # The importer looks for buffers only in the state dict, and cannot write a quotient of sizes.
    for part in network.module.modules():
        part._non_persistent_buffers_set.clear()
    program = network.export()
    has_quotients = "//" in str(program)
    text = fx.export_and_import(program, import_symbolic_shape_expressions=not has_quotients)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.mlir")
        path.write_text(str(text))
        return compare(network, pliant.compile(path))


def _collect(table: str, run: Callable[["Network"], str]) -> dict[str, Case]:
    from conformance import torch_networks

    return {name: partial(run, x) for name, x in getattr(torch_networks, table).items()}


SUITES = [
    Suite("torch-export", partial(_collect, "SMALL", _exported)),
    Suite("torch-mlir", partial(_collect, "SMALL", _imported)),
    Suite("torch-models", partial(_collect, "REAL", _exported), uses_models=True),
]
