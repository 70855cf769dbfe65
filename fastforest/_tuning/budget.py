"""Counts work from sizes, not the clock, so that a seed gives one search on any machine.

The unit is one row searched on one feature at one level of a tree.
"""

import math
import time

from fastforest._core.sampling.sampler import SHARE_WITHOUT_REPLACEMENT
from fastforest._tuning.space import LEAF, Point
from fastforest._tuning.trial import Trial, TrialRunner

ALLOWED_TREES = 400
"""Of the estimator's own setting. It leaves the estimates a margin below five fits of 100."""
MOVING = 6
"""Sending a row one level down, in the bag or out of it, takes as long as this many features."""


class Budget:
    def __init__(
        self, runner: TrialRunner, own: Trial, started: float, deadline: float | None
    ) -> None:
        """`own` is the estimator's own setting, whose first trees were begun at `started`."""
        self.space, self.started, self.deadline = runner.space, started, deadline
        self.n_rows, self.n_estimators = runner.dataset.n_rows, runner.recipe.n_estimators
        self.own_leaves = sum(len(tree.counts) for tree in own.trees) / own.n_trees
        self.own_leaf_size = self.space.values(own.point)[LEAF]
        self.share_unmerged = runner.share_unmerged()
        # Where merged rows make growth nearly free, a few trials must still be affordable.
        self.own_tree = max(self.growing(own.point), self.walking(own.point) / 2)
        self.allowed = ALLOWED_TREES * self.own_tree
        # One more tree for the Python around it, and a move of each value of the two halves.
        self.scoring = self.own_tree + 2 * MOVING * self.n_rows * runner.outputs.width
        self.spent = self.cost(own.point, own.n_trees)

    def shape(self, point: Point) -> tuple[float, float]:
        """The rows in a trial's bag, and the depth of its trees. Pure nodes stop a tree early."""
        in_bag, leaf_size = self.space.share_in_bag(point), self.space.values(point)[LEAF]
        rows = self.n_rows * (SHARE_WITHOUT_REPLACEMENT if self.space.trial_bags(point) else in_bag)
        most = self.own_leaves * max(1, self.own_leaf_size / leaf_size)
        return rows, math.log2(1 + min(rows / leaf_size, most))

    def growing(self, point: Point) -> float:
        (rows, depth), (features, leaf_size, _) = self.shape(point), self.space.values(point)
        unmerged = self.share_unmerged if leaf_size == 1 else 1  # larger leaves forbid merging
        return rows * (MOVING + unmerged * depth * (features + MOVING))

    def walking(self, point: Point) -> float:
        rows, depth = self.shape(point)
        return (self.n_rows - rows) * depth * MOVING

    def cost(self, point: Point, n_trees: int) -> float:
        """Of adding trees to a trial and scoring it."""
        return n_trees * (self.growing(point) + self.walking(point)) + self.scoring

    def limit(self, leader: Point) -> float:
        """All the work that may be spent. A deadline must leave time for the leader's fit."""
        if self.deadline is None:
            return self.allowed
        rate = self.spent / (time.perf_counter() - self.started)
        final_fit = self.n_estimators * self.growing(leader)
        return min(self.allowed, rate * (self.deadline - self.started) - final_fit)
