"""Cuts X, and what comes with each of its rows, into tasks that give the same rows of each."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import dask.array
import numpy as np
from dask import is_dask_collection
from dask.optimization import cull
from dask.task_spec import DataNode, List, Task, TaskRef
from distributed import Client, Future

from fastforest._streaming.summary import Batch, count_rows


def by_rows(collection: Any) -> Any:
    """An array with all columns in each chunk, or a frame whose partitions all exist."""
    if isinstance(collection, dask.array.Array) and collection.ndim > 1:
        return collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    if not hasattr(collection, "ndim") or collection.ndim == 0:
        raise TypeError(f"Expected a Dask array or frame with rows, got {collection!r}.")
    return collection if isinstance(collection, dask.array.Array) else _recounted(collection)


def _recounted(frame: Any) -> Any:
    """Dask reads a few columns of Parquet files into fewer partitions than there are files. Once
    persisted, such a frame still claims one for each file, and tasks on the rest are cancelled.
    """
    from dask.dataframe import from_graph, get_collection_type
    from dask.dataframe.dask_expr.io import FromGraph

    expression = frame.expr
    for part in frame.expr.find_operations(FromGraph):
        if len(keys := part.operand("keys")) != part.npartitions:
            divisions = (None,) * (len(keys) + 1)
            layer, prefix = part.operand("layer"), part.operand("name_prefix")
            repaired = from_graph(layer, part._meta, divisions, keys, prefix)
            expression = expression.substitute(part, repaired.expr)
    return get_collection_type(frame._meta)(expression)


def new_key(name: str) -> str:
    return f"fastforest-{name}-{uuid4().hex}"


class Partitioning:
    """The graph of the collections, and for each partition of X a recipe for its `Batch`.

    The graphs are not optimised one by one: X and y from one frame must go on sharing its tasks,
    or a file would be read twice and a shuffle might order them differently.
    """

    def __init__(self, client: Client, data: Batch) -> None:
        self.client, self.data = client, data
        self.graph: dict[Any, Any] = {}
        self.keys: dict[str, list[Any]] = {}
        self.known_lengths: dict[str, list[int]] = {}
        for name, collection in data._asdict().items():
            if is_dask_collection(collection):
                collection = by_rows(collection)
                parts = np.ravel(np.array(collection.to_delayed(optimize_graph=False), object))
                self.graph.update(parts[0].dask)
                self.keys[name] = [part.key for part in parts]
                if hasattr(collection, "chunks") and not np.isnan(collection.shape[0]):
                    self.known_lengths[name] = list(collection.chunks[0])
        self.batches: list[Task] = []

    def submit(self, tasks: Sequence[Task], wanted: Sequence[Any] | None = None) -> list[Future]:
        """Starts the tasks with the `wanted` keys, or all of them, and what they need."""
        graph = self.graph | {task.key: task for task in tasks}
        keys = [task.key for task in tasks] if wanted is None else list(wanted)
        needed = cull(graph, keys)[0]
        return list(self.client.get(needed, keys, sync=False))

    def pair_up(self) -> bool:
        """Tries partition i of X with partition i of the rest, which needs no pass to count."""
        given = [name for name, each in self.data._asdict().items() if each is not None]
        if len({len(self.keys.get(name, ())) for name in given}) > 1:
            return False
        if len(set(map(tuple, self.known_lengths.values()))) > 1:
            return False
        self._zip({name: list(map(TaskRef, self.keys[name])) for name in given})
        return True

    def realign(self) -> None:
        """Counts all partitions' rows, and cuts the rest where X is cut."""
        ends = {name: np.cumsum([0, *lengths]) for name, lengths in self._lengths().items()}
        n_rows = ends["X"][-1]
        spans = list(zip(ends["X"][:-1].tolist(), ends["X"][1:].tolist(), strict=True))
        columns: dict[str, list[Any]] = {"X": [TaskRef(key) for key in self.keys["X"]]}
        for name, each in self.data._asdict().items():
            if name == "X" or each is None:
                continue
            if name not in ends and not hasattr(each, "iloc"):
                each = np.full(n_rows, each) if np.isscalar(each) else np.asarray(each)
            if (found := ends[name][-1] if name in ends else count_rows(each)) != n_rows:
                raise ValueError(
                    f"Found inconsistent numbers of samples: X has {n_rows:,} rows and {name} "
                    f"has {found:,}."
                )
            columns[name] = [
                self._recut(self.keys[name], ends[name], *span)
                if name in ends
                else DataNode(None, _slice(each, *span))
                for span in spans
            ]
        self._zip(columns)

    def _zip(self, columns: dict[str, list[Any]]) -> None:
        self.batches = [
            Task(None, Batch, **{name: parts[index] for name, parts in columns.items()})
            for index in range(len(self.keys["X"]))
        ]

    def _lengths(self) -> dict[str, list[int]]:
        unknown = [name for name in self.keys if name not in self.known_lengths]
        name = new_key("count")
        keys = [key for each in unknown for key in self.keys[each]]
        tasks = [Task((name, i), count_rows, TaskRef(key)) for i, key in enumerate(keys)]
        counts = iter(self.client.gather(self.submit(tasks)) if tasks else ())
        found = {each: [next(counts) for _ in self.keys[each]] for each in unknown}
        return self.known_lengths | found

    @staticmethod
    def _recut(keys: list[Any], ends: np.ndarray, start: int, stop: int) -> Task:
        overlapping = range(ends.searchsorted(start, "right") - 1, ends.searchsorted(stop))
        slices = [
            Task(None, _slice, TaskRef(keys[i]), max(0, start - int(ends[i])), stop - int(ends[i]))
            for i in overlapping
            if ends[i] < ends[i + 1]
        ]
        return Task(None, _concatenate, List(*slices))


def _slice(data: Any, start: int, stop: int) -> Any:
    return getattr(data, "iloc", data)[start:stop]


def _concatenate(parts: list[Any]) -> Any:
    if parts and hasattr(parts[0], "iloc"):
        import pandas

        return pandas.concat(parts)
    return np.concatenate(parts) if parts else np.empty(0)
