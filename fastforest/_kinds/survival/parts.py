"""The survival forest's leaf estimator and predictor: the steps of each leaf's hazard."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastforest._core.leaves.estimator import LeafEstimator
from fastforest._core.prediction.predictor import Predictor
from fastforest._core.training.dataset import Dataset
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.tree import narrowed
from fastforest._kernels.survival.curves import STEP
from fastforest._kinds.survival.recipe import distinct_times
from fastforest._storage.checks import check_range, checked_array, require


@dataclass(frozen=True, eq=False, kw_only=True)
class SurvivalPredictor(Predictor):
    times: np.ndarray
    """The distinct times of the training rows, ascending."""
    is_event_time: np.ndarray
    n_leaves: list[int]
    steps: list[np.ndarray] | None
    """Each tree's `STEP` array, as `hazards.pxd` describes it. None with `low_memory`."""

    @cached_property
    def event_times(self) -> np.ndarray:
        return self.times[self.is_event_time]

    def to_state(self) -> dict[str, Any]:
        state = {"times": self.times, "is_event_time": self.is_event_time.view(np.uint8)}
        if self.steps is None:
            return state
        counts = [
            np.bincount(steps["leaf"], minlength=size)
            for steps, size in zip(self.steps, self.n_leaves, strict=True)
        ]
        lasting = np.concatenate([-steps["time"] for steps in self.steps])
        return state | {
            "n_steps": narrowed(np.concatenate(counts)),
            "lasting": lasting.astype(np.min_scalar_type(len(self.times))),
            "hazards": np.concatenate([steps["hazard"] for steps in self.steps]),
        }


@dataclass(frozen=True, eq=False)
class LeafHazards(LeafEstimator):
    """Growth has put the risks in the leaves. This takes the steps that it left on the trees."""

    needs_all_rows = True

    keeps_curves: bool
    earlier: SurvivalPredictor | None
    """Of the trees that a warm start keeps."""

    def estimate(
        self, forest: Forest, dataset: Dataset, n_jobs: int | None
    ) -> tuple[Forest, Predictor]:
        steps = None
        if self.keeps_curves:
            kept = (self.earlier and self.earlier.steps) or []
            steps = kept + [
                np.empty(0, STEP) if tree.steps is None else tree.steps.view(STEP)
                for tree in forest.trees[len(kept) :]
            ]
        forest = replace(forest, trees=tuple(tree._replace(steps=None) for tree in forest.trees))
        return forest, _predictor(forest, *distinct_times(dataset), steps)

    def restore(self, forest: Forest, state: dict[str, Any]) -> Predictor:
        require(forest.outputs.width == 1, "a survival forest has several outputs")
        times = checked_array(state, "times", "f8", (None,))
        check_range(times, "times", 0, np.finfo(float).max)
        require((times[:-1] < times[1:]).all(), "the times are not sorted")
        is_event_time = checked_array(state, "is_event_time", "u1", times.shape) > 0
        require(is_event_time.any(), "there is no event")
        steps = None
        if "n_steps" in state:
            steps = _restore_steps(forest, state, int(is_event_time.sum()))
        return _predictor(forest, times, is_event_time, steps)


def _count_leaves(forest: Forest) -> list[int]:
    return [len(tree.counts) for tree in forest.trees]


def _predictor(
    forest: Forest, times: np.ndarray, is_event_time: np.ndarray, steps: list[np.ndarray] | None
) -> SurvivalPredictor:
    times.flags.writeable = is_event_time.flags.writeable = False  # users get these very arrays
    return SurvivalPredictor(
        times=times, is_event_time=is_event_time, n_leaves=_count_leaves(forest), steps=steps
    )


def _restore_steps(forest: Forest, state: dict[str, Any], n_times: int) -> list[np.ndarray]:
    sizes = _count_leaves(forest)
    n_steps = checked_array(state, "n_steps", "u1 u2 u4", (sum(sizes),))
    ends = np.cumsum(n_steps, dtype=np.int64)
    lasting = checked_array(state, "lasting", "u1 u2 u4", (int(ends[-1]),))
    hazards = checked_array(state, "hazards", "f8", lasting.shape)
    check_range(lasting, "lasting", 1, n_times)
    check_range(hazards, "hazards", 0, 1)
    is_in_order = np.r_[True, lasting[1:] < lasting[:-1], True]
    is_in_order[ends] = True
    require(is_in_order.all(), "a leaf's steps are not in order of time")
    steps = np.empty(len(lasting), STEP)
    steps["leaf"] = np.concatenate([np.arange(size) for size in sizes]).repeat(n_steps)
    steps["time"], steps["hazard"] = -lasting.astype(np.int32), hazards
    return np.split(steps, ends[np.cumsum(sizes[:-1], dtype=np.intp) - 1])
