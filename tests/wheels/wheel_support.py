"""Fresh environments for the wheels in `$PLIANT_WHEELS`, which `./dev test-wheels` sets."""

import os
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import onnx.parser

ROOT = Path(__file__).parents[2]
WHEELS = Path(os.environ.get("PLIANT_WHEELS", ROOT / "dist")).absolute()
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
UV = Path(sys.executable).with_name("uv")

MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
    g (float[n, 3] x, float[3] total) => (float[n, 3] y, float[3] sum) <int64[1] first = {0}> {
      product = Mul(x, total)
      y = Softmax(product)
      part = ReduceSum<keepdims = 0>(x, first)
      sum = Add(total, part) }""")
#: Calls the file `m.pliant` of that model, plainly and in a session, and checks it against NumPy.
CALL_MODEL = """
    import pickle, numpy as np, pliant
    module = pickle.loads(pickle.dumps(pliant.load("m.pliant", threads=2)))
    session, total = module.session(), np.ones(3, np.float32)
    session.state["total"] = total
    for n in 1, 70:
        x = np.sin(np.arange(3 * n, dtype=np.float32)).reshape(n, 3)
        wanted = np.exp(x * total) / np.exp(x * total).sum(1, keepdims=True)
        np.testing.assert_allclose(session(x), wanted, rtol=1e-4)
        total = total + x.sum(0)
    np.testing.assert_allclose(session.state["total"], total, rtol=1e-4)
    try:
        session(np.ones((1, 4), np.float32))
    except pliant.RunError:
        print("refused")
"""
STATE = {"total": "sum"}


def run(*command, **options):
    options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, **options}
    process = subprocess.run(command, check=False, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def wheel(pattern):
    (found,) = WHEELS.glob(f"{pattern}.whl")
    return found


class Environment:
    """A virtual environment in `folder`, where its commands also run."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / ".venv" / "bin"
        run(UV, "venv", "--python", sys.executable, folder / ".venv")
        (self.packages,) = folder.glob(".venv/lib/*/site-packages")
        self.variables = {
            **{name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
            "PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}",
            "PLIANT_CACHE_DIR": str(folder / "cache"),
        }

    def pip(self, command, *arguments):
        """Name our wheels by their files, so that nothing of their names comes from an index."""
        return run(UV, "pip", command, "--python", self.bin / "python", *arguments)

    def run(self, *command):
        return run(*command, cwd=self.folder, env=self.variables)

    def complaint(self, *command):
        process = subprocess.run(
            command, cwd=self.folder, env=self.variables, capture_output=True, text=True
        )
        assert process.returncode == 1, process.stdout + process.stderr
        return process.stderr

    def python(self, code):
        # PyTorch's tracing reads the source, so it has to be in a file.
        (self.folder / "script.py").write_text(textwrap.dedent(code))
        return self.run("python", "script.py")


def runtime_wheel():
    """The one for this machine and Python."""
    abi = "abi3" if sys.version_info >= (3, 12) else "cp311"
    return wheel(f"pliant_runtime-*-{abi}-*_{os.uname().machine}")
