"""What every forest does, whatever its kind: fit, warm start, and show its members."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.prediction.predictor import Predictor
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.parameters import count_features, draw_seed
from fastforest._core.training.recipe import Recipe
from fastforest._core.training.train import Executor, LocalExecutor, train
from fastforest._core.trees.joining import join_forests
from fastforest._data import Schema, sparse
from fastforest._estimators.base import Model
from fastforest._estimators.members import Members
from fastforest._estimators.other_tools.disguise import asking_tool
from fastforest._estimators.single_tree import SingleTree
from fastforest._kernels.grow.sampling import tree_seed
from fastforest._storage.checks import whole_number

SEEDS_USED = "_n_seeds_used_"
"""The attribute that counts the trees ever grown, once some have been dropped."""


class Ensemble(Model):
    _is_ensemble = True
    _member_name: ClassVar[str] = "DecisionTreeRegressor"

    n_estimators: int
    warm_start: bool

    @property
    def _member(self) -> type[SingleTree]:
        from fastforest._estimators import trees  # imports scikit-learn

        return getattr(trees, self._member_name)

    def _continues(self) -> bool:
        return bool(self.warm_start) and self.__sklearn_is_fitted__()

    def _ingredients(self) -> dict[str, Any]:
        like = self._fitted.schema if self._continues() else None
        return super()._ingredients() | {"like": like}

    def _fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        recipe = self.__fastforest_recipe__()
        dataset = recipe.read(X, y, sample_weight, groups)
        return self._fit_dataset(dataset, recipe, LocalExecutor(self.n_jobs))

    def _fit_dataset(self, dataset: Dataset, recipe: Recipe, executor: Executor) -> Self:
        earlier = self._fitted if self._continues() else None
        n_grown = 0 if earlier is None else earlier.n_trees
        if self.n_estimators < n_grown:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {n_grown} trees "
                "already grown when warm_start=True."
            )
        self._check_dataset(dataset)
        if self.n_estimators == n_grown:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=4,
            )
            if self._has_measured():
                return self
        seeds, n_seeds_used = self._new_seeds(self.n_estimators - n_grown, recipe.random_state)
        fitted = train(dataset, recipe, seeds, executor, earlier)
        extras = self._measure(fitted, dataset, executor) | _seeds_used(n_seeds_used, fitted)
        members = self._derived.get("members", []) if earlier else []
        self._set_fitted(fitted, extras)._derived["earlier members"] = members
        return self

    def _check_dataset(self, dataset: Dataset) -> None:
        """Refuses, before any tree is grown, what would fail afterwards."""

    def _measure(
        self, fitted: FittedForest, dataset: Dataset, executor: Executor
    ) -> dict[str, Any]:
        """The fitted attributes that need the training data as well as the trees."""
        return {}

    def _has_measured(self) -> bool:
        """Whether it has all that `_measure` would give under its parameters."""
        return True

    def _count_seeds_used(self) -> int:
        return vars(self).get(SEEDS_USED, self._fitted.n_trees)

    def _new_seeds(self, count: int, random_state: Any) -> tuple[list[int], int]:
        """Seeds that no tree of this forest has had, and how many of its series are then used."""
        forest_seed, index, taken = draw_seed(random_state), 0, set()
        if self._continues():
            index, taken = self._count_seeds_used(), {bag.seed for bag in self._fitted.forest.bags}
        seeds: list[int] = []
        while len(seeds) < count:
            if (seed := tree_seed(forest_seed, index)) not in taken:
                seeds.append(seed)
            index += 1
        return seeds, index

    def _check_restored(self) -> None:
        whole_number(self._count_seeds_used(), SEEDS_USED, 1, 2**62)

    def apply(self, X: Any) -> np.ndarray:
        """Finds the leaf that each row ends in, in every tree.

        Returns
        -------
        ndarray of int of shape (n_rows, n_estimators)
            The leaf's number among the nodes of that tree's `tree_`.
        """
        return self._node_ids(self._fitted_forest(), X)

    def decision_path(self, X: Any) -> "tuple[sparse.csr_matrix, np.ndarray]":
        """Marks the nodes that each row passes through, in every tree.

        Returns
        -------
        indicator : sparse matrix of shape (n_rows, n_nodes)
            1 where the row passes through the node. The trees' nodes follow one another.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            The column at which each tree's nodes start, and then their total.
        """
        return self._paths(X)

    @property
    def estimator(self) -> SingleTree:
        """An unfitted tree with this forest's parameters."""
        member, given = self._member(), self._ingredients()
        shared = vars(member).keys() & given.keys() - {"class_weight", "random_state"}
        member.__dict__.update((name, given[name]) for name in shared)
        return member

    @property
    def estimator_(self) -> SingleTree:
        """The same as `estimator`, on a fitted forest."""
        self._fitted_forest()
        return self.estimator

    @property
    def estimators_(self) -> list[SingleTree]:
        """The fitted trees, built on first use. Their classes are positions in the forest's.

        Assign, slice or extend the list to drop or add trees. A forest that is more than its
        trees refuses that, such as a boosted, calibrated or quantile forest.
        """
        if tool := asking_tool():
            return self._trees_for(tool)
        return Members(self, self._derive("members", self._build_members))

    @estimators_.setter
    def estimators_(self, members: Iterable[SingleTree]) -> None:
        fitted, members = self._fitted_forest(), list(members)
        if fitted.recipe.leaf_estimator.needs_all_rows or fitted.predictor.has_last_step:
            raise ValueError(
                f"estimators_ cannot be changed in a {type(self).__name__}, which is more than "
                "its trees. Fit again with another n_estimators."
            )
        if not members or any(
            not isinstance(member, self._member)
            or member._fitted_forest().outputs != fitted.outputs
            for member in members
        ):
            raise ValueError(
                "estimators_ takes fitted fastforest trees with this forest's outputs."
            )
        parts = [member._fitted for member in members]
        forest, schema = join_forests([p.forest for p in parts], [p.schema for p in parts])
        Schema.union([fitted.schema, schema])  # refuses other columns than this forest's
        fitted = replace(fitted, forest=forest, schema=schema)
        self._set_fitted(fitted, _seeds_used(self._count_seeds_used(), fitted))

    def _new_members(self, fitted: FittedForest, first: int) -> list[SingleTree]:
        return [self.estimator for _ in range(first, fitted.n_trees)]

    def _build_members(self, fitted: FittedForest) -> list[SingleTree]:
        positions = fitted.classes and [np.arange(n, dtype=float) for n in fitted.target.sizes]
        earlier = self._derived.get("earlier members", [])  # a warm start keeps those objects
        members, recipe = self._new_members(fitted, len(earlier)), self._recipe()
        if recipe.max_features_per_tree is not None:
            per_tree = count_features(recipe.max_features_per_tree, fitted.schema.n_columns)
            for member in members:
                member.max_features = count_features(recipe.max_features, per_tree)
        recipe = (members or earlier)[0]._recipe()
        target = replace(recipe.target, n_outputs=fitted.target.n_outputs, classes=positions)
        for index, member in enumerate(members, len(earlier)):
            forest = fitted.forest.subset([index])
            member.random_state = forest.bags[0].seed
            member._set_fitted(FittedForest(forest, fitted.schema, target, Predictor(), recipe))
        return earlier + members

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows of each tree, ascending, with repeats. They are drawn again on each use."""
        return [np.repeat(*bag.sampler.draw(bag.seed)) for bag in self._fitted_forest().forest.bags]

    def __len__(self) -> int:
        return self._fitted_forest().n_trees

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[SingleTree]:
        return iter(self.estimators_)


def _seeds_used(count: int, fitted: FittedForest) -> dict[str, int]:
    return {SEEDS_USED: count} if count > fitted.n_trees else {}
