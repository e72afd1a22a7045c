"""Run cases in forked processes, so that a crash or a hang is one case's failure."""

import multiprocessing
import signal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait

from conformance.suite import Case


@dataclass(frozen=True)
class Outcome:
    name: str
    passed: bool
    #: Why it failed, or the remark of a case that passed.
    message: str


def _serve(cases: Mapping[str, Case], connection: Connection, timeout: int) -> None:
    while name := connection.recv():
        signal.alarm(timeout)
        try:
            outcome = Outcome(name, True, cases[name]() or "")
        except Exception as error:
            outcome = Outcome(name, False, f"{type(error).__name__}: {str(error).strip()}")
        signal.alarm(0)
        connection.send(outcome)


class _Worker:
    def __init__(self, cases: Mapping[str, Case], timeout: int) -> None:
        context = multiprocessing.get_context("fork")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(cases, theirs, timeout), daemon=True)
        self.process.start()
        theirs.close()
        self.name = ""

    def start(self, name: str) -> None:
        """An empty name ends the process."""
        self.name = name
        self.connection.send(name)

    def finish(self) -> Outcome:
        try:
            outcome: Outcome = self.connection.recv()
        except EOFError:
            self.process.join()
            status = self.process.exitcode
            why = "timed out" if status == -signal.SIGALRM else f"crashed with status {status}"
            return Outcome(self.name, False, why)
        return outcome


def run(cases: Mapping[str, Case], jobs: int, timeout: int) -> Iterator[Outcome]:
    """Yield each case's outcome as it arrives."""
    names = iter(cases)
    busy: dict[object, _Worker] = {}

    def employ(worker: _Worker) -> None:
        worker.start(next(names, ""))
        if worker.name:
            busy[worker.connection] = worker
        else:
            worker.process.join()

    for _ in range(jobs):
        employ(_Worker(cases, timeout))
    while busy:
        for connection in wait([worker.connection for worker in busy.values()]):
            worker = busy.pop(connection)
            yield worker.finish()
            employ(worker if worker.process.is_alive() else _Worker(cases, timeout))
