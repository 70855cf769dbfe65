"""Grows trees on threads: a tree a thread, or all threads on one tree when trees are few."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fastforest._core.sampling.sampler import Sampler
from fastforest._core.threads import even_spans, map_on_threads
from fastforest._core.training.encoded import EncodedData, kernel_targets, kernel_weights
from fastforest._core.training.settings import Settings
from fastforest._core.trees.pruning import prune
from fastforest._core.trees.tree import Tree, narrowed
from fastforest._kernels import growth
from fastforest._kernels.base.arrays import Cancel
from fastforest._kernels.base.formats import DEVIANCE, SQUARED

BATCH_SIZE = 30_000
"""Rows times features drawn. Smaller trees go in batches, so that threads seldom trade the GIL."""
SHORT_TREE = 5_000
"""A smaller tree ends soon enough for Ctrl-C to wait for it; a larger one is worth sharing."""
NARROWED_LEAVES = 4096
"""Narrow types cut a fit's peak memory by about a fifth. A smaller tree has little to save."""
BRANCHES_PER_THREAD = 8
"""A shared tree is cut into branches this much smaller than a thread's share, to end evenly."""
SAMPLE_SHARE = 8
"""Bags under an eighth of the rows may be read and coded one by one."""
RESIDENT_CELLS = 1 << 29
"""Above this (2 GB of ranks), or an eighth of it for a file, they always are."""


def grow_trees(
    encoded: EncodedData,
    settings: Settings,
    sampler: Sampler,
    weights: np.ndarray | None,
    seeds: Sequence[int],
    n_threads: int,
    on_tree: Callable[[], object] | None = None,
) -> list[Tree]:
    """One tree a seed. `weights` is what each draw of a row carries; see `plan_sampling`."""
    cancel = Cancel()
    size = sampler.rows_per_bag * settings.max_features
    n_shared, per_batch = 0, 1
    if codes_each_bag(encoded, sampler, len(seeds)):

        def grow(batch: Sequence[int]) -> list[Tree]:
            [seed] = batch
            rows, draws = sampler.draw(seed)
            carried = None if weights is None else weights.take(rows)
            alone = ForestBuilder(encoded.take(rows), settings, carried, 1, cancel)
            return alone.grow([(seed, np.arange(len(rows), dtype=np.int32), draws)])
    else:
        builder = ForestBuilder(encoded, settings, weights, n_threads, cancel)
        per_batch = BATCH_SIZE // max(size, sampler.n_rows)
        if size > SHORT_TREE and not settings.max_leaf_nodes:
            n_shared = len(seeds) % n_threads
            # Sharing costs a serial start, so it pays only when most threads would stand idle.
            n_shared *= 2 * n_shared <= n_threads and len(seeds) < 8 * n_threads

        def grow(batch: Sequence[int]) -> list[Tree]:
            return builder.grow([(seed, *sampler.draw(seed)) for seed in batch])

    def reported(tree: Tree) -> Tree:
        if on_tree is not None:
            on_tree()
        return tree

    n_workers = min(n_threads, 1 + size * len(seeds) // BATCH_SIZE)
    batches = map_on_threads(
        lambda span: [reported(tree) for tree in grow(seeds[span[0] : span[1]])],
        even_spans(len(seeds) - n_shared, per_batch, n_workers),
        n_workers,
        cancel if size * settings.outputs.width > SHORT_TREE else None,
    )
    trees = [tree for batch in batches for tree in batch]
    for seed in seeds[len(trees) :]:
        trees.append(reported(builder.grow_shared(seed, *sampler.draw(seed), n_threads)))
    return trees


def codes_each_bag(encoded: EncodedData, sampler: Sampler, n_trees: int) -> bool:
    """Only costs decide: a tree depends on the order of its rows' values, not on their ranks."""
    if encoded.is_coded or sparse.issparse(encoded.values):
        return False
    if sampler.rows_per_bag * SAMPLE_SHARE > sampler.n_rows:
        return False
    resident = RESIDENT_CELLS // (8 if isinstance(encoded.values, np.memmap) else 1)
    return (
        sampler.rows_per_bag * n_trees < sampler.n_rows
        or sampler.n_rows * len(encoded.n_codes) > resident
    )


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
        if settings.outputs.formula == SQUARED:
            self.impurity_unit *= self.target_unit
        self.width = settings.outputs.width
        self.local = threading.local()

    def new_grower(self) -> "growth.TreeBuilder":
        settings, outputs = self.settings, self.settings.outputs
        min_gain = settings.min_impurity_decrease * len(outputs.sizes)
        if outputs.formula == DEVIANCE and outputs.of_classes:
            min_gain *= np.log(2)
        rules = vars(settings) | {
            "criterion": outputs.formula,
            "positive_sums": outputs.formula == DEVIANCE and not outputs.of_classes,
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
        )

    def grower(self) -> "growth.TreeBuilder":
        if not hasattr(self.local, "grower"):
            self.local.grower = self.new_grower()
        return self.local.grower

    def grow(self, bags: Sequence[tuple[int, np.ndarray, np.ndarray]]) -> list[Tree]:
        """A tree for each (seed, rows, draws)."""
        weighted = tuple((*bag, self.bag_weights(*bag[1:])) for bag in bags)
        return [self.finish(parts) for parts in self.grower().grow(weighted)]

    def share_unmerged(self, seed: int, rows: np.ndarray, draws: np.ndarray) -> float:
        """The share of a bag's rows that is left once identical ones are merged, if they are."""
        root = self.grower().start(seed, rows, draws, self.bag_weights(rows, draws))
        return root["stop"] / len(rows)

    def grow_shared(self, seed: int, rows: np.ndarray, draws: np.ndarray, n_threads: int) -> Tree:
        """Splits the top nodes one at a time, a level at once, and then grows their branches."""
        planter = self.new_grower()
        tasks = [planter.start(seed, rows, draws, self.bag_weights(rows, draws))]
        small = len(rows) // (BRANCHES_PER_THREAD * n_threads)
        branches: list[tuple[np.ndarray, np.ndarray]] = []

        def size(task: dict[str, Any]) -> int:
            return task["stop"] - task["start"]

        def advance(tasks: list[dict[str, Any]], once: bool) -> list[dict[str, Any]]:
            results = map_on_threads(
                lambda task: self.grower().grow_branch(planter, task, once),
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
        parts = map_on_threads(lambda found: planter.finish(*found), [joined], 1, self.cancel)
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
        root, nodes, exact, orders, levels, labels, values, weights, counts, impurities = parts
        if exact is not None:
            exact = exact.take(np.argsort(exact["node"]))
        if self.target_unit != 1:
            values = values * self.target_unit
        if self.weight_unit != 1:
            weights = weights * self.weight_unit
        if len(counts) >= NARROWED_LEAVES:
            weights, counts = narrowed(weights), narrowed(counts)
        values = values.reshape(-1, self.width)
        tree = Tree(root, nodes, exact, orders, levels, labels, values, weights, counts, None)
        if impurities is not None:
            tree = tree.with_impurities(impurities)
            if self.impurity_unit != 1:
                tree = tree._replace(impurity_unit=tree.impurity_unit * self.impurity_unit)
        if self.settings.ccp_alpha:
            tree = prune(tree, self.settings.outputs, self.settings.ccp_alpha)
        return tree
