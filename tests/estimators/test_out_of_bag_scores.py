"""`oob_score_` against the same metric, called by hand on the out-of-bag predictions."""

from functools import partial

import numpy as np
import pytest
from sklearn import config_context, metrics

from fastforest import RandomForestClassifier, RandomForestRegressor

RANDOM = np.random.default_rng(3)
WEIGHTS = {"whole": RANDOM.integers(0, 9, 300) * 1.0, "skewed": RANDOM.lognormal(0, 1, 300)}


def classifier(scoring):
    return RandomForestClassifier(90, oob_score=scoring, min_samples_leaf=3, random_state=0)


def share_right(truth, predicted):
    return np.mean(truth == predicted)


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize(
    "scoring",
    [True, "accuracy", metrics.accuracy_score, share_right, metrics.make_scorer(share_right)],
)
def test_every_kind_of_scoring_is_weighted(noisy, scoring, kind):
    X, y = noisy
    weights = WEIGHTS[kind] * np.where(abs(X[:, 0]) < 0.4, 10, 1)  # the hard rows
    with config_context(enable_metadata_routing=kind == "whole"):
        forest = classifier(scoring).fit(X, y, weights)
    right = forest.oob_decision_function_.argmax(axis=1) == y
    assert abs(right.mean() - np.average(right, weights=weights)) > 0.03
    tolerance = 1e-12 if kind == "whole" else 5e-4
    assert forest.oob_score_ == pytest.approx(np.average(right, weights=weights), abs=tolerance)


@pytest.mark.parametrize("unit", [1e-300, 1, 1e305])
@pytest.mark.parametrize("scoring", [True, "r2"])
def test_r2_is_weighted_in_any_unit(noisy, scoring, unit):
    X, weights = noisy[0], WEIGHTS["skewed"]
    y = np.stack([X[:, 0] + noisy[1], X[:, 1] ** 2], axis=1)
    forest = RandomForestRegressor(90, oob_score=scoring, random_state=0).fit(X, y, weights * unit)
    want = metrics.r2_score(y, forest.oob_prediction_, sample_weight=weights)
    assert forest.oob_score_ == pytest.approx(want)


@pytest.mark.parametrize("labels", [(1, 2), (-1, 1), ("no", "yes")])
def test_a_metric_sees_the_labels(noisy, labels):
    X, y = noisy[0], np.take(labels, noisy[1])
    for label in labels:
        metric = partial(metrics.precision_score, pos_label=label)
        forest = classifier(metric).fit(X, y)
        predicted = np.take(labels, forest.oob_decision_function_.argmax(axis=1))
        assert forest.oob_score_ == metric(y, predicted)


@pytest.mark.parametrize(
    ("metric", "column"),
    [
        (metrics.roc_auc_score, 1),
        (partial(metrics.roc_auc_score, max_fpr=0.3), 1),
        (metrics.log_loss, 1),
        (partial(metrics.brier_score_loss, pos_label=2), 1),
        (metrics.average_precision_score, 0),  # its pos_label is 1
        (partial(metrics.average_precision_score, pos_label=2), 1),
        (lambda y, y_proba, sample_weight: np.average(y_proba, weights=sample_weight), 1),
    ],
)
def test_a_metric_of_probabilities_gets_them(noisy, metric, column):
    X, y, weights = noisy[0], noisy[1] + 1, WEIGHTS["skewed"]
    forest = classifier(metric).fit(X, y, weights)
    want = metric(y, forest.oob_decision_function_[:, column], sample_weight=weights)
    assert forest.oob_score_ == pytest.approx(want)


@pytest.mark.parametrize("metric", [metrics.f1_score, metrics.average_precision_score])
def test_without_a_class_1_the_second_class_is_positive(noisy, metric):
    X, y = noisy
    named = classifier(metric).fit(X, np.take(["no", "yes"], y))
    assert named.oob_score_ == classifier(metric).fit(X, y).oob_score_


def test_a_metric_keeps_the_weights_that_it_was_given(noisy):
    metric = partial(metrics.roc_auc_score, sample_weight=WEIGHTS["whole"])
    forest = classifier(metric).fit(*noisy, WEIGHTS["skewed"])
    assert forest.oob_score_ == metric(noisy[1], forest.oob_decision_function_[:, 1])


@pytest.mark.parametrize(
    "metric",
    [
        metrics.roc_auc_score,  # of three classes, without multi_class
        metrics.hinge_loss,
        lambda truth, predicted: -metrics.log_loss(truth, predicted),
    ],
)
def test_a_metric_that_cannot_get_what_it_needs_is_refused(noisy, metric):
    with pytest.raises(ValueError, match=r"a scorer such as 'roc_auc"):
        classifier(metric).fit(noisy[0], np.arange(300) % 3)


@pytest.mark.parametrize("scoring", ["f1", "average_precision", "neg_brier_score"])
def test_a_named_scorer_takes_the_second_of_two_words_as_positive(scoring):
    X = np.random.default_rng(0).normal(size=(200, 3))
    is_yes = X[:, 0] + np.random.default_rng(1).normal(size=200) > 1
    model = RandomForestClassifier(40, oob_score=scoring, random_state=0)
    expected = model.fit(X, is_yes.astype(int)).oob_score_
    assert model.fit(X, np.where(is_yes, "yes", "no")).oob_score_ == expected
