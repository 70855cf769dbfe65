"""Grows stages. A stage has a tree for each bag, fitted to what that bag's earlier trees left.

So a bag's trees form a chain that never sees the fold it leaves out, and the loss there is honest.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastforest._core.prediction.aggregation import each_leaf, kernel_table
from fastforest._core.sampling.folds import FoldSampler
from fastforest._core.sampling.sampler import Bag
from fastforest._core.threads import map_on_threads
from fastforest._core.training.builder import ForestBuilder
from fastforest._core.training.settings import Settings
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.outputs import Outputs, numbers
from fastforest._core.trees.tree import Tree
from fastforest._kernels.base.arrays import Cancel
from fastforest._kernels.boosting.chains import Chain
from fastforest._kernels.boosting.links import log, softmax
from fastforest._kernels.grow.sampling import tree_seed
from fastforest._kinds.boosted.new_levels import with_hidden_copies
from fastforest._kinds.boosted.task import Task, centred, damped

DIRECTIONS = 3
"""Wider residuals are searched along this many random directions. Leaves still get them all."""
RIDGE = 0.3
"""Added to a leaf's curvature, and shared out among over two classes. Ten times it lost 2%."""
LEAST_GAIN = 0.002
"""Of a split, in rows' worth of the loss. It leaves alone the rows that are already right, which
made a model of 26 classes four times smaller, for 3% more loss."""
PRIOR_ROWS = 2
"""Added to both sides of a ratio of expected rows, which is noise where both are near 0."""
THREAD_ROWS = 2_000
"""Smaller trees are done in the time that it takes to hand over the GIL."""
LONG_TREE_ROWS = 200_000
"""Ctrl-C should not wait for a larger tree."""


class Shape(NamedTuple):
    """What a stage's trees are like."""

    random_cuts: bool
    max_depth: int
    max_features: int
    min_samples_leaf: int

    def parameters(self) -> dict[str, Any]:
        """Under the names that a decision tree has for them."""
        named = self._asdict()
        return {"splitter": "random" if named.pop("random_cuts") else "best"} | named


class Stages:
    def __init__(self, task: Task, sampler: FoldSampler, seed: int, n_threads: int) -> None:
        task, originals = with_hidden_copies(task, seed)
        self.task, self.sampler, self.seed, self.cancel = task, sampler, seed, Cancel()
        self.table, n_rows = kernel_table(task.encoded.values), len(originals)
        self.n_threads = n_threads if n_rows > THREAD_ROWS else 1
        start, sizes = np.zeros((1, task.outputs.width)), None
        if task.outputs.of_classes:
            start, sizes = task.predictions(start), np.array(task.outputs.sizes, np.int32)

        def among(rows: np.ndarray) -> np.ndarray:
            """Marks these of the sampler's rows, and their copies."""
            return np.bincount(rows, minlength=sampler.n_rows).take(originals) > 0

        self.predictions = [start.repeat(n_rows, axis=0) for _ in range(sampler.n_bags)]
        self.chains, self.rows, self.left_out = [], [], []
        for bag, own in enumerate(self.predictions):
            is_out = ~among(sampler.held(bag)[0])
            self.chains.append(Chain(own, task.encoded.targets, sizes, task.weights, is_out))
            self.rows.append(np.flatnonzero(among(sampler.draw(bag)[0])).astype(np.int32))
            self.left_out.append(np.flatnonzero(is_out).astype(np.int32))
        self.total_evidence = len(sampler.folds) * task.evidence.sum()
        self.total_weight = n_rows if task.weights is None else task.weights.sum()
        self.trees: list[Tree] = []
        """Their values are scores."""
        self.bags: list[Bag] = []
        self.losses = [sum(map(self.loss, range(sampler.n_bags)))]
        """Out of bag, at first and after each stage: the mean squared error or log loss."""

    def loss(self, bag: int) -> float:
        """This bag's part of the mean loss out of bag."""
        return self.chains[bag].loss(self.left_out[bag], self.task.evidence) / self.total_evidence

    def add(self, shape: Shape, rate: float) -> None:
        """Grows a stage, whose leaves go this share of the way to their rows' best value."""
        encoded, bags = self.task.encoded, range(len(self.chains))
        stage_seed = tree_seed(self.seed, len(self.losses))
        seeds = [tree_seed(stage_seed, bag) // len(bags) * len(bags) + bag for bag in bags]
        encoded.ranks(shape.random_cuts, self.n_threads)  # before the threads each code their own
        settings = Settings(
            numbers(len(_directions(self.task.outputs, 0))),
            max_features_per_tree=len(encoded.n_codes),
            min_impurity_decrease=LEAST_GAIN * self.losses[-1] / self.total_weight,
            hides_levels=False,  # the copies do that
            **shape._asdict(),
        )
        cancel = self.cancel if self.sampler.n_rows > LONG_TREE_ROWS else None
        grown = map_on_threads(partial(self.grow, settings), seeds, self.n_threads, cancel)
        stage = Forest(tuple(grown), (), settings.outputs, encoded.n_codes)
        leaves = each_leaf(stage, stage.values, self.table, self.n_threads)

        def take_step(bag: int) -> tuple[Tree, float]:
            chain, tree = self.chains[bag], grown[bag]
            values = self.steps(chain.leaf_sums(leaves[bag], len(tree.counts)), rate)
            chain.add_tree(leaves[bag], values)
            tree = tree._replace(values=values).with_impurities(None)
            return tree, self.loss(bag)

        trees, losses = zip(*map_on_threads(take_step, bags, self.n_threads), strict=True)
        self.trees += trees
        self.bags += [Bag(self.sampler, seed) for seed in seeds]
        self.losses.append(sum(losses))

    def grow(self, settings: Settings, seed: int) -> Tree:
        task, bag = self.task, seed % len(self.chains)
        directions = _directions(task.outputs, seed)
        residuals = np.empty((len(task.evidence), len(directions)))
        self.chains[bag].project_residuals(directions, residuals)
        encoded = replace(task.encoded, targets=residuals)
        builder = ForestBuilder(encoded, settings, task.weights, 1, self.cancel)
        return builder.grow([(seed, self.rows[bag], np.ones_like(self.rows[bag]))])[0]

    def steps(self, sums: np.ndarray, rate: float) -> np.ndarray:
        """Newton's, from `Chain.leaf_sums`."""
        (residuals, curvatures), outputs = sums, self.task.outputs
        if not outputs.of_classes:
            return rate * residuals / (curvatures + RIDGE)
        sizes = np.repeat(outputs.sizes, outputs.sizes)
        return damped(rate * residuals / (curvatures + RIDGE * 2 / sizes), outputs)

    def out_of_bag(self) -> np.ndarray:
        """Rows x width of scores: the mean over the chains that left each row out."""
        task, scores = self.task, np.zeros(self.predictions[0].shape)
        for predictions, rows in zip(self.predictions, self.left_out, strict=True):
            own = predictions.take(rows, axis=0)
            scores[rows] += log(own) - task.origin if task.outputs.of_classes else own
        scores /= np.bincount(np.concatenate(self.left_out))[:, None]
        scores = scores[: self.sampler.n_rows]  # without the copies
        return centred(scores, task.outputs) if task.outputs.of_classes else scores

    def averaging_loss(self) -> np.ndarray:
        """How far each class's logit falls short in the mean of the chains, against one alone.

        A mean of logits is a geometric mean of odds, which is too low where a rare class's vary.
        It is measured on the rows of other classes, since chains know their own rows too well.
        """
        task = self.task
        if not task.outputs.of_classes:
            return np.zeros(task.outputs.width)
        weights = task.evidence[:, None].repeat(task.outputs.width, axis=1)
        np.put_along_axis(weights, task.encoded.targets, 0, axis=1)
        logits, alone = np.zeros(weights.shape), np.zeros(weights.shape[1])
        for predictions in self.predictions:
            logits += log(predictions) / len(self.chains)
            alone += np.einsum("ik,ik->k", weights, predictions) / len(self.chains)
        together = np.einsum("ik,ik->k", weights, softmax(logits, task.outputs.sizes))
        return centred(log((alone + PRIOR_ROWS) / (together + PRIOR_ROWS)), task.outputs)


def _directions(outputs: Outputs, seed: int) -> np.ndarray:
    if outputs.sizes == (2,):  # the first class's residual says the same
        return np.array([[0.0, 1.0]])
    if outputs.width <= DIRECTIONS:
        return np.eye(outputs.width)
    return np.random.default_rng(seed).uniform(-1, 1, (DIRECTIONS, outputs.width))
