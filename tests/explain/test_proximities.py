import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastforest import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor
from fastforest.explain import impute, outlier_scores, proximity, proximity_coordinates


def all_proximities(model, X):
    leaves = model.apply(X).reshape(X.shape[0], -1)
    return sum(tree[:, None] == tree for tree in leaves.T) / leaves.shape[1]


def assert_nearest(found, dense, top_k):
    assert found.has_canonical_format
    assert (found.data > 0).all()
    assert_array_equal(found.data, dense[found.nonzero()])
    assert np.diff(found.indptr).max() <= top_k
    assert_array_equal(np.sort(found.toarray())[:, -top_k:], np.sort(dense)[:, -top_k:])


@pytest.mark.parametrize("top_k", [1, 7, 10**9])
def test_proximities_are_the_largest_of_all(case, top_k):
    dense = all_proximities(case.model, case.X)
    assert_nearest(proximity(case.model, case.X[:9], top_k, reference=case.X), dense[:9], top_k)
    np.fill_diagonal(dense, 0)
    assert_nearest(proximity(case.model, case.X, top_k), dense, top_k)


@pytest.mark.parametrize("max_depth", [1, 3, 6, None])
def test_large_leaves_are_skipped_without_loss(max_depth):
    X = np.random.default_rng(0).normal(size=(1200, 6)).round(1)
    model = RandomForestClassifier(40, max_depth=max_depth, random_state=0, n_jobs=1)
    dense = all_proximities(model.fit(X, X[:, 0] + X[:, 1] > 0), X) - np.eye(1200)
    found = proximity(model, X)
    assert_nearest(found, dense, 10)
    assert (proximity(model.set_params(n_jobs=3), X) != found).nnz == 0


def test_coordinates_are_classical_scaling(case):
    centring = np.eye(50) - 1 / 50
    products = centring @ all_proximities(case.model, case.X[:50]) @ centring
    points = proximity_coordinates(case.model, case.X[:50])
    sizes = np.linalg.eigvalsh(products)[:-3:-1]
    assert_allclose(points.T @ points, np.diag(sizes), atol=1e-6)
    assert_allclose(products @ points, points * sizes, atol=1e-5)


def test_a_stump_maps_to_two_points():
    X = np.arange(4.0)[:, None]
    points = proximity_coordinates(DecisionTreeClassifier().fit(X, [0, 0, 1, 1]), X)
    assert_allclose(np.abs(points), [[0.5**0.5, 0]] * 4, atol=1e-6)


def test_outlier_scores_follow_the_formula_and_find_a_wrong_label():
    y = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 4)) + 4 * y[:, None]
    y[0] = 2
    model = RandomForestClassifier(50, random_state=0).fit(X, y)
    raw = 1 / ((all_proximities(model, X) * (y[:, None] == y)) ** 2).sum(axis=1)
    scores = outlier_scores(model, X, y, top_k=300)
    for label in range(3):
        deviations = raw[y == label] - np.median(raw[y == label])
        assert_allclose(scores[y == label], deviations / np.abs(deviations).mean(), atol=1e-9)
    assert outlier_scores(model, X, y)[0] > 10
    assert_array_equal(outlier_scores(model, X), outlier_scores(model, X, model.predict(X)))


@pytest.mark.parametrize("top_k", [0, 1.5, True, None])
def test_a_bad_top_k_is_named(top_k):
    model = RandomForestRegressor(2).fit(np.eye(3), range(3))
    for function in (proximity, outlier_scores, impute):
        with pytest.raises(ValueError, match="top_k must be"):
            function(model, np.eye(3), top_k=top_k)


@pytest.fixture(scope="module")
def holed():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=600)
    whole = cause[:, None] + 0.2 * rng.normal(size=(600, 4))
    return np.where(rng.random(whole.shape) < 0.15, np.nan, whole), cause, whole


def test_a_gap_gets_the_proximity_weighted_mean(holed):
    X, y, _ = holed
    model = RandomForestRegressor(20, min_samples_leaf=5, random_state=0).fit(X, y)
    weights = all_proximities(model, X)
    expected = np.where(np.isnan(X), weights @ np.nan_to_num(X) / (weights @ ~np.isnan(X)), X)
    assert_allclose(impute(model, X, top_k=600), expected)
    filled = impute(model, sparse.csr_array(X), top_k=600)
    assert filled.format == "csr"
    assert_allclose(filled.toarray(), expected)
    assert np.isnan(X).any()


def test_refitting_fills_far_better_than_the_median(holed):
    X, y, whole = holed
    model = RandomForestRegressor(30, random_state=0)
    errors = (impute(model, X, y) - whole)[np.isnan(X)]
    assert np.sqrt(np.mean(errors**2)) < 0.35 * whole.std()
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_frames_keep_their_types_and_every_kind_is_filled(convert, refit):
    kind = np.arange(120) % 2
    whole = pd.DataFrame(
        {
            "key": kind,
            "text": np.array(["ash", "elm"])[kind],
            "category": pd.Categorical(np.array(["x", "y"])[kind]),
            "ordered": pd.Categorical(np.array(["low", "high"])[kind], ["low", "high"], True),
            "count": pd.array(2**60 + kind, "Int64"),
            "flag": pd.array(kind, "boolean"),
            "small": (kind + 0.5).astype(np.float32),
            "nullable": pd.array(kind + 0.25, "Float64"),
            "day": pd.to_datetime(kind, unit="D", utc=True),
            "empty": np.nan,
        }
    )
    X = whole.mask(np.eye(120, 10, dtype=bool) & (np.arange(10) > 0))
    model = RandomForestClassifier(30, random_state=0).fit(convert(X), kind)
    given, expected = (convert(each.assign(note=None).iloc[:, ::-1]) for each in (X, whole))
    filled = impute(model, given, kind if refit else None)
    assert type(filled) is type(given)
    assert filled.equals(expected)
    assert not given.equals(expected)


def test_the_index_and_numbered_columns_survive():
    X = pd.DataFrame({7: [1.0, 1.0, np.nan, 9.0, 9.0] * 9, 3: [0, 0, 0, 1, 1] * 9}, [5, 5, 2] * 15)
    model = DecisionTreeClassifier().fit(X, X[3])
    pd.testing.assert_frame_equal(impute(model, X), X.fillna(1.0))
