"""The quantile forest against brute force, and its intervals against known distributions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

import fastforest
from fastforest import QuantileForestRegressor, RandomForestRegressor

LEVELS = [0.5, 0, 0.05, 1, 0.25, 0.9]


def noisy_line(n_rows, seed=0):
    """The noise grows with the second column."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 3))
    return X, 4 * X[:, 0] + (0.1 + X[:, 1]) * random.normal(size=n_rows)


def uneven_weights(n_rows):
    random = np.random.default_rng(1)
    return random.exponential(size=n_rows) * (random.random(n_rows) < 0.9)


def meinshausen(model, X, y, weights, queries, levels):
    """Equations 4 to 6 of "Quantile Regression Forests" (2006), with weights for the rows."""
    shares = (model.apply(queries)[:, None] == model.apply(X)) * weights[:, None]
    shares = (shares / shares.sum(axis=1, keepdims=True)).mean(axis=2)
    distribution = shares @ (y[:, None] <= y)
    reached = (distribution[..., None] >= np.subtract(levels, 1e-12)) & (shares > 0)[..., None]
    return np.where(reached, y[:, None], np.inf).min(axis=1)


def covered(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    "parameters",
    [
        {"min_samples_leaf": 1},
        {"min_samples_leaf": 10, "max_features": 1},
        {"max_depth": 1},
        {"max_depth": 2, "max_samples": 0.3, "replace": False},
        {"n_estimators": 1, "min_samples_leaf": 20, "bootstrap": False},
        {"min_samples_leaf": 400},
        {"criterion": "absolute_error", "ccp_alpha": 0.01},
    ],
    ids=str,
)
def test_quantiles_match_brute_force(parameters, tied, weighted):
    X, y = noisy_line(400)
    X[::7, 0] = np.nan
    y = np.round(y) if tied else y
    weights = uneven_weights(400) if weighted else np.ones(400)
    model = QuantileForestRegressor(**{"n_estimators": 7, "random_state": 0} | parameters)
    model.fit(X, y, weights if weighted else None)
    queries = np.vstack([X[:10], noisy_line(20, 1)[0]])
    expected = meinshausen(model, X, y, weights, queries, LEVELS)
    np.testing.assert_array_equal(model.predict_quantiles(queries, LEVELS), expected)
    for column, level in enumerate(LEVELS):  # alone, a level is bisected in smaller leaves
        np.testing.assert_array_equal(model.predict_quantiles(queries, level), expected[:, column])


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("leaf_size", [1, 12])
def test_calibration_matches_brute_force(leaf_size, weighted, grouped):
    X, y = noisy_line(150)
    y = np.round(y, 1)
    weights = uneven_weights(150) + 0.01 if weighted else np.ones(150)
    groups = np.digitize(X[:, 0], np.linspace(0, 1, 30)) if grouped else np.arange(150)
    model = QuantileForestRegressor(6, min_samples_leaf=leaf_size, random_state=0)
    model.fit(X, y, weights if weighted else None, groups if grouped else None)
    leaves, bags, expected = model.apply(X), model.estimators_samples_, np.full(150, np.nan)
    for row in range(150):
        out = [tree for tree, bag in enumerate(bags) if groups[row] not in groups[bag]]
        shares = (leaves[:, out] == leaves[row, out]).T * weights * (groups != groups[row])
        if out:
            shares = (shares / shares.sum(axis=1, keepdims=True)).mean(axis=0)
            margin = max(y[shares > 0].min() - y[row], y[row] - y[shares > 0].max())
            level = min(shares[y <= y[row]].sum(), shares[y >= y[row]].sum())
            expected[row] = margin if margin > 0 else -level
    np.testing.assert_allclose(
        model._fitted.predictor.conformity, expected[np.argsort(y, kind="stable")], atol=1e-8
    )


@pytest.mark.parametrize(("n_trees", "leaf_size"), [(100, 1), (50, 3), (10, 100)])
def test_intervals_cover_what_is_asked(n_trees, leaf_size):
    model = QuantileForestRegressor(n_trees, min_samples_leaf=leaf_size, random_state=0)
    model.fit(*noisy_line(4000))
    X, y = noisy_line(4000, 1)
    narrower = model.predict_interval(X, 0.1)
    for coverage in (0.5, 0.8, 0.9, 0.99):
        bounds = model.predict_interval(X, coverage)
        noise = np.sqrt(2 * coverage * (1 - coverage) / 4000)
        assert covered(bounds, y).mean() == pytest.approx(coverage, abs=0.005 + 3 * noise)
        assert (bounds[:, 0] <= narrower[:, 0]).all()
        assert (bounds[:, 1] >= narrower[:, 1]).all()
        narrower = bounds


def test_intervals_widen_with_the_noise():
    X, y = noisy_line(2000)
    model = QuantileForestRegressor(40, random_state=0).fit(X[500:], y[500:])
    widths, noise = np.diff(model.predict_interval(X[:500]))[:, 0], X[:500, 1]
    assert widths[noise > 0.8].mean() > 1.8 * widths[noise < 0.2].mean()


def test_a_margin_covers_what_lies_beyond_all_mates():
    model = QuantileForestRegressor(3, min_samples_leaf=1, random_state=0).fit(*noisy_line(3000))
    X, y = noisy_line(3000, 1)
    assert covered(model.predict_quantiles(X, [0, 1]), y).mean() < 0.75
    assert covered(model.predict_interval(X, 0.95), y).mean() >= 0.94


def test_groups_keep_intervals_honest_for_new_groups():
    X, y = (np.repeat(values, 5, axis=0) for values in noisy_line(1000))
    new_X, new_y = noisy_line(2000, 1)

    def coverage(groups):
        model = QuantileForestRegressor(random_state=0).fit(X, y, groups=groups)
        return covered(model.predict_interval(new_X), new_y).mean()

    assert coverage(np.arange(5000) // 5) == pytest.approx(0.9, abs=0.035)
    assert coverage(None) < 0.6


def test_weights_count_in_the_coverage():
    X, y = np.zeros((2000, 1)), np.arange(2000.0)
    model = QuantileForestRegressor(30, random_state=0).fit(X, y, np.where(y < 1000, 1, 1e-6))
    np.testing.assert_allclose(model.predict_interval(X[:1], 0.8), [[100, 900]], atol=5)


def test_a_constant_target_has_a_point_for_its_interval():
    X = noisy_line(50)[0]
    model = QuantileForestRegressor(10, random_state=0).fit(X, np.full(50, 1e300))
    assert (model.predict_interval(X) == 1e300).all()


def test_the_mean_is_a_random_forests():
    X, y = noisy_line(200)
    shared = {"min_samples_leaf": 3, "random_state": 0, "importance": "permutation"}
    ours, plain = (
        kind(30, oob_score=True, **shared).fit(X, y)
        for kind in (QuantileForestRegressor, RandomForestRegressor)
    )
    np.testing.assert_array_equal(ours.predict(X), plain.predict(X))
    np.testing.assert_array_equal(ours.feature_importances_, plain.feature_importances_)
    assert ours.oob_score_ == plain.oob_score_


def assert_same_answers(first, second, X, other_X=None):
    other_X = X if other_X is None else other_X
    np.testing.assert_array_equal(first.predict_quantiles(X), second.predict_quantiles(other_X))
    np.testing.assert_array_equal(first.predict_interval(X), second.predict_interval(other_X))
    np.testing.assert_array_equal(
        first._fitted.predictor.conformity, second._fitted.predictor.conformity
    )


def test_threads_and_warm_starts_change_nothing():
    (X, y), weights = noisy_line(6000), uneven_weights(6000)
    whole = QuantileForestRegressor(30, n_jobs=1, random_state=0).fit(X, y, weights)
    staged = QuantileForestRegressor(10, n_jobs=3, warm_start=True, random_state=0)
    staged.fit(X, y, weights).predict_interval(X[:5])
    assert_same_answers(whole, staged.set_params(n_estimators=30).fit(X, y, weights), X[:2000])
    with pytest.raises(ValueError, match="same X and y"):
        staged.set_params(n_estimators=40).fit(X, y + 1)
    assert_same_answers(whole, staged, X[:10])


def test_sparse_input_is_as_dense():
    X, y = noisy_line(200)
    X[X < 0.5] = 0
    dense, stored = (
        QuantileForestRegressor(10, random_state=0).fit(values, y)
        for values in (X, sparse.csr_array(X))
    )
    assert_same_answers(dense, stored, X, sparse.csc_array(X))


def test_frames_with_categories():
    frame = pd.DataFrame({"shop": ["a", "b"] * 100, "constant": 1})
    y = np.arange(200) // 2 + np.tile([1, 1001], 100)
    model = QuantileForestRegressor(10, random_state=0).fit(frame, y)
    found = model.predict_quantiles(frame[["constant", "shop"]][:2], [0.1, 0.9])
    assert found.tolist() == [[10, 90], [1010, 1090]]


@pytest.mark.parametrize("weighted", [False, True])
def test_saving_and_pickling(tmp_path, weighted):
    X, y = noisy_line(300)
    model = QuantileForestRegressor(10, random_state=0)
    model.fit(X, y, uneven_weights(300) if weighted else None).predict_interval(X)
    model.save(path := tmp_path / "model.forest")
    for copy in fastforest.load(path), fastforest.load(path, mmap=True):
        assert_same_answers(model, copy, X)
    assert_same_answers(model, pickle.loads(pickle.dumps(model)), X)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("targets", lambda values: values[::-1]),
        ("targets", lambda values: values[1:]),
        ("targets", lambda values: values * np.inf),
        ("weights", lambda values: -values),
        ("weights", lambda values: values.tolist()),
        ("leaves", lambda values: values + 100),
        ("leaves", lambda values: values[1:]),
        ("leaves", lambda values: values.astype(float)),
        ("conformity", lambda values: values - np.inf),
        ("conformity", lambda values: None),
    ],
)
def test_a_damaged_state_is_refused(name, damage):
    model = QuantileForestRegressor(3, random_state=0).fit(*noisy_line(50), uneven_weights(50))
    state = model.__getstate__()
    kept = state["fit"]["predictor"]
    kept[name] = damage(kept[name])
    with pytest.raises(ValueError, match="damaged"):
        QuantileForestRegressor().__setstate__(state)


def test_what_has_no_meaning_is_refused_by_name():
    X, y = noisy_line(30)
    model = QuantileForestRegressor(20, random_state=0)
    for method in model.predict_quantiles, model.predict_interval:
        with pytest.raises(NotFittedError):
            method(X)
    with pytest.raises(ValueError, match="2 outputs"):
        model.fit(X, np.c_[y, y])
    with pytest.raises(ValueError, match="monotonic_cst"):
        QuantileForestRegressor(monotonic_cst=[1, 0, 0]).fit(X, y)
    with pytest.raises(ValueError, match="bootstrap=True"):
        QuantileForestRegressor(2, bootstrap=False).fit(X, y).predict_interval(X)
    model.fit(X, y)
    for quantiles in ([], [5, 95], -0.1, [np.nan], [[0.5]], "median", None, True):
        with pytest.raises(ValueError, match="quantiles must"):
            model.predict_quantiles(X, quantiles)
    for coverage in (0, 1, 90, np.nan, "0.9", [0.9]):
        with pytest.raises(ValueError, match="coverage must"):
            model.predict_interval(X, coverage)
    with pytest.raises(ValueError, match="estimators_ cannot"):
        model.estimators_.pop()
    with pytest.warns(UserWarning, match="too few"):
        model.predict_interval(X, 0.99)


def test_scikit_learns_checks():
    results = check_estimator(QuantileForestRegressor(5), on_fail=None, on_skip=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    # As for scikit-learn's forests: a bootstrap of repeated rows is not one of weighted rows.
    assert failed == {
        f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")
    }


@pytest.mark.parametrize("setting", ["plain", "skewed", "weights", "groups"])
def test_out_of_bag_intervals_cover_the_training_rows_as_asked(setting):
    random = np.random.default_rng(0)
    X, group = random.normal(size=(4000, 3)), np.arange(4000) // 10
    y, weights = X[:, 0] + (1 + np.abs(X[:, 1])) * random.normal(size=4000), np.ones(4000)
    if setting == "skewed":
        y = np.exp(y / 2)
    elif setting == "weights":
        weights = random.choice([0, 1, 4], 4000)
    elif setting == "groups":  # whose rows are near copies
        X, y = X[group] + X / 100, y[group] + y / 100
    model = QuantileForestRegressor(random_state=0)
    model.fit(X, y, weights, groups=group if setting == "groups" else None)
    for coverage in (0.5, 0.9):
        low, high = model.oob_interval(coverage).T
        assert (np.isnan(low) == (weights == 0)).all()
        covered = np.average((low <= y) & (y <= high), weights=weights)
        assert covered == pytest.approx(coverage, abs=0.02)


def test_out_of_bag_quantiles_are_those_of_other_groups_in_trees_that_left_the_row_out():
    random = np.random.default_rng(1)
    X, y, group = random.normal(size=(120, 2)), random.normal(size=120), np.arange(120) % 8
    model = QuantileForestRegressor(30, random_state=0).fit(X, y, groups=group)
    leaves, levels = model.apply(X), np.array([0.13, 0.52, 0.91])
    is_out = np.array([~np.isin(np.arange(120), bag) for bag in model.estimators_samples_]).T
    for row, found in enumerate(model.oob_quantiles(levels)):
        mates = ((leaves == leaves[row]) & (group != group[row])[:, None])[:, is_out[row]]
        shares = (mates / mates.sum(axis=0)).mean(axis=1)[np.argsort(y)]
        assert found.tolist() == np.sort(y)[shares.cumsum().searchsorted(levels - 1e-9)].tolist()
    assert model.oob_quantiles(0.52).shape == (120,)
    with pytest.raises(ValueError, match="bootstrap=True"):
        model.set_params(bootstrap=False).fit(X, y).oob_quantiles()
