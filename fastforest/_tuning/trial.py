"""One setting on trial: the first trees of its forest, and what they say out of bag."""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from fastforest._data import in_safe_unit
from fastforest._estimators.bags import plan_bags
from fastforest._estimators.ensemble import Ensemble
from fastforest._estimators.examples import Examples, Plan
from fastforest._estimators.out_of_bag import check_scoring
from fastforest._forest.aggregation import as_table, predict
from fastforest._forest.forest import Forest
from fastforest._forest.growing import Nursery, grow_trees
from fastforest._forest.masks import InBag
from fastforest._forest.sampling import Bag
from fastforest._forest.threads import count_threads
from fastforest._forest.tree import Tree
from fastforest._kernels.base.arrays import Cancel
from fastforest._kernels.grow.sampling import tree_seed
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

    def plan(self, trial: Trial, seeds: list[int]) -> Plan:
        scratch, examples = self.scratch, self.examples
        vars(scratch).update(vars(self.model) | trial.parameters | self.space.stand_in(trial.point))
        plan = scratch._plan(examples, seeds)
        if self.space.share_in_bag(trial.point) < 1 or trial.is_as_fitted:
            return plan
        if (weights := scratch._row_weights(examples)) is None:
            return plan
        # The final fit takes every row, and has weights in the criterion alone. So must this.
        sampler, _ = plan_bags(vars(scratch), examples, np.sign(weights))
        return plan._replace(sampler=sampler, weights=in_safe_unit(weights))

    def extend(self, trial: Trial, n_trees: int) -> None:
        """Brings the trial up to an even number of trees, and scores it."""
        seeds = [tree_seed(self.model.random_state, index) for index in range(n_trees)]
        settings, sampler, weights, new = self.plan(trial, seeds[trial.n_trees :])
        max_samples = self.scratch.max_samples
        training = self.examples.training
        trial.trees += grow_trees(training, settings, sampler, weights, new, self.n_threads)
        bags = tuple(Bag(sampler, seed) for seed in seeds)
        forest = Forest(tuple(trial.trees), bags, self.outputs, self.examples.schema.n_codes)

        def guess(first: int, step: int) -> Guess:
            return self.guess(
                forest, range(first, n_trees, step), (max_samples, trial.is_as_fitted)
            )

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

    def guess(self, forest: Forest, members: range, kind_of_bag: object) -> Guess:
        part, n_rows = forest.subset(members), self.examples.n_rows
        key = members, repr(kind_of_bag)
        if key not in self.masks:
            in_bag = InBag(part.bags, self.n_threads)
            self.masks[key] = in_bag, in_bag.count_out(in_bag.bits(0, n_rows), n_rows)
        in_bag, counts = self.masks[key]
        values = predict(part, self.table, self.model._method(), self.model.n_jobs, in_bag)
        values[np.flatnonzero(counts == 0)] = 0
        return Guess(values, counts)
