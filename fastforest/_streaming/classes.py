"""Finds the rows of the small classes batch by batch, without keeping a label for every row."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastforest._core.sampling.strata import are_small, members, small_limit
from fastforest._data import value_list
from fastforest._streaming.summary import Batch, BatchSummary, Summarizer


class BatchClasses(NamedTuple):
    """Of the rows of one batch that have weight, by label."""

    counts: dict[Any, int]
    places: dict[Any, np.ndarray]
    """Only of the classes that are small in this batch."""


class ClassSummary(NamedTuple):
    summary: BatchSummary
    classes: BatchClasses | None


@dataclass(frozen=True)
class ClassSummarizer:
    """Looks at one batch, in any process, and keeps its targets only if bags need them all."""

    summarizer: Summarizer

    def __call__(self, batch: Batch) -> ClassSummary | None:
        summarizer = self.summarizer
        keeps_targets = summarizer.keeps_targets or summarizer.of_classes
        if (summary := replace(summarizer, keeps_targets=keeps_targets)(batch)) is None:
            return None
        needs_all = summary.groups is not None or len(summary.distinct) > 1
        if not summarizer.of_classes or summarizer.keeps_targets or needs_all:
            return ClassSummary(summary, None)
        assert summary.targets is not None
        codes, labels = summary.targets[:, 0], value_list(summary.distinct[0])
        if summary.weights is None:  # in another order, the strata would merely be of no use
            summary = summary._replace(checksum=None)
        else:
            codes = codes[summary.weights > 0]
        counts = np.bincount(codes, minlength=len(labels))
        marks = (counts > 0) & (counts <= small_limit(np.count_nonzero(counts)))
        places = zip(np.flatnonzero(marks), members(codes, counts, marks), strict=True)
        classes = BatchClasses(
            {label: count for label, count in zip(labels, counts.tolist(), strict=True) if count},
            {labels[code]: rows for code, rows in places},
        )
        return ClassSummary(summary._replace(targets=None), classes)


class SmallClasses:
    """Takes the batches in order, and forgets the rows of a class once it is not small."""

    def __init__(self) -> None:
        self.n_rows = 0
        self.counts: Counter[Any] = Counter()
        self.places: dict[Any, list[np.ndarray]] = defaultdict(list)

    def add(self, batch: ClassSummary | None) -> BatchSummary | None:
        """Passes on the rest of its summary."""
        if batch is None:
            return None
        if batch.classes is not None:
            self.counts.update(batch.classes.counts)
            limit = small_limit(len(self.counts))
            for label in batch.classes.counts:
                if self.counts[label] > limit:
                    self.places.pop(label, None)
                else:
                    self.places[label].append(batch.classes.places[label] + self.n_rows)
            self.n_rows += sum(batch.classes.counts.values())
        return batch.summary

    def result(self, classes: np.ndarray) -> list[np.ndarray]:
        """What `small_classes` gives for the labels of all batches."""
        labels = value_list(classes)
        marks = are_small(np.array([self.counts[label] for label in labels]))
        return [np.concatenate(self.places[labels[code]]) for code in np.flatnonzero(marks)]
