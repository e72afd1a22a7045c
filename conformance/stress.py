"""One module under load: many threads, random sizes, and calls that must fail."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.parser

import pliant
from conformance.suite import Case, Suite

THREADS, CALLS, LEGS, LONGEST, WIDTH = 8, 100_000, 10, 300, 32
GRAPH = f"""<ir_version: 10, opset_import: ["": 18]>
    g (float[n, {WIDTH}] table, int64[m] rows, float[k, {WIDTH}] mix) => (y) {{
        picked = Gather(table, rows)
        mixed = MatMul(picked, mix)
        y = Softmax(mixed)
    }}"""


def resident_bytes() -> int:
    (kilobytes,) = re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def many_threads() -> str:
    module = pliant.compile(onnx.parser.parse_model(GRAPH))
    table, mix = np.random.default_rng(0).standard_normal((2, WIDTH, WIDTH), np.float32) / 2
    powers = np.exp(table.astype(float) @ mix)
    expected = powers / powers.sum(1, keepdims=True)

    def work(seed: int, calls: int, shortest: int) -> int:
        generator, refused = np.random.default_rng(seed), 0
        for call in range(calls):
            rows = generator.integers(0, WIDTH, generator.integers(shortest, LONGEST + 1))
            if call % 10:
                assert np.abs(module(table, rows, mix) - expected[rows]).max(initial=0) < 1e-5
                continue
            wrong = [(np.append(rows, WIDTH), mix), (rows, mix[1:]), (rows[None], mix)]
            try:
                module(table, *wrong[call % 3])
            except pliant.RunError:
                refused += 1
        return refused

    work(0, 20, LONGEST)
    kept_by_all = THREADS * module.memory_bytes
    with ThreadPoolExecutor(THREADS) as pool:
        # Each call that overlaps others keeps memory of its own, so the largest size has been seen
        # only when all threads have had it at once. Scheduling decides when that is.
        for _ in range(100):
            list(pool.map(work, range(THREADS), [500] * THREADS, [LONGEST] * THREADS))
            if module.memory_bytes >= 0.95 * kept_by_all:
                break
        refused, resident = 0, [resident_bytes()]
        for leg in range(LEGS):
            seeds, calls = range(leg * THREADS, (leg + 1) * THREADS), CALLS // LEGS // THREADS
            refused += sum(pool.map(work, seeds, [calls] * THREADS, [0] * THREADS))
            resident.append(resident_bytes())
    assert refused == CALLS // 10, f"{refused} calls were refused"
    assert module.memory_bytes <= kept_by_all, f"{module.memory_bytes} bytes are kept"
    remark = "resident MB: " + ", ".join(f"{size / 1e6:.1f}" for size in resident)
    # A page that was kept may be touched late, but a leak would show in every leg.
    assert np.median(np.diff(resident)) < 16 * CALLS / LEGS, remark
    return remark


def collect() -> dict[str, Case]:
    return {"many-threads": many_threads}


SUITES = [Suite("stress", collect)]
