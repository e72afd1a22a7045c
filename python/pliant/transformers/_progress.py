"""Say what a long step is doing, and for how long it has been."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from transformers.utils import logging


@contextmanager
def showing(step: str) -> Iterator[None]:
    """The line is one of transformers' progress bars, so what turns those off turns it off."""
    line = logging.tqdm(desc=step, bar_format="{desc} [{elapsed}]")
    done = threading.Event()

    def tick() -> None:
        # A log would get a copy of the line each time.
        while sys.stderr.isatty() and not done.wait(1):
            line.refresh()

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
        line.close()
