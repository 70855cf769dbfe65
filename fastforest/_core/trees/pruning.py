"""Minimal cost-complexity pruning."""

import heapq

import numpy as np

from fastforest._core.trees.orders import without_unused_orders
from fastforest._core.trees.outputs import Outputs
from fastforest._core.trees.statistics import NONE, describe
from fastforest._core.trees.tree import Tree
from fastforest._kernels.analysis.structure import worthwhile_splits
from fastforest._kernels.base.formats import ABSOLUTE

ROUNDING = 1e-10
"""An alpha from `pruning_path` must prune the branch that it was worked out from."""


def prune(tree: Tree, outputs: Outputs, alpha: float) -> Tree:
    """The smallest subtree with the least impurity + alpha * leaves."""
    table = describe(tree, outputs, NONE)
    is_split = worthwhile_splits(table.rights, table.gains, alpha * (1 + ROUNDING))
    splits = np.flatnonzero(is_split)
    if len(splits) == len(tree.splits):
        return tree
    splits = splits[np.argsort(table.sources[splits])]
    children = np.column_stack([splits + 1, table.rights[splits]])
    leaves = np.sort(children[~is_split[children]]) if len(splits) else np.zeros(1, int)
    numbers = np.zeros(len(is_split), np.int32)
    numbers[splits] = np.arange(len(splits))
    nodes = tree.nodes[table.sources[splits]]
    nodes["children"] = is_split[children] * (numbers[children] - numbers[splits, None])

    exact = tree.exact
    if exact is not None:
        exact = exact[np.isin(exact["node"], table.sources[splits])]
        exact["node"] = np.searchsorted(table.sources[splits], exact["node"])
    stored = np.concatenate([leaves, splits]) if outputs.criterion == ABSOLUTE else leaves
    if tree.labels is None:
        values, labels = describe(tree, outputs, stored).values, None
    else:  # a leaf that was pure stays so, and needs no values
        labels, was_leaf = np.full(len(leaves), -1, np.int32), table.sources[leaves] < 0
        labels[was_leaf] = tree.labels[~table.sources[leaves[was_leaf]]]
        values = describe(tree, outputs, leaves[labels < 0]).values
        mixed = np.count_nonzero(values, axis=1) > 1
        labels[labels < 0] = np.where(mixed, -np.cumsum(mixed), values.argmax(axis=1))
        values = values[mixed]
    pruned = Tree(
        int(numbers[0]),
        nodes,
        exact if exact is not None and len(exact) else None,
        tree.orders,
        tree.levels,
        labels,
        values,
        table.weights[leaves],
        table.counts[leaves],
        None,
    )
    pruned = without_unused_orders(pruned)
    if outputs.of_classes:
        return pruned
    return pruned.with_impurities(table.impurities[stored] * len(outputs.sizes))


def pruning_path(tree: Tree, outputs: Outputs) -> tuple[np.ndarray, np.ndarray]:
    """The alphas at which a branch goes, and the leaves' total impurity from each one on."""
    table = describe(tree, outputs, NONE)
    # For each finished branch, a heap of the parts that go together: (-alpha, gain, splits).
    branches: list[list[tuple[float, float, int]]] = []
    for source, gain in zip(table.sources[::-1].tolist(), table.gains[::-1].tolist(), strict=True):
        if source < 0:
            branches.append([])
            continue
        smaller, parts = sorted((branches.pop(), branches.pop()), key=len)
        for part in smaller:
            heapq.heappush(parts, part)
        n_splits = 1
        while parts and -parts[0][0] >= gain / n_splits:  # it would outlast its parent
            _, part_gain, part_splits = heapq.heappop(parts)
            gain, n_splits = gain + part_gain, n_splits + part_splits
        heapq.heappush(parts, (-gain / n_splits, gain, n_splits))
        branches.append(parts)
    steps = np.array([(0, 0, 0), *sorted(branches[0], reverse=True)], float)
    leaves = table.sources < 0
    least = table.impurities[leaves] @ table.weights[leaves] / table.weights[0]
    return np.abs(steps[:, 0]), least + np.cumsum(steps[:, 1])
