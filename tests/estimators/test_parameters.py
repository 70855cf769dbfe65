"""Each of scikit-learn's parameters does what it says, and a bad one is named."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError

import fastforest
from fastforest import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor
from fastforest._core.threads import count_threads

CRITERIA = [("Classifier", name) for name in ("gini", "entropy", "log_loss")]
CRITERIA += [("Regressor", name) for name in ("squared_error", "absolute_error", "poisson")]


def shapes(forest):
    return [member.tree_ for member in forest]


@pytest.mark.parametrize(("task", "criterion"), CRITERIA)
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize(
    "rule",
    [
        {"max_depth": 3},
        {"min_samples_split": 90},
        {"min_samples_split": 0.3},
        {"min_samples_leaf": 0.12},
        {"min_weight_fraction_leaf": 0.1},
        {"max_leaf_nodes": 7},
        {"min_impurity_decrease": 0.01},
        {"ccp_alpha": 0.01},
    ],
    ids=str,
)
def test_a_tree_is_scikit_learns_tree(task, criterion, n_outputs, rule):
    """Uneven weights leave no ties, so there is one right tree."""
    random = np.random.default_rng(1)
    X, weights = random.random((300, 3), np.float32), random.uniform(0.5, 2, 300)
    y = (2 * X[:, :n_outputs] + X[:, 2:] + random.random((300, n_outputs))).squeeze()
    y = y.astype(int) if task == "Classifier" else y
    parameters = {"criterion": criterion, "min_samples_leaf": 15, "random_state": 0} | rule
    ours, theirs = (
        getattr(library, f"DecisionTree{task}")(**parameters).fit(X, y, weights).tree_
        for library in (fastforest, sklearn.tree)
    )
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-12)
    for name in ("impurity", "n_node_samples", "weighted_n_node_samples", "threshold"):
        assert_allclose(np.sort(getattr(ours, name)), np.sort(getattr(theirs, name)), 1e-5, 1e-9)
    assert_allclose(ours.compute_feature_importances(), theirs.compute_feature_importances(), 1e-4)
    assert ours.max_depth == theirs.max_depth


def test_the_pruning_path_is_scikit_learns(noisy):
    X, weights = noisy[0].astype(np.float32), np.random.default_rng(1).uniform(1, 2, 300)
    ours, theirs = (
        kind(min_samples_leaf=15, random_state=0).cost_complexity_pruning_path(X, noisy[1], weights)
        for kind in (DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier)
    )
    for name in ("ccp_alphas", "impurities"):  # rounding makes scikit-learn split some pure nodes
        assert_allclose(*(path[name][path.ccp_alphas > 1e-12] for path in (ours, theirs)))


def test_forests_pass_their_stopping_rules_on(any_forest, noisy):
    def grown(**rule):
        return shapes(any_forest(**rule).fit(*noisy))

    assert {each.max_depth for each in grown(max_depth=3)} == {3}
    assert {each.n_leaves for each in grown(max_leaf_nodes=5)} == {5}
    assert min(each.n_node_samples.min() for each in grown(min_samples_leaf=9)) == 9
    assert (
        min(each.n_node_samples[each.feature >= 0].min() for each in grown(min_samples_split=6))
        == 6
    )
    assert min(t.weighted_n_node_samples.min() for t in grown(min_weight_fraction_leaf=0.1)) >= 30
    for name in ("min_impurity_decrease", "ccp_alpha"):
        assert {each.node_count for each in grown(**{name: 1.0})} == {1}


@pytest.mark.parametrize(
    ("value", "count"), [(2, 2), (0.5, 8), ("sqrt", 4), ("log2", 4), (None, 16)]
)
def test_max_features_sets_how_often_the_root_sees_the_best_feature(value, count):
    X = np.random.default_rng(0).random((40, 16))
    forest = RandomForestRegressor(400, max_features=value, max_depth=1, random_state=0)
    roots = np.array([each.feature[0] for each in shapes(forest.fit(X, X[:, 5] > 0.5))])
    assert np.mean(roots == 5) == pytest.approx(count / 16, abs=0.07)


@pytest.mark.parametrize(("value", "count"), [(None, 300), (40, 40), (0.25, 75), (1.5, 450)])
def test_each_tree_is_grown_on_its_listed_sample(any_forest, noisy, value, count):
    forest = any_forest(bootstrap=True, max_samples=value).fit(*noisy)
    for rows, shape in zip(forest.estimators_samples_, shapes(forest), strict=True):
        assert len(rows) == shape.weighted_n_node_samples[0] == count
        assert len(set(rows)) == shape.n_node_samples[0] < count or count == 40
        assert shape.value[0, 0, -1] == pytest.approx(noisy[1][rows].mean())


@pytest.mark.parametrize(("task", "criterion"), CRITERIA)
@pytest.mark.parametrize("kind", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("rule", [{}, {"ccp_alpha": 0.004}, {"max_leaf_nodes": 9}], ids=str)
def test_predictions_obey_monotonic_constraints(kind, task, criterion, rule, answers):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.random((200, 3)), columns=["up", "down", "free"])
    y = X.up - X.down + np.sin(12 * X.up) * X.free + 2 + random.random(200)
    forest = getattr(fastforest, kind + task)(
        5, criterion=criterion, monotonic_cst={"up": 1, "down": -1}, random_state=0, **rule
    ).fit(X.mask(random.random(X.shape) < 0.1), y > 2.5 if task == "Classifier" else y)
    axis = np.linspace(0, 1, 25)
    grid = np.stack(np.meshgrid(axis, axis, [0.1, 0.9, np.nan], indexing="ij"), -1).reshape(-1, 3)
    for member in forest:
        values = answers(member, grid).reshape(25, 25, 3)
        assert np.diff(values, axis=0).min() >= -1e-12
        assert np.diff(values, axis=1).max() <= 1e-12
    assert np.ptp(answers(forest, grid)) > 0.2


@pytest.mark.parametrize("bootstrap", [False, True])
def test_class_weights_multiply_sample_weights(noisy, bootstrap):
    X, y = noisy
    weights, forest = 1.0 + np.arange(len(y)) % 3, RandomForestClassifier(4, bootstrap=bootstrap)
    want = forest.set_params(random_state=0).fit(X, y, weights * (1 + 3 * y)).predict_proba(X + 0.1)
    got = forest.set_params(class_weight={1: 4}).fit(X, y, weights).predict_proba(X + 0.1)
    assert_array_equal(got, want)


@pytest.mark.parametrize(("mode", "within"), [("balanced", 0.03), ("balanced_subsample", 1e-9)])
def test_balancing_evens_the_classes_and_leaves_rare_rows_out_of_bag(mode, within):
    X, y = np.zeros((1000, 1)), np.arange(1000) < 50
    forest = RandomForestClassifier(60, class_weight=mode, oob_score=True, random_state=0).fit(X, y)
    assert forest.predict_proba(X[:1])[0, 1] == pytest.approx(0.5, abs=within)
    assert not np.isnan(forest.oob_decision_function_).any()


def test_balancing_raises_a_rare_class_recall_by_most_of_what_scikit_learn_gains():
    X, y = make_classification(12_000, n_informative=8, weights=[0.9], flip_y=0, random_state=0)
    X, y, rare = X[:3_000], y[:3_000], X[3_000:][y[3_000:] == 1]
    plain, ours, theirs = (
        kind(60, class_weight=weights, random_state=0).fit(X, y).predict(rare).mean()
        for kind, weights in [
            (RandomForestClassifier, None),
            (RandomForestClassifier, "balanced"),
            (sklearn.ensemble.RandomForestClassifier, "balanced"),
        ]
    )
    assert ours - plain > (theirs - plain) / 2 > 0.02


@pytest.mark.parametrize("sampling", [{"bootstrap": False}, {}, {"replace": False}], ids=str)
def test_a_rows_influence_follows_its_weight(sampling):
    y = np.arange(600) % 2
    forest = RandomForestRegressor(50, random_state=0, **sampling).fit(
        np.zeros((600, 1)), y, 1 + 2 * y
    )
    assert forest.predict([[0]])[0] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (RandomForestRegressor(bootstrap=False, max_samples=2), [0, 1, 2], "max_samples=2 says"),
        (RandomForestRegressor(bootstrap=False, oob_score=True), [0, 1, 2], "oob_score needs rows"),
        (RandomForestRegressor(criterion="poisson"), [1, -2, 3], "negative value -2"),
        (RandomForestRegressor(criterion="poisson"), [0, 0, 0], "all zero"),
        (RandomForestRegressor(monotonic_cst=[1]), np.eye(3), "one output, but y has 3"),
        (RandomForestRegressor(monotonic_cst=[1, 1]), [0, 1, 2], "shape 2, but X has 1"),
        (RandomForestRegressor(monotonic_cst=[2]), [0, 1, 2], "-1, 0 or 1"),
        (RandomForestClassifier(monotonic_cst=[1]), [0, 1, 2], "two classes, but y has 3"),
        (RandomForestClassifier(oob_score=True), [[0, 0], [1, 1], [2, 0]], "one has 3"),
    ],
)
def test_a_parameter_that_does_not_fit_the_others_or_the_data_is_named(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit([[0], [1], [2]], y)
    with pytest.raises(NotFittedError, match="Call `fit` first"):
        _ = model.feature_importances_


def test_random_state_takes_seeds_and_generators(any_forest, noisy, answers):
    def result(state):
        return answers(any_forest(random_state=state).fit(*noisy), noisy[0] + 0.1)

    for make in (int, np.random.RandomState, np.random.default_rng):
        assert_array_equal(result(make(1)), result(make(1)))
        assert not np.array_equal(result(make(1)), result(make(2)))
    assert not np.array_equal(result(None), result(None))


def test_the_default_thread_count_is_capped_by_omp_num_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert count_threads(None) == count_threads(-1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (count_threads(None), count_threads(3)) == (1, 3)


def test_small_predictions_start_no_thread(noisy, monkeypatch):
    forest = RandomForestClassifier(n_jobs=4, bootstrap=False).fit(*noisy)
    monkeypatch.delattr("threading.Thread")
    assert_array_equal(forest.predict(noisy[0][:20]), noisy[1][:20])


def test_verbose_shows_trees_done_and_time_left(noisy, capsys):
    RandomForestClassifier(7).fit(*noisy)
    assert capsys.readouterr() == ("", "")
    RandomForestClassifier(7, verbose=1).fit(*noisy)
    assert "7/7 [00:00<00:00" in capsys.readouterr().err


def test_friedman_mse_warns_once_and_means_squared_error():
    with pytest.warns(FutureWarning, match="friedman_mse") as caught:
        forest = clone(RandomForestRegressor(criterion="friedman_mse"))
    assert (forest.criterion, len(caught)) == ("squared_error", 1)


@pytest.mark.parametrize("bad", ["nonsense", -2.5, float("nan"), 1j, ...], ids=repr)
def test_every_parameter_refuses_nonsense_by_name(any_forest, noisy, bad):
    for name in any_forest().get_params():
        with pytest.raises(ValueError, match=name):
            any_forest(**{"bootstrap": True, name: bad}).fit(*noisy)


@pytest.mark.parametrize(
    "parameters",
    [{"max_samples": 5}, {"oob_score": True}, {"replace": False}, {"importance": "permutation"}],
    ids=str,
)
def test_what_needs_bags_is_refused_without_them(noisy, parameters):
    with pytest.raises(ValueError, match="bootstrap"):
        RandomForestClassifier(bootstrap=False, **parameters).fit(*noisy)
