"""The machine's limits, measured by peaks.c."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple


class Rates(NamedTuple):
    """Per second for a machine, or per call for a workload."""

    operations: float
    bytes: float


def measure_peaks(threads: int) -> Rates:
    with tempfile.TemporaryDirectory() as directory:
        source, program = Path(__file__).with_suffix(".c"), Path(directory, "peaks")
        # For Intel's cores, clang would split each 512-bit vector in two.
        flags = ["-O3", "-march=native", "-mprefer-vector-width=512", "-pthread"]
        subprocess.run(["clang-22", *flags, source, "-o", program], check=True)
        return Rates(*map(float, subprocess.check_output([program, str(threads)]).split()))
