"""Fills the leaves from the rows that each tree held back, and checks what a file holds."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastforest._core.leaves.estimator import LeafEstimator
from fastforest._core.prediction.aggregation import each_leaf, kernel_table
from fastforest._core.prediction.predictor import Predictor
from fastforest._core.sampling.halves import HalfSampler
from fastforest._core.sampling.in_bag import THREAD_ROWS
from fastforest._core.threads import count_threads, map_on_threads, spans
from fastforest._core.training.dataset import Dataset
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.outputs import Outputs
from fastforest._core.trees.statistics import split_features
from fastforest._core.trees.tree import Tree
from fastforest._data import Columns, take_rows
from fastforest._kernels.analysis.structure import preorder
from fastforest._kernels.categories.orders import with_hidden_levels
from fastforest._kernels.causal.leaves import fill_leaves
from fastforest._kinds.causal.predictor import (
    EffectPredictor,
    half_sampler,
    slopes_and_errors,
)
from fastforest._kinds.causal.recipe import N_MOMENTS, CausalDataset, row_weights
from fastforest._kinds.causal.study import Study
from fastforest._storage.checks import check_range, checked_array, require

LARGEST = np.finfo(float).max


class HonestLeaves(LeafEstimator):
    needs_all_rows = True

    def estimate(
        self, forest: Forest, dataset: Dataset, n_jobs: int | None
    ) -> tuple[Forest, Predictor]:
        assert isinstance(dataset, CausalDataset)
        sampler, values = half_sampler(forest), dataset.encoded.values
        if not isinstance(values, np.ndarray | Columns):
            values = values.tocsr()
        weights = None if sampler.sample_weight is None else row_weights(sampler)

        def fill_half(span: tuple[int, int]) -> tuple[list[Tree], np.ndarray]:
            part = forest.subset(range(*span))
            seeds = [bag.seed for bag in part.bags]
            rows, uses = sampler.uses(seeds)
            held = take_rows(values, rows)
            if isinstance(held, Columns):  # or the leaves that serve new levels would stay empty
                for j in np.flatnonzero(forest.n_codes).tolist():
                    codes = with_hidden_levels(held.arrays[j], forest.n_codes[j], seeds[0], j)
                    held.arrays[j] = codes
            leaves = each_leaf(part, part.leaves, kernel_table(held), 1)
            residuals = dataset.study.residuals.take(rows, axis=0)
            carried = None if weights is None else weights.take(rows)
            trees, totals = [], np.zeros(len(forest.n_codes))
            for tree, own_leaves, own_uses in zip(part.trees, leaves, uses, strict=True):
                shape = preorder(tree.nodes, tree.root)[:2]
                means, gains = fill_leaves(*shape, own_leaves, own_uses, residuals, carried)
                means.flags.writeable = False
                trees.append(tree._replace(values=means).with_impurities(None))
                totals += np.bincount(split_features(tree), gains, len(totals))
            return trees, totals

        n_threads = count_threads(n_jobs) if dataset.n_rows > THREAD_ROWS else 1
        halves = spans(len(forest.trees), sampler.trees_per_half)
        parts, gains = zip(*map_on_threads(fill_half, halves, n_threads), strict=True)
        trees = tuple(tree for part in parts for tree in part)
        outputs = Outputs(forest.outputs.criterion, dataset.target.sizes, False)
        forest = replace(forest, trees=trees, outputs=outputs)
        out_of_bag = slopes_and_errors(forest, kernel_table(values), n_jobs, out_of_bag=True)
        total = np.sum(gains, axis=0)
        return forest, EffectPredictor(study=dataset.study, out_of_bag=out_of_bag, gains=total)

    def restore(self, forest: Forest, state: dict[str, Any]) -> Predictor:
        sampler = forest.bags[0].sampler
        is_honest = isinstance(sampler, HalfSampler) and forest.outputs.width == N_MOMENTS
        require(is_honest, "the trees are not those of a causal forest")
        require(len({bag.sampler for bag in forest.bags}) == 1, "the trees differ in their rows")
        seeds = [bag.seed for bag in forest.bags]
        require(half_sampler(forest).sharing_halves(seeds) == seeds, "the trees are out of order")

        def stored(name: str, least: float, most: float, *shape: int) -> np.ndarray:
            check_range(array := checked_array(state, name, "f8", shape), name, least, most)
            return array

        n_rows, is_binary = sampler.n_rows, state["variances"] is None
        offset, unit = state["offset"], state["unit"]
        require(type(offset) is type(unit) is float, "the effects' scale is not a number")
        require(abs(offset) <= LARGEST and 0 < unit <= LARGEST, "the effects' scale is not finite")
        study = Study(
            stored("residuals", -LARGEST, LARGEST, n_rows, 2),
            None if is_binary else stored("variances", 5e-324, LARGEST, n_rows),
            stored("expected", *((0, 1) if is_binary else (-LARGEST, LARGEST)), n_rows),
            offset,
            unit,
        )
        out_of_bag = checked_array(state, "out_of_bag", "f8", (n_rows, 2))
        require(not (out_of_bag[:, 1] < 0).any(), "a standard error is negative")
        gains = stored("gains", -LARGEST, LARGEST, len(forest.n_codes))
        return EffectPredictor(study=study, out_of_bag=out_of_bag, gains=gains)
