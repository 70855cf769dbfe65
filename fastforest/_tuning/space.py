"""The settings that a search may try: a grid of values for each parameter."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastforest._core.training.bags import draws_by_class
from fastforest._core.training.dataset import TrainingSpec
from fastforest._core.training.recipe import Recipe

Point = tuple[int, ...]
"""A place in each grid."""
Move = tuple[int, int]
"""A grid, and how many places to move along it."""

FEATURES, LEAF, SAMPLES = range(3)
LONG_MOVES = [(LEAF, 2), (FEATURES, 2), (FEATURES, -2), (LEAF, -2), (SAMPLES, -2), (SAMPLES, 2)]
"""Larger leaves help most often, and smaller bags least."""
SHORT_MOVES = [(grid, distance // 2) for grid, distance in LONG_MOVES]

LEAF_SIZES = [digit * 10**power for power in range(7) for digit in (1, 2, 5)]
SHARES = [0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.25, 0.35, 0.5, 0.7, 1.0]
FEWEST_LEAVES = 4
"""Larger leaves or smaller bags than give a tree this many are not worth a trial."""
MOST_IN_BAG = 0.8
"""Fuller bags leave too few rows out to scorer by, so their trials draw these."""
TRIAL_BAGS = {"bootstrap": True, "replace": False, "max_samples": None}


class Space:
    """`start` is the estimator's own setting, which keeps the spelling that it was given in."""

    def __init__(self, recipe: Recipe, spec: TrainingSpec) -> None:
        settings, sampler = spec.settings, spec.sampler
        self.recipe, self.n_rows = recipe, sampler.n_rows
        available = settings.max_features_per_tree
        steps = np.sqrt(2) ** np.arange(-48, 49)
        features = np.clip(np.rint(settings.max_features * steps), 1, available).astype(int)
        leaves = [size for size in LEAF_SIZES if size * FEWEST_LEAVES <= self.n_rows]
        self.replaces = bool(recipe.bootstrap and recipe.replace)
        shares = [share for share in SHARES if share * self.n_rows >= FEWEST_LEAVES]
        if not self.replaces:  # those bags would make fuller ones all look the same
            shares = [share for share in shares if share <= 0.5]
        share = (sampler.n_draws or sampler.n_units) / sampler.n_units
        if recipe.max_samples is None and self.replaces:
            share = 1.0  # weights lower the number of draws
        self.is_by_class = draws_by_class(recipe.max_samples)
        if self.is_by_class:  # one share for all classes would undo their balance
            share, shares = sampler.n_draws / sampler.n_units, []
        own = settings.max_features, settings.min_samples_leaf, share
        others: list[Iterable[Any]] = [features.tolist(), leaves, shares]
        self.grids = [sorted({value, *rest}) for value, rest in zip(own, others, strict=True)]
        self.start = tuple(map(list.index, self.grids, own))

    def values(self, point: Point) -> tuple[Any, ...]:
        """Features at a node, rows in a leaf, and draws as a share of the rows."""
        return tuple(grid[place] for grid, place in zip(self.grids, point, strict=True))

    def moved(self, point: Point, move: Move) -> Point:
        grid, distance = move
        place = min(max(point[grid] + distance, 0), len(self.grids[grid]) - 1)
        return (*point[:grid], place, *point[grid + 1 :])

    def with_leaf_size(self, size: float) -> Point:
        """The estimator's own setting, with the largest leaves up to `size` if those are larger."""
        place = bisect_right(self.grids[LEAF], size) - 1
        return self.moved(self.start, (LEAF, max(0, place - self.start[LEAF])))

    def parameters(self, point: Point) -> dict[str, Any]:
        """For `set_params`, in plain Python types."""
        parameters = {}
        for grid, name in enumerate(("max_features", "min_samples_leaf", "max_samples")):
            is_own = point[grid] == self.start[grid]
            value = getattr(self.recipe, name) if is_own else self.values(point)[grid]
            parameters[name] = value.item() if isinstance(value, np.generic) else value
        if not self.recipe.bootstrap and parameters["max_samples"] is not None:
            parameters |= {"bootstrap": True, "replace": False}
        return parameters

    def share_in_bag(self, point: Point) -> float:
        share = self.values(point)[SAMPLES]
        return float(-np.expm1(-share)) if self.replaces else share

    def trial_bags(self, point: Point) -> dict[str, Any]:
        """What must change for the setting to have out-of-bag rows."""
        is_full = self.share_in_bag(point) > MOST_IN_BAG and not self.is_by_class
        return TRIAL_BAGS if is_full else {}
