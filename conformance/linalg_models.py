"""The founding programs and real models through `--emit linalg`, with their sizes left open.

Upstream's tools, IREE and Pliant itself each run the file, and must give the results of Pliant's
own module for the model. IREE has cases of its own, as it cannot compile every file.
"""

import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pliant
from conformance.files import exported
from conformance.iree_backend import compile_with_iree, iree_flags
from conformance.onnx_models import Array, normal
from conformance.suite import Case, Suite, shared_file
from conformance.upstream import Lowered, foreign_dialects

Calls = Callable[[], Iterator[Sequence[Array]]]
#: What runs an exported file, by name.
Runners = Mapping[str, Callable[..., Sequence[Any]]]
#: As a share of a result's largest element.
TOLERANCES = {np.dtype(np.float16): 2e-3, np.dtype(np.float32): 1e-4}


def _halves(*shape: int, scale: float = 1) -> Array:
    return (normal(*shape) * scale).astype(np.float16)


def _expert() -> Iterator[Sequence[Array]]:
    gate, down = _halves(14336, 4096, scale=1 / 64), _halves(4096, 14336, scale=1 / 64)
    for tokens in 0, 1, 3:
        yield gate, _halves(tokens, 4096), gate[::-1].copy(), down


def _matmul() -> Iterator[Sequence[Array]]:
    for rows, terms, columns in (1, 1, 1), (5, 19, 33), (3, 0, 2):
        yield normal(rows, terms), normal(terms, columns)


def _scores() -> Iterator[Sequence[Array]]:
    for queries, keys in (1, 1), (5, 37):
        yield _halves(24, queries, 128), _halves(24, keys, 128)


def _bags() -> Iterator[Sequence[Array]]:
    for seed in 0, 1:
        random = np.random.default_rng(seed)
        bounds = np.sort(random.integers(0, 129, 129))
        yield normal(1460, 16), random.integers(0, 1460, 128), bounds, bounds[1:]


def _signs() -> Iterator[Sequence[Array]]:
    for sign in 1, -1:
        yield (sign * np.abs(normal(15)),)


def _tokens() -> Iterator[Sequence[Array]]:
    for batch, length in (1, 5), (3, 12):
        mask = (np.arange(length) < np.arange(length - batch, length)[:, None]).astype(np.int64)
        yield np.random.default_rng(0).integers(1000, 30000, mask.shape), mask, np.zeros_like(mask)


def _images() -> Iterator[Sequence[Array]]:
    for batch, height, width in (1, 64, 64), (2, 33, 47):
        yield (normal(batch, 3, height, width),)


def _samples() -> Iterator[Sequence[Array]]:
    random = np.random.default_rng(0)
    for batch in 1, 7:
        sparse = []
        for counts in random.integers(0, 5, (26, batch)):
            sparse += [random.integers(0, 1000, counts.sum()), counts.cumsum() - counts]
        yield normal(batch, 13), *sparse


def _routed() -> Iterator[Sequence[Array]]:
    for tokens in 1, 17, 200:
        yield (normal(tokens, 64),)


def _agree(who: str, results: Sequence[Any], expected: Sequence[Any]) -> None:
    for got, want in zip(results, expected, strict=True):
        assert np.isfinite(want).all(), "Pliant's own result is not finite"
        tolerance = TOLERANCES.get(want.dtype, 0) * float(np.abs(want).max(initial=0))
        np.testing.assert_allclose(np.asarray(got), want, 0, tolerance, err_msg=who, strict=True)


def _run_upstream(file: Path) -> Runners:
    lowered = Lowered(file.read_text(encoding="utf-8"), optimize=2)
    read_back = pliant.compile(file)
    return {"upstream": lowered, "read back": lambda *inputs: read_back.run(inputs)}


def _run_iree(file: Path) -> Runners:
    bind = compile_with_iree(file, iree_flags())
    return {"IREE": lambda *inputs: bind(*inputs)()}


def _check(find: Callable[[], Path], calls: Calls, load: Callable[[Path], Runners]) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore", category=pliant.CompileWarning),
    ):
        model, file = find(), Path(folder, "model.mlir")
        pliant.to_linalg(model, file)
        assert not foreign_dialects(file)
        module, runners = pliant.compile(model), load(file)
        for inputs in calls():
            expected = module.run(inputs)
            for who, run in runners.items():
                _agree(who, run(*inputs), expected)


def _cases(subjects: Mapping[str, tuple[Callable[[], Path], Calls]]) -> dict[str, Case]:
    return {
        name + suffix: partial(_check, find, calls, load)
        for name, (find, calls) in subjects.items()
        for suffix, load in {"": _run_upstream, "-iree": _run_iree}.items()
    }


def _founding() -> dict[str, Case]:
    programs: dict[str, Calls] = {
        "moe_expert": _expert,
        "matmul": _matmul,
        "matmul_2021": _matmul,
        "embedding_bag_loop": _bags,
        "if_unranked": _signs,
        "batch_matmul": _scores,
        "batch_matmul_check": lambda: iter([()]),
    }
    paths = {name: shared_file("founding", f"{name}.mlir") for name in programs}
    return _cases({name: (partial(Path, paths[name]), programs[name]) for name in programs})


def _models() -> dict[str, Case]:
    return _cases(
        {
            "minilm": (partial(exported, "minilm"), _tokens),
            "resnet18": (partial(exported, "resnet18"), _images),
            "dlrm": (partial(exported, "dlrm", 26, 1000), _samples),
            "mixture": (partial(exported, "mixture", 64, 8), _routed),
        }
    )


SUITES = [Suite("linalg-founding", _founding), Suite("linalg-models", _models, uses_models=True)]
