"""Joins forests that were grown apart, and parts them again."""

from collections.abc import Sequence

from fastforest._core.trees.forest import Forest
from fastforest._core.trees.recoding import recode_levels
from fastforest._data import Schema


def join_forests(forests: Sequence[Forest], schemas: Sequence[Schema]) -> tuple[Forest, Schema]:
    """All their trees in order, with the levels of all. Their outputs must be the same."""
    if all(schema is schemas[0] for schema in schemas):
        schema = schemas[0]
    else:
        schema, changes = Schema.union(schemas)
        forests = [
            recode_levels(forest, schema.n_codes, new_codes)
            for forest, new_codes in zip(forests, changes, strict=True)
        ]
    trees = tuple(tree for forest in forests for tree in forest.trees)
    bags = tuple(bag for forest in forests for bag in forest.bags)
    return Forest(trees, bags, forests[0].outputs, schema.n_codes), schema


def by_sampler(forest: Forest) -> list[Forest]:
    """A forest of the trees of each sampler."""
    samplers = [bag.sampler for bag in forest.bags]
    return [
        forest.subset([index for index, own in enumerate(samplers) if own is sampler])
        for sampler in dict.fromkeys(samplers)
    ]
