"""Write arithmetic on sizes, which PyTorch gives as nodes of a graph, as Python or as SymPy."""

import ast
import math
import operator
from collections.abc import Callable, Iterable
from functools import reduce
from itertools import pairwise
from typing import Any

import torch
from torch.utils._sympy.printers import PythonPrinter

from pliant._errors import CompileError
from pliant._torch.text import INT, Text, Value

_ON_FLOATS = ("sqrt", "log2", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")

#: What Python's functions on numbers are called in the dialect.
NUMBER_OPS: dict[Callable[..., Any], str] = {
    **{getattr(operator, name): f"aten.{name}" for name in ("add", "sub", "mul", "floordiv")},
    **{getattr(operator, name): f"aten.{name}" for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    operator.truediv: "aten.div",
    operator.mod: "aten.remainder",
    operator.pow: "aten.pow.int_to_int",
    operator.neg: "aten.neg.int",
    operator.and_: "aten.__and__.int",
    operator.or_: "aten.__or__.int",
    operator.xor: "aten.__xor__.int",
    operator.lshift: "aten.__lshift__.int",
    operator.rshift: "aten.__rshift__.int",
    operator.not_: "aten.__not__",
    operator.abs: "prim.abs.Scalar",
    round: "aten.round.Scalar",
    math.ceil: "aten.ceil.Scalar",
    math.floor: "aten.floor.Scalar",
    math.trunc: "aten.Int.Scalar",
    math.pow: "aten.pow.float",
    **{getattr(math, name): f"aten.{name}.float" for name in _ON_FLOATS},
    **{getattr(torch, f"_sym_{name}"): f"aten.{name}.float" for name in _ON_FLOATS},
    torch.sym_not: "aten.__not__",
    torch.sym_int: "aten.Int.Scalar",
    torch.sym_float: "aten.Float.Scalar",
    torch.sym_min: "prim.min",
    torch.sym_max: "prim.max",
}

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": operator.abs,
    "round": round,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "int": torch.sym_int,
    "float": torch.sym_float,
    "cast_symbool_to_symint_guardless": torch.sym_int,
    "BitwiseFn_bitwise_and": operator.and_,
    "BitwiseFn_bitwise_or": operator.or_,
    "BitwiseFn_bitwise_xor": operator.xor,
    **{f"math.{name}": getattr(math, name) for name in ("ceil", "floor", "trunc", *_ON_FLOATS)},
    **{f"torch.{f}": getattr(torch, f) for f in ("sym_min", "sym_max", "sym_float", "_sym_sqrt")},
}


def write_choice(text: Text, condition: Any, if_true: Any, if_false: Any, type: str) -> Value:
    position = text.call("aten.Int.bool", [condition], INT)
    return text.call("aten.__getitem__.t", [[if_false, if_true], position], type)


def write_python(text: Text, source: str, variable: Callable[[str], Any]) -> Any:
    """`variable` gets the source of each name. What is not known raises a `KeyError`."""

    def apply(function: Any, *operands: Any) -> Value:
        return text.call(NUMBER_OPS[function], operands, "!torch.number")

    def write(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.BinOp(left, op, right):
                return apply(_OPERATORS[type(op)], write(left), write(right))
            case ast.UnaryOp(op, operand):
                return apply(_OPERATORS[type(op)], write(operand))
            case ast.BoolOp(op, terms):
                return reduce(lambda a, b: apply(_OPERATORS[type(op)], a, b), map(write, terms))
            case ast.Compare(left, ops, rest):
                links = zip(ops, pairwise([left, *rest]), strict=True)
                tests = (apply(_OPERATORS[type(op)], write(a), write(b)) for op, (a, b) in links)
                return reduce(lambda a, b: apply(operator.and_, a, b), tests)
            case ast.IfExp(test, body, otherwise):
                sides = write(body), write(otherwise)
                return write_choice(text, write(test), *sides, "!torch.number")
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size")), axis):
                return text.call("aten.size.int", [write(tensor), write(axis)], INT)
            case ast.Call(name, [argument]):
                return apply(_FUNCTIONS[ast.unparse(name)], write(argument))
            case ast.Call(name, arguments):
                function = _FUNCTIONS[ast.unparse(name)]
                return reduce(lambda a, b: apply(function, a, b), map(write, arguments))
        return variable(ast.unparse(node))

    return write(ast.parse(source, mode="eval").body)


def linear_parts(expression: Any) -> tuple[Any, int, int] | None:
    """`(symbol, factor, offset)`, if the expression is `symbol * factor + offset`."""
    offset, scaled = expression.as_coeff_Add()
    factor, core = scaled.as_coeff_Mul()
    is_linear = core.is_Symbol and offset.is_Integer and factor.is_Integer
    return (core, int(factor), int(offset)) if is_linear else None


def write_traced(text: Text, number: Any, known: Callable[[], Iterable[tuple[Any, Any]]]) -> Any:
    """A number that the tracer worked out, such as a stride, which no node computes.

    `known` gives values with their examples, among whose sizes its symbols are looked for.
    """
    if not isinstance(number, torch.SymInt | torch.SymBool):
        return number

    def variable(name: str) -> Any:
        for value, example in known():
            is_tensor = isinstance(example, torch.Tensor)
            for axis, size in enumerate(example.shape if is_tensor else [example]):
                parts = linear_parts(size.node.expr) if isinstance(size, torch.SymInt) else None
                if parts and parts[0].name == name:
                    whole = text.call("aten.size.int", [value, axis], INT) if is_tensor else value
                    scaled = text.call("aten.sub", [whole, parts[2]], INT)
                    return text.call("aten.floordiv", [scaled, parts[1]], INT)
        raise KeyError(name)

    try:
        return write_python(text, PythonPrinter().doprint(number.node.expr), variable)
    except KeyError:
        raise CompileError(
            f"{text.place}: it needs {number}, which does not follow from the sizes of the inputs; "
            "export with contiguous examples"
        ) from None
