"""Times published packages on ONNX Runtime and on `pliant.onnxruntime`, and a program's start."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import pliant
from bench.measure import difference
from bench.report import print_table, processor
from bench.switch import clients
from bench.workload import CACHE
from conformance.files import download

ENGINES = {"onnxruntime": "onnxruntime", "pliant": "pliant.onnxruntime"}
#: Optimum needs an older transformers than the tests do.
PACKAGES = (
    "ml_dtypes==0.7.0",
    "onnxruntime==1.32.0",
    "optimum-onnx==0.1.0",
    "piper-tts==1.8.0",
    "sentence-transformers==5.7.0",
    "torch==2.16.0",
)
#: As a share of the largest value. Tokens have to be equal.
TOLERANCE = 1e-3
START = """import sys, time, numpy
begun = time.perf_counter()
import {} as ort
imported = time.perf_counter()
ort.InferenceSession(sys.argv[1])
print(imported - begun, time.perf_counter() - imported)"""


def print_starts(rounds: int) -> None:
    """Each engine's first start fills the caches, and is left out."""
    model = download(clients.MINILM, "onnx/model.onnx")
    seconds: dict[str, list[list[float]]] = {engine: [] for engine in ENGINES}
    for _ in range(1 + 3 * rounds):
        for engine, package in ENGINES.items():
            told = subprocess.check_output([sys.executable, "-c", START.format(package), model])
            seconds[engine].append(list(map(float, told.split())))
    table = [["a second start on MiniLM", "import", "session", "both"]]
    for engine, (_first, *later) in seconds.items():
        medians = np.median([[*it, sum(it)] for it in later], axis=0)
        table.append([engine, *(f"{it * 1e3:.0f} ms" for it in medians)])
    print_table(table)


def environment_of_clients() -> Path:
    """Returns its Python."""
    uv, folder = Path(sys.executable).with_name("uv"), CACHE / "switch"
    subprocess.run(
        [uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, folder], check=True
    )
    subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, *PACKAGES], check=True)
    return folder / "bin" / "python"


def _answer(child: "subprocess.Popen[str]", log: Path) -> str:
    assert child.stdout
    if not (line := child.stdout.readline()):
        sys.exit(log.read_text())
    return line


def race(python: Path, client: str, rounds: int, scratch: Path) -> tuple[float, float, float]:
    """ONNX Runtime's seconds, Pliant's, and the difference between their results."""
    children, log = [], scratch / "log"
    with ExitStack() as stack:
        errors = stack.enter_context(open(log, "w"))
        for engine in ENGINES:
            child = subprocess.Popen(
                [python, "-P", clients.__file__, client, engine, scratch / f"{engine}.npy"],
                env=os.environ | {"PYTHONPATH": str(Path(pliant.__file__).parents[1])},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
            children.append(stack.enter_context(child))
            _answer(child, log)
        turns: list[list[float]] = [[] for _ in children]
        for _ in range(rounds):
            for child, seconds in zip(children, turns, strict=True):
                print(file=child.stdin, flush=True)
                seconds.append(float(_answer(child, log)))
    wanted, got = (np.load(scratch / f"{engine}.npy") for engine in ENGINES)
    error = difference([got], [wanted])
    theirs, ours = map(statistics.median, turns)
    return theirs, ours, np.inf if error and wanted.dtype.kind != "f" else error


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench switch", description=__doc__)
    parser.add_argument(
        "rows", nargs="*", help=f"some of start, {', '.join(clients.CLIENTS)} (default: all)"
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns per engine (default: 5)")
    options = parser.parse_args()
    rows = options.rows or ["start", *clients.CLIENTS]
    if unknown := set(rows) - {"start", *clients.CLIENTS}:
        parser.error(f"there is no row {', '.join(unknown)}")

    print(f"{processor()}, each engine with its default threads")
    table, errors = [["", *ENGINES, "ratio", "difference"]], []
    with tempfile.TemporaryDirectory() as scratch:
        # An installed package has its bytecode, and a checkout may not.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update(PLIANT_CACHE="on", PLIANT_CACHE_DIR=scratch)
        if "start" in rows:
            print_starts(options.rounds)
        for client in (it for it in rows if it != "start"):
            theirs, ours, error = race(
                environment_of_clients(), client, options.rounds, Path(scratch)
            )
            times = (f"{it * 1e3:.1f} ms" for it in (theirs, ours))
            table.append([client, *times, f"{theirs / ours:.2f}x", f"{error:.1e}"])
            errors.append(error)
    if errors:
        print_table(table)
    return int(max(errors, default=0) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
