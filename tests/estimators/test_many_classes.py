"""With many classes, no call holds a value for every class of every row or node without need."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastforest import DecisionTreeClassifier, RandomForestClassifier
from fastforest._core import fitted
from fastforest._estimators import tasks

X = np.random.default_rng(0).random((4000, 3))
Y = np.arange(len(X)) % 500
DENSE_BYTES = len(X) * 500 * 8


def with_peak(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def small_blocks(monkeypatch):
    for module in (fitted, tasks):
        monkeypatch.setattr(module, "HELD_VALUES", 70_000)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csc_array])
@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_labels_are_predicted_in_blocks(small_blocks, form, voting):
    model = RandomForestClassifier(3, max_depth=4, random_state=0).fit(form(X), Y + 7)
    expected = model.set_params(voting=voting).predict_proba(form(X)).argmax(axis=1) + 7
    found, peak = with_peak(lambda: model.predict(form(X)))
    assert_array_equal(found, expected)
    assert peak < DENSE_BYTES / 8


def test_a_subclass_keeps_its_own_probabilities(small_blocks):
    class Reversed(RandomForestClassifier):
        def predict_proba(self, X):
            return -super().predict_proba(X)

    model = Reversed(1, max_depth=2).fit(X, Y)
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


def test_pruning_needs_values_only_at_the_leaves_that_it_makes():
    model, peak = with_peak(lambda: DecisionTreeClassifier(ccp_alpha=3e-4).fit(X, Y))
    assert 1 < model.get_n_leaves() < 1000
    assert peak < DENSE_BYTES
    leaves = model.apply(X)
    shares = np.bincount(Y[leaves == leaves[0]], minlength=500) / np.sum(leaves == leaves[0])
    np.testing.assert_allclose(model.predict_proba(X[:1])[0], shares)
