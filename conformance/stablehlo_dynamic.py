"""StableHLO's shape-polymorphic programs, each compiled once and compared with jaxlib.

The files state no results. jaxlib refines a copy for each set of sizes, and compiles and runs
that. A file that it cannot run has not been checked, and so fails.
"""

import itertools
import re
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import pliant
from conformance.suite import Case, Suite, unpack

#: The values of the first, second and third size variable.
SIZES = ((5, 3, 4), (18, 7, 9))
#: Relative and absolute. XLA rounds to 16 bits at other places than Pliant does.
TOLERANCES = {np.dtype(ml_dtypes.bfloat16): 2**-6, np.dtype(np.float16): 2**-9}
DEFAULT_TOLERANCE = 1e-4
#: A file does not say how its `?` follow from its variables. These are `(factor, offset)`.
RELATIONS = ((1, 0), (2, 0), (2, 1), (1, 1), (3, 0))


class RefusedError(Exception):
    """jaxlib cannot refine or compile a program."""


def _random(rng: np.random.Generator, shape: list[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind in "biu":
        return rng.integers(0, 2 if dtype.kind == "b" else 4, shape).astype(dtype)
    imaginary = 1j * rng.standard_normal(shape) if dtype.kind == "c" else 0
    return np.asarray(rng.standard_normal(shape) + imaginary).astype(dtype)


def _inputs(
    module: pliant.Module, sizes: tuple[int, ...], relation: tuple[int, int]
) -> tuple[list[int], list[NDArray[Any]]]:
    """Give the values of the leading size variables, and the other inputs."""
    leading = itertools.takewhile(lambda p: not p.shape and p.dtype == np.int64, module.inputs)
    variables = list(sizes[: len(list(leading))])
    rng = np.random.default_rng(sizes)
    arrays = []
    for port in module.inputs[len(variables) :]:
        values = itertools.cycle(relation[0] * size + relation[1] for size in variables)
        shape = [size if isinstance(size, int) else next(values) for size in port.shape]
        arrays.append(_random(rng, shape, port.dtype))
    return variables, arrays


def _specialized(text: str, variables: list[int], arrays: list[NDArray[Any]]) -> str:
    """Add a `main` with static sizes that calls the polymorphic one."""
    from jax.extend.mlir import ir

    text = text.replace("public @main", "private @polymorphic")
    callee = ir.SymbolTable(ir.Module.parse(text).operation)["polymorphic"].type
    lines, parameters = [], []
    for i, value in enumerate(variables):
        lines.append(f"%a{i} = stablehlo.constant dense<{value}> : tensor<i64>")
    for i, array in enumerate(arrays, len(variables)):
        static = ir.RankedTensorType.get(array.shape, callee.inputs[i].element_type)
        parameters.append(f"%p{i}: {static}")
        lines.append(f"%a{i} = stablehlo.convert %p{i} : ({static}) -> {callee.inputs[i]}")
    operands = ", ".join(f"%a{i}" for i in range(len(callee.inputs)))
    results = ", ".join(f"%r{i}" for i in range(len(callee.results)))
    types = ", ".join(map(str, callee.results))
    lines += [
        f"{results} = call @polymorphic({operands}) : {callee}",
        f"return {results} : {types}",
    ]
    main = f"func.func @main({', '.join(parameters)}) -> ({types}) {{\n" + "\n".join(lines) + "}"
    return re.sub(r"\}\s*$", lambda _: main + "}", text)


def _run_in_jaxlib(text: str, variables: list[int], arrays: list[NDArray[Any]]) -> list[Any]:
    import jax
    from jax._src.interpreters.mlir import make_ir_context, refine_polymorphic_shapes
    from jax.extend.backend import get_backend, get_compile_options
    from jax.extend.mlir import ir

    jax.config.update("jax_enable_x64", True)
    backend = get_backend("cpu")
    try:
        with make_ir_context(), ir.Location.unknown():
            module = refine_polymorphic_shapes(
                ir.Module.parse(_specialized(text, variables, arrays))
            )
            executable = backend.compile_and_load(
                str(module), backend.devices()[:1], get_compile_options(1, 1)
            )
    except (ValueError, ir.MLIRError, jax.errors.JaxRuntimeError) as error:
        raise RefusedError(" ".join(str(error).split())) from error
    return [np.asarray(result) for result in executable.execute(list(map(jax.device_put, arrays)))]


def _reference(module: pliant.Module, text: str, sizes: tuple[int, ...]) -> tuple[list[Any], ...]:
    """Give inputs and jaxlib's results, for the first relation of sizes that it accepts."""
    refusals = []
    for relation in RELATIONS:
        variables, arrays = _inputs(module, sizes, relation)
        try:
            return [*variables, *arrays], _run_in_jaxlib(text, variables, arrays)
        except RefusedError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _compare(path: Path) -> None:
    module = pliant.compile(path, threads=1)
    for sizes in SIZES:
        inputs, expected = _reference(module, path.read_text(encoding="utf-8"), sizes)
        assert expected, "it has no results to compare"
        for got, want in zip(module.run(inputs), expected, strict=True):
            if (got.dtype, got.shape) != (want.dtype, want.shape):
                raise AssertionError(f"{got.dtype}{got.shape} is not {want.dtype}{want.shape}")
            if got.dtype.kind in "biu":
                np.testing.assert_array_equal(got, want)
            else:
                tolerance = TOLERANCES.get(got.dtype, DEFAULT_TOLERANCE)
                a, b = got.astype(np.complex128), want.astype(np.complex128)
                np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def _collect() -> dict[str, Case]:
    paths = sorted((unpack("stablehlo-testdata") / "dynamic").glob("*.mlir"))
    return {path.stem: partial(_compare, path) for path in paths}


SUITES = [Suite("stablehlo-dynamic", _collect, least_cases=316)]
