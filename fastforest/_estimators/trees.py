"""Single decision trees, which are also the members of a forest's `estimators_`."""

from abc import ABCMeta
from functools import cache
from typing import Any, Self

from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from fastforest._core.docstrings import CLASSIFIER, REGRESSOR, TREE, documented
from fastforest._core.trees.pruning import pruning_path
from fastforest._estimators import single_tree as model
from fastforest._estimators.scikit_learn import ClassifierEstimator, Estimator, RegressorEstimator

NOT_METADATA = {"check_input": UNUSED}


@cache
def _register_with_scikit_learn() -> None:
    """`plot_tree` and `export_text` ask `isinstance`, and then read only public attributes.

    Forests are not registered: importers that trust the class would misread category splits.
    """
    from sklearn import tree  # slow, so it waits for the first single tree

    tree.DecisionTreeClassifier.register(DecisionTreeClassifier)
    tree.DecisionTreeRegressor.register(DecisionTreeRegressor)


class TreeEstimator(model.SingleTree, Estimator, metaclass=ABCMeta):
    __metadata_request__fit = __metadata_request__predict = NOT_METADATA

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        _register_with_scikit_learn()
        return super().__new__(cls)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grows an unpruned copy of the tree, and finds each `ccp_alpha` at which it would shrink.

        Returns
        -------
        sklearn.utils.Bunch
            The ascending `ccp_alphas`, and in `impurities` the leaves' total impurity at each.
        """
        forest = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._fitted.forest
        alphas, impurities = pruning_path(forest.trees[0], forest.outputs)
        return Bunch(ccp_alphas=alphas, impurities=impurities)


@documented(CLASSIFIER, TREE)
class DecisionTreeClassifier(model.DecisionTreeClassifier, TreeEstimator, ClassifierEstimator):
    """One classification tree with exact splits, grown on all rows."""

    __metadata_request__predict_proba = NOT_METADATA


@documented(REGRESSOR, TREE)
class DecisionTreeRegressor(model.DecisionTreeRegressor, TreeEstimator, RegressorEstimator):
    """One regression tree with exact splits, grown on all rows."""
