"""Modules on disk, the user's files, and temporary ones."""

import os
import pickle
import shutil
import signal
import stat
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import pliant
from onnx_support import count, parse
from pliant._command import EXECUTABLE

#: Over three blocks of a module's digests.
TABLE = count(800, 1024)
ROWS = np.array([0, 400, 799])


def lookup(table):
    model = parse("g (int64[n] i) => (float[n, 1024] y) { y = Gather(table, i) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    return model


def command(*arguments, **options):
    return subprocess.run([EXECUTABLE, *arguments], capture_output=True, check=False, **options)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture(scope="module")
def module():
    return pliant.compile(lookup(TABLE))


@pytest.fixture(autouse=True)
def files(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module.save("m.pliant")
    onnx.save(lookup(TABLE), "m.onnx", save_as_external_data=True, location="m.data")
    np.save("rows.npy", ROWS)
    np.save("wanted.npy", TABLE[ROWS])
    ROWS.tofile("rows.bin")


@pytest.mark.parametrize("harm", ["overwrite", "cut"])
def test_a_loaded_module_outlives_its_file(harm):
    original = Path("m.pliant").read_bytes()
    loaded = pliant.load("m.pliant")
    Path("m.pliant").write_bytes(bytes(len(original) if harm == "overwrite" else 0))
    assert_array_equal(loaded(ROWS), TABLE[ROWS])
    assert_array_equal(pickle.loads(pickle.dumps(loaded))(ROWS), TABLE[ROWS])
    loaded.save("m.pliant")
    assert Path("m.pliant").read_bytes() == original


@pytest.mark.parametrize("shared", [False, True])
def test_only_a_shared_module_maps_its_file(shared, tmp_path):
    loaded = pliant.load("m.pliant", shared=shared)
    assert_array_equal(loaded(ROWS), TABLE[ROWS])
    assert (str(tmp_path / "m.pliant") in Path("/proc/self/maps").read_text()) == shared
    flags = ["--shared"] * shared
    checks = ["--input=@rows.npy", "--expected_output=@wanted.npy"]
    assert command("run", "m.pliant", *flags, *checks).returncode == 0


@pytest.mark.parametrize("shared", [False, True])
def test_any_flipped_bit_is_refused(shared):
    data = bytearray(Path("m.pliant").read_bytes())
    edges = [block + side for block in range(1 << 20, len(data), 1 << 20) for side in (-1, 0)]
    for place in *edges, 65_535, 65_536, len(data) - 33, len(data) - 32, len(data) - 1:
        data[place] ^= 1
        Path("damaged.pliant").write_bytes(data)
        data[place] ^= 1
        with pytest.raises(pliant.LoadError, match="damaged"):
            pliant.load("damaged.pliant", shared=shared)


@pytest.mark.parametrize("alias", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("victim", "line"),
    [
        ("m.onnx", "compile m.onnx --emit core -o {}"),
        ("m.data", "compile m.onnx -o {}"),
        ("m.data", "compile m.onnx --list-reads {} -o /dev/null"),
        ("m.data", "run m.onnx --input=@rows.npy --output=@{}"),
        ("m.onnx", "run m.onnx --input=@rows.npy --output=@{}"),
        ("m.pliant", "run m.pliant --input=@rows.npy --output=@{}"),
        ("rows.npy", "run m.pliant --input=@rows.npy --output=@{}"),
        ("rows.bin", "run m.pliant --input=3xi64=@rows.bin --output=@{}"),
        ("wanted.npy", "run m.pliant --input=3xi64 --expected_output=@wanted.npy --output=@{}"),
        ("m.pliant", "bench m.pliant --input=@rows.npy --trace {}"),
    ],
)
def test_no_output_overwrites_an_input(victim, line, alias, tmp_path):
    if alias:
        alias(victim, "alias")
    before = contents()
    process = command(*line.format("alias" if alias else f"../{tmp_path.name}/{victim}").split())
    assert process.returncode != 0
    assert b"would overwrite" in process.stderr
    assert contents() == before


def test_the_default_output_does_not_overwrite_the_weights():
    onnx.save(lookup(TABLE), "n.onnx", save_as_external_data=True, location="n.pliant")
    before = contents()
    assert b"would overwrite 'n.pliant'" in command("compile", "n.onnx").stderr
    assert contents() == before


def test_two_results_do_not_share_a_file():
    onnx.save(parse("g (float x) => (y, z) { y = Neg(x) z = Abs(x) }"), "two.onnx")
    process = command("run", "two.onnx", "--input=f32=1", "--output=@y", "--output=@./y")
    assert b"output 'z' would overwrite output 'y'" in process.stderr
    assert not Path("y").exists()


def test_save_does_not_overwrite_what_was_compiled(monkeypatch, tmp_path):
    compiled = pliant.compile("m.onnx")
    os.link("m.data", "alias")
    before = contents()
    monkeypatch.chdir("/")
    for name in "m.onnx", "m.data", "alias":
        with pytest.raises(pliant.SaveError, match="would overwrite"):
            compiled.save(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert contents() == before


@pytest.fixture(params=["save", "command"])
def write(request, module):
    def run(path):
        line = ["run", "m.pliant", "--input=@rows.npy", f"--output=@{path}"]
        assert command(*line).returncode == 0

    return module.save if request.param == "save" else run


def test_a_replaced_file_keeps_its_permissions(write):
    path = Path("x" * 255)
    write(path)
    assert path.stat().st_mode == Path("rows.bin").stat().st_mode
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for mode in 0o600, 0o444, 0o775:
        os.chown(path, *owner)
        path.chmod(mode)
        write(path)
        status = path.stat()
        assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (mode, *owner)


def test_a_replaced_file_keeps_its_access_list(write):
    owner, user, group, mask, others, nobody = 1, 2, 4, 16, 32, 2**32 - 1
    entries = [(owner, 6, nobody), (user, 4, 1234), (group, 0, nobody), (mask, 4, nobody)]
    entries.append((others, 0, nobody))
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    Path("out").touch()
    try:
        os.setxattr("out", "system.posix_acl_access", access)
    except OSError:
        pytest.skip("the file system has no access lists")
    write("out")
    assert os.getxattr("out", "system.posix_acl_access") == access


def test_links_and_pipes_are_written_through(write):
    Path("folder").mkdir()
    Path("folder/link").symlink_to("target")
    for _ in "dangling", "existing":
        write("folder/link")
        assert Path("folder/link").is_symlink()
        assert sorted(os.listdir("folder")) == ["link", "target"]
    os.mkfifo("pipe")
    with subprocess.Popen(["cmp", "pipe", "folder/target"]) as reader:
        write("pipe")
    assert reader.returncode == 0


def test_a_failed_save_is_an_os_error(module):
    with pytest.raises(FileNotFoundError, match="absent/m"):
        module.save("absent/m")
    with pytest.raises(OSError, match="No space left"):
        module.save("/dev/full")


@pytest.mark.parametrize("name", ["100%20 é\n", "-x", "@x", os.fsdecode(b"\xff")])
def test_any_temporary_directory_works(name, monkeypatch):
    Path(name).mkdir()
    monkeypatch.setenv("TMPDIR", name)
    monkeypatch.setattr(tempfile, "tempdir", None)
    checks = ["--input=@rows.npy", "--expected_output=@wanted.npy"]
    assert command("run", "m.onnx", *checks).returncode == 0
    assert_array_equal(pliant.compile(lookup(TABLE))(ROWS), TABLE[ROWS])
    assert not os.listdir(name)


def test_an_unusable_temporary_directory_is_named(monkeypatch):
    Path("gone").mkdir()
    monkeypatch.setenv("TMPDIR", "gone")
    monkeypatch.setattr(tempfile, "tempdir", None)
    tempfile.gettempdir()
    shutil.rmtree("gone")
    assert b"in 'gone': No such file or directory; set TMPDIR" in command("run", "m.onnx").stderr
    with pytest.raises(pliant.CompileError, match="gone': No such file or directory; set TMPDIR"):
        pliant.compile("m.onnx")


def test_an_interrupted_command_leaves_no_temporary_files(monkeypatch):
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", "scratch")
    os.mkfifo("pipe.onnx")
    # The command has made its scratch directory by the time that it opens the model.
    with subprocess.Popen([EXECUTABLE, "run", "pipe.onnx"]) as process, open("pipe.onnx", "wb"):
        assert os.listdir("scratch")
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert not os.listdir("scratch")
