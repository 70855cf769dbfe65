from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error

from fastforest import (
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest._core.importance.loss_weights import loss_weights
from fastforest.explain import _out_of_bag, _score_drops, oob_curve, oob_importance

WORD = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15


def mix(word):
    word = ((word ^ word >> 30) * 0xBF58476D1CE4E5B9) & WORD
    word = ((word ^ word >> 27) * 0x94D049BB133111EB) & WORD
    return word ^ word >> 31


def shuffle(rows, seed):
    """The kernel's shuffle, so that its permutation can be applied the slow way."""
    stream, shuffled = mix((~seed + 2 * GOLDEN) & WORD), rows.copy()
    for place in range(len(rows)):
        stream = (stream + GOLDEN) & WORD
        other = mix(stream) * (place + 1) >> 64
        shuffled[[place, other]] = shuffled[[other, place]]
    return shuffled


def permuted(X, rows, columns):
    if isinstance(X, pd.DataFrame):
        donors = X.iloc[np.roll(rows, -1), columns].set_axis(X.index[rows])
        return X.iloc[rows].assign(**donors)
    dense = X.toarray() if sparse.issparse(X) else X
    return np.where(np.isin(range(X.shape[1]), columns), dense[np.roll(rows, -1)], dense[rows])


def left_out(case):
    """For each tree, its out-of-bag rows in the order in which they pass values on."""
    for sampler, seed in case.model._fitted.forest.bags:
        yield shuffle(np.setdiff1d(np.flatnonzero(case.weights), sampler.held(seed)[0]), seed)


def sets(groups):
    return [*groups, [1], [4]] if groups else [[j] for j in range(5)]


@pytest.mark.parametrize("groups", [None, [[3, 0], [2]]])
def test_importance_is_the_rise_in_error_on_a_permuted_table(case, answers, groups):
    model, y = case.model, case.y.reshape(len(case.y), -1)
    is_classifier, hard = hasattr(model, "classes_"), getattr(model, "voting", "") == "hard"
    truth = np.hstack([c[:, None] == np.unique(c) for c in y.T]) if is_classifier else y
    result = oob_importance(model, case.X, case.y, groups, sample_weight=case.weights)
    values, is_out = (
        np.array([answers(tree, case.X, hard) for tree in model]),
        np.zeros((6, len(y))),
    )
    for marks, rows in zip(is_out, left_out(case), strict=True):
        marks[rows] = 1
    counts, weights = is_out.sum(axis=0), case.weights.astype(float)
    if is_classifier:
        codes = np.stack([np.unique(c, return_inverse=True)[1] for c in y.T], axis=1)
        weights = loss_weights(model._fitted.forest, codes, weights)
    weights = weights * (counts > 0) / weights[counts > 0].sum()
    smooth = (values * is_out[..., None]).sum(axis=0) / np.maximum(counts, 1)[:, None]
    centre, truth = weights @ smooth, truth - weights @ truth
    smooth = (smooth - centre) * (counts > 0)[:, None]
    slope = np.clip((weights @ (smooth * truth)).sum() / (weights @ smooth**2).sum(), 0, 1)

    for tree, own, rows, found in zip(model, values, left_out(case), result.per_tree, strict=True):
        squares = (2 * (own - centre) * smooth - smooth**2).sum(axis=1)
        held = np.setdiff1d(np.flatnonzero(counts), rows)
        by_leaf = pd.Series(squares[held]).groupby(tree.apply(case.X)[held]).mean()
        errors = []
        for table in (permuted(case.X, rows, columns) for columns in [[], *sets(groups)]):
            products = (answers(tree, table, hard) * truth[rows]).sum(axis=1)
            error = (
                slope * by_leaf.reindex(tree.apply(table), fill_value=0).to_numpy() - 2 * products
            )
            errors.append(error @ (weights[rows] / counts[rows]))
        scale = 6 / (y.shape[1] * (1 + is_classifier))
        assert_allclose(found, (np.array(errors[1:]) - errors[0]) * scale, atol=1e-12)
    assert_allclose(result.mean, result.per_tree.mean(axis=0))


@pytest.mark.parametrize("groups", [None, [[3, 0], [2]]])
def test_scoring_judges_the_forests_predictions_on_a_permuted_table(
    case, answers, groups, monkeypatch
):
    monkeypatch.setattr(_score_drops, "HELD_VALUES", 2 * len(case.y))
    model, hard = case.model, getattr(case.model, "voting", "") == "hard"
    y, is_classifier = case.y.reshape(len(case.y), -1), hasattr(model, "classes_")
    truth = np.hstack([c[:, None] == np.unique(c) for c in y.T]) if is_classifier else y

    def brier(labels, y_proba, sample_weight):
        labels = labels.reshape(len(labels), -1)
        one_hot = np.hstack([c[:, None] == np.unique(c) for c in labels.T])
        if one_hot.shape != y_proba.shape:  # two classes give only the second's probability
            one_hot = one_hot[:, 1::2]
        squares = (one_hot - y_proba.reshape(one_hot.shape)) ** 2
        return np.average(squares.mean(axis=1), weights=sample_weight)

    scoring = brier if is_classifier else "neg_mean_squared_error"

    def loss(columns):
        sums, counts = np.zeros(truth.shape), np.zeros((len(y), 1))
        for tree, rows in zip(model, left_out(case), strict=True):
            sums[rows] += answers(tree, permuted(case.X, rows, columns), hard)
            counts[rows] += 1
        squares = (sums / np.maximum(counts, 1) - truth) ** 2
        return np.average(squares.mean(axis=1), weights=case.weights * (counts[:, 0] > 0))

    result = oob_importance(
        model, case.X, case.y, groups, scoring=scoring, sample_weight=case.weights
    )
    assert_allclose(result.mean, [loss(columns) - loss([]) for columns in sets(groups)], atol=1e-12)


def test_scoring_follows_a_median_and_takes_a_loss_as_a_function(answers):
    X = np.random.default_rng(0).normal(size=(150, 5))
    y = X[:, 0] ** 3 + X[:, 1]
    model = RandomForestRegressor(30, aggregation="median", random_state=0).fit(X, y)
    case = SimpleNamespace(model=model, weights=np.ones(150))

    def loss(columns):
        values = np.full((30, 150), np.nan)
        for each, tree, rows in zip(values, model, left_out(case), strict=True):
            each[rows] = tree.predict(permuted(X, rows, columns))
        return mean_absolute_error(y, np.nanmedian(values, axis=0))

    result = oob_importance(model, X, y, scoring=mean_absolute_error)
    assert_allclose(result.mean, [loss([j]) - loss([]) for j in range(5)])


def test_wide_sparse_rows_score_as_their_dense_twins():
    rng = np.random.default_rng(0)
    X = sparse.random_array((1200, 900), density=0.01, format="csc", random_state=rng)
    y = X @ rng.normal(size=900)
    model = RandomForestRegressor(4, max_features=0.2, random_state=0, n_jobs=1).fit(X, y)
    dense = oob_importance(model, X.toarray(), y).per_tree
    assert np.count_nonzero(dense) > 500
    assert_array_equal(oob_importance(model.set_params(n_jobs=3), X, y).per_tree, dense)


@pytest.mark.parametrize("seed", range(3))
def test_a_weak_binary_signal_beats_noise_that_offers_more_cuts(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"continuous": rng.normal(size=3000), "signal": rng.random(3000) < 0.5})
    X["levels"] = pd.Categorical(rng.integers(300, size=3000))
    y = rng.random(3000) < 0.4 + 0.2 * X["signal"]
    model = RandomForestClassifier(random_state=0).fit(X, y)
    result = oob_importance(model, X, y)
    assert model.feature_importances_.argmin() == result.mean.argmax() == 1
    assert repr(result).startswith("signal")


def test_twin_columns_matter_fully_as_a_group():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    X = pd.DataFrame({"noise": noise, "a": x, "b": x})
    model = RandomForestRegressor(20, random_state=0).fit(X, x)
    result = oob_importance(model, X[["b", "noise", "a"]], x, groups={"twins": ["a", "b"]})
    assert result.names == ["twins", "noise"]
    assert_allclose(result.mean, [2 * x.var(), 0], atol=0.1)
    assert oob_importance(model, X, x, [["a", 2]]).names == ["a + b", "noise"]
    for groups, message in [
        ({"g": ["c"]}, "'c' is not one"),
        ({"g": []}, "no columns"),
        ([["a"], ["b", "a"]], "'a' is in two groups"),
        (["a", "b"], "lists of columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            oob_importance(model, X, x, groups)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_the_curve_is_the_score_of_each_smaller_forest(case, monkeypatch):
    monkeypatch.setattr(_out_of_bag, "ROUTED_LEAVES", 4 * len(case.y))
    smaller = (clone(case.model).set_params(n_estimators=n, oob_score=True) for n in range(1, 7))
    expected = [model.fit(case.X, case.y, **case.extra).oob_score_ for model in smaller]
    assert_allclose(
        oob_curve(case.model, case.X, case.y, sample_weight=case.extra.get("sample_weight")),
        expected,
        rtol=1e-12,
    )


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(40, aggregation="median", oob_score="neg_mean_absolute_error"),
        RandomForestClassifier(40, oob_score="roc_auc", min_samples_leaf=4),
    ],
)
def test_the_curve_ends_at_the_models_own_score(model):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = X.sum(axis=1) > 0 if hasattr(model, "predict_proba") else X.sum(axis=1)
    model.set_params(random_state=0).fit(X, y)
    assert oob_curve(model, X, y)[-1] == pytest.approx(model.oob_score_, rel=1e-12)
    assert oob_curve(model, X, y, lambda truth, _: len(truth))[-1] == 200


@pytest.mark.parametrize("function", [oob_importance, oob_curve])
def test_other_data_is_refused(function):
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = (X[:, 0] > 0).astype(int)
    model = RandomForestClassifier(5, random_state=0).fit(X, y)
    nudged = X.copy()
    nudged[31, 2] += 1e-12
    for other in [(X[::-1], y[::-1]), (X[:50], y[:50]), (X, 1 - y), (X, y + 1), (nudged, y)]:
        with pytest.raises(ValueError, match="not the data that the model was fitted on"):
            function(model, *other)
    for bagless in (ExtraTreesRegressor(2), DecisionTreeRegressor()):
        with pytest.raises(ValueError, match="bootstrap=True"):
            function(bagless.fit(X, y), X, y)
    model.set_params(warm_start=True, n_estimators=8).fit(nudged, y)
    with pytest.warns(UserWarning, match="only the 3 trees"):
        function(model, nudged, y)


def test_importance_scales_with_the_target_until_squares_overflow():
    X = np.random.default_rng(0).normal(size=(60, 3))

    def importance(scale):
        y = X[:, 0] * scale
        return oob_importance(RandomForestRegressor(5, random_state=0).fit(X, y), X, y)

    assert_allclose(importance(2.0**400).stderr, importance(1).stderr * 2.0**800)
    with pytest.raises(ValueError, match="Rescale y"):
        importance(1e200)
