"""The cases, by family. Operators that only work on shapes, sequences or control have none."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from bench.operators.case import Case, Constant, Function, below, floats, ints, normal
from bench.workload import Array

Cases = Iterator[Case]
F16, F32, F64 = np.float16, np.float32, np.float64
SQUARE = 768, 768
IMAGES = 1, 64, 96, 96


def _weights(*shape: int) -> tuple[Constant, torch.Tensor]:
    values = normal(*shape, seed=2)
    return Constant(values), torch.from_numpy(values)


def functions() -> Cases:
    def case(name: str, x: Array, opset: int = 22) -> Case:
        inverse = name.startswith("A") and name != "Abs"
        numpy = getattr(np, f"arc{name[1:]}" if inverse else name.lower(), None)
        return Case(name, x, numpy=numpy, torch=getattr(torch, name.lower()), opset=opset)

    for x in normal(*SQUARE), normal(*SQUARE, dtype=F64):
        for name in "Exp", "Erf", "Tanh", "Sigmoid", "Sin", "Cos", "Tan", "Atan", "Sinh", "Asinh":
            yield case(name, x)
        yield from (case(name, np.tanh(x) * 0.99) for name in ("Asin", "Acos", "Atanh"))
        yield from (case(name, 1 + abs(x)) for name in ("Log", "Sqrt", "Acosh", "Cosh"))
        yield Case("Pow", abs(x), x.T.copy(), numpy=np.power, torch=torch.pow)
        yield Case("Mod", x, x.T + 9, fmod=1, numpy=np.fmod, torch=torch.fmod)
    yield from (case(name, normal(*SQUARE)) for name in ("Abs", "Floor", "Round", "Sign"))
    yield from (case(name, normal(*SQUARE, dtype=F16)) for name in ("Exp", "Tanh"))


def activations() -> Cases:
    x = normal(*SQUARE)
    for name in "Relu", "Elu", "Selu", "Gelu", "Mish", "Softplus", "Softsign", "HardSwish":
        yield Case(name, x, torch=getattr(functional, name.lower()))
    yield Case("LeakyRelu", x, torch=functional.leaky_relu)
    yield Case("Clip", x, Constant(F32(-1)), Constant(F32(1)), torch=lambda x: x.clip(-1, 1))
    slopes, theirs = _weights(64, 1, 1)
    yield Case("PRelu", normal(*IMAGES), slopes, torch=lambda x: x.prelu(theirs.ravel()), fixed=[1])


def arithmetic() -> Cases:
    for dtype in F32, F16, F64, np.int32, np.int64, np.uint8:
        a, b = normal(*SQUARE, dtype=dtype), normal(*SQUARE, dtype=dtype, seed=1)
        yield Case("Add", a, b, numpy=np.add, torch=torch.add)
        yield Case("Less", a, b, numpy=np.less, torch=torch.less)
    x, y, whole = normal(*SQUARE), normal(*SQUARE, seed=1), normal(*SQUARE, dtype=np.int32)
    multiply = partial(Case, "Mul", numpy=np.multiply, torch=torch.mul)
    yield multiply(x, normal(768), note="by a row")
    yield multiply(x, normal(768, 1), note="by a column")
    yield multiply(normal(200_000, 3), normal(200_000, 3, seed=1))
    yield multiply(normal(200_000, 3), normal(3), note="by a row")
    yield multiply(normal(200_000, 3), normal(3), note="by a fixed row", fixed=[1])
    yield multiply(normal(8, 512, 7, 7), normal(8, 512, 1, 1), note="by channel")
    yield Case("Div", x, y, numpy=np.divide, torch=torch.div)
    yield Case("Max", x, y, numpy=np.maximum, torch=torch.maximum)
    yield Case("Div", whole, abs(whole.T) + 1, torch=partial(torch.div, rounding_mode="trunc"))
    yield Case("Mod", whole.astype(np.int64), ints(7), numpy=lambda x: x % 7, torch=lambda x: x % 7)
    yield Case("Where", x > 0, x, y, numpy=np.where, torch=torch.where)
    yield Case("And", x > 0, y > 0, numpy=np.logical_and, torch=torch.logical_and)
    yield Case("BitwiseXor", whole, whole.T.copy(), numpy=np.bitwise_xor, torch=torch.bitwise_xor)
    yield Case("IsNaN", x, numpy=np.isnan, torch=torch.isnan)
    yield Case("Cast", x, to=10, note="to float16", torch=torch.Tensor.half)
    yield Case("Cast", x, to=7, note="to int64", torch=torch.Tensor.long)
    yield Case("Cast", below(256, *SQUARE, dtype=np.uint8), to=1, torch=torch.Tensor.float)


def reductions() -> Cases:
    def along(name: str, x: Array, axis: int, method: str, /, **more: Any) -> Case:
        attributes: dict[str, Any] = {"axis": axis} if name.startswith("Arg") else {}
        axes = [] if attributes else [ints(axis)]
        return Case(
            name,
            x,
            *axes,
            note=f"axis {axis}",
            numpy=lambda x: getattr(np, method)(x, axis),
            torch=lambda x: getattr(torch, method)(x, axis),
            **attributes | more,
        )

    shapes = [((1 << 21,), 0), ((1024, 1024), 1), ((1024, 1024), 0), ((64, 256, 64), 1)]
    shapes += [((200_000, 4), 1), ((200_000, 4), 0)]
    for shape, axis in shapes:
        for name, method in ("ReduceSum", "sum"), ("ReduceMax", "amax"), ("ArgMax", "argmax"):
            yield along(name, normal(*shape), axis, method, tolerance=1e-3)
    for dtype in F16, F64, np.int32:
        yield along("ReduceSum", normal(1024, 1024, dtype=dtype), 1, "sum")
        yield along("ArgMin", normal(1024, 1024, dtype=dtype), 1, "argmin")
    x = normal(*SQUARE)
    yield along("ReduceProd", 1 + x / 100, 1, "prod")
    yield Case("ReduceL2", x, ints(1), torch=lambda x: x.norm(dim=1))
    yield Case("ReduceLogSumExp", x, ints(1), torch=lambda x: x.logsumexp(1))
    yield Case(
        "ReduceMean", normal(8, 64, 32, 32), ints(0, 2, 3), torch=lambda x: x.mean((0, 2, 3))
    )


def scans() -> Cases:
    shapes = [((1 << 20,), 0), (SQUARE, 1), (SQUARE, 0), ((64, 128, 64), 1)]
    for x, axis in [*((normal(*it), axis) for it, axis in shapes), (below(2, *SQUARE), 1)]:
        yield Case(
            "CumSum",
            x,
            Constant(np.int64(axis)),
            note=f"axis {axis}",
            numpy=partial(np.cumsum, axis=axis),
            torch=partial(torch.cumsum, dim=axis),
            tolerance=1e-3,
        )
    for share, threshold in ("few", 2.5), ("half", 0):
        mask = normal(*SQUARE) > threshold
        yield Case("NonZero", mask, note=share, numpy=np.nonzero, torch=torch.nonzero)
    x = normal(1 << 19)
    yield Case("Compress", x, x > 0, numpy=lambda x, m: x.compress(m), torch=torch.masked_select)


def norms() -> Cases:
    for shape, axis in (SQUARE, 1), (SQUARE, 0), ((1, 150_000), 1), ((50_000, 10), 1), (IMAGES, 1):
        rival = partial(torch.softmax, dim=axis)
        yield Case("Softmax", normal(*shape), axis=axis, note=f"axis {axis}", torch=rival)
    x, images = normal(*SQUARE), normal(*IMAGES)
    yield Case("LogSoftmax", x, torch=lambda x: x.log_softmax(1))
    yield Case("Hardmax", x)
    yield Case("LpNormalization", x, torch=functional.normalize)
    gain, theirs = _weights(768)
    layer_norm = partial(functional.layer_norm, normalized_shape=[768], weight=theirs, bias=theirs)
    yield Case("LayerNormalization", x, gain, gain, fixed=[1], torch=layer_norm)
    yield Case("RMSNormalization", x, gain, fixed=[1], opset=23)
    gain, theirs = _weights(64)
    per_channel = partial(Case, fixed=[1])
    yield per_channel("BatchNormalization", images, gain, gain, gain, Constant(np.ones(64, F32)))
    rival = partial(functional.instance_norm, weight=theirs, bias=theirs)
    yield per_channel("InstanceNormalization", images, gain, gain, torch=rival)
    rival = partial(functional.group_norm, num_groups=8, weight=theirs, bias=theirs)
    yield per_channel("GroupNormalization", images, gain, gain, num_groups=8, torch=rival)
    yield per_channel("LRN", images, size=5)
    labels = below(768, 768)
    yield Case("SoftmaxCrossEntropyLoss", x, labels, torch=functional.cross_entropy)


def sorts() -> Cases:
    def top(x: Array, k: int, axis: int = -1) -> Case:
        is_sort = k == x.shape[axis]
        return Case(
            "TopK",
            x,
            ints(k),
            axis=axis,
            outputs=2,
            note=f"k {k}, axis {axis}",
            numpy=partial(np.argsort, axis=axis) if is_sort else None,
            torch=partial(torch.topk, k=k, dim=axis),
        )

    for dtype in F32, F64:
        yield top(normal(200_000, dtype=dtype), 200_000)
    yield top(below(50_000, 200_000), 200_000)
    yield from (top(normal(200, 1000), k) for k in (1, 10, 100, 1000))
    yield top(normal(20_000, 32), 4)
    yield top(normal(10_000, 16), 16)
    yield top(normal(1000, 200), 10, axis=0)
    yield from (top(normal(1, 150_000), k) for k in (50, 2000))
    unique = partial(np.unique, return_index=True, return_inverse=True, return_counts=True)
    for x in below(1000, 100_000), normal(100_000):
        yield Case("Unique", x, outputs=4, numpy=unique)
    corners = abs(normal(1, 5000, 2)) * 300
    boxes = np.concatenate([corners, corners + 20 + abs(normal(1, 5000, 2, seed=1)) * 40], 2)
    for classes, least in (1, 0.0), (80, 0.6):
        scores, limits = abs(normal(1, classes, 5000)) / 4, (ints(300), floats(0.45), floats(least))
        yield Case("NonMaxSuppression", boxes, scores, *limits, note=f"{classes} classes")


def movement() -> Cases:
    def transpose(x: Array, *order: int, fixed: tuple[int, ...] = ()) -> Case:
        return Case(
            "Transpose",
            x,
            perm=order,
            note=str(order),
            fixed=fixed,
            numpy=lambda x: x.transpose(order).copy(),
            torch=lambda x: x.permute(order).contiguous(),
        )

    for dtype in F32, F16, F64, np.uint8:
        yield transpose(normal(1000, 1200, dtype=dtype), 1, 0)
    x, images = normal(*SQUARE), normal(*IMAGES)
    yield transpose(images, 0, 2, 3, 1)
    yield transpose(images, 0, 3, 1, 2)
    yield transpose(normal(4, 256, 12, 64), 0, 2, 1, 3)
    yield transpose(normal(1, 480, 640, 3), 0, 3, 1, 2, fixed=(3,))
    yield transpose(normal(1, 3, 480, 640), 0, 2, 3, 1, fixed=(1,))
    for shapes, axis in [
        ([(512, 768)] * 2, 0),
        ([(768, 500), (768, 12), (768, 256)], 1),
        ([(2048, 16 + n) for n in range(12)], 1),
        ([(100_000, 1)] * 4, 1),
    ]:
        yield Case(
            "Concat",
            *(normal(*shape, seed=seed) for seed, shape in enumerate(shapes)),
            axis=axis,
            note=f"{len(shapes)} parts, axis {axis}",
            numpy=lambda *parts, axis=axis: np.concatenate(parts, axis),
            torch=lambda *parts, axis=axis: torch.cat(parts, axis),
        )
    yield Case("Split", x, axis=1, num_outputs=3, outputs=3)
    for step in 2, 3, -1:
        bounds = (ints(0), ints(768)) if step > 0 else (ints(767), ints(-769))
        strided = lambda x, step=step: x[:, ::step].copy()  # noqa: E731
        yield Case("Slice", x, *bounds, ints(1), ints(step), note=f"step {step}", numpy=strided)
    yield Case("Tile", normal(96, 96), ints(8, 8), torch=lambda x: x.repeat(8, 8))
    yield Case("Tile", normal(50_000, 3), ints(1, 4), torch=lambda x: x.repeat(1, 4))
    yield Case("Expand", normal(768, 1), ints(*SQUARE), torch=lambda x: x.repeat(1, 768))
    modes = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
    for mode, theirs in modes.items():
        rival = partial(functional.pad, pad=[3] * 4, mode=theirs)
        yield Case("Pad", images, ints(0, 0, 3, 3, 0, 0, 3, 3), mode=mode, note=mode, torch=rival)
    shuffle = partial(functional.pixel_shuffle, upscale_factor=2)
    yield Case("DepthToSpace", images, blocksize=2, mode="CRD", torch=shuffle)
    yield Case("SpaceToDepth", images, blocksize=2)
    yield Case("Trilu", x, numpy=np.triu, torch=torch.triu)
    yield Case("ReverseSequence", normal(128, 32, 128), 1 + below(128, 32))


def indexing() -> Cases:
    x, table, rows = normal(*SQUARE), normal(20_000, 128), below(20_000, 4000)
    yield Case("Gather", table, rows, note="rows", torch=lambda x, i: x.index_select(0, i))
    columns = partial(np.take, axis=1)
    yield Case("Gather", x, below(768, 500), axis=1, note="columns", numpy=columns)
    yield Case("Gather", normal(100_000), below(100_000, 500_000), numpy=np.take, torch=torch.take)
    yield Case("GatherND", x, below(768, 200_000, 2), fixed=[1])
    shuffled = np.argsort(normal(*SQUARE, seed=1), 1)
    for axis, places in enumerate([shuffled.T.copy(), shuffled]):
        case = partial(Case, axis=axis, note=f"axis {axis}")
        yield case("GatherElements", x, places, torch=lambda x, i, axis=axis: x.gather(axis, i))
        rival = lambda x, i, new, axis=axis: x.scatter(axis, i, new)  # noqa: E731
        yield case("ScatterElements", x, places, x, torch=rival)
    yield Case(
        "ScatterND",
        table,
        rows[:, None],
        normal(4000, 128),
        reduction="add",
        fixed=[1],
        torch=lambda x, i, new: x.index_add(0, i[:, 0], new),
    )
    yield Case("OneHot", below(100, 5000), ints(100), floats(0, 1))
    cache = normal(1, 8, 1024, 64)
    yield Case("TensorScatter", cache, normal(1, 8, 1, 64), below(1024, 1), opset=24)


def pools() -> Cases:
    images = normal(*IMAGES)
    rivals: dict[str, Function] = {
        "MaxPool": functional.max_pool2d,
        "AveragePool": partial(functional.avg_pool2d, count_include_pad=False),
    }
    for name, rival in rivals.items():
        for size, stride in (2, 2), (3, 1), (3, 2), (4, 4), (13, 1):
            pad = size // 2 if size % 2 else 0
            yield Case(
                name,
                images,
                kernel_shape=[size] * 2,
                strides=[stride] * 2,
                pads=[pad] * 4,
                note=f"{size}x{size}, stride {stride}",
                fixed=[1],
                torch=partial(rival, kernel_size=size, stride=stride, padding=pad),
            )
    yield Case("MaxPool", normal(4, 64, 4000), kernel_shape=[3], strides=[3], fixed=[1])
    yield Case("MaxPool", images, kernel_shape=[2, 2], strides=[2, 2], outputs=2, note="positions")
    yield Case("LpPool", images, kernel_shape=[3, 3])
    yield Case("GlobalAveragePool", normal(8, 1024, 7, 7), torch=lambda x: x.mean((2, 3)))
    yield Case("GlobalMaxPool", images, torch=lambda x: x.amax((2, 3)))


def convolutions() -> Cases:
    def case(
        x: Array, outputs: int, size: int, stride: int = 1, dilation: int = 1, groups: int = 1
    ) -> Case:
        axes, pad = x.ndim - 2, size // 2 * dilation
        weights, theirs = _weights(outputs, x.shape[1] // groups, *[size] * axes)
        convolve = getattr(functional, f"conv{axes}d")
        return Case(
            "Conv",
            x,
            weights,
            strides=[stride] * axes,
            dilations=[dilation] * axes,
            pads=[pad] * 2 * axes,
            group=groups,
            note=f"to {outputs}, size {size}, stride {stride}, dilated {dilation}, {groups} groups",
            fixed=[1],
            torch=lambda x: convolve(x, theirs, None, stride, pad, dilation, groups),
        )

    def transposed(x: Array, outputs: int, size: int, stride: int) -> Case:
        axes, pad = x.ndim - 2, (size - stride) // 2
        weights, theirs = _weights(x.shape[1], outputs, *[size] * axes)
        convolve = getattr(functional, f"conv_transpose{axes}d")
        return Case(
            "ConvTranspose",
            x,
            weights,
            strides=[stride] * axes,
            pads=[pad] * 2 * axes,
            note=f"to {outputs}, size {size}, stride {stride}",
            fixed=[1],
            torch=lambda x: convolve(x, theirs, None, stride, pad),
        )

    x, sound = normal(1, 96, 56, 56), normal(1, 128, 2000)
    yield from (case(x, 96, size) for size in (1, 3, 5))
    yield case(x, 96, 3, stride=2)
    yield case(x, 96, 3, dilation=2)
    yield case(x, 96, 3, groups=8)
    yield from (case(x, 96, size, groups=96) for size in (3, 5, 7, 13))
    yield case(x, 96, 3, stride=2, groups=96)
    yield case(normal(1, 3, 224, 224), 64, 7, stride=2)
    yield case(normal(1, 3, 224, 224), 192, 16, stride=16)
    yield case(normal(1, 32, 128, 128), 3, 3)
    yield case(normal(1, 16, 16, 32, 32), 32, 3)
    yield case(sound, 128, 7, dilation=3)
    yield case(sound, 128, 31, groups=128)
    yield case(normal(1, 1, 32_000), 256, 10, stride=5)
    yield transposed(x, 48, 2, 2)
    yield transposed(x, 48, 4, 2)
    yield transposed(sound, 64, 12, 6)
    yield Case("Col2Im", normal(1, 288, 62 * 62), ints(64, 64), ints(3, 3), fixed=[1])


def images() -> Cases:
    def resize(x: Array, mode: str, scale: float, **attributes: Any) -> Case:
        theirs = {"nearest": "nearest-exact", "linear": "bilinear", "cubic": "bicubic"}[mode]
        return Case(
            "Resize",
            x,
            None,
            floats(1, 1, scale, scale),
            mode=mode,
            note=f"{mode}, by {scale} {' '.join(attributes)}",
            torch=partial(functional.interpolate, scale_factor=scale, mode=theirs, **attributes),
            **attributes,
        )

    x, photo = normal(1, 64, 48, 48), normal(1, 3, 480, 640)
    yield from (resize(x, mode, 2) for mode in ("nearest", "linear", "cubic"))
    yield resize(x, "nearest", 1.5)
    yield resize(photo, "linear", 0.5)
    yield resize(photo, "linear", 0.25, antialias=True)
    grid = np.tanh(normal(1, 64, 64, 2))
    for mode, theirs in ("nearest", "nearest"), ("linear", "bilinear"):
        rival = partial(functional.grid_sample, mode=theirs, align_corners=False)
        yield Case("GridSample", x, grid, mode=mode, note=mode, fixed=[3], torch=rival)
    yield Case("AffineGrid", normal(4, 2, 3), ints(4, 1, 256, 256), fixed=[1, 2])
    corners = abs(normal(100, 2)) * 8
    regions = np.concatenate([corners, corners + 14], 1)
    pooled: dict[str, Any] = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield Case("RoiAlign", x, regions, np.zeros(100, np.int64), **pooled)


def products() -> Cases:
    def matmul(a: Array, b: Array, note: str = "") -> Case:
        return Case("MatMul", a, b, note=note or str(b.shape), numpy=np.matmul, torch=torch.matmul)

    for dtype in F32, F64:
        yield matmul(normal(400, 400, dtype=dtype), normal(400, 400, dtype=dtype, seed=1))
    for batch, side in (20_000, 3), (5000, 8), (500, 32):
        yield matmul(normal(batch, side, side), normal(batch, side, side, seed=1))
    yield matmul(normal(1000, 1000), normal(1000))
    yield matmul(normal(1000), normal(1000, 1000))
    yield matmul(normal(100_000, 3), normal(3, 3))
    yield matmul(normal(8, 100_000), normal(100_000, 8))
    a = normal(400, 400)
    yield Case("Gemm", a, a, transA=1, note="A transposed", torch=lambda a, b: a.T @ b)
    yield Case("Gemm", a, a, transB=1, note="B transposed", torch=lambda a, b: a @ b.T)
    x = normal(8, 128, 8, 64)
    for equation in "bihd,bjhd->bhij", "bihd,bihd->bh":
        rival = partial(torch.einsum, equation)
        yield Case("Einsum", x, x, equation=equation, note=equation, torch=rival)
    yield Case("Det", normal(5000, 4, 4), numpy=np.linalg.det, torch=torch.det, tolerance=1e-3)
    q = normal(1, 8, 512, 64)
    attend = functional.scaled_dot_product_attention
    yield Case("Attention", q, q, q, fixed=[1, 3], opset=23, torch=attend)
    turns = normal(1, 512, 32)
    yield Case("RotaryEmbedding", q, turns, turns, opset=23)
    for name, gates in ("GRU", 3), ("LSTM", 4):
        w, r = (Constant(normal(1, gates * 128, 128, seed=seed) / 16) for seed in (1, 2))
        yield Case(name, normal(50, 8, 128), w, r, hidden_size=128, fixed=[2])


def quantization() -> Cases:
    x, codes = normal(*SQUARE), below(128, *SQUARE, dtype=np.uint8)
    scale, zero = Constant(F32(0.03)), Constant(np.uint8(128))
    yield Case("QuantizeLinear", x, scale, zero, tolerance=0.01)
    yield Case("DequantizeLinear", codes, scale, zero)
    yield Case("DynamicQuantizeLinear", x, outputs=3, tolerance=0.01)
    yield Case("MatMulInteger", codes, Constant(normal(*SQUARE, dtype=np.int8)), fixed=[1])
    filters = Constant(normal(64, 64, 3, 3, dtype=np.int8))
    yield Case("ConvInteger", below(128, 1, 64, 56, 56, dtype=np.uint8), filters, fixed=[1])


def signals() -> Cases:
    def complex_parts(x: Array) -> Array:
        return x.view(np.complex64)[..., 0]

    axis = Constant(np.int64(1))
    for rows, length in (256, 1024), (500, 400), (1, 65_536), (64, 1009):
        yield Case(
            "DFT",
            normal(rows, length, 1),
            None,
            axis,
            onesided=1,
            fixed=[2],
            note="real",
            numpy=lambda x: np.fft.rfft(x[..., 0]),
            torch=lambda x: torch.fft.rfft(x[..., 0]),
            tolerance=1e-3,
        )
    yield Case(
        "DFT",
        normal(256, 512, 2),
        None,
        axis,
        fixed=[1, 2],
        note="complex, fixed",
        numpy=lambda x: np.fft.fft(complex_parts(x)),
        torch=lambda x: torch.fft.fft(torch.view_as_complex(x)),
    )
    for length, step in (400, 160), (1024, 256):
        window = np.hanning(length).astype(F32)
        options = {"window": torch.from_numpy(window), "center": False, "return_complex": True}
        stft = partial(torch.stft, n_fft=length, hop_length=step, **options)
        yield Case(
            "STFT",
            normal(1, 80_000, 1),
            Constant(np.int64(step)),
            Constant(window),
            fixed=[2],
            note=f"frames of {length}",
            torch=lambda x, stft=stft: stft(x[..., 0]),
            tolerance=1e-3,
        )


def random_numbers() -> Cases:
    """No two engines draw the same numbers, so only the shapes are compared."""
    x, anything = normal(*SQUARE), float("inf")
    yield Case("RandomUniformLike", x, torch=torch.rand_like, tolerance=anything)
    yield Case("RandomNormalLike", x, torch=torch.randn_like, tolerance=anything)
    yield Case("Multinomial", normal(16, 30_000), tolerance=anything)


def ragged_products() -> Cases:
    """Two variable matrices, with sizes from 1 to 2,048. These have a figure of their own."""
    for m, k, n in np.random.default_rng(0).integers(1, 2049, (50, 3)).tolist():
        a, b = normal(m, k), normal(k, n, seed=1)
        yield Case("MatMul", a, b, note=f"by [{k}x{n}]", numpy=np.matmul, torch=torch.matmul)


FAMILIES: list[Callable[[], Cases]] = [
    *(functions, activations, arithmetic, reductions, scans, norms, sorts, movement, indexing),
    *(pools, convolutions, images, products, quantization, signals, random_numbers),
]
