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
#: Each target has a corpus of its own, and names its fuzzer.
TARGETS = {
    **dict.fromkeys(["onnx", "stablehlo", "torch", "linalg"], "model"),
    "module": "module",
    "value": "value",
}
MOST_BYTES = 32768
#: MLIR's library is not instrumented, so it fills what our copies of its inline code poison.
SANITIZER_OPTIONS = "allow_user_poisoning=0:detect_container_overflow=0"


def target_of(path: Path, contents: bytes) -> str | None:
    if path.suffix == ".mlir":
        dialects = (it for it in ("torch", "stablehlo") if f"{it}.".encode() in contents)
        return next(dialects, "linalg")
    return {".onnx": "onnx", ".pliant": "module", ".npy": "value"}.get(path.suffix)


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
            add_seed("onnx", test.model.SerializeToString())
            add_seed("onnx", erase_sizes(test.model).SerializeToString())
    for archive in SHARED.glob("conformance/*.tar.xz"):
        for path in unpack(archive.name.removesuffix(".tar.xz")).rglob("*.mlir"):
            if len(contents := path.read_bytes()) <= MOST_BYTES // 8:
                add_seed(target_of(path, contents), contents)


def collect_seeds() -> None:
    for target in TARGETS:
        (CORPUS / target).mkdir(parents=True)
    add_public_seeds()
    sys.addaudithook(note_command)
    # These take long, and pass nothing new.
    pytest.main(["--quiet", "-k", "not (native_builds or test_ray or test_gpu or test_manual)"])


def fuzz(target: str, seconds: int) -> bool:
    command: list[str | Path] = [
        BUILD / f"bin/{TARGETS[target]}-fuzzer",
        CORPUS / target,
        *(f"-max_total_time={seconds}", f"-max_len={MOST_BYTES}", "-timeout=60"),
        *(f"-artifact_prefix={FINDINGS}/{target}-", "-close_fd_mask=1"),
    ]
    environment = {**os.environ, "ASAN_OPTIONS": SANITIZER_OPTIONS}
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
