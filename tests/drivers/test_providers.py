"""`pliant.onnxruntime` with the provider of a GPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pliant.onnxruntime as ort
from gpu_support import NEGATE
from pliant.onnxruntime._loading import _NOTHING
from pliant.onnxruntime.capi.onnxruntime_pybind11_state import EPFail


def test_a_session_moves_to_the_gpu_that_it_names(driver):
    provider = "CUDAExecutionProvider" if driver.is_cuda else "ROCMExecutionProvider"
    saved = driver.compile(NEGATE)
    driver.compile(_NOTHING)
    session = ort.InferenceSession(NEGATE.SerializeToString())
    feed = {session.get_inputs()[0].name: np.float32([1, -2])}

    session.set_providers([(provider, {"device_id": 1}), "CPUExecutionProvider"])
    assert session.get_providers() == [provider, "CPUExecutionProvider"]
    assert session._function._gpu == (driver.type, 1)
    with driver.counting("launch") as counts:
        assert_array_equal(session.run(None, feed), [[-1, 2]])
    assert counts == {"launch": 1}

    assert_array_equal(ort.InferenceSession(saved, providers=[provider]).run(None, feed), [[-1, 2]])
    with pytest.raises(EPFail, match="not for CPUExecutionProvider"):
        ort.InferenceSession(saved)
    with pytest.raises(EPFail, match="cannot run here"):
        session.set_providers([provider], [{"device_id": 99}])
