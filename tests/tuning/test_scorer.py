"""The score that a few trees promise, against the score that the full forest gets."""

import numpy as np
import pytest
from sklearn.datasets import make_friedman1

from fastforest import RandomForestRegressor, tune
from fastforest._core.fitted import as_recipe
from fastforest._core.trees.outputs import Outputs
from fastforest._tuning.predictions import OutOfBagPrediction
from fastforest._tuning.scorer import Scorer


def test_a_few_trees_foretell_the_full_forest():
    X, y = make_friedman1(12_000, noise=1, random_state=0)
    model = RandomForestRegressor(max_features=2, random_state=0)
    tuned = tune(model, X[:4000], y[:4000], time_budget=1e-9)
    (trial,), actual = tuned.trials_, tuned.score(X[4000:], y[4000:])
    assert trial["oob_score"] < actual - 0.07
    assert trial["score"] == pytest.approx(actual, abs=0.015)


def test_the_standard_error_is_that_of_a_mean_of_paired_differences():
    X, y = np.zeros((4000, 1)), np.zeros(4000)
    dataset = as_recipe(RandomForestRegressor()).read(X, y)
    scorer, random = (
        Scorer(lambda _, values: values.mean(), dataset, None),
        np.random.default_rng(0),
    )
    errors = []
    for _ in range(30):
        shared = 10 * random.normal(size=(4000, 1))
        predictions = (
            OutOfBagPrediction(shared + random.normal(size=(4000, 1)), np.ones(4000))
            for _ in range(2)
        )
        errors.append(scorer.standard_error(*predictions, Outputs(0, (1,), False)))
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(np.sqrt(2 / 4000), rel=0.15)
