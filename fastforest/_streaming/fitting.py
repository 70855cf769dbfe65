"""The steps of a fit over batches, wherever they are; and batches that an iterator gives."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np
from sklearn.base import is_classifier

from fastforest._core.prediction.aggregation import Method, kernel_table, predict
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads
from fastforest._core.training.bags import draws_by_class
from fastforest._core.training.dataset import Dataset, TrainingSpec
from fastforest._core.training.encoded import EncodedData
from fastforest._core.training.growing import grow_trees
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.tree import Tree
from fastforest._data import read_groups, read_weights
from fastforest._estimators.ensemble import SEEDS_USED, Ensemble
from fastforest._estimators.out_of_bag import check_scoring, out_of_bag_attributes
from fastforest._merging import check_forest, check_trees_suffice
from fastforest._streaming.classes import ClassSummarizer, Look, SmallClasses
from fastforest._streaming.summary import (
    Batch,
    DatasetSummary,
    Summarizer,
    changed_error,
    count_rows,
    join_summaries,
)
from fastforest._streaming.tree_groups import (
    GROUP_BYTES,
    cut_pieces,
    drawn_rows,
    group_trees,
    join_pieces,
)

AnyForest = TypeVar("AnyForest", bound=Ensemble)
OnTree = Callable[[], object] | None


class Source(Protocol):
    """A table in batches that can be read more than once."""

    def summary(self, summarizer: ClassSummarizer) -> Iterable[Look | None]:
        """What the summarizer finds in each batch, in order."""

    def max_samples(self, summary: DatasetSummary, estimator: Ensemble) -> Any:
        """The value of that parameter to draw with."""

    def grow(self, summary: DatasetSummary, spec: TrainingSpec, on_tree: OnTree) -> list[Tree]:
        """One tree for each of the plan's seeds."""

    def predict(
        self, summary: DatasetSummary, forest: Forest, method: Method, in_bag: InBag
    ) -> Iterable[tuple[int, np.ndarray]]:
        """The index and `predict_batch` of each batch that is not empty, in any order."""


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
    check_forest(estimator, "A fit in batches")
    return fit_source(estimator, _Stream(read_batches, memory, estimator.n_jobs))


def fit_source(estimator: AnyForest, source: Source) -> AnyForest:
    """If it raises, the estimator is left as it was."""
    estimator._check_parameters()
    check_trees_suffice(estimator, "be fitted in parts")
    if kind := estimator._measured_importance():
        raise ValueError(
            f"importance={kind!r} needs all rows in one process. Use importance='impurity'."
        )
    summary, dataset = _summarize(estimator, source)

    def grow(_: EncodedData, *arguments: Any) -> list[Tree]:
        *parts, _n_threads, on_tree = arguments
        spec = TrainingSpec(*parts)
        if estimator.oob_score:
            check_scoring(estimator.oob_score, summary.classes, spec.settings.outputs)
        return source.grow(summary, spec, on_tree)

    def predict_rows(forest: Forest, in_bag: InBag) -> np.ndarray:
        values = np.empty((summary.n_rows, forest.outputs.width))
        as_fitted = replace(summary, schema=draft._schema)  # without the levels that no tree uses
        for index, part in source.predict(as_fitted, forest, estimator._method(), in_bag):
            values[slice(*summary.span(index))] = part
        return values

    draft = stand_in(estimator, oob_score=False, max_samples=source.max_samples(summary, estimator))
    forest = draft._fit_examples(dataset, grow)._forest
    extras = {name: value for name, value in vars(draft).items() if name == SEEDS_USED}
    if scoring := estimator.oob_score:
        extras |= out_of_bag_attributes(
            forest, dataset, estimator._method(), scoring, estimator.n_jobs, predict_rows
        )
    return estimator._adopt(forest, draft._schema, dataset.classes, extras)


def stand_in(estimator: AnyForest, **parameters: Any) -> AnyForest:
    """A twin with other parameters, which shares the trees but not any later fit."""
    twin = object.__new__(type(estimator))
    twin.__dict__ = vars(estimator) | parameters
    return twin


def _summarize(estimator: Ensemble, source: Source) -> tuple[DatasetSummary, Dataset]:
    """The dataset have no features, and have their targets only if the fit needs them all."""
    weighs_classes = getattr(estimator, "class_weight", None) is not None
    summarizer = Summarizer(
        is_classifier(estimator),
        estimator.categorical_features,
        bool(estimator.oob_score) or weighs_classes or draws_by_class(estimator.max_samples),
        estimator._schema if estimator._continues() else None,
    )
    small = SmallClasses()
    summary, found = join_summaries(
        summarizer, map(small.add, source.summary(ClassSummarizer(summarizer)))
    )
    if summary.classes is None:  # the criterion may not suit the range of the targets
        extremes = np.concatenate(
            [each for part_summary in found for each in part_summary.distinct]
        )
        estimator._read_targets(extremes, len(extremes))
    parts = [summary.recode(f.distinct, f.targets) for f in found if f.targets is not None]
    targets = np.broadcast_to(np.int32(0), (summary.n_rows, summary.n_outputs))
    encoded = EncodedData(
        np.empty((0, summary.schema.n_columns)),
        summary.schema.n_codes,
        np.concatenate(parts) if parts else targets,
    )
    weights = read_weights(_join([f.weights for f in found], "sample_weight"), summary.n_rows)
    groups = read_groups(_join([f.groups for f in found], "groups"), summary.n_rows)
    mark = hash(tuple(part_summary.fingerprint for part_summary in found)) % 2**64
    listed = None if parts or summary.classes is None else small.result(summary.classes[0])
    return summary, Dataset(summary.schema, encoded, summary.classes, weights, groups, mark, listed)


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


@dataclass(frozen=True)
class _Stream:
    read_batches: Callable[[], Iterable[tuple[Any, ...]]]
    memory: int
    n_jobs: int | None

    def summary(self, summarizer: ClassSummarizer) -> Iterator[Look | None]:
        return (summarizer(Batch(*batch)) for batch in self.read_batches())

    def max_samples(self, summary: DatasetSummary, estimator: Ensemble) -> Any:
        return estimator.max_samples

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
            encoded, own_plan = join_pieces(summary, spec._replace(seeds=seeds), rows, pieces)
            del pieces
            return grow_trees(encoded, *own_plan, n_threads, on_tree)

        groups = group_trees(spec, most_rows, n_threads)
        return [tree for seeds in groups for tree in grow_group(seeds)]

    def predict(
        self, summary: DatasetSummary, forest: Forest, method: Method, in_bag: InBag
    ) -> Iterator[tuple[int, np.ndarray]]:
        for index, batch in self.reread(summary):
            yield index, predict_batch(summary, forest, method, in_bag, index, batch, self.n_jobs)
