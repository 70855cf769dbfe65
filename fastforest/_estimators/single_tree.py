"""What a single decision tree does."""

from typing import Any, ClassVar, Self

import numpy as np

from fastforest._core.prediction.dependence import traversed_dependence
from fastforest._core.prediction.tree_view import TreeView
from fastforest._core.rules import CLASS_WEIGHTS, Rule, one_of
from fastforest._core.training.parameters import count_features, draw_seed
from fastforest._core.training.train import LocalExecutor, train
from fastforest._data import sparse
from fastforest._estimators.other_tools.disguise import asking_tool
from fastforest._estimators.tasks import Classifier, Regressor, Supervised


class SingleTree(Supervised):
    """Methods accept scikit-learn's `check_input`, and check their input whatever it says."""

    _is_ensemble = False
    splitter: str
    max_features: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grows the tree. If it raises, the estimator is left as it was.

        Returns
        -------
        self
            The fitted tree.
        """
        recipe = self.__fastforest_recipe__()
        dataset, seeds = recipe.read(X, y, sample_weight), [draw_seed(self.random_state)]
        return self._set_fitted(train(dataset, recipe, seeds, LocalExecutor(self.n_jobs)))

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Finds the leaf that each row ends in.

        Returns
        -------
        ndarray of int of shape (n_rows,)
            The leaf's number among the nodes of `tree_`.
        """
        return self._node_ids(self._fitted_forest(), X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> "sparse.csr_matrix":
        """Marks the nodes that each row passes through.

        Returns
        -------
        sparse matrix of shape (n_rows, n_nodes)
            1 where the row passes through that node of `tree_`.
        """
        return self._paths(X)[0]

    @property
    def tree_(self) -> TreeView:
        """The nodes as read-only arrays with scikit-learn's names, such as `children_left`.

        On a category, `threshold` cuts an order of the levels; `export.to_text` shows the levels.
        """
        if tool := asking_tool():
            return self._trees_for(tool)[0].tree_
        return self._derive("tree", lambda fitted: fitted.tree_view(0))

    @property
    def max_features_(self) -> int:
        """The number of features that `max_features` comes to."""
        return count_features(self.max_features, self._fitted_forest().schema.n_columns)

    def get_depth(self) -> int:
        """Gives the depth of the tree.

        Returns
        -------
        int
            The most splits on the way from the root to a leaf.
        """
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Counts the leaves of the tree.

        Returns
        -------
        int
            One more than the number of splits.
        """
        return len(self._fitted_forest().forest.trees[0].counts)


class DecisionTreeClassifier(Classifier, SingleTree):
    _rules: ClassVar[dict[str, list[Rule]]] = {"class_weight": [one_of("balanced"), *CLASS_WEIGHTS]}
    _scikit_learn_class = "tree.DecisionTreeClassifier"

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
        return super().predict(X)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        return super().predict_proba(X)


class DecisionTreeRegressor(Regressor, SingleTree):
    _scikit_learn_class = "tree.DecisionTreeRegressor"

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
        """Predicts the value of the leaf that each row ends in.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions.
        """
        return super().predict(X)

    def _compute_partial_dependence_recursion(
        self, grid: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        fitted = self._fitted_forest()
        return traversed_dependence(fitted.forest, fitted.schema, grid, columns)
