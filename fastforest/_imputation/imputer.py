"""missForest (Stekhoven and Bühlmann, 2012), as a transformer that also fills new rows."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastforest._core.docstrings import ESTIMATOR, documented
from fastforest._core.fitted import as_fitted
from fastforest._core.prediction.aggregation import kernel_table
from fastforest._core.rules import BOOL, RULES, Rule, check_parameter
from fastforest._core.training.parameters import draw_seed
from fastforest._data import Schema
from fastforest._data.inputs.column import missing_rows
from fastforest._data.inputs.containers import open_container
from fastforest._data.inputs.selection import match_columns
from fastforest._data.inputs.table import as_table
from fastforest._imputation.columns import (
    Decoder,
    as_matrix,
    find_origins,
    learnable_rows,
)
from fastforest._kinds.standard.estimator import RandomForestClassifier, RandomForestRegressor

FOREST_PARAMETERS = ("n_estimators", "max_features", "min_samples_leaf", "max_depth", "n_jobs")
OWN_RULES: dict[str, list[Rule]] = {
    "max_iter": [
        (lambda value: isinstance(value, Integral) and int(value) >= 1, "an int of at least 1")
    ],
    "skip_complete": [BOOL],
}
STARTER_SHARE = 0.2
"""Of `n_estimators`, in the forest that makes a column's first guess."""
MOST_HIDDEN = 0.6
"""That forest learns from rows that each have up to this share of their cells hidden."""


@dataclass(frozen=True, eq=False)
class Imputation:
    """All that a fit has learnt. Columns that had no value in training appear in none of it."""

    schema: Schema
    origins: dict[int, float]
    decoders: dict[int, Decoder]
    typical: dict[int, float]
    """Each column's median or commonest level."""
    starters: dict[int, Any]
    """Small forests that take gaps in their predictors. From medians alone, columns that are alike
    and missing together would only confirm each other."""
    forests: dict[int, Any]
    """In the order in which they are applied."""
    n_passes: int

    def predictors(self, matrix: np.ndarray, rows: np.ndarray, column: int) -> np.ndarray:
        return matrix[rows[:, None], [j for j in self.typical if j != column]]

    def predict(self, forest: Any, matrix: np.ndarray, rows: np.ndarray, column: int) -> np.ndarray:
        """As `forest.predict`, whose warning of new levels would name no column of the user's."""
        fitted, predictors = as_fitted(forest), self.predictors(matrix, rows, column)
        values = fitted.schema.read(predictors, fitted.recipe.name, is_training=True)
        return fitted.target.answers(fitted.values(kernel_table(values)))

    def start(self, matrix: np.ndarray) -> np.ndarray:
        """Gives the unknown cells their first guess, and marks them."""
        is_unknown = np.isnan(matrix)
        is_unknown[:, [j for j in range(matrix.shape[1]) if j not in self.typical]] = False
        has_several, guesses = is_unknown.sum(axis=1) > 1, {}
        for j in np.flatnonzero(is_unknown.any(axis=0)).tolist():
            guesses[j] = np.full(np.count_nonzero(is_unknown[:, j]), self.typical[j])
            rows = np.flatnonzero(is_unknown[:, j] & has_several)
            if j in self.starters and len(rows):
                guessed = self.predict(self.starters[j], matrix, rows, j)
                guesses[j][has_several[is_unknown[:, j]]] = guessed
        for j, guess in guesses.items():
            matrix[is_unknown[:, j], j] = guess
        return is_unknown

    def complete(self, matrix: np.ndarray) -> np.ndarray:
        """Fills the unknown cells, each row by itself, and marks them."""
        is_unknown = self.start(matrix)
        # A row's only unknown cell would get the same answer again.
        repeated = is_unknown & (is_unknown.sum(axis=1, keepdims=True) > 1)
        for marks in [is_unknown] + [repeated] * (self.n_passes - 1):
            is_needed = marks.any(axis=0)
            for j, forest in self.forests.items():
                if is_needed[j]:
                    rows = np.flatnonzero(marks[:, j])
                    matrix[rows, j] = self.predict(forest, matrix, rows, j)
        return is_unknown


@documented(ESTIMATOR)
class ForestImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills each column's gaps with a random forest that predicts it from the other columns.

    Gaps get a first guess from a small forest, and the columns then take turns to refine it. The
    target is never used, so nothing leaks into a model that is fitted on the result.

    The result is a frame or array like the one given. A column of fractions gets the forest's
    mean, and a category its likeliest level. Any other column, such as 0 and 1, whole numbers or
    dates, gets the value of the training data that is nearest to the mean.

    Parameters
    ----------
    n_estimators : int
        The number of trees in each column's forest.
    max_iter : int
        How often each column with gaps takes its turn.
    skip_complete : bool
        Whether a column with no gap in training goes without a forest. That saves time, and its
        gaps in new rows then get its median or commonest level.

    Attributes
    ----------
    n_iter_ : int
        The rounds that `fit` took: 1 if at most one column had gaps, and otherwise `max_iter`.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_iter: int = 3,
        max_features: float | str | None = 0.5,
        min_samples_leaf: float = 1,
        max_depth: int | None = None,
        skip_complete: bool = False,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_iter = max_iter
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.skip_complete = skip_complete
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learns to predict each column from the others. If it raises, nothing is changed.

        Parameters
        ----------
        X : frame or array-like of shape (n_rows, n_features)
            The training rows, with or without gaps.
        y : object
            Ignored. A `Pipeline` passes it.

        Returns
        -------
        self
            The fitted imputer.
        """
        rules = RULES | OWN_RULES
        for name in (*FOREST_PARAMETERS, *OWN_RULES, "random_state"):
            check_parameter(type(self).__name__, name, getattr(self, name), rules[name])
        _refuse_sparse(X)
        schema, values = Schema.infer(X, self.categorical_features)
        origins, container = find_origins(values), open_container(X)
        matrix = as_matrix(schema, values, origins)
        decoders, typical = {}, {}
        for j, column in enumerate(matrix.T):
            if len(known := column[np.isfinite(column)]):
                decoders[j] = Decoder.learn(container, j, column)
                typical[j] = _typical(known, bool(schema.n_codes[j]))
        with_gaps = np.flatnonzero(_gaps(schema, X, matrix).any(axis=0)).tolist()
        if empty := [schema.labels[j] for j in with_gaps if j not in typical]:
            warnings.warn(
                f"Columns {empty[:10]} have no value, or no level that repeats, to learn from. "
                "Their gaps stay.",
                stacklevel=2,
            )
        imputation = Imputation(schema, origins, decoders, typical, {}, {}, self.max_iter)
        n_rounds = self._grow_forests(imputation, matrix)
        state = {"_imputation": imputation, "n_features_in_": schema.n_columns, "n_iter_": n_rounds}
        if schema.feature_names is not None:
            state["feature_names_in_"] = schema.feature_names
        self.__dict__ = {k: v for k, v in vars(self).items() if k != "feature_names_in_"} | state
        return self

    def _grow_forests(self, imputation: Imputation, matrix: np.ndarray) -> int:
        """Fills in the imputation's forests, and returns the number of rounds."""
        is_category = imputation.schema.n_codes > 0
        is_known = np.stack(list(map(learnable_rows, matrix.T, is_category)), axis=1)
        n_unknown, usable = np.isnan(matrix).sum(axis=0), list(imputation.typical)
        varied = [j for j in usable if np.ptp(matrix[is_known[:, j], j]) > 0]
        ordered = sorted(varied if len(varied) > 1 else [], key=n_unknown.__getitem__)
        partial = [j for j in ordered if n_unknown[j]]
        complete = [j for j in ordered if not n_unknown[j] and not self.skip_complete]
        n_rounds = self.max_iter if len(partial) > 1 else 1
        rng = np.random.default_rng(draw_seed(self.random_state))

        def grow(j: int, predictors: np.ndarray, n_trees: int) -> Any:
            parameters = {name: getattr(self, name) for name in FOREST_PARAMETERS}
            parameters["n_estimators"] = n_trees
            forest = (RandomForestClassifier if is_category[j] else RandomForestRegressor)(
                **parameters,
                categorical_features=is_category[[k for k in usable if k != j]],
                random_state=int(rng.integers(2**32)),
            )
            known = np.flatnonzero(is_known[:, j])
            return forest.fit(imputation.predictors(predictors, known, j), matrix[known, j])

        is_hidden = rng.random(matrix.shape) < rng.uniform(0, MOST_HIDDEN, (len(matrix), 1))
        hidden = np.where(is_hidden, np.nan, matrix)
        for j in partial + complete:
            imputation.starters[j] = grow(j, hidden, math.ceil(STARTER_SHARE * self.n_estimators))
        is_unknown = imputation.start(matrix)
        for j in partial * n_rounds + complete:
            imputation.forests.pop(j, None)
            imputation.forests[j] = forest = grow(j, matrix, self.n_estimators)
            if len(unknown := np.flatnonzero(is_unknown[:, j])):
                matrix[unknown, j] = imputation.predict(forest, matrix, unknown, j)
        return n_rounds

    def transform(self, X: Any) -> Any:
        """Fills the gaps. A row's result does not depend on the other rows.

        Parameters
        ----------
        X : frame or array-like of shape (n_rows, n_features)
            The rows to fill. A frame's columns are found by name.

        Returns
        -------
        frame or ndarray
            A copy of the columns seen in `fit`, in their order. Only the gaps have changed.
        """
        check_is_fitted(self)
        _refuse_sparse(X)
        imputation, owner = vars(self)["_imputation"], type(self).__name__
        schema = imputation.schema
        matrix = as_matrix(schema, schema.read(X, owner), imputation.origins)
        is_gap = _gaps(schema, X, matrix)
        is_gap &= imputation.complete(matrix)
        fillings = {}
        for j in np.flatnonzero(is_gap.any(axis=0)).tolist():
            rows = np.flatnonzero(is_gap[:, j])
            fillings[j] = imputation.decoders[j].filling(rows, matrix[rows, j])
        return open_container(X).filled(_positions(schema, X), fillings)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _refuse_sparse(X: Any) -> None:
    if sparse.issparse(X):
        raise TypeError("ForestImputer does not take sparse X. Pass X.toarray().")


def _typical(known: np.ndarray, is_category: bool) -> float:
    if is_category:
        return float(np.bincount(known.astype(np.intp)).argmax())
    return float(np.quantile(known, 0.5, method="lower"))


def _positions(schema: Schema, X: Any) -> Sequence[int]:
    return match_columns(as_table(X), schema.names, schema.n_columns, "ForestImputer")


def _gaps(schema: Schema, X: Any, matrix: np.ndarray) -> np.ndarray:
    """Marks the missing cells. An unknown level is NaN in `matrix` too, but is no gap."""
    is_gap = np.isnan(matrix)
    for j in np.flatnonzero(is_gap.any(axis=0)).tolist():
        if schema.levels[j] is not None:
            missing = missing_rows(as_table(X).read_column(_positions(schema, X)[j]))
            is_gap[:, j] = False if missing is None else missing
    return is_gap
