"""A fitted forest, and the routers that walk rows down it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from fastforest._core.sampling.sampler import Bag
from fastforest._core.threads import map_on_threads
from fastforest._core.trees.outputs import Outputs
from fastforest._core.trees.statistics import feature_shares
from fastforest._core.trees.tree import Tree
from fastforest._kernels import routing
from fastforest._kernels.analysis.structure import preorder

Method = Literal["mean", "votes", "median"]
"""How the trees' values are combined."""
THREAD_NODES = 1 << 12
"""In trees smaller than this, NumPy holds the GIL for most of a pass."""


@dataclass(frozen=True, eq=False)
class Forest:
    trees: tuple[Tree, ...]
    bags: tuple[Bag, ...]
    outputs: Outputs
    n_codes: np.ndarray
    """For each column: its number of category codes, or 0 if it is ordered."""

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def subset(self, indices: Sequence[int]) -> "Forest":
        return replace(
            self,
            trees=tuple(self.trees[index] for index in indices),
            bags=tuple(self.bags[index] for index in indices),
        )

    def grown_on(self, fingerprint: int) -> "Forest":
        """The trees that were grown on the data with this fingerprint."""
        own = [k for k, bag in enumerate(self.bags) if bag.sampler.fingerprint == fingerprint]
        return self if len(own) == len(self.trees) else self.subset(own)

    def compact_trees(self) -> list[Tree]:
        """Growth leaves them so, but a file of format 1 does not."""
        return [tree.compacted(len(self.n_codes)) for tree in self.trees]

    def combined_tree(self, index: int, method: Method) -> Tree:
        """A tree whose leaves hold what it adds to a prediction made by `method`."""
        tree = self.trees[index]
        return as_votes(tree, self.outputs) if method == "votes" else tree

    @cached_property
    def cache(self) -> dict[str, Any]:
        """For what others work out from the trees alone, and would otherwise do at each call."""
        return {}

    def _router(self, relabel: Callable[[Tree], Tree]) -> "routing.Router":
        return routing.Router(map(relabel, self.trees), self.n_codes, self.outputs.width)

    @cached_property
    def values(self) -> "routing.Router":
        """Gives each leaf's values."""
        return self._router(lambda tree: tree)

    @cached_property
    def votes(self) -> "routing.Router":
        """Gives 1 for each output's likeliest class in the leaf."""
        return self._router(lambda tree: as_votes(tree, self.outputs))

    @cached_property
    def leaves(self) -> "routing.Router":
        """Finds each leaf's number, counted from the left."""
        return self._router(lambda tree: tree._replace(labels=None))

    @cached_property
    def node_ids(self) -> "routing.Router":
        """Finds each leaf's place in preorder."""

        def relabel(tree: Tree) -> Tree:
            is_leaf = preorder(tree.nodes, tree.root)[0] < 0
            return tree._replace(labels=np.flatnonzero(is_leaf).astype(np.int32))

        return self._router(relabel)

    def importances(self, n_threads: int) -> np.ndarray:
        """Each feature's share of the drop in impurity, averaged over the trees."""
        shares = map_on_threads(
            lambda tree: feature_shares(tree, self.outputs, len(self.n_codes)),
            self.trees,
            n_threads if len(self.trees[0].splits) > THREAD_NODES else 1,
        )
        total = np.sum(shares, axis=0)
        return total / total.sum() if total.any() else total


def as_votes(tree: Tree, outputs: Outputs) -> Tree:
    if tree.labels is None:
        votes = np.zeros(tree.values.shape)
        for shares, part in zip(outputs.split(tree.values), outputs.split(votes), strict=True):
            part[np.arange(len(part)), shares.argmax(axis=1)] = 1
        return tree._replace(values=votes)
    labels, mixed = tree.labels.astype(np.int32), tree.labels < 0
    labels[mixed] = tree.values.argmax(axis=1)[~labels[mixed]]
    return tree._replace(labels=labels)
