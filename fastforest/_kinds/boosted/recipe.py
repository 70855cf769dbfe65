"""A boosted forest as the engine sees it."""

from dataclasses import dataclass
from typing import Any

from fastforest._core.prediction.links import Softmax
from fastforest._core.prediction.predictor import Predictor
from fastforest._core.training.recipe import Recipe
from fastforest._core.trees.forest import Forest
from fastforest._estimators.calibration import ClassShares


@dataclass(frozen=True, eq=False, kw_only=True)
class BoostedRecipe(Recipe):
    """Its parameters are those of the plain forest. `boost` chooses the stages'."""

    has_stages = True

    n_estimators: int = 100
    bootstrap: bool = True


class ScaledLeaves(ClassShares):
    """`boost` fills the leaves itself, so this only restores the last step."""

    needs_all_rows = True
    learns_out_of_bag = True

    def __init__(self, of_classes: bool) -> None:
        self.of_classes = of_classes

    def restore(self, forest: Forest, state: dict[str, Any]) -> Predictor:
        if forest.outputs.of_classes:
            return super().restore(forest, state)
        return Softmax(sizes=forest.outputs.sizes) if self.of_classes else Predictor()
