"""Calibrates prediction intervals on out-of-bag rows.

The intervals of a row are nested. From its median they widen through the quantiles a and 1 - a
to the range of its mates, and then by a margin on both sides. A row's conformity score is how far
that must go to cover its target: -a up to the range, and then the margin. The coverage asked for
picks a quantile of the training rows' out-of-bag scores, as in conformal prediction.
"""

import warnings

import numpy as np

from fastforest._core.threads import map_on_threads
from fastforest._core.trees.forest import Forest
from fastforest._kernels.base.arrays import Cancel
from fastforest._kernels.mates.oob_ranks import OOB_RANK, add_oob_ranks
from fastforest._kinds.quantile.quantiles import TrainingLeaves, threads_for

THREAD_TREES = 8
"""Each thread sums 32 bytes a row, which would outweigh the model with fewer trees than this."""
JUST_UNDER = 1 - 1e-9
"""A level a little lower takes in the targets that lie exactly at it, at either end."""


def conformity_scores(
    forest: Forest,
    training: TrainingLeaves,
    order: np.ndarray,
    groups: np.ndarray | None,
    n_jobs: int | None,
) -> np.ndarray:
    """For each training row, among mates of other groups, in the trees that left it out; or NaN."""
    targets, weights, leaves = training
    groups = None if groups is None else groups.take(order)
    n_threads = min(threads_for(len(targets), n_jobs), 1 + len(leaves) // THREAD_TREES)
    ranks = np.zeros((n_threads, len(targets)), OOB_RANK)
    ranks["lowest"] = len(targets) - 1

    def add(thread: int, tree: int) -> None:
        sampler, seed = forest.bags[tree]
        in_bag = np.zeros(sampler.n_rows, bool)
        in_bag[sampler.held(seed)[0]] = True
        of_tree, n_leaves = leaves[tree].astype(np.int32), len(forest.trees[tree].counts)
        add_oob_ranks(
            of_tree, n_leaves, in_bag.take(order), targets, weights, groups, ranks[thread]
        )

    def add_share(thread: int) -> None:
        for tree in range(thread, len(leaves), n_threads):
            if not cancel.is_set():
                add(thread, tree)

    cancel = Cancel()
    map_on_threads(add_share, range(n_threads), n_threads, cancel if n_threads > 1 else None)
    n_trees, below, above = (ranks[name].sum(axis=0) for name in ("n_trees", "below", "above"))
    margins = np.maximum(
        targets.take(ranks["lowest"].min(axis=0)) - targets,
        targets - targets.take(ranks["highest"].max(axis=0)),
    )
    levels = np.minimum(below, above) / np.maximum(n_trees, 1)
    return np.where(n_trees > 0, np.where(margins > 0, margins, -levels), np.nan)


class Calibration:
    def __init__(self, conformity: np.ndarray, weights: np.ndarray | None) -> None:
        order = np.argsort(conformity, kind="stable")[: np.count_nonzero(~np.isnan(conformity))]
        if not len(order):
            raise ValueError(
                "predict_interval is calibrated on out-of-bag rows that share a leaf with others, "
                "and this forest has none. Fit with bootstrap=True and more rows or trees, or "
                "use predict_quantiles."
            )
        self.conformity = conformity.take(order)
        totals = np.cumsum(np.ones(len(order)) if weights is None else weights.take(order))
        # The row to be predicted counts as one more, which keeps small samples honest.
        self.coverages = totals / (totals[-1] + totals[-1] / len(order))

    def level_and_margin(self, coverage: float) -> tuple[float, float]:
        """The interval runs from quantile `level` to 1 - `level`, with `margin` on each side."""
        if coverage > self.coverages[-1]:
            warnings.warn(
                f"{len(self.conformity):,} out-of-bag rows are too few to calibrate "
                f"coverage={coverage}. These intervals are as wide as covers them all.",
                stacklevel=4,
            )
        score = float(self.conformity.take(self.coverages.searchsorted(coverage), mode="clip"))
        return min(max(-score, 0), 0.5) * JUST_UNDER, max(score, 0)
