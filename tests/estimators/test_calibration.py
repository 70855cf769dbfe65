"""`calibrate=True`, on data whose true probabilities are known."""

import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import fastforest
from fastforest import ExtraTreesClassifier, RandomForestClassifier, explain
from fastforest._core.leaves import calibration


def events(n_rows, seed=0, shift=-6.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 5))
    chances = expit(1.5 * X[:, 0] + X[:, 1] + shift)
    return X, (random.random(n_rows) < chances).astype(int), chances


def excess_loss(predicted, truth):
    """The expected log loss, beyond that of the true probabilities."""
    predicted = predicted.clip(1e-6, 1 - 1e-6)
    pairs = (truth, predicted), (1 - truth, 1 - predicted)
    return np.mean(sum(p * np.log(p / q) for p, q in pairs))


def forest(**parameters):
    return RandomForestClassifier(**{"calibrate": True, "random_state": 0} | parameters)


@pytest.mark.parametrize(
    "model",
    [
        forest(),
        forest(voting="hard", min_samples_leaf=2),
        forest(max_samples="balanced"),
        forest(class_weight="balanced", min_samples_leaf=20),
        ExtraTreesClassifier(bootstrap=True, calibrate=True, random_state=0),
    ],
    ids=repr,
)
def test_a_rare_event_gets_true_probabilities_from_the_same_trees(model):
    (X, y, _), (new, _, truth) = events(12_000), events(10_000, 1)
    chances = model.fit(X, y).predict_proba(new)[:, 1]
    trees = model.apply(new[:50])
    shares = model.set_params(calibrate=False).fit(X, y).predict_proba(new)[:, 1]
    np.testing.assert_array_equal(model.apply(new[:50]), trees)
    assert chances.min() > 0
    assert chances.mean() == pytest.approx(truth.mean(), rel=0.2)
    assert excess_loss(chances, truth) < 0.7 * excess_loss(shares, truth)
    assert (np.diff(chances[shares.argsort()]) > -1e-12).all()


def test_the_link_is_the_weighted_logistic_regression_on_its_terms():
    random = np.random.default_rng(0)
    shares, weights = random.beta(0.5, 0.5, 200_000), random.random(200_000)
    labels = (random.random(200_000) < expit(5 * shares - 3 + np.log(shares + 0.03))).astype(int)
    both = np.c_[1 - shares, shares]
    link = calibration.fit_calibration(both, labels[:, None], weights, (2,), "mean")
    terms = np.c_[shares, *(np.log((shares + f) / (1 - shares + f)) for f in link.floors)]
    theirs = LogisticRegression(C=1e9, tol=1e-8).fit(terms, labels, weights).predict_proba(terms)
    assert np.abs(link.last_step(both) - theirs).mean() < 0.005


def test_thinning_a_large_class_keeps_its_weight(monkeypatch):
    (X, y, _), (new, _, truth) = events(8_000, shift=-4), events(5_000, 1, -4)
    monkeypatch.setattr(calibration, "MOST_CELLS", 4_000)
    chances = forest().fit(X, y).predict_proba(new)[:, 1]
    assert chances.mean() == pytest.approx(truth.mean(), rel=0.15)


def test_sample_weights_are_part_of_the_truth():
    X, y, _ = events(4_000, shift=0)
    chances = forest().fit(X[:, 2:], y, sample_weight=1 + 2 * y).predict_proba(-X[:, 2:])[:, 1]
    assert chances.mean() == pytest.approx(0.75, abs=0.03)
    assert chances.std() < 0.05


@pytest.mark.parametrize("oversampled", [True, False])
def test_copies_of_rows_do_not_make_it_overconfident(oversampled):
    (X, y, _), (new, _, truth) = events(1_500, shift=-1), events(3_000, 1, -1)
    copies = np.where(y | (not oversampled), 3, 1)
    X, y, weights = X.repeat(copies, axis=0), y.repeat(copies), (1 / copies).repeat(copies)
    models = forest(), forest(calibrate=False)
    ours, plain = (each.fit(X, y, weights).predict_proba(new)[:, 1] for each in models)
    assert excess_loss(ours, truth) < excess_loss(plain, truth)


def test_out_of_bag_results_go_through_the_link():
    X, y, _ = events(1_000, shift=-2)
    model = forest(oob_score="neg_log_loss").fit(X, y)
    chances = model.oob_decision_function_[np.arange(1_000), y]
    assert model.oob_decision_function_.min() > 0
    assert model.oob_score_ == pytest.approx(np.log(chances).mean())
    assert explain.oob_curve(model, X, y)[-1] == pytest.approx(model.oob_score_)
    with pytest.warns(UserWarning, match="in every bag"):
        assert np.isnan(
            forest(n_estimators=2, oob_score=True).fit(X, y).oob_decision_function_
        ).any()


def test_threads_warm_starts_and_tuning_give_the_link_of_a_plain_fit():
    X, y, _ = events(1_500, shift=-2)
    with threadpool_limits(1):
        expected = forest(n_jobs=1).fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(forest(n_jobs=3).fit(X, y).predict_proba(X), expected)
    grown = forest(n_estimators=30, warm_start=True).fit(X, y).set_params(n_estimators=100)
    np.testing.assert_array_equal(grown.fit(X, y).predict_proba(X), expected)
    tuned = fastforest.tune(forest(), X, y)
    expected = forest(**tuned.best_params_).fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(tuned.predict_proba(X), expected)


def test_parameters_that_change_after_the_fit_neither_drop_nor_misuse_the_link():
    X, y, _ = events(300, shift=0)
    model = forest().fit(X, y)
    expected = model.predict_proba(X)
    model = pickle.loads(pickle.dumps(model.set_params(calibrate=False)))
    np.testing.assert_array_equal(model.predict_proba(X), expected)
    with pytest.raises(ValueError, match="calibrated"):
        fastforest.merge([model, model])
    with pytest.raises(ValueError, match="calibrated for voting='soft'"):
        model.set_params(voting="hard").predict(X)


@pytest.mark.parametrize("name", ["floors", "slopes", "offsets"])
def test_a_damaged_link_is_refused(name):
    state = forest(n_estimators=5).fit(*events(100, shift=0)[:2]).__getstate__()
    state["fit"]["predictor"][name] = state["fit"]["predictor"][name] * np.nan
    with pytest.raises(ValueError, match=name):
        RandomForestClassifier().__setstate__(state)


def test_it_needs_rows_out_of_bag():
    with pytest.raises(ValueError, match="bootstrap=True"):
        ExtraTreesClassifier(calibrate=True).fit([[0], [1]], [0, 1])
