"""Estimates work from sizes, not the clock, so that a seed gives one search on any machine.

The unit is one row searched on one feature at one level of a tree, about 3 ns. The weights were
fitted to timings of the benchmark's open tables.
"""

import math
import time

from scipy import sparse

from fastforest._forest.sampling import SHARE_WITHOUT_REPLACEMENT
from fastforest._tuning.space import LEAF, Point
from fastforest._tuning.trial import Bench, Trial

ALLOWED_FITS = 3.6
"""Of the estimator's own setting. It leaves the estimates a margin below five."""
DEFAULT_TREES = 100
CODING = 4
"""Reading and rank-coding one cell."""
PARTITION = 6
"""Moving a row to a child, and the other passes that do not depend on the features."""
MERGE = 5
"""Drawing a row and merging it with identical ones, which only leaves of one row allow."""
NODE = 150
"""What a split costs however few rows it has."""
WALK = 4
"""Routing an out-of-bag row down one level."""
TREE = 10_000
"""The Python around one tree."""
STEP = 500_000
"""The Python around one fit, or one scoring of a trial."""
SCORE = 12
"""Joining and scoring one value of one row."""
SCORER = 5
"""scikit-learn's scorers check and sort their input, and take about this many times as long."""
MEDIAN = 4
"""Medians walk every tree again in each round, twice, and sort the answers."""


class Budget:
    def __init__(self, bench: Bench, own: Trial, started: float, deadline: float | None) -> None:
        """`own` is the estimator's own setting, whose first trees were begun at `started`."""
        self.space, self.started, self.deadline = bench.space, started, deadline
        self.n_rows, self.n_estimators = bench.examples.n_rows, bench.model.n_estimators
        self.own_leaves = sum(len(tree.counts) for tree in own.trees) / own.n_trees
        self.own_leaf_size = self.space.values(own.point)[LEAF]
        self.share_unmerged = bench.share_unmerged()
        values = bench.examples.training.values
        n_cells = self.n_rows * bench.examples.schema.n_columns
        n_cells = values.nnz if sparse.issparse(values) else n_cells  # type: ignore[union-attr]
        scoring = SCORE * len(bench.judge.rows) * (bench.outputs.width + 1)
        self.each_step = STEP + n_cells + scoring * (1 if bench.judge.scoring is True else SCORER)
        self.n_walks = MEDIAN if bench.model._method() == "median" else 1
        tree = max(self.growing(own.point), self.walking(own.point))
        self.allowed = ALLOWED_FITS * (STEP + CODING * n_cells + DEFAULT_TREES * tree)
        self.spent = self.cost(own.point, own.n_trees)

    def shape(self, point: Point) -> tuple[float, float]:
        """The rows in a trial's bag, and the leaves of its trees. Pure nodes stop a tree early."""
        in_bag, leaf_size = self.space.share_in_bag(point), self.space.values(point)[LEAF]
        rows = self.n_rows * (SHARE_WITHOUT_REPLACEMENT if self.space.stand_in(point) else in_bag)
        most = self.own_leaves * max(1, self.own_leaf_size / leaf_size)
        return rows, 1 + min(rows / leaf_size, most)

    def growing(self, point: Point) -> float:
        (rows, leaves), features = self.shape(point), self.space.values(point)[0]
        each_row = math.log2(leaves) * (features + PARTITION)
        if self.share_unmerged < 1 and self.space.values(point)[LEAF] == 1:
            each_row = MERGE + each_row * self.share_unmerged
        return TREE + NODE * leaves + rows * each_row

    def walking(self, point: Point) -> float:
        rows, leaves = self.shape(point)
        return (self.n_rows - rows) * math.log2(leaves) * WALK

    def cost(self, point: Point, n_trees: int) -> float:
        """Of adding trees to a trial and scoring it."""
        return n_trees * (self.growing(point) + self.walking(point) * self.n_walks) + self.each_step

    def limit(self, leader: Point) -> float:
        """All the work that may be spent. A deadline must leave time for the leader's fit."""
        if self.deadline is None:
            return self.allowed
        rate = self.spent / (time.perf_counter() - self.started)
        final_fit = self.n_estimators * self.growing(leader)
        return min(self.allowed, rate * (self.deadline - self.started) - final_fit)
