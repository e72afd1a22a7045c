"""Models with many quantized products, their plain twins in NumPy, and the machines for them."""

import functools
import re
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import pliant
from conformance.differential.machines import QEMU, Machine
from onnx_support import assert_same, declare
from pliant._command import EXECUTABLE

U8, I8, U4, I4 = np.uint8, np.int8, ml_dtypes.uint4, ml_dtypes.int4
F16, BF16, F32 = np.float16, ml_dtypes.bfloat16, np.float32

#: For each target, the oldest processor of QEMU's that runs it.
PROCESSORS = {"aarch64": "cortex-a53", "aarch64-dot": "neoverse-n1", "aarch64-i8mm": "max"}
GPU = "sm_80"


def on(*targets):
    return pytest.mark.parametrize("target", targets)


@functools.cache
def machine_for(target):
    if target in PROCESSORS:
        return Machine.emulated(target, (*QEMU, "-cpu", PROCESSORS[target]))
    return Machine(target, emulate=target == GPU)


def scheduled_kernels(model, *flags):
    """The tile kernel of each product, by its name in kernels/Table.def."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "m.onnx")
        onnx.save(model, path)
        command = [EXECUTABLE, "compile", path, "--emit=scheduled", "-o", f"{path}.mlir", *flags]
        subprocess.run(command, check=True)
        return re.findall(r'kernel = "(\w+)"', Path(f"{path}.mlir").read_text())


def weight_bytes(module):
    """The size of its section of weights, as docs/module-format.md lays it out."""
    with tempfile.TemporaryDirectory() as directory:
        module.save(Path(directory, "m.pliant"))
        content = Path(directory, "m.pliant").read_bytes()
    count = int.from_bytes(content[12:16], "little")
    sections = np.frombuffer(content, "<u4, <u4, <u8, <u8, <u8", count, 32).tolist()
    return sum(size for kind, _, _, size, _ in sections if kind == 4)


def is_integer(dtype):
    return "int" in np.dtype(dtype).name


def widened(x):
    return x.astype(np.int64 if is_integer(x.dtype) else np.float64)


def spread(parameter, x, axis, block_size=0):
    if block_size:
        return parameter.take(np.arange(x.shape[axis]) // block_size, axis)
    return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def dequantize(x, scale, zero=None, axis=1, block_size=0):
    centered = x if zero is None else x - spread(zero, x, axis, block_size)
    return centered * spread(scale, x, axis, block_size)


def convolve(x, w, pads=(0, 0, 0, 0), strides=(1, 1), dilations=(1, 1), group=1):
    x = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]])
    reach = [(size - 1) * step + 1 for size, step in zip(w.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    parts = zip(np.split(windows, group, 1), np.split(w, group), strict=True)
    return np.concatenate([np.einsum("nchwij,fcij->nfhw", *part) for part in parts], 1)


def matmul_integer(a, b, za=None, zb=None):
    if za is not None:
        a = a - (za[:, None] if za.ndim == 1 else za)
    return (a @ (b if zb is None else b - zb)).astype(np.int32)


def conv_integer(x, w, zx=None, zw=None, **window):
    w = w if zw is None else w - spread(zw, w, 0)
    return convolve(x if zx is None else x - zx, w, **window).astype(np.int32)


def round_by_blocks(x, size):
    """In f32, since a quotient's last bit can decide a tie."""
    blocks = np.split(x.astype(F32), range(size, x.shape[-1], size), -1)
    units = [np.abs(block).max(-1, keepdims=True) / F32(127) for block in blocks]
    codes = [np.nan_to_num(np.rint(b / unit)) for b, unit in zip(blocks, units, strict=True)]
    return np.concatenate([widened(q) * unit for q, unit in zip(codes, units, strict=True)], -1)


def unpacked(rows, bits):
    digits = rows[..., None] >> np.arange(0, 8, bits) & (1 << bits) - 1
    return digits.reshape(len(rows), -1)


def matmul_nbits(x, packed, scales, zeros=None, *, K, N, bits, block_size, accuracy_level=0):
    if zeros is None:
        zeros = np.full(scales.shape, 1 << bits - 1)
    elif is_integer(zeros.dtype):
        zeros = unpacked(zeros, bits)
    w = dequantize(unpacked(packed, bits)[:, :K], scales, zeros, 1, block_size)
    return (round_by_blocks(x, block_size) if accuracy_level == 4 else x) @ w.T


def quantize(x, scale, zero, dtype):
    limits = np.iinfo(dtype)
    return np.clip(np.rint(x / scale) + zero, limits.min, limits.max).astype(np.int64)


#: They take i64 and f64.
TWINS = {
    "Add": np.add,
    "Cast": lambda x, to: x.astype(np.float64),
    "Conv": convolve,
    "ConvInteger": conv_integer,
    "DequantizeLinear": lambda *inputs, output_dtype=0, **options: dequantize(*inputs, **options),
    "Gather": lambda table, indices: table[indices],
    "Gemm": lambda a, b, transB: a @ b.T,
    "MatMul": np.matmul,
    "MatMulInteger": matmul_integer,
    "MatMulNBits": matmul_nbits,
    "Mul": np.multiply,
    "QuantizeLinear": lambda *inputs, output_dtype: quantize(
        *inputs, onnx.helper.tensor_dtype_to_np_dtype(output_dtype)
    ),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": np.reshape,
    "Sub": np.subtract,
    "Transpose": lambda x, perm=None: x.transpose(perm),
}


class Graph:
    """Each method returns the name of a value. Those that no node reads are the outputs."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.inputs, self.weights, self.nodes = {}, {}, {}

    def draw(self, dtype, *shape):
        if not is_integer(dtype):
            return self.random.standard_normal(shape).astype(dtype)
        limits = ml_dtypes.iinfo(dtype)
        return self.random.integers(limits.min, limits.max + 1, shape).astype(dtype)

    def input(self, dtype, *shape, draw=None):
        """`draw` takes the dtype and the sizes."""
        name = f"x{len(self.inputs)}"
        self.inputs[name] = dtype, shape, draw or self.draw
        return name

    def constant(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(array)
        return name

    def weight(self, dtype, *shape):
        return self.constant(self.draw(dtype, *shape))

    def scales(self, *shape, dtype=F32):
        return self.constant(self.random.uniform(0.01, 0.03, shape).astype(dtype))

    def op(self, kind, *inputs, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes[name] = kind, inputs, attributes
        return name

    def outputs(self):
        read = {name for _, inputs, _ in self.nodes.values() for name in inputs}
        return [name for name in self.nodes if name not in read]

    def model(self):
        helper = onnx.helper
        nodes = [
            helper.make_node(
                kind,
                [x or "" for x in inputs],
                [name],
                domain="" if onnx.defs.has(kind) else "com.microsoft",
                **attributes,
            )
            for name, (kind, inputs, attributes) in self.nodes.items()
        ]
        inputs = [declare(name, dtype, shape) for name, (dtype, shape, _) in self.inputs.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs()]
        weights = [onnx.numpy_helper.from_array(x, name) for name, x in self.weights.items()]
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(nodes, "g", inputs, outputs, weights)
        return helper.make_model(graph, ir_version=11, opset_imports=opsets)

    def feeds(self, sizes):
        return [
            np.asarray(draw(dtype, *(sizes.get(size, size) for size in shape)), dtype)
            for dtype, shape, draw in self.inputs.values()
        ]

    def evaluate(self, feeds):
        given = self.weights | dict(zip(self.inputs, feeds, strict=True))
        values = {name: widened(x) for name, x in given.items()}
        with np.errstate(invalid="ignore"):
            for name, (kind, inputs, attributes) in self.nodes.items():
                values[name] = TWINS[kind](*map(values.get, inputs), **attributes)
        return [values[name] for name in self.outputs()]

    def describe(self, name):
        if name in self.nodes:
            kind, inputs, attributes = self.nodes[name]
            return f"{kind}{attributes or ''}({', '.join(map(self.describe, inputs))})"
        if name in self.weights:
            return f"constant {self.weights[name].dtype}{list(self.weights[name].shape)}"
        return f"{np.dtype(self.inputs[name][0])}{list(self.inputs[name][1])}" if name else "none"

    def check(self, target, calls, tolerance=1e-5):
        """Returns the module. Each call gives the named sizes. Integers must be equal."""
        machine = machine_for(target)
        module = pliant.compile(self.model(), target=target, emulate=machine.emulate)
        runs = [self.feeds(sizes) for sizes in calls]
        with tempfile.TemporaryDirectory() as directory:
            module.save(Path(directory, "m.pliant"))
            results = machine.run(module, Path(directory, "m.pliant"), 2, runs)
        for sizes, feeds, got in zip(calls, runs, results, strict=True):
            for name, ours, wanted in zip(self.outputs(), got, self.evaluate(feeds), strict=True):
                note = f"{self.describe(name)} at {sizes}"
                assert_same(widened(ours), widened(wanted), tolerance, note)
        return module

    def kernels(self, target):
        return scheduled_kernels(self.model(), f"--target={target}")

    def stored_bytes(self):
        return sum(len(weight.raw_data) for weight in self.model().graph.initializer)
