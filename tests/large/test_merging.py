import numpy as np
import pytest
from sklearn import ensemble
from sklearn.exceptions import NotFittedError

import fastforest
from fastforest import (
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    merge,
)


@pytest.mark.filterwarnings("error")
def test_every_tree_counts_equally_and_keeps_its_levels(table, tmp_path):
    X, y = table[0].drop(columns="note"), table[0]["size"] ** 2
    first = RandomForestRegressor(3, random_state=0).fit(X[:700], y[:700])
    second = RandomForestRegressor(5, max_depth=4, random_state=0).fit(X[700:], y[700:])
    merge(iter([first, second])).save(tmp_path / "merged")
    merged = fastforest.load(tmp_path / "merged")
    with pytest.warns(UserWarning, match="'town' has a level that the model does not know"):
        expected = np.hstack([first.predict_trees(X), second.predict_trees(X)])
    np.testing.assert_array_equal(merged.predict_trees(X), expected)
    np.testing.assert_allclose(merged.predict(X), expected.mean(axis=1))
    assert (merged.n_estimators, len(merged), first.n_estimators, len(first)) == (8, 8, 3, 3)


def test_what_was_measured_out_of_bag_is_dropped(numbers):
    options = {"max_samples": 300, "oob_score": True, "importance": "permutation"}
    models = [RandomForestClassifier(9, random_state=i, **options).fit(*numbers) for i in (0, 1)]
    merged = merge(models)
    assert [name for name in vars(merged) if name.startswith("oob")] == ["oob_score"]
    assert merged.feature_importances_.sum() == pytest.approx(1)
    assert hasattr(models[0], "oob_score_")
    assert len(merged.set_params(n_estimators=20, warm_start=True).fit(*numbers)) == 20


def test_identical_trees_are_noticed(numbers):
    models = [RandomForestClassifier(n, random_state=0).fit(*numbers) for n in (2, 3)]
    with pytest.warns(UserWarning, match="2 of the 5 trees are identical"):
        merge(models)


@pytest.mark.parametrize(
    ("other", "change", "message"),
    [
        (RandomForestRegressor(1), lambda X, y: (X, X["size"]), "task"),
        (ExtraTreesClassifier(1), None, "class of estimator.*ExtraTreesClassifier"),
        (RandomForestClassifier(1, criterion="entropy"), None, "criterion.*'gini'.*'entropy'"),
        (RandomForestClassifier(1, voting="hard"), None, "voting"),
        (None, lambda X, y: (X, y.replace("fig", "plum")), r"classes.*\['fig'\].*\['plum'\]"),
        (None, lambda X, y: (X, np.stack([y, y], axis=1)), "number of outputs"),
        (None, lambda X, y: (X.drop(columns="day"), y), "columns differ.*'day'"),
        (None, lambda X, y: (X.assign(town=1.5), y), "'town' holds categories"),
    ],
)
def test_conflicts_are_named(table, other, change, message):
    other = RandomForestClassifier(1) if other is None else other
    models = [
        RandomForestClassifier(1).fit(*table),
        other.fit(*change(*table) if change else table),
    ]
    with pytest.raises(ValueError, match=message):
        merge(models)


def test_constraints_must_agree(numbers):
    X, y = numbers[0][:, :2], numbers[1]
    free, zeros, rising = (
        RandomForestRegressor(1, monotonic_cst=given).fit(X, y) for given in (None, [0, 0], [1, 0])
    )
    assert len(merge([free, zeros])) == 2
    with pytest.raises(ValueError, match="monotonic_cst"):
        merge([rising, free])


def test_refusals(numbers):
    model = RandomForestRegressor(1).fit(*numbers)
    with pytest.raises(ValueError, match="at least one"):
        merge([])
    with pytest.raises(TypeError, match="list of forests"):
        merge(model)
    with pytest.raises(NotFittedError):
        merge([model, RandomForestRegressor()])
    with pytest.raises(TypeError, match="sklearn's RandomForestRegressor"):
        merge([model, ensemble.RandomForestRegressor()])
    with pytest.raises(ValueError, match="QuantileForestRegressor cannot be merged"):
        merge([fastforest.QuantileForestRegressor().fit(*numbers)])
