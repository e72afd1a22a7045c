"""The example that scores a data set on Ray, with a local cluster."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pyarrow
from pyarrow import parquet

from onnx_support import parse

EXAMPLE = Path(__file__).parents[2] / "examples" / "score_with_ray.py"


def test_scores_ragged_rows(tmp_path):
    random = np.random.default_rng(0)
    table = random.standard_normal(50, np.float32)
    model = parse("""g (int64[n] tokens) => (float score) {
        weights = Gather(table, tokens)
        score = ReduceSum<keepdims = 0>(weights) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, tmp_path / "model.onnx")
    bags = [random.integers(0, 50, length) for length in range(200)]
    parquet.write_table(pyarrow.table({"id": range(200), "tokens": bags}), tmp_path / "in.parquet")

    # These keep Ray on the loopback interface: without a cluster's description it asks the cloud's
    # metadata service where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    environment = {
        **os.environ,
        "HOME": str(tmp_path),
        "RAY_ADDRESS": "local",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    command = [sys.executable, EXAMPLE, "model.onnx", "in.parquet", "scores"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=300)

    scores = parquet.read_table(tmp_path / "scores").sort_by("id")["score"]
    np.testing.assert_allclose(scores, [table[bag].sum() for bag in bags], atol=1e-4)
