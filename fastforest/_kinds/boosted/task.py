"""The targets as stages see them, and the loss by which everything is chosen."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastforest._core.leaves.calibration import evidence
from fastforest._core.training.encoded import EncodedData
from fastforest._core.trees.outputs import Outputs, class_columns
from fastforest._data import in_safe_unit
from fastforest._kernels.boosting.links import log, softmax

LEAST_SHARE = 1e-12
"""Of a class that has no weight, so that its logit is finite."""
RARE_ROW_WORTH = 8
"""Trees that are sized by all the rows overfit a rare event. From 6 to 16 did about as well."""
LARGEST_STEP = 1.5
"""Of a logit. Newton's step overshoots where rows are full of a class that was thought rare."""
NEWTON_STEPS, OFFSET_PENALTY = 3, 2


@dataclass(frozen=True, eq=False)
class Task:
    """Trees add up to *scores*, which are 0 for a model that knows only the targets' means.

    `origin + unit * scores` is the prediction, or the classes' logits.
    """

    encoded: EncodedData
    """Numbers are standardised, and a class is its column among the scores."""
    outputs: Outputs
    weights: np.ndarray | None
    """For growing trees. An ordinary row has about 1."""
    evidence: np.ndarray
    """For judging them."""
    origin: np.ndarray
    unit: np.ndarray

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        """Numbers in y's unit, or probabilities."""
        values = self.origin + self.unit * scores
        return softmax(values, self.outputs.sizes) if self.outputs.of_classes else values

    def offsets(self, scores: np.ndarray) -> np.ndarray:
        """What to add to the scores, for their predictions to have the targets' mean.

        Small leaves lean toward light rows, and leave too little of a rare class for new rows.
        """
        offsets, outputs = np.zeros(self.outputs.width), self.outputs
        if not outputs.of_classes:
            return np.average(self.encoded.targets - scores, axis=0, weights=self.evidence)
        counts = _class_totals(self.encoded.targets, self.evidence, outputs.width)
        for _ in range(NEWTON_STEPS):
            chances = self.predictions(scores + offsets)
            weighted = self.evidence[:, None] * chances
            errors = counts - np.einsum("ik->k", weighted) - OFFSET_PENALTY * offsets
            curvatures = np.einsum("ik,ik->k", weighted, 1 - chances) + OFFSET_PENALTY
            offsets += damped(errors / curvatures, outputs)
        return centred(offsets, outputs)

    @cached_property
    def n_rows(self) -> int:
        """Those with weight."""
        return int(np.count_nonzero(self.evidence))

    @cached_property
    def n_rare_rows(self) -> int:
        """Those outside the commonest class, summed over the outputs."""
        counts = _class_totals(self.encoded.targets, np.sign(self.evidence), self.outputs.width)
        return int(sum(self.n_rows - each.max() for each in self.outputs.split(counts)))

    @property
    def n_telling_rows(self) -> int:
        """Where nearly all rows are of one class, this many of even classes would tell as much."""
        if not self.outputs.of_classes:
            return self.n_rows
        return min(self.n_rows, RARE_ROW_WORTH * self.n_rare_rows)

    def loss(self, scores: np.ndarray) -> float:
        """The negative log likelihood; for numbers, of normal errors with the best variance."""
        targets = self.encoded.targets
        if self.outputs.of_classes:
            own = np.take_along_axis(self.predictions(scores), targets, axis=1)
            return -np.sum(self.evidence[:, None] * log(own))
        squares = np.sum(self.evidence[:, None] * np.square(scores - targets))
        return self.evidence.sum() / 2 * float(log(max(squares, 1e-300)))


def read_task(encoded: EncodedData, outputs: Outputs, weights: np.ndarray | None) -> Task:
    targets, capped = encoded.targets, None
    if (weights := in_safe_unit(weights)) is not None:
        capped = _capped(weights, targets[:, 0] if outputs.of_classes else np.zeros(len(targets)))
        weights = np.minimum(weights, capped.max() * 1e100) / capped[capped > 0].mean()
    counted = evidence(capped, len(targets))
    shares = counted[:, None] / counted.sum()
    if outputs.of_classes:
        targets, unit = class_columns(targets, outputs.sizes).astype(np.int32), np.ones(1)
        totals = _class_totals(targets, shares[:, 0], outputs.width)
        origin = centred(log(np.maximum(totals, LEAST_SHARE)), outputs)
    else:
        first = targets[counted.argmax()]  # so that a constant's spread is exactly zero
        targets = np.where(shares > 0, targets - first, 0)
        unit = np.abs(targets).max(axis=0)  # squares must not overflow
        targets /= np.where(unit > 0, unit, 1)
        mean = np.sum(shares * targets, axis=0)
        spread = np.sqrt(np.sum(shares * np.square(targets - mean), axis=0))
        targets = (targets - mean) / np.where(spread > 0, spread, 1)
        origin, unit = first + unit * mean, unit * spread
    return Task(replace(encoded, targets=targets), outputs, weights, counted, origin, unit)


def _capped(weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """With each class's few heaviest rows lowered to the next. One row's luck would otherwise
    decide when to stop, which cost 30% where a row had half the weight.
    """
    capped = weights.copy()
    for label in np.unique(labels):
        own = np.sort(weights[rows := (labels == label) & (weights > 0)])
        if len(own):
            capped[rows] = np.minimum(weights[rows], own[-1 - math.isqrt(len(own)) // 4])
    return capped


def _class_totals(columns: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    return np.bincount(columns.ravel(), weights.repeat(columns.shape[1]), width)


def damped(steps: np.ndarray, outputs: Outputs) -> np.ndarray:
    """Each class's own Newton step, cut down so that all can be taken at once (Friedman, 2001)."""
    sizes = np.repeat(outputs.sizes, outputs.sizes)
    return steps.clip(-LARGEST_STEP, LARGEST_STEP) * (1 - 1 / sizes)


def centred(logits: np.ndarray, outputs: Outputs) -> np.ndarray:
    """With each output's adding up to 0, which changes no probability."""
    parts = [part - part.mean(axis=-1, keepdims=True) for part in outputs.split(logits)]
    return np.concatenate(parts, axis=-1)
