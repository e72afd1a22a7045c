"""The Python package, and saved modules from C."""

import gc
import os
import pickle
import platform
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import onnx_support
import pliant

BUILD = Path(pliant.__file__).parents[2]
parse = partial(onnx_support.parse, opset=21)


def scaling(factor):
    return parse(f"g (float[n, 3] x) => (float[n, 3] y) <float k = {{{factor}}}> {{y = Mul(x, k)}}")


def identity(kind):
    return pliant.compile(parse(f"g ({kind} x) => ({kind} y) {{ y = Identity(x) }}"))


def rows(count):
    return np.arange(3 * count, dtype=np.float32).reshape(count, 3)


@pytest.fixture(scope="module")
def double():
    return pliant.compile(scaling(2))


@pytest.fixture(scope="module")
def product():
    return pliant.compile(
        parse("g (float[m, k] a, float[k, n] b) => (float[m, n] c) { [mm] c = MatMul(a, b) }")
    )


def test_signature(double):
    assert double.inputs == (pliant.Port("x", np.dtype(np.float32), ("n", 3)),)
    assert str(double.outputs[0]) == "y: f32[n,3]"


def test_ways_to_call(product):
    a, b = rows(2), rows(3)
    (function,) = product.functions
    for c in product(a, b), product(a, b=b), product(b=b, a=a), product[function](a, b):
        assert_array_equal(c, a @ b)
    for results in product.run([a, b]), product.run({"b": b, "a": a}):
        assert isinstance(results, list)
        assert_array_equal(results, [a @ b])


def test_several_modules_do_not_mix():
    modules = {}
    for factor in range(2, 7):
        modules[factor] = pliant.compile(scaling(factor))
        if factor % 2:
            del modules[factor - 1]
        for known, module in modules.items():
            assert_array_equal(module(rows(5)), known * rows(5))


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ([rows(2)[0]], {}, "input 'x' has rank 1, but must have rank 2"),
        ([rows(2).T], {}, "input 'x' has size 2 in dimension 1, but must have size 3"),
        ([rows(2).astype(float)], {}, "input 'x' has dtype f64, but must have dtype f32"),
        ([], {}, "input 'x' is missing"),
        ([rows(1), rows(1)], {}, "has 1 input, but was given 2"),
        ([rows(1)], {"x": rows(1)}, "input 'x' is given twice"),
        ([], {"z": rows(1)}, "there is no input 'z'; the inputs are 'x'"),
        (["text"], {}, "input 'x': it must be a tensor of f32, not str"),
        ([[[1, 2, 3], [4]]], {}, "input 'x': it must be numbers, in lists of equal length"),
    ],
)
def test_bad_input_leaves_the_module_usable(double, args, kwargs, message):
    with pytest.raises(pliant.RunError, match=message):
        double(*args, **kwargs)
    assert_array_equal(double(rows(4)), 2 * rows(4))


def test_unequal_contraction_sizes_name_the_node(product):
    with pytest.raises(pliant.RunError, match=r"(?s)'mm'.*\b3\b.*\b5\b"):
        product(rows(2), rows(5))
    assert_array_equal(product(rows(2), rows(3)), rows(2) @ rows(3))


def test_arrays_as_people_bring_them(double):
    x = rows(4)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    repeated = np.broadcast_to(x[0], (5, 3))
    for form in np.asfortranarray(x), x[::-2, ::-1], repeated, unaligned, x.astype(">f4"), x[:0]:
        assert_array_equal(double(form), 2 * form)
    assert_array_equal(double(x.astype(int).tolist()), 2 * x)


def test_python_integers_must_fit():
    module = identity("uint8")
    assert_array_equal(module(255), np.array(255, np.uint8), strict=True)
    for value, message in (256, "256 does not fit u8"), (-1, "-1 does"), (1.5, "holds floats"):
        with pytest.raises(pliant.RunError, match=message):
            module(value)


def test_dlpack_and_bfloat16():
    import torch

    x = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).T.requires_grad_()
    expected = np.arange(6).reshape(2, 3).T.astype(ml_dtypes.bfloat16)
    module = identity("bfloat16[a, b]")
    assert_array_equal(module(x), expected, strict=True)
    assert_array_equal(module(expected), expected, strict=True)


def test_sequences_and_optionals():
    module = identity("optional(seq(float[n, 3]))")
    items = [rows(2), rows(0), rows(5)]
    for got, want in zip(module(items), items, strict=True):
        assert_array_equal(got, want, strict=True)
    assert module([]) == []
    assert module(None) is None
    assert module() is None


def test_results_are_their_own():
    module = identity("float[n, 3]")
    x = rows(50_000)
    y = module(x)
    y += 1
    assert_array_equal(module(x), rows(50_000))
    del module
    gc.collect()
    assert_array_equal(y, x + 1)


def test_save_load_and_pickle(double, tmp_path):
    path = tmp_path / "é m.pliant"
    double.save(path)
    loaded = pliant.load(path, threads=3)
    loaded.save(path)
    assert list(tmp_path.iterdir()) == [path]
    for module in loaded, pliant.load(str(path)), pickle.loads(pickle.dumps(loaded)):
        assert_array_equal(module(rows(3)), 2 * rows(3))
    assert pickle.loads(pickle.dumps(loaded)).threads == 3


def test_files_that_are_no_modules(double, tmp_path):
    path = tmp_path / "m.pliant"
    with pytest.raises(pliant.LoadError, match=r"m\.pliant: .*No such file"):
        pliant.load(path)
    double.save(path)
    for contents, message in (path.read_bytes()[:-1], "truncated"), (b"text", "not a Pliant"):
        path.write_bytes(contents)
        with pytest.raises(pliant.LoadError, match=message):
            pliant.load(path)


def test_a_module_for_another_machine_saves_but_does_not_run(tmp_path):
    other = "aarch64" if platform.machine() == "x86_64" else "x86-64-v3"
    module = pliant.compile(scaling(2), target=other)
    module.save(tmp_path / "m.pliant")
    with pytest.raises(pliant.RunError, match="but this machine is"):
        module(rows(1))
    with pytest.raises(pliant.LoadError, match="but this machine is"):
        pliant.load(tmp_path / "m.pliant")


def test_compile_errors(tmp_path):
    with pytest.raises(pliant.CompileError, match=r"absent\.onnx: .*No such file"):
        pliant.compile(tmp_path / "absent.onnx")
    with pytest.raises(pliant.CompileError, match="unknown target 'z80'"):
        pliant.compile(scaling(2), target="z80")
    with pytest.raises(pliant.CompileError, match="not int"):
        pliant.compile(7)


def test_dims_pin_a_size():
    assert pliant.compile(scaling(2), dims={"n": 4}).inputs[0].shape == (4, 3)


def test_memory_limit():
    module = pliant.compile(scaling(2), memory_limit=1 << 20)
    with pytest.raises(pliant.RunError, match="memory limit is 1048576"):
        module(rows(100_000))
    assert_array_equal(module(rows(20_000)), 2 * rows(20_000))
    module.trim()
    assert module.memory_bytes == 0


def test_threads_share_a_module(double):
    def agrees(count):
        return np.array_equal(double(rows(count)), 2 * rows(count))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, range(0, 100_000, 997)))


def test_ctrl_c_stops_an_endless_loop():
    module = pliant.compile(
        parse("""
        g (int64 trips, float x) => (float y) {
          y = Loop(trips, "", x) <body = step (int64 i, bool go, float a) => (bool on, float b) {
            on = Identity(go)
            b = Neg(a)
          }>
        }""")
    )
    # A shell starts a background job with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            module(2**62, 1.0)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert module(3, 1.0) == -1


def test_a_profile_that_a_signal_restarts_lists_each_kernel_once():
    module = pliant.compile(
        parse("""
        g (int64 trips, float[n, n] x) => (float[n, n] y) {
          y = Loop(trips, "", x) <body = step (int64 i, bool go, a) => (bool on, b) {
            on = Identity(go)
            b = MatMul(a, x)
          }>
        }"""),
        threads=1,
    )
    inputs = 200, np.eye(300, dtype=np.float32)
    undisturbed = module.profile(*inputs)
    delay = sum(kernel.seconds for kernel in undisturbed) / 4
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        timer.start()
        assert len(module.profile(*inputs)) == len(undisturbed)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)


def test_onnx_backend():
    assert_array_equal(pliant.backend.prepare(scaling(3), "CPU").run([rows(2)])["y"], 3 * rows(2))
    node = onnx.helper.make_node("Sub", ["a", "b"], ["c"])
    assert_array_equal(pliant.backend.run_node(node, [rows(2), rows(1)])[0], rows(2) - rows(1))
    assert not pliant.backend.supports_device("CUDA")


def test_c_example(double, tmp_path):
    double.save(tmp_path / "m.pliant")
    output = subprocess.check_output([BUILD / "bin/run_module", tmp_path / "m.pliant", "2"])
    assert output == b"2x3xf32=0 2 4 6 8 10\n"


def test_the_runtime_is_small_and_has_no_llvm(tmp_path):
    library = tmp_path / "stripped.so"
    subprocess.check_call(["strip", "-o", library, BUILD / "lib/libpliant_runtime.so"])
    assert library.stat().st_size < 500_000
    for file in library, BUILD / "bin/run_module", pliant._runtime.__file__:
        listing = subprocess.check_output(["readelf", "-W", "--dynamic", "--symbols", file]).lower()
        assert b"libc.so" in listing
        assert not any(name in listing for name in (b"libllvm", b"libmlir", b"4llvm", b"4mlir"))
