"""What the wheels hold, and that each works once it is installed outside the checkout."""

import pickle
import re
import sysconfig
import zipfile
from importlib.metadata import PathDistribution

import jax
import onnx
import pytest
import torch
import transformers as hf

import pliant
import pliant.transformers
from wheel_support import CALL_MODEL, MODEL, STATE, WHEELS, Environment, runtime_wheel, wheel

ADVICE = "pip install pliant"


def distribution(path):
    (folder,) = (it for it in zipfile.Path(path).iterdir() if it.name.endswith(".dist-info"))
    return PathDistribution(folder)


def requirements(path):
    return [it for it in distribution(path).requires if "extra ==" not in it]


def test_the_runtime_is_small_and_needs_two_packages():
    for path in {runtime_wheel(), *WHEELS.glob("pliant_runtime-*.whl")}:
        assert int(re.search(r"manylinux_2_(\d+)", path.name)[1]) <= 28
        assert sum(file.file_size for file in zipfile.ZipFile(path).infolist()) < 2_000_000
        assert [it.partition(">")[0] for it in requirements(path)] == ["numpy", "ml_dtypes"]


def test_the_compiler_adds_one_file():
    path = wheel("pliant-*-py3-none-manylinux_*")
    assert path.stat().st_size < 100_000_000, "PyPI takes no larger file"
    assert requirements(path) == [f"pliant-runtime=={pliant.__version__}"]
    files = [name for name in zipfile.ZipFile(path).namelist() if not name.endswith("/")]
    assert [name for name in files if ".dist-info/" not in name] == ["pliant/bin/pliant"]
    assert "Protocol Buffers" in distribution(path).read_text("licenses/NOTICE")


def test_a_module_outlives_the_compiler(tmp_path):
    environment = Environment(tmp_path)
    environment.pip("install", runtime_wheel(), wheel("pliant-*"))
    onnx.save(MODEL, tmp_path / "m.onnx")
    for target in "aarch64", "sm_80", "gfx1100":
        environment.run("pliant", "compile", "m.onnx", f"--target={target}", "-o=other.pliant")
        assert target in environment.run("pliant", "inspect", "other.pliant")
    environment.python(f"import pliant; pliant.compile('m.onnx', state={STATE}).save('m.pliant')")

    environment.pip("uninstall", "pliant")
    assert not list(environment.packages.glob("pliant/bin/*"))
    assert environment.python(CALL_MODEL) == "refused\n"


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    """With the oldest NumPy and ml_dtypes that the wheel admits."""
    environment = Environment(tmp_path_factory.mktemp("runtime"))
    environment.pip("install", "--resolution=lowest", "--only-binary=:all:", runtime_wheel())
    onnx.save(MODEL, environment.folder / "m.onnx")
    return environment


def test_the_runtime_alone_runs_a_saved_module(runtime):
    installed = [line.partition("=")[0] for line in runtime.pip("list", "--format=freeze").split()]
    assert installed == ["ml-dtypes", "numpy", "pliant-runtime"]
    pliant.compile(MODEL, state=STATE).save(runtime.folder / "m.pliant")
    assert runtime.python(CALL_MODEL) == "refused\n"


@pytest.mark.parametrize("function", ["compile", "to_linalg"])
def test_the_runtime_says_what_compiles(runtime, function):
    complaint = runtime.complaint("python", "-c", f"import pliant; pliant.{function}('m.onnx')")
    assert "CompileError" in complaint and ADVICE in complaint


@pytest.mark.parametrize("command", ["compile", "inspect", "compare"])
def test_the_command_says_what_compiles(runtime, command):
    (line,) = runtime.complaint("python", "-m", "pliant", command, "m.onnx").splitlines()
    assert ADVICE in line


def test_the_runtime_beside_the_frameworks(tmp_path):
    environment = Environment(tmp_path)
    environment.pip("install", "--no-deps", runtime_wheel())
    # This lends it our packages, but not the checkout's `pliant`, which another .pth file adds.
    (environment.packages / "frameworks.pth").write_text(sysconfig.get_path("purelib"))

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "float32")
    programs = [
        torch.export.export(torch.nn.ReLU(), (torch.ones(2),)),
        jax.export.export(jax.jit(lambda x: {"twice": 2 * x}))(spec),
    ]
    (tmp_path / "modules").write_bytes(pickle.dumps([*map(pliant.compile, programs)]))
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = hf.LlamaConfig(**sizes, vocab_size=64, num_hidden_layers=1, initializer_range=0.2)
    model = hf.LlamaForCausalLM(config).eval()
    pliant.transformers.compile(model).save_pretrained(tmp_path / "net")
    tokens = model.generate(torch.tensor([[5, 6, 7]]), max_new_tokens=4).tolist()

    environment.python(f"""
        import pickle, onnx, pytest, torch, pliant
        assert pliant.__file__.startswith({str(tmp_path)!r})
        relu, twice = pickle.load(open("modules", "rb"))
        x = torch.tensor([-1.0, 2.0])
        assert relu(input=x).tolist() == [0, 2]
        assert twice(x.numpy())["twice"].tolist() == [-2, 4]
        net = pliant.transformers.load("net")
        assert net.generate(torch.tensor([[5, 6, 7]]), max_new_tokens=4).tolist() == {tokens}

        for way_in in (
            lambda: pliant.compile(torch.export.export(torch.nn.ReLU(), (x,))),
            lambda: pliant.backend.prepare(onnx.load_from_string({MODEL.SerializeToString()})),
            lambda: pliant.transformers.compile("no-such-folder/never-looked-for/model"),
            lambda: torch.no_grad()(torch.compile(torch.sin, backend="pliant"))(x),
        ):
            with pytest.raises(Exception, match={ADVICE!r}):
                way_in()
    """)
