"""Weights, in the model's file and beside it."""

import numpy as np
import onnx
import pytest

import pliant
from onnx_support import assert_same, count, f32, parse, zeros

WEIGHTS = count(100)


def save_model(directory, location, offset=0):
    model = parse("g (float[100] x) => (float[100] y) { y = Add(x, w) }")
    tensor = model.graph.initializer.add(name="w", dims=[100], data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": WEIGHTS.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "model.onnx").write_bytes(model.SerializeToString())
    return directory / "model.onnx"


@pytest.mark.parametrize("offset", [0, 3, 2**32 + 4096])
def test_external_data_at_any_offset(tmp_path, offset):
    with (tmp_path / "weights.bin").open("wb") as file:
        file.seek(offset)  # The hole takes no space.
        file.write(WEIGHTS.tobytes())
    assert_same(pliant.compile(save_model(tmp_path, "weights.bin", offset))(zeros(100)), WEIGHTS)


def test_the_symbolic_links_of_a_hugging_face_cache(tmp_path):
    save_model(tmp_path / "blobs", "model.onnx_data").rename(tmp_path / "blobs/1f")
    WEIGHTS.tofile(tmp_path / "blobs/2e")
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1f")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2e")
    assert_same(pliant.compile(snapshot / "model.onnx")(zeros(100)), WEIGHTS)


@pytest.mark.parametrize(
    "location", ["{root}/weights.bin", "../weights.bin", "a/../../weights.bin"]
)
def test_external_data_must_stay_in_the_directory(tmp_path, location):
    WEIGHTS.tofile(tmp_path / "weights.bin")
    with pytest.raises(pliant.CompileError, match=r"tensor 'w'.*inside the model's directory"):
        pliant.compile(save_model(tmp_path / "model", location.format(root=tmp_path)))


def test_a_data_file_that_is_missing_or_short(tmp_path):
    path = save_model(tmp_path, "weights.bin")
    with pytest.raises(pliant.CompileError, match=r"weights\.bin.*No such file"):
        pliant.compile(path)
    WEIGHTS[:99].tofile(tmp_path / "weights.bin")
    with pytest.raises(pliant.CompileError, match="too short: it has 396 bytes, but 400"):
        pliant.compile(path)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "name", ["BFLOAT16", "FLOAT8E5M2", "FLOAT6E2M3", "FLOAT4E2M1", "INT4", "INT2"]
)
def test_narrow_constants(name, raw):
    code, values = getattr(onnx.TensorProto, name), f32([1, -2, 0, -1, 1])
    narrow = values.astype(onnx.helper.tensor_dtype_to_np_dtype(code))
    model = parse("g () => (y) { y = Cast<to = 1>(w) }", opset=28)
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(narrow, "w")
        if raw
        else onnx.helper.make_tensor("w", code, [5], narrow)
    )
    np.testing.assert_array_equal(pliant.compile(model)(), values, strict=True)
