"""What scikit-learn, XGBoost and LightGBM export, against ONNX Runtime."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, impute, linear_model, pipeline, preprocessing, svm, tree

import pliant
from onnx_support import assert_same, onnxruntime_session

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

FEATURES = 6
#: The last is more than a block of a forest's rows.
ROWS = (0, 1, 7, 900)


def features(rows, missing=False, dtype=np.float32):
    """The last column is a category."""
    rng = np.random.default_rng(rows)
    x = rng.standard_normal((rows, FEATURES))
    x[:, -1] = rng.integers(0, 6, rows)
    if missing:
        x[rng.random(x.shape) < 0.1] = np.nan
    return x.astype(dtype)


def training(classes, missing=False, dtype=np.float32):
    """Without `classes`, the target is a number."""
    x = features(200)
    y = x[:, 0] + x[:, 1] * x[:, 2] + 2 * (x[:, -1] % 2) - 1
    if classes:
        y = 10 * np.digitize(y, np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1])) + 3
    return features(200, missing, dtype), y


def export(estimator, x, y):
    has_maps = y.dtype.kind == "i" and not isinstance(estimator, svm.LinearSVC)
    options = {"zipmap": False} if has_maps else None
    return skl2onnx.to_onnx(estimator.fit(x, y), x[:1], options=options)


def compare(model, missing=False):
    module, session = pliant.compile(model), onnxruntime_session(model)
    name = model.graph.input[0].name
    whole = features(max(ROWS), missing)
    expected = session.run(None, {name: whole})
    for rows in ROWS:
        assert_same(module.run([whole[:rows]]), [y[:rows] for y in expected], 2e-5, f"{rows} rows")


def named(estimator):
    return " ".join(repr(estimator).split())[:60]


CLASSIFIERS = [
    linear_model.LogisticRegression(),
    linear_model.RidgeClassifier(),
    svm.LinearSVC(),
    svm.SVC(kernel="poly"),
    svm.SVC(probability=True, random_state=0),
    tree.DecisionTreeClassifier(random_state=0),
    ensemble.RandomForestClassifier(11, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=9, random_state=0),
]
REGRESSORS = [
    linear_model.LinearRegression(),
    svm.SVR(),
    svm.SVR(kernel="sigmoid", gamma=0.01),
    svm.NuSVR(kernel="linear"),
    ensemble.ExtraTreesRegressor(9, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=20, random_state=0),
]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=named)
def test_a_classifier_of_scikit_learn(estimator, classes):
    compare(export(estimator, *training(classes)))


@pytest.mark.parametrize("estimator", REGRESSORS, ids=named)
def test_a_regressor_of_scikit_learn(estimator):
    compare(export(estimator, *training(0)))


def test_a_forest_with_several_targets_on_doubles():
    x, y = training(0, dtype=np.float64)
    forest = ensemble.RandomForestRegressor(5, random_state=0)
    model = export(forest, x, np.stack([y, -y, y * y], 1))
    # ONNX Runtime refuses the file for that.
    with pytest.warns(pliant.CompileWarning, match="declared as f64, but its node gives f32"):
        module = pliant.compile(model)
    assert_same(module(x), forest.predict(x).astype(np.float32), 1e-6)


def test_a_pipeline():
    steps = pipeline.make_pipeline(
        impute.SimpleImputer(),
        pipeline.make_union(preprocessing.StandardScaler(), preprocessing.Binarizer()),
        preprocessing.Normalizer(),
        linear_model.LogisticRegression(),
    )
    compare(export(steps, *training(3, missing=True)), missing=True)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_xgboost(classes):
    x, y = training(classes, missing=True)
    booster = (xgboost.XGBClassifier if classes else xgboost.XGBRegressor)(
        n_estimators=12, n_jobs=1
    )
    booster.fit(x, y // 10 if classes else y)
    inputs = [("x", FloatTensorType([None, FEATURES]))]
    compare(onnxmltools.convert_xgboost(booster, initial_types=inputs), missing=True)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_lightgbm_with_a_category(classes):
    booster = (lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor)(
        n_estimators=12, n_jobs=1, verbose=-1, min_child_samples=5, min_data_per_group=5
    )
    booster.fit(*training(classes, missing=True), categorical_feature=[FEATURES - 1])
    inputs = [("x", FloatTensorType([None, FEATURES]))]
    model = onnxmltools.convert_lightgbm(booster, initial_types=inputs, zipmap=False)
    assert b"BRANCH_EQ" in model.SerializeToString()
    compare(model, missing=True)


def test_the_maps_of_a_default_export_are_a_matrix():
    x, y = training(3)
    estimator = linear_model.LogisticRegression().fit(x, y)
    with pytest.warns(pliant.CompileWarning, match="a column for each label.*zipmap=False"):
        module = pliant.compile(skl2onnx.to_onnx(estimator, x[:1]))
    labels, probabilities = module(x)
    assert_same(labels, estimator.predict(x))
    np.testing.assert_allclose(probabilities, estimator.predict_proba(x), atol=1e-5)


def test_labels_that_are_strings_are_refused_with_a_remedy_that_works():
    x, y = training(2)
    estimator = linear_model.LogisticRegression().fit(x, np.where(y > 5, "spam", "ham"))
    with pytest.raises(pliant.CompileError, match=r"labels are strings, such as 'ham'.*nocl=True"):
        pliant.compile(skl2onnx.to_onnx(estimator, x[:1]))
    numbered = skl2onnx.to_onnx(estimator, x[:1], options={"nocl": True, "zipmap": False})
    assert_same(estimator.classes_[pliant.compile(numbered)(x)[0]], estimator.predict(x))
