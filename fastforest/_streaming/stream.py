"""A fit over the batches that an iterator gives, in this process."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads
from fastforest._core.training.dataset import TrainingSpec
from fastforest._core.training.growing import grow_trees
from fastforest._core.training.progress import OnTree
from fastforest._core.training.recipe import Recipe
from fastforest._core.trees.forest import Forest, Method
from fastforest._core.trees.tree import Tree
from fastforest._estimators.interface import AnyForest, forest_recipe
from fastforest._streaming.classes import ClassSummarizer, ClassSummary
from fastforest._streaming.fitting import fit_in_parts, predict_batch
from fastforest._streaming.summary import (
    Batch,
    DatasetSummary,
    changed_error,
    count_rows,
)
from fastforest._streaming.tree_groups import (
    GROUP_BYTES,
    cut_pieces,
    drawn_rows,
    group_trees,
    join_pieces,
)


def fit_batches(
    estimator: AnyForest,
    read_batches: Callable[[], Iterable[tuple[Any, ...]]],
    *,
    memory: int = GROUP_BYTES,
) -> AnyForest:
    """Fits and returns `estimator`, with the trees that it would grow on all batches at once.

    Each call of `read_batches` must give the same batches anew, as `(X, y)` or
    `(X, y, sample_weight, groups)`. `memory` is the bytes of drawn rows to collect in one pass.
    """
    recipe = forest_recipe(estimator, "A fit in batches")
    return fit_in_parts(estimator, recipe, _Stream(read_batches, memory, recipe.n_jobs))


@dataclass(frozen=True)
class _Stream:
    read_batches: Callable[[], Iterable[tuple[Any, ...]]]
    memory: int
    n_jobs: int | None

    def summarize(self, summarizer: ClassSummarizer) -> Iterator[ClassSummary | None]:
        return (summarizer(Batch(*batch)) for batch in self.read_batches())

    def max_samples(self, summary: DatasetSummary, recipe: Recipe) -> Any:
        return recipe.max_samples

    def reread(self, summary: DatasetSummary) -> Iterator[tuple[int, Batch]]:
        n_batches = 0
        for index, batch in enumerate(self.read_batches()):
            start, stop = summary.span(index)
            if count_rows(batch[0]) != stop - start:
                raise changed_error()
            n_batches += 1
            if stop > start:
                yield index, Batch(*batch)
        if n_batches != len(summary.checksums):
            raise changed_error()

    def grow(self, summary: DatasetSummary, spec: TrainingSpec, on_tree: OnTree) -> list[Tree]:
        n_threads, most_rows = count_threads(self.n_jobs), self.memory / summary.row_bytes
        if 2 * spec.sampler.rows_per_bag > summary.n_rows:
            most_rows = summary.n_rows  # a pass for each tree would save less than half the memory

        def grow_group(seeds: list[int]) -> list[Tree]:
            rows = drawn_rows(spec.sampler, seeds, n_threads)
            pieces = [cut_pieces(summary, *batch, [rows])[0] for batch in self.reread(summary)]
            encoded, own_spec = join_pieces(summary, spec._replace(seeds=seeds), rows, pieces)
            del pieces
            return grow_trees(encoded, own_spec, n_threads, on_tree)

        groups = group_trees(spec, most_rows, n_threads)
        return [tree for seeds in groups for tree in grow_group(seeds)]

    def predict(
        self, summary: DatasetSummary, forest: Forest, method: Method, in_bag: InBag
    ) -> Iterator[tuple[int, np.ndarray]]:
        for index, batch in self.reread(summary):
            yield index, predict_batch(summary, forest, method, in_bag, index, batch, self.n_jobs)
