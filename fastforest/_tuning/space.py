"""The settings that a search may try: a ladder of values for each parameter."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastforest._core.training.bags import draws_by_class
from fastforest._core.training.dataset import TrainingSpec
from fastforest._estimators.ensemble import Ensemble

Point = tuple[int, ...]
"""A rung of each ladder."""
Move = tuple[int, int]
"""A ladder, and how many rungs to climb."""

FEATURES, LEAF, SAMPLES = range(3)
LONG_MOVES = [(LEAF, 2), (FEATURES, 2), (FEATURES, -2), (LEAF, -2), (SAMPLES, -2), (SAMPLES, 2)]
"""Larger leaves help most often, and smaller bags least."""
SHORT_MOVES = [(ladder, rungs // 2) for ladder, rungs in LONG_MOVES]

LEAF_SIZES = [digit * 10**power for power in range(7) for digit in (1, 2, 5)]
SHARES = [0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.25, 0.35, 0.5, 0.7, 1.0]
FEWEST_LEAVES = 4
"""Larger leaves or smaller bags than give a tree this many are not worth a trial."""
MOST_IN_BAG = 0.8
"""Fuller bags leave too few rows out to scorer by, so their trials draw `STAND_IN` bags."""
STAND_IN = {"bootstrap": True, "replace": False, "max_samples": None}


class Space:
    """`start` is the estimator's own setting, which keeps the spelling that it was given in."""

    def __init__(self, model: Ensemble, spec: TrainingSpec) -> None:
        settings, sampler = spec.settings, spec.sampler
        self.model, self.n_rows = model, sampler.n_rows
        available = settings.max_features_per_tree
        steps = np.sqrt(2) ** np.arange(-48, 49)
        features = np.clip(np.rint(settings.max_features * steps), 1, available).astype(int)
        leaves = [size for size in LEAF_SIZES if size * FEWEST_LEAVES <= self.n_rows]
        self.replaces = bool(model.bootstrap and model.replace)
        shares = [share for share in SHARES if share * self.n_rows >= FEWEST_LEAVES]
        if not self.replaces:  # the stand-in would make fuller ones all look the same
            shares = [share for share in shares if share <= 0.5]
        share = (sampler.n_draws or sampler.n_units) / sampler.n_units
        if model.max_samples is None and self.replaces:
            share = 1.0  # weights lower the number of draws
        self.is_by_class = draws_by_class(model.max_samples)
        if self.is_by_class:  # one share for all classes would undo their balance
            share, shares = sampler.n_draws / sampler.n_units, []
        own = settings.max_features, settings.min_samples_leaf, share
        others: list[Iterable[Any]] = [features.tolist(), leaves, shares]
        self.ladders = [sorted({value, *rest}) for value, rest in zip(own, others, strict=True)]
        self.start = tuple(map(list.index, self.ladders, own))

    def values(self, point: Point) -> tuple[Any, ...]:
        """Features at a node, rows in a leaf, and draws as a share of the rows."""
        return tuple(ladder[rung] for ladder, rung in zip(self.ladders, point, strict=True))

    def moved(self, point: Point, move: Move) -> Point:
        ladder, rungs = move
        rung = min(max(point[ladder] + rungs, 0), len(self.ladders[ladder]) - 1)
        return (*point[:ladder], rung, *point[ladder + 1 :])

    def with_leaf_size(self, size: float) -> Point:
        """The estimator's own setting, with the largest leaves up to `size` if those are larger."""
        rung = bisect_right(self.ladders[LEAF], size) - 1
        return self.moved(self.start, (LEAF, max(0, rung - self.start[LEAF])))

    def parameters(self, point: Point) -> dict[str, Any]:
        """For `set_params`, in plain Python types."""
        parameters = {}
        for ladder, name in enumerate(("max_features", "min_samples_leaf", "max_samples")):
            is_own = point[ladder] == self.start[ladder]
            value = getattr(self.model, name) if is_own else self.values(point)[ladder]
            parameters[name] = value.item() if isinstance(value, np.generic) else value
        if not self.model.bootstrap and parameters["max_samples"] is not None:
            parameters |= {"bootstrap": True, "replace": False}
        return parameters

    def share_in_bag(self, point: Point) -> float:
        share = self.values(point)[SAMPLES]
        return float(-np.expm1(-share)) if self.replaces else share

    def stand_in(self, point: Point) -> dict[str, Any]:
        """What must change for the setting to have out-of-bag rows."""
        is_full = self.share_in_bag(point) > MOST_IN_BAG and not self.is_by_class
        return STAND_IN if is_full else {}
