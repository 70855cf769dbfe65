"""One setting on trial: the first trees of its forest, and what they say out of bag."""

import sys
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from fastforest._core.prediction.aggregation import each_leaf, kernel_table, predict
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads, spans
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
from fastforest._tuning.predictions import OutOfBagPrediction, sparse_prediction
from fastforest._tuning.scorer import UNSCORED, Score, Scorer
from fastforest._tuning.space import Point, Space

MANY_CLASSES = 32
"""A search holds some 25 predictions at once. With more classes than this, they are sparse."""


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
        spec, is_median = self.spec(trial, recipe, seeds), recipe.method == "median"
        if self.outputs.of_classes and self.outputs.width > MANY_CLASSES:
            halves = self.grow_sparse(trial, spec)
        else:
            new = spec._replace(seeds=seeds[trial.n_trees :])
            trial.trees += grow_trees(self.dataset.encoded, new, self.n_threads)
            forest = spec.assemble(trial.trees, self.dataset.schema.n_codes)
            predict_by = partial(self.prediction, forest, (recipe.max_samples, trial.is_as_fitted))
            first = 0 if is_median else trial.n_trees
            halves = [predict_by(range(first + half, n_trees, 2)) for half in (0, 1)]
        if is_median:  # medians of parts do not give the whole's
            whole = predict_by(range(n_trees))
        else:
            halves = list(map(OutOfBagPrediction.joined, trial.predictions[1:], halves)) or halves
            whole = OutOfBagPrediction.joined(*halves)
        trial.n_trees, trial.predictions = n_trees, [whole, *halves]
        trial.estimate = self.scorer.estimate(whole, halves, self.recipe.n_estimators, self.outputs)
        if self.recipe.verbose:
            setting = ", ".join(f"{name}={value!r}" for name, value in trial.parameters.items())
            print(f"{trial.estimate.expected:.4g} from {n_trees} trees: {setting}", file=sys.stderr)

    def grow_sparse(self, trial: Trial, spec: TrainingSpec) -> list[OutOfBagPrediction]:
        """What the even and the odd new trees say. Each mixed leaf has a number for every class, so
        a few trees are held at a time, and only those of the estimator's own setting are kept.
        """
        each = []
        for span in spans(len(spec.seeds) - trial.n_trees, self.n_threads):
            few = spec._replace(seeds=spec.seeds[trial.n_trees :][slice(*span)])
            trees = grow_trees(self.dataset.encoded, few, self.n_threads)
            forest = few.assemble(trees, self.dataset.schema.n_codes)
            in_bag = InBag(forest.bags, self.n_threads)
            found = each_leaf(forest, forest.leaves, self.table, self.n_threads, in_bag)
            for index, leaves in enumerate(found):
                each.append(
                    sparse_prediction(forest.combined_tree(index, self.recipe.method), leaves)
                )
            if trial.point == self.space.start:
                trial.trees += trees
        return [reduce(OutOfBagPrediction.joined, each[half::2]) for half in (0, 1)]

    def prediction(self, forest: Forest, kind_of_bag: object, members: range) -> OutOfBagPrediction:
        part, n_rows = forest.subset(members), self.dataset.n_rows
        key = members, repr(kind_of_bag)
        if key not in self.masks:
            in_bag = InBag(part.bags, self.n_threads)
            self.masks[key] = in_bag, in_bag.count_out(in_bag.bits(0, n_rows), n_rows)
        in_bag, counts = self.masks[key]
        values = predict(part, self.table, self.recipe.method, self.recipe.n_jobs, in_bag)
        values[np.flatnonzero(counts == 0)] = 0
        return OutOfBagPrediction(values, counts)
