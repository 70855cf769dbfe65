"""The cases of each suite: a problem, and the forest that every library is asked for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import synthetic
from benchmarks.data.datasets import DATASETS, load_arrays
from benchmarks.data.problem import Problem
from benchmarks.data.synthetic import blobs, friedman

# Large enough that growth outweighs set-up, small enough that the slowest peer takes seconds.
ROWS = 10_000


@dataclass(frozen=True)
class Forest:
    """A forest in scikit-learn's terms. Whatever `parameters` leaves out is its default."""

    trees: int = 100
    parameters: Mapping[str, Any] = field(default_factory=dict)
    family: str = "RandomForest"


@dataclass(frozen=True)
class Case:
    load: Callable[[], Problem]
    forest: Forest = field(default_factory=Forest)
    batch_sizes: tuple[int, ...] = (1,)


def main_suite(data_dir: Path | None) -> dict[str, Case]:
    return {name: Case(partial(load_arrays, name, data_dir)) for name in DATASETS}


def depths_suite(data_dir: Path | None) -> dict[str, Case]:
    """Every data set at depth 8, and one of each task at the other depths."""
    chosen = [(name, 8) for name in DATASETS]
    chosen += [(name, depth) for name in ("adult", "friedman") for depth in (6, 10, 12)]
    return {
        f"{name}_depth_{depth}": Case(
            partial(load_arrays, name, data_dir), Forest(parameters={"max_depth": depth})
        )
        for name, depth in chosen
    }


def shapes_suite(_: Path | None) -> dict[str, Case]:
    return {
        "200_rows": Case(lambda: blobs(200, n_clusters_per_class=2)),
        "5000_columns": Case(
            lambda: blobs(1_000, n_features=5_000, n_redundant=200, n_clusters_per_class=2)
        ),
        "100_classes": Case(lambda: blobs(ROWS // 2, n_classes=100, n_clusters_per_class=1)),
        "binary_columns": Case(lambda: synthetic.mostly_binary(ROWS)),
        "heavy_ties": Case(lambda: synthetic.heavy_ties(ROWS)),
        "1_percent_positive": Case(lambda: blobs(ROWS, weights=[0.99], flip_y=0)),
        "30_percent_nan": Case(lambda: synthetic.with_gaps(blobs(ROWS), 0.3)),
        "float64": Case(lambda: blobs(ROWS, dtype=np.float64)),
        "fortran_order": Case(lambda: blobs(ROWS).with_features(np.asfortranarray)),
        "pandas_frame": Case(lambda: synthetic.as_frames(blobs(ROWS))),
        "max_depth_8": Case(lambda: blobs(ROWS), Forest(parameters={"max_depth": 8})),
        "min_samples_leaf_20": Case(
            lambda: friedman(ROWS), Forest(parameters={"min_samples_leaf": 20})
        ),
        "10_trees": Case(lambda: blobs(5 * ROWS), Forest(10)),
        "1000_trees": Case(lambda: blobs(ROWS // 10), Forest(1_000)),
        "million_row_batch": Case(
            lambda: blobs(ROWS // 5, test_rows=1_000_000), batch_sizes=(1, 10, 1_000)
        ),
    }


def options_suite(_: Path | None) -> dict[str, Case]:
    classes, numbers = partial(blobs, 3 * ROWS), partial(friedman, 2 * ROWS)

    def forest(family: str = "RandomForest", **parameters: Any) -> Forest:
        return Forest(30, parameters, family)

    return {
        "gini": Case(classes, forest()),
        "entropy": Case(classes, forest(criterion="entropy")),
        "squared_error": Case(numbers, forest()),
        "poisson": Case(lambda: synthetic.counts(2 * ROWS), forest(criterion="poisson")),
        "absolute_error": Case(lambda: friedman(ROWS), forest(criterion="absolute_error")),
        "extra_trees_classifier": Case(lambda: blobs(10 * ROWS), forest("ExtraTrees")),
        "extra_trees_regressor": Case(numbers, forest("ExtraTrees")),
        "sample_weight": Case(lambda: synthetic.with_weights(classes()), forest()),
        "class_weight": Case(lambda: classes(weights=[0.9]), forest(class_weight="balanced")),
        "multi_output": Case(lambda: synthetic.several_targets(2 * ROWS), forest()),
        "30_targets": Case(lambda: synthetic.several_targets(ROWS // 2, 30), Forest(10)),
        "30_outputs_of_2_classes": Case(lambda: synthetic.label_sets(ROWS // 2, 30, 2), forest()),
        "10_outputs_of_50_classes": Case(
            lambda: synthetic.label_sets(ROWS // 2, 10, 50), Forest(10)
        ),
        "2_outputs_of_500_classes": Case(
            lambda: synthetic.label_sets(ROWS // 2, 2, 500), Forest(10)
        ),
        "max_leaf_nodes": Case(classes, forest(max_leaf_nodes=256)),
        "sparse": Case(lambda: synthetic.sparse_rows(2 * ROWS, 2_000, 0.01), forest()),
        "sparse_50000_columns": Case(
            lambda: synthetic.sparse_rows(100_000, 50_000, 0.001), Forest(4)
        ),
    }


SUITES = {
    "main": main_suite,
    "depths": depths_suite,
    "shapes": shapes_suite,
    "options": options_suite,
}
