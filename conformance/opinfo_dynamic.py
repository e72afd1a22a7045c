"""OpInfo's samples with dynamic sizes: compiled once, and called at smaller and larger ones too.

A case is one operator, in the first dtype in which it passes `opinfo`. Every axis is exported as
`Dim.AUTO`, so PyTorch decides which stay dynamic and what it assumes of them. Other sizes are
those that its guards allow and eager PyTorch accepts. A case that has none fails, as it shows
nothing that `opinfo` does not.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.utils import _pytree as pytree

import pliant
from conformance import expectations, opinfo
from conformance.opinfo import ExportError, Sample, Samples
from conformance.suite import Case, Suite

#: Tracing with symbols is several times as slow as without.
MOST_SAMPLES = 3
#: Ways to change a size, of which the first that fits is used. Export assumes sizes of 2 or more.
SMALLER: Sequence[Callable[[int], int]] = (lambda n: max(n - 1, 2), lambda n: max(n // 2, 2))
#: The first of these reaches beyond a vector of 16 lanes, and leaves a remainder.
LARGER: Sequence[Callable[[int], int]] = (lambda n: n + 15, lambda n: 2 * n, lambda n: n + 1)
#: A sample does not grow beyond this many elements, unless it has more to start with.
MOST_ELEMENTS = 1 << 16

#: The value of each of SymPy's symbols.
Sizes = Mapping[Any, int]


class OneSizeError(Exception):
    """No sample can be called at a second size."""


def _tensors_of(sample: Sample) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(sample) if isinstance(leaf, torch.Tensor)]


def _can_vary(sample: Sample) -> bool:
    """Export fixes each size of 0 or 1."""
    return any(x.numel() > 1 for x in _tensors_of(sample))


def _export(samples: Samples) -> ExportedProgram:
    return samples.export(([[Dim.AUTO] * x.dim() for x in samples.inputs()],))


def _exportable(op: Any, samples: list[Sample]) -> tuple[Samples, ExportedProgram]:
    """Leaves out the samples that PyTorch cannot trace with symbols, unless that is all of them."""
    try:
        return (chosen := Samples(op, samples)), _export(chosen)
    except ExportError:
        kept = []
        for sample in samples:
            with suppress(ExportError):
                _export(Samples(op, [sample]))
                kept.append(sample)
        if not kept:
            raise
    return (chosen := Samples(op, kept)), _export(chosen)


def _corner(x: torch.Tensor, shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(min(old, new)) for old, new in zip(x.shape, shape, strict=True))


def resized(x: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Keeps a corner of `x`. New elements are like the old, so that they suit the operator too."""
    if list(shape) == list(x.shape):
        return x
    generator = torch.Generator().manual_seed(x.numel())
    # The axes lie in memory in the order of the old ones.
    result = torch.empty_permuted(shape, x.dim_order(), dtype=x.dtype)
    if result.numel():
        draws = (x.flatten()[torch.randint(x.numel(), shape, generator=generator)] for _ in "ab")
        result.copy_(next(draws))
        if x.is_floating_point():
            # Equal elements would leave the order of a sort open.
            result.lerp_(next(draws), torch.rand(shape, generator=generator, dtype=x.dtype))
    corner = _corner(x, shape)
    result[corner] = x[corner]
    return result


def resized_system(x: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """A square matrix grows by a block that is positive definite, and far from singular.

    A random one has no Cholesky factor, and its triangle is too ill-conditioned to judge by.
    """
    if x.dim() < 2 or x.shape[-1] != x.shape[-2] or shape[-1] != shape[-2]:
        return resized(x, shape)
    noise = torch.rand(shape, generator=torch.Generator().manual_seed(0)) / (2 * shape[-1])
    result = noise + noise.mT + torch.eye(shape[-1])
    *batch, rows, columns = corner = _corner(x, shape)
    result[*batch, rows, :] = result[*batch, :, columns] = 0
    result[corner] = x[corner]
    return result


class _Resizer:
    """Finds other sizes for one sample, whose tensors the program has as `symbolic`."""

    def __init__(self, op: Any, sample: Sample, symbolic: Sequence[torch.Tensor]) -> None:
        self.op, self.sample, self.symbolic = op, sample, symbolic
        nodes = [n.node for x in symbolic for n in x.shape if isinstance(n, torch.SymInt)]
        self.symbols = list(dict.fromkeys(n.expr for n in nodes if n.expr.is_Symbol))
        self.environment = nodes[0].shape_env if nodes else None
        # Of sizes that proved equal, the shapes keep one symbol, and so must the guards.
        guards = (
            node.shape_env.replace(it.expr) for node in nodes[:1] for it in node.shape_env.guards
        )
        self.guards = [it for it in guards if it.free_symbols.intersection(self.symbols)]

    def _candidates(self, changes: Sequence[Callable[[int], int]]) -> Iterator[Sizes]:
        """All sizes change if they can, or else those of one value, or else a single one."""
        if not self.environment:
            return
        old = {symbol: int(n) for symbol, n in self.environment.backed_var_to_val.items()}
        alike = ([it for it in self.symbols if old[it] == old[first]] for first in self.symbols)
        for group in [self.symbols, *alike, *([symbol] for symbol in self.symbols)]:
            for change in changes:
                if (new := old | {symbol: change(old[symbol]) for symbol in group}) != old:
                    yield new

    def _is_allowed(self, sizes: Sizes) -> bool:
        assert self.environment
        ranges = self.environment.var_to_range
        in_range = all(sizes[symbol] in ranges[symbol] for symbol in self.symbols)
        return in_range and all(guard.subs(sizes) for guard in self.guards)

    def _at(self, sizes: Sizes) -> Sample | None:
        def value(size: Any) -> int:
            return int(size.node.expr.subs(sizes) if isinstance(size, torch.SymInt) else size)

        shapes = [torch.Size(map(value, x.shape)) for x in self.symbolic]
        pairs = zip(shapes, _tensors_of(self.sample), strict=True)
        if any(shape.numel() > max(MOST_ELEMENTS, 2 * x.numel()) for shape, x in pairs):
            return None
        is_solver = "cholesky" in self.op.name or "triangular" in self.op.name
        remaining, resize = iter(shapes), resized_system if is_solver else resized
        sample: Sample = pytree.tree_map_only(
            torch.Tensor, lambda x: resize(x, next(remaining)), self.sample
        )
        single = Samples(self.op, [sample])
        try:
            single(single.inputs())
        except (RuntimeError, IndexError, ValueError, AssertionError):
            return None  # Such as an index that is now out of range.
        return sample

    def find(self, changes: Sequence[Callable[[int], int]]) -> Sample:
        """The sample itself, if it can have no other sizes."""
        allowed = filter(self._is_allowed, self._candidates(changes))
        return next(filter(None, map(self._at, allowed)), self.sample)


def _resizers(chosen: Samples, program: ExportedProgram) -> Iterator[_Resizer]:
    names = program.graph_signature.user_inputs
    inputs = (it for it in program.graph.find_nodes(op="placeholder") if it.name in names)
    for sample in chosen.samples:
        yield _Resizer(chosen.op, sample, [next(inputs).meta["val"] for _ in _tensors_of(sample)])


def run(op: Any, dtype: torch.dtype) -> None:
    samples = list(filter(_can_vary, opinfo.samples_of(op, dtype)))
    if not samples:
        raise OneSizeError("no sample has a tensor of several elements")
    # A Fourier transform of a dynamic length takes seconds to compile. The first sample fixes the
    # length, and pads or cuts a dynamic input to it.
    most = 1 if op.name.startswith("fft.") else MOST_SAMPLES
    chosen, program = _exportable(op, opinfo.spread(samples, most))
    # Before compiling, so that what Pliant traces cannot narrow the sizes that it is asked for.
    resizers = list(_resizers(chosen, program))
    others = [[resizer.find(changes) for resizer in resizers] for changes in (SMALLER, LARGER)]
    if all(new is old for it in others for new, old in zip(it, chosen.samples, strict=True)):
        raise OneSizeError("PyTorch allows the samples no other sizes")
    module = pliant.compile(program, threads=1)
    for it in chosen.samples, *others:
        Samples(op, it).check(module)


def _collect() -> dict[str, Case]:
    failing, first = expectations.failing_in("opinfo"), dict[str, tuple[str, Case]]()
    for name, op, dtype in opinfo.operators():
        if name not in failing:
            first.setdefault(op.full_name, (name, partial(run, op, dtype)))
    return dict(first.values())


SUITES = [Suite("opinfo-dynamic", _collect, sampling=2, least_cases=592)]
