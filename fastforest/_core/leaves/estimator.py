"""What a kind of forest makes of its leaves, once the trees are grown."""

from typing import Any, ClassVar

from fastforest._core.prediction.predictor import Predictor
from fastforest._core.training.dataset import Dataset
from fastforest._core.trees.forest import Forest


class LeafEstimator:
    """Leaves the means that growth put there. Other kinds override both methods."""

    needs_all_rows: ClassVar[bool] = False
    """If it does, the forest is more than its trees: it cannot be merged, or fitted in parts."""
    learns_out_of_bag: ClassVar[bool] = False
    """If it does, copies of a row must not be on both sides of a bag."""

    def estimate(
        self, forest: Forest, dataset: Dataset, n_jobs: int | None
    ) -> tuple[Forest, Predictor]:
        """The forest with its final leaves, and its predictor. A warm start calls it again."""
        return forest, Predictor()

    def restore(self, forest: Forest, state: dict[str, Any]) -> Predictor:
        """The predictor that wrote `state`, which comes from a file and must be checked."""
        return Predictor()
