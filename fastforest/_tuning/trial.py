"""One setting on trial: the first trees of its forest, and what they say out of bag."""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from fastforest._estimators.ensemble import Ensemble
from fastforest._estimators.examples import Examples
from fastforest._estimators.out_of_bag import check_scoring
from fastforest._forest.aggregation import as_table, predict
from fastforest._forest.forest import Forest
from fastforest._forest.growing import Nursery, grow_trees
from fastforest._forest.masks import InBag
from fastforest._forest.sampling import Bag
from fastforest._forest.threads import count_threads
from fastforest._forest.tree import Tree
from fastforest._kernels.arrays import Cancel
from fastforest._kernels.sampling import tree_seed
from fastforest._tuning.judge import UNSCORED, Guess, Judge, Verdict
from fastforest._tuning.space import Point, Space


@dataclass(eq=False)
class Trial:
    point: Point
    parameters: dict[str, Any]
    is_as_fitted: bool
    """Its trees are those of the final fit, and not a stand-in's."""
    n_trees: int = 0
    verdict: Verdict = UNSCORED
    trees: list[Tree] = field(default_factory=list)
    guesses: list[Guess] = field(default_factory=list)
    """Of all the trees, the even ones and the odd ones."""

    def release(self) -> None:
        self.trees, self.guesses = [], []


class Bench:
    """Grows and scores trials. They share seeds, so luck with the bags mostly cancels."""

    def __init__(self, model: Ensemble, examples: Examples, judge: Judge) -> None:
        self.model, self.examples, self.judge = model, examples, judge
        self.scratch = clone(model)
        self.table = as_table(examples.training.values)
        self.n_threads = count_threads(model.n_jobs)
        plan = model._plan(examples, [])
        self.space, self.outputs = Space(model, plan), plan.settings.outputs
        if not (judge.scoring is True or judge.is_brier) or model.oob_score:
            check_scoring(judge.scoring, examples.classes, self.outputs)
        self.masks: dict[tuple[Any, ...], tuple[InBag, np.ndarray]] = {}

    def new_trial(self, point: Point) -> Trial:
        return Trial(point, self.space.parameters(point), not self.space.stand_in(point))

    def share_unmerged(self) -> float:
        """Of a bag's rows, under the estimator's own settings."""
        training = self.examples.training
        if not training.is_coded:
            return 1
        settings, sampler, weights, _ = self.model._plan(self.examples, [])
        return Nursery(training, settings, weights, 1, Cancel()).share_unmerged(0, *sampler.draw(0))

    def extend(self, trial: Trial, n_trees: int) -> None:
        """Brings the trial up to an even number of trees, and scores it."""
        changes = trial.parameters | self.space.stand_in(trial.point)
        vars(self.scratch).update(vars(self.model) | changes)
        seeds = [tree_seed(self.model.random_state, index) for index in range(n_trees)]
        settings, sampler, weights, new = self.scratch._plan(self.examples, seeds[trial.n_trees :])
        training = self.examples.training
        trial.trees += grow_trees(training, settings, sampler, weights, new, self.n_threads)
        bags = tuple(Bag(sampler, seed) for seed in seeds)
        forest = Forest(tuple(trial.trees), bags, self.outputs, self.examples.schema.n_codes)

        def guess(first: int, step: int) -> Guess:
            return self.guess(forest, range(first, n_trees, step), changes["max_samples"])

        if self.model._method() == "median":  # medians of parts do not give the whole's
            whole, halves = guess(0, 1), [guess(0, 2), guess(1, 2)]
        else:
            halves = [guess(trial.n_trees, 2), guess(trial.n_trees + 1, 2)]
            halves = list(map(Guess.joined, trial.guesses[1:], halves)) or halves
            whole = Guess.joined(*halves)
        trial.n_trees, trial.guesses = n_trees, [whole, *halves]
        trial.verdict = self.judge.verdict(whole, halves, self.model.n_estimators, self.outputs)
        if self.model.verbose:
            setting = ", ".join(f"{name}={value!r}" for name, value in trial.parameters.items())
            print(f"{trial.verdict.expected:.4g} from {n_trees} trees: {setting}", file=sys.stderr)

    def guess(self, forest: Forest, members: range, max_samples: float | None) -> Guess:
        part, n_rows = forest.subset(members), self.examples.n_rows
        key = members, repr(max_samples)
        if key not in self.masks:
            in_bag = InBag(part.bags, self.n_threads)
            self.masks[key] = in_bag, in_bag.count_out(in_bag.bits(0, n_rows), n_rows)
        in_bag, counts = self.masks[key]
        values = predict(part, self.table, self.model._method(), self.model.n_jobs, in_bag)
        values[np.flatnonzero(counts == 0)] = 0
        return Guess(values, counts)
