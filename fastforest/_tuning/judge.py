"""Scores a few trees as the full forest would score.

A row meets few of a trial's trees out of bag, and their noise costs deep trees the most. That
cost falls as 1 / trees: exactly for squared errors, and nearly for other scores. So the line
through the scores of half the trees and of all of them is followed to the full number.
"""

import math
from typing import NamedTuple

import numpy as np

from fastforest._estimators.examples import Examples
from fastforest._estimators.out_of_bag import Scoring, score_values
from fastforest._forest.settings import Outputs

FOLDS = 8
"""Of the jackknife. Each costs two scorings, and eight give the noise to about a quarter."""
DOUBT = 0.3
"""Trees' worth of even odds added to each row. Without it, the zeros among a few trees'
probabilities decide a log loss, which then falls far faster than 1 / trees."""
REPEATS = 2
"""Weighted scores take this many rows for each one, so that rounding adds little noise."""


class Guess(NamedTuple):
    """What some trees say out of bag."""

    values: np.ndarray
    """Rows x width. Zeros for a row that no tree left out."""
    counts: np.ndarray
    """The trees that left each row out."""

    def joined(self, other: "Guess") -> "Guess":
        """The mean over the trees of both."""
        counts = self.counts + other.counts
        share = (other.counts / np.maximum(counts, 1))[:, None]
        return Guess(self.values + (other.values - self.values) * share, counts)


class Verdict(NamedTuple):
    measured: float
    expected: float
    """With the full number of trees."""
    reach: float
    """How far the line was followed, in lengths of its measured part."""


UNSCORED = Verdict(math.nan, -math.inf, 0)


class Judge:
    def __init__(self, scoring: Scoring, examples: Examples) -> None:
        self.scoring, self.examples = scoring, examples
        self.targets, weights = examples.training.targets, examples.sample_weight
        self.rows = np.arange(examples.n_rows)
        if weights is not None:  # repeating rows gives weights to scorers that take none
            totals = np.cumsum(weights / weights.max())
            size = REPEATS * examples.n_rows
            self.rows = totals.searchsorted((np.arange(size) + 0.5) * (totals[-1] / size))
        self.anchors = self.rows[:0]
        """A row of each class, always scored: some scorers refuse targets that lack one."""
        if examples.classes is not None and scoring is not True:
            firsts = [np.unique(codes, return_index=True)[1] for codes in self.targets.T]
            self.anchors = np.unique(np.concatenate(firsts))

    def score(self, guess: Guess, rows: np.ndarray, outputs: Outputs) -> float:
        if len(rows) < 2:
            return math.nan
        rows = np.concatenate([self.anchors, rows])
        values, targets = guess.values.take(rows, axis=0), self.targets.take(rows, axis=0)
        if outputs.of_classes and self.scoring is not True:
            doubt = (DOUBT / (guess.counts.take(rows) + DOUBT))[:, None]
            values += doubt * (1 / np.repeat(outputs.sizes, outputs.sizes) - values)
        return float(score_values(self.scoring, values, targets, self.examples.classes, outputs))

    def verdict(self, whole: Guess, halves: list[Guess], n_trees: int, outputs: Outputs) -> Verdict:
        rows = self.rows[whole.counts.take(self.rows) > 0]
        measured = self.score(whole, rows, outputs)
        if not math.isfinite(measured):
            return UNSCORED._replace(measured=measured)

        def noise(guess: Guess) -> float:
            return float(np.mean(1 / guess.counts.take(rows)))

        halves = [_filled(half, whole) for half in halves]
        halved = sum(self.score(half, rows, outputs) for half in halves) / 2
        length = sum(map(noise, halves)) / 2 - noise(whole)
        if length <= 0 or not math.isfinite(halved):
            return Verdict(measured, measured, 0)
        reach = (noise(whole) - 1 / n_trees) / length
        return Verdict(measured, measured + reach * (measured - halved), reach)

    def standard_error(self, first: Guess, second: Guess, outputs: Outputs) -> float:
        """Of the difference between two scores, by leaving out one fold of the rows at a time."""
        rows = self.rows[np.minimum(first.counts, second.counts).take(self.rows) > 0]
        groups = self.examples.groups
        folds = (rows if groups is None else groups.take(rows)) % FOLDS
        gaps = [
            self.score(first, kept, outputs) - self.score(second, kept, outputs)
            for kept in (rows[folds != fold] for fold in range(FOLDS))
        ]
        return float(np.std(gaps) * math.sqrt(FOLDS - 1))

    def check_direction(self, guess: Guess, outputs: Outputs) -> None:
        """Refuses a loss, which the search would make as large as it could."""
        if not callable(self.scoring):
            return
        perfect = self.targets
        if outputs.of_classes:
            codes = zip(self.targets.T, outputs.sizes, strict=True)
            perfect = np.hstack([code[:, None] == np.arange(size) for code, size in codes]) * 1.0
        rows = self.rows[guess.counts.take(self.rows) > 0]
        if self.score(Guess(perfect, guess.counts), rows, outputs) < self.score(
            guess, rows, outputs
        ):
            raise ValueError(
                f"scoring={self.scoring!r} rates perfect predictions below the forest's, but tune "
                "looks for the highest score. Negate it, or name a scorer such as "
                "'neg_mean_squared_error'."
            )


def _filled(half: Guess, whole: Guess) -> Guess:
    """Rows that the half never left out take the other half's answer, to keep the rows the same."""
    absent = np.flatnonzero(half.counts == 0)
    filled = Guess(half.values.copy(), half.counts.copy())
    filled.values[absent], filled.counts[absent] = whole.values[absent], whole.counts[absent]
    return filled
