"""Grows trees in short tasks, each on one of a worker's threads."""

import threading
from collections.abc import Callable, Sequence

from distributed import Future, get_worker

from fastforest._estimators.examples import Plan
from fastforest._forest.growing import codes_each_bag, grow_trees
from fastforest._forest.threads import spans
from fastforest._forest.training import Training
from fastforest._forest.tree import Tree
from fastforest._streaming.fitting import OnTree
from fastforest._streaming.survey import count_bytes
from fastforest.dask._cluster import Cluster

TASK_SIZE = 2_000_000
"""Rows times features drawn: about half a second, which is all that Ctrl-C leaves running."""
TASKS_PER_THREAD = 4
"""Smaller jobs are still cut this finely, so that the threads end together."""


class Plot:
    """A table and a plan, which the tasks of one worker share along with its rank coding."""

    def __init__(self, training: Training, plan: Plan) -> None:
        self.training, self.plan, self.coding = training, plan, threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Plot, (self.training, self.plan)

    def __sizeof__(self) -> int:
        """Tells the scheduler what moving it would cost."""
        return count_bytes(self.training.values) + self.training.targets.nbytes


def grow_seeds(plot: Plot, seeds: list[int], spare_threads: int) -> list[Tree]:
    training, plan, n_threads = plot.training, plot.plan, get_worker().state.nthreads
    if not codes_each_bag(training, plan.sampler, len(plan.seeds)):
        with plot.coding:  # the worker's other tasks wait here, so their threads are free
            training.ranks(plan.settings.random_cuts, n_threads)
    return grow_trees(training, *plan._replace(seeds=seeds), min(n_threads, spare_threads))


def grow_on_cluster(
    cluster: Cluster,
    shared: object,
    plan: Plan,
    waves: Sequence[list[int]],
    lay_plots: Callable[[Future, list[str]], list[Future]],
    on_tree: OnTree,
) -> list[Tree]:
    """The trees of all waves. `lay_plots(sent, workers)` starts a `Plot` a wave, on those."""
    n_trees = sum(map(len, waves))
    if n_trees == 0:
        return []
    n_threads = sum(worker["nthreads"] for worker in cluster.workers().values())
    tree_size = plan.sampler.rows_per_bag * plan.settings.max_features
    per_task = max(1, min(TASK_SIZE // tree_size, n_trees // (TASKS_PER_THREAD * n_threads)))
    tasks = [
        (wave, seeds[start:stop])
        for wave, seeds in enumerate(waves)
        for start, stop in spans(len(seeds), per_task)
    ]

    def submit(sent: Future, indices: list[int]) -> list[Future]:
        workers, futures = list(cluster.workers()), []
        homes = [workers[wave % len(workers)] for wave in range(len(waves))]
        plots, spare = lay_plots(sent, homes), max(1, n_threads // n_trees)
        for index in indices:
            wave, seeds = tasks[index]
            # Left to itself, the scheduler would send every plot to every worker, or a lone one
            # to none.
            worker = homes[wave] if len(waves) > 1 else workers[index % len(workers)]
            futures.append(cluster.submit_near(worker, grow_seeds, plots[wave], seeds, spare))
        return futures

    grown = {}
    for index, trees in cluster.run(shared, len(tasks), submit):
        grown[index] = trees
        for _ in trees:
            if on_tree is not None:
                on_tree()
    return [tree for index in sorted(grown) for tree in grown[index]]
