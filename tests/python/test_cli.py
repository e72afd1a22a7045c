"""The `pliant` command."""

import io
import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

from onnx_support import parse
from pliant._command import EXECUTABLE

GRAPHS = {
    "sub": "g (float[n, 2] a, float[n, 2] b) => (float[n, 2] c) { c = Sub(a, b) }",
    "copy": """g (uint8[n] u, bfloat16[m] h, bool t) => (uint8[n] v, bfloat16[m] i, bool s) {
        v = Identity(u)
        i = Identity(h)
        s = Identity(t)
    }""",
    "list": """g (optional(seq(int32[n])) x) => (optional(seq(int32[n])) y) { y = Identity(x) }""",
}


def pliant(*arguments, status=0):
    """Return what the command prints, to either stream."""
    process = subprocess.run([EXECUTABLE, *arguments], capture_output=True, text=True, check=False)
    assert process.returncode == status, process.stderr
    assert (status != 0) == ("error: " in process.stderr)
    return process.stdout + process.stderr


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("command line é")
    for name, graph in GRAPHS.items():
        model = parse(graph, opset=21)
        onnx.save(model, path / f"{name}.onnx")
        pliant("compile", path / f"{name}.onnx")
    return path


@pytest.fixture(autouse=True)
def in_directory(directory, monkeypatch):
    monkeypatch.chdir(directory)


@pytest.mark.parametrize("file", ["sub.onnx", "sub.pliant"])
def test_run_prints_results(file):
    output = pliant("run", file, "--input", "2x2xf32=[1 2][3 inf]", "--input=2x2xf32=0.5")
    assert output.endswith("result[0]: c\n2x2xf32=[0.5 1.5][2.5 inf]\n")


def test_inputs_by_name():
    assert "[9 8]" in pliant("run", "sub.pliant", "--input=b=1x2xf32=1,2", "--input=1x2xf32=10")


def test_integers_take_their_sign_from_the_function():
    inputs = ["--input=2xi8=0,255", "--input=1xbf16=1.5", "--input=i1=1"]
    assert pliant("run", "copy.pliant", *inputs).splitlines()[2::2] == [
        "2xui8=0 255",
        "1xbf16=1.5",
        "i1=1",
    ]
    inputs[0] = "--input=1xi8=256"
    assert "'256' is not a value of type u8" in pliant("run", "copy.pliant", *inputs, status=1)


def test_sequences_and_optionals():
    assert "2xi32=1 2; 0xi32=\n" in pliant("run", "list.pliant", "--input=2xi32=1,2; 0xi32=")
    assert pliant("run", "list.pliant").endswith("none\n")


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda x: x.astype(">f4")])
def test_npy_and_raw_files(form):
    a = np.arange(6, dtype=np.float32).reshape(3, 2)
    np.save("a.npy", form(a))
    (a * a).tofile("b.bin")
    pliant("run", "sub.pliant", "--input=@a.npy", "--input=3x2xf32=@b.bin", "--output=@c.npy")
    assert_array_equal(np.load("c.npy"), a - a * a, strict=True)


def test_npy_of_bfloat16_and_of_rank_0():
    h = np.array([1.5, -3], ml_dtypes.bfloat16)
    np.save("h.npy", h)
    inputs = ["--input=0xi8=", "--input=@h.npy", "--input=bool=true"]
    pliant("run", "copy.pliant", *inputs, "--output=i=@i.npy", "--output=s=@s.npy")
    assert_array_equal(np.load("i.npy").view(h.dtype), h)
    assert_array_equal(np.load("s.npy"), np.array(True), strict=True)


def test_truncated_npy():
    whole = io.BytesIO()
    np.save(whole, np.zeros((1, 2), np.float32))
    for size in 0, 7, 40, len(whole.getvalue()) - 1:
        Path("cut.npy").write_bytes(whole.getvalue()[:size])
        output = pliant("run", "sub.pliant", "--input=@cut.npy", "--input=1x2xf32", status=1)
        assert "input 'a': 'cut.npy': it" in output


@pytest.mark.parametrize(
    ("expected", "status", "message"),
    [
        ("1x2xf32=1.00009,nan", 0, "SUCCESS"),
        (
            "1x2xf32=1.0002,nan",
            1,
            "output 'c': 1 of 2 numbers differ; at [0,0] got 1, but expected",
        ),
        ("1x2xf32=1,1", 1, "at [0,1] got nan, but expected 1"),
        ("2xf32=1,nan", 1, "got 1x2xf32, but expected 2xf32"),
    ],
)
def test_expected_output(expected, status, message):
    inputs = ["--input=1x2xf32=1,nan", "--input=1x2xf32"]
    output = pliant("run", "sub.pliant", *inputs, "--expected_output", expected, status=status)
    assert message in output


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("2xf32=1", "input 'a' has rank 1, but must have rank 2"),
        ("1x2xf64=1", "input 'a' has dtype f64, but must have dtype f32"),
        ("2x2xf32=1,2,3", "input 'a': 2x2xf32 takes 4 numbers, but 3 are given"),
        ("1x2xf32=1,two", "input 'a': 'two' is not a value of type f32"),
        ("9999999999x9999999999xf32=1", "input 'a': no tensor can have the sizes"),
        ("z=1x2xf32=1", "the inputs are 'a', 'b'"),
        ("b=1x2xf32=1", "input 'b' is given twice"),
        ("@absent.npy", "input 'a': cannot read 'absent.npy'"),
    ],
)
def test_bad_inputs(value, message):
    output = pliant("run", "sub.pliant", "--input", value, "--input=b=1x2xf32=1", status=1)
    assert output.startswith("sub.pliant: error: ")
    assert message in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "a command is needed"),
        ("launch", "unknown command 'launch'"),
        ("compile", "compile needs a file"),
        ("compile sub.onnx --input=f32=1", "compile has no option --input"),
        ("compile sub.onnx --emit", "--emit needs a value"),
        ("compile sub.onnx --dim n=3..2", "--dim takes NAME=N"),
        ("compile sub.onnx -o ./sub.onnx", "-o would overwrite the model"),
        ("run sub.pliant --threads 0", "--threads takes a positive number"),
        ("run sub.pliant --dim n=1", "is compiled already"),
    ],
)
def test_wrong_usage(arguments, message):
    assert message in pliant(*arguments.split(), status=2)


def test_help_and_version():
    assert "pliant compile MODEL" in pliant("run", "--help")
    assert pliant("--version").startswith("pliant 0.")


def test_inspect():
    assert "input  a: f32[n,2]" in pliant("inspect", "sub.pliant")
    summary = json.loads(pliant("inspect", "sub.onnx", "--json", "--target=aarch64", "--dim=n=5"))
    assert summary["target"] == "aarch64"
    assert summary["functions"][0]["outputs"] == [
        {"name": "c", "dtype": "f32", "shape": [5, 2], "sequence": False, "optional": False}
    ]


def save(path, graph):
    model = parse(graph, opset=21)
    onnx.save(model, path)
    return model


def test_inspect_lists_conditions_and_kernels():
    graph = """g (float[m, k] a, float[k, n] b) => (float[m, n] y) {
        [mm] c = MatMul(a, b)
        [soft] y = Softmax(c) }"""
    save("two.onnx", graph)
    pliant("compile", "two.onnx")
    text = pliant("inspect", "two.pliant")
    assert "check  k == b[0], for node 'mm' (MatMul)\n" in text
    assert "kernel node 'soft' (Softmax) -> f32[m,n]\n" in text
    (function,) = json.loads(pliant("inspect", "two.pliant", "--json"))["functions"]
    assert [kernel["reads"] for kernel in function["kernels"]] == [
        {"inputs": [0, 1], "kernels": []},
        {"inputs": [], "kernels": [0]},
    ]


def test_inspect_lists_unsupported_ops():
    save("odd.onnx", "g (float[n] x) => (float[n] y) { a = my.Odd(x) y = my.Odd(a) }")
    output = pliant("inspect", "odd.onnx", "--json", status=1)
    assert json.JSONDecoder().raw_decode(output)[0]["unsupported_ops"] == {"my.Odd": 2}


def test_names_stay_text_in_a_picture():
    name = 'a"]; x -> y [label=<b>&amp;\\N é'
    model = save("named.onnx", "g (float[n] x) => (float[n] y) { y = Exp(x) }")
    model.graph.node[0].name = name
    onnx.save(model, "named.onnx")
    dot = pliant("inspect", "named.onnx", "--dot").encode()
    picture = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg"], input=dot))
    texts = [element.text for element in picture.iter("{http://www.w3.org/2000/svg}text")]
    assert sorted(texts) == ["f32[n]", "main", f"node '{name}' (Exp)", "x: f32[n]", "y: f32[n]"]


def test_keep():
    save("kept.onnx", "g (float[n] x) => (float[n] y) { inner = Neg(x) y = Add(inner, inner) }")
    Path("kept.mlir").write_text("""func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %inner = stablehlo.negate %x : tensor<?xf32>
      %y = stablehlo.add %inner, %inner : tensor<?xf32>
      return %y : tensor<?xf32>
    }""")
    for file in "kept.onnx", "kept.mlir":
        output = pliant("run", file, "--keep=inner", "--input=2xf32=1,2")
        assert output.endswith("2xf32=-2 -4\nresult[1]: inner\n2xf32=-1 -2\n")
        assert "cannot keep 'outer'" in pliant("compile", file, "--keep=outer", status=1)


def test_compare_names_the_first_node_that_differs():
    def compare(*arguments):
        command = [sys.executable, "-m", "pliant", "compare", *arguments]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        return process.returncode, process.stdout + process.stderr

    inputs = ["--input=2x2xf32=1,2,3,4", "--input=b=2x2xf32=1"]
    assert compare("sub.onnx", *inputs) == (0, "all 1 nodes agree with ONNX Runtime\n")
    assert compare("sub.onnx", inputs[0])[1].startswith("sub.onnx: error: input 'b' is missing")
    graph = """g (float[n] x) => (float[n] y) {
        a = Neg(x)
        [noise] b = RandomUniformLike(a)
        y = Exp(b) }"""
    save("noisy.onnx", graph)
    status, output = compare("noisy.onnx", "--input=9xf32=1")
    assert status == 1
    assert output.startswith("node 'noise' (RandomUniformLike) is the first to differ")


def test_a_full_disk_or_a_kill_leaves_the_output_alone():
    command = [EXECUTABLE, "compile", "sub.onnx", "-o", "earlier.pliant"]
    Path("earlier.pliant").write_text("earlier")
    whole = Path("sub.pliant").stat().st_size
    # Past the limit, a write fails, whatever the command was to do about the signal.
    for handler in signal.SIG_DFL, signal.SIG_IGN:

        def limit(handler=handler):
            signal.signal(signal.SIGXFSZ, handler)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (whole - 1, whole - 1))

        process = subprocess.run(command, preexec_fn=limit, capture_output=True, check=False)
        assert process.returncode != 0
        assert Path("earlier.pliant").read_text() == "earlier"
    assert not list(Path().glob(".pliant-*"))


def test_a_huge_file_is_refused():
    with Path("huge.onnx").open("wb") as file:
        file.truncate(2**31)
    assert "the limit is 2 GiB" in pliant("compile", "huge.onnx", status=1)
    Path("huge.onnx").unlink()


def test_bench():
    assert "median" in pliant("bench", "sub.pliant", "--input=9x2xf32=1", "--input=9x2xf32=2")


def test_a_failed_compile_leaves_the_output_alone():
    Path("bad.onnx").write_text("not a model")
    Path("bad.pliant").write_text("earlier")
    assert pliant("compile", "bad.onnx", status=1).startswith("bad.onnx: error: ")
    assert Path("bad.pliant").read_text() == "earlier"


def test_check():
    def part(name, expected):
        return f"""func.func @{name}() {{
          %x = arith.constant dense<[1, 2]> : tensor<2xi32>
          check.expect_eq_const(%x, dense<{expected}> : tensor<2xi32>) : tensor<2xi32>
          return
        }}\n"""

    Path("good.mlir").write_text(
        part("a", [1, 2]) + "// -----\n" + part("a", [1, 2]), newline="\r\n"
    )
    Path("mixed.mlir").write_text(part("a", [1, 2]) + part("b", [1, 3]) + "// -----\nnonsense")
    Path("idle.mlir").write_text("func.func @a() { return }")
    assert pliant("check", "good.mlir") == "2 passed, 0 failed\n"
    output = pliant("check", "good.mlir", "mixed.mlir", "idle.mlir", status=1)
    assert output.startswith("3 passed, 3 failed\n")
    assert "mixed.mlir:1: @b: error: " in output
    assert "idle.mlir: error: no check ran" in output


def test_the_installed_command_ends_quietly_when_its_reader_has_left():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "pliant", "ops"]
    process = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (process.returncode, process.stderr) == (-signal.SIGPIPE, b"")


def test_calls_share_a_session(tmp_path):
    text = """g (float[t] past, float[n] x) => (present, y) {
        present = Concat<axis = 0>(past, x) y = ReduceSum<keepdims = 0>(present) }"""
    onnx.save(parse(text), tmp_path / "add.onnx")
    onnx.save(parse("g (float[t] past) => (y) { y = Neg(past) }"), tmp_path / "peek.onnx")
    module = tmp_path / "m.pliant"
    models = [f"--model={name}={tmp_path / name}.onnx" for name in ("add", "peek")]
    pliant("compile", *models, "--state=past=present", "-o", module)

    listing = pliant("inspect", module)
    assert "input  past: f32[t], state" in listing
    assert "output present: f32[t + n], kept as past" in listing
    function = json.loads(pliant("inspect", module, "--json"))["functions"][0]
    assert [port.get("state") for port in function["inputs"]] == ["past", None]

    calls = """--function=add --input=2xf32=1,2 --then
        --function=add --input=1xf32=4 --expected_output=f32=7 --then
        --function=add --input=1xf32=5 --input=1xf32=6 --expected_output=present=2xf32=5,6 --then
        --function=peek"""
    output = pliant("run", module, *calls.split())
    assert output.count("[SUCCESS]") == 2
    assert "present" not in output
    assert output.endswith("-5 -6\n")
    assert "add: median" in pliant("bench", module, *calls.split()[:5])
    assert "--state takes INPUT=OUTPUT" in pliant("compile", module, "--state=past", status=2)
    assert "--model needs -o" in pliant("compile", *models, status=2)
