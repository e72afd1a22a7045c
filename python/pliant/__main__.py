"""The `pliant` command of an installed package."""

import os
import signal
import sys

from pliant._command import EXECUTABLE


def main() -> None:
    if sys.argv[1:2] != ["compare"]:
        # Python ignores this signal, and the program would then complain of `pliant ... | head`.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(EXECUTABLE, ["pliant", *sys.argv[1:]])
    from pliant import _compare

    sys.exit(_compare.main(sys.argv[2:]))


if __name__ == "__main__":
    main()
