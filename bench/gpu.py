"""Checks and times Pliant's GPU code beside PyTorch.

    python bench/gpu.py prepare DIRECTORY --target sm_90   # where Pliant is built
    python DIRECTORY/gpu.py run DIRECTORY                  # where the GPU is

The first step fills a directory with this script, the runtime and compiled modules. The second
needs only that, an NVIDIA GPU, PyTorch and transformers. Weights are seeded, and made on each side.
"""

import argparse
import ctypes
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

RUNTIME = "libpliant_runtime.so.1"
CUDA = 2
WIDTH, HIDDEN, VOCABULARY = 4096, 14336, 1000

GRAPHS = {
    "product": "f (float16[m, k] a, float16[k, n] b) => (float16[m, n] c) { c = MatMul(a, b) }",
    "product_transposed": """f (float16[m, k] a, float16[n, k] b) => (float16[m, n] c) {
        c = Gemm <transB = 1> (a, b) }""",
    "product_f32": "f (float[m, k] a, float[k, n] b) => (float[m, n] c) { c = MatMul(a, b) }",
    "expert": f"""f (float16[tokens, {WIDTH}] x, float16[{HIDDEN}, {WIDTH}] gate,
            float16[{HIDDEN}, {WIDTH}] up, float16[{WIDTH}, {HIDDEN}] down)
            => (float16[tokens, {WIDTH}] y) {{
        gated = Gemm <transB = 1> (x, gate)
        opening = Sigmoid(gated)
        silu = Mul(gated, opening)
        raised = Gemm <transB = 1> (x, up)
        hidden = Mul(silu, raised)
        y = Gemm <transB = 1> (hidden, down) }}""",
}


def minilm() -> Any:
    """The layers of all-MiniLM-L6-v2. A small vocabulary keeps its module small."""
    from transformers import BertConfig, BertModel

    class Encoder(BertModel):  # type: ignore[misc]
        def forward(self, tokens: Any, mask: Any) -> Any:
            return super().forward(tokens, mask).last_hidden_state

    sizes = {"num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
    encoder = Encoder(
        BertConfig(vocab_size=VOCABULARY, hidden_size=384, **sizes), add_pooling_layer=False
    )
    generator = np.random.default_rng(0)
    for name, weight in sorted(encoder.named_parameters()):
        values = generator.normal("LayerNorm.weight" in name, 0.04, weight.shape)
        weight.data = torch.tensor(values, dtype=torch.float32)
    return encoder.eval()


def prepare(directory: Path, target: str) -> None:
    import onnx

    import pliant

    directory.mkdir(parents=True, exist_ok=True)
    shutil.copy(__file__, directory)
    shutil.copy(Path(__file__).parents[1] / "build/lib" / RUNTIME, directory)
    models = {
        name: onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> {graph}')
        for name, graph in GRAPHS.items()
    }
    example = (torch.ones(2, 9, dtype=torch.int64), torch.ones(2, 9, dtype=torch.int64))
    exported = torch.onnx.export(
        minilm(), example, dynamic_shapes=[{0: "batch", 1: "length"}] * 2, verbose=False
    )
    models["minilm"] = exported.model_proto
    for name, model in models.items():
        pliant.compile(model, target=target).save(directory / f"{name}.pliant")


class Device(ctypes.Structure):
    _fields_ = (("type", c_int32), ("index", c_int32))


class Result:
    """A tensor that the runtime has left on the GPU."""

    def __init__(self, library: ctypes.CDLL, value: c_void_p) -> None:
        self.library, self.value = library, value

    def __del__(self) -> None:
        self.library.pliant_value_release(self.value)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        library, value = self.library, self.value
        return {
            "version": 2,
            "shape": tuple(library.pliant_tensor_sizes(value)[: library.pliant_tensor_rank(value)]),
            "typestr": f"<f{library.pliant_dtype_bytes(library.pliant_tensor_dtype(value))}",
            "data": (library.pliant_tensor_data(value), False),
        }


class Module:
    """A module of one result, through the C API."""

    def __init__(self, path: Path) -> None:
        self.library = library = ctypes.CDLL(str(path.with_name(RUNTIME)))
        for name in (
            "module_load",
            "module_function",
            "function_input",
            "tensor_wrap",
            "tensor_data",
            "call",
        ):
            getattr(library, f"pliant_{name}").restype = c_void_p
        library.pliant_status_message.restype = c_char_p
        library.pliant_tensor_sizes.restype = ctypes.POINTER(c_int64)
        module = c_void_p()
        self.require(library.pliant_module_load(bytes(path), None, byref(module)))
        self.function = c_void_p(library.pliant_module_function(module, c_size_t(0)))

    def require(self, status: int | None) -> None:
        if status:
            raise RuntimeError(self.library.pliant_status_message(c_void_p(status)).decode())

    def bind(self, *tensors: Any) -> Callable[[], Result]:
        library = self.library
        inputs = (c_void_p * len(tensors))()
        for index, tensor in enumerate(tensors):
            dtype = library.pliant_port_dtype(
                c_void_p(library.pliant_function_input(self.function, c_size_t(index)))
            )
            sizes, value = (c_int64 * tensor.ndim)(*tensor.shape), c_void_p()
            data = c_void_p(tensor.data_ptr())
            self.require(
                library.pliant_tensor_wrap(
                    dtype, c_size_t(tensor.ndim), sizes, None, data, Device(CUDA, 0), byref(value)
                )
            )
            inputs[index] = value
        # A pliant_call_options, of which the last field keeps results on the device.
        options = (c_uint64 * 5)(40, 0, 0, 0, 1)

        def call() -> Result:
            result = c_void_p()
            self.require(
                library.pliant_call(
                    self.function,
                    options,
                    inputs,
                    c_size_t(len(tensors)),
                    byref(result),
                    c_size_t(1),
                )
            )
            return Result(library, result)

        return call


def expert(x: Any, gate: Any, up: Any, down: Any) -> Any:
    linear = torch.nn.functional.linear
    return linear(torch.nn.functional.silu(linear(x, gate)) * linear(x, up), down)


def cases() -> Iterator[tuple[str, str, Callable[..., Any], list[Any]]]:
    """Each has a module, a size, the same function in PyTorch, and inputs."""

    def random(*shape: int, dtype: Any = torch.float16) -> Any:
        return torch.randn(shape, device="cuda", dtype=dtype)

    for m, k, n in [
        (1, 1, 1),
        (17, 129, 15),
        (1000, 1001, 999),
        (1024,) * 3,
        (4096,) * 3,
        (5000, 4104, 3000),
        (8192,) * 3,
    ]:
        size = f"{m}x{k}x{n}"
        yield "product", size, torch.matmul, [random(m, k), random(k, n)]
        yield "product_transposed", size, torch.nn.functional.linear, [random(m, k), random(n, k)]
    for n in (129, 4096):
        yield (
            "product_f32",
            f"{n}x{n}x{n}",
            torch.matmul,
            [random(n, n, dtype=torch.float32) for _ in "ab"],
        )
    weights = [
        random(*shape) / shape[1] ** 0.5
        for shape in [(HIDDEN, WIDTH), (HIDDEN, WIDTH), (WIDTH, HIDDEN)]
    ]
    for count in (1, 4, 16, 64, 256):
        yield "expert", str(count), expert, [random(count, WIDTH), *weights]
    encoder = minilm().cuda()
    for batch, length in [(1, 16), (1, 128), (8, 128), (1, 512)]:
        tokens = torch.randint(VOCABULARY, (batch, length), device="cuda")
        yield "minilm", f"{batch}x{length}", encoder, [tokens, torch.ones_like(tokens)]


def seconds(call: Callable[[], Any]) -> float:
    """The median time until a result is ready, over a twentieth of a second."""
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.05:
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run(directory: Path) -> bool:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, median of 5 rounds")
    row = "{:20}{:>16}{:>11}{:>12}{:>8}{:>12}".format
    print(row("workload", "size", "Pliant ms", "PyTorch ms", "ratio", "difference"))
    modules = {path.stem: Module(path.resolve()) for path in directory.glob("*.pliant")}
    all_agree = True
    for name, size, function, inputs in cases():
        ours, theirs = modules[name].bind(*inputs), partial(function, *inputs)
        got, wanted = torch.as_tensor(ours(), device="cuda"), theirs()
        difference = float((got.float() - wanted.float()).abs().max() / wanted.abs().max())
        agrees = difference <= (2e-3 if wanted.dtype == torch.float16 else 1e-4)
        all_agree &= agrees
        rounds = [(seconds(ours), seconds(theirs)) for _ in range(5)]
        mine, rival = (statistics.median(times) for times in zip(*rounds, strict=True))
        times = f"{mine * 1e3:.3f}", f"{rival * 1e3:.3f}", f"{rival / mine:.2f}x"
        print(row(name, size, *times, f"{difference:.1e}"), "" if agrees else "WRONG", flush=True)
    return all_agree


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("step", choices=["prepare", "run"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--target", default="sm_90", choices=["sm_80", "sm_90"])
    options = parser.parse_args()
    if options.step == "prepare":
        prepare(options.directory, options.target)
        return 0
    with torch.inference_mode():
        return 0 if run(options.directory) else 1


if __name__ == "__main__":
    sys.exit(main())
