"""What runs the workloads. To add an engine, subclass `Engine` and list it in `__main__.py`.

An engine imports its package when it is built, which happens in a process of its own.
"""

import os
import platform
import resource
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from bench.peaks import Rates
from bench.workload import Array, Workload

#: One call with its inputs in place. It returns the results in any form that NumPy can read.
Call = Callable[[], Sequence[Any]]


#: What keeps each engine's process from using wider vectors.
AVX2_ONLY = {
    "PLIANT_BENCH_TARGET": "x86-64-v3",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}


class Compiling(NamedTuple):
    seconds: float
    #: The most resident memory of the compiler's process. Linux starts that count at the memory of
    #: the process that starts it, so a small figure is only a bound.
    peak_bytes: int


class Engine(ABC):
    name: str
    can_be_held_to_avx2 = False
    is_rival = True
    #: If not, it may compute in fewer bits than the model does. It is then timed whatever its
    #: error, and has a ratio of its own.
    keeps_precision = True
    #: If so, `bind` runs the model, and no call is the first at its size.
    rehearses = False
    version = ""
    #: The float type that it computes in, if it has a choice.
    precision = ""
    compiling: Compiling | None = None

    @classmethod
    def applies_to(cls, workload: Workload) -> bool:
        return True

    @abstractmethod
    def __init__(self, workload: Workload, threads: int) -> None:
        """Loads or compiles the workload, once for all sizes."""

    @abstractmethod
    def bind(self, inputs: list[Array]) -> Call:
        """Converts the inputs, which is not timed."""

    def work(self, inputs: list[Array]) -> Rates | None:
        """The arithmetic and the operands of the matrix products in one call, if it can tell."""
        return None

    def module_bytes(self) -> int | None:
        """The size of what it has compiled, as a file."""
        return None


class Pliant(Engine):
    name = "pliant"
    is_rival = False
    can_be_held_to_avx2 = True
    target = os.environ.get("PLIANT_BENCH_TARGET", "host")

    def __init__(self, workload: Workload, threads: int) -> None:
        import pliant

        source = self.source(workload)
        start = time.perf_counter()
        self.module = pliant.compile(source, target=self.target, threads=threads)
        seconds, children = time.perf_counter() - start, resource.RUSAGE_CHILDREN
        self.compiling = Compiling(seconds, 1024 * resource.getrusage(children).ru_maxrss)
        self.workload = workload

    def source(self, workload: Workload) -> Any:
        return workload.onnx_file()

    def bind(self, inputs: list[Array]) -> Call:
        return partial(self.module.run, inputs)

    def work(self, inputs: list[Array]) -> Rates | None:
        if self.name != Pliant.name:
            return None
        products = [kernel for kernel in self.module.profile(*inputs) if kernel.operations]
        return Rates(sum(it.operations for it in products), sum(it.bytes for it in products))

    def module_bytes(self) -> int:
        with tempfile.TemporaryDirectory() as directory:
            self.module.save(path := Path(directory, "module.pliant"))
            return path.stat().st_size


class PliantPortable(Pliant):
    """One module for every x86 level, of which the loader picks one."""

    name = "pliant-x86-64"
    can_be_held_to_avx2 = False
    target = "x86-64"

    @classmethod
    def applies_to(cls, workload: Workload) -> bool:
        return platform.machine() == "x86_64"


class PliantBaseline(Pliant):
    """Another commit, which is built in the checkout that PLIANT_BASELINE names."""

    name = "pliant-baseline"
    is_rival = True

    @classmethod
    def applies_to(cls, workload: Workload) -> bool:
        return "PLIANT_BASELINE" in os.environ

    def __init__(self, workload: Workload, threads: int) -> None:
        directory = Path(os.environ["PLIANT_BASELINE"], "build", "python").resolve()
        sys.path.insert(0, str(directory))
        if not Path(import_module("pliant").__path__[0]).is_relative_to(directory):
            raise ImportError(f"there is no package pliant in {directory}")
        super().__init__(workload, threads)


class PliantMlir(Pliant):
    """Pliant on the workload's MLIR form."""

    name = "pliant-mlir"

    @classmethod
    def applies_to(cls, workload: Workload) -> bool:
        if workload.mlir_file and not workload.mlir_file.exists():
            print(f"Skipping {cls.name}: {workload.mlir_file} is absent.")
            return False
        return workload.mlir_file is not None

    def source(self, workload: Workload) -> Path:
        assert workload.mlir_file
        return workload.mlir_file

    def bind(self, inputs: list[Array]) -> Call:
        return super().bind(self.workload.mlir_arguments(inputs))


class PliantJax(Pliant):
    """Pliant on the workload's JAX form, exported with symbolic sizes."""

    name = "pliant-jax"

    @classmethod
    def applies_to(cls, workload: Workload) -> bool:
        return bool(workload.jax_shapes)

    def source(self, workload: Workload) -> Any:
        import jax

        scope = jax.export.SymbolicScope()
        shapes = (jax.export.symbolic_shape(shape, scope=scope) for shape in workload.jax_shapes)
        specs = (jax.ShapeDtypeStruct(shape, "float32") for shape in shapes)
        return jax.export.export(jax.jit(workload.jax_function()))(*specs)


class PliantPinned(Pliant):
    """Pliant with every size fixed, and so compiled again for each."""

    name = "pliant-pinned"

    def bind(self, inputs: list[Array]) -> Call:
        import pliant

        dims = {
            label: size
            for port, x in zip(self.module.inputs, inputs, strict=True)
            for label, size in zip(port.shape, x.shape, strict=True)
            if isinstance(label, str)
        }
        pinned = pliant.compile(self.source(self.workload), dims=dims, threads=self.module.threads)
        return partial(pinned.run, inputs)
