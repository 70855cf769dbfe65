"""Last steps that give probabilities: from logits, or from a plain forest's shares of classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastforest._core.prediction.predictor import Predictor
from fastforest._core.trees.forest import Method
from fastforest._kernels.boosting.links import log, softmax


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(Predictor):
    """For trees whose values are logits."""

    has_last_step = True

    sizes: tuple[int, ...]
    """The classes of each output."""

    def logits(self, combined: np.ndarray) -> np.ndarray:
        """As a new array."""
        return np.array(combined, float, order="C")

    def last_step(self, combined: np.ndarray) -> np.ndarray:
        return softmax(self.logits(combined), self.sizes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibration(Softmax):
    """A class with the share p has the logit offset + slopes . (p, ln(p + floor), ...)."""

    floors: np.ndarray
    slopes: np.ndarray
    """(1 + floors) x width. None is negative, so a larger share never gives a smaller logit."""
    offsets: np.ndarray
    method: Method
    """How the shares were combined that it was fitted to."""

    def logits(self, combined: np.ndarray) -> np.ndarray:
        logits = self.offsets + self.slopes[0] * combined
        for floor, slopes in zip(self.floors, self.slopes[1:], strict=True):
            logits += slopes * log(combined + floor)
        return logits

    def check_method(self, method: Method) -> None:
        if method != self.method:
            voting = "hard" if self.method == "votes" else "soft"
            raise ValueError(
                f"This forest was calibrated for voting={voting!r}. Set that again, or fit again."
            )

    def to_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("floors", "slopes", "offsets", "method")}
