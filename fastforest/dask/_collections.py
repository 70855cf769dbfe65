"""A fit over batches whose batches are the partitions of Dask collections."""

import operator
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef
from distributed import Future, as_completed

from fastforest._core.sampling.in_bag import InBag
from fastforest._core.sampling.sampler import count_draws
from fastforest._core.threads import spans
from fastforest._core.training.dataset import TrainingSpec
from fastforest._core.training.progress import OnTree
from fastforest._core.training.recipe import Recipe
from fastforest._core.trees.forest import Forest, Method
from fastforest._core.trees.tree import Tree
from fastforest._streaming.classes import ClassSummarizer, ClassSummary
from fastforest._streaming.fitting import predict_batch
from fastforest._streaming.summary import Batch, DatasetSummary, count_rows
from fastforest._streaming.tree_groups import (
    GROUP_BYTES,
    cut_pieces,
    drawn_rows,
    group_trees,
    join_pieces,
)
from fastforest.dask._cluster import Cluster
from fastforest.dask._growing import SharedTable, grow_on_cluster
from fastforest.dask._partitioning import Partitioning, new_key

DEFAULT_DRAWS = 1_000_000
"""For `max_samples=None`: a tree of this many rows takes about a second, and some megabytes."""
GROUP_SHARE = 8
"""A group of trees takes at most this share of the table and of a worker, which holds it thrice."""
SMALL_GROUP_BYTES = 1 << 24
"""Below this, more passes would cost time and save no memory that anyone could miss."""
MISALIGNED = "misaligned"


class Partitions:
    """`Batches`. Each pass computes the partitions again, unless the user has persisted them."""

    def __init__(self, cluster: Cluster, data: Batch) -> None:
        if data.y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        self.cluster, self.parts = cluster, Partitioning(cluster.client, data)

    def _map(self, name: str, task: Any, shared: object, indices: list[int]) -> Iterator[Any]:
        """Calls `task(shared, index, batch)` on these partitions: (index, result) as they end."""

        def submit(sent: Future, places: list[int]) -> list[Future]:
            key = new_key(name)
            chosen = (indices[place] for place in places)
            return self.parts.submit(
                [Task((key, i), task, sent, i, self.parts.batches[i]) for i in chosen]
            )

        results = self.cluster.run(shared, len(indices), submit)
        return ((indices[place], result) for place, result in results)

    def summarize(self, summarizer: ClassSummarizer) -> list[ClassSummary | None]:
        def summarize_all(task: Any) -> list[Any]:
            indices = list(range(len(self.parts.batches)))
            found = dict(self._map("summarize", task, summarizer, indices))
            return [found[index] for index in indices]

        if self.parts.pair_up() and MISALIGNED not in (
            found := summarize_all(_summarize_if_aligned)
        ):
            return found
        self.parts.realign()
        return summarize_all(_summarize)

    def max_samples(self, summary: DatasetSummary, recipe: Recipe) -> Any:
        most = max(1, min(DEFAULT_DRAWS, int(GROUP_BYTES / summary.row_bytes)))
        usual = count_draws(None, summary.n_rows, recipe.replace)
        if recipe.max_samples is not None or usual <= most:
            return recipe.max_samples
        warnings.warn(
            f"With max_samples=None each tree draws {most:,} of the {summary.n_rows:,} rows, so "
            "that no worker holds them all. Set max_samples to choose another number.",
            stacklevel=4,
        )
        return most

    def grow(self, summary: DatasetSummary, spec: TrainingSpec, on_tree: OnTree) -> list[Tree]:
        """In rounds: one pass over the partitions gives each worker the rows of one group."""
        trees: list[Tree] = []
        while seeds := spec.seeds[len(trees) :]:
            workers = self.cluster.workers()
            limits = [worker["memory_limit"] or np.inf for worker in workers.values()]
            room = min(summary.n_rows * summary.row_bytes, *limits) / GROUP_SHARE
            n_threads = min(worker["nthreads"] for worker in workers.values())
            most_rows = (
                min(max(room, SMALL_GROUP_BYTES), GROUP_BYTES * n_threads) / summary.row_bytes
            )
            group = group_trees(spec._replace(seeds=seeds), most_rows, n_threads)[0]
            shares = np.array_split(seeds[: len(group) * len(workers)], len(workers))
            groups = [share.tolist() for share in shares if len(share)]
            share_tables = partial(self._share_tables, summary, groups)
            trees += grow_on_cluster(
                self.cluster, _Job(summary, spec), spec, groups, share_tables, on_tree
            )
        return trees

    def _share_tables(
        self, summary: DatasetSummary, groups: list[list[int]], job: Future, workers: list[str]
    ) -> list[Future]:
        client, cut, piece = self.cluster.client, new_key("cut"), new_key("piece")
        rows = client.map(_draw, [job] * len(groups), groups, pure=False)
        # Waits, or partitions would be read and pile up before anything could use them.
        list(as_completed(rows, loop=client.loop))
        indices = _filled(summary)
        tasks = [Task((cut, i), _cut, job, i, self.parts.batches[i], List(*rows)) for i in indices]
        pieces = [
            Task((piece, group, i), operator.getitem, TaskRef((cut, i)), group)
            for group in range(len(groups))
            for i in indices
        ]
        futures = self.parts.submit(tasks + pieces, [task.key for task in pieces])
        by_group = [futures[start:stop] for start, stop in spans(len(futures), len(indices))]
        return [
            self.cluster.submit_near(worker, _join, job, *group)
            for worker, *group in zip(workers, groups, rows, by_group, strict=True)
        ]

    def predict(
        self, summary: DatasetSummary, forest: Forest, method: Method, in_bag: InBag
    ) -> Iterator[tuple[int, np.ndarray]]:
        predictor = partial(predict_batch, summary, forest, method, in_bag, n_jobs=1)
        return self._map("out-of-bag", operator.call, predictor, _filled(summary))


class _Job:
    """Not a tuple, which Dask would take apart."""

    def __init__(self, summary: DatasetSummary, spec: TrainingSpec) -> None:
        self.summary, self.spec = summary, spec


def _filled(summary: DatasetSummary) -> list[int]:
    return np.flatnonzero(np.diff(summary.starts)).tolist()


def _summarize(summarizer: ClassSummarizer, _: int, batch: Batch) -> ClassSummary | None:
    return summarizer(batch)


def _summarize_if_aligned(
    summarizer: ClassSummarizer, _: int, batch: Batch
) -> ClassSummary | str | None:
    lengths = {count_rows(part) for part in batch if part is not None}
    return summarizer(batch) if len(lengths) == 1 else MISALIGNED


def _draw(job: _Job, seeds: list[int]) -> np.ndarray:
    return drawn_rows(job.spec.sampler, seeds)


def _cut(job: _Job, index: int, batch: Batch, rows: list[np.ndarray]) -> list[Any]:
    return cut_pieces(job.summary, index, batch, rows)


def _join(job: _Job, seeds: list[int], rows: np.ndarray, pieces: list[Any]) -> SharedTable:
    return SharedTable(*join_pieces(job.summary, job.spec._replace(seeds=seeds), rows, pieces))
