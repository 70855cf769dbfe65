import itertools
import math
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    export,
)
from fastforest._kernels import BUILDS
from fastforest.explain import _shap, shap_values


def expected_value(tree, values, goes_left, known):
    """Follows the row at splits on `known` features, and the training weight at the others."""
    values, weights = values.copy(), tree.weighted_n_node_samples
    for node in np.flatnonzero(tree.children_left >= 0)[::-1]:
        left, right = tree.children_left[node], tree.children_right[node]
        share = goes_left[node] if tree.feature[node] in known else weights[left] / weights[node]
        values[node] = share * values[left] + (1 - share) * values[right]
    return values[0]


def brute_force(tree, values, goes_left):
    n = tree.n_features
    subsets = [frozenset(s) for k in range(n + 1) for s in itertools.combinations(range(n), k)]
    worth = {known: expected_value(tree, values, goes_left, known) for known in subsets}
    return [
        sum(
            (worth[s | {j}] - worth[s]) / (n * math.comb(n - 1, len(s)))
            for s in subsets
            if j not in s
        )
        for j in range(n)
    ]


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_values_are_brute_force_shapley_values(n_classes):
    rng = np.random.default_rng(n_classes)
    X = rng.normal(size=(90, 5)).astype(np.float32)
    X[rng.random(X.shape) < 0.1] = np.nan
    y = rng.integers(n_classes, size=90) if n_classes else rng.normal(size=90)
    estimator = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    model = estimator(max_depth=8, random_state=0).fit(X, y, rng.random(90) ** 4)
    tree, rows = model.tree_, np.vstack([X[:3], rng.normal(size=(3, 5))]).astype(np.float32)
    for row, found in zip(rows, shap_values(model, rows).values, strict=True):
        cells = row[tree.feature]
        goes_left = np.where(np.isnan(cells), tree.missing_go_to_left, cells <= tree.threshold)
        expected = brute_force(tree, tree.value[:, 0], goes_left)
        assert_allclose(found.reshape(5, -1), expected, atol=1e-13)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_values_are_those_of_shap(n_classes):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(600, 12)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=600)
    model = (RandomForestClassifier if n_classes else RandomForestRegressor)(5, random_state=0)
    model.fit(X, np.digitize(y, range(n_classes - 1)) if n_classes else y)
    theirs, ours = shap.TreeExplainer(export.to_sklearn(model))(X[:20]), shap_values(model, X[:20])
    assert_allclose(ours.values, theirs.values, atol=1e-10)
    assert_allclose(ours.base_values, theirs.base_values, atol=1e-10)


def test_values_add_up_to_the_prediction(case, answers):
    result = shap_values(case.model, case.X)
    total = (result.base_values + result.values.sum(axis=1)).reshape(len(result.values), -1)
    assert_allclose(total, answers(case.model, case.X), atol=1e-12)
    assert len(result.output_names) == total.shape[1]
    assert result.data.shape == result.values.shape[:2]


@pytest.mark.parametrize("X", [np.arange(211)[:, None], np.eye(211, 210)])
def test_values_add_up_beyond_depth_200(X):
    y = np.arange(211) % 2 if X.shape[1] == 1 else np.arange(211) % 5 + np.arange(211) / 1000
    model = DecisionTreeRegressor().fit(X, y)
    assert model.get_depth() >= 200
    X = np.vstack([X, np.random.default_rng(0).integers(2, size=(9, X.shape[1]))])
    result = shap_values(model, X)
    assert_allclose(result.base_values + result.values.sum(axis=1), model.predict(X), atol=1e-10)


def test_fewer_points_on_long_paths_lose_nothing(monkeypatch):
    X = np.eye(301, 300)
    rows = np.vstack([X[-2:], np.ones(300), np.arange(300) % 2])
    y, weights = np.arange(301) % 7 + np.arange(301) / 1e3, 1.2 ** np.arange(301)
    found = shap_values(DecisionTreeRegressor(random_state=0).fit(X, y, weights), rows).values
    monkeypatch.setattr(_shap, "POINTS_PER_ROOT", 1e9)
    exact = shap_values(DecisionTreeRegressor(random_state=0).fit(X, y, weights), rows).values
    assert_allclose(found, exact, atol=1e-10)


def test_same_bits_for_any_threads_batch_and_build(case, monkeypatch):
    whole = shap_values(case.model.set_params(n_jobs=1), case.X).values
    assert_array_equal(shap_values(case.model.set_params(n_jobs=3), case.X).values, whole)
    for build in BUILDS:
        monkeypatch.setattr(
            _shap, "shapley", import_module(f"fastforest._kernels.analysis.shapley_{build}")
        )
        assert_array_equal(shap_values(case.model, case.X[7:8]).values, whole[7:8])


def test_a_category_gets_its_effect_and_an_unused_column_nothing():
    X = pd.DataFrame({"same": 1.0, "wood": ["ash", "elm", None, "fir"] * 50})
    model = DecisionTreeRegressor().fit(X, [1.0, 5.0, 2.0, 8.0] * 50)
    result = shap_values(model, X[["wood", "same"]][:4])
    assert result.feature_names == ["same", "wood"]
    assert_allclose(result.values, [[0, -3], [0, 1], [0, -2], [0, 4]])
    explanation = result.to_shap()
    assert explanation.display_data[1, 1] == "elm"
    assert_array_equal(explanation.base_values, [4] * 4)


@pytest.mark.parametrize("y", [[0, 0, 0], [0, 1, 1]])
def test_a_tree_without_splits_is_all_base(y):
    model = DecisionTreeClassifier().fit(np.ones((3, 2)), y)
    result = shap_values(model, np.zeros((1, 2)))
    assert not result.values.any()
    assert_allclose(result.base_values, model.predict_proba(np.zeros((1, 2))))


def test_refusals():
    X = np.eye(4)
    with pytest.raises(ValueError, match="aggregation='median'"):
        shap_values(RandomForestRegressor(2, aggregation="median").fit(X, range(4)), X)
    with pytest.raises(NotFittedError):
        shap_values(RandomForestRegressor(), X)
    with pytest.raises(TypeError, match="fastforest estimator"):
        shap_values("model", X)
    with pytest.raises(ValueError, match="3 features"):
        shap_values(RandomForestRegressor(2).fit(X, range(4)), X[:, :3])


def test_labels_come_from_the_rows_given():
    X = pd.DataFrame({"wood": ["ash", "elm", None], "size": [1, np.nan, 2]})
    X["day"] = pd.to_datetime(["2020-01-01 00:00", None, "2021-07-02 13:30"]).tz_localize("Japan")
    X["wait"] = pd.to_timedelta([36, 1, None], "h")
    model = DecisionTreeRegressor().fit(X, [1, 2, 3])
    explanation = shap_values(model, X.assign(wood=["oak", "elm", None])).to_shap()
    assert explanation.display_data[:, [0, 2, 3]].T.tolist() == [
        ["oak", "elm", "(missing)"],
        ["2020-01-01", "(missing)", "2021-07-02 13:30"],
        ["1 day, 12:00:00", "1:00:00", "(missing)"],
    ]
    expected = [[1, 0, 2], [1, np.nan, 2], [2020, np.nan, 2021.5], [1.5, 1 / 24, np.nan]]
    assert_allclose(explanation.data.T, expected, atol=0.01)
