"""Permutation importance on data whose answer is known from how it was built."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastforest import RandomForestClassifier, RandomForestRegressor, load
from fastforest._core.importance.loss_weights import loss_weights
from fastforest.explain import oob_curve, oob_importance


def with_correlated_noise(rng, n_rows):
    """Seven columns, of which the last four move together."""
    X = rng.normal(size=(n_rows, 7))
    X[:, 3:] += 2 * rng.normal(size=(n_rows, 1))
    return X


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"min_samples_leaf": 10},
        {"min_samples_leaf": 10, "class_weight": "balanced"},
        {"min_samples_leaf": 10, "class_weight": "balanced_subsample"},
        {"min_samples_leaf": 10, "class_weight": {0: 1, 1: 30}, "replace": False},
    ],
)
def test_the_causes_of_a_rare_event_come_first(parameters):
    rng = np.random.default_rng(1)
    X = with_correlated_noise(rng, 12_000)
    y = (rng.random(12_000) < 0.012 * (X[:, 0] > 0) * np.exp(X[:, 1])).astype(int)
    model = RandomForestClassifier(50, importance="permutation", random_state=0, **parameters)
    result = oob_importance(model.fit(X, y), X, y)
    assert result.mean[:2].min() > result.mean[2:].max()
    assert_allclose(model.feature_importances_, result.mean.clip(0))


def test_a_skewed_target_does_not_favour_correlated_noise():
    rng = np.random.default_rng(0)
    X = with_correlated_noise(rng, 3000)
    y = np.exp(0.5 * X[:, 0] + 1.2 * rng.normal(size=3000))
    result = oob_importance(RandomForestRegressor(40, random_state=0).fit(X, y), X, y)
    assert result.mean[0] > 4 * result.mean[1:].max()


def test_a_column_that_only_corrects_another_is_found():
    signal, drift, noise = np.random.default_rng(0).normal(size=(3, 2000))
    X = np.c_[signal + 2 * drift, drift, noise]
    result = oob_importance(RandomForestRegressor(20, random_state=0).fit(X, signal), X, signal)
    assert result.mean[1] > 1 > 0.02 > abs(result.mean[2])


@pytest.mark.parametrize("scoring", [None, True])
@pytest.mark.parametrize("kind", [RandomForestRegressor, RandomForestClassifier])
@pytest.mark.parametrize("repeats", [1, 10])
def test_error_bars_on_noise_reach_zero_and_are_no_wider_than_needed(kind, scoring, repeats):
    ratios, groups = [], np.arange(400) // repeats
    for seed in range(16):
        rng = np.random.default_rng(seed)
        X, y = with_correlated_noise(rng, 400)[groups], rng.integers(2, size=400)[groups]
        model = kind(60, random_state=seed).fit(X, y, groups=groups if repeats > 1 else None)
        result = oob_importance(model, X, y, scoring=scoring)
        ratios.extend(result.mean / result.stderr)
    assert np.mean(np.greater(ratios, 2)) < 0.07
    assert np.std(ratios) > 0.5


@pytest.mark.parametrize("scoring", [None, True])
@pytest.mark.parametrize("replace", [True, False])
def test_heavy_rows_decide_which_column_matters(scoring, replace):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    is_heavy = X[:, 2] > 1.3
    y, weights = np.where(is_heavy, X[:, 1], X[:, 0]), np.where(is_heavy, 100.0, 1)
    model = RandomForestRegressor(40, replace=replace, importance="permutation", random_state=0)
    model.fit(X, y, weights)
    result = oob_importance(model, X, y, scoring=scoring, sample_weight=weights)
    assert result.mean[1] > 4 * result.mean[0]
    assert model.feature_importances_[1] > 4 * model.feature_importances_[0]


@pytest.mark.parametrize(
    ("class_weight", "share"),
    [(None, 0.1), ("balanced", 0.5), ("balanced_subsample", 0.5), ({0: 1, 1: 3}, 0.25)],
)
def test_classes_count_as_they_did_in_training(class_weight, share):
    X, y = np.random.default_rng(0).normal(size=(2000, 2)), (np.arange(2000) % 10 == 0) * 1
    model = RandomForestClassifier(30, class_weight=class_weight, random_state=0).fit(X, y)
    assert loss_weights(model._fitted.forest, y[:, None], None) @ y == pytest.approx(
        share, abs=0.01
    )


def test_large_folds_scored_alone_give_the_jackknifes_error(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    y = X[:, 0] + rng.normal(size=1500)
    model = RandomForestRegressor(20, random_state=0).fit(X, y)
    alone = oob_importance(model, X, y, scoring="neg_mean_squared_error").stderr
    monkeypatch.setattr("fastforest.explain._score_drops.FOLD_ROWS", 10**6)
    jackknife = oob_importance(model, X, y, scoring="neg_mean_squared_error").stderr
    assert_allclose(alone, jackknife, rtol=0.01)


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_a_frame_lists_the_most_important_first(backend):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = X @ [1, 0, 3]
    result = oob_importance(RandomForestRegressor(10, random_state=0).fit(X, y), X, y)
    frame = result.to_frame(backend)
    names = frame.index if backend == "pandas" else frame["feature"]
    assert np.asarray(names).tolist() == ["x2", "x0", "x1"]
    assert_allclose(np.asarray(frame["stderr"]), result.stderr[[2, 0, 1]])


@pytest.mark.parametrize("groups", [None, np.arange(200) // 2])
@pytest.mark.parametrize("parameters", [{}, {"replace": False}, {"class_weight": "balanced"}])
def test_a_saved_model_holds_the_weights_of_its_fit(parameters, groups, tmp_path):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(200, 2)), rng.random(200) < 0.2, rng.random(200)
    model = RandomForestClassifier(60, oob_score=True, importance="permutation", **parameters)
    model.set_params(random_state=0).fit(X, y, weights, groups).save(tmp_path / "model.forest")
    loaded, expected = (
        load(tmp_path / "model.forest"),
        oob_importance(model, X, y, sample_weight=weights),
    )
    weights[:] = 1
    assert oob_curve(model, X, y)[-1] == pytest.approx(model.oob_score_)
    assert_allclose(oob_importance(loaded, X, y).mean, expected.mean)


@pytest.mark.parametrize("function", [oob_importance, oob_curve])
@pytest.mark.parametrize("parameters", [{}, {"replace": False}, {"class_weight": "balanced"}])
def test_weights_that_a_model_does_not_hold_are_asked_for(function, parameters):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 2)), rng.random(200) < 0.2
    model = RandomForestClassifier(5, random_state=0, **parameters)
    function(model.fit(X, y), X, y)
    vars(model.fit(X, y, rng.random(200))._fitted.forest.bags[0].sampler).pop("sample_weight")
    with pytest.raises(ValueError, match="Pass the same sample_weight"):
        function(model, X, y)
