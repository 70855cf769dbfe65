"""Joins forests that were grown apart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastforest._data import Schema
from fastforest._forest.forest import Forest

NOWHERE = -1
"""The place, in a tree's order, of a level that it has not seen."""


def join_forests(forests: Sequence[Forest], schemas: Sequence[Schema]) -> tuple[Forest, Schema]:
    """All their trees in order, with the levels of all. Their outputs must be the same."""
    if all(schema is schemas[0] for schema in schemas):
        schema = schemas[0]
    else:
        schema, changes = Schema.union(schemas)
        forests = [
            _recode(forest, schema.n_codes, new_codes)
            for forest, new_codes in zip(forests, changes, strict=True)
        ]
    trees = tuple(tree for forest in forests for tree in forest.trees)
    bags = tuple(bag for forest in forests for bag in forest.bags)
    return Forest(trees, bags, forests[0].outputs, schema.n_codes), schema


def _recode(forest: Forest, n_codes: np.ndarray, new_codes: dict[int, np.ndarray]) -> Forest:
    if not new_codes and np.array_equal(n_codes, forest.n_codes):
        return forest
    firsts = np.cumsum(n_codes) - n_codes
    places = np.concatenate(
        [
            firsts[column] + new_codes.get(column, np.arange(forest.n_codes[column]))
            for column in np.flatnonzero(n_codes).tolist()
        ]
    )
    trees = []
    for tree in forest.trees:
        orders = np.full(n_codes.sum(), NOWHERE, np.int32)
        orders[places] = tree.orders
        trees.append(tree._replace(orders=orders))
    return replace(forest, trees=tuple(trees), n_codes=n_codes)
