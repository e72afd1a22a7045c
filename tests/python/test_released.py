"""A module that a release saved opens in every later one.

Each file in released/ was compiled for x86-64-v3 from the model beside it. Never make one again.
"""

import platform
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import pliant


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the module is for x86-64")
def test_format_1():
    path = Path(__file__).parent / "released" / "format-1.pliant"
    module = pliant.load(path)
    reference = ReferenceEvaluator(
        onnx.parser.parse_model(path.with_suffix(".onnxtxt").read_text())
    )
    assert [(port.name, port.shape) for port in module.inputs] == [("tokens", ("n",))]
    for count in 1, 5, 100_000:
        tokens = np.arange(count) % 3
        for got, wanted in zip(
            module(tokens), reference.run(None, {"tokens": tokens}), strict=True
        ):
            np.testing.assert_allclose(got, wanted, rtol=1e-5, strict=True)
    with pytest.raises(pliant.RunError, match=r"'embed'.*index 3 is out of range"):
        module([3])
