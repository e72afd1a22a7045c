"""The `pliant` command of an installed package."""

import os
import signal
import sys
from importlib.util import find_spec

from pliant._command import EXECUTABLE, environment


def main() -> None:
    if sys.argv[1:2] == ["compare"]:
        from pliant import _compare

        sys.exit(_compare.main(sys.argv[2:]))
    if sys.argv[1:2] == ["chat"]:
        if not (find_spec("torch") and find_spec("transformers")):
            sys.exit("pliant: error: chat needs the packages torch and transformers")
        from pliant.transformers import _chat

        sys.exit(_chat.main(sys.argv[2:]))
    # Python ignores this signal, and the program would then complain of `pliant ... | head`.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(EXECUTABLE, ["pliant", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
