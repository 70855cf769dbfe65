"""An estimator as the engine sees it: its parameters, and the parts of its kind."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from fastforest._core.leaves.estimator import LeafEstimator
from fastforest._core.sampling.copies import group_copies
from fastforest._core.targets import Target
from fastforest._core.threads import count_threads
from fastforest._core.training.bags import plan_bags
from fastforest._core.training.coding import fingerprint
from fastforest._core.training.dataset import Dataset, TrainingSpec
from fastforest._core.training.encoded import EncodedData
from fastforest._core.training.parameters import Parameters, resolve_settings
from fastforest._data import Schema, class_weights, n_rows, read_groups, read_weights


@dataclass(frozen=True, eq=False, kw_only=True)
class Recipe(Parameters):
    """Reads a dataset, and says how to grow trees on it."""

    has_stages: ClassVar[bool] = False
    """Whether its trees mend one another's errors, so that none is a prediction on its own."""

    name: str
    """The estimator's, for messages."""
    target: Target
    leaf_estimator: LeafEstimator = field(default_factory=LeafEstimator)
    is_ensemble: bool = True
    like: Schema | None = None
    """An earlier schema, whose columns and category codes the data must extend."""

    def read(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Dataset:
        schema, values = Schema.infer(X, self.categorical_features, like=self.like)
        if self.like is not None:
            schema = Schema.union([self.like, schema])[0]
            values = schema.read(X, self.name, is_training=True)
        count = n_rows(values)
        target, targets = self.target.read(y, count)
        weights, group_codes = read_weights(sample_weight, count), read_groups(groups, count)
        if group_codes is None and self.leaf_estimator.learns_out_of_bag:
            group_codes = group_copies(values, targets)
        mark = fingerprint(values, targets, count_threads(self.n_jobs)) if self.is_ensemble else 0
        encoded = EncodedData(values, schema.n_codes, targets)
        return Dataset(schema, encoded, target, weights, group_codes, mark)

    def require_plain_trees(self, action: str) -> None:
        """Refuses a kind of forest that is more than its trees."""
        if self.leaf_estimator.needs_all_rows:
            name = f"{self.name} with calibrate=True" if self.calibrate else self.name
            raise ValueError(
                f"{name} cannot {action}: it is more than its trees, and needs all training "
                "rows at once. Fit it once, on data in memory."
            )

    def require_like_trees(self, user: str) -> None:
        if self.has_stages:
            raise ValueError(
                f"{user} needs trees that each predict the target, but those of a {self.name} "
                "mend one another's errors. Use a random forest."
            )

    def require_target(self, user: str) -> None:
        if not self.target.is_supervised:
            raise ValueError(f"{user} needs a forest with a target, and {self.name} has none.")

    def row_weights(self, dataset: Dataset) -> np.ndarray | None:
        """Each row's `sample_weight` times its classes' weights."""
        weights = dataset.sample_weight
        if dataset.classes is None:
            return weights
        class_weight = "balanced" if isinstance(self.class_weight, str) else self.class_weight
        factors = class_weights(class_weight, dataset.classes, dataset.encoded.targets, weights)
        if factors is None or weights is None:
            return weights if factors is None else factors
        return weights * factors

    def spec(self, dataset: Dataset, seeds: Sequence[int] = ()) -> TrainingSpec:
        settings = resolve_settings(self, dataset)
        sampler, weights = plan_bags(self, dataset, self.row_weights(dataset))
        kept = dataset.sample_weight if sampler.n_draws else None
        sampler = replace(
            sampler,
            fingerprint=dataset.fingerprint,
            sample_weight=None if kept is None else kept.copy(),
        )
        return TrainingSpec(settings, sampler, weights, list(seeds))
