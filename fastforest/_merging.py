"""Joins fitted forests into one."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone, is_classifier

from fastforest._core.trees.forest import Forest
from fastforest._core.trees.joining import join_forests
from fastforest._estimators.ensemble import Ensemble

AnyForest = TypeVar("AnyForest", bound=Ensemble)

CLASSES_SHOWN = 10


def merge(models: Iterable[AnyForest]) -> AnyForest:
    """A new forest with the trees of all `models`, in order. Every tree counts equally.

    The models may have been fitted on different rows, with different category levels and tree
    sizes. Any other difference is a ValueError that names it. The result has the first model's
    parameters, and nothing that was measured out of bag.
    """
    if hasattr(models, "fit"):  # a forest is iterable too
        raise TypeError("merge takes a list of forests, as in merge([first, second]).")
    models = list(models)
    if not models:
        raise ValueError("merge needs at least one fitted forest, and got none.")
    first = models[0]
    for index, model in enumerate(models):
        check_forest(model, "merge")
        check_trees_suffice(model, "be merged")
        model._fitted_forest()
        for (subject, ours), (_, theirs) in zip(_traits(first), _traits(model), strict=True):
            if ours != theirs:
                raise ValueError(
                    f"Cannot merge forests that differ in {subject}: models[0] has "
                    f"{_contrast(ours, theirs)} and models[{index}] has {_contrast(theirs, ours)}."
                )
    forest, schema = join_forests([m._forest for m in models], [m._schema for m in models])
    if n_repeats := _count_repeats(forest):
        warnings.warn(
            f"{n_repeats} of the {len(forest.trees)} trees are identical to others, and add "
            "nothing. Give forests of the same data different values of random_state.",
            stacklevel=2,
        )
    merged = clone(first).set_params(n_estimators=len(forest.trees), oob_score=False)
    if merged._measured_importance():
        merged.set_params(importance="impurity")
    return merged._adopt(forest, schema, first._classes)


def check_forest(model: object, user: str) -> None:
    if not isinstance(model, Ensemble):
        kind = f"{type(model).__module__.partition('.')[0]}'s {type(model).__name__}"
        raise TypeError(f"{user} takes fastforest's forests, not {kind}.")


def check_trees_suffice(model: Ensemble, action: str) -> None:
    """Refuses the one forest that is more than its trees."""
    if hasattr(model, "predict_quantiles"):
        raise ValueError(
            f"{type(model).__name__} cannot {action}: it keeps the leaves and targets of all "
            "training rows. Fit it once, on data in memory."
        )


def _traits(model: Any) -> Iterator[tuple[str, object]]:
    """All that must be the same in forests that are merged, apart from their columns."""
    yield "task", "classification" if is_classifier(model) else "regression"
    yield "class of estimator", type(model).__name__
    yield "number of outputs", model.n_outputs_
    synonyms = {"log_loss": "entropy", "friedman_mse": "squared_error"}
    yield "criterion", synonyms.get(model.criterion, model.criterion)
    yield "the criterion they were fitted with", model._forest.outputs.formula
    for name in ("voting", "aggregation"):
        yield name, getattr(model, name, None)
    for classes in model._classes or ():
        yield "classes", frozenset(classes if classes.dtype.kind in "mM" else classes.tolist())
    directions = model.monotonic_cst
    if isinstance(directions, dict):
        directions = [directions.get(name, 0) for name in model._schema.names or ()]
    yield "monotonic_cst", np.asarray(directions).tolist() if np.any(directions) else None


def _contrast(value: object, other: object) -> str:
    if not (isinstance(value, frozenset) and isinstance(other, frozenset)):
        return repr(value)
    own = sorted(value - other)[:CLASSES_SHOWN]
    return f"{len(value)} classes" + (f" ({own} in it alone)" if own else "")


def _count_repeats(forest: Forest) -> int:
    """Equal seeds alone prove nothing: the data or the parameters may have differed."""
    by_seed: dict[int, list[np.ndarray]] = {}
    for tree, bag in zip(forest.trees, forest.bags, strict=True):
        earlier = by_seed.setdefault(bag.seed, [])
        if not len(tree.nodes) or not any(np.array_equal(tree.nodes, n) for n in earlier):
            earlier.append(tree.nodes)
    return len(forest.trees) - sum(map(len, by_seed.values()))
