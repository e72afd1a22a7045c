"""The compile cache. A hit writes no file there, and a miss writes a module."""

import fcntl
import os
import shutil
import stat
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import pliant
import pliant.onnxruntime as ort
from pliant._command import EXECUTABLE

X = np.arange(8, dtype=np.float32).reshape(2, 4)
WEIGHT = np.arange(4 * 512, dtype=np.float32).reshape(4, 512)
NEGATE = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = stablehlo.negate %x : tensor<?xf32>
  return %y : tensor<?xf32>
}"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLIANT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "modules"


def product(weight=WEIGHT, result="float"):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g(float[n,4] x, float[m] a) => ({result}[n,?] y, float[m] b) {{
          p = MatMul(x, w)  y = Relu(p)  b = Neg(a)
        }}""")
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    return model


def saved(path="m.onnx", weight=WEIGHT):
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(product(weight), path, save_as_external_data=True, location="data")
    return path


def check(module, weight=WEIGHT):
    np.testing.assert_array_equal(module(X, X[0])[0], np.maximum(X @ weight, 0))


def command(*arguments, program=EXECUTABLE, **options):
    done = subprocess.run([program, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def modules():
    """Each file is held open, so that one that replaces it cannot have its number."""
    paths = Path(os.environ["PLIANT_CACHE_DIR"]).glob("modules/*.pliant")
    return [os.open(path, os.O_PATH) for path in paths]


def misses(action):
    before = modules()
    action()
    after = modules()
    new = {os.fstat(it).st_ino for it in after} - {os.fstat(it).st_ino for it in before}
    for descriptor in before + after:
        os.close(descriptor)
    return len(new)


def test_every_way_in_finds_what_another_compiled():
    model = product()
    onnx.save(model, "m.onnx")
    inputs = ["--input=2x4xf32=1", "--input=1xf32=1"]
    ways = [
        lambda: check(pliant.compile("m.onnx")),
        lambda: check(pliant.compile(model)),
        lambda: check(pliant.compile(model.SerializeToString(), threads=1)),
        lambda: check(pliant.backend.prepare(model).module),
        lambda: ort.InferenceSession("m.onnx"),
        lambda: command("run", "m.onnx", *inputs, "--expected_output=b=1xf32=-1"),
        lambda: command("inspect", "m.onnx"),
        lambda: command("compile", "m.onnx"),
    ]
    assert list(map(misses, ways)) == [1] + [0] * 7
    command("compile", "m.onnx", "--no-cache", "-o", "anew.pliant")
    assert Path("m.pliant").read_bytes() == Path("anew.pliant").read_bytes()


TRACED = """
import jax, numpy as np, torch, pliant
torch.manual_seed(0)
net, x = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.GELU()).eval(), torch.ones(2, 4)
program = torch.export.export(net, (x,), dynamic_shapes=[{0: torch.export.Dim("n")}])
with torch.no_grad():
    torch.testing.assert_close(torch.from_numpy(pliant.compile(program)(x)), net(x))
    torch.testing.assert_close(torch.compile(net, backend="pliant", dynamic=True)(x), net(x))
spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
assert pliant.compile(jax.export.export(jax.jit(lambda x: x + 1))(spec))([1.0]) == 2
"""


def test_a_second_process_traces_the_same_programs():
    def start(seed):
        command("-c", TRACED, program=sys.executable, env=os.environ | {"PYTHONHASHSEED": seed})

    assert [misses(lambda: start("1")), misses(lambda: start("2"))] == [3, 0]


def test_one_byte_of_external_data_counts_whatever_the_file_s_time():
    path = saved()
    assert [misses(lambda: check(pliant.compile(path))) for _ in range(2)] == [1, 0]

    before, changed = os.stat("data"), WEIGHT.copy()
    changed.view(np.uint8)[-1, -2] ^= 1
    with open("data", "r+b") as file:
        file.write(changed.tobytes())
    os.utime("data", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert misses(lambda: check(pliant.compile(path), changed)) == 1
    # Both versions stay, and neither belongs to a folder.
    os.remove("data")
    assert misses(lambda: check(pliant.compile(saved("elsewhere/other.onnx")))) == 0


def test_a_byte_in_any_piece_of_a_large_file_counts():
    pliant.compile(saved())
    os.truncate("data", size := 41 << 20)
    for place in [*range(1 << 20, size, 8 << 20), size - 1]:
        with open("data", "r+b") as file:
            file.seek(place)
            file.write(b"\1")
        assert misses(lambda: pliant.compile("m.onnx")) == 1


def test_each_model_of_a_dict_has_its_own_data():
    one, two = saved("one/m.onnx"), saved("two/m.onnx", 2 * WEIGHT)

    def both(first, second, factor):
        module = pliant.compile({"f": first, "g": second})
        check(module["f"], factor * WEIGHT)
        check(module["g"], (3 - factor) * WEIGHT)

    orders = [(one, two, 1), (two, one, 2), (one, two, 1)]
    assert [misses(lambda it=it: both(*it)) for it in orders] == [1, 1, 0]


def test_missing_data_is_an_error_although_its_module_is_cached():
    pliant.compile(saved())
    os.remove("data")
    with pytest.raises(pliant.CompileError, match="cannot read the data file"):
        pliant.compile("m.onnx")


def test_each_option_counts():
    options = [
        {},
        {"dims": {"n": 2}},
        {"dims": {"n": (2, 3)}},
        {"dims": {"m": 2}},
        {"keep": ["p"]},
        {"reference": True},
        {"state": {"a": "b"}},
        {"target": "aarch64"},
        {"target": "aarch64-dot"},
        {"target": "sm_80"},
        {"target": "sm_80", "emulate": True},
        {"weights": "bf16"},
        {"weights": "int8"},
    ]
    path = saved()
    for wanted in (1, 0):
        counts = [misses(lambda it=it: pliant.compile(path, **it)) for it in options]
        assert counts == [wanted] * len(options)


def test_a_name_that_changes_the_format_counts():
    pliant.compile(NEGATE)
    Path("text.onnx").write_text(NEGATE)
    with pytest.raises(pliant.CompileError, match="not an ONNX model"):
        pliant.compile("text.onnx")


def test_the_compiler_counts_by_its_contents():
    def compile_with_copy():
        command("compile", "m.onnx", program="./copy")

    command("compile", saved())
    shutil.copy(EXECUTABLE, "copy")
    assert misses(compile_with_copy) == 0
    with open("copy", "ab") as file:
        file.write(b"\0")
    assert misses(compile_with_copy) == 1


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs QEMU")
def test_a_lesser_cpu_gets_its_own_module():
    command("compile", saved())
    arguments = "run", "m.onnx", "--input=2x4xf32=0", "--input=1xf32=1"
    emulated = "-cpu", "Haswell", EXECUTABLE, *arguments, "--expected_output=y=2x512xf32=0"
    assert misses(lambda: command(*emulated, program="qemu-x86_64")) == 1


def test_a_hit_warns_and_guards_its_sources_as_compiling_does():
    onnx.save(product(result="double"), "m.onnx", save_as_external_data=True, location="data")
    for _ in range(2):
        with pytest.warns(pliant.CompileWarning, match="m.onnx: output 'y' is declared as f64"):
            module = pliant.compile("m.onnx")
        with pytest.raises(pliant.SaveError):
            module.save("data")
    refused = subprocess.run([EXECUTABLE, "compile", "m.onnx", "-o", "data"], capture_output=True)
    assert b"would overwrite" in refused.stderr
    assert Path("data").read_bytes() == WEIGHT.tobytes()


def flip(path):
    data = bytearray(path.read_bytes())
    data[-5 if path.suffix == ".pliant" else 20 % len(data)] ^= 1
    path.write_bytes(data)


def replace_with_pipe(path):
    path.unlink()
    os.mkfifo(path)


DAMAGE = {
    "flipped": flip,
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "empty": lambda path: os.truncate(path, 0),
    "gone": Path.unlink,
    "pipe": replace_with_pipe,
    "open to all": lambda path: path.chmod(0o666),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", ["pliant", "json", "reads"])
def test_a_damaged_entry_is_compiled_again(cache, suffix, damage):
    pliant.compile(saved())
    loaded = pliant.compile("m.onnx")
    (path,) = cache.glob(f"*.{suffix}")
    DAMAGE[damage](path)
    assert [misses(lambda: check(pliant.compile("m.onnx"))) for _ in range(2)] == [1, 0]
    check(loaded)


def test_a_whole_module_under_another_s_name_is_not_used(cache):
    pliant.compile(product(2 * WEIGHT))
    others = {path.suffix: path.read_bytes() for path in cache.iterdir()}
    pliant.clear_cache()
    pliant.compile(product())
    for path in cache.iterdir():
        path.write_bytes(others[path.suffix])
    check(pliant.compile(product()))


def test_data_that_changes_during_the_compilation_is_not_cached(cache):
    """The compiler has looked at the data, and waits to warn, since its pipe is full."""
    model = product(np.tile(WEIGHT, 16), result="double")
    onnx.save(model, "m.onnx", save_as_external_data=True, location="data")
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    with subprocess.Popen([EXECUTABLE, "compile", "m.onnx"], stderr=writing) as process:
        os.close(writing)
        # Only after it has digested the data does it import the nodes, and so sleep.
        task = Path(f"/proc/{process.pid}")
        while not (
            "/data" in (task / "maps").read_text() and ") S " in (task / "stat").read_text()
        ):
            assert process.poll() is None
        with open("data", "r+b") as file:
            file.write(b"\1")
        with open(reading, "rb") as pipe:
            assert b"warning" in pipe.read()
    assert process.returncode == 0
    assert not list(cache.iterdir())


def test_eight_processes_at_once_while_another_clears():
    script = f"""import numpy as np, pliant
for _ in range(2):
    y, _ = pliant.compile("{saved()}")(np.ones((1, 4), np.float32), [0.0])
    assert y.sum() == {WEIGHT.sum()}"""
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(8)]
    while processes[0].poll() is None:
        pliant.clear_cache()
    assert [process.wait() for process in processes] == [0] * 8
    pliant.compile("m.onnx")
    assert len(pliant.cache_info().modules) == 1


def test_threads_get_their_own_modules():
    results = {}

    def work(factor):
        for _ in range(2):
            results[factor] = pliant.compile(product(factor * WEIGHT))(X, X[0])[0]

    threads = [threading.Thread(target=work, args=(factor,)) for factor in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for factor in range(4):
        np.testing.assert_array_equal(results[factor], X @ (factor * WEIGHT))


def test_what_a_killed_process_left_is_removed_but_not_what_one_is_writing(cache):
    cache.mkdir(parents=True)
    left, live = (cache / f"{'a' * 64}.pliant.{number}.part" for number in (1, 2))
    left.write_bytes(b"half")
    with open(live, "wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        check(pliant.compile(product()))
    assert (left.exists(), live.exists()) == (False, True)


def test_it_is_private_whatever_the_umask(cache):
    command("compile", saved(), umask=0)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in [cache.parent, cache, *cache.iterdir()]}
    assert modes == {0o700, 0o600}
    cache.chmod(0o777)
    pliant.compile("m.onnx")
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700


@pytest.mark.skipif(os.geteuid() != 0, reason="needs to give a file away")
def test_what_another_user_owns_is_not_read(cache):
    pliant.compile(saved())
    os.chown(next(cache.glob("*.pliant")), 12345, -1)
    assert misses(lambda: check(pliant.compile("m.onnx"))) == 1
    os.chown(cache, 12345, -1)
    assert misses(lambda: pliant.compile(NEGATE)) == 0
    assert "another user could write there" in command("cache").stdout


def test_the_least_recently_used_go_first(cache, monkeypatch):
    def use(factor):
        return misses(lambda: check(pliant.compile(product(factor * WEIGHT)), factor * WEIGHT))

    use(1)
    limit = pliant.cache_info().bytes * 5 // 2
    monkeypatch.setenv("PLIANT_CACHE_SIZE", str(limit))
    assert list(map(use, [2, 1, 3, 1, 3, 2])) == [1, 0, 1, 0, 0, 1]
    assert sum(path.stat().st_size for path in cache.iterdir()) <= limit
    # One that could never fit pushes nothing out.
    assert misses(lambda: pliant.compile(product(np.tile(WEIGHT, 64)))) == 0
    assert use(2) == 0


def test_it_can_be_switched_off(cache, monkeypatch):
    check(pliant.compile(product(), cache=False))
    command("compile", saved(), "--no-cache")
    monkeypatch.setenv("PLIANT_CACHE", "off")
    check(pliant.compile(product()))
    assert not cache.parent.exists()
    assert not pliant.cache_info().enabled


def test_it_can_be_inspected_and_cleared(cache):
    loaded = [pliant.compile(saved()), pliant.compile("m.onnx")]
    pliant.compile(NEGATE, target="aarch64")
    (cache / "notes.txt").write_text("not ours")
    info = pliant.cache_info()
    assert (info.directory, info.enabled, info.limit) == (cache, True, 500 << 20)
    assert [it.target for it in info.modules] == ["aarch64", "host"]
    assert info.modules[1].model == str(Path("m.onnx").absolute())
    assert info.bytes >= sum(it.bytes for it in info.modules) > WEIGHT.nbytes
    assert "m.onnx" in command("cache").stdout

    pliant.clear_cache()
    assert [path.name for path in cache.iterdir()] == ["notes.txt"]
    for module in loaded:
        check(module)


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({"XDG_CACHE_HOME": "{}/x"}, "x/pliant"),
        ({"XDG_CACHE_HOME": "", "HOME": "{}"}, ".cache/pliant"),
        ({"XDG_CACHE_HOME": "relative", "HOME": "{}"}, ".cache/pliant"),
        ({"PLIANT_CACHE_DIR": "100% é"}, "100% é"),
    ],
)
def test_where_it_is(variables, place, tmp_path, monkeypatch):
    monkeypatch.delenv("PLIANT_CACHE_DIR")
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(tmp_path))
    pliant.compile(NEGATE)
    assert len(list((tmp_path / place).glob("modules/*.pliant"))) == 1


@pytest.mark.parametrize(
    ("text", "size"), [("0", 0), ("1.5k", 1536), ("2 GiB", 2 << 30), ("3MB", 3 << 20)]
)
def test_sizes(text, size, monkeypatch):
    monkeypatch.setenv("PLIANT_CACHE_SIZE", text)
    assert pliant.cache_info().limit == size


@pytest.mark.parametrize("variable", ["PLIANT_CACHE", "PLIANT_CACHE_SIZE"])
def test_a_setting_without_meaning_is_an_error(variable, monkeypatch):
    monkeypatch.setenv(variable, "-lots")
    with pytest.raises(pliant.CompileError, match=f"{variable} must be .* not '-lots'"):
        pliant.compile(NEGATE)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("place", ["/proc/nowhere", "file/below"])
def test_a_directory_that_cannot_be_made_means_no_caching(place, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("PLIANT_CACHE_DIR", place)
    check(pliant.compile(product()))
    assert not pliant.cache_info().enabled


@pytest.mark.parametrize("options", ["size=8k", "ro", "nr_inodes=3"])
def test_a_full_or_read_only_disk_means_no_caching(options):
    isolated = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mkdir -p cache && mount -t tmpfs -o {options} none cache"
    if subprocess.run([*isolated, mount], capture_output=True).returncode != 0:
        pytest.skip("cannot mount a file system")
    script = f'{mount} && "$0" compile {saved()} && "$0" compile m.onnx'
    assert command(*isolated[1:], script, EXECUTABLE, program="unshare").stderr == ""
    check(pliant.load("m.pliant"))
