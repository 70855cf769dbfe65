"""Keeps a forest's codes in step with its schema, as levels are added or dropped."""

from dataclasses import replace

import numpy as np

from fastforest._core.trees.forest import Forest
from fastforest._core.trees.orders import among_all_codes
from fastforest._data import FIRST_LEVEL_CODE, Recoding, Schema


def recode_levels(forest: Forest, n_codes: np.ndarray, recoding: Recoding) -> Forest:
    """The same trees for a schema with other levels, among which are all that they list."""
    firsts = np.cumsum(forest.n_codes) - forest.n_codes
    new_codes = np.arange(forest.n_codes.sum()) - np.repeat(firsts, forest.n_codes)
    for column, codes in recoding.items():
        new_codes[firsts[column] :][: len(codes)] = codes
    new_codes = new_codes.astype(np.int32)
    trees = tuple(
        tree._replace(levels=new_codes.take(among_all_codes(tree, firsts)))
        if recoding and tree.orders is not None
        else tree
        for tree in forest.trees
    )
    return replace(forest, trees=trees, n_codes=n_codes)


def without_unused_levels(forest: Forest, schema: Schema) -> tuple[Forest, Schema]:
    """Drops the levels that no tree lists, which all of them read as unknown."""
    if schema.takes_plain_arrays:
        return forest, schema
    firsts = np.cumsum(forest.n_codes) - forest.n_codes
    is_used = np.zeros(forest.n_codes.sum(), bool)
    for tree in forest.trees:
        if tree.orders is not None:
            is_used[among_all_codes(tree, firsts)] = True
    kept = {
        column: is_used[firsts[column] :][FIRST_LEVEL_CODE : forest.n_codes[column]]
        for column, feature in enumerate(schema.features)
        # Levels without counts are from format 1, whose bags know their table by all its codes.
        if feature.levels is not None and feature.levels.counts is not None
    }
    schema, recoding = schema.with_levels(kept)
    return recode_levels(forest, schema.n_codes, recoding) if recoding else forest, schema
