"""Forests whose trees are dropped, or that are refitted while they predict."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from scipy import sparse
from sklearn.base import clone

import fastforest
from fastforest import RandomForestRegressor
from fastforest._data import Schema
from fastforest._streaming import fit_batches


@pytest.mark.parametrize("kept", [slice(3, None), slice(5), slice(None, None, 2)], ids=str)
@pytest.mark.parametrize("streams", [False, True])
def test_a_warm_start_never_grows_a_tree_again(noisy, kept, streams, tmp_path):
    X, y = noisy[0], noisy[0][:, 0] + noisy[1]
    forest = RandomForestRegressor(8, warm_start=True, random_state=4).fit(X, y)
    seen = {column.tobytes() for column in forest.predict_trees(X).T}
    for _ in range(3):
        forest.estimators_ = forest.estimators_[kept]
        forest.save(tmp_path / "cut.forest")
        forest = fastforest.load(tmp_path / "cut.forest")
        wanted = len(seen) + 8 - len(forest)
        fit_batches(forest, lambda: [(X, y)]) if streams else forest.fit(X, y)
        seen |= {column.tobytes() for column in forest.predict_trees(X).T}
        assert len(seen) == wanted


def test_a_warm_start_passes_over_the_seeds_of_borrowed_trees(noisy):
    forest = RandomForestRegressor(3, warm_start=True, random_state=4).fit(*noisy)
    forest.estimators_ = RandomForestRegressor(6, random_state=4).fit(*noisy).estimators_[3:]
    forest.set_params(n_estimators=7).fit(*noisy)
    assert len({member.random_state for member in forest}) == 7


def plain(answer):
    if isinstance(answer, tuple):
        return tuple(map(plain, answer))
    return answer.toarray() if sparse.issparse(answer) else answer


@pytest.mark.parametrize(
    "kind", ["RandomForestClassifier", "ExtraTreesRegressor", "DecisionTreeClassifier"]
)
def test_a_refit_in_the_middle_of_a_prediction_does_not_mix_models(kind, monkeypatch):
    codes = np.arange(60) % 6
    old = pd.DataFrame({"shop": np.take(list("abcdef"), codes)}), codes % 3
    new = pd.DataFrame({"shop": np.take(list("fdbxyz"), codes)}), 7 + codes % 2
    model, read = getattr(fastforest, kind)(random_state=0), Schema.read

    def read_and_refit(*arguments):
        monkeypatch.undo()
        model.fit(*new)
        return read(*arguments)

    for name in dir(type(model)):
        if name.startswith(("predict", "apply", "decision_path")):
            wanted = plain(getattr(model.fit(*old), name)(old[0]))
            if name == "predict" and kind.endswith("Classifier"):  # it starts over
                wanted = clone(model).fit(*new).predict(old[0])
            monkeypatch.setattr(Schema, "read", read_and_refit)
            assert_equal(plain(getattr(model, name)(old[0])), wanted, name)
            assert model.predict(old[0]).min() >= 7
