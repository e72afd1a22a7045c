"""One module under load: many threads, random sizes, and calls that must fail."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.parser

import pliant
from conformance.suite import Case, Suite

THREADS, CALLS, LONGEST, WIDTH = 8, 100_000, 300, 32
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

    # Each call that overlaps others keeps memory of its own, and scheduling decides when all eight
    # first do. So that memory is held to its bound, and is left out of what must stay flat.
    work(0, 20, LONGEST)
    kept_by_one = module.memory_bytes
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS), [500] * THREADS, [LONGEST] * THREADS))
        module.trim()
        before = resident_bytes()
        refused = sum(pool.map(work, range(THREADS), [CALLS // THREADS] * THREADS, [0] * THREADS))
        assert module.memory_bytes <= THREADS * kept_by_one, f"{module.memory_bytes} bytes are kept"
        module.trim()
        growth = resident_bytes() - before
    assert refused == CALLS // 10, f"{refused} calls were refused"
    remark = f"each thread keeps {kept_by_one / 1e6:.1f} MB; the rest grew by {growth / 1e6:.1f} MB"
    # A leak of one small block a call would be more.
    assert growth < 32 * CALLS, remark
    return remark


def collect() -> dict[str, Case]:
    return {"many-threads": many_threads}


SUITES = [Suite("stress", collect)]
