"""Single decision trees, which are also the members of a forest's `estimators_`."""

from abc import ABCMeta
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from fastforest._core.prediction.dependence import traversed_dependence
from fastforest._core.prediction.tree_view import TreeView
from fastforest._core.sampling.sampler import Bag
from fastforest._core.threads import count_threads
from fastforest._core.training.growing import grow_trees
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.pruning import pruning_path
from fastforest._estimators.base import Model
from fastforest._estimators.parameters import (
    CLASS_WEIGHTS,
    Rule,
    count_features,
    draw_seed,
    one_of,
)
from fastforest._estimators.tasks import Classifier, Regressor

NOT_METADATA = {"check_input": UNUSED}


@cache
def _register_with_scikit_learn() -> None:
    """`plot_tree` and `export_text` ask `isinstance`, and then read only public attributes.

    Forests are not registered: importers that trust the class would misread category splits.
    """
    from sklearn import tree  # slow, so it waits for the first single tree

    tree.DecisionTreeClassifier.register(DecisionTreeClassifier)
    tree.DecisionTreeRegressor.register(DecisionTreeRegressor)


class SingleTree(Model, metaclass=ABCMeta):
    """Methods accept scikit-learn's `check_input`, and check their input whatever it says."""

    __metadata_request__fit = __metadata_request__predict = NOT_METADATA
    _is_ensemble = False
    splitter: str
    max_features: Any
    random_state: Any

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        _register_with_scikit_learn()
        return super().__new__(cls)

    def _cuts_at_random(self) -> bool:
        return self.splitter == "random"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grows the tree. If it raises, the estimator is left as it was."""
        self._check_parameters()
        dataset = self._read_examples(X, y, sample_weight, None)
        spec = self._plan(dataset, [draw_seed(self.random_state)])
        trees = grow_trees(dataset.encoded, *spec, count_threads(self.n_jobs))
        bags = (Bag(spec.sampler, spec.seeds[0]),)
        forest = Forest(tuple(trees), bags, spec.settings.outputs, dataset.schema.n_codes)
        return self._adopt(forest, dataset.schema, dataset.classes)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The node of `tree_` that each row ends in."""
        return self._node_ids(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """Rows x nodes of `tree_`: 1 where the row passes through."""
        return self._paths(X)[0]

    @property
    def tree_(self) -> TreeView:
        """The nodes as scikit-learn's arrays."""
        model = self._snapshot()
        forest = model._fitted_forest()
        if "tree" not in model._derived:
            model._derived["tree"] = TreeView(forest, model._schema)
        return model._derived["tree"]

    @property
    def max_features_(self) -> int:
        return count_features(self.max_features, len(self._fitted_forest().n_codes))

    def get_depth(self) -> int:
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        return len(self._fitted_forest().trees[0].counts)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which the tree shrinks, and its leaves' `impurities` at each."""
        forest = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._forest
        alphas, impurities = pruning_path(forest.trees[0], forest.outputs)
        return Bunch(ccp_alphas=alphas, impurities=impurities)


class DecisionTreeClassifier(Classifier, SingleTree):
    """One classification tree with exact splits. Parameters are as in `RandomForestClassifier`."""

    _rules: ClassVar[dict[str, list[Rule]]] = {"class_weight": [one_of("balanced"), *CLASS_WEIGHTS]}
    __metadata_request__predict_proba = NOT_METADATA

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The likeliest class of each row; a tie goes to the first in `classes_`."""
        return super().predict(X)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Rows x classes, or a list of them for several outputs."""
        return super().predict_proba(X)


class DecisionTreeRegressor(Regressor, SingleTree):
    """One regression tree with exact splits. Parameters are as in `RandomForestRegressor`."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def predict(self, X: Any, check_input: bool = True) -> Any:
        """One number a row, or rows x outputs."""
        return super().predict(X)

    def _compute_partial_dependence_recursion(
        self, grid: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        return traversed_dependence(self._fitted_forest(), self._schema, grid, columns)
