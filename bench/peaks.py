"""The machine's limits, measured by peaks.c."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple


class Rates(NamedTuple):
    """Per second for a machine, or per call for a workload."""

    operations: float
    bytes: float


class Peak(NamedTuple):
    per_second: float
    #: The instructions that reach it.
    name: str


#: By kind: "float", "integer" for exact sums of 8-bit products, and "memory". A CPU with no dot
#: product of bytes may also have "saturating", which is wrong for large factors.
Peaks = dict[str, Peak]


def measure_peaks(threads: int) -> Peaks:
    with tempfile.TemporaryDirectory() as directory:
        source, program = Path(__file__).with_suffix(".c"), Path(directory, "peaks")
        # For Intel's cores, clang would split each 512-bit vector in two.
        flags = ["-O3", "-march=native", "-mprefer-vector-width=512", "-pthread"]
        subprocess.run(["clang-22", *flags, source, "-o", program], check=True)
        lines = subprocess.check_output([program, str(threads)], text=True).splitlines()
    return {kind: Peak(float(rate), name) for kind, rate, name in map(str.split, lines)}
