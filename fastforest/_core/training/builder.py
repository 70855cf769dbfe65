"""Drives the kernels' tree builders, and turns what they give into trees."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastforest._core.threads import map_on_threads
from fastforest._core.training.encoded import EncodedData, kernel_targets, kernel_weights
from fastforest._core.training.settings import Settings
from fastforest._core.trees.pruning import prune
from fastforest._core.trees.tree import Tree, narrowed
from fastforest._kernels import growth
from fastforest._kernels.base.arrays import Cancel
from fastforest._kernels.base.formats import DEVIANCE, SQUARED

NARROWED_LEAVES = 4096
"""Narrow types cut a fit's peak memory by about a fifth. A smaller tree has little to save."""
BRANCHES_PER_THREAD = 8
"""A shared tree is cut into branches this much smaller than a thread's share, to end evenly."""


class ForestBuilder:
    """Grows trees on one coded table, keeping each thread's scratch memory between them."""

    def __init__(
        self,
        encoded: EncodedData,
        settings: Settings,
        weights: np.ndarray | None,
        n_threads: int,
        cancel: Cancel,
    ) -> None:
        self.settings, self.cancel, self.labels = settings, cancel, encoded.targets
        self.ranks = encoded.ranks(settings.random_cuts, n_threads)
        self.targets, self.target_unit = kernel_targets(encoded.targets, settings.outputs)
        self.weights, self.weight_unit = kernel_weights(weights)
        self.impurity_unit = self.target_unit
        if settings.outputs.criterion == SQUARED:
            self.impurity_unit *= self.target_unit
        self.width, self.relabeler = settings.outputs.width, encoded.relabeler
        self.n_columns, self.local = len(encoded.n_codes), threading.local()

    def new_tree_builder(self) -> "growth.TreeBuilder":
        settings, outputs = self.settings, self.settings.outputs
        min_gain = settings.min_impurity_decrease * len(outputs.sizes)
        if outputs.criterion == DEVIANCE and outputs.of_classes:
            min_gain *= np.log(2)
        rules = vars(settings) | {
            "criterion": outputs.criterion,
            "positive_sums": outputs.criterion == DEVIANCE and not outputs.of_classes,
            "min_gain": min_gain / max(self.impurity_unit, 5e-324),
            "min_samples_split": max(settings.min_samples_split, 2 * settings.min_samples_leaf),
        }
        return growth.TreeBuilder(
            self.ranks,
            self.targets,
            self.width,
            rules,
            settings.monotonic,
            not outputs.of_classes,
            self.cancel,
            self.relabeler,
        )

    def tree_builder(self) -> "growth.TreeBuilder":
        if not hasattr(self.local, "tree_builder"):
            self.local.tree_builder = self.new_tree_builder()
        return self.local.tree_builder

    def grow(self, bags: Sequence[tuple[int, np.ndarray, np.ndarray]]) -> list[Tree]:
        """A tree for each (seed, rows, draws)."""
        weighted = tuple((*bag, self.bag_weights(*bag[1:])) for bag in bags)
        return [self.finish(parts) for parts in self.tree_builder().grow(weighted)]

    def share_unmerged(self, seed: int, rows: np.ndarray, draws: np.ndarray) -> float:
        """The share of a bag's rows that is left once identical ones are merged, if they are."""
        root = self.tree_builder().start(seed, rows, draws, self.bag_weights(rows, draws))
        return root["stop"] / len(rows)

    def grow_shared(self, seed: int, rows: np.ndarray, draws: np.ndarray, n_threads: int) -> Tree:
        """Splits the top nodes one at a time, a level at once, and then grows their branches."""
        owner = self.new_tree_builder()
        tasks = [owner.start(seed, rows, draws, self.bag_weights(rows, draws))]
        small = len(rows) // (BRANCHES_PER_THREAD * n_threads)
        branches: list[tuple[np.ndarray, np.ndarray]] = []

        def size(task: dict[str, Any]) -> int:
            return task["stop"] - task["start"]

        def advance(tasks: list[dict[str, Any]], once: bool) -> list[dict[str, Any]]:
            results = map_on_threads(
                lambda task: self.tree_builder().grow_branch(owner, task, once),
                sorted(tasks, key=size, reverse=True),
                n_threads,
                self.cancel,
            )
            branches.extend((splits, orders) for splits, orders, _ in results)
            return [child for *_, children in results for child in children]

        for _ in range(32):  # a tree that only ever sheds a few rows cannot be shared
            large = [task for task in tasks if size(task) > small]
            tasks = [task for task in tasks if size(task) <= small] + advance(large, True)
        advance(tasks, False)
        joined = tuple(map(np.concatenate, zip(*branches, strict=True)))
        parts = map_on_threads(lambda found: owner.finish(*found), [joined], 1, self.cancel)
        return self.finish(parts[0])

    def bag_weights(self, rows: np.ndarray, draws: np.ndarray) -> np.ndarray | None:
        if not self.settings.balance_each_bag:
            return self.weights
        weights = np.ones(len(self.labels)) if self.weights is None else self.weights.copy()
        drawn = draws * weights.take(rows)
        for labels in self.labels.T:
            totals = np.bincount(labels.take(rows), drawn)
            shares = totals * np.count_nonzero(totals) / totals.sum()
            weights /= np.where(totals > 0, shares, 1).take(labels, mode="clip")
        return weights

    def finish(self, parts: tuple[Any, ...]) -> Tree:
        """Puts a tree back in the caller's units, and prunes it."""
        root, nodes, exact, orders, levels, labels, values, weights, counts = parts[:9]
        impurities, steps = parts[9:]
        if exact is not None:
            exact = exact.take(np.argsort(exact["node"]))
        if self.target_unit != 1 and steps is None:  # a risk does not have the unit of time
            values = values * self.target_unit
        if self.weight_unit != 1:
            weights = weights * self.weight_unit
        if len(counts) >= NARROWED_LEAVES:
            weights, counts = narrowed(weights), narrowed(counts)
        values = values.reshape(-1, self.width)
        tree = Tree(root, nodes, exact, orders, levels, labels, values, weights, counts, None)
        if steps is not None:
            tree = tree._replace(steps=steps)
        if impurities is not None:
            tree = tree.with_impurities(impurities)
            if self.impurity_unit != 1:
                tree = tree._replace(impurity_unit=tree.impurity_unit * self.impurity_unit)
        if self.settings.ccp_alpha:
            tree = prune(tree, self.settings.outputs, self.settings.ccp_alpha)
        return tree.compacted(self.n_columns)
