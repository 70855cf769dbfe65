"""Votes, medians, subsamples, subspaces, groups, members and out-of-bag estimates."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics

from fastforest import RandomForestClassifier, RandomForestRegressor


def classifier(n_estimators=25, **parameters):
    return RandomForestClassifier(n_estimators, min_samples_leaf=5, random_state=0, **parameters)


def regressor(n_estimators=25, **parameters):
    return RandomForestRegressor(n_estimators, min_samples_leaf=5, random_state=0, **parameters)


def members_say(forest, X):
    return np.stack([member.predict(X) for member in forest.estimators_], axis=1)


def left_out(forest, n_rows):
    return np.stack([~np.isin(np.arange(n_rows), rows) for rows in forest.estimators_samples_], 1)


def test_hard_voting_counts_trees_and_soft_voting_averages_them(noisy):
    X, labels = noisy[0], np.array(["ill", "well"])
    forest = classifier().fit(X, labels[noisy[1]])
    choices = members_say(forest, X).astype(int)
    votes = np.c_[25 - choices.sum(axis=1), choices.sum(axis=1)]
    assert_array_equal(forest.predict_trees(X), labels[choices])
    assert_array_equal(forest.predict_votes(X), votes)
    assert_allclose(forest.predict_proba(X), np.mean([t.predict_proba(X) for t in forest], axis=0))
    soft = forest.predict(X)
    forest.set_params(voting="hard")
    assert_array_equal(forest.predict_proba(X), votes / 25)
    assert_array_equal(forest.predict(X), labels[votes.argmax(axis=1)])
    assert (forest.predict(X) != soft).any()
    assert_allclose(np.exp(forest.predict_log_proba(X)), votes / 25)


def test_votes_for_several_outputs(noisy):
    X, y = noisy[0], np.c_[noisy[1], np.digitize(noisy[0][:, 1], [-1, 1])]
    forest = classifier().fit(X, y + 5)
    choices = members_say(forest, X)
    assert_array_equal(forest.predict_trees(X), choices + 5)
    for output, votes in enumerate(forest.predict_votes(X)):
        assert_array_equal(votes, (choices[..., output, None] == np.arange(2 + output)).sum(axis=1))


@pytest.mark.parametrize("n_trees", [1, 6, 7])
@pytest.mark.parametrize("outputs", [0, slice(2)], ids=["one", "two"])
def test_median_and_spread_are_those_of_the_trees(noisy, n_trees, outputs):
    X = noisy[0]
    forest = regressor(n_trees, aggregation="median").fit(X, X[:, outputs])
    each = members_say(forest, X)
    assert_array_equal(forest.predict_trees(X), each)
    values, deviations = forest.predict(X, return_std=True)
    assert_allclose(values, np.median(each, axis=1))
    assert_allclose(deviations, each.std(axis=1), atol=1e-12)


@pytest.mark.parametrize(("value", "count"), [(None, 190), (0.5, 150), (20, 20)])
def test_drawing_without_replacement(noisy, value, count):
    forest = classifier(replace=False, max_samples=value).fit(*noisy)
    assert {(len(rows), len(set(rows))) for rows in forest.estimators_samples_} == {(count, count)}
    assert len({tuple(rows) for rows in forest.estimators_samples_}) == 25
    with pytest.raises(ValueError, match="max_samples=301"):
        forest.set_params(max_samples=301).fit(*noisy)


@pytest.mark.parametrize("per_node", [None, 1])
@pytest.mark.parametrize("per_tree", [2, 0.5, "sqrt"])
def test_each_tree_keeps_to_its_own_subspace(any_forest, noisy, per_tree, per_node):
    forest = any_forest(n_estimators=60, max_features_per_tree=per_tree, max_features=per_node)
    used = {tuple(np.flatnonzero(member.feature_importances_)) for member in forest.fit(*noisy)}
    assert used == {(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)}


@pytest.mark.parametrize("replace", [True, False])
def test_groups_keep_out_of_bag_honest_about_repeated_measurements(replace):
    random, groups = np.random.default_rng(0), np.arange(600) // 6
    X, y = random.random((100, 3))[groups], random.random(100)[groups]
    forest = RandomForestRegressor(30, oob_score=True, replace=replace, random_state=0)
    assert forest.fit(X, y).oob_score_ > 0.9
    assert forest.fit(X, y, groups=groups.astype(str)).oob_score_ < 0.1
    for rows in forest.estimators_samples_:
        assert not np.ptp(np.bincount(rows, minlength=600).reshape(100, 6), axis=1).any()


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_out_of_bag_predictions_combine_the_trees_as_predict_does(noisy, replace, container):
    X, y = container(noisy[0]), noisy[1]
    common = {"oob_score": True, "replace": replace}
    for aggregation, combine in (("mean", np.nanmean), ("median", np.nanmedian)):
        forest = regressor(aggregation=aggregation, **common).fit(X, y)
        want = combine(np.where(left_out(forest, 300), members_say(forest, X), np.nan), axis=1)
        assert_allclose(forest.oob_prediction_, want)
        assert forest.oob_score_ == pytest.approx(metrics.r2_score(y, want))
    for voting in ("soft", "hard"):
        forest = classifier(voting=voting, **common).fit(X, y)
        each = np.stack([member.predict_proba(X)[:, 1] for member in forest], axis=1)
        want = np.mean(each > 0.5 if voting == "hard" else each, 1, where=left_out(forest, 300))
        assert_allclose(forest.oob_decision_function_[:, 1], want)
        assert forest.oob_score_ == pytest.approx(np.mean((want > 0.5) == y))


def test_rows_in_every_bag_have_nan_and_no_say_in_the_score(noisy):
    X, y = noisy
    with pytest.warns(UserWarning, match="do not have OOB scores") as caught:
        forest = regressor(2, oob_score=True).fit(X, y)
    scored = left_out(forest, 300).any(axis=1)
    assert caught[0].filename == __file__
    assert_array_equal(np.isnan(forest.oob_prediction_), ~scored)
    want = metrics.r2_score(y[scored], forest.oob_prediction_[scored])
    assert forest.oob_score_ == pytest.approx(want)


@pytest.mark.parametrize(
    ("scoring", "metric"),
    [
        ("roc_auc", metrics.roc_auc_score),
        ("neg_log_loss", lambda y, shares: -metrics.log_loss(y, shares)),
        ("f1", lambda y, shares: metrics.f1_score(y, shares > 0.5)),
        (metrics.get_scorer("average_precision"), metrics.average_precision_score),
        (metrics.recall_score, lambda y, shares: metrics.recall_score(y, shares > 0.5)),
    ],
)
def test_out_of_bag_scorers_get_what_they_need(noisy, scoring, metric):
    forest = classifier(oob_score=scoring).fit(*noisy)
    assert forest.oob_score_ == pytest.approx(metric(noisy[1], forest.oob_decision_function_[:, 1]))


def test_a_scorer_that_cannot_work_is_refused_before_any_tree_grows(noisy, capsys):
    X, y = noisy[0], np.arange(300) % 3
    for build in (classifier, regressor):
        with pytest.raises(ValueError, match="oob_score='roc_auc' cannot score"):
            build(oob_score="roc_auc", verbose=1).fit(X, y)
    assert capsys.readouterr().err == ""
    assert 0.3 < classifier(oob_score="roc_auc_ovr").fit(X, y).oob_score_ < 0.7


def test_permutation_importance_is_not_drawn_to_noise_with_many_values():
    random = np.random.default_rng(0)
    X = np.c_[random.integers(0, 2, 1000), random.random((1000, 3))]
    y = random.random(1000) < 0.35 + 0.3 * X[:, 0]
    forest = RandomForestClassifier(50, importance="permutation", random_state=0).fit(X, y)
    assert forest.feature_importances_.argmax() == 0
    assert_array_equal(
        pickle.loads(pickle.dumps(forest)).feature_importances_, forest.feature_importances_
    )
    assert forest.set_params(importance="impurity").feature_importances_.argmin() == 0
    with pytest.raises(AttributeError, match="Fit again"):
        forest.fit(X, y).set_params(importance="permutation").feature_importances_  # noqa: B018


def test_a_feature_that_does_harm_has_no_permutation_importance():
    X = np.random.default_rng(0).random((200, 21))
    importances = regressor(importance="permutation").fit(X[:, 1:], X[:, 0]).feature_importances_
    assert importances.min() == 0 < importances.max()


def test_apply_and_decision_path_follow_the_members_arrays(any_forest, noisy):
    X = np.where(np.random.default_rng(1).random((300, 4)) < 0.1, np.nan, noisy[0])
    forest = any_forest(n_estimators=3).fit(X, noisy[1])
    leaves, (paths, starts) = forest.apply(X[:30]), forest.decision_path(X[:30])
    for index, member in enumerate(forest):
        tree, steps = member.tree_, paths[:, starts[index] : starts[index + 1]]
        for row, values in enumerate(X[:30]):
            path = [0]
            while (feature := tree.feature[node := path[-1]]) >= 0:
                is_missing, is_low = (
                    np.isnan(values[feature]),
                    values[feature] <= tree.threshold[node],
                )
                goes_left = tree.missing_go_to_left[node] if is_missing else is_low
                path.append((tree.children_left if goes_left else tree.children_right)[node])
            assert (leaves[row, index], steps[row].indices.tolist()) == (path[-1], path)
        assert (tree.decision_path(X[:30]) != steps).nnz == 0


def test_changing_the_list_of_members_changes_the_forest(noisy):
    X, y = noisy
    first, second = regressor(4).fit(X, y), regressor(3).fit(X, -y)
    each = np.c_[first.predict_trees(X), second.predict_trees(X)]
    first.estimators_ += second.estimators_
    assert_array_equal(first.predict_trees(X), each)
    members = first.estimators_
    del members[0]
    members.append(members.pop(0))
    first.estimators_.extend(second.estimators_[:1])
    assert_allclose(first.predict(X), each[:, [2, 3, 4, 5, 6, 1, 4]].mean(axis=1))
    for strangers in ([], classifier().fit(X, y), [None], regressor().fit(X[:, :2], y)):
        with pytest.raises(ValueError, match=r"estimators_|columns differ"):
            first.estimators_ = strangers
    assert len(first) == 7
