"""The four forests: their parameters and defaults."""

from collections.abc import Mapping
from typing import Any

from fastforest._core.docstrings import FOREST_CLASSIFIER, FOREST_REGRESSOR, documented
from fastforest._core.training.parameters import Scoring
from fastforest._estimators.supervised_forests import ForestClassifier, ForestRegressor


@documented(FOREST_CLASSIFIER)
class RandomForestClassifier(ForestClassifier):
    """A random forest of classification trees with exact splits.

    Each tree is grown on its own draw of the rows, and each node takes the best cut of a few
    features drawn at random. It takes the place of scikit-learn's class of the same name.

    Examples
    --------
    >>> from fastforest import RandomForestClassifier
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[0], [7]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Scoring = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | str | Mapping[Any, int] | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        replace: bool = True,
        max_features_per_tree: float | str | None = None,
        voting: str = "soft",
        importance: str = "impurity",
    ) -> None:
        self._keep_parameters(locals())


@documented(FOREST_REGRESSOR)
class RandomForestRegressor(ForestRegressor):
    """A random forest of regression trees with exact splits.

    Each tree is grown on its own draw of the rows, and the forest averages their predictions. It
    takes the place of scikit-learn's class of the same name.

    Examples
    --------
    >>> from fastforest import RandomForestRegressor
    >>> X, y = [[1], [9]] * 20, [10, 90] * 20
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[2], [8]])
    array([10., 90.])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Scoring = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        replace: bool = True,
        max_features_per_tree: float | str | None = None,
        aggregation: str = "mean",
        importance: str = "impurity",
    ) -> None:
        self._keep_parameters(locals())


@documented(FOREST_CLASSIFIER)
class ExtraTreesClassifier(ForestClassifier):
    """A forest of extremely randomised classification trees.

    Unlike a random forest, it tries only one cut on each drawn feature, uniformly between the
    node's least and greatest value, and by default gives every tree all rows.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Scoring = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | str | Mapping[Any, int] | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        replace: bool = True,
        max_features_per_tree: float | str | None = None,
        voting: str = "soft",
        importance: str = "impurity",
    ) -> None:
        self._keep_parameters(locals())

    def _ingredients(self) -> dict[str, Any]:
        return super()._ingredients() | {"splitter": "random"}


@documented(FOREST_REGRESSOR)
class ExtraTreesRegressor(ForestRegressor):
    """A forest of extremely randomised regression trees.

    Unlike a random forest, it tries only one cut on each drawn feature, uniformly between the
    node's least and greatest value, and by default gives every tree all rows.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Scoring = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        replace: bool = True,
        max_features_per_tree: float | str | None = None,
        aggregation: str = "mean",
        importance: str = "impurity",
    ) -> None:
        self._keep_parameters(locals())

    def _ingredients(self) -> dict[str, Any]:
        return super()._ingredients() | {"splitter": "random"}
