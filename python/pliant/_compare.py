"""Find the first node of a model on which Pliant and a second opinion disagree."""

import argparse
import json
import sys
import tempfile
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from pliant._command import run_command
from pliant._compile import compile, save_as_text
from pliant._dtypes import name_of
from pliant._errors import Error
from pliant._function import Function
from pliant._module import Module
from pliant._port import Port

ONNXRUNTIME = ("onnx", "onnxruntime")

#: By name. An op of MLIR can have several results under one.
Results: TypeAlias = Mapping[str, list[Any]]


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
    if name_of(got.dtype).startswith(("f", "bf", "c")):
        eps = float(ml_dtypes.finfo(got.dtype).eps)  # type: ignore[no-untyped-call]
        tolerance = max(tolerance, 10 * eps)
        x, y = (it.astype(complex if got.dtype.kind == "c" else float) for it in (got, want))
        scale = float(np.abs(y[np.isfinite(y)]).max(initial=0))
        close = np.isclose(x, y, rtol=0, atol=tolerance * scale, equal_nan=True)
    else:
        close = got == want
    if close.all():
        return None
    index = tuple(np.argwhere(~close)[0].tolist())
    return (
        f"{np.count_nonzero(~close)} of {close.size} numbers differ; "
        f"at {list(index)} it is {got[index]}, against {want[index]}"
    )


def mlir_type(port: Port) -> str:
    name = name_of(port.dtype)
    spelled = {"bool": "i1", "c64": "complex<f32>", "c128": "complex<f64>"}
    element = spelled.get(name, name.replace("u", "ui"))
    sizes = (str(size) if isinstance(size, int) else "?" for size in port.shape)
    return f"tensor<{'x'.join([*sizes, element])}>"


def read_inputs(ports: Sequence[Port], values: list[str], scratch: Path) -> dict[str, NDArray[Any]]:
    """Parse values as `pliant run` does, by passing them through a model that returns them."""
    types = ", ".join(map(mlir_type, ports))
    names = ("".join(f"\\{byte:02X}" for byte in port.name.encode()) for port in ports)
    arguments = ", ".join(
        f'%a{number}: {mlir_type(port)} {{pliant.name = "{name}"}}'
        for number, (port, name) in enumerate(zip(ports, names, strict=True))
    )
    returned = ", ".join(f"%a{number}" for number in range(len(ports)))
    model = scratch / "inputs.mlir"
    body = f'"func.return"({returned}) : ({types}) -> ()'
    model.write_text(f"func.func @main({arguments}) -> ({types}) {{ {body} }}")
    files = [scratch / f"{number}.npy" for number in range(len(ports))]
    flags = [*(f"--input={value}" for value in values), *(f"--output=@{file}" for file in files)]
    run_command("run", *flags, "--", model)
    return {
        port.name: np.load(file).view(port.dtype) for port, file in zip(ports, files, strict=True)
    }


def run_onnxruntime(path: Path, names: list[str], inputs: dict[str, NDArray[Any]]) -> Results:
    onnx, onnxruntime = import_module("onnx"), import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(path.parent)
    )
    model = onnx.load(path, format="protobuf", load_external_data=False)
    returned = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=it) for it in names if it not in returned)
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        results = session.run(None, inputs)
    except Exception as error:  # Its exceptions have no common base.
        raise Error(f"ONNX Runtime cannot run the model: {error}") from error
    return {port.name: [x] for port, x in zip(model.graph.output, results, strict=True)}


def compare(options: argparse.Namespace, scratch: Path) -> bool:
    path = options.model
    if path.suffix == ".pt2":
        path = Path(save_as_text(path, scratch))
    listed = json.loads(run_command("compile", "--emit=values", "--", path))
    origins = {value["name"]: value["origin"] for value in listed}
    names = list(origins)

    def build(kept: Sequence[str], reference: bool = False) -> Function | Module:
        module = compile(path, keep=kept, reference=reference)
        if options.function and options.function not in module.functions:
            raise Error(f"there is no function {options.function!r}")
        return module[options.function] if options.function else module

    def run(function: Function | Module) -> Results:
        results: dict[str, list[Any]] = {}
        for port, result in zip(function.outputs, function.run(inputs), strict=True):
            results.setdefault(port.name, []).append(result)
        return results

    def first_difference(function: Function | Module) -> tuple[str, str] | None:
        ours = run(function)
        for name in (*names, *ours):
            if name in ours and (found := difference(ours[name], theirs[name], options.tolerance)):
                return name, found
        return None

    whole = build([])
    named = {value.partition("=")[0] for value in options.input}
    overridden = [port for port in whole.defaults if port.name in named]
    inputs = read_inputs([*whole.inputs, *overridden], options.input, scratch)
    if path.suffix == ".onnx" and not options.reference and all(map(find_spec, ONNXRUNTIME)):
        other, theirs = "ONNX Runtime", run_onnxruntime(path, names, inputs)
    else:
        other, theirs = "the reference", run(build(names, reference=True))

    wrong = first_difference(build(names))
    if not wrong and first_difference(whole):
        # Keeping a value stops it from being fused. So find how many must be fused to go wrong.
        def without(count: int) -> tuple[str, str] | None:
            return first_difference(build(names[count:]))

        wrong = without(bisect_left(range(len(names)), True, key=lambda n: bool(without(n))))
    if wrong:
        name, found = wrong
        print(f"{origins.get(name, 'a result')} is the first to differ from {other}")
        print(f"  output {name!r}: {found}")
    else:
        print(f"all {len({origins[it] for it in names if it in theirs})} nodes agree with {other}")
    return not wrong


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m pliant compare", description=__doc__)
    parser.add_argument("model", type=Path, help="an .onnx file, a .pt2 file or MLIR")
    parser.add_argument("--input", action="append", default=[], help="as for `pliant run`")
    parser.add_argument("--function", help="as for `pliant run`")
    parser.add_argument(
        "--reference",
        action="store_true",
        help="compare with the reference, even where ONNX Runtime could run the model",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        default=1e-4,
        help="as a share of a tensor's largest number, and at least 10 ulps (default: 1e-4)",
    )
    options = parser.parse_args(arguments)
    try:
        with tempfile.TemporaryDirectory(prefix="pliant-") as scratch:
            return 0 if compare(options, Path(scratch)) else 1
    except (Error, OSError) as error:
        message = str(error).removeprefix(f"{options.model}: ")
        print(f"{options.model}: error: {message}", file=sys.stderr)
        return 1
