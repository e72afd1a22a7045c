"""Write what export assumed about the sizes of a program's inputs, to be checked on each call."""

import ast
import math
import operator
import warnings
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import torch

from pliant._errors import CompileWarning
from pliant._torch.graph import NUMBER_OPS
from pliant._torch.text import INT, Text, Value, quoted

_OPERATORS = {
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
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS = {
    "abs": operator.abs,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "float": torch.sym_float,
    **{f"math.{name}": getattr(math, name) for name in ("ceil", "floor", "trunc", "sqrt")},
    **{f"torch.{name}": getattr(torch, name) for name in ("sym_min", "sym_max", "sym_float")},
}


def _label(size: torch.SymInt, symbol: Any) -> str:
    """The name of the symbol's `Dim`, which a saved program has lost."""
    environment = size.node.shape_env
    sources = environment.var_to_sources.get(symbol, [])
    names = (environment.source_name_to_debug_name.get(source.name) for source in sources)
    return next((name for name in names if name and name.isidentifier()), str(symbol))


def write_shapes(
    text: Text, inputs: Sequence[tuple[Value, Any]], ranges: Mapping[Any, Any]
) -> None:
    """Name the inputs' sizes, bound them and relate them. Each input comes with its example."""
    symbols: dict[Any, Value] = {}

    def symbol_for(key: Any, label: str) -> str:
        if key not in symbols:
            lowest, highest = (
                (ranges[key].lower, ranges[key].upper) if key in ranges else (0, math.inf)
            )
            bounds = {"min_val": str(max(lowest, 0)), "max_val": str(min(highest, 2**63 - 1))}
            symbols[key] = text.call("symbolic_int", [], INT, symbol_name=quoted(label), **bounds)
        return f"s{list(symbols).index(key)}"

    def formula(size: int | torch.SymInt) -> str:
        expression = size.node.expr if isinstance(size, torch.SymInt) else size
        if isinstance(expression, int) or expression.is_number:
            return str(expression)
        offset, scaled = expression.as_coeff_Add()
        factor, core = scaled.as_coeff_Mul()
        # Any other relation is among the guards.
        if not (core.is_Symbol and offset.is_Integer and factor.is_Integer):
            return symbol_for(expression, str(expression))
        return f"{symbol_for(core, _label(size, core))} * {factor} + {offset}"

    for value, example in inputs:
        if isinstance(example, torch.Tensor):
            sizes = ", ".join(map(formula, example.shape))
            names = ", ".join(f"s{number}" for number in range(len(symbols)))
            shape = f"affine_map<()[{names}] -> ({sizes})>"
            text.emit(
                "torch.bind_symbolic_shape", [value, *symbols.values()], shape_expressions=shape
            )
        elif isinstance(example, torch.SymInt) and example.node.expr in ranges:
            bounds = ranges[example.node.expr]
            limits = [int(b) if b.is_Integer else None for b in (bounds.lower, bounds.upper)]
            text.emit("torch.aten.sym_constrain_range", [value, *limits])


def write_guards(text: Text, guards: Sequence[str], inputs: Mapping[str, Any]) -> None:
    """A guard is Python, such as `L['x'].size()[0] % 4 == 0`, and `inputs` has `L['x']`."""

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
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size")), axis):
                return text.call("aten.size.int", [write(tensor), write(axis)], INT)
            case ast.Call(name, [argument]):
                return apply(_FUNCTIONS[ast.unparse(name)], write(argument))
            case ast.Call(name, arguments):
                function = _FUNCTIONS[ast.unparse(name)]
                return reduce(lambda a, b: apply(function, a, b), map(write, arguments))
        return inputs[ast.unparse(node)]

    for guard in guards:
        try:
            condition = write(ast.parse(guard, mode="eval").body)
        except KeyError:
            message = f"the program was exported assuming {guard}, which is not checked"
            warnings.warn(message, CompileWarning, stacklevel=2)
        else:
            text.emit("torch.aten._assert_scalar", [condition, f"it was exported assuming {guard}"])
