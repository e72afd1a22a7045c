"""The oldest frameworks that work are stated alike everywhere, and an older one is told so."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

import pliant
from pliant._versions import OLDEST, require

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(("package", "version"), OLDEST.items())
def test_the_extras_the_tests_and_the_manual_agree(package, version):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = project["project"]["optional-dependencies"].values()
    bounds = {it.partition(",")[0] for extra in extras for it in extra if it.startswith(package)}
    assert bounds == {f"{package}>={version}"}
    assert f"{package}=={version}" in project["dependency-groups"]["oldest"]
    assert f"| `{package}` | {version} |" in (ROOT / "docs/installing.md").read_text()


@pytest.mark.parametrize(
    ("version", "is_older"),
    [("2.9.1+cpu", True), ("2.11.7", True), ("2.12.0a0+git1f2e", False), ("10.0.0", False)],
)
def test_versions_compare_as_numbers(version, is_older, monkeypatch):
    monkeypatch.setitem(OLDEST, "framework", "2.12.0")
    monkeypatch.setitem(sys.modules, "framework", SimpleNamespace(__version__=version))
    try:
        require("framework")
    except pliant.CompileError:
        assert is_older
    else:
        assert not is_older


#: The package that is too old, and Python's arguments.
WAYS_IN = {
    "torch.export": (
        "torch",
        "-c",
        "import torch.export as e; pliant.compile(e.ExportedProgram())",
    ),
    "pt2": ("torch", "-c", "pliant.compile('model.pt2')"),
    "torch.compile": (
        "torch",
        "-c",
        "from importlib.metadata import entry_points\n"
        "entry_points(group='torch_dynamo_backends')['pliant'].load()",
    ),
    "jax.export": ("jax", "-c", "import jax.export as e; pliant.compile(e.Exported())"),
    "bytecode": ("jax", "-m", "pliant._bytecode", "vhlo"),
    "transformers": ("transformers", "-c", "import pliant.transformers"),
    "torch under transformers": ("torch", "-c", "pliant.transformers"),
    "chat": ("transformers", "-m", "pliant", "chat", "model"),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_an_older_framework_is_named(way, tmp_path):
    """The stand-ins have almost no names, so any use before the check would fail in another way."""
    old, mode, first, *rest = WAYS_IN[way]
    for package, version in (OLDEST | {old: "0.4.1"}).items():
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text(f"__version__ = {version!r}")
        (tmp_path / package / "export.py").write_text("class Exported: 0\nclass ExportedProgram: 0")
    process = subprocess.run(
        [sys.executable, mode, f"import pliant\n{first}" if mode == "-c" else first, *rest],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        input="",
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    message = f"Pliant needs {old} {OLDEST[old]} or later, but 0.4.1 is installed"
    assert message in process.stderr.splitlines()[-1]
