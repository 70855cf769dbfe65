"""The steps of a fit over batches, wherever they are."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from fastforest._core.prediction.aggregation import kernel_table, predict
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.targets import Classes
from fastforest._core.training.bags import draws_by_class
from fastforest._core.training.dataset import Dataset, TrainingSpec
from fastforest._core.training.encoded import EncodedData
from fastforest._core.training.progress import OnTree
from fastforest._core.training.recipe import Recipe
from fastforest._core.trees.forest import Forest, Method
from fastforest._core.trees.tree import Tree
from fastforest._data import read_groups, read_weights
from fastforest._estimators.interface import AnyForest, fit_dataset
from fastforest._streaming.classes import ClassSummarizer, ClassSummary, SmallClasses
from fastforest._streaming.summary import (
    Batch,
    DatasetSummary,
    Summarizer,
    join_summaries,
)


class Batches(Protocol):
    """A table in batches that can be read more than once."""

    def summarize(self, summarizer: ClassSummarizer) -> Iterable[ClassSummary | None]:
        """What the summarizer finds in each batch, in order."""

    def max_samples(self, summary: DatasetSummary, recipe: Recipe) -> Any:
        """The value of that parameter to draw with."""

    def grow(self, summary: DatasetSummary, spec: TrainingSpec, on_tree: OnTree) -> list[Tree]:
        """One tree for seed."""

    def predict(
        self, summary: DatasetSummary, forest: Forest, method: Method, in_bag: InBag
    ) -> Iterable[tuple[int, np.ndarray]]:
        """The index and `predict_batch` of each batch that is not empty, in any order."""


@dataclass(frozen=True)
class BatchExecutor:
    """Reads the batches again for each job, as the dataset holds no features."""

    batches: Batches
    summary: DatasetSummary

    def grow(self, dataset: Dataset, spec: TrainingSpec, on_tree: OnTree) -> list[Tree]:
        return self.batches.grow(self.summary, spec, on_tree)

    def predict_out_of_bag(
        self, dataset: Dataset, forest: Forest, method: Method, in_bag: InBag
    ) -> np.ndarray:
        values = np.empty((dataset.n_rows, forest.outputs.width))
        for index, part in self.batches.predict(self.summary, forest, method, in_bag):
            values[slice(*self.summary.span(index))] = part
        return values


def fit_in_parts(estimator: AnyForest, recipe: Recipe, batches: Batches) -> AnyForest:
    """If it raises, the estimator is left as it was."""
    recipe.require_plain_trees("be fitted in parts")
    if recipe.importance != "impurity":
        raise ValueError(
            f"importance={recipe.importance!r} needs all rows in one process. "
            "Use importance='impurity'."
        )
    summary, dataset = _summarize(recipe, batches)
    recipe = replace(recipe, max_samples=batches.max_samples(summary, recipe))
    return fit_dataset(estimator, dataset, recipe, BatchExecutor(batches, summary))


def _summarize(recipe: Recipe, batches: Batches) -> tuple[DatasetSummary, Dataset]:
    """The dataset has no features, and has its targets only if the fit needs them all."""
    by_class = recipe.class_weight is not None or draws_by_class(recipe.max_samples)
    summarizer = Summarizer(
        isinstance(recipe.target, Classes),
        recipe.categorical_features,
        bool(recipe.oob_score) or by_class,
        recipe.like,
    )
    small = SmallClasses()
    summary, found = join_summaries(
        summarizer, map(small.add, batches.summarize(ClassSummarizer(summarizer)))
    )
    if summary.classes is None:  # the criterion may not suit the range of the targets
        extremes = np.concatenate([each for part in found for each in part.distinct])
        recipe.target.read(extremes, len(extremes))
    parts = [summary.recode(f.distinct, f.targets) for f in found if f.targets is not None]
    targets = np.broadcast_to(np.int32(0), (summary.n_rows, summary.n_outputs))
    encoded = EncodedData(
        np.empty((0, summary.schema.n_columns)),
        summary.schema.n_codes,
        np.concatenate(parts) if parts else targets,
    )
    weights = read_weights(_join([f.weights for f in found], "sample_weight"), summary.n_rows)
    groups = read_groups(_join([f.groups for f in found], "groups"), summary.n_rows)
    mark = hash(tuple(part.fingerprint for part in found)) % 2**64
    listed = None if parts or summary.classes is None else small.result(summary.classes[0])
    target = replace(recipe.target, n_outputs=summary.n_outputs, classes=summary.classes)
    return summary, Dataset(summary.schema, encoded, target, weights, groups, mark, listed)


def _join(parts: list[Any], subject: str) -> np.ndarray | None:
    if all(part is None for part in parts):
        return None
    if any(part is None for part in parts):
        raise ValueError(f"Only some batches have {subject}. Give it for all or for none.")
    return np.concatenate(parts)


class _InBagFrom(InBag):
    """The bags as a batch sees them, whose row 0 is row `first` of the table."""

    def __init__(self, whole: InBag, first: int) -> None:
        self.whole, self.first = whole, first

    def bits(self, start: int, stop: int) -> np.ndarray:
        return self.whole.bits(self.first + start, self.first + stop)


def predict_batch(
    summary: DatasetSummary,
    forest: Forest,
    method: Method,
    in_bag: InBag,
    index: int,
    batch: Batch,
    n_jobs: int | None,
) -> np.ndarray:
    """The out-of-bag values of one batch."""
    table = kernel_table(summary.read(index, batch)[0])
    return predict(forest, table, method, n_jobs, _InBagFrom(in_bag, summary.span(index)[0]))
