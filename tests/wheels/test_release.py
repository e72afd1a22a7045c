"""The slow checks before a release: they download models, and build Pliant once more."""

import re
import sys
import textwrap

import pliant
from wheel_support import (
    CALL_MODEL,
    MODEL,
    ROOT,
    STATE,
    UV,
    Environment,
    run,
    runtime_wheel,
    wheel,
)


def run_the_readme(environment):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    programs = [code for language, code in blocks if language == "python"]
    assert len(programs) >= 2
    assert environment.python("\n".join(programs))
    lines = [line for language, code in blocks if language == "sh" for line in code.splitlines()]
    commands = [line for line in lines if re.match(r"(\.venv/bin/)?(python -m )?pliant ", line)]
    for command in ["pliant --version", *commands]:
        environment.run("sh", "-c", command)


def test_the_readme_from_the_wheels(tmp_path):
    environment = Environment(tmp_path)
    environment.pip("install", runtime_wheel(), f"{wheel('pliant-*')}[transformers]")
    run_the_readme(environment)


def test_the_readme_from_git(tmp_path):
    """This tests the last commit, and not the wheels."""
    environment = Environment(tmp_path)
    environment.pip("install", "pip")
    environment.run("pip", "install", f"git+{ROOT.as_uri()}")
    assert "pliant-runtime" not in environment.pip("list")
    environment.pip("install", "torch", "transformers")
    run_the_readme(environment)


def unpack_debian_python(root):
    """Debian's Python for AArch64. apt keeps its lists under `root`, and installs nothing."""
    for folder in "lists/partial", "archives/partial":
        (root / folder).mkdir(parents=True)
    (root / "status").touch()
    settings = ["APT::Architecture=arm64", "APT::Architectures=arm64", "Debug::NoLocking=1"]
    settings += [f"Dir::State={root}", f"Dir::State::status={root}/status", f"Dir::Cache={root}"]
    apt = ["apt-get", "-qq", *(word for setting in settings for word in ("-o", setting))]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6")
    for package in root.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", package, root)
    return (root / "usr/bin/python3").resolve()


def test_the_runtime_on_aarch64(tmp_path):
    python = unpack_debian_python(root := tmp_path / "debian")
    version = python.name.removeprefix("python")
    path = wheel(f"pliant_runtime-*-{'cp311' if version == '3.11' else 'abi3'}-*_aarch64")
    machine = ["--python-platform=aarch64-manylinux_2_28", f"--python-version={version}"]
    run(UV, "pip", "install", "--python", sys.executable, *machine, "--target", tmp_path, path)
    pliant.compile(MODEL, state=STATE, target="aarch64").save(tmp_path / "m.pliant")
    (tmp_path / "script.py").write_text(textwrap.dedent(CALL_MODEL))
    assert run("qemu-aarch64", "-L", root, python, "script.py", cwd=tmp_path) == "refused\n"
