"""Turn a `jax.export.Exported` into MLIR text. Only imported when JAX already is."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from inspect import signature
from typing import Any

from pliant._errors import CompileError, RunError
from pliant._versions import require

require("jax")

import jax
from jax.extend.mlir import ir

_DONATIONS = "tf.aliasing_output", "jax.buffer_donor"


@dataclass(frozen=True)
class Trees:
    """A module is called with the pytrees of the exported function, and returns its pytrees."""

    arguments: Any
    results: Any

    def flatten(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], state: Collection[int] = ()
    ) -> list[Any]:
        if state:
            args, kwargs = self._with_state(args, kwargs, state)
        try:
            leaves = self.arguments.flatten_up_to((tuple(args), dict(kwargs)))
        except ValueError as error:
            raise RunError(f"the (args, kwargs) must be like {self.arguments}: {error}") from error
        return [jax.random.key_data(leaf) if _is_key(leaf) else leaf for leaf in leaves]

    def _with_state(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], state: Collection[int]
    ) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """Put a tree of None for each argument that is all state, and is None or left out."""
        places, named = self.arguments.unflatten(range(self.arguments.num_leaves))
        if len(args) == sum(not _is_state(tree, state) for tree in places):
            given = iter(args)
            args = [None if _is_state(tree, state) else next(given) for tree in places]

        def filled(value: Any, tree: Any) -> Any:
            is_left_out = value is None and _is_state(tree, state)
            return jax.tree.map(lambda _: None, tree) if is_left_out else value

        kwargs = {name: None for name in named if _is_state(named[name], state)} | dict(kwargs)
        return (
            [*map(filled, args, places), *args[len(places) :]],
            {name: filled(value, named.get(name)) for name, value in kwargs.items()},
        )

    def unflatten(self, results: list[Any], state: Collection[int] = ()) -> Any:
        whole = self.results.unflatten(results)
        if not state or type(whole) not in (tuple, list):
            return whole
        places = self.results.unflatten(range(len(results)))
        rest = [it for it, tree in zip(whole, places, strict=True) if not _is_state(tree, state)]
        return rest[0] if len(rest) == 1 else type(whole)(rest)


def _is_state(places: Any, state: Collection[int]) -> bool:
    leaves = jax.tree.leaves(places)
    return bool(leaves) and all(place in state for place in leaves)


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


def _module_of(exported: Any) -> Any:
    if "serialized" in signature(exported.mlir_module).parameters:
        return exported.mlir_module(serialized=False)
    # An older JAX gives only the text.
    return ir.Module.parse(exported.mlir_module())


def _main_of(module: Any) -> Any:
    return ir.SymbolTable(module.operation)["main"]


def _donations(main: Any, places: Sequence[int]) -> dict[int, dict[str, Any]]:
    """The attributes that donate its last arguments, by their `places` among the leaves."""
    stated = list(main.arg_attrs) if "arg_attrs" in main.attributes else []
    return {
        place: {name: own[name] for name in _DONATIONS if name in own}
        for place, own in zip(reversed(places), reversed(stated), strict=False)
    }


def _describe_inputs(main: Any, exported: Any, donations: Mapping[int, dict[str, Any]]) -> None:
    """Name each input after its place in the pytree, and each dimension after its variable."""
    placeholders = exported.in_tree.unflatten(range(len(exported.in_avals)))
    paths = [path for path, _ in jax.tree.leaves_with_path(placeholders)]
    # Tokens come first.
    places = range(len(paths) - len(main.arguments), len(paths))
    attributes = [dict(donations.get(place, {})) for place in places]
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
    plain = _with_plain_arguments(exported)
    with jax.interpreters.mlir.make_ir_context():
        module = _module_of(plain)
        original = module if plain is exported else _module_of(exported)
        donations = _donations(_main_of(original), exported.module_kept_var_idx)
        _describe_inputs(_main_of(module), plain, donations)
        text = module.operation.get_asm(enable_debug_info=True)
    return text, Trees(exported.in_tree, exported.out_tree)
