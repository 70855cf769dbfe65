"""The quantile forest's target, leaf estimator and predictor."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastforest._core.leaves.estimator import LeafEstimator
from fastforest._core.prediction.predictor import Predictor
from fastforest._core.targets import Numbers
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.encoded import SAFE_EXPONENT
from fastforest._core.trees.forest import Forest
from fastforest._data.targets import LARGEST_TARGET
from fastforest._kinds.quantile.calibration import Calibration, conformity_scores
from fastforest._kinds.quantile.quantiles import TrainingLeaves, sort_training_leaves
from fastforest._storage.checks import check_range, checked_array, require


class OneNumber(Numbers):
    def read(self, y: Any, n_rows: int) -> tuple[Self, np.ndarray]:
        target, targets = super().read(y, n_rows)
        if target.n_outputs > 1:
            raise ValueError(
                f"y should be a 1d array, but it has {target.n_outputs} outputs, which have no "
                "common order. Fit one QuantileForestRegressor for each."
            )
        return target, targets


@dataclass(frozen=True, eq=False, kw_only=True)
class QuantilePredictor(Predictor):
    training: TrainingLeaves
    conformity: np.ndarray
    """Each of those rows' out-of-bag conformity score."""
    rows: np.ndarray | None
    """Which row of the table each one is. Format 1 lacks it."""

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(self.conformity, self.training.weights)

    def to_state(self) -> dict[str, Any]:
        return self.training._asdict() | {"conformity": self.conformity, "rows": self.rows}


class LeafMates(LeafEstimator):
    """Keeps the training targets, and the leaf of each in every tree."""

    needs_all_rows = True

    def estimate(
        self, forest: Forest, dataset: Dataset, n_jobs: int | None
    ) -> tuple[Forest, Predictor]:
        values, targets = dataset.encoded.values, dataset.encoded.targets[:, 0]
        weights = dataset.sample_weight
        training, rows = sort_training_leaves(forest, values, targets, weights, n_jobs)
        conformity = conformity_scores(forest, training, rows, dataset.groups, n_jobs)
        rows = rows.astype(np.int32)
        return forest, QuantilePredictor(training=training, conformity=conformity, rows=rows)

    def restore(self, forest: Forest, state: dict[str, Any]) -> Predictor:
        require(forest.outputs.width == 1, "a quantile forest has several outputs")
        targets = checked_array(state, "targets", "f8", (None,))
        require(len(targets) and (targets[:-1] <= targets[1:]).all(), "the targets are not sorted")
        check_range(targets, "targets", -LARGEST_TARGET, LARGEST_TARGET)
        conformity = checked_array(state, "conformity", "f8", targets.shape)
        check_range(conformity[~np.isnan(conformity)], "conformity", -1, 2 * LARGEST_TARGET)
        weights = rows = None
        if state["weights"] is not None:
            weights = checked_array(state, "weights", "f8", targets.shape)
            check_range(weights, "weights", 2.0**-SAFE_EXPONENT, 2)
        if state["rows"] is not None:
            n_rows = {bag.sampler.n_rows for bag in forest.bags}
            require(len(n_rows) == 1, "the trees of a quantile forest differ in their rows")
            rows = checked_array(state, "rows", "i4", targets.shape)
            check_range(rows, "rows", 0, n_rows.pop() - 1)
        sizes = [len(tree.counts) for tree in forest.trees]
        leaves = checked_array(state, "leaves", "u1 u2 u4", (len(sizes), len(targets)))
        require((leaves.max(axis=1) < sizes).all(), "a training row is in a leaf that is not there")
        training = TrainingLeaves(targets, weights, leaves)
        return QuantilePredictor(training=training, conformity=conformity, rows=rows)
