"""The four forests: their parameters and defaults."""

from collections.abc import Mapping
from typing import Any

from fastforest._core.training.parameters import Scoring
from fastforest._estimators.supervised_forests import ForestClassifier, ForestRegressor


class RandomForestClassifier(ForestClassifier):
    """A random forest of classification trees with exact splits.

    It takes scikit-learn's parameters with their defaults, and these besides:

    categorical_features
        "from_dtype" makes text and categorical columns categories; or names, indices, a mask.
    max_samples
        Also "balanced", which draws the rarest class's count from each class for every tree, or
        a dict of counts by class.
    replace
        False gives each tree `max_samples` rows (0.632 of them by default) without replacement.
    max_features_per_tree
        One random subset of the features for each tree; `max_features` then draws from it.
    voting
        "soft" averages the trees' probabilities, and "hard" counts their votes.
    importance
        What `feature_importances_` measures: "impurity"; "corrected", which is that without its
        bias toward features of many values; or out-of-bag "permutation".

    `oob_score` may name a scorer. `n_jobs=None` uses every core, and never changes a result.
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


class RandomForestRegressor(ForestRegressor):
    """A random forest of regression trees with exact splits.

    Parameters are as in `RandomForestClassifier`, with `aggregation` ("mean" or "median" of the
    trees) in place of `voting`.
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


class ExtraTreesClassifier(ForestClassifier):
    """A `RandomForestClassifier` that tries one cut a feature, drawn uniformly over its values."""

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


class ExtraTreesRegressor(ForestRegressor):
    """A `RandomForestRegressor` that tries one cut a feature, drawn uniformly over its values."""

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
