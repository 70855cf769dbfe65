"""The result of a fit as dicts, lists and numeric arrays: what files and pickles both carry."""

from dataclasses import replace
from typing import Any

from fastforest._core.fitted import FittedForest
from fastforest._core.targets import Classes
from fastforest._core.training.recipe import Recipe
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.outputs import Outputs
from fastforest._data import MAX_CLASSES, Schema, decode_values, encode_values
from fastforest._kernels.base.formats import ABSOLUTE, DEVIANCE, SQUARED
from fastforest._storage.bags import decode_bags, encode_bags
from fastforest._storage.checks import require, whole_number
from fastforest._storage.format_1 import take_predictor, upgrade_trees
from fastforest._storage.trees import decode_trees, encode_trees

FORMULAS = {"squared": SQUARED, "deviance": DEVIANCE, "absolute": ABSOLUTE, "logits": SQUARED}


def encode_fitted(fitted: FittedForest) -> dict[str, Any]:
    """The arrays under "trees" may be in `Pieces`."""
    outputs, classes = fitted.outputs, fitted.classes
    formula = next(name for name, code in FORMULAS.items() if code == outputs.criterion)
    return {
        "schema": list(fitted.schema.to_state()),
        "classes": None if classes is None else [list(encode_values(each)) for each in classes],
        "formula": formula if classes is None or outputs.of_classes else "logits",
        "n_outputs": len(outputs.sizes),
        "trees": encode_trees(fitted.forest.compact_trees(), outputs.width),
        "bags": encode_bags(fitted.forest.bags),
        "predictor": fitted.predictor.to_state(),
    }


def decode_fitted(
    state: dict[str, Any], extras: dict[str, Any], version: int, recipe: Recipe
) -> FittedForest:
    """`extras` are the further fitted attributes. Those that an upgrade moves are taken out."""
    schema, formula = Schema.from_state(*state["schema"]), FORMULAS[state["formula"]]
    if version == 1:
        trees = upgrade_trees(state["trees"], schema.n_codes)
        state = state | {"trees": trees, "predictor": take_predictor(extras)}
    classes, is_classifier = None, isinstance(recipe.target, Classes)
    require(is_classifier == (state["classes"] is not None), "the trees are for another task")
    if is_classifier:
        classes = [decode_values(*parts) for parts in state["classes"]]
        fits = len(classes) == state["n_outputs"] > 0 and formula != ABSOLUTE
        require(fits and all(map(len, classes)), "the classes do not fit the outputs")
        require(sum(map(len, classes)) <= MAX_CLASSES, "there are too many classes")
        n_outputs = len(classes)
    else:  # every output takes up room in the values, which keeps a forged count small
        n_outputs = whole_number(state["n_outputs"], "n_outputs", 1, state["trees"]["values"].size)
    target = replace(recipe.target, n_outputs=n_outputs, classes=classes)
    are_logits = state["formula"] == "logits"
    require(not are_logits or (is_classifier and recipe.has_stages), "the leaves hold logits")
    outputs = Outputs(formula, target.sizes, is_classifier and not are_logits)
    grown = decode_trees(state["trees"], outputs, schema.n_codes)
    require(recipe.is_ensemble or len(grown) == 1, "a single tree has several")
    forest = Forest(grown, decode_bags(state["bags"], len(grown)), outputs, schema.n_codes)
    predictor = recipe.leaf_estimator.restore(forest, state["predictor"])
    return FittedForest(forest, schema, target, predictor, recipe)
