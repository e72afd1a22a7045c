"""Ops that PyTorch cannot decompose, or whose decompositions differ from eager PyTorch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch._export.utils import _special_op_to_preserve_cia
from torch._ops import OpOverload
from torch._prims_common import suggest_memory_format
from torch.export.exported_program import _override_composite_implicit_decomp
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.overrides import TorchFunctionMode

from pliant._torch.layout import hints

aten = torch.ops.aten

#: For each op on lists whose name is not that of the op on one tensor.
_ON_ONE_TENSOR: dict[str, Callable[..., Any]] = {
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "powsum": lambda x, ord=2, dtype=None: x.to(dtype).abs().pow(ord).sum(),
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
    "copy": aten.copy.default,
    "zero": torch.zeros_like,
}


def _for_each(function: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
    """An argument that is a list has one item for each call, and any other is for all of them."""
    count = next(len(x) for x in args if isinstance(x, list | tuple))
    columns = [x if isinstance(x, list | tuple) else [x] * count for x in args]
    return [function(*row, **kwargs) for row in zip(*columns, strict=True)]


def _with_factors(function: Callable[..., Any], xs: Any, ys: Any, zs: Any, factors: Any) -> Any:
    """`addcmul` or `addcdiv`, with a vector of factors."""
    return [x + function(factors[i] * ys[i], zs[i]).to(x.dtype) for i, x in enumerate(xs)]


def foreach_decompositions() -> dict[OpOverload, Callable[..., Any]]:
    table: dict[OpOverload, Callable[..., Any]] = {}
    for full_name in torch._C._dispatch_get_all_op_names():
        if full_name.startswith("aten::_foreach_"):
            name, _, overload = full_name.removeprefix("aten::_foreach_").partition(".")
            op = getattr(getattr(aten, f"_foreach_{name}"), overload or "default")
            function = _ON_ONE_TENSOR.get(name) or getattr(torch, name, None)
            if function and not op._schema.is_mutable:
                table[op] = partial(_for_each, function)
    table[aten._foreach_addcmul.Tensor] = partial(_with_factors, torch.mul)
    table[aten._foreach_addcdiv.Tensor] = partial(_with_factors, torch.div)
    return table


def _roll(x: torch.Tensor, shifts: Sequence[Any], axes: Sequence[int] = ()) -> torch.Tensor:
    if not axes:
        return _roll(x.reshape(-1), shifts, [0]).view(x.shape)
    for shift, axis in zip(shifts, axes, strict=True):
        length = x.shape[axis]
        start = (length - shift) % torch.sym_max(length, 1)
        x = torch.cat([x.narrow(axis, start, length - start), x.narrow(axis, 0, start)], axis)
    return x


def _channel_shuffle(x: torch.Tensor, groups: int) -> torch.Tensor:
    shuffled = x.unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2)
    return shuffled.clone(memory_format=suggest_memory_format(x))


def _log_sigmoid(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    x = x.contiguous()
    power = torch.exp(-x.abs())
    return x.clamp_max(0) - power.log1p(), power


#: PyTorch traces these with other strides than its kernels give them.
WITH_EAGER_STRIDES: dict[OpOverload, Callable[..., Any]] = {
    aten.roll.default: _roll,
    aten.channel_shuffle.default: _channel_shuffle,
    aten.log_sigmoid_forward.default: _log_sigmoid,
}


@contextmanager
def composites_kept_whole() -> Iterator[None]:
    """`torch.compile` decomposes these whatever its table says.

    A resize would then pick other pixels, and torchao's codes would pass for plain integers.
    """
    names = [f"upsample_nearest{rank}d" for rank in (1, 2, 3)]
    names += [f"_upsample_nearest_exact{rank}d" for rank in (1, 2, 3)]
    names += [f"upsample_{kind}" for kind in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d")]
    kept = [getattr(aten, name).vec for name in names]
    # They exist only once torchao has been imported.
    affine = "quantize_affine", "dequantize_affine", "choose_qparams_affine"
    kept += [op.default for name in affine if (op := getattr(torch.ops.torchao, name, None))]
    with _override_composite_implicit_decomp(dict.fromkeys(kept, _special_op_to_preserve_cia)):
        yield


def _resized(x: torch.Tensor, shape: Sequence[Any], memory_format: Any = None) -> torch.Tensor:
    if memory_format is None and statically_known_true(sym_eq(tuple(shape), tuple(x.shape))):
        return x
    model = torch.empty(shape, device="meta", memory_format=memory_format)
    held = x.untyped_storage().nbytes() // x.element_size() - x.storage_offset()
    (missing,) = hints([model.numel() - held])
    if missing > 0:
        x = torch.constant_pad_nd(x.as_strided([held], [1]), [0, model.numel() - held])
    return x.as_strided(shape, model.stride())


class ResizesAsViews(TorchFunctionMode):  # type: ignore[misc]
    """PyTorch cannot functionalize `resize_` on symbolic sizes.

    In an exported graph, later ops use the op's result, so a view can take its place.
    """

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is aten.resize_.default:
            return _resized(*args, **kwargs or {})
        if op is aten.resize_as_.default:
            return _resized(args[0], args[1].shape, **kwargs or {})
        return op(*args, **kwargs or {})
