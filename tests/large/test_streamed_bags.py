"""Strata found batch by batch are those of a fit in memory."""

import numpy as np
import pytest
from sklearn.base import clone

from fastforest import RandomForestClassifier
from fastforest._streaming import fit_batches


@pytest.mark.parametrize("max_samples", [None, 90, "balanced", dict.fromkeys("abcde", 4)], ids=str)
@pytest.mark.parametrize("extra", ["nothing", "weights", "groups", "both"])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_small_classes_in_batches(max_samples, extra, is_sorted, assert_same_forest):
    random = np.random.default_rng(0)
    y = np.repeat(list("ecadb"), [2500, 1025, 1024, 40, 11])
    y = y if is_sorted else random.permutation(y)
    X = random.random((len(y), 2))
    weights = random.integers(0, 9, len(y)) if extra in ("weights", "both") else None
    groups = np.arange(len(y)) // 3 if extra in ("groups", "both") else None

    def read_batches():
        for start in range(0, len(y), 700):
            yield [None if v is None else v[start : start + 700] for v in (X, y, weights, groups)]

    model = RandomForestClassifier(3, max_samples=max_samples, random_state=0)
    streamed = fit_batches(clone(model), read_batches, memory=10_000)
    assert_same_forest(streamed, model.fit(X, y, weights, groups), X)
