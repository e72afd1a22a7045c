"""Check that includes and imports point one way. `./dev lint` runs this."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Layers = Mapping[str, Sequence[str]]

_RUNTIME = [
    f"runtime/{name}"
    for name in ("abi", "include", "support", "memory", "gpu", "execution", "module", "api")
]
_BASE = ["runtime/abi", "compiler/support", "compiler/sizes", "compiler/ir"]
_BUILDER = [*_BASE, "compiler/builder/core", "compiler/builder/ops"]
_IMPORT = [*_BUILDER, "compiler/import"]
_MLIR = [*_IMPORT, "compiler/import/mlir"]
_MACHINE = ["kernels", "compiler/target"]
_EMIT = [*_BASE, *_MACHINE, "compiler/analysis", "compiler/schedule", "compiler/codegen"]
_PACKAGE = ["python/pliant", "python/pliant/_command.py"]
_COMPILE = [*_PACKAGE, "python/pliant/_compile.py"]

#: Each folder or file, and the earlier rows that it may use. A file belongs to the longest row that
#: holds it.
LAYERS: Layers = {
    **{folder: _RUNTIME[:number] for number, folder in enumerate(_RUNTIME)},
    "kernels": ["runtime/abi"],
    "compiler/support": [],
    "compiler/sizes": ["compiler/support"],
    "compiler/ir": ["runtime/abi", "compiler/support", "compiler/sizes"],
    "compiler/target": [*_BASE, "kernels"],
    # The builder and the importers know nothing of the machine.
    "compiler/builder/core": _BASE,
    "compiler/builder/ops": [*_BASE, "compiler/builder/core"],
    "compiler/import": _BUILDER,
    "compiler/import/onnx": _IMPORT,
    "compiler/import/mlir": _IMPORT,
    "compiler/import/linalg": _MLIR,
    "compiler/import/stablehlo": _MLIR,
    "compiler/import/tosa": _MLIR,
    # The Torch dialect has ops that stand for ONNX's.
    "compiler/import/torch": [*_MLIR, "compiler/import/onnx"],
    "compiler/import/ImportMlir.cpp": [*_MLIR, "compiler/import/torch"],
    # A pass that writes new formulas does so with the builder, as an importer would.
    "compiler/transforms": [*_BUILDER, *_MACHINE],
    "compiler/analysis": [*_BASE, *_MACHINE],
    "compiler/schedule": [*_BUILDER, *_MACHINE, "compiler/analysis", "compiler/transforms"],
    "compiler/codegen": [*_BASE, *_MACHINE, "compiler/analysis", "compiler/schedule"],
    "compiler/codegen/cpu": _EMIT,
    "compiler/codegen/gpu": _EMIT,
    "compiler/codegen/Generate.cpp": [*_EMIT, "compiler/codegen/cpu", "compiler/codegen/gpu"],
    "compiler/export/linalg": [*_BUILDER, "compiler/transforms"],
    # It folds constants by running them.
    "compiler/driver": [
        *_EMIT,
        "compiler/export/linalg",
        "compiler/import",
        "compiler/transforms",
        "compiler/codegen/gpu",
        "runtime/include",
        "runtime/support",
    ],
    # Loading and calling a module need neither the compiler nor a framework.
    "python/pliant": [],
    "python/pliant/_command.py": ["python/pliant"],
    "python/pliant/_cache.py": _PACKAGE,
    "python/pliant/onnxruntime": _PACKAGE,
    "python/pliant/_jax.py": _PACKAGE,
    "python/pliant/_bytecode.py": ["python/pliant/_jax.py"],
    "python/pliant/_torch": _PACKAGE,
    "python/pliant/_compile.py": [*_PACKAGE, "python/pliant/_jax.py", "python/pliant/_torch"],
    "python/pliant/_compare.py": _COMPILE,
    "python/pliant/backend.py": _COMPILE,
    "python/pliant/transformers": [*_COMPILE, "python/pliant/_torch"],
    "python/pliant/__init__.py": [*_COMPILE, "python/pliant/_cache.py", "python/pliant/backend.py"],
    "python/pliant/__main__.py": [
        *_PACKAGE,
        "python/pliant/_compare.py",
        "python/pliant/transformers",
    ],
}


def _included(root: Path, file: Path) -> Iterator[Path]:
    for name in re.findall(r'^\s*#\s*include ["<](.+)[">]', file.read_text(), flags=re.MULTILINE):
        places = [file.parent / name, root / name, root / "runtime/include" / name]
        yield from [place.resolve() for place in places if place.is_file()][:1]


def _imported(root: Path, file: Path) -> Iterator[Path]:
    """Imports inside functions count too, and so does `import_module` of a literal."""
    package = file.parent.relative_to(root / "python").parts

    def source_of(module: str) -> list[Path]:
        stem = root.joinpath("python", *module.split("."))
        places = [stem.with_suffix(".py"), stem.with_suffix(".pyi"), stem / "__init__.py"]
        return [place for place in places if place.is_file()]

    for node in ast.walk(ast.parse(file.read_text())):
        match node:
            case ast.Import(names=names):
                for alias in names:
                    yield from source_of(alias.name)
            case ast.ImportFrom(module=module, names=names, level=level):
                start = package[: len(package) + 1 - level] if level else ()
                origin = ".".join([*start, *filter(None, [module])])
                for alias in names:
                    yield from source_of(f"{origin}.{alias.name}") or source_of(origin)
            case ast.Call(
                func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                yield from source_of(name)


def _layer_of(path: Path, layers: Layers) -> str | None:
    return next((row for place in [path, *path.parents] if (row := str(place)) in layers), None)


def violations(root: Path, files: Iterable[Path], layers: Layers = LAYERS) -> list[str]:
    """One line for each thing that `files`, which lie under `root`, do against `layers`."""
    rows = list(layers)
    found = [
        f"the layer {row} may use {used}, which is not an earlier row"
        for number, row in enumerate(rows)
        for used in layers[row]
        if used not in rows[:number]
    ]
    trees = {Path(row).parts[0] for row in rows} - {"python"}
    uses: dict[Path, set[Path]] = {}
    for file in files:
        name = file.relative_to(root)
        layer = _layer_of(name, layers)
        if layer is None:
            if name.parts[0] in trees:
                found.append(f"{name}: its folder needs a row in tools/layers.py")
            continue
        reader = _imported if file.suffix in (".py", ".pyi") else _included
        uses[name] = {used.relative_to(root) for used in reader(root, file)}
        found += [
            f"{name}: {layer} may not use {used}"
            for used in sorted(uses[name])
            if _layer_of(used, layers) not in [layer, *layers[layer]]
        ]
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        found.append("a cycle: " + " -> ".join(map(str, reversed(error.args[1]))))
    return found
