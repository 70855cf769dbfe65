"""missForest (Stekhoven and Bühlmann, 2012), as a transformer that also fills new rows."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastforest._data import Schema
from fastforest._data.column import missing_rows
from fastforest._data.containers import open_container
from fastforest._data.selection import match_columns
from fastforest._data.table import as_table
from fastforest._estimators.forests import RandomForestClassifier, RandomForestRegressor
from fastforest._estimators.imputation.columns import (
    Decoder,
    as_matrix,
    find_origins,
    learnable_rows,
    with_common_levels,
)
from fastforest._estimators.parameters import BOOL, RULES, Rule, check_parameter, draw_seed

FOREST_PARAMETERS = ("n_estimators", "max_features", "min_samples_leaf", "max_depth", "n_jobs")
OWN_RULES: dict[str, list[Rule]] = {
    "max_iter": [
        (lambda value: isinstance(value, Integral) and int(value) >= 1, "an int of at least 1")
    ],
    "skip_complete": [BOOL],
}


@dataclass(frozen=True, eq=False)
class Imputation:
    """All that a fit has learnt. Columns that had no value in training appear in none of it."""

    schema: Schema
    origins: dict[int, float]
    decoders: dict[int, Decoder]
    starts: dict[int, float]
    """Each column's median or commonest level."""
    forests: dict[int, Any]
    """In the order in which they are applied."""
    n_passes: int

    def predictors(self, matrix: np.ndarray, rows: np.ndarray, column: int) -> np.ndarray:
        return matrix[rows[:, None], [j for j in self.starts if j != column]]

    def start(self, matrix: np.ndarray) -> np.ndarray:
        """Gives the unknown cells their first guess, and marks them."""
        is_unknown = np.isnan(matrix)
        for j in np.flatnonzero(is_unknown.any(axis=0)).tolist():
            if j in self.starts:
                matrix[is_unknown[:, j], j] = self.starts[j]
            else:
                is_unknown[:, j] = False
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
                    matrix[rows, j] = forest.predict(self.predictors(matrix, rows, j))
        return is_unknown


class ForestImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills each column's gaps with a random forest that predicts it from the other columns.

    Gaps start at the column's median or commonest level, and the columns then take turns. The
    target is never used, so nothing leaks into a model that is fitted on the result.

    The result is a frame or array like the one given. A column of fractions gets the forest's
    mean, and a category its likeliest level. Any other column, such as 0 and 1, whole numbers or
    dates, gets the value of the training data that is nearest to the mean.

    Parameters
    ----------
    n_estimators : int, default=100
        The trees in each column's forest.
    max_iter : int, default=3
        How often each column with gaps takes its turn.
    max_features : int, float, {"sqrt", "log2"} or None, default=0.5
        The columns that a split chooses from.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. Larger leaves make a smaller imputer.
    max_depth : int, optional
        The most splits from the root to a leaf.
    skip_complete : bool, default=False
        Whether a column with no gap in training goes without a forest. That saves time, and its
        gaps in new rows then get its median or commonest level.
    categorical_features : "from_dtype", list of names or indices, mask or None
        The columns that are unordered categories. The default takes text and categorical columns.
    n_jobs : int, optional
        The threads. None uses every core. It never changes a result.
    random_state : int or NumPy generator, optional
        Makes the fit repeatable. `transform` is not random.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X was a frame whose names are all text.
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
        X : frame or array of shape (n_rows, n_columns)
        y : ignored

        Returns
        -------
        self
        """
        rules = RULES | OWN_RULES
        for name in (*FOREST_PARAMETERS, *OWN_RULES, "random_state"):
            check_parameter(type(self).__name__, name, getattr(self, name), rules[name])
        _refuse_sparse(X)
        schema = with_common_levels(*Schema.infer(X, self.categorical_features))
        values = schema.read(X, type(self).__name__)
        origins, container = find_origins(values), open_container(X)
        matrix = as_matrix(schema, values, origins)
        decoders, starts = {}, {}
        for j, column in enumerate(matrix.T):
            if len(known := column[np.isfinite(column)]):
                decoders[j] = Decoder.learn(container, j, column)
                starts[j] = _typical(known, bool(schema.n_codes[j]))
        if empty := [label for j, label in enumerate(schema.labels) if j not in starts]:
            warnings.warn(
                f"Columns {empty[:10]} have no value to learn from, so their gaps stay. Drop them.",
                stacklevel=2,
            )
        imputation = Imputation(schema, origins, decoders, starts, {}, self.max_iter)
        n_rounds = self._grow_forests(imputation, matrix)
        state = {"_imputation": imputation, "n_features_in_": schema.n_columns, "n_iter_": n_rounds}
        if schema.feature_names is not None:
            state["feature_names_in_"] = schema.feature_names
        self.__dict__ = {k: v for k, v in vars(self).items() if k != "feature_names_in_"} | state
        return self

    def _grow_forests(self, imputation: Imputation, matrix: np.ndarray) -> int:
        """Fills in `imputation.forests`, and returns the number of rounds."""
        is_category = imputation.schema.n_codes > 0
        is_known = np.stack(list(map(learnable_rows, matrix.T, is_category)), axis=1)
        is_unknown = imputation.start(matrix)
        n_unknown, usable = is_unknown.sum(axis=0), list(imputation.starts)
        varied = [j for j in usable if np.ptp(matrix[is_known[:, j], j]) > 0]
        ordered = sorted(varied if len(varied) > 1 else [], key=n_unknown.__getitem__)
        partial = [j for j in ordered if n_unknown[j]]
        complete = [j for j in ordered if not n_unknown[j] and not self.skip_complete]
        n_rounds = self.max_iter if len(partial) > 1 else 1
        rng = np.random.default_rng(draw_seed(self.random_state))
        for j in partial * n_rounds + complete:
            imputation.forests.pop(j, None)
            forest = (RandomForestClassifier if is_category[j] else RandomForestRegressor)(
                **{name: getattr(self, name) for name in FOREST_PARAMETERS},
                categorical_features=is_category[[k for k in usable if k != j]],
                random_state=int(rng.integers(2**32)),
            )
            known, unknown = np.flatnonzero(is_known[:, j]), np.flatnonzero(is_unknown[:, j])
            forest.fit(imputation.predictors(matrix, known, j), matrix[known, j])
            if len(unknown):
                matrix[unknown, j] = forest.predict(imputation.predictors(matrix, unknown, j))
            imputation.forests[j] = forest
        return n_rounds

    def transform(self, X: Any) -> Any:
        """Fills the gaps. A row's result does not depend on the other rows.

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_columns)
            A frame's columns are found by name.

        Returns
        -------
        frame or array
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
