"""One module with code for several levels of CPU, and each weight once."""

import json
import platform
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import pliant
from mlir_text import expand
from onnx_support import SIZES, assert_same, normal, with_weights
from pliant._command import EXECUTABLE

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it runs x86 code")
CODE, WEIGHTS, LEVELS = 3, 4, 8


def network():
    """Its weights are packed, folded (by Winograd's algorithm) and plain."""
    text = """g (float[1, 64, n, 5] x) => (y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, filters) r = Tanh(c)
        p = MatMul(r, w) y = Add(p, bias) }"""
    return with_weights(text, filters=normal(64, 64, 3, 3) / 16, w=normal(5, 70), bias=normal(70))


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    path = tmp_path_factory.mktemp("levels") / "m.pliant"
    pliant.compile(network(), target="x86-64").save(path)
    return path


def command(*arguments, cpu=None, status=0):
    emulator = ["qemu-x86_64", "-cpu", cpu] if cpu else []
    done = subprocess.run([*emulator, EXECUTABLE, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def summary(path, cpu=None):
    return json.loads(command("inspect", "--json", path, cpu=cpu))


def table_of(module):
    """As docs/module-format.md lays it out: kind, flags, offset, size and checksum."""
    (count,) = struct.unpack_from("<I", module, 12)
    return list(struct.iter_unpack("<IIQQQ", module[32 : 32 + 32 * count]))


def sections(path, wanted):
    module = path.read_bytes()
    return [module[at : at + size] for kind, _, at, size, _ in table_of(module) if kind == wanted]


def weight_bytes(model, tmp_path):
    module = pliant.compile(model)
    module.save(tmp_path / "m.pliant")
    return module, sum(map(len, sections(tmp_path / "m.pliant", WEIGHTS)))


@on_x86
def test_it_runs_here_at_the_best_level(portable):
    module, reference = pliant.load(portable), ReferenceEvaluator(network())
    assert module.target == "x86-64"
    for n in SIZES[1:]:
        x = normal(1, 64, n, 5)
        assert_same(module(x), reference.run(None, {"x": x})[0], 1e-5)
    has_avx512 = "avx512vl" in Path("/proc/cpuinfo").read_text()
    chosen = [level["name"] for level in summary(portable)["levels"] if level["chosen"]]
    assert chosen == ["x86-64-v4" if has_avx512 else "x86-64-v3"]


@on_x86
def test_it_runs_on_haswell(portable, tmp_path):
    x = normal(1, 64, 9, 5)
    np.save(tmp_path / "x.npy", x)
    files = f"--input=@{tmp_path}/x.npy", f"--output=@{tmp_path}/y.npy"
    command("run", portable, *files, cpu="Haswell")
    expected = ReferenceEvaluator(network()).run(None, {"x": x})[0]
    assert_same(np.load(tmp_path / "y.npy"), expected, 1e-5)
    lines = command("inspect", portable, cpu="Haswell").splitlines()
    assert lines[1:3] == [
        "level:   x86-64-v3, chosen on this machine",
        "level:   x86-64-v4 (+ avx512f avx512bw avx512cd avx512dq avx512vl)",
    ]


@on_x86
def test_a_cpu_below_every_level_is_told_what_it_lacks(portable):
    assert not any(level["chosen"] for level in summary(portable, "IvyBridge")["levels"])
    error = command("run", portable, "--input=1x64x1x5xf32", cpu="IvyBridge", status=1)
    assert "this machine lacks: avx2, bmi, bmi2, fma" in error


def test_each_level_is_its_own_targets_code_and_the_weights_are_there_once(portable, tmp_path):
    # Floats have no use for the levels with dot products of bytes or of bf16.
    names = [level["name"] for level in summary(portable)["levels"]]
    assert names == ["x86-64-v3", "x86-64-v4"]
    for name, code in zip(names, sections(portable, CODE), strict=True):
        pliant.compile(network(), target=name).save(alone := tmp_path / "m.pliant")
        assert sections(alone, CODE) == [code]
        assert sections(alone, WEIGHTS) == sections(portable, WEIGHTS)


def test_a_phase_after_fusion_needs_one_level(tmp_path):
    onnx.save(network(), tmp_path / "m.onnx")
    arguments = "compile", tmp_path / "m.onnx", "--target=x86-64"
    assert "pliant.contract" in command(*arguments, "--emit=fused")
    for phase in "scheduled", "llvm", "asm":
        error = command(*arguments, f"--emit={phase}", status=1)
        assert "differs between the levels of x86-64; name one as the target: x86-64-v3, " in error


def relabelled(path, version, old, new):
    """The module with another version, its first section of kind `old` as `new`, and no digests."""
    module = bytearray(path.read_bytes())
    kinds = [kind for kind, *_ in table_of(module)]
    unknown = 0, 0  # Its flags let a runtime skip it.
    struct.pack_into("<I", module, 8, version)
    struct.pack_into("<II", module, 32 + 32 * kinds.index(old), *((new, 0) if new else unknown))
    struct.pack_into("<II", module, 32 * len(kinds), *unknown)
    checksum = 0xCBF29CE484222325
    for byte in module[:24] + module[32 : 32 + 32 * len(kinds)]:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    struct.pack_into("<Q", module, 24, checksum)
    return module


@pytest.mark.parametrize(
    ("version", "old", "new", "complaint"),
    [
        *[(2, CODE, kind, f"more than one section of kind {kind}") for kind in (1, 2, 4, 6, 8)],
        (2, CODE, None, "one code section for each level"),
        (2, 6, CODE, "one code section for each level"),
        (2, LEVELS, None, "a section is missing"),
        (1, LEVELS, None, "one code section for each level"),
        (3, CODE, CODE, "its format is version 3, and this runtime reads up to 2"),
    ],
)
def test_surplus_and_missing_sections_are_refused(portable, tmp_path, version, old, new, complaint):
    (tmp_path / "m.pliant").write_bytes(relabelled(portable, version, old, new))
    with pytest.raises(pliant.Error, match=complaint):
        pliant.load(tmp_path / "m.pliant")


def test_format_1_has_one_level():
    levels = summary(Path(__file__).parent / "released" / "format-1.pliant")["levels"]
    assert [level["name"] for level in levels] == ["x86-64-v3"]
    assert "avx2" in levels[0]["features"]


def test_equal_initializers_are_stored_once(tmp_path):
    text = "g (float[n, 64] x) => (y) { p = MatMul(x, a) t = Tanh(p) y = MatMul(t, b) }"
    w, x = normal(64, 64), normal(3, 64)
    almost = w.copy()
    almost[-1, -1] += 1
    for second, copies in (w, 1), (almost, 2):
        module, stored = weight_bytes(with_weights(text, a=w, b=second), tmp_path)
        assert stored == copies * w.nbytes
        assert_same(module(x), np.tanh(x @ w) @ second, 1e-5)


def test_a_tied_embedding_is_stored_once(tmp_path):
    text = """g (int64[n] ids) => (y) {
        x = Gather(table, ids) y = Gemm<transB = 1>(x, head) }"""
    table, ids = normal(4096, 1024), np.array([5, 4095, 0])
    module, stored = weight_bytes(with_weights(text, table=table, head=table), tmp_path)
    assert stored == table.nbytes
    assert_same(module(ids), table[ids] @ table.T, 1e-5)


def test_equal_bytes_of_two_types_keep_their_meanings():
    text = """g (float[n, 32] x) => (y, z) {
        p = Cast<to = 1>(a) q = Cast<to = 1>(b) y = MatMul(x, p) z = MatMul(x, q) }"""
    a, x = normal(32, 32).astype(np.float16), normal(3, 32)
    b = a.view(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))
    y, z = pliant.compile(with_weights(text, a=a, b=b))(x)
    assert_same([y, z], [x @ a.astype(np.float32), x @ b.astype(np.float32)], 1e-5)


def test_functions_share_what_each_derives_from_equal_weights(tmp_path):
    w, x = normal(32, 32), normal(3, 32)
    text = "".join(
        f"""func.func @{name}(%x: <?x32xf32>) -> <?x32xf32> {{
              %w = stablehlo.constant dense<"0x{w.tobytes().hex()}"> : <32x32xf32>
              %v = stablehlo.{op} %w : <32x32xf32>
              %r = stablehlo.dot_general %x, %v, contracting_dims = [1] x [0]
                : (<?x32xf32>, <32x32xf32>) -> <?x32xf32>
              return %r : <?x32xf32> }}"""
        for name, op in [("first", "sine"), ("second", "cosine"), ("third", "sine")]
    )
    module, stored = weight_bytes(expand(text), tmp_path)
    assert stored == 2 * w.nbytes
    for name, op in ("first", np.sin), ("second", np.cos), ("third", np.sin):
        assert_same(module[name](x), x @ op(w), 1e-5)
