"""A fit over batches whose batches are the partitions of Dask collections."""

import operator
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef
from distributed import Future, as_completed

from fastforest._estimators.ensemble import Ensemble
from fastforest._estimators.examples import Plan
from fastforest._forest.aggregation import Method
from fastforest._forest.forest import Forest
from fastforest._forest.masks import InBag
from fastforest._forest.sampling import count_draws
from fastforest._forest.threads import spans
from fastforest._forest.tree import Tree
from fastforest._streaming.classes import ClassSurveyor, Look
from fastforest._streaming.fitting import OnTree, predict_batch
from fastforest._streaming.survey import Batch, Survey, count_rows
from fastforest._streaming.waves import WAVE_BYTES, cut_pieces, drawn_rows, join_pieces, plan_waves
from fastforest.dask._cluster import Cluster
from fastforest.dask._growing import Plot, grow_on_cluster
from fastforest.dask._partitioning import Partitioning, new_key

DEFAULT_DRAWS = 1_000_000
"""For `max_samples=None`: a tree of this many rows takes about a second, and some megabytes."""
WAVE_SHARE = 8
"""A wave takes at most an eighth of the table, and of a worker's memory: it is held three times."""
SMALL_WAVE_BYTES = 1 << 24
"""Below this, more passes would cost time and save no memory that anyone could miss."""
MISALIGNED = "misaligned"


class Partitions:
    """A `Source`. Each pass computes the partitions again, unless the user has persisted them."""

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

    def survey(self, surveyor: ClassSurveyor) -> list[Look | None]:
        def survey_all(task: Any) -> list[Any]:
            indices = list(range(len(self.parts.batches)))
            found = dict(self._map("survey", task, surveyor, indices))
            return [found[index] for index in indices]

        if self.parts.pair_up() and MISALIGNED not in (found := survey_all(_survey_if_aligned)):
            return found
        self.parts.realign()
        return survey_all(_survey)

    def max_samples(self, survey: Survey, estimator: Ensemble) -> Any:
        most = max(1, min(DEFAULT_DRAWS, int(WAVE_BYTES / survey.row_bytes)))
        usual = count_draws(None, survey.n_rows, estimator.replace)
        if estimator.max_samples is not None or usual <= most:
            return estimator.max_samples
        warnings.warn(
            f"With max_samples=None each tree draws {most:,} of the {survey.n_rows:,} rows, so "
            "that no worker holds them all. Set max_samples to choose another number.",
            stacklevel=4,
        )
        return most

    def grow(self, survey: Survey, plan: Plan, on_tree: OnTree) -> list[Tree]:
        """In rounds: one pass over the partitions gives each worker the rows of one wave."""
        trees: list[Tree] = []
        while seeds := plan.seeds[len(trees) :]:
            workers = self.cluster.workers()
            limits = [worker["memory_limit"] or np.inf for worker in workers.values()]
            room = min(survey.n_rows * survey.row_bytes, *limits) / WAVE_SHARE
            n_threads = min(worker["nthreads"] for worker in workers.values())
            most_rows = min(max(room, SMALL_WAVE_BYTES), WAVE_BYTES * n_threads) / survey.row_bytes
            wave = plan_waves(plan._replace(seeds=seeds), most_rows, n_threads)[0]
            shares = np.array_split(seeds[: len(wave) * len(workers)], len(workers))
            waves = [share.tolist() for share in shares if len(share)]
            lay_plots = partial(self._lay_plots, survey, waves)
            trees += grow_on_cluster(
                self.cluster, _Job(survey, plan), plan, waves, lay_plots, on_tree
            )
        return trees

    def _lay_plots(
        self, survey: Survey, waves: list[list[int]], job: Future, workers: list[str]
    ) -> list[Future]:
        client, cut, piece = self.cluster.client, new_key("cut"), new_key("piece")
        rows = client.map(_draw, [job] * len(waves), waves, pure=False)
        # Waits, or partitions would be read and pile up before anything could use them.
        list(as_completed(rows, loop=client.loop))
        indices = _filled(survey)
        tasks = [Task((cut, i), _cut, job, i, self.parts.batches[i], List(*rows)) for i in indices]
        pieces = [
            Task((piece, wave, i), operator.getitem, TaskRef((cut, i)), wave)
            for wave in range(len(waves))
            for i in indices
        ]
        futures = self.parts.submit(tasks + pieces, [task.key for task in pieces])
        by_wave = [futures[start:stop] for start, stop in spans(len(futures), len(indices))]
        return [
            self.cluster.submit_near(worker, _join, job, *wave)
            for worker, *wave in zip(workers, waves, rows, by_wave, strict=True)
        ]

    def predict(
        self, survey: Survey, forest: Forest, method: Method, in_bag: InBag
    ) -> Iterator[tuple[int, np.ndarray]]:
        predictor = partial(predict_batch, survey, forest, method, in_bag, n_jobs=1)
        return self._map("out-of-bag", operator.call, predictor, _filled(survey))


class _Job:
    """Not a tuple, which Dask would take apart."""

    def __init__(self, survey: Survey, plan: Plan) -> None:
        self.survey, self.plan = survey, plan


def _filled(survey: Survey) -> list[int]:
    return np.flatnonzero(np.diff(survey.starts)).tolist()


def _survey(surveyor: ClassSurveyor, _: int, batch: Batch) -> Look | None:
    return surveyor(batch)


def _survey_if_aligned(surveyor: ClassSurveyor, _: int, batch: Batch) -> Look | str | None:
    lengths = {count_rows(part) for part in batch if part is not None}
    return surveyor(batch) if len(lengths) == 1 else MISALIGNED


def _draw(job: _Job, seeds: list[int]) -> np.ndarray:
    return drawn_rows(job.plan.sampler, seeds)


def _cut(job: _Job, index: int, batch: Batch, rows: list[np.ndarray]) -> list[Any]:
    return cut_pieces(job.survey, index, batch, rows)


def _join(job: _Job, seeds: list[int], rows: np.ndarray, pieces: list[Any]) -> Plot:
    return Plot(*join_pieces(job.survey, job.plan._replace(seeds=seeds), rows, pieces))
