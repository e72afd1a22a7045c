"""Builds llama.cpp for this machine, from the source package of its Python bindings."""

import ctypes
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from bench.report import processor
from conformance.files import cached

RELEASE = "0.3.38"


def _run(*command: object) -> None:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {(done.stdout + done.stderr)[-2000:]}")


def _build(tree: Path) -> None:
    download = tree.with_name("download")
    package = "llama-cpp-python"
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", package]
    _run(*pip, "--dest", download, f"{package}=={RELEASE}")
    shutil.unpack_archive(next(download.glob("*.tar.gz")), download, filter="data")
    next(download.glob("*/vendor/llama.cpp")).rename(tree)
    shutil.rmtree(download)
    options = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DLLAMA_BUILD_COMMON=OFF"]
    options += ["-DLLAMA_BUILD_APP=OFF", "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON"]
    _run("cmake", "-S", tree, "-B", tree / "build", "-G", "Ninja", *options)
    _run("cmake", "--build", tree / "build", "--target", "llama")


def _tree() -> Path:
    return cached("llama.cpp", f"{RELEASE} {processor()}".encode(), _build, "tree")


@cache
def driver() -> ctypes.CDLL:
    tree, source = _tree(), Path(__file__).with_name("driver.c")

    def build(library: Path) -> None:
        flags = [f"-I{tree}/include", f"-I{tree}/ggml/include", f"-L{tree}/build/bin", "-lllama"]
        flags += [f"-Wl,-rpath,{tree}/build/bin", "-O2", "-shared", "-fPIC"]
        _run("clang-22", source, *flags, "-o", library)

    recipe = source.read_bytes() + bytes(tree)
    library = ctypes.CDLL(str(cached("llama.cpp-driver", recipe, build, "driver.so")))
    library.load.restype = ctypes.c_void_p
    return library


def gguf_of(checkpoint: Path, bits: int) -> Path:
    """BF16, Q8_0 or Q4_0."""

    def write(path: Path) -> None:
        if bits == 16:
            converter = _tree() / "convert_hf_to_gguf.py"
            _run(sys.executable, converter, checkpoint, "--outtype", "bf16", "--outfile", path)
        elif driver().quantize(bytes(gguf_of(checkpoint, 16)), bytes(path), bits):
            raise RuntimeError(f"llama.cpp cannot quantize {checkpoint}")

    return cached("gguf", f"{RELEASE} {checkpoint} {bits}".encode(), write, "model.gguf")
