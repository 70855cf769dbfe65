"""One setting on trial: the first trees of its forest, and what they say out of bag."""

import sys
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastforest._core.prediction.aggregation import kernel_table, predict
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads
from fastforest._core.training.bags import plan_bags
from fastforest._core.training.builder import ForestBuilder
from fastforest._core.training.dataset import Dataset, TrainingSpec
from fastforest._core.training.growing import grow_trees
from fastforest._core.training.recipe import Recipe
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.tree import Tree
from fastforest._data import in_safe_unit
from fastforest._kernels.base.arrays import Cancel
from fastforest._kernels.grow.sampling import tree_seed
from fastforest._scoring.scores import check_scoring
from fastforest._tuning.scorer import UNSCORED, OutOfBagPrediction, Score, Scorer
from fastforest._tuning.space import Point, Space


@dataclass(eq=False)
class Trial:
    point: Point
    parameters: dict[str, Any]
    is_as_fitted: bool
    """Its trees are those of the final fit, and not grown on other bags."""
    n_trees: int = 0
    estimate: Score = UNSCORED
    trees: list[Tree] = field(default_factory=list)
    predictions: list[OutOfBagPrediction] = field(default_factory=list)
    """Of all the trees, the even ones and the odd ones."""

    def release(self) -> None:
        self.trees, self.predictions = [], []


class TrialRunner:
    """Grows and scores trials. They share seeds, so luck with the bags mostly cancels."""

    def __init__(self, recipe: Recipe, dataset: Dataset, scorer: Scorer) -> None:
        self.recipe, self.dataset, self.scorer = recipe, dataset, scorer
        self.table = kernel_table(dataset.encoded.values)
        self.n_threads = count_threads(recipe.n_jobs)
        self.own_spec = recipe.spec(dataset)
        self.space, self.outputs = Space(recipe, self.own_spec), self.own_spec.settings.outputs
        if not (scorer.scoring is True or scorer.is_brier) or recipe.oob_score:
            check_scoring(scorer.scoring, dataset.target, "scoring")
        self.masks: dict[tuple[Any, ...], tuple[InBag, np.ndarray]] = {}

    def new_trial(self, point: Point) -> Trial:
        return Trial(point, self.space.parameters(point), not self.space.trial_bags(point))

    def share_unmerged(self) -> float:
        """Of a bag's rows, under the estimator's own settings."""
        encoded = self.dataset.encoded
        if not encoded.is_coded:
            return 1
        settings, sampler, weights, _ = self.own_spec
        return ForestBuilder(encoded, settings, weights, 1, Cancel()).share_unmerged(
            0, *sampler.draw(0)
        )

    def spec(self, trial: Trial, recipe: Recipe, seeds: list[int]) -> TrainingSpec:
        spec = recipe.spec(self.dataset, seeds)
        if self.space.share_in_bag(trial.point) < 1 or trial.is_as_fitted:
            return spec
        if (weights := recipe.row_weights(self.dataset)) is None:
            return spec
        # The final fit takes every row, and has weights in the criterion alone. So must this.
        sampler, _ = plan_bags(recipe, self.dataset, np.sign(weights))
        return spec._replace(sampler=sampler, weights=in_safe_unit(weights))

    def extend(self, trial: Trial, n_trees: int) -> None:
        """Brings the trial up to an even number of trees, and scores it."""
        seeds = [tree_seed(self.recipe.random_state, index) for index in range(n_trees)]
        recipe = replace(self.recipe, **trial.parameters | self.space.trial_bags(trial.point))
        spec = self.spec(trial, recipe, seeds)
        new = spec._replace(seeds=seeds[trial.n_trees :])
        trial.trees += grow_trees(self.dataset.encoded, new, self.n_threads)
        forest = spec.assemble(trial.trees, self.dataset.schema.n_codes)
        kind_of_bag = recipe.max_samples, trial.is_as_fitted

        def prediction(first: int, step: int) -> OutOfBagPrediction:
            return self.prediction(forest, range(first, n_trees, step), kind_of_bag)

        if self.recipe.method == "median":  # medians of parts do not give the whole's
            whole, halves = prediction(0, 1), [prediction(0, 2), prediction(1, 2)]
        else:
            halves = [prediction(trial.n_trees, 2), prediction(trial.n_trees + 1, 2)]
            halves = list(map(OutOfBagPrediction.joined, trial.predictions[1:], halves)) or halves
            whole = OutOfBagPrediction.joined(*halves)
        trial.n_trees, trial.predictions = n_trees, [whole, *halves]
        trial.estimate = self.scorer.estimate(whole, halves, self.recipe.n_estimators, self.outputs)
        if self.recipe.verbose:
            setting = ", ".join(f"{name}={value!r}" for name, value in trial.parameters.items())
            print(f"{trial.estimate.expected:.4g} from {n_trees} trees: {setting}", file=sys.stderr)

    def prediction(self, forest: Forest, members: range, kind_of_bag: object) -> OutOfBagPrediction:
        part, n_rows = forest.subset(members), self.dataset.n_rows
        key = members, repr(kind_of_bag)
        if key not in self.masks:
            in_bag = InBag(part.bags, self.n_threads)
            self.masks[key] = in_bag, in_bag.count_out(in_bag.bits(0, n_rows), n_rows)
        in_bag, counts = self.masks[key]
        values = predict(part, self.table, self.recipe.method, self.recipe.n_jobs, in_bag)
        values[np.flatnonzero(counts == 0)] = 0
        return OutOfBagPrediction(values, counts)
