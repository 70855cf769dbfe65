"""What `tune` does for classifiers: probabilities, rare events and balanced bags."""

import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.utils.class_weight import compute_sample_weight

from fastforest import ExtraTreesClassifier, RandomForestClassifier, tune
from fastforest._core.fitted import as_recipe
from fastforest._core.trees.outputs import Outputs
from fastforest._tuning.predictions import OutOfBagPrediction
from fastforest._tuning.scorer import BRIER, Scorer


def rare_event(n_rows, seed=0):
    """About 1% positives. Returns X, y and each row's true probability."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 6))
    risk = 0.05 * X[:, 0] ** 2 * np.sqrt(X[:, 1])
    return X, random.random(n_rows) < risk, risk


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_brier_score_is_scikit_learns(n_classes):
    random = np.random.default_rng(0)
    y, weights = np.arange(50) % n_classes, random.random(50)
    shares = random.dirichlet(np.ones(n_classes), 50)
    dataset = as_recipe(RandomForestClassifier()).read(np.zeros((50, 1)), y)
    prediction, outputs = OutOfBagPrediction(shares, np.ones(50)), Outputs(0, (n_classes,), True)
    score = Scorer(BRIER, dataset, weights).score(prediction, np.arange(50), outputs)
    assert -score == pytest.approx(brier_score_loss(y, shares, sample_weight=weights))


@pytest.mark.parametrize("oob_score", [False, True])
def test_the_default_improves_a_rare_events_probabilities(oob_score):
    (X, y, _), (new, _, risk) = rare_event(15_000), rare_event(10_000, 1)
    model = RandomForestClassifier(oob_score=oob_score, random_state=0)
    errors = [
        np.mean((each.predict_proba(new)[:, 1] - risk) ** 2)
        for each in (tune(model, X, y), model.fit(X, y))
    ]
    assert errors[0] < errors[1] / 3


@pytest.mark.parametrize("seed", range(3))
def test_log_loss_on_a_rare_event_is_near_the_best_possible_and_as_reported(seed):
    (X, y, own_risk), (new, truth, risk) = rare_event(12_000, seed), rare_event(40_000, 9)
    tuned = tune(RandomForestClassifier(random_state=seed), X, y, scoring="neg_log_loss")
    # As multiples of the true probabilities' loss, which removes the luck of each sample.
    delivered = log_loss(truth, tuned.predict_proba(new)) / log_loss(truth, risk)
    assert delivered < 1.05
    assert -tuned.trials_[0]["score"] / log_loss(y, own_risk) == pytest.approx(delivered, abs=0.04)


@pytest.mark.parametrize(
    "parameters",
    [
        {"class_weight": "balanced"},
        {"max_samples": "balanced"},
        {"max_samples": {False: 80, True: 80}, "replace": False},
    ],
    ids=str,
)
def test_tuning_keeps_the_classes_balanced(parameters):
    (X, y, _), (new, truth, _) = rare_event(12_000), rare_event(20_000, 1)
    tuned = tune(RandomForestClassifier(random_state=0, **parameters), X, y)
    assert tuned.predict(new[truth]).mean() > 0.5
    assert tuned.max_samples == parameters.get("max_samples", tuned.max_samples)


def test_a_forest_without_bags_is_judged_as_it_will_be_fitted():
    (X, y, _), (new, truth, _) = rare_event(12_000), rare_event(20_000, 1)
    model = ExtraTreesClassifier(class_weight="balanced", random_state=0)
    tuned = tune(model, X, y, time_budget=1e-9)
    weights = compute_sample_weight("balanced", truth)
    actual = brier_score_loss(truth, tuned.predict_proba(new), sample_weight=weights)
    assert -tuned.trials_[0]["score"] == pytest.approx(actual, abs=0.015)


def many_classes(n_classes, n_rows):
    random = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    return random.normal(size=(n_classes, 6))[y] + random.normal(size=(n_rows, 6)) / 2, y


@pytest.mark.parametrize(
    ("scoring", "voting"), [(None, "soft"), (None, "hard"), ("neg_log_loss", "soft")]
)
def test_sparse_predictions_give_the_search_of_dense_ones(scoring, voting, monkeypatch):
    X, y = many_classes(40, 800)
    model = RandomForestClassifier(30, voting=voting, min_samples_leaf=2, random_state=0)
    arguments = {"scoring": scoring, "sample_weight": 1 + np.arange(800) % 3}
    with monkeypatch.context() as patched:
        patched.setattr("fastforest._tuning.scorer.BLOCK_VALUES", 10_000)
        ours = tune(model, X, y, **arguments)
    monkeypatch.setattr("fastforest._tuning.trial.MANY_CLASSES", 40)
    dense = tune(model, X, y, **arguments)
    assert len(ours.trials_) > 2
    for found, expected in zip(ours.trials_, dense.trials_, strict=True):
        assert found["params"] == expected["params"]
        assert found["score"] == pytest.approx(expected["score"])
    np.testing.assert_array_equal(ours.predict_proba(X), dense.predict_proba(X))


def test_a_search_over_many_classes_never_holds_rows_by_classes():
    X, y = many_classes(1_000, 4_000)
    tracemalloc.start()
    tune(RandomForestClassifier(12, random_state=0), X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000 * 1_000 * 8
