"""Where a module runs: in this process, or under an emulator."""

import fcntl
import io
import math
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import pliant
from conformance.suite import ROOT

#: The inputs or the results of each run.
Arrays: TypeAlias = Sequence[Sequence[NDArray[Any]]]

QEMU = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")


def built(preset: str, target: str = "all") -> Path:
    """The directory of one of CMake's presets, once `target` is up to date in it."""
    directory = ROOT / "build" / preset
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another process may be building there.
        for arguments in ["--preset", preset], ["--build", "--preset", preset, "--target", target]:
            command = ["cmake", *arguments]
            process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
            if process.returncode != 0:
                raise RuntimeError(process.stdout + process.stderr)
    return directory


@dataclass(frozen=True)
class Machine:
    target: str
    #: The command that runs `replay.c`, if this process cannot run the target's code.
    replay: tuple[str | Path, ...] = ()
    #: Whether a GPU's kernels run in Pliant's own emulator.
    emulate: bool = False

    @staticmethod
    def emulated(target: str, emulator: Sequence[str]) -> "Machine":
        preset = "aarch64" if target.startswith("aarch64") else "runtime"
        return Machine(target, (*emulator, built(preset, "replay") / "bin" / "replay"))

    def run(self, module: pliant.Module, file: Path, threads: int, runs: Arrays) -> Arrays:
        """`file` is where `module` is saved."""
        if not self.replay:
            loaded = pliant.load(file, threads=threads)
            return [loaded.run(list(inputs)) for inputs in runs]
        request = b"".join(
            np.array(x.shape, np.int64).tobytes() + x.tobytes() for inputs in runs for x in inputs
        )
        command = [*self.replay, file, str(threads), str(len(runs))]
        process = subprocess.run(command, input=request, capture_output=True, check=False)
        if process.returncode != 0:
            raise pliant.RunError(f"status {process.returncode}: {process.stderr.decode()}")
        reply = io.BytesIO(process.stdout)
        return [[read_array(reply, port) for port in module.outputs] for _ in runs]


def read_array(reply: io.BytesIO, port: pliant.Port) -> NDArray[Any]:
    shape = np.frombuffer(reply.read(8 * len(port.shape)), np.int64).tolist()
    content = reply.read(math.prod(shape) * port.dtype.itemsize)
    return np.frombuffer(content, port.dtype).reshape(shape)


def other_machines() -> list[Machine]:
    """The instruction sets besides the host's own that it or QEMU can run."""
    has_avx512 = "avx512f" in Path("/proc/cpuinfo").read_text()
    return [Machine.emulated("aarch64", QEMU), *([Machine("x86-64-v3")] if has_avx512 else [])]
