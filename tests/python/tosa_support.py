"""What the tests of TOSA share."""

import numpy as np

import pliant
from mlir_text import RNG

_NAMED = {"bool": "i1", "bfloat16": "bf16", "float8_e4m3fn": "f8E4M3FN", "float8_e5m2": "f8E5M2"}


def element_of(dtype):
    dtype = np.dtype(dtype)
    return _NAMED.get(dtype.name, f"{dtype.kind}{8 * dtype.itemsize}")


def integers(*shape, dtype=np.int8, low=None, high=None):
    """From `low` to `high`, both included. By default that is the whole range."""
    limits = np.iinfo(dtype)
    low, high = limits.min if low is None else low, limits.max if high is None else high
    return RNG.integers(low, high, shape, dtype, endpoint=True)


def one(value, dtype):
    """A constant operand of one element, such as a zero point."""
    return Constant(np.array([value], dtype))


class Constant:
    """An operand that is in the text. An array is an input, and a list is a `!tosa.shape`."""

    def __init__(self, values, element=None):
        self.values, self.element = values, element


def _type(x, sizes, element=None):
    return f"tensor<{''.join(f'{size}x' for size in sizes)}{element or element_of(x.dtype)}>"


def text_of(op, operands, results, attributes="", *, static=False):
    """A function of one op, by default with open input sizes. `results` are like `?x?xf32`."""
    arguments, lines, types = [], [], []
    for i, operand in enumerate(operands):
        if isinstance(operand, list):
            types.append(f"!tosa.shape<{len(operand)}>")
            values = f"dense<{operand or ''}> : tensor<{len(operand)}xindex>"
            lines.append(f"%x{i} = tosa.const_shape {{values = {values}}} : () -> {types[-1]}")
        elif isinstance(operand, Constant):
            types.append(_type(operand.values, operand.values.shape, operand.element))
            values = f"dense<{operand.values.tolist()}> : {types[-1]}"
            lines.append(f'%x{i} = "tosa.const"() <{{values = {values}}}> : () -> {types[-1]}')
        else:
            # TOSA wants a static size for what has one element by definition.
            is_fixed = static or operand.shape == (1,)
            types.append(_type(operand, operand.shape if is_fixed else "?" * operand.ndim))
            arguments.append(f"%x{i}: {types[-1]}")
    declared = ", ".join(f"tensor<{result}>" for result in results.split())
    names = ", ".join(f"%y{i}" for i in range(len(results.split())))
    used = ", ".join(f"%x{i}" for i in range(len(operands)))
    lines += [
        f"{names} = tosa.{op} {used} {{{attributes}}} : ({', '.join(types)}) -> ({declared})",
        f"return {names} : {declared}",
    ]
    body = "\n".join(lines)
    return f"func.func @main({', '.join(arguments)}) -> ({declared}) {{\n{body}\n}}"


def compile_op(op, operands, results, attributes=""):
    return pliant.compile(text_of(op, operands, results, attributes))


def run_op(op, operands, results, attributes=""):
    inputs = [operand for operand in operands if isinstance(operand, np.ndarray)]
    return compile_op(op, operands, results, attributes)(*inputs)


def arrays(**lists):
    return ", ".join(
        f"{name} = array<i64: {', '.join(map(str, values))}>" for name, values in lists.items()
    )


def rescaling(rounding="SINGLE_ROUND", scale32=True, **flags):
    flags = {"per_channel": False, "input_unsigned": False, "output_unsigned": False} | flags
    listed = (f"{name} = {str(on).lower()}" for name, on in {"scale32": scale32, **flags}.items())
    return f"rounding_mode = {rounding}, {', '.join(listed)}"
