"""The boosted forests."""

import math
import time
from typing import Any, ClassVar, Self

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.rules import CLASS_WEIGHTS, Rule, one_of
from fastforest._core.sampling.folds import FoldSampler
from fastforest._core.training.parameters import Scoring
from fastforest._core.training.progress import progress_bar
from fastforest._core.trees.forest import Method
from fastforest._core.trees.joining import by_sampler
from fastforest._core.trees.statistics import feature_gains
from fastforest._estimators.ensemble import Ensemble
from fastforest._estimators.out_of_bag import scored_attributes
from fastforest._estimators.single_tree import SingleTree
from fastforest._estimators.tasks import Classifier, Regressor
from fastforest._kinds.boosted.boosting import boost
from fastforest._kinds.boosted.recipe import BoostedRecipe, ScaledLeaves
from fastforest._scoring.scores import check_scoring
from fastforest._storage.checks import require

FINISHING_SHARE = 0.1
"""Of a time budget: kept for blending and scoring, once no more trees are grown."""


class BoostedForest(Ensemble):
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _recipe_class = BoostedRecipe

    time_budget: float | None
    oob_score: Scoring
    forest_weight_: float
    n_stages_: int
    stages_: list[dict[str, Any]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grows stages while they help. If it raises, the estimator is left as it was.

        Returns
        -------
        self
            The fitted forest.
        """
        started, recipe = time.perf_counter(), self.__fastforest_recipe__()
        deadline = started + (1 - FINISHING_SHARE) * (self.time_budget or math.inf)
        dataset = recipe.read(X, y, sample_weight, groups)
        if isinstance(self.oob_score, str) or callable(self.oob_score):
            check_scoring(self.oob_score, dataset.target)
        with progress_bar(None, recipe.verbose) as on_tree:
            forest, predictor, out_of_bag, shapes, weight = boost(
                dataset, recipe, deadline, on_tree
            )
        extras = {
            "n_stages_": len(shapes),
            "stages_": [shape.parameters() for shape in shapes],
            "forest_weight_": float(weight),
        }
        if self.oob_score:
            extras |= scored_attributes(out_of_bag, dataset, self.oob_score, stacklevel=3)
        fitted = FittedForest(forest, dataset.schema, dataset.target, predictor, recipe)
        return self._set_fitted(fitted, extras)

    def _check_restored(self) -> None:
        super()._check_restored()
        require(0 <= self.forest_weight_ <= 1, "forest_weight_ is out of range")
        require(len(self.stages_) == self.n_stages_, "the stages are miscounted")

    def _continues(self) -> bool:
        return False

    def _method(self) -> Method:
        return "mean"

    @property
    def n_estimators(self) -> int:  # type: ignore[override]
        """The number of trees, which `fit` chooses."""
        return len(self)

    def _new_members(self, fitted: FittedForest, first: int) -> list[SingleTree]:
        """The plain forest's trees come first, and then each stage's."""
        n_chained = sum(isinstance(bag.sampler, FoldSampler) for bag in fitted.forest.bags)
        settings = [{"max_features": fitted.recipe.max_features}] * (fitted.n_trees - n_chained)
        settings += [stage for stage in self.stages_ for _ in range(n_chained // len(self.stages_))]
        return [self._member(**each) for each in settings[first:]]

    def _build_members(self, fitted: FittedForest) -> list[SingleTree]:
        return super()._build_members(fitted.as_regression())

    @property
    def estimator(self) -> SingleTree:
        """An unfitted regression tree. A classifier's trees give a number for each class."""
        return self._member()

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of what the splits add to the predictions' variance."""
        return self._derive("importances", self._importances).copy()

    def _importances(self, fitted: FittedForest) -> np.ndarray:
        """Later stages have small values and count for little. The plain forest has its weight."""
        forest, total = fitted.forest, np.zeros(fitted.schema.n_columns)
        exponent = math.frexp(max(np.abs(tree.values).max() for tree in forest.trees))[1]
        for part in by_sampler(forest):
            gains = np.zeros(len(total))
            for tree in part.trees:  # in a unit where no square overflows
                tree = tree._replace(values=np.ldexp(tree.values, -exponent)).with_impurities(None)
                gains += feature_gains(tree, forest.outputs, len(total))
            is_plain = not isinstance(part.bags[0].sampler, FoldSampler)
            weight = self.forest_weight_ if is_plain else 1 - self.forest_weight_
            total += weight * gains / (gains.sum() or 1)
        return total / (total.sum() or 1)


class BoostedForestClassifier(BoostedForest, Classifier):
    _scikit_learn_class = "ensemble.RandomForestClassifier"
    _rules: ClassVar[dict[str, list[Rule]]] = {"class_weight": [one_of("balanced"), *CLASS_WEIGHTS]}

    def __init__(
        self,
        *,
        time_budget: float | None = None,
        oob_score: Scoring = True,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _ingredients(self) -> dict[str, Any]:
        plain = {"criterion": "gini", "max_features": "sqrt"}
        return super()._ingredients() | plain | {"leaf_estimator": ScaledLeaves(of_classes=True)}


class BoostedForestRegressor(BoostedForest, Regressor):
    _scikit_learn_class = "ensemble.RandomForestRegressor"
    criterion = "squared_error"

    def __init__(
        self,
        *,
        time_budget: float | None = None,
        oob_score: Scoring = True,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _ingredients(self) -> dict[str, Any]:
        return super()._ingredients() | {"leaf_estimator": ScaledLeaves(of_classes=False)}

    def predict(self, X: Any) -> np.ndarray:
        """Predicts the target. Unlike a random forest's, a prediction can lie outside y's range.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions.
        """
        return super().predict(X)
