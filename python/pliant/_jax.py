"""Turn a `jax.export.Exported` into MLIR text. Only imported when JAX already is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax.extend.mlir import ir

from pliant._errors import CompileError, RunError


@dataclass(frozen=True)
class Trees:
    """A module is called with the pytrees of the exported function, and returns its pytrees."""

    arguments: Any
    results: Any

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        try:
            leaves = self.arguments.flatten_up_to((tuple(args), dict(kwargs)))
        except ValueError as error:
            raise RunError(f"the (args, kwargs) must be like {self.arguments}: {error}") from error
        return [jax.random.key_data(leaf) if _is_key(leaf) else leaf for leaf in leaves]

    def unflatten(self, results: list[Any]) -> Any:
        return self.results.unflatten(results)


def _is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def _with_plain_arguments(exported: Any) -> Any:
    """JAX drops unused arguments from a module, and adds one that picks among platforms."""
    if len(exported.platforms) == 1 and len(exported.module_kept_var_idx) == len(exported.in_avals):
        return exported
    specs = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in exported.in_avals]
    args, kwargs = exported.in_tree.unflatten(specs)
    platform = "cpu" if "cpu" in exported.platforms else exported.platforms[0]
    again = jax.export.export(
        jax.jit(exported.call, keep_unused=True),
        platforms=[platform],
        disabled_checks=exported.disabled_safety_checks,
    )
    return again(*args, **kwargs)


def _describe_inputs(main: Any, exported: Any) -> None:
    """Name each input after its place in the pytree, and each dimension after its variable."""
    placeholders = exported.in_tree.unflatten(range(len(exported.in_avals)))
    paths = [path for path, _ in jax.tree.leaves_with_path(placeholders)]
    attributes: list[dict[str, Any]] = [{} for _ in main.arguments]
    # Tokens come first.
    for own, (_, argument, *rest), aval in zip(
        attributes[len(attributes) - len(paths) :], paths, exported.in_avals, strict=True
    ):
        name = f"arg{argument.idx}" if hasattr(argument, "idx") else argument.key
        own["pliant.name"] = ir.StringAttr.get(name + jax.tree_util.keystr(tuple(rest)))
        own["pliant.dims"] = ir.ArrayAttr.get([ir.StringAttr.get(str(d)) for d in aval.shape])
    main.arg_attrs = ir.ArrayAttr.get([ir.DictAttr.get(own) for own in attributes])


def write_exported(exported: Any) -> tuple[str, Trees]:
    if exported.nr_devices != 1:
        raise CompileError(f"the function is for {exported.nr_devices} devices, and not for one")
    exported = _with_plain_arguments(exported)
    with jax.interpreters.mlir.make_ir_context():
        module = exported.mlir_module(serialized=False)
        _describe_inputs(ir.SymbolTable(module.operation)["main"], exported)
        text = module.operation.get_asm(enable_debug_info=True)
    return text, Trees(exported.in_tree, exported.out_tree)
