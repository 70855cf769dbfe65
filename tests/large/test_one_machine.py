"""The shortcuts for large data on one machine change no bit of a forest."""

import numpy as np
import pytest
from sklearn.base import clone

from fastforest import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from fastforest._core.training import growing
from fastforest._core.training.encoded import EncodedData

KINDS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesRegressor]


def record_calls(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(name) or method(*given))
    return calls


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("order", "CF")
def test_a_mapped_file_is_read_bag_by_bag(
    numbers, assert_same_forest, monkeypatch, tmp_path, kind, order
):
    X, y = numbers
    np.save(tmp_path / "X.npy", np.asarray(X, order=order))
    model = kind(8, bootstrap=True, max_samples=200, oob_score=True, random_state=0)
    takes = record_calls(monkeypatch, EncodedData, "take")
    model.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    monkeypatch.setattr(growing, "SAMPLE_SHARE", len(y))
    assert_same_forest(model, clone(model).fit(X, y), X)
    assert len(takes) == 8


def test_a_frame_is_coded_bag_by_bag(table, assert_same_forest, monkeypatch):
    X, y = table
    weights = np.random.default_rng(0).lognormal(size=len(y))
    takes = record_calls(monkeypatch, EncodedData, "take")
    model = RandomForestClassifier(8, max_samples=150, random_state=0).fit(X, y, weights)
    monkeypatch.setattr(growing, "SAMPLE_SHARE", len(y))
    assert_same_forest(model, clone(model).fit(X, y, weights), X)
    assert len(takes) == 8


@pytest.mark.parametrize("kind", KINDS)
def test_threads_share_a_single_tree(assert_same_forest, monkeypatch, kind):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(30_000, 5))
    y = np.digitize(X[:, 0] * X[:, 1] + generator.normal(size=len(X)), [-1, 0, 1])
    shared = record_calls(monkeypatch, growing.ForestBuilder, "grow_shared")
    model = kind(1, n_jobs=4, random_state=0).fit(X, y)
    assert_same_forest(model, clone(model).set_params(n_jobs=1).fit(X, y), X)
    assert len(shared) == 1
