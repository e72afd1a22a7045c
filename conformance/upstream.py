"""Run linalg on tensors with nothing of Pliant's: upstream's passes, and then `mlir-runner`.

A driver is added to the module. It reads each input's sizes and bytes from standard input, calls
the function, and appends each result's to the same file. So one lowering serves all sizes.
"""

import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

PIPELINE = (
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops",
    "--convert-bufferization-to-memref",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-math-to-llvm=approximate-log1p=false",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)
#: The dialects that `--emit linalg` may use.
DIALECTS = {"arith", "cf", "complex", "func", "linalg", "math", "scf", "tensor"}

_DTYPES: dict[str, Any] = {
    "i1": np.bool_,
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "i2": ml_dtypes.int2,
    "i4": ml_dtypes.int4,
    "bf16": ml_dtypes.bfloat16,
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
}


class UpstreamError(Exception):
    """One of upstream's tools has refused the program, or has crashed."""


class FailedAssertionError(Exception):
    """A `cf.assert` has failed, with this message."""


@dataclass(frozen=True)
class Type:
    """Of a tensor."""

    sizes: tuple[str, ...]
    element: str

    def __str__(self) -> str:
        return "x".join([*self.sizes, self.element])

    @property
    def dtype(self) -> np.dtype[Any]:
        small = re.sub(r"^f(\d)", r"float\1_", self.element).lower()
        dtype: np.dtype[Any] = np.dtype(_DTYPES.get(self.element) or getattr(ml_dtypes, small))
        return dtype


def _types_in(text: str) -> list[Type]:
    found = re.findall(r"tensor<((?:[\d?]+x)*)(complex<\w+>|\w+)>", re.sub(r'"[^"]*"', "", text))
    return [Type(tuple(sizes.split("x")[:-1]), element) for sizes, element in found]


def _transfer(call: str, name: str, type: Type) -> Iterator[str]:
    """Read or write all of the memref `name`."""
    yield f"{name}_n0 = arith.constant {type.dtype.itemsize} : index"
    for axis in range(len(type.sizes)):
        yield f"{name}_a{axis} = arith.constant {axis} : index"
        yield f"{name}_s{axis} = memref.dim {name}, {name}_a{axis} : memref<{type}>"
        yield f"{name}_n{axis + 1} = arith.muli {name}_n{axis}, {name}_s{axis} : index"
        if call == "write":
            yield f"call @write_size({name}_s{axis}) : (index) -> ()"
    yield f"{name}_p = memref.extract_aligned_pointer_as_index {name} : memref<{type}> -> index"
    yield f"call @{call}(%file, {name}_p, {name}_n{len(type.sizes)}) : (i32, index, index) -> ()"


def _driver(function: str, inputs: list[Type], results: list[Type]) -> Iterator[str]:
    yield """
    func.func private @read(i32, index, index)
    func.func private @write(i32, index, index)"""
    for call in ("read", "write"):
        yield f"""
        func.func private @{call}_size(%size: index) {"-> index" * (call == "read")} {{
          %file = arith.constant 0 : i32
          %bytes = arith.constant 8 : index
          %cell = memref.alloca() : memref<index>
          memref.store %size, %cell[] : memref<index>
          %address = memref.extract_aligned_pointer_as_index %cell : memref<index> -> index
          call @{call}(%file, %address, %bytes) : (i32, index, index) -> ()
          %found = memref.load %cell[] : memref<index>
          return {"%found : index" * (call == "read")}
        }}"""
    yield "func.func @driver() {"
    yield "%file = arith.constant 0 : i32"
    yield "%none = arith.constant 0 : index"
    for i, type in enumerate(inputs):
        sizes = [f"%x{i}_d{axis}" for axis, size in enumerate(type.sizes) if size == "?"]
        yield from (f"{size} = call @read_size(%none) : (index) -> index" for size in sizes)
        yield f"%x{i} = memref.alloc({', '.join(sizes)}) : memref<{type}>"
        yield from _transfer("read", f"%x{i}", type)
        yield f"%t{i} = bufferization.to_tensor %x{i} restrict : memref<{type}> to tensor<{type}>"
    arguments = ", ".join(f"%t{i}" for i in range(len(inputs)))
    taken, given = (", ".join(f"tensor<{type}>" for type in it) for it in (inputs, results))
    names = f"%r:{len(results)} = " if results else ""
    yield f"{names}call {function}({arguments}) : ({taken}) -> ({given})"
    for i, type in enumerate(results):
        yield f"%y{i} = bufferization.to_buffer %r#{i} read_only : tensor<{type}> to memref<{type}>"
        yield from _transfer("write", f"%y{i}", type)
    yield "return\n}\n"


@cache
def _libraries() -> str:
    folder = subprocess.check_output(["llvm-config-22", "--libdir"], text=True).strip()
    return f"{folder}/libmlir_c_runner_utils.so"


class Lowered:
    """A function of the text `source`, by default the first, lowered to the LLVM dialect."""

    def __init__(
        self, source: str, function: str = r'[\w.$]+|"[^"]*"', *, optimize: int = 0
    ) -> None:
        header = re.search(rf"^  func\.func (@(?:{function}))\((.*)$", source, re.MULTILINE)
        if not header:
            raise UpstreamError(f"there is no function {function}")
        taken, _, given = re.sub(r'"[^"]*"', "", header[2]).partition(" -> ")
        self.inputs, self.results, self.optimize = _types_in(taken), _types_in(given), optimize
        driver = "\n".join(_driver(header[1], self.inputs, self.results))
        process = subprocess.run(
            ["mlir-opt-22", "--mlir-disable-threading", "--emit-bytecode", *PIPELINE],
            input=source.replace("module {\n", "module {\n" + driver, 1).encode(),
            capture_output=True,
            check=False,
        )
        if process.returncode != 0:
            raise UpstreamError(f"mlir-opt: {process.stderr[:2000].decode(errors='replace')}")
        self.code = process.stdout

    def __call__(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Integers are signless: each is passed by its bits, and returned as signed."""
        with tempfile.TemporaryFile() as file, tempfile.NamedTemporaryFile() as code:
            code.write(self.code)
            code.flush()
            for x, type in zip(map(np.asarray, inputs), self.inputs, strict=True):
                sizes = zip(x.shape, type.sizes, strict=True)
                fits = all(declared in ("?", str(size)) for size, declared in sizes)
                if not fits or x.dtype.itemsize != type.dtype.itemsize:
                    raise ValueError(f"{x.dtype}{x.shape} is no tensor<{type}>")
                dynamic = [n for n, size in zip(x.shape, type.sizes, strict=True) if size == "?"]
                file.write(np.array(dynamic, np.int64).tobytes() + x.tobytes())
            end = file.tell()
            file.seek(0)
            self._run(code.name, file.fileno())
            file.seek(end)
            results = []
            for type in self.results:
                shape = np.frombuffer(file.read(8 * len(type.sizes)), np.int64).tolist()
                data = file.read(prod(shape) * type.dtype.itemsize)
                results.append(np.frombuffer(data, type.dtype).reshape(shape))
            return results

    def _run(self, code: str, file: int) -> None:
        # A failed assertion prints its message and aborts, which flushes nothing.
        command = ["stdbuf", "-o0", "mlir-runner-22", code, f"-O{self.optimize}", "-e=driver"]
        command += ["--entry-point-result=void", f"--shared-libs={_libraries()}"]
        process = subprocess.run(command, stdin=file, capture_output=True, check=False)
        if process.returncode == -signal.SIGABRT and process.stdout:
            raise FailedAssertionError(process.stdout.decode(errors="replace").rstrip("\n"))
        if process.returncode != 0:
            raise UpstreamError(f"mlir-runner: {process.stderr[:2000].decode(errors='replace')}")


def foreign_dialects(path: Path) -> set[str]:
    """Those of the file's ops that are not among `DIALECTS`."""
    generic = subprocess.check_output(
        [
            "mlir-opt-22",
            "--mlir-print-op-generic",
            "--mlir-elide-resource-strings-if-larger=0",
            path,
        ]
    )
    return set(re.findall(r'"(\w+)\.[\w.]+"\(', generic.decode())) - DIALECTS - {"builtin"}
