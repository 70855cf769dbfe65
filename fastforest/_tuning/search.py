"""Climbs from the estimator's own setting with a few trees a trial, then races the best trials."""

import math
import time
from typing import Any

import numpy as np

from fastforest._core.training.dataset import Dataset
from fastforest._core.training.recipe import Recipe
from fastforest._tuning.budget import Budget
from fastforest._tuning.scorer import Scorer
from fastforest._tuning.space import LONG_MOVES, SHORT_MOVES, Point
from fastforest._tuning.trial import Trial, TrialRunner

FIRST_TREES = 12
"""They leave 99.6% of the rows out at least once."""
CLIMBING_SHARE = 0.55
"""Of the budget. The rest races the finalists."""
FINALISTS = (4, 2, 1)
"""In each round of the race, which doubles their trees. The estimator's own setting runs too."""
REGRESSION_ERRORS, CLASSIFICATION_ERRORS = 1, 2
"""Standard errors by which a setting must beat the estimator's own. On tables of a few hundred
rows, 2 halved the gains in R2, and 1 let a few lucky rows cost accuracy."""

RARE_SHARE = 0.1
FEWEST_RARE = 20
"""A class of fewer rows would call for leaves so large that the trees could learn nothing."""


class Search:
    def __init__(
        self, recipe: Recipe, dataset: Dataset, scorer: Scorer, deadline: float | None
    ) -> None:
        self.runner = TrialRunner(recipe, dataset, scorer)
        self.own = self.runner.new_trial(self.runner.space.start)
        self.trials: dict[Point, Trial] = {self.own.point: self.own}
        started = time.perf_counter()
        self.runner.extend(self.own, FIRST_TREES)
        self.budget = Budget(self.runner, self.own, started, deadline)

    def run(self) -> Trial:
        scorer, outputs = self.runner.scorer, self.runner.outputs
        scorer.check_direction(self.own.predictions[0], outputs)
        if self.own.estimate.expected == -math.inf:
            raise ValueError(
                "tune cannot compare settings: the out-of-bag score is "
                f"{self.own.estimate.measured}. It needs several rows or groups, and a scoring "
                "that is defined on them."
            )
        self.try_large_leaves()
        self.climb()
        best = self.race()
        gain = best.estimate.expected - self.own.estimate.expected
        if gain <= 0:
            return self.own
        noise = scorer.standard_error(best.predictions[0], self.own.predictions[0], outputs)
        errors = (
            CLASSIFICATION_ERRORS
            if outputs.of_classes and not scorer.is_brier
            else REGRESSION_ERRORS
        )
        return best if gain > errors * noise * max(1, best.estimate.reach) else self.own

    def extend(self, trial: Trial, n_trees: int) -> None:
        self.budget.spent += self.budget.cost(trial.point, n_trees - trial.n_trees)
        self.runner.extend(trial, n_trees)

    def ranked(self) -> list[Trial]:
        """Those that went furthest first, and among them the best."""
        return sorted(self.trials.values(), key=lambda t: (-t.n_trees, -t.estimate.expected))

    def try_large_leaves(self) -> None:
        """Gives the climb a second start where a class is rare.

        Its probabilities improve only once a leaf is large enough to expect one of its rows, and
        the steps on the way there look no better than the first.
        """
        dataset = self.runner.dataset
        if dataset.classes is None:
            return
        rarest = min(np.bincount(codes).min() for codes in dataset.encoded.targets.T)
        if rarest > RARE_SHARE * dataset.n_rows:
            return
        point = self.runner.space.with_leaf_size(dataset.n_rows / max(rarest, FEWEST_RARE))
        room = self.budget.limit(self.own.point) - self.budget.spent
        if point not in self.trials and self.budget.cost(point, FIRST_TREES) <= room:
            self.trials[point] = trial = self.runner.new_trial(point)
            self.extend(trial, FIRST_TREES)

    def climb(self) -> None:
        """Tries a neighbour of the best trial that has one left, until the share is spent."""
        moves = LONG_MOVES + SHORT_MOVES
        while True:
            ranked = self.ranked()
            for trial in ranked[FINALISTS[0] + 1 :]:
                if trial is not self.own:
                    trial.release()
            room = CLIMBING_SHARE * self.budget.limit(ranked[0].point) - self.budget.spent
            steps = (
                (point, move)
                for trial in ranked[: FINALISTS[0]]
                for move in moves
                if (point := self.runner.space.moved(trial.point, move)) not in self.trials
                and self.budget.cost(point, FIRST_TREES) <= room
            )
            if (step := next(steps, None)) is None:
                return
            point, move = step
            self.trials[point] = trial = self.runner.new_trial(point)
            self.extend(trial, FIRST_TREES)
            # A move that failed waits for the others of its length.
            moves.remove(move)
            first = 0 if move in LONG_MOVES else len(LONG_MOVES)
            succeeded = trial.estimate.expected > ranked[0].estimate.expected
            moves.insert(first if succeeded else first + len(LONG_MOVES) - 1, move)

    def race(self) -> Trial:
        """The best of the trials that went furthest."""
        for count in FINALISTS:
            ranked = self.ranked()
            n_trees = ranked[0].n_trees
            rivals = [t for t in ranked if t is not self.own and t.n_trees == n_trees][:count]
            room = self.budget.limit(ranked[0].point) - self.budget.spent
            if ranked[0].is_as_fitted and 2 * n_trees <= self.budget.n_estimators:
                room += 2 * n_trees * self.budget.growing(ranked[0].point)  # the final fit's
            while rivals and room < sum(
                self.budget.cost(trial.point, n_trees) for trial in (self.own, *rivals)
            ):
                rivals.pop()
            if not rivals:
                break
            for trial in ranked:
                if trial is not self.own and trial not in rivals:
                    trial.release()
            for trial in (self.own, *rivals):
                self.extend(trial, 2 * n_trees)
        return self.ranked()[0]

    def report(self, chosen: Trial) -> list[dict[str, Any]]:
        def number(score: float) -> float | None:
            return score if math.isfinite(score) else None

        return [
            {
                "params": trial.parameters,
                "n_trees": trial.n_trees,
                "score": number(trial.estimate.expected),
                "oob_score": number(trial.estimate.measured),
                "is_start": trial is self.own,
            }
            for trial in sorted(self.ranked(), key=lambda trial: trial is not chosen)
        ]
