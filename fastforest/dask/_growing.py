"""Grows trees in short tasks, each on one of a worker's threads."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from distributed import Future, get_worker

from fastforest._core.threads import spans
from fastforest._core.training.dataset import Dataset, TrainingSpec
from fastforest._core.training.encoded import EncodedData
from fastforest._core.training.growing import codes_each_bag, grow_trees
from fastforest._core.training.progress import OnTree
from fastforest._core.training.train import LocalExecutor
from fastforest._core.trees.tree import Tree
from fastforest._streaming.summary import count_bytes
from fastforest.dask._cluster import Cluster

TASK_SIZE = 2_000_000
"""Rows times features drawn: about half a second, which is all that Ctrl-C leaves running."""
TASKS_PER_THREAD = 4
"""Smaller jobs are still cut this finely, so that the threads end together."""


class SharedTable:
    """A table and a spec, which the tasks of one worker share along with its rank coding."""

    def __init__(self, encoded: EncodedData, spec: TrainingSpec) -> None:
        self.encoded, self.spec, self.coding = encoded, spec, threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return SharedTable, (self.encoded, self.spec)

    def __sizeof__(self) -> int:
        """Tells the scheduler what moving it would cost."""
        return count_bytes(self.encoded.values) + self.encoded.targets.nbytes


@dataclass(frozen=True)
class ClusterExecutor(LocalExecutor):
    """Sends a table that is in memory to each worker once. All but the growing stays here."""

    cluster: Cluster

    def grow(self, dataset: Dataset, spec: TrainingSpec, on_tree: OnTree) -> list[Tree]:
        table, seeds = SharedTable(dataset.encoded, spec), [spec.seeds]
        return grow_on_cluster(self.cluster, table, spec, seeds, lambda sent, _: [sent], on_tree)


def grow_seeds(table: SharedTable, seeds: list[int], spare_threads: int) -> list[Tree]:
    encoded, spec, n_threads = table.encoded, table.spec, get_worker().state.nthreads
    if not codes_each_bag(encoded, spec.sampler, len(spec.seeds)):
        with table.coding:  # the worker's other tasks wait here, so their threads are free
            encoded.ranks(spec.settings.random_cuts, n_threads)
    return grow_trees(encoded, spec._replace(seeds=seeds), min(n_threads, spare_threads))


def grow_on_cluster(
    cluster: Cluster,
    shared: object,
    spec: TrainingSpec,
    groups: Sequence[list[int]],
    share_tables: Callable[[Future, list[str]], list[Future]],
    on_tree: OnTree,
) -> list[Tree]:
    """The trees of all groups. `share_tables(sent, workers)` starts each group's table there."""
    n_trees = sum(map(len, groups))
    if n_trees == 0:
        return []
    n_threads = sum(worker["nthreads"] for worker in cluster.workers().values())
    tree_size = spec.sampler.rows_per_bag * spec.settings.max_features
    per_task = max(1, min(TASK_SIZE // tree_size, n_trees // (TASKS_PER_THREAD * n_threads)))
    tasks = [
        (group, seeds[start:stop])
        for group, seeds in enumerate(groups)
        for start, stop in spans(len(seeds), per_task)
    ]

    def submit(sent: Future, indices: list[int]) -> list[Future]:
        workers, futures = list(cluster.workers()), []
        homes = [workers[group % len(workers)] for group in range(len(groups))]
        tables, spare = share_tables(sent, homes), max(1, n_threads // n_trees)
        for index in indices:
            group, seeds = tasks[index]
            # Left to itself, the scheduler would send every table to every worker, or a lone one
            # to none.
            worker = homes[group] if len(groups) > 1 else workers[index % len(workers)]
            futures.append(cluster.submit_near(worker, grow_seeds, tables[group], seeds, spare))
        return futures

    grown = {}
    for index, trees in cluster.run(shared, len(tasks), submit):
        grown[index] = trees
        for _ in trees:
            if on_tree is not None:
                on_tree()
    return [tree for index in sorted(grown) for tree in grown[index]]
