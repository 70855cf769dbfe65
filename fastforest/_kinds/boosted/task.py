"""The targets as stages see them, and the loss by which everything is chosen."""

from dataclasses import dataclass, replace

import numpy as np

from fastforest._core.leaves.calibration import evidence
from fastforest._core.training.encoded import EncodedData
from fastforest._core.trees.outputs import Outputs, class_columns
from fastforest._kernels.boosting.links import log, softmax

LEAST_SHARE = 1e-12
"""Of a class that has no weight, so that its logit is finite."""


@dataclass(frozen=True, eq=False)
class Task:
    """Trees add up to *scores*, which are 0 for a model that knows only the targets' means.

    `origin + unit * scores` is the prediction, or the classes' logits.
    """

    encoded: EncodedData
    """Numbers are standardised, and a class is its column among the scores."""
    outputs: Outputs
    weights: np.ndarray | None
    """Those above 0 have a mean of 1."""
    evidence: np.ndarray
    origin: np.ndarray
    unit: np.ndarray

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        """Numbers in y's unit, or probabilities."""
        values = self.origin + self.unit * scores
        return softmax(values, self.outputs.sizes) if self.outputs.of_classes else values

    def loss(self, scores: np.ndarray) -> float:
        """The negative log likelihood; for numbers, of normal errors with the best variance."""
        targets = self.encoded.targets
        if self.outputs.of_classes:
            own = np.take_along_axis(self.predictions(scores), targets, axis=1)
            return -np.sum(self.evidence[:, None] * log(own))
        squares = np.sum(self.evidence[:, None] * np.square(scores - targets))
        return self.evidence.sum() / 2 * float(log(max(squares, 1e-300)))


def read_task(encoded: EncodedData, outputs: Outputs, weights: np.ndarray | None) -> Task:
    targets, counted = encoded.targets, evidence(weights, len(encoded.targets))
    shares = counted[:, None] / counted.sum()
    if weights is not None:
        weights = counted / counted[counted > 0].mean()
    if outputs.of_classes:
        targets, unit = class_columns(targets, outputs.sizes).astype(np.int32), np.ones(1)
        totals = np.bincount(targets.ravel(), shares.repeat(targets.shape[1]), outputs.width)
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


def centred(logits: np.ndarray, outputs: Outputs) -> np.ndarray:
    """With each output's adding up to 0, which changes no probability."""
    parts = [part - part.mean(axis=-1, keepdims=True) for part in outputs.split(logits)]
    return np.concatenate(parts, axis=-1)
