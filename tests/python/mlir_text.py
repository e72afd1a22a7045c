"""What the tests of MLIR text share."""

import re
from pathlib import Path

import numpy as np
import pytest

import pliant

ROOT = Path(__file__).parents[2]
RNG = np.random.default_rng(0)


def expand(text):
    """`<2xf32>` is short for `tensor<2xf32>`."""
    return re.sub(r"(?<![\w<])<(?=[\d?*]|[a-z]+\d+>|complex<)", "tensor<", text)


def function(signature, body, **options):
    """Compile "ARGUMENTS -> RESULTS" with a body, which by default returns `%r`."""
    arguments, results = signature.split(" -> ")
    if not re.search(r"(?<!\.)\breturn\b", body):
        count = re.search(r"%r:(\d+) =", body)
        values = ", ".join(f"%r#{i}" for i in range(int(count[1]))) if count else "%r"
        body += f"\nreturn {values} : {results}"
    text = f"func.func @main({arguments}) -> ({results}) {{\n{body}\n}}"
    return pliant.compile(expand(text), **options)


def floats(*shape):
    return RNG.standard_normal(shape, np.float32)


def same(got, want, tolerance=1e-5):
    pairs = zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]
    for a, b in pairs:
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if a.dtype.kind in "biu":
            np.testing.assert_array_equal(a, b)
        else:
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def founding(name):
    path = ROOT.parent / "shared" / "founding" / name
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path
