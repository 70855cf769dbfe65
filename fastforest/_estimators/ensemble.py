"""What every forest does, whatever its task: fit, warm start, and show its members."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastforest._core.importance.corrected import corrected_importances
from fastforest._core.prediction.aggregation import Method
from fastforest._core.sampling.sampler import Bag
from fastforest._core.threads import count_threads
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.growing import grow_trees
from fastforest._core.training.progress import progress_bar
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.joining import join_forests
from fastforest._core.trees.tree import Tree
from fastforest._data import Schema
from fastforest._estimators.base import Model
from fastforest._estimators.members import Members
from fastforest._estimators.out_of_bag import (
    Scoring,
    check_scoring,
    out_of_bag_attributes,
    own_trees,
)
from fastforest._estimators.parameters import count_features, draw_seed
from fastforest._estimators.trees import SingleTree
from fastforest._kernels.grow.sampling import tree_seed
from fastforest._storage.checks import checked_array, whole_number

MEASURED = {"permutation": "_permutation_importances_", "corrected": "_corrected_importances_"}
"""The kinds of importance that are measured during fit, and the attributes that hold them."""
SEEDS_USED = "_n_seeds_used_"
"""The attribute that counts the trees ever grown, once some have been dropped."""


class Ensemble(Model):
    _is_ensemble = True
    _member: ClassVar[type[SingleTree]]
    _method: Callable[[], Method]
    # With metadata routing on, groups meant for a splitter are not an error here.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    n_estimators: int
    bootstrap: bool
    replace: bool
    max_samples: Any
    max_features: Any
    max_features_per_tree: Any
    oob_score: Scoring
    random_state: Any
    verbose: int
    warm_start: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grows the trees. If it raises, the estimator is left as it was.

        With `groups`, one label a row, whole groups go in or out of each bag.
        """
        self._check_parameters()
        like = self._schema if self._continues() else None
        return self._fit_examples(self._read_examples(X, y, sample_weight, groups, like))

    def _continues(self) -> bool:
        return bool(self.warm_start) and self.__sklearn_is_fitted__()

    def _permutes(self) -> bool:
        return vars(self).get("importance") == "permutation"

    def _measured_importance(self) -> str | None:
        """The `importance` parameter, if that kind is measured during fit."""
        kind = vars(self).get("importance")
        return kind if isinstance(kind, str) and kind in MEASURED else None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.bootstrap:
            return
        if self.max_samples is not None:
            raise ValueError(
                f"max_samples={self.max_samples!r} says how many rows are drawn, but "
                "bootstrap=False draws none. Set bootstrap=True."
            )
        if self.oob_score:
            raise ValueError(
                "oob_score needs rows that are out of bag, but bootstrap=False leaves out none. "
                "Set bootstrap=True."
            )
        if self._permutes():
            raise ValueError(
                "importance='permutation' is measured on the rows that each tree left out, but "
                "bootstrap=False leaves out none. Set bootstrap=True."
            )
        if not self.replace:
            raise ValueError(
                "replace=False says how rows are drawn, but bootstrap=False draws none. "
                "Set bootstrap=True."
            )

    def _fit_examples(self, dataset: Dataset, grow: Callable[..., list[Tree]] = grow_trees) -> Self:
        """`grow` has the signature of `grow_trees`."""
        n_grown = len(self._forest.trees) if self._continues() else 0
        if self.n_estimators < n_grown:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {n_grown} trees "
                "already grown when warm_start=True."
            )
        if dataset.groups is not None and not self.bootstrap:
            raise ValueError("groups go in or out of bags, but bootstrap=False has none.")
        if self.n_estimators == n_grown:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=3,
            )
            wanted = ["oob_score_"] if self.oob_score else []
            if kind := self._measured_importance():
                wanted.append(MEASURED[kind])
            if all(name in vars(self) for name in wanted):
                return self
        seeds, n_seeds_used = self._new_seeds(self.n_estimators - n_grown)
        spec = self._plan(dataset, seeds)
        if self.oob_score:
            check_scoring(self.oob_score, dataset.classes, spec.settings.outputs)
        if n_grown:
            check_same_outputs(self, spec.settings.outputs, dataset.classes, "warm_start")
        with progress_bar(len(spec.seeds), self.verbose) as on_tree:
            trees = grow(dataset.encoded, *spec, count_threads(self.n_jobs), on_tree)
        bags = tuple(Bag(spec.sampler, seed) for seed in spec.seeds)
        schema = dataset.schema
        forest = Forest(tuple(trees), bags, spec.settings.outputs, schema.n_codes)
        if n_grown:
            forest, schema = join_forests([self._forest, forest], [self._schema, schema])
        extras = self._study(forest, dataset) | _seeds_used(n_seeds_used, forest)
        return self._adopt(forest, schema, dataset.classes, extras)

    def _count_seeds_used(self) -> int:
        return vars(self).get(SEEDS_USED, len(self._forest.trees))

    def _new_seeds(self, count: int) -> tuple[list[int], int]:
        """Seeds that no tree of this forest has had, and how many of its series are then used."""
        forest_seed, index, taken = draw_seed(self.random_state), 0, set()
        if self._continues():
            index, taken = self._count_seeds_used(), {bag.seed for bag in self._forest.bags}
        seeds: list[int] = []
        while len(seeds) < count:
            if (seed := tree_seed(forest_seed, index)) not in taken:
                seeds.append(seed)
            index += 1
        return seeds, index

    def _check_fitted_state(self) -> None:
        """For a model that was loaded."""
        whole_number(self._count_seeds_used(), SEEDS_USED, 1, 2**62)
        for name in vars(self).keys() & MEASURED.values():
            checked_array(self.__dict__, name, "f8", (self._schema.n_columns,))

    def _study(self, forest: Forest, dataset: Dataset) -> dict[str, Any]:
        """The fitted attributes that need the training data as well as the trees."""
        attributes = {}
        if self.oob_score or self._permutes():
            method, permute = self._method(), self._permutes()
            attributes = out_of_bag_attributes(
                forest, dataset, method, self.oob_score, self.n_jobs, permute=permute
            )
        if self._measured_importance() == "corrected":
            bags = own_trees(forest, dataset.fingerprint).bags or forest.bags
            spec = self._plan(dataset, [bag.seed for bag in bags])
            attributes[MEASURED["corrected"]] = corrected_importances(
                dataset.encoded, *spec, count_threads(self.n_jobs)
            )
        return attributes

    @property
    def feature_importances_(self) -> np.ndarray:
        """Shares of the drop in impurity, or rises in out-of-bag error, as `importance` says."""
        if (kind := self._measured_importance()) is None:
            return super().feature_importances_
        self._fitted_forest()
        if (importances := vars(self).get(MEASURED[kind])) is None:
            raise AttributeError(
                f"These trees have no {kind} importances, which are measured during fit. "
                "Fit again, or set importance='impurity'."
            )
        # SelectFromModel and RFE rank by magnitude, and would keep a feature that does harm.
        return np.maximum(importances, 0)

    def apply(self, X: Any) -> np.ndarray:
        """Rows x trees: the node of each member's `tree_` that the row ends in."""
        return self._node_ids(X)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Rows x all trees' nodes, 1 where the row passes through; and where each tree starts."""
        return self._paths(X)

    @property
    def estimator(self) -> SingleTree:
        """An unfitted tree with this forest's parameters."""
        member = self._member(splitter="random" if self._cuts_at_random() else "best")
        shared = vars(member).keys() & vars(self).keys() - {"class_weight", "random_state"}
        member.__dict__.update((name, vars(self)[name]) for name in shared)
        return member

    @property
    def estimator_(self) -> SingleTree:
        self._fitted_forest()
        return self.estimator

    @property
    def estimators_(self) -> list[SingleTree]:
        """The trees, built on first use. As in scikit-learn, their classes are positions."""
        model = self._snapshot()
        forest = model._fitted_forest()
        if "members" not in model._derived:
            model._derived["members"] = [model._build_member(i) for i in range(len(forest.trees))]
        return Members(self, model._derived["members"])

    @estimators_.setter
    def estimators_(self, members: Iterable[SingleTree]) -> None:
        outputs, members = self._fitted_forest().outputs, list(members)
        if not members or any(
            not isinstance(member, self._member) or member._fitted_forest().outputs != outputs
            for member in members
        ):
            raise ValueError(
                "estimators_ takes fitted fastforest trees with this forest's outputs."
            )
        forests, schemas = zip(*((m._forest, m._schema) for m in members), strict=True)
        forest, schema = join_forests(forests, schemas)
        Schema.union([self._schema, schema])  # refuses other columns than this forest's
        self._adopt(forest, schema, self._classes, _seeds_used(self._count_seeds_used(), forest))

    def _build_member(self, index: int) -> SingleTree:
        member, forest = self.estimator, self._forest.subset([index])
        member.random_state = forest.bags[0].seed
        if self.max_features_per_tree is not None:
            per_tree = count_features(self.max_features_per_tree, self._schema.n_columns)
            member.max_features = count_features(self.max_features, per_tree)
        positions = self._classes and [
            np.arange(len(labels), dtype=float) for labels in self._classes
        ]
        return member._adopt(forest, self._schema, positions)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows drawn for each tree, ascending, with repeats. Drawn again on each use."""
        return [np.repeat(*bag.sampler.draw(bag.seed)) for bag in self._fitted_forest().bags]

    def __len__(self) -> int:
        return len(self._fitted_forest().trees)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[SingleTree]:
        return iter(self.estimators_)


def _seeds_used(count: int, forest: Forest) -> dict[str, int]:
    return {SEEDS_USED: count} if count > len(forest.trees) else {}


def check_same_outputs(
    model: Model, outputs: Any, classes: list[np.ndarray] | None, purpose: str
) -> None:
    """Trees can join a fitted model only if their leaves mean the same."""
    if classes is not None and model._classes is not None:
        old, new = ([labels.tolist() for labels in each] for each in (model._classes, classes))
        if old != new:
            raise ValueError(f"{purpose} needs the same classes throughout: {old} is not {new}.")
    if model._forest.outputs != outputs:
        raise ValueError(f"{purpose} needs the same criterion and number of outputs throughout.")
