"""Checks that the engines agree on a workload, then times them in alternating rounds."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

import numpy as np

from bench.engines import Compiling, Engine, Pliant
from bench.peaks import Rates
from bench.worker import TURN_SECONDS, EngineError, Worker
from bench.workload import Array, ModelFile, Size, Workload, label

#: A rival whose call outlasts a turn, and takes this many times another's, gets no more turns.
HOPELESS = 3


@dataclass
class Column:
    """One engine on one workload."""

    engine: type[Engine]
    #: The workload's ONNX model.
    file: ModelFile
    #: None if it did not load.
    version: str | None = None
    precision: str = ""
    compiling: Compiling | None = None
    seconds: dict[Size, float] = field(default_factory=dict)
    #: The fastest call. The machine's peaks are its best moments too.
    fewest_seconds: dict[Size, float] = field(default_factory=dict)
    #: With new sizes: the time of a first call over that of a repeat.
    first_call_cost: dict[Size, float] = field(default_factory=dict)
    work: dict[Size, Rates] = field(default_factory=dict)
    peak_bytes: int | None = None
    module_bytes: int | None = None
    #: How far its results are from the reference, as `difference` has it.
    errors: dict[Size, float] = field(default_factory=dict)
    #: The sizes at which its results differ from the reference.
    wrong: set[Size] = field(default_factory=set)
    #: Why any size has no time.
    problems: list[str] = field(default_factory=list)

    @property
    def is_like_rival(self) -> bool:
        """Whether it is a rival at the model's own precision."""
        return self.engine.is_rival and self.engine.keeps_precision

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except EngineError as error:
            self.problems.append(str(error))


def difference(got: list[Array], want: list[Array]) -> float:
    """The largest difference, as a share of the largest value in that result."""
    if [(x.shape, x.dtype) for x in got] != [(x.shape, x.dtype) for x in want]:
        return float("inf")
    shares = [
        np.abs(np.subtract(x, y, dtype=np.float64)).max(initial=0)
        / float(np.abs(y).max(initial=0) or 1)
        for x, y in zip(got, want, strict=True)
    ]
    return float(np.nan_to_num(shares, nan=np.inf, posinf=np.inf).max())


Entrant = tuple[Column, Worker]


def check(
    entrants: list[Entrant], size: Size, tolerance: float, expected: list[Array] | None
) -> list[Entrant]:
    """Returns those that run at `size` and agree with the first rival that does.

    If there are `expected` results, Pliant has to agree with those instead. An engine that may
    lower the precision comes last, and its error is only noted.
    """
    passed: list[Entrant] = []
    reference: list[Array] = []
    in_order = sorted(
        entrants, key=lambda it: (not it[0].engine.keeps_precision, not it[0].engine.is_rival)
    )
    for column, worker in in_order:
        with column.noting_failure():
            results, work = worker.run(size)
            if work:
                column.work[size] = work
            reference = reference or results
            wanted = expected if expected and issubclass(column.engine, Pliant) else reference
            column.errors[size] = error = difference(results, wanted)
            if error > tolerance and column.engine.keeps_precision:
                column.wrong.add(size)
                raise EngineError(f"at {label(size)}, results are off by {error:.1e}")
            passed.append((column, worker))
    return passed


def race(entrants: list[Entrant], size: Size, rounds: int) -> None:
    """Gives each a turn in every round, so that a slow spell of the machine hits all alike."""
    turns: list[list[float]] = [[] for _ in entrants]
    rivals = [t for (column, _), t in zip(entrants, turns, strict=True) if column.is_like_rival]
    complaints = [len(column.problems) for column, _ in entrants]
    for _ in range(rounds):
        cutoff = HOPELESS * min((max(seconds) for seconds in rivals if seconds), default=np.inf)
        for (column, worker), seconds in zip(entrants, turns, strict=True):
            if column.engine.is_rival and min(seconds, default=0) > max(cutoff, TURN_SECONDS):
                continue
            with column.noting_failure():
                median, fewest = worker.time()
                seconds.append(median)
                column.fewest_seconds[size] = min(fewest, column.fewest_seconds.get(size, fewest))
    for (column, _worker), seconds, before in zip(entrants, turns, complaints, strict=True):
        if len(column.problems) == before:
            column.seconds[size] = statistics.median(seconds)


def race_at_new_sizes(entrants: list[Entrant], size: Size, new_sizes: Sequence[Size]) -> None:
    """Each round has a size of its own, which each engine meets once and then once more."""
    turns: list[list[tuple[float, float]]] = [[] for _ in entrants]
    for new in new_sizes:
        for (column, worker), pairs in zip(entrants, turns, strict=True):
            with column.noting_failure():
                pairs.append(worker.meet(new))
    for (column, _worker), pairs in zip(entrants, turns, strict=True):
        if len(pairs) == len(new_sizes):
            column.seconds[size] = statistics.median(first for first, _ in pairs)
            column.first_call_cost[size] = statistics.median(
                first / again for first, again in pairs
            )


def measure(
    workload: Workload, engines: Sequence[type[Engine]], threads: int, rounds: int, new_sizes: bool
) -> list[Column]:
    # Made here, the model's file counts toward no engine's memory.
    with closing(Worker()) as maker:
        file = maker.make_model(type(workload))
        expected = {size: maker.expected(type(workload), size) for size in workload.sizes}
    columns = [Column(engine, file) for engine in engines if engine.applies_to(workload)]
    with ExitStack() as stack:
        entrants = []
        for column in columns:
            worker = stack.enter_context(closing(Worker()))
            with column.noting_failure():
                loaded = worker.load(column.engine, type(workload), threads)
                column.version, column.precision, column.compiling = loaded
                entrants.append((column, worker))
        for size in workload.sizes:
            agreeing = check(entrants, size, workload.tolerance, expected[size])
            if new_sizes:
                race_at_new_sizes(agreeing, size, workload.sizes_near(size, rounds))
            else:
                race(agreeing, size, rounds)
        for column, worker in entrants:
            with column.noting_failure():
                column.peak_bytes = worker.peak_bytes()
                # Only now, as saving a module brings all its pages in.
                column.module_bytes = worker.module_bytes()
    return columns
