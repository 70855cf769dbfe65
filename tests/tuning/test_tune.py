"""`tune` on problems whose best settings are known from how they were built."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import f1_score, make_scorer, mean_squared_error

import fastforest
from fastforest import (
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    tune,
)


def noisy(n_rows, seed=0):
    """A weak signal, on which full trees fit noise."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    return X, X[:, 0] + 2 * random.normal(size=n_rows)


def needle(n_rows, seed=0):
    """Two columns of hundreds decide, so a node should see many."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 300))
    return X, (X[:, 0] > 0.5) ^ (X[:, 1] > 0.5)


def test_noise_calls_for_smoother_trees():
    model = RandomForestRegressor(random_state=0)
    tuned = tune(model, *noisy(2000))
    assert not hasattr(model, "n_features_in_")
    held_out = noisy(5000, 1)
    assert tuned.score(*held_out) > model.fit(*noisy(2000)).score(*held_out) + 0.05


def test_a_fit_that_merges_identical_rows_allows_a_shorter_search():
    random = np.random.default_rng(0)
    X, y = random.integers(0, 3, (40_000, 5)), random.integers(0, 3, 40_000)
    merging, apart = (RandomForestRegressor(min_samples_split=n, random_state=0) for n in (2, 3))
    assert 1 < len(tune(merging, X, y).trials_) < len(tune(apart, X, y).trials_) / 2


def test_a_needle_calls_for_more_features():
    tuned = tune(RandomForestClassifier(random_state=0), *needle(1500))
    assert tuned.max_features > 30
    assert tuned.score(*needle(2000, 1)) > 0.97


def test_a_few_trees_do_not_scare_it_from_full_depth():
    def rough(seed):
        X = np.random.default_rng(seed).random((3000, 4))
        return X, np.sin(9 * X).prod(axis=1)

    tuned = tune(RandomForestRegressor(random_state=0), *rough(0))
    default = RandomForestRegressor(random_state=0).fit(*rough(0))
    assert tuned.score(*rough(1)) >= default.score(*rough(1))


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(),
        RandomForestRegressor(5, oob_score=False, max_features=0.5, min_samples_leaf=0.01),
        RandomForestRegressor(replace=False),
        RandomForestRegressor(replace=False, max_samples=1.0),
        RandomForestRegressor(max_samples=np.int64(200), max_features_per_tree=3),
        RandomForestRegressor(max_samples=3.0, warm_start=True),
        RandomForestRegressor(aggregation="median", importance="permutation"),
        RandomForestClassifier(voting="hard", class_weight="balanced", oob_score="roc_auc"),
        ExtraTreesRegressor(),
        ExtraTreesClassifier(),
        ExtraTreesClassifier(bootstrap=True),
        QuantileForestRegressor(),
    ],
    ids=repr,
)
def test_the_result_is_an_ordinary_fit_of_its_parameters(model):
    X, y = noisy(800)
    y = y > 0 if hasattr(model, "predict_proba") else y
    tuned = tune(clone(model).set_params(random_state=3), X, y)
    assert tuned.get_params() == model.get_params() | tuned.best_params_ | {"random_state": 3}
    refitted = clone(tuned).fit(X, y)
    np.testing.assert_array_equal(tuned.apply(X), refitted.apply(X))
    assert vars(tuned).keys() - vars(refitted).keys() == {"trials_", "best_params_"}
    assert json.loads(json.dumps(tuned.trials_, allow_nan=False)) == tuned.trials_
    assert tuned.trials_[0]["params"] == tuned.best_params_
    assert sum(trial["is_start"] for trial in tuned.trials_) == 1
    assert len(tuned.trials_) > 3


def test_a_seed_gives_one_search_for_any_threads_and_layout():
    X, y = noisy(1000)
    first, second = (tune(RandomForestRegressor(n_jobs=n, random_state=1), X, y) for n in (1, 3))
    assert first.trials_ == second.trials_
    stored = tune(RandomForestRegressor(random_state=1), sparse.csr_array(X), y)
    assert stored.trials_ == first.trials_


def test_without_a_seed_the_parameter_stays_none():
    assert tune(RandomForestRegressor(10), *noisy(100)).random_state is None


def test_groups_keep_copies_from_flattering_full_trees():
    X, y = (np.repeat(values, 3, axis=0) for values in noisy(600))
    held_out = noisy(3000, 1)
    for model in RandomForestRegressor(random_state=0), ExtraTreesRegressor(random_state=0):
        fooled, honest = (tune(model, X, y, groups=g) for g in (None, np.arange(1800) // 3))
        assert honest.score(*held_out) > fooled.score(*held_out) + 0.05


def test_weights_count_in_the_score():
    X, y = noisy(1000)
    y[:500] = X[:500, 0]
    weights = np.r_[np.ones(500), np.full(400, 1e-4), np.zeros(100)]
    tuned = tune(RandomForestRegressor(random_state=0), X, y, sample_weight=weights)
    assert tuned.trials_[0]["score"] > 0.98


@pytest.mark.parametrize(
    "scoring", ["roc_auc", "neg_log_loss", f1_score, make_scorer(f1_score, pos_label="yes")]
)
def test_scorers_on_a_frame_with_categories(scoring):
    X, y = noisy(1000)
    frame = pd.DataFrame({"size": X[:, 1], "shop": [f"shop {x:.0f}" for x in 3 * X[:, 0]]})
    labels = np.where(y > 0, "yes", "no")
    tuned = tune(RandomForestClassifier(random_state=0), frame, labels, scoring=scoring)
    refitted = clone(tuned).set_params(oob_score=scoring).fit(frame, labels)
    assert tuned.trials_[0]["score"] == pytest.approx(refitted.oob_score_, abs=0.05)
    assert list(tuned.feature_names_in_) == ["size", "shop"]


def test_a_class_of_one_row_does_not_break_a_scorer():
    X, y = noisy(300)
    labels = np.r_[2, y[1:] > 0]
    tuned = tune(RandomForestClassifier(random_state=0), X, labels, scoring="neg_log_loss")
    assert all(trial["score"] is not None for trial in tuned.trials_)


def test_several_outputs():
    X, y = noisy(500)
    regressor = tune(RandomForestRegressor(random_state=0), X, np.c_[y, -y])
    classifier = tune(RandomForestClassifier(random_state=0), X, np.c_[y > 0, np.sign(y // 2)])
    assert regressor.predict(X).shape == classifier.predict(X).shape == (500, 2)


@pytest.mark.parametrize("shape", [(3, 1), (8, 2), (20, 2000)])
def test_tiny_and_wide_tables(shape):
    X = np.random.default_rng(0).normal(size=shape)
    tuned = tune(RandomForestClassifier(random_state=0), X, np.arange(shape[0]) % 2)
    assert len(tuned.estimators_) == 100


def test_a_spent_time_budget_fits_the_estimator_as_given():
    tuned = tune(RandomForestRegressor(random_state=0), *noisy(300), time_budget=1e-9)
    assert [trial["is_start"] for trial in tuned.trials_] == [True]
    assert len(tuned.estimators_) == 100


def test_verbose_reports_each_trial_and_all_trees(capsys):
    tuned = tune(RandomForestRegressor(random_state=0, verbose=1), *noisy(100))
    printed = capsys.readouterr().err
    assert printed.count("from 12 trees") == len(tuned.trials_)
    assert "100/100" in printed


def test_trials_are_saved_and_a_refit_drops_them(tmp_path):
    tuned = tune(RandomForestRegressor(10, random_state=0), *noisy(300))
    tuned.save(tmp_path / "model.forest")
    loaded = fastforest.load(tmp_path / "model.forest")
    assert (loaded.trials_, loaded.best_params_) == (tuned.trials_, tuned.best_params_)
    assert not hasattr(tuned.fit(*noisy(300)), "trials_")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scoring": "best"}, "best"),
        ({"scoring": 3}, "'scoring' parameter"),
        ({"scoring": "roc_auc"}, "roc_auc"),
        ({"scoring": mean_squared_error}, "highest score"),
        ({"scoring": lambda estimator, X, y: 0}, "make_scorer"),
        ({"time_budget": 0}, "time_budget"),
        ({"time_budget": np.nan}, "time_budget"),
        ({"groups": np.zeros(50)}, "several rows or groups"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        tune(RandomForestRegressor(), *noisy(50), **arguments)


def test_only_forests_are_tuned():
    for estimator in DecisionTreeRegressor(), RandomForestRegressor:
        with pytest.raises(TypeError, match="takes a fastforest forest"):
            tune(estimator, *noisy(50))
