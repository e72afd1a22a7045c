"""The engines that Pliant is compared with, each at its best settings."""

import os
import subprocess
import zlib
from collections.abc import Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

from bench.engines import Call, Engine
from bench.workload import CACHE, Array, Workload
from conformance.iree_backend import TOOLS, iree_flags


def with_bound_outputs(session: Any, inputs: Mapping[str, Array]) -> Call:
    """A call of an `InferenceSession` that converts no input and allocates no result.

    One plain run gives the results' shapes, and the memory that each later call writes them to.
    """
    binding, outputs = session.io_binding(), session.run(None, inputs)
    for name, x in inputs.items():
        binding.bind_cpu_input(name, x)
    for port, y in zip(session.get_outputs(), outputs, strict=True):
        y.fill(0)  # So that what is checked is the bound call's work.
        binding.bind_output(port.name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)

    # The binding has only the addresses of the inputs, so this keeps them alive.
    def call(_inputs: object = inputs) -> list[Array]:
        session.run_with_iobinding(binding)
        return list(outputs)

    return call


class OnnxRuntime(Engine):
    name = "onnxruntime"

    def __init__(self, workload: Workload, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(
            workload.onnx_file(), options, providers=["CPUExecutionProvider"]
        )
        self.version = onnxruntime.__version__

    def named(self, inputs: list[Array]) -> dict[str, Array]:
        names = [parameter.name for parameter in self.session.get_inputs()]
        return dict(zip(names, inputs, strict=True))

    def bind(self, inputs: list[Array]) -> Call:
        return partial(self.session.run, None, self.named(inputs))


class OnnxRuntimeBound(OnnxRuntime):
    """With `IOBinding`. At each size, ONNX Runtime counts with the better of its two times."""

    name = "onnxruntime-bound"
    rehearses = True

    def bind(self, inputs: list[Array]) -> Call:
        return with_bound_outputs(self.session, self.named(inputs))


class OpenVino(Engine):
    name = "openvino"
    can_be_held_to_avx2 = True
    hints: ClassVar[Mapping[str, str]] = {"INFERENCE_PRECISION_HINT": "f32"}

    def __init__(self, workload: Workload, threads: int) -> None:
        import openvino

        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, **self.hints}
        model = openvino.Core().compile_model(workload.onnx_file(), "CPU", settings)
        self.request = model.create_infer_request()
        self.version = version("openvino")
        self.precision = model.get_property("INFERENCE_PRECISION_HINT").get_type_name()

    def bind(self, inputs: list[Array]) -> Call:
        return lambda: self.request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


class OpenVinoDefault(OpenVino):
    """At the precision that it chooses, which is bf16 on a CPU that has instructions for it."""

    name = "openvino-default"
    keeps_precision = False
    hints: ClassVar[Mapping[str, str]] = {}


class TorchEager(Engine):
    name = "torch"
    can_be_held_to_avx2 = True

    @classmethod
    def applies_to(cls, workload: Workload) -> bool:
        has_function = type(workload).torch_function is not Workload.torch_function
        return workload.group.is_float and has_function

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


class Inductor(TorchEager):
    """Each workload has a process of its own, so none counts toward another's recompile limit."""

    name = "inductor"

    def __init__(self, workload: Workload, threads: int) -> None:
        import torch

        super().__init__(workload, threads)
        torch._dynamo.config.fail_on_recompile_limit_hit = True
        self.function = torch.compile(self.function, dynamic=True, options={"freezing": True})


class Iree(Engine):
    name = "iree"
    data_tiling = False
    #: It is shown as unable to run a workload that takes longer than this to compile.
    patience = 240

    @classmethod
    def applies_to(cls, workload: Workload) -> bool:
        return workload.group.is_float

    def __init__(self, workload: Workload, threads: int) -> None:
        from iree import runtime

        runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
        self.version = version("iree-base-compiler")
        self.runtime, self.config = runtime, runtime.Config("local-task")
        module = runtime.VmModule.mmap(self.config.vm_instance, str(self.compiled(workload)))
        name = next(name for name in module.function_names if "$" not in name and name != "__init")
        self.function = runtime.load_vm_module(module, self.config)[name]

    def compiled(self, workload: Workload) -> Path:
        """Both a module and a failure to make one are kept."""
        source, flags = workload.onnx_file(), iree_flags(self.data_tiling)
        key = zlib.crc32(f"{source}{self.version}{flags}".encode())
        module = CACHE / f"{workload.name}-{self.name}-{key:08x}.vmfb"
        text, failure = module.with_suffix(".mlir"), module.with_suffix(".failed")
        if not module.exists() and not failure.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            step = partial(subprocess.run, check=True, capture_output=True, timeout=self.patience)
            try:
                step([TOOLS / "iree-import-onnx", source, "-o", text])
                step([TOOLS / "iree-compile", *flags, text, "-o", module])
            except subprocess.TimeoutExpired:
                failure.write_text(f"it does not compile within {self.patience} s")
            except subprocess.CalledProcessError as error:
                reason = error.stderr.decode(errors="replace").partition("error: ")[2]
                failure.write_text(f"it does not compile: {reason.partition(chr(10))[0][:100]}")
            text.unlink(missing_ok=True)
        if failure.exists():
            raise RuntimeError(failure.read_text())
        return module

    def bind(self, inputs: list[Array]) -> Call:
        arguments = [self.runtime.asdevicearray(self.config.device, x) for x in inputs]
        return lambda: (
            results if isinstance(results := self.function(*arguments), tuple) else [results]
        )


class IreeTiled(Iree):
    name = "iree-tiled"
    data_tiling = True


class Xla(Engine):
    """It runs the workloads that are written in JAX too, and no real model is.

    It compiles again for each size, which is not timed.
    """

    name = "xla"

    @classmethod
    def applies_to(cls, workload: Workload) -> bool:
        return type(workload).jax_function is not Workload.jax_function

    def __init__(self, workload: Workload, threads: int) -> None:
        # It starts a thread for each CPU that it may use.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
        self.function, self.version = workload.jax_function(), version("jaxlib")

    def bind(self, inputs: list[Array]) -> Call:
        import jax

        arguments = jax.device_put(inputs)
        return lambda: jax.block_until_ready(self.function(*arguments))
