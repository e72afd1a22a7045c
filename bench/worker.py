"""Runs one engine in a process of its own, so that engines share no threads or libraries."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any, TypeVar

import numpy as np

from bench.engines import Call, Engine
from bench.workloads import Array, Size, Workload

T = TypeVar("T")

#: How long an engine repeats a call in one round.
TURN_SECONDS = 0.15
#: How long its threads may go on spinning afterwards.
SPIN_SECONDS = 5.0


class EngineError(Exception):
    """The engine cannot run the workload."""


class Worker:
    """The parent's handle on the process. Any method may raise `EngineError`."""

    def __init__(self) -> None:
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def close(self) -> None:
        self._process.shutdown()

    def load(
        self, engine: type[Engine], workload: type[Workload], threads: int
    ) -> tuple[str, float | None]:
        """Returns the engine's version, and the seconds it took to compile."""
        return self._ask(_Child.load, engine, workload, threads)

    def run(self, size: Size) -> list[Array]:
        """Moves on to `size`, and returns the results."""
        return self._ask(_Child.run, size)

    def time(self) -> float:
        """Returns the median seconds of a call in one round."""
        return self._ask(_Child.time)

    def _ask(self, method: Callable[..., T], *arguments: Any) -> T:
        try:
            return self._process.submit(_serve, method, *arguments).result()
        except BrokenProcessPool as error:
            raise EngineError("its process crashed") from error


class _Child:
    """The state of the engine's process."""

    workload: Workload
    engine: Engine
    call: Call

    def load(
        self, engine: type[Engine], workload: type[Workload], threads: int
    ) -> tuple[str, float | None]:
        self.workload = workload()
        self.engine = engine(self.workload, threads)
        return self.engine.version, self.engine.compile_seconds

    def run(self, size: Size) -> list[Array]:
        self.call = self.engine.bind(self.workload.inputs(size))
        return [np.asarray(result) for result in self.call()]

    def time(self) -> float:
        seconds = []
        deadline = time.perf_counter() + TURN_SECONDS
        while (start := time.perf_counter()) < deadline:
            self.call()
            seconds.append(time.perf_counter() - start)
        # The first call wakes the threads and fills the caches.
        return statistics.median(seconds[1:] or seconds)


_CHILD = _Child()


def _serve(method: Callable[..., T], *arguments: Any) -> T:
    try:
        return method(_CHILD, *arguments)
    except Exception as error:
        # Unpickling the engine's own exception would import the engine into the parent.
        raise EngineError(f"{type(error).__name__}: {error}") from error
    finally:
        _wait_until_idle()


def _wait_until_idle() -> None:
    """Returns once the engine's threads have stopped spinning, which would slow the next engine."""
    pause = 0.02
    for _ in range(round(SPIN_SECONDS / pause)):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return
    raise EngineError(f"its threads are still busy {SPIN_SECONDS:g} s after a call")
