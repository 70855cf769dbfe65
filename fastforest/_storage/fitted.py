"""The result of a fit as dicts, lists and numeric arrays: what files and pickles both carry."""

from typing import Any, NamedTuple

import numpy as np

from fastforest._core.training.settings import Outputs
from fastforest._core.trees.forest import Forest
from fastforest._data import MAX_CLASSES, Schema, decode_values, encode_values
from fastforest._kernels.base.formats import ABSOLUTE, DEVIANCE, SQUARED
from fastforest._storage.bags import decode_bags, encode_bags
from fastforest._storage.checks import require, whole_number
from fastforest._storage.format_1 import upgrade_trees
from fastforest._storage.trees import decode_trees, encode_trees

FORMULAS = {"squared": SQUARED, "deviance": DEVIANCE, "absolute": ABSOLUTE}


class Fitted(NamedTuple):
    forest: Forest
    schema: Schema
    classes: list[np.ndarray] | None


def encode_fitted(forest: Forest, schema: Schema, classes: list[np.ndarray] | None) -> dict:
    """The arrays under "trees" may be in `Pieces`."""
    outputs = forest.outputs
    return {
        "schema": list(schema.to_state()),
        "classes": None if classes is None else [list(encode_values(each)) for each in classes],
        "formula": next(name for name, code in FORMULAS.items() if code == outputs.formula),
        "n_outputs": len(outputs.sizes),
        "trees": encode_trees(forest.trees, outputs.width),
        "bags": encode_bags(forest.bags),
    }


def decode_fitted(state: dict[str, Any], version: int) -> Fitted:
    schema, formula = Schema.from_state(*state["schema"]), FORMULAS[state["formula"]]
    if state["classes"] is None:
        classes = None
        # Every output takes up room in the values, which keeps a forged count small.
        n_outputs = whole_number(state["n_outputs"], "n_outputs", 1, state["trees"]["values"].size)
        outputs = Outputs(formula, (1,) * n_outputs, False)
    else:
        classes = [decode_values(*parts) for parts in state["classes"]]
        outputs = Outputs(formula, tuple(map(len, classes)), True)
        fits = len(classes) == state["n_outputs"] > 0 and formula != ABSOLUTE
        require(fits and all(outputs.sizes), "the classes do not fit the outputs")
        require(outputs.width <= MAX_CLASSES, "there are too many classes")
    stored = state["trees"] if version > 1 else upgrade_trees(state["trees"], schema.n_codes)
    trees = decode_trees(stored, outputs, schema.n_codes)
    bags = decode_bags(state["bags"], len(trees))
    return Fitted(Forest(trees, bags, outputs, schema.n_codes), schema, classes)
