"""The operators of `ai.onnx.ml`, one at a time."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper

import pliant
from onnx_support import assert_same, declare, f32, i64, normal, onnxruntime_session

NAN, INF = float("nan"), float("inf")
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def model_of(op, *inputs, **attributes):
    """One node, with every size of its inputs left open. An array is a tensor attribute."""
    for name, value in attributes.items():
        if isinstance(value, np.ndarray):
            attributes[name] = onnx.numpy_helper.from_array(value)
    names = [f"x{i}" for i in range(len(inputs))]
    outputs = ["label", "scores"] if op.endswith("Classifier") else ["y"]
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, "it", domain="ai.onnx.ml", **attributes)],
        "g",
        [declare(name, x.dtype, [None] * x.ndim) for name, x in zip(names, inputs, strict=True)],
        [onnx.ValueInfoProto(name=name) for name in outputs],
    )
    version = 5 if op == "TreeEnsemble" else 4
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def run(op, *inputs, **attributes):
    return pliant.compile(model_of(op, *inputs, **attributes)).run(list(inputs))


def compare(op, x, *rest, tolerance=1e-5, **attributes):
    """Against ONNX Runtime, and for a matrix also on its first row and on none."""
    model = model_of(op, x, *rest, **attributes)
    module = pliant.compile(model)
    feeds = {f"x{i}": value for i, value in enumerate([x, *rest])}
    expected = onnxruntime_session(model).run(None, feeds)
    assert_same(module.run([x, *rest]), expected, tolerance)
    for rows in (0, 1) if x.ndim > 1 and not rest else ():
        assert_same(module.run([x[:rows]]), [y[:rows] for y in expected], tolerance)


def numbers(*shape):
    return normal(*shape).ravel().tolist()


# Features


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_scaler(dtype):
    x = (10 * normal(9, 3)).astype(dtype)
    compare("Scaler", x, offset=[0.5, -1.0, 0.25], scale=[2.0, 0.5, 1.5])
    compare("Scaler", x[0], offset=[0.5], scale=[3.0])


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer_leaves_a_row_of_zeros(norm):
    compare("Normalizer", f32([[1, -4, 2], [0, 0, 0], [-3, -1, -2]]), norm=norm)


def test_binarizer_is_strict():
    compare("Binarizer", f32([[0.5, 0.6], [-1, INF]]), threshold=0.5)
    assert_same(run("Binarizer", i64([-1, 0]), threshold=-0.5), [i64([0, 1])])


def test_imputer():
    x = f32([[NAN, 0, 1], [2, NAN, NAN]])
    compare("Imputer", x, imputed_value_floats=[5.0, 6.0, 7.0], replaced_value_float=NAN)
    compare("Imputer", x, imputed_value_floats=[5.0], replaced_value_float=1.0)
    compare(
        "Imputer", i64([[-1, 4], [3, -1]]), imputed_value_int64s=[8, 9], replaced_value_int64=-1
    )


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 5)])
def test_array_feature_extractor(shape):
    compare("ArrayFeatureExtractor", normal(*shape), i64([[4, 0], [0, 2]]))


def test_feature_vectorizer_cuts_and_pads():
    compare(
        "FeatureVectorizer", normal(3, 4), normal(3, 1), normal(3, 2, 2), inputdimensions=[2, 3, 4]
    )


def test_one_hot_encoder():
    compare("OneHotEncoder", f32([[1.5, NAN], [-0.5, 7], [3, 3]]), cats_int64s=[7, 0, 1])
    compare("OneHotEncoder", i64([[7], [0]]), cats_int64s=[7, 0, 1], zeros=0)
    with pytest.raises(pliant.RunError, match="3 is not among the categories"):
        run("OneHotEncoder", i64([7, 3]), cats_int64s=[7, 0, 1], zeros=0)


@pytest.mark.parametrize("count", [1, 5, 1000])
def test_label_encoder_on_integers(count):
    keys = (np.random.default_rng(0).permutation(count) * 2 - 4).tolist()
    x = np.arange(-6, 2 * count).reshape(-1, 2)
    compare("LabelEncoder", x, keys_int64s=keys, values_floats=numbers(count), default_float=9.0)


def test_label_encoder_finds_nan_and_either_zero():
    x = f32([[NAN, -0.0], [0.5, INF]])
    compare("LabelEncoder", x, keys_floats=[0.5, NAN, 0.0], values_int64s=[1, 2, 3])


def test_label_encoder_takes_the_last_of_equal_keys_in_a_tensor():
    keys, values = np.int16([4, 2, 4]), np.float64([1, 2, 3])
    tables = {"keys_tensor": keys, "values_tensor": values, "default_tensor": np.float64([7])}
    assert_same(run("LabelEncoder", np.int16([4, 3, 2]), **tables), [np.float64([3, 7, 2])])


# Linear models and support vector machines


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("scores", "labels"), [(1, [5, 7]), (3, [10, 20, 30])])
def test_linear_classifier(transform, scores, labels):
    weights = {"coefficients": numbers(scores, 4), "intercepts": numbers(scores)}
    compare(
        "LinearClassifier",
        normal(40, 4),
        classlabels_ints=labels,
        post_transform=transform,
        **weights,
    )


def test_a_vector_is_one_row():
    compare("LinearRegressor", normal(4), targets=2, coefficients=numbers(2, 4))


def test_probit_is_the_quantile_of_the_normal_distribution():
    (y,) = run(
        "LinearRegressor", f32([[0.5], [0.975]]), coefficients=[1.0], post_transform="PROBIT"
    )
    assert_same(y, f32([[0], [1.959964]]), 1e-6)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize(("counts", "chances"), [([3, 2], False), ([2, 1, 9, 3], True)])
def test_svm_classifier(kernel, counts, chances):
    classes, vectors = len(counts), sum(counts)
    pairs = classes * (classes - 1) // 2
    compare(
        "SVMClassifier",
        normal(33, 4),
        kernel_type=kernel,
        kernel_params=[0.25, 0.5, 3.0],
        vectors_per_class=counts,
        support_vectors=numbers(vectors, 4),
        coefficients=numbers(classes - 1, vectors),
        rho=numbers(pairs),
        classlabels_ints=list(range(5, 5 + classes)),
        **({"prob_a": [-0.5] * pairs, "prob_b": numbers(pairs, 1)} if chances else {}),
    )


def test_machines_without_support_vectors_are_linear():
    common = {"rho": [0.25], "kernel_params": [0.0, 0.0, 0.0]}
    x = normal(9, 4)
    compare("SVMRegressor", x, coefficients=numbers(4), n_supports=0, one_class=1, **common)
    compare("SVMClassifier", x, coefficients=numbers(3, 4), classlabels_ints=[4, 5, 6], **common)


# Trees

#: Thresholds and features both come from these, so that many are equal.
EDGES = [-INF, -1.0, -0.0, 0.0, 1e-45, 0.5, float(np.nextafter(f32(0.5), 1)), 2.0, INF, NAN]


def edge_rows(dtype=np.float32):
    return np.array(list(itertools.product(f32(EDGES), repeat=3)), dtype)


def random_trees(prefix, trees, targets):
    """Trees of all shapes and modes, whose leaves each vote for one or more of `targets`."""
    rng = np.random.default_rng(trees)
    nodes, votes = [], []

    def grow(tree, depth):
        own = len(nodes)
        nodes.append([tree, own, "LEAF", 0, 0.0, 0, 0, 0])
        if depth == 0 or rng.random() < 0.2:
            chosen = rng.choice(targets, rng.integers(1, len(targets) + 1), replace=False)
            votes.extend((tree, own, int(target), rng.normal()) for target in chosen)
        else:
            question = [str(rng.choice(MODES)), int(rng.integers(3)), float(rng.choice(EDGES))]
            children = [grow(tree, depth - 1), grow(tree, depth - 1)]
            nodes[own][2:] = [*question, int(rng.integers(2)), *children]
        return own

    for tree in range(trees):
        grow(tree, 6)
    fields = (
        "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    )
    names = [f"nodes_{field}" for field in fields.split()]
    names += [f"{prefix}_{field}" for field in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return dict(zip(names, map(list, columns), strict=True))


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("trees", "targets"), [(1, 4), (19, 1), (9, 3)])
def test_tree_regressor(aggregate, trees, targets):
    compare(
        "TreeEnsembleRegressor",
        edge_rows(),
        n_targets=targets,
        aggregate_function=aggregate,
        # ONNX Runtime leaves out the base value of a target that gets no vote.
        base_values=numbers(targets) if trees > 1 else None,
        **random_trees("target", trees, range(targets)),
    )


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_tree_classifier(transform):
    trees = random_trees("class", 12, range(3))
    labels = {"classlabels_int64s": [9, 4, 6], "base_values": [0.0, 0.0, 0.0]}
    compare("TreeEnsembleClassifier", edge_rows(), post_transform=transform, **labels, **trees)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
@pytest.mark.parametrize("base", [None, [0.125]])
@pytest.mark.parametrize("signed", [False, True])
def test_binary_tree_classifier(transform, base, signed):
    trees = random_trees("class", 3, [0])
    if not signed:
        trees["class_weights"] = [abs(weight) / 5 for weight in trees["class_weights"]]
    rest = {"classlabels_int64s": [5, 7], "base_values": base, "post_transform": transform}
    compare("TreeEnsembleClassifier", edge_rows(), **rest, **trees)


def stump(prefix="target", **changes):
    """1 if feature 1 is at most 0.5, and else 2."""
    return {
        "nodes_treeids": [7, 7, 7],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_featureids": [1, 0, 0],
        "nodes_values": [0.5, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        f"{prefix}_treeids": [7, 7],
        f"{prefix}_nodeids": [1, 2],
        f"{prefix}_ids": [0, 0],
        f"{prefix}_weights": [1.0, 2.0],
        **({"n_targets": 1} if prefix == "target" else {}),
    } | changes


def test_with_weights_for_both_of_two_classes_the_higher_score_wins():
    trees = stump("class", class_ids=[1, 0], classlabels_int64s=[5, 7])
    outputs = run("TreeEnsembleClassifier", f32([[0, 0], [0, 1]]), **trees)
    assert_same(outputs, [i64([7, 5]), f32([[0, 1], [2, 0]])])


def test_a_threshold_in_a_tensor_keeps_its_precision():
    trees = stump(nodes_values=None, nodes_values_as_tensor=np.float64([0.1, 0, 0]))
    x = np.float64([[0, 0.1], [0, np.nextafter(0.1, 1)]])
    compare("TreeEnsembleRegressor", x, **trees)
    assert_same(run("TreeEnsembleRegressor", x, **trees), [f32([[1], [2]])])
    # The nearest f32 is above 0.1.
    assert_same(run("TreeEnsembleRegressor", f32(x), **trees), [f32([[2], [2]])])


def sets(dtype=np.float32, **changes):
    """Two trees that share a subtree, with two sets among their questions."""
    return {
        "n_targets": 2,
        "tree_roots": [0, 3],
        "nodes_modes": np.uint8([6, 1, 6, 3]),
        "nodes_featureids": [0, 1, 2, 1],
        "nodes_splits": np.array([0, 0.5, 0, -1], dtype),
        "membership_values": np.array([2, -1, 0.5, 7, 0, NAN, 2, NAN], dtype),
        "nodes_missing_value_tracks_true": [1, 0, 0, 1],
        "nodes_truenodeids": [1, 0, 2, 2],
        "nodes_trueleafs": [0, 1, 1, 0],
        "nodes_falsenodeids": [2, 1, 3, 0],
        "nodes_falseleafs": [0, 1, 1, 1],
        "leaf_targetids": [0, 1, 0, 1],
        "leaf_weights": np.array([1, 2, 4, 8], dtype),
    } | changes


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("aggregate", "divisor"), [(1, 1), (0, 2)])
def test_tree_ensemble_with_sets(dtype, aggregate, divisor):
    x = edge_rows(dtype)
    shared = np.where(x[:, 2] == 2, 2, 3)
    is_member = np.isin(x[:, 0], [2, -1, 0.5, 7, 0]) | np.isnan(x[:, 0])
    first = np.where(is_member, np.where(x[:, 1] < 0.5, 0, 1), shared)
    second = np.where(x[:, 1] <= -1, 0, shared)
    scores = np.array([[1, 0], [0, 2], [4, 0], [0, 8]], dtype)
    outputs = run("TreeEnsemble", x, aggregate_function=aggregate, **sets(dtype))
    assert_same(outputs, [(scores[first] + scores[second]) / divisor])


def test_a_tree_may_be_as_deep_as_it_is_large():
    depth = 100_000
    chain = {
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_modes": np.zeros(depth, np.uint8),
        "nodes_featureids": [0] * depth,
        "nodes_splits": np.arange(depth, dtype=np.float32),
        "nodes_truenodeids": list(range(depth)),
        "nodes_trueleafs": [1] * depth,
        "nodes_falsenodeids": list(range(1, depth + 1)),
        "nodes_falseleafs": [0] * (depth - 1) + [1],
        "leaf_targetids": [0] * (depth + 1),
        "leaf_weights": np.arange(depth + 1, dtype=np.float32),
    }
    x = f32([[0], [2.5], [77_777], [1e9]])
    assert_same(run("TreeEnsemble", x, **chain), [f32([[0], [3], [77_777], [depth]])])


# Errors

REGRESSOR = "TreeEnsembleRegressor"
INVALID = [
    (REGRESSOR, stump(nodes_falsenodeids=[0, 0, 0]), "node 0 of tree 7: it leads back to node 0"),
    (REGRESSOR, stump(nodes_truenodeids=[5, 0, 0]), "refers to node 5 of tree 7, which is not"),
    (REGRESSOR, stump(nodes_nodeids=[0, 1, 1]), "node 1 of tree 7 is listed twice"),
    (REGRESSOR, stump(nodes_featureids=[-1, 0, 0]), "node 0 of tree 7: it cannot test feature -1"),
    (REGRESSOR, stump(nodes_values=[0.5]), "'nodes_values' has 1 values, but needs 3"),
    (REGRESSOR, stump(nodes_modes=["UP", "LEAF", "LEAF"]), "has the unknown mode 'UP'"),
    (REGRESSOR, stump(target_ids=[0, 1]), "node 2 of tree 7: it has a weight for score 1, but"),
    (REGRESSOR, stump(target_treeids=[7, 8]), "'target_nodeids' refers to node 2 of tree 8"),
    (REGRESSOR, stump(nodes_values_as_tensor=f32([0, 0, 0])), "it has both 'nodes_values' and"),
    (REGRESSOR, stump(node_values=[0.5]), "attribute 'node_values' is not supported"),
    ("TreeEnsemble", sets(tree_roots=[4]), "'tree_roots' refers to node 4, but there are 4"),
    ("TreeEnsemble", sets(nodes_truenodeids=[1, -1, 2, 2]), "refers to leaf -1, but there are 4"),
    ("TreeEnsemble", sets(nodes_trueleafs=[0, 0, 1, 0]), "node 1: it leads back to node 0"),
    ("TreeEnsemble", sets(membership_values=f32([1, NAN])), "has fewer sets than"),
    ("TreeEnsemble", sets(nodes_modes=np.uint8([6, 7, 6, 3])), "node 1 has the unknown mode 7"),
    ("TreeEnsemble", sets(post_transform=5), "'post_transform' is 5, but must be from 0 to 4"),
    ("LinearRegressor", {"targets": 2, "coefficients": [1.0] * 3}, "which do not make 2 rows"),
    ("LabelEncoder", {"keys_strings": ["a"], "values_int64s": [1]}, "'keys_strings' holds strings"),
    ("LabelEncoder", {"keys_int64s": [1], "values_int64s": [1]}, "but the keys are i64"),
]


@pytest.mark.parametrize(("op", "attributes", "message"), INVALID, ids=[row[2] for row in INVALID])
def test_an_invalid_node_is_refused(op, attributes, message):
    with pytest.raises(pliant.CompileError, match=rf"node 'it' \(ai.onnx.ml.{op}\): .*{message}"):
        pliant.compile(model_of(op, normal(1, 3), **attributes))


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        (REGRESSOR, stump(), "the input has 1 features, but a tree tests feature 1"),
        ("LinearRegressor", {"coefficients": [1.0, 2.0]}, "has 1 features, but the model has 2"),
        ("Scaler", {"scale": [1.0, 2.0]}, "has 1 features, but attribute 'scale' has 2 values"),
    ],
)
def test_too_few_features_are_an_error(op, attributes, message):
    with pytest.raises(pliant.RunError, match=message):
        run(op, normal(4, 1), **attributes)
