"""Joins fitted forests into one."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from fastforest._core.docstrings import documented
from fastforest._core.fitted import FittedForest, as_fitted
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.joining import join_forests
from fastforest._data import value_list
from fastforest._estimators.interface import AnyForest, forest_recipe, set_fitted

CLASSES_SHOWN = 10


@documented()
def merge(models: Iterable[AnyForest]) -> AnyForest:
    """Joins fitted forests into a new one, in which every tree counts equally.

    Parameters
    ----------
    models : iterable of fitted forests
        They may differ in their rows, their category levels and the sizes of their trees.

    Returns
    -------
    forest
        With all their trees in order, and the first model's parameters. It has nothing that was
        measured out of bag.

    Raises
    ------
    ValueError
        If the models differ in another way, such as their classes or columns.
    """
    if hasattr(models, "fit"):  # a forest is iterable too
        raise TypeError("merge takes a list of forests, as in merge([first, second]).")
    models = list(models)
    if not models:
        raise ValueError("merge needs at least one fitted forest, and got none.")
    parts = []
    for index, model in enumerate(models):
        forest_recipe(model, "merge").require_plain_trees("be merged")
        parts.append(as_fitted(model))
        if parts[-1].predictor.has_last_step:  # though `calibrate` has been turned off since
            raise ValueError(f"models[{index}] is calibrated, and its link suits no other trees.")
        pairs = zip(_traits(parts[0]), _traits(parts[-1]), strict=True)
        for (subject, ours), (_, theirs) in pairs:
            if ours != theirs:
                raise ValueError(
                    f"Cannot merge forests that differ in {subject}: models[0] has "
                    f"{_contrast(ours, theirs)} and models[{index}] has {_contrast(theirs, ours)}."
                )
    forest, schema = join_forests([part.forest for part in parts], [part.schema for part in parts])
    if n_repeats := _count_repeats(forest):
        warnings.warn(
            f"{n_repeats} of the {len(forest.trees)} trees are identical to others, and add "
            "nothing. Give forests of the same data different values of random_state.",
            stacklevel=2,
        )
    merged = clone(models[0])
    merged.set_params(n_estimators=len(forest.trees), oob_score=False)
    if parts[0].recipe.importance != "impurity":
        merged.set_params(importance="impurity")
    return set_fitted(merged, replace(parts[0], forest=forest, schema=schema))


def _traits(fitted: FittedForest) -> Iterator[tuple[str, object]]:
    """All that must be the same in forests that are merged, apart from their columns."""
    recipe = fitted.recipe
    yield "task", fitted.target.task
    yield "class of estimator", recipe.name
    yield "number of outputs", fitted.target.n_outputs
    synonyms = {"log_loss": "entropy", "friedman_mse": "squared_error"}
    yield "criterion", synonyms.get(recipe.criterion, recipe.criterion)
    yield "the criterion they were fitted with", fitted.outputs.criterion
    if fitted.classes is None:
        yield "aggregation", fitted.method
    else:
        yield "voting", "hard" if fitted.method == "votes" else "soft"
    for classes in fitted.classes or ():
        yield "classes", frozenset(value_list(classes))
    directions = recipe.monotonic_cst
    if isinstance(directions, dict):
        directions = [directions.get(name, 0) for name in fitted.schema.names or ()]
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
