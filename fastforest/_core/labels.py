"""Short names for notebooks and plots."""

from fastforest._core.targets import Target
from fastforest._core.training.parameters import Scoring

LONGEST_NAME = 40


def score_name(target: Target, scoring: Scoring) -> str:
    if isinstance(scoring, str):
        return scoring
    return "score" if callable(scoring) else target.score_name


def shorten(name: object, longest: int = LONGEST_NAME) -> str:
    """On one line."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name)[: longest + 1])
    return text if len(text) <= longest else text[: longest - 1] + "…"
