"""The conformance run cannot pass without having checked something."""

import io
import os
import signal
import subprocess
import sys
import tarfile
from functools import partial

import pytest
import torch

from conformance import __main__ as runner
from conformance import expectations, iree_onnx_ops, opinfo, opinfo_dynamic, stablehlo_dynamic
from conformance import suite as suites
from conformance.suite import ROOT, Build, Suite

READ_SHARED_FILES = (
    *("stablehlo-testdata", "stablehlo-interpret", "stablehlo-dynamic", "linalg-stablehlo"),
    *("iree-e2e", "iree-onnx-ops", "linalg-founding"),
)


def passes():
    return None


def fails():
    raise AssertionError("off by 3")


def crashes():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    """Runs the command without shared files or known failures, beside a suite named `toy`."""
    monkeypatch.setenv("PLIANT_CACHE", "off")  # The command sets it, and this restores it.
    monkeypatch.setattr(suites, "SHARED", tmp_path)
    monkeypatch.setattr(runner, "SUITES", dict(runner.SUITES))

    def run(*words, cases=None, known=None, alone=False, **settings):
        if alone:
            runner.SUITES.clear()
        runner.SUITES["toy"] = Suite("toy", lambda: cases or {}, **settings)
        if known:
            monkeypatch.setattr(expectations, "DIRECTORY", tmp_path)
            (tmp_path / "toy.txt").write_text(known)
        return runner.main([*words, "-j1"]), capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", READ_SHARED_FILES)
def test_missing_files_fail_unless_they_are_skipped(run, name):
    status, printed = run("toy", name, cases={"a": passes})
    assert status == 1 and f"MISSING FILES {name}" in printed
    status, printed = run("toy", name, "--skip-missing", cases={"a": passes})
    assert status == 0 and f"{name}: skipped" in printed


def test_skipping_everything_fails(run):
    status, printed = run("iree-e2e", "--skip-missing")
    assert status == 1 and "nothing was checked" in printed


def test_archive_that_lacks_files_fails(run, tmp_path):
    (tmp_path / "conformance").mkdir()
    with tarfile.open(tmp_path / "conformance" / "iree-e2e.tar.xz", "w:xz") as archive:
        archive.addfile(tarfile.TarInfo("iree-e2e/one.mlir"), io.BytesIO())
    status, printed = run("iree-e2e", "--skip-missing")
    assert status == 1 and "it has 1 of 86" in printed


def test_suite_without_cases_fails(run):
    status, printed = run("toy")
    assert status == 1 and "MISSING CASES toy" in printed


def test_pattern_that_matches_nothing_fails(run):
    assert run("toy", "-k", "a", cases={"a": passes})[0] == 0
    assert run("toy", "-k", "b", cases={"a": passes})[0] == 1
    assert run("-k", "b", cases={"a": passes}, alone=True)[0] == 1


def test_named_suite_that_cannot_take_the_target_is_refused(run, capsys):
    with pytest.raises(SystemExit, match="2"):
        run("toy", "--target=sm_80", cases={"a": passes})
    assert "toy is only for the host" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cases", "complaint"),
    [
        ({"a": fails}, None),
        ({"a": passes}, "UNEXPECTED PASS a"),
        ({"a": crashes}, "FAILED DIFFERENTLY a"),
        ({"b": passes}, "NO SUCH CASE a"),
    ],
)
def test_known_failure_excuses_only_its_own_symptom(run, cases, complaint):
    status, printed = run("toy", cases=cases, known="# Rounding.\n~ off by \\d\na")
    assert status == bool(complaint) and (complaint or "0 unexpected") in printed


def test_sample_keeps_known_failures_and_matching_cases(run):
    toy = partial(run, cases={"a": passes, "b": passes, "c": fails}, alone=True, sampling=9)
    status, printed = toy()
    assert status == 0 and "1 of 1 passed" in printed and "2 not run" in printed
    assert "FAILED c" in toy("-k", "[bc]")[1]
    assert "UNEXPECTED PASS b" in toy(known="# Rounding.\n~ off\nb")[1]


@pytest.mark.parametrize(
    "text", ["a", "# Why.\na", "~ off\na", "# Why.\n~\na", "# Why.\n~ x\na\na"]
)
def test_malformed_list_is_refused(tmp_path, text):
    (tmp_path / "list.txt").write_text(text)
    with pytest.raises(ValueError, match=r"needs a reason|listed twice"):
        expectations.read(tmp_path / "list.txt")


def test_each_list_belongs_to_a_suite_and_excuses_no_crash():
    paths = list(expectations.DIRECTORY.iterdir())
    assert paths
    for path in paths:
        assert path.stem in runner.SUITES and path.suffix == ".txt"
        for _, symptom in expectations.read(path).values():
            assert not symptom.search("crashed with status -11, timed out")
            assert not symptom.search("CompileError: the compiler stopped with status -6")


def test_run_without_assertions_is_refused():
    command = [sys.executable, "-O", "-m", "conformance", "stress"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2 and "PYTHONOPTIMIZE" in done.stderr


def test_case_that_expects_no_result_fails(tmp_path):
    (tmp_path / "run_module_io_flags.txt").write_text("--input=1xf32=0")
    with pytest.raises(AssertionError, match="expects no result"):
        iree_onnx_ops._run(tmp_path, Build())


def test_program_that_jaxlib_refuses_fails(tmp_path, monkeypatch):
    def refuse(*_):
        raise stablehlo_dynamic.RefusedError("no")

    monkeypatch.setattr(stablehlo_dynamic, "_run_in_jaxlib", refuse)
    (path := tmp_path / "negate.mlir").write_text("""
        func.func public @main(%n: tensor<i64>, %x: tensor<?xf32>) -> tensor<?xf32> {
          %y = stablehlo.negate %x : tensor<?xf32>
          return %y : tensor<?xf32>
        }""")
    with pytest.raises(stablehlo_dynamic.RefusedError):
        stablehlo_dynamic._compare(path)


def test_overflow_in_eager_excuses_no_error():
    eager, exact = torch.tensor([torch.inf, 1]), torch.tensor([1e39, 1], dtype=torch.float64)
    opinfo._compare(eager.numpy(), eager, False, lambda: exact)
    with pytest.raises(AssertionError, match="differs from the f64 result"):
        opinfo._compare(torch.tensor([torch.inf, 2]).numpy(), eager, False, lambda: exact)


class Operator:
    """As much of an OpInfo as the suites use."""

    name = "toy"

    def __init__(self, function):
        self.function = function

    def __call__(self, *operands):
        return self.function(*operands)


@pytest.fixture
def run_dynamic(monkeypatch):
    def run(function, *operands):
        monkeypatch.setattr(opinfo, "samples_of", lambda *_: [(operands[0], operands[1:], {})])
        opinfo_dynamic.run(Operator(function), torch.float32)

    return run


def test_dynamic_case_is_called_at_other_sizes_that_fit(run_dynamic):
    seen = set()

    def product(x, y):
        if type(x) is torch.Tensor:
            seen.add((*x.shape, *y.shape))
        return x @ y

    run_dynamic(product, torch.randn(3, 4), torch.randn(4, 5))
    assert seen == {(3, 4, 4, 5), (2, 3, 3, 4), (18, 19, 19, 20)}


def test_dynamic_case_notices_a_fault_at_another_size(run_dynamic):
    def halved_if_large(x):
        return x / 2 if type(x) is torch.Tensor and len(x) > 9 else x + 0

    with pytest.raises(AssertionError, match=r"Size\(\[19\]\)"):
        run_dynamic(halved_if_large, torch.randn(4))


def test_dynamic_case_with_one_size_fails(run_dynamic):
    with pytest.raises(opinfo_dynamic.OneSizeError):
        run_dynamic(lambda x: x.view(2, 2), torch.randn(4))
