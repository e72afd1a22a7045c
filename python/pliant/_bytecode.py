"""Print MLIR bytecode as text, with a package that has its dialects' encodings.

The compiler runs this, in a process of its own, for a file that it cannot decode. The arguments
name the dialects that it lacks. The file is on standard input, and the text goes to standard
output. After a failure, the last line of standard error tells the user why.
"""

import resource
import sys
from collections.abc import Callable, Collection
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

_MAGIC = b"ML\xefR"


def _text_of(module: Any) -> str:
    return str(module.operation.get_asm(enable_debug_info=True))


def _print_with_jax(data: bytes) -> str:
    from pliant._jax import write_exported  # First, since it checks JAX's version.

    # isort: split
    import jax
    from jax.extend.mlir import deserialize_portable_artifact, ir

    if not data.startswith(_MAGIC):
        exported = jax.export.deserialize(bytearray(data))
        return write_exported(exported)[0]
    with jax.interpreters.mlir.make_ir_context() as context:
        module = ir.Module.parse(data)
        is_portable = any(op.operation.name.startswith("vhlo.") for op in module.body)
        return _text_of(deserialize_portable_artifact(data, context) if is_portable else module)


def _print_with_torch_mlir(data: bytes) -> str:
    with (ir := import_module("torch_mlir.ir")).Context() as context:
        import_module("torch_mlir.dialects.torch").register_dialect(context)
        return _text_of(ir.Module.parse(data))


def _print_with_iree(data: bytes) -> str:
    with (ir := import_module("iree.compiler.ir")).Context():
        return _text_of(ir.Module.parse(data))


class _Package(NamedTuple):
    name: str
    module: str
    #: Those beyond the upstream ones.
    dialects: Collection[str]
    print: Callable[[bytes], str]

    def is_installed(self) -> bool:
        return all(map(find_spec, [self.module.partition(".")[0], self.module]))


_HLO, _TORCH = ["stablehlo", "chlo"], ["torch", "torch_c", "tm_tensor"]
_IREE = ["iree_linalg_ext", "util", "flow", "check"]
_PACKAGES = [
    _Package("jax", "jax", [*_HLO, "vhlo", "mhlo", "sdy"], _print_with_jax),
    _Package("torch-mlir", "torch_mlir", [*_HLO, *_TORCH], _print_with_torch_mlir),
    _Package("iree-base-compiler", "iree.compiler", [*_HLO, *_TORCH, *_IREE], _print_with_iree),
]


def _packages_for(dialects: Collection[str]) -> list[_Package]:
    special = {name for package in _PACKAGES for name in package.dialects} & set(dialects)
    # JAX has the fewest of the upstream dialects.
    order = _PACKAGES if special else _PACKAGES[::-1]
    return [package for package in order if special <= set(package.dialects)]


def _limit_memory(size: int) -> None:
    """A damaged count can ask for all the memory there is."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (2**32 + 256 * size, hard))


def main(dialects: Collection[str]) -> str | None:
    """Return the reason for a failure."""
    data = sys.stdin.buffer.read()
    _limit_memory(len(data))
    packages = _packages_for(dialects)
    if not packages:
        return "no one package decodes all of those; print the file with the tool that wrote it"
    failures = []
    for package in filter(_Package.is_installed, packages):
        try:
            sys.stdout.buffer.write(package.print(data).encode())
            return None
        except ImportError as error:
            failures.append(str(error))
        except Exception as error:  # Each package has errors of its own.
            diagnostics = getattr(error, "error_diagnostics", None)
            reason = str(diagnostics[0].message if diagnostics else error).partition("\n")[0]
            failures.append(f"it is damaged, or newer than {package.name}, which says: {reason}")
    names = " or ".join(package.name for package in packages)
    return failures[0] if failures else f"decoding it takes the Python package {names}; install it"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
