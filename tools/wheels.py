"""Build the wheels and the source distributions that an index takes. `./dev wheels` runs this.

`pliant-runtime` is all of the Python package, with the extension. `pliant` is the compiler's
executable alone, and requires it. Both are built from the source distribution, each under a
pyproject.toml that is derived from the one there.
"""

import argparse
import copy
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path
from typing import Any, TypeAlias

import tomli_w

ROOT = Path(__file__).resolve().parent.parent
MACHINES = "aarch64", "x86_64"
#: nanobind's stable ABI starts at the first, whose wheel so serves every later Python too.
PYTHONS = "3.12", "3.11"
GLIBC = "2.28"

Project: TypeAlias = dict[str, Any]


def runtime_project(whole: Project) -> Project:
    part = copy.deepcopy(whole)
    part["project"]["name"] = "pliant-runtime"
    part["project"]["description"] = "Loads and runs the modules that Pliant compiles"
    # PyTorch's entry point stays, so that `torch.compile` can say what to install.
    del part["project"]["scripts"]
    requires = part["build-system"]["requires"]
    requires[:] = [name for name in requires if not name.startswith("onnx")]
    settings = part["tool"]["scikit-build"]
    settings["cmake"] = {"define": {"PLIANT_COMPILER": False, "PLIANT_PYTHON": True}}
    settings["build"]["targets"] = ["_runtime"]
    settings["wheel"]["py-api"] = "cp312"
    return part


def compiler_project(whole: Project, executable: Path) -> Project:
    part = copy.deepcopy(whole)
    part["project"]["dependencies"] = [f"pliant-runtime=={whole['project']['version']}"]
    del part["project"]["entry-points"]
    part["build-system"]["requires"] = ["scikit-build-core"]
    wheel = {"cmake": False, "packages": [], "platlib": True, "py-api": "py3"}
    wheel["force-include"] = {str(executable): "pliant/bin/pliant"}
    part["tool"]["scikit-build"] = {"wheel": wheel}
    return part


def run(*command: str | Path, **variables: str) -> None:
    """Our tools come first on the path, and uv finds pyenv's Pythons last."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    path = [Path(sys.executable).parent, os.environ["PATH"], *sorted(pyenv.glob("versions/*/bin"))]
    environment = {**os.environ, "PATH": os.pathsep.join(map(str, path)), **variables}
    process = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    if process.returncode != 0:
        sys.exit(f"{process.stdout.decode(errors='replace')}wheels: {command[0]} failed")


class Workshop:
    """An unpacked source distribution, and the files that have been built from it."""

    def __init__(self, scratch: Path) -> None:
        self.raw, self.done, self.pins = scratch / "raw", scratch / "done", scratch / "pins.txt"
        self.whole = tomllib.loads((ROOT / "pyproject.toml").read_text())
        groups = self.whole["dependency-groups"]
        pins = (it for it in groups["build"] + groups["wheels"] if isinstance(it, str))
        self.pins.write_text("\n".join(pins))

        self._build(ROOT, "--sdist", f"--out-dir={self.done}")
        (archive,) = self.done.glob("*.tar.gz")
        with tarfile.open(archive) as files:
            files.extractall(scratch)
        self.source = scratch / archive.name.removesuffix(".tar.gz")
        (self.source / "PKG-INFO").unlink()

    def _build(self, *arguments: str | Path, **variables: str) -> None:
        run("uv", "build", f"--build-constraints={self.pins}", *arguments, **variables)

    def _describe(self, project: Project) -> None:
        (self.source / "pyproject.toml").write_text(tomli_w.dumps(project))

    def _wheel(self, *arguments: str, **variables: str) -> None:
        """auditwheel tags it for the oldest glibc that has all the symbols that it uses."""
        self._build(self.source, "--wheel", f"--out-dir={self.raw}", *arguments, **variables)
        (wheel,) = self.raw.glob("*.whl")
        run("auditwheel", "repair", f"--wheel-dir={self.done}", wheel)
        wheel.unlink()

    def add_runtime_source(self) -> None:
        self._describe(runtime_project(self.whole))
        self._build(self.source, "--sdist", f"--out-dir={self.done}")

    def add_runtime(self, machine: str, python: str) -> None:
        """Zig compiles for an old glibc on either machine, and links its C++ library in."""
        print(f"wheels: the runtime for {machine} and Python {python}", flush=True)
        self._describe(runtime_project(self.whole))
        interface = "cp311-cp311" if python == "3.11" else "cp312-abi3"
        flags = f"-target {machine}-linux-gnu.{GLIBC} -g0"
        self._wheel(
            f"--python={python}",
            f"--config-setting=wheel.tags={interface}-linux_{machine}",
            # The linker has stripped it, and this machine's `strip` may not read it.
            "--config-setting=install.strip=false",
            CC=f"python-zig cc {flags}",
            CXX=f"python-zig c++ {flags}",
            SETUPTOOLS_EXT_SUFFIX=f".cpython-{python.replace('.', '')}-{machine}-linux-gnu.so",
        )

    def add_compiler(self, build: Path) -> None:
        """It is for this machine, since it is linked with the system's LLVM."""
        print(f"wheels: the compiler, in {build}", flush=True)
        run("cmake", "--build", build, "--target", "pliant-standalone")
        self._describe(compiler_project(self.whole, build / "standalone" / "pliant"))
        self._wheel()

    def check(self) -> list[Path]:
        files = sorted(self.done.glob("pliant*"))
        run("twine", "check", "--strict", *files)
        for wheel in self.done.glob("*-abi3-*.whl"):
            run("abi3audit", "--strict", wheel)
        return files


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev wheels", description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=ROOT / "dist")
    parser.add_argument(
        "--quick",
        action="store_true",
        help="for testing: only for this machine and Python, with the compiler's objects in build/",
    )
    options = parser.parse_args()
    machines = [platform.machine()] if options.quick else MACHINES
    pythons = ["{}.{}".format(*sys.version_info)] if options.quick else PYTHONS

    with tempfile.TemporaryDirectory(prefix="pliant-wheels-") as scratch:
        workshop = Workshop(Path(scratch))
        workshop.add_runtime_source()
        for machine in machines:
            for python in pythons:
                workshop.add_runtime(machine, python)
        if not options.quick:
            run("cmake", "-S", ROOT, "--preset=release", f"-DPython_EXECUTABLE={sys.executable}")
        workshop.add_compiler(ROOT / ("build" if options.quick else "build/release"))
        options.folder.mkdir(parents=True, exist_ok=True)
        for file in workshop.check():
            print(f"{file.stat().st_size / 1e6:6.2f} MB  {shutil.copy(file, options.folder)}")


if __name__ == "__main__":
    main()
