"""An isolation tree's leaves hold path lengths, and a row's score falls as their mean does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.leaves.estimator import LeafEstimator
from fastforest._core.prediction.predictor import Predictor
from fastforest._core.training.dataset import Dataset
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.tree import Tree
from fastforest._kinds.isolation.recipe import Anomalies
from fastforest._storage.checks import require, whole_number

DECIMALS = 12
"""A mean of equal lengths can miss them by a rounding, which must not make every row an outlier."""
TREELITE_ISOLATION_FOREST = 4


def average_path_length(counts: Any) -> np.ndarray:
    """The further splits that a row can expect among this many (Liu, Ting and Zhou, 2008)."""
    counts = np.asarray(counts, float)
    others = np.maximum(counts - 1, 1)
    lengths = 2 * (np.log(others) + np.euler_gamma) - 2 * others / np.maximum(counts, 1)
    return np.where(counts > 2, lengths, np.maximum(counts - 1, 0))


def leaf_depths(trees: Sequence[Tree]) -> np.ndarray:
    """Of all the trees' leaves, end to end. It goes down all of them at once, level by level."""
    n_splits = np.array([len(tree.splits) for tree in trees])
    children = np.concatenate([tree.nodes["children"] for tree in trees])
    # Split i lies between leaves i and i + 1, and each tree has one more leaf than splits.
    left_leaves = np.arange(len(children)) + np.repeat(np.arange(len(trees)), n_splits)
    splits = (np.cumsum(n_splits) - n_splits + [tree.root for tree in trees])[n_splits > 0]
    depths, depth = np.zeros(len(children) + len(trees)), 0
    while len(splits):
        steps, depth = children[splits], depth + 1
        depths[(left_leaves[splits, None] + [0, 1])[steps == 0]] = depth
        splits = (splits[:, None] + steps)[steps != 0]
    return depths


@dataclass(frozen=True, eq=False, kw_only=True)
class AnomalyScore(Predictor):
    """-2 ** -(the mean path length / that of an average row): from -1, the most unusual, to 0."""

    has_last_step = True

    n_samples: int

    @property
    def usual_length(self) -> float:
        return float(average_path_length(max(self.n_samples, 2)))

    def last_step(self, combined: np.ndarray) -> np.ndarray:
        return -np.exp2(np.round(combined / -self.usual_length, DECIMALS))

    def to_state(self) -> dict[str, Any]:
        return {"n_samples": self.n_samples}

    def add_onnx_outputs(self, fitted: FittedForest, graph: Any, combined: str) -> None:
        ratios = graph.add("Div", graph.add("Squeeze", combined, [1]), -self.usual_length)
        unit = 10.0**DECIMALS
        ratios = graph.add("Div", graph.add("Round", graph.add("Mul", ratios, unit)), unit)
        scores = graph.add("Neg", graph.add("Pow", 2.0, ratios))
        # The runtime's power may differ in the last bit, and a training row can be on the offset.
        is_outlier = graph.add("Less", scores, _offset(fitted) - 2 * np.finfo(float).eps)
        graph.add_output("label", graph.add("Where", is_outlier, -1, 1), np.int64)
        graph.add_output("score", scores, np.float64)

    def treelite_step(self) -> tuple[int, str, float]:
        return TREELITE_ISOLATION_FOREST, "exponential_standard_ratio", self.usual_length

    def to_sklearn(self, fitted: FittedForest, trees: list[Any]) -> Any:
        from sklearn.ensemble import IsolationForest

        forest = IsolationForest(n_estimators=len(trees), max_samples=self.n_samples)
        n_columns, tables = trees[0].n_features_in_, [tree.tree_ for tree in trees]
        vars(forest).update(
            estimator_=type(trees[0])(max_features=1),
            estimators_=trees,
            estimators_features_=[np.arange(n_columns)] * len(trees),
            n_features_in_=n_columns,
            max_samples_=self.n_samples,
            offset_=_offset(fitted),
            _max_samples=self.n_samples,
            _max_features=n_columns,
            _average_path_length_per_tree=[average_path_length(t.n_node_samples) for t in tables],
            _decision_path_lengths=[table.compute_node_depths() for table in tables],
        )
        return forest


def _offset(fitted: FittedForest) -> float:
    assert isinstance(fitted.target, Anomalies)
    return fitted.target.offset


class PathLengths(LeafEstimator):
    """Gives each leaf its depth, plus what its rows could expect if the tree went on."""

    needs_all_rows = True  # for the offset

    def estimate(
        self, forest: Forest, dataset: Dataset, n_jobs: int | None
    ) -> tuple[Forest, Predictor]:
        n_samples = forest.bags[-1].sampler.n_draws
        counts = [tree.counts for tree in forest.trees]
        lengths = leaf_depths(forest.trees) + average_path_length(np.concatenate(counts))
        lengths += n_samples == 1  # a lone row is an average one, whose length counts as 1
        lengths.flags.writeable = False
        parts = np.split(lengths[:, None], np.cumsum(list(map(len, counts[:-1])), dtype=int))
        trees = (
            tree._replace(values=values).with_impurities(None)
            for tree, values in zip(forest.trees, parts, strict=True)
        )
        return replace(forest, trees=tuple(trees)), AnomalyScore(n_samples=n_samples)

    def restore(self, forest: Forest, state: dict[str, Any]) -> Predictor:
        require(forest.outputs.width == 1, "an isolation forest has several outputs")
        return AnomalyScore(n_samples=whole_number(state["n_samples"], "n_samples", 1, 2**31))
