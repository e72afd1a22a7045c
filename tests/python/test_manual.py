"""The manual's examples do what it says."""

import os
import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from onnx_support import parse
from pliant._command import EXECUTABLE

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [
        "stablehlo.md",
        "linalg.md",
        "pytorch.md",
        "quantized.md",
        "command-line.md",
        "state.md",
        "tosa.md",
        "back-ends.md",
        "onnxruntime.md",
    ],
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for program in sys.executable, EXECUTABLE:
        monkeypatch.setenv("PATH", str(Path(program).parent), prepend=os.pathsep)
    graph = """g (float[m, k] a, float[k, n] b) => (float[m, n] y) {
        [product] scores = MatMul(a, b)
        [shares] y = Softmax(scores) }"""
    onnx.save(parse(graph), "model.onnx")

    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    assert len(blocks) >= 2
    names = {"__name__": "__main__"}
    for number, (language, code) in enumerate(blocks):
        if language == "mlir" and (file := re.match(r"// (\S+)", code)):
            Path(file[1]).write_text(code)
        elif language == "python":
            # PyTorch's tracing reads the source, so it has to be in a file.
            script = tmp_path / f"example_{number}.py"
            script.write_text(code)
            exec(compile(code, script, "exec"), names)
        else:
            for command, output in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", code, re.M):
                assert subprocess.getoutput(command) == output.rstrip()


def test_the_architecture_shows_the_real_phases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "architecture.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], {})
    listings = re.findall(r"```\w+\n\S+ --emit (\w+)\n(.*?)```", page, re.S)
    assert [phase for phase, _ in listings] == ["core", "fused", "scheduled", "llvm"]
    for phase, listing in listings:
        command = [EXECUTABLE, "compile", "model.onnx", "--target=x86-64-v3", "--emit", phase]
        rest = "".join(subprocess.check_output(command, text=True).split())
        for piece in filter(str.strip, listing.split("...")):
            _, found, rest = rest.partition("".join(piece.split()))
            assert found, f"--emit {phase} does not go on with {piece}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings
            ]
