"""Write what export assumed about the sizes of a program's inputs, to be checked on each call."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from pliant._errors import CompileError
from pliant._torch.numbers import linear_parts, write_python
from pliant._torch.text import INT, Text, Value, quoted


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
        # Any other relation is among the guards.
        if not (parts := linear_parts(expression)):
            return symbol_for(expression, str(expression))
        symbol, factor, offset = parts
        return f"{symbol_for(symbol, _label(size, symbol))} * {factor} + {offset}"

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


def write_guards(text: Text, guards: Iterable[str], inputs: Mapping[str, Any]) -> None:
    """A guard is Python, such as `L['x'].size()[0] % 4 == 0`, and `inputs` has `L['x']`."""
    for guard in guards:
        # An input has no strides here. It counts as laid out like its example, which passed.
        if re.search(r"\.(stride|storage_offset)\(\)", guard):
            continue
        try:
            condition = write_python(text, guard, inputs.__getitem__)
        except KeyError as error:
            raise CompileError(
                f"the program was exported assuming {guard}, and {error} cannot be checked"
            ) from None
        text.emit("torch.aten._assert_scalar", [condition, f"it was exported assuming {guard}"])
