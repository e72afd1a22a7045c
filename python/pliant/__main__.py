"""The `pliant` command of an installed package."""

import os
import sys

from pliant._compile import EXECUTABLE


def main() -> None:
    if sys.argv[1:2] != ["compare"]:
        os.execv(EXECUTABLE, ["pliant", *sys.argv[1:]])
    try:
        from pliant import _compare
    except ModuleNotFoundError as error:
        sys.exit(f"pliant: error: compare needs the packages onnx and onnxruntime: {error}")
    sys.exit(_compare.main(sys.argv[2:]))


if __name__ == "__main__":
    main()
