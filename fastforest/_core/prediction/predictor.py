"""How a forest's leaves become its predictions."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastforest._core.trees.forest import Method


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor:
    """Gives the leaves' combined values as they are. A kind adds a last step, or leaf mates."""

    has_values: ClassVar[bool] = True
    """False where the leaves' values mean nothing, and only the leaves themselves do."""
    has_last_step: ClassVar[bool] = False

    def last_step(self, combined: np.ndarray) -> np.ndarray:
        """The predictions, from rows x width of combined values. SHAP explains those before it."""
        return combined

    def last_step_where_known(self, combined: np.ndarray) -> np.ndarray:
        """Out of bag, a row that was in every bag has NaN, and keeps it."""
        if not self.has_last_step:
            return combined
        return np.where(np.isnan(combined), np.nan, self.last_step(np.nan_to_num(combined)))

    def check_method(self, method: Method) -> None:
        """Refuses a way of combining the trees that the last step was not fitted to."""

    def to_state(self) -> dict[str, Any]:
        """What a model file must keep for `LeafEstimator.restore`."""
        return {}
