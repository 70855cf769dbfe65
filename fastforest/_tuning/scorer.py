"""Scores a few trees as the full forest would score.

A row meets few of a trial's trees out of bag, and their noise costs deep trees the most. That
cost falls as 1 / trees: exactly for squared errors, and nearly for other scores. So the line
through the scores of half the trees and of all of them is followed to the full number.
"""

import math
from typing import NamedTuple

import numpy as np

from fastforest._core.threads import spans
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.parameters import Scoring
from fastforest._core.trees.outputs import Outputs, class_columns
from fastforest._data import in_safe_unit
from fastforest._scoring.scores import score_values
from fastforest._tuning.predictions import OutOfBagPrediction

FOLDS = 8
"""Of the jackknife. Each costs two scorings, and eight give the noise to about a quarter."""
PRIOR_TREES = 0.3
"""A class has at least this many trees' worth of its overall share. Without that, the zeros among
a few trees' probabilities decide a log loss, which then falls far faster than 1 / trees."""
BRIER = "neg_brier_score"
BLOCK_VALUES = 1 << 19
"""Accuracy and the Brier score are means over rows, and take this many values at a time."""


class Score(NamedTuple):
    measured: float
    expected: float
    """With the full number of trees."""
    reach: float
    """How far the line was followed, in lengths of its measured part."""


UNSCORED = Score(math.nan, -math.inf, 0)


class Scorer:
    def __init__(self, scoring: Scoring, dataset: Dataset, weights: np.ndarray | None) -> None:
        self.scoring, self.dataset, self.weights = scoring, dataset, in_safe_unit(weights)
        self.targets = dataset.encoded.targets
        self.rows = np.arange(dataset.n_rows) if weights is None else np.flatnonzero(weights)
        self.is_brier = dataset.classes is not None and scoring == BRIER
        self.has_floor = dataset.classes is not None and not (scoring is True or self.is_brier)
        """Whether the score may be one that a probability of zero can dominate."""
        self.anchors = self.rows[:0]
        """A row of each class, always scored: some scorers refuse targets that lack one."""
        if self.has_floor:
            firsts = [np.unique(codes, return_index=True)[1] for codes in self.targets.T]
            self.anchors = np.unique(np.concatenate(firsts))
            counts = [np.bincount(codes) for codes in self.targets.T]
            self.class_shares = np.concatenate(counts) / dataset.n_rows

    def score(
        self,
        prediction: OutOfBagPrediction,
        rows: np.ndarray,
        outputs: Outputs,
        prior_trees: float = PRIOR_TREES,
    ) -> float:
        if len(rows) < 2:
            return math.nan
        if not outputs.of_classes or self.has_floor:
            return self._score(prediction, rows, outputs, prior_trees)
        blocks = [
            rows[slice(*span)] for span in spans(len(rows), BLOCK_VALUES // outputs.width + 1)
        ]
        sizes = [len(each) if self.weights is None else self.weights[each].sum() for each in blocks]
        scores = [self._score(prediction, each, outputs, prior_trees) for each in blocks]
        return scores[0] if len(scores) == 1 else float(np.average(scores, weights=sizes))

    def _score(
        self, prediction: OutOfBagPrediction, rows: np.ndarray, outputs: Outputs, prior_trees: float
    ) -> float:
        if len(self.anchors):
            rows = np.concatenate([self.anchors, rows])
        values, targets = prediction.values.take(rows, axis=0), self.targets.take(rows, axis=0)
        weights = None if self.weights is None else self.weights.take(rows)
        if self.is_brier:
            return -_brier_score(values, targets, outputs, weights)
        if self.has_floor:
            counts = prediction.counts.take(rows)[:, None]
            floors = np.divide(prior_trees, counts, out=np.ones(counts.shape), where=counts > 0)
            np.maximum(values, floors * self.class_shares, out=values)
            for shares in outputs.split(values):
                shares /= np.einsum("ij->i", shares)[:, None]
        return float(score_values(self.scoring, self.dataset.target, targets, values, weights))

    def lasting_zeros(
        self,
        whole: OutOfBagPrediction,
        halves: list[OutOfBagPrediction],
        rows: np.ndarray,
        n_trees: int,
        outputs: Outputs,
    ) -> float:
        """Of the rows whose own class has probability 0, the share that keep it in the full forest.

        In each class, -ln(their share) grows about as a power of the trees, which the halves tell.
        """
        columns = class_columns(self.targets.take(rows, axis=0), outputs.sizes)

        def count(prediction: OutOfBagPrediction) -> np.ndarray:
            is_zero = np.take_along_axis(prediction.values.take(rows, axis=0), columns, 1) == 0
            return np.bincount(columns[is_zero], minlength=outputs.width)

        if not (zeros := count(whole)).any():
            return 0
        sizes = np.bincount(columns.ravel(), minlength=outputs.width) + 0.5  # so no share is 1
        halved, found = (count(halves[0]) + count(halves[1])) / 2, zeros > 0
        zeros, halved, sizes = zeros[found], halved[found], sizes[found]
        now, before = np.log(sizes / zeros), np.log(sizes / halved)
        doublings = max(0, math.log2(n_trees / whole.counts.take(rows).mean()))
        lasting = sizes * np.exp(-now * np.minimum(now / before, 2) ** doublings)
        return float(lasting.sum() / zeros.sum())

    def estimate(
        self,
        whole: OutOfBagPrediction,
        halves: list[OutOfBagPrediction],
        n_trees: int,
        outputs: Outputs,
    ) -> Score:
        rows = self.rows[whole.counts.take(self.rows) > 0]
        measured = self.score(whole, rows, outputs)
        if not math.isfinite(measured):
            return UNSCORED._replace(measured=measured)

        def noise(prediction: OutOfBagPrediction) -> float:
            return float(np.mean(1 / prediction.counts.take(rows)))

        halves = [half.filled(whole) for half in halves]
        halved = sum(self.score(half, rows, outputs) for half in halves) / 2
        length = sum(map(noise, halves)) / 2 - noise(whole)
        if length <= 0 or not math.isfinite(halved):
            return Score(measured, measured, 0)
        reach = (noise(whole) - 1 / n_trees) / length
        expected = measured + reach * (measured - halved)
        if self.has_floor and (
            lasting := self.lasting_zeros(whole, halves, rows, n_trees, outputs)
        ):
            expected += lasting * min(0, self.score(whole, rows, outputs, prior_trees=0) - measured)
        return Score(measured, expected, reach)

    def standard_error(
        self, first: OutOfBagPrediction, second: OutOfBagPrediction, outputs: Outputs
    ) -> float:
        """Of the difference between two scores, by leaving out one fold of the rows at a time."""
        rows = self.rows[np.minimum(first.counts, second.counts).take(self.rows) > 0]
        groups = self.dataset.groups
        folds = (rows if groups is None else groups.take(rows)) % FOLDS
        gaps = [
            self.score(first, kept, outputs) - self.score(second, kept, outputs)
            for kept in (rows[folds != fold] for fold in range(FOLDS))
        ]
        return float(np.std(gaps) * math.sqrt(FOLDS - 1))

    def check_direction(self, prediction: OutOfBagPrediction, outputs: Outputs) -> None:
        """Refuses a loss, which the search would make as large as it could."""
        if not callable(self.scoring):
            return
        perfect = self.dataset.target.perfect_values(self.targets)
        rows = self.rows[prediction.counts.take(self.rows) > 0]
        if self.score(OutOfBagPrediction(perfect, prediction.counts), rows, outputs) < self.score(
            prediction, rows, outputs
        ):
            raise ValueError(
                f"scoring={self.scoring!r} rates perfect predictions below the forest's, but tune "
                "looks for the highest score. Negate it, or name a scorer such as "
                "'neg_mean_squared_error'."
            )


def _brier_score(
    values: np.ndarray, codes: np.ndarray, outputs: Outputs, weights: np.ndarray | None
) -> float:
    """As scikit-learn's, which halves it for two classes; the mean over several outputs."""
    values[np.arange(len(values))[:, None], class_columns(codes, outputs.sizes)] -= 1
    scales = np.repeat([1 if size > 2 else 0.5 for size in outputs.sizes], outputs.sizes)
    errors = np.einsum("ij,ij,j->i", values, values, scales)
    return float(np.average(errors, weights=weights)) / len(outputs.sizes)
