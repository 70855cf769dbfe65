"""One tree's partial dependence by weighted traversal, which scikit-learn asks of its trees."""

from dataclasses import replace

import numpy as np

from fastforest._core.prediction.aggregation import BLOCK_VALUES, kernel_table
from fastforest._core.threads import spans
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.statistics import describe, split_features
from fastforest._core.trees.tree import Tree
from fastforest._data import Schema


def traversed_dependence(
    forest: Forest, schema: Schema, grid: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Outputs x points. A split on another column is taken both ways, by its training weights."""
    tree = forest.trees[0].expanded()
    nodes = describe(tree, forest.outputs)
    rows = np.full(
        (len(grid), schema.n_columns), np.nan, float if grid.dtype.kind == "f" else object
    )
    rows[:, columns] = grid
    table = kernel_table(schema.read(rows, "partial_dependence"))

    splits = np.flatnonzero(nodes.sources >= 0)
    asked = splits[np.isin(split_features(tree)[nodes.sources[splits]], columns)]
    stumps = replace(forest, trees=tuple(_stump(tree, node) for node in nodes.sources[asked]))
    is_leaf = nodes.sources < 0
    results = []
    for start, stop in spans(len(grid), max(1, BLOCK_VALUES // len(is_leaf))):
        to_right = np.empty((len(is_leaf), stop - start))
        to_right[splits] = (nodes.weights[nodes.rights[splits]] / nodes.weights[splits])[:, None]
        if len(asked):
            sides = np.empty((len(asked), stop - start), np.int32)
            stumps.leaves.find_leaves(table, start, stop, sides)
            to_right[asked] = sides
        reach, level = np.ones_like(to_right), splits[:1]
        while len(level):
            reach[level + 1] = reach[level] * (1 - to_right[level])
            reach[nodes.rights[level]] = reach[level] * to_right[level]
            level = np.concatenate([level + 1, nodes.rights[level]])
            level = level[~is_leaf[level]]
        results.append(nodes.values[is_leaf].T @ reach[is_leaf])
    return np.hstack(results)


def _stump(tree: Tree, index: int) -> Tree:
    """One split alone, so that the router says which way a row goes there."""
    node, exact = tree.nodes[index : index + 1].copy(), tree.exact
    node["children"] = 0
    if exact is not None:
        exact = exact[slice(*exact["node"].searchsorted([index, index + 1]))].copy()
        exact["node"] = 0
    return tree.with_nodes(0, node)._replace(exact=exact)
