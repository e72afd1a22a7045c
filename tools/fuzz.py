"""Run libFuzzer, starting from all that the tests pass to `pliant`, and from the public suites.

Each finding is saved in build/fuzz/findings, and its fuzzer replays it when given its path.
"""

import argparse
import hashlib
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from conformance.onnx_nodes import erase_sizes, node_tests
from conformance.suite import SHARED, unpack

BUILD = Path(__file__).resolve().parent.parent / "build/fuzz"
CORPUS, FINDINGS = BUILD / "corpus", BUILD / "findings"
#: MLIR text belongs to the first of these targets whose ops it has, and otherwise to "linalg".
DIALECTS = {
    "torch": [b"torch."],
    "linalg-ext": [b"tm_tensor.", b"iree_linalg_ext."],
    "tosa": [b"tosa."],
    "stablehlo": [b"stablehlo."],
    "mhlo": [b"mhlo."],
}
#: Each target has a corpus of its own, and names its fuzzer.
TARGETS = {
    **dict.fromkeys(["onnx", "onnx-ml", *DIALECTS, "linalg", "bytecode"], "model"),
    "module": "module",
    "value": "value",
}
MOST_BYTES = 32768
#: MLIR's library is not instrumented, so it fills what our copies of its inline code poison.
SANITIZER_OPTIONS = "allow_user_poisoning=0:detect_container_overflow=0"


def target_of(path: Path, contents: bytes) -> str | None:
    if contents.startswith(b"ML\xefR"):
        return "bytecode"
    # A model that is given as bytes is saved without a suffix.
    if path.suffix == ".onnx" or contents.startswith(b"\x08"):
        return "onnx-ml" if b"ai.onnx.ml" in contents else "onnx"
    if path.suffix == ".mlir":
        having = (target for target, ops in DIALECTS.items() if any(op in contents for op in ops))
        return next(having, "linalg")
    return {".pliant": "module", ".npy": "value"}.get(path.suffix)


def add_seed(target: str | None, contents: bytes) -> None:
    if target:
        (CORPUS / target / hashlib.sha256(contents).hexdigest()).write_bytes(contents)


def note_command(event: str, details: tuple[Any, ...]) -> None:
    """An audit hook, which sees every process that a test starts."""
    if event != "subprocess.Popen" or Path(details[0]).name != "pliant":
        return
    for argument in map(os.fsdecode, details[1]):
        if argument.startswith("--input="):
            add_seed("value", os.fsencode(argument.removeprefix("--input=")))
        path = Path(argument.rpartition("@")[2])
        if os.path.isfile(path) and path.stat().st_size <= MOST_BYTES:
            contents = path.read_bytes()
            add_seed(target_of(path, contents), contents)


def add_public_seeds() -> None:
    """These have every operator. The smaller files do, and they run faster."""
    for test in node_tests():
        if test.model and test.model.ByteSize() <= MOST_BYTES // 8:
            for model in test.model, erase_sizes(test.model):
                contents = model.SerializeToString()
                add_seed(target_of(Path("model.onnx"), contents), contents)
    for archive in SHARED.glob("conformance/*.tar.xz"):
        for path in unpack(archive.name.removesuffix(".tar.xz")).rglob("*.mlir"):
            if len(contents := path.read_bytes()) <= MOST_BYTES // 8:
                add_seed(target := target_of(path, contents), contents)
                if target == "stablehlo":
                    add_seed("mhlo", contents.replace(b"stablehlo.", b"mhlo."))


def add_bytecode_seeds() -> None:
    """Each text of the upstream dialects gives one, so there is bytecode for all of their ops."""
    for path in [*(CORPUS / "linalg").iterdir(), *(CORPUS / "tosa").iterdir()]:
        command: list[str | Path] = ["mlir-opt-22", "--emit-bytecode", path]
        written = subprocess.run(command, capture_output=True, check=False)
        if written.returncode == 0:
            add_seed("bytecode", written.stdout)


def collect_seeds() -> None:
    for target in TARGETS:
        (CORPUS / target).mkdir(parents=True)
    add_public_seeds()
    sys.addaudithook(note_command)
    # These take long, and pass nothing new.
    pytest.main(["--quiet", "-k", "not (native_builds or test_ray or test_gpu or test_manual)"])
    add_bytecode_seeds()


def fuzz(target: str, seconds: int) -> bool:
    command: list[str | Path] = [
        BUILD / f"bin/{TARGETS[target]}-fuzzer",
        CORPUS / target,
        *(f"-max_total_time={seconds}", f"-max_len={MOST_BYTES}", "-timeout=60"),
        *(f"-artifact_prefix={FINDINGS}/{target}-", "-close_fd_mask=1"),
    ]
    # What another package would decode is that package's to fuzz.
    environment = {**os.environ, "ASAN_OPTIONS": SANITIZER_OPTIONS, "PLIANT_PYTHON": ""}
    log = BUILD / f"{target}.log"
    with log.open("wb") as output:
        status = subprocess.call(command, stderr=output, env=environment)
    last_line = log.read_text(errors="replace").splitlines()[-1]
    print(f"{target}: {f'FAILED, see {log}' if status else last_line}", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each (default: 600)")
    options = parser.parse_args()
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"there is no target {unknown.pop()!r}")
    if not CORPUS.exists():
        # A fuzzer starts with its parent's peak memory, which the tests would take near its limit.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            child.submit(collect_seeds).result()
    FINDINGS.mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda it: fuzz(it, options.seconds), options.targets or TARGETS))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
