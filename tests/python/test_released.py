"""What a release saved, and programs that follow its manual, work in every later one.

Each file in released/ was compiled for x86-64-v3 from the model beside it. Never make one again.
The examples are those of the released manual that test_manual.py does not run. Keep their spelling.
"""

import json
import os
import platform
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import pliant
from onnx_support import assert_same, count, parse, with_weights
from pliant._command import EXECUTABLE

ROOT = Path(__file__).parents[2]
LIBRARIES = Path(pliant.__file__).parents[2] / "lib"

NEGATE = "g (float[m, n] x) => (float[m, n] y) { y = Neg(x) }"
MASK = """g (float[batch, length] x, float[batch, length] mask) => (float[batch, length] y) {
    y = Mul(x, mask) }"""
#: It has the signature of the README's MiniLM.
ENCODER = """g (int64[batch, length] input_ids, int64[batch, length] attention_mask,
        int64[batch, length] token_type_ids) => (float[batch, length, 384] states) {
    ids = Add(input_ids, token_type_ids)
    seen = Mul(ids, attention_mask)
    [embed] vectors = Gather(table, seen)
    [project] states = MatMul(vectors, w) }"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(EXECUTABLE.parent), prepend=os.pathsep)


def shell(command):
    return subprocess.check_output(command, shell=True, text=True)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the module is for x86-64")
def test_format_1():
    path = Path(__file__).parent / "released" / "format-1.pliant"
    module = pliant.load(path)
    reference = ReferenceEvaluator(
        onnx.parser.parse_model(path.with_suffix(".onnxtxt").read_text())
    )
    assert [(port.name, port.shape) for port in module.inputs] == [("tokens", ("n",))]
    for length in 1, 5, 100_000:
        tokens = np.arange(length) % 3
        for got, wanted in zip(
            module(tokens), reference.run(None, {"tokens": tokens}), strict=True
        ):
            np.testing.assert_allclose(got, wanted, rtol=1e-5, strict=True)
    with pytest.raises(pliant.RunError, match=r"'embed'.*index 3 is out of range"):
        module([3])


def test_the_readme():
    table, w = count(30522, 2), count(2, 384)
    onnx.save(with_weights(ENCODER, table=table, w=w), "model.onnx")
    module = pliant.compile("model.onnx")
    for batch, length in (1, 13), (4, 77):
        tokens = np.random.default_rng(0).integers(1000, 30000, (batch, length))
        states = module(tokens, attention_mask=np.ones_like(tokens), token_type_ids=0 * tokens)
        assert_same(states, table[tokens] @ w, 1e-6)
    module.save("minilm.pliant")

    assert "output states: f32[batch,length,384]" in shell("pliant inspect minilm.pliant")
    inputs = "--input=1x128xi64=1000 --input=1x128xi64=1 --input=1x128xi64=0"
    profile = shell(f"pliant bench minilm.pliant {inputs} --profile --trace call.json")
    assert all(word in profile for word in ("GFLOP/s", "GB/s", "node 'project' (MatMul)"))
    assert "node 'project' (MatMul)" in str(json.loads(Path("call.json").read_text()))


def test_the_python_example():
    onnx.save(parse(MASK), "model.onnx")
    x, mask = count(1, 4), np.float32([[1, 1, 0, 1]])

    module = pliant.compile("model.onnx", dims={"batch": 1, "length": (1, 512)})
    assert_same(module(x, mask=mask), x * mask)
    assert_same(module.run({"x": x, "mask": mask}), [x * mask])

    module.save("model.pliant")
    module = pliant.load("model.pliant", threads=2)
    assert_same(module(x, mask), x * mask)
    with pytest.raises(pliant.RunError, match="513"):
        module(count(1, 513), count(1, 513))


def test_the_python_names():
    options = {"threads": 2, "memory_limit": 1 << 24, "results_on_device": False}
    model, x = parse(MASK), count(3, 4)
    compiled = pliant.compile(model, target="host", dims={}, keep=[], emulate=False, **options)
    compiled.save("model.pliant")
    module = pliant.load("model.pliant", **options)

    assert (module.target, module.threads, list(module.functions)) == ("host", 2, ["main"])
    assert_same(module["main"](x, x), x * x)
    assert [port.name for port in module.inputs] == ["x", "mask"]
    y = module.outputs[0]
    assert (y.name, y.dtype, y.is_sequence, y.is_optional) == ("y", np.float32, False, False)
    assert module.inputs[0].shape == ("batch", "length")
    (report,) = module.profile(x, x)
    assert report._fields == ("origin", "seconds", "operations", "bytes")
    module.trim()
    assert module.memory_bytes == 0
    for error in pliant.CompileError, pliant.LoadError, pliant.RunError:
        assert issubclass(error, pliant.Error)


@pytest.mark.parametrize("target", ["sm_80", "sm_90", "gfx1100"])
def test_the_gpu_commands(target):
    onnx.save(parse(NEGATE), "model.onnx")
    shell(f"pliant compile model.onnx --target {target}")
    assert f"target:  {target}" in shell("pliant inspect model.pliant")
    printed = shell(f"pliant run model.onnx --target {target} --emulate --input=2x3xf32=1")
    assert printed.endswith("2x3xf32=[-1 -1 -1][-1 -1 -1]\n")


#: The manual's call, with options as a binary of that release passes them: they end before the
#: fields that came later, and what follows them in memory is not zero.
C_EXAMPLE = r"""
#include <pliant/runtime.h>
#include <stdio.h>

int main(void) {
  const struct { size_t size; uint32_t threads, flags; uint64_t memory_limit, after; }
      load = {24, 2, 0, 0, -1};
  const struct { size_t size; void *canceller, *observe, *context; uint64_t stay_on_device;
                 const pliant_buffer *buffers; uint64_t after; }
      call = {48, NULL, NULL, NULL, 0, NULL, -1};
  const float data[] = {1, 2, 3, 4, 5, 6};

  pliant_module *module;
  pliant_status status = pliant_module_load("model.pliant", LOAD, &module);

  const int64_t sizes[] = {2, 3};
  const pliant_device cpu = {PLIANT_DEVICE_CPU, 0};
  pliant_value *x, *y;
  if (!status)
    status = pliant_tensor_wrap(PLIANT_F32, 2, sizes, NULL, data, cpu, &x);
  if (!status)
    status = pliant_call(pliant_module_function(module, 0), CALL, &x, 1, &y, 1);
  if (status)
    fprintf(stderr, "%s\n", pliant_status_message(status));
  else
    printf("%g", ((float *)pliant_tensor_data(y))[5]);
}
"""


@pytest.mark.parametrize(("load", "call"), [("NULL", "NULL"), ("(void *)&load", "(void *)&call")])
def test_the_c_example(load, call):
    pliant.compile(parse(NEGATE)).save("model.pliant")
    Path("program.c").write_text(C_EXAMPLE)
    flags = [f"-DLOAD={load}", f"-DCALL={call}", f"-I{ROOT / 'runtime/include'}"]
    flags += [LIBRARIES / "libpliant_runtime.so.1", f"-Wl,-rpath,{LIBRARIES}"]
    subprocess.check_call(["clang-22", "program.c", *flags])
    assert shell("./a.out") == "-6"
