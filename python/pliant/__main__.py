"""The `pliant` command of an installed package."""

import os
import sys

from pliant._compile import EXECUTABLE


def main() -> None:
    os.execv(EXECUTABLE, ["pliant", *sys.argv[1:]])


if __name__ == "__main__":
    main()
