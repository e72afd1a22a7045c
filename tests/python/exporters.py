"""The tools that write MLIR, as sources of models and as references."""

import subprocess
import sys
from pathlib import Path

from mlir_text import expand


def tool(name, *arguments, given):
    """What a command prints for `given`. It is installed beside Python, or is on the path."""
    beside = Path(sys.executable).with_name(name)
    data = expand(given).encode() if isinstance(given, str) else given
    command = [beside if beside.exists() else name, *arguments]
    process = subprocess.run(command, input=data, capture_output=True, check=False)
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout


def from_torch_mlir(function, *examples, dynamic, output_type="linalg-on-tensors"):
    """torch-mlir's module for `function`. `dynamic` has the open axes of each example."""
    import torch
    from torch_mlir import fx

    class Model(torch.nn.Module):
        def forward(self, *inputs):
            return function(*inputs)

    shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in dynamic)
    inputs = tuple(map(torch.from_numpy, examples))
    return fx.export_and_import(
        torch.export.export(Model(), inputs, dynamic_shapes=(shapes,)),
        output_type=output_type,
        decomposition_table={},
        backend_legal_ops=["aten.scaled_dot_product_attention"],
    )


def in_torch(function, *inputs):
    import torch

    results = function(*map(torch.from_numpy, inputs))
    return tuple(it.numpy() for it in results) if isinstance(results, tuple) else results.numpy()


def _copy_of(device_array):
    return device_array.to_host().copy()


def in_iree(text):
    """The function `main`, as IREE compiles it for this CPU."""
    from iree import runtime

    flags = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    binary = tool("iree-compile", "-", *flags, "--iree-llvmcpu-target-cpu=generic", given=text)
    module = runtime.load_vm_flatbuffer(binary, driver="local-sync")

    def call(*inputs):
        results = module.main(*inputs)
        return tuple(map(_copy_of, results)) if isinstance(results, tuple) else _copy_of(results)

    return call
