"""Score ragged rows of a Parquet data set on a Ray cluster, with a module that is compiled once.

    python examples/score_with_ray.py model.onnx rows.parquet scores/

The model takes a row's `tokens`, a vector of any length, and gives one number. Without a cluster
to join, Ray starts a local one.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import ray

import pliant


def score(row: dict[str, Any], module: pliant.Module) -> dict[str, Any]:
    return {**row, "score": module(np.asarray(row["tokens"], np.int64)).item()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in "model", "rows", "scores":
        parser.add_argument(name, type=Path)
    options = parser.parse_args()

    # Ray gives each task one CPU. The module travels as a pickle, and workers do not compile.
    module = pliant.compile(options.model, threads=1)
    rows = ray.data.read_parquet(options.rows.resolve())
    rows.map(score, fn_kwargs={"module": module}).write_parquet(options.scores.resolve())


if __name__ == "__main__":
    main()
