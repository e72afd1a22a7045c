"""The runs of a session and their kernels, as a Chrome trace."""

import json
import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pliant._function import KernelReport


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        seconds, rest = divmod(self.start_ns, 10**9)
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(seconds))
        self._path = f"{prefix}_{stamp}_{rest:09}.json"
        self._events: list[dict[str, Any]] = []

    def add_run(self, start_ns: int, kernels: Iterable[KernelReport]) -> None:
        """For a run that has just ended."""
        now = (start_ns - self.start_ns) / 1e3
        run = self._event("Session", "model_run", now, (time.time_ns() - start_ns) / 1e3)
        for origin, seconds, operations, size in kernels:
            self._events.append(
                self._event(
                    "Node",
                    f"{origin}_kernel_time",
                    now,
                    seconds * 1e6,
                    operations=operations,
                    bytes=size,
                )
            )
            now += seconds * 1e6
        self._events.append(run)

    @staticmethod
    def _event(
        category: str, name: str, start: float, length: float, **args: float
    ) -> dict[str, Any]:
        """Times are in microseconds."""
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        return {
            "cat": category,
            "name": name,
            "ph": "X",
            "ts": round(start),
            "dur": round(length),
            **place,
            "args": args,
        }

    def write(self) -> str:
        Path(self._path).write_text(json.dumps(self._events))
        return self._path
