"""Find the first node of an ONNX model on which Pliant and ONNX Runtime disagree."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from pliant._compile import EXECUTABLE, compile
from pliant._errors import Error
from pliant._port import Port


def difference(got: Any, want: Any, tolerance: float) -> str | None:
    """Say how two values differ. `tolerance` is a share of the largest finite number wanted."""
    if isinstance(got, list):
        if len(got) != len(want):
            return f"it has {len(got)} items, against {len(want)}"
        found = (difference(x, y, tolerance) for x, y in zip(got, want, strict=True))
        return next(filter(None, found), None)
    if got is None or want is None:
        return None if got is want else "only one of the two is absent"
    if got.shape != want.shape:
        return f"it has shape {list(got.shape)}, against {list(want.shape)}"
    if got.dtype.kind in "biu":
        close = got == want
    else:
        tolerance = max(tolerance, 10 * float(np.finfo(got.dtype).eps))
        scale = float(np.abs(want[np.isfinite(want)]).max(initial=0))
        close = np.isclose(got.astype(float), want, rtol=0, atol=tolerance * scale, equal_nan=True)
    if close.all():
        return None
    index = tuple(np.argwhere(~close)[0].tolist())
    return (
        f"{np.count_nonzero(~close)} of {close.size} numbers differ; "
        f"at {list(index)} it is {got[index]}, against {want[index]}"
    )


def read_inputs(ports: tuple[Port, ...], values: list[str]) -> dict[str, NDArray[Any]]:
    """Parse values as `pliant run` does, by passing them through a model that returns them."""
    declared = [
        onnx.helper.make_tensor_value_info(
            port.name, onnx.helper.np_dtype_to_tensor_dtype(port.dtype), port.shape
        )
        for port in ports
    ]
    with tempfile.TemporaryDirectory(prefix="pliant-") as directory:
        model = Path(directory, "inputs.onnx")
        onnx.save(
            onnx.helper.make_model(onnx.helper.make_graph([], "g", declared, declared)), model
        )
        files = [Path(directory, f"{number}.npy") for number in range(len(ports))]
        flags = [*(f"--input={value}" for value in values), *(f"--output=@{f}" for f in files)]
        process = subprocess.run(
            [EXECUTABLE, "run", model, *flags], capture_output=True, check=False
        )
        if process.returncode != 0:
            raise Error(process.stderr.decode(errors="replace").partition(": error: ")[2].rstrip())
        return {port.name: np.load(file) for port, file in zip(ports, files, strict=True)}


def run_reference(
    model: onnx.ModelProto, directory: Path, names: list[str], inputs: dict[str, NDArray[Any]]
) -> list[Any]:
    returned = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=it) for it in names if it not in returned)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(directory)
    )
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return list(session.run(names, inputs))
    except Exception as error:  # Its exceptions have no common base.
        raise Error(f"ONNX Runtime cannot run the model: {error}") from error


def compare(path: Path, values: list[str], tolerance: float) -> bool:
    model = onnx.load(path, format="protobuf", load_external_data=False)
    nodes = {name: node for node in model.graph.node for name in node.output if name}
    module = compile(path, keep=list(nodes))
    inputs = read_inputs(module.inputs, values)
    ours = dict(zip((port.name for port in module.outputs), module.run(inputs), strict=True))
    theirs = run_reference(model, path.parent, list(nodes), inputs)
    for (name, node), want in zip(nodes.items(), theirs, strict=True):
        if found := difference(ours[name], want, tolerance):
            print(f"node {node.name!r} ({node.op_type}) is the first to differ from ONNX Runtime")
            print(f"  output {name!r}: {found}")
            return False
    print(f"all {len(model.graph.node)} nodes agree with ONNX Runtime")
    return True


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m pliant compare", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--input", action="append", default=[], help="as for `pliant run`")
    parser.add_argument(
        "--tolerance",
        type=float,
        default=1e-4,
        help="as a share of a tensor's largest number, and at least 10 ulps (default: 1e-4)",
    )
    options = parser.parse_args(arguments)
    try:
        return 0 if compare(options.model, options.input, options.tolerance) else 1
    except (Error, OSError, DecodeError) as error:
        message = str(error).removeprefix(f"{options.model}: ")
        print(f"{options.model}: error: {message}", file=sys.stderr)
        return 1
