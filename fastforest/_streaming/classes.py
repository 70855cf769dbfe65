"""Finds the rows of the small classes batch by batch, without keeping a label for every row."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastforest._forest.strata import are_small, members, small_limit
from fastforest._streaming.survey import Batch, Findings, Surveyor


class BatchClasses(NamedTuple):
    """Of the rows of one batch that have weight, by label."""

    counts: dict[Any, int]
    places: dict[Any, np.ndarray]
    """Only of the classes that are small in this batch."""


class Look(NamedTuple):
    findings: Findings
    classes: BatchClasses | None


@dataclass(frozen=True)
class ClassSurveyor:
    """Looks at one batch, in any process, and keeps its targets only if bags need them all."""

    surveyor: Surveyor

    def __call__(self, batch: Batch) -> Look | None:
        surveyor = self.surveyor
        keeps_targets = surveyor.keeps_targets or surveyor.of_classes
        if (findings := replace(surveyor, keeps_targets=keeps_targets)(batch)) is None:
            return None
        needs_all = findings.groups is not None or len(findings.distinct) > 1
        if not surveyor.of_classes or surveyor.keeps_targets or needs_all:
            return Look(findings, None)
        assert findings.targets is not None
        codes, labels = findings.targets[:, 0], _keys(findings.distinct[0])
        if findings.weights is None:  # in another order, the strata would merely be of no use
            findings = findings._replace(checksum=None)
        else:
            codes = codes[findings.weights > 0]
        counts = np.bincount(codes, minlength=len(labels))
        marks = (counts > 0) & (counts <= small_limit(np.count_nonzero(counts)))
        places = zip(np.flatnonzero(marks), members(codes, counts, marks), strict=True)
        classes = BatchClasses(
            {label: count for label, count in zip(labels, counts.tolist(), strict=True) if count},
            {labels[code]: rows for code, rows in places},
        )
        return Look(findings._replace(targets=None), classes)


def _keys(labels: np.ndarray) -> list[Any]:
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


class SmallClasses:
    """Takes the batches in order, and forgets the rows of a class once it is not small."""

    def __init__(self) -> None:
        self.n_rows = 0
        self.counts: Counter[Any] = Counter()
        self.places: dict[Any, list[np.ndarray]] = defaultdict(list)

    def add(self, look: Look | None) -> Findings | None:
        """Passes the findings on."""
        if look is None:
            return None
        if look.classes is not None:
            self.counts.update(look.classes.counts)
            limit = small_limit(len(self.counts))
            for label in look.classes.counts:
                if self.counts[label] > limit:
                    self.places.pop(label, None)
                else:
                    self.places[label].append(look.classes.places[label] + self.n_rows)
            self.n_rows += sum(look.classes.counts.values())
        return look.findings

    def result(self, classes: np.ndarray) -> list[np.ndarray]:
        """What `small_classes` gives for the labels of all batches."""
        labels = _keys(classes)
        marks = are_small(np.array([self.counts[label] for label in labels]))
        return [np.concatenate(self.places[labels[code]]) for code in np.flatnonzero(marks)]
