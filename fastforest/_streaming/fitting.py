"""The steps of a fit over batches, wherever they are; and batches that an iterator gives."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np
from sklearn.base import is_classifier

from fastforest._data import read_groups, read_weights
from fastforest._estimators.bags import draws_by_class
from fastforest._estimators.ensemble import SEEDS_USED, Ensemble
from fastforest._estimators.examples import Examples, Plan
from fastforest._estimators.out_of_bag import check_scoring, out_of_bag_attributes
from fastforest._forest.aggregation import Method, as_table, predict
from fastforest._forest.forest import Forest
from fastforest._forest.growing import grow_trees
from fastforest._forest.masks import InBag
from fastforest._forest.threads import count_threads
from fastforest._forest.training import Training
from fastforest._forest.tree import Tree
from fastforest._merging import check_forest, check_trees_suffice
from fastforest._streaming.classes import ClassSurveyor, Look, SmallClasses
from fastforest._streaming.survey import (
    Batch,
    Survey,
    Surveyor,
    changed_error,
    count_rows,
    join_findings,
)
from fastforest._streaming.waves import WAVE_BYTES, cut_pieces, drawn_rows, join_pieces, plan_waves

AnyForest = TypeVar("AnyForest", bound=Ensemble)
OnTree = Callable[[], object] | None


class Source(Protocol):
    """A table in batches that can be read more than once."""

    def survey(self, surveyor: ClassSurveyor) -> Iterable[Look | None]:
        """What the surveyor finds in each batch, in order."""

    def max_samples(self, survey: Survey, estimator: Ensemble) -> Any:
        """The value of that parameter to draw with."""

    def grow(self, survey: Survey, plan: Plan, on_tree: OnTree) -> list[Tree]:
        """One tree for each of the plan's seeds."""

    def predict(
        self, survey: Survey, forest: Forest, method: Method, in_bag: InBag
    ) -> Iterable[tuple[int, np.ndarray]]:
        """The index and `predict_batch` of each batch that is not empty, in any order."""


def fit_batches(
    estimator: AnyForest,
    read_batches: Callable[[], Iterable[tuple[Any, ...]]],
    *,
    memory: int = WAVE_BYTES,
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
    survey, examples = _survey(estimator, source)

    def grow(_: Training, *arguments: Any) -> list[Tree]:
        *parts, _n_threads, on_tree = arguments
        plan = Plan(*parts)
        if estimator.oob_score:
            check_scoring(estimator.oob_score, survey.classes, plan.settings.outputs)
        return source.grow(survey, plan, on_tree)

    def predict_rows(forest: Forest, in_bag: InBag) -> np.ndarray:
        values = np.empty((survey.n_rows, forest.outputs.width))
        as_fitted = replace(survey, schema=draft._schema)  # without the levels that no tree uses
        for index, part in source.predict(as_fitted, forest, estimator._method(), in_bag):
            values[slice(*survey.span(index))] = part
        return values

    draft = stand_in(estimator, oob_score=False, max_samples=source.max_samples(survey, estimator))
    forest = draft._fit_examples(examples, grow)._forest
    extras = {name: value for name, value in vars(draft).items() if name == SEEDS_USED}
    if scoring := estimator.oob_score:
        extras |= out_of_bag_attributes(
            forest, examples, estimator._method(), scoring, estimator.n_jobs, predict_rows
        )
    return estimator._adopt(forest, draft._schema, examples.classes, extras)


def stand_in(estimator: AnyForest, **parameters: Any) -> AnyForest:
    """A twin with other parameters, which shares the trees but not any later fit."""
    twin = object.__new__(type(estimator))
    twin.__dict__ = vars(estimator) | parameters
    return twin


def _survey(estimator: Ensemble, source: Source) -> tuple[Survey, Examples]:
    """The examples have no features, and have their targets only if the fit needs them all."""
    weighs_classes = getattr(estimator, "class_weight", None) is not None
    surveyor = Surveyor(
        is_classifier(estimator),
        estimator.categorical_features,
        bool(estimator.oob_score) or weighs_classes or draws_by_class(estimator.max_samples),
        estimator._schema if estimator._continues() else None,
    )
    small = SmallClasses()
    survey, found = join_findings(surveyor, map(small.add, source.survey(ClassSurveyor(surveyor))))
    if survey.classes is None:  # the criterion may not suit the range of the targets
        extremes = np.concatenate([each for findings in found for each in findings.distinct])
        estimator._read_targets(extremes, len(extremes))
    parts = [survey.recode(f.distinct, f.targets) for f in found if f.targets is not None]
    targets = np.broadcast_to(np.int32(0), (survey.n_rows, survey.n_outputs))
    training = Training(
        np.empty((0, survey.schema.n_columns)),
        survey.schema.n_codes,
        np.concatenate(parts) if parts else targets,
    )
    weights = read_weights(_join([f.weights for f in found], "sample_weight"), survey.n_rows)
    groups = read_groups(_join([f.groups for f in found], "groups"), survey.n_rows)
    mark = hash(tuple(findings.fingerprint for findings in found)) % 2**64
    listed = None if parts or survey.classes is None else small.result(survey.classes[0])
    return survey, Examples(survey.schema, training, survey.classes, weights, groups, mark, listed)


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
    survey: Survey,
    forest: Forest,
    method: Method,
    in_bag: InBag,
    index: int,
    batch: Batch,
    n_jobs: int | None,
) -> np.ndarray:
    """The out-of-bag values of one batch."""
    table = as_table(survey.read(index, batch)[0])
    return predict(forest, table, method, n_jobs, _InBagFrom(in_bag, survey.span(index)[0]))


@dataclass(frozen=True)
class _Stream:
    read_batches: Callable[[], Iterable[tuple[Any, ...]]]
    memory: int
    n_jobs: int | None

    def survey(self, surveyor: ClassSurveyor) -> Iterator[Look | None]:
        return (surveyor(Batch(*batch)) for batch in self.read_batches())

    def max_samples(self, survey: Survey, estimator: Ensemble) -> Any:
        return estimator.max_samples

    def reread(self, survey: Survey) -> Iterator[tuple[int, Batch]]:
        n_batches = 0
        for index, batch in enumerate(self.read_batches()):
            start, stop = survey.span(index)
            if count_rows(batch[0]) != stop - start:
                raise changed_error()
            n_batches += 1
            if stop > start:
                yield index, Batch(*batch)
        if n_batches != len(survey.checksums):
            raise changed_error()

    def grow(self, survey: Survey, plan: Plan, on_tree: OnTree) -> list[Tree]:
        n_threads, most_rows = count_threads(self.n_jobs), self.memory / survey.row_bytes
        if 2 * plan.sampler.rows_per_bag > survey.n_rows:
            most_rows = survey.n_rows  # a pass for each tree would save less than half the memory

        def grow_wave(seeds: list[int]) -> list[Tree]:
            rows = drawn_rows(plan.sampler, seeds, n_threads)
            pieces = [cut_pieces(survey, *batch, [rows])[0] for batch in self.reread(survey)]
            training, own_plan = join_pieces(survey, plan._replace(seeds=seeds), rows, pieces)
            del pieces
            return grow_trees(training, *own_plan, n_threads, on_tree)

        waves = plan_waves(plan, most_rows, n_threads)
        return [tree for seeds in waves for tree in grow_wave(seeds)]

    def predict(
        self, survey: Survey, forest: Forest, method: Method, in_bag: InBag
    ) -> Iterator[tuple[int, np.ndarray]]:
        for index, batch in self.reread(survey):
            yield index, predict_batch(survey, forest, method, in_bag, index, batch, self.n_jobs)
