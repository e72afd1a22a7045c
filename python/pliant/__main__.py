"""The `pliant` command of an installed package."""

import os
import signal
import sys
from importlib.util import find_spec

from pliant._command import environment, executable
from pliant._errors import Error


def _dispatch() -> None:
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
    os.execve(executable(), ["pliant", *sys.argv[1:]], environment())


def main() -> None:
    try:
        _dispatch()
    except Error as error:
        sys.exit(f"pliant: error: {error}")


if __name__ == "__main__":
    main()
