"""The one way from a dataset to a fitted forest. An executor decides where the work is done."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.prediction.aggregation import kernel_table, predict
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads
from fastforest._core.training.dataset import Dataset, TrainingSpec
from fastforest._core.training.growing import grow_trees
from fastforest._core.training.progress import OnTree, progress_bar
from fastforest._core.training.recipe import Recipe
from fastforest._core.trees.forest import Forest, Method
from fastforest._core.trees.joining import join_forests
from fastforest._core.trees.tree import Tree


class Executor(Protocol):
    """Does the work that needs the training rows, wherever they are."""

    def grow(self, dataset: Dataset, spec: TrainingSpec, on_tree: OnTree) -> list[Tree]:
        """One tree for each seed. `on_tree` is called as each is done."""

    def predict_out_of_bag(
        self, dataset: Dataset, forest: Forest, method: Method, in_bag: InBag
    ) -> np.ndarray:
        """Rows x width, from the trees that left each row out; NaN where none did."""


@dataclass(frozen=True)
class LocalExecutor:
    """Works on this process's threads."""

    n_jobs: int | None

    def grow(self, dataset: Dataset, spec: TrainingSpec, on_tree: OnTree) -> list[Tree]:
        return grow_trees(dataset.encoded, spec, count_threads(self.n_jobs), on_tree)

    def predict_out_of_bag(
        self, dataset: Dataset, forest: Forest, method: Method, in_bag: InBag
    ) -> np.ndarray:
        return predict(forest, kernel_table(dataset.encoded.values), method, self.n_jobs, in_bag)


def train(
    dataset: Dataset,
    recipe: Recipe,
    seeds: Sequence[int],
    executor: Executor,
    earlier: FittedForest | None = None,
) -> FittedForest:
    """Grows a tree for each seed, after those of `earlier`. The result has the dataset's codes."""
    spec, schema = recipe.spec(dataset, seeds), dataset.schema
    if earlier is not None:
        _check_continues(earlier, dataset, spec)
    with progress_bar(len(seeds), recipe.verbose) as on_tree:
        forest = spec.assemble(executor.grow(dataset, spec, on_tree), schema.n_codes)
    if earlier is not None:
        forest, schema = join_forests([earlier.forest, forest], [earlier.schema, schema])
    forest, predictor = recipe.leaf_estimator.estimate(forest, dataset, recipe.n_jobs)
    return FittedForest(forest, schema, dataset.target, predictor, recipe)


def _check_continues(earlier: FittedForest, dataset: Dataset, spec: TrainingSpec) -> None:
    """New trees can join earlier ones only if their leaves mean the same."""
    old, new = earlier.target.plain_classes, dataset.target.plain_classes
    if old != new:
        raise ValueError(f"warm_start needs the same classes throughout: {old} is not {new}.")
    if earlier.outputs != spec.settings.outputs:
        raise ValueError("warm_start needs the same criterion and number of outputs throughout.")
