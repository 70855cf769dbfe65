"""Estimates work from the sizes alone, so that a seed gives one search on any machine.

The unit is one row searched on one feature at one level of a tree: a nanosecond or two. The
weights were fitted to timings of the benchmark's open tables.
"""

import math
import time

from scipy import sparse

from fastforest._forest.sampling import SHARE_WITHOUT_REPLACEMENT
from fastforest._tuning.space import Point
from fastforest._tuning.trial import Bench

ALLOWED_TREES = 400
"""Of the estimator's own setting. It leaves the estimates a margin below five default fits."""
PARTITION = 6
"""Moving a row to a child, and the other passes that do not depend on the features."""
WALK = 4
"""Routing an out-of-bag row down one level."""
TREE = 20_000
"""The Python around one tree."""
STEP = 600_000
"""The Python around one scoring of a trial."""
SCORE = 20
"""Joining and scoring one value of one row."""
SCORER = 5
"""scikit-learn's scorers check and sort their input, and take about this many times as long."""


class Budget:
    def __init__(self, bench: Bench, deadline: float | None) -> None:
        self.space, self.deadline, self.started = bench.space, deadline, time.perf_counter()
        self.n_rows, self.n_estimators = bench.examples.n_rows, bench.model.n_estimators
        values = bench.examples.training.values
        n_cells = self.n_rows * bench.examples.schema.n_columns
        n_cells = values.nnz if sparse.issparse(values) else n_cells  # type: ignore[union-attr]
        self.scoring = STEP + SCORE * self.n_rows * (bench.outputs.width + 1)
        self.scoring *= 1 if bench.judge.scoring is True else SCORER
        self.reading = 2 * n_cells
        self.n_walks = 4 if bench.model._method() == "median" else 1
        start = self.space.start
        self.allowed = ALLOWED_TREES * max(self.growing(start), self.walking(start))
        self.spent = 0.0

    def shape(self, point: Point) -> tuple[float, float]:
        """The rows in a trial's bag, and the depth of its trees."""
        in_bag = self.space.share_in_bag(point)
        rows = self.n_rows * (SHARE_WITHOUT_REPLACEMENT if self.space.stand_in(point) else in_bag)
        return rows, math.log2(2 + rows / self.space.values(point)[1])

    def growing(self, point: Point) -> float:
        rows, depth = self.shape(point)
        return TREE + rows * depth * (self.space.values(point)[0] + PARTITION)

    def walking(self, point: Point) -> float:
        rows, depth = self.shape(point)
        return (self.n_rows - rows) * depth * WALK

    def cost(self, point: Point, n_trees: int) -> float:
        """Of adding trees to a trial and scoring it."""
        each = self.growing(point) + self.walking(point) * self.n_walks
        return n_trees * each + self.scoring + self.reading

    def limit(self, leader: Point) -> float:
        """All the work that may be spent. A deadline must leave time for the leader's fit."""
        if self.deadline is None or not self.spent:
            return self.allowed
        rate = self.spent / (time.perf_counter() - self.started)
        final_fit = self.n_estimators * self.growing(leader)
        return min(self.allowed, rate * (self.deadline - self.started) - final_fit)
