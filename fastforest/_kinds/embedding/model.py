"""The embedding's parameters and parts."""

from typing import Any, ClassVar

from fastforest._core.leaves.estimator import LeafEstimator
from fastforest._core.prediction.predictor import Predictor
from fastforest._core.rules import BOOL, Rule
from fastforest._core.targets import NoTarget
from fastforest._core.training.dataset import Dataset
from fastforest._core.trees.forest import Forest
from fastforest._estimators.tasks import Supervised
from fastforest._estimators.unsupervised_forests import UnsupervisedForest


class Embedding(NoTarget):
    task = "embedding"


class LeavesOnly(Predictor):
    has_values = False


class NoEstimates(LeafEstimator):
    needs_all_rows = True  # the trees have no bags

    def estimate(
        self, forest: Forest, dataset: Dataset, n_jobs: int | None
    ) -> tuple[Forest, Predictor]:
        return forest, LeavesOnly()

    def restore(self, forest: Forest, state: dict[str, Any]) -> Predictor:
        return LeavesOnly()


class RandomTreesEmbedding(UnsupervisedForest):
    _rules: ClassVar[dict[str, list[Rule]]] = {"sparse_output": [BOOL]}
    feature_importances_ = Supervised.feature_importances_
    sparse_output: bool

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = 5,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        sparse_output: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())

    def _ingredients(self) -> dict[str, Any]:
        return super()._ingredients() | {"target": Embedding(), "leaf_estimator": NoEstimates()}
