"""The seams that a new kind of forest relies on."""

import subprocess
import sys
from dataclasses import FrozenInstanceError, dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastforest import RandomForestRegressor, explain, export
from fastforest._core.fitted import as_fitted
from fastforest._core.leaves.estimator import LeafEstimator
from fastforest._core.prediction.predictor import Predictor
from fastforest._core.targets import Numbers
from fastforest._core.training.encoded import Relabeler
from fastforest._core.training.recipe import Recipe
from fastforest._core.training.train import LocalExecutor, train

WITHOUT_SCIKIT_LEARN = """
import sys
import numpy as np
from fastforest._core.targets import Classes
from fastforest._core.training.recipe import Recipe
from fastforest._core.training.train import LocalExecutor, train
from fastforest._storage.fitted import encode_fitted

recipe = Recipe(name="forest", target=Classes(), criterion="gini")
X = np.arange(4.0)[:, None]
fitted = train(recipe.read(X, list("abba")), recipe, [0], LocalExecutor(1))
encode_fitted(fitted)
print(*fitted.predict(X), "sklearn" in sys.modules)
"""


def test_the_engine_trains_and_predicts_without_scikit_learn():
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_SCIKIT_LEARN], text=True)
    assert printed.split() == [*"abba", "False"]


def test_a_fitted_forest_is_frozen_and_outlives_a_refit():
    X = np.arange(20.0)[:, None]
    model = RandomForestRegressor(3).fit(X, np.zeros(20))
    fitted = as_fitted(model)
    model.fit(X, np.ones(20))
    assert not fitted.predict(X).any()
    with pytest.raises(FrozenInstanceError):
        fitted.schema = None


@dataclass(frozen=True, eq=False)
class Exponential(Predictor):
    has_last_step = True

    def last_step(self, combined):
        return np.exp(combined)


class LogMeans(LeafEstimator):
    def estimate(self, forest, dataset, n_jobs):
        return forest, Exponential()


class LogForest(RandomForestRegressor):
    def _ingredients(self):
        return super()._ingredients() | {"leaf_estimator": LogMeans()}


def test_a_last_step_reaches_explanations_and_is_never_left_out_of_an_export():
    X = np.arange(20.0)[:, None]
    model = LogForest(3).fit(X, np.full(20, 2.0))
    assert_allclose(explain.partial_dependence(model, X, 0).average, np.exp(2))
    for to_target in (export.to_onnx, export.to_treelite, export.to_sklearn):
        with pytest.raises(ValueError, match="cannot represent a LogForest"):
            to_target(model)


class SurvivalRecipe(Recipe):
    def read(self, X, y):
        dataset = super().read(X, y[:, 1])
        return replace(
            dataset, encoded=replace(dataset.encoded, relabeler=Relabeler("log_rank", y))
        )


@pytest.mark.parametrize("max_samples", [None, 300])  # small bags are coded one by one
def test_a_relabeler_decides_the_splits(max_samples):
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 4))
    # Only the times depend on X, and the events that fill the leaves do not.
    y = np.column_stack([random.exponential(1 + 9 * (X[:, 2] > 0)), random.random(4000) < 0.8])
    recipe = SurvivalRecipe(
        name="forest", target=Numbers(), max_depth=1, bootstrap=True, max_samples=max_samples
    )
    fitted = train(recipe.read(X, y), recipe, range(5), LocalExecutor(2))
    for root in map(fitted.tree_view, range(5)):
        assert root.feature[0] == 2
        assert abs(root.threshold[0]) < 0.2
