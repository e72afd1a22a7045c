"""Times forests and an SVM against ONNX Runtime, on one thread: `python -m bench.forests`."""

import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import skl2onnx
import xgboost
from numpy.typing import NDArray
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import datasets, ensemble, svm

import pliant
from conformance.files import turn_off_compile_cache

FEATURES, TRAINING_ROWS, TEST_ROWS = 30, 5_000, 10_000
Matrix = NDArray[np.float32]


def trained(x: Matrix, y: NDArray[np.int64]) -> Iterator[tuple[str, onnx.ModelProto]]:
    inputs = [("X", FloatTensorType([None, FEATURES]))]
    binary = xgboost.XGBClassifier(n_estimators=500, n_jobs=1).fit(x, y % 2)
    yield "XGBoost, 500 trees", onnxmltools.convert_xgboost(binary, initial_types=inputs)
    boosted = lightgbm.LGBMClassifier(n_estimators=200, n_jobs=1, verbose=-1).fit(x, y)
    exported = onnxmltools.convert_lightgbm(boosted, initial_types=inputs, zipmap=False)
    yield "LightGBM, 600 trees", exported
    for name, estimator in [
        ("Random forest, 200 trees", ensemble.RandomForestClassifier(200, random_state=0)),
        ("SVC with probabilities", svm.SVC(probability=True, random_state=0)),
    ]:
        yield name, skl2onnx.to_onnx(estimator.fit(x, y), x[:1], options={"zipmap": False})


def in_onnxruntime(model: onnx.ModelProto) -> Callable[[Matrix], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda x: session.run(None, {"X": x})


def times(run: Callable[[Matrix], Any], x: Matrix) -> str:
    """For one row, which is another each time, and for all."""
    rows = np.split(x[:1000], 1000)
    one = min(timeit.repeat(lambda: [run(row) for row in rows], number=1)) / len(rows)
    whole = min(timeit.repeat(partial(run, x), number=1))
    return f"{one * 1e6:.0f} µs | {whole * 1e3:.0f} ms"


def main() -> None:
    turn_off_compile_cache()
    x, y = datasets.make_classification(
        TRAINING_ROWS + TEST_ROWS, FEATURES, n_informative=20, n_classes=3, random_state=0
    )
    known, unknown = np.split(x.astype(np.float32), [TRAINING_ROWS])
    batches = f"1 row | {TEST_ROWS:,} rows"
    print(f"| Model | Compiling | {batches} | ONNX Runtime, {batches} |")
    for name, model in trained(known, y[:TRAINING_ROWS]):
        start = time.perf_counter()
        ours = pliant.compile(model, threads=1)
        compiling, theirs = time.perf_counter() - start, in_onnxruntime(model)
        np.testing.assert_allclose(ours(unknown)[1], theirs(unknown)[1], atol=1e-3)
        print(f"| {name} | {compiling:.1f} s | {times(ours, unknown)} | {times(theirs, unknown)} |")


if __name__ == "__main__":
    main()
