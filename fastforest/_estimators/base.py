"""What forests and single trees share: reading data, planning a fit, and holding its result."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.exceptions import NotFittedError

from fastforest._core.prediction.aggregation import each_leaf, kernel_table
from fastforest._core.prediction.paths import decision_paths
from fastforest._core.threads import count_threads
from fastforest._core.training.bags import plan_bags
from fastforest._core.training.coding import fingerprint
from fastforest._core.training.dataset import Dataset, TrainingSpec
from fastforest._core.training.encoded import EncodedData
from fastforest._core.training.settings import FORMULAS, Outputs
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.recoding import without_unused_levels
from fastforest._data import Schema, n_rows, read_groups, read_weights
from fastforest._estimators.display import Displayed
from fastforest._estimators.parameters import RULES, Rule, check_parameter, resolve_settings
from fastforest._estimators.persistence import Persistent
from fastforest._kernels.base.table import Table

PLAIN_DTYPES = frozenset(map(np.dtype, (np.float32, np.float64)))


class Model(Persistent, Displayed, MultiOutputMixin, BaseEstimator):
    """A fit reads `Dataset`, makes a `TrainingSpec`, grows it, and only then changes the estimator."""

    _rules: ClassVar[dict[str, list[Rule]]] = {}
    """Parameter rules that differ from the common ones; merged along the bases."""
    _is_ensemble: ClassVar[bool]
    _forest: Forest
    _schema: Schema
    _classes: list[np.ndarray] | None
    _derived: dict[str, Any]
    """Worked out from the forest on demand, and never saved."""

    criterion: str
    n_jobs: int | None
    categorical_features: Any

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Takes a constructor's `locals()`."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    @classmethod
    @lru_cache(maxsize=64)
    def _get_param_names(cls) -> list[str]:
        """Reading the signature anew took most of the time of `clone` and `set_params`."""
        return super()._get_param_names()

    def _read_targets(self, y: Any, count: int) -> tuple[list[np.ndarray] | None, np.ndarray]:
        """The classes, if any, and rows x outputs of class codes or numbers."""
        raise NotImplementedError

    def _row_weights(self, dataset: Dataset) -> np.ndarray | None:
        return dataset.sample_weight

    def _cuts_at_random(self) -> bool:
        return False

    def _check_parameters(self) -> None:
        rules = dict(RULES)
        for base in reversed(type(self).__mro__):
            rules |= vars(base).get("_rules", {})
        for name, value in vars(self).items():
            if name in rules:
                check_parameter(type(self).__name__, name, value, rules[name])

    def _read_examples(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, like: Schema | None = None
    ) -> Dataset:
        """With `like`, columns and category codes extend those of that earlier schema."""
        schema, values = Schema.infer(X, self.categorical_features, like=like)
        if like is not None:
            schema = Schema.union([like, schema])[0]
            values = schema.read(X, type(self).__name__, is_training=True)
        count = n_rows(values)
        classes, targets = self._read_targets(y, count)
        weights, group_codes = read_weights(sample_weight, count), read_groups(groups, count)
        mark = fingerprint(values, targets, count_threads(self.n_jobs)) if self._is_ensemble else 0
        encoded = EncodedData(values, schema.n_codes, targets)
        return Dataset(schema, encoded, classes, weights, group_codes, mark)

    def _plan(self, dataset: Dataset, seeds: list[int]) -> TrainingSpec:
        parameters, classes = vars(self), dataset.classes
        n_outputs = dataset.encoded.targets.shape[1]
        sizes = (1,) * n_outputs if classes is None else tuple(map(len, classes))
        outputs = Outputs(FORMULAS[self.criterion], sizes, classes is not None)
        settings = resolve_settings(
            parameters, outputs, dataset.schema, dataset.n_rows, self._cuts_at_random()
        )
        sampler, weights = plan_bags(parameters, dataset, self._row_weights(dataset))
        sampler = replace(sampler, fingerprint=dataset.fingerprint)
        if sampler.n_draws and dataset.sample_weight is not None:
            sampler = replace(sampler, sample_weight=dataset.sample_weight.copy())
        return TrainingSpec(settings, sampler, weights, seeds)

    def _adopt(
        self,
        forest: Forest,
        schema: Schema,
        classes: list[np.ndarray] | None,
        extras: Mapping[str, Any] | None = None,
    ) -> Self:
        """Replaces the whole fitted state in one step. `extras` are further fitted attributes."""
        forest, schema = without_unused_levels(forest, schema)
        state: dict[str, Any] = {"_forest": forest, "_schema": schema, "_classes": classes}
        state |= {"n_features_in_": schema.n_columns, "n_outputs_": len(forest.outputs.sizes)}
        if schema.feature_names is not None:
            state["feature_names_in_"] = schema.feature_names
        if classes is not None and len(classes) == 1:
            state |= {"classes_": classes[0], "n_classes_": len(classes[0])}
        elif classes is not None:
            state |= {"classes_": classes, "n_classes_": list(map(len, classes))}
        state |= extras or {}
        # What a subclass has set on its way to `super().fit` is not the last fit's, and stays.
        kept = dict(vars(self))
        for name, value in kept.get("_derived", {}).get("adopted", {}).items():
            if name.endswith("_") and name in kept and kept[name] is value:
                del kept[name]
        self.__dict__ = kept | state | {"_derived": {"adopted": state}}
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_forest" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _fitted_forest(self) -> Forest:
        try:
            return self._forest
        except AttributeError:
            raise self._not_fitted() from None

    def _not_fitted(self) -> NotFittedError:
        return NotFittedError(
            f"This {type(self).__name__} instance is not fitted yet. Call `fit` first."
        )

    def _snapshot(self) -> Self:
        """The model as it is now. A refit on another thread swaps `__dict__`, and so misses it."""
        snapshot = object.__new__(type(self))
        snapshot.__dict__ = self.__dict__
        return snapshot

    def _table(self, X: Any, state: dict[str, Any] | None = None) -> Table:
        """Checks that the model is fitted, and reads new rows by its schema.

        Methods that serve one row pass the `__dict__` that they go on to use as `state`: a
        `_snapshot` would add 8% to their time.
        """
        try:
            schema = (state or self.__dict__)["_schema"]
        except KeyError:
            raise self._not_fitted() from None
        if (
            type(X) is np.ndarray
            and X.shape[1:] == schema.plain_row_shape
            and X.dtype in PLAIN_DTYPES
            and len(X)
        ):
            return Table(X)
        return kernel_table(schema.read(X, type(self).__name__))

    def _node_ids(self, X: Any) -> np.ndarray:
        model = self._snapshot()
        table, forest = model._table(X), model._forest
        return each_leaf(forest, forest.node_ids, table, model.n_jobs, dtype=np.intp).T

    def _paths(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        model = self._snapshot()
        node_ids = model._node_ids(X)
        return decision_paths(model._forest, node_ids)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the drop in impurity."""
        model = self._snapshot()
        forest = model._fitted_forest()
        if "importances" not in model._derived:
            model._derived["importances"] = forest.importances(count_threads(model.n_jobs))
        return model._derived["importances"].copy()

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """A mask of the unordered category columns, or None if there are none."""
        n_codes = self._fitted_forest().n_codes
        return n_codes > 0 if n_codes.any() else None
