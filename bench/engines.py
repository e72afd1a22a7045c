"""What runs the workloads. To add an engine, subclass `Engine` and list it in `ENGINES`.

An engine imports its package when it is built, which happens in a process of its own.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bench.workloads import Array, Workload

#: One call with its inputs in place. It returns the results in any form that NumPy can read.
Call = Callable[[], Sequence[Any]]


class Engine(ABC):
    name: str
    is_rival = True
    version = ""
    compile_seconds: float | None = None

    @classmethod
    def applies_to(cls, workload: Workload) -> bool:
        return True

    @abstractmethod
    def __init__(self, workload: Workload, threads: int) -> None:
        """Loads or compiles the workload, once for all sizes."""

    @abstractmethod
    def bind(self, inputs: list[Array]) -> Call:
        """Converts the inputs, which is not timed."""


class Pliant(Engine):
    name = "pliant"
    is_rival = False

    def __init__(self, workload: Workload, threads: int) -> None:
        import pliant

        source = self.source(workload)
        start = time.perf_counter()
        self.module = pliant.compile(source, threads=threads)
        self.compile_seconds = time.perf_counter() - start
        self.workload = workload

    def source(self, workload: Workload) -> Path:
        return workload.onnx_file()

    def bind(self, inputs: list[Array]) -> Call:
        return partial(self.module.run, inputs)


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


class OnnxRuntime(Engine):
    name = "onnxruntime"

    def __init__(self, workload: Workload, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(
            workload.onnx_file(), options, providers=["CPUExecutionProvider"]
        )
        self.version = onnxruntime.__version__

    def bind(self, inputs: list[Array]) -> Call:
        names = [parameter.name for parameter in self.session.get_inputs()]
        return partial(self.session.run, None, dict(zip(names, inputs, strict=True)))


class TorchEager(Engine):
    name = "torch"

    def __init__(self, workload: Workload, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        self.function = workload.torch_function()
        # Entered for good, as doing so on each call would show in the shortest ones.
        self.mode = torch.inference_mode()
        self.mode.__enter__()
        self.version = str(torch.__version__)

    def bind(self, inputs: list[Array]) -> Call:
        import torch

        return partial(self.function, *map(torch.from_numpy, inputs))


#: The first rival that can run a workload gives the results that the others are compared with.
ENGINES: dict[str, type[Engine]] = {
    engine.name: engine for engine in (Pliant, PliantMlir, OnnxRuntime, TorchEager)
}
