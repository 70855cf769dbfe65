"""How a forest's leaves become its predictions."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor:
    """Gives the leaves' combined values as they are. A kind adds a last step, or leaf mates."""

    has_values: ClassVar[bool] = True
    """False where the leaves' values mean nothing, and only the leaves themselves do."""
    has_last_step: ClassVar[bool] = False

    def last_step(self, combined: np.ndarray) -> np.ndarray:
        """The predictions, from rows x width of combined values. SHAP explains those before it."""
        return combined

    def to_state(self) -> dict[str, Any]:
        """What a model file must keep for `LeafEstimator.restore`."""
        return {}
