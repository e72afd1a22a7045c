"""Runs one engine in a process of its own, so that engines share no threads or libraries."""

import multiprocessing
import re
import statistics
import time
import timeit
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bench.engines import Call, Compiling, Engine
from bench.peaks import Rates
from bench.workload import Array, ModelFile, Size, Workload, examine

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
    ) -> tuple[str, str, Compiling | None]:
        """Returns the engine's version, its precision, and what compiling took."""
        return self._ask(_Child.load, engine, workload, threads)

    def expected(self, workload: type[Workload], size: Size) -> list[Array] | None:
        return self._ask(_Child.expected, workload, size)

    def make_model(self, workload: type[Workload]) -> ModelFile:
        return self._ask(_Child.make_model, workload)

    def module_bytes(self) -> int | None:
        return self._ask(_Child.module_bytes)

    def meet(self, size: Size) -> tuple[float, float]:
        """Returns the seconds of the first call at `size`, and of the second."""
        return self._ask(_Child.meet, size)

    def peak_bytes(self) -> int:
        """The most resident memory that the process has had."""
        return self._ask(_Child.peak_bytes)

    def run(self, size: Size) -> tuple[list[Array], Rates | None]:
        """Moves on to `size`, and returns the results and what `Engine.work` does."""
        return self._ask(_Child.run, size)

    def time(self) -> tuple[float, float]:
        """Returns the median seconds of a call in one round, and the fewest."""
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
    ) -> tuple[str, str, Compiling | None]:
        self.workload = workload()
        self.engine = engine(self.workload, threads)
        return self.engine.version, self.engine.precision, self.engine.compiling

    def expected(self, workload: type[Workload], size: Size) -> list[Array] | None:
        return workload().expected(size)

    def make_model(self, workload: type[Workload]) -> ModelFile:
        return examine(workload().onnx_file())

    def module_bytes(self) -> int | None:
        return self.engine.module_bytes()

    def meet(self, size: Size) -> tuple[float, float]:
        inputs = self.workload.inputs(size)
        call = self.engine.bind(inputs)
        # At a known size, this wakes the threads and brings the weights into the caches.
        self.call()
        return timeit.timeit(call, number=1), timeit.timeit(call, number=1)

    def peak_bytes(self) -> int:
        (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(kilobytes) * 1024

    def run(self, size: Size) -> tuple[list[Array], Rates | None]:
        inputs = self.workload.inputs(size)
        self.call = self.engine.bind(inputs)
        if work := self.engine.work(inputs):
            work = work._replace(bytes=work.bytes * self.workload.share_read(size))
        return self.workload.compared([np.asarray(result) for result in self.call()]), work

    def time(self) -> tuple[float, float]:
        seconds = []
        deadline = time.perf_counter() + TURN_SECONDS
        while (start := time.perf_counter()) < deadline:
            self.call()
            seconds.append(time.perf_counter() - start)
        # The first call wakes the threads and fills the caches.
        return statistics.median(seconds[1:] or seconds), min(seconds)


_CHILD = _Child()


def _serve(method: Callable[..., T], *arguments: Any) -> T:
    try:
        return method(_CHILD, *arguments)
    except Exception as error:
        # Unpickling the engine's own exception would import the engine into the parent.
        raise EngineError(
            f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"
        ) from error
    finally:
        wait_until_idle()


def wait_until_idle(pause: float = 0.02) -> None:
    """Returns once the engine's threads have stopped spinning, which would slow the next engine."""
    for _ in range(round(SPIN_SECONDS / pause)):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return
    raise EngineError(f"its threads are still busy {SPIN_SECONDS:g} s after a call")
